"""Grouping of single-landmark matches into whole targets, such as faces, by a similarity transform."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from activevision.methods.hysteresis import ScoreHysteresis
from activevision.methods.signature.model import ShapeModel
from activevision.methods.signature.pyramid import ComplexArray, FloatArray, HalfOctavePyramid, Poses, make_poses
from activevision.methods.signature.saliency import MIN_TARGET_SIZE
from activevision.methods.signature.stages import (
    LANDMARK_SUPPRESSION_RADIUS,
    MIN_REFINEMENT_BUDGET,
    KeypointSet,
    LandmarkDetector,
    Matches,
    detect_keypoints,
)
from activevision.values import Point, Target

# A target's score is its mean landmark score minus `ShapeModel.threshold`.
HYSTERESIS = ScoreHysteresis(new_track=0.0, reacquire=0.0, keep_track=-1.25)
_MIN_SEED_SCORE = -1.0  # of a landmark match that proposes a target
_MIN_SEED_BUDGET = 300  # per landmark
# Any one landmark can propose a target, so the landmarks share this many full searches, down to a minimum for each.
_TOTAL_EFFORT, _MIN_EFFORT = 1.25, 0.25
_MIN_SEED_CONTRAST = 0.25  # grey levels, below full effort; a weaker keypoint is usually noise
_MAX_REPEAT_GAIN, _MAX_RETRY_GAIN = 2.5, 1.5  # a second and a third refinement rarely raise a target's score by more
_CANDIDATES_PER_TARGET = 8  # several candidates converge to each landmark
_BUDGET_HEADROOM = 1.5  # makes the budget grow geometrically
_MIN_VISIBLE_SCORE = -3.0  # a landmark with a lower score is omitted from the target
_SCORE_FLOOR = -4.0  # bounds the effect of one occluded landmark on the mean
_FIT_WEIGHT_RANGE = (0.1, 7.0)  # of a landmark in the similarity fit, whose weight is its score above the floor
_MIN_REFINED_SIZE = 0.75 * MIN_TARGET_SIZE  # a refinement that ends below the trained sizes has diverged
_MAX_POSITION_RESIDUAL = 0.25  # in sizes; a landmark further from its fitted position is an outlier
_MAX_SCALE_ROTATION_RESIDUAL = 0.5  # the same for the modulus of (log size ratio + i roll difference)
_TARGET_SUPPRESSION_RADIUS = 1.4  # in sizes, for targets of several points
_CONFIDENCE_SCALE = 4  # the score difference that corresponds to a tanh argument of 1


def fit_similarity(offsets: ComplexArray, positions: ComplexArray, weights: FloatArray) -> Poses:
    """Return the weighted least-squares poses that map (points,) `offsets` to each row of (n, points) `positions`.

    The scale_rotation is 0 for a row in which only one point has weight.
    """
    weights = weights / weights.sum(axis=1, keepdims=True)
    offset_centroids, position_centroids = (weights * offsets).sum(axis=1), (weights * positions).sum(axis=1)
    centred_offsets = offsets - offset_centroids[:, None]
    covariances = (weights * centred_offsets.conj() * positions).sum(axis=1)
    scale_rotations = covariances / ((weights * np.abs(centred_offsets) ** 2).sum(axis=1) + 1e-12)
    return make_poses(position_centroids - scale_rotations * offset_centroids, scale_rotations)


class _Fits(NamedTuple):
    """Refined targets."""

    poses: Poses  # (n, 2)
    scores: FloatArray  # (n,)
    positions: ComplexArray  # (n, points)
    point_scores: FloatArray  # (n, points)


class ConstellationDetector:
    """Detects whole targets with one detector per point of `shape`. Its poses are positioned at the aim point."""

    def __init__(self, shape: ShapeModel, detectors: Sequence[LandmarkDetector]) -> None:
        self.shape, self.detectors = shape, detectors

    def detect_targets(
        self, pyramid: HalfOctavePyramid, image_shape: tuple[int, ...], seed_indices: Sequence[int] | None = None
    ) -> list[Target]:
        """Run the cascade for points `seed_indices` (default: all) and verify the target each match implies.

        The search is repeated with a larger candidate budget while the number of targets could have exhausted it.
        """
        seed_indices = seed_indices or range(len(self.detectors))
        effort = min(1.0, max(_MIN_EFFORT, _TOTAL_EFFORT / len(seed_indices)))
        keypoints = detect_keypoints(pyramid, _MIN_SEED_CONTRAST) if effort < 1 else detect_keypoints(pyramid)
        budget = MIN_REFINEMENT_BUDGET
        while True:
            poses = np.concatenate([self._propose_targets(keypoints, index, budget, effort) for index in seed_indices])
            targets = self.verify_targets(pyramid, poses, HYSTERESIS.new_track, image_shape, retry=effort < 1)
            if budget >= min(_CANDIDATES_PER_TARGET * len(targets), len(keypoints.positions)):
                return targets
            budget = round(_BUDGET_HEADROOM * _CANDIDATES_PER_TARGET * len(targets))

    def verify_targets(
        self,
        pyramid: HalfOctavePyramid,
        poses: Poses,
        min_score: float,
        image_shape: tuple[int, ...],
        retry: bool = False,
    ) -> list[Target]:
        """Refine `poses`. Return the distinct targets that reach `min_score` inside the image, best first.

        `retry` adds one more refinement of the promising poses, which compensates for fewer poses of each target.
        """
        if not len(poses):
            return []
        has_several_points = len(self.detectors) > 1
        fits = self._refine_targets(pyramid, poses)
        if has_several_points:  # repeat from the joint fit, whose size and roll are more accurate than the seed's
            fits = self._refine_targets(pyramid, fits.poses[fits.scores > min_score - _MAX_REPEAT_GAIN])
        if retry:
            retried = self._refine_targets(pyramid, fits.poses[fits.scores > min_score - _MAX_RETRY_GAIN])
            fits = _Fits._make(map(np.concatenate, zip(fits, retried, strict=True)))
        poses, scores, positions, point_scores = fits
        is_visible = (point_scores >= _MIN_VISIBLE_SCORE) & (np.minimum(positions.real, positions.imag) >= -0.5)
        is_visible &= (positions.real < image_shape[1] - 0.5) & (positions.imag < image_shape[0] - 0.5)
        scores[np.abs(poses[:, 1]) < _MIN_REFINED_SIZE * pyramid.step_px] = -np.inf
        rows = np.flatnonzero((scores >= min_score) & is_visible[:, self.shape.aim_indices].all(axis=1))
        radius = _TARGET_SUPPRESSION_RADIUS if has_several_points else LANDMARK_SUPPRESSION_RADIUS
        rows = rows[Matches(poses[rows], scores[rows]).find_distinct_rows(radius)]
        return [self._make_target(poses[row, 1], positions[row], is_visible[row], scores[row]) for row in rows]

    def _propose_targets(self, keypoints: KeypointSet, point_index: int, budget: int, effort: float) -> Poses:
        """Return the target poses implied by the distinct matches of one landmark."""
        detector = self.detectors[point_index]
        matches = detector.match_candidates(keypoints.pyramid, detector.select_candidates(keypoints), budget, effort)
        seeds = matches.select_rows(matches.scores >= _MIN_SEED_SCORE).select_best(max(_MIN_SEED_BUDGET, budget))
        positions, scale_rotations = seeds.remove_duplicates().poses.T
        return make_poses(positions - scale_rotations * self.shape.offsets[point_index], scale_rotations)

    def _refine_targets(self, pyramid: HalfOctavePyramid, poses: Poses) -> _Fits:
        """Refine each landmark, then refit the poses."""
        offsets = self.shape.offsets
        point_matches = [
            detector.refine_poses(pyramid, make_poses(poses[:, 0] + poses[:, 1] * offset, poses[:, 1]))
            for detector, offset in zip(self.detectors, offsets, strict=True)
        ]
        positions, scale_rotations = np.stack([matches.poses for matches in point_matches], axis=2).transpose(1, 0, 2)
        scores = np.column_stack([matches.scores for matches in point_matches])
        if len(point_matches) == 1:
            poses = point_matches[0].poses
        else:
            poses = fit_similarity(offsets, positions, np.clip(scores - _SCORE_FLOOR, *_FIT_WEIGHT_RANGE))
            poses[poses[:, 1] == 0, 1] = 1  # coincident landmarks would divide by zero
            is_outlier = np.abs((positions - poses[:, :1]) / poses[:, 1:] - offsets) > _MAX_POSITION_RESIDUAL
            is_outlier |= np.abs(np.log(scale_rotations / poses[:, 1:])) > _MAX_SCALE_ROTATION_RESIDUAL
            scores = np.where(is_outlier, _SCORE_FLOOR, scores)
        return _Fits(poses, np.maximum(scores, _SCORE_FLOOR).mean(axis=1) - self.shape.threshold, positions, scores)

    def _make_target(
        self, scale_rotation: complex, positions: ComplexArray, is_visible: NDArray[np.bool_], score: float
    ) -> Target:
        points = {name: _to_point(positions[i]) for i, name in enumerate(self.shape.point_names) if is_visible[i]}
        aim = _to_point(complex(positions[self.shape.aim_indices].mean()))
        size_px, roll_deg = float(abs(scale_rotation)), math.degrees(np.angle(scale_rotation))
        return Target(0, float(score_to_confidence(score)), points, aim, size_px, roll_deg)


def score_to_confidence(scores: FloatArray | float) -> FloatArray:
    """Map `scores` to (0, 1) with a sigmoid that is 0.5 at HYSTERESIS.keep_track."""
    return np.asarray(0.5 + 0.5 * np.tanh((scores - HYSTERESIS.keep_track) / _CONFIDENCE_SCALE))


def confidence_to_score(confidence: float) -> float:
    """Invert `score_to_confidence`."""
    return HYSTERESIS.keep_track + _CONFIDENCE_SCALE * math.atanh(min(2 * confidence - 1, 1 - 1e-12))


def _to_point(position: complex) -> Point:
    return float(position.real), float(position.imag)
