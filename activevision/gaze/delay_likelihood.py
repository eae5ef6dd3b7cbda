"""The likelihood of each video delay and image gain, given the offsets measured while the head moved.

An offset is the target's motion minus the camera's. People move smoothly and heads abruptly, so the correct delay and
gain leave the smoothest target trajectory. A bank of Kalman filters, one for each delay, gives the likelihoods.
"""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from activevision.gaze.head_model import TICK_S
from activevision.gaze.kalman import create_state, predict_state, reset_position, update_state
from activevision.gaze.measurements import CAMERA_POSITION, TIMING_ERROR, sample_exposures
from activevision.values import Float64Array
from activevision.vision.jit import kernel

# The motion models of the measured point: spectral densities of its jerk, in widths²/s⁵.
MANOEUVRING_JERK_DENSITIES = np.array([2000.0, 150.0])
ALL_JERK_DENSITIES = np.array([2000.0, 100.0, 2.0, 1e-4])
BACKGROUND_JERK_DENSITIES = np.array([0.0, 2.0, 100.0])  # stationary, unless it is a person before a blank wall

_TARGET_JUMP_COST = 20.0
_BACKGROUND_JUMP_COST = 150.0  # the background cannot jump, although its optical flow can fail
_INITIAL_VELOCITY_VARIANCE, _JUMP_VELOCITY_VARIANCE = 0.2, 0.1
_FREE_GAIN_ERROR = 5.0  # an uninformative prior on the gain ratio
_SIGNIFICANT_SIGMAS, _MIN_SIGNIFICANT_SHIFT = 5.0, 0.006


class AxisLikelihood(NamedTuple):
    """The result for one axis and one delay. A cost is -2 log likelihood."""

    fixed_gain_cost: float  # with the gain near its current estimate
    free_gain_cost: float
    gain_ratio: float  # the fitted gain over the current estimate
    gain_ratio_error: float  # its standard deviation
    camera_travel: float  # the range of the modelled camera positions, in widths

    @property
    def is_significant(self) -> bool:
        """Whether the image certainly moved with the axis, in either direction."""
        ratio = abs(self.gain_ratio)
        return (
            ratio > _SIGNIFICANT_SIGMAS * self.gain_ratio_error and ratio * self.camera_travel > _MIN_SIGNIFICANT_SHIFT
        )


_FIXED_GAIN_COST, _FREE_GAIN_COST, _GAIN_RATIO, _GAIN_RATIO_ERROR, _CAMERA_TRAVEL = range(5)


class LikelihoodTable(Struct, frozen=True, eq=False):
    """The results for both axes and a range of delays."""

    values: Float64Array  # (axis, field of AxisLikelihood, delay)

    def compute_costs(self) -> Float64Array:
        """The cost of each delay, with the better gain model for each axis."""
        return np.minimum(self.values[:, _FIXED_GAIN_COST], self.values[:, _FREE_GAIN_COST]).sum(axis=0)

    def get_axes(self, delay_index: int) -> list[AxisLikelihood]:
        """The results for pan and tilt at one delay."""
        return [AxisLikelihood(*fields) for fields in self.values[:, :, delay_index].tolist()]


@kernel
def _run_gain_filter(
    times: Float64Array,
    offsets: Float64Array,
    exposures: Float64Array,
    noise: float,
    jerk_density: float,
    jump_cost: float,
    gain_error: float,
) -> tuple[float, float, float]:
    """The cost, the gain ratio and its standard deviation, for a prior on the ratio of 1 ± `gain_error`."""
    mobility = min(jerk_density, 1.0)  # scales the variances of velocity and acceleration
    initial_variance = noise**2 + exposures[TIMING_ERROR, 0] ** 2
    state = create_state(offsets[0], initial_variance, _INITIAL_VELOCITY_VARIANCE * mobility, mobility, gain_error**2)
    cost = 0.0
    for i in range(1, len(times)):
        camera_shift = exposures[CAMERA_POSITION, i] - exposures[CAMERA_POSITION, i - 1]
        state = predict_state(state, times[i] - times[i - 1], jerk_density, camera_shift, 0.0)
        variance = noise**2 + max(state.gain**2, 1.0) * exposures[TIMING_ERROR, i] ** 2
        squared_innovation, innovation_variance = (offsets[i] - state.position) ** 2, state.xx + variance
        if squared_innovation > jump_cost * innovation_variance:
            cost += jump_cost + math.log(squared_innovation)
            state = reset_position(state, offsets[i], variance, _JUMP_VELOCITY_VARIANCE * mobility, 0.0)
        else:
            cost += math.log(innovation_variance) + squared_innovation / innovation_variance
            state = update_state(state, offsets[i], variance)
    return cost, state.gain, math.sqrt(max(state.gg, 1e-12))


@kernel
def evaluate_delay_hypotheses(
    times: Float64Array,
    offsets: Float64Array,
    arrival_ticks: Float64Array,
    camera_deg: Float64Array,
    gain: float,
    delays_s: Float64Array,
    jerk_densities: Float64Array,
    noise: float,
    jitter_s: float,
    gain_error: float,
) -> Float64Array:
    """One axis of a LikelihoodTable, (5, delays). Each cost is the minimum over `jerk_densities`."""
    table = np.full((5, len(delays_s)), np.inf)
    jump_cost = _TARGET_JUMP_COST if jerk_densities[0] else _BACKGROUND_JUMP_COST
    for index, delay_s in enumerate(delays_s):
        exposures = sample_exposures(arrival_ticks - delay_s / TICK_S, camera_deg, gain, jitter_s)
        table[_CAMERA_TRAVEL, index] = max(exposures[CAMERA_POSITION]) - min(exposures[CAMERA_POSITION])
        for density in jerk_densities:
            fixed_gain_cost = _run_gain_filter(times, offsets, exposures, noise, density, jump_cost, gain_error)[0]
            table[_FIXED_GAIN_COST, index] = min(table[_FIXED_GAIN_COST, index], fixed_gain_cost)
            cost, ratio, error = _run_gain_filter(
                times, offsets, exposures, noise, density, jump_cost, _FREE_GAIN_ERROR
            )
            if cost < table[_FREE_GAIN_COST, index]:
                table[_FREE_GAIN_COST, index] = cost
                table[_GAIN_RATIO, index], table[_GAIN_RATIO_ERROR, index] = ratio, error
    return table
