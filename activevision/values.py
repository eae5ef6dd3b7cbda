"""The immutable value types that the packages exchange.

Points are pixels of the upright source image, with (0, 0) at the centre of the top-left pixel. Left and right eyes are
the person's own. Positive pan is right and positive tilt is up. Times are seconds on the source's clock.

Recordings store `Pose`, the samples, `HeadTraits`, `Health` and the commands under their field names and tags.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Image = NDArray[np.uint8]  # (height, width) grey, (height, width, 3) BGR or (height, width, 4) BGRA
Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]
Point = tuple[float, float]  # (x, y)
Box = tuple[float, float, float, float]  # left, top, width and height in pixels
ChromaPlanes = tuple[Image, Image]  # Cb and Cr, each of shape (height, width) at any subsampling of the frame
State = Literal["searching", "saccading", "fixating", "following", "lost"]

SQUARE_PIXEL = (1.0, 1.0)
BT601_MATRIX = 5  # a MatrixCoefficients code of ITU-T H.273
_MIN_MEAN_CLOSED = 0.58  # of `Eye.closed`: eyes that are lowered as in reading can score up to this
_CLEARLY_OPEN = 0.08  # of `Eye.closed`: separates a wink or a hidden eye from two closed eyes
CLOSED_EYE_OPENNESS = 0.15  # an eye is closed below this `Eye.openness`, which is half that of an open eye

MIN_TRACK_CONFIDENCE = 0.5  # below this `AttendedTrack.confidence`, the box is a prediction and must not move a head


class Frame(Struct, frozen=True, eq=False):
    """One upright video frame. `image` is the tracker's input, and may be a decoder's luma plane."""

    image: Image
    time_s: float
    colour: Callable[[], Image] | None = None  # converts the frame to BGR on demand; None if `image` suffices
    video_range: bool = False  # `image` is limited-range luma (16 to 235); only a recording needs to know
    pixel_size: tuple[float, float] = SQUARE_PIXEL  # displayed width and height of one pixel; see `pixel_aspect`
    chroma: Callable[[], ChromaPlanes] | None = None  # the decoder's planes for a luma `image`; see `to_chroma_planes`
    colour_matrix: int = BT601_MATRIX  # of `image` and `chroma`; only a recording needs to know


class Eye(Struct, frozen=True):
    """The measured state of one eye."""

    openness: float  # eyelid separation divided by eye width: about 0.3 when open
    confidence: float  # the probability that the point is within 0.05 eye distances of the iris centre
    closed: float | None = None  # the probability that the lids are closed; 0 if hidden or too small to measure

    @property
    def is_closed(self) -> bool:
        """Whether the eye is closed: by `closed` if the model measures it, otherwise by `openness`."""
        return self.openness < CLOSED_EYE_OPENNESS if self.closed is None else self.closed > 0.5


class Blink(Struct, frozen=True):
    """One blink, in seconds on the clock of the result that contains it."""

    start_time: float  # of the first frame in which the lids are closing
    end_time: float  # of the first frame in which they have reopened halfway


class Target(Struct, frozen=True):
    """A face, or one match of a one-point model, detected in the current frame."""

    id: int  # 0 from a method; the tracker assigns ids from 1
    confidence: float  # 0 to 1
    points: dict[str, Point]
    aim: Point  # the point that a head centres: the midpoint of the eyes, or a one-point model's point
    scale_px: float | None = None  # the eye distance, measured or implied by the scale of the match
    roll_deg: float | None = None  # positive is clockwise in the image
    eyes: dict[str, Eye] | None = None  # by point name
    yaw_deg: float | None = None  # the azimuth of the direction that the face points in: positive to the image's right
    pitch_deg: float | None = None  # its elevation: positive is up. Both are 0 towards the camera
    distance_m: float | None = None  # from the camera, where the field of view is known
    blink: Blink | None = None  # only in the frame where a blink ends
    blink_valid: bool | None = None  # whether a blink would be detected in this frame; None from `detect`

    @property
    def are_eyes_closed(self) -> bool:
        """Whether the eyes are closed on average and none is clearly open. Without `Eye.closed`, by mean openness."""
        eyes = (self.eyes or {}).values()
        if probabilities := [eye.closed for eye in eyes if eye.closed is not None]:
            return sum(probabilities) > _MIN_MEAN_CLOSED * len(probabilities) and min(probabilities) > _CLEARLY_OPEN
        return bool(sum([eye.openness for eye in eyes]) < CLOSED_EYE_OPENNESS * len(eyes))


class AttendedTrack(Struct, frozen=True):
    """The attended person's head, or the followed object, in one frame."""

    id: int  # the same as `Target.id` for a person
    box: Box
    source: Literal["face", "appearance"]  # the measurement that located it
    confidence: float  # 0 to 1


