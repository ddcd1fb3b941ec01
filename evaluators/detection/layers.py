"""Each kind of step, at a list of pixels. Tensors lie in one array, as [row, column, channel]."""

import math
from typing import Any

import numpy as np

from dse.core.arrays import Floats, Ints
from dse.core.jit import njit
from dse.evaluators.detection.lowering import QUANTISE, Program, activation_code
from dse.evaluators.detection.rounding import RoundingRule, as_double, flip, narrow
from dse.evaluators.detection.tile import LANES, NONE, PIXELS, tile
from dse.evaluators.networks.operators.elementwise import LeakyRelu, Mish, Relu, Sigmoid

_LEAKY, _RELU, _LOGISTIC, _MISH = map(activation_code, (LeakyRelu, Relu, Sigmoid, Mish))
_TILES = 8  # that share a block's weights while these are in the cache


@njit(cache=True)
def convolve(program: Program, step: Any, values: Floats, pixels: Ints, faults: Any) -> None:
    """`faults` are those of this step, and their pixels are among `pixels`."""
    taps = step.size**2
    target = program.tensors[step.target]
    span = (taps + 1) * PIXELS
    blocks = program.blocks
    weights = program.weights
    constants = program.constants
    places = np.empty(_TILES * span, np.int64)
    slope = np.float32(step.slope)
    for start in range(0, len(pixels), _TILES * PIXELS):
        some = pixels[start : start + _TILES * PIXELS]
        tiles = _locate(program.tensors[step.source], target, step, some, places)
        for b in range(step.first, step.last):
            block = blocks[b]
            if step.variant == NONE:
                for i in range(len(some)):
                    _one_by_one(program, step, block, values, places[i // PIXELS * span + i % PIXELS :], faults[:0], 0)
                continue
            for t in range(tiles):
                sizes = (
                    t * span,
                    taps,
                    step.depth,
                    block.weights_at,
                    block.channel,
                    block.filter,
                    block.filters,
                    step.depthwise,
                )
                tile(step.variant, constants, values, places, weights, sizes, slope)
    for fault in faults:
        _locate(program.tensors[step.source], target, step, np.full(1, fault.pixel), places)
        for b in range(step.first, step.last):
            if 0 <= fault.filter - blocks[b].filter < blocks[b].filters:
                _one_by_one(program, step, blocks[b], values, places, faults, fault.pixel)
    if step.activation > _LEAKY:
        for pixel in pixels:
            _activate(values[target.at + pixel * target.channels :][: target.channels], step, program.operand)


@njit(cache=True)
def _locate(source: Any, target: Any, step: Any, pixels: Ints, places: Ints) -> int:
    """Fill `places` as `tile` reads it, repeating the last pixel to make whole tiles, and return their number."""
    tiles = -(-len(pixels) // PIXELS)
    size = step.size
    channels = source.channels
    height = np.uint64(source.height)
    width = np.uint64(source.width)
    start = source.at
    in_place = size == 1 and step.stride == 1 and source.width == target.width
    for i in range(tiles * PIXELS):
        pixel = pixels[min(i, len(pixels) - 1)]
        at = np.uint64(i // PIXELS * (size * size + 1) * PIXELS + i % PIXELS)
        places[at + np.uint64(size * size * PIXELS)] = target.at + pixel * target.channels
        if in_place:
            places[at] = start + pixel * channels
            continue
        row = np.int64(np.uint32(pixel) // np.uint32(target.width))
        top, left = row * step.stride - step.pad, (pixel - row * target.width) * step.stride - step.pad
        corner = start + (top * source.width + left) * channels
        line = source.width * channels
        if size == 3 and 0 <= top < source.height - 2 and 0 <= left < source.width - 2:  # most pixels of most layers
            for tap in range(9):
                places[at + np.uint64(tap * PIXELS)] = corner + tap // 3 * line + tap % 3 * channels
            continue
        for y in range(size):
            for x in range(size):
                inside = (np.uint64(top + y) < height) & (np.uint64(left + x) < width)
                # Place 0 holds zeros. A product, since a branch here would be mispredicted all along the border.
                places[at] = (corner + y * line + x * channels) * inside
                at += np.uint64(PIXELS)
    return tiles


@njit(cache=True)
def _one_by_one(program: Program, step: Any, block: Any, values: Floats, places: Ints, faults: Any, pixel: int) -> None:
    """The plain statement of a convolution, for one pixel and block: in any precision, and with faults."""
    operand = program.operand
    total = program.accumulator
    limit = program.limit
    weights = program.weights[block.weights_at :]
    taps = step.size**2
    n = block.filters
    sums = np.zeros(LANES)
    products = np.zeros(LANES)
    depthwise = step.depthwise
    for tap in range(taps):
        for channel in range(step.depth):
            term = tap * step.depth + channel
            at = places[tap * PIXELS] + block.channel + channel
            row = (term + 2) * LANES
            single = values[at]
            for lane in range(n):
                x = values[np.uint64(at + lane)] if depthwise else single
                products[lane] = narrow(np.float64(weights[np.uint64(row + lane)]) * x, operand)
            for f in range(len(faults)):
                if faults[f].term == term and faults[f].pixel == pixel and not faults[f].in_sum:
                    _strike(products, faults[f], block, operand, 16 if limit else 0)
            for lane in range(n):
                exact = sums[lane] + products[lane]
                sums[lane] = min(max(exact, -limit), limit) if limit else narrow(exact, total)
            for f in range(len(faults)):
                if faults[f].term == term and faults[f].pixel == pixel and faults[f].in_sum:
                    _strike(sums, faults[f], block, total, program.integer_bits if limit else 0)
    for lane in range(n):
        value = narrow(narrow(narrow(sums[lane] * weights[lane], total) + weights[LANES + lane], total), operand)
        values[places[taps * PIXELS] + block.filter + lane] = (
            narrow(value * step.slope, operand) if value < 0 else value
        )


@njit(cache=True)
def _strike(results: Floats, fault: Any, block: Any, rule: RoundingRule, integer_bits: int) -> None:
    lane = fault.filter - block.filter
    if 0 <= lane < block.filters:
        exponent, mantissa = (0, integer_bits - 1) if integer_bits else (rule.exponent, rule.mantissa)
        results[lane] = flip(results[lane], exponent, mantissa, fault.bit)


@njit(cache=True, error_model="numpy")
def _activate(values: Floats, step: Any, rule: RoundingRule) -> None:
    """The smooth functions are worked out in double precision and rounded once, as by a table."""
    if step.activation == _LEAKY:
        for i in range(len(values)):
            values[i] = narrow(values[i] * step.slope, rule) if values[i] < 0 else values[i]
    elif step.activation == _RELU:
        for i in range(len(values)):
            values[i] = 0 if values[i] < 0 else values[i]
    elif step.activation == _MISH:
        for i in range(len(values)):
            e = _exp(np.float64(values[i]))
            values[i] = narrow(values[i] * (e * (e + 2) / (e * (e + 2) + 2)), rule)  # tanh(log(1 + e))
    elif step.activation:
        gated = step.activation != _LOGISTIC
        for i in range(len(values)):
            x = np.float64(values[i])
            e = _exp(x)
            values[i] = narrow((x if gated or x != x else 1.0) * (e / (1 + e)), rule)


@njit(cache=True, inline="always")
def _exp(x: float) -> float:
    """Within 1e-9 from -200 to 200, and constant beyond. Unlike the library's, it vectorises."""
    x = x if x > -200 else -200.0  # NaN too
    x = x if x < 200 else 200.0
    twos = np.floor(x * (1 / math.log(2)) + 0.5)
    r = x - twos * math.log(2)
    series = 1 + r * (
        1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * (1 / 40320)))))))
    )
    return series * as_double(np.int64(np.int32(twos) + 1023) << 52)


