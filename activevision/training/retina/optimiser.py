"""Gradient descent on one stage, with the Muon optimiser and replay of hard negatives."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.random import Generator
from numpy.typing import NDArray

from activevision.methods.retina.architecture import get_input_shape
from activevision.methods.retina.layout import (
    CLOSED,
    DX,
    DY,
    ERROR_UNIT,
    EYE,
    HEAD_OUTPUTS,
    LOG_ERROR,
    LOG_ZOOM,
    OPENNESS,
    PERIPHERY,
    ROLL_COUNT,
    ROTATION,
    SCORE,
)
from activevision.training.retina.mining import MIN_NEGATIVE_ROTATION_RAD
from activevision.training.retina.parameters import (
    FEATURE_GAIN,
    Layers,
    export_layers,
    get_feature_means,
    get_output_units,
)
from activevision.training.retina.positives import CAPTURE_RANGES, OUTPUT_COUNT
from activevision.training.retina.recipe import StageRecipe
from activevision.training.retina.samples import FEATURE_UNIT, Samples, concatenate_samples

_REPLAY_FRACTION = 0.1  # of a round's samples: its highest-scoring negatives are trained on again in the next round
_ERROR_SCALE_LOSS_WEIGHT, _CLOSED_LOSS_WEIGHT = 0.15, 3.0
_OUTLIER_PROBABILITY = 0.02
# The rolled heads have fewer positives than the upright one. These weights give all heads' scores a similar prior.
_POSITIVE_HEAD_WEIGHTS = np.array([1.0] + [1.1] * (ROLL_COUNT - 1), np.float32)
_NEGATIVE_HEAD_WEIGHTS = np.array([1.0] + [0.35] * (ROLL_COUNT - 1), np.float32)
_OPTIMISER = optax.chain(
    optax.clip_by_global_norm(2.0),
    optax.contrib.muon(1.0, ns_steps=4, beta=0.9, weight_decay=0.03, adam_b2=0.99, consistent_rms=0.25),
)


class StageTrainer:
    """The layers of one stage, with the state of their optimiser."""

    def __init__(self, stage: int, recipe: StageRecipe, layers: Layers) -> None:
        self._stage, self._recipe, self._layers = stage, recipe, layers
        side, channels = get_input_shape(recipe.layout)
        self.feature_count = side * side * channels
        self._optimiser_state = _OPTIMISER.init(layers)
        self._hard_negatives = Samples(
            np.empty((0, self.feature_count), np.int8), np.empty((0, OUTPUT_COUNT), np.float32)
        )

    def train_round(self, samples: Samples, progress: float, rng: Generator) -> float:
        """Make one pass over `samples`, and return the mean loss. `progress` runs from 0 to 1 over all rounds."""
        features, targets = concatenate_samples([samples, self._hard_negatives])
        # A short warm-up, then a linear decay.
        rate = self._recipe.learning_rate * min(0.2 + 40 * progress, 1.0, 1.1 * (1 - progress) + 0.005)
        batch_size = self._recipe.batch_size
        batches = np.resize(rng.permutation(len(targets)), (max(round(len(targets) / batch_size), 1), batch_size))
        results = []
        for batch in batches:
            self._layers, self._optimiser_state, *result = _train_step(
                self._stage, self._recipe, self._layers, self._optimiser_state, features[batch], targets[batch], rate
            )
            results.append(result)
        # `device_get` waits for the steps. If NumPy waited, it would report an interrupt as a ValueError.
        losses, batch_scores = (np.array(column) for column in zip(*jax.device_get(results), strict=True))
        scores = np.full(len(targets), -np.inf)
        scores[batches] = batch_scores
        negatives = np.flatnonzero(targets[:, SCORE] == 0)
        hardest = negatives[np.argsort(-scores[negatives])[: math.ceil(_REPLAY_FRACTION * len(samples.targets))]]
        self._hard_negatives = Samples(features[hardest], targets[hardest])
        return float(losses.mean())

    def export_arrays(self) -> dict[str, NDArray[np.generic]]:
        """Return the stage's arrays as a model stores them."""
        return export_layers(self._layers, self._stage, len(self._recipe.layout.outputs))

    def get_state(self) -> list[NDArray[Any]]:
        """Return everything that later rounds depend on, for `restore_state`."""
        return [np.array(leaf) for leaf in jax.tree.leaves((self._layers, self._optimiser_state, self._hard_negatives))]

    def restore_state(self, arrays: list[NDArray[Any]]) -> None:
        """Continue from the arrays of `get_state`."""
        structure = jax.tree.structure((self._layers, self._optimiser_state, self._hard_negatives))
        self._layers, self._optimiser_state, self._hard_negatives = jax.tree.unflatten(structure, arrays)


@partial(jax.jit, static_argnums=(0, 1), donate_argnums=(2, 3))
def _train_step(
    stage: int, recipe: StageRecipe, layers: Layers, state: Any, features: Any, targets: Any, rate: float
) -> tuple[Any, ...]:
    chunk_count = recipe.batch_size // recipe.chunk_size

    def accumulate_gradient(total: Layers, chunk: tuple[Any, Any]) -> tuple[Layers, Any]:
        result, gradient = jax.value_and_grad(_compute_loss, has_aux=True)(layers, stage, recipe, *chunk)
        return jax.tree.map(lambda subtotal, part: subtotal + part / chunk_count, total, gradient), result

    chunks = tuple(array.reshape(chunk_count, recipe.chunk_size, -1) for array in (features, targets))
    gradient, (losses, scores) = jax.lax.scan(accumulate_gradient, jax.tree.map(jnp.zeros_like, layers), chunks)
    updates, state = _OPTIMISER.update(gradient, state, layers)
    return (
        jax.tree.map(lambda value, update: value + rate * update, layers, updates),
        state,
        losses.mean(),
        scores.ravel(),
    )


