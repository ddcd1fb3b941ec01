"""The first screen: the recommended design, why, its margins, how sure that is, and what it gains."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dse.analysis.decision import Gain, Margin, Recommendation, gains, margins
from dse.analysis.deployment import Deployment, best_deployment
from dse.analysis.findings import Findings
from dse.core.drawing import heading
from dse.core.intervals import Estimate
from dse.core.metric import Metric
from dse.core.section import Grid, Section
from dse.core.space import design_key
from dse.core.trial import Trial, describe
from dse.reporting.overview import (
    convergence,
    format_metric,
    format_value,
    noise,
    nothing_feasible,
    seeds_text,
    trial_grid,
    unfinished,
    unproven_section,
)
from dse.study.definition import Pick


@dataclass(frozen=True)
class Answer:
    recommendation: Recommendation
    warning: str
    """That the study is unfinished, or its files are in doubt; else empty."""

    why: list[str]
    margins: list[Margin] = field(default_factory=list)
    tables: list[Grid] = field(default_factory=list)
    findings: dict[str, str] = field(default_factory=dict)
    deployment: Deployment | None = None

    @property
    def trial(self) -> Trial | None:
        return self.recommendation.trial

    @property
    def title(self) -> str:
        return f"Recommended: trial {self.trial.number}" if self.trial else "No design can be recommended"

    @property
    def section(self) -> Section:
        text = [self.warning] if self.warning else []
        if self.trial:
            text.append(describe(self.trial.design))
        text += self.why
        text += [f"{question}: {finding}" for question, finding in self.findings.items()]
        return Section(self.title, text, self.tables)


def answer(result: Findings, rule: Pick) -> Answer:
    recommendation = Recommendation(result, rule)
    trial = recommendation.trial
    limits = [*result.limits.items(), *rule.limits.items()]
    unproven = unproven_section(result, rule)
    if trial is None and unproven:
        return Answer(recommendation, unfinished(result), list(unproven.text), tables=list(unproven.tables))
    if trial is None:
        why, tables = _why_none(result, rule, [name for name, _ in limits])
        return Answer(recommendation, unfinished(result), [why], tables=tables)
    left = margins(trial, limits)
    deployment = None
    if selections := result.selections.get(design_key(trial.design)):
        deployment = best_deployment(result, trial, selections)
    tables = [_objectives_grid(result, recommendation.ranking.front, trial, deployment)]
    if left:
        tables.append(_margins_grid(result, left))
    if len(recommendation.certainty.tied) > 1:
        tied = trial_grid(result, recommendation.certainty.tied, list(result.objectives))
        tables.append(replace(tied, caption="Still tied"))
    findings = {"How sure": " ".join(filter(None, [*_certainty(result, recommendation, rule), convergence(result)]))}
    if unproven:
        findings[unproven.title] = " ".join(unproven.text)
    if deployment and deployment.chosen_from > 1:
        findings["The files to deploy"] = (
            f"dse emit writes the best of {deployment.chosen_from} seeds' files, chosen in other scenarios. Their "
            "figures are their own, in this study's scenario. The design's are what to expect of a new seed."
        )
    findings["Against the rules of thumb"] = _against(result, trial, gains(result, trial))
    findings["Basis of the figures"] = _basis(result, [*result.objectives, *(name for name, _ in limits)])
    why = _why(result, rule, len(recommendation.ranking.front))
    warning = f"{unfinished(result)} {deployment.warning if deployment else ''}".strip()
    return Answer(recommendation, warning, [why], left, tables, findings, deployment)


def _why_none(result: Findings, rule: Pick, limited: Sequence[str]) -> tuple[str, list[Grid]]:
    if result.best_known:
        asked = " and ".join(f"{name} {limit}" for name, limit in rule.limits.items())
        return f"None of the feasible designs has {asked} on every seed.", []
    if not (misses := result.nearest_misses):
        return nothing_feasible(result), []
    names = list(dict.fromkeys([*result.objectives, *limited]))
    nearest = trial_grid(result, misses, names, states=True)
    return nothing_feasible(result), [replace(nearest, caption="The nearest misses")]


def _why(result: Findings, rule: Pick, front: int) -> str:
    tried = len(result.candidates)
    among = f"of {tried:,} designs tried" if tried > 1 else ""
    within = " and ".join(f"{name} {limit}" for name, limit in rule.limits.items())
    given = f", among those with {within}" if within else ""
    if tried == 1:
        return "It is the only design tried, and it meets the limits."
    if len(result.objectives) == 1:
        return f"It has the best {next(iter(result.objectives))} {among}{given}."
    if front == 1 and not within:
        return f"It is at least as good in every objective as every other feasible one {among}."
    scale = f"with each objective scaled to its range on the front, which holds {front:,} {among}"
    if rule.weights:
        weights = ", ".join(f"{name} {weight:g}" for name, weight in rule.weights.items())
        return f"It has the best weighted sum ({weights}){given}, {scale}."
    return f"It is the knee{given}: the design nearest to the best in every objective, {scale}."


def _objectives_grid(result: Findings, front: Sequence[Trial], trial: Trial, deployment: Deployment | None) -> Grid:
    own = {"this design": [format_metric(result, trial, name, chosen=True) for name in result.objectives]}
    if deployment and deployment.chosen_from > 1:
        own = {
            f"this design (over {seeds_text(trial)} seeds)": own["this design"],
            "the files to deploy (one seed's)": [f"{deployment.metrics[name]:.5g}" for name in result.objectives],
        }
    rows = []
    for (name, sense), *cells in zip(result.objectives.items(), *own.values(), strict=True):
        values = [each.metrics[name] for each in front]
        least, most = _short(min(values)), _short(max(values))
        span = least if least == most else f"{least} to {most}"
        rows.append([heading(result.metrics[name]), f"{sense}imise", *cells, span])
    return Grid(["objective", "aim", *own, "the front"], rows)


def _short(value: float) -> str:
    return f"{value:,.0f}" if 1e3 < abs(value) < 1e9 else f"{value:.4g}"


def _margins_grid(result: Findings, found: Sequence[Margin]) -> Grid:
    rows = [[heading(result.metrics[m.metric]), str(m.limit), format_value(m.worst), _room(m)] for m in found]
    return Grid(["limit on", "must be", "at worst", "margin"], rows)


def _room(margin: Margin) -> str:
    bound = abs(margin.bound)
    if not margin.left:
        return "at the limit" if bound else "met"
    if not bound:
        return f"{margin.left:.4g}"
    return f"{margin.left:.4g} ({margin.left / bound:.0%})"


def _certainty(result: Findings, recommendation: Recommendation, rule: Pick) -> list[str]:
    trial = recommendation.trial
    assert trial
    sentences = [_decision(result, recommendation, rule), noise(result, [trial])]
    chance = result.front_probabilities.get(trial.number)
    if chance is not None:
        sentences.append(f"It is on the front with a probability of {chance:.0%}.")
    for metric in result.metrics.values():
        if metric.name in trial.unproven:
            sentences.append(f"Its {metric.name} is unproven.")
        elif trial.metrics.get(metric.caveat, 0) > 0:
            sentences.append(f"Its {metric.name} is {metric.caveat}.")
    if failed := sum(each.state == "failed" for each in result.trials):
        sentences.append(f"{failed:,} design(s) failed to give a result, and may be better.")
    elif result.is_exhausted:
        sentences.append("Every design was evaluated.")
    return sentences


def _decision(result: Findings, recommendation: Recommendation, rule: Pick) -> str:
    certainty = recommendation.certainty
    can_add_seeds = bool(result.record.study.fresh_seeds)
    if not result.aims.noisy:
        return "Each design was evaluated once and is taken to be free of noise, so the figures have no intervals."
    if recommendation.decided:
        moved = f"each moved by {rule.tolerance:.0%} at most"
        return f"Decided, at 95%: the rule could choose it from the true means, {moved}."
    if certainty.decided:
        return "Not decided, since the run has not finished."
    if certainty.tied_probability is None:
        advice = "dse confirm, with the same rule, adds fresh seeds" if can_add_seeds else "Repeat the measurements"
        return f"Not decided: the contenders have too few seeds. {advice}."
    numbers = ", ".join(str(trial.number) for trial in certainty.tied[1:])
    text = f"Not decided: it is still tied with trial(s) {numbers}." if numbers else "Not decided."
    probability = min(certainty.tied_probability, 0.99)
    text += f" The true means would choose one of these designs with a probability of about {probability:.0%}."
    if recommendation.more_seeds:
        kind = "seeds" if result.record.study.repeatable else "rows"
        text += f" About {recommendation.more_seeds:,} more {kind} for each contender would settle it."
    return f"{text} dse confirm adds seeds." if can_add_seeds else text


def _against(result: Findings, trial: Trial, found: Sequence[Gain]) -> str:
    if not found:
        return "None has been evaluated; dse compare does that."
    metric = result.metrics[result.aims.primary]
    heuristics_by_verdict: dict[str, list[str]] = {}
    for gain in found:
        verdict = _verdict(gain, trial, metric)
        if gain.incomplete:
            verdict += ", though dse compare has more of its designs to evaluate"
        heuristics_by_verdict.setdefault(verdict, []).append(gain.heuristic)
    same_cost = " at no more cost" if len(result.objectives) > 1 else ""
    at_this_cost = [f"{', '.join(names).capitalize()}: {text}." for text, names in heuristics_by_verdict.items()]
    overall = "; ".join(f"{name} {each.verdict}" for name, each in result.verdicts.items())
    return f"Verdicts: {overall}. Against this design, in {metric.name}{same_cost}. {' '.join(at_this_cost)}"


def _verdict(gain: Gain, trial: Trial, metric: Metric) -> str:
    """How a heuristic's best design compares with `trial`."""
    if gain.rival is None or gain.gap is None:
        return "no feasible design at this cost"
    if design_key(gain.rival.design) == design_key(trial.design):
        return "the same design"
    if not gain.gap.mean:
        return "equal"
    size = Estimate(abs(gain.gap.mean), gain.gap.half_width)
    if size.sign:
        direction = "worse" if gain.gap.mean > 0 else "better"
    else:
        direction = "behind" if gain.gap.mean > 0 else "ahead"
    verdict = f"{direction} by {size} {metric.unit}".strip()
    if own := trial.metrics[metric.name]:
        verdict += f" ({size.mean / abs(own):.0%})"
    if not size.sign:
        verdict += ", within the noise"
    return verdict


def _basis(result: Findings, names: Sequence[str]) -> str:
    groups: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        groups.setdefault(result.metrics[name].basis or "not stated in the study", []).append(name)
    sentences = (f"{basis.capitalize()}: {', '.join(members)}." for basis, members in groups.items())
    return " ".join([*sentences, result.record.study.caution]).strip()
