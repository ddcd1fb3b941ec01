"""Stage results as MessagePack, so that loading one runs no code."""

import reprlib
import sys
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import msgpack
import numpy as np

from dse.core.unproven import Unproven, as_unproven

_ARRAY = 1
_UNSTORABLE = 2
_UNPROVEN = 3


class Unstorable:
    """Stands for a part of a result that could not be stored. It is harmless until something needs it."""

    def __init__(self, description: str) -> None:
        self.description = description

    def __repr__(self) -> str:
        return self.description


def encode(value: Any) -> bytes:
    packed: bytes = msgpack.packb(value, default=storable)
    return packed


def encode_result(value: Any) -> bytes:
    """Of users' code, which may return anything beside its metrics."""
    packed: bytes = msgpack.packb(value, default=_storable_or_described, unicode_errors="backslashreplace")
    return packed


def decode(data: bytes) -> Any:
    """Arrays come back read-only, and tuples as lists unless they are keys."""
    try:
        return msgpack.unpackb(data, ext_hook=_extension, strict_map_key=False)
    except TypeError:  # a tuple as a key, which is too rare to slow every dictionary for
        return msgpack.unpackb(data, ext_hook=_extension, strict_map_key=False, object_pairs_hook=_with_tuple_keys)


def storable(value: Any) -> Any:
    if isinstance(value, Unproven):
        return msgpack.ExtType(_UNPROVEN, encode_result(value.data()))
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        plain = value.detach().cpu()
        value = (plain.float() if plain.dtype == torch.bfloat16 else plain).numpy()
    elif hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):  # another library's array
        value = np.asarray(value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        if value.ndim > 0:
            return msgpack.ExtType(_ARRAY, msgpack.packb([value.dtype.str, value.shape, value.tobytes()]))
        value = value[()]
    if isinstance(value, np.generic) and isinstance(value.item(), bool | int | float | str | bytes):
        return value.item()
    if isinstance(value, Real | Decimal) and not isinstance(value, int):
        return float(value)
    if isinstance(value, Mapping):
        return dict(value)
    what = value.description if isinstance(value, Unstorable) else f"a {type(value).__name__}"
    raise TypeError(f"{what} cannot be stored; use numbers, text, bytes, lists, dicts and arrays")


def _storable_or_described(value: Any) -> Any:
    try:
        return storable(value)
    except (TypeError, RuntimeError):
        description = (
            repr(value) if isinstance(value, Unstorable) else f"a {type(value).__name__}, {reprlib.repr(value)},"
        )
        return msgpack.ExtType(_UNSTORABLE, description.encode(errors="backslashreplace"))


def _extension(kind: int, data: bytes) -> Any:
    if kind == _UNSTORABLE:
        return Unstorable(data.decode())
    if kind == _UNPROVEN:
        return as_unproven(decode(data))
    dtype, shape, content = msgpack.unpackb(data)
    return np.frombuffer(content, dtype).reshape(shape)


def _with_tuple_keys(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    return {_frozen(key): value for key, value in pairs}


def _frozen(key: Any) -> Any:
    return tuple(map(_frozen, key)) if isinstance(key, list) else key
