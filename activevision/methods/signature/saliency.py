"""The Gabor frequency saliency kernel, the normalised f-signature and the intrinsic scale (equations 6 to 13).

An f-signature has one sample per quarter octave of wavelength, so a change of scale shifts it along its axis.
A γ-signature is a window of GAMMA_SAMPLE_COUNT samples of it, aligned to the scale of the point.
"""

from functools import cache, lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.fft import dctn, idctn

from activevision.methods.signature.pyramid import ComplexArray, FloatArray, HalfOctavePyramid

SAMPLES_PER_OCTAVE = 4
GAMMA_SAMPLE_COUNT = 14
MIN_WAVELENGTH = 4.0  # in samples of pyramid level 0
MIN_TARGET_SIZE = 28.0  # in the same unit: the size whose γ-signature starts at MIN_WAVELENGTH
_TABLE_ENTRIES_PER_UNIT = 1024  # of the frequency ratio


class SaliencyMaps:
    """The responses of `pyramid` to the saliency kernel, at two wavelengths per level."""

    def __init__(self, pyramid: HalfOctavePyramid) -> None:
        self.pyramid = pyramid
        self._maps = np.empty((2, len(pyramid.samples)), np.float32)
        for level, *level_maps in zip(pyramid.levels, *map(pyramid.split_levels, self._maps), strict=True):
            height, width = level.shape
            padded_height, padded_width = (2 * cv2.getOptimalDFTSize((side + 1) // 2) for side in level.shape)
            padded = cv2.copyMakeBorder(level, 0, padded_height - height, 0, padded_width - width, cv2.BORDER_REFLECT)
            spectrum = dctn(padded)  # the DCT implies reflected borders; the DFT would wrap around
            for level_map, gains in zip(level_maps, _get_dct_gains(padded_height, padded_width), strict=True):
                level_map[:] = idctn(spectrum * gains, overwrite_x=True)[:height, :width]

    def sample_signatures(self, positions: ComplexArray) -> FloatArray:
        """Return the (n, wavelengths) normalised f-signatures at `positions`, shortest wavelength first."""
        return self.pyramid.sample_levels(self._maps, positions).T

    def extract_gamma_signatures(self, signatures: FloatArray, sizes_px: FloatArray) -> FloatArray:
        """Return the γ-signatures of points of known `sizes_px`, which are clamped to the pyramid's range."""
        starts = SAMPLES_PER_OCTAVE * np.log2(sizes_px / self.pyramid.step_px / MIN_TARGET_SIZE)
        return resample_signatures(signatures, starts.clip(0, signatures.shape[1] - GAMMA_SAMPLE_COUNT))

    def index_to_wavelength_px(self, index: ArrayLike) -> FloatArray:
        """Return the wavelength, in source pixels, at a fractional `index` of an f-signature."""
        return np.asarray(self.pyramid.step_px * MIN_WAVELENGTH * 2 ** (np.asarray(index) / SAMPLES_PER_OCTAVE))


def compute_frequency_response(frequency_ratio: ArrayLike) -> FloatArray:
    """Return the Fourier transform of f × equation 6 at the radial frequency `frequency_ratio` × f.

    The kernel decays too slowly for spatial truncation, which would leak the mean intensity. Here its DC gain is 0.
    """
    ratio = np.asarray(frequency_ratio, float)
    # J₀(2πfr)/r transforms to 1/AGM(f + ρ, |f − ρ|), the arithmetic-geometric mean. hypot smooths its pole at ρ = f.
    arithmetic, geometric = 1 + ratio, np.hypot(1 - ratio, 0.05 * ratio)
    for _ in range(5):
        arithmetic, geometric = (arithmetic + geometric) / 2, np.sqrt(arithmetic * geometric)
    return np.asarray(np.sqrt(np.pi / 2) * (1 / arithmetic - 1 / np.hypot(1, ratio)))


def find_intrinsic_scale_indices(signatures: FloatArray) -> FloatArray:
    """Return the fractional index of the zero crossing nearest in frequency to each peak, or NaN (equation 12)."""
    left, right = signatures[:, :-1], signatures[:, 1:]
    is_crossing = left * right < 0
    crossings = np.arange(left.shape[1]) + left / np.where(is_crossing, left - right, np.inf)
    peaks = np.abs(signatures).argmax(axis=1)[:, None]
    distances = np.abs(2 ** (-crossings / SAMPLES_PER_OCTAVE) - 2 ** (-peaks / SAMPLES_PER_OCTAVE))
    nearest = np.where(is_crossing, distances, np.inf).argmin(axis=1)
    return np.where(is_crossing.any(axis=1), crossings[np.arange(len(nearest)), nearest], np.nan)


def resample_signatures(signatures: FloatArray, starts: FloatArray) -> FloatArray:
    """Interpolate GAMMA_SAMPLE_COUNT samples of each signature from its start, NaN out of range (equation 13)."""
    indices = starts[:, None] + np.arange(GAMMA_SAMPLE_COUNT)
    in_range = (indices >= 0) & (indices <= signatures.shape[1] - 1)
    floors = np.minimum(np.where(in_range, indices, 0).astype(int), signatures.shape[1] - 2)
    left, right = np.take_along_axis(signatures, floors, 1), np.take_along_axis(signatures, floors + 1, 1)
    return np.where(in_range, left + (indices - floors) * (right - left), np.nan)


@cache
def _get_response_table() -> FloatArray:
    """Return `compute_frequency_response` tabulated for ratios from 0 to 4."""
    ratios = np.arange(4 * _TABLE_ENTRIES_PER_UNIT) / _TABLE_ENTRIES_PER_UNIT
    return compute_frequency_response(ratios).astype(np.float32)


@lru_cache(maxsize=64)
def _get_dct_gains(height: int, width: int) -> list[FloatArray]:
    """Return a level's two saliency kernels as (height, width) gains on its discrete cosine transform."""
    frequency = np.hypot(*np.ogrid[0 : 0.5 : (height + 1) * 1j, 0 : 0.5 : (width + 1) * 1j])[:-1, :-1]
    table, wavelengths = _get_response_table(), MIN_WAVELENGTH * 2 ** (np.arange(2) / SAMPLES_PER_OCTAVE)
    return [table[(frequency * (_TABLE_ENTRIES_PER_UNIT * wavelength)).astype(np.int32)] for wavelength in wavelengths]
