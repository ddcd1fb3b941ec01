"""A file that a built-in problem reads changes: the study no longer resumes, and the cache gives no old result."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from PIL import Image
from support import TINY_CFG, write, write_darknet_weights, write_onnx, write_ring
from torch import nn

import dse
from dse.evaluators.gpu.workload import Layer, Workload
from dse.evaluators.networks.readers.onnx.files import data_files, load_model
from dse.evaluators.networks.reading import NetworkFiles, load_graph, read_network
from dse.evaluators.timing import rapl
from dse.evaluators.timing.target import Target, Toolchain
from dse.native.harness import run_harness

pytestmark = pytest.mark.slow

EVALUATORS = Path(rapl.__file__).parents[1]
ONE_KERNEL = {
    "layout": ["panels"], "lanes": [1], "neurons": [2], "block": [0], "unroll": [2], "prefetch": [0], "sums": [1],
    "fused": [False], "storage": ["fp16"], "level": ["O1"],
}  # fmt: skip


def study(problem, parameters, objective, **settings):
    return dse.Study(
        problem=problem,
        parameters=parameters,
        objectives={objective: "min"},
        search={"fresh_seeds": 0},
        settings=settings,
    )


def detection(**settings):
    parameters = {"scheme": ["unprotected"], "primary": ["fp32"], "clusters": [0]}
    rng = np.random.default_rng(0)
    Path("stills").mkdir()
    for frame in range(6):
        Image.fromarray(rng.integers(256, size=(24, 32, 3), dtype=np.uint8)).save(f"stills/{frame}.png")
        write(f"stills/{frame}.txt", "0 0.5 0.5 0.25 0.25\n")
    faults = {"trials": 3, "per_frame": 1}
    return study("trust_precision", parameters, "errors_per_frame", footage=["stills"], faults=faults, **settings)


def driving(**settings):
    parameters = {"width": list(settings.get("sizes", "a")), "distance": ["a"], "heading": ["a"]}
    return study("f1tenth_sizing", parameters, "avg_deviation_m", duration_s=2.0, training={"steps": 50}, **settings)


def tiling(**settings):
    settings = {"layers": [6, 40, 3], "target": {"compilers": ["gcc"]}, **settings}
    return study(
        "cpu_tiling", ONE_KERNEL, "time_us", references=False, sampling={"runs": 30, "max_s": 0.05}, **settings
    )


def assert_noticed(plan, change, what, metric):
    """The metric after the change, which is the one that an empty cache gives, and not the one before."""

    def measured(out, **options):
        [trial] = dse.run(plan, out=out, workers=0, **options).searched
        return trial.metrics.get(metric)

    before = measured("before")
    change()
    with pytest.raises(dse.InputError, match=f"{what} has changed"):
        measured("before")
    after = measured("after")
    assert after == measured("clean", cache="empty") != before
    return after


def write_with_external_weights(module, shape):
    """As net.onnx and net.onnx.data."""
    model = onnx.load(write_onnx(module, shape))
    Path("net.onnx.data").unlink(missing_ok=True)
    onnx.save(model, "net.onnx", save_as_external_data=True, location="net.onnx.data", size_threshold=0)
    return Path("net.onnx")


def zero_the_weights():
    data = Path("net.onnx.data")
    data.write_bytes(bytes(data.stat().st_size))


def write_program(name, text):
    write(name, f"#!/bin/sh\n{text}\n").chmod(0o755)
    return Path(name).absolute()


def test_a_detectors_external_weights():
    sure_of_everything = nn.Conv2d(3, 6, 8, 8)
    nn.init.zeros_(sure_of_everything.weight)
    sure_of_everything.bias.data = torch.tensor([0.0, 0, 0, 0, 5, 5])
    write_with_external_weights(sure_of_everything, (1, 3, 24, 32))
    plan = detection(detector={"onnx": "net.onnx", "anchors": [[[8, 8]]]})
    # Without weights every confidence is a quarter, so each frame's one object is missed and none is invented.
    assert assert_noticed(plan, zero_the_weights, "the detector", "fault_free_errors_per_frame") == 1


def test_external_weights_need_not_lie_beside_their_model_in_a_stage():
    layer = nn.Conv2d(3, 6, 1)
    model = write_with_external_weights(layer, (1, 3, 8, 8))
    Path("apart").mkdir()
    moved = {name: file.rename("apart/copy") for name, file in data_files(model).items()}
    weight, bias = load_graph(NetworkFiles(model, ".onnx", external=moved)).weights.values()
    np.testing.assert_array_equal(weight, layer.weight.detach())
    np.testing.assert_array_equal(bias, layer.bias.detach())


def test_external_weights_that_are_missing_or_cut_short_are_named():
    file = write_with_external_weights(nn.Linear(8, 2), (1, 8))
    Path("net.onnx.data").write_bytes(b"")
    with pytest.raises(dse.InputError, match=r"net\.onnx is not a readable ONNX file"):
        read_network(file)
    Path("net.onnx.data").unlink()
    with pytest.raises(dse.InputError, match=r"net\.onnx is not a readable ONNX file"):
        read_network(file)


def test_a_sparse_tensors_external_values_are_taken_in():
    values = numpy_helper.from_array(np.array([3, 4], np.float32), "weight")
    Path("values.bin").write_bytes(values.raw_data)
    onnx.external_data_helper.set_external_data(values, "values.bin")
    values.ClearField("raw_data")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array([0, 2])), [3])
    onnx.save(helper.make_model(helper.make_graph([], "sparse", [], [], sparse_initializer=[sparse])), "net.onnx")
    model = load_model(Path("net.onnx"))
    assert model.graph.sparse_initializer[0].values.raw_data == Path("values.bin").read_bytes()


def test_an_estimators_external_weights():
    torch.manual_seed(0)
    write_with_external_weights(nn.Linear(1080, 1), (1, 1080))
    assert_noticed(
        driving(sizes={"own": {"onnx": "net.onnx"}}), zero_the_weights, "a network's file", "avg_deviation_m"
    )


def test_a_timed_networks_external_weights():
    write_with_external_weights(nn.Linear(8, 2), (1, 8))
    plan = tiling(layers=None, network="net.onnx", input_range=[-1, 1])
    assert assert_noticed(plan, zero_the_weights, "the network", "error") == 0


def test_a_maps_image():
    write_ring()

    def widen():
        pixels = np.asarray(Image.open("ring.png"))
        Image.fromarray(np.maximum(pixels, np.roll(pixels, 4, axis=1))).save("ring.png")

    assert_noticed(driving(map="ring_map.yaml"), widen, "a track", "min_clearance_m")


def test_a_compilers_wrapper_script():
    plan = tiling(target={"compilers": [str(write_program("board-cc", 'exec gcc "$@"'))]})
    assert_noticed(plan, lambda: write_program("board-cc", 'exec gcc "$@" -O0'), "a compiler", "code_kb")


def test_a_file_that_a_flag_names():
    plan = tiling(target={"compilers": ["gcc"], "flags": [f"@{write('board.flags', '-fno-stack-protector')}"]})
    assert_noticed(plan, lambda: write("board.flags", "-fstack-protector-all"), "a compiler", "code_kb")


def test_a_runner_on_the_path(monkeypatch):
    """The second script reports another stack."""
    monkeypatch.setenv("PATH", str(write_program("bin/on-board", 'exec "$@"').parent), prepend=os.pathsep)
    plan = tiling(target={"compilers": ["gcc"], "runner": ["on-board"]})

    def change():
        write_program("bin/on-board", '"$@" | sed "s/^stack .*/stack 4321/"')

    assert assert_noticed(plan, change, "the runner or Valgrind", "stack_bytes") == 4321


def test_a_runners_script_is_found_where_a_cluster_puts_it():
    write("board.sh", 'echo board 7; exec "$@"\n')
    machine = Toolchain(Target(runner=("sh", "board.sh")), Path.cwd()).machine
    Path("apart").mkdir()
    moved = {word: file.rename(f"apart/{file.name}") for word, file in machine.runner_files.items()}
    lines = run_harness(b"#!/bin/sh\necho done\n", replace(machine, runner_files=moved), "check", b"", 0)
    assert lines["board"] == [[7]]


def test_an_energy_counter_that_becomes_readable(monkeypatch):
    monkeypatch.setattr(rapl, "POWERCAP", Path("powercap"))

    def allow():
        for file, text in (("name", "package-0"), ("energy_uj", "5"), ("max_energy_range_uj", "1000")):
            write(f"powercap/intel-rapl:0/{file}", text)

    assert assert_noticed(tiling(), allow, "access to the processor's counters", "energy_uj") == 0


def assert_in_identity(plan, file, old, new):
    """Replacing some bytes of the file makes it another study."""
    before = dse.check(plan)["identity"]
    assert dse.check(plan)["identity"] == before
    Path(file).write_bytes(Path(file).read_bytes().replace(old, new, 1))
    assert dse.check(plan)["identity"] != before, file


def test_a_darknet_detector_its_footage_and_its_technology():
    write("tiny.cfg", TINY_CFG)
    weights = write_darknet_weights(TINY_CFG)
    shutil.copy(EVALUATORS / "energy/7nm.toml", "own.toml")
    plan = detection(detector={"cfg": "tiny.cfg", "weights": weights}, technology="own.toml")
    assert_in_identity(plan, "tiny.cfg", b"9,8", b"9,7")
    assert_in_identity(plan, weights, weights.read_bytes()[-4:], bytes(4))
    assert_in_identity(plan, "stills/4.png", Path("stills/4.png").read_bytes(), Path("stills/0.png").read_bytes())
    assert_in_identity(plan, "stills/4.txt", b"0.25", b"0.35")
    assert_in_identity(plan, "own.toml", b"dram = ", b"dram = 1")


def test_a_maps_description_and_centre_line():
    write_ring()
    plan = driving(map="ring_map.yaml")
    assert_in_identity(plan, "ring_map.yaml", b"0.196", b"0.2")
    assert_in_identity(plan, "ring_centerline.csv", b"\n4.8,", b"\n4.9,")


@pytest.mark.parametrize("problem", ["gpu_partition", "codesign"])
def test_a_gpus_device_technology_and_tenants(problem):
    shutil.copy(EVALUATORS / "gpu/devices/orin.toml", "device.toml")
    shutil.copy(EVALUATORS / "energy/7nm.toml", "own.toml")
    tenants = [{"name": "camera", "network": write("tiny.cfg", TINY_CFG)}]
    settings = {"driving": {"duration_s": 0.5}, "tenants": tenants}
    plan = study(problem, {}, "power_w", device="device.toml", technology="own.toml", **settings)
    assert_in_identity(plan, "device.toml", b"launch_us = ", b"launch_us = 1")
    assert_in_identity(plan, "own.toml", b"dram = ", b"dram = 1")
    assert_in_identity(plan, "tiny.cfg", b"size=5", b"size=3")


def test_a_workload_keeps_the_key_that_measured_profiles_know_it_by():
    assert Workload((Layer(8, 4, 4, 8),)).key == "586b45122d0a9b1b"
