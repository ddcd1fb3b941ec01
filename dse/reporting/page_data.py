"""The trials as the page's script reads them: columns of binary numbers, so that 100,000 of them stay small."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from dse.analysis.comparison import SEARCH, Comparison
from dse.analysis.findings import Findings
from dse.analysis.front import pareto_front, signs
from dse.core.arrays import Floats
from dse.core.drawing import heading
from dse.core.intervals import t_quantile
from dse.core.trial import Trial
from dse.core.values import as_cell, value_key
from dse.reporting.overview import seeds_span
from dse.study.definition import Pick

_MOST_OTHERS = 5000  # trials off the front
_MOST_EXACT = 200_000  # numbers, beyond which they are of single precision
_MOST_NUMBERS = 1_300_000
_STATES = ("ok", "infeasible", "failed", "unproven")


def page_data(result: Findings, comparison: Comparison, rule: Pick, chosen: Trial | None) -> dict[str, Any]:
    on_front = {trial.number for trial in result.best_known}
    trials = _shown_trials(result, on_front, chosen)
    limits = result.limits
    fatal = [name for name, metric in result.metrics.items() if metric.fatal]
    main = list(dict.fromkeys([*result.objectives, *limits, *rule.limits, *fatal]))
    room = _MOST_NUMBERS // max(len(trials), 1) - len(result.parameters)
    names = list(dict.fromkeys([*main, *result.metrics]))[: max(room, len(main))]
    kind = "f8" if len(trials) * (len(names) + len(result.parameters)) <= _MOST_EXACT else "f4"
    metrics = [
        {
            "name": name,
            "label": heading(result.metrics[name]),
            "sense": result.objectives.get(name),
            "limit": limits[name].model_dump() if name in limits else None,
            "pick": rule.limits[name].model_dump() if name in rule.limits else None,
            "weight": rule.weights.get(name, 0),
            "main": name in main,
            "resolution": result.metrics[name].resolution,
            "caveat": result.metrics[name].caveat,
            **_metric_columns(result, trials, name, kind, name in main),
        }
        for name in names
    ]
    heuristics = [
        {"name": standing.name, "points": _points(_best_of(standing.trials, result), names)}
        for name, standing in comparison.standings.items()
        if name != SEARCH
    ]
    return {
        "total": len(result.candidates),
        "chosen": chosen and chosen.number,
        "primary": comparison.primary,
        "hasFinalists": bool(result.finalists),
        "numbers": _column([trial.number for trial in trials], "u4"),
        "states": _column([_STATES.index(trial.state) for trial in trials], "u1"),
        "front": _column([trial.number in on_front for trial in trials], "u1"),
        "fresh": _column([trial.fresh for trial in trials], "u1"),
        "seeds": _column([len(trial.replicates) for trial in trials], "u4") if result.aims.noisy else None,
        "frontSeeds": seeds_span(result.best_known) if result.aims.noisy else "",
        "reasons": {trial.number: trial.reason.partition("\n")[0][:300] for trial in trials if trial.reason},
        "chances": result.front_probabilities,
        "metrics": metrics,
        "parameters": [_parameter_column(trials, name, kind) for name in result.parameters],
        "heuristics": heuristics,
    }


def _shown_trials(result: Findings, on_front: set[int], chosen: Trial | None) -> list[Trial]:
    """The whole front, the chosen design, and an even sample of the rest."""
    others = [trial for trial in result.candidates if trial.number not in on_front and trial is not chosen]
    kept = [*result.best_known, *others[:: len(others) // _MOST_OTHERS + 1]]
    if chosen:
        kept.append(chosen)
    by_number = {trial.number: trial for trial in kept}
    return [by_number[number] for number in sorted(by_number)]


def _points(trials: Sequence[Trial], metrics: Sequence[str]) -> list[list[float | None]]:
    return [[trial.metrics.get(name) for name in metrics] for trial in trials]


def _best_of(trials: Sequence[Trial], result: Findings) -> list[Trial]:
    """All of a few feasible designs, and of many their own front."""
    feasible = [trial for trial in trials if trial.state == "ok"]
    if len(feasible) <= 30:
        return feasible
    return pareto_front(feasible, result.objectives)[:500]


def _metric_columns(result: Findings, trials: Sequence[Trial], name: str, kind: str, main: bool) -> dict[str, Any]:
    figures = np.array([trial.metrics[name] if trial.proves(name) else np.nan for trial in trials])
    columns = {"mean": _column(figures, kind)}
    half, least, most = _spread(trials, name)
    for row, trial in enumerate(trials):
        if (trial.fresh or trial.other_replicates) and trial.proves(name):
            samples = trial.every_sample(name)
            half[row], least[row], most[row] = result.estimate(trial, name).half_width or 0, min(samples), max(samples)
    if any(name in trial.unproven for trial in trials):
        columns["unproven"] = _column([name in trial.unproven for trial in trials], "u1")
    if result.metrics[name].combine == "mean" and (half > 0).any():
        columns["half"] = _column(half, kind)
    if main and (least < most).any():
        columns["least"] = _column(least, kind)
        columns["most"] = _column(most, kind)
    if name in result.objectives and result.metrics[name].combine != "mean" and result.finalists:
        ranking = result.ranking
        ranked = (ranking.points * signs(result.objectives))[:, list(result.objectives).index(name)]
        for row, trial in enumerate(trials):
            if trial.number in ranking.rows:
                figures[row] = ranked[ranking.rows[trial.number]]
        columns["ranked"] = _column(figures, kind)
    return columns


def _spread(trials: Sequence[Trial], name: str) -> Floats:
    """Three rows: each trial's half-width, least and greatest replicate. NaN for a trial with a single one."""
    counts = np.array([len(trial.replicates) for trial in trials])
    spread = np.full((3, len(trials)), np.nan)
    for count in np.unique(counts[counts > 1]).tolist():
        rows = np.flatnonzero(counts == count)
        samples = np.array([[r.get(name, np.nan) for r in trials[row].replicates] for row in rows.tolist()])
        scale = np.abs(samples).max(axis=1, keepdims=True).clip(min=1)  # so that squares do not overflow
        scaled = samples / scale
        half = t_quantile(count - 1) * (scaled - scaled[:, :1]).std(axis=1, ddof=1) / count**0.5
        with np.errstate(over="ignore"):
            half = (half * scale[:, 0]).clip(max=np.finfo(float).max)
        spread[:, rows] = half, samples.min(axis=1), samples.max(axis=1)
    return spread


def _parameter_column(trials: Sequence[Trial], name: str, kind: str) -> dict[str, Any]:
    """On the page, null stands for a parameter that the design does not have."""
    values = [as_cell(trial.design[name]) if name in trial.design else None for trial in trials]
    levels = {value_key(value): value for value in values}
    numeric = all(level is None or type(level) in (int, float) for level in levels.values())
    if numeric and len(levels) > 255:
        return {"name": name, "values": _column([np.nan if value is None else value for value in values], kind)}
    present: list[Any] = [level for level in levels.values() if level is not None]
    ordered = sorted(present) if numeric else sorted(present, key=str)
    if None in levels:
        ordered.append(None)
    codes = {value_key(level): code for code, level in enumerate(ordered)}
    return {
        "name": name,
        "levels": ordered,
        "values": _column([codes[value_key(value)] for value in values], "u1" if len(codes) < 256 else "u4"),
    }


def _column(values: Any, kind: str) -> str:
    with np.errstate(over="ignore"):
        return kind + base64.b64encode(np.asarray(values, f"<{kind}").tobytes()).decode()
