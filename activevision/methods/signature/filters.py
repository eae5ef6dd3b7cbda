"""Gabor filters on the polar patch grid, and their selection from the information diagram (equations 15 to 19).

A filter is a row (orientation in radians, σ, wavelength), with both lengths in sizes.
"""

from functools import cache

import cv2
import numpy as np

from activevision.methods.signature.pyramid import FloatArray
from activevision.methods.signature.sampling import PATCH_GRID, SAMPLE_AREAS
from activevision.vision.gabor import evaluate_gabor

SIGMAS = 0.03 * 2 ** (np.arange(12) / 3)
WAVELENGTHS = 0.06 * 2 ** (np.arange(16) / 3)
_WAVELENGTH_RATIOS = WAVELENGTHS / SIGMAS[:, None]
# Indexed [σ, wavelength]. The grid undersamples a shorter carrier, and a longer one barely varies within the envelope.
VALID_FILTER_MASK = (_WAVELENGTH_RATIOS > 1.2) & (_WAVELENGTH_RATIOS < 8.1)
_MAX_SHORT_RATIO, _MIN_LONG_RATIO = 1.7, 2.4  # the two wavelength bands of `select_diverse_filters`


def compute_feature_taps(filters: FloatArray) -> FloatArray:
    """Return (2n, len(PATCH_GRID)) weights for the real and imaginary response of each of n filters (equation 19)."""
    x, y = PATCH_GRID.T
    taps = np.array(
        [evaluate_gabor(x, y, sigma, wavelength, theta, SAMPLE_AREAS) for theta, sigma, wavelength in filters]
    )
    return np.stack([taps.real, taps.imag], axis=1).reshape(-1, len(PATCH_GRID)).astype(np.float32)


def list_orientations_rad(count: int) -> FloatArray:
    """Return `count` evenly spaced orientations in [0, π)."""
    return np.arange(count) * np.pi / count


def compute_information_diagrams(patches: FloatArray, orientation_count: int) -> FloatArray:
    """Return the mean response magnitude of `patches` by [orientation, σ, wavelength], 0 if invalid (equation 15)."""
    responses = patches @ _get_diagram_taps(orientation_count).T
    magnitudes = np.hypot(responses[:, ::2], responses[:, 1::2]).mean(axis=0)
    diagrams = np.zeros((orientation_count, *VALID_FILTER_MASK.shape))
    diagrams[:, VALID_FILTER_MASK] = magnitudes.reshape(orientation_count, -1)
    return diagrams


def select_peak_filters(diagrams: FloatArray) -> FloatArray:
    """Return the filters at the two highest local maxima of each orientation's diagram (equations 17 and 18).

    If a diagram has one local maximum, the second filter is at its next highest value.
    """
    filters = []
    for theta, diagram in zip(list_orientations_rad(len(diagrams)), diagrams, strict=True):
        is_peak = VALID_FILTER_MASK & (diagram == cv2.dilate(diagram, np.ones((3, 3), np.uint8)))
        rows, columns = np.unravel_index(np.lexsort((diagram.ravel(), is_peak.ravel()))[:-3:-1], diagram.shape)
        filters += [(theta, SIGMAS[row], WAVELENGTHS[column]) for row, column in zip(rows, columns, strict=True)]
    return np.array(filters)


def select_diverse_filters(diagrams: FloatArray) -> FloatArray:
    """Return the strongest short-wavelength and long-wavelength filter at each orientation and every second σ.

    These are less redundant than `select_peak_filters`, whose maxima barely differ between adjacent orientations.
    """
    filters = []
    for theta, diagram in zip(list_orientations_rad(len(diagrams)), diagrams, strict=True):
        for row in range(1, len(SIGMAS), 2):
            for band in (_WAVELENGTH_RATIOS[row] < _MAX_SHORT_RATIO, _WAVELENGTH_RATIOS[row] > _MIN_LONG_RATIO):
                is_candidate = band & VALID_FILTER_MASK[row]
                if is_candidate.any():
                    filters.append((theta, SIGMAS[row], WAVELENGTHS[np.where(is_candidate, diagram[row], -1).argmax()]))
    return np.array(filters)


@cache
def _get_diagram_taps(orientation_count: int) -> FloatArray:
    """Return the feature taps of every valid filter at each orientation."""
    orientations, cells = list_orientations_rad(orientation_count), np.argwhere(VALID_FILTER_MASK)
    return compute_feature_taps(
        np.array([(theta, SIGMAS[i], WAVELENGTHS[j]) for theta in orientations for i, j in cells])
    )
