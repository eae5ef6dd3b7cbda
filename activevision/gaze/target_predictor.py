"""Multiple-model prediction of one axis of the target, in widths, to when a command sent now takes effect.

Kalman filters with decreasing process noise run over the recent measurements. For each, a ridge regression fits the
weights of velocity and acceleration that predicted one horizon ahead, and the filter with the least error is used.
People mostly make short, abrupt movements that a lead would overshoot, so the lead is weighted by the skill of recent
predictions and bounded by the target's recent displacements.
"""

import math
from typing import NamedTuple

import numpy as np

from activevision.gaze.kalman import create_state, predict_state, reset_position, update_state
from activevision.gaze.measurements import CAMERA_POSITION, GAIN_VARIANCE, TIMING_ERROR
from activevision.values import Float64Array
from activevision.vision.jit import kernel

_POSITION, _VELOCITY, _ACCELERATION, _VELOCITY_VARIANCE = range(4)  # the rows of a filtered trajectory

_JERK_DENSITIES = (15.0, 0.3, 0.005)  # widths²/s⁵; the first filter also detects the jumps
_INITIAL_VELOCITY_VARIANCE, _INITIAL_ACCELERATION_VARIANCE = 0.16, 0.3
_JUMP_VELOCITY_VARIANCE, _JUMP_ACCELERATION_VARIANCE = 0.05, 0.2  # added after a jump
_JUMP_SIGMAS, _MIN_JUMP = 5.0, 0.01
_JUMP_TIMING_S, _MAX_JUMP_ALLOWANCE = 0.07, 0.04  # a timing error displaces a moving target, which is not a jump
_MOVING_CHI_SQUARED = 20.0  # of the velocity, for the target to count as moving
_MIN_SPEED = 0.02  # widths/s; slower drifts are followed by small saccades
_STATIONARY_WINDOW_S = 0.6
_STATIONARY_DRIFT_PER_S = 0.5  # the random walk of a stationary target, in measurement variances
_MAX_MONOTONIC_REVERSAL = 0.2  # as a fraction of the travel

_PRIOR_HORIZON_S = 0.9  # the prior halves the velocity's weight at this horizon
_PRIOR_ACCELERATION_WEIGHT = 0.3  # times the horizon²; exact extrapolation would be 0.5
_VELOCITY_RIDGE, _ACCELERATION_RIDGE = 0.002, 0.02
_MAX_VELOCITY_WEIGHT, _MAX_ACCELERATION_WEIGHT = 1.3, 0.8  # times the horizon and the horizon²
_ACCELERATION_WEIGHT_MARGIN_S = 0.05
_MAX_INTERPOLATION_GAP_S, _MAX_SAMPLE_WEIGHT_S = 0.3, 0.1
_HALF_WEIGHT_VARIANCE, _HALF_WEIGHT_AGE_S = 4e-4, 2.0  # a sample this noisy, or this old, has half the weight
_MIN_DISPLACEMENT_AGE_S = 0.35  # a newer displacement may be a single abrupt movement, so it permits no lead
_MIN_SKILL, _FULL_SKILL = 0.55, 0.9  # fractions of the variance predicted, for no lead and for the full lead
_MAX_LEAD_RATIO = 1.5  # to the largest recent displacement over one horizon
_TOLERATED_ERROR_RATIO = 0.25  # likewise; a larger error in the latest prediction cancels the lead


class AxisPrediction(NamedTuple):
    """The target on one axis. Positions are its bearing times the gain, in widths."""

    stationary_position: float  # assuming that it is stationary
    predicted_position: float  # at the horizon, assuming that it is moving
    predicted_velocity: float
    has_significant_velocity: bool
    spread: float  # an upper bound on its RMS movement during `window_s`
    window_s: float  # the time since its last jump, up to _STATIONARY_WINDOW_S
    noise_sample: float  # from the latest third difference; NaN while the camera moves abruptly


class _LeadFit(NamedTuple):
    """The regression of the displacement over one horizon on a filter's velocity and acceleration."""

    velocity_weight: float
    acceleration_weight: float
    squared_error: float
    baseline_squared_error: float  # with no lead
    max_displacement: float


