"""The problem's own parts of the report: trajectories, equal-cost groups and the networks' accuracy."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from dse.analysis.intervals import estimate
from dse.arrays import Floats
from dse.evaluators.closed_loop.scenario import COMPONENTS, UNITS
from dse.problem import Compute
from dse.reporting.figures import BLUE, VERMILION, literal
from dse.reporting.section import Grid, Section
from dse.result import Result
from dse.search_spaces.f1tenth_sizing.graph import Graph
from dse.search_spaces.f1tenth_sizing.groups import METRIC, equal_cost_groups
from dse.trial import Trial

_MAX_GROUPS = 50


def sections(graph: Graph, result: Result, compute: Compute) -> list[Section]:
    driven = [trial for trial in result.trials if METRIC in trial.metrics]
    if not driven:
        return []
    return [
        _trajectories(result, driven, compute(graph.ideal)),
        _groups(graph, result.searched),
        _networks(graph, result, driven, compute),
    ]


def _label(trial: Trial) -> str:
    sizes = [str(trial.design[component]) for component in COMPONENTS]
    timing = [f"{name}={value:g}" for name, value in trial.design.items() if name not in COMPONENTS]
    return " ".join([("" if max(map(len, sizes)) == 1 else "/").join(sizes), *timing])


def _trajectories(result: Result, driven: list[Trial], ideal: dict[str, Any]) -> Section:
    front = result.front or [min(driven, key=lambda trial: trial.metrics[METRIC])]
    worst = max(driven, key=lambda trial: trial.metrics[METRIC])
    shown = list({trial.number: trial for trial in (front[-1], front[len(front) // 2], worst)}.values())
    low, high = ideal["paths"].min(axis=(0, 1)) - 1.2, ideal["paths"].max(axis=(0, 1)) + 1.2
    data: list[dict[str, Any]] = []
    layout: dict[str, Any] = {"height": 400, "margin": {"t": 80, "r": 10, "b": 50, "l": 50}}
    titles = []
    for column, trial in enumerate(shown):
        seed = int(np.argmax(trial.samples(METRIC)))
        evidence, suffix = result.evidence(trial)[seed], str(column + 1) if column else ""
        crashes = evidence["paths"][evidence["crashed"], -1:]
        for trace in (
            _lines("Walls", ideal["walls"].reshape(-1, 2, 2), "#1c2126", 2),
            _lines("Ideal", ideal["paths"], BLUE, 1),
            _lines("With the networks", evidence["paths"], VERMILION, 1),
            {**_lines("Contact", crashes, "", 0), "mode": "markers", "marker": {"symbol": "x", "color": "black"}},
        ):
            first = trace["name"] not in [other["name"] for other in data]
            if trace["x"]:
                data.append({**trace, "xaxis": f"x{suffix}", "yaxis": f"y{suffix}", "showlegend": first})
        domain = [column / len(shown) + 0.02, (column + 1) / len(shown) - 0.02]
        axis = {"constrain": "domain", "zeroline": False}
        layout[f"xaxis{suffix}"] = {
            **axis, "domain": domain, "anchor": f"y{suffix}", "range": [float(low[0]), float(high[0])],
            "title": {"text": "x (m)"},
        }  # fmt: skip
        layout[f"yaxis{suffix}"] = {
            **axis, "anchor": f"x{suffix}", "scaleanchor": f"x{suffix}", "range": [float(low[1]), float(high[1])],
            "title": {"text": "" if column else "y (m)"},
        }  # fmt: skip
        text = literal(f"{_label(trial)}: {trial.metrics['memory_kb']:.0f} kB, {trial.samples(METRIC)[seed]:.3f} m")
        titles.append({"text": text, "x": sum(domain) / 2, "y": 1, "xanchor": "center", "yanchor": "bottom"})
    layout["annotations"] = [{**title, "xref": "paper", "yref": "paper", "showarrow": False} for title in titles]
    layout["legend"] = {"orientation": "h", "x": 0, "y": 1.12, "yanchor": "bottom"}
    text = (
        "Simulated runs from every start, for designs from the front and the design that deviates most, each on its "
        "worst seed. A title gives the sizes for width, distance and heading, the memory and the average deviation."
    )
    return Section("Trajectories", [text], figures=[{"data": data, "layout": layout}])


def _lines(name: str, paths: Iterable[Floats], colour: str, width: float) -> dict[str, Any]:
    points = [point for path in paths for point in (*path.astype(float).round(3).tolist(), (None, None))]
    return {
        "type": "scatter", "mode": "lines", "name": name, "legendgroup": name, "hoverinfo": "skip",
        "x": [x for x, _ in points], "y": [y for _, y in points], "line": {"color": colour, "width": width},
    }  # fmt: skip


def _groups(graph: Graph, trials: list[Trial]) -> Section:
    groups = equal_cost_groups(trials, graph.settings.memory_kb)
    counts = ", ".join(f"{verdict} in {n}" for verdict, n in Counter(g.verdict for g in groups).most_common())
    text = [
        "Zhu et al. claim that at equal memory the larger networks belong on width and distance, not on heading. Each "
        "group shares out the same sizes; the claim favours the designs that give heading the smallest. Their "
        "advantage is the others' mean deviation minus their own, paired by seed, with a 95% interval.",
        f"The claim, by group: {counts}." if groups else "No group has enough evaluated designs to test the claim.",
    ]

    def listed(trials: list[Trial]) -> str:
        return "; ".join(f"{_label(t)} {t.metrics[METRIC]:.3f}" for t in sorted(trials, key=_label, reverse=True))

    rows = [
        [f"{g.favoured[0].metrics['memory_kb']:.1f}", listed(g.favoured), listed(g.others), str(g.advantage), g.verdict]
        for g in groups[:_MAX_GROUPS]
    ]
    columns = ["memory (kB)", "favoured: deviation (m, simulated)", "others", "advantage (m)", "the claim"]
    return Section("Equal-cost groups", text, [Grid(columns, rows)] * bool(rows))


def _networks(graph: Graph, result: Result, driven: list[Trial], compute: Compute) -> Section:
    settings, seeds = graph.settings, result.notes["study"]["seeds"]
    used = {(component, str(trial.design[component])) for trial in driven for component in COMPONENTS}
    errors = compute({(c, size): [graph.train(c, size, seed)["mse"] for seed in seeds] for c, size in sorted(used)})
    rows = [
        [
            size,
            f"{settings.sizes[size].parameters(settings.lidar.beams):,}",
            f"{settings.memory_kb(size):.1f}",
            *(str(estimate(errors[c, size])) if (c, size) in errors else "" for c in COMPONENTS),
        ]
        for size in sorted({size for _, size in used}, key=lambda size: (settings.memory_kb(size), size))
    ]
    columns = ["size", "parameters", "memory (kB)", *(f"{c} ({UNITS[c]}²)" for c in COMPONENTS)]
    text = "Mean squared error on simulated scans of corridors that no network was trained on, over the study's seeds."
    return Section("Networks", [text], [Grid(columns, rows)])
