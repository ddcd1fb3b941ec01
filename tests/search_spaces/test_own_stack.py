"""Studies of a user's own controller, modules and policies."""

import math
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from support import write, write_onnx, write_ring
from torch import nn

import dse
from dse.evaluators.closed_loop.scenario import Lidar
from dse.evaluators.perception.own_networks import FileSize, open_own
from dse.evaluators.perception.runtimes import FileNetwork
from dse.evaluators.perception.samples import Sampler

STACK = """
from torch import nn

def control(distance, heading, target_speed, gain=0.0):
    return gain * (1.0 - distance) - heading, target_speed

def model(beams, outputs):
    layers = [nn.Conv1d(1, 4, 10, 10), nn.BatchNorm1d(4), nn.ReLU(), nn.Dropout(0.01), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(4 * (beams // 10), outputs))

def three():
    return nn.Linear(1080, 3)

def blind(target_speed):
    return 0.0, target_speed

def misspelt(haeding):
    return 0.0, 1.0
"""
OWN = {"function": "stack.py:control", "parameters": {"gain": 1.0}, "speed_m_s": 2.0}


def study_of(parameters, objective="cross_track_m", **settings):
    write_ring()
    if not Path("stack.py").exists():
        write("stack.py", STACK)
    usual = {"map": "ring_map.yaml", "training": {"steps": 300}, "duration_s": 2.0}
    return dse.Study(
        problem="f1tenth_sizing",
        parameters=parameters,
        objectives={"memory_kb": "min", objective: "min"},
        settings=usual | settings,
    )


@pytest.mark.slow
def test_a_module_gives_two_estimates_to_the_users_controller():
    settings = {"controller": OWN, "networks": {"pose": ["heading", "distance"]}}
    study = study_of({"pose": ["mine"], "gain": [0.5, 1.0]}, sizes={"mine": {"module": "stack.py:model"}}, **settings)
    result = dse.run(study, "out", workers=0)
    gentle, firm = sorted(result.trials, key=lambda trial: trial.design["gain"])
    assert firm.state == "ok"
    assert firm.metrics["memory_kb"] == pytest.approx((44 + 16 + 2 * 432 + 2) * 4 / 1000)
    assert gentle.metrics["cross_track_m"] != firm.metrics["cross_track_m"] < 0.1
    assert "with 95% confidence" in Path("out/report.html").read_text()

    dse.emit(result, firm.number, "nets")
    again = study_of({"pose": ["file"]}, sizes={"file": {"network": "nets/pose.onnx"}}, **settings)
    given_back = dse.run(again, "again", workers=0).trials[0]
    assert given_back.metrics["cross_track_m"] == pytest.approx(firm.metrics["cross_track_m"], rel=0.2)


@pytest.mark.slow
def test_an_edited_controller_is_driven_again():
    study = study_of({"distance": ["a"], "heading": ["a"]}, controller=OWN)
    before = dse.run(study, "out", workers=0).trials[0]
    assert before.metrics["memory_kb"] == pytest.approx(2 * 3294 * 4 / 1000)  # it takes no width
    write("stack.py", STACK.replace("- heading,", "- 1.5 * heading,"))
    with pytest.raises(dse.InputError, match="changed"):
        dse.run(study, "out", workers=0)
    assert dse.run(study, "new", workers=0).trials[0].metrics["cross_track_m"] != before.metrics["cross_track_m"]


@pytest.mark.slow
@pytest.mark.parametrize("reading", ["GAIN = read()\ngain = lambda: GAIN", "gain = cache(read)", "gain = read"])
def test_a_file_that_the_controller_reads_counts(reading):
    lines = ["from functools import cache", "read = lambda: float(open(__file__[:-2] + 'txt').read())", reading]
    write("stack.py", "\n".join([*lines, "control = lambda distance, heading: (gain() * (1 - distance) - heading, 1)"]))
    study = study_of({"distance": ["a"], "heading": ["a"]}, controller={"function": "stack.py:control"})
    found = []
    for gain in ("0.5", "1.5"):
        write("stack.txt", gain)
        found.append(dse.run(study, gain, workers=0).trials[0].metrics["cross_track_m"])
    assert found[0] != found[1]


