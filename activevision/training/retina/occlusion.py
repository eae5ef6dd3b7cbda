"""Occlusion augmentation: glasses with glare, hands and other objects, drawn in place on a grey float32 image.

Points are x + iy in pixels. `axis` is the face's x axis, whose length is its scale.
"""

import cmath
import math

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from activevision.training.retina.drawing import (
    UNIT_CIRCLE,
    blend_through_mask,
    draw_polyline,
    fill_convex_hull,
    get_local_region,
)
from activevision.values import Float32Array, Image


def draw_glasses(
    image: Float32Array, eyes: tuple[complex, complex], axis: complex, rng: Generator, *, is_dark: bool = False
) -> None:
    """Draw glasses with superelliptic lenses around `eyes`. `is_dark` makes them sunglasses."""
    foreshortening = max(abs(eyes[1] - eyes[0]) / abs(axis), 0.35)
    width, exponent = rng.uniform(0.33, 0.45) * foreshortening, rng.uniform(0.45, 1)
    height = rng.uniform(0.26 if is_dark else 0.18, 0.44)
    x, y = (np.sign(part) * abs(part) ** exponent for part in (UNIT_CIRCLE.real, UNIT_CIRCLE.imag))
    outline = width * x + 1j * height * y
    lens_offset = complex(
        rng.normal(0, 0.035), rng.uniform(0, 0.1) if is_dark else rng.uniform(-0.4 * height, height - 0.04)
    )
    transmission = rng.uniform(0.3, 0.7) if rng.random() < 0.08 else rng.uniform(0.85, 1.05)
    transmission = rng.uniform(0.02, 0.2) if is_dark else transmission
    thickness_px = abs(axis) * math.exp(rng.uniform(math.log(0.012), math.log(0.08)))
    haze = rng.uniform(0.2, 0.8) if rng.random() < 0.3 else 0.0  # the fraction of contrast that a lens removes
    glare = _Glare(rng) if rng.random() < (0.25 if is_dark else 0.65) else None
    rims = np.zeros(image.shape, np.uint8)
    for eye, side in zip(eyes, (-1, 1), strict=True):
        centre = eye + axis * (lens_offset + 0.02 * side)
        region, offsets = get_local_region(image, centre, axis, 0.52)
        radius = abs(offsets.real / width) ** (2 / exponent) + abs(offsets.imag / height) ** (2 / exponent)
        lens = np.clip((1 - radius) * 6, 0, 1)
        region *= 1 + (transmission - 1) * lens
        if haze and region.size:
            region += (cv2.blur(region, (int(abs(axis) / 2) | 1,) * 2) - region) * lens * haze * rng.uniform(0.7, 1)
        if glare and region.size and rng.random() < 0.85:
            region += (255 - region) * lens * glare.render_opacity(offsets + lens_offset, rng)
        draw_polyline(rims, centre + axis * np.append(outline, outline[0]), thickness_px)
        hinge = centre + axis * complex(side * width, -0.4 * height)
        temple = axis * complex(0.2 * side, rng.uniform(-0.1, 0.03))
        draw_polyline(rims, np.array([hinge, hinge + temple]), thickness_px)
    bridge = np.array([eyes[0] + axis * width, eyes[1] - axis * width]) + axis * (lens_offset - 0.4j * height)
    draw_polyline(rims, bridge, thickness_px)
    rim_tone = rng.uniform(0, 70) if rng.random() < 0.7 else rng.uniform(70, 255)
    blend_through_mask(image, rim_tone, rims, rng.uniform(0.4, 1) * min(thickness_px, 1.0))


class _Glare:
    """Reflections of lamps, screens and windows, similar in both lenses.

    They are distributed uniformly over a lens, so that their position does not predict the eye's.
    """

    def __init__(self, rng: Generator) -> None:
        count = rng.integers(2, 11)
        self._centres = rng.uniform(-0.35, 0.35, count) + 1j * rng.uniform(-0.3, 0.25, count)
        self._sizes = np.exp(rng.uniform(math.log(0.015), math.log(0.16), (count, 1)) + rng.normal(0, 0.3, (count, 2)))
        self._rotations = np.exp(1j * rng.normal(0, 0.3, count))
        self._strengths = rng.uniform(0.15, 1.0, count)
        self._is_textured = rng.random() < 0.45
        self._squaring_count = int(rng.integers(1, 4))  # the edge falls off with a power of 2, 4 or 8

    def render_opacity(self, offsets: NDArray[np.complex64], rng: Generator) -> Float32Array:
        """Return the glare's opacity at `offsets`, in scales from the eye."""
        shifted = self._centres + complex(rng.normal(0, 0.06), rng.normal(0, 0.02))
        centres, rotations = (values.astype(np.complex64)[:, None, None] for values in (shifted, self._rotations))
        local = (offsets - centres) * rotations
        widths, heights = self._sizes.T.astype(np.float32)[:, :, None, None]
        x, y = local.real / widths, local.imag / heights
        for _ in range(self._squaring_count):
            x, y = x * x, y * y
        opacity = np.tensordot(self._strengths.astype(np.float32), (1 / (1 + x + y)) ** 2, 1)
        if self._is_textured:
            texture = rng.uniform(0, 1.5, (rng.integers(5, 20),) * 2).astype(np.float32)
            opacity *= cv2.resize(texture, offsets.shape[::-1])
        return np.minimum(opacity, 1)


def draw_occluder(
    image: Float32Array, centre: complex, scale: float, texture: Float32Array, skin_tone: float, rng: Generator
) -> Image:
    """Draw a hand, or a convex patch of `texture`, around `centre`, and return its mask. All have `image`'s shape."""
    outline = np.zeros(image.shape, np.uint8)
    axis = cmath.rect(scale, rng.uniform(0, math.tau))
    if rng.random() < 0.6:
        fill: np.ndarray = skin_tone * rng.uniform(0.7, 1.3) + 0.15 * (texture - texture.mean())
        creases = np.zeros(image.shape, np.uint8)
        splay_rad = rng.uniform(0, 0.2)
        for finger in range(min(int(rng.integers(1, 7)), 4)):
            base = centre + axis * complex(-0.5, 0.27 * (finger - 1.5))
            ends = np.array([base, base + axis * cmath.rect(rng.uniform(0.7, 1.4), splay_rad * (finger - 1.5))])
            draw_polyline(outline, ends, 0.27 * scale)
            draw_polyline(creases, ends + 0.135j * axis, 0.05 * scale)
        draw_polyline(outline, centre + axis * np.array([-0.9, -3.0]), scale * rng.uniform(0.8, 1.4))
        cv2.bitwise_or(creases, cv2.morphologyEx(outline, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)), creases)
        blend_through_mask(fill, 0.0, cv2.blur(creases, (3, 3)), rng.uniform(0.1, 0.6))
    else:
        fill = texture if rng.random() < 0.6 else np.full(image.shape, rng.uniform(0, 255), np.float32)
        corners = UNIT_CIRCLE[3::6] if rng.random() < 0.5 else UNIT_CIRCLE
        shape = corners.real * rng.uniform(0.2, 1.2) + 1j * corners.imag * rng.uniform(0.2, 0.65)
        fill_convex_hull(outline, centre + axis * shape)
    blend_through_mask(image, fill, cv2.blur(outline, (2, 2)))
    return outline
