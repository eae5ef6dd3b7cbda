"""Local search from a hypothesis to a verified match: the paper's search, extended to several points and to scale."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from activevision.methods.template.features import FeatureExtractor, PyramidCache, compute_bounding_box
from activevision.methods.template.filter_bank import REFERENCE_EYE_DISTANCE_PX, index_to_scale, scale_to_index
from activevision.methods.template.model import Template, compute_aim
from activevision.methods.template.saccades import FINE_GRIDS, FOVEA_GRIDS, GRIDS, SaccadeResult, run_saccades
from activevision.values import Float32Array, Float64Array

_SEARCH_RADIUS_PX = 1.5 * REFERENCE_EYE_DISTANCE_PX  # at scale 1: bounds the saccades on the full grid
_REFINEMENT_RADIUS_PX = 50.0  # at scale 1: bounds the fovea's saccades and the verifier's parts
_MAX_FOVEA_SACCADES = 4
# Log odds. Refinement does not raise a proposal from this score to acceptance, nor a match after its second iteration.
EARLY_REJECTION_THRESHOLD = -6.0
_MAX_SCALE_INDEX_CHANGE = 2  # per refinement iteration
_MIN_GRID_SCALE = 0.5  # below this, the innermost ring would round to the centre pixel
# Log odds added for the layout of the points: a bonus, less a quadratic penalty for each kind of deviation.
_LAYOUT_BONUS = 1.0
_RESIDUAL_VARIANCE_PX2 = 100.0  # at scale 1
_ROLL_TOLERANCE_RAD, _ROLL_PENALTY = math.radians(15), 3.0
_SCALE_PENALTY = 0.5
_TO_COMPLEX = np.array([1, 1j])


class Hypothesis(NamedTuple):
    """An initial estimate of a target."""

    points: Float64Array  # (points, 2), in source pixels
    scale_index: int


class Match(Struct, frozen=True, eq=False):
    """A refined hypothesis with the verifier's score. Matches compare by identity."""

    points: Float64Array  # (points, 2), in source pixels
    scale_index: int
    log_odds: float
    path: list[Float64Array]  # the successive aim points


