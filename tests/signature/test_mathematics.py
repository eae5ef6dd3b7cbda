"""The signal processing and estimators of `signature`, against their mathematical definitions."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import j0

from activevision.methods.signature import filters
from activevision.methods.signature.constellation import fit_similarity
from activevision.methods.signature.pyramid import HalfOctavePyramid, make_poses, rotate_weights
from activevision.methods.signature.saliency import (
    SaliencyMaps,
    compute_frequency_response,
    find_intrinsic_scale_indices,
)
from activevision.methods.signature.sampling import ANGLE_COUNT, rotate_patches
from activevision.methods.signature.size_hypotheses import find_size_hypotheses, normalise_signatures
from activevision.methods.signature.stages import detect_keypoints
from activevision.training.signature.estimators import fit_chi_square_threshold
from tests.face_images import POINTS, load_portrait

CENTRE = np.array([128 + 128j])


def make_disc_image(radius):
    """Return a grey image with a dark disc of `radius` pixels at CENTRE."""
    return cv2.circle(np.full((257, 257), 200, np.uint8), (128, 128), radius, 40, -1, cv2.LINE_AA)


@pytest.mark.parametrize("ratio", [0.3, 0.7, 1.5, 2.5])
def test_frequency_response_equals_hankel_transform_of_equation_6(ratio):
    r = np.arange(0.0005, 300, 0.001)
    kernel = np.sqrt(np.pi / 2) / r * (j0(2 * np.pi * r) - np.exp(-2 * np.pi * r))
    hankel = 2 * np.pi * (kernel * j0(2 * np.pi * ratio * r) * r * np.exp(-((r / 100) ** 2))).sum() * 0.001
    assert compute_frequency_response(ratio) == pytest.approx(hankel, rel=0.03)


def test_signature_is_invariant_to_brightness():
    dark, bright = (
        SaliencyMaps(HalfOctavePyramid(make_disc_image(10) + brightness_offset)).sample_signatures(CENTRE)
        for brightness_offset in (0, 50)
    )
    assert np.abs(dark).max() > 10
    np.testing.assert_allclose(dark, bright, atol=0.01)


def test_signature_shifts_one_octave_when_pattern_doubles():
    small, large = (
        SaliencyMaps(HalfOctavePyramid(make_disc_image(radius))).sample_signatures(CENTRE) for radius in (8, 16)
    )
    assert np.corrcoef(small[0, 2:16], large[0, 6:20])[0, 1] > 0.97
    assert np.abs(large).max() == pytest.approx(np.abs(small).max(), rel=0.1)


def test_intrinsic_scale_is_zero_crossing_nearest_peak():
    signatures = np.array([[1.0, -1, -2, -3, -9, -1, 1, 2], [1, 2, 3, 4, 3, 2, 1, 1]])
    np.testing.assert_allclose(find_intrinsic_scale_indices(signatures), [5.5, np.nan])


def test_extrema_include_blob_centre():
    assert np.abs(HalfOctavePyramid(make_disc_image(4)).find_extrema()[0] - CENTRE).min() < 1


def test_rotated_taps_equal_filter_at_that_orientation_and_conjugate_at_180_degrees():
    rotated_taps = rotate_weights(filters.compute_feature_taps(np.array([[0.0, 0.2, 0.5]])), 48)
    np.testing.assert_allclose(
        rotated_taps[5], filters.compute_feature_taps(np.array([[np.radians(37.5), 0.2, 0.5]])), atol=1e-5
    )
    np.testing.assert_allclose(rotated_taps[24], rotated_taps[0] * [[1], [-1]], atol=1e-5)


def test_information_diagram_peaks_at_grating_orientation_and_wavelength():
    grating = (128 + 100 * np.sin(2 * np.pi * np.indices((257, 257))[0] / 24)).astype(np.uint8)
    diagrams = filters.compute_information_diagrams(
        HalfOctavePyramid(grating).sample_patches(make_poses(CENTRE, 100)), 4
    )
    assert diagrams.max(axis=(1, 2)).argmax() == 2
    assert filters.select_peak_filters(diagrams)[4, 2] == pytest.approx(0.24, rel=0.3)


@pytest.mark.parametrize("step_px", [0.7, 1.5, 4.0])
def test_patch_is_independent_of_box_and_step(step_px):
    pose = make_poses(np.array([complex(*POINTS["nose"])]), 90j)
    expected, actual = (
        HalfOctavePyramid(load_portrait()).sample_patches(pose),
        HalfOctavePyramid(load_portrait(), step_px, (101, 13, 350, 260)).sample_patches(pose),
    )
    assert np.corrcoef(expected[0], actual[0])[0, 1] > 0.98


def test_rotated_patch_equals_patch_sampled_at_that_roll():
    pyramid, position, steps = HalfOctavePyramid(load_portrait()), complex(*POINTS["nose"]), np.array([0, 5, 31])
    patches = pyramid.sample_patches(make_poses(position, 60 * np.exp(2j * np.pi * steps / ANGLE_COUNT)))
    np.testing.assert_allclose(rotate_patches(patches, np.zeros(3, int), steps), patches, atol=0.01)


def test_size_hypothesis_scores_equal_quadratic_form_of_gamma_signature():
    keypoints = detect_keypoints(HalfOctavePyramid(load_portrait()[:150, 150:300]))
    form = np.random.default_rng(0).normal(size=(15, 15))
    rows, poses, scores = find_size_hypotheses(keypoints, form, -np.inf)
    assert len(set(keypoints.levels[rows])) > 3
    signatures = keypoints.saliency.extract_gamma_signatures(keypoints.signatures[rows], poses[:, 1].real)
    vectors = np.column_stack([normalise_signatures(signatures), np.ones(len(rows))])
    np.testing.assert_allclose(scores, np.einsum("ni,ij,nj->n", vectors, form, vectors), atol=1e-4)


@given(st.complex_numbers(max_magnitude=1e4), st.complex_numbers(min_magnitude=1, max_magnitude=1e3))
def test_similarity_fit_recovers_pose_and_ignores_zero_weight_point(origin, scale_rotation):
    offsets = np.array([-0.5, 0.5, 0.6j, 1j])
    positions = origin + scale_rotation * offsets + [0, 0, 0, 99]
    np.testing.assert_allclose(
        fit_similarity(offsets, positions[None], np.array([[1, 2, 1, 0]])), [[origin, scale_rotation]], atol=1e-5
    )


def test_chi_square_threshold_passes_requested_fraction():
    distances = 3 * np.random.default_rng(0).chisquare(20, 100_000)
    assert (distances < fit_chi_square_threshold(distances, 0.99)).mean() == pytest.approx(0.99, abs=0.002)
