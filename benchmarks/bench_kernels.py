"""The kernel that the search finds, against the faster of LiteRT with XNNPACK and ONNX Runtime, and against the C of
emx-onnx-cgen: one input at a time on one core. Arguments choose the cases whose names hold them.

docs/benchmarks.md names the variables that say where the networks and emx-onnx-cgen are.
"""

import contextlib
import os
import re
import shlex
import sys
import tempfile
import warnings
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import dse
from benchmarks import kernel_peers
from benchmarks.harness import emit, emit_missing, find_peer, remark
from dse.evaluators.networks.interpreter import run
from dse.evaluators.networks.packing import unpack
from dse.evaluators.networks.reading import read_network
from dse.evaluators.timing.sources import random_network

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from benchmarks.peer_formats import as_onnx, as_tflite, idle_tflite

DATA = Path(__file__).parents[2] / "shared/data"
NETWORKS = Path(os.environ.get("NETWORKS", DATA / "networks"))
DETECTORS = Path(os.environ.get("DETECTORS", DATA / "detector"))
LIDAR_NETS = Path(os.environ.get("TINY_LIDAR_NET", "absent"))
TARGETS = {"native": ["-march=native"], "avx2": ["-march=haswell"]}
BUDGET = 12
L1_BYTES = 48_000


def cases(folder):
    for name in ("resnet8_fp32", "resnet8_int8", "kws_int8", "ad_fp32", "ad_int8"):
        yield name, lambda name=name: NETWORKS / f"mlperf_{name}.tflite"
    yield "tinylidarnet_fp32", lambda: LIDAR_NETS / "TLN_L_noquantized.tflite"
    yield "tinylidarnet_int8", lambda: LIDAR_NETS / "TLN_L_int8.tflite"
    yield "fastestdet_fp32", lambda: DETECTORS / "FastestDet.onnx"
    for name in ("mobilenet_v2", "resnet18"):
        yield f"{name}_fp32", lambda name=name: exported(name, folder / f"{name}.onnx")
    for width, depth in ((64, 4), (512, 8)):
        yield f"dense_{width}x{depth}_fp32", lambda w=width, d=depth: dense([6, *[w] * d, 1], folder / f"{w}.onnx")


def exported(name, file):
    if os.environ.get("MODEL_ZOO_PATH"):
        import torch
        from model_zoo import published_model

        module, shape = published_model(name)
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(module, torch.zeros(shape), file, dynamo=False)
    return file


def dense(sizes, file):
    file.write_bytes(as_onnx(unpack(random_network(sizes)))[0])
    return file


def searched(file, flags, folder, x, like):
    """The fastest design, compiled from the files that `dse emit` writes."""
    study = dse.Study(
        problem="cpu_tiling",
        objectives={"cycles": "min"},
        search={"budget": BUDGET, "fresh_seeds": 2, "max_seeds": 0},
        settings={
            "network": file,
            "references": False,
            "sampling": {"runs": 30, "max_s": 0.5},
            "target": {"flags": flags},
        },
    )
    result = dse.run(study, folder, cache=folder / "cache")
    files = {each.name: each for each in dse.emit(result, cache=folder / "cache")}
    command = shlex.split(re.search(r"^   (.*) model\.c", files["model_test.c"].read_text(), re.MULTILINE)[1])
    return kernel_peers.compiled(command, [files["model.c"], files["model_weights.c"]], "model_run", x, like)


def calls_in_a_turn(runner):
    runner.seconds(1)  # compiles the timing loop
    calls = 1
    while calls * runner.seconds(calls) < 0.02:
        calls *= 2
    return calls


def side_by_side(runners):
    """Microseconds: the 10th percentile of 25 turns of at least 20 ms each, or of as many as fill 5 s."""
    calls = {name: calls_in_a_turn(runner) for name, runner in runners.items()}
    turns = {name: [] for name in runners}
    for _ in range(25):
        for name, runner in runners.items():
            if calls[name] * sum(turns[name]) < 5:
                turns[name].append(runner.seconds(calls[name]))
    return {name: 1e6 * np.percentile(seconds, 10) for name, seconds in turns.items()}


