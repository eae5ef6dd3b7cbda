"""Sliding-window proposals: start positions for the local search, from a square lattice at every half octave."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from activevision.methods.template.features import Box, FeatureExtractor, PyramidCache
from activevision.methods.template.filter_bank import (
    BANDS,
    FEATURE_COUNT,
    SCALES_PER_OCTAVE,
    eye_distance_to_index,
    index_to_scale,
)
from activevision.methods.template.model import Template
from activevision.methods.template.search import Hypothesis
from activevision.values import Float32Array, Float64Array

LATTICE_STEP_PX = 13.0  # at scale 1; every landmark is then within the fovea's capture range of a lattice point
SCALE_INDEX_STEP = SCALES_PER_OCTAVE // 2
_MIN_EYE_DISTANCE_PX = 20.0  # below this, a third of the filters are finer than a pixel
# The image's longer side over the smallest eye distance that is searched. These bound the number of lattice points.
_MAX_FACE_SIDE_RATIO, _MAX_LANDMARK_SIDE_RATIO = 20, 100
# A filter whose σ exceeds the lattice step varies slowly, so each block of 2×2 points shares its value at the centre.
_FIRST_WIDE_BAND = sum(sigma_px <= LATTICE_STEP_PX for sigma_px, _ in BANDS)
_BATCH_SIZE = 1536  # the magnitudes of this many lattice points fit in the CPU cache
_NEIGHBOURHOOD = np.ones((3, 3), np.uint8)
_NEIGHBOUR_OFFSETS = np.argwhere(_NEIGHBOURHOOD) - 1
_DISPLACEMENT_PENALTY = 1.0  # log odds, for a point one lattice step from its position in the template's shape


class Tile(NamedTuple):
    """A region of aim points to scan at one scale."""

    scale_index: int
    box: Box


class Proposal(NamedTuple):
    """A local maximum of the verifier's score on the lattice."""

    log_odds: float
    hypothesis: Hypothesis


@lru_cache(maxsize=64)
def list_scale_indices(trained_scale_index: int | None, height: int, width: int) -> range:
    """Return the scales to search, descending: ±1 octave around `trained_scale_index`, or all face sizes if None."""

    def to_index(eye_distance_px: float) -> int:
        return eye_distance_to_index(max(eye_distance_px, _MIN_EYE_DISTANCE_PX))

    short_side, long_side = sorted((height, width))
    if trained_scale_index is None:
        max_index, min_index = (
            to_index(short_side / 2),
            to_index(long_side / _MAX_FACE_SIDE_RATIO) - SCALE_INDEX_STEP // 2,
        )
    else:
        max_index = min(trained_scale_index + SCALES_PER_OCTAVE, to_index(2 * short_side))
        min_index = max(trained_scale_index - SCALES_PER_OCTAVE, to_index(long_side / _MAX_LANDMARK_SIDE_RATIO))
    return range(max_index, min(min_index, max_index) - 1, -SCALE_INDEX_STEP)


@lru_cache(maxsize=16)
def list_tiles(scale_indices: range, height: int, width: int, max_points_per_side: int) -> list[Tile]:
    """Partition the image, at each scale, into equal tiles of at most `max_points_per_side` lattice points a side."""
    tiles: list[Tile] = []
    for scale_index in scale_indices:
        side_px = max_points_per_side * LATTICE_STEP_PX * index_to_scale(scale_index)
        xs, ys = (np.linspace(0, extent - 1, math.ceil(extent / side_px) + 1).tolist() for extent in (width, height))
        tiles += [Tile(scale_index, (x0, y0, x1, y1)) for y0, y1 in pairwise(ys) for x0, x1 in pairwise(xs)]
    return tiles


