"""Sparse evaluation of the 48 Gabor magnitudes: only the requested positions are filtered."""

import copy
import math

import cv2
import numpy as np

from activevision.methods.template.filter_bank import (
    ORIENTATIONS_RAD,
    SCALES_PER_OCTAVE,
    FilterBank,
    build_filter_bank,
    compute_support_radius_px,
)
from activevision.methods.template.sparse_filter import COLUMN_BLOCK_SIZE, allocate_scratch, filter_pixels
from activevision.values import Float32Array, Float64Array, Image
from activevision.vision.images import to_grey
from activevision.vision.jit import no_alloc_kernel

Box = tuple[float, float, float, float]  # left, top, right, bottom, in source pixels


def compute_bounding_box(positions: Float64Array, margin_px: float = 0.0) -> Box:
    """Return the bounding box of the (n, 2) `positions`, expanded by `margin_px` on every side."""
    (left, top), (right, bottom) = positions.min(axis=0) - margin_px, positions.max(axis=0) + margin_px
    return left, top, right, bottom


class FeatureExtractor:
    """A dyadic Gaussian pyramid that supplies Gabor magnitudes inside `box` (default: the whole image).

    It covers the filter support of every scale up to `max_scale_index`. The image is reflected at its borders.
    """

    def __init__(self, image: Image, max_scale_index: int, box: Box | None = None) -> None:
        self._max_scale_index = max_scale_index
        self._removed_octaves = _count_removed_octaves(max_scale_index)
        self.step_px = step_px = 1 << self._removed_octaves  # source pixels per sample of level 0
        self._box_min, self._box_max = _clamp_box(image, box or (0, 0, math.inf, math.inf))
        residual_scale_index = max_scale_index - self._removed_octaves * SCALES_PER_OCTAVE
        level_count = int(build_filter_bank(residual_scale_index).levels[-1]) + 1
        margin_px = compute_support_radius_px(residual_scale_index) * step_px
        # Aligning the crop to the coarsest level makes the magnitudes at a position independent of `box`.
        alignment_px = step_px << level_count - 1
        x0, y0 = (math.floor((value - margin_px) / alignment_px) * alignment_px for value in self._box_min)
        x1, y1 = (math.ceil((value + margin_px + 1) / alignment_px) * alignment_px for value in self._box_max)
        self.origin = np.array([x0, y0]) + (step_px - 1) / 2  # source position of sample (0, 0) of level 0
        crop = _extract_crop(image, x0, y0, x1, y1, step_px)

        shapes = [(crop.shape[0] >> level, crop.shape[1] >> level) for level in range(level_count)]
        starts = np.cumsum([0] + [row_count * column_count for row_count, column_count in shapes])
        self._samples = np.empty(starts[-1] + COLUMN_BLOCK_SIZE, np.float32)  # a block can overrun the last row
        self._layout = np.array([starts[:-1], [column_count for _, column_count in shapes]], np.int64)
        self.levels = [self._samples[starts[i] : starts[i + 1]].reshape(shape) for i, shape in enumerate(shapes)]
        self._scratch = allocate_scratch(crop.shape[1])
        self.levels[0][:] = crop
        for finer_level, coarser_level in zip(self.levels, self.levels[1:], strict=False):
            cv2.pyrDown(finer_level, coarser_level)

    def restrict_to_box(self, image: Image, max_scale_index: int, box: Box) -> FeatureExtractor | None:
        """Return the extractor of these arguments on this pyramid of `image`, or None if it does not cover them."""
        box_min, box_max = _clamp_box(image, box)
        if max_scale_index > self._max_scale_index or any(box_min < self._box_min) or any(box_max > self._box_max):
            return None
        extractor = copy.copy(self)
        extractor._box_min, extractor._box_max = box_min, box_max
        return extractor

    def snap_positions(self, positions: Float64Array) -> Float64Array:
        """Clamp the (n, 2) `positions` to the box and round them to the samples of level 0."""
        snapped = np.array(positions, float, order="C")
        _snap_in_place(snapped, self._box_min, self._box_max, self.origin, self.step_px)
        return snapped

    def get_filter_bank(self, scale_index: int) -> FilterBank:
        """Return the taps that implement `scale_index` on this pyramid."""
        if scale_index > self._max_scale_index:  # the kernels do not check bounds
            raise ValueError(f"scale_index {scale_index} exceeds max_scale_index {self._max_scale_index}.")
        return build_filter_bank(scale_index - self._removed_octaves * SCALES_PER_OCTAVE)

    def compute_magnitudes(
        self, snapped_positions: Float64Array, scale_index: int, bands: slice | None = None
    ) -> Float32Array:
        """Return the (n, 48) magnitudes of the unit-area filters at positions from `snap_positions`.

        With `bands`, return only the columns of those bands.
        """
        bank = self.get_filter_bank(scale_index)
        bank = bank.select_bands(bands) if bands else bank
        pixels = ((snapped_positions - self.origin) / self.step_px).astype(np.int64)
        magnitudes = np.empty((len(pixels), len(bank.levels) * len(ORIENTATIONS_RAD)), np.float32)
        filter_pixels(self._samples, self._layout, *bank, pixels, np.lexsort(pixels.T), self._scratch, magnitudes)
        return magnitudes


