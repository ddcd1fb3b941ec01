"""Controllers, speed profiles and laps, on a ring whose answers geometry gives."""

import math

import numba
import numpy as np
import pytest
import torch
from scipy.stats import binom

from dse import InputError, Unproven
from dse.evaluators.closed_loop import controllers
from dse.evaluators.closed_loop.circuit import generate_circuit
from dse.evaluators.closed_loop.deviation import cross_track
from dse.evaluators.closed_loop.ideal import drive_biased, drive_ideal
from dse.evaluators.closed_loop.judging import judge
from dse.evaluators.closed_loop.progress import Follower
from dse.evaluators.closed_loop.runs import Run, run_with_truth
from dse.evaluators.closed_loop.scenario import (
    CONTROLLER_ARGUMENTS,
    SHIPPED_CONTROLLERS,
    Circuit,
    Controller,
    Scenario,
    Starts,
)
from dse.evaluators.closed_loop.speeds import speed_profile, with_race_line
from dse.evaluators.closed_loop.summary import crash_rate_bound
from dse.evaluators.closed_loop.track import Track, outline_walls
from dse.study.own_function import OwnFunction, arguments_of

RADIUS_M = 5.0
STARTS = Starts(stations=3, offsets=[0.5], headings_deg=[0])


def circle(radius, turns):
    return radius * np.stack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)], axis=-1)


def ring():
    turns = np.arange(200) / 200
    centre = np.column_stack([circle(RADIUS_M, np.append(turns, 0)), np.ones((201, 2))])
    walls = np.concatenate([outline_walls(circle(RADIUS_M + 1, turns)), outline_walls(circle(RADIUS_M - 1, -turns))])
    return {"walls": walls, "centre": centre}


def with_own(function, **settings):
    own = OwnFunction("mine", "", arguments_of(function, CONTROLLER_ARGUMENTS), function)
    return Scenario(starts=STARTS, controller=Controller(function=own, speed_m_s=2), **{"duration_s": 3, **settings})


@pytest.mark.parametrize("function", SHIPPED_CONTROLLERS)
def test_each_shipped_controller_laps_a_circuit_and_heeds_its_estimates(function):
    fields = generate_circuit(Circuit(length_m=60))
    controller = Controller(function=function, speed_m_s=3)
    scenario = Scenario(laps=1, controller=controller, starts=Starts(stations=2, offsets=[0.3, 0.7], headings_deg=[20]))
    ideal = drive_ideal(scenario, fields)["run"]
    exact, biased = (drive_biased(scenario, fields, ideal, [0, 0, error]) for error in (0, 0.1))
    assert exact["lap_time_s"] == pytest.approx(60 / 3, rel=0.15)
    assert exact["cross_track_m"] < 1e-5
    assert biased["cross_track_m"] > 0.01


def test_stanley_follows_its_law():
    one = np.ones(1)
    steer, _ = controllers.stanley(2 * one, 0.8 * one, 0.1 * one, 1.9 * one, 3 * one, 1.5, 0.4)
    assert steer[0] == pytest.approx(math.atan(2 * (0.2 - 0.2 * math.sin(0.1)) / 2.0) - 0.1)


def test_follow_the_gap_takes_the_gap_that_the_car_fits_through():
    angles = np.linspace(-2, 2, 720)
    scan = np.where((np.abs(angles - 0.6) < 0.45) | (np.abs(angles + 0.2) < 0.04), 9, 1.5).astype("f")
    steer, _ = controllers.follow_the_gap(scan[None], angles, np.zeros(1), np.ones(1), 1.0, 0.33, 0.3)
    assert steer[0] == pytest.approx(math.atan(0.66 * math.sin(0.55)), abs=0.05)


def test_python_numba_and_torch_controllers_drive_alike():
    def plain(distance, heading, state, target_speed):
        state[:, 0] += 0.5 * (1 - distance - state[:, 0])
        return state[:, 0] - heading, target_speed

    def in_torch(distance, heading, memory):
        before = memory.get("error", 0)
        memory["error"] = before + 0.5 * (1 - torch.from_numpy(distance) - before)
        return (memory["error"] - torch.from_numpy(heading)).requires_grad_()[:, None], 2

    first, *others = (run_with_truth(with_own(f), Track(**ring())) for f in (plain, numba.njit(plain), in_torch))
    assert not first.crashed.any()
    for run in others:
        np.testing.assert_allclose(run.poses, first.poses, atol=1e-9)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda heading: -heading, "should return a pair"),
        (lambda heading: (heading[:2], 1), "2 values of steering, for 3 cars"),
        (lambda heading, target_speed: (target_speed, -heading), "steering and then speed"),
        (lambda heading: (heading * np.nan, 1), "NaN or infinite"),
        (lambda heading: (1 if heading > 0 else 0, 1), "arrays with a value for each car"),
    ],
)
def test_a_faulty_controller_is_named(function, message):
    with pytest.raises(InputError, match=message):
        drive_ideal(with_own(function), ring())