@kernel
def _filter_trajectory(
    times: Float64Array,
    positions: Float64Array,
    variances: Float64Array,
    process_variances: Float64Array,
    jerk_density: float,
    jumps: Float64Array,
    detect_jumps: bool,
) -> Float64Array:
    """The (4, n) filtered trajectory. `jumps` is 1 at each discontinuity, and is written if `detect_jumps`."""
    trajectory = np.zeros((4, len(times)))
    state = create_state(positions[0], variances[0], _INITIAL_VELOCITY_VARIANCE, _INITIAL_ACCELERATION_VARIANCE, 0.0)
    trajectory[_POSITION, 0], trajectory[_VELOCITY_VARIANCE, 0] = state.position, state.vv
    for i in range(1, len(times)):
        interval_s = times[i] - times[i - 1]
        state = predict_state(state, interval_s, jerk_density, 0.0, process_variances[i])
        innovation = positions[i] - state.position
        allowance = min(_JUMP_TIMING_S * abs(state.velocity), _MAX_JUMP_ALLOWANCE)
        if detect_jumps and innovation**2 > _JUMP_SIGMAS**2 * (state.xx + variances[i]) + _MIN_JUMP**2 + allowance**2:
            jumps[i] = 1.0
        if jumps[i]:  # one jump is a new position; two in succession are a new velocity
            added_vv = _JUMP_VELOCITY_VARIANCE + jumps[i - 1] * (innovation / interval_s) ** 2
            state = reset_position(state, positions[i], variances[i], added_vv, _JUMP_ACCELERATION_VARIANCE)
        else:
            state = update_state(state, positions[i], variances[i])
        trajectory[_POSITION, i], trajectory[_VELOCITY, i] = state.position, state.velocity
        trajectory[_ACCELERATION, i], trajectory[_VELOCITY_VARIANCE, i] = state.acceleration, state.vv
    return trajectory


@kernel
def _fit_lead(
    times: Float64Array,
    positions: Float64Array,
    variances: Float64Array,
    jumps: Float64Array,
    trajectory: Float64Array,
    horizon_s: float,
) -> _LeadFit:
    """Weighted ridge regression around prior weights. `vv` to `yy` are sums of products, with y the residual."""
    shrinkage = 1 / (1 + (horizon_s / _PRIOR_HORIZON_S) ** 2)
    prior_v, prior_a = horizon_s * shrinkage, _PRIOR_ACCELERATION_WEIGHT * horizon_s**2 * shrinkage**2
    vv, va, aa, vy, ay, yy = _VELOCITY_RIDGE, 0.0, _ACCELERATION_RIDGE, 0.0, 0.0, 0.0
    baseline_error, max_displacement = 1e-9, 0.0
    future, last_jump = 1, -1  # indices: the first measurement one horizon after i, and the last jump before it
    for i in range(1, len(times)):
        while future < len(times) and times[future] < times[i] + horizon_s:
            last_jump = future if jumps[future] else last_jump
            future += 1
        if future == len(times):
            break
        gap_s = times[future] - times[future - 1]
        if last_jump >= i - 2 or jumps[future] or gap_s > _MAX_INTERPOLATION_GAP_S:
            continue
        fraction = (times[future] - times[i] - horizon_s) / gap_s
        outcome = positions[future] + fraction * (positions[future - 1] - positions[future])
        v, a = trajectory[_VELOCITY, i], trajectory[_ACCELERATION, i]
        y = outcome - trajectory[_POSITION, i] - prior_v * v - prior_a * a
        weight = min(times[i] - times[i - 1], _MAX_SAMPLE_WEIGHT_S)
        weight /= 1 + (variances[future] + variances[future - 1]) / _HALF_WEIGHT_VARIANCE
        weight /= 1 + ((times[-1] - times[future]) / _HALF_WEIGHT_AGE_S) ** 2
        baseline_error += weight * (outcome - positions[i]) ** 2
        if times[future] < times[-1] - _MIN_DISPLACEMENT_AGE_S:
            noise_bound = 3 * math.sqrt(variances[i] + variances[future])
            max_displacement = max(max_displacement, abs(outcome - positions[i]) - noise_bound)
        vv, va, aa = vv + weight * v * v, va + weight * v * a, aa + weight * a * a
        vy, ay, yy = vy + weight * v * y, ay + weight * a * y, yy + weight * y * y
    max_a = (_MAX_ACCELERATION_WEIGHT * horizon_s + _ACCELERATION_WEIGHT_MARGIN_S) * horizon_s
    delta_v = min(max((vy * aa - ay * va) / (vv * aa - va * va), -prior_v), _MAX_VELOCITY_WEIGHT * horizon_s - prior_v)
    delta_a = min(max((ay - delta_v * va) / aa, -prior_a), max_a - prior_a)
    error = yy - 2 * (delta_v * vy + delta_a * ay) + delta_v**2 * vv + 2 * delta_v * delta_a * va + delta_a**2 * aa
    return _LeadFit(prior_v + delta_v, prior_a + delta_a, error, baseline_error, max_displacement)


@kernel
def _compute_lead_weight(
    times: Float64Array,
    variances: Float64Array,
    trajectory: Float64Array,
    fit: _LeadFit,
    squared_error: float,
    position: float,
    horizon_s: float,
) -> float:
    """0 to 1: the skill of `fit` at `squared_error`, reduced if it mispredicted the current `position`."""
    skill = 1 - squared_error / fit.baseline_squared_error
    weight = min(max((skill - _MIN_SKILL) / (_FULL_SKILL - _MIN_SKILL), 0.0), 1.0)
    past = len(times) - 1
    while past and times[past - 1] >= times[-1] - horizon_s:  # np.searchsorted is slow to compile
        past -= 1
    fraction = (times[-1] - times[past]) / horizon_s
    predicted = trajectory[_POSITION, past] + fraction * fit.velocity_weight * trajectory[_VELOCITY, past]
    predicted += fraction**2 * fit.acceleration_weight * trajectory[_ACCELERATION, past]
    tolerance = _TOLERATED_ERROR_RATIO * fit.max_displacement + 4 * math.sqrt(variances[-1] + variances[past])
    return weight / (1 + ((position - predicted) / tolerance) ** 4)


