"""One layer's part of a training step: forward, backward and Adam.

A row holds one value of `LANES` scans. Windows do not overlap, so a layer's input is [window, term, lane] and its
output [window, filter, lane], where the windows run through the positions of one group of scans after another.
Going backward, each value is overwritten by its delta: the loss's derivative by that value before its ELU.
"""

from typing import NamedTuple, TypeAlias

from dse.core.arrays import Floats
from dse.core.lanes import (
    LANES,
    Lanes,
    gather,
    if_greater,
    inlined,
    kernel,
    lane_numbers,
    load,
    spread,
    sqrt,
    store,
    total,
    zeros,
)
from dse.evaluators.perception.recipe import BETA1, BETA2

TILE = 4  # rows whose sums stay in registers; arrays are padded so that a tile may read past a layer's end
_TERMS_IN_CACHE = 32  # both loops work in pieces that stay in the first-level cache
_WINDOWS_IN_CACHE = 16
_BIAS = -1  # as a term

Tile: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes]


class Layer(NamedTuple):
    """Sizes, and where the layer's parts start in the arrays of `State`."""

    windows: int
    terms: int
    filters: int
    pool: int
    width: int  # `filters`, padded to whole rows
    weights_at: int  # [term, width], and then the biases
    inputs_at: int
    sums_at: int
    outputs_at: int  # the same as `sums_at` without pooling


class State(NamedTuple):
    weights: Floats
    means: Floats  # Adam's moments, laid out as the weights are
    squares: Floats
    values: Floats  # every layer's sums and outputs
    gradient: Floats  # of the weights that are updated next
    scratch: Floats


class Adam(NamedTuple):
    """One step's constants, with the moments' bias corrections folded into the first two."""

    rate: float
    epsilon: float
    decay: float


@inlined
def _add_product(tile: Tile, a: Floats, at: int, row: int, term: int, b: Floats, b_at: int, terms: int) -> Tile:
    """Row j of the tile gains the sum over k < terms of a[at + j row + k term] times row k of b[b_at:]."""
    s0, s1, s2, s3 = tile
    for k in range(terms):
        values = load(b, b_at + k * LANES)
        s0 = s0 + spread(a, at) * values
        s1 = s1 + spread(a, at + row) * values
        s2 = s2 + spread(a, at + 2 * row) * values
        s3 = s3 + spread(a, at + 3 * row) * values
        at += term
    return s0, s1, s2, s3


@inlined
def _elu(v: Lanes) -> Lanes:
    """exp(v) is a Taylor series at v / 16, squared four times. The error is below 5e-6."""
    t = if_greater(-16.0, v, -16.0, v)
    e = 1.0 + t * (1 / 16 + t * (1 / (2 * 16**2) + t * (1 / (6 * 16**3) + t * (1 / (24 * 16**4)))))
    e = e * e
    e = e * e
    e = e * e
    return if_greater(v, 0.0, v, e * e - 1.0)


@kernel
def forward(layer: Layer, x: Floats, weights: Floats, y: Floats, activate: bool) -> None:
    """Fill the layer's sums, through ELU if `activate`."""
    biases = layer.weights_at + layer.terms * layer.width
    for first in range(0, layer.terms, _TERMS_IN_CACHE):
        terms = min(_TERMS_IN_CACHE, layer.terms - first)
        finish = activate and first + terms == layer.terms
        for window in range(layer.windows):
            x_at = layer.inputs_at + (window * layer.terms + first) * LANES
            for f in range(0, layer.filters, TILE):
                at = layer.sums_at + (window * layer.filters + f) * LANES
                if first == 0:
                    b = biases + f
                    tile = spread(weights, b), spread(weights, b + 1), spread(weights, b + 2), spread(weights, b + 3)
                else:
                    tile = load(y, at), load(y, at + LANES), load(y, at + 2 * LANES), load(y, at + 3 * LANES)
                w_at = layer.weights_at + first * layer.width + f
                tile = _add_product(tile, weights, w_at, 1, layer.width, x, x_at, terms)
                if finish:
                    tile = _elu(tile[0]), _elu(tile[1]), _elu(tile[2]), _elu(tile[3])
                _store_rows(y, at, tile, layer.filters - f)


