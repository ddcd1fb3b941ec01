import json

import numpy as np
import pytest
from support import shared, write

import dse
from dse.evaluators.closed_loop.waypoints import find_centre_line, is_loop, read_centre_line, read_race_line

ANGLES = np.linspace(0, 2 * np.pi, 80, endpoint=False)
COLUMNS = {
    "x": 5 * np.cos(ANGLES),
    "y": 5 * np.sin(ANGLES),
    "v": 4 + np.sin(2 * ANGLES),
    "s": 5 * ANGLES,
    "h": ANGLES + np.pi / 2,
    "w": 1.1 + 0.1 * np.cos(ANGLES),
    "k": np.full(80, 0.2),
}


def columns(letters):
    return np.column_stack([COLUMNS[letter] for letter in letters])


def table(letters, header="", delimiter=","):
    rows = (delimiter.join(f"{value:.7f}" for value in row) for row in columns(letters))
    return write("line.csv", header + "\n".join(rows))


@pytest.mark.parametrize(
    ("letters", "header", "delimiter"),
    [
        ("xyv", "", ","),
        ("xyv", "", " "),
        ("xyv", "", "\t"),
        ("xyv", "# recorded on Monday\n\n", ";"),
        ("xyv", "x,y,v\n", ","),
        ("vyx", "Speed, Y, X\n", ", "),
        ("xyhv", "", ", "),
        ("sxyhkvk", "# 17b4\n# s_m; x_m; y_m; psi_rad; kappa_radpm; vx_mps; ax_mps2\n", ";"),
        ("sxyhkvk", "", ";"),
    ],
)
def test_a_race_line_is_read_and_serves_as_a_centre_line(letters, header, delimiter):
    file = table(letters, header, delimiter)
    assert read_race_line(file) == pytest.approx(columns("xyv"), abs=1e-6)
    points, closed = read_centre_line(file)
    assert closed and points == pytest.approx(columns("xy"), abs=1e-6)


@pytest.mark.parametrize(
    ("letters", "header", "message"),
    [
        ("xy", "", "has no speeds"),
        ("xy", "x,y\n", "has no speeds"),
        ("xyh", "", "has no speeds"),
        ("xyww", "# x_m, y_m, w_tr_right_m, w_tr_left_m\n", "has no speeds"),
        ("xyww", "", "columns 3 and 4 may be widths"),
        ("xyw", "", "column 3 is at most 1.2, so it may be a half-width"),
        ("xys", "x,y,v\n", "line 2, column v: the speed is 0"),
    ],
)
def test_a_centre_line_is_not_taken_for_a_race_line(letters, header, message):
    file = table(letters, header)
    assert read_centre_line(file)[0] == pytest.approx(columns("xy"), abs=1e-6)
    with pytest.raises(dse.InputError, match=message):
        read_race_line(file)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",1,3\n2,2,3\n3,4,3\n", "line 1, column x: is blank"),
        ("0,inf,3\n2,2,3\n3,4,3\n", "line 1, column y: 'inf' is not a finite number"),
        ("x,y\n0,0\n1,1,1\n", "line 3: has 3 cells, but the header has 2"),
        ("east,north\n0,0\n1,1\n", "column 'x_m' is missing"),
    ],
)
def test_a_faulty_row_is_named(text, message):
    with pytest.raises(dse.InputError, match=message):
        read_centre_line(write("line.csv", text))


def test_a_header_makes_low_numbers_speeds():
    assert read_race_line(table("xyw", "x,y,v\n")) == pytest.approx(columns("xyw"), abs=1e-6)


def test_repeated_points_go_and_an_open_line_stays_open():
    square = read_race_line(write("line.csv", "0,0,3\n0,0,3\n2,0,4\n2,2,5\n0,2,6\n0,0,3\n"))
    assert square.tolist() == [[0, 0, 3], [2, 0, 4], [2, 2, 5], [0, 2, 6]]
    assert is_loop(square)
    assert not is_loop(columns("xy")[:60])


def test_the_race_stacks_json_gives_both_lines(tmp_path):
    def listed(scale):
        return {"wpnts": [{"x_m": scale * x, "y_m": scale * y, "vx_mps": v} for x, y, v in columns("xyv")]}

    lines = {"centerline_waypoints": listed(2), "global_traj_wpnts_iqp": listed(1)}
    (tmp_path / "global_waypoints.json").write_text(json.dumps(lines))
    file = find_centre_line(tmp_path / "hall.yaml")
    assert read_centre_line(file)[0] == pytest.approx(2 * columns("xy"))
    assert read_race_line(file) == pytest.approx(columns("xyv"))
    with pytest.raises(dse.InputError, match=r"centerline_waypoints\.wpnts should list points"):
        read_centre_line(write("other.json", "[]"))


def test_a_published_race_line_has_its_length():
    line = read_race_line(shared("tracks") / "Spielberg/Spielberg_raceline.csv")
    lap_m = np.linalg.norm(line[:, :2] - np.roll(line[:, :2], 1, axis=0), axis=1).sum()
    assert lap_m == pytest.approx(338.13, abs=0.02)
    assert line[:, 2].max() == 8
