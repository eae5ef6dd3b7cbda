"""Training of a `retina` model, in rounds.

In each round, one thread generates scenes and mines negatives for the next round while JAX trains on this round's.
"""

import hashlib
import logging
import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from tqdm import tqdm

from activevision.errors import InputError
from activevision.methods.points import EYE_NAMES, has_both_eyes
from activevision.methods.retina.architecture import pack_model
from activevision.methods.retina.layout import PERIPHERY, STAGE_NAMES, VERIFIER, read_layout
from activevision.methods.store import Model
from activevision.sources.images import read_image
from activevision.training.labels import Example
from activevision.training.progress import track_progress
from activevision.training.retina.checkpoint import Checkpoint, read_checkpoint, save_checkpoint
from activevision.training.retina.faces import compute_sampling_weights, parse_face_labels, read_training_face
from activevision.training.retina.parameters import import_layers, initialise_layers
from activevision.training.retina.recipe import StageRecipe, make_recipes
from activevision.training.retina.samples import Samples, generate_samples
from activevision.training.retina.scenes import SceneGenerator
from activevision.vision.images import downscale_image, to_grey
lazy from activevision.training.retina.optimiser import StageTrainer

log = logging.getLogger(__name__)

ROUND_COUNT = 600  # at an effort of 1
FACE_SCENES_PER_ROUND = 600
MIN_ROUND_COUNT = 10
MIN_FACE_COUNT = 5
MIN_SCALE_PX = 5
CHECKPOINT_PERIOD_S = 30.0
_BACKGROUND_SIDE_PX = 640
_REUSED_STAGES = (PERIPHERY, VERIFIER)  # they read maps of jets, and so do not depend on the grid


def fit(
    examples: Sequence[Example],
    *,
    backgrounds: Sequence[Path],
    grid: str,
    seed: int,
    effort: float = 1.0,
    yaw_gain: float = 1.0,
    initial_model: Model | None = None,
    reused_model: Model | None = None,
    checkpoint: Path | None = None,
) -> Model:
    """Train on the examples with both eyes. `effort` scales the number of scenes.

    `yaw_gain` multiplies the yaw that the model reports, for labels that underestimate it.
    Training starts from the stages of `initial_model`, which must be for `grid`. The periphery and the verifier
    of `reused_model`, of either grid, are used unchanged.
    The run saves its state to `checkpoint`, and resumes from it if it exists.
    """
    examples = _select_examples(examples)
    if not backgrounds:
        raise InputError("Training `retina` needs images with no face in them. Pass --backgrounds DIRECTORY.")
    has_pose = any(not math.isnan(parse_face_labels(example).direction[0]) for example in examples)
    recipes = make_recipes(grid, has_pose)
    base_model = _create_base_model(
        examples, recipes, reused_model, {"grid": grid, "seed": seed, "effort": effort, "yaw_gain": yaw_gain}
    )
    trained_recipes = {
        stage: recipe for stage, recipe in enumerate(recipes) if not (reused_model and stage in _REUSED_STAGES)
    }
    trainers = _create_trainers(trained_recipes, grid, initial_model, seed)

    def export_model() -> Model:
        trained_arrays = {
            name: array for trainer in trainers.values() for name, array in trainer.export_arrays().items()
        }
        return replace(base_model, arrays=base_model.arrays | trained_arrays)

    mining_model, first_round = export_model(), 0
    fingerprint = _compute_fingerprint(examples, backgrounds, mining_model)
    if checkpoint and checkpoint.exists():
        _, first_round, states, mining_arrays = read_checkpoint(checkpoint, fingerprint)
        for trainer, state in zip(trainers.values(), states, strict=True):
            trainer.restore_state(state)
        mining_model = replace(base_model, arrays=mining_arrays)
        log.info("Resuming from round %d of %s.", first_round, checkpoint)

    generator = _create_scene_generator(examples, backgrounds)
    round_count = max(round(ROUND_COUNT * effort), MIN_ROUND_COUNT)
    scene_count = max(round(ROUND_COUNT * effort * FACE_SCENES_PER_ROUND / round_count), 10)
    feature_counts = {stage: trainer.feature_count for stage, trainer in trainers.items()}

    def generate_round(round_index: int, model: Model) -> dict[int, Samples]:
        rng = np.random.default_rng([seed, round_index, 1])
        return generate_samples(
            generator, pack_model(model), feature_counts, scene_count, round_index / round_count, rng
        )

    saved_time_s = time.monotonic()
    rounds = tqdm(range(first_round, round_count), "Training", round_count, unit="round", initial=first_round)
    with ThreadPoolExecutor(1) as executor, rounds:
        next_samples = executor.submit(generate_round, first_round, mining_model)
        for round_index in rounds:
            samples, mining_model = next_samples.result(), export_model()
            if round_index + 1 < round_count:
                next_samples = executor.submit(generate_round, round_index + 1, mining_model)
            rng = np.random.default_rng([seed, round_index, 2])
            losses = {
                STAGE_NAMES[stage]: trainer.train_round(samples[stage], round_index / round_count, rng)
                for stage, trainer in trainers.items()
            }
            rounds.set_postfix(losses, refresh=False)
            if checkpoint and time.monotonic() - saved_time_s >= CHECKPOINT_PERIOD_S:
                states = [trainer.get_state() for trainer in trainers.values()]
                save_checkpoint(Checkpoint(fingerprint, round_index + 1, states, mining_model.arrays), checkpoint)
                saved_time_s = time.monotonic()
    return export_model()


