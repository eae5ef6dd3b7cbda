"""The face tracks of one scene: their creation, update from detections or appearance, and expiry."""

from typing import NamedTuple

from activevision.methods.base import Expectation, FixationPath, Look
from activevision.tracking.association import (
    assign_detections,
    find_crowded_tracks,
    find_earlier_track,
    is_continuation,
    is_duplicate,
    is_same_head,
    is_same_person,
)
from activevision.tracking.face_track import FaceTrack
from activevision.tracking.head_region import compute_head_region, is_face
from activevision.tracking.settings import TrackingSettings
from activevision.tracking.track import FrameContext
from activevision.tracking.window import Region
from activevision.values import Target

MAX_ABSENT_TRACKS = 100  # bounds the cost of re-identifying a new detection
_MIN_SPLIT_CONFIDENCE = 0.995  # for a detection of one track's own search to start another; it is often misplaced
_MAX_MERGE_AGE_S = 2.0


class _Detection(NamedTuple):
    """A detected target, the fixation path that led to it, and whether it is confident enough for a new track."""

    target: Target
    path: FixationPath
    may_start_track: bool


class TrackSet:
    """Holds the active tracks, which are predicted in every frame, and absent ones, which only appearance can match."""

    def __init__(self, settings: TrackingSettings) -> None:
        self.active_tracks: list[FaceTrack] = []
        self.next_id = 1
        self._settings = settings
        self._absent_tracks: list[FaceTrack] = []  # in order of expiry
        self._expected_tracks: list[FaceTrack] = []  # those of the expectations of the last `predict`

    def clear_tracks(self) -> None:
        """Remove every track. Ids are not reused."""
        self.active_tracks, self._absent_tracks, self._expected_tracks = [], [], []

    def allocate_id(self) -> int:
        """Return an unused id."""
        self.next_id += 1
        return self.next_id - 1

    def create_track(self, region: Region, context: FrameContext) -> FaceTrack:
        """Add an active track with the head box `region`."""
        self.active_tracks.append(FaceTrack(self.allocate_id(), region, context, self._settings.smooth))
        return self.active_tracks[-1]

    def predict(self, context: FrameContext) -> list[Expectation]:
        """Advance every active track to this frame, and return where the method should search."""
        absent_tracks = self._absent_tracks
        while absent_tracks and context.time_s - absent_tracks[0].last_observation_s > self._settings.identity_s:
            del absent_tracks[0]
        expectations, self._expected_tracks = [], []
        for track in self.active_tracks:
            if (expectation := track.predict_face(context)) is not None:
                expectations.append(expectation)
                self._expected_tracks.append(track)
        return expectations

    def has_only_new_faces(self, look: Look, context: FrameContext) -> bool:
        """Whether `look` has a confident detection, and none of a tracked person at their predicted position."""
        followed = [
            (track, target)
            for track, target in zip(self._expected_tracks, look.followed, strict=True)
            if target and track.is_strong(target)
        ]
        return bool(followed or look.found) and not any(
            is_continuation(track, target) and is_same_person(track, target, context) for track, target in followed
        )

    def is_steady(self, look: Look) -> bool:
        """Whether there are tracks, all are clearly detected at their predicted positions, and no face is new."""
        followed = look.followed
        if look.found or not followed or len(followed) != len(self.active_tracks):
            return False
        for index, track in enumerate(self.active_tracks):  # noqa: SIM110 (`all` costs a microsecond more)
            if not track.is_steady(followed[index]):
                return False
        return True

    def update(self, look: Look, context: FrameContext, is_steady: bool) -> None:
        """Apply the method's detections for the last `predict`.

        `is_steady` is the result of the method of that name, and skips the association.
        """
        if is_steady and self.active_tracks:
            for index, track in enumerate(self.active_tracks):
                target, track.path = look.followed[index], look.paths[index]
                assert target is not None
                track.accept_detection(target, context)
            return
        matches, ambiguous_detections = self._match_continuations(look, context)
        if ambiguous_detections:
            matches |= self._match_by_cost(ambiguous_detections, matches, context)
        clear_heads = self._get_clear_heads(matches) if len(self.active_tracks) > 1 else []
        for track, detection in matches.items():
            track.update(detection.target, context, clear_heads)
            track.path = detection.path
        if ambiguous_detections:
            self._reactivate_tracks()
        if len(matches) < len(self.active_tracks):
            self._update_undetected_tracks(matches, clear_heads, context)

    def merge_returning_tracks(self, context: FrameContext) -> dict[FaceTrack, FaceTrack]:
        """Replace each recently created track that a later view shows to be a lost person, and return the replacements.

        The first view of a person who returns is often too blurred or too near the frame's edge to be matched.
        """
        replacements = {}
        for track in self.active_tracks:
            has_new_view = track.identity.last_window_s == context.time_s
            if has_new_view and 0 < context.time_s - track.first_observation_s < _MAX_MERGE_AGE_S and track.target:
                lost_tracks = [other for other in self.active_tracks if not other.source] + self._absent_tracks
                if earlier_track := find_earlier_track(track, lost_tracks, self._settings.memory_s):
                    earlier_track.update(track.target, context)
                    replacements[track] = earlier_track
        if replacements:
            self.active_tracks = [track for track in self.active_tracks if track not in replacements]
            self._reactivate_tracks()
        return replacements

    def _get_clear_heads(self, matches: dict[FaceTrack, _Detection]) -> list[Region]:
        """Return the head boxes of the strong detections, or none if no track needs its appearance model."""
        targets = [detection.target for track, detection in matches.items() if track.is_strong(detection.target)]
        is_needed = len(targets) < len(self.active_tracks)
        return [compute_head_region(target) for target in targets] if is_needed else []

    def _reactivate_tracks(self) -> None:
        self.active_tracks += [track for track in self._absent_tracks if track.source]
        self._absent_tracks = [track for track in self._absent_tracks if not track.source]

    def _match_continuations(
        self, look: Look, context: FrameContext
    ) -> tuple[dict[FaceTrack, _Detection], list[_Detection]]:
        """Return the detections that unambiguously continue their track, and the other distinct detections."""
        crowded_tracks = find_crowded_tracks(self.active_tracks)
        matches, candidates = {}, []
        for track, target, path in zip(self._expected_tracks, look.followed, look.paths, strict=False):
            if target is None or (context.is_transient and not track.is_strong(target)):
                continue
            detection = _Detection(target, path, target.confidence >= _MIN_SPLIT_CONFIDENCE)
            if track not in crowded_tracks and is_continuation(track, target):
                matches[track] = detection
            else:
                candidates.append(detection)
        if not (candidates or look.found):
            return matches, []
        candidates += [_Detection(target, path, True) for target, path in look.get_found_with_paths()]
        candidates.sort(key=lambda candidate: -candidate.target.confidence)
        distinct = list(matches.values())
        for candidate in candidates:
            if not any(is_duplicate(candidate.target, other.target) for other in distinct):
                distinct.append(candidate)
        return matches, distinct[len(matches) :]

    def _match_by_cost(
        self, detections: list[_Detection], matches: dict[FaceTrack, _Detection], context: FrameContext
    ) -> dict[FaceTrack, _Detection]:
        """Assign `detections` to the tracks that are not in `matches`, and create tracks for the rest."""
        tracks = [track for track in self.active_tracks if track not in matches] + self._absent_tracks
        targets = [detection.target for detection in detections]
        assignment = assign_detections(targets, tracks, context, self._settings.memory_s)
        new_matches = {track: detections[index] for index, track in assignment.items()}
        unassigned = [detection for index, detection in enumerate(detections) if index not in assignment]
        if unassigned:
            heads = [compute_head_region(detection.target) for detection in (matches | new_matches).values()]
            for detection in unassigned:
                region = compute_head_region(detection.target)
                is_repeated = is_face(detection.target) and any(is_same_head(region, head) for head in heads)
                if detection.may_start_track and not is_repeated:
                    new_matches[self.create_track(region, context)] = detection
        return new_matches

    def _update_undetected_tracks(
        self, matches: dict[FaceTrack, _Detection], clear_heads: list[Region], context: FrameContext
    ) -> None:
        oldest_s, expired_tracks = context.time_s - self._settings.memory_s, []
        for track in self.active_tracks:
            if track not in matches:
                track.follow_appearance(context, clear_heads)
                if track.source is None and track.last_observation_s < oldest_s:
                    expired_tracks.append(track)
        for track in expired_tracks:
            self.active_tracks.remove(track)
            if track.identity:
                self._absent_tracks = [*self._absent_tracks[1 - MAX_ABSENT_TRACKS :], track]
