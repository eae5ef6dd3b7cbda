"""Closed and lowered eyelids, drawn by warping the skin around an open eye or by parting real closed lids.

Lengths are in scales, along the face's axes from the iris centre.
"""

import math

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from activevision.training.retina.drawing import get_local_region
from activevision.training.retina.faces import TrainingFace
from activevision.values import Float32Array, Float64Array

_FloatArray = NDArray[np.floating]
_CLOSED_OPENNESS, _DEFAULT_OPENNESS = 0.02, 0.33
_MIN_OPEN_OPENNESS = 0.135  # a lowered lid that leaves less than this is labelled neither open nor closed
_REGION_RADIUS = 0.36
_EYE_HALF_WIDTH, _IRIS_RADIUS = 0.27, 0.095
# The candidates for a real closed eye's lash line, as (curvature, slope, offset), and the points that score them.
_LASH_LINES = np.mgrid[-1.5:1:6j, -0.2:0.2:5j, -0.05:0.08:10j].reshape(3, -1).T
_LASH_LINE_X = np.linspace(-0.15, 0.15, 9)
_FULL_CLOSURE_PROBABILITY, _BOTH_EYES_PROBABILITY = 0.5, 0.75
_MASCARA_PROBABILITY, _EYE_SHADOW_PROBABILITY, _CREASE_PROBABILITY = 0.35, 0.15, 0.6


def close_random_eyes(face: TrainingFace, rng: Generator) -> TrainingFace:
    """Return `face` with one eye or both closed or lowered. The points do not move, so a blink shifts no estimate."""
    image, labels = face.image.astype(np.float32), face.labels
    openness, closed = list(labels.openness), list(labels.closed)
    closure = 1.0 if rng.random() < _FULL_CLOSURE_PROBABILITY else rng.uniform(0.35, 0.68)
    for index in (0, 1) if rng.random() < _BOTH_EYES_PROBABILITY else (int(rng.integers(2)),):
        initial_openness = _DEFAULT_OPENNESS if math.isnan(openness[index]) else openness[index]
        eye = (labels.right_eye, labels.left_eye)[index]
        draw_closed_eyelid(image, eye, labels.axis, initial_openness, closure, rng)
        openness[index] = max(initial_openness * (1 - closure), _CLOSED_OPENNESS)
        closed[index] = 1.0 if closure == 1 else 0.0 if openness[index] >= _MIN_OPEN_OPENNESS else math.nan
    labels = labels._replace(openness=(openness[0], openness[1]), closed=(closed[0], closed[1]))
    return face._replace(image=image.clip(0, 255).astype(np.uint8), labels=labels)


