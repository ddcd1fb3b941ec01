"""The entry point of the problem `f1tenth_sizing`."""

from functools import partial

from dse.core.problem import Problem
from dse.evaluators.driving.sensitivity import injected_ordering, orderings, relative_errors
from dse.evaluators.driving.stages import DRIVING_ASSUMPTIONS, DrivingStages
from dse.evaluators.driving.trajectories import trajectory_evidence
from dse.search_spaces.f1tenth_sizing.sections import sections
from dse.study.definition import Study


def build(study: Study) -> Problem:
    driving = DrivingStages(study)
    sizes = {network: {"ordered": names} for network, names in driving.sizes.items()}
    others = {
        name: driving.candidates.directed(name, spec) for name, spec in study.parameters.items() if name not in sizes
    }
    return Problem(
        stages=driving.drive,
        parameters=sizes | others,
        merged=True,
        metrics=driving.metrics,
        known=driving.candidates.known,
        preflight=driving.preflight,
        sensitivity=lambda *given: [*orderings(driving, *given), *injected_ordering(driving, *given)],
        errors=None if driving.candidates.is_policy else partial(relative_errors, driving),
        report=partial(sections, driving),
        evidence=partial(trajectory_evidence, driving),
        assumptions=DRIVING_ASSUMPTIONS,
        files=driving.network_files,
        selection=lambda design, seed: driving.drive_elsewhere(
            driving.networks(design, seed), driving.timings(design), seed, design
        ),
        identity=driving.identity,
        imported=driving.imported,
    )
