"""Tracking of one region by appearance from frame to frame: search, confidence, and when to learn."""

import cmath
import math
from collections import deque
from collections.abc import Sequence

from activevision.tracking.appearance import AppearanceModel, Match, Sample
from activevision.tracking.features import extract_features
from activevision.tracking.verifier import Verifier
from activevision.tracking.window import Region, WindowSampler
from activevision.values import Image

_RECENT_WINDOW_COUNT, _RECENT_LEARNING_RATE = 3, 0.5
_REFERENCE_WINDOW_COUNT, _REFERENCE_PERIOD_S, _MIN_REFERENCE_LEARNING_RATE = 4, 0.85, 0.15
_SHORT_TIME_CONSTANT_S, _MAX_SHORT_TERM_RATE = 0.3, 0.3
# A person's reference is trained only on detected faces. An object's has to follow changes of view.
_OBJECT_TIME_CONSTANT_S = 1.0
_MIN_OBJECT_TRAINING_INTERVAL_S = 0.05  # training costs a quarter of a frame, and consecutive frames are much alike
_MIN_LEARNING_CONFIDENCE = 0.45
_MIN_REFERENCE_LEARNING_SCORE = 0.25

_FULL_CONFIDENCE_CORRELATION = 0.7
_COLOUR_CONFIDENCE_WEIGHT, _NEUTRAL_COLOUR_RATIO = 0.2, 0.5
_SCORE_TIME_CONSTANT_S, _MAX_SCORE = 0.15, 0.7
_CONFIDENCE_PER_SCORE = 2.5
# The verifier's score that gives a confidence of 0.5. It is higher for a region as constant as background.
_REQUIRED_SCORE, _REQUIRED_CONSTANT_SCORE, _CONSTANT_CORRELATION = 0.25, 0.4, 0.97
_SUFFICIENT_SCORE = 0.5  # gives that confidence by itself, as when a face turns away faster than the model adapts
_MIN_REDETECTION_CONFIDENCE, _MIN_REDETECTION_SCORE = 0.8, 0.55

_MAX_LOG_SCALE_STEP = 0.04
_GAINED_MAX_LUMA, _MAX_GAIN = 200, 4.0
_RECENTRING_GAIN = 0.5
_OCCLUDER_RADIUS = 0.35  # in the sides of its box
_MIN_SIDE_PX = 6.0
_MAX_SEARCH_RADIUS = 30  # in box sides; bounds the length of the spiral for a small target
_MIN_SEARCH_VISIBLE_FRACTION = 0.25  # of a region of the spiral; one with less inside the frame is skipped
_GOLDEN_ANGLE_RAD = math.pi * (3 - math.sqrt(5))
_SPIRAL_SPACING = 0.55  # in box sides; neighbouring search windows then overlap by more than half


