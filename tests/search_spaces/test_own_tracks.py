from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import QUICK_SIZING, shared, write, write_ring

import dse
from dse.evaluators.closed_loop.circuit import generate_circuit
from dse.evaluators.closed_loop.ideal import drive_ideal
from dse.evaluators.closed_loop.map_files import read_map_spec
from dse.evaluators.closed_loop.occupancy import map_track
from dse.evaluators.closed_loop.scenario import Circuit, Lidar, Scenario, Starts
from dse.evaluators.closed_loop.simulator import NumbaSimulator
from dse.evaluators.closed_loop.track import Track
from dse.evaluators.closed_loop.waypoints import read_centre_line
from dse.evaluators.perception.samples import draw_on_track


def load(file, line):
    return map_track(*read_map_spec(Path(file)), *read_centre_line(Path(line)))


def laps(fields):
    """How many times the ideal car winds along the track, in a run that would refuse any contact."""
    track = Track(**fields)
    scenario = Scenario(duration_s=track.arc_m[-1] / 0.8 * 1.15, starts=Starts(offsets=[0.5], headings_deg=[0]))
    path = drive_ideal(scenario, fields)["run"]["positions"][::50, 0]
    arc = track.arc_m[np.linalg.norm(path[:, None] - track.centre[:, :2], axis=2).argmin(axis=1)]
    return np.ptp(np.unwrap(arc, period=track.arc_m[-1])) / track.arc_m[-1]


@pytest.mark.parametrize(
    "style",
    [{}, {"image": "ring.pgm"}, {"negate": True}, {"yaw": 0.7}, {"wall": 205}, {"mode": "RGB"}, {"mode": "RGBA"}],
)
def test_truth_comes_from_the_maps_real_walls(style):
    """The ring's walls are at radii 4 and 6 m, and its centre line is off centre, at 4.8 m."""
    track = Track(**load(*write_ring(**style)))
    angles = np.linspace(0, 6, 13)
    width, distance, heading = track.truth(np.column_stack([5.5 * np.cos(angles), 5.5 * np.sin(angles), angles + 2]))
    assert track.closed
    assert width == pytest.approx(2, abs=0.1)
    assert distance == pytest.approx(0.5, abs=0.06)
    assert heading == pytest.approx(2 - np.pi / 2, abs=0.02)


def test_a_ray_reads_half_a_cell_into_a_mapped_wall():
    track, scenario = Track(**load(*write_ring())), Scenario(lidar=Lidar(beams=9, fov_rad=np.pi, noise_m=0))
    angles = np.linspace(0, 6, 200)
    poses = np.column_stack([5 * np.cos(angles), 5 * np.sin(angles), angles + np.pi / 2])
    assert NumbaSimulator(scenario, track, poses, 0).scans()[:, [0, -1]].mean() == pytest.approx(1.025, abs=0.008)


def test_training_labels_are_the_truth_at_their_poses():
    track = Track(**generate_circuit(Circuit()))
    _, poses, labels = draw_on_track(np.random.default_rng(0), 500, track)
    assert track.truth(poses) == pytest.approx(labels, abs=0.07)


@given(st.integers(0, 10**6))
def test_a_generated_circuit_has_its_length_and_widths(seed):
    track = Track(**generate_circuit(Circuit(seed=seed, length_m=60, min_width_m=2, max_width_m=3)))
    widths = track.centre[:, 2:].sum(axis=1)
    assert track.closed and track.arc_m[-1] == pytest.approx(60, rel=0.01)
    assert (widths.min(), widths.max()) == pytest.approx((2, 3), abs=0.12)


def test_the_ideal_car_laps_a_generated_circuit():
    assert laps(generate_circuit(Circuit(seed=3))) > 1


@pytest.mark.parametrize("name", ["Spielberg", "Oschersleben", "Mexico City"])
def test_the_ideal_car_laps_a_real_track(name):
    stem = shared("tracks") / name / name.replace(" ", "")
    fields = load(f"{stem}_map.yaml", f"{stem}_centerline.csv")
    assert np.median(fields["centre"][:, 2:].sum(axis=1)) == pytest.approx(2.1, abs=0.25)
    assert laps(fields) > 1


def test_scenarios_give_the_mean_and_the_worst():
    study, scenarios = (
        write("study.toml", QUICK_SIZING),
        [{"lidar": {"noise_m": 0.3}}, {"controller": {"speed_m_s": 1.2}}],
    )
    keys = {"settings.circuit": {}, "search.replicates": 1, "parameters.width": ["a"], "parameters.heading": ["a"]}

    def metrics(out, listed):
        return dse.run(study, out, workers=0, overrides=keys | {"settings.scenarios": listed}).trials[0].metrics

    alone = [metrics(f"out{index}", [scenario])["avg_deviation_m"] for index, scenario in enumerate(scenarios)]
    both = metrics("both", scenarios)
    assert alone[0] != alone[1]
    assert (both["avg_deviation_m"], both["worst_scenario_deviation_m"]) == pytest.approx((np.mean(alone), max(alone)))


def test_the_shipped_circuit_study_is_valid():
    assert dse.check("f1tenth_circuit")["evaluations"] == 18


@pytest.mark.parametrize(
    ("file", "before", "after", "message"),
    [
        ("ring_map.yaml", "ring.png", "gone.png", "names the image gone.png, but .* does not exist"),
        ("ring_map.yaml", "ring.png", "ring_map.yaml", "not a readable image"),
        ("ring_map.yaml", "resolution: 0.05", "resolution: 0.06", "centre line is off the free space"),
        ("ring_map.yaml", "negate: 0", "negate: 1", "centre line is off the free space"),
        ("ring_map.yaml", "resolution", "resolutoin", "did you mean 'resolution'"),
        ("ring_centerline.csv", "x_m", "east", "column 'x_m' is missing"),
    ],
)
def test_mistakes_in_a_track_are_named(file, before, after, message):
    write_ring()
    write(file, Path(file).read_text().replace(before, after))
    with pytest.raises(dse.InputError, match=message):
        dse.check(write("study.toml", QUICK_SIZING), overrides={"settings.map": "ring_map.yaml"})
