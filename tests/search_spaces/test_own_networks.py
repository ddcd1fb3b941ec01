from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from support import QUICK_SIZING, write, write_onnx
from torch import nn

import dse
from dse.evaluators.closed_loop.scenario import COMPONENTS, Lidar
from dse.evaluators.perception.inference import adopt, open_networks
from dse.evaluators.perception.own_networks import FileSize, open_own

ONE = {"search.replicates": 1, "parameters.width": ["b"], "parameters.heading": ["c"]}


def given_back(folder):
    return {
        **{f"settings.sizes.own_{c}": {"onnx": f"{folder}/{c}.onnx"} for c in COMPONENTS},
        **{f"parameters.{c}": [f"own_{c}"] for c in COMPONENTS},
    }


def test_exported_networks_given_back_yield_the_same_metrics():
    study = write("study.toml", QUICK_SIZING)
    trained = dse.run(study, "trained", workers=0, overrides=ONE).trials[0].metrics
    assert len(dse.emit("trained", 0, "nets")) == 4
    onnx.checker.check_model("nets/width.onnx", full_check=True)
    assert dse.run(study, "own", workers=0, overrides=ONE | given_back("nets")).trials[0].metrics == trained

    # With an operator that the fast pass lacks, the same network runs by way of ONNX Runtime.
    model = onnx.load("nets/width.onnx")
    model.graph.node[-1].output[0] = "plain"
    model.graph.node.append(onnx.helper.make_node("Abs", ["plain"], ["estimate"]))
    onnx.save(model, "nets/width.onnx")
    slow = dse.run(study, "slow", workers=0, overrides=ONE | given_back("nets")).trials[0].metrics
    assert slow["avg_deviation_m"] == pytest.approx(trained["avg_deviation_m"], abs=2e-3)
    with pytest.raises(dse.InputError, match="a network's file has changed"):
        dse.run(study, "own", workers=0, overrides=ONE | given_back("nets"))


def conv(*middle, length, **options):
    return nn.Sequential(nn.Conv1d(1, 3, 5, 4, **options), *middle, nn.Flatten(), nn.Linear(3 * length, 1))


@pytest.mark.parametrize(
    ("build", "shape", "fast"),
    [
        (lambda: conv(nn.BatchNorm1d(3), nn.ReLU(), nn.MaxPool1d(2), length=134), (1, 1, 1080), True),
        (lambda: nn.Sequential(nn.Linear(1080, 4, bias=False), nn.ELU(), nn.Linear(4, 1)), (1080,), True),
        (lambda: conv(nn.ELU(0.3), length=269), (1, 1, 1080), False),
        (lambda: conv(nn.ReLU(), length=270, padding=2), (1, 1, 1080), False),
        (lambda: nn.Sequential(nn.Linear(1080, 4), nn.Tanh(), nn.Linear(4, 1)), (1, 1080), False),
    ],
)
def test_any_torch_export_gives_torchs_answers(build, shape, fast):
    torch.manual_seed(0)
    module = build().eval()
    own = open_own(Path(), FileSize(network=write_onnx(module, shape)), 1, 1080)
    network = adopt(own.file, own.packed, "own", ["width"], Lidar(), [None])["network"]
    assert isinstance(network, bytes) == fast
    scans, out = np.random.default_rng(0).uniform(0, 30, (5, 1080)).astype("f"), np.empty((1, 5))
    open_networks([network], 1080).estimate(scans, np.ones(1, bool), out)
    assert out[0] == pytest.approx([module(torch.tensor(scan).reshape(shape)).item() for scan in scans], abs=1e-3)


def test_memory_is_that_of_the_files_weights():
    assert (
        open_own(Path(), FileSize(network=write_onnx(nn.Linear(1080, 1), (1, 1080))), 1, 1080).memory_kb
        == 1081 * 4 / 1000
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: write_onnx(nn.Linear(720, 1), (1, 720)), r"own.onnx takes an input of shape \[1, 720\].*1080 beams"),
        (lambda: write_onnx(nn.Linear(1080, 3), (1, 1080)), "one number for each scan, but gives 3"),
        (lambda: write("own.onnx", "not a model"), "not a readable ONNX file"),
        (lambda: None, "own.onnx does not exist"),
    ],
)
def test_unusable_files_are_named(make, message):
    make()
    overrides = {"settings.sizes.own": {"onnx": "own.onnx"}, "parameters.width": ["own"]}
    with pytest.raises(dse.InputError, match=message):
        dse.check(write("study.toml", QUICK_SIZING), overrides=overrides)


def test_the_architecture_can_be_searched():
    shape = {"parameters.width_filters": [2], "parameters.width_depth": [0, 3, 12], "parameters.width_hidden": [5]}
    overrides = ONE | shape | {"parameters.width": ["c"], "parameters.heading": ["a"]}
    trials = {
        t.design["width_depth"]: t
        for t in dse.run(write("s.toml", QUICK_SIZING), workers=0, overrides=overrides).trials
    }
    head, others = 5 + 30 + 6, 2 * 3294
    assert trials[0].metrics["memory_kb"] == pytest.approx((1080 * 5 + head + others) * 4 / 1000)
    assert trials[3].metrics["memory_kb"] == pytest.approx((14 + 10 + 10 + 45 * 2 * 5 + head + others) * 4 / 1000)
    assert "leaves nothing" in trials[12].reason
