"""The largest network that is read. Each limit is checked before the memory or the time would be spent."""

import math
from collections.abc import Sequence
from pathlib import Path

from dse.core.errors import InputError

MAX_FILE_BYTES = 256_000_000
MAX_NODES = 50_000
MAX_AXES = 8
MAX_LISTED = 1_000_000  # the indices of a gather, or the places of a resize along one axis
MAX_TENSOR_VALUES = 250_000_000
MAX_VALUES = 1_000_000_000  # of all activations in one pass, and also of all weights
MAX_FOLDED_BYTES = 500_000_000  # of constants that are worked out while reading
MAX_MULTIPLY_ADDS = 1_000_000_000_000


class PastLimit(InputError):
    pass


def require_within(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise PastLimit(f"it has {count:,} {what}; the limit is {limit:,}")


def require_tensor_fits(shape: Sequence[int]) -> None:
    require_within(len(shape), MAX_AXES, "axes of one tensor")
    require_within(math.prod(shape), MAX_TENSOR_VALUES, "values in one tensor")


def require_file(file: Path) -> None:
    if not file.is_file():
        raise InputError(f"{file} does not exist")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise PastLimit(f"{file.name} is larger than the limit of {MAX_FILE_BYTES:,} bytes")
