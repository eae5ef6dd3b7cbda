"""The searches that produce candidate faces: of a lattice's tiles, and of the neighbourhood of one fixation."""

import cmath
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from activevision.methods.retina.architecture import Retina
from activevision.methods.retina.cascade import Cascade, FoveaLimits
from activevision.methods.retina.detection import Detection, stack_fixations, unpack_detections
from activevision.methods.retina.layout import COARSE
from activevision.methods.retina.periphery import COLUMNS, PROPOSAL_SCORE, PROPOSAL_SIZE, ROWS, SACCADE_END
from activevision.methods.retina.search import build_search_pyramid, refine_candidates, scan_tiles
from activevision.values import Float64Array, Image
from activevision.vision.pyramid import Fixation, Pyramid

_NEIGHBOURHOOD_OFFSETS = 0.9 * np.array([0, -1, 1, -1j, 1j, -1 - 1j, 1 - 1j, -1 + 1j, 1 + 1j, -2, 2])  # in scales
_NEIGHBOURHOOD_RADIUS = 4.0  # of the part of the image that is read, in scales
_NEIGHBOURHOOD_CASCADE = Cascade((0.0, -1.5, -1.5), 0.0, 0.0, FoveaLimits(-3.5, -1.5, math.inf, -3.5, False))


class Effort(NamedTuple):
    """How many of the periphery's proposals a search refines, best first, and how far."""

    budget: float  # the largest number of proposals that are refined while no face is found,
    budget_per_point: float  # plus this many for each point of the lattices
    cascade: Cascade


def search_tiles(
    retina: Retina, image: Image, pyramid: Pyramid, tiles: Float64Array, known_faces: list[Detection], effort: Effort
) -> list[Detection]:
    """Scan `tiles` (n, fields of Tile), and return a detection for each proposal that reached the fovea."""
    budget, budget_per_point, cascade = effort
    proposals = scan_tiles(retina, pyramid, tiles, cascade.min_evidence[0] - cascade.crowd_bonus)
    if not len(proposals):
        return []
    limit = budget + budget_per_point * float(tiles[:, ROWS] @ tiles[:, COLUMNS])
    proposals = proposals[(-proposals[:, PROPOSAL_SCORE]).argsort()]
    records = refine_candidates(retina, image, pyramid, proposals, int(limit), stack_fixations(known_faces), cascade)
    return unpack_detections(records)


def search_neighbourhood(
    retina: Retina, image: Image, centre: Fixation, known_faces: Iterable[Detection]
) -> list[Detection]:
    """Search for faces of about the scale and roll of `centre`, up to two scales from it."""
    x, y, scale, roll_rad = centre
    pyramid = build_search_pyramid(image, x, y, _NEIGHBOURHOOD_RADIUS * scale, scale * retina.patch_steps[COARSE, 0])
    offsets = _NEIGHBOURHOOD_OFFSETS * cmath.rect(scale, roll_rad)
    proposals = np.zeros((len(offsets), PROPOSAL_SIZE))
    proposals[:, SACCADE_END] = [(x + offset.real, y + offset.imag, scale, roll_rad) for offset in offsets.tolist()]
    known_fixations = stack_fixations(known_faces)
    return unpack_detections(
        refine_candidates(retina, image, pyramid, proposals, len(offsets), known_fixations, _NEIGHBOURHOOD_CASCADE)
    )
