"""The energy of one frame on output-stationary systolic arrays."""

import math
from dataclasses import replace

from pydantic import PositiveFloat, PositiveInt

from dse.core.schema import Schema
from dse.evaluators.detection.detector import conv_sizes
from dse.evaluators.detection.formats import NumberFormat, Precision
from dse.evaluators.energy.technology import Energy, Technology, Width
from dse.evaluators.networks.graph import Graph
from dse.evaluators.networks.operators.elementwise import Elementwise
from dse.evaluators.networks.operators.windows import Pool
from dse.evaluators.redundancy.system import System


class Array(Schema):
    side: PositiveInt = 32
    buffer_kib: PositiveFloat = 256


def system_energy(graph: Graph, system: System, array: Array, technology: Technology) -> Energy:
    """All accelerators share one stream from DRAM and the weights' way through the buffer, at the widest format. A
    replica of another precision keeps its own activations. The buffer has a bank for each row of the array."""
    widest = max(precision.operand.bits for precision in system.accelerators)
    dram = _dram_bytes(graph, widest, system.clusters, array)
    weights, activations = _buffer_values(graph, array)
    own_bits = sum(precision.operand.bits for precision in set(system.accelerators))
    return Energy(
        operations=graph.multiply_adds * sum(_multiply_add_pj(p, technology) for p in system.accelerators),
        sram=technology.sram_pj(dram + (weights * widest + activations * own_bits) / 8, array.buffer_kib / array.side),
        dram=technology.dram_pj(dram),
    )


def replica_energy(graph: Graph, system: System, array: Array, technology: Technology) -> float:
    """What TRUST's replica adds to its primary, in picojoules."""
    alone = replace(system, scheme="unprotected", replica=None)
    totals = [system_energy(graph, each, array, technology).total for each in (system, alone)]
    return totals[0] - totals[1] if system.replica else 0


def weight_bytes(graph: Graph, bits: int, clusters: int) -> list[float]:
    """For each convolution. Clustered weights are indices and a table."""
    sizes = []
    for conv in conv_sizes(graph):
        count = conv.filters * conv.terms
        stored = count * bits
        if clusters:
            stored = min(stored, count * math.ceil(math.log2(clusters)) + clusters * bits)
        sizes.append((stored + conv.filters * bits) / 8)
    return sizes


def _multiply_add_pj(precision: Precision, technology: Technology) -> float:
    """The table's units round to nearest. Truncation saves each result's incrementer, taken as half an adder."""

    def width(format: NumberFormat) -> Width:
        return Width(format.mantissa + 1, format.exponent)

    operand, total = width(precision.operand), width(precision.accumulator)
    nearest_pj = technology.multiply_add_pj(operand, total)
    if precision.integer or not precision.truncate:
        return nearest_pj
    saved_pj = technology.add.int8 / 8 / 2 * (operand.significand + total.significand)
    return nearest_pj - saved_pj


def _dram_bytes(graph: Graph, bits: int, clusters: int, array: Array) -> float:
    """Each layer reads its input and writes its output. Half the buffer holds a part of the input or of the weights,
    whichever is cheaper, while the other streams past."""
    half = array.buffer_kib * 512
    total = 0.0
    for conv, weights in zip(conv_sizes(graph), weight_bytes(graph, bits, clusters), strict=True):
        inputs = conv.inputs * bits / 8
        groups = conv.groups
        total += min(
            inputs + weights * math.ceil(inputs / groups / half), weights + inputs * math.ceil(weights / groups / half)
        )
    moved = [node for node in graph.nodes if isinstance(node.operator, Pool | Elementwise)]
    reads = sum(operand.result.size for node in moved for operand in graph.operands_of(node))
    writes = sum(conv.outputs for conv in conv_sizes(graph)) + sum(node.result.size for node in moved)
    return total + (reads + writes) * bits / 8


def _buffer_values(graph: Graph, array: Array) -> tuple[int, int]:
    """Weights and activations moved. A weight serves a column of pixels, and an input a row of its group's filters."""
    weights = activations = 0
    for conv in conv_sizes(graph):
        rows = math.ceil(conv.filters / conv.groups / array.side) * conv.groups
        weights += conv.terms * conv.filters * math.ceil(conv.pixels / array.side)
        activations += conv.terms * conv.pixels * rows + conv.outputs
    return weights, activations
