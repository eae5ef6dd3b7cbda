"""Bounds on how far filtering may move a measured point."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from activevision.tracking.point_filter import MAX_VISIBLE_CORRECTION
from activevision.tracking.smoothing import TargetFilter
from activevision.values import Eye, Target

SCALE_PX = 70.0
OPEN_EYE = Eye(0.3, 1.0)


def make_eye_points(x, y=0.0):
    """Return two level eyes SCALE_PX apart, the right one at (`x`, `y`)."""
    return {"right_eye": (x, y), "left_eye": (x + SCALE_PX, y)}


def make_detection(points, eye=OPEN_EYE, confidence=1.0, yaw_deg=0.0):
    """Return a detection with `points`, each of which has the state `eye`."""
    eyes = dict.fromkeys(points, eye)
    return Target(0, confidence, points, (0.0, 0.0), SCALE_PX, 0.0, eyes, yaw_deg=yaw_deg, pitch_deg=0.0)


def test_filter_follows_reversal_that_cancels_mean_residual():
    target_filter = TargetFilter(make_detection(make_eye_points(0)))
    target_filter.update(make_detection(make_eye_points(40)), 1, 0.04, 0j)
    filtered = target_filter.update(make_detection(make_eye_points(16)), 1, 0.04, 0j)
    assert filtered.points["right_eye"] == pytest.approx((16, 0), abs=0.02 * SCALE_PX)


def test_filter_smooths_single_point_across_camera_shift():
    target_filter = TargetFilter(Target(0, 1.0, {"tip": (10, 20)}, (10, 20)))
    for _ in range(5):
        target_filter.update(Target(0, 1.0, {"tip": (10, 20)}, (10, 20)), 7, 0.04, 0j)
    target_filter.translate(30j)
    filtered = target_filter.update(Target(0, 1.0, {"tip": (10.2, 50)}, (10.2, 50)), 7, 0.04, 30j)
    assert (filtered.id, filtered.scale_px, filtered.aim) == (7, None, filtered.points["tip"])
    assert filtered.aim == pytest.approx((10.05, 50), abs=0.04)


@given(st.lists(st.tuples(st.floats(-60, 60), st.floats(-60, 60), st.floats(0.05, 0.35)), min_size=2, max_size=30))
def test_filter_bounds_correction_of_confident_eye(measurements):
    target_filter = TargetFilter(make_detection(make_eye_points(0)))
    for x, y, openness in measurements:
        points = make_eye_points(x, y)
        filtered = target_filter.update(make_detection(points, Eye(openness, 1.0)), 1, 0.04, 0j)
        for name, point in points.items():
            assert math.dist(filtered.points[name], point) <= MAX_VISIBLE_CORRECTION * SCALE_PX + 1e-9


def test_filter_keeps_eyes_apart_when_both_are_occluded():
    previous = make_detection({"right_eye": (30.0, 0.0), "left_eye": (40.0, 0.0)}, Eye(0.3, 0.0))
    filtered = TargetFilter(previous).update(make_detection(make_eye_points(0), Eye(0.3, 0.0), 0.9), 1, 0.04, 0j)
    assert math.dist(*filtered.points.values()) == pytest.approx(SCALE_PX, abs=1)


def test_filter_does_not_continue_at_one_frame_a_second():
    detection = make_detection(make_eye_points(0))
    assert TargetFilter(detection).can_update(detection, 0.1)
    assert not TargetFilter(detection).can_update(detection, 1.0)


def test_filter_reduces_yaw_noise_and_follows_turn():
    yaws_deg = [*np.random.default_rng(0).normal(10, 1, 60), 25, 40]
    detections = [make_detection(make_eye_points(0), yaw_deg=yaw_deg) for yaw_deg in yaws_deg]
    target_filter = TargetFilter(detections[0])
    filtered_deg = [target_filter.update(detection, 1, 0.04, 0j).yaw_deg for detection in detections]
    assert np.std(filtered_deg[10:60]) < 0.75
    assert filtered_deg[-1] == pytest.approx(40, abs=0.5)