def scan_tile(
    template: Template, pyramids: PyramidCache, tile: Tile, max_count: int | None, min_log_odds: float = -math.inf
) -> Iterator[Proposal]:
    """Return the best `max_count` proposals in `tile` (all if None) that exceed `min_log_odds`, best first."""
    step_px = LATTICE_STEP_PX * index_to_scale(tile.scale_index)
    # Rounding every part of every point to the lattice lets them share one set of magnitudes.
    point_shifts = np.rint(template.shape.astype(float) / LATTICE_STEP_PX)
    part_shifts = point_shifts[:, None] + np.rint(template.verifier.offsets / LATTICE_STEP_PX)
    point_maps = _compute_point_score_maps(template, pyramids, tile, part_shifts)
    # Roll, or a scale between two searched scales, displaces a point by up to one step.
    tolerant_maps = [
        np.maximum(scores, cv2.dilate(scores, _NEIGHBOURHOOD) - _DISPLACEMENT_PENALTY) for scores in point_maps
    ]
    aim_map = np.mean(tolerant_maps, axis=0)
    peaks = np.argwhere((aim_map == cv2.dilate(aim_map, _NEIGHBOURHOOD)) & (aim_map > min_log_odds))
    peaks = peaks[np.argsort(-aim_map[peaks[:, 0], peaks[:, 1]], kind="stable")[:max_count]]
    padded_maps = np.pad(point_maps, ((0, 0), (1, 1), (1, 1)), constant_values=-np.inf)
    neighbours = peaks[:, None] + _NEIGHBOUR_OFFSETS  # (peaks, 9, 2), as y and x
    best_neighbours = padded_maps[:, neighbours[..., 0] + 1, neighbours[..., 1] + 1].argmax(axis=2).T
    cells = (peaks[:, None] + _NEIGHBOUR_OFFSETS[best_neighbours])[..., ::-1] + part_shifts[:, 0]
    return (
        Proposal(log_odds, Hypothesis(points, tile.scale_index))
        for log_odds, points in zip(aim_map[*peaks.T].tolist(), tile.box[:2] + step_px * cells, strict=True)
    )


def _compute_point_score_maps(
    template: Template, pyramids: PyramidCache, tile: Tile, part_shifts: np.ndarray
) -> Float32Array:
    """Return (points, rows, columns) verifier log odds by aim point. `part_shifts` is (points, parts, 2), in steps."""
    (scale_index, box), verifier = tile, template.verifier
    step_px = LATTICE_STEP_PX * index_to_scale(scale_index)
    min_shift, max_shift = part_shifts.min(axis=(0, 1)), part_shifts.max(axis=(0, 1))
    column_count, row_count = (int((box[axis + 2] - box[axis]) / step_px) + 1 for axis in (0, 1))
    xs, ys = (  # of even length
        box[axis] + step_px * (min_shift[axis] + np.arange((count + max_shift[axis] - min_shift[axis] + 1) // 2 * 2))
        for axis, count in enumerate((column_count, row_count))
    )
    extractor = pyramids.get_extractor(scale_index, (xs[0], ys[0], xs[-1], ys[-1]))
    batch_row_count = 2 * math.ceil(_BATCH_SIZE / len(xs) / 2)
    batch_distances = [
        verifier.compute_part_distances(_sample_lattice(extractor, scale_index, xs, ys[top : top + batch_row_count]))
        for top in range(0, len(ys), batch_row_count)
    ]
    part_maps = np.hstack(batch_distances).reshape(*part_shifts.shape[:2], len(ys), len(xs))
    maps = np.zeros((len(part_shifts), row_count, column_count), np.float32)
    for point_index, part_origins in enumerate((part_shifts - min_shift).astype(int)):
        for part_map, (x, y) in zip(part_maps[point_index], part_origins, strict=True):
            maps[point_index] += part_map[y : y + row_count, x : x + column_count]
        maps[point_index] = verifier.convert_to_log_odds(maps[point_index], point_index)
    return maps


def _sample_lattice(extractor: FeatureExtractor, scale_index: int, xs: Float64Array, ys: Float64Array) -> Float32Array:
    """Return the (len(ys) × len(xs), 48) magnitudes of a lattice of even size, in row-major order."""

    def sample_bands(bands: slice, band_xs: Float64Array, band_ys: Float64Array) -> Float32Array:
        positions = (band_xs + 1j * band_ys[:, None]).view(float).reshape(-1, 2)
        return extractor.compute_magnitudes(extractor.snap_positions(positions), scale_index, bands)

    narrow = sample_bands(slice(_FIRST_WIDE_BAND), xs, ys)
    wide = sample_bands(slice(_FIRST_WIDE_BAND, None), (xs[::2] + xs[1::2]) / 2, (ys[::2] + ys[1::2]) / 2)
    magnitudes = np.empty((len(narrow), FEATURE_COUNT), np.float32)
    magnitudes[:, : narrow.shape[1]] = narrow
    blocks = magnitudes.reshape(len(ys) // 2, 2, len(xs) // 2, 2, FEATURE_COUNT)
    blocks[..., narrow.shape[1] :] = wide.reshape(len(ys) // 2, 1, len(xs) // 2, 1, -1)
    return magnitudes
