"""Blink detection from one person's eye openness, by hysteresis thresholding against an adaptive baseline.

A drop is the fall of an eye's openness below its recent level, as a fraction of the person's baseline openness. All
thresholds are in those units and all filters have time constants, so they carry over between models and frame rates.
"""

import math

from msgspec import Struct
from msgspec.structs import replace

from activevision.values import Blink, Eye, Target

_LEVEL_TIME_CONSTANT_S = 0.25  # follows the lids through a change of gaze or pose, but not through a blink
_BASELINE_TIME_CONSTANT_S = 8.0
_NOISE_TIME_CONSTANT_S = 1.0
_CONFIDENCE_TIME_CONSTANT_S = 3.0  # longer than a turn of the head, during which people often blink
_MAX_LEVEL_RATIO = 1.4  # of the baseline; a foreshortened eye measures as far wider open than it is
_MIN_BASELINE_OPENNESS = 0.1

_ONSET_DROP = 0.2  # of the mean of both eyes; low, because a low frame rate seldom samples the lids when they meet
_PEAK_DROP_OFFSET, _PEAK_DROP_NOISE_RATIO = 0.17, 2.5  # the minimum peak drop is a linear function of the noise
_MIN_SYMMETRY = 0.3  # the smaller drop over the mean drop; a wink or an occluder changes one eye only
_REOPENING_FRACTION = 0.5  # of the peak drop
_MIN_DURATION_S = 0.045  # excludes one damaged frame at 25 frames/s
_MAX_PARTIAL_DURATION_S = 0.35  # a longer partial closure is a downward glance
_MAX_DURATION_S = 0.7  # a longer full closure is voluntary, or sleep
_FULL_CLOSURE_RATIO = 0.5  # of the baseline
_REFRACTORY_PERIOD_S = 0.06  # a closure that starts sooner after a blink is part of it

_MIN_SCALE_PX = 9.0  # the lids then move by about one pixel
_MAX_YAW_DEG = 55.0  # the nose hides the far eye
_MIN_VISIBLE_CONFIDENCE = 0.25  # of the better eye, in one frame
_MIN_MEAN_CONFIDENCE = 0.5  # of the worse eye, over time
_MIN_CLOSED_MEAN_CONFIDENCE = 0.4  # likewise, for a closure that `Eye.closed` confirms
_MAX_NOISE = 0.18  # only a full closure would exceed the minimum peak drop
_MAX_NOISE_SAMPLE = 0.25  # limits what a wink or a turn adds to the noise
_MIN_LEVEL_RATIO = 0.5  # of the baseline; lower lids have too little range left for a blink
_MAX_GAP_S = 0.5  # between measurements; a closure is abandoned across a longer gap
_MAX_FRAME_PERIOD_S = 0.21  # at a lower frame rate, most blinks fall between frames


class _Closure(Struct):
    """An interval in which the lids are below their recent level."""

    start_s: float
    peak_drop: float = 0.0
    min_openness: float = math.inf
    is_symmetric: bool = False
    is_classified_closed: bool = False  # by `Eye.closed`


