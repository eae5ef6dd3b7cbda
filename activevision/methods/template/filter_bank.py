"""The paper's 48 Gabor filters, as separable taps on the levels of a dyadic pyramid.

An isotropic Gabor filter is the product of a row filter and a column filter. It also equals a Gaussian blur followed
by a narrower Gabor filter of higher frequency, so each filter runs on the coarsest level that contains its pass band.

A `scale_index` is a scale in eighths of an octave. Index 0 is scale 1, an eye distance of REFERENCE_EYE_DISTANCE_PX.
"""

import math
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from activevision.values import Float32Array, Float64Array
from activevision.vision.gabor import make_gabor_kernel

REFERENCE_EYE_DISTANCE_PX = 110.0
# (σ, λ) in pixels at scale 1, from Table 1. Equation 1 contains π/λ, so the wavelength is 2λ.
BANDS = (
    *((0.95, 1.7), (0.95, 3.7), (2.12, 3.7), (2.12, 7.4), (4.35, 7.4), (4.35, 14.8)),
    *((8.75, 7.4), (8.75, 14.8), (17.5, 7.4), (17.5, 14.8), (35.04, 14.8), (35.04, 29.6)),
)
ORIENTATIONS_RAD = (0.0, math.pi / 4, math.pi / 2, 3 * math.pi / 4)
FEATURE_COUNT = len(BANDS) * len(ORIENTATIONS_RAD)  # ordered by band, then by orientation
SCALES_PER_OCTAVE = 8
# The 1-D filters of one band: the envelope, and its products with the carrier along an axis and along a diagonal.
GAUSSIAN, AXIS_COSINE, AXIS_SINE, DIAGONAL_COSINE, DIAGONAL_SINE = range(5)
TAP_ROW_COUNT = 5
# The x and y filters of the separable responses that `compute_oriented_energies` takes. They fill one SIMD vector.
_X_FILTERS = [AXIS_COSINE, AXIS_SINE, GAUSSIAN, GAUSSIAN, *[DIAGONAL_COSINE] * 2, *[DIAGONAL_SINE] * 2]
_Y_FILTERS = [GAUSSIAN, GAUSSIAN, AXIS_COSINE, AXIS_SINE, *[DIAGONAL_COSINE, DIAGONAL_SINE] * 2]
RESPONSE_COUNT = len(_X_FILTERS)
X_GAUSSIAN_LANE, Y_GAUSSIAN_LANE = _X_FILTERS.index(GAUSSIAN), _Y_FILTERS.index(GAUSSIAN)
_TRUNCATION_SIGMAS = 4.0  # with a smaller radius, truncation leaks the mean intensity into the narrow-band filters
_MAX_CYCLES_PER_SAMPLE = 0.42  # a margin below the Nyquist frequency


class FilterBank(NamedTuple):
    """Polyphase taps of all bands at one scale. Tap k weights the sample at floor(position) + k - radius.

    A band has one phase for each pixel offset from the floor sample, and each phase has 2 × radius + 2 rows of taps,
    followed by one row of their sums.
    """

    levels: NDArray[np.int64]  # (bands,): the pyramid level of each band
    radii: NDArray[np.int64]  # (bands,)
    first_rows: NDArray[np.int64]  # (bands,): the start of each band in `x_taps` and `y_taps`
    x_taps: Float32Array  # (rows, RESPONSE_COUNT)
    y_taps: Float32Array  # (rows, RESPONSE_COUNT)
    diagonal_dc_gains: Float32Array  # (bands,): subtracted at run time; AXIS_COSINE is zero-mean already

    def select_bands(self, bands: slice) -> FilterBank:
        """Return the bank of `bands` alone."""
        levels, radii, first_rows, x_taps, y_taps, diagonal_dc_gains = self
        return FilterBank(levels[bands], radii[bands], first_rows[bands], x_taps, y_taps, diagonal_dc_gains[bands])

    def get_half_taps(self, band: int) -> Float32Array:
        """Return the (TAP_ROW_COUNT, radius + 1) taps of phase 0 of `band`, from the filter centre outwards."""
        centre_row = self.first_rows[band] + self.radii[band]
        columns = [_Y_FILTERS.index(row) for row in range(TAP_ROW_COUNT)]
        return np.ascontiguousarray(self.y_taps[centre_row : centre_row + self.radii[band] + 1, columns].T)


def index_to_scale(scale_index: int) -> float:
    """Return the scale factor of `scale_index`."""
    return float(2 ** (scale_index / SCALES_PER_OCTAVE))


def scale_to_index(scale: float) -> int:
    """Return the scale index nearest to the scale factor `scale`."""
    return round(SCALES_PER_OCTAVE * math.log2(scale))


def index_to_eye_distance_px(scale_index: int) -> float:
    """Return the eye distance that the filters match at `scale_index`."""
    return REFERENCE_EYE_DISTANCE_PX * index_to_scale(scale_index)


def eye_distance_to_index(eye_distance_px: float) -> int:
    """Return the scale index whose filters best match `eye_distance_px`."""
    return scale_to_index(eye_distance_px / REFERENCE_EYE_DISTANCE_PX)


