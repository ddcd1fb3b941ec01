"""A kernel's constant numbers, in one array for each type."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from dse.evaluators.codegen.views import Buffer, View
from dse.evaluators.networks.tensors import Array

LINE_BYTES = 64
_POOLS = {  # by NumPy's type: the pool's name, its type in C, and what a view takes it for
    "float32": ("floats", "float", "float"),
    "uint16": ("halves", "uint16_t", "half"),
    "int8": ("bytes", "int8_t", "int8"),
    "int32": ("integers", "int32_t", "integer"),
    "uint8": ("codes", "uint8_t", "code"),
}
_BITS_TYPES = {4: "uint_least32_t", 2: "uint_least16_t", 1: "unsigned char"}


@dataclass(frozen=True)
class Pool:
    name: str
    c_type: str
    values: Array

    @property
    def count(self) -> int:
        return self.values.size

    @property
    def bits_type(self) -> str:
        return _BITS_TYPES[self.values.itemsize]


class Pools:
    """Each array starts a cache line and fills its last, so a vector may be read past its end."""

    def __init__(self) -> None:
        self._arrays: dict[str, list[Array]] = {}
        self._sizes: dict[str, int] = {}

    def add(self, values: Array) -> View:
        key = values.dtype.name
        name, _, element = _POOLS[key]
        offset = self._sizes.get(key, 0)
        padding = np.zeros(-values.size % (LINE_BYTES // values.itemsize), values.dtype)
        self._arrays.setdefault(key, []).extend([values.ravel(), padding])
        self._sizes[key] = offset + values.size + padding.size
        whole = View.whole(Buffer(element, values.size, name), values.shape)
        return View(whole.buffer, whole.shape, whole.strides, offset)

    def finish(self) -> list[Pool]:
        pools = []
        for key, arrays in self._arrays.items():
            name, c_type, _ = _POOLS[key]
            slack = np.zeros(LINE_BYTES // arrays[0].itemsize, key)
            pools.append(Pool(name, c_type, np.concatenate([*arrays, slack])))
        return pools


def checksum(pools: list[Pool]) -> int:
    crc = 0
    for pool in pools:
        crc = zlib.crc32(in_byte_order(pool.values, big_endian=False), crc)
    return crc


def in_byte_order(values: Array, big_endian: bool) -> bytes:
    order: Any = ">" if big_endian else "<"
    return values.astype(values.dtype.newbyteorder(order), copy=False).tobytes()
