"""The fovea: saccades onto one candidate face until they converge, verifies it, and refines its eyes."""

import math

import numpy as np

from activevision.methods.retina.architecture import Retina
from activevision.methods.retina.cascade import FoveaLimits
from activevision.methods.retina.detection import MAX_PATH_LENGTH, EyeEstimate
from activevision.methods.retina.eyes import EYE_WINDOW_BYTES, refine_eyes
from activevision.methods.retina.fixation import apply_saccade, shift_fixation
from activevision.methods.retina.layout import (
    CENTRE_BELOW_EYES,
    DIRECTION_X,
    DIRECTION_Y,
    DIRECTION_Z,
    DX,
    DY,
    ERROR_UNIT,
    EYE_DY,
    FACE,
    FACE_OUTPUTS,
    LOG_ZOOM,
    NOSE_X,
    NOSE_Y,
    ROTATION,
    SCORE,
    VERIFIER,
)
from activevision.methods.retina.measurements import write_measurements
from activevision.methods.retina.network import Workspace, evaluate_stage
from activevision.values import Float32Array, Image
from activevision.vision.jit import kernel, no_alloc_kernel
from activevision.vision.pyramid import Fixation, Pyramid, build_pyramid, clip_level, select_level

MIN_SCALE_PX = 6.0
_MAX_SACCADES = 5
_CONVERGED_STEP = 0.07  # in scales, log scale and radians
_WINDOW_RADIUS, _VERIFIER_WINDOW_RADIUS = 1.65, 3.2  # of the part of the image that is read, in scales
_WINDOW_MARGIN = 0.2  # how far the fixation may move, in scales, before its window is rebuilt
_MIRRORED_AUGMENTATIONS = ((0.95, 0.04), (1.05, -0.04))  # test-time augmentation, as (zoom, rotation in radians)
_OUTPUT_COUNT = len(FACE_OUTPUTS)
_MIRROR_SIGNS = np.ones(_OUTPUT_COUNT, np.float32)
_MIRROR_SIGNS[[DX, ROTATION, NOSE_X, EYE_DY, DIRECTION_X]] = -1
_VERIFIED_OUTPUTS = np.array([SCORE, DIRECTION_X, DIRECTION_Y, DIRECTION_Z])
_ERROR_PENALTY, _EYE_EVIDENCE_BIAS = 3.0, -2.0  # the eyes' log odds: their score - the penalty × log error + the bias
# The fusion with a verifier. With this bias, under 1% of images without a face reach a new track's threshold.
_EYE_BONUS_WEIGHT, _MIN_EYE_EVIDENCE, _SCORE_BIAS = 0.6, -2.0, 2.0
_ROLL_PENALTY, _MIN_UPRIGHT_COSINE = 1.5, math.cos(math.radians(52))  # a prior: few faces are rolled further
_OVERSIZE_PENALTY, _MAX_USUAL_SCALE = 1.5, 0.5  # likewise: few have a larger scale, in the image's shorter sides
_MIN_AUGMENTED_SCALE_PX = 20.0  # a smaller face has too few pixels to gain from augmenting its eyes and verifier


@kernel
def refine_detection(
    retina: Retina,
    image: Image,
    start: Fixation,
    limits: FoveaLimits,
    workspace: Workspace,
    detection: np.void,
) -> None:
    """Fill the record `detection`, or set its scores to -inf if the candidate at `start` is rejected."""
    detection["score"] = detection["tracking_score"] = -math.inf
    if not _is_in_view(image, start):
        return
    fixation = window_centre = start
    pyramid, outputs = _build_window(retina, image, start), workspace.outputs
    for _ in range(_MAX_SACCADES):
        append_to_path(detection, fixation)
        evaluate_stage(retina, pyramid, FACE, fixation, 1.0, workspace)
        detection["nose_x"], detection["nose_y"], _, _ = shift_fixation(fixation, outputs[NOSE_X], outputs[NOSE_Y])
        fixation = apply_saccade(fixation, outputs)
        step = max(math.hypot(outputs[DX], outputs[DY]), abs(outputs[LOG_ZOOM]), abs(outputs[ROTATION]))
        min_score = limits.min_face_score if step < _CONVERGED_STEP else limits.min_unconverged_score
        if outputs[SCORE] < min_score or not _is_in_view(image, fixation):
            return
        shift_px = math.hypot(fixation[0] - window_centre[0], fixation[1] - window_centre[1])
        if shift_px + 1.5 * abs(fixation[2] - window_centre[2]) > _WINDOW_MARGIN * window_centre[2]:
            window_centre = fixation
            pyramid = _build_window(retina, image, fixation)
        if step < _CONVERGED_STEP:
            break
    face_outputs = outputs[:_OUTPUT_COUNT].copy()
    if limits.use_augmentation:
        fixation = _average_with_mirror_images(retina, pyramid, fixation, face_outputs, workspace)
        if face_outputs[SCORE] < limits.min_face_score:
            return
    write_detection_fixation(detection, fixation)
    use_augmentation = limits.use_augmentation and fixation[2] >= _MIN_AUGMENTED_SCALE_PX
    has_verifier = retina.patch_steps[VERIFIER, 0] > 0
    if has_verifier and face_outputs[SCORE] < limits.verify_below:
        _average_with_verifier(
            retina, image, fixation, use_augmentation, limits.min_verified_score, face_outputs, workspace
        )
        if face_outputs[SCORE] < limits.min_verified_score:
            return
    base_level = _select_base_level(retina, image, window_centre)
    right, left, are_eyes_distinct = refine_eyes(
        retina, image, pyramid, base_level, fixation, face_outputs, use_augmentation, workspace
    )
    if not are_eyes_distinct:
        return
    detection["score"] = _fuse_scores(face_outputs[SCORE], right, left, fixation, has_verifier)
    detection["score"] -= _OVERSIZE_PENALTY * (fixation[2] > _MAX_USUAL_SCALE * min(image.shape[0], image.shape[1]))
    detection["tracking_score"] = max(detection["score"], face_outputs[SCORE])
    write_measurements(retina, right, left, face_outputs, detection)


