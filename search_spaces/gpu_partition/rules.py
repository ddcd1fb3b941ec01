"""How much each estimator's delay matters, and the splits of three rules of thumb."""

from collections.abc import Sequence

import numpy as np

from dse.core.ordering import Ordering
from dse.core.parameters import Design
from dse.core.problem import Compute
from dse.core.space import Space
from dse.evaluators.closed_loop.scenario import COMPONENTS
from dse.evaluators.gpu.device import Share
from dse.evaluators.gpu.platform import Platform
from dse.evaluators.timing.deadlines import least


def delay_ordering(platform: Platform, space: Space, compute: Compute, seeds: Sequence[int]) -> list[Ordering]:
    design = _middle(space)
    late_ms = platform.settings.estimator_deadline_ms
    driving = platform.driving
    on_time = dict.fromkeys(COMPONENTS, 0.0)
    cases = [platform.timings(on_time), *(platform.timings({**on_time, c: late_ms}) for c in COMPONENTS)]
    runs = [
        [driving.drive_with(driving.networks(design, s), timings, s)["avg_deviation_m"] for s in seeds]
        for timings in cases
    ]
    prompt, *late = np.array(compute(runs))
    method = f"The change in average deviation, in metres, when one estimate alone arrives {late_ms:g} ms late."
    scores = {f"{c}_place": np.abs(row - prompt).tolist() for c, row in zip(COMPONENTS, late, strict=True)}
    return [
        Ordering("delay", "simulated", method, {name: row for name, row in scores.items() if name in space.parameters})
    ]


def fixed_rules(platform: Platform, space: Space) -> dict[str, Design]:
    tenants = [platform.tenant(name, _middle(space)) for name in platform.splits.names]
    work = {tenant.name: tenant.workload.multiply_adds / tenant.period_ms for tenant in tenants}
    rules = {"equal split": dict.fromkeys(work, 1.0), "split by work": work}
    return {name: _design(platform, space, weights) for name, weights in rules.items()}


def all_rules(platform: Platform, space: Space, compute: Compute, seeds: Sequence[int]) -> dict[str, Design]:
    """By sensitivity, each other tenant gets the least share that meets its deadline, and the estimators the rest."""
    scores = delay_ordering(platform, space, compute, seeds)[0].scores
    weights = dict.fromkeys(platform.others, 0.0)
    weights |= {c: scores[f"{c}_place"].mean + 1e-12 if f"{c}_place" in scores else 1e-12 for c in COMPONENTS}
    return {**fixed_rules(platform, space), "split by sensitivity": _design(platform, space, weights, by_deadline=True)}


def _middle(space: Space) -> Design:
    """Each estimator's middle size, or the lower of two, and the first value of everything else."""
    return space.build(lambda parameter: parameter.from_unit(0.499 if parameter.name in COMPONENTS else 0.0))


def _design(platform: Platform, space: Space, weights: dict[str, float], by_deadline: bool = False) -> Design:
    base = _middle(space)

    def enough(share: Share, names: list[str]) -> bool:
        alone = platform.partitions(base, [(share, names)])
        if not platform.gpu.holds(alone):
            return False
        return not by_deadline or least(platform.deadline_use(base, platform.gpu.respond(alone))) <= 1

    groups = platform.splits.proportional(str(base.get("kind", platform.nominal.kinds[0])), weights, enough)
    return Space(platform.parameters()).changed(base, platform.splits.spell(groups))  # the study may allow less
