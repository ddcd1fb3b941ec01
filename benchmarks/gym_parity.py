"""Whether our simulator and F1TENTH Gym agree: on states, scans, the ranking of designs, and TinyLidarNet's laps."""

import math
from pathlib import Path

import numpy as np
import torch
from scipy.stats import spearmanr

import dse
from benchmarks.harness import remark
from dse.evaluators.closed_loop.ideal import drive_ideal
from dse.evaluators.closed_loop.judging import laps_of
from dse.evaluators.closed_loop.pilot import Pilot
from dse.evaluators.closed_loop.scenario import COMMANDS, Scenario, Timing
from dse.evaluators.closed_loop.simulator import NumbaSimulator, open_simulator
from dse.evaluators.closed_loop.track import Track
from dse.evaluators.driving.with_networks import drive, run_networks
from dse.evaluators.perception.inference import open_networks
from dse.evaluators.perception.own_networks import FileSize, open_own
from tests.torch_module import torch_module

TIMINGS = [Timing()] * 3
NOISE_SEEDS = 4
# As its own benchmark wires them: every so many rays, cut at 10 m, and a speed from 0 to 1 for 1 to 8 m/s.
LIDAR_NETS = {"TLN_L_noquantized": 1, "TLN_M_noquantized": 2, "TLN_M_Dag_noquantized": 2}


def in_gym(scenario: Scenario, cell_m: float = 0.05) -> Scenario:
    return scenario.model_copy(update={"simulator": "gym", "gym_cell_m": cell_m})


def compare_states_and_scans(case: str, scenario: Scenario, fields: dict, designs: dict[str, list[bytes]]) -> None:
    track = Track(**fields)
    exact = scenario.model_copy(update={"lidar": scenario.lidar.perfect()})
    starts = track.starts(scenario)
    ours = NumbaSimulator(exact, track, starts, 0)
    gym = open_simulator(in_gym(exact), track, starts, 0)
    pilot = Pilot(scenario, track, starts)
    states = 0.0
    gaps = []
    for step in range(scenario.steps):
        command = pilot.command(track.truth(gym.poses()), gym)
        for simulator in (ours, gym):
            simulator.step(*command)
        error = ours.cars.states - [np.pad(env.sim.agents[0].state, (0, 2))[:7] for env in gym.envs]
        states = max(states, np.abs((error + math.pi) % (2 * math.pi) - math.pi).max())
        if step % 20 == 0:
            gaps.append(np.abs(ours.scans() - gym.scans()))
    remark(f"{case}: states differ by at most {states:.1e}; scans by a median of {np.median(gaps):.4f} m")

    scans = ours.scans()
    worst = 0.0
    for networks in designs.values():
        fast = np.empty((3, len(scans)))
        open_networks(networks, scenario.lidar.beams).estimate(scans, np.ones(3, bool), fast)
        reference = [torch_module(network)(torch.from_numpy(scans)[:, None])[:, 0].numpy() for network in networks]
        worst = max(worst, np.abs(fast - reference).max())
    remark(f"{case}: the fast pass differs from torch by at most {worst:.1e}")


def compare_rankings(case: str, scenario: Scenario, gym: Scenario, fields: dict, designs: dict, metric: str) -> None:
    """Over all designs, and over a chain of them in which each is worse than the last by more than the noise."""

    def scores(variant: Scenario, seeds: range) -> np.ndarray:
        ideal = drive_ideal(variant, fields)["run"]
        runs = [[drive(variant, fields, ideal, nets, TIMINGS, seed) for seed in seeds] for nets in designs.values()]
        return np.array([[run[metric] for run in design] for design in runs])

    ours, theirs = scores(scenario, range(NOISE_SEEDS)), scores(gym, range(1))[:, 0]
    means, spreads = ours.mean(axis=1), ours.std(axis=1, ddof=1)
    apart = []
    for design in means.argsort():
        if not apart or means[design] - means[apart[-1]] > 2 * math.hypot(spreads[design], spreads[apart[-1]]):
            apart.append(design)
    remark(
        f"{case}: {metric} has Spearman's rho {spearmanr(means, theirs)[0]:.3f} over {len(designs)} designs, and "
        f"{spearmanr(means[apart], theirs[apart])[0]:.3f} over the {len(apart)} that differ by more than the noise"
    )


def compare_lidar_nets(case: str, scenario: Scenario, fields: dict, folder: Path) -> None:
    """One lap from each start, at 40 scans a second."""
    track = Track(**fields)
    ideal_steps = len(drive_ideal(scenario, fields)["run"]["positions"]) - 1
    for name, every in LIDAR_NETS.items():
        size = FileSize(network=f"{name}.tflite", every=every, clip_m=10, output_scale=(1, 7), output_offset=(0, 1))
        try:
            network = open_own(folder, size, len(COMMANDS), scenario.lidar.beams).file
        except dse.InputError as error:
            remark(f"{name} is left out: {error}")
            continue
        told = []
        for variant in (scenario, in_gym(scenario)):
            run = run_networks(variant, track, ideal_steps, [network], [Timing(period_ms=25)], 0, [COMMANDS])
            finish_s = laps_of(variant, track, run).finish_s
            times = finish_s[np.isfinite(finish_s)]
            told.append(f"{len(times)} of {len(finish_s)} laps" + (f" in {times.mean():.2f} s" if len(times) else ""))
        remark(f"{case}, {name}: ours completes {told[0]}, and Gym {told[1]}")
