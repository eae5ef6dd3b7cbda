"""Whether a face moves against its background, turns or blinks, as a person's does and a poster's does not."""

import math
from typing import NamedTuple

import cv2

from activevision.tracking.head_region import HEAD_WIDTH, compute_nose_position
from activevision.tracking.track import FrameContext
from activevision.tracking.window import Region
from activevision.values import Image, Target

# Evidence is in units of one displacement or change of pose. A displacement together with the surround counts as -1.
_MOVED_EVIDENCE, _BLINK_EVIDENCE, _LIVE_EVIDENCE = 0.5, 2.0, 3.0
_EVIDENCE_DECAY_PER_S = 0.05
_MIN_STATIC_S = 4.0
_BLINK_OPENNESS_RATIO, _OPENNESS_GAIN = 0.6, 0.2
_MIN_POSE_CHANGE, _POSE_NOISE_PX = 0.035, 0.6  # of the nose relative to the eyes: in eye distances, plus pixels
# In scales. On a plain background, where the surround gives no evidence, only the larger displacement counts.
_MIN_DISPLACEMENT, _MIN_UNVERIFIED_DISPLACEMENT = 0.025, 0.15
_MIN_LOG_SCALE_CHANGE = 0.2
_SHIFT_UNCERTAINTY = 0.25  # the fraction by which the known camera shift may be wrong
_SIGNIFICANT_ERROR_RATIO = 0.8
_FACE_PATCH = slice(22, 44), slice(22, 42)  # rows and columns of a window
_SURROUND_PATCHES = (slice(4, 42), slice(0, 14)), (slice(4, 42), slice(50, 64))  # beside the head, above the shoulders


class _Reference(NamedTuple):
    """The window of one frame, with its head box, its aim point and the accumulated camera shift, in pixels."""

    window: Image
    region: Region
    aim: complex
    camera_offset: complex


class LivenessMonitor:
    """Accumulates evidence from clear views of one face, until the face is known to be live."""

    def __init__(self, time_s: float) -> None:
        self._evidence = self._openness = self._reference_width_px = 0.0
        self._start_s = self._time_s = time_s
        self._reference: _Reference | None = None
        self._next_reference: _Reference | None = None  # from `add_window`, until the next frame tests for parallax
        self._nose_position: complex | None = None

    @property
    def is_static(self) -> bool:
        """Whether the face has been observed for long enough, with no evidence of motion."""
        return self._evidence <= 0 and self._time_s - self._start_s >= _MIN_STATIC_S

    @property
    def has_moved(self) -> bool:
        """Whether there is evidence of motion."""
        return self._evidence > _MOVED_EVIDENCE

    def add_frame(self, target: Target, context: FrameContext) -> None:
        """Count a blink and, once after each `add_window`, a displacement against the background.

        Call this in every frame, before `add_window`, so that their windows are sampled in different frames.
        """
        if self._next_reference:
            evidence = _test_parallax(self._reference, complex(*target.aim), context) if self._reference else 0
            if evidence or self._reference is None:
                self._evidence, self._reference = max(self._evidence + evidence, -_LIVE_EVIDENCE), self._next_reference
            self._next_reference = None
        if self._evidence < _LIVE_EVIDENCE and target.eyes:
            right, left = target.eyes.values()
            openness = right.openness if right.openness > left.openness else left.openness
            if openness < _BLINK_OPENNESS_RATIO * self._openness:
                self._evidence += _BLINK_EVIDENCE
                self._openness = openness
            self._openness += _OPENNESS_GAIN * (openness - self._openness)

    def add_window(self, window: Image, region: Region, target: Target, context: FrameContext) -> None:
        """Count a change of pose or size. `window` is that of the head `region`."""
        if self._evidence >= _LIVE_EVIDENCE:
            return
        decay = _EVIDENCE_DECAY_PER_S * (context.time_s - self._time_s)
        self._evidence, self._time_s = self._evidence - min(max(self._evidence, 0), decay), context.time_s
        self._add_nose_position(compute_nose_position(target), region.width_px / HEAD_WIDTH)
        self._reference_width_px = self._reference_width_px or region.width_px
        if abs(math.log(region.width_px / self._reference_width_px)) > _MIN_LOG_SCALE_CHANGE:  # walking along the axis
            self._evidence, self._reference_width_px = max(self._evidence, 0) + 1, region.width_px
        self._next_reference = _Reference(window, region, complex(*target.aim), context.background.camera_offset)

    def _add_nose_position(self, position: complex | None, scale_px: float) -> None:
        if position is None or self._nose_position is None:
            self._nose_position = self._nose_position or position
        elif abs(position - self._nose_position) > _MIN_POSE_CHANGE + _POSE_NOISE_PX / scale_px:
            self._evidence, self._nose_position = self._evidence + 1, position


def _test_parallax(reference: _Reference, aim: complex, context: FrameContext) -> int:
    """Return 1 if the face has moved and its surround has not, -1 if they have moved together, and otherwise 0.

    The reference window is compared with two windows of this frame: one fixed in the scene, and one fixed to the face,
    whose aim point is now `aim`.
    """
    region, camera_shift = reference.region, context.background.camera_offset - reference.camera_offset
    face_shift, scale_px = aim - reference.aim, region.width_px / HEAD_WIDTH
    displacement_px = abs(face_shift - camera_shift) - _SHIFT_UNCERTAINTY * abs(camera_shift)
    if displacement_px < _MIN_DISPLACEMENT * scale_px:
        return 0
    scene_window = context.sampler.sample_window(region.move_to(region.centre + camera_shift))
    face_window = context.sampler.sample_window(region.move_to(region.centre + face_shift))

    def compute_error_ratio(patch: tuple[slice, slice]) -> float:
        """Return a ratio that is low if the patch moved with the face, and high if it stayed in the scene."""
        face_error, scene_error = (
            cv2.norm(window[patch], reference.window[patch], cv2.NORM_L1) + 1 for window in (face_window, scene_window)
        )
        return face_error / scene_error

    surround_ratios = [compute_error_ratio(patch) for patch in _SURROUND_PATCHES]
    has_static_surround = max(surround_ratios) > 1 / _SIGNIFICANT_ERROR_RATIO
    if min(surround_ratios) < _SIGNIFICANT_ERROR_RATIO and not has_static_surround:
        return -1
    if compute_error_ratio(_FACE_PATCH) > _SIGNIFICANT_ERROR_RATIO:  # the displacement is detection noise
        return 0
    return int(has_static_surround or displacement_px > _MIN_UNVERIFIED_DISPLACEMENT * scale_px)
