"""`template` behind the `Method` protocol: selects the start positions of searches and the matches to report."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
from msgspec.structs import replace

from activevision.methods.base import Expectation, Look
from activevision.methods.hysteresis import ScoreHysteresis
from activevision.methods.scheduler import ScanSchedule, SearchScheduler
from activevision.methods.store import Model
from activevision.methods.suppression import suppress_non_maxima
from activevision.methods.template.features import FeatureExtractor, PyramidCache
from activevision.methods.template.filter_bank import (
    REFERENCE_EYE_DISTANCE_PX,
    eye_distance_to_index,
    index_to_eye_distance_px,
    index_to_scale,
)
from activevision.methods.template.lattice import SCALE_INDEX_STEP, Tile, list_scale_indices, list_tiles, scan_tile
from activevision.methods.template.model import unpack_template
from activevision.methods.template.search import EARLY_REJECTION_THRESHOLD, Hypothesis, Match, Matcher
from activevision.values import Float64Array, Glimpse, Image, Point, Target

_HYSTERESIS = ScoreHysteresis(new_track=0.0, reacquire=0.0, keep_track=-3.0)  # all scores are log odds
# A match this far below the best one is probably a confusable feature, such as the other eye, and is rejected
# unless it also exceeds _UNAMBIGUOUS_THRESHOLD.
_AMBIGUITY_MARGIN, _UNAMBIGUOUS_THRESHOLD = 2.0, 4.0
_MIN_SEPARATION = 0.5  # eye distances between the points of distinct targets
_RECOVERY_RADIUS = 1.2  # eye distances scanned around the prediction of a track that the fovea has lost
_RECOVERY_PROPOSAL_COUNT = 2
_MIN_DETECTION_BUDGET = 20  # proposals refined in full-frame detection
_TRACKING_TILE_POINTS, _DETECTION_TILE_POINTS = 24, 192  # lattice points per side; these bound latency and memory
_SCAN_SCHEDULES = (ScanSchedule("tiles", searching_period_s=0.0, tracking_period_s=16 / 30),)
_TILES_PER_SCAN_WHEN_LOST = 4  # a scan during tracking covers one tile
_MAX_CUE_POINTS = 3  # a cue is tried as the aim point and as each of this many named points


def build_method(model: Model, grid: str) -> TemplateMethod:
    """Create the method for `model`. This is the entry point that `methods.registry` calls."""
    return TemplateMethod(model, grid)


class TemplateMethod:
    """Detects and tracks a template by saccadic search. `Method` documents the public interface."""

    name = "template"
    local = True
    measures_eyes = False

    def __init__(self, model: Model, grid: str) -> None:
        self.grid = grid
        self.point_names = model.point_names
        self.template = unpack_template(model)
        self._matcher = Matcher(self.template, grid)
        self._scheduler: SearchScheduler[str] | None = None
        self._next_tile_index = 0

    def detect(self, image: Image) -> list[Target]:
        """Return every target in `image`, in descending order of score."""
        matches = self._search_full_frame(PyramidCache(image))
        return [self._make_target(match) for match in _select_matches([], matches)]

    def look(self, image: Image, time_s: float, expected: Sequence[Expectation], cue: Point | None) -> Look:
        """Refine the predicted tracks, then search from `cue` or scan the next lattice tiles for new targets."""
        pyramids = PyramidCache(image)
        tracked = self._refine_predictions(pyramids, expected)
        continued = [
            match
            for match, prediction in zip(tracked, expected, strict=True)
            if match.log_odds > _HYSTERESIS.get_track_threshold(prediction.unseen_s)
        ]
        if cue is not None:
            candidates = [self._search_from_cue(pyramids, np.array(cue, float))]
            selected = _select_matches(continued, []) + _select_matches([], candidates)  # no track suppresses a cue
        else:
            candidates = self._search_new_targets(pyramids, time_s, is_tracking=bool(continued))
            selected = _select_matches(continued, candidates)
        self._scheduler = self._scheduler or SearchScheduler(_SCAN_SCHEDULES, time_s)

        new_matches = [match for match in selected if match in candidates]
        # Without a match, only a cue moves the fixation.
        search_path = _convert_path(candidates[0]) if cue is not None and not new_matches else ()
        return Look(
            [self._make_target(match) if match in selected else None for match in tracked],
            [self._make_target(match) for match in new_matches],
            [_convert_path(match) for match in tracked + new_matches],
            search_path,
        )

    def glimpse(self, image: Image, fixation: Point, target: Target | None) -> Glimpse:
        """Return the match probability at each grid point around `fixation`, at the scale of `target`."""
        if target is None:
            hypothesis = self._matcher.make_hypothesis(np.array(fixation, float), self.get_median_scale_index(image))
        else:
            hypothesis = self._predict_hypothesis(image, target, fixation)
        points, scale_index = hypothesis
        aims, offsets = fixation + self._matcher.grid * index_to_scale(scale_index), points - fixation
        box = (*aims.min(axis=0) + offsets.min(axis=0), *aims.max(axis=0) + offsets.max(axis=0))
        _, log_odds = self._matcher.score_aims(FeatureExtractor(image, scale_index, box), scale_index, offsets, aims)
        return Glimpse(aims.astype(np.float32), np.array([_to_probability(value) for value in log_odds], np.float32))

    def get_median_scale_index(self, image: Image) -> int:
        """Return the median of the scales that full-frame detection searches in `image`."""
        scale_indices = self._list_scale_indices(image)
        return scale_indices[len(scale_indices) // 2]

    def _list_scale_indices(self, image: Image) -> range:
        return list_scale_indices(self.template.settings.scale_index, *image.shape[:2])

    def _predict_hypothesis(self, image: Image, target: Target, aim: Point) -> Hypothesis:
        """Translate `target` to `aim`, and clamp its scale to one step beyond the searched range."""
        points = np.array([target.points[name] for name in self.point_names]) + np.subtract(aim, target.aim)
        scale_indices = self._list_scale_indices(image)
        min_index, max_index = scale_indices[-1] - SCALE_INDEX_STEP, scale_indices[0] + SCALE_INDEX_STEP
        scale_index = eye_distance_to_index(target.scale_px or REFERENCE_EYE_DISTANCE_PX)
        return Hypothesis(points, min(max(scale_index, min_index), max_index))

    def _refine_predictions(self, pyramids: PyramidCache, predictions: Sequence[Expectation]) -> list[Match]:
        """Return one match per prediction, from the fovea or, if no foveal match is confident, a wider search."""
        hypotheses = [
            self._predict_hypothesis(pyramids.image, prediction.target, prediction.aim) for prediction in predictions
        ]
        matches = [self._matcher.refine_hypothesis(pyramids, hypothesis, max_iterations=1) for hypothesis in hypotheses]
        if any(match.log_odds > _HYSTERESIS.new_track for match in matches):
            return matches
        return [
            self._recover_track(pyramids, np.array(prediction.aim), hypothesis.scale_index, match)
            for prediction, hypothesis, match in zip(predictions, hypotheses, matches, strict=True)
        ]

    def _recover_track(self, pyramids: PyramidCache, aim: Float64Array, scale_index: int, foveal_match: Match) -> Match:
        """Search the full grid and the lattice around `aim`. Return `foveal_match` unless that finds a better one."""
        radius_px = _RECOVERY_RADIUS * REFERENCE_EYE_DISTANCE_PX * index_to_scale(scale_index)
        tile = Tile(scale_index, (*aim - radius_px, *aim + radius_px))
        matches = [self._matcher.find_match(pyramids, self._matcher.make_hypothesis(aim, scale_index))]
        matches += self._refine_hypotheses(
            pyramids, self._propose_hypotheses(pyramids, [tile], _RECOVERY_PROPOSAL_COUNT)
        )
        best = max(matches, key=lambda match: match.log_odds)
        threshold = foveal_match.log_odds if _are_overlapping(best, foveal_match) else _HYSTERESIS.new_track
        return best if best.log_odds > threshold else foveal_match

    def _search_from_cue(self, pyramids: PyramidCache, cue: Float64Array) -> Match:
        """Return the best match of fine-grid searches from `cue` at every scale. Its path starts at `cue`."""
        matches = []
        for scale_index in self._list_scale_indices(pyramids.image):
            points = self._matcher.make_hypothesis(cue, scale_index).points
            shifts = [0, *(cue - points[:_MAX_CUE_POINTS])] if len(points) > 1 else [0]
            hypotheses = [Hypothesis(points + shift, scale_index) for shift in shifts]
            matches += [self._matcher.find_match(pyramids, hypothesis, use_fine_grid=True) for hypothesis in hypotheses]
        best = max(matches, key=lambda match: match.log_odds)
        return best if math.dist(best.path[0], cue) < 0.5 else replace(best, path=[cue, *best.path])

    def _search_full_frame(self, pyramids: PyramidCache) -> list[Match]:
        """Search from the image centre, then refine the lattice proposals in descending order of score.

        The search ends when the last half of the refined proposals adds no target, so the count is not limited.
        """
        height, width = pyramids.image.shape[:2]
        centre = np.array([width - 1, height - 1]) / 2
        central_hypothesis = self._matcher.make_hypothesis(centre, self.get_median_scale_index(pyramids.image))
        matches = [self._matcher.find_match(pyramids, central_hypothesis)]
        tiles = list_tiles(self._list_scale_indices(pyramids.image), height, width, _DETECTION_TILE_POINTS)
        distinct_detections: list[Match] = []
        budget = _MIN_DETECTION_BUDGET
        for rank, hypothesis in enumerate(self._propose_hypotheses(pyramids, tiles, None), start=1):
            if rank > budget:
                break
            match = self._matcher.refine_hypothesis(pyramids, hypothesis)
            matches.append(match)
            is_accepted = match.log_odds > _HYSTERESIS.new_track
            if is_accepted and not any(_are_overlapping(match, other) for other in distinct_detections):
                distinct_detections.append(match)
                budget = max(budget, 2 * rank)
        return matches

    def _search_new_targets(self, pyramids: PyramidCache, time_s: float, is_tracking: bool) -> list[Match]:
        """Search the whole first frame. In later frames, scan the lattice tiles in round-robin order."""
        if self._scheduler is None:
            return self._search_full_frame(pyramids)
        if not self._scheduler.take_due_scans(time_s, is_searching=not is_tracking):
            return []
        tile_count = 1 if is_tracking else _TILES_PER_SCAN_WHEN_LOST
        tiles = list_tiles(self._list_scale_indices(pyramids.image), *pyramids.image.shape[:2], _TRACKING_TILE_POINTS)
        due_tiles = [tiles[(self._next_tile_index + i) % len(tiles)] for i in range(min(tile_count, len(tiles)))]
        self._next_tile_index += tile_count
        return self._refine_hypotheses(pyramids, self._propose_hypotheses(pyramids, due_tiles, tile_count))

    def _propose_hypotheses(
        self, pyramids: PyramidCache, tiles: Iterable[Tile], max_count: int | None
    ) -> Iterator[Hypothesis]:
        """Return the best `max_count` lattice proposals of `tiles` (all if None), in descending order of score."""
        # The paper's distances rise too steeply around a match for a lattice score to reject it.
        threshold = EARLY_REJECTION_THRESHOLD if self.template.settings.distance == "learned" else -math.inf
        scans = [scan_tile(self.template, pyramids, tile, max_count, threshold) for tile in tiles]
        proposals = heapq.merge(*scans, key=lambda proposal: -proposal.log_odds)
        return (proposal.hypothesis for proposal in islice(proposals, max_count))

    def _refine_hypotheses(self, pyramids: PyramidCache, hypotheses: Iterable[Hypothesis]) -> list[Match]:
        return [self._matcher.refine_hypothesis(pyramids, hypothesis) for hypothesis in hypotheses]

    def _make_target(self, match: Match) -> Target:
        points = {name: _to_point(point) for name, point in zip(self.point_names, match.points, strict=True)}
        aim = _to_point(self._matcher.compute_aim(match.points))
        return Target(0, _to_probability(match.log_odds), points, aim, index_to_eye_distance_px(match.scale_index))


def _select_matches(continued: list[Match], candidates: list[Match]) -> list[Match]:
    """Return the matches to report, best first, after the ambiguity test and non-maximum suppression.

    `continued` are the matches of existing tracks. A candidate can displace one only if that is not confident.
    """
    confident = [match for match in continued if match.log_odds > _HYSTERESIS.new_track]
    candidates = [
        match
        for match in candidates
        if match.log_odds > _HYSTERESIS.new_track and not any(_are_overlapping(match, other) for other in confident)
    ]
    matches = continued + candidates
    best_log_odds = max((match.log_odds for match in matches), default=0.0)
    threshold = min(best_log_odds - _AMBIGUITY_MARGIN, _UNAMBIGUOUS_THRESHOLD)
    matches = [
        match for match in matches if match.log_odds + (_AMBIGUITY_MARGIN if match in confident else 0) > threshold
    ]
    indices = suppress_non_maxima(
        [match.log_odds for match in matches],
        lambda index, other_indices: [_are_overlapping(matches[index], matches[other]) for other in other_indices],
    )
    return [matches[index] for index in indices]


def _are_overlapping(first: Match, second: Match) -> bool:
    """Return whether any point of `first` is within _MIN_SEPARATION of any point of `second`."""
    min_distance_px = np.linalg.norm(first.points[:, None] - second.points, axis=2).min()
    return bool(
        min_distance_px < _MIN_SEPARATION * index_to_eye_distance_px(max(first.scale_index, second.scale_index))
    )


def _to_probability(log_odds: float) -> float:
    """Apply the logistic function, in a form that cannot overflow."""
    return 0.5 + 0.5 * math.tanh(log_odds / 2)


def _to_point(position: Float64Array) -> Point:
    return float(position[0]), float(position[1])


def _convert_path(match: Match) -> tuple[Point, ...]:
    return tuple(map(_to_point, match.path))
