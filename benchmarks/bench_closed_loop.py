"""Microseconds for each car and step, on one core, beside F1TENTH Gym with the same networks in torch."""

import math
import os
import sys
import time
from pathlib import Path

import numpy as np
import torch
from scipy.stats import spearmanr

from benchmarks.harness import best_seconds, emit, emit_missing, find_peer, remark
from benchmarks.sizing_study import SizingStudy
from dse.evaluators.closed_loop.ideal import drive_ideal
from dse.evaluators.closed_loop.pursuit import pursue
from dse.evaluators.closed_loop.scenario import COMPONENTS, Scenario, Timing
from dse.evaluators.closed_loop.simulator import NumbaSimulator, open_simulator
from dse.evaluators.closed_loop.track import Track
from dse.evaluators.driving.with_networks import drive
from dse.evaluators.perception.inference import open_networks
from tests.torch_module import torch_module

TIMED = ("aaa", "cca", "ecc")
RANKED = (*TIMED, "acc", "cac", "cbb", "bcb", "bbc", "caa", "aca", "aac", "baa", "aba", "aab", "dbb")
TIMINGS = [Timing()] * 3


def in_gym(scenario: Scenario) -> Scenario:
    return scenario.model_copy(update={"simulator": "gym", "gym_cell_m": 0.05})


def gym_seconds(scenario: Scenario, track: Track, networks: list[bytes], batch: int) -> float:
    """The loop that a Gym user writes, `batch` cars at a time. Set-up and metrics are not charged."""
    shortened = scenario.model_copy(
        update={"lidar": scenario.lidar.within(open_networks(networks, scenario.lidar.beams).reach_m)}
    )  # as ours is
    envs = open_simulator(in_gym(shortened), track, track.starts(scenario), 0).envs
    modules = [torch_module(network) for network in networks]
    lookahead = scenario.controller.lookahead_m
    speed = scenario.controller.speed_m_s
    wheelbase = scenario.vehicle.wheelbase_m
    began = time.perf_counter()
    with torch.inference_mode():
        for first in range(0, len(envs), batch):
            group = envs[first : first + batch]
            scans = [env.sim.agent_scans.astype(np.float32) for env in group]
            for _ in range(scenario.steps):
                x = torch.from_numpy(np.array(scans))
                estimates = np.array([module(x).numpy()[:, 0] for module in modules], float)
                steer = pursue(estimates, lookahead, wheelbase)
                scans = [e.step(np.array([[s, speed]]))[0]["scans"] for e, s in zip(group, steer, strict=True)]
    return time.perf_counter() - began


def parity(case: str, scenario: Scenario, fields: dict, designs: dict[str, list[bytes]]) -> None:
    track = Track(**fields)
    quiet = scenario.lidar.model_copy(update={"noise_m": 0.0})
    exact = scenario.model_copy(update={"lidar": quiet})
    starts = track.starts(scenario)
    ours = NumbaSimulator(exact, track, starts, 0)
    gym = open_simulator(in_gym(exact), track, starts, 0)
    states = 0.0
    gaps = []
    for step in range(scenario.steps):
        steer = pursue(track.truth(gym.poses()), scenario.controller.lookahead_m, scenario.vehicle.wheelbase_m)
        for simulator in (ours, gym):
            simulator.step(steer, scenario.controller.speed_m_s)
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

    deviations = []
    for variant in (scenario, in_gym(scenario)):
        ideal = drive_ideal(variant, fields)["run"]
        deviations.append(
            [drive(variant, fields, ideal, nets, TIMINGS, 0)["avg_deviation_m"] for nets in designs.values()]
        )
    remark(f"{case}: over {len(designs)} designs the deviations have Spearman's rho {spearmanr(*deviations)[0]:.3f}")


def measure(case: str, study: SizingStudy) -> None:
    trained = study.networks(1, "network")
    scenario = study.driving.scenarios[0]
    fields = study.compute(study.driving.tracks[0])
    designs = {code: [trained[pair][0] for pair in zip(COMPONENTS, code, strict=True)] for code in RANKED}
    track = Track(**fields)
    ideal = drive_ideal(scenario, fields)["run"]
    cars = len(scenario.starts.triples)
    to_us = 1e6 / (cars * scenario.steps)
    gym_seconds(scenario.model_copy(update={"duration_s": 0.1}), track, designs["aaa"], 1)  # compiles Gym's kernels
    for code in TIMED:
        ours = best_seconds(lambda code=code: drive(scenario, fields, ideal, designs[code], TIMINGS, 0), 3) * to_us
        for peer, batch in (("gym+torch", 1), ("gym+batched-torch", cars)):
            emit(f"{case} {code}", peer, ours, gym_seconds(scenario, track, designs[code], batch) * to_us, "us")
    parity(case, scenario, fields, designs)


if __name__ == "__main__":
    torch.set_num_threads(1)
    tracks = Path(os.environ.get("F1TENTH_RACETRACKS", "../shared/data/tracks")).absolute()
    for case in sys.argv[1:] or ("corridor", "spielberg", "oschersleben", "mexicocity"):
        file = next((file for file in tracks.glob("*/*_map.yaml") if file.stem.lower() == f"{case}_map"), None)
        if not find_peer("f1tenth_gym", "F1TENTH_GYM_PATH"):
            emit_missing(case, "gym+torch", "install F1TENTH Gym, or set F1TENTH_GYM_PATH")
        elif case != "corridor" and file is None:
            emit_missing(case, "gym+torch", "set F1TENTH_RACETRACKS to a copy of f1tenth_racetracks")
        else:
            measure(case, SizingStudy({} if case == "corridor" else {"settings.map": str(file)}))