def compare(name, file, folder, with_emx):
    graph = read_network(file).graph
    tensor = graph.nodes[graph.inputs[0]].result
    rng = np.random.default_rng(0)
    x = (rng.random(tensor.shape) if tensor.is_float else rng.integers(-128, 128, tensor.shape)).astype(tensor.type)
    [exact] = run(graph, [x])
    like = np.ascontiguousarray(exact)
    runners = {target: searched(file, flags, folder / target, x, like) for target, flags in TARGETS.items()}
    if file.suffix == ".onnx":
        model, names = file.read_bytes(), (graph.nodes[graph.inputs[0]].name, *graph.outputs)
        channels_last = np.ascontiguousarray(np.moveaxis(x, 1, -1))
        runners["litert"] = kernel_peers.litert(as_tflite(graph), idle_tflite(), channels_last)
    else:
        model, names = as_onnx(graph)
        runners["litert"] = kernel_peers.litert(file.read_bytes(), idle_tflite(), x)
    runners["onnxruntime"] = kernel_peers.ort(model, names, x, like)
    if with_emx:
        runners["emx-onnx-cgen"] = kernel_peers.emx(model, folder / "emx", x, like)
    times = side_by_side(runners)
    numbers = name.rpartition("_")[2]
    for key, runner in runners.items():  # other runtimes round their integers differently
        output = np.moveaxis(runner.output, -1, 1) if key == "litert" and exact.ndim == 4 else runner.output
        slack = 0.1 if numbers == "int8" and key not in TARGETS else 1e-3
        np.testing.assert_allclose(output, exact, atol=slack * max(np.ptp(exact.astype(float)), 1), err_msg=key)

    limits = {target: kernel_peers.limits(flags, folder / target)[numbers] for target, flags in TARGETS.items()}

    def share(key):
        return round(graph.multiply_adds / times[key] / limits.get(key, limits["native"]), 2)

    peer = min(("litert", "onnxruntime"), key=times.__getitem__)
    more = {"share_of_limit": share("native"), "peers_share": share(peer), "litert": round(times["litert"], 2)}
    more |= {
        "onnxruntime": round(times["onnxruntime"], 2),
        "avx2": round(times["avx2"], 2),
        "avx2_share": share("avx2"),
    }
    if graph.weight_bytes > L1_BYTES:
        more["share_of_bandwidth"] = round(1e6 * kernel_peers.read_seconds(graph.weight_bytes) / times["native"], 2)
    emit(name, peer, times["native"], times[peer], "us", **more)
    if with_emx:
        emit(name, "emx-onnx-cgen", times["native"], times["emx-onnx-cgen"], "us")
    return times["native"], times[peer], any(node.operator.kind == "Conv" for node in graph.nodes)


def main():
    with_emx = find_peer("emx_onnx_cgen", "EMX_ONNX_CGEN_PATH")
    if not with_emx:
        emit_missing("all", "emx-onnx-cgen", "set EMX_ONNX_CGEN_PATH")
    pairs = []
    with tempfile.TemporaryDirectory() as top, contextlib.chdir(top):
        for name, find in cases(Path(top)):
            if sys.argv[1:] and not any(part in name for part in sys.argv[1:]):
                continue
            if not (file := find()).exists():
                remark(f"{name} is left out, since {file.name} was not found")
                continue
            *times, convolutional = compare(name, file, Path(top, name), with_emx)
            if convolutional:
                pairs.append(times)
    if pairs:
        ours, theirs = map(geometric_mean, zip(*pairs, strict=True))
        emit("convolutional, geometric mean", "the faster", ours, theirs, "us", networks=len(pairs))


if __name__ == "__main__":
    main()
