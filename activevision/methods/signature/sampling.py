"""The kernels that interpolate a `HalfOctavePyramid`, and the polar grid of its patches.

`samples` and `layout` are the pyramid's attributes. Positions and poses are in samples of level 0, from its corner.
"""

import math

import numpy as np
from numpy.typing import NDArray

from activevision.values import Float32Array
from activevision.vision.grids import make_log_polar_grid
from activevision.vision.jit import kernel, no_alloc_kernel
from activevision.vision.simd import load, store

ANGLE_COUNT = 32
RING_RADII = 0.06 * 1.22 ** np.arange(14) - 0.045  # in sizes
_RING_SPACINGS = np.gradient(RING_RADII)
PATCH_GRID = make_log_polar_grid(list(RING_RADII), [ANGLE_COUNT] * len(RING_RADII))[1:]  # (patch samples, 2)
SAMPLE_AREAS = np.repeat(RING_RADII * _RING_SPACINGS, ANGLE_COUNT)  # quadrature weights of PATCH_GRID
# In sizes. No ring samples finer detail than a small face has, so the features do not depend on resolution.
MIN_SAMPLE_STEP = 0.02
_RING_LEVEL_OFFSETS = 2 * np.log2(np.maximum(0.8 * _RING_SPACINGS, MIN_SAMPLE_STEP))
_RING_XS, _RING_YS = np.ascontiguousarray(PATCH_GRID.T.reshape(2, -1, ANGLE_COUNT), np.float32)
LEVEL_ZOOMS = 2 ** (-np.arange(64) / 2)  # more levels than any image has
_JUST_UNDER_ONE = 1 - 1e-6  # keeps the second sample of an interpolated pair inside the level

# By tap: the indices of the upper and the lower pair of samples, the x and y fractions, and the values of both pairs.
_Scratch = tuple[NDArray[np.uint32], NDArray[np.uint32], Float32Array, Float32Array, Float32Array, Float32Array]


@kernel
def interpolate_patches(
    samples: Float32Array, layout: NDArray[np.int64], poses: NDArray[np.complex128], ring_step: int
) -> Float32Array:
    """Return zero-mean patches of every `ring_step`th ring. Each ring is from the level that matches its spacing."""
    rings = range(0, len(RING_RADII), ring_step)
    tap_count = len(rings) * ANGLE_COUNT
    patches, scratch = np.zeros((len(poses), tap_count), np.float32), _allocate_scratch(tap_count)
    for index in range(len(poses)):
        patch, position, scale_rotation = patches[index], poses[index, 0], poses[index, 1]
        size = abs(scale_rotation)
        if not (np.isfinite(position) and 0 < size < np.inf):
            continue
        size_level = 2 * math.log2(size) + 0.5
        for ring in rings:
            level = min(max(int(size_level + _RING_LEVEL_OFFSETS[ring]), 0), len(layout) - 1)
            xs, ys, first_tap = _RING_XS[ring], _RING_YS[ring], ring // ring_step * ANGLE_COUNT
            _locate_taps(layout, level, position, scale_rotation, xs, ys, first_tap, scratch)
        mean = _interpolate_taps(samples, scratch, patch) / np.float32(tap_count)
        for tap in range(tap_count):
            patch[tap] -= mean
    return patches


@kernel
def interpolate_levels(
    maps: Float32Array, layout: NDArray[np.int64], xs: Float32Array, ys: Float32Array
) -> Float32Array:
    """Return the (levels × maps, n) values at the positions (`xs`, `ys`). Each row of `maps` is like `samples`."""
    values, scratch = np.empty((len(layout) * len(maps), len(xs)), np.float32), _allocate_scratch(len(xs))
    for level in range(len(layout)):
        _locate_taps(layout, level, 0j, 1 + 0j, xs, ys, 0, scratch)
        for index in range(len(maps)):
            _interpolate_taps(maps[index], scratch, values[level * len(maps) + index])
    return values


@kernel
def _allocate_scratch(tap_count: int) -> _Scratch:
    return (
        np.empty(tap_count, np.uint32),
        np.empty(tap_count, np.uint32),
        np.empty(tap_count, np.float32),
        np.empty(tap_count, np.float32),
        np.empty(2 * tap_count, np.float32),
        np.empty(2 * tap_count, np.float32),
    )


