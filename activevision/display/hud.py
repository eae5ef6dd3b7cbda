"""The head-up display: status badges, message banners, the legend, the timeline, insets and the help panel.

Each function lays out its element within `canvas.box`. `ui_scale` is pixels per UI unit.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2

from activevision.display import annotations, status_text, theme
from activevision.display.canvas import CachedLayer, Canvas, Colour
from activevision.display.glyphs import measure_text_width, wrap_text
from activevision.display.status_text import LegendSymbol
from activevision.display.viewport import Box, resize_image
from activevision.interfaces import Event, Status
from activevision.values import Eye, Image

# Lengths in UI units.
_BADGE_HEIGHT = 24
_BANNER_LINE_HEIGHT = 18
_FOOTER_HEIGHT = 26
_TIMELINE_CLICK_RADIUS = 9
_SYMBOL_WIDTHS = {"score": 46, "saccade": 26}
_DEFAULT_SYMBOL_WIDTH = 17

_BACKGROUND_OPACITY = 0.72
_WIDEST_STATE_TEXT = "● saccading"


class _Badge(NamedTuple):
    """One label of the status bar."""

    text: str
    colour: Colour
    bold: bool = False
    width_text: str = ""  # if given, the badge has the width of this text
    starts_row: bool = False


def draw_status_bar(canvas: Canvas, ui_scale: float, event: Event, status: Status, statistics: str) -> None:
    """Draw the badges along the top, wrapping to further rows, and `status.message` below them."""
    margin, height = round(theme.MARGIN * ui_scale), round(_BADGE_HEIGHT * ui_scale)
    font_size, row_left = theme.FONT_SIZE * ui_scale, canvas.box.left + margin
    x, y = row_left, canvas.box.top + margin
    for badge in _list_badges(event, status, statistics):
        width = measure_text_width(badge.width_text or badge.text, font_size, badge.bold) + 2 * margin
        if x > row_left and (badge.starts_row or x + width > canvas.box.right - margin):
            x, y = row_left, y + height + margin // 2
        canvas.draw_rounded_box(Box(x, y, width, height), height / 2, theme.BACKGROUND, _BACKGROUND_OPACITY)
        canvas.draw_text(badge.text, x + margin, y + height / 2, font_size, badge.colour, badge.bold)
        x += width + margin // 2
    draw_banners(canvas, ui_scale, [status.message], y + height + margin)


def _list_badges(event: Event, status: Status, statistics: str) -> list[_Badge]:
    state = event.result.state
    # The state's badge has a constant width, so that a change of state does not move the others.
    badges = [_Badge(f"● {state}", theme.STATE_COLOURS[state], bold=True, width_text=_WIDEST_STATE_TEXT)]
    badges += [_Badge(fault, theme.RED) for fault in status_text.list_device_faults(status)]
    if status.is_at_end:
        badges.append(_Badge("end of file", theme.AMBER))
    elif status.paused:
        badges.append(_Badge(f"paused at frame {event.frame}" if status.duration_s else "paused", theme.AMBER))
    if status.recording:
        badges.append(_Badge("● recording", theme.RED))
    if status.speed != 1:
        badges.append(_Badge(f"speed {status.speed:.3g}×", theme.AMBER))
    badges.append(_Badge(status_text.format_method(status), theme.TEXT))
    if status.source_health.state == "ok":
        badges.append(_Badge(statistics, theme.TEXT))
    if event.gaze:
        colour = theme.RED if event.gaze.mode == "halted" else theme.TEXT
        badges.append(_Badge(f"head: {status_text.format_head_state(event)}", colour, starts_row=True))
    if face_pose := status_text.format_face_pose(event):
        badges.append(_Badge(f"face: {face_pose}", theme.TEXT))
    return badges


def draw_banners(
    canvas: Canvas, ui_scale: float, messages: Sequence[str], top: int, colour: Colour = theme.AMBER
) -> None:
    """Draw each non-empty message as word-wrapped text on `colour`, stacked downwards from `top`."""
    margin, font_size = round(theme.MARGIN * ui_scale), round(theme.FONT_SIZE * ui_scale)
    left, line_height = canvas.box.left + margin, round(_BANNER_LINE_HEIGHT * ui_scale)
    for message in filter(None, messages):
        # Glyph widths are rounded to whole pixels, so a drawn line can be up to 4% wider than its layout.
        lines = wrap_text(message, font_size, round(0.96 * canvas.box.width) - 4 * margin)
        width = max(measure_text_width(line, font_size) for line in lines) + 2 * margin
        height = len(lines) * line_height + margin
        canvas.draw_rounded_box(Box(left, top, width, height), 6 * ui_scale, colour, 0.92)
        for index, line in enumerate(lines):
            centre_y = top + margin / 2 + (index + 0.5) * line_height
            canvas.draw_text(line, left + margin, centre_y, font_size, theme.BACKGROUND)
        top += height + margin // 2


def compute_footer_height_px(ui_scale: float) -> int:
    """Return the height of the bar that `draw_footer` draws."""
    return round(_FOOTER_HEIGHT * ui_scale)


def draw_footer(canvas: Canvas, ui_scale: float, legend: dict[LegendSymbol, str], right_text: str) -> None:
    """Draw a bar along the bottom, with `right_text` at its right end and as many legend entries as fit."""
    box, height, font_size = canvas.box, compute_footer_height_px(ui_scale), theme.SMALL_FONT_SIZE * ui_scale
    legend_width = box.width - theme.MARGIN * ui_scale - measure_text_width(right_text, font_size)
    layer = _make_footer_layer(box.width, ui_scale, tuple(legend.items()), legend_width)
    layer.composite_onto(canvas, box.left, box.bottom - height)
    canvas.draw_text(right_text, box.left + legend_width, box.bottom - height / 2, font_size, theme.TEXT)


@lru_cache(maxsize=4)
def _make_footer_layer(
    width: int, ui_scale: float, legend_entries: tuple[tuple[LegendSymbol, str], ...], legend_width: float
) -> CachedLayer:
    height, font_size = compute_footer_height_px(ui_scale), theme.SMALL_FONT_SIZE * ui_scale

    def draw_legend(canvas: Canvas) -> None:
        canvas.draw_rounded_box(canvas.box, 0, theme.BACKGROUND, _BACKGROUND_OPACITY)
        x = theme.MARGIN * ui_scale
        for symbol, label in legend_entries:
            symbol_width = _SYMBOL_WIDTHS.get(symbol, _DEFAULT_SYMBOL_WIDTH) * ui_scale
            if x + symbol_width + measure_text_width(label, font_size) > legend_width - 6 * ui_scale:
                break
            _draw_legend_symbol(canvas, ui_scale, symbol, x, height / 2)
            label_width = canvas.draw_text(label, x + symbol_width, height / 2, font_size, theme.SECONDARY_TEXT)
            x += symbol_width + label_width + 12 * ui_scale

    return CachedLayer((width, height), draw_legend)


def _draw_legend_symbol(canvas: Canvas, ui_scale: float, symbol: LegendSymbol, left: float, y: float) -> None:
    centre = (left + 6 * ui_scale, y)
    match symbol:
        case "score":
            for index, (blue, green, red) in enumerate(theme.SCORE_COLOUR_MAP[::63].tolist()):
                dot_centre = (left + (2 + 9 * index) * ui_scale, y)
                canvas.draw_disc(dot_centre, (2.2 + 0.45 * index) * ui_scale, (blue, green, red))
        case "saccade":
            annotations.draw_saccade(canvas, ui_scale, (left, y), (left + 18 * ui_scale, y))
        case "triangle":
            annotations.draw_triangle_marker(canvas, ui_scale, centre, 3.5 * ui_scale, theme.GREEN)
        case "aim":
            annotations.draw_aim_marker(canvas, 0.36 * ui_scale, centre)
        case "ring" | "closed" | "low_confidence":
            eye = Eye(openness=float(symbol != "closed"), confidence=float(symbol != "low_confidence"))
            annotations.draw_ring_marker(canvas, ui_scale, centre, 5 * ui_scale, theme.GREEN, eye)


def draw_timeline(canvas: Canvas, ui_scale: float, played_fraction: float) -> Box:
    """Draw a progress bar along the top of the footer, and return the box in which a click seeks."""
    box, click_radius = canvas.box, round(_TIMELINE_CLICK_RADIUS * ui_scale)
    y = box.bottom - compute_footer_height_px(ui_scale)
    playhead = (box.left + box.width * min(max(played_fraction, 0), 1), y)
    canvas.draw_line((box.left, y), (box.right, y), 3 * ui_scale, theme.SECONDARY_TEXT, 0.5)
    canvas.draw_line((box.left, y), playhead, 3 * ui_scale, theme.CYAN)
    canvas.draw_disc(playhead, 5 * ui_scale, theme.CYAN)
    return Box(box.left, y - click_radius, box.width, 2 * click_radius)


def draw_inset(canvas: Canvas, ui_scale: float, box: Box, image: Image, title: str) -> None:
    """Draw a BGR image resized to `box`, with a border and a title."""
    canvas.draw_image(resize_image(image, box.size), box.left, box.top)
    cv2.rectangle(canvas.image, (box.left, box.top), (box.right - 1, box.bottom - 1), theme.SECONDARY_TEXT)
    font_size = 10 * ui_scale
    title_width = measure_text_width(title, font_size) + round(8 * ui_scale)
    title_box = Box(box.left + 1, box.top + 1, title_width, round(15 * ui_scale))
    canvas.draw_rounded_box(title_box, 0, theme.BACKGROUND, 0.7)
    canvas.draw_text(title, box.left + 4 * ui_scale, title_box.top + title_box.height / 2, font_size, theme.TEXT)


def draw_help(canvas: Canvas, ui_scale: float, rows: Sequence[tuple[str, str]]) -> None:
    """Draw a centred table of `(key, description)` rows, reduced in size if necessary to fit."""
    box = canvas.box
    row_height = min(21 * ui_scale, box.height / (len(rows) + 2), box.width / 24)
    font_size = row_height * 0.62
    key_width = max(measure_text_width(key, font_size, bold=True) for key, _ in rows) + row_height
    description_width = max(measure_text_width(description, font_size) for _, description in rows)
    width, height = round(key_width + description_width + 2 * row_height), round((len(rows) + 1) * row_height)
    left, top = box.left + (box.width - width) // 2, box.top + (box.height - height) // 2
    canvas.draw_rounded_box(Box(left, top, width, height), 10 * ui_scale, theme.BACKGROUND, 0.92)
    for row_number, (key, description) in enumerate(rows, 1):
        centre_y = top + row_number * row_height
        canvas.draw_text(key, left + row_height, centre_y, font_size, theme.CYAN, bold=True)
        canvas.draw_text(description, left + row_height + key_width, centre_y, font_size, theme.TEXT)
