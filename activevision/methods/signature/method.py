"""`signature` behind the `Method` protocol: the whole cascade for detection, and its last stage alone for tracking."""

import cmath
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from activevision.methods.base import Expectation, Look
from activevision.methods.scheduler import ScanSchedule, SearchScheduler
from activevision.methods.signature.constellation import (
    HYSTERESIS,
    ConstellationDetector,
    confidence_to_score,
    score_to_confidence,
)
from activevision.methods.signature.model import MIN_STEP_PX, unpack_signature
from activevision.methods.signature.pyramid import MIN_LEVEL_COUNT, Box, HalfOctavePyramid, make_poses
from activevision.methods.signature.sampling import MIN_SAMPLE_STEP
from activevision.methods.store import Model
from activevision.values import Glimpse, Image, Point, Target
from activevision.vision.grids import make_log_polar_grid

# Offsets in sizes: the starts for a track that is not at its prediction, and the points of the displayed score map.
_RECOVERY_RADIUS = 0.5
_RECOVERY_OFFSETS = make_log_polar_grid([0.15, 0.3, _RECOVERY_RADIUS], [6, 12, 18]) @ [1, 1j]
_SCORE_MAP_OFFSETS = make_log_polar_grid([0.04, 0.08, 0.16, 0.32, 0.64], [6, 12, 12, 12, 12]) @ [1, 1j]
_SCORE_MAP_MARGIN = 0.7
_SCAN_SCHEDULES = (
    ScanSchedule("full frame", searching_period_s=1.0, tracking_period_s=math.inf),
    ScanSchedule("tile", searching_period_s=0.0, tracking_period_s=0.25),
)
_ADDITIONAL_TARGET_THRESHOLD = 1.0  # stricter, since continuous scanning tests each distractor many times
_TILE_SIDE, _TILE_OVERLAP = 288, 96  # in samples of pyramid level 0
_MAX_SINGLE_TILE_AREA = 1.5  # in tiles; a smaller image costs less whole than as overlapping tiles


class _Tile(NamedTuple):
    """A region of the image and the sampling step at which it is searched."""

    step_px: float
    box: Box


def build_method(model: Model, grid: str) -> SignatureMethod:
    """Create the method for `model`. This is the entry point that `methods.registry` calls."""
    return SignatureMethod(ConstellationDetector(*unpack_signature(model)), grid)


