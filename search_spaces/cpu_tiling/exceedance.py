"""The figure of how often a call takes longer than a given time."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np

from dse.analysis.tails import exceeded_with
from dse.core.drawing import GREY, PALETTE, literal

_POINTS = 60


def exceedance_figure(runs: Mapping[str, Any], deadline_ms: float | None) -> dict[str, Any]:
    """Each run holds the `samples` and the `wcet` of one measurement."""
    traces: list[dict[str, Any]] = []
    for (name, run), colour in zip(runs.items(), cycle(PALETTE)):
        longest = np.sort(run["samples"]["cold_us"])[::-1]
        wcet = run["wcet"]
        ranks = np.unique(np.geomspace(1, len(longest), _POINTS).round().astype(int))
        observed = {"x": longest[ranks - 1].astype(float).round(3).tolist(), "y": (ranks / len(longest)).tolist()}
        label = literal(name) if wcet["bound"] is not None else f"{literal(name)} (no bound)"
        traces.append({**observed, "name": label, "mode": "lines", "line": {"color": colour}})
        if tail := wcet["tail"]:
            # A refused trace has a tail only as far as it supports one.
            rarest = wcet["supported_probability"] if wcet["bound"] is None else wcet["probability"]
            shares = np.geomspace(tail["share"], rarest, 20).tolist()
            times = [exceeded_with(share, tail) for share in shares]
            line = {"color": colour, "dash": "dash"}
            legend = f"{literal(name)}, bound to {rarest:g}"
            traces.append({"x": times, "y": shares, "name": legend, "mode": "lines", "line": line})
    if deadline_ms:
        span = {"x": [deadline_ms * 1000] * 2, "y": [min(min(trace["y"]) for trace in traces), 1]}
        traces.append({**span, "name": "deadline", "mode": "lines", "line": {"color": GREY, "dash": "dot"}})
    layout = {
        "height": 360,
        "xaxis": {"title": {"text": "time of a cold call (µs; solid measured, dashed modelled)"}, "type": "log"},
        "yaxis": {"title": {"text": "probability of taking longer"}, "type": "log"},
    }
    return {"data": traces, "layout": layout}
