"""The kernel that filters one target's points: noise suppression, and compensation of closed or occluded eyes.

Points are complex numbers x + iy in pixels. Thresholds are in units of the target's scale unless they have a suffix.
The kernel compiles on import, so import it lazily.
"""

import math
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from activevision.values import Float64Array
from activevision.vision.jit import eager_kernel, no_alloc_kernel

_INITIAL_NOISE, _MIN_NOISE, _MAX_NOISE = 0.005, 0.0005, 0.02
_SECOND_DIFFERENCE_GAIN = math.sqrt(6)  # the second difference of white noise has six times its variance
_NOISE_LEARNING_RATE = 0.08
_NOISE_CLIP_RATIO = 2.5  # limits what one abrupt movement adds to the noise estimate
_RESIDUAL_LEARNING_RATE = 0.4
_MOTION_NOISE_RATIO = 2.0  # a mean residual of this many noise deviations gives a gain of 1
_MIN_GAIN = 0.12
_MAX_CORRECTION_NOISE_RATIO = 3.0  # a larger difference from the measurement cannot be noise
_POSE_SCALE_DEG = 200.0  # gives yaw and pitch a noise estimate of 0.1° to 4°

_CLOSING_OPENNESS_RATIO, _MAX_CLOSING_OPENNESS = 0.8, 0.23  # an eyelid is closing below both
_BASELINE_TIME_CONSTANT_S = 1.0
_OCCLUDED_EYE_CONFIDENCE, _VISIBLE_EYE_CONFIDENCE = 0.36, 0.6
_OCCLUDED_FACE_CONFIDENCE = 0.957  # the log odds of about 4 under which a face is partly occluded
_COMPENSATION_DECAY_S = 0.3
_MAX_BLINK_MOTION = 0.07  # of the face in one frame; a faster face cannot be predicted through a blink
_MAX_OCCLUSION_CORRECTION = 0.4
MAX_VISIBLE_CORRECTION = 0.04  # under the 0.05 that an eye's confidence refers to
_MIN_EYE_DISTANCE_RATIO = 0.5  # compensation that brings the eyes closer than this is discarded
_MIN_ROLL_EYE_DISTANCE = 0.6  # in a profile, the eye line is too short to give the roll

# The state of one signal: a point, the scale, or the pose as yaw + i pitch.
_STATE_DTYPE = np.dtype(
    [
        ("measured", np.complex128),
        ("motion", np.complex128),  # of `measured` since the previous frame
        ("compensated", np.complex128),  # `measured` after occlusion compensation, and the smoother's input
        ("estimate", np.complex128),  # the smoother's output
        ("previous_input", np.complex128),
        ("previous_step", np.complex128),
        ("mean_residual", np.complex128),
        ("noise", np.float64),
        ("gain", np.float64),
        ("baseline_openness", np.float64),
    ]
)
_SCALE_INDEX, _POSE_INDEX = -2, -1  # in the array of states, after the points
States = NDArray[np.void]


def create_states(points: Sequence[complex], openness: Sequence[float], scale_px: float, pose_deg: complex) -> States:
    """Return the initial states of a target. `openness` has one element for each of `points`."""
    states = np.zeros(len(points) + 2, _STATE_DTYPE)
    for field in ("measured", "compensated", "estimate", "previous_input"):
        states[field] = *points, scale_px, pose_deg
    states["noise"], states["gain"], states["baseline_openness"][:_SCALE_INDEX] = _INITIAL_NOISE, 1.0, openness
    return states


@no_alloc_kernel
def _compute_length(vector: complex) -> float:
    return math.sqrt(vector.real * vector.real + vector.imag * vector.imag)


@no_alloc_kernel
def _limit_length(vector: complex, max_length: float) -> complex:
    length = _compute_length(vector)
    return vector * (max_length / length) if length > max_length else vector


@no_alloc_kernel
def _smooth_signal(state: Any, value: complex, scale: float) -> complex:
    """Add `value` to an exponential filter whose gain rises to 1 when the signal moves, and return its output.

    Measurement noise is estimated from second differences, and motion is detected from the running mean of the
    residual. The output differs from `value` by at most three times the estimated noise.
    """
    step, noise = value - state.previous_input, state.noise
    noise_sample = _compute_length(step - state.previous_step) / (_SECOND_DIFFERENCE_GAIN * scale)
    noise += _NOISE_LEARNING_RATE * (min(noise_sample, _NOISE_CLIP_RATIO * noise) - noise)
    state.noise = noise = min(max(noise, _MIN_NOISE), _MAX_NOISE)
    state.previous_input, state.previous_step = value, step
    residual = value - state.estimate
    state.mean_residual += _RESIDUAL_LEARNING_RATE * (residual - state.mean_residual)
    motion_gain = (_compute_length(state.mean_residual) / (_MOTION_NOISE_RATIO * noise * scale)) ** 4.0
    # After a movement the gain falls as 1, 1/2, 1/3, ..., which gives the mean of the measurements since.
    state.gain = min(max(max(state.gain / (1 + state.gain), _MIN_GAIN), motion_gain), 1.0)
    estimate = value - _limit_length((1 - state.gain) * residual, _MAX_CORRECTION_NOISE_RATIO * noise * scale)
    state.estimate = estimate
    return estimate


