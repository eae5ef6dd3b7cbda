"""The default landmark detector, which replaces the paper's least reliable steps.

Its γ-signature filter is in `size_hypotheses`. For classification, Gabor responses are whitened and L2-normalised, in a
basis that diagonalises the Gaussian model. Cascaded linear regression refines the position, size and roll. A match must
then pass the χ² test and have positive log odds against the hard negatives of training.
"""

import math
from collections.abc import Mapping

import numpy as np

from activevision.methods.signature.filters import compute_feature_taps
from activevision.methods.signature.pyramid import (
    FloatArray,
    HalfOctavePyramid,
    Poses,
    make_poses,
    rotate_weights,
)
from activevision.methods.signature.saliency import GAMMA_SAMPLE_COUNT, SAMPLES_PER_OCTAVE
from activevision.methods.signature.sampling import ANGLE_COUNT, compute_angular_energies, rotate_patches
from activevision.methods.signature.size_hypotheses import find_size_hypotheses
from activevision.methods.signature.stages import MIN_REFINEMENT_BUDGET, Candidates, KeypointSet, Matches, split_batches

REGRESSION_STAGE_COUNT = 3
_FEATURE_NORM_FLOOR = 0.03  # relative to the positives' median norm; prevents the amplification of noise
# A patch with less than this relative contrast, such as compression artefacts on a wall, is penalised.
_MIN_RELATIVE_CONTRAST, _LOW_CONTRAST_PENALTY = 0.16, 8.0  # the penalty is in log odds per factor of e
_CHI_SQUARE_PENALTY = 0.01  # log odds per unit of squared distance beyond the threshold
_DEDUPLICATION_CELL_SIZE = 0.12  # in sizes; candidates this close converge to the same pose
_REFINEMENTS_PER_SAMPLE = 1 / 2000
_MAX_GAMMA_QUANTILE = 0.4  # the γ-signature score ranks weakly, so it drops only this × (1 - effort) of the candidates
_MIN_SCREENED_PER_REFINEMENT = 16  # an image with few candidates keeps a larger fraction of them
_SCREENING_RING_STEP = 2  # half of the rings rank candidates almost as well as all
_GRADIENT_NORM_FLOOR = 7.0  # grey levels; ranks noise below patterns
_ROTATIONS = np.exp(2j * np.pi / ANGLE_COUNT * np.arange(ANGLE_COUNT))
_EARLY_REJECTION_THRESHOLD = -5.0  # refining size and roll does not raise a lower score to 0


def compute_feature_norms(features: FloatArray) -> FloatArray:
    """Return the regularised L2 norm of each row of `features`."""
    return np.asarray(np.sqrt(np.einsum("nk,nk->n", features, features) + np.float32(_FEATURE_NORM_FLOOR**2)))


def compute_unit_features(patches: FloatArray, projection: FloatArray) -> FloatArray:
    """Return the (n, k) L2-normalised features of `patches` under the (k, len(PATCH_GRID)) `projection`."""
    features = patches @ projection.T
    return np.asarray(features / compute_feature_norms(features)[:, None])


