"""Training of the default `signature` variant: an initial fit, hard-negative mining, and threshold calibration.

A detector's parameters are a dictionary of the arrays that `methods.signature.model` tabulates.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import chdtri

from activevision.methods.signature.constellation import ConstellationDetector, confidence_to_score
from activevision.methods.signature.filters import (
    compute_feature_taps,
    compute_information_diagrams,
    select_diverse_filters,
)
from activevision.methods.signature.pyramid import FloatArray
from activevision.methods.signature.robust import REGRESSION_STAGE_COUNT, RobustDetector, compute_unit_features
from activevision.methods.signature.size_hypotheses import find_size_hypotheses
from activevision.methods.signature.stages import detect_keypoints
from activevision.training.signature.augmentation import AugmentedDataset
from activevision.training.signature.estimators import (
    GaussianModel,
    fit_chi_square_threshold,
    fit_gaussian,
    fit_logistic_regression,
    fit_mahalanobis_form,
    fit_pose_regressor,
)
from activevision.training.signature.published import CHI_SQUARE_CONFIDENCE
from activevision.training.signature.samples import (
    NegativeSamples,
    PositiveSamples,
    collect_samples,
    iterate_mining_views,
    mine_hard_negatives,
)

DetectorArrays = dict[str, FloatArray]

_ORIENTATION_COUNT = 8
_MINING_ROUND_COUNT = 2  # each refit exposes new false positives
_GAMMA_PASS_FRACTION = 0.2  # of the keypoints, as in the paper's Table 1
_MAX_GAMMA_CALIBRATION_IMAGES = 16
_FOLD_COUNT = 3
_HELD_OUT_RECALL = 0.9  # of jittered positives; refined poses score higher than these
_MAX_LOG_ODDS_THRESHOLD = 2.0  # near-duplicate examples would otherwise give a threshold that no new image reaches
_FALSE_POSITIVE_QUANTILE = 0.98  # a false target in 1 image of 50
_CHI_SQUARE_THRESHOLD, _BIAS = range(2)  # indices in the `limits` array


def train_robust_detectors(
    dataset: AugmentedDataset, backgrounds: Sequence[Path]
) -> tuple[list[DetectorArrays], float]:
    """Return the arrays of a `RobustDetector` for each point, and the score threshold of a whole target."""
    has_several_points = len(dataset.shape.point_names) > 1
    held_out_backgrounds = backgrounds[1::3] if has_several_points else []
    mining_backgrounds = sorted(set(backgrounds) - set(held_out_backgrounds))
    positives, random_negatives = collect_samples(dataset)
    detectors = [_fit_initial_detector(samples, random_negatives) for samples in positives]
    _calibrate_gamma_filters(dataset, detectors)
    negatives = [random_negatives.patches[::2]] * len(detectors)
    for _ in range(_MINING_ROUND_COUNT):
        mined = mine_hard_negatives(dataset, mining_backgrounds, [RobustDetector(arrays) for arrays in detectors])
        negatives = [np.concatenate([previous, *batches]) for previous, batches in zip(negatives, mined, strict=True)]
        for arrays, samples, negative_patches in zip(detectors, positives, negatives, strict=True):
            _update_classifier(arrays, samples.patches, negative_patches)
    for arrays, samples, negative_patches in zip(detectors, positives, negatives, strict=True):
        _calibrate_classifier(arrays, samples, random_negatives.patches, negative_patches)
    threshold = _calibrate_target_threshold(dataset, held_out_backgrounds, detectors) if has_several_points else 0.0
    return detectors, threshold


def _fit_initial_detector(positives: PositiveSamples, negatives: NegativeSamples) -> DetectorArrays:
    """Fit every array against random negatives only, with the χ² test disabled."""
    filters = select_diverse_filters(compute_information_diagrams(positives.patches[::10], _ORIENTATION_COUNT))
    gaussian = fit_gaussian(compute_feature_taps(filters), positives.patches, negatives.patches)
    regressors = []
    for stage in range(REGRESSION_STAGE_COUNT):
        features = compute_unit_features(positives.regression_patches[:, stage], gaussian.projection)
        regressors.append(fit_pose_regressor(features, positives.pose_updates[:, stage]))
    arrays = {
        "filters": filters.astype(np.float32),
        "signature": positives.gamma_signatures.mean(axis=0),
        "form": fit_mahalanobis_form(negatives.gamma_signatures) - fit_mahalanobis_form(positives.gamma_signatures),
        "basis": gaussian.basis,
        "gaussian": np.array([gaussian.mean, gaussian.precision, *np.zeros((2, len(gaussian.mean)))], np.float32),
        "steps": np.array(regressors, np.float32),
        "limits": np.array([np.inf, 0]),
    }
    _update_classifier(arrays, positives.patches[::2], negatives.patches[::2])
    return arrays


def _calibrate_gamma_filters(dataset: AugmentedDataset, detectors: list[DetectorArrays]) -> None:
    """Shift the constant term of each `form` so that _GAMMA_PASS_FRACTION of the training keypoints score ≥ 0."""
    score_batches: list[list[FloatArray]] = [[] for _ in detectors]
    for view in dataset.iterate_originals("Calibrating the γ filter", _MAX_GAMMA_CALIBRATION_IMAGES):
        keypoints = detect_keypoints(view.pyramid)
        for batches, arrays in zip(score_batches, detectors, strict=True):
            candidates = find_size_hypotheses(keypoints, arrays["form"], -np.inf)
            max_scores = np.full(len(keypoints.positions), -1e3, np.float32)  # finite, so quantiles can interpolate
            np.maximum.at(max_scores, candidates.keypoint_indices, candidates.scores)
            batches.append(max_scores)
    for batches, arrays in zip(score_batches, detectors, strict=True):
        scores = np.concatenate(batches)
        arrays["form"][-1, -1] -= np.quantile(scores, 1 - _GAMMA_PASS_FRACTION) if len(scores) else 0


def _update_classifier(arrays: DetectorArrays, positive_patches: FloatArray, negative_patches: FloatArray) -> None:
    """Refit the log-odds weights and bias in `arrays`."""
    projection = arrays["basis"].astype(np.float32) @ compute_feature_taps(arrays["filters"])
    gaussian = GaussianModel(arrays["basis"], projection, *arrays["gaussian"][:2])
    weights = fit_logistic_regression(*map(gaussian.build_design_matrix, (positive_patches, negative_patches)))
    arrays["gaussian"][2:], arrays["limits"][_BIAS] = weights[:-1].reshape(2, -1), weights[-1]


def _calibrate_classifier(
    arrays: DetectorArrays, positives: PositiveSamples, random_negatives: FloatArray, all_negatives: FloatArray
) -> None:
    """Set the χ² threshold and adjust the bias in `arrays`, by cross-validation grouped by person."""
    taps = compute_feature_taps(arrays["filters"])
    groups = np.unique(positives.person_indices, return_inverse=True)[1]
    folds = (groups if groups.max() else np.arange(len(groups)) * _FOLD_COUNT // len(groups)) % _FOLD_COUNT
    log_odds, squared_distances = [], []
    for fold in np.unique(folds):
        held_out, training = positives.patches[folds == fold], positives.patches[folds != fold]
        gaussian = fit_gaussian(taps, training, random_negatives)
        weights = fit_logistic_regression(*map(gaussian.build_design_matrix, (training, all_negatives)))
        log_odds.append(gaussian.build_design_matrix(held_out) @ weights)
        squared_distances.append(gaussian.compute_squared_distances(held_out))
    nominal_threshold = chdtri(len(gaussian.mean), 1 - CHI_SQUARE_CONFIDENCE)
    fitted_threshold = fit_chi_square_threshold(np.concatenate(squared_distances), CHI_SQUARE_CONFIDENCE)
    arrays["limits"][_CHI_SQUARE_THRESHOLD] = max(nominal_threshold, fitted_threshold)
    arrays["limits"][_BIAS] -= min(np.quantile(np.concatenate(log_odds), 1 - _HELD_OUT_RECALL), _MAX_LOG_ODDS_THRESHOLD)


def _calibrate_target_threshold(
    dataset: AugmentedDataset, backgrounds: Sequence[Path], detectors: list[DetectorArrays]
) -> float:
    """Return _FALSE_POSITIVE_QUANTILE of each image's best false score, capped at the median true score."""
    detector = ConstellationDetector(dataset.shape, [RobustDetector(arrays) for arrays in detectors])
    true_scores, max_false_scores = [], []
    for view in iterate_mining_views("Calibrating the threshold", dataset, backgrounds):
        labels, max_false_score = view.all_positions[np.isfinite(view.all_positions)], 0.0
        for target in detector.detect_targets(view.pyramid, (sys.maxsize, sys.maxsize)):
            score = confidence_to_score(target.confidence)
            if (np.abs(labels - complex(*target.aim)) < abs(view.scale_rotation)).any():
                true_scores.append(score)
            else:
                max_false_score = max(max_false_score, score)
        max_false_scores.append(max_false_score)
    return float(min(np.quantile(max_false_scores, _FALSE_POSITIVE_QUANTILE), np.median(true_scores or [0.0])))
