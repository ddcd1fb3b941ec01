"""The runs in which networks steer, each estimate arriving with its own period and delay."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dse.core.arrays import Floats, Ints
from dse.evaluators.closed_loop.deviation import safety_metrics
from dse.evaluators.closed_loop.runs import Estimator, kept_paths, run_loop
from dse.evaluators.closed_loop.scenario import STEP_S, Scenario, Timing
from dse.evaluators.closed_loop.simulator import Simulator
from dse.evaluators.closed_loop.track import Track
from dse.evaluators.perception.inference import AnyNetwork, Networks, open_networks


def drive(
    scenario: Scenario,
    fields: dict[str, Any],
    ideal: Floats,
    networks: Sequence[AnyNetwork],
    timings: Sequence[Timing | Mapping[str, float]],
    seed: int,
) -> dict[str, Any]:
    """The run in which the networks estimate width, distance and heading from noisy scans."""
    poses, clearance = _run(scenario, fields, networks, timings, seed)
    metrics = safety_metrics(poses, ideal, clearance, scenario.controller.speed_m_s)
    return {**metrics, "evidence": {"paths": kept_paths(poses, clearance), "crashed": clearance[-1] <= 0}}


def drive_where_possible(
    scenario: Scenario,
    fields: dict[str, Any],
    ideal: dict[str, Any],
    networks: Sequence[AnyNetwork],
    timings: Sequence[Timing | Mapping[str, float]],
    seed: int,
) -> dict[str, float] | None:
    """The same, but only from the starts that the ideal car survives; None if there is none."""
    cars = np.flatnonzero(ideal["survives"])
    if not cars.size:
        return None
    poses, clearance = _run(scenario, fields, networks, timings, seed)
    return safety_metrics(
        poses[:, cars], ideal["positions"][:, cars], clearance[:, cars], scenario.controller.speed_m_s
    )


def _run(
    scenario: Scenario,
    fields: dict[str, Any],
    networks: Sequence[AnyNetwork],
    timings: Sequence[Timing | Mapping[str, float]],
    seed: int,
) -> tuple[Floats, Floats]:
    opened = open_networks(networks, scenario.lidar.beams)
    scenario = scenario.model_copy(update={"lidar": scenario.lidar.within(opened.reach_m)})
    estimator = _network_estimator(scenario, opened, list(map(Timing.model_validate, timings)))
    return run_loop(scenario, Track(**fields), seed, estimator)


def scans_used(timing: Timing, steps: int) -> tuple[Ints, Ints, Floats]:
    """For each step: the steps whose scans gave the newest estimates at its start and at its end, and the share of it
    for which the second has arrived.

    An estimator takes the newest scan at each multiple of its period. The car stands at its start beforehand, so
    the first scan serves until a later one arrives.
    """
    step_ms = STEP_S * 1000
    slack = 1e-9
    begins = np.arange(steps) * STEP_S * 1000

    def newest(times_ms: Floats) -> Ints:
        sample = np.floor((times_ms - timing.delay_ms) / timing.period_ms + slack).clip(min=0)
        return np.floor(sample * timing.period_ms / step_ms + slack).astype(np.int64)

    first, last = newest(begins), newest(begins + step_ms * (1 - 1e-6))
    arrival = np.ceil(last * step_ms / timing.period_ms - slack) * timing.period_ms + timing.delay_ms
    return first, last, np.where(last > first, (begins + step_ms - arrival) / step_ms, 0)


def _network_estimator(scenario: Scenario, opened: Networks, timings: Sequence[Timing]) -> Estimator:
    """An estimate that arrives within a step counts for the rest of it: the controller sees its mean over the step."""
    count = len(timings)
    steps = scenario.steps
    cars = len(scenario.starts.triples)
    first, last, share = map(np.column_stack, zip(*(scans_used(timing, steps) for timing in timings), strict=True))
    wanted = np.zeros((steps, count), bool)
    wanted[first, np.arange(count)] = wanted[last, np.arange(count)] = True
    scanning, blending = (set(np.nonzero(each)[0].tolist()) for each in (wanted, share))
    history = np.empty((steps, count, cars))
    flat = history.reshape(-1, cars)
    old_rows = first * count + np.arange(count)
    new_rows = last * count + np.arange(count)

    def estimate(step: int, simulator: Simulator) -> Floats:
        if step in scanning:
            opened.estimate(simulator.scans(), wanted[step], history[step])
        estimates: Floats = flat.take(old_rows[step], axis=0)
        if step in blending:
            estimates += share[step, :, None] * (flat.take(new_rows[step], axis=0) - estimates)
        return estimates

    return estimate
