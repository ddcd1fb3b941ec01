"""What the benchmarks share: the output format, timing, and finding peers."""

import json
import os
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec


def emit(case: str, peer: str, ours: float, theirs: float, unit: str, **more: object) -> None:
    """One line of JSON, for a unit in which less is better."""
    figures = {"ours": ours, "theirs": theirs, "unit": unit, "ratio": theirs / ours}
    rounded = {key: float(f"{value:.4g}") if isinstance(value, float) else value for key, value in figures.items()}
    print(json.dumps({"case": case, "peer": peer, **rounded, **more}), flush=True)


def emit_missing(case: str, peer: str, hint: str) -> None:
    print(json.dumps({"case": case, "peer": peer, "missing": hint}), flush=True)


def remark(text: str) -> None:
    """For figures that compare with no peer."""
    print(text, file=sys.stderr, flush=True)


def best_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def find_peer(package: str, variable: str) -> bool:
    """Whether the package is installed, or lies in the folder that the environment variable names."""
    if folder := os.environ.get(variable):
        sys.path.append(folder)
    return find_spec(package) is not None
