"""The problem's own parts of the report: where the time goes, and the rules of thumb."""

import statistics
from collections.abc import Mapping

from dse.analysis.findings import Findings
from dse.core.drawing import BLUE, GREY, ORANGE, literal
from dse.core.intervals import estimate, paired_difference
from dse.core.parameters import Design
from dse.core.problem import Compute
from dse.core.section import Grid, Section
from dse.core.space import Space, design_key
from dse.core.trial import Trial
from dse.core.unproven import Unproven
from dse.evaluators.closed_loop.scenario import COMPONENTS
from dse.evaluators.gpu.platform import Platform
from dse.evaluators.gpu.response import Response
from dse.evaluators.gpu.sections import layout_grid, model_section
from dse.evaluators.timing.deadlines import least
from dse.search_spaces.gpu_partition.rules import all_rules

_METRIC = "avg_deviation_m"


def sections(platform: Platform, space: Space, result: Findings, compute: Compute) -> list[Section]:
    driven = sorted((trial for trial in result.searched if _METRIC in trial.metrics), key=lambda t: t.metrics[_METRIC])
    rules = _rules(platform, all_rules(platform, space, compute, result.record.study.seeds), result)
    if not driven:
        return [rules, model_section(platform)]
    best = driven[0]
    worst = [trial for trial in driven if all(trial.design[c] == best.design[c] for c in COMPONENTS)][-1]
    delays = [", ".join(f"{platform.responses(t.design)[c].total_ms:.3g}" for c in COMPONENTS) for t in (best, worst)]
    gap = paired_difference(worst.samples(_METRIC), best.samples(_METRIC))
    text = [
        f"With the same networks, trial {best.number} deviates least and trial {worst.number} most: by {gap} m more, "
        f"simulated. Width, distance and heading arrive after {delays[0]} ms in the first, and after "
        f"{delays[1]} ms in the second. An inference cannot "
        "be interrupted, so a tenant waits for all that share its partition.",
        *_launch_bound(platform.responses(best.design)),
    ]
    shown = {f"Trial {trial.number}": trial.design for trial in (best, worst)}
    tables = [layout_grid(platform, design, platform.responses(design), name) for name, design in shown.items()]
    figures = [_timeline(platform, shown), _delay_figure(platform, driven)]
    return [Section("Where the time goes", text, tables, figures), rules, model_section(platform)]


def _launch_bound(responses: Mapping[str, Response]) -> list[str]:
    names = ", ".join(name for name, response in responses.items() if response.bound == "launch")
    if not names:
        return []
    return [f"Bound by the cost of launching kernels, so that more SMs hardly speed them up: {names}."]


def _timeline(platform: Platform, designs: Mapping[str, Design]) -> dict[str, object]:
    bars = [(f"{name}, {tenant}", r) for name, d in designs.items() for tenant, r in platform.responses(d).items()]
    parts = {
        "queueing": ("queue_ms", ORANGE),
        "other guests' slices": ("slices_ms", GREY),
        "inference": ("service_ms", BLUE),
    }
    data = [
        {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "y": [literal(label) for label, _ in bars],
            "x": times,
            "marker": {"color": colour},
        }
        for name, (field, colour) in parts.items()
        if any(times := [getattr(response, field) for _, response in bars])
    ]
    axes = {"xaxis": {"title": {"text": "worst response (ms, modelled)"}}, "yaxis": {"autorange": "reversed"}}
    return {"data": data, "layout": {"barmode": "stack", "height": 120 + 26 * len(bars), **axes}}


def _delay_figure(platform: Platform, driven: list[Trial]) -> dict[str, object]:
    delays = [statistics.fmean(platform.responses(trial.design)[c].total_ms for c in COMPONENTS) for trial in driven]
    points = {
        "x": delays,
        "y": [trial.metrics[_METRIC] for trial in driven],
        "hovertext": [f"trial {t.number}" for t in driven],
    }
    titles = {"xaxis": "mean delay of the three estimates (ms, modelled)", "yaxis": f"{_METRIC} (m, simulated)"}
    layout = {"height": 360, "showlegend": False, **{axis: {"title": {"text": text}} for axis, text in titles.items()}}
    return {"data": [{**points, "mode": "markers", "marker": {"color": BLUE}}], "layout": layout}


def _rules(platform: Platform, rules: Mapping[str, Design], result: Findings) -> Section:
    trials = {design_key(trial.design): trial for trial in (*result.compared, *result.searched)}
    rows = []
    for name, design in rules.items():
        split = " | ".join(f"{' + '.join(t.name for t in p.tenants)}: {p.share}" for p in platform.partitions(design))
        use = platform.deadline_use(design, platform.responses(design))
        trial = trials.get(design_key(design))
        outcome = "misses a deadline" if least(use) > 1 else "outside the study's limits or parameters"
        if trial and _METRIC in trial.metrics:
            outcome = str(estimate(trial.samples(_METRIC)))
        shown = f"unproven, at least {least(use):.2f}" if isinstance(use, Unproven) else f"{use:.2f}"
        rows.append([name, split, shown, outcome])
    columns = ["rule", "split", "deadline_use (modelled)", f"{_METRIC} (m, simulated)"]
    text = "Each is the legal split nearest to its rule, on the search's seeds."
    return Section("Rules of thumb", [text], [Grid(columns, rows)])
