"""Plotly figures as plain dictionaries."""

from collections.abc import Mapping, Sequence
from typing import Any

from dse.analysis.comparison import SEARCH, Comparison
from dse.analysis.findings import Findings
from dse.core.drawing import BLUE, GREEN, GREY, ORANGE, PURPLE, VERMILION, heading, literal
from dse.core.trial import Trial, describe
from dse.reporting.overview import seeds_span, seeds_text

_HEURISTIC_STYLES = [(VERMILION, "diamond"), (GREEN, "square"), (PURPLE, "triangle-up"), (ORANGE, "pentagon")]
_MAX_BACKGROUND = 3000


def front_figures(comparison: Comparison, chosen: Trial | None) -> list[dict[str, Any]]:
    """The primary objective against each other one. The page draws its own, which can be explored."""
    result = comparison.result
    primary = comparison.primary
    heuristics = {name: standing.trials for name, standing in comparison.standings.items() if name != SEARCH}
    across: list[str | None] = [name for name in result.objectives if name != primary]
    figures = [_front_figure(result, x, primary, heuristics, chosen) for x in across or [None]]
    return [figure for figure in figures if figure["data"]]


def _front_figure(
    result: Findings, x: str | None, y: str, heuristics: Mapping[str, Sequence[Trial]], chosen: Trial | None
) -> dict[str, Any]:
    """`y` against `x`, or against the trial number where `x` is None."""
    names = [name for name in (x, y) if name]
    plotted = [trial for trial in result.candidates if all(name in trial.metrics for name in names)]
    on_front = {trial.number for trial in result.best_known}

    def trace(label: str, trials: Sequence[Trial], colour: str, symbol: str, size: int, **more: Any) -> dict[str, Any]:
        return {
            "type": "scatter",
            "mode": "markers",
            "name": literal(label),
            "x": [trial.metrics[x] if x else trial.number for trial in trials],
            "y": [trial.metrics[y] for trial in trials],
            "hovertext": [literal(_hover(result, trial)) for trial in trials],
            "marker": {"color": colour, "symbol": symbol, "size": size, "line": {"width": 1.5, "color": colour}},
            **more,
        }

    traces = []
    groups = [("Dominated", "ok", "circle", True), ("Breaks a limit", "infeasible", "x-thin", None)]
    groups.append(("Unproven", "unproven", "square-open", None))
    groups.append(("No finalist: the search's seeds" if result.finalists else "Dominated", "ok", "circle-open", False))
    for label, state, symbol, fresh in groups:
        trials = [t for t in plotted if t.state == state and fresh in (None, t.fresh) and t.number not in on_front]
        every = len(trials) // _MAX_BACKGROUND + 1
        if every > 1:
            label += f" (1 in {every} shown)"
        traces.append(trace(label, trials[::every], GREY, symbol, 5))
    if x:
        for (label, designs), (colour, symbol) in zip(heuristics.items(), _HEURISTIC_STYLES, strict=False):
            trials = [trial for trial in designs if trial.state == "ok"]
            line = {"color": colour, "dash": "dot", "width": 1}
            mode = "lines+markers" if label == "ladder" else "markers"
            shown = "legendonly" if len(traces) > len(groups) else True  # the first alone, or they hide the front
            style = {"mode": mode, "line": line, "visible": shown}
            traces.append(trace(label.capitalize(), trials, colour, f"{symbol}-open", 12, **style))
    bars = {}
    front = result.best_known[:: len(result.best_known) // _MAX_BACKGROUND + 1]
    for axis, name in (("error_x", x), ("error_y", y)):
        widths = [result.estimate(trial, name).half_width or 0 for trial in front] if name else []
        if any(widths):
            bars[axis] = {"array": widths, "color": BLUE, "thickness": 1.2}
    steps = {"mode": "lines+markers", "line": {"shape": "hv", "color": BLUE}} if len(result.objectives) == 2 else {}
    label = "Front, with 95% intervals" if bars else "Front"
    if result.aims.noisy and front:
        label += f" ({seeds_span(front)} seeds)"
    traces.append(trace(label, front, BLUE, "circle", 8, **bars, **steps))
    traces.append(trace("Recommended", [chosen] if chosen else [], "#1c2126", "star-open", 22))

    def axis_of(name: str) -> dict[str, Any]:
        values = [trial.metrics[name] for trial in plotted]
        wide = bool(values) and min(values) > 0 and max(values) > 100 * min(values)
        return {"title": {"text": literal(heading(result.metrics[name]))}, "type": "log" if wide else "linear"}

    layout = {"xaxis": axis_of(x) if x else {"title": {"text": "trial"}}, "yaxis": axis_of(y)}
    return {"data": [trace for trace in traces if trace["x"]], "layout": layout}


def _hover(result: Findings, trial: Trial) -> str:
    return f"{describe(trial.design)}; {seeds_text(trial)} seeds" if result.aims.noisy else describe(trial.design)
