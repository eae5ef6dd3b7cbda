"""Geometry that the tracker derives from a detection: the head box and the nose's relative position."""

import math

from activevision.tracking.window import Region
from activevision.values import Target

DEFAULT_SCALE_PX = 40.0  # for a target of a model that estimates no scale
HEAD_WIDTH, HEAD_HEIGHT = 3.0, 3.6  # in scales; the box includes the hair, and is centred at eye level
# In a turn, the eyes move about twice as far from the head's axis as the nose moves from the eyes.
_NOSE_OFFSET_GAIN, _MAX_HEAD_OFFSET = 2.0, 0.8  # the second is in scales
_MIN_CLEAR_EYE_CONFIDENCE = 0.6
_RAD_PER_DEG = math.pi / 180


def get_scale_px(target: Target) -> float:
    """Return the target's scale, or `DEFAULT_SCALE_PX` if its model estimates none."""
    return target.scale_px or DEFAULT_SCALE_PX


def is_face(target: Target) -> bool:
    """Whether the target has both eyes, so that a head box can be derived from it."""
    return "right_eye" in target.points and "left_eye" in target.points


def compute_head_region(target: Target) -> Region:
    """Return the box around the whole head. On a turned head, its centre is behind the eyes."""
    scale_px, (x, y) = get_scale_px(target), target.aim
    if "nose" in target.points and is_face(target):
        (nose_x, nose_y), roll_rad = target.points["nose"], (target.roll_deg or 0.0) * _RAD_PER_DEG
        cos, sin = math.cos(roll_rad), math.sin(roll_rad)
        offset_px = _NOSE_OFFSET_GAIN * ((nose_x - x) * cos + (nose_y - y) * sin)
        if abs(offset_px) > _MAX_HEAD_OFFSET * scale_px:
            offset_px = math.copysign(_MAX_HEAD_OFFSET * scale_px, offset_px)
        x, y = x - offset_px * cos, y - offset_px * sin
    return Region(complex(x, y), HEAD_WIDTH * scale_px, HEAD_HEIGHT * scale_px)


def compute_nose_position(target: Target) -> complex | None:
    """Return the nose's position with the right eye at 0 and the left eye at 1, or None unless all are clear."""
    eyes = (target.eyes or {}).values()
    if "nose" not in target.points or any(eye.confidence < _MIN_CLEAR_EYE_CONFIDENCE for eye in eyes):
        return None
    right_eye, left_eye, nose = (complex(*target.points[name]) for name in ("right_eye", "left_eye", "nose"))
    return (nose - right_eye) / (left_eye - right_eye) if left_eye != right_eye else None