class PyramidCache:
    """Supplies the extractors of one image. It retains the largest pyramid of each sampling step for reuse."""

    def __init__(self, image: Image) -> None:
        self.image = image
        self._extractors: dict[int, FeatureExtractor] = {}  # by the number of removed octaves

    def get_extractor(self, max_scale_index: int, box: Box) -> FeatureExtractor:
        """Return the equivalent of `FeatureExtractor(image, max_scale_index, box)`."""
        key = _count_removed_octaves(max_scale_index)
        cached = self._extractors.get(key)
        if cached and (extractor := cached.restrict_to_box(self.image, max_scale_index, box)):
            return extractor
        extractor = FeatureExtractor(self.image, max_scale_index, box)
        if not cached or extractor.levels[0].size > cached.levels[0].size:
            self._extractors[key] = extractor
        return extractor


def _count_removed_octaves(scale_index: int) -> int:
    """Return the number of whole octaves to remove by downscaling, so that the cost does not grow with the scale."""
    return max(0, (scale_index - SCALES_PER_OCTAVE // 2) // SCALES_PER_OCTAVE)


def _clamp_box(image: Image, box: Box) -> tuple[Float64Array, Float64Array]:
    """Return the (2,) top-left and bottom-right corners of `box`, clamped to the pixel centres of `image`."""
    corners = np.minimum(np.maximum(box, 0.0).reshape(2, 2), (image.shape[1] - 1, image.shape[0] - 1))
    return corners[0], corners[1]


def _extract_crop(image: Image, x0: int, y0: int, x1: int, y1: int, step_px: int) -> Image:
    """Return the grey region [x0, x1) × [y0, y1), downscaled by `step_px` and reflected at the image borders."""
    crop = to_grey(image[max(y0, 0) : y1, max(x0, 0) : x1])
    if step_px > 1:
        padded_height, padded_width = (math.ceil(side / step_px) * step_px for side in crop.shape)
        crop = _pad_by_reflection(crop, 0, 0, padded_width, padded_height)
        crop = np.asarray(cv2.resize(crop, None, fx=1 / step_px, fy=1 / step_px, interpolation=cv2.INTER_AREA))
    left, top = max(-x0, 0) // step_px, max(-y0, 0) // step_px
    return _pad_by_reflection(crop, left, top, (x1 - x0) // step_px, (y1 - y0) // step_px)


def _pad_by_reflection(image: Image, left: int, top: int, width: int, height: int) -> Image:
    """Return a `width` × `height` image that contains `image` at (`left`, `top`)."""
    bottom, right = height - top - image.shape[0], width - left - image.shape[1]
    if not (top or bottom or left or right):
        return image
    return np.asarray(cv2.copyMakeBorder(image, top, bottom, left, right, cv2.BORDER_REFLECT_101))


@no_alloc_kernel
def _snap_in_place(
    positions: Float64Array, box_min: Float64Array, box_max: Float64Array, origin: Float64Array, step_px: int
) -> None:
    for index in range(len(positions)):
        for axis in range(2):
            clamped = min(max(positions[index, axis], box_min[axis]), box_max[axis])
            positions[index, axis] = np.rint((clamped - origin[axis]) / step_px) * step_px + origin[axis]
