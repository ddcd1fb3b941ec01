"""Weights in a storage format, and in a kernel's order."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dse.core.arrays import Floats
from dse.evaluators.networks.chain import Chain, Scaling
from dse.evaluators.networks.packing import pack
from dse.evaluators.timing.plan import STORAGE_BYTES, Plan
from dse.evaluators.timing.sources import open_chain
from dse.native.harness import Machine

TINY = np.float32(2.0**-40)  # 24 bits below it lies 2^-63, whose square is the least normal float


@dataclass(frozen=True)
class Stored:
    """One layer: [neuron, term]."""

    bits: Any
    values: Floats
    scale: Floats | None  # for each neuron, with int8


def flushed(values: Any) -> Floats:
    single = np.asarray(values, np.float32)
    return np.where(np.abs(single) < TINY, np.float32(0), single)


def store(matrix: Floats, storage: str) -> Stored:
    """Rounds to nearest. int8 is symmetric, with a scale for each neuron."""
    weight = flushed(matrix)
    if storage == "int8":
        scale = np.maximum(np.abs(weight).max(axis=1) / np.float32(127), TINY)
        steps = np.rint(weight / scale[:, None]).astype(np.int8)
        return Stored(steps.view(np.uint8), steps.astype(np.float32), scale)
    bits: Any = weight.view(np.uint32)
    if storage == "bf16":
        bits = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        return Stored(bits.astype(np.uint16), (bits << 16).view(np.float32), None)
    if storage == "fp16":
        if np.abs(weight).max() > np.finfo(np.float16).max:
            raise OverflowError(f"a weight of {np.abs(weight).max():.3g} does not fit fp16")
        half = weight.astype(np.float16)
        return Stored(half.view(np.uint16), half.astype(np.float32), None)
    return Stored(bits, weight, None)


def input_constants(scaling: Scaling) -> tuple[Floats, Floats]:
    """[(low, high, offset, gain), input] and the outputs' (gain, offset), as the kernel uses them."""
    largest = np.finfo(np.float32).max
    rows = [scaling.low, scaling.high, -scaling.mean, 1 / scaling.range]
    return flushed(np.clip(rows, -largest, largest)), flushed([scaling.output_range, scaling.output_mean])


def lay_out(chain: Chain, plan: Plan) -> tuple[Any, Floats]:
    """The weights' bits and the constants, as the kernel reads them."""
    weights = np.zeros(plan.weights, f"u{STORAGE_BYTES[plan.arithmetic.storage]}")
    constants = np.zeros(plan.constants, np.float32)
    if plan.outline.scaled:
        scaling = np.concatenate(input_constants(chain.scaling), axis=None)
        constants[: len(scaling)] = scaling
    for link, placed in zip(chain.links, plan.layers, strict=True):
        function = placed.function
        stored = store(chain.matrix(link), plan.arithmetic.storage)
        rows = np.pad(stored.bits, ((0, function.padded - function.neurons), (0, 0)))
        width = {"rows": 1, "columns": function.padded, "panels": function.tile * function.lanes}[function.layout]
        ordered = np.concatenate([rows[start : start + width].T for start in range(0, len(rows), width)], axis=None)
        weights[placed.weights_at :][: len(ordered)] = ordered
        constants[placed.constants_at :][: function.neurons] = flushed(chain.bias(link))
        if stored.scale is not None:
            constants[placed.constants_at + function.padded :][: function.neurons] = stored.scale
    return weights, constants


def payload(network: bytes, plan: Plan, cases: Floats, machine: Machine) -> bytes:
    """What the harness reads."""
    order: Any = ">" if machine.big_endian else "<"
    parts = (*lay_out(open_chain(network), plan), cases)
    return b"".join(part.astype(part.dtype.newbyteorder(order)).tobytes() for part in parts)


def quantise(network: bytes, storage: str) -> bytes:
    """An estimator with the weights that this storage format leaves it."""
    chain = open_chain(network)
    matrices = []
    for link in chain.links:
        stored = store(chain.matrix(link), storage)
        matrices.append(stored.values if stored.scale is None else stored.values * stored.scale[:, None])
    return pack(chain.with_numbers(matrices, list(map(chain.bias, chain.links))))