@no_alloc_kernel
def _classify_eye(state: Any, openness: float, confidence: float, elapsed_s: float) -> tuple[bool, bool]:
    """Update an eye's baseline openness. Return whether it is visibly closing, and whether it is visibly open."""
    is_closing = openness < min(_CLOSING_OPENNESS_RATIO * state.baseline_openness, _MAX_CLOSING_OPENNESS)
    state.baseline_openness += min(elapsed_s / _BASELINE_TIME_CONSTANT_S, 1.0) * (openness - state.baseline_openness)
    return is_closing and confidence > _OCCLUDED_EYE_CONFIDENCE, not is_closing and confidence > _VISIBLE_EYE_CONFIDENCE


@no_alloc_kernel
def _compensate_eyes(
    right: Any,
    left: Any,
    eyes: tuple[float, float, float, float],
    face_confidence: float,
    scale_px: float,
    elapsed_s: float,
    face_motion: complex,
) -> None:
    """Set `compensated` of the states `right` and `left`: a closed or occluded eye moves with the other, or the face.

    A closing eyelid biases the measured point towards the lashes, and an occluder displaces it in any direction.
    The correction is bounded, and decays to zero over `_COMPENSATION_DECAY_S`.
    """
    right_openness, right_confidence, left_openness, left_confidence = eyes
    is_right_closing, is_right_open = _classify_eye(right, right_openness, right_confidence, elapsed_s)
    is_left_closing, is_left_open = _classify_eye(left, left_openness, left_confidence, elapsed_s)
    motion = left.motion if is_left_open else right.motion if is_right_open else face_motion
    is_slow = _compute_length(face_motion) < _MAX_BLINK_MOTION * scale_px
    may_be_occluded = is_right_open or is_left_open or face_confidence < _OCCLUDED_FACE_CONFIDENCE
    decay = max(1 - elapsed_s / _COMPENSATION_DECAY_S, 0.0)
    for eye, confidence, is_closing in (
        (right, right_confidence, is_right_closing),
        (left, left_confidence, is_left_closing),
    ):
        max_correction = MAX_VISIBLE_CORRECTION if is_closing and is_slow else 0.0
        if may_be_occluded and confidence < _OCCLUDED_EYE_CONFIDENCE:
            max_correction = _MAX_OCCLUSION_CORRECTION
        correction = (eye.compensated + motion - eye.measured) * decay
        eye.compensated = eye.measured + _limit_length(correction, max_correction * scale_px)
    min_distance_px = _MIN_EYE_DISTANCE_RATIO * _compute_length(left.measured - right.measured)
    if _compute_length(left.compensated - right.compensated) < min_distance_px:
        right.compensated, left.compensated = right.measured, left.measured


@eager_kernel(
    numba.from_dtype(_STATE_DTYPE)[::1],
    types.float64[::1],
    *[types.int64] * 2,
    *[types.float64] * 7,
    *[types.complex128] * 3,
)
def filter_points(
    states: States,
    coordinates: Float64Array,
    right_index: int,
    left_index: int,
    right_openness: float,
    right_confidence: float,
    left_openness: float,
    left_confidence: float,
    face_confidence: float,
    scale_px: float,
    elapsed_s: float,
    pose_deg: complex,
    shift: complex,
    face_motion: complex,
) -> tuple[float, complex, float]:
    """Filter `coordinates`, the x and y of each point, in place. Return the filtered scale and pose, and the rotation
    of the eye line that filtering caused, in degrees.

    `right_index` and `left_index` are the eyes' indices among the points, or -1 if their state is not measured.
    `shift` is the translation by camera motion since the previous call, and `face_motion` the predicted displacement.
    """
    point_count = len(coordinates) // 2
    for index in range(point_count):
        state, point = states[index], complex(coordinates[2 * index], coordinates[2 * index + 1])
        state.motion, state.measured = point - state.measured, point
        state.estimate += shift
        state.previous_input += shift
        if index != right_index and index != left_index:
            state.compensated = point
    right, left = states[right_index], states[left_index]
    if right_index >= 0:
        eyes = right_openness, right_confidence, left_openness, left_confidence
        _compensate_eyes(right, left, eyes, face_confidence, scale_px, elapsed_s, face_motion)
    filtered_axis = 0j
    for index in range(point_count):
        state = states[index]
        point = _smooth_signal(state, state.compensated, scale_px)
        confidence = right_confidence if index == right_index else left_confidence if index == left_index else 1.0
        if confidence >= _OCCLUDED_EYE_CONFIDENCE:
            point = state.measured + _limit_length(point - state.measured, MAX_VISIBLE_CORRECTION * scale_px)
        coordinates[2 * index], coordinates[2 * index + 1] = point.real, point.imag
        filtered_axis += point * ((index == left_index) - (index == right_index))
    measured_axis, rotation_deg = left.measured - right.measured, 0.0
    if _compute_length(measured_axis) > _MIN_ROLL_EYE_DISTANCE * scale_px:
        rotation = filtered_axis * measured_axis.conjugate()
        rotation_deg = math.degrees(math.atan2(rotation.imag, rotation.real))
    filtered_scale_px = _smooth_signal(states[_SCALE_INDEX], complex(scale_px, 0.0), scale_px).real
    return filtered_scale_px, _smooth_signal(states[_POSE_INDEX], pose_deg, _POSE_SCALE_DEG), rotation_deg
