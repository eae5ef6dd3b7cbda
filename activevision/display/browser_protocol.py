"""The JSON messages that the browser page and `BrowserView` exchange over a WebSocket.

The page sends `FrameRequest` when it has displayed the previous frame. The server replies with one `Update`, followed
by a binary JPEG message if `has_frame` is true. The server's last message is `RunEnd`.
"""

import math
from typing import Annotated

from msgspec import Meta, Struct

from activevision.display import key_bindings, status_text
from activevision.display.render_state import PLOT_DURATION_S, PlotSample, RenderState
from activevision.display.stabilised_crop import get_attended_id
from activevision.display.status_text import LegendSymbol
from activevision.interfaces import Status
from activevision.values import Point, Result

MAX_LISTED_TARGETS = 40  # in a larger crowd, the others can still be clicked

_Fraction = Annotated[float, Meta(ge=0, le=1)]
_Coordinate = Annotated[float, Meta(ge=-1e6, le=1e6)]


class FrameRequest(Struct, tag="next", tag_field="kind"):
    """Requests one `Update`."""


class Click(Struct, tag="click", tag_field="kind"):
    """A click or a tap on the frame, in fractions of its width and height."""

    x: _Fraction
    y: _Fraction


class Drag(Struct, tag="drag", tag_field="kind"):
    """A box dragged on the frame, as two opposite corners in fractions of its width and height."""

    start: tuple[_Fraction, _Fraction]
    end: tuple[_Fraction, _Fraction]


class TargetChoice(Struct, tag="choose", tag_field="kind"):
    """A press of a target's button, with the latest `ListedTarget.aim`."""

    aim: tuple[_Coordinate, _Coordinate]


class TimelineMove(Struct, tag="seek", tag_field="kind"):
    """A position on the timeline, as a fraction of the file's duration."""

    fraction: _Fraction


class KeyPress(Struct, tag="press", tag_field="kind"):
    """A key, or a button identified by its key. No key quits, since a page could not start the run again."""

    key: Annotated[str, Meta(pattern=r"^(space|escape|left|right|up|down|[ghmnrs0-9,.+=\[\]-])$")]


PageInput = Click | Drag | TargetChoice | TimelineMove | KeyPress
PageMessage = FrameRequest | PageInput


class ListedTarget(Struct):
    """A target that the page offers as a button."""

    id: int
    aim: Point  # in display pixels
    label: str
    attended: bool


class RunState(Struct, rename="camel"):
    """The values that the page displays from the latest frame."""

    tracker_state: str
    time_s: float
    details: dict[str, str]  # text for each element id
    legend: dict[LegendSymbol, str]
    targets: list[ListedTarget]  # in ascending order of id
    can_steer: bool
    help_rows: list[tuple[str, str]]
    error_unit: str
    plot_duration_s: float
    new_samples: list[PlotSample]  # the page keeps those of earlier updates


class RunStatus(Struct, rename="camel"):
    """The fields of `Status` that the page displays. They also change while no frame arrives."""

    message: str
    device_faults: list[str]
    is_stalled: bool
    frames_per_s: float
    paused: bool
    real_time: bool
    speed: float
    duration_s: float | None
    is_at_end: bool
    recording: bool
    recording_path: str


class Update(Struct, rename="camel"):
    """The reply to a `FrameRequest`."""

    has_frame: bool
    status: RunStatus | None  # None before the loop has started
    run: RunState | None  # None before the first frame
    search_caption: str = ""  # empty unless the frame is a step of a search


class RunEnd(Struct, rename="camel"):
    """Sent without a request, just before the server closes the connection."""

    end_reason: str
    recording_path: str


def build_run_status(status: Status) -> RunStatus:
    """Describe `status` for the page."""
    return RunStatus(
        message=status.message,
        device_faults=status_text.list_device_faults(status),
        is_stalled=status.source_health.state != "ok",
        frames_per_s=status.frames_per_s,
        paused=status.paused,
        real_time=status.real_time,
        speed=status.speed,
        duration_s=status.duration_s,
        is_at_end=status.is_at_end,
        recording=status.recording,
        recording_path=status.recording_path,
    )


def build_run_state(state: RenderState, previous_state: RenderState | None) -> RunState:
    """Describe `state` for a page that last received `previous_state`."""
    event, status = state.event, state.status
    last_sent_time_s = -math.inf
    if previous_state and previous_state.event.time_s <= event.time_s:  # after a backward seek, resend all samples
        last_sent_time_s = previous_state.event.time_s
    return RunState(
        tracker_state=event.result.state,
        time_s=event.time_s,
        details={
            "method": status_text.format_method(status),
            "head": status_text.format_head_state(event),
            "face-pose": status_text.format_face_pose(event) or "–",
            "error-title": "Error" if event.gaze else "Fixation shift",
            "time": status_text.format_playback_time(event.time_s, status.duration_s),
            "frame-index": str(event.frame),
        },
        legend=status_text.build_legend(status),
        targets=_list_targets(event.result, "Face" if status.measures_eyes else "Target"),
        can_steer=key_bindings.can_steer(state),
        help_rows=key_bindings.list_help_rows(state, in_browser=True),
        error_unit="°" if event.gaze else " px",
        plot_duration_s=PLOT_DURATION_S,
        new_samples=[sample for sample in state.plot_samples if sample.time_s > last_sent_time_s],
    )


def _list_targets(result: Result, noun: str) -> list[ListedTarget]:
    """List the most confident targets, and always the attended one, even if only its track is known."""
    attended_id = get_attended_id(result)
    aims = {target.id: target.aim for target in result.targets[:MAX_LISTED_TARGETS]}
    labels = {target_id: f"{noun} {target_id}" for target_id in aims}
    if attended_id is not None:
        aims[attended_id] = result.attended.aim if result.attended else result.fixation
        labels[attended_id] = f"{noun if result.attended else 'Track'} {attended_id}"
    return [ListedTarget(id_, aims[id_], labels[id_], id_ == attended_id) for id_ in sorted(aims)]
