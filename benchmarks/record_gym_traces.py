"""Record what the real F1TENTH Gym does on our corridor, so that the tests can check parity without it."""

import sys

import numpy as np

from benchmarks.harness import find_peer
from dse.evaluators.closed_loop.ideal import drive_biased, drive_ideal
from dse.evaluators.closed_loop.scenario import Corridor, Lidar, Scenario, Vehicle
from dse.evaluators.closed_loop.simulator import open_simulator
from dse.evaluators.closed_loop.track import Track, corridor_track

if __name__ == "__main__":
    if not find_peer("f1tenth_gym", "F1TENTH_GYM_PATH"):
        sys.exit("install F1TENTH Gym, or set F1TENTH_GYM_PATH")
    rng = np.random.default_rng(0)
    scenario = Scenario(simulator="gym", gym_cell_m=0.05, lidar=Lidar(noise_m=0))
    fields = corridor_track(Corridor())
    track = Track(**fields)
    starts = track.starts(scenario)[[1, 9, 17]]

    # Commands that pass the steering limit, brake, reverse, and reach the speed at which power limits acceleration.
    steer = np.repeat(rng.uniform(-0.6, 0.6, (30, len(starts))), 15, axis=0)
    speed = np.repeat([0.8, 2.0, -1.0, 0.0, 12.0, 0.5], 75)
    states = {"kinematic": [], "dynamic": []}
    for model, trace in states.items():
        gym = open_simulator(scenario.model_copy(update={"vehicle": Vehicle(model=model)}), track, starts, 0)
        for angles, commanded in zip(steer, speed, strict=True):
            gym.step(angles, np.full(len(starts), commanded))
            trace.append([env.sim.agents[0].state.copy() for env in gym.envs])

    poses = np.concatenate([starts, drive_ideal(scenario, fields)["paths"][3, 10::10] @ np.eye(2, 3) + [0, 0, 0.3]])
    scans = open_simulator(scenario, track, poses, 0).scans()

    ideal = drive_ideal(scenario, fields)["run"]
    biases = rng.normal(0, 0.1, (12, 3))
    deviations = [drive_biased(scenario, fields, ideal, bias)["avg_deviation_m"] for bias in biases]
    np.savez_compressed(
        "tests/data/gym_traces.npz", starts=starts, steer=steer, speed=speed, **states, poses=poses, scans=scans,
        biases=biases, deviations=deviations,
    )  # fmt: skip
