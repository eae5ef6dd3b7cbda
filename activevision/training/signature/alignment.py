"""Estimation of the mean shape of the labelled points, and of each example's size and roll.

Two or more points are aligned by Procrustes analysis. A single point has no geometry, so its examples are aligned by
appearance (congealing).
"""

from collections.abc import Sequence

import numpy as np

from activevision.errors import InputError
from activevision.methods.points import EYE_NAMES, has_both_eyes
from activevision.methods.signature.constellation import fit_similarity
from activevision.methods.signature.model import ShapeModel
from activevision.methods.signature.pyramid import ComplexArray, FloatArray, HalfOctavePyramid, make_poses
from activevision.methods.signature.saliency import MIN_TARGET_SIZE
from activevision.methods.signature.sampling import ANGLE_COUNT, RING_RADII
from activevision.training.dataset import read_grey_image
from activevision.training.labels import Example

_SIZES_PER_OCTAVE = 4
_MAX_SIZE_INDEX_OFFSET = 3  # between an example and the common size
_CANDIDATE_SIZES_PX = MIN_TARGET_SIZE * 2 ** (np.arange(-_MAX_SIZE_INDEX_OFFSET, 28) / _SIZES_PER_OCTAVE)
_MIN_CONGEALING_EXAMPLES, _MAX_SIZE_SELECTION_EXAMPLES, _CONGEALING_PASS_COUNT = 3, 40, 5
# A change of size or roll must raise the correlation by this penalty, which saturates at the given modulus.
_TRANSFORM_PENALTY, _PENALTY_SATURATION = 0.06, 0.35


def get_label_positions(examples: Sequence[Example], names: Sequence[str]) -> ComplexArray:
    """Return the (examples, names) labelled positions, with NaN for a missing label."""
    return np.array([[complex(*example.points.get(name, (np.nan, np.nan))) for name in names] for example in examples])


def align_examples(examples: Sequence[Example], names: tuple[str, ...]) -> tuple[ShapeModel, ComplexArray]:
    """Return the shape model of the points `names`, and each example's scale_rotation in pixels."""
    positions = get_label_positions(examples, names)
    if len(names) == 1:
        initial = np.ones(len(positions), complex)
        size_px, scale_rotations = _align_by_appearance(examples, positions[:, 0], initial, allow_transform=True)
        return ShapeModel(names, np.zeros(1, complex), size_px), scale_rotations * size_px
    mean_shape, scale_rotations = _align_by_procrustes(examples, names, positions)
    if has_both_eyes(names):
        right_eye, left_eye = (mean_shape[names.index(name)] for name in EYE_NAMES)
        aim, unit = (right_eye + left_eye) / 2, left_eye - right_eye
    else:
        first_points = positions[np.arange(len(positions)), np.isfinite(positions).argmax(axis=1)]
        aim = mean_shape.mean()
        unit = _align_by_appearance(examples, first_points, scale_rotations, allow_transform=False)[0]
    scale_rotations = scale_rotations * unit
    return ShapeModel(names, (mean_shape - aim) / unit, float(np.median(np.abs(scale_rotations)))), scale_rotations


def _align_by_procrustes(
    examples: Sequence[Example], names: Sequence[str], positions: ComplexArray
) -> tuple[ComplexArray, ComplexArray]:
    """Run generalised Procrustes analysis with missing labels.

    Return the mean shape in pixels, and each example's scale_rotation relative to it.
    """
    is_labelled = np.isfinite(positions)
    for example, row, mask in zip(examples, positions, is_labelled, strict=True):
        if mask.sum() > 1 and np.abs(row[mask] - row[mask][0]).max() < 1:
            raise InputError(
                f"{example.location}: all points coincide, to within 1 px. Correct them, or empty their cells."
            )
    shape = positions[is_labelled.sum(axis=1).argmax()]
    scale_rotations = np.ones(len(positions), complex)
    for _ in range(len(names) + 3):  # each iteration extends the shape through rows that share a point with it
        is_shared = is_labelled & np.isfinite(shape)
        rows, has_geometry = is_shared.any(axis=1), is_shared.sum(axis=1) > 1
        origins, fitted = fit_similarity(np.nan_to_num(shape), np.nan_to_num(positions[rows]), is_shared[rows] * 1.0).T
        scale_rotations[rows] = np.where(has_geometry[rows], fitted, 1)
        mean_roll_rad = np.angle((scale_rotations / np.abs(scale_rotations)).sum())
        scale_rotations[has_geometry] /= np.median(np.abs(scale_rotations)) * np.exp(1j * mean_roll_rad)
        translations = np.nansum(np.where(is_shared, positions - shape, 0)[rows], axis=1)
        origins = np.where(has_geometry[rows], origins, translations)
        label_counts = is_labelled[rows].sum(axis=0)
        offset_sums = np.nansum((positions[rows] - origins[:, None]) / scale_rotations[rows, None], axis=0)
        shape = np.where(label_counts > 0, offset_sums / np.maximum(label_counts, 1), np.nan)
    for name, offset in zip(names, shape, strict=True):
        if not np.isfinite(offset):
            raise InputError(
                f"No row labels {name} together with the other points, so its relative position is unknown. "
                "Label them in one row, or train each separately with --points."
            )
    return shape, scale_rotations


