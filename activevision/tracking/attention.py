"""The choice of the one track that the fixation and a head follow."""

from collections.abc import Mapping, Sequence

from activevision.tracking.face_track import FaceTrack
from activevision.tracking.settings import TrackingSettings
from activevision.tracking.track import Track

_DEPARTURE_TIMEOUT_S = 0.5  # for a person who has left the frame, when others are in view
_MAX_JUMP_S = 0.4  # a single face that appears this soon after a loss is the same person, displaced abruptly
_CONFIDENCE_EXPONENT = 4  # prefers a smaller, certain face to a larger, uncertain one


class AttentionSelector:
    """Keeps the attended track for as long as it is observed, and waits for it after a loss."""

    def __init__(self, settings: TrackingSettings) -> None:
        self.attended: Track | None = None
        self.is_chosen = False  # by the user
        self._settings = settings
        self._displaced: Track | None = None  # regains the attention if it returns

    def set_attended_track(self, track: Track, is_chosen: bool = True) -> None:
        """Attend to `track` from now on."""
        self.attended, self.is_chosen, self._displaced = track, is_chosen, None

    def replace_tracks(self, replacements: Mapping[FaceTrack, FaceTrack]) -> None:
        """Move the attention to the replacement of the attended track, if it has one."""
        if isinstance(self.attended, FaceTrack) and self.attended in replacements:
            self.set_attended_track(replacements[self.attended], self.is_chosen)

    def select_track(self, observed_tracks: Sequence[FaceTrack], time_s: float) -> Track | None:
        """Update and return the attended track, given the face tracks that are not lost in this frame."""
        attended, displaced = self.attended, self._displaced
        if displaced and time_s - displaced.last_observation_s > self._settings.memory_s:
            self._displaced = None
        elif displaced and displaced.source == "face":
            self.set_attended_track(displaced, is_chosen=False)
        elif attended is None or (not attended.source and self._has_timed_out(attended, bool(observed_tracks), time_s)):
            self.attended = max(observed_tracks, key=_get_priority) if observed_tracks else None
            self.is_chosen = False
        elif not self.is_chosen and observed_tracks and observed_tracks != [attended]:
            self._reassign_attention(attended, observed_tracks)
        return self.attended

    def _has_timed_out(self, attended: Track, has_alternative: bool, time_s: float) -> bool:
        timeout_s = self._settings.memory_s
        if self.is_chosen:
            timeout_s = max(timeout_s, self._settings.identity_s)
        elif attended.has_left_frame and has_alternative:
            timeout_s = min(timeout_s, _DEPARTURE_TIMEOUT_S)
        return time_s - attended.last_observation_s > timeout_s

    def _reassign_attention(self, attended: Track, observed_tracks: Sequence[FaceTrack]) -> None:
        """Switch from a lost track to a single new face, or from a static face to a live one."""
        if attended.source is None and len(observed_tracks) == 1:
            if 0 < observed_tracks[0].reacquisition_s - attended.last_observation_s < _MAX_JUMP_S:
                self.attended, self._displaced = observed_tracks[0], attended
        elif isinstance(attended, FaceTrack) and attended.liveness.is_static:
            live_tracks = (track for track in observed_tracks if track.liveness.has_moved and track.source == "face")
            self.attended = max(live_tracks, key=_get_priority, default=attended)


def _get_priority(track: FaceTrack) -> tuple[bool, bool, float]:
    """Return a sort key that prefers a live face, then a detected one, then the larger and more confident."""
    return not track.liveness.is_static, track.source == "face", track.confidence**_CONFIDENCE_EXPONENT * track.scale_px
