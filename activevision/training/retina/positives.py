"""Positive samples: fixations jittered around a face or an eye, and the outputs that a stage should give there."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from activevision.methods.retina import layout
from activevision.methods.retina.layout import COARSE, EYE, FACE, FACE_OUTPUTS, PERIPHERY, VERIFIER
from activevision.training.retina.scenes import Scene
from activevision.values import Float32Array, Float64Array

OUTPUT_COUNT = len(FACE_OUTPUTS)  # the columns of every stage's targets
_OFF_EYE_SAMPLE_COUNT = 2  # of each scene's eye samples, this many are negatives on other parts of the face
_HIDDEN_EYE_YAW_DEG = 60
# `closed` is read after the saccades converge, and only the grid's centre resolves an iris under a lowered lid.
_MAX_CLOSED_OFFSET = 0.06  # in scales
_MIN_LATTICE_SCALE_PX = 12.0  # the periphery's samples are no finer than a search's lattices
# Of the periphery's samples of a face of at least this scale and `direction_z`, this fraction is at any roll.
_MIN_ROLLED_SCALE_PX, _MIN_ROLLED_FRONTALITY, _ROLLED_FRACTION = 13, 0.7, 0.6
ComplexArray = NDArray[np.complex128]


class CaptureRange(NamedTuple):
    """The largest error of a fixation that a stage is trained to correct."""

    offset: float  # in scales
    octaves: float
    roll_deg: float
    min_fraction: float  # each sample's range is between this fraction of the above and all of it
    sample_count: int  # for each scene


CAPTURE_RANGES = {
    PERIPHERY: CaptureRange(0.42, 0.58, 34, 1.0, 12),
    COARSE: CaptureRange(0.6, 0.6, 38, 0.2, 6),
    FACE: CaptureRange(0.3, 0.3, 20, 0.15, 7),
    EYE: CaptureRange(0.16, 0.2, 12, 0.2, 24),
    VERIFIER: CaptureRange(0.2, 0.3, 16, 0.4, 2),
}
_CONVERGED_EYE_RANGE = CaptureRange(0.04, 0.2, 10, 0.7, 4)  # further samples, for every output but the saccade


class Positives(NamedTuple):
    """The samples of one stage, with the leading axes (scene, sample)."""

    fixations: Float64Array  # (..., 4)
    mirrors: Float64Array  # 1, or -1 where the features are mirrored
    targets: Float32Array  # (..., OUTPUT_COUNT); NaN where an output is not trained


def sample_face_positives(scenes: Sequence[Scene], stage: int, rng: Generator) -> Positives:
    """Return samples around the face of each scene. Half are mirrored."""
    labels = [scene.labels for scene in scenes]
    right_eyes, left_eyes, noses, face_axes, centres = np.array([(*face[:4], face.centre) for face in labels]).T[
        ..., None
    ]
    direction_x, direction_y, direction_z = np.array([face.direction for face in labels]).T[..., None]
    offsets, axes = _sample_jitter(face_axes, CAPTURE_RANGES[stage], rng)
    if stage == PERIPHERY:
        axes = np.where(abs(axes) < _MIN_LATTICE_SCALE_PX, axes / abs(axes) * _MIN_LATTICE_SCALE_PX, axes)
        is_rolled = (abs(face_axes) >= _MIN_ROLLED_SCALE_PX) & ~(direction_z < _MIN_ROLLED_FRONTALITY)
        is_rolled = is_rolled & (rng.random(axes.shape) < _ROLLED_FRACTION)
        axes = axes * np.exp(1j * is_rolled * rng.uniform(0, math.tau, axes.shape))
    positions = centres - offsets * axes
    mirrors = np.broadcast_to(1.0 - 2 * (np.arange(offsets.shape[1]) % 2), offsets.shape).copy()
    change = np.log(face_axes / axes)
    nose_offsets, eye_vectors = (noses - positions) / axes, (left_eyes - right_eyes) / face_axes
    directions = direction_x + 1j * direction_y  # in the face's axes, which are the fixation's after its saccade
    columns = {
        layout.SCORE: 1,
        layout.DX: offsets.real * mirrors,
        layout.DY: offsets.imag,
        layout.LOG_ZOOM: change.real,
        layout.ROTATION: change.imag * mirrors,
        layout.EYE_DX: eye_vectors.real,
        layout.EYE_DY: eye_vectors.imag * mirrors,
        layout.NOSE_X: nose_offsets.real * mirrors,
        layout.NOSE_Y: nose_offsets.imag,
        layout.DIRECTION_X: directions.real * mirrors,
        layout.DIRECTION_Y: directions.imag,
        layout.DIRECTION_Z: direction_z,
    }
    targets = np.empty((*offsets.shape, OUTPUT_COUNT), np.float32)
    for column, values in columns.items():
        targets[..., column] = values
    return Positives(_stack_fixations(positions, axes), mirrors, targets)


def sample_eye_positives(scenes: Sequence[Scene], rng: Generator) -> Positives:
    """Return samples around the visible eyes of each scene, with left eyes mirrored, and a few off the eye."""
    labels = [scene.labels for scene in scenes]
    face_axes = np.array([[face.axis] for face in labels])
    jitters = [_sample_jitter(face_axes, capture, rng) for capture in (CAPTURE_RANGES[EYE], _CONVERGED_EYE_RANGE)]
    offsets, axes = np.concatenate(jitters, axis=-1)
    off_eye_shape = (len(scenes), _OFF_EYE_SAMPLE_COUNT)
    off_eye_offsets = rng.uniform(0.3, 1.0, off_eye_shape) * np.exp(2j * np.pi * rng.random(off_eye_shape))
    offsets[:, :_OFF_EYE_SAMPLE_COUNT] = off_eye_offsets
    yaws_deg = np.array([[face.yaw_deg] for face in labels])
    sides = np.where(abs(yaws_deg) > _HIDDEN_EYE_YAW_DEG, yaws_deg < 0, rng.integers(2, size=offsets.shape))
    mirrors = 1.0 - 2 * sides

    def select_side(pairs: Sequence[tuple[complex, complex]]) -> np.ndarray:
        return np.take_along_axis(np.array(pairs), sides, axis=1)

    targets = np.full((*offsets.shape, OUTPUT_COUNT), np.nan, np.float32)
    targets[..., layout.DX], targets[..., layout.DY] = offsets.real * mirrors, offsets.imag
    targets[:, CAPTURE_RANGES[EYE].sample_count :] = np.nan  # they would bias the saccade towards zero
    targets[[not scene.has_eye_positions for scene in scenes]] = np.nan
    targets[..., layout.OPENNESS] = select_side([face.openness for face in labels])
    targets[..., layout.CLOSED] = select_side([face.closed for face in labels])
    targets[abs(offsets) > _MAX_CLOSED_OFFSET, layout.CLOSED] = np.nan
    targets[:, :_OFF_EYE_SAMPLE_COUNT] = np.nan
    targets[..., layout.SCORE] = np.arange(offsets.shape[1]) >= _OFF_EYE_SAMPLE_COUNT
    positions = select_side([(face.right_eye, face.left_eye) for face in labels]) - offsets * axes
    return Positives(_stack_fixations(positions, axes), mirrors, targets)


def _sample_jitter(face_axes: ComplexArray, capture: CaptureRange, rng: Generator) -> tuple[ComplexArray, ComplexArray]:
    """The offsets from each fixation to its target, in the fixation's own axes, and those axes."""
    shape = (len(face_axes), capture.sample_count)
    dx, dy, zoom, rotation = rng.uniform(-1, 1, (4, *shape)) * rng.uniform(capture.min_fraction, 1, shape)
    change = zoom * capture.octaves * math.log(2) + 1j * rotation * math.radians(capture.roll_deg)
    return (dx + 1j * dy) * capture.offset, face_axes * np.exp(change)


def _stack_fixations(positions: ComplexArray, axes: ComplexArray) -> Float64Array:
    return np.stack([positions.real, positions.imag, abs(axes), np.angle(axes)], axis=-1)
