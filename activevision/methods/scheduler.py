"""Periodic re-detection: which of a method's scans run in which frame."""

from collections.abc import Sequence
from typing import NamedTuple

NOMINAL_FRAME_PERIOD_S = 1 / 30  # the time that a frame counts for when its timestamp does not advance


class ScanSchedule[T](NamedTuple):
    """How often one scan runs. `scan` is the method's own description of it."""

    scan: T
    searching_period_s: float  # while no target is detected, or a tracked one is missing
    tracking_period_s: float  # while every tracked target is detected


class SearchScheduler[T]:
    """Runs each scan at its own period, on the frames' clock, so that most frames search little or nothing."""

    def __init__(self, schedules: Sequence[ScanSchedule[T]], time_s: float) -> None:
        self._schedules = schedules
        self._last_run_times_s = [time_s] * len(schedules)
        self._run_counts = [0] * len(schedules)
        self._previous_time_s = self._next_tracking_scan_s = time_s

    def take_due_scans(self, time_s: float, is_searching: bool) -> list[tuple[T, int]]:
        """Return (scan, run count from 1) for each scan that is due, and record it as run. Call once a frame."""
        if time_s <= self._previous_time_s:  # a clock that stops or rewinds must not stop the search
            clock_shift_s = time_s - self._previous_time_s - NOMINAL_FRAME_PERIOD_S
            self._last_run_times_s = [last_run_s + clock_shift_s for last_run_s in self._last_run_times_s]
            self._next_tracking_scan_s += clock_shift_s
        self._previous_time_s = time_s
        if not is_searching and time_s < self._next_tracking_scan_s:
            return []
        due_scans = []
        for index, schedule in enumerate(self._schedules):
            period_s = schedule.searching_period_s if is_searching else schedule.tracking_period_s
            if time_s - self._last_run_times_s[index] >= period_s:
                self._last_run_times_s[index] = time_s
                self._run_counts[index] += 1
                due_scans.append((schedule.scan, self._run_counts[index]))
        self._next_tracking_scan_s = min(
            last_run_s + schedule.tracking_period_s
            for last_run_s, schedule in zip(self._last_run_times_s, self._schedules, strict=True)
        )
        return due_scans
