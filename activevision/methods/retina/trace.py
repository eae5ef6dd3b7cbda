"""The `SearchTrace` of `retina`. The search's kernels keep no intermediate values, so this module recomputes them."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numba import types
from numpy.lib.stride_tricks import sliding_window_view

from activevision.methods.retina.architecture import Retina
from activevision.methods.retina.detection import Detection
from activevision.methods.retina.finder import SearchPass
from activevision.methods.retina.lattices import Tile
from activevision.methods.retina.layout import CENTRE_BELOW_EYES, FACE, PATCH_SIDE, ROLL_COUNT
from activevision.methods.retina.periphery import LATTICE_POINT, PROPOSAL_SCORE, SACCADE_END
from activevision.methods.retina.search import scan_tiles
from activevision.methods.search_trace import Candidate, GaborResponses, LatticeScores, SearchTrace
from activevision.values import Float32Array, Float64Array, Image, Point, Target
from activevision.vision.jets import FILTER_RADIUS, FILTERS
from activevision.vision.jit import eager_kernel
from activevision.vision.pyramid import (
    IMAGE_TYPE,
    LANE_COUNT,
    LEVEL_COUNT,
    Fixation,
    build_pyramid,
    sample_patch,
    select_level,
)

_FIXATION_TYPE = types.UniTuple(types.float64, 4)
_PADDED_SIDE = math.ceil((PATCH_SIDE + 2 * FILTER_RADIUS) / LANE_COUNT) * LANE_COUNT
_MIN_LISTED_PROPOSAL_SCORE = 0.0  # a logit; of the proposals that do not reach the fovea, weaker ones are not listed
_DUPLICATE_RADIUS = 0.9  # in scales of a kept face


def build_trace(
    retina: Retina, image: Image, passes: Sequence[SearchPass], faces: list[Detection], targets: list[Target]
) -> SearchTrace:
    """Describe the search of `image` that made `passes` and accepted `faces`, which `targets` were created from."""
    scans: dict[tuple[float, float], list[Float64Array]] = defaultdict(list)  # by scale and roll
    for pyramid, tiles, _ in passes:
        for row in tiles:
            tile, proposals = Tile(*row), scan_tiles(retina, pyramid, row[None], -math.inf)
            for head in range(head_count := int(tile.head_count)):
                roll_rad = math.remainder(tile.roll_rad + head * math.tau / ROLL_COUNT, math.tau)
                head_proposals = proposals[head::head_count]
                head_proposals[:, LATTICE_POINT][:, 3] = roll_rad
                scans[float(tile.scale), roll_rad].append(head_proposals)
    if not scans:
        return SearchTrace([], [], targets, [])
    proposals_by_lattice = {key: np.concatenate(scans[key]) for key in sorted(scans)}
    lattices = [
        LatticeScores(
            scale_px,
            math.degrees(roll_rad),
            _to_aim_points(proposals[:, LATTICE_POINT]).astype(np.float32),
            _to_probability(proposals[:, PROPOSAL_SCORE]).astype(np.float32),
        )
        for (scale_px, roll_rad), proposals in proposals_by_lattice.items()
    ]
    face_ids = set(map(id, faces))
    others = [detection for *_, detections in passes for detection in detections if id(detection) not in face_ids]
    others.sort(key=lambda detection: -detection.score)
    candidates = _list_candidates(np.concatenate(list(proposals_by_lattice.values())), faces, others)
    best = next(iter(faces + others), None)
    responses = _compute_responses(retina, image, best.get_fixation()) if best else []
    return SearchTrace(lattices, candidates, targets, responses)


def _list_candidates(proposals: Float64Array, faces: list[Detection], others: list[Detection]) -> list[Candidate]:
    """List the detections, each from the lattice point that proposed it, then the strong proposals without one."""
    starts, ends = _to_aim_points(proposals[:, LATTICE_POINT]), _to_aim_points(proposals[:, SACCADE_END])
    is_unrefined = proposals[:, PROPOSAL_SCORE] > _MIN_LISTED_PROPOSAL_SCORE
    candidates = []
    for rank, detection in enumerate(faces + others):
        path = detection.get_path()
        index = int(np.argmin(np.hypot(*(ends - path[0]).T)))
        is_unrefined[index] = False
        reason = "" if rank < len(faces) else _find_rejection_reason(path[-1], faces, "low score at the fovea")
        score = float(_to_probability(detection.score))
        candidates.append(Candidate((tuple(starts[index].tolist()), *path), detection.scale, score, reason))
    for proposal, start, end in zip(
        proposals[is_unrefined], starts[is_unrefined].tolist(), ends[is_unrefined].tolist(), strict=True
    ):
        reason = _find_rejection_reason(end, faces, "dropped before the fovea")
        scale_px, score = float(proposal[SACCADE_END][2]), float(_to_probability(proposal[PROPOSAL_SCORE]))
        candidates.append(Candidate((tuple(start), tuple(end)), scale_px, score, reason))
    return candidates


def _find_rejection_reason(aim: Point, faces: list[Detection], default: str) -> str:
    is_duplicate = any(math.dist(aim, (face.x, face.y)) < _DUPLICATE_RADIUS * face.scale for face in faces)
    return "duplicate" if is_duplicate else default


def _compute_responses(retina: Retina, image: Image, fixation: Fixation) -> list[GaborResponses]:
    """Filter the face stage's patches densely. The stage itself reads these responses at its grid's points only."""
    x, y, scale, roll_rad = fixation
    start = (_PADDED_SIDE - PATCH_SIDE) // 2
    responses = []
    for step_px in (scale * float(step) for step in retina.patch_steps[FACE] if step):
        padded = _sample_padded_patch(image, (x, y, step_px, roll_rad)).reshape(_PADDED_SIDE, _PADDED_SIDE)
        windows = sliding_window_view(padded[start - FILTER_RADIUS :, start - FILTER_RADIUS :], FILTERS.shape[:2])
        magnitudes = np.abs(np.einsum("yxij,ijk->kyx", windows[:PATCH_SIDE, :PATCH_SIDE], FILTERS)).astype(np.float32)
        patch = padded[start : start + PATCH_SIDE, start : start + PATCH_SIDE]
        responses.append(GaborResponses((x, y), PATCH_SIDE * step_px, patch, magnitudes))
    return responses


def _to_aim_points(fixations: Float64Array) -> Float64Array:
    """Convert (n, 4) fixations on the centres of faces to the (n, 2) midpoints of their eyes."""
    x, y, scale, roll_rad = fixations.T
    offset_px = CENTRE_BELOW_EYES * scale
    return np.stack([x + offset_px * np.sin(roll_rad), y - offset_px * np.cos(roll_rad)], axis=1)


def _to_probability(logits: Float64Array | float) -> Float64Array:
    return np.asarray(0.5 + 0.5 * np.tanh(np.divide(logits, 2)))  # the logistic function, without overflow


@eager_kernel(IMAGE_TYPE, _FIXATION_TYPE)
def _sample_padded_patch(image: Image, sampling: Fixation) -> Float32Array:
    """`sampling` is a fixation whose scale is the distance between samples."""
    x, y, step_px, _ = sampling
    level = select_level(step_px)
    pyramid = build_pyramid(image, x, y, _PADDED_SIDE * step_px, level, LEVEL_COUNT - 1, 0)
    patch = np.empty(_PADDED_SIDE * _PADDED_SIDE, np.float32)
    sample_patch(pyramid, sampling, 1.0, _PADDED_SIDE, _PADDED_SIDE, patch)
    return patch
