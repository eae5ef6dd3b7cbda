"""The paper's eyeness map: the distance from the model at every pixel.

For gain-scaled magnitudes m, weights w and centre c, Σ w (m / |m| - c)² = Σ w m² / |m|² - 2 Σ w c m / |m| + Σ w c².
Each pyramid level therefore adds its filters to three sums (Σ m², Σ w m² and Σ w c m), and these three planes are
upsampled to the image resolution instead of 48 magnitude planes.
"""

import numpy as np

from activevision.methods.template.features import FeatureExtractor
from activevision.methods.template.filter_bank import (
    AXIS_COSINE,
    AXIS_SINE,
    DIAGONAL_COSINE,
    DIAGONAL_SINE,
    GAUSSIAN,
    TAP_ROW_COUNT,
)
from activevision.methods.template.model import MIN_MAGNITUDE, Metric
from activevision.methods.template.sparse_filter import compute_oriented_energies
from activevision.values import Float32Array, Image
from activevision.vision.jit import kernel

_BORDER = 3  # samples of padding around each plane, for cubic interpolation


def compute_distance_map(image: Image, metric: Metric, point_index: int = 0, scale_index: int = 0) -> Float32Array:
    """Return the (height, width) distances from one point of a template's `search` metric. Lower is more similar.

    From `scale_index` 12 up, the image is downscaled by whole octaves, and the map has that reduced resolution.
    """
    extractor = FeatureExtractor(image, scale_index)
    bank, step_px = extractor.get_filter_bank(scale_index), extractor.step_px
    height, width = (-(-side // step_px) for side in image.shape[:2])
    left, top = np.rint(((step_px - 1) / 2 - extractor.origin) / step_px).astype(int)
    gains, weights, centre = metric.gains, metric.weights[point_index, 0], metric.centres[point_index, 0]
    coefficients = np.stack([gains**2, weights * gains**2, weights * centre * gains]).reshape(3, -1, 4)
    sums = None
    for level in reversed(range(len(extractor.levels))):
        shape = 3, (height >> level) + 2 * _BORDER + 1, (width >> level) + 2 * _BORDER + 1
        coarse_sums, sums = sums, np.zeros(shape, np.float32)
        if coarse_sums is not None:
            _upsample_cubic(coarse_sums, sums)
        x, y = (left >> level) - _BORDER, (top >> level) - _BORDER
        for band in np.flatnonzero(bank.levels == level).tolist():
            half_taps, dc_gain = bank.get_half_taps(band), bank.diagonal_dc_gains[band]
            _accumulate_band(extractor.levels[level], x, y, half_taps, dc_gain, coefficients[:, band].copy(), sums)
    assert sums is not None
    distances = np.empty((height, width), np.float32)
    min_energy = np.float32(MIN_MAGNITUDE**2 * np.sum(gains**2))
    _convert_sums_to_distances(sums, np.sum(weights * centre**2), min_energy, weights.sum(), distances)
    return distances


@kernel
def _accumulate_band(
    samples: Float32Array,
    left: int,
    top: int,
    half_taps: Float32Array,
    diagonal_dc_gain: np.float32,
    coefficients: Float32Array,
    sums: Float32Array,
) -> None:
    """Add one band's four orientations to the (3, height, width) `sums`, weighted by the (3, 4) `coefficients`.

    `half_taps` run from the filter centre outwards. Each row is filtered vertically, then horizontally.
    """
    radius, width = half_taps.shape[1] - 1, sums.shape[2]
    padded_width = width + 2 * radius
    vertical = np.empty((TAP_ROW_COUNT, padded_width), np.float32)
    responses = np.empty((9, width), np.float32)  # the arguments of compute_oriented_energies, then the low pass
    for row in range(sums.shape[1]):
        y = top + row
        centre = samples[y, left - radius :]
        vertical[:] = 0
        for offset in range(1, radius + 1):
            below, above = samples[y + offset, left - radius :], samples[y - offset, left - radius :]
            gaussian, cosine, sine, diagonal_cosine, diagonal_sine = half_taps[:, offset]
            for x in range(padded_width):
                even, odd = below[x] + above[x] - centre[x] - centre[x], below[x] - above[x]
                vertical[GAUSSIAN, x] += gaussian * even
                vertical[AXIS_COSINE, x] += cosine * even
                vertical[AXIS_SINE, x] += sine * odd
                vertical[DIAGONAL_COSINE, x] += diagonal_cosine * even
                vertical[DIAGONAL_SINE, x] += diagonal_sine * odd
        # `even` excludes the centre row, for precision. Restore it in the two filters whose taps have a non-zero sum.
        diagonal_sign = np.sign(half_taps[DIAGONAL_COSINE, 0] + 2 * half_taps[DIAGONAL_COSINE, 1:].sum())
        diagonal_tap_sum = np.sqrt(diagonal_dc_gain) * diagonal_sign
        for x in range(padded_width):
            vertical[GAUSSIAN, x] += centre[x]
            vertical[DIAGONAL_COSINE, x] += centre[x] * diagonal_tap_sum
        _filter_symmetric(vertical[GAUSSIAN], half_taps[AXIS_COSINE], responses[0])
        _filter_antisymmetric(vertical[GAUSSIAN], half_taps[AXIS_SINE], responses[1])
        _filter_symmetric(vertical[AXIS_COSINE], half_taps[GAUSSIAN], responses[2])
        _filter_symmetric(vertical[AXIS_SINE], half_taps[GAUSSIAN], responses[3])
        _filter_symmetric(vertical[DIAGONAL_COSINE], half_taps[DIAGONAL_COSINE], responses[4])
        _filter_symmetric(vertical[DIAGONAL_SINE], half_taps[DIAGONAL_COSINE], responses[5])
        _filter_antisymmetric(vertical[DIAGONAL_COSINE], half_taps[DIAGONAL_SINE], responses[6])
        _filter_antisymmetric(vertical[DIAGONAL_SINE], half_taps[DIAGONAL_SINE], responses[7])
        _filter_symmetric(vertical[GAUSSIAN], half_taps[GAUSSIAN], responses[8])
        for x in range(width):  # the squared magnitudes overwrite the first four responses
            responses[0, x], responses[1, x], responses[2, x], responses[3, x] = compute_oriented_energies(
                responses[0, x],
                responses[1, x],
                responses[2, x],
                responses[3, x],
                responses[4, x] - diagonal_dc_gain * responses[8, x],
                responses[5, x],
                responses[6, x],
                responses[7, x],
            )
        energy, weighted_energy, cross_term = sums[0, row], sums[1, row], sums[2, row]
        for orientation in range(4):
            squared_magnitude = responses[orientation]
            energy_coefficient, weighted_coefficient, cross_coefficient = coefficients[:, orientation]
            for x in range(width):
                energy[x] += energy_coefficient * squared_magnitude[x]
                weighted_energy[x] += weighted_coefficient * squared_magnitude[x]
                cross_term[x] += cross_coefficient * np.sqrt(squared_magnitude[x])


@kernel
def _filter_symmetric(padded_row: Float32Array, half_taps: Float32Array, output: Float32Array) -> None:
    """Correlate `padded_row` with the even filter whose non-negative offsets are `half_taps`."""
    radius = len(half_taps) - 1
    centre = padded_row[radius:]
    for x in range(len(output)):
        output[x] = half_taps[0] * centre[x]
    for offset in range(1, radius + 1):
        right, left, tap = padded_row[radius + offset :], padded_row[radius - offset :], half_taps[offset]
        for x in range(len(output)):
            output[x] += tap * (right[x] + left[x])


@kernel
def _filter_antisymmetric(padded_row: Float32Array, half_taps: Float32Array, output: Float32Array) -> None:
    """Correlate `padded_row` with the odd filter whose non-negative offsets are `half_taps`."""
    radius = len(half_taps) - 1
    output[:] = 0
    for offset in range(1, radius + 1):
        right, left, tap = padded_row[radius + offset :], padded_row[radius - offset :], half_taps[offset]
        for x in range(len(output)):
            output[x] += tap * (right[x] - left[x])


@kernel
def _upsample_cubic(coarse: Float32Array, fine: Float32Array) -> None:
    """Upsample three planes by 2 with Catmull-Rom interpolation. Index _BORDER is the image's first pixel in both."""
    inner_weight, outer_weight = np.float32(9 / 16), np.float32(-1 / 16)
    line = np.empty(coarse.shape[2], np.float32)
    for plane in range(3):
        for row in range(fine.shape[1]):
            y, is_midpoint = divmod(row + _BORDER, 2)
            a, b, c = coarse[plane, y - 1], coarse[plane, y], coarse[plane, y + 1]
            d = coarse[plane, min(y + 2, coarse.shape[1] - 1)]
            for x in range(len(line)):
                line[x] = inner_weight * (b[x] + c[x]) + outer_weight * (a[x] + d[x]) if is_midpoint else b[x]
            output = fine[plane, row]
            for column in range(len(output)):
                x = (column + _BORDER) >> 1
                if (column + _BORDER) & 1:
                    outer_sum = line[x - 1] + line[min(x + 2, len(line) - 1)]
                    output[column] = inner_weight * (line[x] + line[x + 1]) + outer_weight * outer_sum
                else:
                    output[column] = line[x]


@kernel
def _convert_sums_to_distances(
    sums: Float32Array,
    constant_term: np.float32,
    min_energy: np.float32,
    uniform_squared_distance: np.float32,
    distances: Float32Array,
) -> None:
    """Evaluate the module docstring's formula. Pixels up to `min_energy` get `uniform_squared_distance`."""
    for y in range(distances.shape[0]):
        row = y + _BORDER
        energy, weighted_energy, cross_term = sums[0, row, _BORDER:], sums[1, row, _BORDER:], sums[2, row, _BORDER:]
        for x in range(distances.shape[1]):
            inverse = np.float32(1) / energy[x]
            squared = weighted_energy[x] * inverse - np.float32(2) * cross_term[x] * np.sqrt(inverse) + constant_term
            squared = max(squared, np.float32(0)) if energy[x] > min_energy else uniform_squared_distance
            distances[y, x] = np.sqrt(squared)
