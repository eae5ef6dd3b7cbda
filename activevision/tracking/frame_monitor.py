"""Detection of scene cuts and of isolated dark, flashed or damaged frames, from 32×24 thumbnails."""

import math
from collections.abc import Sequence
from enum import Enum, auto
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from activevision.tracking.track import FrameContext
from activevision.tracking.window import Region
from activevision.values import Float32Array, Image
lazy from activevision.tracking.luma import compare_thumbnails

_THUMBNAIL_SIZE = (32, 24)
_MAX_NOISE_DIFFERENCE = 3.0  # mean grey levels; under this, no cell counts as changed
_MIN_OUTLIER_FRACTION, _OUTLIER_BASELINE_RATIO = 0.2, 2.5  # of changed cells
_BASELINE_GAIN = 0.3
_REGION_MARGIN_RATIO, _MIN_SURROUND_FRACTION = 1.25, 0.25  # with less surround than that, every cell counts
_MAX_CHECK_INTERVAL_S = 0.19  # while every face is steady, or the scene is empty and still
_MAX_STILL_FRACTION = 0.02  # of changed cells
_MAX_CAMERA_SHIFT = 0.01  # of the width; above it, cells do not correspond
_MAX_BRIGHTNESS_RATIO = 1.5
_FLAT_CONTRAST_RATIO = 0.3
_MAX_TRANSIENT_S = 0.1  # for a run of outliers that do not resemble each other, or have no contrast
_MAX_FRAME_INTERVAL_S = 0.25  # at a lower frame rate, consecutive frames need not resemble each other
_BORDER_LEVEL = 24  # black bars are no part of the scene
_SEARCH_CELLS = (5, 3)
_MIN_RELATED_CORRELATION = 0.5
_MIN_DETAIL_LEVELS, _MAX_UNCHANGED_LEVELS, _MIN_UNCHANGED_FRACTION = 8.0, 5.0, 0.3


class FrameChange(Enum):
    """How a frame relates to the preceding ones."""

    CONTINUOUS = auto()
    TRANSIENT = auto()  # an abrupt change that may last only one frame
    POSSIBLE_CUT = auto()  # likewise, and it shows an unrelated scene
    CUT = auto()  # the second frame of an unrelated scene


class FrameMonitor:
    """Compares each frame with the last one that was not an outlier."""

    def __init__(self) -> None:
        self._reference: Image | None = None
        self._outlier: Image | None = None  # the previous frame, if it was one
        self._first_outlier_s = self._time_s = -math.inf
        self._camera_offset = 0j
        self._baseline_fraction = 0.0

    def is_due(self, time_s: float, is_scene_empty: bool) -> bool:
        """Whether this frame must be classified even though it is empty, or every face in it is tracked steadily."""
        return (
            self._outlier is not None
            or time_s - self._time_s >= _MAX_CHECK_INTERVAL_S
            or (is_scene_empty and self._baseline_fraction > _MAX_STILL_FRACTION)
        )

    def classify_frame(self, context: FrameContext, regions: Sequence[Region]) -> FrameChange:
        """Classify the current frame. A change that is confined to `regions`, the tracked boxes, is no outlier."""
        time_s, elapsed_s = context.time_s, context.elapsed_s
        thumbnail = context.sampler.sample_luma(_THUMBNAIL_SIZE)
        reference, previous_outlier = self._reference, self._outlier
        shift = context.background.camera_offset - self._camera_offset
        self._time_s, self._camera_offset = time_s, context.background.camera_offset
        is_camera_moving = abs(shift) > _MAX_CAMERA_SHIFT * context.sampler.frame_size[0]
        if reference is None or not self._detect_outlier(reference, thumbnail, is_camera_moving, regions, context):
            return self._set_reference(thumbnail, FrameChange.CONTINUOUS)
        is_flat = _is_flat(thumbnail, reference)
        may_be_cut = not (is_flat or is_camera_moving or _is_flat(reference, thumbnail))
        is_unrelated = may_be_cut and not _are_related(reference, thumbnail)
        if previous_outlier is None:
            if elapsed_s > _MAX_FRAME_INTERVAL_S and not (is_flat or is_unrelated):
                return self._set_reference(thumbnail, FrameChange.CONTINUOUS)
            self._first_outlier_s = time_s
        elif not is_flat and _are_related(previous_outlier, thumbnail):
            return self._set_reference(thumbnail, FrameChange.CUT if is_unrelated else FrameChange.CONTINUOUS)
        elif time_s - self._first_outlier_s > _MAX_TRANSIENT_S or elapsed_s == 0:
            return self._set_reference(thumbnail, FrameChange.CONTINUOUS)
        self._outlier = thumbnail
        return FrameChange.POSSIBLE_CUT if is_unrelated else FrameChange.TRANSIENT

    def confirm_cut(self) -> None:
        """Take the last frame, a `POSSIBLE_CUT`, as the first of a new scene."""
        self._reference, self._outlier = self._outlier, None

    def _set_reference(self, thumbnail: Image, change: FrameChange) -> FrameChange:
        self._reference, self._outlier = thumbnail, None
        return change

    def _detect_outlier(
        self,
        reference: Image,
        thumbnail: Image,
        is_camera_moving: bool,
        regions: Sequence[Region],
        context: FrameContext,
    ) -> bool:
        """Whether far more cells changed than in recent frames. Updates that baseline."""
        difference, ratio, threshold, fraction = compare_thumbnails(reference, thumbnail)
        if difference <= _MAX_NOISE_DIFFERENCE:
            fraction = 0.0
        else:
            is_always_changing = _OUTLIER_BASELINE_RATIO * self._baseline_fraction > 1  # as in a slide show
            has_changed_brightness = not 1 / _MAX_BRIGHTNESS_RATIO < ratio < _MAX_BRIGHTNESS_RATIO
            if has_changed_brightness and (not is_always_changing or _is_flat(thumbnail, reference)):
                return True
            if fraction > _MIN_OUTLIER_FRACTION:
                is_surround = _make_surround_mask(regions, context.sampler.frame_size)
                if np.count_nonzero(is_surround) > _MIN_SURROUND_FRACTION * thumbnail.size:
                    fraction = float((cv2.absdiff(reference, thumbnail) > threshold)[is_surround].mean())
        baseline = self._baseline_fraction
        self._baseline_fraction += _BASELINE_GAIN * (fraction - baseline)
        return (
            fraction > _MIN_OUTLIER_FRACTION and fraction > _OUTLIER_BASELINE_RATIO * baseline and not is_camera_moving
        )


