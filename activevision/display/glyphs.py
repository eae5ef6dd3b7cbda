"""Text measurement and rasterisation in the bundled DejaVu Sans font, with a glyph cache."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image as PillowImage
from PIL import ImageDraw, ImageFont

from activevision.values import Image

_FONT_DIRECTORY = Path(__file__).with_name("fonts")
_MAX_WRAPPED_CHARACTERS = 1000  # bounds the layout time of a long message
_WORD_PATTERN = re.compile(r"[\S\N{NO-BREAK SPACE}]+")


@lru_cache(maxsize=256)
def render_text_mask(text: str, size_px: int, bold: bool) -> Image:
    """Return the (height, width) coverage mask of one line of text, without kerning.

    It is assembled from cached glyphs: FreeType takes longer to render one changing number than the rest of the
    overlay takes.
    """
    return np.hstack([_render_glyph_mask(character, size_px, bold) for character in text or " "])


def measure_text_width(text: str, size_px: float, bold: bool = False) -> int:
    """Return the width of one line of text, in pixels."""
    return int(render_text_mask(text, round(size_px), bold).shape[1])


@lru_cache(maxsize=64)
def wrap_text(text: str, size_px: int, width_px: int, max_lines: int = 4) -> Sequence[str]:
    """Break `text` between words into lines of at most `width_px`, and truncate it to `max_lines` with an ellipsis."""
    font, lines = _load_font(size_px, bold=False), [""]
    for word in _WORD_PATTERN.findall(text[:_MAX_WRAPPED_CHARACTERS]):
        if lines[-1] and font.getlength(f"{lines[-1]} {word}") > width_px:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".lstrip()
    return lines if len(lines) <= max_lines else [*lines[: max_lines - 1], lines[max_lines - 1] + " …"]


@lru_cache(maxsize=16)
def _load_font(size_px: int, bold: bool) -> ImageFont.FreeTypeFont:
    path = _FONT_DIRECTORY / ("DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf")
    return ImageFont.truetype(path, max(size_px, 1), layout_engine=ImageFont.Layout.BASIC)


@lru_cache(maxsize=1024)
def _render_glyph_mask(character: str, size_px: int, bold: bool) -> Image:
    font = _load_font(size_px, bold)
    left, _, right, _ = font.getbbox(character)
    left_overhang = -min(left, 0)
    width = round(max(font.getlength(character), right, 1) + left_overhang)
    mask = PillowImage.new("L", (width, sum(font.getmetrics())))
    ImageDraw.Draw(mask).text((left_overhang, 0), character, 255, font)
    return np.array(mask)