def _align_by_appearance(
    examples: Sequence[Example], positions: ComplexArray, scale_rotations: ComplexArray, allow_transform: bool
) -> tuple[float, ComplexArray]:
    """Return the size at which the examples' patches correlate best, and each example's relative scale_rotation.

    With `allow_transform`, each example may be rescaled and rotated relative to its initial `scale_rotations`.
    """
    example_gradients, short_sides_px = [], []
    for example, position, scale_rotation in zip(examples, positions, scale_rotations, strict=True):
        image = read_grey_image(example)
        short_sides_px.append(min(image.shape))
        poses = make_poses(np.asarray(position), scale_rotation * _CANDIDATE_SIZES_PX)
        example_gradients.append(_compute_polar_gradients(HalfOctavePyramid(image).sample_patches(poses)))
    gradients, side_px = np.array(example_gradients), float(np.median(short_sides_px))
    if len(examples) < _MIN_CONGEALING_EXAMPLES:
        return max(MIN_TARGET_SIZE, side_px / 6), scale_rotations
    first_index, *other_indices = range(
        _MAX_SIZE_INDEX_OFFSET + 2, len(_CANDIDATE_SIZES_PX) - _MAX_SIZE_INDEX_OFFSET, 2
    )
    size_indices = [first_index, *(index for index in other_indices if _CANDIDATE_SIZES_PX[index] <= side_px / 4)]
    max_offset = _MAX_SIZE_INDEX_OFFSET if allow_transform else 0

    def congeal_at(rows: FloatArray, size_index: int) -> tuple[float, ComplexArray]:
        return _congeal_patches(rows[:, size_index - max_offset : size_index + max_offset + 1], allow_transform)

    subset = gradients[:: -(-len(gradients) // _MAX_SIZE_SELECTION_EXAMPLES)]
    best_index = max(size_indices, key=lambda index: congeal_at(subset, index)[0])
    return float(_CANDIDATE_SIZES_PX[best_index]), congeal_at(gradients, best_index)[1]


def _compute_polar_gradients(patches: FloatArray) -> FloatArray:
    """Return (n, 2 × rings, angles) tangential and radial differences, equalised per ring and L2-normalised."""
    rings = patches.reshape(len(patches), len(RING_RADII), ANGLE_COUNT)
    gradients = np.concatenate([np.roll(rings, 1, 2) - np.roll(rings, -1, 2), np.gradient(rings, axis=1)], axis=1)
    gradients /= np.sqrt(gradients.std(axis=2, keepdims=True) + 2)
    return np.asarray(gradients / (np.linalg.norm(gradients, axis=(1, 2), keepdims=True) + 1e-6))


def _congeal_patches(gradients: FloatArray, allow_rotation: bool) -> tuple[float, ComplexArray]:
    """Align each of the (examples, sizes, 2 × rings, angles) `gradients` to the mean of the others, iteratively.

    Return the mean correlation, and each example's scale_rotation relative to the mean.
    """
    example_count, size_count = gradients.shape[:2]
    rolls_rad = 2 * np.pi * np.fft.fftfreq(ANGLE_COUNT)
    log_transforms = np.log(2) / _SIZES_PER_OCTAVE * (np.arange(size_count) - size_count // 2)[:, None] + 1j * rolls_rad
    penalties = _TRANSFORM_PENALTY * np.minimum(np.abs(log_transforms) / _PENALTY_SATURATION, 1)
    penalties += np.where(allow_rotation | (rolls_rad == 0), 0, np.inf)
    spectra, aligned = np.fft.rfft(gradients), gradients[:, size_count // 2].copy()
    best_transforms, best_correlations = np.zeros(example_count, complex), np.zeros(example_count)
    aligned_sum = aligned.sum(axis=0)
    for index in np.tile(np.arange(example_count), _CONGEALING_PASS_COUNT):
        aligned_sum -= aligned[index]
        mean_spectrum = np.fft.rfft(aligned_sum / (np.linalg.norm(aligned_sum) + 1e-6))
        correlations = np.fft.irfft((spectra[index] * mean_spectrum.conj()).sum(axis=1), ANGLE_COUNT)
        size_index, shift = np.unravel_index((correlations - penalties).argmax(), penalties.shape)
        aligned[index] = np.roll(gradients[index, size_index], -shift, axis=1)
        best_transforms[index] = log_transforms[size_index, shift]
        best_correlations[index] = correlations[size_index, shift]
        aligned_sum += aligned[index]
    mean_transform = best_transforms.real.mean() + 1j * np.angle(np.exp(1j * best_transforms.imag).sum())
    return float(best_correlations.mean()), np.exp(best_transforms - mean_transform)
