"""The sections that every study has: its state, its front and its trials."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

from dse.analysis.findings import Findings
from dse.analysis.unproven import Prospects
from dse.core.drawing import heading
from dse.core.section import Grid, Section
from dse.core.trial import State, Trial
from dse.store.format_1 import UNRECORDED
from dse.study.definition import STRATEGIES, Pick
from dse.study.description import StudyDescription

_MOST_UNPROVEN = 5
_SETTLED = 0.002  # of the hypervolume
_UNFINISHED = {
    "running": "This study is still running, or was killed. The figures cover the trials so far.",
    "interrupted": "This study was interrupted. The figures cover the trials so far; run it again to continue.",
    "failed": "This run failed: {reason}. The figures cover the trials so far.",
}


def unfinished(result: Findings) -> str:
    """Empty for a finished study."""
    ending = result.record.last_run.ending
    return _UNFINISHED.get(result.status, "").format(reason=ending.reason if ending else "")


def trial_counts(result: Findings) -> str:
    states = Counter(trial.state for trial in result.trials)
    counts = ", ".join(f"{states[state]:,} {state}" for state in get_args(State) if states[state])
    text = f"Trials by {_proposers(result)}: {counts or 'none'}"
    ending = result.record.last_run.ending
    if ending and ending.state == "finished":
        text += f"; {ending.reason}"
    return f"{text}. {result.record.study.caution}".strip()


def _proposers(result: Findings) -> str:
    def in_words(proposer: str) -> str:
        if proposer == UNRECORDED:
            return f"{result.log[0].study.strategy} search or any before it"
        return f"{proposer} search" if proposer in STRATEGIES else proposer

    if len(result.proposers) < 2:
        return in_words(next(iter(result.proposers), result.record.study.strategy))
    *others, last = (f"{in_words(name)} ({len(numbers):,})" for name, numbers in result.proposers.items())
    return f"{', '.join(others)} and {last}"


def front_section(result: Findings, most_rows: int = 500) -> Section:
    text = [*filter(None, [unfinished(result)]), trial_counts(result)]
    names = list(dict.fromkeys([*result.objectives, *result.limits]))
    if failed := [trial for trial in result.trials if trial.state == "failed"]:
        first = failed[0]
        where = " on a fresh seed" if failed[0].fresh else ""
        text.append(f"Trial {first.number} failed{where}: {first.reason.splitlines()[0]}")
        if result.record.study.repeatable:
            text.append("dse run --retry-failed evaluates the failed trials within its budget again.")
    front = result.best_known
    if unproven := unproven_section(result, Pick()):
        if not front:
            return Section("Front", [*text, *unproven.text], unproven.tables)
        text += unproven.text
    if not front:
        misses = result.nearest_misses
        if not misses:
            return Section("Front", [*text, nothing_feasible(result)])
        text.append(f"{nothing_feasible(result)} The nearest misses:")
        return Section("Front", text, [trial_grid(result, misses, names, states=True)])
    text += filter(None, [convergence(result), noise(result, front)])
    if result.compared and any(trial.number >= result.compared[0].number for trial in front):
        text.append(f"Trials from {result.compared[0].number} on are those of heuristics, not of the search.")
    shown = front[:: len(front) // most_rows + 1]
    if len(shown) < len(front):
        text.append(f"The table shows {len(shown)} of the front's {len(front):,} designs; dse export gives all.")
    grid = trial_grid(result, shown, names)
    chances = result.front_probabilities
    if chances:
        cells = [f"{chances[trial.number]:.0%}" if trial.number in chances else "" for trial in shown]
        grid = Grid(
            [*grid.columns, "on the front (probability)"], [[*r, c] for r, c in zip(grid.rows, cells, strict=True)]
        )
    return Section("Front", text, [grid])


def unproven_section(result: Findings, rule: Pick) -> Section | None:
    """The designs that only the lack of a value keeps from the front within the rule's limits, and what to do."""
    prospects = Prospects(result, rule)
    contenders = prospects.contenders(prospects.unproven)
    if not contenders:
        return None
    best = contenders[0]
    name = prospects.lacking(best)[0]
    if prospects.proven:
        text = f"{len(contenders):,} unproven design(s) might be on the front, and are not recommended."
    else:
        text = f"No design is shown to meet the limits: {len(prospects.unproven):,} break none, but are unproven."
    text += f" Trial {best.number} has no {name}: {best.unproven[name].reason.rstrip('.')}."
    names = list(dict.fromkeys([*result.objectives, *result.limits, *rule.limits]))
    grid = trial_grid(result, contenders[:_MOST_UNPROVEN], names)
    paragraphs = list(filter(None, [text, _more_samples(result, best, name), result.metrics[name].if_unproven]))
    return Section("Unproven", paragraphs, [replace(grid, caption="The most promising of the unproven")])


def _more_samples(result: Findings, trial: Trial, name: str) -> str:
    record = result.record
    if samples := record.longer_samples(trial.design):
        return f"It has had its one longer measurement, of {samples:,} samples."
    need = trial.unproven[name]
    if not need.samples or not need.seconds:
        return ""
    text = f"A measurement of {need.samples:,} samples would take about {math.ceil(need.seconds):,} s."
    left_s = max(record.study.search.longer_sampling_s - record.longer_s, 0)
    if need.seconds >= left_s:
        text += f" search.longer_sampling_s has {left_s:,.0f} s left for that; raise it, and run the study again."
    elif need.seconds >= record.study.search.timeout_s:
        text += " Raise search.timeout_s above that, and run the study again."
    return text


