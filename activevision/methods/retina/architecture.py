"""A model's int8 layers, validated and packed for the kernels."""

from typing import NamedTuple

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from activevision.methods.retina.layout import (
    COARSE,
    EYE,
    EYE_OUTPUTS,
    FACE,
    FACE_OUTPUTS,
    HEAD_OUTPUTS,
    MAP_SIDE,
    MAX_PATCHES,
    PERIPHERY,
    PERIPHERY_STEP,
    ROLL_COUNT,
    STAGE_NAMES,
    VERIFIER,
    StageLayout,
    read_layout,
)
from activevision.methods.retina.migration import migrate_periphery
from activevision.methods.store import Model
from activevision.values import Float32Array, Float64Array
from activevision.vision.jets import FEATURES_PER_JET

BLOCK_WIDTH = 32  # the outputs that are accumulated at once; every layer's width is a multiple of it
MAX_LAYERS = 8
MAX_ACTIVATIONS = MAP_SIDE * MAP_SIDE * 2 * FEATURES_PER_JET  # of one layer: the size of the verifier's input
MAX_PERIPHERY_WIDTH = 96
_MAX_RECEPTIVE_SIDE = 13
MAX_INPUT_MAGNITUDE = 2**13  # of a layer's inputs after quantisation to int16
MAX_FAN_IN = 2**31 // (128 * MAX_INPUT_MAGNITUDE) - 1  # so that a sum of products fits in 32 bits

# A convolution without padding. A fully connected layer has a kernel side and a stride of 1.
LAYER_DTYPE = np.dtype(
    [(name, np.int64) for name in ("weight_start", "affine_start", "channels", "width", "kernel_side", "stride")]
)


class Retina(NamedTuple):
    """Everything that the kernels need of a model."""

    grids: NDArray[np.int64]  # (stage - COARSE, point, 2): x and y from a patch's centre, in samples
    patch_steps: Float64Array  # (stage, MAX_PATCHES), in scales; 0 for a patch or a stage that the model lacks
    layers: NDArray[np.void]  # (stage, MAX_LAYERS) of LAYER_DTYPE; a width of 0 follows the last layer
    weights: NDArray[np.int8]  # each layer as (width / BLOCK_WIDTH, fan-in / 2, BLOCK_WIDTH, 2)
    affine: Float32Array  # each layer's dequantisation gains, then its biases
    has_pose: bool
    yaw_gain: float
    head_count: int  # of the periphery: ROLL_COUNT, or 1 if its lattices must be rotated to find rolled faces
    receptive_side: int  # of the periphery: the jets a side that one lattice point reads


RETINA_TYPE = types.NamedTuple(
    [
        types.int64[:, :, ::1],
        types.float64[:, ::1],
        numba.from_dtype(LAYER_DTYPE)[:, ::1],
        types.int8[::1],
        types.float32[::1],
        types.boolean,
        types.float64,
        types.int64,
        types.int64,
    ],
    Retina,
)


def get_input_shape(stage_layout: StageLayout) -> tuple[int, int]:
    """Return the side and the channel count of a stage's input. The side is 1 for a stage with a grid."""
    channels = len(stage_layout.patch_steps) * FEATURES_PER_JET
    if stage_layout.grid_points:
        return 1, channels * len(stage_layout.grid_points)
    side = 1
    for kernel_side, stride in reversed(stage_layout.convolutions):
        side = (side - 1) * stride + kernel_side
    return side, channels


def quantise_layer(
    stage: int, index: int, weights: Float32Array, biases: Float32Array
) -> dict[str, NDArray[np.generic]]:
    """Return the arrays that store a layer: (fan-in, width) int8 weights, and a gain and a bias for each output."""
    padding = -len(biases) % BLOCK_WIDTH
    weights, biases = np.pad(weights, ((0, 0), (0, padding))), np.pad(biases, (0, padding))
    gains = np.maximum(np.abs(weights).max(axis=0), 1e-12) / 127
    return {
        f"{STAGE_NAMES[stage]}_{index}_weights": np.rint(weights / gains).astype(np.int8),
        f"{STAGE_NAMES[stage]}_{index}_affine": np.stack([gains, biases]).astype(np.float32),
    }