@no_alloc_kernel
def append_to_path(detection: np.void, fixation: Fixation) -> None:
    """Append the fixation's aim point to the record's path. A full path has its last point replaced."""
    index = min(int(detection["path_length"]), MAX_PATH_LENGTH - 1)
    x, y, _, _ = shift_fixation(fixation, 0.0, -CENTRE_BELOW_EYES)
    detection["path"][index, 0], detection["path"][index, 1], detection["path_length"] = x, y, index + 1


@no_alloc_kernel
def write_detection_fixation(detection: np.void, fixation: Fixation) -> None:
    """Set the record's fixation."""
    detection["x"], detection["y"], detection["scale"], detection["roll_rad"] = fixation


@no_alloc_kernel
def _fuse_scores(face_score: float, right: EyeEstimate, left: EyeEstimate, face: Fixation, has_verifier: bool) -> float:
    _, _, scale, roll_rad = face
    log_error = math.log(right.error_px * left.error_px / (ERROR_UNIT * scale) ** 2) / 2
    eye_evidence = (right.score + left.score) / 2 - _ERROR_PENALTY * log_error + _EYE_EVIDENCE_BIAS
    if not has_verifier:
        return face_score + eye_evidence
    # A hidden eye must not veto a profile, so the eyes only add to the score.
    eye_bonus = _EYE_BONUS_WEIGHT * max(eye_evidence - _MIN_EYE_EVIDENCE, 0.0)
    return face_score + eye_bonus + _SCORE_BIAS - _ROLL_PENALTY * (math.cos(roll_rad) < _MIN_UPRIGHT_COSINE)


@no_alloc_kernel
def _average_with_mirror_images(
    retina: Retina, pyramid: Pyramid, fixation: Fixation, face_outputs: Float32Array, workspace: Workspace
) -> Fixation:
    """Average `face_outputs` in place with mirrored evaluations, and return the mean end point of the saccades."""
    x, y, scale, roll_rad = fixation
    for zoom, rotation_rad in _MIRRORED_AUGMENTATIONS:
        augmented = (fixation[0], fixation[1], fixation[2] * zoom, fixation[3] + rotation_rad)
        evaluate_stage(retina, pyramid, FACE, augmented, -1.0, workspace)
        for index in range(_OUTPUT_COUNT):
            workspace.outputs[index] *= _MIRROR_SIGNS[index]
            face_outputs[index] += workspace.outputs[index]
        end = apply_saccade(augmented, workspace.outputs)
        x, y, scale, roll_rad = x + end[0], y + end[1], scale + end[2], roll_rad + end[3]
    count = len(_MIRRORED_AUGMENTATIONS) + 1
    for index in range(_OUTPUT_COUNT):
        face_outputs[index] /= count
    return x / count, y / count, scale / count, roll_rad / count


@kernel
def _average_with_verifier(
    retina: Retina,
    image: Image,
    fixation: Fixation,
    use_augmentation: bool,
    min_score: float,
    face_outputs: Float32Array,
    workspace: Workspace,
) -> None:
    """Replace the score in `face_outputs` by its mean with the verifier's, and the direction too if augmenting.

    While tracking, the verifier runs in only some frames, so its direction would add jitter.
    """
    x, y, scale, _ = fixation
    level = select_level(scale * retina.patch_steps[VERIFIER, 0])
    pyramid = build_pyramid(image, x, y, _VERIFIER_WINDOW_RADIUS * scale, level, level + 2, 0)
    for count in range(1, 2 + use_augmentation):
        is_mirrored = count == 2
        evaluate_stage(retina, pyramid, VERIFIER, fixation, -1.0 if is_mirrored else 1.0, workspace)
        for index in _VERIFIED_OUTPUTS[: len(_VERIFIED_OUTPUTS) if use_augmentation else 1]:
            value = workspace.outputs[index] * (_MIRROR_SIGNS[index] if is_mirrored else 1)
            face_outputs[index] += (value - face_outputs[index]) / (count + 1)
        if face_outputs[SCORE] < min_score:
            break


@no_alloc_kernel
def _is_in_view(image: Image, fixation: Fixation) -> bool:
    """A face is in view while the midpoint of its eyes is inside the image."""
    x, y, scale, _ = shift_fixation(fixation, 0.0, -CENTRE_BELOW_EYES)
    height, width = image.shape[:2]
    return 0 <= x < width and 0 <= y < height and MIN_SCALE_PX < scale < max(width, height)


@no_alloc_kernel
def _select_base_level(retina: Retina, image: Image, fixation: Fixation) -> int:
    """The finest level of the face's window. Only the eye stage reads the levels below it."""
    return clip_level(image, select_level(retina.patch_steps[FACE, 0] * fixation[2]))


@kernel
def _build_window(retina: Retina, image: Image, fixation: Fixation) -> Pyramid:
    x, y, scale, _ = fixation
    level = _select_base_level(retina, image, fixation)
    return build_pyramid(image, x, y, _WINDOW_RADIUS * scale, level, level + 3, EYE_WINDOW_BYTES)
