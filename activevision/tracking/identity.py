"""Re-identification by the coarse colour layout of a person's head and clothes. It cannot recognise a face."""

import math
from functools import cached_property

import cv2
import numpy as np

from activevision.tracking.window import WINDOW_TO_BOX_RATIO, Region
from activevision.values import Float32Array, Float64Array, Image
from activevision.vision.images import NEUTRAL_CHROMA

_GRID_SIDE = 16
_EXEMPLAR_COUNT = 12
_EXEMPLAR_PERIOD_S, _REPLACEMENT_PERIOD_S = 0.85, 4.0
_LUMA_OFFSET = 24.0  # added before logarithms and ratios, so that the noise of dark cells does not dominate
_CHROMA_WEIGHT = 5.0
_MAX_CELL_DISTANCE = 0.5  # bounds the effect of a cell that shows an occluder or the background
_GAIN_WEIGHT = 0.15
_THRESHOLD_DISTANCE = 0.26
_NORMAL_CONTRAST, _MIN_THRESHOLD_RATIO = 0.5, 0.65  # low contrast shrinks all distances, so the threshold falls

_OFFSETS = (np.arange(_GRID_SIDE) - (_GRID_SIDE - 1) / 2) * WINDOW_TO_BOX_RATIO / _GRID_SIDE  # in box sides
_X, _Y = np.meshgrid(_OFFSETS, _OFFSETS)
_HEAD_MASK = np.hypot(_X / 0.4, (_Y + 0.05) / 0.65) < 1
_CLOTHES_MASK = (_Y > 0.6) & (abs(_X) < 0.55)
_CELLS = np.flatnonzero(_HEAD_MASK | _CLOTHES_MASK)
_CELL_X, _CELL_Y = _X.ravel()[_CELLS], _Y.ravel()[_CELLS]
_IS_HEAD_CELL = _HEAD_MASK.ravel()[_CELLS]
_CELL_WEIGHTS = np.where(_IS_HEAD_CELL, 1 / _HEAD_MASK.sum(), 1.0 / _CLOTHES_MASK.sum())
_PERSON_PATCH = slice(14, 64), slice(18, 46)  # the rows and columns of a window that enclose those cells


def compute_descriptor(window: Image, region: Region, frame_size: tuple[int, int]) -> Float32Array:
    """Return (cells, 3) log luma and two chromaticities of the head box `region`. Cells outside the frame are NaN."""
    cells = cv2.resize(window, (_GRID_SIDE, _GRID_SIDE), interpolation=cv2.INTER_AREA).reshape(-1, 3)[_CELLS]
    descriptor = cells.astype(np.float32)
    luma = descriptor[:, :1] + np.float32(_LUMA_OFFSET)
    descriptor[:, 1:] = (descriptor[:, 1:] - NEUTRAL_CHROMA) * (_CHROMA_WEIGHT / luma)
    descriptor[:, :1] = np.log(luma)
    x, y = region.centre.real + _CELL_X * region.width_px, region.centre.imag + _CELL_Y * region.height_px
    descriptor[(x < 0) | (x > frame_size[0]) | (y < 0) | (y > frame_size[1])] = np.nan
    return descriptor


class _View:
    """One window of a person. Its descriptor is computed on demand, which is never while they are tracked steadily."""

    def __init__(self, window: Image, region: Region, frame_size: tuple[int, int]) -> None:
        self.patch = window[_PERSON_PATCH]
        self._descriptor_arguments = window, region, frame_size

    @cached_property
    def descriptor(self) -> Float32Array:
        """The result of `compute_descriptor`."""
        return compute_descriptor(*self._descriptor_arguments)


class IdentityModel:
    """Varied views of one person, and the latest one. They are held in memory only."""

    def __init__(self) -> None:
        self._exemplars: list[_View] = []
        self._last_view: _View | None = None
        self.last_window_s = self._next_exemplar_s = -math.inf

    def __bool__(self) -> bool:
        return bool(self._exemplars)

    def add_window(self, window: Image, region: Region, frame_size: tuple[int, int], time_s: float) -> None:
        """Store a window centred on the person. Periodically it becomes an exemplar, replacing the most similar one."""
        self._last_view = view = _View(window, region, frame_size)
        self.last_window_s = time_s
        if time_s < self._next_exemplar_s:
            return
        if len(self._exemplars) < _EXEMPLAR_COUNT:
            self._exemplars.append(view)
            self._next_exemplar_s = time_s + _EXEMPLAR_PERIOD_S
        else:
            differences = [cv2.norm(exemplar.patch, view.patch, cv2.NORM_L1) for exemplar in self._exemplars]
            self._exemplars[differences.index(min(differences))] = view
            self._next_exemplar_s = time_s + _REPLACEMENT_PERIOD_S

    @property
    def last_descriptor(self) -> Float32Array:
        """The descriptor of the latest window."""
        assert self._last_view is not None
        return self._last_view.descriptor

    def compute_distance(self, descriptor: Float32Array) -> float:
        """Return the distance to the nearest exemplar, scaled so that under 1 is probably the same person."""
        exemplars = [view.descriptor for view in self._exemplars]
        return float(_compute_distances([*exemplars, self.last_descriptor], descriptor).min())


def _compute_distances(exemplars: list[Float32Array], descriptor: Float32Array) -> Float64Array:
    """Return the truncated mean colour distance to each exemplar, over the cells that are inside both frames."""
    contrast = float(np.sqrt(np.nanvar(descriptor, axis=0).sum()))
    threshold = _THRESHOLD_DISTANCE * min(max(contrast / _NORMAL_CONTRAST, _MIN_THRESHOLD_RATIO), 1.0)
    differences = np.array(exemplars) - descriptor
    is_missing = np.isnan(differences[..., 0])
    differences[is_missing] = 0
    weights = np.where(is_missing, 0.0, _CELL_WEIGHTS)
    weights /= weights.sum(axis=1, keepdims=True) + 1e-9
    log_gains = (weights * differences[..., 0]).sum(axis=1)  # a change of illumination or exposure
    differences[..., 0] -= log_gains[:, None]
    cell_distances = np.minimum(np.linalg.norm(differences, axis=2), _MAX_CELL_DISTANCE)
    return ((weights * cell_distances).sum(axis=1) + _GAIN_WEIGHT * abs(log_gains)) / threshold
