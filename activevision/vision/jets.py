"""Gabor jets: the responses of one 7×7 complex Gabor filter at four orientations, at a point of a patch."""

import numpy as np
from numpy.typing import NDArray

from activevision.values import Float32Array
from activevision.vision.gabor import make_gabor_kernel
from activevision.vision.jit import no_alloc_kernel
from activevision.vision.simd import (
    add,
    load,
    multiply,
    multiply_add,
    repeat_each,
    reverse,
    splat,
    sqrt,
    store,
    subtract,
    sum_rows,
)

FILTER_RADIUS = 3
FEATURES_PER_JET = 12  # four real parts, four imaginary parts, four magnitudes
JET_SIZE = 13  # the features, then the energy: the Euclidean norm of the four magnitudes
MEAN_ENERGY_WEIGHT = 0.25  # in the contrast normalisation, so that a flat region beside an edge stays weak
MIN_ENERGY = 0.1  # in grey levels: keeps the normalisation of a flat patch finite

FILTERS = np.stack([make_gabor_kernel(FILTER_RADIUS, 1.6, 4.0, index * np.pi / 4) for index in range(4)], axis=-1)
# (row down to the centre, real and imaginary part of each orientation, column): a zero pads each row to eight lanes.
_TAPS = np.concatenate([FILTERS.real, FILTERS.imag], axis=-1)[: FILTER_RADIUS + 1].swapaxes(1, 2)
_TAPS = np.pad(_TAPS, ((0, 0), (0, 0), (0, 1))).astype(np.float32).ravel()
LOCAL_MEAN_RADIUS = 2  # of the square of jets that `normalise_jet_map` averages the energy over


@no_alloc_kernel
def compute_jets(patch: Float32Array, columns: int, base: int, offsets: NDArray[np.int64], jets: Float32Array) -> None:
    """Write to `jets` JET_SIZE values for each element `base + offsets` of a flattened patch with rows of `columns`."""
    for point in range(len(offsets)):
        centre = base + offsets[point]
        middle_row = load(patch, centre - FILTER_RADIUS, 8)
        sums = multiply(repeat_each(middle_row, middle_row), load(_TAPS, FILTER_RADIUS * 64, 64))
        for row in range(FILTER_RADIUS):  # about the centre, the real parts are even and the imaginary parts are odd
            distance = (FILTER_RADIUS - row) * columns + FILTER_RADIUS
            upper, lower = load(patch, centre - distance, 8), reverse(load(patch, centre + distance - 7, 8))
            sums = multiply_add(repeat_each(add(upper, lower), subtract(upper, lower)), load(_TAPS, row * 64, 64), sums)
        store(jets, point * JET_SIZE, sum_rows(sums))
    for start in range(0, len(offsets) * JET_SIZE, JET_SIZE):  # a second pass, so that square roots do not stall sums
        real, imaginary = load(jets, start, 4), load(jets, start + 4, 4)
        store(jets, start + 8, sqrt(multiply_add(real, real, multiply(imaginary, imaginary))))
        jet = jets[start : start + JET_SIZE]
        jet[FEATURES_PER_JET] = np.sqrt(jet[8] * jet[8] + jet[9] * jet[9] + jet[10] * jet[10] + jet[11] * jet[11])


@no_alloc_kernel
def normalise_jets(jets: Float32Array, count: int, features: Float32Array, feature_stride: int) -> None:
    """Write the features of `count` jets, `feature_stride` apart, normalised with the mean energy of them all."""
    total_energy = np.float32(0)
    for index in range(count):
        total_energy += jets[np.uint64(index * JET_SIZE + FEATURES_PER_JET)]
    for index in range(count):
        _write_features(jets, index, total_energy / np.float32(count), features, index * feature_stride)


@no_alloc_kernel
def normalise_jet_map(
    jets: Float32Array, rows: int, columns: int, scratch: Float32Array, features: Float32Array
) -> None:
    """Write the features of a map of jets, each normalised with the mean energy within LOCAL_MEAN_RADIUS of it.

    `scratch` holds the summed-area table of the energies, of (rows + 1) × (columns + 1) elements.
    """
    width = columns + 1
    for column in range(width):
        scratch[np.uint64(column)] = 0
    for row in range(rows):
        row_total = scratch[np.uint64((row + 1) * width)] = np.float32(0)
        for column in range(columns):
            row_total += jets[np.uint64((row * columns + column) * JET_SIZE + FEATURES_PER_JET)]
            above = row * width + column + 1
            scratch[np.uint64(above + width)] = scratch[np.uint64(above)] + row_total
    for row in range(rows):
        top, bottom = max(row - LOCAL_MEAN_RADIUS, 0), min(row + LOCAL_MEAN_RADIUS + 1, rows)
        upper, lower = scratch[top * width :], scratch[bottom * width :]
        for column in range(columns):
            left, right = max(column - LOCAL_MEAN_RADIUS, 0), min(column + LOCAL_MEAN_RADIUS + 1, columns)
            total = lower[np.uint64(right)] - upper[np.uint64(right)] - lower[np.uint64(left)] + upper[np.uint64(left)]
            index, mean_energy = row * columns + column, total / np.float32((bottom - top) * (right - left))
            _write_features(jets, index, max(mean_energy, np.float32(0)), features, index * FEATURES_PER_JET)


@no_alloc_kernel
def _write_features(
    jets: Float32Array, index: int, mean_energy: np.float32, features: Float32Array, start: int
) -> None:
    """Divisive normalisation of one jet, by its energy + MEAN_ENERGY_WEIGHT × `mean_energy` + MIN_ENERGY."""
    energy = jets[np.uint64(index * JET_SIZE + FEATURES_PER_JET)]
    gain = np.float32(1) / (energy + np.float32(MEAN_ENERGY_WEIGHT) * mean_energy + np.float32(MIN_ENERGY))
    store(features, start, multiply(load(jets, index * JET_SIZE, 8), splat(gain, 8)))
    store(features, start + 8, multiply(load(jets, index * JET_SIZE + 8, 4), splat(gain, 4)))
