"""What cyclictest writes: each latency with -v, and a histogram with -h, as text or JSON."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dse.core.errors import InputError
from dse.core.tables import open_text
from dse.core.traces.trace import Trace, choose

# A padded sample, a histogram's first bin, or a thread's status. A time of day such as 10:20:30 is none of them.
SIGNATURE = re.compile(r"^\s*\d+: +\d+: +\d+\s*$|# Histogram\s+\d{6} \d{6}|T: ?\d+ \( *\d+\) P:", re.MULTILINE)
_SAMPLE = re.compile(r"(\d+): *\d+: *(-?\d+)")
_BIN = re.compile(r"\d+(\s+\d+)+")


def from_text(file: Path, column: str | None, unit: str | None) -> Trace:
    """The text does not say whether -N made it nanoseconds, so that is for `unit` to say."""
    latencies: dict[str, array[float]] = defaultdict(lambda: array("d"))
    bins: list[list[int]] = []
    footer: dict[str, list[str]] = {}
    with open_text(file) as text:
        for number, line in enumerate(map(str.strip, text), 1):
            if sample := _SAMPLE.fullmatch(line):
                latencies[f"thread {sample[1]}"].append(float(sample[2]))
            elif _BIN.fullmatch(line):
                bins.append(list(map(int, line.split())))
            elif line.startswith("#"):
                key, _, values = line.lstrip("# ").partition(":")
                footer[key] = values.split()
            elif line[:1].isdigit():
                raise InputError(f"{file.name}, line {number}: {line[:60]!r} is not a whole line of cyclictest's")
    if latencies:
        return Trace(np.frombuffer(latencies[_thread(file, latencies, column)]), unit or "us")
    if not bins:
        raise InputError(f"{file.name} holds cyclictest's summary, and no single runs; measure again with -v")
    return _text_histogram(file, bins, footer, column, unit or "us")


def from_json(file: Path, document: dict[str, Any], column: str | None) -> Trace:
    threads = {f"thread {number}": thread for number, thread in document["thread"].items()}
    thread = threads[_thread(file, threads, column)]
    counts = {int(time): int(count) for time, count in thread.get("histogram", {}).items()}
    if not counts:
        raise InputError(f"{file.name} holds cyclictest's summary, and no histogram; measure again with -h")
    overflows = thread["cycles"] - sum(counts.values())
    return _histogram(file, counts, overflows, "ns" if document.get("resolution_in_ns") else "us")


def _text_histogram(
    file: Path, bins: list[list[int]], footer: dict[str, list[str]], column: str | None, unit: str
) -> Trace:
    overflows = footer.get("Histogram Overflows", [])
    if any(len(row) != 1 + len(overflows) for row in bins) or not all(map(str.isdecimal, overflows)):
        raise InputError(f"{file.name} is cut short or edited: its bins do not match a line '# Histogram Overflows'")
    # -H adds a column that sums the threads, to all but the minima and the averages.
    threads = len(footer.get("Min Latencies", overflows)[: len(overflows)])
    places = {f"thread {place}": place for place in range(threads)}
    place = places[_thread(file, places, column)]
    return _histogram(file, {row[0]: row[1 + place] for row in bins}, int(overflows[place]), unit)


def _thread(file: Path, names: Iterable[str], column: str | None) -> str:
    if column and column.isdecimal():
        column = f"thread {column}"
    return choose(file, "threads", list(names), column)


def _histogram(file: Path, counts: Mapping[int, int], overflows: int, unit: str) -> Trace:
    if overflows > 0:
        raise InputError(
            f"{file.name}: the longest {overflows:,} latencies overflowed the histogram, and are lost; measure again "
            "with a larger -h"
        )
    times = sorted(counts)
    return Trace(np.array(times, np.float64), unit, np.array([counts[time] for time in times], np.int64))
