"""The public `detect` and `Tracker`."""

import math
from collections.abc import Callable
from functools import cache
from os import PathLike

from msgspec.structs import replace

from activevision.clock import MonotonicClock
from activevision.methods.base import FixationPath, Look, Method
from activevision.methods.registry import load_method
from activevision.tracking.arguments import clip_box, validate_box, validate_point, validate_time
from activevision.tracking.attention import AttentionSelector
from activevision.tracking.background import BackgroundHistory
from activevision.tracking.face_track import NEW_TRACK_CONFIDENCE, FaceTrack
from activevision.tracking.frame_monitor import FrameChange, FrameMonitor
from activevision.tracking.settings import TrackingSettings
from activevision.tracking.track import FrameContext, Track
from activevision.tracking.track_set import TrackSet
from activevision.tracking.window import Region, WindowSampler
from activevision.values import AttentionState, Box, ChromaPlanes, Image, Point, Result, State, Target
from activevision.vision.images import validate_image

_CUE_RADIUS = 2.5  # in scales
_DEFAULT_FRAME_PERIOD_S = 1 / 30  # assumed across a backward jump of the timestamps
_FACE_SEARCH_PERIOD_S = 2.0  # while an object is followed and no face is tracked
_NO_SHIFT = (0.0, 0.0)
_load_builtin_method = cache(load_method)


def detect(
    image: Image, *, method: str | None = None, grid: str | None = None, model: str | PathLike[str] | None = None
) -> list[Target]:
    """Return every face in a BGR, BGRA or grey image, best first."""
    detector = _load_builtin_method(method, grid) if model is None else load_method(method, grid, model)
    return assign_ids(detector.detect(validate_image(image)))


def assign_ids(targets: list[Target]) -> list[Target]:
    """Return `targets` with ids from 1."""
    return [replace(target, id=target_id) for target_id, target in enumerate(targets, 1)]


