"""The annotations drawn over the camera image: the score map, the fixation trail, the targets and the track.

`ui_scale` is pixels per UI unit (see `theme.compute_ui_scale`). A `centre` is in canvas pixels.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from activevision.display import theme
from activevision.display.canvas import Canvas, Colour, make_strokes
from activevision.display.glyphs import measure_text_width
from activevision.display.render_state import TRAIL_DURATION_S, RenderState
from activevision.display.viewport import Box, Viewport
from activevision.values import MIN_TRACK_CONFIDENCE, AttendedTrack, Eye, Float32Array, Glimpse, Point, Target

LOW_EYE_CONFIDENCE = 0.5  # below this, the point is more probably off the iris than on it

_MIN_SACCADE_LENGTH = 12  # UI units; a shorter segment is drawn as pursuit
_SEARCH_OPACITY_DECAY = 0.82  # for each newer segment, since a search makes many saccades in one frame
_MIN_SACCADE_OPACITY = 0.1
_DEFAULT_TARGET_SCALE = 50  # UI units, for a target with no scale
_EYE_RADIUS_FRACTION = 0.25  # of the eye distance, so that the ring encloses the eye and covers none of it
_MIN_CENTRE_DOT_RADIUS = 12  # UI units; in a smaller ring, a dot would cover the pupil
_DASH_LENGTH = 7  # UI units
_MAX_DASHES_PER_EDGE = 100
_STATUS_BAR_HEIGHT = 36  # UI units that a target's label stays clear of


def draw_score_map(
    canvas: Canvas, viewport: Viewport, ui_scale: float, score_map: Glimpse, sampled_fixation: Point, fixation: Point
) -> None:
    """Draw one dot for each grid point, with its size and colour set by its score.

    The dots are translated by the fixation's movement since `score_map` was computed, at `sampled_fixation`.
    """
    if len(score_map.points):
        (x0, y0), (x1, y1) = viewport.to_canvas(sampled_fixation), viewport.to_canvas(fixation)
        canvas.draw_strokes(_make_score_map_dots(score_map, viewport, ui_scale), (x1 - x0, y1 - y0))


@lru_cache(maxsize=4)
def _make_score_map_dots(score_map: Glimpse, viewport: Viewport, ui_scale: float) -> Float32Array:
    scores = np.fmin(np.fmax(score_map.likeness, 0), 1)  # unlike np.clip, this maps NaN to 0
    centres = viewport.to_canvas_array(score_map.points)
    # The radius follows the grid spacing, so that the dots do not cover a small face.
    spacing = float(np.abs(centres - centres[0]).max()) / math.sqrt(len(centres))
    radii = (0.85 + 0.9 * scores) * min(max(spacing * 0.25, 1.3 * ui_scale), 2.8 * ui_scale)
    return make_score_dots(centres, scores, radii, ui_scale)


def make_score_dots(
    centres: NDArray[np.floating], scores: NDArray[np.floating], radii: NDArray[np.floating], ui_scale: float
) -> Float32Array:
    """Return the strokes of n outlined dots at `centres` (n, 2), coloured by `scores` from 0 to 1."""
    outlines = make_strokes(centres, centres, radii + 0.7 * ui_scale, theme.TEXT, 0.25 + 0.3 * scores)
    colours = theme.SCORE_COLOUR_MAP[(scores * 255).astype(np.intp)]
    return np.concatenate([outlines, make_strokes(centres, centres, radii, colours, 0.7 + 0.3 * scores)])


def draw_trail(canvas: Canvas, viewport: Viewport, ui_scale: float, state: RenderState) -> None:
    """Draw the recent saccades, and pursuit as a thin line. Opacity decreases linearly with age."""
    is_searching = state.event.result.state == "searching"
    for newer_count, segment in enumerate(reversed(state.trail)):
        start, end = viewport.to_canvas(segment.start), viewport.to_canvas(segment.end)
        opacity = 1 - (state.event.time_s - segment.time_s) / TRAIL_DURATION_S
        if math.dist(start, end) < _MIN_SACCADE_LENGTH * ui_scale:
            canvas.draw_line(start, end, 1.4 * ui_scale, theme.CYAN, 0.6 * opacity)
            continue
        if is_searching:
            opacity *= _SEARCH_OPACITY_DECAY**newer_count
        if opacity > _MIN_SACCADE_OPACITY:
            draw_saccade(canvas, ui_scale, start, end, 0.85 * opacity, opacity)


def draw_saccade(
    canvas: Canvas, ui_scale: float, start: Point, end: Point, line_opacity: float = 1.0, end_opacity: float = 1.0
) -> None:
    """Draw a line that widens towards a disc at `end`."""
    canvas.draw_tapered_line(start, end, (0.6 * ui_scale, 3 * ui_scale), theme.CYAN, line_opacity)
    canvas.draw_disc(end, 3 * ui_scale, theme.CYAN, end_opacity)


def draw_crosshair(canvas: Canvas, ui_scale: float, centre: Point, colour: Colour) -> None:
    """Draw a cross with an open centre."""
    x, y = centre
    for dx, dy in ((ui_scale, 0), (-ui_scale, 0), (0, ui_scale), (0, -ui_scale)):
        canvas.draw_line((x + 4 * dx, y + 4 * dy), (x + 8 * dx, y + 8 * dy), 1.6 * ui_scale, colour)


def draw_aim_marker(canvas: Canvas, ui_scale: float, centre: Point) -> None:
    """Draw four corner brackets around the aim point, where a head holds its target."""
    for dx, dy in ((ui_scale, ui_scale), (-ui_scale, ui_scale), (ui_scale, -ui_scale), (-ui_scale, -ui_scale)):
        x, y = centre[0] + 15 * dx, centre[1] + 15 * dy
        canvas.draw_line((x, y), (x - 6 * dx, y), 1.4 * ui_scale, theme.TEXT, 0.9)
        canvas.draw_line((x, y), (x, y - 6 * dy), 1.4 * ui_scale, theme.TEXT, 0.9)


def has_ring_marker(point_name: str, point_count: int) -> bool:
    """Return whether a point is drawn as a ring: an eye, or a model's only point. Any other is a triangle."""
    return point_name.endswith("eye") or point_count == 1


