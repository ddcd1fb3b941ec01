"""A probabilistic bound on execution time from a trace, or why there is none. docs/wcet.md has the method."""

from dataclasses import dataclass, field, replace

import numpy as np

from dse.analysis.exceedance import WIDEST, Exceedance, least_samples
from dse.analysis.stationarity import failure, order_tests
from dse.analysis.tails import Tail
from dse.core.arrays import Floats, Ints

MIN_SAMPLES = 500
_PERCENTILES = (50, 90, 99, 99.9)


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
    """The tail that gives `bound`, or else `supported_bound`. None where the longest time does."""

    supported_probability: float | None = None
    """The smallest probability for which this trace gives a bound."""

    supported_bound: float | None = None
    samples_needed: int | None = None
    """About how many samples `probability` needs. None if there is a bound, or if more samples would not help."""

    unit: str | None = None
    deadline: float | None = None
    observed_misses: int | None = None
    miss_probability: float | None = None
    """An upper limit on the probability that a run misses the deadline. None if the trace supports no probability."""

    deadline_proven: bool | None = None
    """Whether there is a bound, and it is within the deadline."""


@dataclass(frozen=True)
class Examined:
    """What a trace shows, whatever probability is asked of it."""

    values: Floats
    """The distinct times, ascending."""

    counts: Ints
    tests: dict[str, float] = field(default_factory=dict)
    unusable: str | None = None
    """Why no number of such samples would give a bound."""

    exceedance: Exceedance | None = None


def analyse_trace(times: Floats, probability: float) -> Wcet:
    """`times` in the order measured."""
    return conclude(examine_trace(times), probability)


def examine_trace(times: Floats) -> Examined:
    times = np.asarray(times, np.float64)
    values, counts = np.unique(times, return_counts=True)  # asking for the inverse too would take thrice the memory
    if len(times) < MIN_SAMPLES:
        return Examined(values, counts)
    tests = order_tests(np.searchsorted(values, times), counts) if len(values) > 1 else {}
    if reason := failure(tests):
        return Examined(values, counts, tests, unusable=reason)
    return Examined(values, counts, tests, exceedance=Exceedance.of(values, counts))


def examine_histogram(times: Floats, counts: Ints, assume_independent: bool) -> Examined:
    """`times` are distinct and ascend."""
    values, counts = times[counts > 0], counts[counts > 0]
    if not assume_independent:
        reason = (
            "a histogram: it has lost the order of the runs, so drift and dependence cannot be tested. Give the runs "
            "one by one, or vouch for them with --assume-independent"
        )
        return Examined(values, counts, unusable=reason)
    if counts.sum() < MIN_SAMPLES:
        return Examined(values, counts)
    return Examined(values, counts, exceedance=Exceedance.of(values, counts))


def conclude(trace: Examined, probability: float, deadline: float | None = None) -> Wcet:
    result = _bounded(trace, probability)
    if deadline is None:
        return result
    proven = result.bound is not None and result.bound <= deadline
    miss_probability = None
    if trace.exceedance:
        miss_probability = trace.exceedance.probability_above(deadline)
        if proven:  # rounding up must not contradict the verdict
            miss_probability = min(miss_probability, probability)
    misses = int(trace.counts[trace.values > deadline].sum())
    return replace(
        result, deadline=deadline, observed_misses=misses, miss_probability=miss_probability, deadline_proven=proven
    )


def _bounded(trace: Examined, probability: float) -> Wcet:
    samples = int(trace.counts.sum())
    facts = Wcet(samples, _percentiles(trace), float(trace.values[-1]), probability, tests=trace.tests)
    if trace.unusable:
        return replace(facts, refused=trace.unusable)
    exceedance = trace.exceedance
    if exceedance is None:
        reason = f"too short: {samples} samples, where {MIN_SAMPLES} are the least"
        return replace(facts, refused=reason, samples_needed=max(MIN_SAMPLES, least_samples(probability)))
    supported = exceedance.supported_probability
    facts = replace(facts, supported_probability=supported, supported_bound=exceedance.bound_at(supported))
    if probability >= supported:
        return replace(facts, bound=exceedance.bound_at(probability), tail=exceedance.tail_at(probability))
    return replace(
        facts,
        refused=_why_unsupported(exceedance, probability),
        tail=exceedance.tail_at(supported),
        samples_needed=exceedance.samples_needed(probability),
    )


def _why_unsupported(exceedance: Exceedance, probability: float) -> str:
    if len(exceedance.values) == 1:
        return "every sample is the same, so there is no tail to fit"
    if not exceedance.fits:
        return "rare outliers: the longest times are too few, and too far above the rest, to fit a tail to"
    if exceedance.samples < least_samples(probability):
        return f"too short: {exceedance.samples:,} samples cannot support a probability of {probability:g}"
    return f"heavy or uncertain tail: a bound at {probability:g} would be over {WIDEST} times the longest time"


def _percentiles(trace: Examined) -> dict[str, float]:
    """As NumPy interpolates them, but from counts, since a histogram may stand for more runs than memory holds."""
    last_ranks = np.cumsum(trace.counts) - 1
    ranks = np.array(_PERCENTILES) / 100 * last_ranks[-1]
    below = trace.values[np.searchsorted(last_ranks, np.floor(ranks))]
    above = trace.values[np.searchsorted(last_ranks, np.ceil(ranks))]
    times = below + (above - below) * (ranks % 1)
    return {str(level): float(time) for level, time in zip(_PERCENTILES, times, strict=True)}
