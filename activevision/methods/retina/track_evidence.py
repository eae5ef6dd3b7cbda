"""The score that each tracked face needs in the current frame. Scores are log odds."""

import math

from activevision.methods.hysteresis import ScoreHysteresis
from activevision.methods.retina.detection import Detection

THRESHOLDS = ScoreHysteresis(new_track=3.3, reacquire=2.4, keep_track=-1.0, max_gap_s=0.25)
# A score that falls gradually indicates partial occlusion, as by a hand, rather than a face that has left.
_MIN_OCCLUDED_SCORE = -5.0
_MAX_SCORE_DROP = 7.0  # from one frame to the next
# Time limits since the last confirmation, so that a false positive on the background expires.
_MAX_OCCLUDED_S, _MAX_UNCONFIRMED_S = 0.8, 4.0
# Under this score, the log scale must be within this distance of its value at the last confirmation.
_ANY_SCALE_SCORE, _MAX_LOG_ZOOM = 6.0, 0.3


class TrackEvidence:
    """The recent scores of one track. A score of at least `THRESHOLDS.reacquire` confirms it."""

    def __init__(self, time_s: float) -> None:
        self._confirmed_time_s, self._previous_score = time_s, math.inf
        self._confirmed_scale: float | None = None

    def get_threshold(self, time_s: float, gap_s: float) -> float:
        """Return the minimum tracking score at `time_s`, after `gap_s` without a detection."""
        unconfirmed_s = time_s - self._confirmed_time_s
        if unconfirmed_s > _MAX_UNCONFIRMED_S:
            return THRESHOLDS.reacquire
        if gap_s or unconfirmed_s > _MAX_OCCLUDED_S:
            return THRESHOLDS.get_track_threshold(gap_s)
        return min(max(self._previous_score - _MAX_SCORE_DROP, _MIN_OCCLUDED_SCORE), THRESHOLDS.keep_track)

    def is_scale_consistent(self, detection: Detection) -> bool:
        """Return whether `detection` has this track's scale, or a score high enough for any scale."""
        return (
            detection.tracking_score >= _ANY_SCALE_SCORE
            or self._confirmed_scale is None
            or abs(math.log(detection.scale / self._confirmed_scale)) < _MAX_LOG_ZOOM
        )

    def record_detection(self, time_s: float, detection: Detection) -> None:
        """Record the detection that continued the track at `time_s`."""
        self._previous_score = detection.tracking_score
        if self._previous_score >= THRESHOLDS.reacquire:
            self._confirmed_time_s, self._confirmed_scale = time_s, detection.scale
