"""The kernels that apply a `FilterBank` at individual pixels of a pyramid.

Each filter runs vertically, then horizontally. Pixels of one row share the vertical pass, which is most of the work.
"""

from typing import Any

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from activevision.methods.template.filter_bank import RESPONSE_COUNT, X_GAUSSIAN_LANE, Y_GAUSSIAN_LANE, allocate_aligned
from activevision.values import Float32Array
from activevision.vision.jit import no_alloc_kernel
from activevision.vision.simd import add, load, multiply, multiply_add, splat, store

COLUMN_BLOCK_SIZE = 8  # columns filtered at once: enough independent sums to hide the latency of a multiply-add
_ROUNDING_ERROR = float32(2e-4)  # grey levels; smaller magnitudes become 0, so that a uniform region has no features
_PAIR_SIZE = 2 * RESPONSE_COUNT  # the horizontal pass takes two taps at once
_LOW_PASS_INDEX = _PAIR_SIZE + Y_GAUSSIAN_LANE


def allocate_scratch(width: int) -> Float32Array:
    """Return space for the vertical pass of a row of `width` samples, followed by the output of `_filter_row`."""
    return allocate_aligned((width + COLUMN_BLOCK_SIZE) * RESPONSE_COUNT + 2 * _PAIR_SIZE)


@no_alloc_kernel
def filter_pixels(
    samples: Float32Array,
    layout: NDArray[np.int64],
    levels: NDArray[np.int64],
    radii: NDArray[np.int64],
    first_rows: NDArray[np.int64],
    x_taps: Float32Array,
    y_taps: Float32Array,
    diagonal_dc_gains: Float32Array,
    pixels: NDArray[np.int64],
    order: NDArray[np.int64],
    scratch: Float32Array,
    magnitudes: Float32Array,
) -> None:
    """Write the (n, 4 × bands) `magnitudes` at `pixels`, which `order` sorts by y, then by x.

    The rows of `layout` are each level's start index and row stride. `scratch` is from `allocate_scratch`.
    """
    responses = scratch[-_PAIR_SIZE * 2 :]
    for band in range(len(levels)):
        level, radius = levels[band], radii[band]
        tap_count, stride, phase_mask = 2 * radius + 2, layout[1, level], (1 << level) - 1
        previous_y = next_column = -1
        first_row, level_start, dc_gain = first_rows[band], layout[0, level], diagonal_dc_gains[band]
        for rank in range(len(order)):
            index = np.uint64(order[rank])  # unsigned indices skip Numba's negative-index check
            x, y = pixels[index, 0], pixels[index, 1]
            x_row = first_row + (x & phase_mask) * (tap_count + 1)
            y_row = first_row + (y & phase_mask) * (tap_count + 1)
            left, top_start = (x >> level) - radius, level_start + ((y >> level) - radius) * stride
            next_column, previous_y = max(next_column, left) if y == previous_y else left, y
            while next_column < left + tap_count:
                _filter_columns(samples, top_start, stride, next_column, y_taps, y_row, tap_count, scratch)
                next_column += COLUMN_BLOCK_SIZE
            _filter_row(scratch, left, x_taps, x_row, tap_count, responses)
            # Truncated filters have a small DC gain, so the response to the centre intensity is subtracted.
            centre = samples[np.uint64(top_start + radius * stride + left + radius)]
            tap_sums = multiply(_load_row(x_taps, x_row + tap_count), _load_row(y_taps, y_row + tap_count))
            sums = add(_load_row(responses, 0), _load_row(responses, 1))
            store(responses, 0, multiply_add(splat(-centre, RESPONSE_COUNT), tap_sums, sums))
            low_pass = responses[_LOW_PASS_INDEX] + responses[_LOW_PASS_INDEX + RESPONSE_COUNT] - centre
            energies = compute_oriented_energies(
                responses[0],
                responses[1],
                responses[2],
                responses[3],
                responses[4] - dc_gain * low_pass,
                responses[5],
                responses[6],
                responses[7],
            )
            for orientation in range(4):
                magnitudes[index, np.uint64(4 * band + orientation)] = energies[orientation]
    for row in range(len(magnitudes)):  # a loop of its own, so that the square roots vectorise
        for feature in range(magnitudes.shape[1]):
            magnitude = np.sqrt(magnitudes[row, feature])
            magnitudes[row, feature] = magnitude if magnitude > _ROUNDING_ERROR else float32(0)


