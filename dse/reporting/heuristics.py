"""The sections on the sensitivity orderings, and on how the heuristics that follow them fare."""

from collections.abc import Sequence
from itertools import combinations

from dse.analysis.ordering import Ordering
from dse.analysis.regret import Regret, primary_objective, regrets
from dse.reporting.figures import heading
from dse.reporting.section import Grid, Section
from dse.result import Result
from dse.space import design_key
from dse.trial import Trial, describe


def sensitivity_section(orderings: Sequence[Ordering]) -> Section:
    titles = [f"{o.name} ({o.basis})" if o.basis else o.name for o in orderings]
    text = [f"{title.capitalize()}: {o}. {o.method}" for title, o in zip(titles, orderings, strict=True)]
    text.append("A tie (=) is a difference under 2%, or within the noise between seeds.")
    disagreements = [
        f"Disagreement: {first.name} puts {a} above {b}, and {second.name} the reverse."
        for first, second in combinations(orderings, 2)
        for a, b in first.contradictions(second)
    ]
    text += disagreements or ["No ordering contradicts another."] * (len(orderings) > 1)
    scores = [ordering.scores for ordering in orderings]
    names = dict.fromkeys(name for column in scores for name in column)
    rows = [[name, *(str(column.get(name, "")) for column in scores)] for name in names]
    return Section("Sensitivity", text, [Grid(["parameter", *titles], rows)])


def heuristic_trials(result: Result) -> dict[str, list[Trial]]:
    """Each heuristic's designs, as far as they have been evaluated."""
    heuristics = result.notes.get("heuristics", {})
    by_key = {design_key(trial.design): trial for trial in result.trials} if heuristics else {}
    return {
        name: [by_key[key] for key in map(design_key, designs) if key in by_key] for name, designs in heuristics.items()
    }


def verdict_section(result: Result) -> Section:
    primary = primary_objective(result.objectives, result.known)
    on_front = {trial.number for trial in result.front}
    text, tables = [], []
    for name, trials in heuristic_trials(result).items():
        total = len(result.notes["heuristics"][name])
        sentence = (
            f"{name.capitalize()}: {sum(t.number in on_front for t in trials)} of its {total} designs are on the front"
        )
        if len(trials) < total:
            sentence += f" ({total - len(trials)} not evaluated)"
        rows = regrets(trials, result.front, result.objectives, primary)
        text.append(f"{sentence}. {_verdict(rows, primary)}")
        if rows:
            tables.append(_regret_grid(result, name, rows, primary))
    return Section("Verdict on the heuristic", text, tables)


def _verdict(rows: Sequence[Regret], primary: str) -> str:
    worse = [row for row in rows if row.gap.mean > 0]
    if not worse:
        return "No known design does better at any of its budgets." if rows else "None of them is known to be feasible."
    clear, worst = sum(row.gap.sign > 0 for row in worse), max(worse, key=lambda row: row.gap.mean)
    noise = f", {clear} of them beyond the noise" if any(row.gap.half_width for row in worse) else ""
    return (
        f"Another design does better at {len(worse)} of its {len(rows)} budgets{noise}; "
        f"the largest regret in {primary} is {worst.gap}."
    )


def _regret_grid(result: Result, name: str, rows: Sequence[Regret], primary: str) -> Grid:
    budgets = [objective for objective in result.objectives if objective != primary]
    cells = [
        [
            *(f"{row.budget.metrics[budget]:.6g}" for budget in budgets),
            describe(row.heuristic.design),
            describe(row.best.design),
            str(row.gap),
        ]
        for row in rows
    ]
    columns = [*(f"budget: {budget}" for budget in budgets), f"{name}'s best", "best known"]
    return Grid([*columns, f"regret in {heading(result.metrics[primary])}"], cells, f"Regret of the {name}")
