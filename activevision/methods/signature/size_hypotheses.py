"""The default variant's γ-signature filter, which also estimates the size of each keypoint.

The zero crossing of equation 12 is unstable between faces. Instead, a quadratic classifier is evaluated at every shift
of the f-signature, and each local maximum is a size hypothesis.
"""

import numpy as np

from activevision.methods.signature.pyramid import FloatArray, IndexArray, make_poses
from activevision.methods.signature.saliency import GAMMA_SAMPLE_COUNT, MIN_TARGET_SIZE, SAMPLES_PER_OCTAVE
from activevision.methods.signature.stages import Candidates, KeypointSet
from activevision.vision.jit import kernel
from activevision.vision.simd import load, multiply, multiply_add, splat, sqrt, store

_SHIFTS_PER_LEVEL = 9  # a keypoint may belong to a target of 28 to 112 samples of its pyramid level
_SIGNATURE_NORM_FLOOR = 0.3  # grey levels; prevents the amplification of noise to unit length
_LANE_COUNT = 32  # keypoints scored at once


def normalise_signatures(gamma_signatures: FloatArray) -> FloatArray:
    """L2-normalise the last axis, which makes the signatures invariant to contrast."""
    squared_norms = np.square(gamma_signatures).sum(axis=-1, keepdims=True)
    return np.asarray(gamma_signatures / np.sqrt(squared_norms + _SIGNATURE_NORM_FLOOR**2))


def find_size_hypotheses(keypoints: KeypointSet, quadratic_form: FloatArray, min_score: float) -> Candidates:
    """Return each keypoint at every size where its score is a local maximum of at least `min_score`.

    The score is uᵀ `quadratic_form` u, where u is the normalised γ-signature followed by a constant 1.
    """
    keypoint_count, signature_length = keypoints.signatures.shape
    first_shifts = np.zeros(keypoint_count, np.int64) if keypoints.levels is None else 2 * keypoints.levels
    shift_count = signature_length if keypoints.levels is None else _SHIFTS_PER_LEVEL
    triangular_form = (np.triu(quadratic_form) + np.triu(quadratic_form.T, 1)).astype(np.float32, order="C")
    padded_scores = np.full((shift_count + 2, keypoint_count), -np.inf, np.float32)
    scores = padded_scores[1:-1]
    _score_shifts(np.ascontiguousarray(keypoints.signatures.T), first_shifts, triangular_form, scores)
    is_peak = (scores >= min_score) & (scores > padded_scores[:-2]) & (scores >= padded_scores[2:])
    rows, shifts = np.divmod(np.flatnonzero(is_peak.T), shift_count)
    sizes_px = keypoints.pyramid.step_px * MIN_TARGET_SIZE * 2 ** ((first_shifts[rows] + shifts) / SAMPLES_PER_OCTAVE)
    return Candidates(rows, make_poses(keypoints.positions[rows], sizes_px), scores[shifts, rows])


@kernel
def _score_shifts(signatures: FloatArray, first_shifts: IndexArray, form: FloatArray, scores: FloatArray) -> None:
    """Write the (shifts, n) `scores` of the (wavelengths, n) `signatures` under the upper-triangular `form`.

    For a γ-signature x of regularised norm r, the score is (x, r)ᵀ `form` (x, r) / r². Shifts beyond the end
    of a signature are not written.
    """
    block = np.zeros((len(scores) + GAMMA_SAMPLE_COUNT - 1, _LANE_COUNT), np.float32)
    results = np.empty((2, _LANE_COUNT), np.float32)
    end = 0
    while end < len(first_shifts):  # a block is a run of keypoints with the same first shift
        start, first_shift = end, first_shifts[end]
        while end < min(start + _LANE_COUNT, len(first_shifts)) and first_shifts[end] == first_shift:
            end += 1
        row_count = min(len(block), len(signatures) - first_shift)
        for row in range(row_count):
            source = signatures[first_shift + row, start:end]
            for lane in range(len(source)):
                block[row, lane] = source[lane]
        for shift in range(row_count - GAMMA_SAMPLE_COUNT + 1):
            squared_norms = splat(_SIGNATURE_NORM_FLOOR**2, _LANE_COUNT)
            for row in range(GAMMA_SAMPLE_COUNT):
                values = load(block, (shift + row) * _LANE_COUNT, _LANE_COUNT)
                squared_norms = multiply_add(values, values, squared_norms)
            norms = sqrt(squared_norms)
            totals = multiply(squared_norms, splat(form[GAMMA_SAMPLE_COUNT, GAMMA_SAMPLE_COUNT], _LANE_COUNT))
            for row in range(GAMMA_SAMPLE_COUNT):
                dots = multiply(norms, splat(form[row, GAMMA_SAMPLE_COUNT], _LANE_COUNT))
                for column in range(row, GAMMA_SAMPLE_COUNT):
                    values = load(block, (shift + column) * _LANE_COUNT, _LANE_COUNT)
                    dots = multiply_add(values, splat(form[row, column], _LANE_COUNT), dots)
                totals = multiply_add(dots, load(block, (shift + row) * _LANE_COUNT, _LANE_COUNT), totals)
            store(results, 0, totals)
            store(results, _LANE_COUNT, squared_norms)
            output = scores[shift, start:end]
            for lane in range(len(output)):
                output[lane] = results[0, lane] / results[1, lane]
