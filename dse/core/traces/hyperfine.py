"""What hyperfine exports."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from dse.core.errors import InputError
from dse.core.traces.trace import Trace, choose, distinct

CSV_COLUMNS = ("command", "mean", "stddev", "median", "min", "max")
ONLY_SUMMARY = "holds hyperfine's summary, and no single runs; measure again with --export-json"
_log = logging.getLogger("dse")


def from_json(file: Path, results: list[dict[str, Any]], column: str | None) -> Trace:
    commands = dict(zip(distinct([str(result["command"]) for result in results]), results, strict=True))
    result = commands[choose(file, "commands", commands, column)]
    if "times" not in result:
        raise InputError(f"{file.name} {ONLY_SUMMARY}")
    if failed := sum(code != 0 for code in result.get("exit_codes", [])):
        _log.warning(f"{file.name}: {failed:,} of the runs failed, and may have ended early.")
    return Trace(np.array(result["times"], np.float64), "s")