class AppearanceFollower:
    """Locates a target with an `AppearanceModel`, checks it with a `Verifier`, and trains both only on good matches.

    While another measurement locates the target, `add_window` only stores windows. They are trained on when the models
    are next needed, so a detected face costs almost nothing.
    """

    def __init__(self, is_person: bool) -> None:
        self._is_person = is_person
        self._models: tuple[AppearanceModel, Verifier] | None = None
        self._recent_windows: deque[Image] = deque(maxlen=_RECENT_WINDOW_COUNT)
        # Spread over seconds, so that an approaching occluder is in few of them.
        self._reference_windows: deque[Image] = deque(maxlen=_REFERENCE_WINDOW_COUNT)
        self._reference_count, self._next_reference_s = 0, -math.inf
        self._mean_score: float | None = None
        self._gain: float | None = None
        self._spiral_index = 0
        self._untrained_s = 0.0  # the duration of the confident matches since the last one that was trained on

    @property
    def has_appearance(self) -> bool:
        """Whether any window has been added."""
        return bool(self._models or self._reference_windows)

    def add_window(self, window: Image, time_s: float, is_reference: bool = True) -> None:
        """Store a training window centred on the target. With `is_reference`, it may train the long-term models too."""
        self._mean_score = None
        self._recent_windows.append(window)
        if not self.has_appearance or (is_reference and time_s >= self._next_reference_s):
            self._next_reference_s = time_s + _REFERENCE_PERIOD_S
            self._reference_windows.append(window)

    def follow_region(
        self, sampler: WindowSampler, predicted: Region, elapsed_s: float, occluders: Sequence[Region]
    ) -> tuple[Region, float]:
        """Return the target's region near `predicted`, and the confidence in it. A confident match is trained on.

        A match on one of `occluders`, the boxes of other targets, has a confidence of 0.
        """
        model, verifier = self._get_trained_models()
        region, sample = self._search_window(model, sampler, predicted)
        if _is_on_occluder(region, occluders):
            return predicted, 0.0
        match, terms = model.match_sample(sample), verifier.extract_terms(sample)
        score, offset = verifier.compute_score(terms)
        mean_score = min(score, _MAX_SCORE) if self._mean_score is None else self._mean_score
        mean_score += min(elapsed_s / _SCORE_TIME_CONSTANT_S, 1.0) * (min(score, _MAX_SCORE) - mean_score)
        self._mean_score = mean_score
        required_score = _REQUIRED_CONSTANT_SCORE if match.correlation > _CONSTANT_CORRELATION else _REQUIRED_SCORE
        verified_confidence = 0.5 + _CONFIDENCE_PER_SCORE * (mean_score - required_score)
        sufficient_confidence = 0.5 + _CONFIDENCE_PER_SCORE * (min(score, mean_score) - _SUFFICIENT_SCORE)
        confidence = max(min(_compute_confidence(match), verified_confidence), sufficient_confidence, 0.0)
        is_recentred = bool(offset) and self._is_person  # a turning head carries the filter sideways
        if is_recentred:
            region = region.move_to(region.centre + _RECENTRING_GAIN * offset * region.width_px)
        if confidence < _MIN_LEARNING_CONFIDENCE:
            return region, confidence
        self._untrained_s += elapsed_s
        if self._is_person or self._untrained_s >= _MIN_OBJECT_TRAINING_INTERVAL_S:
            duration_s, self._untrained_s = self._untrained_s, 0.0
            if is_recentred:
                sample = self._extract_sample(sampler.sample_window(region))
            long_term_rate = 0.0
            if not self._is_person and score >= _MIN_REFERENCE_LEARNING_SCORE:
                long_term_rate = min(duration_s / _OBJECT_TIME_CONSTANT_S, _MAX_SHORT_TERM_RATE)
                verifier.train(terms, long_term_rate)
            short_term_rate = min(duration_s / _SHORT_TIME_CONSTANT_S, _MAX_SHORT_TERM_RATE) * confidence
            model.train(sample, short_term_rate, long_term_rate)
        return _scale_region(region, match.log_scale, sampler.frame_size), confidence

    def locate_region(self, sampler: WindowSampler, predicted: Region) -> tuple[Region, float]:
        """Like `follow_region`, but without verification or training."""
        model, _ = self._get_trained_models()
        region, sample = self._search_window(model, sampler, predicted)
        return region, _compute_confidence(model.match_sample(sample))

    def redetect_region(
        self, sampler: WindowSampler, last: Region, radius: float, occluders: Sequence[Region]
    ) -> tuple[Region, float]:
        """Search the next window of a Vogel spiral within `radius` box sides of `last`.

        Return a strong match and its confidence, or else `last` and 0.
        """
        candidate = self._get_next_spiral_region(last, radius, sampler.frame_size)
        model, verifier = self._get_trained_models()
        region, sample = self._search_window(model, sampler, candidate)
        score, _ = verifier.compute_score(verifier.extract_terms(sample))
        if score < _MIN_REDETECTION_SCORE or _is_on_occluder(region, occluders):
            return last, 0.0
        self._mean_score = min(score, _MAX_SCORE)
        model.train(sample, _RECENT_LEARNING_RATE, 0.0)
        return region, _MIN_REDETECTION_CONFIDENCE

    def _get_next_spiral_region(self, last: Region, radius: float, frame_size: tuple[int, int]) -> Region:
        """Return the next region of the spiral that overlaps the frame, or `last` when the spiral starts again."""
        max_radius = min(
            radius, abs(complex(frame_size[0] / last.width_px, frame_size[1] / last.height_px)), _MAX_SEARCH_RADIUS
        )
        while (distance := _SPIRAL_SPACING * math.sqrt(self._spiral_index + 1)) <= max_radius:
            self._spiral_index += 1
            offset = cmath.rect(distance, _GOLDEN_ANGLE_RAD * self._spiral_index)
            region = last.move_to(last.centre + complex(offset.real * last.width_px, offset.imag * last.height_px))
            if region.compute_visible_fraction(frame_size) > _MIN_SEARCH_VISIBLE_FRACTION:
                return region
        self._spiral_index = 0
        return last

    def _get_trained_models(self) -> tuple[AppearanceModel, Verifier]:
        while self._reference_windows:
            sample = self._extract_sample(self._reference_windows.popleft())
            self._reference_count += 1
            if self._models is None:
                self._models = AppearanceModel(sample), Verifier(sample, self._is_person)
            else:
                (model, verifier), rate = self._models, max(1 / self._reference_count, _MIN_REFERENCE_LEARNING_RATE)
                model.train(sample, rate, rate)
                verifier.train(verifier.extract_terms(sample, is_reference=True), rate)
        assert self._models is not None
        while self._recent_windows:
            self._models[0].train(self._extract_sample(self._recent_windows.popleft()), _RECENT_LEARNING_RATE, 0.0)
        return self._models

    def _search_window(self, model: AppearanceModel, sampler: WindowSampler, region: Region) -> tuple[Region, Sample]:
        """Return the best region in the window of `region`, and the sample that is centred on it."""
        region = region.move_to(model.locate_target(self._extract_sample(sampler.sample_window(region)), region))
        return region, self._extract_sample(sampler.sample_window(region))

    def _extract_sample(self, window: Image) -> Sample:
        if self._gain is None:  # fixed for the track, so that its colours stay in their bins
            self._gain = min(max(_GAINED_MAX_LUMA / (int(window[:, :, 0].max()) + 1), 1.0), _MAX_GAIN)
        return Sample(*extract_features(window, self._gain))


def _is_on_occluder(region: Region, occluders: Sequence[Region]) -> bool:
    return any(occluder.compute_distance(region.centre) < _OCCLUDER_RADIUS for occluder in occluders)


def _compute_confidence(match: Match) -> float:
    colour_term = _COLOUR_CONFIDENCE_WEIGHT * (min(max(match.colour_ratio, 0.0), 1.0) - _NEUTRAL_COLOUR_RATIO)
    return min(match.correlation / _FULL_CONFIDENCE_CORRELATION + colour_term, 1.0)


def _scale_region(region: Region, log_scale: float, frame_size: tuple[int, int]) -> Region:
    """Return `region` resized by a bounded `log_scale`, between `_MIN_SIDE_PX` and the frame's longer side."""
    ratio = math.exp(min(max(log_scale, -_MAX_LOG_SCALE_STEP), _MAX_LOG_SCALE_STEP))
    short_side_px = min(region.width_px, region.height_px)
    is_at_limit = short_side_px < _MIN_SIDE_PX if ratio < 1 else short_side_px > max(frame_size)
    return region if is_at_limit else region.move_to(region.centre, ratio)
