"""Temporal filtering of a target's points, scale and pose."""

import math

import numpy as np
from msgspec.structs import replace

from activevision.methods.points import EYE_NAMES
from activevision.tracking.head_region import get_scale_px, is_face
from activevision.values import Eye, Target
lazy from activevision.tracking.point_filter import create_states, filter_points

_MAX_SMOOTHING_INTERVAL_S = 0.25  # over a longer frame interval, motion and noise cannot be separated
_UNMEASURED_EYE = Eye(0.0, 1.0)


class TargetFilter:
    """Occlusion compensation and smoothing of one target in consecutive frames, by `filter_points`."""

    def __init__(self, detection: Target) -> None:
        eyes = detection.eyes or {}
        self._point_names = names = tuple(detection.points)
        self._is_face = is_face(detection)
        self._eye_indices = [names.index(name) if eyes and self._is_face else -1 for name in EYE_NAMES]
        self._shift = 0j
        self._coordinates = np.empty(2 * len(names))
        self._states = create_states(
            [complex(*point) for point in detection.points.values()],
            [eyes.get(name, _UNMEASURED_EYE).openness for name in names],
            get_scale_px(detection),
            complex(detection.yaw_deg or 0.0, detection.pitch_deg or 0.0),
        )

    def can_update(self, detection: Target, elapsed_s: float) -> bool:
        """Whether `detection`, made `elapsed_s` after the previous one, can continue this filter."""
        return elapsed_s <= _MAX_SMOOTHING_INTERVAL_S and tuple(detection.points) == self._point_names

    def translate(self, shift: complex) -> None:
        """Apply a known image translation to the state."""
        self._shift += shift

    def update(self, detection: Target, target_id: int, elapsed_s: float, face_motion: complex) -> Target:
        """Return the filtered `detection` with `target_id`.

        `face_motion` is the predicted displacement since the previous frame, as x + iy in pixels.
        """
        eyes, aim, roll_deg = detection.eyes, detection.aim, detection.roll_deg
        scale_px, yaw_deg, pitch_deg = detection.scale_px, detection.yaw_deg, detection.pitch_deg
        right_index, left_index = self._eye_indices
        right = left = _UNMEASURED_EYE
        if eyes and self._is_face:
            right, left = eyes["right_eye"], eyes["left_eye"]
        coordinates, index = self._coordinates, 0
        for point in detection.points.values():  # with cold caches, plain loops are faster than conversions
            coordinates[index], coordinates[index + 1] = point
            index += 2
        filtered_scale_px, pose_deg, rotation_deg = filter_points(
            self._states,
            coordinates,
            right_index,
            left_index,
            right.openness,
            right.confidence,
            left.openness,
            left.confidence,
            detection.confidence,
            get_scale_px(detection),
            elapsed_s,
            complex(yaw_deg or 0.0, pitch_deg or 0.0),
            self._shift,
            face_motion,
        )
        self._shift = 0j
        points, values, index = {}, coordinates.tolist(), 0
        for name in self._point_names:
            points[name] = values[index], values[index + 1]
            index += 2
        if self._is_face:
            (right_x, right_y), (left_x, left_y) = points["right_eye"], points["left_eye"]
            aim = (right_x + left_x) * 0.5, (right_y + left_y) * 0.5
            if roll_deg is not None:
                roll_deg = math.remainder(roll_deg + rotation_deg, 360.0)
        elif len(points) == 1:
            (aim,) = points.values()
        if yaw_deg is not None and pitch_deg is not None:
            scale_px, yaw_deg, pitch_deg = filtered_scale_px, pose_deg.real, pose_deg.imag
        return replace(
            detection,
            id=target_id,
            points=points,
            aim=aim,
            scale_px=scale_px,
            roll_deg=roll_deg,
            yaw_deg=yaw_deg,
            pitch_deg=pitch_deg,
        )
