"""The early-rejection thresholds of the cascade's stages, as log odds.

It is a soft cascade: a candidate's evidence is its periphery score plus the mean of its coarse scores so far.
"""

from typing import NamedTuple

from numba import types


class FoveaLimits(NamedTuple):
    """The score that a candidate needs at each of the fovea's stages to reach the next."""

    min_unconverged_score: float  # of the face stage, at a fixation that is still off the face
    min_face_score: float
    verify_below: float  # the verifier runs if the face stage's score is under this
    min_verified_score: float  # of the mean of those two
    use_augmentation: bool  # average over mirrored and shifted evaluations, which is more exact and slower


class Cascade(NamedTuple):
    """The thresholds of one search."""

    min_evidence: tuple[float, float, float]  # at the start, and after each evaluation of the coarse stage
    evidence_weight: float  # each unit of evidence lowers the face stage's thresholds by this
    crowd_bonus: float  # added to the evidence of small candidates once a small face has been found
    fovea: FoveaLimits


CASCADE_TYPE = types.NamedTuple(
    [
        types.UniTuple(types.float64, 3),
        types.float64,
        types.float64,
        types.NamedTuple([*[types.float64] * 4, types.boolean], FoveaLimits),
    ],
    Cascade,
)
