"""A half-octave Gaussian pyramid, its difference-of-Gaussian keypoints, and polar patches sampled from it.

Conventions of this package:

- A position is a complex number x + iy, in pixels of the source image.
- A target's size is its unit of length; for a face it is the eye distance.
- A pose is a position and a `scale_rotation`, size × e^(i roll), so that the model offset u lies at
  `position + scale_rotation * u`. An array of poses is (n, 2), with the position in column 0.
"""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from activevision.methods.signature.sampling import (
    ANGLE_COUNT,
    LEVEL_ZOOMS,
    RING_RADII,
    interpolate_levels,
    interpolate_patches,
)
from activevision.values import Image
from activevision.vision.images import to_grey

FloatArray = NDArray[np.floating[Any]]
ComplexArray = NDArray[np.complexfloating[Any, Any]]
IndexArray = NDArray[np.signedinteger[Any]]
Poses = ComplexArray
Box = tuple[float, float, float, float]  # left, top, right, bottom

MIN_LEVEL_COUNT = 8
MIN_KEYPOINT_CONTRAST = 0.05  # grey levels; a weaker extremum is rounding noise


class HalfOctavePyramid:
    """The image, or `box` within it, sampled every `step_px` × √2ⁿ pixels and blurred by 0.7 samples on level n.

    All levels are views of `samples`. Each row of `layout` is a level's start index, height and width.
    """

    def __init__(self, image: Image, step_px: float = 1.0, box: Box | None = None, max_level_count: int = 99) -> None:
        height, width = image.shape[:2]
        left, top, right, bottom = box or (0, 0, width, height)
        left, top = int(min(max(left, 0), width - 1)), int(min(max(top, 0), height - 1))
        crop = to_grey(image[top : max(int(bottom), top + 1), left : max(int(right), left + 1)])
        self.step_px = step_px
        self.origin = complex(left - 0.5, top - 0.5)  # the top-left corner of every level
        level_count = min(max_level_count, max(MIN_LEVEL_COUNT, int(2 * math.log2(max(crop.shape) / step_px / 2))))
        zooms = LEVEL_ZOOMS[:level_count] / step_px
        shapes = np.maximum(np.ceil(np.outer(zooms, crop.shape)), 2).astype(np.int64)
        ends = np.cumsum(shapes.prod(axis=1))
        self.layout = np.column_stack([ends - shapes.prod(axis=1), shapes])
        self.samples = np.empty(ends[-1], np.float32)
        self.levels = self.split_levels(self.samples)
        self._fill_levels(crop)

    def split_levels(self, samples: FloatArray) -> list[FloatArray]:
        """Return 2-D views of the levels of an array that has the layout of `self.samples`."""
        return [samples[start : start + height * width].reshape(height, width) for start, height, width in self.layout]

    def find_extrema(self, min_contrast: float = MIN_KEYPOINT_CONTRAST) -> tuple[ComplexArray, IndexArray]:
        """Return the positions and level indices of the spatial extrema of each level's difference of Gaussians."""
        positions = []
        neighbourhood = np.ones((3, 3), np.uint8)
        for index, level in enumerate(self.levels):
            response = cv2.GaussianBlur(level, (7, 7), 1.0) - cv2.GaussianBlur(level, (11, 11), 1.8)
            maxima = (response == cv2.dilate(response, neighbourhood)) & (response > min_contrast)
            minima = (response == cv2.erode(response, neighbourhood)) & (response < -min_contrast)
            y, x = np.divmod(np.flatnonzero(maxima | minima), level.shape[1])
            positions.append(self.origin + (x + 0.5 + 1j * (y + 0.5)) * self.step_px * 2 ** (index / 2))
        return np.concatenate(positions), np.repeat(np.arange(len(positions)), list(map(len, positions)))

    def sample_patches(self, poses: Poses, ring_step: int = 1) -> FloatArray:
        """Return (n, taps) zero-mean grey levels on every `ring_step`th ring of PATCH_GRID.

        Borders are replicated, and an invalid pose gives zeros.
        """
        local_poses = np.ascontiguousarray((np.asarray(poses, np.complex128) - [self.origin, 0]) / self.step_px)
        return interpolate_patches(self.samples, self.layout, local_poses, ring_step)

    def sample_levels(self, maps: FloatArray, positions: ComplexArray) -> FloatArray:
        """Return the (levels × maps, n) values at `positions` of `maps`, each a row with the layout of `samples`."""
        local = (np.asarray(positions, np.complex128) - self.origin) / self.step_px
        return interpolate_levels(maps, self.layout, local.real.astype(np.float32), local.imag.astype(np.float32))

    def _fill_levels(self, crop: Image) -> None:
        """Blur and resample `crop` into level 0, and each level into the next."""
        factor = self.step_px
        while factor >= 2 and min(crop.shape) >= 2:
            crop, factor = np.asarray(cv2.resize(crop, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)), factor / 2
        source: FloatArray = crop.astype(np.float32)
        sigma = max(0.5, math.sqrt(0.49 * factor**2) - 0.35)
        for level in self.levels:
            matrix = np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2]])
            blurred, flags = cv2.GaussianBlur(source, (5, 5), sigma), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            cv2.warpAffine(blurred, matrix, level.shape[::-1], level, flags, cv2.BORDER_REPLICATE)
            source, factor, sigma = level, math.sqrt(2), 0.57


def make_poses(positions: ComplexArray, scale_rotations: ComplexArray | FloatArray | complex) -> Poses:
    """Broadcast `positions` against `scale_rotations`, and stack them into (..., 2) poses."""
    poses = np.empty((*np.broadcast(positions, scale_rotations).shape, 2), np.complex128)
    poses[..., 0], poses[..., 1] = positions, scale_rotations
    return poses


def rotate_weights(weights: FloatArray, rotation_count: int) -> FloatArray:
    """Return (rotation_count, ..., len(PATCH_GRID)): `weights` rotated by each multiple of 360° / `rotation_count`.

    On a polar grid a rotation is a cyclic shift of each ring. The Fourier shift theorem gives fractional shifts.
    """
    spectrum = np.fft.rfft(weights.reshape(*weights.shape[:-1], len(RING_RADII), ANGLE_COUNT))
    phases = np.exp(-2j * np.pi * np.outer(np.arange(rotation_count) / rotation_count, np.arange(ANGLE_COUNT // 2 + 1)))
    shifted = np.fft.irfft(spectrum * phases.reshape(rotation_count, *[1] * weights.ndim, -1), ANGLE_COUNT)
    return shifted.reshape(rotation_count, *weights.shape).astype(np.float32)
