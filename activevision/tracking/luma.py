"""Kernels that reduce a frame to a few luma samples, and compare such thumbnails.

With cold caches, the equivalent OpenCV and NumPy calls take twice as long. The kernels compile on import, so
import them lazily.
"""

import math

import numpy as np
from numba import types

from activevision.values import Image
from activevision.vision.jit import eager_kernel

_LUMA_TYPE = types.uint8[:, ::1]
_BLUE_WEIGHT, _GREEN_WEIGHT, _RED_WEIGHT, _WEIGHT_BITS = 3735, 19235, 9798, 15  # BT.601 in fixed point
# A cell has changed if it differs by this fraction of the reference's standard deviation, within these grey levels.
_CHANGE_CONTRAST_RATIO, _MIN_CHANGE_LEVELS, _MAX_CHANGE_LEVELS = 0.5, 6.0, 24.0


@eager_kernel(types.Array(types.uint8, 3, "A", readonly=True), *[types.int64] * 4, _LUMA_TYPE)
def subsample_luma(image: Image, column_count: int, row_count: int, left: int, top: int, luma: Image) -> None:
    """Fill `luma` with a crop of `image` as reduced to `column_count` × `row_count` by nearest-neighbour sampling.

    `image` has shape (height, width, channels), with 1, 3 or 4 channels in any memory layout. The crop starts at
    (`left`, `top`) of the reduced image, and must lie inside it.
    """
    height, width, channel_count = image.shape
    green, red = np.uint64(channel_count > 1), np.uint64(2 * (channel_count > 1))
    step_px = width / column_count
    for y in range(luma.shape[0]):
        row = np.uint64((top + y) * height // row_count)
        for x in range(luma.shape[1]):
            column = np.uint64(int((left + x) * step_px))
            total = _BLUE_WEIGHT * image[row, column, 0] + (1 << _WEIGHT_BITS - 1)
            total += _GREEN_WEIGHT * image[row, column, green] + _RED_WEIGHT * image[row, column, red]
            luma[y, x] = total >> _WEIGHT_BITS


@eager_kernel(_LUMA_TYPE, _LUMA_TYPE)
def compare_thumbnails(reference: Image, thumbnail: Image) -> tuple[float, float, float, float]:
    """Return the mean absolute difference of two thumbnails of equal shape, the ratio of the second's brightness to
    the first's, the difference above which a cell has changed, and the fraction of such cells."""
    row_count, column_count = reference.shape
    reference_sum = square_sum = thumbnail_sum = difference_sum = changed_count = 0
    for y in range(row_count):
        for x in range(column_count):
            reference_sum += reference[y, x]
            square_sum += np.int64(reference[y, x]) * reference[y, x]
            thumbnail_sum += thumbnail[y, x]
    cell_count = row_count * column_count
    deviation = math.sqrt(square_sum * cell_count - reference_sum * reference_sum) / cell_count
    threshold = min(max(_CHANGE_CONTRAST_RATIO * deviation, _MIN_CHANGE_LEVELS), _MAX_CHANGE_LEVELS)
    for y in range(row_count):
        for x in range(column_count):
            difference = abs(np.int64(reference[y, x]) - thumbnail[y, x])
            difference_sum += difference
            changed_count += difference > int(threshold)
    brightness_ratio = (thumbnail_sum + cell_count) / (reference_sum + cell_count)
    return difference_sum / cell_count, brightness_ratio, threshold, changed_count / cell_count
