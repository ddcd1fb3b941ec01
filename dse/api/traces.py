"""`dse wcet`: analyse the user's own trace of execution times."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dse.analysis.pwcet import Wcet, conclude, examine_histogram, examine_trace
from dse.core.errors import InputError
from dse.core.traces.reading import read_trace
from dse.core.traces.trace import Trace
from dse.core.traces.units import converted, known_unit, split_unit

_MOST_PROBABILITY = 0.01  # the shortest trace supports this, so any supported probability can be asked for


def wcet(
    trace: str | Path | Sequence[float],
    *,
    probability: float = 1e-9,
    column: str | None = None,
    deadline: float | str | None = None,
    unit: str | None = None,
    assume_independent: bool = False,
) -> Wcet:
    """`trace` is a file or the times themselves, in the order measured. The result is in their unit.

    So is `deadline`, unless it has its own, as in "2.5 ms". `unit` is for a trace that states none.
    `assume_independent` lets a histogram have a bound.
    """
    if not 0 < probability <= _MOST_PROBABILITY:
        raise InputError(f"probability should be above 0 and at most {_MOST_PROBABILITY}, but is {probability:g}")
    unit = known_unit(unit) if unit else None
    if isinstance(trace, str | Path):
        given = read_trace(Path(trace), column, unit)
    else:
        given = Trace(np.asarray(trace, np.float64))
    _require_times(given)
    if unit and given.unit and unit != given.unit:
        raise InputError(f"the unit is given as {unit}, but the trace says that it is in {given.unit}")
    unit = unit or given.unit
    limit = None if deadline is None else _in_unit(deadline, unit)
    if given.counts is None:
        examined = examine_trace(given.times)
    else:
        examined = examine_histogram(given.times, given.counts, assume_independent)
    return replace(conclude(examined, probability, limit), unit=unit)


def _require_times(trace: Trace) -> None:
    times = trace.times
    if times.ndim != 1 or not times.size:
        raise InputError("a trace should be a list of one or more times")
    if trace.counts is not None and not trace.counts.any():
        raise InputError("the histogram is empty: every count is 0")
    plausible = (times >= 0) & (times < 1e100)
    if not plausible.all():
        index = np.flatnonzero(~plausible)[0]
        raise InputError(f"sample {index + 1} of the trace is {times[index]:g}, which is no execution time")


def _in_unit(deadline: float | str, unit: str | None) -> float:
    number, own_unit = split_unit(str(deadline).strip())
    try:
        time = float(number)
    except ValueError:
        time = math.nan
    if not 0 < time < math.inf:
        raise InputError(f"the deadline should be a time above 0, such as 250 or 2.5ms, but is {deadline!r}")
    if own_unit is None:
        return time
    if unit is None:
        raise InputError(f"the deadline is in {own_unit}, but the trace states no unit; give the trace's with --unit")
    return converted(time, own_unit, unit)