@pytest.mark.slow
def test_a_policy_learns_to_lap_and_too_much_speed_is_infeasible():
    settings = {"training": {"steps": 1500}, "vehicle": {"model": "dynamic"}, "controller": {"speed_m_s": 3.0}}
    study = study_of({"policy": ["a"], "speed_scale": [0.5, 1.0, 5.0]}, "lap_time_s", **settings)
    result = dse.run(study, "out", workers=0)
    slow, usual, reckless = sorted(result.trials, key=lambda trial: trial.design["speed_scale"])
    assert usual.metrics["lap_time_s"] == pytest.approx(2 * np.pi * 5 / 3, rel=0.08)
    assert slow.metrics["lap_time_s"] == pytest.approx(2 * np.pi * 5 / 1.5, rel=0.08)
    assert (usual.metrics["laps_completed"], reckless.state) == (1, "infeasible")
    assert usual.metrics["crash_rate_bound"] == pytest.approx(1 - 0.05 ** (1 / 16))

    dse.emit(result, out="nets")
    session = onnxruntime.InferenceSession("nets/policy.onnx")
    [commands] = session.run(None, {"scan": np.full((4, 1, 1080), 2, "f")})
    assert commands[:, 1] == pytest.approx(3, abs=0.3)


@pytest.mark.slow
def test_a_value_that_breaks_the_controller_fails_its_design_alone():
    def control(heading, distance, gain):
        return (1 - distance) * math.sqrt(gain) - heading, 1.0

    controller = {"function": control, "parameters": {"gain": 1.0}}
    study = study_of({"distance": ["a"], "heading": ["a"], "gain": [-1.0, 1.0, 2.0]}, controller=controller)
    states = {trial.design["gain"]: trial.state for trial in dse.run(study, workers=0).trials}
    assert states == {-1: "failed", 1: "ok", 2: "ok"}


def test_a_file_is_wired_to_the_scan_and_the_car():
    torch.manual_seed(0)
    module = nn.Linear(540, 2)
    wiring = {"every": 2, "clip_m": 4, "input_scale": 0.25, "output_scale": (1, 7), "output_offset": (0, 1)}
    own = open_own(Path(), FileSize(network=write_onnx(module, (1, 540)), **wiring), 2, 1080)
    scans = Sampler(Lidar(), [None], np.random.default_rng(0)).draw(3)[0]
    out = np.empty((2, 3))
    FileNetwork(own.file, 1080).estimate(scans, np.ones(1, bool), out)
    raw = module(torch.tensor(scans[:, ::2].clip(max=4) / 4)).detach().numpy()
    np.testing.assert_allclose(out.T, raw * [1, 7] + [0, 1], atol=1e-4)


def test_a_darknet_file_drives():
    cfg = "[net]\nwidth=1080\nheight=1\nchannels=1\n[avgpool]\n[convolutional]\nfilters=1\nsize=1\nactivation=linear\n"
    write("net.cfg", cfg)
    Path("net.weights").write_bytes(np.array([0, 2, 0, 0, 0], "<i4").tobytes() + np.array([0.5, 3], "<f4").tobytes())
    own = open_own(Path(), FileSize(network="net.cfg", weights="net.weights"), 1, 1080)
    out = np.empty((1, 2))
    FileNetwork(own.file, 1080).estimate(np.array([[1.0] * 1080, [2.0] * 1080], "f"), np.ones(1, bool), out)
    assert out[0] == pytest.approx([3.5, 6.5], rel=1e-4)
    assert own.emitted[".cfg"] == cfg.encode()


@pytest.mark.parametrize(
    ("parameters", "settings", "message"),
    [
        ({}, {"controller": {"function": "stanly"}}, "stanley"),
        ({}, {"controller": {"function": "stack.py:misspelt"}}, "'haeding' is none that it can be given.*heading"),
        ({}, {"controller": {"function": "stack.py:blind"}}, "takes no estimate"),
        ({}, {"controller": {"parameters": {"gain": 1}}}, "no argument 'gain'"),
        ({}, {"networks": {"both": ["width", "steering"]}}, "a policy is the only network"),
        ({}, {"networks": {"one": ["width"], "two": ["width"]}}, "width is given twice"),
        ({}, {"timing": {"policy": {"delay_ms": 5}}}, "no network is called 'policy'"),
        ({}, {"training_tracks": [{"laps": 2}]}, "a circuit, a corridor or a map"),
        ({}, {"map": None, "laps": 1}, "need a closed track"),
        ({"speed_m_s": [-1.0, 2.0]}, {}, "parameters.speed_m_s"),
        ({"policy": ["a"], "width": ["a"]}, {}, "parameters.width: unknown parameter"),
        ({"width": ["m"]}, {"sizes": {"m": {"module": "stack.py:three"}}}, "should give 1 number.*but gives 3"),
        ({"width": ["m"]}, {"sizes": {"m": {"hidden": [2], "every": 2}}}, "only for a trained network"),
    ],
)
def test_mistakes_are_named(parameters, settings, message):
    with pytest.raises(dse.InputError, match=message):
        dse.check(study_of(parameters, **settings))
