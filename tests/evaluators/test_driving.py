import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dse import InputError
from dse.evaluators.closed_loop.ideal import drive_biased, drive_ideal
from dse.evaluators.closed_loop.judging import judge
from dse.evaluators.closed_loop.linearisation import linearise
from dse.evaluators.closed_loop.runs import Run
from dse.evaluators.closed_loop.scenario import (
    COMPONENTS,
    Controller,
    Corridor,
    Lidar,
    Scenario,
    Starts,
    Timing,
    Vehicle,
)
from dse.evaluators.closed_loop.track import Track, corridor_track
from dse.evaluators.driving.with_networks import drive, scans_used
from dse.evaluators.perception.architecture import SIZES, Training
from dse.evaluators.perception.training import train

SCENARIO, CORRIDOR = Scenario(), corridor_track(Corridor())


@pytest.fixture(scope="module")
def ideal():
    return drive_ideal(SCENARIO, CORRIDOR)["run"]


def test_the_ideal_car_reaches_the_centre_line(ideal):
    assert ideal["positions"].shape == (1201, 21, 2)
    assert np.abs(ideal["positions"][-1, :, 1]).max() < 0.05


def test_a_constant_error_settles_at_the_offset_that_geometry_gives():
    scenario = Scenario(starts=Starts(offsets=[0.5], headings_deg=[0]))
    ideal = drive_ideal(scenario, CORRIDOR)["run"]
    for bias, offset in (([0.3, 0, 0], 0.15), ([0, 0.2, 0], 0.2), ([0, 0, 0.2], np.tan(0.2))):
        assert drive_biased(scenario, CORRIDOR, ideal, bias)["worst_deviation_m"] == pytest.approx(offset, abs=0.035)


def test_a_crashing_ideal_car_is_refused_by_its_start():
    with pytest.raises(InputError, match=r"start at 0\.05 of the width with heading -60"):
        drive_ideal(Scenario(starts=Starts(offsets=[0.5, 0.05])), CORRIDOR)


def test_a_crash_is_counted(ideal):
    metrics = drive_biased(SCENARIO, CORRIDOR, ideal, [0, 1.5, 0])
    assert (metrics["collisions"], metrics["min_clearance_m"]) == (21, 0)


@given(st.integers(0, 10**6), st.integers(0, 50))
def test_a_crash_never_improves_a_metric(seed, contact):
    turns = np.random.default_rng(seed).normal(0, 0.5, (2, 51, 3)).cumsum(axis=1)
    turns[:, 0] = 0
    actual, ideal = 0.008 * np.stack([np.cos(turns), np.sin(turns)], axis=-1).cumsum(axis=1)  # at 0.8 m/s
    clear = np.ones((51, 3))
    hit, stopped = clear.copy(), actual.copy()
    hit[contact:, 1], stopped[contact:, 1] = 0, actual[contact, 1]
    runs = Run(actual, clear), Run(stopped, hit)
    without, with_crash = (judge(SCENARIO, Track(**CORRIDOR), run, ideal) for run in runs)
    assert with_crash["min_clearance_m"] < without["min_clearance_m"]
    worse = ["avg_deviation_m", "max_deviation_m", "worst_deviation_m", "cross_track_m", "worst_cross_track_m"]
    assert all(with_crash[name] >= without[name] - 1e-9 for name in worse)


@pytest.mark.parametrize(
    ("timing", "used"),
    [
        (Timing(), [0, 1, 2, 3, 4, 5, 6, 7]),
        (Timing(delay_ms=20), [0, 0, 0, 1, 2, 3, 4, 5]),
        (Timing(delay_ms=1), [0, 0, 1, 2, 3, 4, 5, 6]),
        (Timing(period_ms=30), [0, 0, 0, 3, 3, 3, 6, 6]),
        (Timing(period_ms=25, delay_ms=10), [0, 0, 0, 0, 2, 2, 5, 5]),
    ],
)
def test_which_scan_an_estimate_comes_from(timing, used):
    assert scans_used(timing, 8)[0].tolist() == used


def test_an_estimate_counts_from_its_arrival_within_a_step():
    first, last, share = scans_used(Timing(delay_ms=12.5, period_ms=20), 6)
    assert (first.tolist(), last.tolist()) == ([0, 0, 0, 0, 2, 2], [0, 0, 0, 2, 2, 4])
    assert share.tolist() == [0, 0, 0, 0.75, 0, 0.75]
    assert not scans_used(Timing(delay_ms=30), 1000)[2].any()


def test_noise_delay_and_period_each_reach_the_loop(ideal):
    networks = [train(c, SIZES["c"], Lidar(), Training(steps=600), 0)["network"] for c in COMPONENTS]

    def deviation(seed=0, **heading):
        return drive(SCENARIO, CORRIDOR, ideal, networks, [Timing(), Timing(), Timing(**heading)], seed)[
            "avg_deviation_m"
        ]

    prompt = deviation()
    assert deviation() == prompt != deviation(seed=1)
    assert len({prompt, *(deviation(delay_ms=delay) for delay in (2, 5, 10))}) == 4
    assert min(deviation(delay_ms=1500), deviation(period_ms=2500)) > 2 * prompt


def test_the_linearised_loop_matches_the_closed_form():
    speed, lookahead = 1.5, 2.0
    loop = linearise(Vehicle(), Controller(speed_m_s=speed, lookahead_m=lookahead))
    row = 2 * speed / lookahead * np.array([0.5 / lookahead, -1 / lookahead, -1])
    assert loop["closed_loop"] == pytest.approx(np.array([[0, 0, 0], [0, 0, speed], row]), abs=1e-6)
    assert loop["feedback"] == pytest.approx(np.array([[0, 0, 0], [0, 0, 0], row]), abs=1e-6)
