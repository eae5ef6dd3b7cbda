"""Non-maximum suppression, score hysteresis and the scheduling of scans."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from activevision.methods.hysteresis import ScoreHysteresis
from activevision.methods.scheduler import ScanSchedule, SearchScheduler
from activevision.methods.suppression import suppress_non_maxima

SCHEDULES = [ScanSchedule("coarse", 0.0, 0.99), ScanSchedule("fine", 0.49, 1.99)]


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 40)), max_size=30))
def test_suppression_retains_exactly_the_candidates_that_overlap_no_better_retained_one(candidates):
    scores, positions = np.array(candidates).reshape(-1, 2).T
    retained = suppress_non_maxima(scores, lambda index, others: abs(positions[others] - positions[index]) < 5)
    expected = []
    for index in sorted(range(len(scores)), key=lambda index: -scores[index]):
        if all(abs(positions[index] - positions[other]) >= 5 for other in expected):
            expected.append(index)
    assert retained == expected


def test_hysteresis_raises_threshold_after_gap():
    hysteresis = ScoreHysteresis(new_track=3, reacquire=2, keep_track=-1, max_gap_s=0.25)
    assert [hysteresis.get_track_threshold(gap_s) for gap_s in (0, 0.25, 0.26)] == [-1, -1, 2]


@pytest.mark.parametrize(("is_searching", "expected_counts"), [(True, [120, 8]), (False, [4, 2])])
@pytest.mark.parametrize("frame_period_s", [1 / 30, 0.0, -1 / 30])
def test_scheduler_runs_each_scan_at_its_period_even_if_clock_stops_or_rewinds(
    is_searching, expected_counts, frame_period_s
):
    scheduler = SearchScheduler(SCHEDULES, 0.0)
    due = [scheduler.take_due_scans(index * frame_period_s, is_searching) for index in range(1, 121)]
    run_counts = dict(scan for scans in due for scan in scans)
    assert [run_counts["coarse"], run_counts["fine"]] == expected_counts
