"""The kernels that Python calls to search: build a pyramid, scan tiles, refine their proposals, and follow a face."""

import math

import numpy as np
from numba import types
from numpy.typing import NDArray

from activevision.methods.retina.architecture import RETINA_TYPE, Retina
from activevision.methods.retina.cascade import CASCADE_TYPE, Cascade, FoveaLimits
from activevision.methods.retina.detection import DETECTION_DTYPE, DETECTION_SIZE
from activevision.methods.retina.fixation import apply_saccade, read_fixation, shift_fixation
from activevision.methods.retina.fovea import append_to_path, refine_detection, write_detection_fixation
from activevision.methods.retina.layout import COARSE, EYE, SCORE
from activevision.methods.retina.network import allocate_workspace, evaluate_stage
from activevision.methods.retina.periphery import (
    COLUMNS,
    HEAD_COUNT,
    PROPOSAL_SCORE,
    PROPOSAL_SIZE,
    ROWS,
    SACCADE_END_COLUMN,
    scan_tile,
)
from activevision.values import Float32Array, Float64Array, Image
from activevision.vision.jit import eager_kernel, no_alloc_kernel
from activevision.vision.pyramid import (
    IMAGE_TYPE,
    LEVEL_COUNT,
    PYRAMID_TYPE,
    Fixation,
    Pyramid,
    build_pyramid,
    select_level,
)

MAX_FACES = 1000  # in one image or frame
CONFIDENT_SCORE = 8.0  # a face with this score suppresses further candidates at its position and a similar roll
_FIXATION_TYPE = types.UniTuple(types.float64, 4)
_MATRIX_TYPE = types.float64[:, ::1]

_PROBABLE_SCORE, _CERTAIN_SCORE = 3.0, 12.0  # like CONFIDENT_SCORE, with a narrower and a wider tolerance
# A face under this scale suggests a crowd, whose other faces are seldom larger than it by more than the ratio.
MAX_CROWD_SCALE_PX, CROWD_SCALE_RATIO = 30.0, 1.8
_MAX_WEIGHTED_EVIDENCE = 1.0
_UNCONVERGED_SCORE_MARGIN, _MIN_VERIFIED_SCORE = 2.0, -3.5  # of a tracked face
_CANDIDATES_PER_FACE = 10  # added to the limit for each face that is found
_COARSE_SACCADES = 2
_SCORE_MAP_RADIUS = 2.2  # of the part of the image that is read, in scales
# Two fixations coincide within these differences of position (in the larger's scales), log scale and roll (in radians).
_KNOWN_FACE_TOLERANCE = (0.8, math.inf, math.pi)
_CONFIDENT_FACE_TOLERANCE = (0.8, 0.8, 1.0)
_PROBABLE_FACE_TOLERANCE = (0.45, 0.4, 0.6)
_REPEAT_TOLERANCE = (0.2, 0.2, 0.25)


@no_alloc_kernel
def _adjust_limits(cascade: Cascade, evidence: float) -> FoveaLimits:
    min_unconverged_score, min_face_score, verify_below, min_verified_score, use_augmentation = cascade.fovea
    credit = cascade.evidence_weight * min(evidence, _MAX_WEIGHTED_EVIDENCE)
    return FoveaLimits(
        min_unconverged_score - credit, min_face_score - credit, verify_below, min_verified_score, use_augmentation
    )


@no_alloc_kernel
def _is_suppressed(fixation: Fixation, known_faces: Float64Array, detections: NDArray[np.void]) -> bool:
    for known_face in known_faces:
        if _is_near(fixation, read_fixation(known_face), _KNOWN_FACE_TOLERANCE):
            return True
    for detection in detections:
        tolerance = _PROBABLE_FACE_TOLERANCE if detection["score"] >= _PROBABLE_SCORE else _REPEAT_TOLERANCE
        tolerance = _CONFIDENT_FACE_TOLERANCE if detection["score"] >= CONFIDENT_SCORE else tolerance
        tolerance = _KNOWN_FACE_TOLERANCE if detection["score"] >= _CERTAIN_SCORE else tolerance
        if _is_near(fixation, (detection["x"], detection["y"], detection["scale"], detection["roll_rad"]), tolerance):
            return True
    return False


@no_alloc_kernel
def _is_near(fixation: Fixation, reference: Fixation, tolerance: tuple[float, float, float]) -> bool:
    max_distance, max_log_zoom, max_rotation_rad = tolerance
    scale = max(fixation[2], reference[2])
    return (
        (fixation[0] - reference[0]) ** 2 + (fixation[1] - reference[1]) ** 2 < (max_distance * scale) ** 2
        and abs(math.log(fixation[2] / reference[2])) < max_log_zoom
        and math.cos(fixation[3] - reference[3]) >= math.cos(max_rotation_rad)
    )


@eager_kernel(IMAGE_TYPE, types.float64, types.float64, types.float64, types.float64, checks_types=False)
def build_search_pyramid(image: Image, x: float, y: float, radius_px: float, finest_step_px: float) -> Pyramid:
    """Build the square around (x, y), from the level for samples that are `finest_step_px` apart."""
    return build_pyramid(image, x, y, radius_px, select_level(finest_step_px), LEVEL_COUNT - 1, 0)


