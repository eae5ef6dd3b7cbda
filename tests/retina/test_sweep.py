"""The search for new faces while tracking: the lattices' tiles, their schedule, and the time to detect one."""

import cmath

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import activevision
from activevision.methods.retina.lattices import make_tiles
from activevision.methods.retina.periphery import PITCH
from activevision.methods.retina.sweep import TileSweep
from tests.face_images import make_background, make_face_image, paste_face


def list_lattice_points(tile):
    """Return the points of `tile` as x + iy."""
    rows, columns = (np.arange(count) - (count - 1) / 2 for count in (tile.rows, tile.columns))
    offsets = (columns + 1j * rows[:, None]).ravel()
    return complex(tile.x, tile.y) + offsets * cmath.rect(PITCH * tile.scale, tile.roll_rad)


def run_sweep(make_image, frame_count, frame_period_s=1 / 30):
    """Return the due tiles of each frame after the first, with no face tracked."""
    sweep = TileSweep(make_image(0), 0.0, 6)
    return [
        sweep.take_due_tiles(make_image(index), index * frame_period_s, [], False) for index in range(1, frame_count)
    ]


@given(st.integers(70, 700), st.integers(70, 700), st.sampled_from([1, 6]), st.floats(0.1, 0.9), st.floats(0.1, 0.9))
def test_tiles_have_point_near_any_position_at_each_scale_and_roll(width, height, head_count, x, y):
    tiles = [tile for tile in make_tiles((width, height), head_count, 7) if tile.scale == 28]
    rolls_rad = {tile.roll_rad for tile in tiles}
    assert len(rolls_rad) * tiles[0].head_count == 6
    for roll_rad in rolls_rad:
        points = np.concatenate([list_lattice_points(tile) for tile in tiles if tile.roll_rad == roll_rad])
        assert abs(points - complex(x * width, y * height)).min() < 0.75 * PITCH * 28
        assert len(np.unique(points.round(3))) == len(points)


@pytest.mark.parametrize("frame_period_s", [1 / 30, 0.0, -1 / 30])
def test_sweep_scans_still_image_slowly_even_if_clock_stops_or_rewinds(frame_period_s):
    image, tile_count = make_background(), len(make_tiles((640, 480), 6, 13))
    tiles_by_frame = run_sweep(lambda _: image, 1460, frame_period_s)
    assert tile_count <= sum(map(len, tiles_by_frame)) < 3 * tile_count


def test_sweep_scans_changed_region_three_times_and_ignores_exposure():
    image = make_background()
    changed_image = paste_face(image, (110, 110), 30)[0]
    darker_image = (0.8 * image).astype(np.uint8)

    def count_scans_at_face(later_image):
        tiles_by_frame = run_sweep(lambda index: image if index < 40 else later_image, 55)
        tiles = [tile for tiles in tiles_by_frame[39:] for tile in tiles if 28 <= tile.scale < 56]
        return sum(abs(list_lattice_points(tile) - (110 + 110j)).min() < 28 for tile in tiles)

    assert count_scans_at_face(changed_image) == 3
    assert count_scans_at_face(darker_image) == count_scans_at_face(image) < 2


def test_sweep_bounds_work_of_each_frame_when_whole_image_changes():
    rng = np.random.default_rng(0)
    tiles_by_frame = run_sweep(lambda _: rng.integers(0, 256, (480, 640, 1), np.uint8), 90)[35:]
    assert max(map(len, tiles_by_frame)) <= 2
    assert sum(map(len, tiles_by_frame)) > 20


@pytest.mark.parametrize("roll_deg", [0, 35, 90, 180, -145])
@pytest.mark.parametrize("has_tracked_face", [False, True])
def test_tracker_reports_small_new_face_within_half_a_second_at_1080p(roll_deg, has_tracked_face):
    size, tracker = (1920, 1080), activevision.Tracker()
    image = make_face_image((600, 450), 110, size=size)[0] if has_tracked_face else make_background(size)
    later_image = paste_face(image, (1500 + roll_deg, 700), 30, roll_deg)[0]
    counts = [len(tracker.update(image if index < 40 else later_image, index / 30).targets) for index in range(55)]
    assert (counts[39], counts[-1]) == (has_tracked_face, has_tracked_face + 1)
