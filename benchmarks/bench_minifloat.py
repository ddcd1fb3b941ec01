"""Whole detectors in FP16 with every operation rounded, on one core, against SoftFloat and a loop of torch halves.

SOFTFLOAT_LIBRARY names Berkeley SoftFloat 3 as a shared library, and DETECTORS a folder with the Darknet files.
"""

import ctypes
import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numba import njit
from torch.nn import functional

from benchmarks.harness import best_seconds, emit, emit_missing, remark
from dse.evaluators.detection.detector import body_of, conv_sizes, convolutions, image_size
from dse.evaluators.detection.detector_files import read_darknet
from dse.evaluators.detection.executor import Accelerator
from dse.evaluators.detection.faults import FaultSites
from dse.evaluators.detection.formats import make_precision
from dse.evaluators.detection.road import Scene
from dse.evaluators.detection.small_yolo import small_yolo

DETECTORS = Path(os.environ.get("DETECTORS", Path(__file__).parents[2] / "shared/data/detector"))
FP16 = make_precision("fp16")
# The multiply-adds that a peer does; of a larger detector, a sample of each layer.
SOFTFLOAT_SHARE = 2e8
TORCH_SHARE = 4e9


def detectors():
    yield "small-yolo", with_random_weights(small_yolo()[0])
    for name in ("yolo-fastest-1.1", "yolov4-tiny", "yolov4"):
        cfg, weights = DETECTORS / f"{name}.cfg", DETECTORS / f"{name}.weights"
        if not cfg.exists():
            remark(f"{name} is left out; set DETECTORS")
            continue
        detector = read_darknet(cfg, weights if weights.exists() else None)
        graph = body_of(detector.reading.graph, detector.decoding.heads)
        yield name, graph if graph.has_weights else with_random_weights(graph)


def with_random_weights(graph):
    rng = np.random.default_rng(0)
    weights = {}
    for node, size in zip(convolutions(graph), conv_sizes(graph), strict=True):
        _, weight, bias = node.operands
        weights[weight] = rng.standard_normal(graph.nodes[weight].shape, "f") / size.terms**0.5
        weights[bias] = rng.normal(0, 0.1, size.filters)
    return replace(graph, weights=weights)


def layers(accelerator):
    """Each convolution as halves: inputs [group, term, pixel] and weights [group, term, filter], in our order."""
    graph = accelerator.graph
    for node, size in zip(convolutions(graph), conv_sizes(graph), strict=True):
        window = node.operator.window
        image = torch.from_numpy(accelerator.tensor(node.operands[0])).permute(2, 0, 1)[None]
        columns = functional.unfold(image, window.sizes, 1, window.pads_before, window.strides).half()
        inputs = columns.reshape(size.groups, -1, window.sizes[0] ** 2, size.pixels).transpose(1, 2).flatten(1, 2)
        weight = torch.tensor(graph.weights[node.operands[1]])
        filters = weight.half().permute(0, 2, 3, 1).reshape(size.groups, -1, size.terms)
        yield inputs.contiguous(), filters.transpose(1, 2).contiguous()


def in_torch(inputs, filters):
    """A rank-1 update for each term, with the product and the sum each rounded."""
    total = torch.zeros(len(inputs), filters.shape[2], inputs.shape[2], dtype=torch.half)
    product = torch.empty_like(total)
    rows = max(200_000 // (len(inputs) * inputs.shape[2]), 1)  # so that the sums stay in the second-level cache
    for first in range(0, filters.shape[2], rows):
        sums = total[:, first : first + rows]
        part = product[:, : min(rows, filters.shape[2] - first)]
        for w, x in zip(filters[:, :, first : first + rows, None].unbind(1), inputs[:, :, None].unbind(1), strict=True):
            sums += torch.mul(w, x, out=part)
    return total


@njit
def in_softfloat(multiply, add, inputs, filters):
    """Calls the C functions directly. Both arrays have the terms last."""
    total = np.empty((len(inputs), filters.shape[1], inputs.shape[1]), np.uint16)
    for group, filter, pixel in np.ndindex(total.shape):
        w = filters[group, filter]
        x = inputs[group, pixel]
        value = np.uint16(0)
        for term in range(len(w)):
            value = add(value, multiply(w[term], x[term]))
        total[group, filter, pixel] = value
    return total


def softfloat_functions():
    if path := os.environ.get("SOFTFLOAT_LIBRARY"):
        kind = ctypes.CFUNCTYPE(*[ctypes.c_uint16] * 3)
        return [kind((name, ctypes.CDLL(path))) for name in ("f16_mul", "f16_add")]
    return None


def peer_seconds(accelerator, functions):
    """Their convolutions alone, with inputs laid out beforehand. Ours is the whole pass."""
    seconds = {"torch-half": 0.0, "softfloat": 0.0}
    work = accelerator.graph.multiply_adds
    for inputs, filters in layers(accelerator):
        terms = max(int(filters.shape[1] * min(TORCH_SHARE / work, 1)), min(filters.shape[1], 16))
        job = inputs[:, :terms], filters[:, :terms]
        seconds["torch-half"] += best_seconds(lambda job=job: in_torch(*job), 2) * filters.shape[1] / terms
        if functions:
            some = inputs[:, :, :: max(round(work / SOFTFLOAT_SHARE), 1)]
            codes = [each.transpose(1, 2).contiguous().numpy().view(np.uint16) for each in (some, filters)]
            in_softfloat(*functions, codes[0][:, :0].copy(), codes[1])
            began = time.perf_counter()
            result = in_softfloat(*functions, *codes)
            seconds["softfloat"] += (time.perf_counter() - began) * inputs.shape[2] / some.shape[2]
            assert (result[..., :2] == in_torch(some[..., :2], filters).numpy().view(np.uint16)).all()
    return seconds


def fault_share(accelerator, clean_s):
    sites = FaultSites(accelerator.graph, FP16, False)
    rng = np.random.default_rng(0)
    trials = int(np.clip(10 / clean_s, 30, 1000))
    accelerator.rerun(sites.draw(1, rng))
    return best_seconds(lambda: [accelerator.rerun(sites.draw(1, rng)) for _ in range(trials)], 1) / trials / clean_s


def main():
    torch.set_num_threads(1)
    if not (functions := softfloat_functions()):
        emit_missing("fp16", "softfloat", "set SOFTFLOAT_LIBRARY")
    for name, graph in detectors():
        image = Scene(0).image(0, *image_size(graph))
        repeats = int(np.clip(2e10 / graph.multiply_adds, 2, 30))

        def seconds(accelerator, image=image, repeats=repeats):
            return best_seconds(lambda: accelerator.run(image), repeats)

        ours = seconds(accelerator := Accelerator(graph, FP16))
        for peer, theirs in peer_seconds(accelerator, functions).items():
            if theirs:
                emit(
                    f"{name} fp16",
                    peer,
                    1000 * ours,
                    1000 * theirs,
                    "ms",
                    gmacs=round(graph.multiply_adds / ours / 1e9, 1),
                )
        remark(f"{name}: a single-fault trial costs {fault_share(accelerator, ours):.2f} of a clean pass")
        if name.startswith("yolo-fastest"):
            for other in (["fp32"], ["bf16"], ["fp13", "same", "truncate"], ["fp8", "fp16"], ["int8"], ["tf32"]):
                accelerator = Accelerator(graph, make_precision(*other), [8.0] * len(convolutions(graph)))
                remark(f"{name}, {' '.join(other)}: {1000 * seconds(accelerator):.1f} ms")


if __name__ == "__main__":
    main()
