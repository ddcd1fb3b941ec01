"""Recognise what wrote a trace, and read it."""

import json
from pathlib import Path

import numpy as np

from dse.core.errors import InputError
from dse.core.tables import is_workbook, open_text, read_text
from dse.core.traces import cyclictest, google_benchmark, hyperfine
from dse.core.traces.layout import layout_with
from dse.core.traces.tabular import read_tabular
from dse.core.traces.trace import Trace

_OPENING = 20_000  # characters; cyclictest begins with a line for each thread


def read_trace(file: Path, column: str | None = None, unit: str | None = None) -> Trace:
    if not is_workbook(file):
        with open_text(file) as text:
            opening = text.read(_OPENING).strip()
        if opening.startswith("{") or file.suffix.lower() == ".json":
            return _from_json(file, column)
        if cyclictest.SIGNATURE.search(opening):
            return cyclictest.from_text(file, column, unit)
        if google_benchmark.CONSOLE_HEADER.search(opening):
            raise InputError(f"{file.name} is Google Benchmark's rounded display; write a file with --benchmark_out")
    if layout := layout_with(file, google_benchmark.CSV_COLUMNS):
        return google_benchmark.from_csv(layout, column)
    if layout_with(file, hyperfine.CSV_COLUMNS):
        raise InputError(f"{file.name} {hyperfine.ONLY_SUMMARY}")
    return read_tabular(file, column)


def _from_json(file: Path, column: str | None) -> Trace:
    try:
        document = json.loads(read_text(file))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{file.name} is not valid JSON: {error}") from None
    try:
        if isinstance(document, list):
            return Trace(np.array(document, np.float64))
        if "results" in document:
            return hyperfine.from_json(file, document["results"], column)
        if "benchmarks" in document:
            return google_benchmark.from_json(file, document["benchmarks"], column)
        if "thread" in document:
            return cyclictest.from_json(file, document, column)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{file.name} lacks the key {error}") from None
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{file.name} has a value of the wrong kind: {error}") from None
    raise InputError(f"{file.name} is not a list of times, nor the JSON of hyperfine, Google Benchmark or cyclictest")
