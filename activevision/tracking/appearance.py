"""An appearance model of one target: a discriminative correlation filter and a colour histogram, as in Staple.

Bertinetto et al., "Staple: Complementary Learners for Real-Time Tracking", CVPR 2016.
"""

from typing import Any, NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from activevision.tracking.features import (
    BOX_CELLS,
    CELL_COUNT,
    COLOUR_BIN_COUNT,
    GRID_CENTRE,
    compare_with_template,
)
from activevision.tracking.window import Region
from activevision.values import Float32Array

_LABEL_SIGMA_CELLS = 1.3
_REGULARISATION = 1.0
_COLOUR_WEIGHT = 1.0
_PRIOR_SIGMA_CELLS = 16.0  # of the Gaussian that favours small displacements
_ORIGIN_INDEX = CELL_COUNT // 2  # where the response of an undisplaced target peaks


def _make_radius_map(centre: float) -> Float32Array:
    offsets = np.arange(CELL_COUNT, dtype=np.float32) - np.float32(centre)
    return np.hypot(offsets[:, None], offsets)


_RADII = _make_radius_map(GRID_CENTRE) / np.float32(BOX_CELLS / 2)  # 1 on the ellipse inscribed in the box
_DISPLACEMENTS = _make_radius_map(_ORIGIN_INDEX)
# At this size, products with the DFT matrix are four times as fast as `np.fft`, and they absorb the Hann window.
_DFT = np.fft.fft(np.eye(CELL_COUNT, dtype=np.float32))
_WINDOWED_DFT: NDArray[Any] = _DFT * np.hanning(CELL_COUNT + 2)[1:-1].astype(np.float32)
_FREQUENCY_COUNT = CELL_COUNT // 2 + 1
_WINDOWED_REAL_DFT = np.ascontiguousarray(_WINDOWED_DFT[:_FREQUENCY_COUNT].T).view(np.float32)
_INVERSE_DFT: NDArray[Any] = _DFT.conj() / CELL_COUNT
_INVERSE_REAL_DFT = np.fft.irfft(np.eye(2 * _FREQUENCY_COUNT, dtype=np.float32).view(np.complex64))
_CONJUGATE_LABEL_SPECTRUM = np.fft.rfft2(np.exp(-0.5 * (_DISPLACEMENTS / _LABEL_SIGMA_CELLS) ** 2)).conj()
_DISPLACEMENT_PRIOR = np.exp(-0.5 * (_DISPLACEMENTS / _PRIOR_SIGMA_CELLS) ** 2)
_TEMPLATE_WEIGHTS = np.maximum(1 - (_RADII / 1.3) ** 2, 0)
_TEMPLATE_WEIGHTS /= _TEMPLATE_WEIGHTS.sum()
# Training attenuates the surround, or a textured background would hold the filter while the target moves on.
_TRAINING_MASK = np.interp(_RADII, (0.9, 1.5), (1.0, 0.2)).astype(np.float32)
_MAX_FOREGROUND_RADIUS, _MIN_SURROUND_RADIUS = 0.9, 1.4  # the ring between them may be either, and is not sampled
_FOREGROUND_MASK, _SURROUND_MASK = _RADII < _MAX_FOREGROUND_RADIUS, _RADII > _MIN_SURROUND_RADIUS
_CONTRAST_WEIGHTS = np.float32(_FOREGROUND_MASK / _FOREGROUND_MASK.sum() - _SURROUND_MASK / _SURROUND_MASK.sum())
_FOREGROUND_CELLS, _SURROUND_CELLS = np.flatnonzero(_FOREGROUND_MASK), np.flatnonzero(_SURROUND_MASK)
_MIN_COLOUR_CONTRAST = 0.25
_COLOUR_BOX_CELLS = 2 * round(0.4 * BOX_CELLS)
_COLOUR_BLUR = cv2.blur(np.eye(CELL_COUNT, dtype=np.float32), (1, _COLOUR_BOX_CELLS))  # a box filter, as a matrix


class Sample(NamedTuple):
    """The features of one window."""

    features: Float32Array  # (11, 32, 32)
    colour_bins: NDArray[np.int64]  # (32, 32)


class Match(NamedTuple):
    """How well a window that is centred on a candidate matches the short-term model."""

    correlation: float  # of the features inside the box with the template, -1 to 1
    colour_ratio: float  # the colour contrast between box and surround, over its value in training; about 0 to 1
    log_scale: float  # the target's size relative to the box


