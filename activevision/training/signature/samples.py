"""Collection of positive, random negative and hard negative samples for the default `signature` variant."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from activevision.methods.signature.pyramid import FloatArray, IndexArray, Poses, make_poses
from activevision.methods.signature.robust import RobustDetector
from activevision.methods.signature.saliency import SaliencyMaps
from activevision.methods.signature.size_hypotheses import normalise_signatures
from activevision.methods.signature.stages import detect_keypoints
from activevision.sources.images import read_image
from activevision.training.progress import track_progress
from activevision.training.signature.augmentation import (
    AugmentedDataset,
    PoseJitter,
    TrainingView,
    apply_defocus,
    sample_jittered_poses,
)

_REGRESSION_JITTERS = (PoseJitter(0.07, 0.22, 0.2), PoseJitter(0.04, 0.12, 0.1), PoseJitter(0.02, 0.07, 0.06))
_CLASSIFIER_JITTER = PoseJitter(0.015, 0.08, 0.07)
_MIN_SAMPLING_VIEWS, _MAX_SAMPLING_VIEWS = 300, 4000
_MIN_SAMPLE_COUNT = 6000  # per point and jitter, and of random negatives
_MIN_MINING_VIEWS, _MAX_MINING_VIEWS = 24, 100  # per round
_SAMPLING_MARGIN, _MINING_MARGIN = 1.6, 4  # in sizes, around the labels
_DEFOCUS_PROBABILITY = 0.25  # of a background; smooth shading causes false positives, and sharp images lack it
# A mined match is a true positive within this distance (in sizes) and this modulus of (log size ratio + i roll).
_MAX_POSITION_ERROR, _MAX_SCALE_ROTATION_ERROR = 0.15, 0.6


class PositiveSamples(NamedTuple):
    """The samples of one named point. Every field has one row per sample."""

    patches: FloatArray  # (n, len(PATCH_GRID)), with the classifier's jitter
    gamma_signatures: FloatArray  # (n, GAMMA_SAMPLE_COUNT), at the same poses
    person_indices: IndexArray  # (n,)
    regression_patches: FloatArray  # (n, stages, len(PATCH_GRID)), with each regression stage's jitter
    pose_updates: FloatArray  # (n, stages, 4): the regression targets


class NegativeSamples(NamedTuple):
    """Samples at random poses in the training crops."""

    patches: FloatArray
    gamma_signatures: FloatArray


def collect_samples(dataset: AugmentedDataset) -> tuple[list[PositiveSamples], NegativeSamples]:
    """Return the positives of each point and the shared random negatives, from augmented views."""
    view_count = int(np.clip(len(dataset.examples), _MIN_SAMPLING_VIEWS, _MAX_SAMPLING_VIEWS))
    samples_per_view = max(4, _MIN_SAMPLE_COUNT // view_count)
    positive_batches: list[list[PositiveSamples]] = [[] for _ in dataset.shape.point_names]
    negative_batches = []
    for view in dataset.iterate_augmented("Sampling patches", view_count, _SAMPLING_MARGIN):
        saliency = SaliencyMaps(view.pyramid)
        for batches, position in zip(positive_batches, view.positions, strict=True):
            if np.isfinite(position):
                batches.append(_sample_positives(view, saliency, position, samples_per_view, dataset.rng))
        negative_batches.append(_sample_negatives(view, saliency, samples_per_view, dataset.rng))
    positives = []
    for batches in positive_batches:
        positives.append(PositiveSamples(*map(np.concatenate, zip(*batches, strict=True))))
        batches.clear()  # limits peak memory to one extra copy of one point's samples
    return positives, NegativeSamples(*map(np.concatenate, zip(*negative_batches, strict=True)))


def mine_hard_negatives(
    dataset: AugmentedDataset, backgrounds: Sequence[Path], detectors: Sequence[RobustDetector]
) -> list[list[FloatArray]]:
    """Return, for each of `detectors`, batches of the patches at which its search converges away from a label."""
    hard_negatives: list[list[FloatArray]] = [[] for _ in detectors]
    for view in iterate_mining_views("Mining hard negatives", dataset, backgrounds):
        keypoints = detect_keypoints(view.pyramid)
        for batches, detector, labels in zip(hard_negatives, detectors, view.all_positions.T, strict=True):
            if not np.isfinite(labels).all():
                continue  # the point may be present but unlabelled
            poses = detector.match_candidates(view.pyramid, detector.select_candidates(keypoints)).poses
            is_near = (np.abs(poses[:, :1] - labels) < _MAX_POSITION_ERROR * abs(view.scale_rotation)).any(axis=1)
            # The size and roll of the image's other examples are unknown, so any value counts as correct.
            is_aligned = (np.abs(np.log(poses[:, 1] / view.scale_rotation)) < _MAX_SCALE_ROTATION_ERROR) | (
                len(labels) > 1
            )
            batches.append(view.pyramid.sample_patches(poses[~(is_near & is_aligned)]))
    return hard_negatives


def iterate_mining_views(
    progress_title: str, dataset: AugmentedDataset, backgrounds: Sequence[Path]
) -> Iterator[TrainingView]:
    """Yield wide augmented crops of the examples, then a random subset of `backgrounds` with no labels."""
    view_count = int(np.clip(len(dataset.examples), _MIN_MINING_VIEWS, _MAX_MINING_VIEWS))
    yield from dataset.iterate_augmented(progress_title, view_count, _MINING_MARGIN)
    no_labels = np.zeros((0, len(dataset.shape.point_names)), complex)
    background_indices = dataset.rng.permutation(len(backgrounds))[:_MAX_MINING_VIEWS]
    for index in track_progress(background_indices, f"{progress_title} in backgrounds"):
        image = read_image(backgrounds[index])
        if dataset.rng.random() < _DEFOCUS_PROBABILITY:
            image = apply_defocus(image, dataset.rng)
        yield TrainingView(dataset.shape.build_pyramid(image), no_labels, 1, -1, no_labels)


def _sample_positives(
    view: TrainingView, saliency: SaliencyMaps, position: complex, count: int, rng: np.random.Generator
) -> PositiveSamples:
    """Return `count` samples around the label at `position`."""
    stages = [
        sample_jittered_poses(position, view.scale_rotation, jitter, count, rng) for jitter in _REGRESSION_JITTERS
    ]
    poses, _ = sample_jittered_poses(position, view.scale_rotation, _CLASSIFIER_JITTER, count, rng)
    return PositiveSamples(
        view.pyramid.sample_patches(poses),
        _sample_gamma_signatures(saliency, poses),
        np.full(count, view.person_index),
        np.stack([view.pyramid.sample_patches(stage_poses) for stage_poses, _ in stages], axis=1),
        np.stack([updates for _, updates in stages], axis=1),
    )


def _sample_negatives(
    view: TrainingView, saliency: SaliencyMaps, count: int, rng: np.random.Generator
) -> NegativeSamples:
    """Return `count` samples with a uniform position and roll, and a log-uniform size near the target's."""
    pyramid = view.pyramid
    height, width = pyramid.levels[0].shape
    positions = pyramid.origin + rng.random((count, 2)) @ [width, 1j * height] * pyramid.step_px
    log_transforms = rng.uniform(-1, 0.5, count) + 2j * np.pi * rng.random(count)
    poses = make_poses(positions, view.scale_rotation * np.exp(log_transforms))
    return NegativeSamples(pyramid.sample_patches(poses), _sample_gamma_signatures(saliency, poses))


def _sample_gamma_signatures(saliency: SaliencyMaps, poses: Poses) -> FloatArray:
    """Return the normalised γ-signature at the position and size of each of `poses`."""
    signatures = saliency.sample_signatures(poses[:, 0])
    return normalise_signatures(saliency.extract_gamma_signatures(signatures, np.abs(poses[:, 1])))
