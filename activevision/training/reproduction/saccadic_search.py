"""Table 2 of the saccadic search paper: the mean saccade count and false-detection rate for the left eye."""

import math
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from activevision.methods.registry import load_method
from activevision.methods.store import Model
from activevision.methods.template.features import PyramidCache
from activevision.methods.template.filter_bank import REFERENCE_EYE_DISTANCE_PX
from activevision.methods.template.model import Distance, unpack_template
from activevision.methods.template.saccades import GRIDS
from activevision.methods.template.search import Matcher
from activevision.sources.images import list_images
from activevision.training.dataset import compute_eye_distance_px, get_person_id, read_grey_image, select_points
from activevision.training.labels import Example, read_labels
from activevision.training.progress import track_progress
from activevision.training.report import Cell, Table
from activevision.training.template.fit import Gain, fit
from activevision.training.template.images import subsample_items
from activevision.values import Float64Array, Image
lazy from activevision.training.retina.fit import fit as fit_retina


class _Variant(NamedTuple):
    """A model configuration, which gives one table row per grid."""

    label: str
    gain: Gain
    distance: Distance
    is_joint_search: bool = False  # searches for both eyes together, on the fine grid


class _Trial(NamedTuple):
    """A test face and the start positions that all rows share."""

    image: Image
    eye_position: Float64Array  # (2,)
    eye_distance_px: float
    starts: Float64Array  # (_STARTS_PER_FACE, 2)


class _Outcome(NamedTuple):
    """The result of one search."""

    saccade_count: int
    error: float  # in eye distances; infinite without a detection


_POINT_NAME = "left_eye"
_TRAINING_FACE_COUNT, _STARTS_PER_FACE = 15, 10
_START_RADIUS, _FALSE_DETECTION_ERROR, _ACCURATE_ERROR = 0.5, 0.25, 0.10  # eye distances
_PUBLISHED_RESULTS = {  # mean saccade count, percentage of false detections
    ("log-polar", "euclidean"): (2.32, 4.44),
    ("log-cartesian", "euclidean"): (2.42, 4.44),
    ("log-polar", "mahalanobis"): (2.25, 6.66),
    ("log-cartesian", "mahalanobis"): (2.26, 13.33),
}
VARIANTS = (
    _Variant("as written", "printed", "euclidean"),
    _Variant("as written", "printed", "mahalanobis"),
    _Variant("unit-area gain", "unit-area", "euclidean"),
    _Variant("unit-area gain", "unit-area", "mahalanobis"),
    _Variant("both eyes, fine grid", "printed", "euclidean", is_joint_search=True),
    _Variant("both eyes, fine grid", "printed", "mahalanobis", is_joint_search=True),
    _Variant("both eyes, fine grid", "balanced", "learned", is_joint_search=True),
)


def reproduce_table(
    train: Sequence[Example], test: Sequence[Example], seed: int, draw_count: int, retina_model: Model | None
) -> Table:
    """Evaluate each variant, averaged over `draw_count` random training sets, and `retina_model` if given."""
    rng = np.random.default_rng(seed)
    trials = [_make_trial(example, size_px, rng) for example in test if (size_px := compute_eye_distance_px(example))]
    faces = [example for example in train if compute_eye_distance_px(example)]
    training_sets = [subsample_items(faces, _TRAINING_FACE_COUNT, rng) for _ in range(draw_count)]
    rows = []
    for label, gain, distance, is_joint_search in track_progress(VARIANTS, "Saccadic search", "variant"):
        names = f"{_POINT_NAME},right_eye" if is_joint_search else _POINT_NAME
        models = [
            fit(
                select_points(examples, names),
                seed=seed,
                distance=distance,
                gain=gain,
                size_px=REFERENCE_EYE_DISTANCE_PX,
            )
            for examples in training_sets
        ]
        for grid in GRIDS:
            runs = product([Matcher(unpack_template(model), grid) for model in models], trials)
            outcomes = [outcome for run in runs for outcome in _run_template_trial(*run, use_fine_grid=is_joint_search)]
            published = _PUBLISHED_RESULTS[grid, distance] if label == "as written" else (None, None)
            rows.append([label, grid, distance, *_summarise_outcomes(outcomes), *published])
    if retina_model is not None:
        outcomes = [
            outcome for trial in track_progress(trials, "retina") for outcome in _run_retina_trial(retina_model, trial)
        ]
        rows.append(["retina", retina_model.settings["grid"], None, *_summarise_outcomes(outcomes), None, None])
    columns = ["Settings", "Grid", "Distance", "Saccades", "False, %", f"Within {_ACCURATE_ERROR:g}, %"]
    note = (
        f"{len(trials)} test faces with {_STARTS_PER_FACE} starts each, within {_START_RADIUS:g} eye distances of the "
        f"left eye. {draw_count} draws of {_TRAINING_FACE_COUNT} training faces. A search is false if it ends over "
        f"{_FALSE_DETECTION_ERROR:g} eye distances away or detects nothing."
    )
    return Table("Saccadic search, Table 2", [*columns, "Published saccades", "Published false, %"], rows, note)