def _run_forward(layers: Layers, recipe: StageRecipe, features: Any) -> Any:
    """Convolutions are matrix products over gathered windows (im2col), which XLA runs faster on a CPU."""
    side, channels = get_input_shape(recipe.layout)
    values = features.reshape(-1, side, side, channels) * np.float32(FEATURE_UNIT)
    values = (values - get_feature_means(channels)) * FEATURE_GAIN
    for index, (kernel_side, stride) in enumerate(recipe.layout.convolutions):
        weights, biases = layers[index]
        span = values.shape[1] - kernel_side + 1
        shifts = [(top, left) for top in range(kernel_side) for left in range(kernel_side)]
        windows = jnp.concatenate([values[:, y : y + span : stride, x : x + span : stride] for y, x in shifts], -1)
        values = (windows.reshape(-1, len(weights)) @ weights + biases).reshape(*windows.shape[:3], -1)
        values = jax.nn.relu(values) if index < len(layers) - 1 else values
    return values[:, 0, 0]


def _compute_loss(layers: Layers, stage: int, recipe: StageRecipe, features: Any, targets: Any) -> tuple[Any, Any]:
    outputs = _run_forward(layers, recipe, features)
    is_trained, targets = ~jnp.isnan(targets), jnp.nan_to_num(targets)
    if stage == PERIPHERY:
        return _compute_periphery_loss(recipe, outputs, targets)
    errors = jnp.where(is_trained, outputs - targets / get_output_units(stage), 0)
    saccade_error = _compute_saccade_error(errors)
    saccade_weight, *other_weights = recipe.loss_weights
    loss = optax.sigmoid_binary_cross_entropy(outputs[:, SCORE], targets[:, SCORE]) + saccade_weight * saccade_error
    if stage == EYE:
        # The negative log likelihood of the saccade's error under a two-dimensional Laplace distribution.
        log_scale = outputs[:, LOG_ERROR] + np.log(ERROR_UNIT / get_output_units(EYE)[DX])
        error_loss = jax.lax.stop_gradient(saccade_error) * jnp.exp(-log_scale) + 2 * log_scale
        closed_loss = optax.sigmoid_binary_cross_entropy(outputs[:, CLOSED], targets[:, CLOSED])
        loss += _ERROR_SCALE_LOSS_WEIGHT * error_loss * is_trained[:, DX] + abs(errors[:, OPENNESS])
        loss += _CLOSED_LOSS_WEIGHT * closed_loss * is_trained[:, CLOSED]
    else:
        loss += _compute_weighted_error(errors, other_weights)
    return loss.mean(), outputs[:, SCORE]


def _compute_periphery_loss(recipe: StageRecipe, outputs: Any, targets: Any) -> tuple[Any, Any]:
    """Each head has the targets of the upright head, with the rotation measured from its own roll."""
    outputs = outputs.reshape(len(outputs), ROLL_COUNT, len(HEAD_OUTPUTS))
    targets = jnp.repeat(targets[:, None, : len(HEAD_OUTPUTS)], ROLL_COUNT, axis=1)
    rotations = (targets[..., ROTATION] - np.arange(ROLL_COUNT) * math.tau / ROLL_COUNT + math.pi) % math.tau - math.pi
    is_face = targets[..., SCORE] == 1
    is_positive = is_face & (abs(rotations) <= math.radians(CAPTURE_RANGES[PERIPHERY].roll_deg))
    is_negative = ~is_face | (abs(rotations) > MIN_NEGATIVE_ROTATION_RAD)
    errors = outputs - targets.at[..., ROTATION].set(rotations) / get_output_units(PERIPHERY)[: len(HEAD_OUTPUTS)]
    saccade_weight, *other_weights = recipe.loss_weights
    saccade_loss = saccade_weight * _compute_saccade_error(errors)
    saccade_loss += _compute_weighted_error(errors, other_weights)
    # A face that augmentation has made unrecognisable is an outlier, so a positive's loss is bounded.
    positive_loss = -jnp.log(_OUTLIER_PROBABILITY + (1 - _OUTLIER_PROBABILITY) * jax.nn.sigmoid(outputs[..., SCORE]))
    loss = (positive_loss + saccade_loss * jax.lax.stop_gradient(jnp.exp(-positive_loss / 2))) * is_positive
    loss = loss @ _POSITIVE_HEAD_WEIGHTS + (jax.nn.softplus(outputs[..., SCORE]) * is_negative) @ _NEGATIVE_HEAD_WEIGHTS
    return loss.mean(), outputs[..., SCORE].max(axis=1)


def _compute_saccade_error(errors: Any) -> Any:
    """The length of the position's error. It is not squared, because labels have outliers and small errors matter."""
    return jnp.sqrt(errors[..., DX] ** 2 + errors[..., DY] ** 2 + 1e-3)


def _compute_weighted_error(errors: Any, weights: list[float]) -> Any:
    """The weighted L1 error of the outputs from LOG_ZOOM on."""
    return abs(errors[..., LOG_ZOOM : LOG_ZOOM + len(weights)]) @ np.array(weights, np.float32)
