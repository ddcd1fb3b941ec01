"""Maps as teams have them, and the settings that are fitted to a track."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import write, write_ring

import dse
from dse.evaluators.closed_loop.ideal import drive_ideal
from dse.evaluators.closed_loop.map_files import read_map_spec
from dse.evaluators.closed_loop.occupancy import map_track
from dse.evaluators.closed_loop.track import Track
from dse.evaluators.closed_loop.waypoints import read_centre_line
from dse.evaluators.driving.settings import DrivingSettings
from dse.evaluators.driving.stages import DrivingStages
from dse.evaluators.driving.variations import variations

RING = {"map": "ring_map.yaml"}


def study_of(settings):
    return dse.Study(problem="f1tenth_sizing", objectives={"avg_deviation_m": "min"}, settings=settings)


def fitted(settings):
    """The scenario, its track, where the ideal car drives without contact, and the report's account."""
    driving = DrivingStages(study_of(settings))
    fields = driving.tracks[0].stage.load()(*driving.tracks[0].args)
    scenario = driving.scenarios[0]
    return scenario, Track(**fields), drive_ideal(scenario, fields)["run"]["positions"], driving.imported["track 1"]


def ring():
    return Track(**map_track(*read_map_spec(Path("ring_map.yaml")), *read_centre_line(Path("ring_centerline.csv"))))


def paint(x, y, cells, colour):
    """A square on the ring's map, with its upper left corner at (x, y)."""
    with Image.open("ring.png") as image:
        pixels = np.array(image)
    row, column = round((8 - y) / 0.05), round((x + 7) / 0.05)
    pixels[row : row + cells, column : column + cells] = colour
    Image.fromarray(pixels).save("ring.png")


def edit(file, before, after):
    write(file, Path(file).read_text().replace(before, after))


def write_hall(radius_m, width_m):
    """Two straights of 10 m beside a duct, joined by hairpins round (-5, 0) and (5, 0)."""
    y, x = (np.mgrid[119:-1:-1, :320] + 0.5) * 0.05 - np.array([3, 8])[:, None, None]
    from_line_m = np.abs(np.hypot((np.abs(x) - 5).clip(min=0), y) - radius_m)
    Image.fromarray(np.where(from_line_m < width_m / 2, 254, 0).astype(np.uint8)).save("hall.png")
    straight = np.linspace(-5, 5, 100, endpoint=False) - 1j * radius_m
    bend = 5 - 1j * radius_m * np.exp(1j * np.linspace(0, np.pi, 25, endpoint=False))
    line = np.concatenate([straight, bend, -straight, -bend])
    write("line.csv", "".join(f"{z.real:.4f},{z.imag:.4f}\n" for z in line))
    write("hall.yaml", "image: hall.png\nresolution: 0.05\norigin: [-8, -3, 0]\n")
    return {"map": "hall.yaml", "centre_line": "line.csv"}


def furthest_from_a_car_m(track, positions):
    driven = positions[::5].reshape(-1, 2)
    return max(np.linalg.norm(driven - point, axis=1).min() for point in track.centre[::3, :2])


@pytest.mark.parametrize(("mode", "free_thresh"), [("L", 0.25), ("LA", 0.196), ("RGBA", 0.25)])
def test_unknown_cells_are_walls_where_map_server_would_free_them(mode, free_thresh):
    write_ring(wall=205, mode=mode)
    edit("ring_map.yaml", "0.196", str(free_thresh))
    assert ring().centre[:, 2:].sum(axis=1) == pytest.approx(2, abs=0.1)


def test_transparent_cells_are_walls_whatever_their_colour():
    write_ring()
    with Image.open("ring.png") as image:
        opacity = np.array(image)  # 254 on the track
    Image.fromarray(np.dstack([np.full_like(opacity, 255), opacity])).save("ring.png")
    edit("ring_map.yaml", "0.196", "0.3")
    assert ring().centre[:, 2:].sum(axis=1) == pytest.approx(2, abs=0.1)


def test_specks_on_the_line_go_and_a_cone_beside_it_stays():
    write_ring()
    paint(4.75, 0.05, 2, 0)
    paint(-5.6, 0.05, 2, 205)
    clean = ring()
    assert clean.centre[:, 2:].sum(axis=1) == pytest.approx(2, abs=0.1)
    assert np.array(sorted(clean.specks.tolist())) == pytest.approx(np.array([[-5.55, 0], [4.8, 0]]))
    assert "2 speck(s)" in fitted(RING)[3].section.text[1]
    paint(-0.05, 5.6, 2, 0)
    assert ring().centre[:, 2].min() == pytest.approx(0.7, abs=0.03)


@pytest.mark.parametrize(
    ("colour", "cause"),
    [((0, 255), "a wall or an obstacle"), ((205, 255), r"unknown \(grey\) cells"), ((254, 0), "transparent cells")],
)
def test_what_blocks_the_line_is_named_with_its_place(colour, cause):
    write_ring(mode="LA")
    paint(-0.2, 5.0, 8, colour)
    with pytest.raises(dse.InputError, match=rf"at x = 0\.[12]\d, y = 4\.80, where it crosses {cause}.*paint"):
        ring()