def draw_target(canvas: Canvas, viewport: Viewport, ui_scale: float, target: Target, is_attended: bool) -> None:
    """Draw a marker on each of the target's points, its direction, and a label with its id, confidence and distance."""
    colour = theme.GREEN if is_attended else theme.TEXT
    scale_px = target.scale_px * viewport.scale if target.scale_px else _DEFAULT_TARGET_SCALE * ui_scale
    radius = max(_EYE_RADIUS_FRACTION * scale_px, 3 * ui_scale)
    roll_rad = math.radians(target.roll_deg or 0) * (-1 if viewport.mirror else 1)
    for name, point in target.points.items():
        centre = viewport.to_canvas(point)
        if has_ring_marker(name, len(target.points)):
            draw_ring_marker(canvas, ui_scale, centre, radius, colour, (target.eyes or {}).get(name), roll_rad)
        else:
            draw_triangle_marker(canvas, ui_scale, centre, min(0.4 * radius, 3.5 * ui_scale), colour)
    _draw_face_direction(canvas, viewport, ui_scale, target, scale_px, colour)
    # A face's label is outside the head. The outline of a one-point target is unknown, so its label is by the ring.
    offsets_px = (1.3 * scale_px, 1.7 * scale_px) if len(target.points) > 1 else (2 * radius, 2 * radius)
    label = f"#{target.id}  {target.confidence:.0%}" if target.id else f"{target.confidence:.0%}"
    if target.distance_m is not None:
        label += f"  {target.distance_m:.1f} m"
    draw_label(
        canvas, ui_scale, label, viewport.to_canvas(target.aim), offsets_px, theme.GREEN if is_attended else None
    )


def _draw_face_direction(
    canvas: Canvas, viewport: Viewport, ui_scale: float, target: Target, length_px: float, colour: Colour
) -> None:
    """Draw the projection of the face's direction from its nose, as an outlined line that widens towards the viewer."""
    if target.yaw_deg is None or target.pitch_deg is None:
        return
    yaw_rad, pitch_rad = math.radians(target.yaw_deg) * (-1 if viewport.mirror else 1), math.radians(target.pitch_deg)
    x, y = viewport.to_canvas(target.points.get("nose", target.aim))
    end = x + length_px * math.cos(pitch_rad) * math.sin(yaw_rad), y - length_px * math.sin(pitch_rad)
    canvas.draw_tapered_line((x, y), end, (2.4 * ui_scale, 5 * ui_scale), theme.SHADOW, 0.4)
    canvas.draw_tapered_line((x, y), end, (1.2 * ui_scale, 3 * ui_scale), colour, 1.0)


def draw_track(canvas: Canvas, viewport: Viewport, ui_scale: float, track: AttendedTrack) -> None:
    """Draw the track's box and label: cyan and solid if it is measured, amber and dashed if it is only predicted."""
    is_predicted = track.confidence < MIN_TRACK_CONFIDENCE
    colour = theme.AMBER if is_predicted else theme.CYAN
    left, top, width, height = track.box
    corners = viewport.to_canvas((left, top)), viewport.to_canvas((left + width, top + height))
    draw_rectangle(canvas, ui_scale, corners, colour, is_dashed=is_predicted)
    label = f"#{track.id}  predicted" if is_predicted else f"#{track.id}  {track.confidence:.0%}"
    centre = viewport.to_canvas((left + width / 2, top + height / 2))
    offset_px = height * viewport.scale / 2 + 4 * ui_scale
    draw_label(canvas, ui_scale, label, centre, (offset_px, offset_px), colour)