@kernel
def _get_monotonic_direction(positions: Float64Array) -> float:
    """1 or -1 if `positions` mainly rise or fall, and 0 if they do both."""
    minimum = maximum = positions[0]
    rise = fall = 0.0
    for position in positions:
        minimum, maximum = min(minimum, position), max(maximum, position)
        rise, fall = max(rise, position - minimum), max(fall, maximum - position)
    return 1.0 if fall < _MAX_MONOTONIC_REVERSAL * rise else -1.0 if rise < _MAX_MONOTONIC_REVERSAL * fall else 0.0


@kernel
def _fit_stationary_model(
    times: Float64Array,
    positions: Float64Array,
    variances: Float64Array,
    process_variances: Float64Array,
    jumps: Float64Array,
    noise: float,
) -> tuple[float, float, float]:
    """The `stationary_position`, `spread` and `window_s` of an AxisPrediction, from a random-walk filter."""
    first = len(times) - 1
    while first and not jumps[first] and times[-1] - times[first - 1] <= _STATIONARY_WINDOW_S:
        first -= 1
    state = create_state(positions[first], variances[first], 0.0, 0.0, 0.0)
    excess_chi_squared, total_weight = 0.0, 1e-9
    for i in range(first + 1, len(times)):
        interval_s = times[i] - times[i - 1]
        drift_variance = process_variances[i] + _STATIONARY_DRIFT_PER_S * noise**2 * interval_s
        state = predict_state(state, interval_s, 0.0, 0.0, drift_variance)
        weight = 1 / (state.xx + variances[i])
        excess_chi_squared += weight * (positions[i] - state.position) ** 2 - 1
        total_weight += weight
        state = update_state(state, positions[i], variances[i])
    spread = math.sqrt(max(excess_chi_squared + math.sqrt(2 * (len(times) - first)), 0) / total_weight)
    return state.position, spread, times[-1] - times[first]


@kernel
def predict_target(
    times: Float64Array,
    offsets: Float64Array,
    exposures: Float64Array,
    noise: float,
    gain_error: float,
    horizon_s: float,
) -> AxisPrediction:
    """Predict from n `times` and `offsets`, and their (3, n) `sample_exposures`. `gain_error` is a fraction."""
    positions = exposures[CAMERA_POSITION] + offsets
    variances, process_variances = noise**2 + exposures[TIMING_ERROR] ** 2, gain_error**2 * exposures[GAIN_VARIANCE]
    jumps, min_error, is_moving = np.zeros(len(times)), math.inf, False
    position = velocity = direction = predicted_position = predicted_velocity = 0.0
    for index in range(len(_JERK_DENSITIES)):
        jerk_density = _JERK_DENSITIES[index]
        trajectory = _filter_trajectory(times, positions, variances, process_variances, jerk_density, jumps, index == 0)
        x, v, a = trajectory[_POSITION, -1], trajectory[_VELOCITY, -1], trajectory[_ACCELERATION, -1]
        is_moving = is_moving or v * v > _MOVING_CHI_SQUARED * trajectory[_VELOCITY_VARIANCE, -1] + _MIN_SPEED**2
        if index == 0:
            position, velocity, direction = x, v, _get_monotonic_direction(trajectory[_POSITION])
        fit = _fit_lead(times, positions, variances, jumps, trajectory, horizon_s)
        # Penalise a slow filter that now lags the fastest one, however well it predicted before.
        error = fit.squared_error + 2 * max(abs(x - position) - 2 * math.sqrt(variances[-1]), 0.0) ** 2
        if error >= min_error:
            continue
        min_error, lead = error, x + fit.velocity_weight * v + fit.acceleration_weight * a - position
        weight = _compute_lead_weight(times, variances, trajectory, fit, error, position, horizon_s)
        if lead * direction < 0:  # a target that has moved only one way decelerates to stop, not to reverse
            weight = 0.0
        weight = min(weight, _MAX_LEAD_RATIO * fit.max_displacement / (abs(lead) + 1e-9))
        predicted_position = position + weight * lead
        lead_velocity = (fit.velocity_weight * v + 2 * fit.acceleration_weight * a) / horizon_s
        predicted_velocity = weight * lead_velocity + (1 - weight) * velocity / 2

    mean, spread, window_s = _fit_stationary_model(times, positions, variances, process_variances, jumps, noise)
    noise_sample = math.nan
    if len(times) > 3 and variances[-1] + variances[-4] < 4 * noise**2:
        noise_sample = abs(positions[-1] - 3 * positions[-2] + 3 * positions[-3] - positions[-4]) / math.sqrt(20)
    return AxisPrediction(mean, predicted_position, predicted_velocity, is_moving, spread, window_s, noise_sample)
