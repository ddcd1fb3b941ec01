"""The entry point of the problem `plant_sizing`."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from dse.analysis.linearised import singular_value_shifts
from dse.core.errors import InputError, suggest
from dse.core.metric import Metric
from dse.core.ordering import Ordering
from dse.core.parameters import Design, parse_parameter
from dse.core.problem import Compute, Problem
from dse.core.schema import parse
from dse.core.stages import Call, Stage
from dse.evaluators.plant.linear import LinearLoop, evaluate_linear
from dse.evaluators.plant.nonlinear import NonlinearLoop, evaluate_nonlinear
from dse.search_spaces.plant_sizing.catalogue import Candidate, read_catalogue
from dse.search_spaces.plant_sizing.settings import Settings, closed_loop
from dse.study.definition import Study

_DIAMETER = Metric(
    "diameter", "", "modelled", "the widest side of the reachable set's bounding box at any step.", combine="max"
)
_DEVIATION_BOUND = Metric(
    "deviation_bound",
    "",
    "modelled",
    "the furthest that any state can get from the ideal trajectory, for all errors within their ranges.",
    combine="max",
)
_DEVIATIONS = (
    Metric(
        "deviation",
        "",
        "simulated",
        "the largest distance from the ideal trajectory under constant or replayed errors.",
        combine="max",
    ),
    Metric("avg_deviation", "", "simulated", "that distance, averaged over steps and runs."),
)


def build(study: Study) -> Problem:
    settings = parse(Settings, study.settings, "settings")
    loop, digests = closed_loop(settings, study.folder)
    catalogue = _shortlisted(read_catalogue(study.folder / settings.catalogue, settings.cost, settings.names), study)
    if any(candidate.latency_ms for options in catalogue.values() for candidate in options.values()):
        if not settings.step_s:
            raise InputError("settings.step_s: the catalogue has latencies, so the length of a step is needed")
        if isinstance(loop, LinearLoop) and settings.k is None:
            raise InputError("the catalogue has latencies, which act through a controller; give b and k")
    # The loop and the catalogue are part of the study's identity, so results need no hash of them.
    candidates = [list(options.values()) for options in catalogue.values()]
    evaluate = partial(_evaluate, loop, candidates, settings.step_s or 1)
    if isinstance(loop, LinearLoop):
        stage = Stage(evaluate, "never", in_driver=True, label="reach", identity="reach")
    else:
        stage = Stage(evaluate, "study", label="simulate", identity="simulate")

    def chosen(design: Design) -> list[Candidate]:
        return [options[str(design[state])] for state, options in catalogue.items()]

    def stages(design: Design, seed: int) -> Call:
        return stage([list(options).index(str(design[state])) for state, options in catalogue.items()])

    cost = Metric(settings.cost, description="the sum of the chosen networks' costs, as in the catalogue.")
    metrics = (
        [cost, _DIAMETER, _DEVIATION_BOUND, *_DEVIATIONS] if isinstance(loop, LinearLoop) else [cost, *_DEVIATIONS]
    )
    return Problem(
        stages,
        parameters={state: {"ordered": list(options)} for state, options in catalogue.items()},
        merged=True,
        metrics=metrics,
        known=lambda design: {settings.cost: round(math.fsum(candidate.cost for candidate in chosen(design)), 9)},
        sensitivity=partial(_linearised, loop, catalogue),
        errors=lambda *_: {state: _relative_errors(options) for state, options in catalogue.items()},
        assumptions={
            "Plant": "The study's own equations, with each estimate's error as in its catalogue entry and its "
            "latency rounded up to whole steps. The catalogue's errors and costs are taken as given. Recorded "
            "residuals are replayed whatever the state, and their extremes count as bounds."
        },
        identity={
            "the plant's code": digests,
            "the catalogue": [[(c.cost, c.error.bound, c.latency_ms) for c in listed] for listed in candidates],
            "a bias or a recording in the catalogue": [
                [state, index, candidate.error.bias, candidate.error.recording]
                for state, listed in enumerate(candidates)
                for index, candidate in enumerate(listed)
                if candidate.error.bias or candidate.error.recording is not None
            ],
        },
    )


def _evaluate(
    loop: LinearLoop | NonlinearLoop, candidates: list[list[Candidate]], step_s: float, indices: list[int]
) -> dict[str, float]:
    chosen = [listed[index] for listed, index in zip(candidates, indices, strict=True)]
    errors = [candidate.error for candidate in chosen]
    delays = [math.ceil(candidate.latency_ms / 1000 / step_s - 1e-9) for candidate in chosen]
    if isinstance(loop, LinearLoop):
        return evaluate_linear(loop, errors, delays)
    return evaluate_nonlinear(loop, errors, delays)


def _shortlisted(catalogue: dict[str, dict[str, Candidate]], study: Study) -> dict[str, dict[str, Candidate]]:
    """A study's own [parameters] pick from a state's candidates."""
    for state, spec in study.parameters.items():
        if state not in catalogue:
            raise InputError(f"parameters: unknown state {state!r}; {suggest(state, catalogue)}")
        parameter = parse_parameter(state, spec)
        names = [str(value) for value in parameter.values]
        if parameter.when or not names:
            raise InputError(f"parameters.{state}: should be a list of names from the catalogue, with no condition")
        for name in names:
            if name not in catalogue[state]:
                raise InputError(f"parameters.{state}: {name!r} is not a candidate; {suggest(name, catalogue[state])}")
        catalogue[state] = {name: candidate for name, candidate in catalogue[state].items() if name in names}
    return catalogue


def _error_range(options: dict[str, Candidate]) -> float:
    return max(candidate.error.rms for candidate in options.values()) or 1.0


def _relative_errors(options: dict[str, Candidate]) -> list[float]:
    return [candidate.error.rms / _error_range(options) for candidate in options.values()]


def _linearised(
    loop: LinearLoop | NonlinearLoop, catalogue: dict[str, dict[str, Candidate]], _: Compute, seeds: Sequence[int]
) -> list[Ordering]:
    ranges = np.array([_error_range(options) for options in catalogue.values()])
    scores = singular_value_shifts(loop.closed_loop, loop.feedback, ranges)
    method = (
        "The change in the closed loop's largest singular value for a relative error in one state's estimate, with "
        "each state scaled by its error range: the largest RMS error among its candidates."
    )
    return [Ordering("linearised", "modelled", method, {s: [float(v)] for s, v in zip(catalogue, scores, strict=True)})]
