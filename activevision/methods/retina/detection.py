"""The result of refining one candidate face: a NumPy record in the kernels, and a named tuple in Python."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from activevision.methods.base import FixationPath
from activevision.values import Float64Array
from activevision.vision.pyramid import Fixation

MAX_PATH_LENGTH = 10


class Detection(NamedTuple):
    """Positions are in source pixels, and scores are log odds. A rejected candidate has scores of -inf."""

    score: float  # the fusion of all stages' evidence
    tracking_score: float  # continues a track: the score without the eyes if that is higher, as when they are covered
    x: float  # the fixation on the face's centre
    y: float
    scale: float
    roll_rad: float
    nose_x: float
    nose_y: float
    confidence: float  # this and the following are those of the Target and of its two Eyes
    roll_deg: float
    yaw_deg: float
    pitch_deg: float
    own_yaw_deg: float  # about the face's own vertical axis, whatever its roll
    right_x: float
    right_y: float
    right_openness: float
    right_confidence: float
    right_closed: float
    left_x: float
    left_y: float
    left_openness: float
    left_confidence: float
    left_closed: float
    path_length: float
    path: list[float]  # x and y of the aim point of each fixation that led here, then unused elements

    def get_fixation(self) -> Fixation:
        """Return the fixation on the face's centre."""
        return self.x, self.y, self.scale, self.roll_rad

    def get_path(self) -> FixationPath:
        """Return the aim points of the fixations that led to this detection."""
        path, end = self.path, 2 * int(self.path_length)
        return tuple(zip(path[:end:2], path[1:end:2], strict=True))


class EyeEstimate(NamedTuple):
    """The eye stage's result for one eye."""

    x: float
    y: float
    score: float  # the log odds of an eye
    error_px: float  # the scale of a two-dimensional Laplace distribution of the position's error
    openness: float
    closed_score: float  # the log odds that the lids are closed
    visibility: float  # from 1 to 0 as the head's yaw hides the eye


DETECTION_DTYPE = np.dtype(
    [(name, float, (MAX_PATH_LENGTH, 2) if name == "path" else ()) for name in Detection._fields]
)
DETECTION_SIZE = DETECTION_DTYPE.itemsize // 8  # kernels return records as rows of floats, which convert faster
_PATH_START = Detection._fields.index("path")


def unpack_detections(rows: Float64Array) -> list[Detection]:
    """Convert the (n, DETECTION_SIZE) view of an array of DETECTION_DTYPE."""
    return [Detection._make((*row[:_PATH_START], row[_PATH_START:])) for row in rows.tolist()]


def stack_fixations(faces: Iterable[Detection]) -> Float64Array:
    """Return the (n, 4) fixations of `faces`."""
    return np.array([face.get_fixation() for face in faces], float).reshape(-1, 4)
