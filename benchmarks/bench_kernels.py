"""The kernel that the search finds, against ONNX Runtime and emx-onnx-cgen, one input at a time on one core.

EMX_ONNX_CGEN_PATH names a folder that holds that package, and ACAS_NNET an ACAS Xu file.
"""

import os
import re
import shlex
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import dse
from benchmarks import kernel_peers
from benchmarks.harness import best_seconds, emit, emit_missing, find_peer, remark
from dse.evaluators.networks.interpreter import run_exactly
from dse.evaluators.networks.reading import read_network
from dse.evaluators.timing.plan import Outline
from dse.evaluators.timing.sources import kernel_chain, open_chain, random_network, without_scaling

BUDGET = 16
L2_BYTES = 1 << 20
ACAS = Path(
    os.environ.get("ACAS_NNET", Path(__file__).parents[2] / "shared/data/acas/ACASXU_run2a_1_1_batch_2000.nnet")
)


def cases():
    for depth in (1, 2, 4, 8):
        for width in (32, 64, 128, 256, 512):
            sizes = [6, *[width] * depth, 1]
            yield f"{width}x{depth}", open_chain(random_network(sizes)), {"layers": sizes}
    if ACAS.exists():
        yield "acas", without_scaling(kernel_chain(read_network(ACAS).graph)), {"network": ACAS, "normalise": False}
    else:
        remark("ACAS Xu is left out; set ACAS_NNET")


def as_torch_exports_it(chain):
    nodes = []
    weights = []
    value = "x"
    for index, link in enumerate(chain.links):
        names = f"w{index}", f"b{index}"
        weights += map(numpy_helper.from_array, (chain.matrix(link), chain.bias(link)), names)
        nodes.append(helper.make_node("Gemm", [value, *names], [value := f"z{index}"], transB=1))
        if link.activation:
            nodes.append(helper.make_node("Relu", [value], [value := f"a{index}"]))
    ends = (("x", chain.inputs), (value, link.shape.filters))
    graph = helper.make_graph(
        nodes, "g", *([helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, s])] for n, s in ends), weights
    )
    return helper.make_model(
        graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]
    ).SerializeToString(), value


def searched(settings, storage, folder, x, outputs):
    """The fastest design, compiled from the files that `dse emit` writes."""
    study = dse.Study(
        problem="cpu_tiling",
        parameters={"storage": storage},
        objectives={"cycles": "min"},
        search={"budget": BUDGET, "fresh_seeds": 1},
        settings={**settings, "references": False, "sampling": {"runs": 30, "max_s": 0.2}},
    )
    result = dse.run(study, folder, cache=folder / "cache")
    kernel, _, weights, test, _ = dse.emit(result, result.front[0].number, cache=folder / "cache")
    command = shlex.split(re.search(r"^   (.*) model\.c", test.read_text(), re.MULTILINE)[1])
    return kernel_peers.compiled(command, [kernel, weights], "model_run", x, outputs), command, [kernel, weights]


def side_by_side(runners):
    """Microseconds: the best of 15 turns of 20 ms each."""
    calls = {name: int(0.02 / min(runner.seconds(20), runner.seconds(20))) + 1 for name, runner in runners.items()}
    turns = [{name: runner.seconds(calls[name]) for name, runner in runners.items()} for _ in range(15)]
    return {name: 1e6 * min(turn[name] for turn in turns) for name in runners}


def compare(name, chain, settings, folder, with_emx):
    outline = Outline.of(chain)
    model, last = as_torch_exports_it(chain)
    job = np.random.default_rng(0).uniform(-0.5, 0.5, outline.inputs).astype(np.float32), outline.outputs
    ours, command, sources = searched(settings, ["fp32"], folder / "fp32", *job)
    runners = {"ours": ours, "onnxruntime": kernel_peers.ort(model, ("x", last), *job)}
    if with_emx:
        runners["emx-onnx-cgen"] = kernel_peers.emx(model, folder / "emx", *job)
    if 4 * outline.parameters > L2_BYTES:
        runners["16-bit"] = searched(settings, ["fp16", "bf16"], folder / "16-bit", *job)[0]
    times = side_by_side(runners)
    exact = run_exactly(chain.graph, job[0][None])[0]
    for key, runner in runners.items():
        np.testing.assert_allclose(runner.output, exact, atol=0.05 if key == "16-bit" else 1e-4)

    def share(key, weight_bytes):
        size = weight_bytes * outline.parameters
        if size <= 48_000:
            return {}
        return {"share_of_bandwidth": round(1e6 * kernel_peers.read_seconds(size) / times[key], 2)}

    peers = ["onnxruntime", "emx-onnx-cgen"] if with_emx else ["onnxruntime"]
    for peer in peers:
        emit(f"{name} fp32", peer, times["ours"], times[peer], "us", **share("ours", 4))
    if "16-bit" in times:
        emit(f"{name} 16-bit", "onnxruntime", times["16-bit"], times["onnxruntime"], "us", **share("16-bit", 2))
    if outline.parameters > 1_800_000:
        seconds = best_seconds(lambda: kernel_peers.compiled(command, sources, "model_run", *job), 1)
        remark(f"{name}: the emitted files compile in {seconds:.2f} s with {command[0]}")
    return times


def main():
    with_emx = find_peer("emx_onnx_cgen", "EMX_ONNX_CGEN_PATH")
    pairs = defaultdict(list)
    if not with_emx:
        emit_missing("fp32", "emx-onnx-cgen", "set EMX_ONNX_CGEN_PATH")
    for name, chain, settings in cases():
        with tempfile.TemporaryDirectory() as folder:
            times = compare(name, chain, settings, Path(folder), with_emx)
        pairs["onnxruntime"].append((times["ours"], times["onnxruntime"]))
        if with_emx and len(chain.links) > 2:
            pairs["emx-onnx-cgen"].append((times["ours"], times["emx-onnx-cgen"]))
    for peer, both in pairs.items():
        emit("geometric mean fp32", peer, *map(geometric_mean, zip(*both, strict=True)), "us", networks=len(both))


if __name__ == "__main__":
    main()
