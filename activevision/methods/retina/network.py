"""The forward pass of one stage: patches around a fixation, their Gabor jets, and the quantised readout."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from activevision.methods.retina.architecture import BLOCK_WIDTH, MAX_ACTIVATIONS, MAX_INPUT_MAGNITUDE, Retina
from activevision.methods.retina.layout import COARSE, MAP_SIDE, PATCH_SIDE, VERIFIER
from activevision.values import Float32Array
from activevision.vision.jets import FEATURES_PER_JET, FILTER_RADIUS, JET_SIZE, compute_jets, normalise_jets
from activevision.vision.jit import kernel, no_alloc_kernel
from activevision.vision.pyramid import LANE_COUNT, Fixation, Pyramid, sample_patch
from activevision.vision.simd import (
    accumulate_pair_products,
    load,
    make_accumulator,
    maximum,
    multiply,
    multiply_add,
    reduce_maximum,
    splat,
    store,
    to_float32,
)

_MAP_POINTS = MAP_SIDE * MAP_SIDE
_MAX_PATCH_SIDE = 2 * MAP_SIDE + 2 * FILTER_RADIUS + LANE_COUNT


class Workspace(NamedTuple):
    """Scratch memory. Each call from Python allocates its own, so that threads can share a Retina."""

    patch: Float32Array
    offsets: NDArray[np.int64]  # of the grid's points in `patch`
    jets: Float32Array
    features: Float32Array
    quantised_inputs: NDArray[np.int16]
    input_pairs: NDArray[np.int32]  # the same memory as `quantised_inputs`
    outputs: Float32Array  # of the last layer that ran


@kernel
def allocate_workspace() -> Workspace:
    """Return scratch memory that is large enough for one fixation of any stage of a validated model."""
    return allocate_map_workspace(_MAX_PATCH_SIDE * _MAX_PATCH_SIDE, _MAP_POINTS, MAX_ACTIVATIONS)


@kernel
def allocate_map_workspace(sample_count: int, jet_count: int, activation_count: int) -> Workspace:
    """Return scratch memory for a patch, its jets, and the inputs or outputs of any one layer."""
    quantised_inputs = np.empty(activation_count, np.int16)
    return Workspace(
        np.empty(sample_count, np.float32),
        np.empty(jet_count, np.int64),
        np.empty(jet_count * JET_SIZE, np.float32),
        np.empty(activation_count, np.float32),
        quantised_inputs,
        quantised_inputs.view(np.int32),
        np.empty(activation_count, np.float32),
    )


@no_alloc_kernel
def evaluate_stage(
    retina: Retina, pyramid: Pyramid, stage: int, fixation: Fixation, mirror: float, workspace: Workspace
) -> None:
    """Fill `workspace.outputs` for one fixation. `mirror` is 1, or -1 to evaluate the mirror image."""
    extract_features(retina, pyramid, stage, fixation, mirror, workspace)
    side = MAP_SIDE if stage == VERIFIER else 1
    run_readout(retina, stage, side, side, workspace)


@no_alloc_kernel
def extract_features(
    retina: Retina, pyramid: Pyramid, stage: int, fixation: Fixation, mirror: float, workspace: Workspace
) -> None:
    """Fill `workspace.features`: (patch, grid point, feature), or (row, column, patch, feature) for the verifier."""
    x, y, scale, roll_rad = fixation
    for index, step in enumerate(retina.patch_steps[stage]):
        if step == 0:
            break
        if stage == VERIFIER:  # the second patch's step is twice the first's, so the two maps coincide
            columns, rows = set_map_offsets(MAP_SIDE, MAP_SIDE, 2 - index, workspace.offsets)
            point_count, start, stride = _MAP_POINTS, index * FEATURES_PER_JET, 2 * FEATURES_PER_JET
        else:
            grid, columns, rows = retina.grids[stage - COARSE], PATCH_SIDE, PATCH_SIDE
            point_count, start, stride = len(grid), index * len(grid) * FEATURES_PER_JET, FEATURES_PER_JET
            for point in range(point_count):
                workspace.offsets[point] = grid[point, 1] * columns + grid[point, 0]
        sample_patch(pyramid, (x, y, scale * step, roll_rad), mirror, columns, rows, workspace.patch)
        centre = rows // 2 * columns + columns // 2
        compute_jets(workspace.patch, columns, centre, workspace.offsets[:point_count], workspace.jets)
        normalise_jets(workspace.jets, point_count, workspace.features[start:], stride)


@no_alloc_kernel
def set_map_offsets(rows: int, columns: int, spacing: int, offsets: NDArray[np.int64]) -> tuple[int, int]:
    """Write the offsets from a patch's centre of jets `spacing` samples apart. Returns the patch's columns and rows."""
    patch_columns, patch_rows = compute_patch_size(rows, columns, spacing)
    corner = (rows - 1) * spacing // 2 * patch_columns + (columns - 1) * spacing // 2
    for row in range(rows):
        for column in range(columns):
            offsets[row * columns + column] = spacing * (row * patch_columns + column) - corner
    return patch_columns, patch_rows


@no_alloc_kernel
def compute_patch_size(rows: int, columns: int, spacing: int) -> tuple[int, int]:
    """Return the columns and rows of the patch under a map of jets that are `spacing` samples apart."""
    margin = 2 * FILTER_RADIUS + 1
    return ((spacing * (columns - 1) + margin) // LANE_COUNT + 1) * LANE_COUNT, spacing * (rows - 1) + margin


@no_alloc_kernel
def run_readout(retina: Retina, stage: int, rows: int, columns: int, workspace: Workspace) -> None:
    """Compute `workspace.outputs` from the (rows, columns, channels) `workspace.features`.

    A ReLU follows every layer but the last.
    """
    layers, inputs, max_input = retina.layers[stage], workspace.features, 1.0
    for index in range(len(layers) - 1):
        layer, is_last = layers[index], layers[index + 1]["width"] == 0
        input_unit = np.float32(max(max_input, 1e-6) / MAX_INPUT_MAGNITUDE)
        for element in range(rows * columns * layer["channels"]):
            workspace.quantised_inputs[element] = np.int32(inputs[element] / input_unit)
        rows = (rows - layer["kernel_side"]) // layer["stride"] + 1
        max_input = _run_layer(retina, layer, rows, columns, input_unit, -math.inf if is_last else 0.0, workspace)
        if is_last:
            break
        inputs, columns = workspace.outputs, (columns - layer["kernel_side"]) // layer["stride"] + 1


@no_alloc_kernel
def _run_layer(
    retina: Retina,
    layer: np.void,
    output_rows: int,
    input_columns: int,
    input_unit: np.float32,
    min_output: float,
    workspace: Workspace,
) -> float:
    """Convolve `workspace.input_pairs` into `workspace.outputs` in integers, and return the largest output."""
    width, kernel_side, stride = layer["width"], layer["kernel_side"], layer["stride"]
    weight_start, affine_start, point_pairs = layer["weight_start"], layer["affine_start"], layer["channels"] // 2
    max_outputs, output_index = splat(0.0, BLOCK_WIDTH), 0
    for row in range(output_rows):
        for left in range(0, input_columns - kernel_side + 1, stride):
            weight_index = weight_start
            for block in range(0, width, BLOCK_WIDTH):
                sums = make_accumulator(BLOCK_WIDTH)
                for kernel_row in range(kernel_side):
                    start = ((row * stride + kernel_row) * input_columns + left) * point_pairs
                    for offset in range(kernel_side * point_pairs):
                        pair = workspace.input_pairs[np.uint64(start + offset)]
                        sums = accumulate_pair_products(retina.weights, weight_index, pair, sums)
                        weight_index += 2 * BLOCK_WIDTH
                gains = multiply(load(retina.affine, affine_start + block, BLOCK_WIDTH), splat(input_unit, BLOCK_WIDTH))
                biases = load(retina.affine, affine_start + width + block, BLOCK_WIDTH)
                outputs = maximum(multiply_add(to_float32(sums), gains, biases), splat(min_output, BLOCK_WIDTH))
                store(workspace.outputs, output_index, outputs)
                max_outputs = maximum(outputs, max_outputs)
                output_index += BLOCK_WIDTH
    return float(reduce_maximum(max_outputs))