def get_layer_arrays(model: Model, stage: int, index: int) -> tuple[NDArray[np.int8], Float32Array]:
    """Return the two arrays that `quantise_layer` stored."""
    return model.arrays[f"{STAGE_NAMES[stage]}_{index}_weights"], model.arrays[f"{STAGE_NAMES[stage]}_{index}_affine"]


def pack_model(model: Model) -> Retina:
    """Pack `model` for the kernels. They check no bounds, so an inconsistent shape raises ValueError here."""
    model = migrate_periphery(model)
    layout = read_layout(model)
    _validate_layout(layout)
    patch_steps = np.zeros((len(STAGE_NAMES), MAX_PATCHES))
    layers = np.zeros((len(STAGE_NAMES), MAX_LAYERS), LAYER_DTYPE)
    packed_weights: list[NDArray[np.int8]] = []
    packed_affine: list[Float32Array] = []
    for stage, stage_layout in enumerate(layout):
        patch_steps[stage, : len(stage_layout.patch_steps)] = stage_layout.patch_steps
        side, channels = get_input_shape(stage_layout)
        for index, (kernel_side, stride) in enumerate(stage_layout.convolutions):
            weights, affine = get_layer_arrays(model, stage, index)
            fan_in, width = kernel_side**2 * channels, weights.shape[-1]
            output_side = (side - kernel_side) // max(stride, 1) + 1
            if not (
                (weights.shape, affine.shape) == ((fan_in, width), (2, width))
                and min(kernel_side, stride, output_side, width) > 0
                and width % BLOCK_WIDTH == 0
                and fan_in <= MAX_FAN_IN
                and output_side**2 * width <= MAX_ACTIVATIONS
                and (stage != PERIPHERY or width <= MAX_PERIPHERY_WIDTH)
            ):
                raise ValueError(f"layer {index} of the {STAGE_NAMES[stage]} stage has the wrong shape")
            starts = sum(map(len, packed_weights)), sum(map(len, packed_affine))
            layers[stage, index] = (*starts, channels, width, kernel_side, stride)
            blocks = weights.reshape(fan_in // 2, 2, -1, BLOCK_WIDTH).transpose(2, 0, 3, 1)
            packed_weights.append(blocks.astype(np.int8).ravel())
            packed_affine.append(affine.astype(np.float32).ravel())
            side, channels = output_side, width
    grids = np.array([stage_layout.grid_points for stage_layout in layout[COARSE:VERIFIER]], np.int64)
    has_pose, yaw_gain = "direction_z" in layout[FACE].outputs, float(model.settings.get("yaw_gain", 1.0))
    head_count, (receptive_side, _) = len(layout[PERIPHERY].outputs) // len(HEAD_OUTPUTS), get_input_shape(layout[0])
    weights, affine = np.concatenate(packed_weights), np.concatenate(packed_affine)
    return Retina(grids, patch_steps, layers, weights, affine, has_pose, yaw_gain, head_count, receptive_side)


def _validate_layout(layout: list[StageLayout]) -> None:
    if len(layout) not in (VERIFIER, VERIFIER + 1):
        raise ValueError(f"it has {len(layout)} stages")
    for stage, stage_layout in enumerate(layout):
        if not (0 < len(stage_layout.convolutions) < MAX_LAYERS and _is_stage_supported(stage, stage_layout)):
            raise ValueError(f"the layout of the {STAGE_NAMES[stage]} stage is not supported")


def _is_stage_supported(stage: int, layout: StageLayout) -> bool:
    side, _ = get_input_shape(layout)
    if stage == PERIPHERY:  # the first stride sets the spacing of the jets, and the map is centred on a jet
        first_stride, *other_strides = (stride for _, stride in layout.convolutions)
        return (
            layout.outputs in (HEAD_OUTPUTS, HEAD_OUTPUTS * ROLL_COUNT)
            and layout.patch_steps == (PERIPHERY_STEP,)
            and first_stride in (2, 3)
            and set(other_strides) <= {1}
            and side in range(3, _MAX_RECEPTIVE_SIDE + 1, 2)
        )
    if layout.outputs != (EYE_OUTPUTS if stage == EYE else FACE_OUTPUTS)[: len(layout.outputs)]:
        return False
    return (side, len(layout.patch_steps)) == (MAP_SIDE, 2) if stage == VERIFIER else bool(layout.grid_points)
