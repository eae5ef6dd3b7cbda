"""Conversion between the float layers that are trained and the int8 layers that a model stores.

In training, features are standardised and outputs are in units of about their typical error. Both scalings are folded
into the stored weights.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from activevision.methods.retina.architecture import get_input_shape, get_layer_arrays, quantise_layer
from activevision.methods.retina.layout import COARSE, EYE, HEAD_OUTPUTS, PERIPHERY, ROLL_COUNT, read_layout
from activevision.methods.store import Model
from activevision.training.retina.positives import OUTPUT_COUNT
from activevision.training.retina.recipe import StageRecipe
from activevision.values import Float32Array
from activevision.vision.jets import FEATURES_PER_JET

Layers = list[tuple[Float32Array, Float32Array]]  # weights (fan-in, width) and biases (width,)
FEATURE_GAIN = 4.0
_MEAN_MAGNITUDE = 0.3


def get_feature_means(feature_count: int) -> Float32Array:
    """Return the approximate mean of each feature: 0 for real and imaginary parts, and positive for magnitudes."""
    return np.resize(np.repeat([0.0, 0.0, _MEAN_MAGNITUDE], FEATURES_PER_JET // 3), feature_count).astype(np.float32)


def get_output_units(stage: int) -> Float32Array:
    """Return the unit of each trained output."""
    if stage == PERIPHERY:
        return np.tile(get_output_units(COARSE)[: len(HEAD_OUTPUTS)], ROLL_COUNT)
    units = [1, 0.05, 0.05, 1, 0.2] + [1] * (OUTPUT_COUNT - 5) if stage == EYE else [1] + [0.2] * (OUTPUT_COUNT - 1)
    return np.array(units, np.float32)


def initialise_layers(recipe: StageRecipe, rng: Generator) -> Layers:
    """Return random layers, with LeCun normal weights."""
    layers, (_, channels) = [], get_input_shape(recipe.layout)
    widths = (*recipe.hidden_widths, max(OUTPUT_COUNT, len(recipe.layout.outputs)))
    for (kernel_side, _), width in zip(recipe.layout.convolutions, widths, strict=True):
        fan_in = kernel_side**2 * channels
        layers.append((rng.normal(0, fan_in**-0.5, (fan_in, width)).astype(np.float32), np.zeros(width, np.float32)))
        channels = width
    return layers


def import_layers(layers: Layers, stage: int, recipe: StageRecipe, model: Model) -> None:
    """Overwrite `layers` in place with a stage of `model` whose layers are at most as wide, if it has `recipe`'s shape.

    Extra units get zero outgoing weights, so that the stage computes the same function as in `model`.
    """
    layout = read_layout(model)
    if stage >= len(layout) or layout[stage].convolutions != recipe.layout.convolutions:
        return
    output_count = len(layout[stage].outputs)
    for index, (weights, biases) in enumerate(layers):
        quantised, (gains, stored_biases) = get_layer_arrays(model, stage, index)
        stored_weights = quantised * gains
        if index == 0:
            stored_biases = stored_biases + get_feature_means(len(stored_weights)) @ stored_weights
            stored_weights = stored_weights / FEATURE_GAIN
        if index == len(layers) - 1:
            units = get_output_units(stage)[:output_count]
            stored_weights, stored_biases = (
                stored_weights[:, :output_count] / units,
                stored_biases[:output_count] / units,
            )
            weights[:] = 0
        fan_in, width = stored_weights.shape
        weights[:, :width] = 0
        weights[:fan_in, :width], biases[:width] = stored_weights, stored_biases


def export_layers(layers: Layers, stage: int, output_count: int) -> dict[str, NDArray[np.generic]]:
    """Return the model's arrays for a stage, with only its first `output_count` outputs."""
    arrays: dict[str, NDArray[np.generic]] = {}
    for index, layer in enumerate(layers):
        weights, biases = map(np.asarray, layer)
        if index == 0:
            weights = weights * FEATURE_GAIN
            biases = biases - get_feature_means(len(weights)) @ weights
        if index == len(layers) - 1:
            units = get_output_units(stage)[:output_count]
            weights, biases = weights[:, :output_count] * units, biases[:output_count] * units
        arrays |= quantise_layer(stage, index, weights, biases)
    return arrays
