"""A slowly changing reference of the target's outline and colours, against which the fast appearance model is checked.

A model that adapts fast enough for a turning head also adapts to an occluder. The outline of the head and shoulders
changes little in a turn, so it distinguishes the two.
"""

from typing import NamedTuple

import cv2
import numpy as np

from activevision.tracking.appearance import Sample, blend_array, compute_histogram
from activevision.tracking.features import BOX_CELLS, CELL_COUNT, GABOR_CHANNEL_COUNT, GRID_CENTRE
from activevision.values import Float32Array

_BLUR_SIGMA_CELLS = 1.3  # tolerates small changes of shape
# The Gaussian as a symmetric matrix, since two products are faster than `cv2.GaussianBlur` at this size.
_BLUR = cv2.GaussianBlur(np.eye(CELL_COUNT, dtype=np.float32), (1, 7), 0, None, _BLUR_SIGMA_CELLS, cv2.BORDER_CONSTANT)
# A person who turns away shows other colours, while an object keeps its colours more than its outline.
_PERSON_COLOUR_WEIGHT, _OBJECT_COLOUR_WEIGHT, _NEUTRAL_COLOUR_SIMILARITY = 0.4, 0.8, 0.7

_MIRRORED_CHANNELS = [0, 3, 2, 1, 4, 7, 6, 5]  # a mirror image exchanges the diagonal orientations
_X, _Y = np.meshgrid(*[(np.arange(CELL_COUNT) - GRID_CENTRE) / BOX_CELLS] * 2)  # in box sides
_RADII = np.hypot(_X, _Y)
_OBJECT_MASKS = _RADII < 0.7, _RADII < 0.45
# The face itself is left out, since it is absent from a back view.
_PERSON_OUTLINE_MASK = ((_RADII < 0.8) | ((_Y > 0) & (abs(_X) < 0.9))) & (np.hypot(_X, _Y - 0.08) > 0.3)
_PERSON_MASKS = _PERSON_OUTLINE_MASK, (_RADII < 0.45) | ((_Y > 0.5) & (abs(_X) < 0.5))
_SHIFT_CELLS = 2  # the outline is also compared at this horizontal offset to each side


class Terms(NamedTuple):
    """What the verifier compares of one window."""

    outlines: Float32Array  # (3, n) blurred Gabor magnitudes with zero mean and unit length: left, centred and right
    histogram: Float32Array


class Verifier:
    """Running averages of the target's blurred Gabor magnitudes and of its colour histogram."""

    def __init__(self, sample: Sample, is_person: bool) -> None:
        outline_mask, colour_mask = _PERSON_MASKS if is_person else _OBJECT_MASKS
        self._colour_cells = np.flatnonzero(colour_mask)
        channel_offsets = CELL_COUNT**2 * np.arange(GABOR_CHANNEL_COUNT)[:, None]
        shifts = _SHIFT_CELLS * np.array([-1, 0, 1])[:, None, None]
        self._outline_indices = np.flatnonzero(outline_mask) + channel_offsets + shifts  # (3, channels, cells)
        self._is_person = is_person
        self._colour_weight = _PERSON_COLOUR_WEIGHT if is_person else _OBJECT_COLOUR_WEIGHT
        (_, self._outline, _), self._histogram = self.extract_terms(sample, is_reference=True)

    def extract_terms(self, sample: Sample, is_reference: bool = False) -> Terms:
        """Return the outline and the colours at the centre of `sample`, and below it for a person.

        A person's reference is made symmetric, which weakens the effect of the pose and of the background.
        """
        blurred = _BLUR @ sample.features[:GABOR_CHANNEL_COUNT] @ _BLUR
        if self._is_person and is_reference:
            blurred = blurred + blurred[_MIRRORED_CHANNELS, :, ::-1]
        outlines = blurred.take(self._outline_indices)
        outlines -= np.einsum("scn->sc", outlines)[:, :, None] / outlines.shape[2]  # `mean` takes twice as long
        outlines = outlines.reshape(3, -1)
        outlines /= np.sqrt(np.vecdot(outlines, outlines))[:, None] + np.float32(1e-6)
        return Terms(outlines, compute_histogram(sample, self._colour_cells))

    def compute_score(self, terms: Terms) -> tuple[float, float]:
        """Return a score, and the horizontal offset of the outline in box widths.

        The score is the outline's correlation with the reference, adjusted by the colours' Bhattacharyya coefficient.
        """
        left, centred, right = (terms.outlines @ self._outline / (cv2.norm(self._outline) + 1e-9)).tolist()
        colour_similarity = float(np.sqrt(terms.histogram * self._histogram).sum())
        colour_term = self._colour_weight * (colour_similarity - _NEUTRAL_COLOUR_SIMILARITY)
        offset_cells = _SHIFT_CELLS * ((right > centred) - (left > centred))
        return (centred + max(left, centred, right)) / 2 + colour_term, offset_cells / BOX_CELLS

    def train(self, terms: Terms, learning_rate: float) -> None:
        """Blend `terms` into the reference."""
        blend_array(self._outline, terms.outlines[1], learning_rate)
        blend_array(self._histogram, terms.histogram, learning_rate)
