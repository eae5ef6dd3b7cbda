"""The compiled kernels, compared with NumPy references."""

import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import to_builtins
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import map_coordinates, uniform_filter

from activevision.methods.retina.architecture import get_layer_arrays, pack_model
from activevision.methods.retina.lattices import Tile, stack_tiles
from activevision.methods.retina.layout import (
    COARSE,
    GRIDS,
    MAP_SIDE,
    PATCH_SIDE,
    PERIPHERY,
    STAGE_NAMES,
    VERIFIER,
    read_layout,
)
from activevision.methods.retina.migration import migrate_periphery
from activevision.methods.retina.network import allocate_workspace, evaluate_stage
from activevision.methods.retina.periphery import LATTICE_POINT, PROPOSAL_SCORE, SACCADE_END
from activevision.methods.retina.search import scan_tiles
from activevision.methods.store import Model, read_model
from activevision.training.retina.parameters import export_layers, initialise_layers
from activevision.training.retina.recipe import make_recipes
from activevision.vision import jets
from activevision.vision.gabor import make_gabor_kernel
from activevision.vision.grids import make_log_cartesian_grid, make_log_polar_grid
from activevision.vision.pyramid import LEVEL_COUNT, build_pyramid, make_rows_contiguous, sample_patch, select_level
from tests.face_images import load_portrait


def build_full_pyramid(image, first_level=0):
    """Return the pyramid of the whole `image`, from `first_level` on."""
    return build_pyramid(make_rows_contiguous(image), 0.0, 0.0, 1e4, first_level, LEVEL_COUNT - 1, 0)


def get_level(pyramid, level):
    """Return one level's (height, width) pixels, and the left and top of its window."""
    start, left, top, width, height = pyramid.windows[level]
    return pyramid.pixels[start : start + width * height].reshape(height, width), left, top


def make_random_model(grid):
    """Return an untrained `retina` model for `grid`."""
    rng, recipes, arrays = np.random.default_rng(0), make_recipes(grid, has_pose=True), {}
    for stage, recipe in enumerate(recipes):
        arrays |= export_layers(initialise_layers(recipe, rng), stage, len(recipe.layout.outputs))
    return Model("retina", (), {"grid": grid, "layout": to_builtins([recipe.layout for recipe in recipes])}, arrays)


def sample_reference_patch(pyramid, x, y, step_px, roll_rad, mirror, side=PATCH_SIDE):
    """Return the (side, side) patch by SciPy's bilinear interpolation. `mirror` is 1 or -1."""
    level = select_level(step_px)
    pixels, left, top = get_level(pyramid, level)
    offsets = np.arange(side) - side // 2
    positions = complex(x, y) + (mirror * offsets + 1j * offsets[:, None]) * step_px * np.exp(1j * roll_rad)
    positions = (positions + 0.5 + 0.5j) / 2**level - 0.5 - 0.5j - complex(left, top)
    return map_coordinates(pixels.astype(float), [positions.imag, positions.real], order=1, mode="nearest")


def compute_reference_features(patch, grid_points, map_side=None):
    """Return the normalised real parts, imaginary parts and magnitudes of the Gabor jets at `grid_points`.

    With `map_side`, the points form a square map, and the mean energy is local.
    """
    x, y = np.transpose(grid_points) + len(patch) // 2 - jets.FILTER_RADIUS
    responses = np.einsum("pyx,yxo->po", sliding_window_view(patch, (7, 7))[y, x], jets.FILTERS)
    energy = np.linalg.norm(responses, axis=1, keepdims=True)
    features = np.hstack([responses.real, responses.imag, abs(responses)])
    mean_energy = energy.mean()
    if map_side:
        planes = energy.reshape(map_side, map_side), np.ones((map_side, map_side))
        totals, counts = (uniform_filter(plane, 2 * jets.LOCAL_MEAN_RADIUS + 1, mode="constant") for plane in planes)
        mean_energy = (totals / counts).reshape(-1, 1)
    return features / (energy + jets.MEAN_ENERGY_WEIGHT * mean_energy + jets.MIN_ENERGY)


def run_reference_readout(model, stage, values):
    """Return the outputs of the layers of `stage` for the (height, width, channels) `values`, by NumPy."""
    convolutions = read_layout(model)[stage].convolutions
    for index, (kernel_side, stride) in enumerate(convolutions):
        weights, (gains, biases) = get_layer_arrays(model, stage, index)
        windows = sliding_window_view(values, (kernel_side, kernel_side), (0, 1))[::stride, ::stride]
        values = np.moveaxis(windows, 2, -1).reshape(*windows.shape[:2], -1) @ weights * gains + biases
        values = np.maximum(values, 0) if index < len(convolutions) - 1 else values
    return values