def _select_examples(examples: Sequence[Example]) -> list[Example]:
    selected = [example for example in examples if has_both_eyes(list(example.points))]
    if len(selected) < MIN_FACE_COUNT:
        raise InputError(
            f"`retina` needs at least {MIN_FACE_COUNT} rows with both right_eye and left_eye, and there are "
            f"{len(selected)}. Label more, or use --method template or signature to learn a single point."
        )
    for example in selected:
        if abs(parse_face_labels(example).axis) < MIN_SCALE_PX:
            raise InputError(
                f"{example.location}: the eyes are under {MIN_SCALE_PX} px apart. Correct or remove the row."
            )
    return selected


def _create_base_model(
    examples: Sequence[Example], recipes: list[StageRecipe], reused_model: Model | None, settings: dict[str, Any]
) -> Model:
    """The model without its trained arrays."""
    layout, arrays = [recipe.layout for recipe in recipes], {}
    if reused_model:
        reused_layout = dict(enumerate(read_layout(reused_model))) if reused_model.method == "retina" else {}
        if any(reused_layout.get(stage) != layout[stage] for stage in _REUSED_STAGES):
            raise InputError(
                "The --reuse model has no periphery and verifier for these labels. Leave the option out to train them."
            )
        prefixes = tuple(STAGE_NAMES[stage] for stage in _REUSED_STAGES)
        arrays = {name: array for name, array in reused_model.arrays.items() if name.startswith(prefixes)}
    point_names = (*EYE_NAMES, *(["nose"] if any("nose" in example.points for example in examples) else []))
    has_openness = any(example.openness for example in examples)
    return Model(
        "retina", point_names, settings | {"openness": has_openness, "layout": msgspec.to_builtins(layout)}, arrays
    )


def _create_trainers(
    recipes: dict[int, StageRecipe], grid: str, initial_model: Model | None, seed: int
) -> dict[int, StageTrainer]:
    if initial_model and (initial_model.method, initial_model.settings.get("grid")) != ("retina", grid):
        raise InputError(f"The --init model is not a retina model for the {grid} grid. Pass the --grid that it has.")
    rng, trainers = np.random.default_rng(seed), {}
    for stage, recipe in recipes.items():
        layers = initialise_layers(recipe, rng)
        if initial_model:
            import_layers(layers, stage, recipe, initial_model)
        try:
            trainers[stage] = StageTrainer(stage, recipe, layers)
        except ImportError as error:
            raise InputError(
                "Training `retina` needs jax and optax. Install the extra: pip install '.[train]'"
            ) from error
    return trainers


def _create_scene_generator(examples: Sequence[Example], backgrounds: Sequence[Path]) -> SceneGenerator:
    faces = [read_training_face(example) for example in track_progress(examples, "Reading faces")]
    images = [
        downscale_image(to_grey(read_image(path)), _BACKGROUND_SIDE_PX)
        for path in track_progress(backgrounds, "Reading backgrounds")
    ]
    return SceneGenerator(faces, compute_sampling_weights(examples), images)


def _compute_fingerprint(examples: Sequence[Example], backgrounds: Sequence[Path], initial_model: Model) -> str:
    labels = [(example.path.name, parse_face_labels(example)) for example in examples]
    digest = hashlib.sha256(repr((labels, [path.name for path in backgrounds], initial_model.settings)).encode())
    for name, array in initial_model.arrays.items():
        digest.update(array.tobytes() if name.endswith("weights") else b"")
    return digest.hexdigest()