def test_a_track_with_no_inner_wall_is_refused():
    write_ring()
    paint(-4.1, 4.1, 164, 254)
    edit("ring_map.yaml", "resolution: 0.05\norigin: [-7.0, -8.0", "resolution: 0.1\norigin: [-14.0, -16.0")
    write("ring_centerline.csv", "".join(f"{11 * np.cos(a)},{11 * np.sin(a)}\n" for a in np.arange(0, 6.2, 0.1)))
    with pytest.raises(dse.InputError, match="no wall within 10 m to the left of the centre line at x = "):
        ring()


def test_hairpins_get_a_shorter_look_ahead_and_the_report_says_so():
    hall = write_hall(radius_m=0.8, width_m=1.4)
    scenario, track, positions, account = fitted(hall)
    assert scenario.controller.lookahead_m < 1
    assert furthest_from_a_car_m(track, positions) < 0.3
    assert account.facts["ideal_clearance_m"] >= 0.25
    assert account.section.tables[0].rows[1][1:] == [
        f"{scenario.controller.lookahead_m:g}",
        "chosen to leave the ideal car room",
    ]
    again = fitted(hall | {"starts": {"places": account.facts["places"]}, "controller": dict(scenario.controller)})
    assert (again[2] == positions).all()


def test_what_a_study_sets_is_kept():
    write_ring()
    scenario = fitted(RING | {"starts": {"stations": 2}, "controller": {"lookahead_m": 1.2}})[0]
    assert (len(scenario.starts.triples), scenario.controller.lookahead_m) == (6, 1.2)
    assert [place[1:] for place in fitted(RING | {"starts": {"offsets": [0.4]}})[0].starts.places] == [(0.4, 0)] * 7
    with pytest.raises(dse.InputError, match="give either places, or stations"):
        fitted(RING | {"starts": {"stations": 2, "places": [[0, 0.5, 0]]}})


@pytest.mark.parametrize(
    ("radius_m", "width_m", "settings", "cause"),
    [
        (0.45, 0.8, {}, r"bends with a radius of 0\.4\d m there, and the car turns no tighter than 0\.74 m"),
        (2.0, 0.35, {}, r"narrows to 0\.3\d m there"),
        (0.8, 1.4, {"controller": {"lookahead_m": 3}}, "change settings.controller"),
    ],
)
def test_a_hairpin_that_cannot_be_driven_is_named(radius_m, width_m, settings, cause):
    with pytest.raises(dse.InputError, match=rf"hits a wall at \(-?[56]\.\d, .*{cause}"):
        fitted(write_hall(radius_m, width_m) | settings)


def test_the_starts_cover_a_long_circuit_for_little_more_than_a_lap():
    scenario, track, positions, account = fitted({"circuit": {"length_m": 340}})
    assert furthest_from_a_car_m(track, positions) < 0.3
    assert account.facts["covered_share"] == 1
    assert len(scenario.starts.triples) * 12 * 0.8 < 1.4 * 340
    few = fitted({"circuit": {"length_m": 340}, "starts": {"stations": 7}})[3]
    assert few.facts["covered_share"] == pytest.approx(7 * 12 * 0.8 / 340, abs=0.02)


def test_a_short_open_line_shortens_the_drive_unless_the_study_sets_it():
    write_ring()
    write("ring_centerline.csv", "".join(f"{5 * np.cos(a)},{5 * np.sin(a)}\n" for a in np.linspace(0, 1.21, 31)))
    scenario, _, positions, _ = fitted(RING)
    assert scenario.duration_s == 6
    assert 1.15 < np.arctan2(positions[..., 1], positions[..., 0]).max() < 1.22
    with pytest.raises(dse.InputError, match=r"too short: .* its end at \(1\.8, 4\.7\).* drives 9\.6 m"):
        fitted(RING | {"duration_s": 12})


def test_a_gap_in_a_wall_that_draws_the_car_out_is_named():
    hall = write_hall(radius_m=0.8, width_m=1.4)
    with Image.open("hall.png") as image:
        pixels = np.pad(image, ((100, 0), (0, 0)))
    pixels[:135, 10:120] = 254  # the outer wall ends before the left hairpin
    Image.fromarray(pixels).save("hall.png")
    with pytest.raises(dse.InputError, match=r"hits a wall at \(-6\.\d, .*opens from its usual 1\.4 m.*gap in a wall"):
        fitted(hall)


def test_seeds_are_chosen_from_other_places_than_the_studys():
    write_ring()
    drive = DrivingSettings(**RING, starts={"places": [[5, 0.3, 0], [20, 0.7, 10]]}).drives()[0]
    for varied in variations([drive]):
        moves = np.array(varied.scenario.starts.places) - drive.starts.places
        assert (moves != 0).all()
        assert ((moves[:, 0] > -2) & (moves[:, 0] < 0)).all()
