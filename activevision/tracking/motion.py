"""Constant-velocity prediction of a point in the image. Points are complex numbers x + iy in pixels."""

_MAX_COAST_S = 0.5  # how long the velocity of an unobserved target is extrapolated
_VELOCITY_GAIN = 0.7
_SMOOTHING_TIME_CONSTANT_S = 0.15


class MotionModel:
    """The last measured position, moved with the camera, and its velocity at two time scales."""

    def __init__(self, position: complex, time_s: float) -> None:
        self.position = position
        self.time_s = time_s  # of the last measurement
        self.smoothed_velocity = self._velocity = 0j  # pixels a second
        self._frames_since_measurement = 0

    def predict(self, time_s: float, shift: complex) -> complex:
        """Return the position in the frame at `time_s`, which camera motion has translated by `shift`."""
        self.position += shift
        self._frames_since_measurement += 1
        velocity = self._velocity if self._frames_since_measurement == 1 else self.smoothed_velocity
        elapsed_s = time_s - self.time_s
        return self.position + velocity * (elapsed_s if elapsed_s < _MAX_COAST_S else _MAX_COAST_S)

    def correct(self, position: complex, time_s: float, is_continuous: bool) -> None:
        """Add a measurement. Unless `is_continuous`, the displacement is a jump and does not count as velocity."""
        elapsed_s = time_s - self.time_s
        if not is_continuous:
            self._velocity = 0j
        elif elapsed_s > 0.0:
            velocity = (position - self.position) / elapsed_s
            self._velocity += _VELOCITY_GAIN * (velocity - self._velocity)
            smoothing_gain = elapsed_s / _SMOOTHING_TIME_CONSTANT_S if elapsed_s < _SMOOTHING_TIME_CONSTANT_S else 1.0
            self.smoothed_velocity += smoothing_gain * (velocity - self.smoothed_velocity)
        self.position, self.time_s, self._frames_since_measurement = position, time_s, 0
