"""The layout, layer widths and optimiser settings of the stages that `train` builds."""

from typing import NamedTuple

from msgspec.structs import replace

from activevision.methods.retina.layout import (
    EYE_OUTPUTS,
    FACE_OUTPUTS,
    HEAD_OUTPUTS,
    PERIPHERY_STEP,
    ROLL_COUNT,
    StageLayout,
    make_format_1_layout,
)


class StageRecipe(NamedTuple):
    """How one stage is built and trained."""

    layout: StageLayout
    hidden_widths: tuple[int, ...]
    batch_size: int
    chunk_size: int  # gradients are accumulated over chunks whose activations fit in the CPU's cache
    learning_rate: float
    loss_weights: tuple[float, ...]  # of the saccade's error, then of each further output of FACE_OUTPUTS


def make_recipes(grid: str, has_pose: bool) -> list[StageRecipe]:
    """Return the recipe of each stage, in the order of STAGE_NAMES."""
    _, coarse, face, eye = make_format_1_layout(grid)
    periphery = StageLayout((PERIPHERY_STEP,), (), HEAD_OUTPUTS * ROLL_COUNT, ((3, 2), (2, 1), (2, 1), (2, 1), (1, 1)))
    face_outputs = FACE_OUTPUTS if has_pose else FACE_OUTPUTS[: FACE_OUTPUTS.index("direction_x")]
    verifier = StageLayout((0.1, 0.2), (), face_outputs, ((3, 2), (3, 1), (3, 1), (3, 1), (3, 1), (1, 1)))
    face_weights = (1.0, 0.5, 0.5, 0.25, 0.2, 0.2, 0.2, 0.4, 0.5, 0.3)
    verifier_weights = (0.1, 0.05, 0.05, 0.0, 0.0, 0.0, 0.0, 0.3, 0.45, 0.2)
    return [
        StageRecipe(periphery, (32, 32, 32, 32), 512, 128, 5e-3, (0.25, 0.12, 0.1)),
        StageRecipe(coarse, (160, 96), 768, 768, 3e-3, (1.0, 0.5, 0.5)),
        StageRecipe(replace(face, outputs=face_outputs), (288, 160), 1024, 1024, 3e-3, face_weights),
        StageRecipe(replace(eye, outputs=EYE_OUTPUTS), (224, 160), 1024, 1024, 1.5e-3, (2.0,)),
        StageRecipe(verifier, (32, 64, 64, 96, 128), 128, 16, 3e-3, verifier_weights),
    ]
