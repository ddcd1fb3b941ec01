"""The sections that every study has: its state, its front and its trials."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from dse.analysis.intervals import estimate
from dse.reporting.figures import heading
from dse.reporting.section import Grid, Section
from dse.result import Result
from dse.trial import Trial

_MAX_ROWS = 500
_UNFINISHED = {
    "running": "This study is still running, or was killed. The figures cover the trials so far.",
    "interrupted": "This study was interrupted. The figures cover the trials so far; run it again to continue.",
    "failed": "This run failed: {reason}",
}


def front_section(result: Result) -> Section:
    study, states = result.notes["study"], Counter(trial.state for trial in result.trials)
    counts = ", ".join(f"{states[state]:,} {state}" for state in ("ok", "infeasible", "failed") if states[state])
    reason = result.notes["status"]["reason"]
    text = [f"Trials by {study['strategy']} search: {counts or 'none'}"]
    if result.status == "finished":
        text[0] += f"; {reason}."
    else:
        text = [_UNFINISHED[result.status].format(reason=reason), f"{text[0]}."]
    if not result.front:
        return Section("Front", [*text, "No design meets the limits."])
    if len(study["seeds"]) > 1:
        text.append(f"Figures are means over {len(study['seeds'])} seeds, with the half-width of a 95% interval.")
    names = list(dict.fromkeys([*result.objectives, *study["identity"]["limits"]]))
    return Section("Front", text, [trial_grid(result, result.front, names)])


def trial_grid(result: Result, trials: Sequence[Trial], metrics: Sequence[str], states: bool = False) -> Grid:
    parameters = result.parameters
    rows = [
        [
            str(trial.number),
            *(format_value(trial.design.get(name, "")) for name in parameters),
            *(str(estimate(trial.samples(name))) if name in trial.metrics else "" for name in metrics),
            *[": ".join(filter(None, [trial.state, trial.reason.partition("\n")[0]]))] * states,
        ]
        for trial in trials
    ]
    return Grid(["trial", *parameters, *(heading(result.metrics[name]) for name in metrics), *["state"] * states], rows)


def format_value(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def trials_section(result: Result) -> Section:
    text = [f"{metric.name}: {metric.description}" for metric in result.metrics.values() if metric.description]
    if len(result.trials) > _MAX_ROWS:
        text.append(f"The first {_MAX_ROWS} of {len(result.trials):,} trials; dse export gives them all.")
    return Section("Trials", text, [trial_grid(result, result.trials[:_MAX_ROWS], list(result.metrics), states=True)])


def study_section(study: Mapping[str, Any]) -> Section:
    """From a study's description, as `check` returns it and the store keeps it."""
    identity, search, size = study["identity"], study["search"], study["space_size"]
    rows = [[f"parameter {name}", values] for name, values in identity["parameters"].items()]
    rows += [[f"objective {name}", sense] for name, sense in study["objectives"].items()]
    for name, bounds in identity["limits"].items():
        rows.append([f"limit {name}", ", ".join(f"{side} {bound:g}" for side, bound in bounds.items())])
    rows.append(["designs", "infinitely many" if size is None else f"{size:,}"])
    if study["admissible"] not in (None, size):
        rows.append(["designs within the known limits", f"{study['admissible']:,}"])
    rows.append(["strategy", study["strategy"]])
    rows += [[name, f"{search[name]:,}"] for name in ("budget", "replicates", "seed")]
    return Section("Study", tables=[Grid(["item", "value"], rows)])