class SignatureMethod:
    """Detects and tracks targets at any roll and size. It makes no saccades, so `grid` has no effect."""

    name = "signature"
    local = False
    measures_eyes = False

    def __init__(self, detector: ConstellationDetector, grid: str) -> None:
        self.grid, self.point_names = grid, detector.shape.point_names
        self._detector, self._shape = detector, detector.shape
        self._scheduler: SearchScheduler[str] | None = None
        self._scanned_tile_count = 0
        self._had_detection = False  # in the previous frame

    def detect(self, image: Image) -> list[Target]:
        """Return every target in `image`, in descending order of score."""
        return self._detector.detect_targets(self._shape.build_pyramid(image), image.shape)

    def look(self, image: Image, time_s: float, expected: Sequence[Expectation], cue: Point | None) -> Look:
        """Refine the predicted tracks, then run the scan that is due. A `cue` triggers a full-frame search."""
        tracked = [self._refine_prediction(image, prediction) for prediction in expected]
        is_tracking = any(tracked)
        if self._scheduler is None or cue is not None or (self._had_detection and not is_tracking):
            self._scheduler, due_scans = SearchScheduler(_SCAN_SCHEDULES, time_s), ["full frame"]
        else:
            due_scans = [scan for scan, _ in self._scheduler.take_due_scans(time_s, is_searching=not is_tracking)]
        detections: list[Target] = []
        if "full frame" in due_scans:
            detections = self.detect(image)
        elif "tile" in due_scans:
            detections = self._scan_next_tile(image, is_tracking)
        self._had_detection = is_tracking or bool(detections)
        return Look(tracked, detections, [(target.aim,) if target else () for target in (*tracked, *detections)])

    def glimpse(self, image: Image, fixation: Point, target: Target | None) -> Glimpse:
        """Return the first aim landmark's confidence on a log-polar grid around that landmark, or around `fixation`."""
        index, scale_rotation = self._shape.aim_indices[0], self._get_scale_rotation(target)
        centre = complex(*(target.points.get(self.point_names[index], fixation) if target else fixation))
        positions = centre + scale_rotation * _SCORE_MAP_OFFSETS
        pyramid = self._build_local_pyramid(image, centre, scale_rotation, _SCORE_MAP_MARGIN)
        scores = self._detector.detectors[index].score_poses(pyramid, make_poses(positions, scale_rotation))
        points = np.column_stack([positions.real, positions.imag])
        return Glimpse(points.astype(np.float32), score_to_confidence(scores).astype(np.float32))

    def _scan_next_tile(self, image: Image, is_tracking: bool) -> list[Target]:
        """Search one tile for one seed landmark, both in round-robin order, which bounds the latency of a frame."""
        tiles, aim_indices = _list_tiles(*image.shape[:2], self._shape.select_step_px(image)), self._shape.aim_indices
        cycle_index, tile_index = divmod(self._scanned_tile_count, len(tiles))
        self._scanned_tile_count += 1
        pyramid = HalfOctavePyramid(image, *tiles[tile_index])
        targets = self._detector.detect_targets(pyramid, image.shape, [aim_indices[cycle_index % len(aim_indices)]])
        min_score = _ADDITIONAL_TARGET_THRESHOLD if is_tracking else -math.inf
        return [target for target in targets if confidence_to_score(target.confidence) >= min_score]

    def _refine_prediction(self, image: Image, prediction: Expectation) -> Target | None:
        """Return a confident target at the predicted pose, or else the best acceptable one around it."""
        aim, scale_rotation = complex(*prediction.aim), self._get_scale_rotation(prediction.target)
        pyramid = self._build_local_pyramid(image, aim, scale_rotation, _RECOVERY_RADIUS)
        poses = make_poses(np.array([aim]), scale_rotation)
        targets = self._detector.verify_targets(pyramid, poses, HYSTERESIS.new_track, image.shape)
        if not targets:
            poses = make_poses(aim + scale_rotation * _RECOVERY_OFFSETS, scale_rotation)
            min_score = HYSTERESIS.get_track_threshold(prediction.unseen_s)
            targets = self._detector.verify_targets(pyramid, poses, min_score, image.shape)
        return targets[0] if targets else None

    def _get_scale_rotation(self, target: Target | None) -> complex:
        """Return the size and roll of `target`, or the training size and zero roll without one."""
        size_px, roll_deg = (target.scale_px, target.roll_deg) if target else (None, None)
        return cmath.rect(size_px or self._shape.size_px, math.radians(roll_deg or 0))

    def _build_local_pyramid(
        self, image: Image, centre: complex, scale_rotation: complex, margin: float
    ) -> HalfOctavePyramid:
        """Return only the region and levels that a target within `margin` sizes of `centre` is sampled from."""
        size_px = abs(scale_rotation)
        radius_px = size_px * (np.abs(self._shape.offsets).max() + 1 + margin)
        box = (centre.real - radius_px, centre.imag - radius_px, centre.real + radius_px, centre.imag + radius_px)
        return HalfOctavePyramid(image, max(MIN_STEP_PX, MIN_SAMPLE_STEP * size_px), box, MIN_LEVEL_COUNT)


@lru_cache(maxsize=4)
def _list_tiles(height: int, width: int, step_px: float) -> list[_Tile]:
    """Return overlapping tiles at every octave, from one that covers the whole image down to `step_px`."""
    side_px, overlap_px = _TILE_SIDE * step_px, _TILE_OVERLAP * step_px
    if height * width <= _MAX_SINGLE_TILE_AREA * side_px**2:
        return [_Tile(step_px, (0, 0, width, height))]
    tops, lefts = (
        np.linspace(0, max(0, length - side_px), max(1, math.ceil((length - overlap_px) / (side_px - overlap_px))))
        for length in (height, width)
    )
    tiles = [_Tile(step_px, (x, y, x + side_px, y + side_px)) for y in tops for x in lefts]
    return _list_tiles(height, width, 2 * step_px) + tiles
