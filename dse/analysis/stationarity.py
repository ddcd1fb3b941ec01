"""Whether a trace's samples are independent draws from one distribution, as a bound from them assumes."""

import math

import numpy as np
from scipy import special

from dse.core.arrays import Floats, Ints

_LEVEL = 0.01  # of each test
_LAGS = 20
_REASONS = {
    "identical distribution": "not identically distributed: the two halves differ, as with drift or warm-up",
    "independence": "not independent: a sample depends on those before it",
}


def order_tests(places: Ints, counts: Ints) -> dict[str, float]:
    """The p-value of each test. `places` gives each sample's place among the distinct times, which `counts` counts."""
    centred_ranks = np.cumsum(counts) - counts / 2 - len(places) / 2
    return {
        "identical distribution": _kolmogorov_smirnov(places, len(counts)),
        "independence": _ljung_box(centred_ranks[places]),
    }


def failure(tests: dict[str, float]) -> str | None:
    for name, p in tests.items():
        if p < _LEVEL:
            return f"{_REASONS[name]} (p = {p:.2g})"
    return None


def _kolmogorov_smirnov(places: Ints, values: int) -> float:
    """Between the two halves of the trace, by the limiting distribution."""
    first, second = (np.cumsum(np.bincount(half, minlength=values)) / len(half) for half in np.array_split(places, 2))
    return float(special.kolmogorov(np.abs(first - second).max() * math.sqrt(len(places) / 4)))


def _ljung_box(centred: Floats) -> float:
    """On ranks, so that one outlier cannot hide a correlation."""
    count = len(centred)
    lags = np.arange(1, _LAGS + 1)
    correlations = np.array([centred[lag:] @ centred[:-lag] for lag in lags]) / (centred @ centred)
    return float(special.chdtrc(_LAGS, count * (count + 2) * np.sum(correlations**2 / (count - lags))))
