"""What each stage of a `retina` model samples and outputs, as stored in the model's metadata.

Lengths are in scales. The scale of a face is the distance between its eyes in a frontal view, and its centre is
CENTRE_BELOW_EYES under their midpoint.
"""

from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from activevision.methods.store import Model
from activevision.vision.grids import make_log_cartesian_grid, make_log_polar_grid

PERIPHERY, COARSE, FACE, EYE, VERIFIER = range(5)
STAGE_NAMES = ("periphery", "glance", "face", "eye", "verifier")  # as in the array names of a model file
CENTRE_BELOW_EYES = 0.25
PATCH_SIDE = 24  # in samples
MAX_PATCHES = 3  # of one stage
MAX_GRID_OFFSET = 8  # in samples: the Gabor filter must fit inside the patch
LATTICE_PITCH, PERIPHERY_STEP = 6, 0.125  # between a lattice's points in samples, and between those samples in scales
MAP_SIDE = 19  # the verifier's input is a square map of jets, with this many points a side

# The outputs of the eye stage and of the other stages, in the order that the kernels index them.
# Offsets and directions are along the fixation's own axes: x right, y down, z towards the camera.
EYE_OUTPUTS = ("score", "dx", "dy", "log_error", "openness", "closed")
FACE_OUTPUTS = (
    *("score", "dx", "dy", "log_zoom", "rotation", "eye_dx", "nose_x", "nose_y"),
    *("eye_dy", "direction_x", "direction_y", "direction_z"),
)
SCORE, DX, DY = range(3)  # a logit, and the saccade to the target
LOG_ERROR, OPENNESS, CLOSED = range(3, 6)  # log(the saccade's error scale / ERROR_UNIT), lid gap / eye width, a logit
LOG_ZOOM, ROTATION = 3, 4  # the saccade's change of scale, and of roll in radians
EYE_DX, NOSE_X, NOSE_Y, EYE_DY = range(5, 9)  # the vector from the right eye to the left, and the nose's position
DIRECTION_X, DIRECTION_Y, DIRECTION_Z = range(9, 12)  # the unit vector that the face points along
ERROR_UNIT = 0.015
# The periphery has one head of these outputs for each of ROLL_COUNT rolls, or only the upright head.
HEAD_OUTPUTS = FACE_OUTPUTS[: ROTATION + 1]
ROLL_COUNT = 6

GRIDS = {
    "log-polar": make_log_polar_grid((3.0, 5.7, 8.0), (6, 12, 12)),
    "log-cartesian": make_log_cartesian_grid((3.0, 7.0)),
}

_GridOffset = Annotated[int, Meta(ge=-MAX_GRID_OFFSET, le=MAX_GRID_OFFSET)]
_PatchStep = Annotated[float, Meta(ge=0.01, le=0.3)]


class StageLayout(Struct, frozen=True):
    """The inputs and outputs of one stage."""

    patch_steps: Annotated[tuple[_PatchStep, ...], Meta(min_length=1, max_length=MAX_PATCHES)]  # between samples
    grid_points: tuple[tuple[_GridOffset, _GridOffset], ...]  # from a patch's centre; empty for a map of jets
    outputs: tuple[str, ...]
    convolutions: tuple[tuple[int, int], ...] = ((1, 1),) * 3  # each layer's kernel side and stride


def make_format_1_layout(grid: str) -> list[StageLayout]:
    """Return the layout of every format 1 model, which does not store one."""
    points = tuple((int(x), int(y)) for x, y in np.rint(GRIDS[grid]))
    even_points = tuple((int(x), int(y)) for x, y in np.rint(GRIDS[grid] / 2) * 2)
    return [
        StageLayout((PERIPHERY_STEP,), even_points, HEAD_OUTPUTS),
        StageLayout((0.09, 0.16), points, HEAD_OUTPUTS),
        StageLayout((0.055, 0.09, 0.15), points, FACE_OUTPUTS[:8]),
        StageLayout((0.02, 0.04, 0.08), points, EYE_OUTPUTS[:5]),
    ]


def read_layout(model: Model) -> list[StageLayout]:
    """Return the layout of each stage of `model`, in the order of STAGE_NAMES. The verifier is optional."""
    if "layout" not in model.settings:
        return make_format_1_layout(model.settings["grid"])
    return msgspec.convert(model.settings["layout"], list[StageLayout])