class BlinkDetector:
    """Detects the blinks of one person. It reads no clock."""

    def __init__(self) -> None:
        self._time_s = self._blink_end_s = -math.inf
        self._right_level = self._left_level = self._baseline = 0.0
        self._noise = 0.0  # the mean difference between the eyes' drops, which real lid movements leave near 0
        self._confidence = 0.0
        self._measured_s = 0.0  # the total time of open eyes that the means cover
        self._closure: _Closure | None = None

    def annotate_target(self, target: Target, time_s: float, frame_period_s: float) -> Target:
        """Add one frame's detection, and return it with `blink` and `blink_valid` set. `time_s` may jump backwards."""
        if not target.eyes:
            return target
        right, left = target.eyes.values()
        if (
            (right.confidence < _MIN_VISIBLE_CONFIDENCE and left.confidence < _MIN_VISIBLE_CONFIDENCE)
            or (target.scale_px or 0.0) < _MIN_SCALE_PX
            or abs(target.yaw_deg or 0.0) > _MAX_YAW_DEG
            or frame_period_s > _MAX_FRAME_PERIOD_S
        ):
            return replace(target, blink=None, blink_valid=False)
        blink = self._add_eyes(right, left, time_s)
        return replace(target, blink=blink, blink_valid=blink is not None or self._has_usable_signal())

    def _add_eyes(self, right: Eye, left: Eye, time_s: float) -> Blink | None:
        """Return the blink that this measurement ends, if any."""
        elapsed_s, self._time_s = time_s - self._time_s, time_s
        is_classified_closed = (right.closed or 0.0) + (left.closed or 0.0) > 1.0
        if not 0.0 <= elapsed_s <= _MAX_GAP_S:
            self._blink_end_s = -math.inf
            if is_classified_closed and self._baseline:  # people often blink while they turn back from a profile
                self._reset_levels(self._baseline, self._baseline)
            else:
                self._reset_levels(right.openness, left.openness)
            elapsed_s = 0.0
        baseline = self._baseline if self._baseline > _MIN_BASELINE_OPENNESS else _MIN_BASELINE_OPENNESS
        right_drop = (self._right_level - right.openness) / baseline
        left_drop = (self._left_level - left.openness) / baseline
        drop, closure, blink = (right_drop + left_drop) * 0.5, self._closure, None
        if closure is None and drop > _ONSET_DROP:
            closure = self._closure = _Closure(time_s)
        if closure:
            if drop > closure.peak_drop:
                closure.peak_drop, closure.min_openness = drop, (right.openness + left.openness) / 2
            if drop > _ONSET_DROP and min(right_drop, left_drop) > _MIN_SYMMETRY * drop:
                closure.is_symmetric = True
            closure.is_classified_closed |= is_classified_closed
            if drop > _REOPENING_FRACTION * closure.peak_drop and time_s - closure.start_s <= _MAX_DURATION_S:
                return None
            if self._is_blink(closure, time_s - closure.start_s):
                blink, self._blink_end_s = Blink(closure.start_s, time_s), time_s
            self._reset_levels(right.openness, left.openness)
        self._update_means(right, left, elapsed_s)
        if blink is None:
            noise = min(abs(right_drop - left_drop), _MAX_NOISE_SAMPLE)
            self._noise += self._compute_gain(elapsed_s, _NOISE_TIME_CONSTANT_S) * (noise - self._noise)
        return blink

    def _reset_levels(self, right_openness: float, left_openness: float) -> None:
        """Discard any closure, and take the current openness as the recent level."""
        self._closure = None
        max_level = _MAX_LEVEL_RATIO * self._baseline or math.inf
        self._right_level, self._left_level = min(right_openness, max_level), min(left_openness, max_level)
        self._baseline = self._baseline or (right_openness + left_openness) / 2

    def _update_means(self, right: Eye, left: Eye, elapsed_s: float) -> None:
        # This runs in every frame, and comparisons are much cheaper than `min`.
        self._measured_s += elapsed_s
        confidence = right.confidence if right.confidence < left.confidence else left.confidence
        self._confidence += self._compute_gain(elapsed_s, _CONFIDENCE_TIME_CONSTANT_S) * (confidence - self._confidence)
        gain = self._compute_gain(elapsed_s, _BASELINE_TIME_CONSTANT_S) * confidence
        self._baseline += gain * ((right.openness + left.openness) * 0.5 - self._baseline)
        gain, max_level = self._compute_gain(elapsed_s, _LEVEL_TIME_CONSTANT_S), _MAX_LEVEL_RATIO * self._baseline
        self._right_level += gain * ((right.openness if right.openness < max_level else max_level) - self._right_level)
        self._left_level += gain * ((left.openness if left.openness < max_level else max_level) - self._left_level)

    def _compute_gain(self, elapsed_s: float, time_constant_s: float) -> float:
        """Return the gain of a first-order low-pass filter, which starts as the plain mean of the first frames."""
        if self._measured_s > elapsed_s + time_constant_s:
            return elapsed_s / (elapsed_s + time_constant_s)
        return elapsed_s / self._measured_s if self._measured_s else 1.0

    def _has_usable_signal(self, min_confidence: float = _MIN_MEAN_CONFIDENCE) -> bool:
        """Whether the eyes are open enough, and measured well enough, for a blink to show."""
        is_open = self._right_level + self._left_level > 2.0 * _MIN_LEVEL_RATIO * self._baseline
        return is_open and self._confidence > min_confidence and self._noise < _MAX_NOISE

    def _is_blink(self, closure: _Closure, duration_s: float) -> bool:
        is_full = closure.is_classified_closed or closure.min_openness < _FULL_CLOSURE_RATIO * self._baseline
        return (
            (closure.is_symmetric or closure.is_classified_closed)
            and closure.peak_drop > _PEAK_DROP_OFFSET + _PEAK_DROP_NOISE_RATIO * self._noise
            and _MIN_DURATION_S <= duration_s <= (_MAX_DURATION_S if is_full else _MAX_PARTIAL_DURATION_S)
            and closure.start_s - self._blink_end_s >= _REFRACTORY_PERIOD_S
            and self._has_usable_signal(
                _MIN_CLOSED_MEAN_CONFIDENCE if closure.is_classified_closed else _MIN_MEAN_CONFIDENCE
            )
        )