def train_held_out_retina(test: Sequence[Example], data_directory: Path, seed: int, effort: float) -> Model:
    """Train `retina` on every data set in `data_directory`, excluding the people in `test`."""
    test_people = {get_person_id(example) for example in test}
    all_examples = read_labels(sorted(data_directory.glob("*/labels.csv")))
    examples = [example for example in all_examples if get_person_id(example) not in test_people]
    backgrounds = list_images(data_directory / "backgrounds")
    return fit_retina(examples, backgrounds=backgrounds, grid="log-polar", seed=seed, effort=effort)


def _make_trial(example: Example, eye_distance_px: float, rng: np.random.Generator) -> _Trial:
    """Draw start positions uniformly from a disc around the eye."""
    eye_position = np.array(example.points[_POINT_NAME])
    radii_px = _START_RADIUS * eye_distance_px * np.sqrt(rng.random(_STARTS_PER_FACE))
    offsets = radii_px * np.exp(2j * np.pi * rng.random(_STARTS_PER_FACE))
    starts = eye_position + np.column_stack([offsets.real, offsets.imag])
    return _Trial(read_grey_image(example), eye_position, eye_distance_px, starts)


def _run_template_trial(matcher: Matcher, trial: _Trial, use_fine_grid: bool) -> list[_Outcome]:
    """Run the unrefined search at scale 1, with the model's left eye initially at each start."""
    eye_offset = matcher.template.shape[0]  # from the aim point, which the path follows
    pyramids, outcomes = PyramidCache(trial.image), []
    for start in trial.starts:
        path = matcher.search_grid(pyramids, matcher.make_hypothesis(start - eye_offset, 0), use_fine_grid).path
        error_px = math.dist(path[-1] + eye_offset, trial.eye_position)
        outcomes.append(_Outcome(len(path) - 1, error_px / trial.eye_distance_px))
    return outcomes


def _run_retina_trial(model: Model, trial: _Trial) -> list[_Outcome]:
    """Pass each start as the cue of a new `retina` instance."""
    outcomes = []
    for x, y in trial.starts.tolist():
        detections = load_method(model=model).look(trial.image, 0.0, [], (x, y))
        if detections.found:
            error_px = math.dist(detections.found[0].points[_POINT_NAME], trial.eye_position)
            outcomes.append(_Outcome(len(detections.paths[0]) - 1, error_px / trial.eye_distance_px))
        else:
            outcomes.append(_Outcome(max(len(detections.roaming) - 1, 0), math.inf))
    return outcomes


def _summarise_outcomes(outcomes: Sequence[_Outcome]) -> list[Cell]:
    """Return the mean saccade count and the percentages of false and of accurate searches."""
    saccade_counts, errors = np.array(outcomes).T
    return [
        float(saccade_counts.mean()),
        float(100 * np.mean(errors > _FALSE_DETECTION_ERROR)),
        float(100 * np.mean(errors <= _ACCURATE_ERROR)),
    ]
