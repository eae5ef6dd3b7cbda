"""A grey image pyramid that holds only the levels, and the window of each level, that will be sampled.

A pixel of level L covers 2**L source pixels each way, aligned to the image's top-left corner.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from activevision.values import Float32Array, Image
from activevision.vision.jit import kernel, no_alloc_kernel
from activevision.vision.simd import (
    add,
    interpolate_bilinear,
    load,
    load_word,
    load_words,
    maximum,
    minimum,
    multiply_add,
    splat,
    store,
    store_weighted_means,
)

Fixation = tuple[float, float, float, float]  # x, y and scale in source pixels, then the clockwise roll in radians

IMAGE_TYPE = types.Array(types.uint8, 3, "A", readonly=True)  # the Numba type of what `make_rows_contiguous` returns
MIN_SIDE_PX = 8  # a row must hold one 8-byte word
LEVEL_COUNT = 20
LANE_COUNT = 8  # samples interpolated at once
_LANE_INDICES = np.arange(LANE_COUNT, dtype=np.float32)
_JUST_UNDER_ONE = 1 - 1e-6  # keeps the second pixel of an interpolated pair inside the window
_MIN_HALVED_SIDE_PX = 5  # a smaller window could halve to less than the two pixels that interpolation reads
_START, _LEFT, _TOP, _WIDTH, _HEIGHT = range(5)
_BGR_CHANNELS = 3


class Pyramid(NamedTuple):
    """One rectangular window for each level that was built."""

    pixels: NDArray[np.uint8]  # the windows, concatenated
    windows: NDArray[np.int64]  # (LEVEL_COUNT, 5): start in `pixels`, left, top, width, height; width 0 if not built


PYRAMID_TYPE = types.NamedTuple([types.uint8[::1], types.int64[:, ::1]], Pyramid)


def make_rows_contiguous(image: Image) -> Image:
    """Return `image` as (height, width, channels) with contiguous rows, copying it only if necessary."""
    if image.ndim == 2:
        image = image[:, :, None]
    _, _, channels = image.shape
    is_contiguous = image.strides[1] == channels and (channels == 1 or image.strides[2] == 1)
    return image if is_contiguous else np.ascontiguousarray(image)


@no_alloc_kernel
def select_level(step_px: float) -> int:
    """Return the level for samples `step_px` apart: the coarsest whose pixels are at most 1.2 steps wide."""
    return min(max(math.floor(math.log2(step_px * 1.2)), 0), LEVEL_COUNT - 1)


@kernel
def build_pyramid(
    image: Image, x: float, y: float, radius_px: float, first_level: int, last_level: int, reserved_bytes: int
) -> Pyramid:
    """Build the given levels of the square around (x, y), and reserve `reserved_bytes` for `build_fine_window`."""
    first_level = clip_level(image, first_level)
    windows = np.zeros((LEVEL_COUNT, 5), np.int64)
    base_window = windows[first_level]
    _set_window_bounds(image, base_window, first_level, x, y, radius_px)
    base_window[_START] = reserved_bytes
    pixels = np.empty(reserved_bytes + base_window[_WIDTH] * base_window[_HEIGHT] * 3 // 2, np.uint8)
    _downsample_to_grey(image, first_level, pixels, base_window)
    for level in range(first_level + 1, last_level + 1):
        if min(windows[level - 1, _WIDTH], windows[level - 1, _HEIGHT]) < _MIN_HALVED_SIDE_PX:
            break
        _halve_window(pixels, windows[level - 1], windows[level])
    return Pyramid(pixels, windows)


@no_alloc_kernel
def build_fine_window(
    image: Image, pyramid: Pyramid, x: float, y: float, radius_px: float, level: int, start: int
) -> None:
    """Build a small window of a finer `level` from byte `start` of the pyramid's reserved bytes.

    It replaces that level's previous window, and takes at most (2 × `radius_px` / 2**level + 4)² bytes.
    """
    pyramid.windows[level, _START] = start
    _set_window_bounds(image, pyramid.windows[level], level, x, y, radius_px)
    _downsample_to_grey(image, level, pyramid.pixels, pyramid.windows[level])


@no_alloc_kernel
def clip_level(image: Image, level: int) -> int:
    """Return `level`, or the coarsest one in which the image has the two pixels each way that interpolation reads."""
    while level > 0 and min(image.shape[0], image.shape[1]) >> level < 2:
        level -= 1
    return level


@no_alloc_kernel
def sample_patch(
    pyramid: Pyramid, fixation: Fixation, mirror: float, columns: int, rows: int, patch: Float32Array
) -> None:
    """Fill the flattened `patch` with bilinear samples, the fixation's scale apart along its axes.

    Element [rows // 2, columns // 2] is at the fixation. `mirror` is 1, or -1 to flip the patch left to right.
    `columns` is a multiple of LANE_COUNT. Samples outside the window repeat its edge.
    """
    x, y, step_px, roll_rad = fixation
    level = _find_nearest_built_level(pyramid.windows, select_level(step_px))
    start, left, top, width, height = _unpack_window(pyramid.windows[level])
    level_factor = 1 / (1 << level)
    cos, sin = math.cos(roll_rad) * step_px * level_factor, math.sin(roll_rad) * step_px * level_factor
    corner_x = (x + 0.5) * level_factor - 0.5 - left - columns // 2 * cos * mirror + rows // 2 * sin
    corner_y = (y + 0.5) * level_factor - 0.5 - top - columns // 2 * sin * mirror - rows // 2 * cos
    zero = splat(0.0, LANE_COUNT)
    max_x, max_y = splat((width - 1) * _JUST_UNDER_ONE, LANE_COUNT), splat((height - 1) * _JUST_UNDER_ONE, LANE_COUNT)
    for row in range(rows):
        for column in range(0, columns, LANE_COUNT):
            indices = add(load(_LANE_INDICES, 0, LANE_COUNT), splat(column, LANE_COUNT))
            u = multiply_add(indices, splat(cos * mirror, LANE_COUNT), splat(corner_x - row * sin, LANE_COUNT))
            v = multiply_add(indices, splat(sin * mirror, LANE_COUNT), splat(corner_y + row * cos, LANE_COUNT))
            u, v = minimum(maximum(u, zero), max_x), minimum(maximum(v, zero), max_y)
            store(patch, row * columns + column, interpolate_bilinear(pyramid.pixels, start, width, u, v))


@no_alloc_kernel
def _find_nearest_built_level(windows: NDArray[np.int64], requested_level: int) -> int:
    for level in range(requested_level, LEVEL_COUNT):
        if windows[level, _WIDTH]:
            return level
    level = requested_level
    while not windows[level, _WIDTH]:
        level -= 1
    return level


@no_alloc_kernel
def _unpack_window(window: NDArray[np.int64]) -> tuple[int, int, int, int, int]:
    return window[_START], window[_LEFT], window[_TOP], window[_WIDTH], window[_HEIGHT]


@no_alloc_kernel
def _set_window_bounds(
    image: Image, window: NDArray[np.int64], level: int, x: float, y: float, radius_px: float
) -> None:
    """Clip the square to the image, keeping the two pixels each way that interpolation needs."""
    for centre, side, origin, size in ((x, image.shape[1], _LEFT, _WIDTH), (y, image.shape[0], _TOP, _HEIGHT)):
        window[origin] = min(max(math.floor(centre - radius_px) >> level, 0), (side >> level) - 2)
        end = min((math.floor(centre + radius_px) >> level) + 2, side >> level)
        window[size] = max(end - window[origin], 2)


@no_alloc_kernel
def _downsample_to_grey(image: Image, level: int, pixels: NDArray[np.uint8], window: NDArray[np.int64]) -> None:
    """Fill `window` with (B + 5 G + 2 R) / 8, averaged over four pixels of each block of 2**level pixels a side.

    The two pixels of a row are one 8-byte word.
    """
    start, left, top, width, height = _unpack_window(window)
    channels, block, weights = image.shape[2], 1 << level, 0
    for pixel in range(2):
        for channel in range(min(channels, 3)):
            weights += (8 if channels == 1 else (1, 5, 2)[channel]) << 8 * (min(pixel, level) * channels + channel)
    first_offset, stride = (left * block + (block - 1) // 2) * channels, block * channels
    last_word_offset = image.shape[1] * channels - 8
    full_word_count = min(max((last_word_offset - first_offset) // stride + 1, 0), width)
    vector_count = full_word_count if full_word_count >= LANE_COUNT else 0
    for row in range(height):
        upper_row = ((top + row) * block + block // 4) * image.strides[0]
        lower_row = ((top + row) * block + block - 1 - block // 4) * image.strides[0]
        output_row = pixels[start + row * width : start + (row + 1) * width]
        if stride == channels == _BGR_CHANNELS:  # a constant stride lets LLVM vectorise the most costly case
            for column in range(width):
                offset = upper_row + first_offset + _BGR_CHANNELS * column
                blue, green, red = (
                    load_word(image, offset, 1),
                    load_word(image, offset + 1, 1),
                    load_word(image, offset + 2, 1),
                )
                output_row[column] = (blue + 5 * green + 2 * red + 4) >> 3
            continue
        for column in range(0, vector_count, LANE_COUNT):
            first = min(column, vector_count - LANE_COUNT)  # the last vector overlaps the one before
            offset = first_offset + first * stride
            upper = load_words(image, upper_row + offset, stride, 0, LANE_COUNT)
            lower = load_words(image, lower_row + offset, stride, 0, LANE_COUNT)
            store_weighted_means(output_row, first, upper, lower, weights)
        for column in range(vector_count, width):  # a word that would extend past the row is loaded from further left
            offset = min(first_offset + column * stride, last_word_offset)
            shift = 8 * (first_offset + column * stride - offset)
            upper_word = load_words(image, upper_row + offset, 0, shift, 1)
            store_weighted_means(
                output_row, column, upper_word, load_words(image, lower_row + offset, 0, shift, 1), weights
            )


@no_alloc_kernel
def _halve_window(pixels: NDArray[np.uint8], fine: NDArray[np.int64], coarse: NDArray[np.int64]) -> None:
    """Build the window `coarse` as the 2×2 box average of the window `fine`."""
    start, left, top, width, height = _unpack_window(fine)
    coarse[_START], coarse[_LEFT], coarse[_TOP] = start + width * height, (left + 1) // 2, (top + 1) // 2
    coarse[_WIDTH], coarse[_HEIGHT] = (width - left % 2) // 2, (height - top % 2) // 2
    for row in range(coarse[_HEIGHT]):
        row_start = start + (2 * row + top % 2) * width + left % 2
        output_row = pixels[coarse[_START] + row * coarse[_WIDTH] :]
        for column in range(coarse[_WIDTH]):
            offset = row_start + 2 * column
            upper, lower = load_word(pixels, offset, 2), load_word(pixels, offset + width, 2)
            output_row[column] = ((upper & 255) + (upper >> 8) + (lower & 255) + (lower >> 8) + 2) >> 2
