"""Kernels that turn a YCrCb window into dense Gabor and colour features, and compare them with a template."""

import numpy as np
from numpy.typing import NDArray

from activevision.tracking.window import WINDOW_PX, WINDOW_TO_BOX_RATIO
from activevision.values import Float32Array, Image
from activevision.vision.images import NEUTRAL_CHROMA
from activevision.vision.jets import FEATURES_PER_JET, FILTER_RADIUS, JET_SIZE, compute_jets
from activevision.vision.jit import kernel

CELL_COUNT = WINDOW_PX // 2  # on each side of the feature grid
BOX_CELLS = CELL_COUNT / WINDOW_TO_BOX_RATIO
GRID_CENTRE = (CELL_COUNT - 1) / 2
CHANNEL_COUNT = 11  # four orientations at two octaves, luma, and two chroma channels
GABOR_CHANNEL_COUNT = _LUMA_CHANNEL = 8
_MARGIN_CELLS = FILTER_RADIUS  # in which no jet fits
_TEMPLATE_START, _TEMPLATE_END = 8, 24
_MAGNITUDE_OFFSET, _ENERGY_OFFSET = FEATURES_PER_JET - 4, FEATURES_PER_JET
_CONTEXT_WEIGHT = 1.0  # of the window's mean energy in each cell's contrast normalisation
_MIN_ENERGY = 0.3  # grey levels; keeps the noise of a plain surface from being amplified
_LUMA_WEIGHT, _MIN_LUMA_DEVIATION = 0.2, 4.0
_CHROMA_WEIGHT = 1 / 60

_LUMA_BINS, _CHROMA_BINS, _CHROMA_BIN_WIDTH = 16, 9, 8
COLOUR_BIN_COUNT = _LUMA_BINS * _CHROMA_BINS**2

_INTERIOR = np.arange(_MARGIN_CELLS, CELL_COUNT - _MARGIN_CELLS)
_COARSE_OFFSETS = (_INTERIOR[:, None] * CELL_COUNT + _INTERIOR).ravel()
_FINE_OFFSETS = (_INTERIOR[:, None] * 2 * WINDOW_PX + 2 * _INTERIOR).ravel()