def nothing_feasible(result: Findings) -> str:
    if failed := sum(trial.state == "failed" for trial in result.trials):
        return f"No design meets the limits among those with a result, but {failed:,} failed to give one."
    if result.is_exhausted:
        return "No design meets the limits."
    advice = " A larger budget may find one." if result.trials else ""
    return f"No design meets the limits among those tried.{advice}"


def convergence(result: Findings) -> str:
    if result.is_exhausted:
        return ""
    gain = result.recent_gain
    if gain is None:
        return "There are too few trials to say how far the search is from done."
    judgement = "seems close to done" if gain.share < _SETTLED else "is still improving; raise the budget to continue"
    return (
        f"The last {gain.window:,} trials added {gain.share:.2%} of the front's hypervolume and {gain.designs:,} of "
        f"its designs: the search {judgement}."
    )


def noise(result: Findings, trials: Sequence[Trial]) -> str:
    """Which seeds these trials' figures rest on."""
    text = _seeds_of_means(result, trials)
    worst = [name for name in result.objectives if result.metrics[name].combine != "mean" and name not in result.known]
    if text and worst:
        text += f" But {', '.join(worst)} is the worst on any seed, and has no interval."
    return text


def _seeds_of_means(result: Findings, trials: Sequence[Trial]) -> str:
    study = result.record.study
    if all(trial.fresh for trial in trials):
        if all(len(trial.replicates) == 1 for trial in trials):
            return "Figures are from a fresh seed that the search never saw."
        return (
            f"Figures are means over {seeds_span(trials)} seeds that the search never saw, with the half-width of a "
            "95% interval that holds for all finalists at once."
        )
    count = len(study.seeds)
    interval = ", with the half-width of a 95% interval" if count > 1 else ""
    if count > study.search.replicates:
        return f"Figures are means over each design's rows, {count} at most{interval} where it has several."
    if count > 1 or study.fresh_seeds:
        return f"Figures are means over the search's own {count} seed(s){interval}; they flatter the front."
    return ""


def trial_grid(result: Findings, trials: Sequence[Trial], metrics: Sequence[str], states: bool = False) -> Grid:
    parameters = [name for name in result.parameters if any(name in trial.design for trial in trials)]
    columns = ["trial", *parameters, *(heading(result.metrics[name]) for name in metrics)]
    if result.aims.noisy:
        columns.append("seeds")
    if states:
        columns.append("state")
    rows = []
    for trial in trials:
        row = [str(trial.number) if trial.number >= 0 else "pruned"]
        row += [format_value(trial.design.get(name, "")) for name in parameters]
        row += [format_metric(result, trial, name) for name in metrics]
        if result.aims.noisy:
            row.append(seeds_text(trial))
        if states:
            row.append(state_with_reason(trial))
        rows.append(row)
    return Grid(columns, rows)


def state_with_reason(trial: Trial) -> str:
    reason = trial.reason.partition("\n")[0]
    return f"{trial.state}: {reason}" if reason else trial.state


def seeds_text(trial: Trial) -> str:
    """Those that its means rest on."""
    if not trial.replicates:
        return ""
    return f"{len(trial.replicates)} {'fresh' if trial.fresh else 'searched'}"


def seeds_span(trials: Sequence[Trial]) -> str:
    """The same for several, as in "3 to 10 fresh"."""
    spans = []
    for kind, fresh in (("fresh", True), ("searched", False)):
        if counts := [len(trial.replicates) for trial in trials if trial.fresh == fresh]:
            spans.append(
                f"{min(counts)} {kind}" if min(counts) == max(counts) else f"{min(counts)} to {max(counts)} {kind}"
            )
    return " or ".join(spans)


def format_metric(result: Findings, trial: Trial, name: str, chosen: bool = False) -> str:
    if name in trial.unproven:
        at_least = trial.unproven[name].at_least
        return "unproven" if at_least is None else f"unproven, at least {at_least:.4g}"
    if name not in trial.metrics:
        return ""
    metric = result.metrics[name]
    text = str(result.estimate(trial, name, chosen))
    samples = trial.every_sample(name)
    if metric.combine != "mean" and min(samples) < max(samples):
        text += f" (worst of {len(samples)})"
    if trial.metrics.get(metric.caveat, 0) > 0:
        text += f" ({metric.caveat})"
    return text


def format_value(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def study_section(study: StudyDescription) -> Section:
    rows = [[f"parameter {name}", values] for name, values in study.identity.parameters.items()]
    rows += [[f"objective {name}", sense] for name, sense in study.objectives.items()]
    for name, limit in study.identity.limits.items():
        rows.append([f"limit {name}", ", ".join(f"{side} {bound:g}" for side, bound in limit.bounds().items())])
    if study.space_size is not None:
        rows.append(["designs", f"{study.space_size:,}"])
    elif study.estimated_size:
        rows.append(["designs", f"about {study.estimated_size:.0e}, from a sample"])
    else:
        rows.append(["designs", "infinitely many"])
    if study.admissible not in (None, study.space_size):
        rows.append(["designs within the known limits", f"{study.admissible:,}"])
    rows.append(["strategy", study.strategy])
    rows += [[name, f"{getattr(study.search, name):,}"] for name in ("budget", "replicates", "seed")]
    if first := len(study.fresh_seeds):
        more = f", and up to {study.max_seeds:,} while the answer is open" if study.max_seeds > first else ""
        rows.append(["fresh seeds of a finalist", f"{first:,}{more}"])
    return Section("Study", tables=[Grid(["item", "value"], rows)])
