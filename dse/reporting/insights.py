"""Sections on what more budget buys, which parameters matter, how the search went, and what failed."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from dse.analysis.findings import Findings
from dse.analysis.front import pareto_front
from dse.analysis.importance import importances
from dse.analysis.indicators import progress_curve
from dse.core.drawing import BLUE, PALETTE, heading, literal
from dse.core.section import Grid, Section
from dse.core.trial import Trial, describe
from dse.reporting.overview import seeds_text

_STEPS = 8
_MOST_PARAMETERS = 15
_MOST_CAUSES = 20
_MOST_NUMBERS = 8  # of trials, listed for one cause
_LEAST_TRIALS = 8


def budget_section(result: Findings, chosen: Trial | None) -> Section | None:
    primary = result.aims.primary
    grids = [_budget_grid(result, cost, primary, chosen) for cost in result.objectives if cost != primary]
    tables = [grid for grid in grids if grid.rows]
    if not tables:
        return None
    text = "Steps along the front near the recommended design."
    if len(result.objectives) > 2:
        text += " Each table ignores the other objectives."
    return Section("What more budget buys", [text], tables)


def _budget_grid(result: Findings, cost: str, primary: str, chosen: Trial | None) -> Grid:
    def label(trial: Trial) -> str:
        return f"{trial.number} (recommended)" if trial is chosen else str(trial.number)

    rows = []
    for cheap, dear in pairwise(_stairs_near(result, cost, primary, chosen)):
        price = abs(dear.metrics[cost] - cheap.metrics[cost])
        size = abs(dear.metrics[primary] - cheap.metrics[primary])
        gap = result.ranking.advantage(cheap, dear)
        gain = str(gap) if gap.sign else f"{gap}, within the noise"
        rows.append([f"{label(cheap)} → {label(dear)}", f"{price:.4g}", gain, f"{size / price:.3g}"])
        if result.aims.noisy:
            rows[-1].append(f"{seeds_text(cheap)} → {seeds_text(dear)}")
    columns = [
        "trials",
        f"gives up in {heading(result.metrics[cost])}",
        f"gains in {heading(result.metrics[primary])}",
        f"gain for one {result.metrics[cost].unit or 'unit'}",
    ]
    if result.aims.noisy:
        columns.append("seeds")
    return Grid(columns, rows, f"{cost} against {primary}")


def _stairs_near(result: Findings, cost: str, primary: str, chosen: Trial | None) -> list[Trial]:
    """A few designs of the front in these two objectives, the cheapest first, around the cost of `chosen`."""
    pair = {name: result.objectives[name] for name in (cost, primary)}
    stairs = list({trial.metrics[cost]: trial for trial in pareto_front(result.best_known, pair)}.values())
    stairs = stairs[:: len(stairs) // 100 + 1]
    here = int(np.argmin([abs(t.metrics[cost] - chosen.metrics[cost]) for t in stairs])) if chosen else 0
    last_start = len(stairs) - _STEPS - 1
    start = max(min(here - _STEPS // 2, last_start), 0)
    return stairs[start : start + _STEPS + 1]


def effects_section(result: Findings) -> Section | None:
    objectives = list(result.objectives)
    trials = [trial for trial in result.searched if all(name in trial.metrics for name in objectives)]
    if len(trials) < _LEAST_TRIALS:
        return None
    effects = importances(trials, result.parameters, objectives)
    names = sorted(effects, key=lambda name: -max(effects[name]))[:_MOST_PARAMETERS]
    if not names:
        return None
    bars = [
        {
            "type": "bar",
            "orientation": "h",
            "name": literal(metric),
            "y": list(map(literal, names)),
            "x": [round(effects[n][i], 3) for n in names],
            "marker": {"color": PALETTE[i]},
        }
        for i, metric in enumerate(objectives)
    ]
    layout = {
        "height": 130 + len(names) * (10 + 11 * len(objectives)),
        "xaxis": {"title": {"text": "share of the variation"}, "tickformat": ".0%", "rangemode": "tozero"},
        "yaxis": {"autorange": "reversed", "type": "category"},
    }
    text = (
        f"How much of each objective's ranking over {len(trials):,} trials goes with one parameter alone, on the "
        "search's seeds. A search does not sample evenly, so this is a guide; dse sensitivity changes one parameter at "
        "a time."
    )
    return Section("Which parameters matter", [text], figures=[{"data": bars, "layout": layout}])


def progress_section(result: Findings) -> Section | None:
    curve = progress_curve(result.searched, result.objectives)
    if len(curve) < 2:
        return None
    line = {
        "x": list(curve),
        "y": [round(share, 4) for share in curve.values()],
        "mode": "lines",
        "line": {"color": BLUE, "shape": "hv"},
    }
    layout = {
        "height": 300,
        "showlegend": False,
        "xaxis": {"title": {"text": "trials"}},
        "yaxis": {"title": {"text": "hypervolume"}, "tickformat": ".0%", "range": [0, 1.03]},
    }
    text = (
        "How much of the final front the search held after each number of trials, on its own seeds. A flat end "
        "suggests that it is done."
    )
    return Section("Search progress", [text], figures=[{"data": [line], "layout": layout}])


def failures_section(result: Findings) -> Section | None:
    causes: dict[tuple[str, ...], list[Trial]] = {}
    for trial in result.trials:
        if trial.state != "ok":
            causes.setdefault((trial.state, trial.cause), []).append(trial)
    if not causes:
        return None
    groups = sorted(causes.values(), key=lambda trials: (trials[0].state != "failed", -len(trials)))
    text = [
        "Failed designs gave no result, infeasible ones broke a limit, and unproven ones lack a value that is needed. "
        "dse export has each one's reason and log."
    ]
    if len(groups) > _MOST_CAUSES:
        text.append(f"There are {len(groups) - _MOST_CAUSES} more causes.")
    columns = ["state", "count", "cause, as first met", "trials", "first design"]
    rows = [_cause_row(trials) for trials in groups[:_MOST_CAUSES]]
    return Section("Failures by cause", text, [Grid(columns, rows)])


def _cause_row(trials: Sequence[Trial]) -> list[str]:
    first = trials[0]
    numbers = ", ".join(str(trial.number) for trial in trials[:_MOST_NUMBERS])
    if len(trials) > _MOST_NUMBERS:
        numbers += ", ..."
    return [first.state, f"{len(trials):,}", first.reason.partition("\n")[0][:300], numbers, describe(first.design)]
