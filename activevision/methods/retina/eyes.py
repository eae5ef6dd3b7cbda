"""Refinement of the two eyes of a face, from where the face stage predicts them."""

import math

import numpy as np

from activevision.methods.retina.architecture import Retina
from activevision.methods.retina.detection import EyeEstimate
from activevision.methods.retina.fixation import clip_step, shift_fixation
from activevision.methods.retina.layout import (
    CENTRE_BELOW_EYES,
    CLOSED,
    DIRECTION_X,
    DIRECTION_Z,
    DX,
    DY,
    ERROR_UNIT,
    EYE,
    EYE_DX,
    EYE_DY,
    LOG_ERROR,
    MAX_PATCHES,
    OPENNESS,
    SCORE,
)
from activevision.methods.retina.network import Workspace, evaluate_stage
from activevision.values import Float32Array, Image
from activevision.vision.jit import no_alloc_kernel
from activevision.vision.pyramid import Fixation, Pyramid, build_fine_window, select_level

# The patches that are finer than the face's pyramid each read a window of their own around the eye.
_WINDOW_RADIUS, _MIN_ZOOM = 14.0, 0.88  # in the patch's samples; the smallest zoom of _AUGMENTATIONS
_WINDOW_BYTES = 60 * 60  # a window's pixels are over 0.6 × _MIN_ZOOM samples wide
EYE_WINDOW_BYTES = MAX_PATCHES * _WINDOW_BYTES
_MAX_SACCADES = 3
_CONVERGED_STEP = 0.06  # in scales
# The error scale of the face stage's eye position, in scales. A stage that also covers profiles is less exact.
_FRONTAL_FACE_STAGE_ERROR, _FACE_STAGE_ERROR = 0.022, 0.035
_PUPIL_BELOW_LABEL = 0.008  # in scales: the offset of Face Mesh's training labels, calibrated on BioID's pupils
_MAX_LOG_ERROR = 4.0
_MIN_FRONTAL_SEPARATION = 0.3  # in scales, for a model that was trained without profiles
_MIN_SEPARATION = 0.2  # a profile's hidden eye is reported at least this far from the visible one, in scales
_VISIBLE_YAW_RAD, _HIDDEN_YAW_RAD = math.radians(50), math.radians(65)  # the nose hides the far eye over this range
_MIN_AUGMENTED_CLOSED_SCORE = 0.0  # above this, one evaluation is too noisy to tell closed from lowered
# Test-time augmentation of a converged eye, as (dx, dy, zoom). The errors are partly independent, and average out.
_AUGMENTATIONS = np.array(
    [[0, 0, 1], [0.025, 0.01, 0.88], [-0.025, -0.01, 1.13], [-0.01, 0.02, 0.94], [0.01, -0.02, 1.06]]
)


@no_alloc_kernel
def refine_eyes(
    retina: Retina,
    image: Image,
    pyramid: Pyramid,
    base_level: int,
    face: Fixation,
    face_outputs: Float32Array,
    use_augmentation: bool,
    workspace: Workspace,
) -> tuple[EyeEstimate, EyeEstimate, bool]:
    """Return the right eye, the left eye, and whether they are distinct rather than converged on one eye.

    `pyramid` starts at `base_level`, and has EYE_WINDOW_BYTES reserved.
    """
    eye_dx = min(max(face_outputs[EYE_DX], 0.0 if retina.has_pose else _MIN_FRONTAL_SEPARATION), 1.0)
    eye_dy = clip_step(face_outputs[EYE_DY])
    yaw_rad = math.atan2(face_outputs[DIRECTION_X], face_outputs[DIRECTION_Z]) if retina.has_pose else 0.0
    far_visibility = min(max((_HIDDEN_YAW_RAD - abs(yaw_rad)) / (_HIDDEN_YAW_RAD - _VISIBLE_YAW_RAD), 0.0), 1.0)
    near_side = 1.0 if yaw_rad >= 0 else -1.0  # 1 for the right eye, -1 for the left
    start = shift_fixation(face, -near_side * eye_dx / 2, -near_side * eye_dy / 2 - CENTRE_BELOW_EYES)
    near = _refine_eye(retina, image, pyramid, base_level, start, near_side, 1.0, use_augmentation, workspace)
    if far_visibility > 0:
        start = shift_fixation(face, near_side * eye_dx / 2, near_side * eye_dy / 2 - CENTRE_BELOW_EYES)
        far = _refine_eye(
            retina, image, pyramid, base_level, start, -near_side, far_visibility, use_augmentation, workspace
        )
    else:
        near_fixation = (near.x, near.y, face[2], face[3])
        x, y, _, _ = shift_fixation(near_fixation, near_side * max(eye_dx, _MIN_SEPARATION), near_side * eye_dy)
        far = EyeEstimate(x, y, near.score, near.error_px, near.openness, near.closed_score, 0.0)
    right, left = (near, far) if near_side > 0 else (far, near)
    separation_px = (left.x - right.x) * math.cos(face[3]) + (left.y - right.y) * math.sin(face[3])
    return right, left, separation_px > 0.5 * eye_dx * face[2]


