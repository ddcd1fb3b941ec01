"""Against traces that benchmarks/record_gym_traces.py took from the real F1TENTH Gym."""

import sys

import numpy as np
import pytest
from scipy.stats import spearmanr
from support import DATA

from dse import InputError
from dse.evaluators.closed_loop.ideal import drive_biased, drive_ideal
from dse.evaluators.closed_loop.scenario import Corridor, Lidar, Scenario, Vehicle
from dse.evaluators.closed_loop.simulator import NumbaSimulator, open_simulator
from dse.evaluators.closed_loop.track import Track, corridor_track

GYM = dict(np.load(DATA / "gym_traces.npz"))
SCENARIO = Scenario(lidar=Lidar(noise_m=0))
FIELDS = corridor_track(Corridor())
TRACK = Track(**FIELDS)
CELL_M = 0.05


@pytest.mark.parametrize("model", ["kinematic", "dynamic"])
def test_the_same_commands_give_the_same_states(model):
    simulator = NumbaSimulator(Scenario(vehicle=Vehicle(model=model)), TRACK, GYM["starts"], 0)
    for steer, speed, expected in zip(GYM["steer"], GYM["speed"], GYM[model], strict=True):
        simulator.step(steer, np.full(3, speed))
        assert simulator.cars.states[:, : expected.shape[1]] == pytest.approx(expected, abs=1e-6)


def test_scans_agree_within_a_map_cell():
    gaps = np.abs(NumbaSimulator(SCENARIO, TRACK, GYM["poses"], 0).scans() - GYM["scans"])
    assert np.median(gaps, axis=1).max() <= CELL_M


def test_closed_loop_deviations_agree():
    ideal = drive_ideal(SCENARIO, FIELDS)["run"]
    ours = [drive_biased(SCENARIO, FIELDS, ideal, bias)["avg_deviation_m"] for bias in GYM["biases"]]
    assert spearmanr(ours, GYM["deviations"])[0] >= 0.9
    assert ours == pytest.approx(GYM["deviations"], abs=0.005)


def test_an_installed_gym_still_gives_the_traces():
    pytest.importorskip("f1tenth_gym", reason="F1TENTH Gym is not installed, and F1TENTH_GYM_PATH is not set")
    gym = open_simulator(
        SCENARIO.model_copy(update={"simulator": "gym", "gym_cell_m": CELL_M}), TRACK, GYM["starts"], 0
    )
    assert gym.scans() == pytest.approx(GYM["scans"][:3], abs=1e-5)
    for steer, speed in zip(GYM["steer"], GYM["speed"], strict=True):
        gym.step(steer, np.full(3, speed))
    assert gym.poses() == pytest.approx(GYM["kinematic"][-1][:, [0, 1, 4]])


def test_a_missing_gym_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "f1tenth_gym", None)
    with pytest.raises(InputError, match=r"pip install .*f1tenth_gym"):
        drive_ideal(Scenario(simulator="gym"), FIELDS)