class RobustDetector:
    """A `LandmarkDetector` built from one point's arrays of a default model file."""

    def __init__(self, arrays: Mapping[str, FloatArray]) -> None:
        self.filters, self.signature = arrays["filters"], arrays["signature"].reshape(GAMMA_SAMPLE_COUNT)
        self._quadratic_form = arrays["form"].reshape(GAMMA_SAMPLE_COUNT + 1, GAMMA_SAMPLE_COUNT + 1)
        self._projection = arrays["basis"].astype(np.float32) @ compute_feature_taps(self.filters)
        dimension = len(self._projection)
        gaussian = arrays["gaussian"].reshape(4, dimension).astype(np.float32)
        self._mean, self._precision, self._linear_weights, self._quadratic_weights = gaussian
        self._regressors = arrays["steps"].reshape(REGRESSION_STAGE_COUNT, dimension + 1, 4).astype(np.float32)
        self._chi_square_threshold, self._bias = map(float, arrays["limits"])
        # The mean estimates the roll of a rigid pattern best, and the precision-weighted mean that of a variable one.
        roll_templates = np.array([self._mean, self._mean * self._precision]) @ self._projection
        self._rotated_templates = np.concatenate(rotate_weights(roll_templates, ANGLE_COUNT).swapaxes(0, 1))
        linear_term = (self._linear_weights - 2 * self._quadratic_weights * self._mean) @ self._projection
        rings = rotate_weights(linear_term, ANGLE_COUNT).reshape(ANGLE_COUNT, -1, ANGLE_COUNT)
        self._screening_templates = rings[:, ::_SCREENING_RING_STEP].reshape(ANGLE_COUNT, -1)

    def select_candidates(self, keypoints: KeypointSet, keep_all: bool = False) -> Candidates:
        """Return the size hypotheses of `keypoints` with a non-negative score, or with any score if `keep_all`."""
        return find_size_hypotheses(keypoints, self._quadratic_form, -np.inf if keep_all else 0.0)

    def classify_poses(self, pyramid: HalfOctavePyramid, poses: Poses) -> Matches:
        """Estimate each pose's roll, refine its size and roll at a fixed position, and score it."""
        poses, scores = self._estimate_rolls(pyramid, poses)
        is_candidate = scores > _EARLY_REJECTION_THRESHOLD
        for stage in range(REGRESSION_STAGE_COUNT):
            poses[is_candidate, 1] = self._apply_regressor(pyramid, poses[is_candidate], stage)[:, 1]
        scores[is_candidate] = self.score_poses(pyramid, poses[is_candidate])
        return Matches(poses, scores)

    def match_candidates(
        self, pyramid: HalfOctavePyramid, candidates: Candidates, min_budget: int = 0, effort: float = 1.0
    ) -> Matches:
        """Refine the best candidates, within `effort` × a budget proportional to the image area or `min_budget`."""
        budget = max(min_budget, MIN_REFINEMENT_BUDGET, int(_REFINEMENTS_PER_SAMPLE * pyramid.levels[0].size))
        budget = math.ceil(effort * budget)
        poses = self._screen_candidates(pyramid, candidates, effort, _MIN_SCREENED_PER_REFINEMENT * budget)
        return self._refine_best(pyramid, self._estimate_rolls(pyramid, poses), budget)

    def refine_poses(self, pyramid: HalfOctavePyramid, poses: Poses) -> Matches:
        """Apply every regression stage, from coarse to fine, and score the resulting poses."""
        for stage in range(REGRESSION_STAGE_COUNT):
            poses = self._apply_regressor(pyramid, poses, stage)
        return Matches(poses, self.score_poses(pyramid, poses))

    def score_poses(self, pyramid: HalfOctavePyramid, poses: Poses) -> FloatArray:
        """Return (n,) log odds, which are forced negative where the χ² test fails."""
        return self._score_patches(pyramid.sample_patches(poses))

    def _score_patches(self, patches: FloatArray) -> FloatArray:
        features = patches @ self._projection.T
        norms = compute_feature_norms(features)
        features /= norms[:, None]
        squared_residuals = np.square(features - self._mean)
        log_odds = features @ self._linear_weights + squared_residuals @ self._quadratic_weights + self._bias
        log_odds += _LOW_CONTRAST_PENALTY * np.log(np.minimum(norms / _MIN_RELATIVE_CONTRAST, 1))
        excess = squared_residuals @ self._precision - self._chi_square_threshold
        return np.asarray(np.where(excess > 0, np.minimum(log_odds, -_CHI_SQUARE_PENALTY * excess), log_odds))

    def _refine_best(self, pyramid: HalfOctavePyramid, oriented: Matches, budget: int) -> Matches:
        """Coarsely refine the best 4 × `budget` matches, fully refine the best `budget`, and remove duplicates."""
        poses = oriented.select_best(4 * budget).poses
        for _ in range(2):
            poses = self._apply_regressor(pyramid, poses, 0)
        poses = Matches(poses, self.score_poses(pyramid, poses)).select_best(budget).poses
        return self.refine_poses(pyramid, poses).remove_duplicates()

    def _screen_candidates(
        self, pyramid: HalfOctavePyramid, candidates: Candidates, effort: float, min_count: int
    ) -> Poses:
        """Return the poses of the distinct candidates, reduced to about the fraction `effort` or to `min_count`.

        Two cheap tests rank them: the γ-signature score, then the linear term of the log odds at its best roll, on half
        of the rings. There the patch's angular gradient approximates the norm of its features.
        """
        if effort >= 1 or len(candidates.scores) <= min_count:
            return _deduplicate_candidates(candidates)
        min_score = np.quantile(candidates.scores, _MAX_GAMMA_QUANTILE * (1 - effort))
        poses, scores = _deduplicate_candidates(candidates.select_rows(candidates.scores >= min_score)), []
        for batch in split_batches(poses):
            patches = pyramid.sample_patches(batch, _SCREENING_RING_STEP)
            norms = np.sqrt(compute_angular_energies(patches)) + _GRADIENT_NORM_FLOOR
            scores.append((self._screening_templates @ patches.T).max(axis=0) / norms)
        return Matches(poses, np.concatenate(scores)).select_best(max(min_count, int(effort * len(poses)))).poses

    def _estimate_rolls(self, pyramid: HalfOctavePyramid, poses: Poses) -> Matches:
        """Approximate equation 25: score only the rotation at which each of two linear templates peaks."""
        batches = []
        for batch in split_batches(poses):
            patches = pyramid.sample_patches(batch)
            steps = (patches @ self._rotated_templates.T).reshape(len(batch), 2, ANGLE_COUNT).argmax(axis=2)
            rows, templates = np.nonzero((steps != steps[:, :1]) | (True, False))  # equal peaks are scored once
            scores = np.full(steps.shape, -np.inf, np.float32)
            scores[rows, templates] = self._score_patches(rotate_patches(patches, rows, steps[rows, templates]))
            rotated = make_poses(batch[:, :1], batch[:, 1:] * _ROTATIONS[steps])
            batches.append(Matches(rotated.reshape(-1, 2), scores.ravel()).select_best_per_group(2))
        return Matches(*map(np.concatenate, zip(*batches, strict=True)))

    def _apply_regressor(self, pyramid: HalfOctavePyramid, poses: Poses, stage: int) -> Poses:
        """Update `poses` by the (dx, dy, log size, roll) that regression stage `stage` predicts."""
        regressor, features = (
            self._regressors[stage],
            compute_unit_features(pyramid.sample_patches(poses), self._projection),
        )
        updates = (features @ regressor[:-1] + regressor[-1]).view(np.complex64)
        updates[:, 1] = np.expm1(updates[:, 1])
        return np.asarray(poses + poses[:, 1:] * updates)


def _deduplicate_candidates(candidates: Candidates) -> Poses:
    """Return the pose of the best candidate in each cell of a grid over position and log size."""
    (positions, scale_rotations), scores = candidates.poses.T, candidates.scores
    sizes_px = scale_rotations.real
    columns, rows = (np.rint(axis / (_DEDUPLICATION_CELL_SIZE * sizes_px)) for axis in (positions.real, positions.imag))
    keys = np.rint(np.log2(sizes_px) * SAMPLES_PER_OCTAVE) * 2**40 + columns * 2**20 + rows
    distinct_keys, cells = np.unique(keys, return_inverse=True)
    best_scores = np.full(len(distinct_keys), -np.inf, scores.dtype)
    np.maximum.at(best_scores, cells, scores)
    return candidates.poses.compress(scores == best_scores[cells], axis=0)