def draw_closed_eyelid(
    image: Float32Array, eye: complex, axis: complex, openness: float, closure: float, rng: Generator
) -> None:
    """Lower the upper lid, in place, over the fraction `closure` of an eye of this `openness`.

    `eye` is the iris centre and `axis` the face's x axis, both as x + iy in pixels.
    """
    region, offsets = get_local_region(image, eye, axis, _REGION_RADIUS)
    if not region.size:
        return
    is_closed = closure == 1
    # The eye's corners move up, as in a downward gaze, or down, as in a laugh. Its centre stays in place.
    falloff = np.clip(1 - (abs(offsets) / _REGION_RADIUS) ** 2, 0, 1)
    dx = offsets.real
    dy = offsets.imag + falloff * dx * (dx * rng.uniform(-1.6 if is_closed else -0.4, 1.4) + rng.normal(0, 0.08))
    arch = np.clip(1 - ((dx - rng.uniform(-0.02, 0.02)) / _EYE_HALF_WIDTH) ** 2, 0, 1)
    lid_gap = 0.44 * openness
    open_edge = -0.5 * lid_gap * arch
    travel = rng.uniform(0.5, 1.0) if is_closed else closure  # squeezed lids meet higher up
    lowered_edge = open_edge + travel * lid_gap * arch
    lower_lid_edge = (0.5 * lid_gap + 0.016) * arch
    lash_thickness = rng.uniform(0.01, 0.03)
    top = -0.2
    stretched_y = top + (dy - top) * (open_edge - lash_thickness - top) / (lowered_edge - lash_thickness - top)
    source_y = np.where(dy < lowered_edge - lash_thickness, stretched_y, dy - lowered_edge + open_edge)
    # The lower lid rises to meet a fully closed upper lid.
    rise = (lower_lid_edge - lowered_edge) * np.clip((0.22 - dy) / (0.22 - lowered_edge), 0, 1) * is_closed
    source_y = np.where(dy > lowered_edge, dy + rise, source_y)
    lid = _sample_bilinear(image, eye + axis * (dx + 1j * np.where(dy > top, source_y, dy)))
    # A closed lid is smooth and lit like the cheek, whereas stretching alone would keep the crease's shadow.
    cheek = cv2.blur(_sample_bilinear(image, eye + axis * (dx + 1j * (0.25 + 0.3 * dy))), (3, 3))
    depth, taper = dy - lowered_edge, np.sqrt(arch)
    skin = np.clip((-depth - lash_thickness) / 0.02, 0, 1) * np.clip((dy + 0.17) / 0.08, 0, 1) * taper
    lid += (cheek * rng.uniform(0.7, 1.15) - lid) * skin * rng.random()
    if not is_closed:  # the lowered lid shades the eye, and hides its highlight
        aperture = np.clip(np.minimum(depth, lower_lid_edge - dy) / 0.015, 0, 1)
        lid *= 1 - aperture * (1 - rng.uniform(0.55, 1) * (1 - _make_iris(dx, dy) * rng.uniform(0, 0.7)))
    if rng.random() < _EYE_SHADOW_PROBABILITY:
        lid *= 1 - rng.uniform(0.2, 0.7) * taper * np.exp(-(((depth + 0.05) / rng.uniform(0.05, 0.1)) ** 2))
    if rng.random() < _CREASE_PROBABILITY:
        lid *= 1 - taper * _make_creases(dy, arch, depth, rng)
    lid *= 1 - taper * _make_lashes(dx, depth, taper, lash_thickness, is_closed, rng)
    region[:] = cv2.GaussianBlur(lid, (0, 0), rng.uniform(0.004, 0.01) * abs(axis))


def open_closed_eyes(face: TrainingFace, rng: Generator) -> TrainingFace:
    """Return `face`, whose eyes are closed, with an iris showing under each lid as in a downward gaze.

    The same real lids then occur in both classes, so that only the iris separates them.
    """
    image, labels = face.image.astype(np.float32), face.labels
    lid_gap, gaze_x = rng.uniform(0.05, 0.09), rng.normal(0, 0.03)
    sclera_gain, iris_gain = rng.uniform(0.45, 1.25), rng.uniform(0.3, 0.9)
    foreshortening = min(max(abs(labels.left_eye - labels.right_eye) / abs(labels.axis), 0.3), 1)
    half_width, iris_width_ratio = 0.23 * foreshortening, rng.uniform(0.6, 1.05) * foreshortening
    for eye in (labels.right_eye, labels.left_eye):
        region, offsets = get_local_region(image, eye, labels.axis, _REGION_RADIUS)
        if not region.size:
            continue
        dx, dy = offsets.real, offsets.imag
        lash_line, lash_tone = _fit_lash_line(image, eye, labels.axis)
        depth = dy - np.polyval(lash_line, dx)
        gap = lid_gap * np.clip(1 - (dx / half_width) ** 2, 0, 1)
        # The upper lid rises by half of the gap, and the lower lid sinks by half.
        shift = np.clip(depth, -gap / 2, gap / 2) * np.clip(1 - abs(depth) / 0.25, 0, 1)
        lids = _sample_bilinear(image, eye + labels.axis * (dx + 1j * (dy - shift)))
        sclera_tone = lash_tone + (np.median(region) - lash_tone) * sclera_gain
        iris = _make_iris((dx - gaze_x) / iris_width_ratio, depth + 0.02)
        eyeball = sclera_tone + (lash_tone * iris_gain - sclera_tone) * iris
        aperture = np.clip((gap / 2 - abs(depth - 0.01)) / 0.02 + 0.3, 0, 1) * (gap > 0)
        blur_px = rng.uniform(0.008, 0.016) * abs(labels.axis)
        region[:] = cv2.GaussianBlur(lids + (eyeball - lids) * aperture, (0, 0), blur_px)
    labels = labels._replace(openness=(math.nan, math.nan), closed=(0.0, 0.0))
    return face._replace(image=image.clip(0, 255).astype(np.uint8), labels=labels, has_iris_labels=False)


