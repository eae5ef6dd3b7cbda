"""The interface of the detection cascade that both variants implement, and the values passed between its stages."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from activevision.methods.signature.pyramid import (
    MIN_KEYPOINT_CONTRAST,
    ComplexArray,
    FloatArray,
    HalfOctavePyramid,
    IndexArray,
    Poses,
)
from activevision.methods.signature.saliency import SaliencyMaps
from activevision.methods.suppression import suppress_non_maxima

HIT_RADIUS_PX = 4.0  # the paper's maximum error of a correct detection
LANDMARK_SUPPRESSION_RADIUS = 0.3  # in sizes
MIN_REFINEMENT_BUDGET = 100  # candidates per landmark
_BATCH_SIZE = 512  # this many patches fit in the CPU cache


class KeypointSet(NamedTuple):
    """Positions with their f-signatures: the output of the model-independent stages."""

    saliency: SaliencyMaps
    positions: ComplexArray  # (n,)
    signatures: FloatArray  # (n, wavelengths)
    levels: IndexArray | None  # (n,) pyramid levels; None unless the positions are difference-of-Gaussian extrema

    @property
    def pyramid(self) -> HalfOctavePyramid:
        """The pyramid that the keypoints were sampled from."""
        return self.saliency.pyramid

    def sample_at(self, positions: ComplexArray) -> KeypointSet:
        """Return keypoints at arbitrary `positions` of the same image."""
        return KeypointSet(self.saliency, positions, self.saliency.sample_signatures(positions), None)

    def select_near(self, position: complex, radius_px: float) -> KeypointSet:
        """Return the keypoints within `radius_px` of `position`."""
        is_near = np.abs(self.positions - position) <= radius_px
        levels = None if self.levels is None else self.levels[is_near]
        return KeypointSet(self.saliency, self.positions[is_near], self.signatures[is_near], levels)


class Candidates(NamedTuple):
    """Keypoints with a size estimate. A keypoint may occur once per plausible size."""

    keypoint_indices: IndexArray  # (n,)
    poses: Poses  # (n, 2), with zero roll
    scores: FloatArray  # (n,); the γ-signature filter passes scores ≥ 0

    def select_rows(self, mask: NDArray[Any]) -> Candidates:
        """Return the candidates selected by `mask`."""
        return Candidates(self.keypoint_indices[mask], self.poses[mask], self.scores[mask])


class Matches(NamedTuple):
    """Poses with their classifier scores."""

    poses: Poses  # (n, 2)
    scores: FloatArray  # (n,); a score ≥ 0 is a detection

    def select_rows(self, rows: NDArray[Any]) -> Matches:
        """Return the matches selected by the mask or index array `rows`."""
        return Matches(self.poses[rows], self.scores[rows])

    def select_best(self, count: int) -> Matches:
        """Return the `count` best matches, in descending order of score."""
        return self.select_rows(np.argsort(-self.scores)[:count])

    def select_best_per_group(self, group_size: int) -> Matches:
        """Return the best match of each consecutive group of `group_size`."""
        group_starts = np.arange(0, len(self.scores), group_size)
        return self.select_rows(self.scores.reshape(-1, group_size).argmax(axis=1) + group_starts)

    def find_distinct_rows(self, radius: float) -> IndexArray:
        """Return the rows that survive non-maximum suppression within `radius` sizes, best first."""
        positions, scale_rotations = self.poses.T

        def test_overlap(row: int, other_rows: IndexArray) -> NDArray[np.bool_]:
            return ~(np.abs(positions[other_rows] - positions[row]) > radius * abs(scale_rotations[row]))

        return np.array(suppress_non_maxima(self.scores, test_overlap), int)

    def remove_duplicates(self) -> Matches:
        """Return one match per image location, best first."""
        return self.select_rows(self.find_distinct_rows(LANDMARK_SUPPRESSION_RADIUS))


class LandmarkDetector(Protocol):
    """The model-dependent stages for one named point."""

    filters: FloatArray  # (n, 3), as in the `filters` module
    signature: FloatArray  # the mean γ-signature

    def select_candidates(self, keypoints: KeypointSet, keep_all: bool = False) -> Candidates:
        """Return the keypoints that pass the γ-signature filter or, with `keep_all`, all that have a size estimate."""

    def classify_poses(self, pyramid: HalfOctavePyramid, poses: Poses) -> Matches:
        """Return the best roll and its score for each zero-roll pose, without changing its position."""

    def match_candidates(
        self, pyramid: HalfOctavePyramid, candidates: Candidates, min_budget: int = 0, effort: float = 1.0
    ) -> Matches:
        """Run the last stage on at least the best `effort` × `min_budget` candidates. Some scores may be negative.

        `effort`, in (0, 1], is the approximate fraction of the usual work. A lower one misses more landmarks.
        """

    def refine_poses(self, pyramid: HalfOctavePyramid, poses: Poses) -> Matches:
        """Return the best match near each of `poses`."""

    def score_poses(self, pyramid: HalfOctavePyramid, poses: Poses) -> FloatArray:
        """Return the (n,) scores at exactly `poses`."""


def detect_keypoints(pyramid: HalfOctavePyramid, min_contrast: float = MIN_KEYPOINT_CONTRAST) -> KeypointSet:
    """Return the difference-of-Gaussian extrema of `pyramid` over `min_contrast` grey levels, with f-signatures."""
    saliency, (positions, levels) = SaliencyMaps(pyramid), pyramid.find_extrema(min_contrast)
    return KeypointSet(saliency, positions, saliency.sample_signatures(positions), levels)


def split_batches(poses: Poses) -> list[Poses]:
    """Split `poses` into at least one batch of at most _BATCH_SIZE rows."""
    return np.array_split(poses, len(poses) // _BATCH_SIZE + 1)
