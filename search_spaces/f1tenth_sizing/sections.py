"""The problem's own parts of the report: trajectories, equal-cost groups and the networks' accuracy."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from dse.analysis.findings import Findings
from dse.core.intervals import estimate
from dse.core.problem import Compute
from dse.core.section import Grid, Section
from dse.core.trial import Trial
from dse.evaluators.closed_loop.scenario import COMPONENTS, UNITS
from dse.evaluators.driving.stages import DrivingStages
from dse.evaluators.driving.trajectories import ideal_of, in_scenario, trajectory_figure
from dse.search_spaces.f1tenth_sizing.groups import METRIC, equal_cost_groups

_MAX_GROUPS = 50


def sections(driving: DrivingStages, result: Findings, compute: Compute) -> list[Section]:
    driven = [trial for trial in result.candidates if METRIC in trial.metrics]
    if not driven:
        return []
    candidates = driving.candidates
    own = [_trajectories(driving, result, driven, compute)]
    if candidates.reshaped or candidates.is_policy:  # a size then names no one estimator
        return own
    if candidates.is_the_papers:
        own.append(_groups(driving, result.searched))
    return [*own, _networks(driving, result, driven, compute)]


def _label(trial: Trial, networks: Collection[str] = COMPONENTS) -> str:
    sizes = [str(trial.design[name]) for name in networks]
    others = [f"{name}={value:g}" for name, value in trial.design.items() if name not in networks]
    separator = "" if max(map(len, sizes)) == 1 else "/"
    return " ".join([separator.join(sizes), *others])


def _trajectories(driving: DrivingStages, result: Findings, driven: list[Trial], compute: Compute) -> Section:
    metric = METRIC if METRIC in result.objectives else "cross_track_m"
    front = result.best_known or [min(driven, key=lambda trial: trial.metrics[metric])]
    worst = max(driven, key=lambda trial: trial.metrics[metric])
    is_closed = any(compute([ideal["closed"] for ideal in driving.ideals]))
    middle = [] if is_closed else [front[len(front) // 2]]  # a map needs the room
    shown = list({trial.number: trial for trial in (front[-1], *middle, worst)}.values())
    runs = [result.evidence(trial)[int(np.argmax(trial.samples(metric)))]["runs"] for trial in shown]
    figures = []
    for index, (name, *scenario) in enumerate(zip(driving.names, *runs, strict=True)):
        titles = [
            in_scenario(name, f"{_label(t, driving.sizes)}: {t.metrics['memory_kb']:.0f} kB, {run[metric]:.3f} m")
            for t, run in zip(shown, scenario, strict=True)
        ]
        ideals = [ideal_of(driving, index, trial, compute) for trial in shown]
        figures.append(trajectory_figure(list(zip(titles, ideals, scenario, strict=True))))
    text = (
        "Simulated runs from every start, for designs from the front and the design that deviates most, each on its "
        f"worst seed. A title gives the sizes for {', '.join(driving.sizes)}, the memory and {metric}."
    )
    return Section("Trajectories", [text], figures=figures)


def _groups(driving: DrivingStages, trials: list[Trial]) -> Section:
    groups = equal_cost_groups(trials, lambda size: driving.candidates.size_kb(size, "heading"))
    counts = ", ".join(f"{verdict} in {n}" for verdict, n in Counter(g.verdict for g in groups).most_common())
    text = [
        "Zhu et al. claim that at equal memory the larger networks belong on width and distance, not on heading. Each "
        "group shares out the same sizes; the claim favours the designs that give heading the smallest. Their "
        "advantage is the others' mean deviation minus their own, paired over the search's seeds, with a 95% interval.",
        f"The claim, by group: {counts}." if groups else "No group has enough evaluated designs to test the claim.",
    ]

    def listed(trials: list[Trial]) -> str:
        return "; ".join(f"{_label(t)} {t.metrics[METRIC]:.3f}" for t in sorted(trials, key=_label, reverse=True))

    rows = [
        [f"{g.favoured[0].metrics['memory_kb']:.1f}", listed(g.favoured), listed(g.others), str(g.advantage), g.verdict]
        for g in groups[:_MAX_GROUPS]
    ]
    columns = ["memory (kB)", "favoured: deviation (m, simulated)", "others", "advantage (m)", "the claim"]
    tables = [Grid(columns, rows)] if rows else []
    return Section("Equal-cost groups", text, tables)


def _networks(driving: DrivingStages, result: Findings, driven: list[Trial], compute: Compute) -> Section:
    candidates = driving.candidates
    seeds = result.record.study.seeds
    used = sorted({(name, str(trial.design[name])) for trial in driven for name in driving.sizes})
    errors = compute({(name, size): [driving.train(name, size, seed)["mse"] for seed in seeds] for name, size in used})
    estimated = [output for outputs in candidates.outputs.values() for output in outputs]
    cells: dict[tuple[float, str], dict[str, str]] = {}
    for (name, size), by_seed in errors.items():
        row = cells.setdefault((candidates.size_kb(size, name), size), {})
        row |= {output: str(estimate([each[output] for each in by_seed])) for output in candidates.outputs[name]}
    rows = [
        [size, f"{kb:.1f}", *(row.get(each, "") for each in estimated)] for (kb, size), row in sorted(cells.items())
    ]
    columns = ["size", "memory (kB)", *(f"{each} ({UNITS[each]}²)" for each in estimated)]
    text = "Mean squared error on simulated scans that no network was trained on, over the study's seeds."
    return Section("Networks", [text], [Grid(columns, rows)])
