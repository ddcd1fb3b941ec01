"""The verdict on the heuristics and the race, as sections and as JSON."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from dse.analysis.comparison import SEARCH, Comparison, Standing
from dse.analysis.findings import Findings
from dse.analysis.regret import Regret
from dse.analysis.verdicts import Verdict
from dse.core.drawing import heading
from dse.core.parameters import Design
from dse.core.section import Grid, Section
from dse.core.space import design_key
from dse.core.trial import describe
from dse.reporting.overview import seeds_span
from dse.reporting.sensitivity import agreements, followed_ordering_agrees, ordering_verdicts
from dse.reporting.terminal import render_text

_REGRET_VALUES = 100  # of parameters, in one table


class PrintedComparison(Comparison):
    """Shows as `dse compare` prints it."""

    def __repr__(self) -> str:
        return str(render_text(comparison_sections(self)))


def comparison_sections(comparison: Comparison) -> list[Section]:
    verdict = verdict_section(comparison)
    if len(comparison.standings) < 2:
        return [verdict, *_race_sections(comparison)]
    scale = (
        "The front here is the best known from all trials in the folder. Hypervolume is a share of that front's, with "
        "each objective scaled to its range on it and the reference point at 1.1; IGD+ is in the same units."
    )
    standings = comparison.standings.values()
    tables = [_standings_grid(comparison), *(_regret_grid(comparison, s) for s in standings if _beaten(s))]
    return [Section(verdict.title, [*verdict.text, scale], tables), *_race_sections(comparison)]


def verdict_section(comparison: Comparison) -> Section:
    """The verdict in sentences."""
    heuristics = [standing for name, standing in comparison.standings.items() if name != SEARCH]
    text = [_verdict(standing, comparison) for standing in heuristics]
    text += ordering_verdicts(comparison.result)
    if any(len(standing.trials) < standing.designs for standing in heuristics):
        text.append("dse compare evaluates the missing designs.")
    return Section("Verdict on the heuristics", text or ["No heuristic has a feasible design to compare."])


def _verdict(standing: Standing, comparison: Comparison) -> str:
    result = comparison.result
    if not standing.designs:
        return f"{standing.name.capitalize()}: its design breaks a limit, or lies outside the study's parameters."
    text = f"{standing.name.capitalize()}: {_in_words(comparison.verdicts[standing.name], result)}."
    text += f" {standing.on_front} of {standing.designs} designs on the front"
    if missing := standing.designs - len(standing.trials):
        text += f" ({missing} not evaluated)"
    if standing.capped:
        text += " (stopped at the budget)"
    rows = standing.regrets
    if not rows or result.aims.noisy:  # with noise, some design is always ahead by luck
        return f"{text}."
    gaps = [row.gap.mean for row in rows if row.gap.mean > 0]
    if not gaps:
        return f"{text}. No known design does better at any of its budgets."
    largest = f"largest regret in {comparison.primary}: {max(gaps):.6g}"
    return f"{text}. Beaten at {len(gaps)} of {len(rows)} budgets; {largest}."


def _in_words(verdict: Verdict, result: Findings) -> str:
    tolerance = f"{result.record.study.pick.tolerance:.0%}"
    duel = verdict.duel
    if verdict.verdict == "as good":
        budgets = " at each of its budgets" if len(result.objectives) > 1 else ""
        return f"as good, within {tolerance} of the best {result.aims.primary} known{budgets}"
    if duel is None or not (verdict.open or verdict.verdict == "worse"):
        if verdict.unproven:
            return "undecided, since some of its designs are unproven"
        if verdict.missing:
            return "undecided, since some of its designs have not been evaluated"
        return f"{verdict.verdict}, since none of its designs is feasible"
    size = f"{duel.estimate} {result.metrics[result.aims.primary].unit}".strip()
    if best := duel.rival.metrics[result.aims.primary]:
        size += f" ({duel.gap / abs(best):.0%})"
    between = f"its trial {duel.own.number} against trial {duel.rival.number}"
    if result.aims.noisy:
        between += f", on {seeds_span([duel.own, duel.rival])} seeds"
    if verdict.verdict == "worse":
        return f"worse by {size}, {between}"
    return f"undecided at a tolerance of {tolerance}; the largest gap is {size}, {between}"


def _standings_grid(comparison: Comparison) -> Grid:
    rows = [
        [
            s.name,
            str(s.designs),
            f"{s.on_front} ({s.on_front / max(s.designs, 1):.0%})",
            f"{s.hypervolume:.1%}",
            _distance(s.igd_plus),
        ]
        for s in comparison.standings.values()
    ]
    return Grid(["method", "evaluations", "on the front", "hypervolume", "IGD+"], rows)


def _distance(igd_plus: float | None) -> str:
    return "" if igd_plus is None else f"{igd_plus:.4f}"


def _beaten(standing: Standing) -> list[Regret]:
    return [row for row in standing.regrets if row.best is not row.heuristic]


def _regret_grid(comparison: Comparison, standing: Standing) -> Grid:
    result = comparison.result
    beaten = _beaten(standing)
    most = max(_REGRET_VALUES // len(result.parameters), 3)
    largest = sorted(beaten, key=lambda row: -row.gap.mean)[:most]
    rows = [row for row in beaten if row in largest]
    budgets = [name for name in result.objectives if name != comparison.primary]
    cells = [
        [
            *(f"{row.budget.metrics[name]:.6g}" for name in budgets),
            describe(row.heuristic.design),
            describe(_differing(row.best.design, row.heuristic.design)),
            str(row.gap),
        ]
        for row in rows
    ]
    columns = [*(f"budget: {name}" for name in budgets), "its best design", "the best known differs in"]
    caption = f"Regret: {standing.name}"
    if all(row.fresh for row in rows):
        caption += ", on fresh seeds"
    elif result.aims.noisy:
        caption += ", on fresh seeds where a design has them"
    if len(beaten) > most:
        caption += f" (the {most} largest of {len(beaten)})"
    return Grid([*columns, f"regret in {heading(result.metrics[comparison.primary])}"], cells, caption)


def _race_sections(comparison: Comparison) -> list[Section]:
    if not comparison.race:
        return []
    marks = list(max((entrant.hypervolume for entrant in comparison.race), key=max))
    rows = [
        [
            e.strategy,
            "yes" if e.seeded else "no",
            *(f"{e.hypervolume[mark]:.1%}" if mark in e.hypervolume else "" for mark in marks),
            "{:.1%} to {:.1%}".format(*e.hypervolume_range),
            _distance(e.igd_plus),
            f"{e.on_front:g}",
        ]
        for e in comparison.race
    ]
    columns = ["strategy", "seeded", *(f"hypervolume (at {mark})" for mark in marks), "range", "IGD+", "on the front"]
    text = f"Medians over {len(comparison.result.record.race[0].runs)} seeds, by the number of evaluations spent."
    return [Section("Race of strategies", [text], [Grid(columns, rows)])]


def comparison_data(comparison: Comparison) -> dict[str, Any]:
    budgets = [name for name in comparison.result.objectives if name != comparison.primary]

    def regret(row: Regret) -> dict[str, Any]:
        return {
            "budget": {name: row.budget.metrics[name] for name in budgets},
            "design": row.heuristic.design,
            "best": row.best.design,
            "regret": row.gap.mean,
            "half_width": row.gap.half_width,
            "fresh": row.fresh,
        }

    methods = {
        name: {
            "evaluations": s.designs, "evaluated": len(s.trials), "capped": s.capped, "on_front": s.on_front,
            "share_on_front": s.on_front / max(s.designs, 1), "hypervolume": s.hypervolume, "igd_plus": s.igd_plus,
            "regret": list(map(regret, s.regrets)),
        }
        for name, s in comparison.standings.items()
    }  # fmt: skip
    return {
        "regret_in": comparison.primary,
        "methods": methods,
        "verdicts": verdicts_data(comparison.verdicts),
        "ordering_agrees": followed_ordering_agrees(comparison.result),
        "orderings": {name: asdict(each) for name, each in agreements(comparison.result).items()},
        "race": [asdict(entrant) for entrant in comparison.race],
    }


def verdicts_data(verdicts: Mapping[str, Verdict]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for name, verdict in verdicts.items():
        data[name] = {"verdict": verdict.verdict, "missing": verdict.missing}
        if duel := verdict.duel:
            data[name] |= {"gap": duel.gap, "half_width": duel.estimate.half_width}
            data[name] |= {"trial": duel.own.number, "design": duel.own.design}
            data[name] |= {"rival_trial": duel.rival.number, "rival_design": duel.rival.design}
    return data


def _differing(design: Design, other: Design) -> Design:
    same = dict(set(design_key(design)) & set(design_key(other)))
    return {name: value for name, value in design.items() if name not in same}
