"""What Google Benchmark writes, as CSV or JSON."""

import re
from array import array
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dse.core.errors import InputError
from dse.core.tables import as_number, fold
from dse.core.traces.column import Column
from dse.core.traces.layout import Layout
from dse.core.traces.trace import Trace, choose
from dse.core.traces.units import converted, known_unit

CSV_COLUMNS = ("name", "iterations", "real_time", "cpu_time")
CONSOLE_HEADER = re.compile(r"Benchmark +Time +CPU +Iterations")
_CLOCKS = ("real_time", "cpu_time")
_AGGREGATE = re.compile(r".*_(mean|median|stddev|cv|BigO|RMS)")
_ADVICE = "give the benchmark ->Iterations(1)->Repetitions(N), and report more than the aggregates"


def from_csv(layout: Layout, column: str | None) -> Trace:
    head = layout.head()
    keys = list(map(fold, head.columns))
    name_place = keys.index("name")
    names = dict.fromkeys(str(cells[name_place]) for _, cells in layout.rows())
    name, clock = _choose(layout.file, [name for name in names if not _is_aggregate(name, names)], column)
    times = Column(head, head.columns[keys.index(clock)])
    for line, cells in layout.rows():
        if str(cells[name_place]) == name:
            run = dict(zip(keys, cells, strict=True))
            _require_single_run(layout.file, run)
            times.add(line, run[clock], str(run.get("time_unit", "")))
    return times.trace()


def from_json(file: Path, benchmarks: list[dict[str, Any]], column: str | None) -> Trace:
    runs = [run for run in benchmarks if run.get("run_type") != "aggregate"]
    name, clock = _choose(file, dict.fromkeys(run["name"] for run in runs), column)
    runs = [run for run in runs if run["name"] == name]
    unit = known_unit(runs[0]["time_unit"])
    times = array("d")
    for run in runs:
        _require_single_run(file, run)
        times.append(converted(run[clock], known_unit(run["time_unit"]), unit))
    return Trace(np.frombuffer(times), unit)


def _is_aggregate(name: str, names: Collection[str]) -> bool:
    """The CSV marks them only by a suffix, which a benchmark's own name may have too. They always come together."""
    stem = name.rpartition("_")[0]
    return bool(_AGGREGATE.fullmatch(name)) and (f"{stem}_stddev" in names or f"{stem}_RMS" in names or stem in names)


def _choose(file: Path, names: Collection[str], column: str | None) -> tuple[str, str]:
    """The benchmark and the clock, from NAME, CLOCK or NAME:CLOCK. The default clock is the real time."""
    if not names:
        raise InputError(f"{file.name} holds only aggregates, and no single runs; {_ADVICE}")
    wanted, _, clock = (column or "").rpartition(":")
    if fold(clock) in _CLOCKS:
        return choose(file, "benchmarks", names, wanted), fold(clock)
    return choose(file, "benchmarks", names, column), _CLOCKS[0]


def _require_single_run(file: Path, run: Mapping[str, Any]) -> None:
    if fold(str(run.get("error_occurred"))) == "true" or run.get("skipped"):
        reason = run.get("error_message") or run.get("skip_message")
        raise InputError(f"{file.name}: {run['name']} did not run: {reason}")
    iterations = as_number(run["iterations"], ".")
    if iterations is None:
        raise InputError(f"{file.name}: the iterations of {run['name']} are {run['iterations']!r}, which is no number")
    if iterations != 1:
        raise InputError(
            f"{file.name}: a time of {run['name']} is the mean of {iterations} iterations, which hides the "
            f"longest; {_ADVICE}"
        )
