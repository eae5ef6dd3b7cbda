"""Training of a `template` model from labelled images, with hard-negative mining for the verifier."""

from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from activevision.errors import InputError
from activevision.methods.store import Model
from activevision.methods.template.features import PyramidCache
from activevision.methods.template.filter_bank import compute_envelope_gains, index_to_eye_distance_px, index_to_scale
from activevision.methods.template.lattice import (
    LATTICE_STEP_PX,
    SCALE_INDEX_STEP,
    Proposal,
    list_scale_indices,
    list_tiles,
    scan_tile,
)
from activevision.methods.template.model import (
    Distance,
    Metric,
    Template,
    TemplateSettings,
    compress_magnitudes,
    compute_aim,
    pack_template,
)
from activevision.methods.template.search import Matcher
from activevision.training.dataset import check_example_counts, check_image_contrast
from activevision.training.labels import Example
from activevision.training.progress import track_progress
from activevision.training.template.images import (
    TrainingImage,
    assign_scale_indices,
    load_backgrounds,
    load_training_images,
    subsample_items,
)
from activevision.training.template.metric_learning import (
    PointMetric,
    compute_balanced_gains,
    fit_discriminative_metric,
    fit_paper_metric,
    normalise_features,
    stack_metrics,
)
from activevision.training.template.samples import (
    PART_OFFSETS_PX,
    SEARCH_SET,
    VERIFIER_SET,
    augment_background,
    extract_augmented_samples,
    extract_samples,
    sample_negative_positions,
)
from activevision.values import Float32Array, Float64Array, Image

Gain = Literal["printed", "unit-area", "balanced"]

AS_WRITTEN: dict[str, Any] = {"distance": "mahalanobis", "gain": "printed"}  # the `fit` options of the paper's model
MIN_EXAMPLES = 3
_MAX_IMAGE_COUNT = 600  # per point, and of backgrounds; more do not improve a mean and a diagonal covariance
_AUGMENTED_POSITIVE_COUNT, _RANDOM_NEGATIVE_COUNT = 700, 10_000  # per point
_MINING_ROUND_COUNT, _MIN_MINING_IMAGE_COUNT, _HARD_NEGATIVES_PER_IMAGE = 3, 30, 16
_MINING_TILE_POINTS = 32  # lattice points per side


def fit(
    examples: Sequence[Example],
    *,
    seed: int = 0,
    distance: Distance = "learned",
    gain: Gain = "balanced",
    size_px: float | None = None,
    backgrounds: Sequence[Path] = (),
) -> Model:
    """Train a model of every point that `examples` label. `backgrounds` are images that contain none of the points.

    The filters are scaled for an eye distance of `size_px`. If it is None, each example's labelled eye distance is
    used or, without labelled eyes, the scale that best discriminates the first point.
    """
    names = check_example_counts(examples, MIN_EXAMPLES)
    rng = np.random.default_rng(seed)
    examples = [example for example in examples if example.points]
    scale_indices, common_scale_index = assign_scale_indices(examples, names[0], size_px, rng)
    check_image_contrast(examples, names, [index_to_eye_distance_px(index) for index in scale_indices])
    shape = _compute_mean_shape(examples, names, scale_indices)
    order = rng.permutation(len(examples))
    selected = {i for name in names for i in islice((i for i in order if name in examples[i].points), _MAX_IMAGE_COUNT)}
    images = load_training_images([(examples[i], scale_indices[i]) for i in sorted(selected)], examples)
    images_by_name = {name: [image for image in images if name in image.points] for name in names}

    positives = {name: _extract_positives(name, images_by_name[name], distance == "learned", rng) for name in names}
    if gain == "balanced":
        gains = compute_balanced_gains(np.concatenate([positives[name][SEARCH_SET] for name in names]))
    else:
        gains = compute_envelope_gains(gain)
    if distance == "learned":
        background_images = load_backgrounds(subsample_items(backgrounds, _MAX_IMAGE_COUNT, rng), scale_indices, rng)
        metric_pairs = [
            _train_point(name, positives[name], images_by_name[name], background_images, gains, rng) for name in names
        ]
        search, verifier = _stack_metric_pairs(metric_pairs, gains)
    else:
        features = [normalise_features(positives[name][SEARCH_SET, :, :1], gains) for name in names]
        point_metrics = [fit_paper_metric(rows, distance == "mahalanobis") for rows in features]
        search = verifier = stack_metrics(PART_OFFSETS_PX[:1], gains, point_metrics)
    return pack_template(Template(names, TemplateSettings(distance, common_scale_index), shape, search, verifier))


def _compute_mean_shape(
    examples: Sequence[Example], names: tuple[str, ...], scale_indices: Sequence[int]
) -> Float32Array:
    """Return the mean (points, 2) offsets from the aim point at scale 1, over the fully labelled examples."""
    shapes = [
        np.array([example.points[name] for name in names]) / index_to_scale(scale_index)
        for example, scale_index in zip(examples, scale_indices, strict=True)
        if len(example.points) == len(names)
    ]
    if not shapes:
        raise InputError(
            f"No row labels all of {', '.join(names)}, so their relative positions are unknown. "
            "Label them in one row, or train each separately with --points."
        )
    return np.mean([points - compute_aim(names, points) for points in shapes], axis=0).astype(np.float32)


