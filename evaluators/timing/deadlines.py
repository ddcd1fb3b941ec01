"""The one rule by which a measured time meets a deadline: by its bound or, where a study states a margin, by the
longest time seen times that margin. docs/deadlines.md explains it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeAlias

from dse.analysis.pwcet import Wcet
from dse.core.unproven import Unproven, joined

Figure: TypeAlias = float | Unproven

MOST_SAMPLES = 1_000_000


def bound_of(analysis: Wcet, longest: float, sample_s: float | None = None) -> Figure:
    """In the trace's unit. `longest` is of all calls, in the trace or not. `sample_s` is what one more sample would
    take, where more can be had."""
    if analysis.bound is None:
        needed = analysis.samples_needed
        if sample_s is None or needed is None or needed > MOST_SAMPLES:
            return Unproven(_why_refused(analysis), longest)
        samples = _round_count(needed)
        return Unproven(_why_refused(analysis), longest, samples, samples * sample_s)
    if longest > analysis.bound:
        return Unproven("a call outside the trace took longer than the trace's bound", longest)
    return analysis.bound


def deadline_time(find_bound: Callable[[], Figure], longest: float, margin: float | None) -> Figure:
    """The time that is held against a deadline."""
    return find_bound() if margin is None else longest * margin


def least(figure: Figure) -> float:
    """To compute with. Pass what comes of it through `resting_on`."""
    if isinstance(figure, Unproven):
        assert figure.at_least is not None
        return figure.at_least
    return figure


def resting_on(value: float, sources: Iterable[Figure | None]) -> Figure:
    """A figure that grows with each of `sources`, and was worked out from their `least` values."""
    refusals = [source for source in sources if isinstance(source, Unproven)]
    if not refusals:
        return value
    hardest = replace(joined(refusals), at_least=value)
    if hardest.samples is None:
        return hardest
    sample_s = sum(each.seconds / each.samples for each in refusals if each.seconds and each.samples)
    return replace(hardest, seconds=hardest.samples * sample_s or None)


def _why_refused(analysis: Wcet) -> str:
    parts = [str(analysis.refused)]
    if analysis.supported_probability:
        parts.append(f"the trace supports a probability of {analysis.supported_probability:g}")
    if analysis.samples_needed:
        parts.append(f"about {analysis.samples_needed:,} samples are needed")
    return "; ".join(parts)


def _round_count(needed: int) -> int:
    """Up to 1, 2 or 5 times a power of ten, so that designs with a kernel in common ask for the same trace."""
    power: int = 10 ** math.floor(math.log10(needed))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= needed)
