"""The report's figures of ideal against actual paths."""

from collections.abc import Iterable, Sequence
from typing import Any

from dse.analysis.findings import Findings
from dse.core.arrays import Floats
from dse.core.drawing import BLUE, VERMILION, literal
from dse.core.problem import Compute
from dse.core.section import Section
from dse.core.trial import Trial
from dse.evaluators.closed_loop.summary import CONFIDENCE, crash_rate_bound
from dse.evaluators.driving.stages import DrivingStages

_MARGIN_M = 1.5


def trajectory_evidence(driving: DrivingStages, result: Findings, trial: Trial, compute: Compute) -> list[Section]:
    """The design's worst scenario on its worst seed."""
    runs = [(run, index) for kept in result.evidence(trial) if kept for index, run in enumerate(kept.get("runs", []))]
    if not runs:
        return []
    run, index = max(runs, key=lambda pair: pair[0]["cross_track_m"])
    title = in_scenario(driving.names[index], f"worst seed: {run['cross_track_m']:.3f} m off the path (simulated)")
    figure = trajectory_figure([(title, ideal_of(driving, index, trial, compute), run)])
    return [Section("Trajectories", [_crash_rate([run for run, _ in runs])], figures=[figure])]


def ideal_of(driving: DrivingStages, index: int, trial: Trial, compute: Compute) -> dict[str, Any]:
    """With the paths of the design's own ideal car, where the study searches the controller's settings."""
    ideal: dict[str, Any] = compute(driving.ideals[index])
    return ideal | {"paths": compute(driving.ideal_paths(index, trial.design))}


def _crash_rate(runs: Sequence[dict[str, Any]]) -> str:
    crashes, count, driven_m = (sum(run[key] for run in runs) for key in ("collisions", "runs", "driven_m"))
    return (
        f"On these seeds the car touched a wall in {crashes:.0f} of {count:,} simulated runs, {driven_m / 1000:.2g} km "
        f"in all. If such runs are independent, at most {crash_rate_bound(crashes, count):.1%} of them end in a crash, "
        f"with {CONFIDENCE:.0%} confidence. Other starts, tracks or a real car may do worse."
    )


def in_scenario(name: str, title: str) -> str:
    """A study's only scenario has no name."""
    return f"{name}, {title}" if name else title


def trajectory_figure(panels: Sequence[tuple[str, dict[str, Any], dict[str, Any]]]) -> dict[str, Any]:
    """One panel for each title, ideal car and run, side by side on the scenario's walls."""
    ideal = panels[0][1]
    points = (ideal["walls"] if ideal["closed"] else ideal["paths"]).reshape(-1, 2)
    low, high = (points.min(axis=0) - _MARGIN_M).tolist(), (points.max(axis=0) + _MARGIN_M).tolist()
    width_px = 1000 / len(panels) - 40
    data: list[dict[str, Any]] = []
    layout: dict[str, Any] = {
        "height": 140 + min(round(width_px * (high[1] - low[1]) / (high[0] - low[0])), 700 if ideal["closed"] else 330),
        "margin": {"t": 70, "r": 10, "b": 50, "l": 50},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "top", "yref": "container"},
        "annotations": [],
    }
    for column, (title, ideal, run) in enumerate(panels):
        suffix = str(column + 1) if column else ""
        crashes = run["paths"][run["crashed"], -1:]
        for trace in (
            _lines("Walls", ideal["walls"].reshape(-1, 2, 2), "#1c2126", 1.2),
            _lines("Ideal", ideal["paths"], BLUE, 1),
            _lines("With the networks", run["paths"], VERMILION, 1),
            {**_lines("Contact", crashes, "black", 0), "mode": "markers", "marker": {"symbol": "x", "color": "black"}},
        ):
            first = trace["name"] not in [other["name"] for other in data]
            if trace["x"]:
                data.append({**trace, "xaxis": f"x{suffix}", "yaxis": f"y{suffix}", "showlegend": first})
        domain = [column / len(panels) + 0.02, (column + 1) / len(panels) - 0.02]
        axis = {"constrain": "domain", "zeroline": False}
        layout[f"xaxis{suffix}"] = {
            **axis, "domain": domain, "anchor": f"y{suffix}", "range": [low[0], high[0]], "title": {"text": "x (m)"},
        }  # fmt: skip
        layout[f"yaxis{suffix}"] = {
            **axis, "anchor": f"x{suffix}", "scaleanchor": f"x{suffix}", "range": [low[1], high[1]],
            "title": {"text": "" if column else "y (m)"},
        }  # fmt: skip
        place = {
            "x": sum(domain) / 2,
            "y": 1,
            "xref": "paper",
            "yref": "paper",
            "xanchor": "center",
            "yanchor": "bottom",
        }
        layout["annotations"].append({"text": literal(title), "showarrow": False, **place})
    return {"data": data, "layout": layout}


def _lines(name: str, paths: Iterable[Floats], colour: str, width: float) -> dict[str, Any]:
    points = [point for path in paths for point in (*path.astype(float).round(3).tolist(), (None, None))]
    return {
        "type": "scatter", "mode": "lines", "name": name, "legendgroup": name, "hoverinfo": "skip",
        "x": [x for x, _ in points], "y": [y for _, y in points], "line": {"color": colour, "width": width},
    }  # fmt: skip
