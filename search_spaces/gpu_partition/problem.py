"""The entry point of the problem `gpu_partition`."""

from collections.abc import Callable
from functools import partial

from dse.core.metric import Metric
from dse.core.parameters import Design
from dse.core.problem import Problem
from dse.core.schema import parse
from dse.core.space import Space
from dse.core.stages import Call
from dse.evaluators.closed_loop.scenario import COMPONENTS
from dse.evaluators.gpu.platform import DEADLINE_USE, Platform, response_metric
from dse.evaluators.gpu.sections import layout_evidence
from dse.evaluators.gpu.settings import GpuSettings
from dse.evaluators.timing.deadlines import Figure, resting_on
from dse.search_spaces.gpu_partition.rules import all_rules, delay_ordering, fixed_rules
from dse.search_spaces.gpu_partition.sections import sections
from dse.study.definition import Study


def open_platform(study: Study) -> Platform:
    return Platform(parse(GpuSettings, study.settings, "settings"), study, dict.fromkeys(COMPONENTS, ("c",)))


def build(study: Study) -> Problem:
    platform = open_platform(study)
    driving = platform.driving
    specs = platform.parameters_within(study.parameters)
    space = Space(specs)

    def known(design: Design) -> dict[str, Figure]:
        responses = platform.responses(design)
        return {
            **driving.candidates.known(design),
            "power_w": round(platform.power_w(design), 3),
            "deadline_use": platform.deadline_use(design, responses),
            **{f"{name}_response_ms": resting_on(round(r.total_ms, 3), [r.unproven]) for name, r in responses.items()},
        }

    def drive_by(drive: Callable[..., Call], design: Design, seed: int) -> Call:
        timings = platform.timings({name: r.total_ms for name, r in platform.responses(design).items()})
        return drive(driving.networks(design, seed), timings, seed)

    return Problem(
        partial(drive_by, driving.drive_with),
        parameters=specs,
        merged=True,
        valid=platform.valid,
        metrics=[
            *driving.metrics,
            Metric("power_w", "W", "modelled", "the GPU's energy in each second, idle power included."),
            DEADLINE_USE,
            *map(response_metric, platform.splits.names),
        ],
        known=known,
        limits={"deadline_use": {"max": 1}},
        starts=list(fixed_rules(platform, space).values()),
        preflight=driving.preflight,
        sensitivity=partial(delay_ordering, platform, space),
        baselines=lambda compute, seeds, _: {n: [d] for n, d in all_rules(platform, space, compute, seeds).items()},
        report=partial(sections, platform, space),
        evidence=partial(layout_evidence, platform),
        assumptions=platform.assumptions,
        files=lambda design, seed: {**platform.deployment(design), **driving.network_files(design, seed)},
        selection=partial(drive_by, driving.drive_elsewhere),
        identity=platform.identity,
        imported=platform.imported,
    )