class AppearanceModel:
    """Running averages over training windows, each of which is centred on the target.

    Each average has a short-term and a long-term version. Locating with their mean limits drift.
    """

    def __init__(self, sample: Sample) -> None:
        self._template = sample.features.copy()
        self._short_term = _compute_terms(sample)
        self._long_term = [term.copy() for term in self._short_term]
        self._update_detectors()

    def locate_target(self, sample: Sample, region: Region) -> complex:
        """Return the most likely centre of the target in source pixels, in the `sample` of the window of `region`."""
        response = _invert_spectrum((self._filter * _compute_spectrum(sample.features)).sum(axis=0))
        colour_response = _COLOUR_BLUR @ self._colour_probability.take(sample.colour_bins) @ _COLOUR_BLUR.T
        response = (response + _COLOUR_WEIGHT * colour_response) * _DISPLACEMENT_PRIOR
        x, y = cv2.minMaxLoc(response[1:-1, 1:-1])[3]
        x_cells = x + 1 - _ORIGIN_INDEX + _interpolate_peak(*response[y + 1, x : x + 3].tolist())
        y_cells = y + 1 - _ORIGIN_INDEX + _interpolate_peak(*response[y : y + 3, x + 1].tolist())
        return region.centre + complex(x_cells * region.width_px, y_cells * region.height_px) / BOX_CELLS

    def match_sample(self, sample: Sample) -> Match:
        """Compare the centre of a window with the model."""
        correlation, log_scale = compare_with_template(sample.features, self._template, _TEMPLATE_WEIGHTS)
        contrast = float(np.vdot(self._colour_probability.take(sample.colour_bins), _CONTRAST_WEIGHTS))
        return Match(correlation, contrast / self._expected_contrast, log_scale)

    def train(self, sample: Sample, short_term_rate: float, long_term_rate: float) -> None:
        """Blend `sample` into the model with these learning rates."""
        blend_array(self._template, sample.features, short_term_rate)
        for short_term, long_term, term in zip(self._short_term, self._long_term, _compute_terms(sample), strict=True):
            blend_array(short_term, term, short_term_rate)
            if long_term_rate:
                blend_array(long_term, term, long_term_rate)
        self._update_detectors()

    def _update_detectors(self) -> None:
        short_spectrum, short_power, short_histograms = self._short_term
        long_spectrum, long_power, long_histograms = self._long_term
        self._filter = _solve_filter(short_spectrum, short_power, 0.5)
        self._filter += _solve_filter(long_spectrum, long_power, 0.5)
        np.conjugate(self._filter, out=self._filter)
        foreground, surround = 0.5 * (short_histograms + long_histograms)
        self._colour_probability = foreground / (foreground + surround + np.float32(1e-3))
        contrast = float((foreground - surround) @ self._colour_probability)
        self._expected_contrast = max(contrast, _MIN_COLOUR_CONTRAST)


def _compute_spectrum(features: Float32Array) -> NDArray[np.complex64]:
    """Return the (11, 32, 17) two-dimensional real DFT of each channel under a Hann window."""
    return _WINDOWED_DFT @ (features @ _WINDOWED_REAL_DFT).view(np.complex64)


def _invert_spectrum(spectrum: NDArray[np.complex64]) -> Float32Array:
    """Return the (32, 32) real array whose two-dimensional DFT is the (32, 17) `spectrum`."""
    return (_INVERSE_DFT @ spectrum).view(np.float32) @ _INVERSE_REAL_DFT


def _compute_terms(sample: Sample) -> list[Float32Array]:
    """Return the terms that the model averages.

    They are the spectrum as (11, 32, 34) interleaved real and imaginary parts, its (32, 17) power over all channels,
    and the (2, bins) colour histograms of the box and of its surround.
    """
    spectrum = _compute_spectrum(sample.features * _TRAINING_MASK).view(np.float32)
    squares = np.einsum("cyx,cyx->yx", spectrum, spectrum)
    histograms = [compute_histogram(sample, cells) for cells in (_FOREGROUND_CELLS, _SURROUND_CELLS)]
    return [spectrum, squares[:, ::2] + squares[:, 1::2], np.array(histograms)]


def _solve_filter(spectrum: Float32Array, power: Float32Array, weight: float) -> NDArray[np.complex64]:
    """Return `weight` times the conjugate of the ridge regression's solution, from the averages of `_compute_terms`."""
    return cast(Any, spectrum.view(np.complex64) * (_CONJUGATE_LABEL_SPECTRUM * (weight / (power + _REGULARISATION))))


def compute_histogram(sample: Sample, cells: NDArray[np.intp]) -> Float32Array:
    """Return the normalised histogram of the colour bins at the flat indices `cells`."""
    counts = np.bincount(sample.colour_bins.take(cells), minlength=COLOUR_BIN_COUNT)
    return counts.astype(np.float32) / np.float32(len(cells))


def blend_array(average: Float32Array, values: Float32Array, rate: float) -> None:
    """Move the C-contiguous `average` in place by the fraction `rate` of its difference from `values`."""
    cv2.accumulateWeighted(values.reshape(1, -1), average.reshape(1, -1), rate)


def _interpolate_peak(before: float, peak: float, after: float) -> float:
    """Return the offset of the vertex of the parabola through three samples, from -0.5 to 0.5."""
    curvature = before - 2 * peak + after
    return min(max(0.5 * (before - after) / curvature, -0.5), 0.5) if curvature < 0 else 0.0