@kernel
def extract_features(window: Image, gain: float) -> tuple[Float32Array, NDArray[np.int64]]:
    """Return the (11, 32, 32) zero-mean features of a (64, 64, 3) window, and the (32, 32) colour bin of each cell.

    Luma and chroma are multiplied by `gain`, which spreads a dark scene over the bins.
    """
    features = np.zeros((CHANNEL_COUNT, CELL_COUNT, CELL_COUNT), np.float32)
    colour_bins = np.empty((CELL_COUNT, CELL_COUNT), np.int64)
    luma = np.empty(WINDOW_PX * WINDOW_PX, np.float32)
    for y in range(WINDOW_PX):
        for x in range(WINDOW_PX):
            luma[y * WINDOW_PX + x] = gain * window[y, x, 0]
    for y in range(CELL_COUNT):
        for x in range(CELL_COUNT):
            for channel in range(3):
                upper, lower = window[2 * y, 2 * x :, channel], window[2 * y + 1, 2 * x :, channel]
                level = (np.int64(upper[0]) + upper[1] + lower[0] + lower[1]) / 4 - (NEUTRAL_CHROMA if channel else 0)
                features[_LUMA_CHANNEL + channel, y, x] = gain * level
            luma_bin = min(int(features[_LUMA_CHANNEL, y, x]) * _LUMA_BINS // 256, _LUMA_BINS - 1)
            red_bin = _get_chroma_bin(features[_LUMA_CHANNEL + 1, y, x])
            blue_bin = _get_chroma_bin(features[_LUMA_CHANNEL + 2, y, x])
            colour_bins[y, x] = (luma_bin * _CHROMA_BINS + red_bin) * _CHROMA_BINS + blue_bin
    _write_gabor_magnitudes(luma, WINDOW_PX, _FINE_OFFSETS.copy(), features, 0)
    _write_gabor_magnitudes(features[_LUMA_CHANNEL].ravel(), CELL_COUNT, _COARSE_OFFSETS.copy(), features, 4)
    for channel in range(_LUMA_CHANNEL, CHANNEL_COUNT):
        values = features[channel].ravel()
        total = squares = 0.0
        for value in values:
            total, squares = total + value, squares + value * value
        mean = total / values.size
        deviation = np.sqrt(max(squares / values.size - mean * mean, 0.0))
        weight = _LUMA_WEIGHT / (deviation + _MIN_LUMA_DEVIATION) if channel == _LUMA_CHANNEL else _CHROMA_WEIGHT
        for index in range(values.size):
            values[index] = (values[index] - mean) * weight
    return features, colour_bins


@kernel
def _get_chroma_bin(chroma: float) -> int:
    return min(max(int(chroma / _CHROMA_BIN_WIDTH + _CHROMA_BINS / 2), 0), _CHROMA_BINS - 1)


@kernel
def _write_gabor_magnitudes(
    luma: Float32Array, column_count: int, offsets: NDArray[np.int64], features: Float32Array, first_channel: int
) -> None:
    """Fill four channels with the contrast-normalised, zero-mean magnitudes of the jets at `offsets` of `luma`."""
    jets = np.empty(len(offsets) * JET_SIZE, np.float32)
    compute_jets(luma, column_count, 0, offsets, jets)
    mean_energy = 0.0
    for index in range(len(offsets)):
        mean_energy += jets[index * JET_SIZE + _ENERGY_OFFSET] / len(offsets)
    energy_floor = np.float32(_CONTEXT_WEIGHT * mean_energy + _MIN_ENERGY)
    for orientation in range(4):
        channel = features[first_channel + orientation].ravel()
        total = np.float32(0)
        for index, cell in enumerate(_COARSE_OFFSETS):
            start = index * JET_SIZE
            channel[cell] = jets[start + _MAGNITUDE_OFFSET + orientation] / (
                jets[start + _ENERGY_OFFSET] + energy_floor
            )
            total += channel[cell]
        for cell in _COARSE_OFFSETS:
            channel[cell] -= total / len(offsets)


@kernel
def compare_with_template(features: Float32Array, template: Float32Array, weights: Float32Array) -> tuple[float, float]:
    """Return the weighted normalised cross-correlation of two feature maps, and the log scale of `features`.

    `weights` has shape (32, 32), sums to 1, and is 0 outside the central 16×16 cells. The scale is one Gauss-Newton
    step of Lucas-Kanade alignment along each axis. Only the part on which both axes agree counts, since a turn narrows
    the target along one of them.
    """
    covariance = feature_variance = template_variance = np.float32(0)
    x_slope = y_slope = np.float32(0)
    x_curvature = y_curvature = np.float32(1e-6)
    for channel in range(CHANNEL_COUNT):
        current, stored = features[channel], template[channel]
        current_mean = stored_mean = np.float32(0)
        for y in range(_TEMPLATE_START, _TEMPLATE_END):
            for x in range(_TEMPLATE_START, _TEMPLATE_END):
                current_mean += weights[y, x] * current[y, x]
                stored_mean += weights[y, x] * stored[y, x]
        for y in range(_TEMPLATE_START, _TEMPLATE_END):
            for x in range(_TEMPLATE_START, _TEMPLATE_END):
                weight = weights[y, x]
                current_value, stored_value = current[y, x] - current_mean, stored[y, x] - stored_mean
                covariance += weight * current_value * stored_value
                feature_variance += weight * current_value * current_value
                template_variance += weight * stored_value * stored_value
                current_dx, current_dy = _compute_scale_gradients(current, x, y)
                stored_dx, stored_dy = _compute_scale_gradients(stored, x, y)
                # Only the cross terms: the others would read a difference in contrast as a change of scale.
                x_slope += weight * (current_dx * stored_value - stored_dx * current_value)
                y_slope += weight * (current_dy * stored_value - stored_dy * current_value)
                x_curvature += weight * (current_dx * current_dx + stored_dx * stored_dx)
                y_curvature += weight * (current_dy * current_dy + stored_dy * stored_dy)
    x_log_scale, y_log_scale = float(x_slope / x_curvature), float(y_slope / y_curvature)
    log_scale = max(min(x_log_scale, y_log_scale), 0.0) + min(max(x_log_scale, y_log_scale), 0.0)
    return covariance / np.sqrt(feature_variance * template_variance + 1e-12), log_scale


@kernel
def _compute_scale_gradients(channel: Float32Array, x: int, y: int) -> tuple[float, float]:
    """Return the derivatives of `channel` at a cell with respect to the log of its x and y offsets from the centre."""
    x_difference, y_difference = channel[y, x + 1] - channel[y, x - 1], channel[y + 1, x] - channel[y - 1, x]
    return np.float32((x - GRID_CENTRE) / 2) * x_difference, np.float32((y - GRID_CENTRE) / 2) * y_difference
