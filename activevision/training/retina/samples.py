"""The features and targets of one training round, for every stage."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from activevision.methods.retina.architecture import Retina
from activevision.methods.retina.fixation import read_fixation
from activevision.methods.retina.layout import COARSE, EYE, PERIPHERY, SCORE
from activevision.methods.retina.network import allocate_workspace, extract_features
from activevision.methods.retina.periphery import extract_tile_features
from activevision.training.retina.faces import FaceLabels
from activevision.training.retina.mining import mine_negatives
from activevision.training.retina.positives import OUTPUT_COUNT, sample_eye_positives, sample_face_positives
from activevision.training.retina.scenes import SceneGenerator
from activevision.values import Float32Array, Float64Array, Image
from activevision.vision.jets import FEATURES_PER_JET
from activevision.vision.jit import kernel
from activevision.vision.pyramid import (
    LEVEL_COUNT,
    Fixation,
    Pyramid,
    build_pyramid,
    make_rows_contiguous,
    select_level,
)

FEATURE_UNIT = 1 / 127  # features lie in [-1, 1], and are stored as int8
# The numbers of eye scenes and of empty scenes, and of face scenes that are mined, for each face scene.
_EYE_SCENE_RATIO, _EMPTY_SCENE_RATIO, _MINED_SCENE_RATIO = 0.36, 0.3, 0.3
# Heads without a face are the hardest negatives. They join once the stages find faces, and stop the outline of a head
# from being sufficient.
_FACELESS_START_PROGRESS, _FACELESS_SCENE_RATIO, _MAX_FACELESS_SAMPLES = 0.55, 0.12, 5
_FACE_SCENE_CANDIDATES, _EMPTY_SCENE_CANDIDATES = 7, 24
_EMPTY_SCENE_SCALES_PX = (10.0, 20.0)
_MIN_PERIPHERY_FACE_SCALE_PX = 8.5  # the finest lattice captures no smaller face


class Samples(NamedTuple):
    """Training samples of one stage."""

    features: NDArray[np.int8]  # (n, feature count), in FEATURE_UNITs
    targets: Float32Array  # (n, OUTPUT_COUNT); NaN where an output is not trained


def concatenate_samples(parts: Sequence[Samples]) -> Samples:
    """Return the samples of all `parts`, in order."""
    return Samples(np.concatenate([part.features for part in parts]), np.concatenate([part.targets for part in parts]))


def generate_samples(
    generator: SceneGenerator,
    retina: Retina,
    feature_counts: dict[int, int],
    face_scene_count: int,
    progress: float,
    rng: Generator,
) -> dict[int, Samples]:
    """Return samples from new scenes for each stage in `feature_counts`. Negatives are mined with `retina`.

    `progress` runs from 0 to 1 over all rounds.
    """
    collector = _SampleCollector(retina, feature_counts, rng)
    scenes = [generator.make_face_scene(rng) for _ in range(face_scene_count)]
    positives = {stage: sample_face_positives(scenes, stage, rng) for stage in feature_counts if stage != EYE}
    for index, scene in enumerate(scenes):
        scale = abs(scene.labels.axis)
        fine_pyramid = _build_full_pyramid(scene.image, 0)
        lattice_pyramid = collector.build_lattice_pyramid(scene.image, scale)
        for stage, (fixations, mirrors, targets) in positives.items():
            if stage == PERIPHERY and scale < _MIN_PERIPHERY_FACE_SCALE_PX:
                continue
            pyramid = lattice_pyramid if stage in (PERIPHERY, COARSE) else fine_pyramid
            collector.add_samples(pyramid, stage, fixations[index], mirrors[index], targets[index])
        if not scene.may_have_other_faces and rng.random() < _MINED_SCENE_RATIO:
            lattice_scale = max(scale * rng.uniform(0.35, 1.1), _EMPTY_SCENE_SCALES_PX[0])
            collector.add_mined_negatives(fine_pyramid, scene.image, lattice_scale, scene.labels)

    scenes = [generator.make_eye_scene(rng) for _ in range(math.ceil(_EYE_SCENE_RATIO * face_scene_count))]
    for scene, *eye_positives in zip(scenes, *sample_eye_positives(scenes, rng), strict=True):
        collector.add_samples(_build_full_pyramid(scene.image, 0), EYE, *eye_positives)

    for _ in range(math.ceil(_EMPTY_SCENE_RATIO * face_scene_count)):
        scale = math.exp(rng.uniform(*np.log(_EMPTY_SCENE_SCALES_PX)))
        image = generator.make_empty_scene(scale, rng)
        collector.add_mined_negatives(_build_full_pyramid(image, 0), image, scale, None)
    if progress >= _FACELESS_START_PROGRESS:
        scenes = [
            generator.make_faceless_scene(rng) for _ in range(math.ceil(_FACELESS_SCENE_RATIO * face_scene_count))
        ]
        pyramids = [_build_full_pyramid(scene.image, 0) for scene in scenes]
        for stage in positives:
            fixations = sample_face_positives(scenes, stage, rng).fixations
            for pyramid, scene_fixations in zip(pyramids, fixations, strict=True):
                collector.add_negative_samples(pyramid, stage, scene_fixations[:_MAX_FACELESS_SAMPLES])
    return {stage: concatenate_samples(parts) for stage, parts in collector.parts.items()}


class _SampleCollector:
    """Extracts the features at given fixations, and accumulates them for each stage."""

    def __init__(self, retina: Retina, feature_counts: dict[int, int], rng: Generator) -> None:
        self._retina, self._feature_counts, self._rng = retina, feature_counts, rng
        self.parts: dict[int, list[Samples]] = {stage: [] for stage in feature_counts}

    def add_samples(
        self, pyramid: Pyramid, stage: int, fixations: Float64Array, mirrors: Float64Array, targets: Float32Array
    ) -> None:
        """Extract the features of `stage` at `fixations`, and store them with their training `targets`."""
        features = _extract_sample_features(
            self._retina, pyramid, stage, fixations, mirrors, self._feature_counts[stage]
        )
        self.parts[stage].append(Samples(features, targets))

    def add_mined_negatives(self, pyramid: Pyramid, image: Image, scale: float, face: FaceLabels | None) -> None:
        """Mine hard negatives from `image` at `scale`, and store them with a score target of 0."""
        rng, (height, width) = self._rng, image.shape
        roll_rad = rng.uniform(0, math.tau) if rng.random() < 0.4 else 0.0
        origin = (width / 2 + rng.normal(0, scale), height / 2 + rng.normal(0, scale), scale, roll_rad)
        candidate_count = _FACE_SCENE_CANDIDATES if face else _EMPTY_SCENE_CANDIDATES
        for stage, fixations in mine_negatives(
            self._retina, pyramid, (width, height), origin, face, candidate_count, rng
        ):
            if stage in self.parts:
                self.add_negative_samples(pyramid, stage, fixations)

    def add_negative_samples(self, pyramid: Pyramid, stage: int, fixations: Float64Array) -> None:
        targets = np.full((len(fixations), OUTPUT_COUNT), np.nan, np.float32)
        targets[:, SCORE] = 0
        self.add_samples(pyramid, stage, np.ascontiguousarray(fixations), np.ones(len(fixations)), targets)

    def build_lattice_pyramid(self, image: Image, scale: float) -> Pyramid:
        """A search builds its first level directly from the image, which aliases, so training does that too."""
        level = select_level(scale * self._retina.patch_steps[PERIPHERY, 0])
        return _build_full_pyramid(image, max(level - int(self._rng.integers(2)), 0))


def _build_full_pyramid(image: Image, first_level: int) -> Pyramid:
    radius_px = float(max(image.shape))
    return build_pyramid(make_rows_contiguous(image), 0.0, 0.0, radius_px, first_level, LEVEL_COUNT - 1, 0)


@kernel
def _extract_sample_features(
    retina: Retina, pyramid: Pyramid, stage: int, fixations: Float64Array, mirrors: Float64Array, feature_count: int
) -> NDArray[np.int8]:
    workspace = allocate_workspace()
    features = np.empty((len(fixations), feature_count), np.int8)
    for index, row in enumerate(fixations):
        if stage == PERIPHERY:
            _extract_point_features(retina, pyramid, read_fixation(row), mirrors[index], workspace.features)
        else:
            extract_features(retina, pyramid, stage, read_fixation(row), mirrors[index], workspace)
        for column in range(feature_count):
            features[index, column] = np.int32(np.rint(workspace.features[column] * np.float32(1 / FEATURE_UNIT)))
    return features


@kernel
def _extract_point_features(
    retina: Retina, pyramid: Pyramid, fixation: Fixation, mirror: float, features: Float32Array
) -> None:
    """Copy the features of the middle point of a 3×3 tile, so that they are normalised as inside a larger one."""
    tile, _, columns = extract_tile_features(retina, pyramid, fixation, mirror, 3, 3)
    margin, row_size = (columns - retina.receptive_side) // 2, retina.receptive_side * FEATURES_PER_JET
    for row in range(retina.receptive_side):
        start = ((margin + row) * columns + margin) * FEATURES_PER_JET
        for index in range(row_size):
            features[row * row_size + index] = tile.features[start + index]