def test_a_car_is_followed_through_laps_and_backwards():
    turns = np.array([np.linspace(0, 2.5, 900), np.linspace(0.1, -0.4, 900)]).T
    poses = circle(4.7, turns)
    along_m, left_m = Follower(Track(**ring()), poses[0]).follow(poses)
    np.testing.assert_allclose(along_m - along_m[0], 2 * np.pi * RADIUS_M * (turns - turns[0]), atol=0.02)
    np.testing.assert_allclose(left_m, 0.3, atol=0.002)


def test_cross_track_error_does_not_count_lag():
    turns = np.linspace(0, 0.9, 500)[:, None]
    ideal, actual = circle(5.2, turns), circle(5.24, 0.9 * turns)
    metrics = judge(Scenario(), Track(**ring()), Run(actual, np.ones((500, 1))), ideal)
    assert metrics["cross_track_m"] == pytest.approx(0.04, abs=0.001)
    assert metrics["avg_deviation_m"] > 1
    ahead = cross_track(Track(**ring()), circle(5.24, 1.1 * turns), ideal, np.ones((500, 1)))
    assert np.isnan(ahead).mean() == pytest.approx(1 / 11, abs=0.01)


def test_laps_are_timed_and_counted():
    scenario = Scenario(laps=2)
    turns = np.linspace(0, 1, 1001)[:, None] * [2.5, 4, 1.5, 2.5]
    poses, clear = circle(5, turns), np.ones((1001, 4))
    finishers = judge(scenario, Track(**ring()), Run(poses[:, :2], clear[:, :2]), poses[:, :2])
    assert finishers["lap_time_s"] == pytest.approx((4 + 2.5) / 2, abs=0.005)
    clear[300:, 3] = 0
    everyone = judge(scenario, Track(**ring()), Run(poses, clear), poses)
    assert everyone["laps_completed"] == (2 + 2 + 1 + 0) / 8
    assert isinstance(everyone["lap_time_s"], Unproven)


def test_what_a_car_does_after_its_finish_does_not_count():
    def reckless_after_a_lap(distance, heading, state, speed, step_s):
        state[:, 0] += speed * step_s
        return np.where(state[:, 0] > 35, -0.4, 1 - distance - heading), np.array([4.0, 4.0, 1.0])

    run = run_with_truth(with_own(reckless_after_a_lap, laps=1, duration_s=60), Track(**ring()))
    assert len(run.poses) > 3000
    assert not run.crashed.any()


def test_the_speed_falls_in_time_for_a_bend():
    assert speed_profile(Track(**ring()), Controller(speed_m_s=9, cornering_m_s2=5)) == pytest.approx(5, rel=0.06)
    track = Track(**ring(), speeds=np.where(np.arange(201) == 10, 1.0, 9))
    speeds = speed_profile(track, Controller(speed_m_s=4, cornering_m_s2=5))
    before_m = (track.arc_m[10] - track.arc_m) % track.arc_m[-1]
    np.testing.assert_allclose(speeds[:-1], np.minimum(np.sqrt(1 + 10 * before_m), 4)[:-1])


def test_a_race_line_sets_the_speed_where_the_car_is():
    turns = np.arange(80) / 80
    line = np.column_stack([circle(4.4, turns), np.where(turns < 0.5, 2.0, 4.0)])
    fields = with_race_line(ring(), line, "line.csv")
    scenario = Scenario(laps=2, starts=STARTS, controller=Controller(speed_m_s=9, speed_scale=0.5))
    lap_time_s = drive_biased(scenario, fields, drive_ideal(scenario, fields)["run"], [0, 0, 0])["lap_time_s"]
    assert lap_time_s == pytest.approx(np.pi * RADIUS_M * (1 / 1 + 1 / 2), rel=0.04)
    with pytest.raises(InputError, match="the other way round"):
        with_race_line(ring(), line[::-1], "line.csv")
    with pytest.raises(InputError, match="does not pass the track at"):
        with_race_line(ring(), line * [3, 3, 1], "line.csv")


@pytest.mark.parametrize(("crashes", "runs"), [(0, 21), (0, 1000), (3, 50)])
def test_the_crash_rate_bound_leaves_five_percent(crashes, runs):
    assert binom.cdf(crashes, runs, crash_rate_bound(crashes, runs)) == pytest.approx(0.05)