@no_alloc_kernel
def _locate_taps(
    layout: NDArray[np.int64],
    level: int,
    position: complex,
    scale_rotation: complex,
    xs: Float32Array,
    ys: Float32Array,
    first_tap: int,
    scratch: _Scratch,
) -> None:
    """Transform the offsets (`xs`, `ys`) to `level`, clamp them to it, and write them to `scratch` from `first_tap`."""
    upper_indices, lower_indices, x_fractions, y_fractions, _, _ = scratch
    start, height, width = np.int32(layout[level, 0]), np.int32(layout[level, 1]), np.int32(layout[level, 2])
    zoom, zero = LEVEL_ZOOMS[level], np.float32(0)
    centre_x, centre_y = np.float32(position.real * zoom - 0.5), np.float32(position.imag * zoom - 0.5)
    cos, sin = np.float32(scale_rotation.real * zoom), np.float32(scale_rotation.imag * zoom)
    max_x, max_y = np.float32((width - 1) * _JUST_UNDER_ONE), np.float32((height - 1) * _JUST_UNDER_ONE)
    for offset in range(len(xs)):
        tap = np.uint64(first_tap + offset)  # an unsigned index skips Numba's negative-index check
        x, y = centre_x + cos * xs[offset] - sin * ys[offset], centre_y + sin * xs[offset] + cos * ys[offset]
        x, y = x if x > zero else zero, y if y > zero else zero  # the comparison is false for NaN, which maps to 0
        x, y = x if x < max_x else max_x, y if y < max_y else max_y
        column, row = np.int32(x), np.int32(y)
        index = start + row * width + column
        upper_indices[tap], lower_indices[tap] = index, index + width
        x_fractions[tap], y_fractions[tap] = x - np.float32(column), y - np.float32(row)


@no_alloc_kernel
def _interpolate_taps(samples: Float32Array, scratch: _Scratch, output: Float32Array) -> np.float32:
    """Write the bilinear interpolation at the located taps to `output`, and return its sum.

    The gather is a loop of its own, so that the arithmetic vectorises.
    """
    upper_indices, lower_indices, x_fractions, y_fractions, upper_pairs, lower_pairs = scratch
    for tap in range(len(output)):
        store(upper_pairs, 2 * tap, load(samples, upper_indices[tap], 2))
        store(lower_pairs, 2 * tap, load(samples, lower_indices[tap], 2))
    total = np.float32(0)
    for tap in range(len(output)):
        left, right = np.uint64(2 * tap), np.uint64(2 * tap + 1)
        upper = upper_pairs[left] + x_fractions[tap] * (upper_pairs[right] - upper_pairs[left])
        lower = lower_pairs[left] + x_fractions[tap] * (lower_pairs[right] - lower_pairs[left])
        output[tap] = value = upper + y_fractions[tap] * (lower - upper)
        total += value
    return total


@kernel
def rotate_patches(patches: Float32Array, rows: NDArray[np.intp], angle_steps: NDArray[np.intp]) -> Float32Array:
    """Return `patches[rows]` as sampled with `angle_steps` × 360° / ANGLE_COUNT more roll: a cyclic shift of rings."""
    rotated = np.empty((len(rows), patches.shape[1]), np.float32)
    doubled_rings = np.empty(2 * patches.shape[1], np.float32)
    for index in range(len(rows)):
        for start in range(0, patches.shape[1], ANGLE_COUNT):
            ring = load(patches[rows[index]], start, ANGLE_COUNT)
            store(doubled_rings, 2 * start, ring)
            store(doubled_rings, 2 * start + ANGLE_COUNT, ring)
        for start in range(0, patches.shape[1], ANGLE_COUNT):
            store(rotated[index], start, load(doubled_rings, 2 * start + angle_steps[index], ANGLE_COUNT))
    return rotated


@kernel
def compute_angular_energies(patches: Float32Array) -> Float32Array:
    """Return each patch's sum of squared differences between consecutive taps of a ring."""
    energies = np.empty(len(patches), np.float32)
    for index in range(len(patches)):
        patch, energy = patches[index], np.float32(0)
        for tap in range(1, len(patch)):
            difference = patch[np.uint64(tap)] - patch[np.uint64(tap - 1)]
            energy += difference * difference if tap % ANGLE_COUNT else np.float32(0)
        energies[index] = energy
    return energies
