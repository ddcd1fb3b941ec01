"""Microseconds for each car and step, on one core, beside F1TENTH Gym with the same networks in torch.

Arguments choose among the parts `speed`, `parity`, `controllers` and `tinylidarnet`, and among the tracks.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks import gym_parity, team_controllers
from benchmarks.gym_parity import TIMINGS, in_gym
from benchmarks.harness import best_seconds, emit, emit_missing, find_peer
from benchmarks.sizing_study import SizingStudy
from dse.evaluators.closed_loop.ideal import drive_ideal
from dse.evaluators.closed_loop.pilot import Pilot
from dse.evaluators.closed_loop.scenario import COMPONENTS, CONTROLLER_ARGUMENTS, SHIPPED_CONTROLLERS, Scenario
from dse.evaluators.closed_loop.simulator import open_simulator
from dse.evaluators.closed_loop.track import Track
from dse.evaluators.driving.with_networks import drive
from dse.evaluators.perception.inference import open_networks
from dse.study.own_function import OwnFunction, arguments_of
from tests.torch_module import torch_module

PARTS = ("speed", "parity", "controllers", "tinylidarnet")
TRACKS = ("corridor", "spielberg", "oschersleben", "mexicocity")
TIMED = ("aaa", "cca", "ecc")
RANKED = (*TIMED, "acc", "cac", "cbb", "bcb", "bbc", "caa", "aca", "aac", "baa", "aba", "aab", "dbb")
CIRCUIT = {"settings.circuit": {"seed": 2, "length_m": 150.0}, "settings.duration_s": 6.0}
PACES = {
    "2 m/s": {"settings.controller.speed_m_s": 2.0},
    "6 m/s with tyre slip": {"settings.controller.speed_m_s": 6.0, "settings.vehicle.model": "dynamic"},
}


class Case:
    def __init__(self, overrides: dict) -> None:
        self.study = SizingStudy(overrides)
        self.scenario = self.study.driving.scenarios[0]
        self.fields = self.study.compute(self.study.driving.tracks[0])

    def designs(self) -> dict[str, list[bytes]]:
        trained = self.study.networks(1, "network")
        return {code: [trained[pair][0] for pair in zip(COMPONENTS, code, strict=True)] for code in RANKED}


def gym_seconds(scenario: Scenario, track: Track, networks: list[bytes]) -> float:
    """The loop that a Gym user writes, with all cars' scans in one batch. Set-up and metrics are not charged."""
    reach_m = open_networks(networks, scenario.lidar.beams).reach_m
    shortened = scenario.model_copy(update={"lidar": scenario.lidar.within(reach_m)})  # as ours is
    starts = track.starts(scenario)
    gym = open_simulator(in_gym(shortened), track, starts, 0)
    pilot = Pilot(scenario, track, starts)
    modules = [torch_module(network) for network in networks]
    began = time.perf_counter()
    with torch.inference_mode():
        scans = [env.sim.agent_scans for env in gym.envs]
        for _ in range(scenario.steps):
            x = torch.from_numpy(np.array(scans, np.float32))
            estimates = np.array([module(x).numpy()[:, 0] for module in modules], float)
            commands = np.column_stack(pilot.command(estimates, gym))
            scans = [env.step(command[None])[0]["scans"] for env, command in zip(gym.envs, commands, strict=True)]
    return time.perf_counter() - began


def compare_speed(name: str, scenario: Scenario, fields: dict, networks: list[bytes]) -> None:
    track = Track(**fields)
    ideal = drive_ideal(scenario, fields)["run"]
    to_us = 1e6 / (len(scenario.starts.triples) * scenario.steps)
    gym_seconds(scenario.lasting(10), track, networks)  # compiles Gym's kernels
    ours = best_seconds(lambda: drive(scenario, fields, ideal, networks, TIMINGS, 0), 3)
    emit(name, "gym+batched-torch", ours * to_us, gym_seconds(scenario, track, networks) * to_us, "us")


def compare_speeds(name: str, case: Case) -> None:
    designs = case.designs()
    for code in TIMED:
        compare_speed(f"{name} {code}", case.scenario, case.fields, designs[code])
    arguments = arguments_of(team_controllers.plain, CONTROLLER_ARGUMENTS)
    for kind, function in (("Numba", team_controllers.compiled), ("Python", team_controllers.plain)):
        scenario = case.scenario.with_controller(function=OwnFunction(kind, "", arguments, function))
        compare_speed(f"{name} ecc, own {kind} controller", scenario, case.fields, designs["ecc"])


def compare_controllers() -> None:
    for speed, settings in PACES.items():
        for function in SHIPPED_CONTROLLERS:
            case = Case(CIRCUIT | settings | {"settings.controller.function": function})
            gym = in_gym(case.scenario, cell_m=0.025)
            name = f"{function} at {speed}"
            gym_parity.compare_rankings(name, case.scenario, gym, case.fields, case.designs(), "cross_track_m")


def on_track(name: str, settings: dict, parts: list[str]) -> None:
    if "speed" in parts:
        compare_speeds(name, Case(settings))
    if "parity" in parts:
        case = Case(settings)
        designs = case.designs()
        gym_parity.compare_states_and_scans(name, case.scenario, case.fields, designs)
        gym = in_gym(case.scenario)
        gym_parity.compare_rankings(name, case.scenario, gym, case.fields, designs, "avg_deviation_m")
    if "tinylidarnet" in parts and settings:
        if not (folder := os.environ.get("TINY_LIDAR_NET")):
            emit_missing(name, "TinyLidarNet", "set TINY_LIDAR_NET")
            return
        own = {"settings.laps": 1, "settings.lidar.beams": 1081, "settings.vehicle.model": "dynamic"}
        own |= {"settings.controller.speed_m_s": 3.0, "settings.starts": {"stations": 8, "offsets": [0.5]}}
        case = Case(settings | own)
        gym_parity.compare_lidar_nets(name, case.scenario, case.fields, Path(folder))


def main() -> None:
    torch.set_num_threads(1)
    if not find_peer("f1tenth_gym", "F1TENTH_GYM_PATH"):
        emit_missing("all", "gym+batched-torch", "install F1TENTH Gym, or set F1TENTH_GYM_PATH")
        return
    parts = [part for part in PARTS if part in sys.argv[1:]] or list(PARTS)
    tracks = Path(os.environ.get("F1TENTH_RACETRACKS", Path(__file__).parents[2] / "shared/data/tracks")).absolute()
    for name in [name for name in TRACKS if name in sys.argv[1:]] or TRACKS:
        file = next((file for file in tracks.glob("*/*_map.yaml") if file.stem.lower() == f"{name}_map"), None)
        if name == "corridor" or file:
            on_track(name, {"settings.map": str(file)} if file else {}, parts)
        else:
            emit_missing(name, "gym+batched-torch", "set F1TENTH_RACETRACKS to a copy of f1tenth_racetracks")
    if "controllers" in parts:
        compare_controllers()


if __name__ == "__main__":
    main()