def _make_surround_mask(regions: Sequence[Region], frame_size: tuple[int, int]) -> NDArray[np.bool_]:
    """Return which cells of a thumbnail are outside every one of `regions`, enlarged by `_REGION_MARGIN_RATIO`."""
    mask, ratios = np.ones(_THUMBNAIL_SIZE[::-1], np.uint8), np.tile(np.divide(_THUMBNAIL_SIZE, frame_size), 2)
    for region in regions:
        box = region.move_to(region.centre, _REGION_MARGIN_RATIO).to_box()
        cv2.rectangle(mask, np.rint(box * ratios).astype(int).tolist(), (0,), cv2.FILLED)
    return mask > 0


def _is_flat(thumbnail: Image, other: Image) -> bool:
    return bool(thumbnail.std() < _FLAT_CONTRAST_RATIO * other.std())


def _are_related(first: Image, second: Image) -> bool:
    """Whether two thumbnails show one scene: part of it is unchanged, or they correlate at some translation."""
    is_content = np.maximum(first, second) > _BORDER_LEVEL
    content = np.ix_(is_content.any(axis=1), is_content.any(axis=0))
    first, second = first[content], second[content]
    dx, dy = _SEARCH_CELLS
    if first.shape[0] <= 3 * dy or first.shape[1] <= 3 * dx:
        return True
    is_unchanged = cv2.absdiff(first, second) < _MAX_UNCHANGED_LEVELS
    if is_unchanged.mean() >= _MIN_UNCHANGED_FRACTION:
        return True
    first_detail, second_detail = _filter_band_pass(first), _filter_band_pass(second)
    has_detail = np.minimum(abs(first_detail), abs(second_detail)) > _MIN_DETAIL_LEVELS
    detail_count = min(np.count_nonzero(abs(detail) > _MIN_DETAIL_LEVELS) for detail in (first_detail, second_detail))
    unchanged_count = np.count_nonzero(has_detail & is_unchanged)
    if unchanged_count >= _MIN_UNCHANGED_FRACTION * detail_count:
        return True
    correlations = cv2.matchTemplate(first_detail, second_detail[dy:-dy, dx:-dx], cv2.TM_CCOEFF_NORMED)
    return bool(correlations.max() >= _MIN_RELATED_CORRELATION)


def _filter_band_pass(thumbnail: Image) -> Float32Array:
    """Return a difference of Gaussians, which removes both aliasing and the illumination."""
    levels = thumbnail.astype(np.float32)
    return cast(Float32Array, cv2.GaussianBlur(levels, (0, 0), 0.7) - cv2.GaussianBlur(levels, (0, 0), 2.0))
