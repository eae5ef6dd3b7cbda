"""The status strings and legend labels that the overlay and the browser page share."""

from typing import Literal

from activevision.display.annotations import has_ring_marker
from activevision.interfaces import Event, Status

LegendSymbol = Literal["score", "saccade", "ring", "aim", "closed", "low_confidence", "triangle"]


def list_device_faults(status: Status) -> list[str]:
    """Return a label such as "camera stalled" for each device whose health is not `ok`."""
    healths = {"camera": status.source_health, "head": status.head_health}
    return [f"{device} {health.state}" for device, health in healths.items() if health.state != "ok"]


def format_method(status: Status) -> str:
    """Return the method's name and its grid."""
    return f"{status.method} · {status.grid}"


def format_head_state(event: Event) -> str:
    """Return the gaze mode and the pose, or an empty string with the `fovea` head."""
    gaze = event.gaze
    return f"{gaze.mode}  pan {gaze.pose.pan_deg:+.1f}°  tilt {gaze.pose.tilt_deg:+.1f}°" if gaze else ""


def format_face_pose(event: Event) -> str:
    """Return the attended face's yaw and pitch as in the events, or an empty string if they are not measured."""
    target = event.result.attended
    if target is None or target.yaw_deg is None or target.pitch_deg is None:
        return ""
    return f"yaw {target.yaw_deg:+z.0f}°  pitch {target.pitch_deg:+z.0f}°"


def format_playback_time(time_s: float, duration_s: float | None = None) -> str:
    """Return `time_s` as M:SS or H:MM:SS, followed by `duration_s` if that is known."""
    if duration_s:
        return f"{format_playback_time(time_s)} / {format_playback_time(duration_s)}"
    minutes, seconds = divmod(max(int(time_s), 0), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def build_legend(status: Status) -> dict[LegendSymbol, str]:
    """Return the label of each symbol that this run can draw, in order of priority."""
    names = status.point_names
    ring_names = [name for name in names if has_ring_marker(name, len(names))]
    triangle_names = [name for name in names if name not in ring_names]
    rings_are_eyes = bool(ring_names) and all(name.endswith("eye") for name in ring_names)
    generic_point_label = "other point" if ring_names else "point"
    labels: dict[LegendSymbol, str] = {
        "score": "eye score" if rings_are_eyes else "score",
        "saccade": "saccade",
        "ring": "eye" if rings_are_eyes else "".join(ring_names),
        "aim": "aim" if status.aim else "",
        "closed": "closed" if status.measures_eyes else "",
        "low_confidence": "uncertain" if status.measures_eyes else "",
        "triangle": "".join(triangle_names) if len(triangle_names) < 2 else generic_point_label,
    }
    return {symbol: label for symbol, label in labels.items() if label}
