"""A track that face detections update, with appearance tracking between them."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from activevision.methods.base import Expectation, FixationPath
from activevision.tracking.blinks import BlinkDetector
from activevision.tracking.head_region import (
    HEAD_WIDTH,
    compute_head_region,
    is_face,
)
from activevision.tracking.identity import IdentityModel
from activevision.tracking.liveness import LivenessMonitor
from activevision.tracking.smoothing import TargetFilter
from activevision.tracking.track import MIN_LOCALISATION_CONFIDENCE, FrameContext, Track
from activevision.tracking.window import Region
from activevision.values import MIN_TRACK_CONFIDENCE, Point, Target

NEW_TRACK_CONFIDENCE = 0.93  # a track's own search also returns weaker detections, which may not start a track
_STRONG_CONFIDENCE_RATIO = 0.95  # of a track's highest; a weaker detection may be partly occluded or misplaced
_UNOCCLUDED_CONFIDENCE_RATIO = 0.99  # likewise, for a view that may serve as the long-term reference
_WEAK_DETECTION_GAIN = 0.3  # how far a weak detection pulls the box from the appearance match, times its confidence
# A weak detection is rejected this many scales from the appearance match, and one under `MIN_TRACK_CONFIDENCE` sooner.
_MAX_WEAK_DETECTION_ERROR, _MAX_IMPROBABLE_DETECTION_ERROR = 1.2, 0.3
_MIN_SUPPORTING_CONFIDENCE = 0.3  # of the appearance match, for a detection under `MIN_TRACK_CONFIDENCE`
# A landmark model, which does not measure eyes, scores a clear face under `MIN_TRACK_CONFIDENCE` for seconds if it is
# unlike its training images. An appearance match this confident outweighs that score.
_MIN_CONCLUSIVE_APPEARANCE_CONFIDENCE = 0.95
_MIN_HANDOVER_CONFIDENCE = 0.8  # of a detection that ends tracking by appearance
_MAX_IMPROBABLE_DETECTION_S = 0.25  # later, such detections are more likely the back of the head or an occluder
_MIN_CONTRADICTING_CONFIDENCE, _MIN_CONTRADICTING_DISTANCE = 0.7, 0.25  # the distance is in box sides
_BOX_TIME_CONSTANT_S = 0.08  # of the box's size, and of its offset from the eyes
_OCCLUDED_SCALE_GAIN_RATIO = 0.25  # partial occlusion biases the scale
_MAX_STEADY_ERROR = 0.15  # in scales
_WINDOW_PERIOD_S = 0.45  # twice this loses turning heads more often
_MAX_OFFSET_CHANGE = 0.05  # in box heights; a turn of the head that moves the eyes this far makes a window due
_MIN_CONFIRMING_DETECTIONS = 5  # a track with fewer that reach `NEW_TRACK_CONFIDENCE` may be a false positive
_MAX_UNCONFIRMED_FOLLOWING_S = 2.0


def _is_probable(detection: Target, appearance_confidence: float) -> bool:
    """Whether a weak detection is confident by itself, or is sufficiently supported by the appearance match."""
    if detection.eyes is None and appearance_confidence >= _MIN_CONCLUSIVE_APPEARANCE_CONFIDENCE:
        return True
    is_supported = appearance_confidence >= _MIN_SUPPORTING_CONFIDENCE
    return detection.confidence >= (MIN_TRACK_CONFIDENCE if is_supported else NEW_TRACK_CONFIDENCE)


class FaceTrack(Track):
    """A person, or one match of a landmark model. Only a person has an appearance model."""

    _IS_PERSON = True
    _MAX_REDETECTION_S = 3.0

    def __init__(self, track_id: int, region: Region, context: FrameContext, smooth: bool) -> None:
        super().__init__(track_id, region, context)
        self.target: Target | None = None  # the last detection, filtered
        self.path: FixationPath = ()  # the fixations that led to the detection in this frame
        self.is_reacquired = True  # the target was lost, or unknown, in the previous frame
        self.reacquisition_s = context.time_s
        self.identity = IdentityModel()
        self.liveness = LivenessMonitor(context.time_s)
        self._blink_detector = BlinkDetector()
        self._smooth = smooth
        self._filter: TargetFilter | None = None
        self._last_detection_s = self._last_probable_detection_s = context.time_s
        self._predicted_aim = self.get_aim()
        self._max_confidence = 0.0
        self._confirming_detection_count = 0
        self._next_window_s = -math.inf
        self._window_aim_offset = 0j

    @property
    def scale_px(self) -> float:
        """The eye distance that the size of the head box implies."""
        return self.region.width_px / HEAD_WIDTH

    def get_aim(self) -> Point:
        """Return the detected aim point, or its estimate from the head box."""
        return self.target.aim if self.target and self.source == "face" else super().get_aim()

    def predict_face(self, context: FrameContext) -> Expectation | None:
        """Call `predict`, and return where the method should search, or None if the face has never been detected."""
        self.predict(context)
        self.path, self._predicted_aim = (), self._compute_aim(self.region)
        if context.shift and self._filter:
            self._filter.translate(context.shift)
        if (target := self.target) is None:
            return None
        if self.source == "face":
            return Expectation(target, self._predicted_aim, 0.0)
        if target.scale_px:
            target = replace(target, scale_px=self.scale_px)
        return Expectation(target, self._predicted_aim, context.time_s - self._last_detection_s)

    def compute_prediction_error(self, detection: Target) -> float:
        """Return the distance from the predicted aim point to that of `detection`, in scales."""
        return math.dist(detection.aim, self._predicted_aim) * HEAD_WIDTH / self.region.width_px

    def is_strong(self, detection: Target) -> bool:
        """Whether `detection` is about as confident as the best of this track."""
        return detection.confidence >= _STRONG_CONFIDENCE_RATIO * self._max_confidence

    def is_steady(self, detection: Target | None) -> bool:
        """Whether `detection` is strong, and so near to the prediction that it can only be this person."""
        return (
            detection is not None
            and self.source == "face"
            and self.is_strong(detection)
            and self.compute_prediction_error(detection) < _MAX_STEADY_ERROR
        )

    def is_contradicted(self, region: Region, context: FrameContext) -> bool:
        """Whether the appearance model confidently locates the head away from the detected head box `region`."""
        match_region, confidence = self._follower.locate_region(context.sampler, self.region)
        distance = match_region.compute_distance(region.centre)
        return confidence >= _MIN_CONTRADICTING_CONFIDENCE and distance > _MIN_CONTRADICTING_DISTANCE

    def hold_state(self) -> None:
        """Keep the last detection through an unusable frame, with no confidence in its eyes."""
        super().hold_state()
        self.is_reacquired = False
        if self.target and self.target.eyes:
            eyes = {name: replace(eye, confidence=0.0) for name, eye in self.target.eyes.items()}
            self.target = replace(self.target, eyes=eyes)

    def update(self, detection: Target, context: FrameContext, occluders: Sequence[Region] = ()) -> None:
        """Call `accept_detection`, unless `detection` is weak and the appearance contradicts it."""
        is_strong = self.is_strong(detection)
        is_continuous = self.source == "face" and self.compute_prediction_error(detection) <= 1
        fused_region, appearance_confidence = None, 0.0
        if not is_strong and self.source and self.has_appearance:
            match = self._follower.follow_region(context.sampler, self.region, context.elapsed_s, occluders)
            if self._is_rejected(detection, *match, context.time_s):
                self._apply_appearance_match(*match, context, occluders)
                return
            fused_region, appearance_confidence = self._fuse_regions(detection, *match), match[1]
        self.accept_detection(detection, context, is_strong, is_continuous, fused_region)
        self.confidence = max(self.confidence, appearance_confidence)
        if _is_probable(detection, appearance_confidence):
            self._last_probable_detection_s = context.time_s

    def accept_detection(
        self,
        detection: Target,
        context: FrameContext,
        is_strong: bool = True,
        is_continuous: bool = True,
        fused_region: Region | None = None,
    ) -> None:
        """Correct the state with this frame's detection, and set `target`. The defaults hold if it `is_steady`.

        `fused_region` is the head box, if an appearance match contributes to it.
        """
        time_s, confidence, (aim_x, aim_y) = context.time_s, detection.confidence, detection.aim
        self.is_reacquired = self.source is None or self.target is None
        if self.is_reacquired:
            self.reacquisition_s = time_s
        self.target = target = self._filter_detection(detection, context, is_continuous)
        aim = complex(aim_x, aim_y)
        if fused_region is None:
            region = compute_head_region(detection)
            if is_continuous:
                region = self._smooth_region(region, aim, self._is_unoccluded(detection), context.elapsed_s)
        else:
            region, is_continuous = fused_region, True
        self.region, self._aim_offset = region, (aim - region.centre) / region.height_px
        self.motion.correct(region.centre, time_s, is_continuous)
        self.source, self.confidence, self.has_left_frame = "face", confidence, False
        self._is_clear = is_strong
        self._last_detection_s = self.last_observation_s = time_s
        if confidence >= NEW_TRACK_CONFIDENCE:
            self._confirming_detection_count += 1
        if confidence > self._max_confidence:
            self._max_confidence = confidence
        if is_strong:
            self._last_probable_detection_s = time_s
        if is_strong and not context.is_transient:
            self.liveness.add_frame(target, context)
            if time_s >= self._next_window_s or abs(self._aim_offset - self._window_aim_offset) > _MAX_OFFSET_CHANGE:
                self._learn_face(target, context)

    def detect_blink(self, source_time_s: float, frame_period_s: float) -> Target | None:
        """Set the blink fields of `target` and return it, or None if undetected. Call it once a frame, last."""
        if self.target is None or self.source != "face":
            return None
        self.target = self._blink_detector.annotate_target(self.target, source_time_s, frame_period_s)
        return self.target

    def follow_appearance(self, context: FrameContext, occluders: Sequence[Region] = ()) -> None:
        """Follow the head by appearance. An unconfirmed track is followed only briefly."""
        is_confirmed = self._confirming_detection_count >= _MIN_CONFIRMING_DETECTIONS or self.target is None
        if is_confirmed or context.time_s - self._last_detection_s <= _MAX_UNCONFIRMED_FOLLOWING_S:
            super().follow_appearance(context, occluders)
        else:
            self.source = None

    def rescale_state(self, width_ratio: float, height_ratio: float) -> None:
        """Convert the state to a new frame size."""
        super().rescale_state(width_ratio, height_ratio)
        self._filter = None
        if self.target and self.target.scale_px:
            self.target = replace(self.target, scale_px=self.target.scale_px * math.sqrt(width_ratio * height_ratio))

    def _is_unoccluded(self, detection: Target) -> bool:
        return detection.confidence >= _UNOCCLUDED_CONFIDENCE_RATIO * self._max_confidence

    def _is_rejected(self, detection: Target, region: Region, confidence: float, time_s: float) -> bool:
        """Whether a weak detection is less credible than the appearance match at `region` with `confidence`."""
        error = math.dist(detection.aim, self._compute_aim(region)) / self.scale_px
        if self.source != "face" and detection.confidence < _MIN_HANDOVER_CONFIDENCE:
            return True
        has_expired = time_s - self._last_probable_detection_s > _MAX_IMPROBABLE_DETECTION_S
        if has_expired and not _is_probable(detection, confidence):
            return True
        if detection.confidence >= MIN_TRACK_CONFIDENCE:
            return confidence >= MIN_TRACK_CONFIDENCE and error > _MAX_WEAK_DETECTION_ERROR
        return confidence < _MIN_SUPPORTING_CONFIDENCE or error > _MAX_IMPROBABLE_DETECTION_ERROR

    def _fuse_regions(self, detection: Target, region: Region, confidence: float) -> Region:
        """Return the box of the appearance match at `region`, moved towards the head box of a weak detection."""
        if confidence < MIN_LOCALISATION_CONFIDENCE:
            region = self.region
        correction = compute_head_region(detection).centre - region.centre
        return region.move_to(region.centre + _WEAK_DETECTION_GAIN * detection.confidence * correction)

    def _filter_detection(self, detection: Target, context: FrameContext, is_continuous: bool) -> Target:
        elapsed_s = context.time_s - self._last_detection_s
        if self._filter and is_continuous and self._filter.can_update(detection, elapsed_s):
            face_motion = context.shift + self.motion.smoothed_velocity * elapsed_s
            return self._filter.update(detection, self.id, elapsed_s, face_motion)
        if self._smooth:
            self._filter = TargetFilter(detection)
        return replace(detection, id=self.id)

    def _smooth_region(self, detected: Region, aim: complex, is_unoccluded: bool, elapsed_s: float) -> Region:
        """Return the head box. It follows `aim` at once, and the size and offset of the `detected` box with a lag."""
        gain = 1.0 - math.exp(-elapsed_s / _BOX_TIME_CONSTANT_S)
        centre = aim - self._aim_offset * self.region.height_px
        scale_gain = gain if is_unoccluded else _OCCLUDED_SCALE_GAIN_RATIO * gain
        scale_ratio = (self.region.width_px / detected.width_px) ** (1.0 - scale_gain)
        return detected.move_to(centre + gain * (detected.centre - centre), scale_ratio)

    def _learn_face(self, target: Target, context: FrameContext) -> None:
        time_s = context.time_s
        self._next_window_s, self._window_aim_offset = time_s + _WINDOW_PERIOD_S, self._aim_offset
        if is_face(target):
            window = context.sampler.sample_window(self.region)
            self._follower.add_window(window, time_s, self._is_unoccluded(target))
            self.identity.add_window(window, self.region, context.sampler.frame_size, time_s)
            self.liveness.add_window(window, self.region, target, context)
