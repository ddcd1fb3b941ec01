"""Stage results as bytes, and hashes of stage arguments. MessagePack throughout, so loading runs no code."""

import dataclasses
import hashlib
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgpack
import numpy as np

_ARRAY = 1


def encode(value: Any) -> bytes:
    packed: bytes = msgpack.packb(value, default=_storable)
    return packed


def decode(data: bytes) -> Any:
    """Arrays come back read-only, and tuples as lists."""
    return msgpack.unpackb(data, ext_hook=_array, strict_map_key=False)


def value_digest(value: Any) -> str:
    return hashlib.sha256(msgpack.packb(value, default=_hashable)).hexdigest()


def _storable(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        if value.ndim == 0:
            return value.item()
        return msgpack.ExtType(_ARRAY, msgpack.packb([value.dtype.str, value.shape, value.tobytes()]))
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be stored; use numbers, text, bytes, lists, dicts and arrays")


def _array(_: int, data: bytes) -> Any:
    dtype, shape, content = msgpack.unpackb(data)
    return np.frombuffer(content, dtype).reshape(shape)


def _hashable(value: Any) -> Any:
    if isinstance(value, Path):
        files = sorted(file for file in value.rglob("*") if file.is_file()) if value.is_dir() else [value]
        return ["files", [(str(file.relative_to(value)), _file_digest(file, *_stamp(file))) for file in files]]
    if hasattr(type(value), "model_fields"):
        return [type(value).__name__, dict(value)]
    if dataclasses.is_dataclass(value):
        return [type(value).__name__, {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}]
    return _storable(value)


def _stamp(file: Path) -> tuple[int, ...]:
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=4096)
def _file_digest(file: Path, *_: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