@eager_kernel(RETINA_TYPE, PYRAMID_TYPE, _MATRIX_TYPE, types.float64, checks_types=False)
def scan_tiles(retina: Retina, pyramid: Pyramid, tiles: Float64Array, min_score: float) -> Float64Array:
    """Return the (n, PROPOSAL_SIZE) proposals of at least `min_score`, from `tiles` (m, fields of Tile) in order."""
    capacity = count = 0
    for tile in tiles:
        capacity += int(tile[ROWS] * tile[COLUMNS] * tile[HEAD_COUNT])
    proposals = np.empty((capacity, PROPOSAL_SIZE))
    for tile in tiles:
        count += scan_tile(retina, pyramid, tile, min_score, proposals[count:])
    return proposals[:count]


@eager_kernel(
    RETINA_TYPE, IMAGE_TYPE, PYRAMID_TYPE, _MATRIX_TYPE, types.int64, _MATRIX_TYPE, CASCADE_TYPE, checks_types=False
)
def refine_candidates(
    retina: Retina,
    image: Image,
    pyramid: Pyramid,
    proposals: Float64Array,
    candidate_limit: int,
    known_faces: Float64Array,
    cascade: Cascade,
) -> Float64Array:
    """Run the coarse stage and the fovea from the saccade ends of `proposals` in order, except at `known_faces` (m, 4).

    It stops after `candidate_limit` of them. Each face extends the limit, so that a crowd is searched in full.
    Returns a record for each candidate that reached the fovea.
    """
    rows, workspace = np.empty((len(proposals), DETECTION_SIZE)), allocate_workspace()
    detections = rows.reshape(-1).view(DETECTION_DTYPE)
    count = face_count = 0
    max_crowd_scale = 0.0
    for proposal in proposals:
        if candidate_limit <= 0 or face_count == 2 * MAX_FACES:  # the factor leaves room for duplicates
            break
        fixation, detection = read_fixation(proposal[SACCADE_END_COLUMN:]), detections[count]
        prior = proposal[PROPOSAL_SCORE] + cascade.crowd_bonus * (fixation[2] < max_crowd_scale)
        evidence, detection["path_length"] = prior, 0
        for saccade_count, min_evidence in enumerate(cascade.min_evidence):
            if evidence < min_evidence or _is_suppressed(fixation, known_faces, detections[:count]):
                break
            candidate_limit -= saccade_count == 0
            if saccade_count < _COARSE_SACCADES:
                append_to_path(detection, fixation)
                evaluate_stage(retina, pyramid, COARSE, fixation, 1.0, workspace)
                evidence += (prior + workspace.outputs[SCORE] - evidence) / (saccade_count + 1)
                fixation = apply_saccade(fixation, workspace.outputs)
                continue
            write_detection_fixation(detection, fixation)
            refine_detection(retina, image, fixation, _adjust_limits(cascade, evidence), workspace, detection)
            count += 1
            if detection["score"] >= _PROBABLE_SCORE:
                candidate_limit, face_count = candidate_limit + _CANDIDATES_PER_FACE, face_count + 1
                if detection["scale"] < MAX_CROWD_SCALE_PX:
                    max_crowd_scale = max(max_crowd_scale, detection["scale"] * CROWD_SCALE_RATIO)
    return rows[:count]


@eager_kernel(RETINA_TYPE, IMAGE_TYPE, _FIXATION_TYPE, types.float64, types.float64, checks_types=False)
def follow_face(
    retina: Retina, image: Image, prediction: Fixation, min_face_score: float, verify_below: float
) -> Float64Array:
    """Return one record: `refine_detection` from a track's predicted fixation."""
    rows = np.zeros((1, DETECTION_SIZE))
    min_unconverged_score, min_verified_score = (
        min_face_score - _UNCONVERGED_SCORE_MARGIN,
        min(min_face_score, _MIN_VERIFIED_SCORE),
    )
    limits = FoveaLimits(min_unconverged_score, min_face_score, verify_below, min_verified_score, False)
    refine_detection(retina, image, prediction, limits, allocate_workspace(), rows.reshape(-1).view(DETECTION_DTYPE)[0])
    return rows


@eager_kernel(RETINA_TYPE, IMAGE_TYPE, _FIXATION_TYPE, _MATRIX_TYPE)
def compute_eye_score_map(retina: Retina, image: Image, centre: Fixation, offsets: Float64Array) -> Float32Array:
    """Return (n, 3): x, y and the probability of an eye, at `offsets` (n, 2) in scales from `centre`."""
    level = select_level(centre[2] * retina.patch_steps[EYE, 1])
    pyramid = build_pyramid(image, centre[0], centre[1], _SCORE_MAP_RADIUS * centre[2], level, level + 2, 0)
    workspace = allocate_workspace()
    score_map = np.empty((len(offsets), 3), np.float32)
    for index, (dx, dy) in enumerate(offsets):
        fixation = shift_fixation(centre, dx, dy)
        evaluate_stage(retina, pyramid, EYE, fixation, 1.0 if dx < 0 else -1.0, workspace)
        score_map[index, 0], score_map[index, 1] = fixation[:2]
        score_map[index, 2] = 1 / (1 + math.exp(-workspace.outputs[SCORE]))
    return score_map
