"""Run several networks on many scans at once.

Activations are stored as [position, channel, car], 16 cars at a time, so every multiply-add is one vector
instruction whatever the layer's shape. A car's result does not depend on its lane or on the other cars.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dse.core.arrays import Floats, Ints, Mask
from dse.core.jit import njit
from dse.evaluators.networks.chain import Chain, as_chain
from dse.evaluators.networks.graph import Graph
from dse.evaluators.networks.operators.elementwise import Elu, Relu
from dse.evaluators.networks.refusals import Refused

_ACTIVATIONS = (None, Elu(), Relu())
_LANES = 16
_BLOCK = 8  # sums held in registers at once; buffers are padded so that a block may run past a layer's end


class FastNetworks:
    def __init__(self, graphs: Sequence[Graph]) -> None:
        """Raises `Refused` for a graph that is no chain of the layers that it runs."""
        chains = [as_chain(graph, "the fast pass") for graph in graphs]
        table = []
        weights = []
        at = 0
        rows = 0
        for chain in chains:
            inputs = chain.inputs
            for link, packed in zip(chain.links, _packed_layers(chain), strict=True):
                shape = link.shape
                step = shape.stride * shape.channels
                activation = _ACTIVATIONS.index(link.activation)
                table.append((at, shape.filters, shape.terms, shape.positions, step, shape.pool, activation))
                weights.append(packed.ravel())
                at += packed.size
                rows = max(rows, inputs + _BLOCK * step, (shape.positions + _BLOCK) * shape.filters)
                inputs = shape.positions // shape.pool * shape.filters
        self._weights = np.concatenate(weights)
        self._layers = np.array(table, np.int64)
        self._first = np.cumsum([0, *(len(chain.links) for chain in chains)])
        self._clips = np.array([chain.scaling.high[0] for chain in chains], np.float32)
        self.outputs = sum(chain.links[-1].shape.filters for chain in chains)
        self.reach_m = float(self._clips.max())
        self._buffers = tuple(_aligned(rows * _LANES) for _ in range(3))

    def estimate(self, scans: Floats, wanted: Mask, out: Floats) -> None:
        """Fill `out[output, car]` from `scans[car, beam]`, for the wanted networks only."""
        _estimate(self._weights, self._layers, self._first, self._clips, *self._buffers, scans, wanted, out)


def _packed_layers(chain: Chain) -> list[Floats]:
    """Each as [filter, term and then bias], in whole blocks of filters, with the network's scaling folded in."""
    scaling = chain.scaling
    is_even = not (np.ptp(scaling.mean) or np.ptp(scaling.range) or (scaling.high != scaling.high[0]).any())
    scales_output = (scaling.output_range, scaling.output_mean) != (1, 0)
    if not is_even or (scaling.low > 0).any() or (scales_output and chain.links[-1].activation):
        raise Refused("the fast pass cannot take this scaling of the inputs or the output")
    if chain.links[-1].shape.positions > chain.links[-1].shape.pool:
        raise Refused("the fast pass cannot end on a convolution with several places")
    layers = []
    for link in chain.links:
        if link.activation not in _ACTIVATIONS:
            raise Refused(f"the fast pass cannot take the activation {link.activation}")
        filters = link.shape.filters
        packed = np.zeros((filters + -filters % _BLOCK, link.shape.terms + 1), np.float32)
        packed[:filters, :-1] = chain.matrix(link)
        packed[:filters, -1] = chain.bias(link)
        layers.append(packed)
    if (scaling.range[0], scaling.mean[0]) != (1, 0):
        layers[0][:, :-1] /= scaling.range[0]
        layers[0][:, -1] -= scaling.mean[0] * layers[0][:, :-1].sum(axis=1, dtype=np.float64)
    if scales_output:
        layers[-1] *= scaling.output_range
        layers[-1][:, -1] += scaling.output_mean
    return layers