def _extract_positives(
    name: str, images: Sequence[TrainingImage], augment: bool, rng: np.random.Generator
) -> Float32Array:
    """Return (2 sets, n, parts, 48) samples of point `name`. Both sets start with the unaugmented samples."""
    originals, augmented = [], []
    count_per_image = max(4, _AUGMENTED_POSITIVE_COUNT // len(images))
    for image, scale_index, points, _ in track_progress(images, f"Sampling positives of {name}"):
        originals.append(extract_samples(image, points[name][None], scale_index))
        if augment:
            augmented.append(extract_augmented_samples(image, points[name], scale_index, count_per_image, rng))
    return np.concatenate([np.stack([np.concatenate(originals)] * 2), *augmented], axis=1)


def _train_point(
    name: str,
    positives: Float32Array,
    images: list[TrainingImage],
    backgrounds: list[TrainingImage],
    gains: Float32Array,
    rng: np.random.Generator,
) -> tuple[PointMetric, PointMetric]:
    """Return the search metric, trained on random negatives, and the verifier, trained on hard negatives too."""
    negatives = []
    count_per_image = _RANDOM_NEGATIVE_COUNT // len(images)
    for image, scale_index, _, all_labels in track_progress(images, f"Sampling negatives of {name}"):
        positions = sample_negative_positions(image, all_labels[name], scale_index, count_per_image, rng)
        positions = positions[_is_negative(positions, all_labels[name], scale_index)]
        negatives.append(extract_samples(image, positions, scale_index))

    def fit_metric(sample_set: int) -> PointMetric:
        part_count = 1 if sample_set == SEARCH_SET else len(PART_OFFSETS_PX)
        part_gains, classes = compress_magnitudes(gains, part_count), (positives[sample_set], np.concatenate(negatives))
        return fit_discriminative_metric(*(normalise_features(rows[:, :part_count], part_gains) for rows in classes))

    search, verifier = fit_metric(SEARCH_SET), fit_metric(VERIFIER_SET)
    pool = images + backgrounds
    mining_images = list(islice(cycle(pool), max(len(pool), _MIN_MINING_IMAGE_COUNT)))
    for _ in range(_MINING_ROUND_COUNT):
        metrics = _stack_metric_pairs([(search, verifier)], gains)
        template = Template((name,), TemplateSettings("learned", 0), np.zeros((1, 2), np.float32), *metrics)
        matcher = Matcher(template, "log-polar")
        for image, scale_index, _, all_labels in track_progress(mining_images, f"Mining hard negatives of {name}"):
            labels = all_labels.get(name, np.empty((0, 2)))
            if rng.random() < 0.5:
                image, matrix = augment_background(image, rng)
                labels = labels @ matrix[:, :2].T + matrix[:, 2]
            negatives += _mine_hard_negatives(matcher, image, labels, scale_index, rng)
        verifier = fit_metric(VERIFIER_SET)
    return search, verifier


def _stack_metric_pairs(pairs: Sequence[tuple[PointMetric, PointMetric]], gains: Float32Array) -> tuple[Metric, Metric]:
    """Combine each point's (search, verifier) pair into the template's two metrics."""
    search_metrics, verifier_metrics = zip(*pairs, strict=True)
    return (
        stack_metrics(PART_OFFSETS_PX[:1], gains, search_metrics),
        stack_metrics(PART_OFFSETS_PX, compress_magnitudes(gains, len(PART_OFFSETS_PX)), verifier_metrics),
    )


def _mine_hard_negatives(
    matcher: Matcher, image: Image, labels: Float64Array, scale_index: int, rng: np.random.Generator
) -> list[Float32Array]:
    """Return samples of the highest-scoring false positives in one random lattice tile per scale."""
    pyramids = PyramidCache(image)
    proposals: list[Proposal] = []
    for tile_scale_index in list_scale_indices(scale_index, *image.shape):
        tiles = list_tiles(range(tile_scale_index, tile_scale_index + 1), *image.shape, _MINING_TILE_POINTS)
        proposals += scan_tile(matcher.template, pyramids, tiles[rng.integers(len(tiles))], _HARD_NEGATIVES_PER_IMAGE)
    proposals.sort(key=lambda proposal: -proposal.log_odds)
    samples = []
    for _, hypothesis in proposals[:_HARD_NEGATIVES_PER_IMAGE]:
        match = matcher.refine_hypothesis(pyramids, hypothesis, max_iterations=1)
        # A true peak is wider than a lattice step and shifts with scale, so the exclusion radius is enlarged.
        if _is_negative(match.points, labels, SCALE_INDEX_STEP + max(scale_index, match.scale_index))[0]:
            samples.append(extract_samples(image, match.points, match.scale_index))
    return samples


def _is_negative(positions: Float64Array, labels: Float64Array, scale_index: int) -> NDArray[np.bool_]:
    """Return whether each of `positions` is more than one lattice step at `scale_index` from all `labels`."""
    step_px = LATTICE_STEP_PX * index_to_scale(scale_index)
    return np.asarray((np.linalg.norm(positions[:, None] - labels, axis=2) > step_px).all(axis=1))
