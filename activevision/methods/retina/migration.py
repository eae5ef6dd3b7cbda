"""Conversion of a format 1 model's periphery, which reads a grid of jets, to the equivalent convolution."""

import msgspec
import numpy as np
from msgspec.structs import replace

from activevision.methods.retina.layout import LATTICE_PITCH, MAX_GRID_OFFSET, PERIPHERY, STAGE_NAMES, read_layout
from activevision.methods.store import Model
from activevision.vision.jets import FEATURES_PER_JET

_JET_SPACING = 2  # in samples: the periphery's grid points are multiples of it


def migrate_periphery(model: Model) -> Model:
    """Return `model` with a periphery that reads a map of jets. Jets that are not on its grid get zero weights."""
    layout = read_layout(model)
    if not layout or not layout[PERIPHERY].grid_points:
        return model
    name, periphery = f"{STAGE_NAMES[PERIPHERY]}_0_weights", layout[PERIPHERY]
    columns, rows = (np.transpose(periphery.grid_points) + MAX_GRID_OFFSET) // _JET_SPACING
    side, width = 2 * MAX_GRID_OFFSET // _JET_SPACING + 1, model.arrays[name].shape[-1]
    weights = np.zeros((side, side, FEATURES_PER_JET, width), np.int8)
    weights[rows, columns] = model.arrays[name].reshape(len(rows), FEATURES_PER_JET, width)
    convolutions = ((side, LATTICE_PITCH // _JET_SPACING), *periphery.convolutions[1:])
    layout[PERIPHERY] = replace(periphery, grid_points=(), convolutions=convolutions)
    settings = model.settings | {"layout": msgspec.to_builtins(layout)}
    return replace(model, settings=settings, arrays=model.arrays | {name: weights.reshape(-1, width)})