def _aligned(size: int) -> Floats:
    buffer = np.zeros(size + _LANES, np.float32)
    return buffer[-buffer.ctypes.data % 64 // 4 :][:size]


@njit(cache=True)
def _estimate(
    weights: Floats, layers: Ints, first: Ints, clips: Floats, lanes: Floats, x: Floats, y: Floats,
    scans: Floats, wanted: Mask, out: Floats,
) -> None:  # fmt: skip
    cars, beams = scans.shape
    reach = clips.max()
    for base in range(0, cars, _LANES):
        used = min(_LANES, cars - base)
        for start in range(0, beams, 64):  # in tiles that stay in the first-level cache
            tile = lanes[start * _LANES :]
            for lane in range(used):
                ranges = scans[base + lane, start : start + 64]
                for beam in range(len(ranges)):
                    tile[np.uint64(beam * _LANES + lane)] = min(ranges[beam], reach)
        row = 0
        for network in range(len(clips)):
            outputs = layers[first[network + 1] - 1, 1]
            if wanted[network]:
                clip = clips[network]
                if clip < reach:
                    for i in range(beams * _LANES):
                        x[i] = min(lanes[i], clip)
                result = _run_layers(
                    weights, layers[first[network] : first[network + 1]], x if clip < reach else lanes, x, y
                )
                for output in range(outputs):
                    for lane in range(used):
                        out[row + output, base + lane] = result[output * _LANES + lane]
            row += outputs


@njit(cache=True)
def _run_layers(weights: Floats, layers: Ints, scans: Floats, x: Floats, y: Floats) -> Floats:
    """They write into `y` and `x` in turn. Returns the one that holds the outputs."""
    _apply(weights, layers[0], scans, y)
    for layer in range(1, len(layers)):
        if layer % 2:
            _apply(weights, layers[layer], y, x)
        else:
            _apply(weights, layers[layer], x, y)
    return y if len(layers) % 2 else x


@njit(cache=True)
def _apply(weights: Floats, layer: Ints, x: Floats, y: Floats) -> None:
    """One layer, from `x` into `y`. Pooling comes after the activation, which is monotone."""
    at, filters, terms, positions, step, pool, activation = layer
    if positions == 1:
        for f in range(0, filters, _BLOCK):
            _sum_block(weights, at + f * (terms + 1), terms + 1, x, 0, 0, y, f, 1, terms, activation)
    else:
        for p in range(0, positions, _BLOCK):
            for f in range(filters):
                _sum_block(
                    weights, at + f * (terms + 1), 0, x, p * step, step, y, p * filters + f, filters, terms, activation
                )
    if pool > 1:
        for p in range(positions // pool):
            for i in range(pool):
                _keep_larger(y, p * filters, (p * pool + i) * filters, filters, i == 0)


@njit(cache=True, inline="always")
def _keep_larger(y: Floats, target: int, source: int, rows: int, replace: bool) -> None:
    for row in range(rows):
        _row_maximum(y, target + row, source + row, (source if replace else target) + row)


# LLVM does not keep sums in registers across an outer loop, so the two innermost steps are spelled out in its
# portable vector type, which it lowers to whatever the processor has.
_VECTOR = ir.VectorType(ir.FloatType(), _LANES)


def _data(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    return context.make_array(array_type)(context, builder, array).data


def _row(builder: Any, data: Any, row: Any) -> Any:
    return builder.bitcast(builder.gep(data, [builder.mul(row, row.type(_LANES))]), _VECTOR.as_pointer())


def _each(value: float) -> Any:
    return _VECTOR([float(np.float32(value))] * _LANES)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _relu(builder: Any, v: Any) -> Any:
    return _larger(builder, _each(0), v)


def _elu(builder: Any, v: Any) -> Any:
    """expm1(v) from a Taylor series at v / 16, doubled four times by expm1(2t) = u (u + 2). Error below 1e-6."""
    times, plus = partial(builder.fmul, flags=["contract"]), partial(builder.fadd, flags=["contract"])
    t = times(_larger(builder, _each(-16), v), _each(1 / 16))
    u = _each(1 / 120)
    for coefficient in (1 / 24, 1 / 6, 1 / 2, 1):
        u = plus(times(u, t), _each(coefficient))
    u = times(u, t)
    for _ in range(4):
        u = times(u, plus(u, _each(2)))
    return builder.select(builder.fcmp_ordered(">", v, _each(0)), v, u)


@intrinsic
def _sum_block(
    _: Any,
    w: Any,
    w_at: Any,
    w_step: Any,
    x: Any,
    x_at: Any,
    x_step: Any,
    y: Any,
    y_at: Any,
    y_step: Any,
    terms: Any,
    activation: Any,
) -> Any:
    """For j < 8, with v = w[w_at + j w_step:]: row y_at + j y_step of y is the activation of v[terms] plus the sum of
    v[k] * row (x_at + j x_step + k) of x."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        w_data, x_data, y_data = (_data(context, builder, signature.args[i], args[i]) for i in (0, 3, 6))

        def index(operand: int, j: int, k: Any) -> Any:
            return builder.add(builder.add(args[operand + 1], builder.mul(args[operand + 2], k.type(j))), k)

        def weight(j: int, k: Any) -> Any:
            value = builder.load(builder.gep(w_data, [index(0, j, k)]))
            single = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), _LANES)(None))

        sums = [cgutils.alloca_once_value(builder, weight(j, args[9])) for j in range(_BLOCK)]
        with cgutils.for_range(builder, args[9]) as loop:
            for j, total in enumerate(sums):
                inputs = builder.load(_row(builder, x_data, index(3, j, loop.index)), align=4)
                product = builder.fmul(weight(j, loop.index), inputs, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for number, function in ((1, _elu), (2, _relu)):
            with builder.if_then(builder.icmp_signed("==", args[10], args[10].type(number))):
                for total in sums:
                    builder.store(function(builder, builder.load(total)), total)
        for j, total in enumerate(sums):
            builder.store(builder.load(total), _row(builder, y_data, index(6, j, args[9].type(0))), align=4)

    n = types.int64
    return types.void(w, n, n, x, n, n, y, n, n, n, n), generate


@intrinsic
def _row_maximum(_: Any, y: Any, target: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = _data(context, builder, signature.args[0], args[0])
        a, b = (builder.load(_row(builder, data, row), align=4) for row in args[2:])
        builder.store(_larger(builder, a, b), _row(builder, data, args[1]), align=4)

    return types.void(y, types.int64, types.int64, types.int64), generate
