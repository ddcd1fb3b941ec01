"""The runs in which networks steer, each answer arriving with its own period and delay."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dse.core.arrays import Floats, Ints
from dse.evaluators.closed_loop.ideal import Ideal
from dse.evaluators.closed_loop.judging import judge, kept_paths, time_allowed
from dse.evaluators.closed_loop.pilot import Command, Pilot, TargetSpeeds, function_of
from dse.evaluators.closed_loop.runs import Run, run_loop
from dse.evaluators.closed_loop.scenario import COMMANDS, COMPONENTS, STEP_S, Scenario, Timing
from dse.evaluators.closed_loop.simulator import Simulator
from dse.evaluators.closed_loop.track import Track
from dse.evaluators.perception.inference import AnyNetwork, Outputs, open_networks

_ONE_EACH = [[component] for component in COMPONENTS]


def drive(
    scenario: Scenario,
    fields: dict[str, Any],
    ideal: Ideal,
    networks: Sequence[AnyNetwork],
    timings: Sequence[Timing | Mapping[str, float]],
    seed: int,
    outputs: Sequence[Outputs] = _ONE_EACH,
) -> dict[str, Any]:
    """The run on noisy scans. A start from which even the ideal car crashes counts as a collision."""
    track = Track(**fields)
    run = run_networks(scenario, track, len(ideal["positions"]) - 1, networks, timings, seed, outputs)
    crashed = run.crashed | (ideal["clearance"][-1] <= 0)
    metrics = judge(scenario, track, run, ideal["positions"]) | {"collisions": float(crashed.sum())}
    return {**metrics, "evidence": {"paths": kept_paths(run), "crashed": run.crashed}}


def drive_where_possible(
    scenario: Scenario,
    fields: dict[str, Any],
    ideal: Ideal,
    networks: Sequence[AnyNetwork],
    timings: Sequence[Timing | Mapping[str, float]],
    seed: int,
    outputs: Sequence[Outputs] = _ONE_EACH,
) -> dict[str, Any] | None:
    """The same, but only from the starts that the ideal car survives; None if there is none."""
    cars = np.flatnonzero(ideal["clearance"][-1] > 0)
    if not cars.size:
        return None
    track = Track(**fields)
    run = run_networks(scenario, track, len(ideal["positions"]) - 1, networks, timings, seed, outputs)
    return judge(scenario, track, Run(run.poses[:, cars], run.clearance[:, cars]), ideal["positions"][:, cars])


def run_networks(
    scenario: Scenario,
    track: Track,
    ideal_steps: int,
    networks: Sequence[AnyNetwork],
    timings: Sequence[Timing | Mapping[str, float]],
    seed: int,
    outputs: Sequence[Outputs],
) -> Run:
    scenario = time_allowed(scenario, ideal_steps)
    starts = track.starts(scenario)
    driver = NetworkDriver(scenario, track, starts, networks, outputs, list(map(Timing.model_validate, timings)))
    seen = scenario.model_copy(update={"lidar": scenario.lidar.within(driver.reach_m)})
    return run_loop(seen, track, starts, seed, driver.command)


class NetworkDriver:
    """Estimates go to the controller, and a policy's commands straight to the car. An answer that arrives within a
    step counts for the rest of it: its mean over the step is used."""

    def __init__(
        self,
        scenario: Scenario,
        track: Track,
        starts: Floats,
        networks: Sequence[AnyNetwork],
        outputs: Sequence[Outputs],
        timings: Sequence[Timing],
    ) -> None:
        steps = scenario.steps
        self._networks = open_networks(networks, scenario.lidar.beams)
        names = [name for each in outputs for name in each]
        is_policy = names[0] in COMMANDS
        self._pilot = None if is_policy else Pilot(scenario, track, starts)
        self._target_speeds = TargetSpeeds(scenario, track, starts) if names == ["steering"] else None
        reads_scans = not is_policy and "scans" in function_of(scenario.controller).arguments
        self.reach_m = np.inf if reads_scans else self._networks.reach_m

        first, last, share = map(np.column_stack, zip(*(scans_used(timing, steps) for timing in timings), strict=True))
        self._wanted = np.zeros((steps, len(networks)), bool)
        self._wanted[first, np.arange(len(networks))] = self._wanted[last, np.arange(len(networks))] = True
        self._scanning, self._blending = (set(np.nonzero(each)[0].tolist()) for each in (self._wanted, share))

        # A row for each component or command. One that no network gives is never read, and repeats the first.
        rows = np.array([names.index(name) if name in names else 0 for name in (COMMANDS if is_policy else COMPONENTS)])
        sources = np.repeat(np.arange(len(networks)), list(map(len, outputs)))[rows]
        self._history = np.empty((steps, len(names), len(starts)))
        self._flat_history = self._history.reshape(-1, len(starts))
        self._old_rows, self._new_rows = (scans[:, sources] * len(names) + rows for scans in (first, last))
        self._shares = share[:, sources, None]

    def command(self, step: int, simulator: Simulator) -> Command:
        if step in self._scanning:
            self._networks.estimate(simulator.scans(), self._wanted[step], self._history[step])
        answers: Floats = self._flat_history.take(self._old_rows[step], axis=0)
        if step in self._blending:
            answers += self._shares[step] * (self._flat_history.take(self._new_rows[step], axis=0) - answers)
        if self._pilot:
            return self._pilot.command(answers, simulator)
        return answers[0], self._target_speeds.at(simulator) if self._target_speeds else answers[1]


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
