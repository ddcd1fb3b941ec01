"""How far the largest of some values would grow among many more."""

import math

import numpy as np

from dse.core.arrays import Floats

_TAIL_CASES = 10
_LEAST_UNSEEN = 10_000


def largest_unseen(values: Floats) -> Floats:
    """Along the first axis: among ten times as many and at least 10,000, were their tail exponential. Its scale is
    taken from the largest's lead over the tenth largest."""
    count = len(values)
    rank = min(_TAIL_CASES, max(count // 2, 2), count)
    ordered = np.sort(values, axis=0)
    scale = (ordered[-1] - ordered[-rank]) / math.log(max(rank, 2))
    return ordered[-1] + scale * math.log(max(10, _LEAST_UNSEEN / count))
