"""What a target reports of a refined face: its points, calibrated probabilities and the head's pose."""

import math

import numpy as np

from activevision.methods.retina.architecture import Retina
from activevision.methods.retina.detection import EyeEstimate
from activevision.methods.retina.layout import DIRECTION_X, DIRECTION_Y, DIRECTION_Z
from activevision.values import Float32Array
from activevision.vision.jit import no_alloc_kernel

EYE_TOLERANCE = 0.05  # `Eye.confidence` is the probability of an error under this many eye distances
_MIN_SCALE_FOR_CLOSED_PX = 14.0  # under this scale an open eye's lid gap is under two pixels
# The line between the eyes gives the roll in a frontal view, and the face stage in a profile. They are blended over
# this range of the eye distance, in scales.
_PROFILE_SEPARATION, _FRONTAL_SEPARATION = 0.6, 0.85
_CONFIDENCE_BIAS, _CONFIDENCE_GAIN = 1.15, 0.45  # Platt scaling, fitted to the tables of `benchmarks.confidence`


@no_alloc_kernel
def write_measurements(
    retina: Retina, right: EyeEstimate, left: EyeEstimate, face_outputs: Float32Array, detection: np.void
) -> None:
    """Fill the fields of the record `detection` from `confidence` on. Its fixation and score must be set."""
    scale, eye_distance = detection["scale"], math.hypot(left.x - right.x, left.y - right.y)
    roll_rad = math.atan2(left.y - right.y, left.x - right.x)
    if retina.has_pose:
        roll_rad = _blend_roll(roll_rad, detection["roll_rad"], eye_distance / scale)
    detection["confidence"] = _compute_sigmoid(_CONFIDENCE_BIAS + _CONFIDENCE_GAIN * detection["score"])
    detection["roll_deg"] = math.degrees(roll_rad)
    _write_pose(face_outputs, retina.yaw_gain, detection)
    tolerance_px = EYE_TOLERANCE * max(eye_distance, _PROFILE_SEPARATION * scale)
    detection["right_x"], detection["right_y"], detection["right_openness"] = right.x, right.y, right.openness
    detection["left_x"], detection["left_y"], detection["left_openness"] = left.x, left.y, left.openness
    detection["right_confidence"], detection["right_closed"] = _compute_eye_probabilities(right, tolerance_px, scale)
    detection["left_confidence"], detection["left_closed"] = _compute_eye_probabilities(left, tolerance_px, scale)


@no_alloc_kernel
def _blend_roll(eye_roll_rad: float, face_roll_rad: float, separation: float) -> float:
    weight = min(max((separation - _PROFILE_SEPARATION) / (_FRONTAL_SEPARATION - _PROFILE_SEPARATION), 0.0), 1.0)
    return _wrap_angle(face_roll_rad + weight * _wrap_angle(eye_roll_rad - face_roll_rad))


@no_alloc_kernel
def _wrap_angle(angle_rad: float) -> float:
    return (angle_rad + math.pi) % math.tau - math.pi


@no_alloc_kernel
def _write_pose(face_outputs: Float32Array, yaw_gain: float, detection: np.void) -> None:
    """The azimuth and elevation of the face's direction, after rotating it from the fixation's axes to the image's."""
    own_x, own_y, own_z = face_outputs[DIRECTION_X], face_outputs[DIRECTION_Y], face_outputs[DIRECTION_Z]
    length, own_yaw_rad = math.hypot(own_x, own_z), math.atan2(own_x, own_z)
    detection["own_yaw_deg"] = math.degrees(own_yaw_rad)
    scaled_yaw_rad = min(max(yaw_gain * own_yaw_rad, -math.pi / 2), math.pi / 2)
    scaled_x, z = length * math.sin(scaled_yaw_rad), length * math.cos(scaled_yaw_rad)
    cos, sin = math.cos(detection["roll_rad"]), math.sin(detection["roll_rad"])
    x, y = cos * scaled_x - sin * own_y, sin * scaled_x + cos * own_y
    detection["yaw_deg"] = math.degrees(math.atan2(x, z))
    detection["pitch_deg"] = math.degrees(math.atan2(-y, math.hypot(x, z)))


@no_alloc_kernel
def _compute_eye_probabilities(eye: EyeEstimate, tolerance_px: float, scale_px: float) -> tuple[float, float]:
    """The probabilities that the eye's error is under `tolerance_px`, and that it is closed.

    The first is the radial CDF of a two-dimensional Laplace distribution. Its radius, in error scales, is recalibrated
    by `benchmarks.confidence`, because errors on unfamiliar images are larger.
    """
    radius = 0.35 * (tolerance_px / eye.error_px) ** 1.3
    closed = _compute_sigmoid(eye.closed_score) if scale_px >= _MIN_SCALE_FOR_CLOSED_PX else 0.0
    return eye.visibility * (1 - (1 + radius) * math.exp(-radius)), eye.visibility * closed


@no_alloc_kernel
def _compute_sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))