def compute_envelope_gains(normalisation: Literal["printed", "unit-area"]) -> Float32Array:
    """Return (48,) factors from unit-area responses to `normalisation`. "printed" is equation 1's unit peak."""
    areas = [2 * math.pi * sigma**2 if normalisation == "printed" else 1.0 for sigma, _ in BANDS]
    return np.repeat(areas, len(ORIENTATIONS_RAD)).astype(np.float32)


def make_reference_kernels() -> list[list[NDArray[np.complex128]]]:
    """Return the filters at scale 1 as non-separable 2-D kernels of unit area, indexed [band][orientation]."""
    return [
        [
            make_gabor_kernel(math.ceil(_TRUNCATION_SIGMAS * sigma), sigma, 2 * half_wavelength, orientation)
            for orientation in ORIENTATIONS_RAD
        ]
        for sigma, half_wavelength in BANDS
    ]


@cache
def build_filter_bank(scale_index: int) -> FilterBank:
    """Return the separable taps of all bands at `scale_index`."""
    scale = index_to_scale(scale_index)
    levels = [_select_level(sigma * scale, 2 * half_wavelength * scale) for sigma, half_wavelength in BANDS]
    radii, diagonal_dc_gains, band_rows = [], [], []
    for band, level in zip(BANDS, levels, strict=True):
        taps = _compute_band_taps(*band, scale, level)
        taps[:, AXIS_COSINE] -= taps[:, AXIS_COSINE].sum(axis=1, keepdims=True) * taps[:, GAUSSIAN]
        radii.append(taps.shape[2] // 2 - 1)
        diagonal_dc_gains.append(taps[0, DIAGONAL_COSINE].sum() ** 2)
        band_rows.append(np.dstack([taps, taps.sum(axis=2)]).transpose(0, 2, 1).reshape(-1, TAP_ROW_COUNT))
    first_rows, rows = np.cumsum([0, *map(len, band_rows[:-1])]), np.concatenate(band_rows, dtype=np.float32)
    x_taps, y_taps = allocate_aligned(2 * len(rows) * RESPONSE_COUNT).reshape(2, -1, RESPONSE_COUNT)
    x_taps[:], y_taps[:] = rows[:, _X_FILTERS], rows[:, _Y_FILTERS]
    return FilterBank(
        np.array(levels), np.array(radii), first_rows, x_taps, y_taps, np.array(diagonal_dc_gains, np.float32)
    )


def allocate_aligned(size: int) -> Float32Array:
    """Return an uninitialised (size,) array in which no vector of RESPONSE_COUNT lanes straddles two cache lines."""
    buffer = np.empty(size + RESPONSE_COUNT, np.float32)
    return buffer[-buffer.ctypes.data // buffer.itemsize % RESPONSE_COUNT :][:size]


def compute_support_radius_px(scale_index: int) -> int:
    """Return the radius read at any scale up to `scale_index`, including pyramid blur and cubic upsampling."""
    max_sigma_px, coarsest_level = BANDS[-1][0], int(build_filter_bank(scale_index).levels[-1])
    return math.ceil(_TRUNCATION_SIGMAS * max_sigma_px * index_to_scale(scale_index)) + (5 << coarsest_level)


def _select_level(sigma_px: float, wavelength_px: float) -> int:
    """Return the coarsest pyramid level that samples the pass band, to three standard deviations, without aliasing."""
    max_cycles_per_px = 1 / wavelength_px + 3 / (2 * math.pi * sigma_px)
    return max(0, math.floor(math.log2(_MAX_CYCLES_PER_SAMPLE / max_cycles_per_px)))


def _compute_band_taps(base_sigma_px: float, base_half_wavelength_px: float, scale: float, level: int) -> Float64Array:
    """Return the (phases, TAP_ROW_COUNT, taps) filters of one band, given at scale 1, on pyramid level `level`."""
    step_px = 1 << level
    sigma_px = base_sigma_px * scale
    variance = sigma_px**2 - (step_px**2 - 1) / 3  # excludes the blur that cv2.pyrDown has applied
    radius = math.ceil(_TRUNCATION_SIGMAS * math.sqrt(variance) / step_px)
    sample_offsets_px = np.arange(-radius, radius + 2.0) * step_px - np.arange(step_px)[:, None]
    # Below scale 1 the finest carriers would alias, so linear upsampling of the image is folded into the taps.
    is_upsampled = level == 0 and scale < 1
    upsampled_radius = math.floor(radius / scale)
    x = np.arange(-upsampled_radius, upsampled_radius + 1.0)[None] * scale if is_upsampled else sample_offsets_px
    envelope = np.exp(-x * x / (2 * variance)) * (abs(x) <= (radius + 0.5) * step_px)
    envelope /= envelope.sum(axis=1, keepdims=True)
    rows = [envelope]
    for direction_cosine in (1.0, math.sqrt(0.5)):
        frequency = direction_cosine * math.pi / (base_half_wavelength_px * scale)
        compensated_frequency = frequency * sigma_px**2 / variance
        log_gain = (variance * compensated_frequency**2 - (sigma_px * frequency) ** 2) / 2
        gabor = envelope * np.exp(1j * compensated_frequency * x + log_gain)
        rows += [gabor.real, gabor.imag]
    taps = np.stack(rows, axis=1)
    return taps @ np.maximum(0, 1 - abs(x.T - sample_offsets_px)) if is_upsampled else taps