class AttentionState(Struct, frozen=True):
    """What a tracker attends to, from which another tracker can continue."""

    id: int
    box: Box
    is_object: bool  # given by `Tracker.follow`, rather than a person
    is_chosen: bool  # by the user, so that no other track replaces it, even while it is lost


class Result(Struct, frozen=True):
    """The tracker's output for one frame."""

    state: State
    fixation: Point
    targets: list[Target]  # in descending order of confidence
    attended: Target | None = None  # the element of `targets` that the fovea and the head follow
    path: tuple[Point, ...] = ()  # this frame's sequence of fixations, which leads to `fixation`
    track: AttendedTrack | None = None  # None while the state is `searching` or `lost`
    scene_index: int = 0  # the number of scene cuts so far


class Glimpse(Struct, frozen=True, eq=False):
    """A method's sampling grid around a fixation, with a score at each point, for display."""

    points: Float32Array  # (n, 2), in pixels
    likeness: Float32Array  # (n,), similarity to the model from 0 to 1


class Pose(Struct, frozen=True):
    """The pan and tilt angles of a head."""

    pan_deg: float
    tilt_deg: float


class ZoomSample(Struct, frozen=True):
    """A zoom position that the head reported, with the time of the measurement."""

    time_s: float
    position: float  # 0 is the widest angle, and 1 the longest optical focal length
    magnification: float | None = None  # relative to the widest angle; None if the lens's curve is unknown


class PoseSample(Struct, frozen=True, omit_defaults=True):
    """A pose that the head reported, with the time of the measurement."""

    time_s: float
    pose: Pose
    zoom: ZoomSample | None = None  # the latest one, which may be older than `time_s` and repeat in later samples


class MoveTo(Struct, frozen=True, tag="move_to", tag_field="kind"):
    """A position command."""

    goal: Pose
    speed_deg_per_s: float | None = None  # None selects the head's configured speed


class Drive(Struct, frozen=True, tag="drive", tag_field="kind"):
    """A velocity command."""

    pan_deg_per_s: float
    tilt_deg_per_s: float


class Stop(Struct, frozen=True, tag="stop", tag_field="kind"):
    """A command to stop both axes."""


Command = MoveTo | Drive | Stop


class ZoomTo(Struct, frozen=True, tag="zoom_to", tag_field="kind"):
    """A command to zoom to a `ZoomSample.position`, from 0 to 1."""

    position: float


class ZoomDrive(Struct, frozen=True, tag="zoom_drive", tag_field="kind"):
    """A command to zoom at a fraction of the maximum speed, from -1 (out) to 1 (in). 0 stops the zoom."""

    velocity: float


ZoomCommand = ZoomTo | ZoomDrive
STOP_ZOOM = ZoomDrive(0.0)  # valid for every head that zooms; `Stop` does not affect the zoom


class HeadTraits(Struct, frozen=True):
    """The capabilities and limits of a head. An axis with equal limits does not exist."""

    positions: bool = True  # accepts `MoveTo`
    velocities: bool = False  # accepts `Drive`
    feedback: bool = False  # reports its pose
    pan_limits_deg: tuple[float, float] = (-90.0, 90.0)
    tilt_limits_deg: tuple[float, float] = (-30.0, 30.0)
    speed_deg_per_s: float = 100.0
    step_deg: float = 0.1  # position resolution
    home: Pose = Pose(0.0, 0.0)
    period_s: float = 0.0  # minimum interval between commands
    zoom_positions: bool = False  # accepts `ZoomTo`
    zoom_velocities: bool = False  # accepts `ZoomDrive`
    zoom_feedback: bool = False  # fills in `PoseSample.zoom`
    zoom_travel_s: float = 4.0  # the nominal duration of a zoom from 0 to 1 at the maximum speed
    zoom_curve: tuple[tuple[float, float], ...] = ()  # (position, magnification) in ascending order; () if unknown

    @property
    def has_zoom(self) -> bool:
        """Whether the head accepts either zoom command."""
        return self.zoom_positions or self.zoom_velocities


class Health(Struct, frozen=True):
    """The connection state of a camera or head. `detail` gives the cause of a fault, or a warning."""

    state: Literal["ok", "stalled", "reconnecting", "halted"] = "ok"
    detail: str = ""


class Section(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The base class of configuration sections. Each package declares its own in its `settings` module."""