@no_alloc_kernel
def _load_row(rows: Float32Array, index: int) -> Any:
    """Return row `index` of `rows`, each of RESPONSE_COUNT elements, as a vector."""
    return load(rows, index * RESPONSE_COUNT, RESPONSE_COUNT)


@no_alloc_kernel
def _filter_columns(
    samples: Float32Array,
    top_start: int,
    stride: int,
    column: int,
    y_taps: Float32Array,
    y_row: int,
    tap_count: int,
    output: Float32Array,
) -> None:
    """Filter COLUMN_BLOCK_SIZE columns from `column` vertically, into the rows of `output` with the same indices."""
    a = b = c = d = e = f = g = h = splat(0.0, RESPONSE_COUNT)
    for tap in range(tap_count):
        taps, start = _load_row(y_taps, y_row + tap), np.uint64(top_start + tap * stride + column)
        a = multiply_add(splat(samples[start], RESPONSE_COUNT), taps, a)
        b = multiply_add(splat(samples[start + np.uint64(1)], RESPONSE_COUNT), taps, b)
        c = multiply_add(splat(samples[start + np.uint64(2)], RESPONSE_COUNT), taps, c)
        d = multiply_add(splat(samples[start + np.uint64(3)], RESPONSE_COUNT), taps, d)
        e = multiply_add(splat(samples[start + np.uint64(4)], RESPONSE_COUNT), taps, e)
        f = multiply_add(splat(samples[start + np.uint64(5)], RESPONSE_COUNT), taps, f)
        g = multiply_add(splat(samples[start + np.uint64(6)], RESPONSE_COUNT), taps, g)
        h = multiply_add(splat(samples[start + np.uint64(7)], RESPONSE_COUNT), taps, h)
    block = a, b, c, d, e, f, g, h
    for offset in range(COLUMN_BLOCK_SIZE):
        store(output, (column + offset) * RESPONSE_COUNT, block[offset])


@no_alloc_kernel
def _filter_row(
    columns: Float32Array, left: int, x_taps: Float32Array, x_row: int, tap_count: int, output: Float32Array
) -> None:
    """Filter the output of `_filter_columns` horizontally, from column `left`.

    `output` receives four vectors: the responses to the even taps and to the odd taps, then the same with the taps'
    lanes shifted so that Y_GAUSSIAN_LANE holds the low-pass response.
    """
    sums = shifted_sums = splat(0.0, _PAIR_SIZE)
    for pair in range(tap_count >> 1):
        values = load(columns, left * RESPONSE_COUNT + pair * _PAIR_SIZE, _PAIR_SIZE)
        start = x_row * RESPONSE_COUNT + pair * _PAIR_SIZE
        sums = multiply_add(values, load(x_taps, start, _PAIR_SIZE), sums)
        shifted_taps = load(x_taps, start + X_GAUSSIAN_LANE - Y_GAUSSIAN_LANE, _PAIR_SIZE)
        shifted_sums = multiply_add(values, shifted_taps, shifted_sums)
    store(output, 0, sums)
    store(output, _PAIR_SIZE, shifted_sums)


@no_alloc_kernel
def compute_oriented_energies(
    cos_x: float32,
    sin_x: float32,
    cos_y: float32,
    sin_y: float32,
    cos_cos: float32,
    cos_sin: float32,
    sin_cos: float32,
    sin_sin: float32,
) -> tuple[float32, float32, float32, float32]:
    """Return the squared magnitudes at 0°, 45°, 90° and 135° from eight separable responses.

    `cos_sin` is the response to the diagonal cosine in x and the diagonal sine in y, and so on. The angle-sum
    identities give both diagonal orientations from these four products.
    """
    real_45, imaginary_45 = cos_cos - sin_sin, sin_cos + cos_sin
    real_135, imaginary_135 = cos_cos + sin_sin, sin_cos - cos_sin
    return (
        cos_x * cos_x + sin_x * sin_x,
        real_45 * real_45 + imaginary_45 * imaginary_45,
        cos_y * cos_y + sin_y * sin_y,
        real_135 * real_135 + imaginary_135 * imaginary_135,
    )