def draw_rectangle(
    canvas: Canvas, ui_scale: float, corners: tuple[Point, Point], colour: Colour, *, is_dashed: bool = False
) -> None:
    """Draw the outline of the axis-aligned rectangle with two opposite `corners`, in canvas pixels."""
    (x0, y0), (x1, y1) = corners
    vertices = [complex(x0, y0), complex(x1, y0), complex(x1, y1), complex(x0, y1)]
    dashes = []
    for start, end in zip(vertices, vertices[1:] + vertices[:1], strict=True):
        gap_count = min(int(abs(end - start) / (2 * _DASH_LENGTH * ui_scale)), _MAX_DASHES_PER_EDGE) if is_dashed else 0
        step = (end - start) / (2 * gap_count + 1)
        dashes += [(start + 2 * index * step, start + (2 * index + 1) * step) for index in range(gap_count + 1)]
    for width, line_colour, opacity in ((3.6, theme.SHADOW, 0.3), (2.0, colour, 1.0)):
        for start, end in dashes:
            canvas.draw_line((start.real, start.imag), (end.real, end.imag), width * ui_scale, line_colour, opacity)


def draw_label(
    canvas: Canvas, ui_scale: float, label: str, centre: Point, offsets_px: tuple[float, float], colour: Colour | None
) -> None:
    """Draw `label` `offsets_px[0]` above `centre` or, if the status bar is there, `offsets_px[1]` below it.

    `colour` fills its background, which is otherwise dark.
    """
    (x, y), bounds, font_size = centre, canvas.box, theme.SMALL_FONT_SIZE * ui_scale
    width, height = measure_text_width(label, font_size, bold=True) + round(12 * ui_scale), round(17 * ui_scale)
    left = min(max(x - width / 2, bounds.left), bounds.right - width)
    top = y - max(offsets_px[0], 20 * ui_scale) - height
    if top < bounds.top + _STATUS_BAR_HEIGHT * ui_scale:
        top = y + max(offsets_px[1], 20 * ui_scale)
    box = Box(round(left), round(top), width, height)
    fill_colour, text_colour = (colour, theme.BACKGROUND) if colour else (theme.BACKGROUND, theme.TEXT)
    canvas.draw_rounded_box(box, height / 2, fill_colour, 0.9 if colour else 0.7)
    canvas.draw_text(label, box.left + 6 * ui_scale, box.top + height / 2, font_size, text_colour, bold=True)


def draw_ring_marker(
    canvas: Canvas,
    ui_scale: float,
    centre: Point,
    radius: float,
    colour: Colour,
    eye: Eye | None,
    roll_rad: float = 0.0,
) -> None:
    """Draw a ring: amber and dotted if `eye` has low confidence, and with a bar at `roll_rad` if it is closed."""
    x, y = centre
    if eye and eye.confidence < LOW_EYE_CONFIDENCE:
        colour, dot_count = theme.AMBER, min(max(round(1.1 * radius / ui_scale), 6), 16)
        dot_radius = min(1.4 * ui_scale, 0.25 * radius)
        for angle in (math.tau * index / dot_count for index in range(dot_count)):
            canvas.draw_disc((x + radius * math.cos(angle), y + radius * math.sin(angle)), dot_radius, colour)
    else:
        canvas.draw_ring(centre, radius, 2.6 * ui_scale, theme.SHADOW, 0.25)
        canvas.draw_ring(centre, radius, 1.3 * ui_scale, colour)
    if eye and eye.is_closed:
        dx, dy = 1.3 * radius * math.cos(roll_rad), 1.3 * radius * math.sin(roll_rad)
        canvas.draw_line((x - dx, y - dy), (x + dx, y + dy), 2.4 * ui_scale, colour)
    elif radius >= _MIN_CENTRE_DOT_RADIUS * ui_scale:
        canvas.draw_disc(centre, 1.2 * ui_scale, colour)


def draw_triangle_marker(canvas: Canvas, ui_scale: float, centre: Point, radius: float, colour: Colour) -> None:
    """Draw the outline of a triangle that points up."""
    x, y = centre
    vertices = [(x, y - radius), (x + radius, y + 0.7 * radius), (x - radius, y + 0.7 * radius)]
    for index, vertex in enumerate(vertices):
        canvas.draw_line(vertices[index - 1], vertex, 1.4 * ui_scale, colour)
