"""The entry point of the problem `codesign`."""

from dataclasses import replace
from functools import partial

from dse.core.metric import Metric
from dse.core.parameters import Design
from dse.core.problem import Problem
from dse.core.schema import parse
from dse.core.space import Space
from dse.evaluators.driving.sensitivity import orderings
from dse.evaluators.gpu.platform import DEADLINE_USE, response_metric
from dse.evaluators.gpu.sections import layout_evidence
from dse.evaluators.timing.deadlines import Figure
from dse.search_spaces.codesign.axes import one_after_another, usual_design
from dse.search_spaces.codesign.sections import BASELINE, sections
from dse.search_spaces.codesign.system import Computer, Settings
from dse.study.definition import Study

METRICS = (
    Metric("power_w", "W", "modelled", "energy in each second: the GPU with its idle power, the core and the replica."),
    Metric("errors_per_frame", "", "simulated", "the detector's false plus missed objects, with faults, in one image."),
    Metric("memory_kb", "kB", "modelled", "the CPU's kernels as measured, and the weights on the GPU as counted."),
    DEADLINE_USE,
    replace(
        DEADLINE_USE, name="gpu_deadline_use", description="deadline_use on the GPU alone, known before anything runs."
    ),
)
_REPEATABLE = ("errors_per_frame", "memory_kb", "gpu_deadline_use")  # the rest follow from the CPU's measured times


def open_system(study: Study) -> Computer:
    return Computer(parse(Settings, study.settings, "settings"), study)


def build(study: Study) -> Problem:
    computer = open_system(study)
    driving = computer.driving
    specs = computer.parameters_within(study.parameters)
    space = Space(specs)

    def known(design: Design) -> dict[str, Figure]:
        return {"gpu_deadline_use": computer.deadline_use(design, computer.responses(design))}

    responses = map(response_metric, computer.splits.names)
    metrics = [*(metric for metric in driving.metrics if metric.name != "memory_kb"), *METRICS, *responses]
    return Problem(
        computer.stages,
        parameters=specs,
        merged=True,
        valid=computer.valid,
        metrics=[replace(metric, volatile=metric.name not in _REPEATABLE) for metric in metrics],
        known=known,
        limits={"gpu_deadline_use": {"max": 1}, "deadline_use": {"max": 1}},
        starts=[usual_design(space)],
        held_out=True,
        preflight=driving.preflight,
        sensitivity=partial(orderings, driving),
        baselines=lambda _, __, evaluate: {BASELINE: one_after_another(space, study.objectives, evaluate)},
        report=partial(sections, computer),
        evidence=partial(layout_evidence, computer),
        caution=computer.bench.caution,
        assumptions={**computer.assumptions, **computer.bench.assumptions},
        files=computer.files,
        selection=computer.drive_elsewhere,
        longer=computer.stages,
        identity=computer.identity,
        imported=computer.imported,
    )
