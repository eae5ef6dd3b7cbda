"""Conversion of frame timestamps that may jump backwards, as in a looping video, to a non-decreasing clock."""

import math


class MonotonicClock:
    """Adds an offset to source timestamps, and increases it at each backward jump of more than `tolerance_s`.

    A smaller backward step is treated as jitter: the output time stays at its previous value.
    """

    def __init__(self, tolerance_s: float = 0.0) -> None:
        self.time_s = -math.inf  # the latest output time
        self.offset_s = 0.0  # output time minus source time, for other timestamps on the source clock
        self._tolerance_s = tolerance_s

    def advance_to(self, source_time_s: float, frame_period_s: float = 0.0) -> float:
        """Return the output time of the next frame. After a jump it is the previous one plus `frame_period_s`."""
        time_s = source_time_s + self.offset_s
        if time_s < self.time_s - self._tolerance_s:
            self.offset_s = self.time_s + frame_period_s - source_time_s
            time_s = source_time_s + self.offset_s
        if time_s > self.time_s:
            self.time_s = time_s
        return self.time_s
