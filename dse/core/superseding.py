"""The rule by which a longer measurement settles what a design's first one on the same seed left unproven."""

from collections.abc import Mapping
from dataclasses import replace

from dse.core.observation import Judge, Observation, Proposal, worst_of
from dse.core.unproven import Unproven, joined


def with_longer(judge: Judge, proposal: Proposal, longer: Mapping[int, Observation]) -> Proposal:
    """`longer` is by seed."""
    latest = dict(proposal.latest)
    for seed, first in proposal.latest.items():
        if seed in longer and not first.failure:
            latest[seed] = _superseded(judge, first, longer[seed])
    return proposal._replace(latest=latest)


def _superseded(judge: Judge, first: Observation, longer: Observation) -> Observation:
    """A worst case or a broken limit counts from either. Means stay the first's, since seeds may share the longer."""
    metrics = dict(first.metrics)
    if breach := judge.breach(longer.metrics):
        metrics[breach.metric] = longer.metrics[breach.metric]
    for name, how in judge.worst_of.items():
        if name in first.metrics and name in longer.metrics:
            metrics[name] = worst_of([first.metrics[name], longer.metrics[name]], how)

    unproven = dict(longer.unproven)
    for name, refusal in first.unproven.items():
        outcome = _outcome(name, refusal, longer)
        if isinstance(outcome, Unproven):
            unproven[name] = outcome
        else:
            metrics[name] = outcome
    proven = {name: value for name, value in metrics.items() if name not in unproven}
    return first._replace(metrics=proven, unproven=unproven)


def _outcome(name: str, refusal: Unproven, longer: Observation) -> float | Unproven:
    if longer.failure:
        failure = longer.failure.partition("\n")[0]
        return Unproven(f"its longer measurement failed: {failure}", refusal.at_least)
    if name in longer.unproven:
        again = longer.unproven[name]
        return replace(again, at_least=joined([refusal, again]).at_least)
    if name not in longer.metrics or refusal.samples is None:  # only a lack of samples is mended by more
        return refusal
    value = longer.metrics[name]
    if refusal.at_least is not None and refusal.at_least > value:
        reason = f"its longer measurement gave {value:.6g}, but {refusal.at_least:.6g} has been seen"
        return Unproven(reason, refusal.at_least)
    return value
