"""`retina` as a Method: it follows the known faces, and chooses which search for new ones runs in a frame."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from activevision.methods.base import Expectation, FixationPath, Look
from activevision.methods.retina import lattices
from activevision.methods.retina.architecture import pack_model
from activevision.methods.retina.candidates import search_neighbourhood
from activevision.methods.retina.detection import Detection, unpack_detections
from activevision.methods.retina.finder import FaceFinder, SearchPass
from activevision.methods.retina.layout import CENTRE_BELOW_EYES, FACE, GRIDS
from activevision.methods.retina.search import (
    CONFIDENT_SCORE,
    MAX_FACES,
    compute_eye_score_map,
    follow_face,
)
from activevision.methods.retina.selection import exclude_known_faces, select_faces
from activevision.methods.retina.sweep import TileSweep
from activevision.methods.retina.targets import TargetFactory
from activevision.methods.retina.track_evidence import THRESHOLDS, TrackEvidence
from activevision.methods.search_trace import SearchTrace
from activevision.methods.store import Model
from activevision.values import Glimpse, Image, Point, Target
from activevision.vision.pyramid import MIN_SIDE_PX, Fixation, make_rows_contiguous
lazy from activevision.methods.retina.trace import build_trace

log = logging.getLogger(__name__)

_VERIFY_BELOW_SCORE = 4.0  # a tracked face that the face stage scores higher needs no verifier
_MAX_YAW_STEP_DEG = 45
_OUTER_RING_RADIUS = 7.5  # in samples


def build_method(model: Model, grid: str) -> RetinaMethod:
    """Return the method for `model`, which must have been trained on `grid`."""
    return RetinaMethod(model, grid)


class RetinaMethod:
    """Finds faces with the cascade of periphery, coarse stage, face stage, verifier and eye stage."""

    name = "retina"
    local = False

    def __init__(self, model: Model, grid: str) -> None:
        self.grid = grid
        self.point_names = model.point_names
        self.retina = pack_model(model)
        self._target_factory = TargetFactory(model)
        self.measures_eyes = self._target_factory.has_openness
        self._finder = FaceFinder(self.retina)
        self._sweep: TileSweep | None = None
        self._evidence_by_id: dict[int, TrackEvidence] = {}
        self._has_reported_limit = False
        # The score map shows the grid of the face stage's second patch, and the outer ring of its third.
        points, steps = GRIDS[grid], self.retina.patch_steps[FACE]
        outer_ring = points[np.hypot(*points.T) > _OUTER_RING_RADIUS]
        self._score_map_offsets = np.concatenate([points * steps[1], outer_ring * steps[2]])

    def detect(self, image: Image) -> list[Target]:
        """Return up to MAX_FACES faces, best first. Logs a warning if there are more."""
        faces = self._finder.search_full_frame(make_rows_contiguous(image), [])
        if len(faces) > MAX_FACES:
            _log_face_limit()
        return [self._target_factory.create_target(face) for face in faces[:MAX_FACES]]

    def look(self, image: Image, time_s: float, expected: Sequence[Expectation], cue: Point | None) -> Look:
        """Follow the `expected` faces, then search at `cue`, or the whole first frame, or the tiles that are due."""
        image = make_rows_contiguous(image)
        if min(image.shape[:2]) < MIN_SIDE_PX:
            return Look([None] * len(expected), [], [()] * len(expected))
        if self._sweep and self._sweep.shape != image.shape:
            self._sweep = None
        followed = self._follow_tracks(image, time_s, expected)
        known_faces = [face for face in followed if face]
        search_path: FixationPath = ()
        if cue is not None:
            new_faces = self._finder.search_at_cue(image, cue, known_faces)
        elif self._sweep is None:
            faces = self._finder.search_full_frame(image, known_faces)
            new_faces = [face for face in faces if face.score >= THRESHOLDS.new_track]
        else:
            tiles = self._sweep.take_due_tiles(image, time_s, known_faces, len(known_faces) < len(expected))
            new_faces, search_path = self._finder.search_due_tiles(image, tiles, known_faces) if tiles else ([], ())
        self._sweep = self._sweep or TileSweep(image, time_s, self.retina.head_count)
        look = Look([], [], [], search_path)
        for face in followed:
            look.followed.append(face and self._target_factory.create_target(face))
            look.paths.append(face.get_path() if face else ())
        for face in self._admit_new_faces(new_faces, known_faces) if new_faces else ():
            look.found.append(self._target_factory.create_target(face))
            look.paths.append(face.get_path())
        return look

    def glimpse(self, image: Image, fixation: Point, target: Target | None) -> Glimpse:
        """Return the probability of an eye at the grid's points, at the scale and roll of `target`."""
        image = make_rows_contiguous(image)
        if min(image.shape[:2]) < MIN_SIDE_PX:
            return Glimpse(np.empty((0, 2), np.float32), np.empty(0, np.float32))
        scale, roll_deg = (target.scale_px, target.roll_deg) if target else (None, None)
        scale = scale or max(image.shape) * lattices.BASE_SCALE_FRACTION
        centre = (float(fixation[0]), float(fixation[1]), scale, math.radians(roll_deg or 0))
        score_map = compute_eye_score_map(self.retina, image, centre, self._score_map_offsets)
        return Glimpse(score_map[:, :2], score_map[:, 2])

    def trace_search(self, image: Image) -> SearchTrace:
        """Return the intermediate values of `detect`. Changes no state."""
        image = make_rows_contiguous(image)
        passes: list[SearchPass] = []
        faces = self._finder.search_full_frame(image, [], passes)[:MAX_FACES]
        targets = [self._target_factory.create_target(face) for face in faces]
        return build_trace(self.retina, image, passes, faces, targets)

    def _follow_tracks(self, image: Image, time_s: float, expected: Sequence[Expectation]) -> list[Detection | None]:
        """Refine each track from its prediction, then search the neighbourhood of those that were not confirmed."""
        previous_evidence_by_id, self._evidence_by_id = self._evidence_by_id, {}
        followed: list[Detection | None] = []
        unconfirmed_indices = []
        for track in expected:
            evidence = previous_evidence_by_id.get(track.target.id) or TrackEvidence(time_s)
            self._evidence_by_id[track.target.id] = evidence
            threshold = evidence.get_threshold(time_s, track.unseen_s)
            min_face_score = min(threshold, THRESHOLDS.keep_track)
            records = follow_face(self.retina, image, _predict_fixation(track), min_face_score, _VERIFY_BELOW_SCORE)
            (face,) = unpack_detections(records)
            score = face.tracking_score
            is_accepted = score >= threshold and _is_plausible(face, track, evidence)
            if is_accepted and score >= THRESHOLDS.reacquire:
                evidence.record_detection(time_s, face)
            else:
                unconfirmed_indices.append(len(followed))
            followed.append(face if is_accepted else None)
        for index in unconfirmed_indices:
            track = expected[index]
            evidence, prediction = self._evidence_by_id[track.target.id], _predict_fixation(track)
            others = (face for other_index, face in enumerate(followed) if face and other_index != index)
            nearby = search_neighbourhood(self.retina, image, prediction, others)
            best = followed[index] = min(
                (face for face in select_faces(nearby, THRESHOLDS.reacquire) if _is_plausible(face, track, evidence)),
                key=lambda face: math.dist((face.x, face.y), prediction[:2]),
                default=followed[index],
            )
            if best:
                evidence.record_detection(time_s, best)
        return followed

    def _admit_new_faces(self, new_faces: list[Detection], known_faces: list[Detection]) -> list[Detection]:
        """Drop the faces that duplicate `known_faces` or exceed MAX_FACES. The limit is logged once."""
        new_faces = exclude_known_faces(new_faces, known_faces)
        capacity = max(MAX_FACES - len(known_faces), 0)
        if len(new_faces) > capacity and not self._has_reported_limit:
            self._has_reported_limit = True
            _log_face_limit()
        return new_faces[:capacity]


def _log_face_limit() -> None:
    log.warning("The image has more than %d faces, and only that many are reported. Split it into tiles.", MAX_FACES)


def _predict_fixation(track: Expectation) -> Fixation:
    scale, roll_rad = track.target.scale_px or lattices.MIN_SCALE_PX, math.radians(track.target.roll_deg or 0)
    (x, y), offset_px = track.aim, CENTRE_BELOW_EYES * scale
    return x - offset_px * math.sin(roll_rad), y + offset_px * math.cos(roll_rad), scale, roll_rad


def _is_plausible(face: Detection, track: Expectation, evidence: TrackEvidence) -> bool:
    """Reject a face of another scale, or one that has suddenly turned away: one side of a face, taken for a profile."""
    if face.tracking_score >= CONFIDENT_SCORE:
        return True
    if not evidence.is_scale_consistent(face):
        return False
    previous = track.target
    if previous.yaw_deg is None or (track.unseen_s and face.tracking_score >= THRESHOLDS.reacquire):
        return True
    return abs(face.own_yaw_deg) < math.hypot(previous.yaw_deg, previous.pitch_deg or 0) + _MAX_YAW_STEP_DEG