class Matcher:
    """Runs local searches for one template on the grids named `grid_name`."""

    def __init__(self, template: Template, grid_name: str) -> None:
        self.template = template
        self.grid, self._fine_grid, self._fovea_grid = GRIDS[grid_name], FINE_GRIDS[grid_name], FOVEA_GRIDS[grid_name]
        self._shape = template.shape.astype(float)
        self._centred_shape = (self._shape - self._shape.mean(axis=0)) @ _TO_COMPLEX
        self._shape_energy_px2 = float(np.vdot(self._centred_shape, self._centred_shape).real)

    def compute_aim(self, points: Float64Array) -> Float64Array:
        """Return the (2,) aim point of the template's (points, 2) `points`."""
        return compute_aim(self.template.point_names, points)

    def make_hypothesis(self, aim: Float64Array, scale_index: int) -> Hypothesis:
        """Return the template's shape at `aim` and `scale_index`, with zero roll."""
        return Hypothesis(aim + self._shape * index_to_scale(scale_index), scale_index)

    def search_grid(self, pyramids: PyramidCache, hypothesis: Hypothesis, use_fine_grid: bool = False) -> SaccadeResult:
        """Saccade on the full grid at a fixed scale, translating all points together. The path is the aim point's."""
        points, scale_index = hypothesis
        scale = index_to_scale(scale_index)
        extractor = pyramids.get_extractor(scale_index, compute_bounding_box(points, _SEARCH_RADIUS_PX * scale))
        aim = self.compute_aim(points)
        grid = (self._fine_grid if use_fine_grid else self.grid) * max(scale, _MIN_GRID_SCALE)
        return run_saccades(partial(self.score_aims, extractor, scale_index, points - aim), aim, grid)

    def score_aims(
        self, extractor: FeatureExtractor, scale_index: int, point_offsets: Float64Array, aims: Float64Array
    ) -> tuple[Float64Array, Float32Array]:
        """Return the snapped (n, 2) `aims` and, for each, the mean log odds of the points at `point_offsets`."""
        aims = extractor.snap_positions(aims)
        log_odds = [
            self._score_point(extractor, scale_index, point_index, aims + offset)[1]
            for point_index, offset in enumerate(point_offsets)
        ]
        return aims, np.mean(log_odds, axis=0)

    def find_match(self, pyramids: PyramidCache, hypothesis: Hypothesis, use_fine_grid: bool = False) -> Match:
        """Run `search_grid`, then refine its end point."""
        path = self.search_grid(pyramids, hypothesis, use_fine_grid).path
        match = self.refine_hypothesis(pyramids, hypothesis._replace(points=hypothesis.points + path[-1] - path[0]))
        return replace(match, path=path[:-1] + match.path)

    def refine_hypothesis(self, pyramids: PyramidCache, hypothesis: Hypothesis, max_iterations: int = 3) -> Match:
        """Alternate a foveal search for each point with a scale update, until it converges or the match fails."""
        points, scale_index = hypothesis
        path = [self.compute_aim(points)]
        for iteration in range(max_iterations):
            scale = index_to_scale(scale_index)
            box = compute_bounding_box(points, _REFINEMENT_RADIUS_PX * scale)
            extractor = pyramids.get_extractor(scale_index + _MAX_SCALE_INDEX_CHANGE, box)
            grid = self._fovea_grid * max(scale, _MIN_GRID_SCALE)
            results = [
                run_saccades(
                    partial(self._score_point, extractor, scale_index, index), point, grid, _MAX_FOVEA_SACCADES
                )
                for index, point in enumerate(points)
            ]
            points = np.array([result.estimate_peak() for result in results])
            if any(len(result.path) > 1 for result in results):
                path.append(self.compute_aim(points))
            previous_scale_index = scale_index
            log_odds, scale_index = self._update_scale(extractor, points, scale_index)
            if scale_index == previous_scale_index or (iteration > 0 and log_odds < EARLY_REJECTION_THRESHOLD):
                break
        path[-1] = self.compute_aim(points)
        return Match(points, scale_index, log_odds, path)

    def _score_point(
        self, extractor: FeatureExtractor, scale_index: int, point_index: int, positions: Float64Array
    ) -> tuple[Float64Array, Float32Array]:
        """Return the snapped `positions` and the search metric's log odds of one point at each."""
        positions = extractor.snap_positions(positions)
        magnitudes = extractor.compute_magnitudes(positions, scale_index)
        return positions, self.template.search.compute_log_odds(magnitudes, point_index)

    def _update_scale(self, extractor: FeatureExtractor, points: Float64Array, scale_index: int) -> tuple[float, int]:
        """Return the log odds of `points` at the best scale near `scale_index`, and that scale's index."""
        min_index, max_index = scale_index - _MAX_SCALE_INDEX_CHANGE, scale_index + _MAX_SCALE_INDEX_CHANGE
        if self._shape_energy_px2 <= 1:  # a single point has no layout that implies a scale
            candidates = range(min_index, max_index + 1)
            return max((self._verify_points(extractor, points, index), index) for index in candidates)
        fitted_index, layout_penalty = self._fit_layout(points, scale_index)
        fitted_index = min(max(fitted_index, min_index), max_index)
        return self._verify_points(extractor, points, fitted_index) + _LAYOUT_BONUS - layout_penalty, fitted_index

    def _verify_points(self, extractor: FeatureExtractor, points: Float64Array, scale_index: int) -> float:
        """Return the verifier's mean log odds over `points`."""
        verifier, total = self.template.verifier, 0.0
        for point_index, point in enumerate(points):
            positions = extractor.snap_positions(point + verifier.offsets * index_to_scale(scale_index))
            total += float(
                verifier.compute_log_odds(extractor.compute_magnitudes(positions, scale_index), point_index)[0]
            )
        return total / len(points)

    def _fit_layout(self, points: Float64Array, scale_index: int) -> tuple[int, float]:
        """Fit a least-squares similarity transform to `points`. Return its scale index and a penalty in log odds."""
        centred_points = (points - points.sum(axis=0) / len(points)) @ _TO_COMPLEX
        scale_rotation = complex(np.vdot(self._centred_shape, centred_points)) / self._shape_energy_px2
        fitted_index = scale_to_index(max(abs(scale_rotation), 1e-3))
        residuals = centred_points - scale_rotation * self._centred_shape
        mean_squared_residual = np.vdot(residuals, residuals).real / len(points) / index_to_scale(scale_index) ** 2
        roll_rad = math.atan2(scale_rotation.imag, scale_rotation.real)
        excess_roll = max(0.0, abs(roll_rad) - _ROLL_TOLERANCE_RAD) / _ROLL_TOLERANCE_RAD
        excess_scale = max(0, abs(fitted_index - scale_index) - 1)
        penalty = mean_squared_residual / _RESIDUAL_VARIANCE_PX2 + _ROLL_PENALTY * excess_roll**2
        return fitted_index, float(penalty) + _SCALE_PENALTY * excess_scale**2
