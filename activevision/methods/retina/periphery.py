"""The periphery: a convolution over Gabor jets that scores each point of a lattice, to choose where the fovea goes."""

import math

from activevision.methods.retina.architecture import MAX_PERIPHERY_WIDTH, Retina
from activevision.methods.retina.fixation import apply_saccade, read_fixation, shift_fixation, write_fixation
from activevision.methods.retina.layout import HEAD_OUTPUTS, LATTICE_PITCH, PERIPHERY, PERIPHERY_STEP, ROLL_COUNT, SCORE
from activevision.methods.retina.network import (
    Workspace,
    allocate_map_workspace,
    compute_patch_size,
    run_readout,
    set_map_offsets,
)
from activevision.values import Float64Array
from activevision.vision.jets import FEATURES_PER_JET, compute_jets, normalise_jet_map
from activevision.vision.jit import kernel
from activevision.vision.pyramid import Fixation, Pyramid, sample_patch

PITCH = LATTICE_PITCH * PERIPHERY_STEP  # between a lattice's points, in scales
# The columns of a proposal: its score, then the lattice's point and the end of the saccade from it, as fixations.
PROPOSAL_SCORE, _POINT_COLUMN, SACCADE_END_COLUMN, PROPOSAL_SIZE = 0, 1, 5, 9
LATTICE_POINT, SACCADE_END = slice(_POINT_COLUMN, SACCADE_END_COLUMN), slice(SACCADE_END_COLUMN, PROPOSAL_SIZE)
ROWS, COLUMNS, HEAD_COUNT = range(4, 7)  # the columns of a tile, after the fixation at its centre
_HEAD_SIZE = len(HEAD_OUTPUTS)


@kernel
def scan_tile(retina: Retina, pyramid: Pyramid, tile: Float64Array, min_score: float, proposals: Float64Array) -> int:
    """Write the proposals of at least `min_score` from the points of `tile` to `proposals`, and return their count.

    Each point has one proposal for each of the tile's heads, whose rolls are 1 / ROLL_COUNT turns apart.
    """
    centre, rows, columns, head_count = read_fixation(tile), int(tile[ROWS]), int(tile[COLUMNS]), int(tile[HEAD_COUNT])
    workspace, jet_rows, jet_columns = extract_tile_features(retina, pyramid, centre, 1.0, rows, columns)
    run_readout(retina, PERIPHERY, jet_rows, jet_columns, workspace)
    width = 0
    for layer in retina.layers[PERIPHERY]:
        width = layer["width"] or width
    count = 0
    for point in range(rows * columns):
        for head in range(head_count):
            start = point * width + head * _HEAD_SIZE
            if workspace.outputs[start + SCORE] >= min_score:
                dx, dy = point % columns - (columns - 1) / 2, point // columns - (rows - 1) / 2
                fixation = shift_fixation(centre, dx * PITCH, dy * PITCH)
                x, y, scale, roll_rad = apply_saccade(fixation, workspace.outputs[start:])
                proposals[count, PROPOSAL_SCORE] = workspace.outputs[start + SCORE]
                write_fixation(proposals[count, _POINT_COLUMN:], fixation)
                saccade_end = x, y, scale, roll_rad + head * math.tau / ROLL_COUNT
                write_fixation(proposals[count, SACCADE_END_COLUMN:], saccade_end)
                count += 1
    return count


@kernel
def extract_tile_features(
    retina: Retina, pyramid: Pyramid, centre: Fixation, mirror: float, rows: int, columns: int
) -> tuple[Workspace, int, int]:
    """Return a workspace with the map of features that `rows` × `columns` lattice points read, and the map's shape."""
    stride = retina.layers[PERIPHERY, 0]["stride"]
    spacing = LATTICE_PITCH // stride
    jet_rows, jet_columns = (rows - 1) * stride + retina.receptive_side, (columns - 1) * stride + retina.receptive_side
    jet_count = jet_rows * jet_columns
    patch_columns, patch_rows = compute_patch_size(jet_rows, jet_columns, spacing)
    position_count = (jet_rows // stride + 1) * (jet_columns // stride + 1)
    activation_count = max(jet_count * FEATURES_PER_JET, position_count * MAX_PERIPHERY_WIDTH)
    workspace = allocate_map_workspace(patch_columns * patch_rows, jet_count, activation_count)
    set_map_offsets(jet_rows, jet_columns, spacing, workspace.offsets)
    x, y, scale, roll_rad = centre
    sample_patch(pyramid, (x, y, scale * PERIPHERY_STEP, roll_rad), mirror, patch_columns, patch_rows, workspace.patch)
    patch_centre = patch_rows // 2 * patch_columns + patch_columns // 2
    compute_jets(workspace.patch, patch_columns, patch_centre, workspace.offsets, workspace.jets)
    normalise_jet_map(workspace.jets, jet_rows, jet_columns, workspace.patch, workspace.features)
    return workspace, jet_rows, jet_columns
