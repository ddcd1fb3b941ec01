"""What users see of a network: `dse check`, the report, and each format in a study."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from network_files import TfliteWriter, normal, write_steps
from support import QUICK_SIZING, TINY_CFG, write, write_darknet_weights, write_onnx
from torch import nn

import dse

MODEL = """
import torch
from torch import nn

def bare():
    return nn.Sequential(nn.Conv1d(1, 2, 8, 8), nn.BatchNorm1d(2), nn.ReLU(), nn.Flatten(), nn.Linear(270, 1))

def build():
    return bare(), torch.zeros(1, 1, 1080)

def wrong():
    return 3
"""
TILING = 'problem = "cpu_tiling"\n[objectives]\ncycles = "min"\n[settings]\nnetwork = "own.onnx"\n'
ONE = {"search.replicates": 1, "parameters.width": ["own"], "parameters.heading": ["a"], "parameters.distance": ["a"]}


def command(*words):
    return subprocess.run([sys.executable, "-m", "dse", "check", *words], capture_output=True, text=True)


def facts(checked):
    [imported] = checked["imported"].values()
    return imported["facts"]


def test_a_study_and_a_file_show_what_was_read():
    write_onnx(nn.Sequential(nn.Linear(6, 40), nn.Tanh(), nn.Linear(40, 2)), (1, 6))
    of_file = facts(json.loads(command("own.onnx", "--format", "json").stdout))
    assert (of_file["parameters"], of_file["multiply_adds"], of_file["peak_activation_bytes"]) == (362, 320, 184)
    assert [layer["multiply_adds"] for layer in of_file["each_layer"]] == [240, 80]
    assert [bool(why) for why in of_file["obstacles"].values()] == [False, False, True]
    assert facts(dse.check(write("s.toml", TILING))).items() <= of_file.items()
    shown = command("s.toml").stdout
    assert all(part in shown for part in ("float32 [1, 2]", "1 Dense + Tanh", "362", "0.2 kB", "'/1/Tanh'", "is valid"))


def test_a_file_with_unsupported_operators_is_bad_input():
    done = command(write_steps([1, 4], [("Sin", [None], {}), ("Relu", [None], {}), ("Cos", [None], {})]))
    assert done.returncode == 2
    assert all(part in done.stderr for part in ("Sin at 'sin0'", "Cos at 'cos2'", "closed loop can still run"))


def test_another_format_is_not_taken_for_a_misencoded_study():
    write("model.h5", "").write_bytes(b"\x89HDF\r\n")
    with pytest.raises(dse.InputError, match="formats of networks"):
        dse.check("model.h5")


def test_darknets_weights_are_found_beside_the_cfg():
    assert facts(dse.check(write("tiny.cfg", TINY_CFG)))["check"] == "not run, since it has no weights"
    write_darknet_weights(TINY_CFG)
    assert facts(dse.check("tiny.cfg"))["check"].startswith("agrees with OpenCV")


@pytest.mark.slow
def test_a_torch_module_is_checked_against_itself_and_drives():
    write("model.py", MODEL)
    assert "; agrees with torch" in facts(dse.check("model.py:build"))["check"]
    assert facts(dse.check("model.py:bare", overrides={"input_shape": [1, 1, 1080]}))["parameters"] == 18 + 271
    for function, message in (("bare", "give input_shape"), ("wrong", "but returned int"), ("built", "mean 'build'")):
        with pytest.raises(dse.InputError, match=message):
            dse.check(f"model.py:{function}")
    overrides = ONE | {"settings.sizes.own": {"network": "model.py:build"}}
    for _ in range(2):  # its random weights are the same again, so the study resumes
        result = dse.run(write("s.toml", QUICK_SIZING), "out", workers=0, overrides=overrides)
    assert "avg_deviation_m" in result.trials[0].metrics
    assert "fold batch normalisation" in Path("out/report.html").read_text()
    passes = dse.load("out").record.study.imported["model.py:build"].facts["passes"]
    assert len(passes["fold batch normalisation and scaling"]) == 1


@pytest.mark.slow
def test_every_format_of_one_estimator_drives_alike():
    steps = np.random.default_rng(0).integers(-3, 4, (1, 1080)).astype("i1")
    weight, bias = steps / np.float32(4096), np.array([2], "f")
    write_steps(["n", "beams"], [("Gemm", [None, weight.T, bias], {})]).rename("own.onnx")
    ones = ",".join(["1"] * 1080)
    lines = [
        "1,1080,1,1080",
        "1080,1",
        "0",
        ones.replace("1", "0"),
        ones.replace("1", "99"),
        f"{ones},1".replace("1", "0"),
    ]
    write("own.nnet", "\n".join([*lines, f"{ones},1", ",".join(map(str, weight[0])), "2"]))
    writer = TfliteWriter()
    operands = [writer.input((1, 1080)), writer.constant(weight), writer.constant(bias)]
    writer.write(writer.add("FULLY_CONNECTED", operands, writer.tensor((1, 1)), "FullyConnected"), "own.tflite")
    writer = TfliteWriter()
    operands = [writer.input((1, 1080), "int8", 1 / 8, -128), writer.constant(steps, 1 / 4096)]
    operands.append(writer.constant([2 * 8 * 4096], 1 / 8 / 4096))
    estimate = writer.tensor((1, 1), "int8", 1 / 64, -128)
    writer.write(writer.add("FULLY_CONNECTED", operands, estimate, "FullyConnected"), "int8.tflite")

    deviations = []
    for file in ("own.onnx", "own.nnet", "own.tflite", "int8.tflite"):
        overrides = ONE | {"settings.sizes.own": {"network": file}}
        [trial] = dse.run(write("s.toml", QUICK_SIZING), f"out {file}", workers=0, overrides=overrides).trials
        deviations.append(trial.metrics["avg_deviation_m"])
    assert deviations[1:3] == pytest.approx([deviations[0]] * 2, abs=1e-4)
    assert deviations[3] == pytest.approx(deviations[0], abs=0.02)
    dse.emit("out int8.tflite", 0, "files", force=True)
    assert Path("files/width.tflite").read_bytes() == Path("int8.tflite").read_bytes()


def test_the_closed_loop_takes_a_file_that_the_graph_does_not():
    write_steps([1, 1080], [("MatMul", [None, normal(1080, 1)], {}), ("Cos", [None], {})])
    plan = dse.check(write("s.toml", QUICK_SIZING), overrides=ONE | {"settings.sizes.own": {"onnx": "g.onnx"}})
    assert "- Cos at 'cos1': it is not supported" in plan["imported"]["g.onnx"]["section"]["text"]


@pytest.mark.slow
def test_the_architecture_pages_operator_works_once_it_is_added():
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    added = page.partition("## Adding an operator")[2].partition("```python\n")[2].partition("```")[0]
    write_steps([1, 4], [("MatMul", [None, normal(4, 3)], {}), ("Softsign", [None], {})])
    assert command("g.onnx").returncode == 2
    program = f"""
from dse.evaluators.networks.operators import elementwise
exec({added!r}, vars(elementwise))
import pathlib
from dse.evaluators.gpu.workload import workload_of
from dse.evaluators.networks import packing, reading
read = reading.read_network(pathlib.Path("g.onnx"))
graph = packing.unpack(packing.pack(read.graph))
print(graph.nodes[-1].kind, len(workload_of(graph).layers), read.check)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.startswith("Dense + Softsign 1 agrees with ONNX Runtime")