@njit(cache=True)
def elementwise(program: Program, step: Any, values: Floats, pixels: Ints) -> None:
    """A sum with its activation, or a quantisation to int8. Neighbouring pixels are done in one run."""
    tensors = program.tensors
    rule = program.operand
    start = 0
    channels = tensors[step.target].channels
    for end in range(1, len(pixels) + 1):
        if end < len(pixels) and pixels[end] == pixels[end - 1] + 1:
            continue
        at = pixels[start] * channels
        count = (end - start) * channels
        start = end
        out = values[tensors[step.target].at + at :][:count]
        a = values[tensors[step.source].at + at :][:count]
        if step.kind == QUANTISE:
            steps = np.float32(step.slope)
            truncate = program.truncate
            for i in range(count):
                whole = np.trunc(a[i] * steps) if truncate else np.rint(a[i] * steps)
                out[i] = min(max(whole, np.float32(-127)), np.float32(127))
            continue
        if step.other >= 0:
            b = values[tensors[step.other].at + at :][:count]
            for i in range(count):
                out[i] = narrow(np.float64(a[i]) + np.float64(b[i]), rule)
        else:
            for i in range(count):
                out[i] = a[i]
        _activate(out, step, rule)


@njit(cache=True)
def pool(source: Any, target: Any, step: Any, values: Floats, pixels: Ints) -> None:
    """As in Darknet, cells outside the image and NaNs are never the largest."""
    channels = target.channels
    for pixel in pixels:
        top, left = pixel // target.width * step.stride - step.pad, pixel % target.width * step.stride - step.pad
        out = values[target.at + pixel * channels :][:channels]
        out[:] = -np.inf
        for y in range(max(top, 0), min(top + step.size, source.height)):
            for x in range(max(left, 0), min(left + step.size, source.width)):
                given = values[source.at + (y * source.width + x) * channels :][:channels]
                for c in range(channels):
                    out[c] = given[c] if given[c] > out[c] else out[c]


@njit(cache=True)
def copy(source: Any, target: Any, step: Any, values: Floats, pixels: Ints) -> None:
    for pixel in pixels:
        origin = pixel // target.width // step.stride * source.width + pixel % target.width // step.stride
        out = values[target.at + pixel * target.channels + step.at :]
        given = values[source.at + origin * source.channels + step.other_at :]
        for c in range(step.depth):
            out[c] = given[c]
