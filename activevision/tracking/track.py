"""One target over time, located by appearance. `FaceTrack` adds face detections."""

import math
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from activevision.tracking.background import BackgroundHistory, RegionHistory
from activevision.tracking.follower import AppearanceFollower
from activevision.tracking.motion import MotionModel
from activevision.tracking.window import Region, WindowSampler
from activevision.values import MIN_TRACK_CONFIDENCE, AttendedTrack, Point

_MIN_VISIBLE_FRACTION = 0.35  # of the box; with less, the target has left the frame
MIN_LOCALISATION_CONFIDENCE = 0.2  # below this, the prediction is more reliable than the best match
_MAX_LOW_CONFIDENCE_S = 0.6  # at a confidence of 0, and twice as long just under `MIN_TRACK_CONFIDENCE`
_MAX_OCCLUDED_S = 1.5  # behind another person's face, where the cause of the low confidence is known
_OVERLAP_DISTANCE = 0.8  # between the centres of two heads that occlude each other, in box sides
_INITIAL_SEARCH_RADIUS, _SEARCH_RADIUS_PER_S = 1.0, 2.0  # in box sides
_OFFSET_TIME_CONSTANT_S = 0.5  # in which the aim point moves from the last eye position to the box's centre
# A clear face that gives so poor an appearance match in the next frame has vanished, and is lost at once.
_VANISHED_CONFIDENCE = 0.35


class FrameContext(Struct, frozen=True, eq=False):
    """What every track needs of the current frame."""

    sampler: WindowSampler
    background: BackgroundHistory
    time_s: float
    elapsed_s: float  # since the previous frame
    shift: complex  # the image translation that camera motion has caused since the previous frame
    is_transient: bool = False  # the frame may be dark, flashed or damaged


class Track:
    """A target with a persistent id.

    In each frame, call `predict` and then `follow_appearance` or a subclass's measurement.
    """

    _IS_PERSON = False
    _MAX_REDETECTION_S = math.inf  # how long after the last observation the appearance is searched for

    def __init__(self, track_id: int, region: Region, context: FrameContext) -> None:
        self.id = track_id
        self.region = region
        self.source: Literal["face", "appearance"] | None = "appearance"  # None while the target is lost
        self.confidence = 1.0
        self.has_left_frame = False
        self.first_observation_s = self.last_observation_s = context.time_s  # with a confident measurement
        self.motion = MotionModel(region.centre, context.time_s)
        self._aim_offset = 0j  # from the box's centre to the aim point, in box heights
        self._is_held = False
        self._is_clear = False  # the last detection was strong
        self._follower = AppearanceFollower(self._IS_PERSON)
        self._history = RegionHistory(region, context.background)

    @property
    def has_appearance(self) -> bool:
        """Whether the target's appearance has been sampled."""
        return self._follower.has_appearance

    def get_aim(self) -> Point:
        """Return the point that the fixation and a head centre."""
        return self._compute_aim(self.region)

    def _compute_aim(self, region: Region) -> Point:
        aim = region.centre + self._aim_offset * region.height_px
        return aim.real, aim.imag

    def build_report(self) -> AttendedTrack | None:
        """Return the public form of this frame's state, or None while the target is lost."""
        confidence = 0.0 if self._is_held else self.confidence
        return self.source and AttendedTrack(self.id, self.region.to_box(), self.source, confidence)

    def learn_region(self, context: FrameContext) -> None:
        """Take the content of the box in this frame as the target's appearance."""
        self._follower.add_window(context.sampler.sample_window(self.region), context.time_s)

    def predict(self, context: FrameContext) -> None:
        """Move the box to its predicted position in the next frame."""
        region = self.region
        self._history.record_position(region, context.background)
        self._is_held = False
        self.region = Region(self.motion.predict(context.time_s, context.shift), region.width_px, region.height_px)

    def hold_state(self) -> None:
        """Keep the state through an unusable frame. The box is only a prediction."""
        self._is_held = True

    def follow_appearance(self, context: FrameContext, occluders: Sequence[Region] = ()) -> None:
        """Locate the target by appearance, or coast on the prediction, or lose it.

        `occluders` are the head boxes of the other people who are detected in this frame.
        """
        if context.is_transient:
            self.hold_state()
        else:
            self._apply_appearance_match(*self._measure_appearance(context, occluders), context, occluders)

    def _apply_appearance_match(
        self, region: Region, confidence: float, context: FrameContext, occluders: Sequence[Region]
    ) -> None:
        previous_source, unobserved_s = self.source, context.time_s - self.last_observation_s
        if confidence >= MIN_LOCALISATION_CONFIDENCE:
            self.region = region
            self.motion.correct(region.centre, context.time_s, is_continuous=previous_source is not None)
        was_clear_face = previous_source == "face" and self._is_clear
        self.confidence = confidence
        self.has_left_frame = self.region.compute_visible_fraction(context.sampler.frame_size) < _MIN_VISIBLE_FRACTION
        if self.has_left_frame:
            self.source = None
        elif confidence >= MIN_TRACK_CONFIDENCE:
            self.source, self.last_observation_s = "appearance", context.time_s
        else:
            is_occluded = any(other.compute_distance(self.region.centre) < _OVERLAP_DISTANCE for other in occluders)
            has_vanished = was_clear_face and confidence < _VANISHED_CONFIDENCE and not is_occluded
            max_unobserved_s = _MAX_OCCLUDED_S if is_occluded else _MAX_LOW_CONFIDENCE_S * (1 + 2 * confidence)
            is_coasting = previous_source and not has_vanished and unobserved_s <= max_unobserved_s
            self.source = "appearance" if is_coasting and self.has_appearance else None
        if previous_source == "appearance":
            self._aim_offset *= math.exp(-context.elapsed_s / _OFFSET_TIME_CONSTANT_S)

    def rescale_state(self, width_ratio: float, height_ratio: float) -> None:
        """Convert the state to a new frame size."""
        position, region = self.motion.position, self.region
        centre = complex(position.real * width_ratio, position.imag * height_ratio)
        self.region = Region(centre, region.width_px * width_ratio, region.height_px * height_ratio)
        self.motion = MotionModel(centre, self.motion.time_s)

    def _measure_appearance(self, context: FrameContext, occluders: Sequence[Region]) -> tuple[Region, float]:
        """Return the best region and the confidence in it, which is 0 for known background or without a search."""
        unobserved_s = context.time_s - self.last_observation_s
        if not self.has_appearance or unobserved_s > self._MAX_REDETECTION_S:
            return self.region, 0.0
        if self.source:
            region, confidence = self._follower.follow_region(
                context.sampler, self.region, context.elapsed_s, occluders
            )
        else:
            radius = _INITIAL_SEARCH_RADIUS + _SEARCH_RADIUS_PER_S * unobserved_s
            region, confidence = self._follower.redetect_region(context.sampler, self.region, radius, occluders)
        if confidence and self._history.is_background(region, context.sampler, context.background):
            return region, 0.0
        return region, confidence