def _fit_lash_line(image: Float32Array, eye: complex, axis: complex) -> tuple[Float64Array, float]:
    """The coefficients of the darkest parabola near `eye`, highest power first, and its mean grey level."""
    positions = eye + axis * (_LASH_LINE_X + 1j * (_LASH_LINES @ np.vander(_LASH_LINE_X, 3).T))
    tones = _sample_bilinear(image, positions).mean(axis=1)
    return _LASH_LINES[tones.argmin()], float(tones.min())


def _make_iris(dx: _FloatArray, dy: _FloatArray) -> _FloatArray:
    """The opacity of an iris at the origin."""
    return np.asarray(np.clip((_IRIS_RADIUS - np.hypot(dx, dy)) / 0.03 + 0.5, 0, 1))


def _make_creases(dy: _FloatArray, arch: _FloatArray, depth: _FloatArray, rng: Generator) -> _FloatArray:
    """The opacity of a fold above the lashes and of one below them. `depth` is the distance below the lid's edge."""
    upper = dy + arch * rng.uniform(0.03, 0.11) + rng.uniform(0, 0.04)
    lower = depth - arch * rng.uniform(0.02, 0.07) - 0.02
    upper_fold, lower_fold = (np.exp(-((distance / rng.uniform(0.008, 0.025)) ** 2)) for distance in (upper, lower))
    return np.asarray(rng.uniform(0, 0.45) * upper_fold * (depth < 0) + rng.uniform(-0.15, 0.3) * lower_fold)


def _make_lashes(
    dx: _FloatArray, depth: _FloatArray, taper: _FloatArray, thickness: float, is_closed: bool, rng: Generator
) -> _FloatArray:
    """The opacity of the lash line, and of any mascara: strands that fan out downwards from a closed lid's edge."""
    depth = depth if is_closed else depth + thickness / 2  # so that the lashes leave a lowered eye's iris visible
    line = np.exp(-((depth / thickness) ** 2)) * rng.uniform(0.1, 0.65)
    if rng.random() >= _MASCARA_PROBABILITY:
        return np.asarray(line)
    strand_x = dx * (1 - 3 * depth) - depth * rng.normal(0, 0.4)
    strands = np.interp(strand_x, np.linspace(-0.3, 0.3, 40), 1 - rng.uniform(0, 0.8) * rng.random(40))
    length = rng.uniform(0.025, 0.1) if is_closed else rng.uniform(0.01, 0.025)
    length_below = length * strands * np.clip(taper + dx * rng.uniform(-2, 2), 0.1, None)
    extent = np.where(depth > 0, length_below, rng.uniform(0.01, 0.035))
    return np.asarray(np.maximum(line, np.exp(-((depth / extent) ** 4)) * rng.uniform(0.5, 0.95)))


def _sample_bilinear(image: Float32Array, positions: NDArray[np.complexfloating]) -> Float32Array:
    x, y = positions.real.astype(np.float32), positions.imag.astype(np.float32)
    return np.asarray(cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), np.float32)