@given(st.integers(8, 50), st.integers(8, 50), st.sampled_from([1, 3, 4]), st.integers(0, 2), st.integers(0, 99))
def test_pyramid_first_level_is_mean_grey_of_four_pixels_per_block(height, width, channels, level, seed):
    image = np.random.default_rng(seed).integers(0, 256, (height, width + 3, channels), np.uint8)[:, :width]
    grey = image[..., 0] * 8.0 if channels == 1 else image[..., :3] @ np.array([1.0, 5, 2])
    block = 2**level
    blocks = grey[: height // block * block, : width // block * block].reshape(height // block, block, -1, block)
    rows, columns = [block // 4, block - 1 - block // 4], [(block - 1) // 2, block // 2]
    expected = blocks[:, rows][..., columns].mean((1, 3)) / 8
    assert np.array_equal(get_level(build_full_pyramid(image, level), level)[0], np.floor(expected + 0.5))


@given(st.floats(-50, 560), st.floats(-50, 560), st.floats(12, 90))
def test_pyramid_window_equals_same_region_of_full_pyramid(x, y, radius_px):
    windowed, full = build_pyramid(load_portrait(), x, y, radius_px, 1, 3, 0), build_full_pyramid(load_portrait(), 1)
    for level in np.flatnonzero(windowed.windows[:, 3]):
        pixels, left, top = get_level(windowed, level)
        assert np.array_equal(pixels, get_level(full, level)[0][top:, left:][: len(pixels), : pixels.shape[1]])


def test_pyramid_level_is_box_average_of_finer_level():
    pyramid = build_full_pyramid(load_portrait())
    expected = get_level(pyramid, 2)[0].reshape(64, 2, 64, 2).mean((1, 3))
    assert abs(get_level(pyramid, 3)[0] - expected).max() <= 0.5


@given(st.floats(-30, 540), st.floats(-30, 540), st.floats(0.3, 12), st.floats(-7, 7), st.sampled_from([1.0, -1.0]))
def test_sample_patch_is_bilinear_at_any_fixation(x, y, step_px, roll_rad, mirror):
    pyramid, patch = build_full_pyramid(load_portrait()), np.empty(PATCH_SIDE**2, np.float32)
    sample_patch(pyramid, (x, y, step_px, roll_rad), mirror, PATCH_SIDE, PATCH_SIDE, patch)
    assert patch == pytest.approx(sample_reference_patch(pyramid, x, y, step_px, roll_rad, mirror).ravel(), abs=0.2)


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("stage", range(COARSE, len(STAGE_NAMES)))
def test_evaluate_stage_equals_numpy_reference(grid, stage):
    model, pyramid, workspace = make_random_model(grid), build_full_pyramid(load_portrait()), allocate_workspace()
    layout = read_layout(model)[stage]
    evaluate_stage(pack_model(model), pyramid, stage, (220.0, 108.0, 45.0, 0.2), -1.0, workspace)
    patches = [sample_reference_patch(pyramid, 220, 108, 45 * step, 0.2, -1, 48) for step in layout.patch_steps]
    if stage == VERIFIER:
        map_points = np.indices((MAP_SIDE, MAP_SIDE)).T.reshape(-1, 2) - MAP_SIDE // 2
        maps = [
            compute_reference_features(patches[0], 2 * map_points),
            compute_reference_features(patches[1], map_points),
        ]
        features = np.hstack(maps).reshape(MAP_SIDE, MAP_SIDE, -1)
    else:
        features = np.reshape([compute_reference_features(patch, layout.grid_points) for patch in patches], (1, 1, -1))
    assert workspace.features[: features.size] == pytest.approx(features.ravel(), abs=2e-3)
    assert workspace.outputs[:12] == pytest.approx(run_reference_readout(model, stage, features)[0, 0, :12], abs=0.002)


@pytest.mark.parametrize("roll_rad", [0.0, 2.1])
def test_scan_tiles_equals_numpy_reference(roll_rad):
    model, pyramid = make_random_model("log-polar"), build_full_pyramid(load_portrait())
    tiles = stack_tiles([Tile(220.0, 130.0, 30.0, roll_rad, 4, 4, 6)])
    proposals = scan_tiles(pack_model(model), pyramid, tiles, -math.inf)
    patch = sample_reference_patch(pyramid, 220, 130, 30 / 8, roll_rad, 1, 64)
    features = compute_reference_features(patch, 3 * (np.indices((15, 15)).T.reshape(-1, 2) - 7), 15)
    heads = run_reference_readout(model, PERIPHERY, features.reshape(15, 15, -1))[..., :30].reshape(-1, 5)
    assert proposals[:, PROPOSAL_SCORE] == pytest.approx(heads[:, 0], abs=0.002)
    head_rolls_rad = np.tile(np.arange(6) * math.pi / 3, 16)
    assert proposals[:, SACCADE_END][:, 3] == pytest.approx(roll_rad + head_rolls_rad + heads[:, 4], abs=0.002)
    first_point = 220 + 130j - (1.5 + 1.5j) * 22.5 * np.exp(1j * roll_rad)
    assert complex(*proposals[0, LATTICE_POINT][:2]) == pytest.approx(first_point)


def test_migrate_periphery_gives_same_outputs_for_same_features():
    model = read_model(Path(__file__).parents[1] / "released" / "files" / "retina.npz")
    features = np.random.default_rng(0).uniform(-1, 1, (9, 9, 12))
    columns, rows = np.transpose(read_layout(model)[PERIPHERY].grid_points) // 2 + 4
    expected = run_reference_readout(model, PERIPHERY, features[rows, columns].reshape(1, 1, -1))
    assert run_reference_readout(migrate_periphery(model), PERIPHERY, features) == pytest.approx(expected)


def test_gabor_kernel_has_no_dc_response_and_selects_its_own_grating():
    kernel = make_gabor_kernel(12, 3.0, 6.0, math.pi / 2)
    grating = np.cos(2 * np.pi * np.arange(-12, 13) / 6)[:, None] * np.ones(25)
    assert abs(kernel.sum()) < 1e-12
    assert abs((kernel * grating).sum()) == pytest.approx(0.5, abs=0.01)
    assert abs((kernel * grating.T).sum()) < 0.01


def test_grids_start_at_centre_and_have_requested_rings_and_rows():
    polar, cartesian = make_log_polar_grid((2, 4), (3, 5)), make_log_cartesian_grid((1, 4))
    assert np.hypot(*polar.T) == pytest.approx([0] + [2] * 3 + [4] * 5)
    assert tuple(cartesian[0]) == (0, 0)
    assert {*map(tuple, cartesian)} == {(x, y) for x in (-4, -1, 0, 1, 4) for y in (-4, -1, 0, 1, 4)}