@no_alloc_kernel
def _refine_eye(
    retina: Retina,
    image: Image,
    pyramid: Pyramid,
    base_level: int,
    start: Fixation,
    mirror: float,
    visibility: float,
    use_augmentation: bool,
    workspace: Workspace,
) -> EyeEstimate:
    """Saccade onto one eye. The stage is trained on right eyes, so `mirror` is -1 for a left eye."""
    fixation, outputs, scale = start, workspace.outputs, start[2]
    for _ in range(_MAX_SACCADES):
        _build_eye_windows(retina, image, pyramid, base_level, fixation)
        evaluate_stage(retina, pyramid, EYE, fixation, mirror, workspace)
        fixation = shift_fixation(fixation, mirror * clip_step(outputs[DX]), clip_step(outputs[DY]))
        if math.hypot(outputs[DX], outputs[DY]) < _CONVERGED_STEP:
            break
    x, y, count = fixation[0], fixation[1], 1
    score, log_error, openness, closed_score = outputs[SCORE], outputs[LOG_ERROR], outputs[OPENNESS], outputs[CLOSED]
    is_maybe_closed, closed_count = closed_score > _MIN_AUGMENTED_CLOSED_SCORE, 1
    for dx, dy, zoom in _AUGMENTATIONS[: len(_AUGMENTATIONS) * (use_augmentation or is_maybe_closed)]:
        augmented_x, augmented_y, _, roll_rad = shift_fixation(fixation, dx, dy)
        augmented = (augmented_x, augmented_y, scale * zoom, roll_rad)
        evaluate_stage(retina, pyramid, EYE, augmented, mirror, workspace)
        closed_score, closed_count = closed_score + outputs[CLOSED], closed_count + 1
        if use_augmentation:
            end = shift_fixation(augmented, mirror * clip_step(outputs[DX]), clip_step(outputs[DY]))
            x, y, count = x + end[0], y + end[1], count + 1
            score, log_error = score + outputs[SCORE], log_error + outputs[LOG_ERROR]
            openness += outputs[OPENNESS]
    error = ERROR_UNIT * math.exp(min(log_error / count, _MAX_LOG_ERROR))
    prior_error = _FACE_STAGE_ERROR if retina.has_pose else _FRONTAL_FACE_STAGE_ERROR
    weight = visibility * prior_error**2 / (prior_error**2 + error**2)  # inverse-variance weighting
    x, y = start[0] + weight * (x / count - start[0]), start[1] + weight * (y / count - start[1])
    x, y, _, _ = shift_fixation((x, y, scale, start[3]), 0.0, _PUPIL_BELOW_LABEL * retina.has_pose)
    return EyeEstimate(
        x, y, score / count, error * scale, max(openness / count, 0.0), closed_score / closed_count, visibility
    )


@no_alloc_kernel
def _build_eye_windows(retina: Retina, image: Image, pyramid: Pyramid, base_level: int, eye: Fixation) -> None:
    """Build each level under `base_level` that a patch may read, as wide as the coarsest such patch."""
    x, y, scale, _ = eye
    end_level = base_level
    for patch in range(MAX_PATCHES - 1, -1, -1):
        step_px = retina.patch_steps[EYE, patch] * scale
        level = select_level(_MIN_ZOOM * step_px)
        if step_px > 0 and level < end_level:
            build_fine_window(image, pyramid, x, y, _WINDOW_RADIUS * step_px, level, patch * _WINDOW_BYTES)
            end_level = level
