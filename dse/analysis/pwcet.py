"""A probabilistic bound on execution time from a trace, or why there is none. docs/wcet.md has the method."""

import math
from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np
from scipy import special

from dse.analysis.ranks import mid_ranks
from dse.core.arrays import Floats, Ints

MIN_SAMPLES = 500
_LEVEL = 0.01  # of each test
_CONFIDENCE = 0.99  # of the tail's scale
_LAGS = 20
_LEAST_TAIL = 50


class Tail(TypedDict):
    """The `share` of the times above `threshold` follows a generalised Pareto distribution."""

    threshold: float
    share: float
    scale: float
    shape: float


@dataclass(frozen=True)
class Wcet:
    samples: int
    percentiles: dict[str, float]
    observed_max: float
    probability: float
    bound: float | None = None
    """Exceeded with at most that probability in a run. None if `refused` gives a reason."""

    refused: str | None = None
    tests: dict[str, float] = field(default_factory=dict)
    """The p-value of each test that was made."""

    tail: Tail | None = None
    supported_probability: float | None = None
    """The smallest probability for which this trace gives a bound."""

    supported_bound: float | None = None
    samples_needed: int | None = None
    """About how many samples `probability` needs. None if there is a bound, or if more samples would not help."""


def exceeded_with(probability: float, tail: Tail) -> float:
    rarer = math.log(tail["share"] / probability)
    return tail["threshold"] + tail["scale"] * rarer * float(special.exprel(tail["shape"] * rarer))


def analyse_trace(times: Floats, probability: float) -> Wcet:
    """`times` in the order measured."""
    times = np.asarray(times, np.float64)
    levels = {"50": 50, "90": 90, "99": 99, "99.9": 99.9}
    percentiles = dict(zip(levels, np.percentile(times, list(levels.values())).tolist(), strict=True))
    facts = len(times), percentiles, float(times.max()), probability
    if len(times) < MIN_SAMPLES:
        return Wcet(*facts, refused=f"too short: {len(times)} samples, where {MIN_SAMPLES} are the least")
    values, places = np.unique(times, return_inverse=True)
    if len(values) == 1:
        return Wcet(*facts, refused="every sample is the same, so there is no tail to fit")
    tests = {
        "identical distribution": _kolmogorov_smirnov(places, len(values)),
        "independence": _ljung_box(mid_ranks(times)),
    }
    # A clock's ticks hide up to one tick of each time. Spreading ties upwards over it errs on the safe side.
    spread = times + np.diff(values).min() * np.random.default_rng(0).random(len(times))
    longest = np.sort(spread)[::-1]
    variations = _variations(longest)
    tests["tail shape"] = float(special.ndtr(-max((cv - 1) * math.sqrt(k) for k, cv in variations.items())))
    reasons = {
        "identical distribution": "not identically distributed: the two halves differ, as with drift or warm-up",
        "independence": "not independent: a sample depends on those before it",
        "tail shape": "heavy tail: the longest times spread more than an exponential tail allows",
    }
    for name, p in tests.items():
        if p < _LEVEL:
            return Wcet(*facts, refused=f"{reasons[name]} (p = {p:.2g})", tests=tests)
    tail = _fit(longest, variations)
    return Wcet(*facts, bound=max(exceeded_with(probability, tail), float(times.max())), tests=tests, tail=tail)


def _kolmogorov_smirnov(places: Ints, values: int) -> float:
    """Between the two halves of the trace, by the limiting distribution."""
    first, second = (np.cumsum(np.bincount(half, minlength=values)) / len(half) for half in np.array_split(places, 2))
    return float(special.kolmogorov(np.abs(first - second).max() * math.sqrt(len(places) / 4)))


def _ljung_box(ranks: Floats) -> float:
    """On ranks, so that one outlier cannot hide a correlation."""
    count = len(ranks)
    centred = ranks - ranks.mean()
    lags = np.arange(1, _LAGS + 1)
    correlations = np.array([centred[lag:] @ centred[:-lag] for lag in lags]) / (centred @ centred)
    return float(special.chdtrc(_LAGS, count * (count + 2) * np.sum(correlations**2 / (count - lags))))


def _variations(longest: Floats) -> dict[int, float]:
    """The coefficient of variation of the k largest excesses, for k = 50, 100, 200 and so on. It is 1 +- 1/sqrt(k)
    for an exponential tail, and more for a heavier one (Abella et al., MBPTA-CV).

    k grows until the tail has shown itself clearly lighter, below which a second mode does no harm.
    """
    variations = {}
    for doublings in range((len(longest) // 2 // _LEAST_TAIL).bit_length()):
        count = _LEAST_TAIL << doublings
        excesses = longest[:count] - longest[count]
        variations[count] = float(excesses.std(ddof=1) / excesses.mean())
        if variations[count] < 1 - 4 / math.sqrt(count):
            break
    return variations


def _fit(longest: Floats, variations: dict[int, float]) -> Tail:
    """Over the longest 1% of the times, with the scale at its upper confidence limit. The shape comes from up to a
    fifth of them, plus one standard error, and is never lighter than exponential."""
    count = max(len(longest) // 100, _LEAST_TAIL)
    wide = max(k for k in variations if 5 * k <= len(longest))
    scale = np.sum(longest[:count] - longest[count]) / special.gammaincinv(count, 1 - _CONFIDENCE)
    shape = (1 - variations[wide] ** -2) / 2 + 1 / math.sqrt(wide)
    return Tail(threshold=float(longest[count]), share=count / len(longest), scale=float(scale), shape=max(shape, 0))
