"""The searches for new faces: of the whole frame, of the tiles that are due, and at a cue, with their thresholds."""

import math
from typing import NamedTuple

from activevision.methods.base import FixationPath
from activevision.methods.retina.architecture import Retina
from activevision.methods.retina.candidates import Effort, search_neighbourhood, search_tiles
from activevision.methods.retina.cascade import Cascade, FoveaLimits
from activevision.methods.retina.detection import Detection
from activevision.methods.retina.lattices import (
    MIN_SCALE_PX,
    Tile,
    make_full_frame_tiles,
    make_intermediate_tiles,
    stack_tiles,
)
from activevision.methods.retina.layout import CENTRE_BELOW_EYES, PERIPHERY_STEP
from activevision.methods.retina.search import CROWD_SCALE_RATIO, MAX_CROWD_SCALE_PX, build_search_pyramid
from activevision.methods.retina.selection import select_faces
from activevision.methods.retina.track_evidence import THRESHOLDS
from activevision.values import Float64Array, Image, Point
from activevision.vision.pyramid import Pyramid

_DETECTION_EFFORT = Effort(
    15, 0.025, Cascade((-0.8, -1.4, -0.9), 0.5, 1.2, FoveaLimits(-2.2, -1.9, math.inf, -2.0, True))
)
_FALLBACK_EFFORT = Effort(50, 0.0, Cascade((-1.5, -2.3, -2.2), 0.0, 0.0, FoveaLimits(-4.0, -3.0, math.inf, -2.5, True)))
# Tracking needs a small budget, because later scans use shifted lattices.
_TRACKING_EFFORT = Effort(6, 0.0, Cascade((-1.3, -1.3, -0.8), 0.5, 0.0, FoveaLimits(-2.2, -0.7, math.inf, -1.0, False)))
_TILE_MARGIN = 2.5  # of the part of the image that is read around a tile's points, in scales
# Beside a small face of this score, another is more probable, and needs only the lower threshold.
_CROWD_MEMBER_SCORE, _CROWD_THRESHOLD = 5.0, 1.0
_FALLBACK_PENALTY = 0.5  # a second search is a second chance of a false positive
_FULL_FRAME_THRESHOLD = 2.85  # under that of a new track, because a video gives a false positive many more chances
_SEARCH_PATH_LENGTH = 3  # the rejected candidates that are reported as the fixations of a search


class SearchPass(NamedTuple):
    """One call of `search_tiles`: its inputs, and a detection for each candidate that reached the fovea."""

    pyramid: Pyramid
    tiles: Float64Array
    detections: list[Detection]


class FaceFinder:
    """Finds faces other than `known_faces` with one model. It keeps no state, so threads can share it."""

    def __init__(self, retina: Retina) -> None:
        self._retina = retina

    def search_due_tiles(
        self, image: Image, tiles: list[Tile], known_faces: list[Detection]
    ) -> tuple[list[Detection], FixationPath]:
        """Return the faces in `tiles`, and the last fixations of the first candidates."""
        candidates: list[Detection] = []
        for tile in tiles:
            radius_px = tile.get_radius_px() + _TILE_MARGIN * tile.scale
            pyramid = build_search_pyramid(image, tile.x, tile.y, radius_px, PERIPHERY_STEP * tile.scale)
            candidates += search_tiles(self._retina, image, pyramid, stack_tiles([tile]), known_faces, _TRACKING_EFFORT)
        search_path = tuple(candidate.get_path()[-1] for candidate in reversed(candidates[:_SEARCH_PATH_LENGTH]))
        return select_faces(candidates, THRESHOLDS.new_track), search_path

    def search_full_frame(
        self, image: Image, known_faces: list[Detection], passes: list[SearchPass] | None = None
    ) -> list[Detection]:
        """Scan every lattice, then shifted ones if no face was found. Each pass is appended to any `passes`."""
        tiles = make_full_frame_tiles((image.shape[1], image.shape[0]), self._retina.head_count)
        if not len(tiles):
            return []
        pyramid = build_search_pyramid(image, 0.0, 0.0, float(max(image.shape)), PERIPHERY_STEP * tiles[0, 2])

        def run_pass(tiles: Float64Array, effort: Effort) -> list[Detection]:
            detections = search_tiles(self._retina, image, pyramid, tiles, known_faces, effort)
            if passes is not None:
                passes.append(SearchPass(pyramid, tiles, detections))
            return detections

        candidates = run_pass(tiles, _DETECTION_EFFORT)
        if faces := select_faces(candidates, _FULL_FRAME_THRESHOLD):
            return self._add_crowd(candidates, faces)
        # The periphery is weakest between a lattice's points, between octaves and between rolls.
        tiles = make_intermediate_tiles((image.shape[1], image.shape[0]), self._retina.head_count)
        candidates = run_pass(tiles, _FALLBACK_EFFORT)
        return select_faces(candidates, _FULL_FRAME_THRESHOLD + _FALLBACK_PENALTY)

    def _add_crowd(self, candidates: list[Detection], faces: list[Detection]) -> list[Detection]:
        """Return `faces`, and weaker candidates of about the scale of a clear, small one."""
        scales = [face.scale for face in faces if face.score >= _CROWD_MEMBER_SCORE and face.scale < MAX_CROWD_SCALE_PX]
        if not scales:
            return faces
        max_scale = CROWD_SCALE_RATIO * max(scales)
        members = [face for face in candidates if face.scale < max_scale or face.score >= faces[-1].score]
        return select_faces(members, _CROWD_THRESHOLD)

    def search_at_cue(self, image: Image, cue: Point, known_faces: list[Detection]) -> list[Detection]:
        """Return the face nearest to `cue` at any scale, if any. The click is evidence, so the threshold is lower."""
        candidates: list[Detection] = []
        scale = MIN_SCALE_PX
        while scale < min(image.shape[:2]):
            centre = (cue[0], cue[1] + CENTRE_BELOW_EYES * scale, scale, 0.0)
            candidates += search_neighbourhood(self._retina, image, centre, known_faces)
            scale *= 2
        if not (faces := select_faces(candidates, THRESHOLDS.reacquire)):
            return []
        nearest = min(faces, key=lambda face: math.dist((face.x, face.y), cue) / face.scale)
        nearest.path[:2] = cue
        return [nearest]
