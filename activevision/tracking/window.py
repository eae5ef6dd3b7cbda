"""Resampling of a fixed-size colour window around a target, from BGR, grey or planar YCbCr frames."""

from collections.abc import Callable
from typing import cast

import cv2
import numpy as np
from msgspec import Struct

from activevision.values import Box, ChromaPlanes, Image
from activevision.vision.images import NEUTRAL_CHROMA
lazy from activevision.tracking.luma import subsample_luma

WINDOW_PX = 64
WINDOW_TO_BOX_RATIO = 2.5
_MAX_UNFILTERED_STEP_PX = 1.5  # above this sample spacing, a window is supersampled twice to limit aliasing
_MIN_UNINTERPOLATED_STEP_PX = 4.0  # above this one, rounding a sample to whole pixels hardly moves it


class Region(Struct, frozen=True, gc=False):
    """An axis-aligned rectangle in source pixels. `centre` is x + iy."""

    centre: complex
    width_px: float
    height_px: float

    @classmethod
    def from_box(cls, box: Box) -> Region:
        """Convert (left, top, width, height)."""
        left, top, width_px, height_px = box
        return cls(complex(left + width_px / 2, top + height_px / 2), width_px, height_px)

    def to_box(self) -> Box:
        """Convert to (left, top, width, height)."""
        centre, width_px, height_px = self.centre, self.width_px, self.height_px
        return centre.real - 0.5 * width_px, centre.imag - 0.5 * height_px, width_px, height_px

    def move_to(self, centre: complex, scale_ratio: float = 1.0) -> Region:
        """Return the region at `centre`, with both sides multiplied by `scale_ratio`."""
        return Region(centre, self.width_px * scale_ratio, self.height_px * scale_ratio)

    def compute_distance(self, point: complex) -> float:
        """Return the distance from the centre to `point`, with each axis in units of the region's side."""
        offset = point - self.centre
        return abs(complex(offset.real / self.width_px, offset.imag / self.height_px))

    def compute_visible_fraction(self, frame_size: tuple[int, int]) -> float:
        """Return the fraction of the area that lies inside a frame of (width, height)."""
        left, top, width_px, height_px = self.to_box()
        visible_width_px = min(left + width_px, frame_size[0]) - max(left, 0)
        visible_height_px = min(top + height_px, frame_size[1]) - max(top, 0)
        return max(visible_width_px, 0) * max(visible_height_px, 0) / (width_px * height_px)


class WindowSampler(Struct, eq=False):
    """Samples windows of one frame. Only the sampled pixels are read and converted."""

    image: Image
    frame_size: tuple[int, int]  # width and height
    get_chroma: Callable[[], ChromaPlanes] | None = None  # supplies the colour of a grey `image`; called at most once
    _chroma: ChromaPlanes | None = None

    def sample_luma(self, reduced_size: tuple[int, int], crop: tuple[int, int, int, int] | None = None) -> Image:
        """Return the luma of the frame, reduced to (width, height) by nearest-neighbour sampling.

        `crop` is (left, top, width, height) inside the reduced image, and selects the part to compute.
        """
        image, (column_count, row_count) = self.image, reduced_size
        left, top, width, height = crop or (0, 0, column_count, row_count)
        luma = np.empty((height, width), np.uint8)
        subsample_luma(image if image.ndim == 3 else image[:, :, None], column_count, row_count, left, top, luma)
        return luma

    def sample_window(self, region: Region) -> Image:
        """Return the (64, 64, 3) YCrCb window of `WINDOW_TO_BOX_RATIO` times `region`. Edges are replicated."""
        extent = complex(region.width_px, region.height_px) * WINDOW_TO_BOX_RATIO
        window = _resample_window(self.image, region.centre, extent)
        if window.ndim == 3:
            return cast(Image, cv2.cvtColor(window, cv2.COLOR_BGR2YCrCb))
        if self.get_chroma is None:
            neutral = np.full_like(window, NEUTRAL_CHROMA)
            return cast(Image, cv2.merge([window, neutral, neutral]))
        blue_plane, red_plane = self._chroma = self._chroma or self.get_chroma()
        x_ratio, y_ratio = blue_plane.shape[1] / self.frame_size[0], blue_plane.shape[0] / self.frame_size[1]
        centre = complex((region.centre.real + 0.5) * x_ratio - 0.5, (region.centre.imag + 0.5) * y_ratio - 0.5)
        extent = complex(extent.real * x_ratio, extent.imag * y_ratio)
        chroma = [_warp_window(plane, centre, extent, WINDOW_PX) for plane in (red_plane, blue_plane)]
        return cast(Image, cv2.merge([window, *chroma]))


def _resample_window(image: Image, centre: complex, extent: complex) -> Image:
    """Return the window of size `extent` (width + i height) around `centre`, supersampled if it would alias."""
    if max(extent.real, extent.imag) <= _MAX_UNFILTERED_STEP_PX * WINDOW_PX:
        return _warp_window(image, centre, extent, WINDOW_PX)
    is_coarse = min(extent.real, extent.imag) > _MIN_UNINTERPOLATED_STEP_PX * WINDOW_PX
    supersampled = _warp_window(
        image, centre, extent, 2 * WINDOW_PX, cv2.INTER_NEAREST if is_coarse else cv2.INTER_LINEAR
    )
    return cast(Image, cv2.resize(supersampled, (WINDOW_PX, WINDOW_PX), interpolation=cv2.INTER_AREA))


def _warp_window(
    image: Image, centre: complex, extent: complex, side_px: int, interpolation: int = cv2.INTER_LINEAR
) -> Image:
    step = extent / side_px
    origin = centre - step * (side_px - 1) / 2
    matrix = np.array([[step.real, 0, origin.real], [0, step.imag, origin.imag]])
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cast(Image, cv2.warpAffine(image, matrix, (side_px, side_px), flags=flags, borderMode=cv2.BORDER_REPLICATE))
