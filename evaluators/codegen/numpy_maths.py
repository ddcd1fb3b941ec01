"""The primitives that the functions of floats use, on NumPy's arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

_PRIMITIVES: dict[str, Callable[..., Any]] = {
    "if_less": lambda a, b, yes, no: np.where(a < b, yes, no),
    "zero_if_less": lambda a, b, no: np.where(a < b, np.float32(0), no),
    "if_nan": lambda a, no: np.where(np.isnan(a), a, no),
    "at_least": lambda a, low: np.where(a < low, low, a),
    "at_most": lambda a, high: np.where(high < a, high, a),
    "bits_of": lambda a: a.view(np.int32),
    "from_bits": lambda a: a.view(np.float32),
    "to_float": lambda a: a.astype(np.float32),
    "iadd": np.add,
    "iand": np.bitwise_and,
    "shift_left": np.left_shift,
    "shift_right": lambda a, count: (a.view(np.uint32) >> count.view(np.uint32)).view(np.int32),
}
_TYPES = {float: np.float32, int: np.int32}


class NumpyMaths:
    def call(self, primitive: str, *operands: Any) -> Any:
        return _PRIMITIVES[primitive](*(np.asarray(each, _TYPES.get(type(each))) for each in operands))