class Tracker:
    """Tracks every face through a sequence of frames, and attends to one person or object.

    It reads no clock, file or device, so the same frames and times give the same results.
    """

    def __init__(
        self,
        method: str | Method | None = None,
        *,
        grid: str | None = None,
        model: str | PathLike[str] | None = None,
        settings: TrackingSettings | None = None,
    ) -> None:
        self.method = load_method(method, grid, model) if method is None or isinstance(method, str) else method
        self._settings = settings or TrackingSettings()
        self._tracks = TrackSet(self._settings)
        self._attention = AttentionSelector(self._settings)
        self._frame_monitor = FrameMonitor()
        self._background = BackgroundHistory()
        self._clock = MonotonicClock()
        self._fixation: Point = (0.0, 0.0)
        self._frame_size = (0, 0)
        self._scene_index = 0
        self._cue: Point | None = None
        self._requested_attention: AttentionState | None = None
        self._next_face_search_s = -math.inf

    def attend(self, point: Point) -> None:
        """From the next frame, attend to the person at `point`, after a search there, and wait if they are lost."""
        self._cue, self._requested_attention = validate_point(point, "point"), None

    def follow(self, box: Box) -> None:
        """Attend to whatever is in `box`, (left, top, width, height) in pixels of the next frame, by its appearance."""
        self.restore_attention(AttentionState(0, validate_box(box), is_object=True, is_chosen=True))

    def get_attention(self) -> AttentionState | None:
        """Return what is attended in the last frame, or None if that is nothing or is lost."""
        track = self._attention.attended
        if track is None or track.source is None:
            return None
        return AttentionState(
            track.id, track.region.to_box(), not isinstance(track, FaceTrack), self._attention.is_chosen
        )

    def restore_attention(self, attention: AttentionState) -> None:
        """From the next frame, continue the result of another tracker's `get_attention`, keeping an unused id."""
        self._cue, self._requested_attention = None, attention

    def update(
        self,
        image: Image,
        time_s: float,
        shift: Point = _NO_SHIFT,
        *,
        get_chroma: Callable[[], ChromaPlanes] | None = None,
    ) -> Result:
        """Process the next frame.

        `shift` is the image translation in pixels that camera motion has caused since the previous frame.
        `get_chroma` supplies the colour of a grey `image` that is a decoder's luma plane.
        """
        context = self._begin_frame(validate_image(image), validate_time(time_s), shift, get_chroma)
        tracks, previous_attended = self._tracks, self._attention.attended
        cue, request = self._cue, self._requested_attention
        self._cue = self._requested_attention = None
        if request and not request.is_object:
            self._start_requested_track(request, context)
        expectations = tracks.predict(context)
        object_track = self._get_object_track()
        if expectations or not object_track or cue is not None or self._schedule_face_search(context.time_s):
            look = self.method.look(context.sampler.image, context.time_s, expectations, cue)
        else:
            look = Look([], [], [])
        is_scene_empty = not (tracks.active_tracks or look.found or object_track or request)
        is_steady = is_scene_empty or (not object_track and tracks.is_steady(look))
        if not is_steady or self._frame_monitor.is_due(context.time_s, is_scene_empty):
            context, look = self._check_frame(context, look)
        if not is_scene_empty:
            tracks.update(look, context, is_steady)
            if replacements := tracks.merge_returning_tracks(context):
                self._attention.replace_tracks(replacements)
        if request and request.is_object:
            self._start_requested_track(request, context)
        elif object_track:
            object_track.predict(context)
            object_track.follow_appearance(context)
        observed_tracks, targets = self._collect_targets(float(time_s), context.elapsed_s)
        if cue is not None:
            self._attend_at_cue(cue, observed_tracks)
        attended = self._attention.select_track(observed_tracks, context.time_s)
        if attended is None or attended.source is None:
            return self._build_search_result(attended, targets, look.roaming)
        return self._build_track_result(attended, attended is not previous_attended, targets)

    def _begin_frame(
        self, image: Image, source_time_s: float, shift: Point, get_chroma: Callable[[], ChromaPlanes] | None
    ) -> FrameContext:
        shift_vector = 0j if shift is _NO_SHIFT else complex(*validate_point(shift, "shift"))
        previous_time_s, shape = self._clock.time_s, image.shape
        time_s = self._clock.advance_to(source_time_s, _DEFAULT_FRAME_PERIOD_S)
        sampler = WindowSampler(image, (shape[1], shape[0]), get_chroma)
        if sampler.frame_size != self._frame_size:
            self._change_frame_size(sampler.frame_size)
        self._background.add_frame(sampler, time_s, shift_vector)
        return FrameContext(sampler, self._background, time_s, time_s - previous_time_s, shift_vector)

    def _collect_targets(self, source_time_s: float, frame_period_s: float) -> tuple[list[FaceTrack], list[Target]]:
        """Return the face tracks that are not lost, and the detected targets with their blinks, best first."""
        observed_tracks, targets = [], []
        for track in self._tracks.active_tracks:
            if track.source:
                observed_tracks.append(track)
                if (target := track.detect_blink(source_time_s, frame_period_s)) is not None:
                    targets.append(target)
        if len(targets) > 1:
            targets.sort(key=lambda target: -target.confidence)
        return observed_tracks, targets

    def _check_frame(self, context: FrameContext, look: Look) -> tuple[FrameContext, Look]:
        """Mark the frame as transient, or start a new scene at a cut, and return the arguments to continue with."""
        change = self._frame_monitor.classify_frame(context, [track.region for track in self._tracks.active_tracks])
        if change is FrameChange.CONTINUOUS:
            return context, look
        if change is FrameChange.POSSIBLE_CUT and self._tracks.has_only_new_faces(look, context):
            self._frame_monitor.confirm_cut()
        elif change is not FrameChange.CUT:
            return replace(context, is_transient=True), look
        self._scene_index += 1
        self._tracks.clear_tracks()
        self._attention = AttentionSelector(self._settings)
        self._background.snapshots.clear()
        return context, _discard_expectations(look)

    def _change_frame_size(self, frame_size: tuple[int, int]) -> None:
        width, height = frame_size
        for track in {*self._tracks.active_tracks, self._attention.attended} - {None}:
            assert track is not None
            track.rescale_state(width / self._frame_size[0], height / self._frame_size[1])
        self._frame_size, self._fixation = frame_size, ((width - 1) / 2, (height - 1) / 2)
        self._background.snapshots.clear()

    def _start_requested_track(self, request: AttentionState, context: FrameContext) -> None:
        region = clip_box(request.box, self._frame_size) if request.is_object else Region.from_box(request.box)
        self._tracks.next_id = max(self._tracks.next_id, request.id)
        if request.is_object:
            track = Track(self._tracks.allocate_id(), region, context)
        else:
            track = self._tracks.create_track(region, context)
        track.learn_region(context)
        self._attention.set_attended_track(track, request.is_chosen)

    def _schedule_face_search(self, time_s: float) -> bool:
        """Return whether a face search is due while an object is followed, and if so schedule the next one."""
        is_due = time_s >= self._next_face_search_s
        if is_due:
            self._next_face_search_s = time_s + _FACE_SEARCH_PERIOD_S
        return is_due

    def _get_object_track(self) -> Track | None:
        track = self._attention.attended
        return None if isinstance(track, FaceTrack) else track

    def _attend_at_cue(self, cue: Point, observed_tracks: list[FaceTrack]) -> None:
        nearest = min(observed_tracks, key=lambda track: math.dist(track.get_aim(), cue), default=None)
        if nearest and (self.method.local or math.dist(nearest.get_aim(), cue) < _CUE_RADIUS * nearest.scale_px):
            self._attention.set_attended_track(nearest)
        elif self._get_object_track():  # a cue with no person near it releases the object
            self._attention = AttentionSelector(self._settings)

    def _build_search_result(self, attended: Track | None, targets: list[Target], search_path: FixationPath) -> Result:
        path = (self._fixation, *search_path)
        if attended is None:
            self._fixation = path[-1]
        state: State = "lost" if attended or self.method.local else "searching"
        return Result(state, self._fixation, targets, None, path, None, self._scene_index)

    def _build_track_result(self, attended: Track, is_new_attention: bool, targets: list[Target]) -> Result:
        previous_fixation, self._fixation = self._fixation, attended.get_aim()
        if not (isinstance(attended, FaceTrack) and attended.source == "face"):
            path = (previous_fixation, self._fixation)
            return Result("following", self._fixation, targets, None, path, attended.build_report(), self._scene_index)
        state: State = "saccading" if is_new_attention or attended.is_reacquired else "fixating"
        search_path = (previous_fixation, *attended.path)
        return Result(
            state, self._fixation, targets, attended.target, search_path, attended.build_report(), self._scene_index
        )


def _discard_expectations(look: Look) -> Look:
    """Return the confident detections of `look` as new ones, for a scene in which no track existed."""
    followed = look.get_followed_with_paths()
    detections = [(target, path) for target, path in followed if target and target.confidence >= NEW_TRACK_CONFIDENCE]
    detections += look.get_found_with_paths()
    return Look([], [target for target, _ in detections], [path for _, path in detections])
