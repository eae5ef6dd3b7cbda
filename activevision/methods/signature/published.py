"""The paper's landmark detector: one intrinsic scale per keypoint, a Euclidean γ-signature filter and a χ² test."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from activevision.methods.signature.filters import compute_feature_taps
from activevision.methods.signature.pyramid import FloatArray, HalfOctavePyramid, Poses, make_poses, rotate_weights
from activevision.methods.signature.saliency import (
    GAMMA_SAMPLE_COUNT,
    find_intrinsic_scale_indices,
    resample_signatures,
)
from activevision.methods.signature.stages import Candidates, KeypointSet, Matches, split_batches
from activevision.vision.grids import make_log_polar_grid

ORIENTATION_COUNT = 24  # 7.5° apart
_ROTATION_COUNT = 2 * ORIENTATION_COUNT  # a rotation by 180° conjugates a response, so all 360° are distinct
_REFINEMENT_OFFSETS = make_log_polar_grid([0.02, 0.05, 0.1], [6, 12, 18]) @ [1, 1j]  # in sizes


def centre_gamma_signatures(signatures: FloatArray, intrinsic_scale_indices: FloatArray) -> FloatArray:
    """Return the γ-signatures centred on γ = 1, the intrinsic scale (equation 13)."""
    return resample_signatures(signatures, intrinsic_scale_indices - GAMMA_SAMPLE_COUNT // 2)


def compute_gamma_distances(gamma_signatures: FloatArray, mean_signature: FloatArray) -> FloatArray:
    """Return each row's Euclidean distance from `mean_signature` over its finite samples, or ∞ if it has none."""
    is_finite = np.isfinite(gamma_signatures)
    distances = np.linalg.norm(np.where(is_finite, gamma_signatures - mean_signature, 0), axis=1)
    return np.where(is_finite.any(axis=1), distances, np.inf)


class PublishedDetector:
    """A `LandmarkDetector` built from one point's arrays of an as-written model file."""

    def __init__(self, arrays: Mapping[str, FloatArray]) -> None:
        self.filters, self.signature = arrays["filters"], arrays["signature"].reshape(GAMMA_SAMPLE_COUNT)
        self._gamma_threshold, self._chi_square_threshold, self._size_per_scale = map(float, arrays["limits"])
        whitening = arrays["whitening"].astype(np.float32)
        self._projection = whitening @ compute_feature_taps(self.filters)  # from a patch to whitened responses
        self._mean = whitening @ arrays["mean"].astype(np.float32)

    def select_candidates(self, keypoints: KeypointSet, keep_all: bool = False) -> Candidates:
        """Filter `keypoints` by γ-signature distance. Size is proportional to intrinsic scale (equations 21-24)."""
        scale_indices = find_intrinsic_scale_indices(keypoints.signatures)
        gamma_signatures = centre_gamma_signatures(keypoints.signatures, scale_indices)
        scores = self._gamma_threshold - compute_gamma_distances(gamma_signatures, self.signature)
        sizes_px = self._size_per_scale * keypoints.saliency.index_to_wavelength_px(scale_indices)
        candidates = Candidates(np.arange(len(scores)), make_poses(keypoints.positions, sizes_px), scores)
        return candidates.select_rows(np.isfinite(scale_indices) if keep_all else scores >= 0)

    def classify_poses(self, pyramid: HalfOctavePyramid, poses: Poses) -> Matches:
        """Minimise the Mahalanobis distance of each pose over all rotations (equation 25)."""
        batch_distances = []
        for batch in split_batches(poses):
            responses = pyramid.sample_patches(batch) @ self._rotated_projections.T
            residuals = responses.reshape(len(batch), _ROTATION_COUNT, len(self._mean))
            residuals -= self._mean
            batch_distances.append(np.einsum("nrk,nrk->nr", residuals, residuals))
        squared_distances = np.concatenate(batch_distances)
        scale_rotations = poses[:, 1] * np.exp(2j * np.pi / _ROTATION_COUNT * squared_distances.argmin(axis=1))
        return Matches(make_poses(poses[:, 0], scale_rotations), self._convert_to_scores(squared_distances.min(axis=1)))

    def match_candidates(
        self, pyramid: HalfOctavePyramid, candidates: Candidates, min_budget: int = 0, effort: float = 1.0
    ) -> Matches:
        """Classify every candidate independently, whatever `min_budget` and `effort` are."""
        return self.classify_poses(pyramid, candidates.poses)

    def refine_poses(self, pyramid: HalfOctavePyramid, poses: Poses) -> Matches:
        """Return the best translation of each pose on a small log-polar grid."""
        neighbours = make_poses(poses[:, :1] + poses[:, 1:] * _REFINEMENT_OFFSETS, poses[:, 1:]).reshape(-1, 2)
        return Matches(neighbours, self.score_poses(pyramid, neighbours)).select_best_per_group(
            len(_REFINEMENT_OFFSETS)
        )

    def score_poses(self, pyramid: HalfOctavePyramid, poses: Poses) -> FloatArray:
        """Return (n,) scores, which are ≥ 0 where the χ² test passes."""
        residuals = pyramid.sample_patches(poses) @ self._projection.T - self._mean
        return self._convert_to_scores(np.square(residuals).sum(axis=1))

    @cached_property
    def _rotated_projections(self) -> FloatArray:
        return rotate_weights(self._projection, _ROTATION_COUNT).reshape(-1, self._projection.shape[1])

    def _convert_to_scores(self, squared_distances: FloatArray) -> FloatArray:
        """Map squared Mahalanobis distances to a range comparable with the default variant's log odds."""
        return np.asarray(4 * np.log((self._chi_square_threshold + 1) / (squared_distances + 1)))
