"""The pyramid filter bank and the distance map of `template`, against direct 2-D convolution."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from activevision.methods.store import BUILTIN_MODEL_DIRECTORY, read_model
from activevision.methods.template.distance_map import compute_distance_map
from activevision.methods.template.features import FeatureExtractor, PyramidCache
from activevision.methods.template.filter_bank import make_reference_kernels
from activevision.methods.template.model import unpack_template
from activevision.vision.images import to_grey
from tests.face_images import load_portrait


@pytest.fixture(scope="module")
def image():
    """Return a 301×243 grey crop of the portrait's face."""
    return cv2.resize(to_grey(load_portrait())[50:170, 150:300], (301, 243), interpolation=cv2.INTER_CUBIC)


@pytest.fixture(scope="module")
def reference_magnitudes(image):
    """Return the (height, width, 48) magnitudes by cv2.filter2D."""
    pixels = image.astype(np.float32)
    pairs = [(kernel.real, kernel.imag) for band in make_reference_kernels() for kernel in band]
    return np.stack([np.hypot(*(cv2.filter2D(pixels, -1, part) for part in pair)) for pair in pairs], axis=-1)


@pytest.fixture(scope="module")
def metric():
    """Return the search metric of the built-in model."""
    return unpack_template(read_model(BUILTIN_MODEL_DIRECTORY / "template.npz")).search


def compute_magnitudes(image, positions, scale_index=0, box=None):
    """Return the (n, 48) Gabor magnitudes at the (x, y) `positions`."""
    extractor = FeatureExtractor(image, scale_index, box)
    return extractor.compute_magnitudes(extractor.snap_positions(np.array(positions, float)), scale_index)


def test_filter_bank_matches_reference_kernels(image, reference_magnitudes):
    positions = np.random.default_rng(0).integers(0, image.shape[::-1], (300, 2))
    expected = reference_magnitudes[positions[:, 1], positions[:, 0]]
    assert expected.shape == (300, 48)
    errors = np.linalg.norm(compute_magnitudes(image, positions) - expected, axis=0) / np.linalg.norm(expected, axis=0)
    assert errors.max() < 0.02


def test_distance_map_matches_reference_including_borders(image, reference_magnitudes, metric):
    expected = np.sqrt(metric.compute_squared_distances(reference_magnitudes.reshape(-1, 48), 1)).reshape(image.shape)
    errors = abs(compute_distance_map(image, metric, 1) / expected - 1)
    assert np.percentile(errors, 99.9) < 0.02
    assert max(errors[[0, -1]].mean(), errors[:, [0, -1]].mean()) < 0.01


def test_magnitudes_ignore_brightness_and_distances_ignore_contrast(image, metric):
    positions, dark_image = [(100, 100), (3, 240)], image // 4
    expected = compute_magnitudes(dark_image, positions)
    assert compute_magnitudes(dark_image + 150, positions) == pytest.approx(expected, abs=2e-3)
    distances = metric.compute_squared_distances(compute_magnitudes(dark_image * 3, positions), 0)
    assert distances == pytest.approx(metric.compute_squared_distances(expected, 0), 1e-3)


def test_distance_is_maximal_for_uniform_image(image, metric):
    uniform_image = np.full((40, 50), 255, np.uint8)
    distances = compute_distance_map(uniform_image, metric)
    assert distances.min() >= compute_distance_map(image, metric).max()
    (sparse_squared_distance,) = metric.compute_squared_distances(compute_magnitudes(uniform_image, [(5, 5)]), 0)
    assert sparse_squared_distance == pytest.approx(distances[5, 5] ** 2, 1e-3)


@pytest.mark.parametrize("scale_index", [-8, 8, 16])
def test_coarse_magnitudes_are_unchanged_when_image_and_filters_scale_together(image, scale_index):
    scale, position = 2 ** (scale_index / 8), np.array([106, 102])
    resized = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    expected = compute_magnitudes(image, [position])[0, 16:]
    actual = compute_magnitudes(resized, [(position + 0.5) * scale - 0.5], scale_index)[0, 16:]
    assert np.linalg.norm(actual - expected) < 0.06 * np.linalg.norm(expected)


@settings(max_examples=40, deadline=None)
@given(st.integers(1, 243), st.integers(1, 301), st.integers(-26, 20), st.floats(-99, 400), st.floats(-99, 400))
def test_magnitudes_are_independent_of_box(image, height, width, scale_index, x, y):
    crop = image[:height, :width]
    expected = compute_magnitudes(crop, [(x, y)], scale_index)
    assert compute_magnitudes(crop, [(x, y)], scale_index, (x, y, x, y)) == pytest.approx(expected, abs=2e-3)


def test_magnitudes_are_independent_of_other_positions_in_the_same_row(image):
    positions = np.random.default_rng(0).integers((0, 100), (301, 103), (60, 2))
    expected = np.concatenate([compute_magnitudes(image, [position]) for position in positions])
    assert compute_magnitudes(image, positions) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("scale_index", [-12, 0, 5, 14])
@pytest.mark.parametrize("box", [(110, 90, 130, 120), (20, 90, 130, 400)])
def test_pyramid_cache_matches_new_extractor_whether_or_not_its_pyramid_covers_the_request(image, scale_index, box):
    pyramids, positions = PyramidCache(image), np.array([(0.0, 0.0), (120.0, 100.0), (300.0, 240.0)])
    pyramids.get_extractor(0, (100, 80, 200, 160))
    extractor = pyramids.get_extractor(scale_index, box)
    magnitudes = extractor.compute_magnitudes(extractor.snap_positions(positions), scale_index)
    assert magnitudes == pytest.approx(compute_magnitudes(image, positions, scale_index, box), abs=2e-3)
