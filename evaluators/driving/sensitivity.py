"""Which estimate matters most: by the linearised loop, and by disturbing each one in simulation."""

from collections.abc import Sequence

import numpy as np

from dse.analysis.linearised import singular_value_shifts
from dse.core.arrays import Floats
from dse.core.ordering import Ordering
from dse.core.parameters import Design
from dse.core.problem import Compute
from dse.core.stages import Call, Stage
from dse.evaluators.closed_loop.scenario import COMPONENTS, UNITS
from dse.evaluators.driving.stages import DrivingStages

_LINEARISE = Stage("dse.evaluators.closed_loop.linearisation:linearise")


def orderings(driving: DrivingStages, compute: Compute, seeds: Sequence[int]) -> list[Ordering]:
    """None for a single network. The linearised ones are for the paper's three, with a controller that we can
    differentiate."""
    outputs = driving.candidates.outputs
    if len(outputs) == 1:
        return []
    smallest = [[driving.train(name, driving.sizes[name][0], seed)["mse"] for name in outputs] for seed in seeds]
    ranges = np.zeros((len(seeds), len(COMPONENTS)))
    for row, networks in zip(ranges, compute(smallest), strict=True):
        for errors in networks:
            row[list(map(COMPONENTS.index, errors))] = np.sqrt(list(errors.values()))

    def off_by_its_range(name: str, row: Floats) -> list[Call]:
        biases = [np.diag(row)[COMPONENTS.index(output)] for output in outputs[name]]
        return [driving.drive_biased((sign * bias).tolist())["avg_deviation_m"] for bias in biases for sign in (1, -1)]

    biased = compute({name: [off_by_its_range(name, row) for row in ranges] for name in outputs})
    measured = Ordering(
        "measured",
        "simulated",
        "The average deviation in metres when one estimate is off by its error range, in either direction.",
        {name: np.mean(runs, axis=1).tolist() for name, runs in biased.items()},
    )
    scenario = driving.scenarios[0]
    if not driving.candidates.is_the_papers or scenario.controller.function not in ("pure_pursuit", "stanley"):
        return [measured]
    return [*_linearised(compute(_LINEARISE(scenario.vehicle, scenario.controller)), ranges), measured]


def _linearised(loop: dict[str, Floats], ranges: Floats) -> list[Ordering]:
    """`ranges` is [seed, component]."""
    scaling = ", ".join(f"{c} {r:.3g} {UNITS[c]}" for c, r in zip(COMPONENTS, ranges.mean(0), strict=True))
    return [
        Ordering(
            "linearised",
            "modelled",
            "The change in the closed loop's largest singular value for a relative error in one estimate, with each "
            f"component scaled by its error range: the held-out RMS error of its smallest network ({scaling}).",
            _by_name(COMPONENTS, np.array([singular_value_shifts(**loop, scales=row) for row in ranges])),
        ),
        Ordering(
            "unscaled",
            "modelled",
            "The same in metres and radians, which shows how far the ordering depends on units.",
            _by_name(COMPONENTS, singular_value_shifts(**loop)[None]),
        ),
    ]


def injected_ordering(driving: DrivingStages, compute: Compute, seeds: Sequence[int]) -> list[Ordering]:
    """By the networks' real errors, which last while the car stays where it is, and of which width's and distance's
    partly cancel. So each is changed among the others: once with those small and once with them large, which
    averages such interactions out. Empty unless there are several networks, and each has a next size."""
    names = list(driving.sizes)
    steps = min(map(len, driving.sizes.values())) - 1
    small = {name: sizes[0] for name, sizes in driving.sizes.items()}
    large = {name: sizes[steps] for name, sizes in driving.sizes.items()}
    size_kb = driving.candidates.size_kb
    added_kb = np.array([size_kb(large[name], name) - size_kb(small[name], name) for name in names])
    if len(names) == 1 or not added_kb.all():
        return []

    def before_and_after(name: str, others: Design, seed: int) -> list[Call]:
        designs = [others | {name: sizes[name]} for sizes in (small, large)]
        return [driving.drive(design, seed)["avg_deviation_m"] for design in designs]

    runs = [[[before_and_after(n, others, seed) for others in (small, large)] for n in names] for seed in seeds]
    deviations_mm = 1000 * np.mean(compute(runs), axis=2)  # [seed, network, before or after]
    gains = (deviations_mm[..., 0] - deviations_mm[..., 1]) / added_kb
    method = (
        f"The deviation in millimetres that each added kilobyte saves over the first {steps} step(s) up in size, with "
        "the trained networks' own errors in all estimates."
    )
    return [Ordering("injected", "simulated", method, _by_name(names, gains))]


def relative_errors(driving: DrivingStages, compute: Compute, seeds: Sequence[int]) -> dict[str, list[float]]:
    """Each size's held-out RMS error, in units of its outputs' error ranges."""
    errors = {}
    for name, sizes in driving.sizes.items():
        found = compute([[driving.train(name, size, seed)["mse"] for seed in seeds] for size in sizes])
        mse = np.mean([[list(each.values()) for each in size] for size in found], axis=1)  # [size, output]
        errors[name] = np.sqrt(np.mean(mse / mse[0], axis=1)).tolist()
    return errors


def _by_name(names: Sequence[str], scores: Floats) -> dict[str, list[float]]:
    return dict(zip(names, scores.T.tolist(), strict=True))
