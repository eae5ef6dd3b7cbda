"""Hard-negative mining: the fixations that the current cascade wrongly sends each stage to."""

import math

import numpy as np
from numpy.random import Generator

from activevision.methods.retina.architecture import Retina
from activevision.methods.retina.fixation import apply_saccade, read_fixation, write_fixation
from activevision.methods.retina.lattices import Tile, stack_tiles
from activevision.methods.retina.layout import CENTRE_BELOW_EYES, COARSE, EYE, FACE, PERIPHERY, SCORE, VERIFIER
from activevision.methods.retina.network import allocate_workspace, evaluate_stage
from activevision.methods.retina.periphery import LATTICE_POINT, PITCH, PROPOSAL_SCORE, SACCADE_END
from activevision.methods.retina.search import scan_tiles
from activevision.training.retina.faces import FaceLabels
from activevision.values import Float64Array
from activevision.vision.jit import kernel
from activevision.vision.pyramid import Fixation, Pyramid

# A fixation is a negative beyond any of these differences from the face. Nearer ones that are outside a stage's
# capture range are not trained on.
_MIN_DISTANCE, _MIN_LOG_ZOOM, MIN_NEGATIVE_ROTATION_RAD = 0.85, 0.62, 0.95
# Each step of the mining cascade: its stage, and the fractions of `candidate_count` that it evaluates and returns.
_CASCADE = ((COARSE, 1.0, 0.45), (COARSE, 0.55, 0.12), (FACE, 0.4, 0.25), (FACE, 0.28, 0.15))
_VERIFIER_FRACTION = 0.22
_MIN_PROPOSAL_SCORE = -4.5


def mine_negatives(
    retina: Retina,
    pyramid: Pyramid,
    size: tuple[int, int],
    origin: Fixation,
    face: FaceLabels | None,
    candidate_count: int,
    rng: Generator,
) -> list[tuple[int, Float64Array]]:
    """Return (stage, fixations (n, 4)) for the highest-scoring fixations that are not on `face`.

    The search starts from the best `candidate_count` points of the lattice through `origin`, in an image of `size`.
    """
    columns, rows = (max(round(side / (PITCH * origin[2])), 1) for side in size)
    tile = Tile(*origin, rows, columns, retina.head_count)
    proposals = scan_tiles(retina, pyramid, stack_tiles([tile]), _MIN_PROPOSAL_SCORE)
    proposals = proposals[np.argsort(-proposals[:, PROPOSAL_SCORE])[: 2 * candidate_count]]
    easy_points = np.tile(origin, (candidate_count // 3, 1))
    easy_points[:, :2] = rng.random((len(easy_points), 2)) * size
    points = np.concatenate([proposals[:candidate_count, LATTICE_POINT], easy_points])
    negatives = [(PERIPHERY, _exclude_face(points, face, math.inf))]
    fixations = np.concatenate([proposals[:, SACCADE_END], easy_points])
    for stage, evaluated_fraction, returned_fraction in _CASCADE:
        starts = _exclude_face(fixations, face)[: round(evaluated_fraction * candidate_count)]
        scores, saccade_ends = _evaluate_fixations(retina, pyramid, stage, starts)
        order = np.argsort(-scores)
        negatives.append((stage, starts[order[: round(returned_fraction * candidate_count)]]))
        fixations = saccade_ends[order]
    false_faces = _exclude_face(fixations, face)
    negatives.append((VERIFIER, false_faces[: round(_VERIFIER_FRACTION * candidate_count)]))
    if face is None and len(false_faces):
        x, y, scale, roll_rad = false_faces[0]
        eyes = complex(x, y) + scale * np.exp(1j * roll_rad) * (np.array([-0.5, 0.5]) - 1j * CENTRE_BELOW_EYES)
        negatives.append((EYE, np.array([[eye.real, eye.imag, scale, roll_rad] for eye in eyes])))
    return negatives


def _exclude_face(
    fixations: Float64Array, face: FaceLabels | None, min_rotation_rad: float = MIN_NEGATIVE_ROTATION_RAD
) -> Float64Array:
    if face is None:
        return fixations
    x, y, scale, roll_rad = fixations.T
    distance = abs(x + 1j * y - face.centre) / np.maximum(scale, abs(face.axis))
    change = np.log(scale * np.exp(1j * roll_rad) / face.axis)
    return fixations[
        (distance > _MIN_DISTANCE) | (abs(change.real) > _MIN_LOG_ZOOM) | (abs(change.imag) > min_rotation_rad)
    ]


@kernel
def _evaluate_fixations(
    retina: Retina, pyramid: Pyramid, stage: int, fixations: Float64Array
) -> tuple[Float64Array, Float64Array]:
    workspace = allocate_workspace()
    scores, saccade_ends = np.empty(len(fixations)), np.empty((len(fixations), 4))
    for index, row in enumerate(fixations):
        evaluate_stage(retina, pyramid, stage, read_fixation(row), 1.0, workspace)
        scores[index] = workspace.outputs[SCORE]
        write_fixation(saccade_ends[index], apply_saccade(read_fixation(row), workspace.outputs))
    return scores, saccade_ends
