"""The plain scalar loop that defines each arithmetic. Every tiling must give its bits."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from dse.core.arrays import Floats
from dse.core.jit import njit
from dse.evaluators.networks.chain import Chain, Scaling
from dse.evaluators.networks.interpreter import run_exactly
from dse.evaluators.timing.activations import activate
from dse.evaluators.timing.plan import Arithmetic
from dse.evaluators.timing.sources import open_chain
from dse.evaluators.timing.storage import flushed, input_constants, store

CASES = 64
SPECIAL = 3  # the first cases: zeros, subnormals, and the first ordinary case negated


def expect(network: bytes, arithmetic: Arithmetic, bounds: tuple[float, float] | None) -> dict[str, Any]:
    """Test cases, the outputs that a kernel must give for them, and their error against the original network."""
    chain = open_chain(network)
    cases = draw_cases(chain.scaling, bounds)
    outputs = plain_loop(chain, arithmetic, cases)
    exact = run_exactly(chain.graph, cases[SPECIAL:])
    if not np.isfinite(outputs).all():
        raise OverflowError("the network overflows single precision on the test inputs; set settings.input_range")
    error = np.abs(outputs[SPECIAL:] - exact).max() / (np.abs(exact).max() or 1)
    return {"cases": cases, "outputs": outputs, "error": float(f"{error:.2g}")}  # a sample supports no more digits


def draw_cases(scaling: Scaling, bounds: tuple[float, float] | None) -> Floats:
    """Uniform within `bounds`, else within the network's own, else within one `range` of its `mean`."""
    low = scaling.low
    high = scaling.high
    mean = scaling.mean
    spread = np.abs(scaling.range)
    low = np.where(np.isfinite(low), low, np.where(np.isfinite(high), np.minimum(0, high - spread), mean - spread))
    high = np.where(np.isfinite(high), high, np.maximum(low, mean) + spread)
    span: Any = bounds or (low, high)
    cases = np.random.default_rng(0).uniform(span[0], span[1], (CASES, len(mean))).astype(np.float32)
    cases[0] = 0
    cases[1] = 1e-41
    cases[2] = -cases[SPECIAL]
    return cases


def plain_loop(chain: Chain, arithmetic: Arithmetic, cases: Floats) -> Floats:
    (low, high, offset, gain), (output_gain, output_offset) = input_constants(chain.scaling)
    x = flushed((flushed(np.clip(cases, low, high)) + offset) * gain)
    for link in chain.links:
        shape = link.shape
        stored = store(chain.matrix(link), arithmetic.storage)
        sums = arithmetic.sums_for(shape.terms)
        y = _sums(x, stored.values, shape.positions, shape.stride * shape.channels, sums, arithmetic.fused)
        y = (y if stored.scale is None else y * stored.scale) + flushed(chain.bias(link))
        whole_windows = activate(y, link.activation)[:, : shape.positions - shape.positions % shape.pool]
        y = whole_windows.reshape(len(y), -1, shape.pool, shape.filters).max(axis=2)
        x = y.reshape(len(y), -1)
    if chain.outputs_by_channel:
        x = y.transpose(0, 2, 1).reshape(len(y), -1)
    return x * output_gain + output_offset


@njit(cache=True)
def _sums(x: Floats, weight: Floats, positions: int, advance: int, sums: int, fused: bool) -> Floats:
    """Term i goes to partial sum i mod `sums`. Then the upper half of the sums is added to the lower, repeatedly."""
    neurons, terms = weight.shape
    by_term = weight.T.copy()
    y = np.empty((len(x), positions, neurons), np.float32)
    for case in range(len(x)):
        for position in range(positions):
            partial = np.zeros((sums, neurons), np.float32)
            for i in range(terms):
                value = x[case, position * advance + i]
                w = by_term[i]
                total = partial[i % sums]
                for n in range(neurons):
                    total[n] = _fma(w[n], value, total[n]) if fused else w[n] * value + total[n]
            half = sums // 2
            while half:
                for s in range(half):
                    for n in range(neurons):
                        partial[s, n] += partial[s + half, n]
                half //= 2
            for n in range(neurons):
                y[case, position, n] = partial[0, n]
    return y


@intrinsic
def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    single = types.float32
    return single(single, single, single), lambda context, builder, signature, args: builder.fma(*args)
