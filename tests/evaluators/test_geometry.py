import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from dse.evaluators.closed_loop.clearance import least_clearance
from dse.evaluators.closed_loop.lidar import Scanner
from dse.evaluators.closed_loop.scenario import Corridor, Lidar, Scenario
from dse.evaluators.closed_loop.track import Track, corridor_track, outline_walls
from dse.evaluators.perception.samples import draw_corridors

seeds = st.integers(0, 10**6)


def cross(a, b):
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def cast(walls, origin, angles, reach):
    """Every ray against every segment."""
    rays = np.stack([np.cos(angles), np.sin(angles)], axis=-1)[:, None]
    start, along = walls[:, :2] - origin, walls[:, 2:] - walls[:, :2]
    with np.errstate(divide="ignore", invalid="ignore"):
        distance, share = cross(start, along) / cross(rays, along), cross(start, rays) / cross(rays, along)
    return np.where((distance > 0) & (share >= 0) & (share <= 1), distance, reach).min(axis=1).clip(max=reach)


@given(seeds, st.floats(0.5, 6.2))
def test_scans_equal_plain_ray_casting(seed, fov):
    rng = np.random.default_rng(seed)
    walls, pose = rng.uniform(-8, 8, (12 + seed % 30, 4)), rng.uniform(-7, 7, 3)
    scanner = Scanner(Lidar(beams=257, fov_rad=fov, range_m=9, noise_m=0), rng)
    angles = pose[2] + np.linspace(-fov / 2, fov / 2, 257)
    # In single precision, a ray that just touches the end of a wall may go either way.
    expected = [cast(walls, pose[:2], angles + turn, 9) for turn in (0, -2e-5, 2e-5)]
    both_faces = np.concatenate([walls, np.roll(walls, 2, axis=1)])
    far = np.array([5e5, 6e6, 0]) * (seed % 2)  # a map in UTM coordinates
    scan = scanner.scan(both_faces[None] + np.tile(far[:2], 2), pose[None] + far, scanner.draw_windows(1))[0]
    assert np.isclose(scan, expected, rtol=1e-3).any(axis=0).all()
    assert np.isclose(scan, expected[0], rtol=1e-3).sum() >= 256


@pytest.mark.parametrize(("reading", "metres"), [("range", 30), ("zero", 0)])
def test_rays_are_dropped_in_runs_of_the_stated_share_and_length(reading, metres):
    scanner = Scanner(Lidar(dropped=0.15, dropped_run=5, dropped_reading=reading), np.random.default_rng(0))
    box = outline_walls(np.array([[-2.0, -2], [2, -2], [2, 2], [-2, 2]]))
    scans = scanner.scan(box[None], np.zeros((200, 3)), scanner.draw_windows(200))
    for each in (scans, scanner.with_rays_dropped(np.full((200, 1080), 2.5, "f"))):
        dropped = each == metres
        assert (dropped | (np.abs(each - 2.4) < 0.5)).all()
        assert dropped.mean() == pytest.approx(0.15, abs=0.015)
        assert dropped.sum() / (dropped[:, 1:] & ~dropped[:, :-1]).sum() == pytest.approx(5, rel=0.1)


def test_noise_has_the_stated_spread_and_differs_between_scans():
    scanner = Scanner(Lidar(), np.random.default_rng(0))
    noise = scanner.scan(np.empty((1, 0, 4)), np.zeros((50, 3)), scanner.draw_windows(50)) - 30
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.01), abs=3e-4)
    assert np.abs(np.corrcoef(noise) - np.eye(50)).max() < 0.15


@given(seeds)
def test_clearance_equals_that_of_sampled_points(seed):
    rng = np.random.default_rng(seed)
    walls, poses = rng.uniform(-2, 2, (2, 4)), rng.normal(0, 0.08, (12, 1, 3)).cumsum(axis=0)
    points = np.concatenate([np.linspace(wall[:2], wall[2:], 400) for wall in walls])
    body = np.stack(np.meshgrid(np.linspace(-0.3, 0.3, 31), np.linspace(-0.1, 0.1, 11)), axis=-1).reshape(-1, 2)
    gaps = []
    for x, y, yaw in poses[:, 0]:
        gaps.append(cdist(body @ [[np.cos(yaw), np.sin(yaw)], [-np.sin(yaw), np.cos(yaw)]] + [x, y], points).min())
    assert least_clearance(walls, poses, 0.6, 0.2)[:, 0] == pytest.approx(np.minimum.accumulate(gaps), abs=0.02)


def test_truth_and_starts_on_the_corridor():
    track = Track(**corridor_track(Corridor()))
    assert track.truth(np.array([[6.0, 1.0, 2 * np.pi - 0.2]]))[:, 0] == pytest.approx([4.5, 3.25, -0.2])
    starts = track.starts(Scenario())
    assert len(starts) == 21
    assert starts[0] == pytest.approx([0, -2.8, -np.pi / 3])


def test_training_labels_agree_with_the_walls_and_span_1_to_8_m():
    walls, poses, (width, distance, heading) = draw_corridors(np.random.default_rng(0), 300)
    sides = [cast(w, pose[:2], np.array([-np.pi / 2, np.pi / 2]), 99) for w, pose in zip(walls, poses, strict=True)]
    assert np.array(sides) == pytest.approx(np.column_stack([distance, width - distance]))
    assert (width.min(), width.max()) == pytest.approx((1, 8))
    assert (heading == poses[:, 2]).all()