@inlined
def _store_rows(y: Floats, at: int, tile: Tile, rows: int) -> None:
    store(y, at, tile[0])
    if rows > 1:
        store(y, at + LANES, tile[1])
    if rows > 2:
        store(y, at + 2 * LANES, tile[2])
    if rows > 3:
        store(y, at + 3 * LANES, tile[3])


@kernel
def pool(layer: Layer, values: Floats) -> None:
    """Max pooling and then ELU, which is monotone."""
    size = layer.filters * LANES
    for window in range(layer.windows // layer.pool):
        for row in range(0, size, LANES):
            at = layer.sums_at + window * layer.pool * size + row
            store(values, layer.outputs_at + window * size + row, _elu(_largest(values, at, size, layer.pool)))


@kernel
def unpool(layer: Layer, values: Floats) -> None:
    """Each output's delta goes to the first of its largest sums."""
    size = layer.filters * LANES
    for window in range(layer.windows // layer.pool):
        for row in range(0, size, LANES):
            at = layer.sums_at + window * layer.pool * size + row
            largest = _largest(values, at, size, layer.pool)
            delta = load(values, layer.outputs_at + window * size + row)
            for i in range(layer.pool):
                candidate = load(values, at + i * size)
                store(values, at + i * size, if_greater(largest, candidate, 0.0, delta))
                delta = if_greater(largest, candidate, delta, 0.0)


@inlined
def _largest(values: Floats, at: int, step: int, count: int) -> Lanes:
    largest = load(values, at)
    for i in range(1, count):
        candidate = load(values, at + i * step)
        largest = if_greater(candidate, largest, candidate, largest)
    return largest


@inlined
def _pass_back(layer: Layer, weights: Floats, values: Floats, window: int, k: int) -> None:
    """Replace a tile of the layer's inputs, from term k on, by their deltas."""
    tile = zeros(), zeros(), zeros(), zeros()
    deltas_at = layer.sums_at + window * layer.filters * LANES
    w_at = layer.weights_at + k * layer.width
    tile = _add_product(tile, weights, w_at, layer.width, 1, values, deltas_at, layer.filters)
    at = layer.inputs_at + (window * layer.terms + k) * LANES
    tile = (
        _through_elu(tile[0], load(values, at)),
        _through_elu(tile[1], load(values, at + LANES)),
        _through_elu(tile[2], load(values, at + 2 * LANES)),
        _through_elu(tile[3], load(values, at + 3 * LANES)),
    )
    _store_rows(values, at, tile, layer.terms - k)


@inlined
def _through_elu(derivative: Lanes, output: Lanes) -> Lanes:
    """ELU's slope is 1 + min(its output, 0)."""
    return derivative + derivative * if_greater(output, 0.0, 0.0, output)


@kernel
def backward_dense(layer: Layer, x: Floats, state: State, adam: Adam, pass_back: bool) -> None:
    """For many weights and few windows. It finishes a tile of terms at a time, so the weights are fetched once."""
    _transpose_deltas(layer, state)
    _update(state, layer.weights_at + layer.terms * layer.width, layer.width, adam, 0.0)
    for k in range(0, layer.terms, TILE):
        for f in range(0, layer.width, LANES):
            tile = zeros(), zeros(), zeros(), zeros()
            for window in range(layer.windows):
                x_at = layer.inputs_at + (window * layer.terms + k) * LANES
                deltas_at = (f * layer.windows + window * LANES) * LANES
                tile = _add_product(tile, x, x_at, LANES, 1, state.scratch, deltas_at, LANES)
            for row in range(TILE):
                store(state.gradient, row * layer.width + f, tile[row])
        if pass_back:
            for window in range(layer.windows):
                _pass_back(layer, state.weights, state.values, window, k)
        _update(state, layer.weights_at + k * layer.width, min(TILE, layer.terms - k) * layer.width, adam, adam.decay)


@inlined
def _transpose_deltas(layer: Layer, state: State) -> None:
    """Into the scratch, with filters in the lanes and a row for each scan. Their sum is the biases' gradient."""
    scans = layer.windows * LANES
    for f in range(0, layer.width, LANES):
        sums = zeros()
        for scan in range(scans):
            at = layer.sums_at + (scan // LANES * layer.filters + f) * LANES + scan % LANES
            deltas = if_greater(layer.filters - f, lane_numbers(), gather(state.values, at, LANES), 0.0)
            store(state.scratch, f * scans + scan * LANES, deltas)
            sums = sums + deltas
        store(state.gradient, f, sums)


@kernel
def backward_convolution(layer: Layer, x: Floats, state: State, adam: Adam, pass_back: bool) -> None:
    """For few weights and many windows. The scratch holds a row of partial sums for each weight's gradient."""
    for at in range(0, _partial_at(layer, layer.terms + 1, 0), LANES):
        store(state.scratch, at, zeros())
    for first in range(0, layer.windows, _WINDOWS_IN_CACHE):
        last = min(first + _WINDOWS_IN_CACHE, layer.windows)
        _add_partial_sums(layer, x, state.values, state.scratch, first, last)
        if pass_back:
            for window in range(first, last):
                for k in range(0, layer.terms, TILE):
                    _pass_back(layer, state.weights, state.values, window, k)
    for k in range(_BIAS, layer.terms):
        for f in range(layer.width):
            state.gradient[f] = total(load(state.scratch, _partial_at(layer, k, f))) if f < layer.filters else 0.0
        if k == _BIAS:
            _update(state, layer.weights_at + layer.terms * layer.width, layer.width, adam, 0.0)
        else:
            _update(state, layer.weights_at + k * layer.width, layer.width, adam, adam.decay)


@inlined
def _partial_at(layer: Layer, term: int, f: int) -> int:
    """The biases come first. A spare filter and a spare term let pairs run past an odd end."""
    return ((term - _BIAS) * (layer.filters + 1) + f) * LANES


@inlined
def _add_partial_sums(layer: Layer, x: Floats, deltas: Floats, sums: Floats, first: int, last: int) -> None:
    """Input times delta over the windows from `first` to `last`, for two terms and two filters at a time."""
    for f in range(layer.filters):
        bias = load(sums, _partial_at(layer, _BIAS, f))
        for window in range(first, last):
            bias = bias + load(deltas, layer.sums_at + (window * layer.filters + f) * LANES)
        store(sums, _partial_at(layer, _BIAS, f), bias)
    for k in range(0, layer.terms, 2):
        for f in range(0, layer.filters, 2):
            at, below = _partial_at(layer, k, f), _partial_at(layer, k + 1, f)
            s0, s1, s2, s3 = load(sums, at), load(sums, at + LANES), load(sums, below), load(sums, below + LANES)
            for window in range(first, last):
                x_at = layer.inputs_at + (window * layer.terms + k) * LANES
                d_at = layer.sums_at + (window * layer.filters + f) * LANES
                x0, x1, d0, d1 = load(x, x_at), load(x, x_at + LANES), load(deltas, d_at), load(deltas, d_at + LANES)
                s0, s1, s2, s3 = s0 + x0 * d0, s1 + x0 * d1, s2 + x1 * d0, s3 + x1 * d1
            store(sums, at, s0)
            store(sums, at + LANES, s1)
            store(sums, below, s2)
            store(sums, below + LANES, s3)


@inlined
def _update(state: State, first: int, count: int, adam: Adam, decay: float) -> None:
    """Adam (Kingma and Ba, algorithm 1) on `count` weights, whose gradient is at the start of `state.gradient`."""
    for i in range(0, count, LANES):
        at = first + i
        weight = load(state.weights, at)
        gradient = load(state.gradient, i) + decay * weight
        mean = BETA1 * load(state.means, at) + (1 - BETA1) * gradient
        square = BETA2 * load(state.squares, at) + (1 - BETA2) * gradient * gradient
        store(state.means, at, mean)
        store(state.squares, at, square)
        store(state.weights, at, weight - adam.rate * (mean / (sqrt(square) + adam.epsilon)))
