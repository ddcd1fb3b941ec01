"""Each activation in a kernel's own arithmetic, step for step as `native/templates/operations.c.j2` has it."""

import numpy as np

from dse.core.arrays import Floats
from dse.evaluators.networks.operators.elementwise import Activation, Clip, Elu, LeakyRelu, Relu, Sigmoid, Tanh
from dse.evaluators.timing.storage import TINY, flushed

EXPM1_SERIES = (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0)  # expm1(t) / t, highest power first
_LARGEST = np.finfo(np.float32).max


def c_name(activation: Activation | None) -> str:
    return activation.kind.lower() if activation else "flush"


def c_arguments(activation: Activation | None) -> list[float]:
    """Those after the value."""
    match activation:
        case LeakyRelu(alpha=alpha):
            return flushed([alpha]).tolist()
        case Clip(low=low, high=high):
            return flushed(np.clip([low, high], -_LARGEST, _LARGEST)).tolist()
    return []


def activate(y: Floats, activation: Activation | None) -> Floats:
    arguments = np.array(c_arguments(activation), np.float32)
    b = flushed(y)
    match activation:
        case Relu():
            return np.where(y < TINY, np.float32(0), y)
        case LeakyRelu():
            return flushed(np.where(b < 0, b * arguments[0], b))
        case Clip():
            above_low = np.where(b < arguments[0], arguments[0], b)
            return np.where(arguments[1] < above_low, arguments[1], above_low)
        case Elu():
            return flushed(np.where(b < 0, _expm1(b), b))
        case Tanh():
            return _tanh(b)
        case Sigmoid():
            return flushed(_tanh(flushed(b * np.float32(0.5))) * np.float32(0.5) + np.float32(0.5))
    return b


def _expm1(y: Floats) -> Floats:
    """Of the negative part."""
    t = np.clip(y, -16, 0) / np.float32(16)
    u = np.full_like(y, EXPM1_SERIES[0])
    for term in EXPM1_SERIES[1:]:
        u = u * t + np.float32(term)
    u = u * t
    for _ in range(4):
        u = u * (u + np.float32(2))
    return u


def _tanh(b: Floats) -> Floats:
    e = _expm1(np.where(b < 0, b, -b) * np.float32(2))
    negative = e / (e + np.float32(2))
    return flushed(np.where(b < 0, negative, -negative))
