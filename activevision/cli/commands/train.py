"""`activevision train`: fitting a model to labelled images."""

from pathlib import Path
from typing import Any

import click

from activevision.cli.options import OUTPUT_PATH, PATH, PositiveFloat, grid_option, method_option
from activevision.cli.output_paths import create_output_directory, overwrite_option, reserve_command_outputs
from activevision.errors import InputError
lazy from activevision.methods.registry import load_method
lazy from activevision.methods.store import Model, read_model, save_model
lazy from activevision.output_guard import kinds
lazy from activevision.sources.images import list_images
lazy from activevision.training.dataset import select_points, validate_images
lazy from activevision.training.label_columns import merge_lid_labels
lazy from activevision.training.labels import Example, read_labels
lazy from activevision.training.retina import fit as retina
lazy from activevision.training.signature import fit as signature
lazy from activevision.training.template import fit as template

labels_argument = click.argument("labels", metavar="LABELS.csv...", nargs=-1, required=True, type=PATH)
points_option = click.option("--points", metavar="NAME,...", help="Use only these of the labelled points.")
seed_option = click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    show_default=True,
    help="The same seed gives the same result.",
)
EFFORT = PositiveFloat("number", maximum=100)

# The methods that accept each method-specific option.
_METHODS_BY_OPTION = {
    "effort": ("retina",),
    "yaw_gain": ("retina",),
    "init": ("retina",),
    "reuse": ("retina",),
    "lid_labels": ("retina",),
    "as_written": ("template", "signature"),
    "distance": ("template",),
    "gain": ("template",),
    "size": ("template",),
}


@click.command()
@labels_argument
@method_option
@click.option("--output", type=OUTPUT_PATH, required=True, metavar="MODEL.npz", help="The model file to write.")
@points_option
@click.option("--backgrounds", type=PATH, metavar="DIR", help="Images without the target. retina needs them.")
@seed_option
@grid_option
@click.option("--effort", type=EFFORT, help="retina: scales the training time.  [default: 1]")
@click.option("--yaw-gain", type=PositiveFloat("number", maximum=2), help="retina: multiplies the reported yaw.")
@click.option("--init", type=PATH, metavar="MODEL.npz", help="retina: start from this model's weights.")
@click.option("--reuse", type=PATH, metavar="MODEL.npz", help="retina: copy this model's periphery and verifier.")
@click.option("--lid-labels", type=PATH, metavar="FILE.csv", help="retina: labels of closed and open eyes.")
@click.option("--as-written", is_flag=True, default=None, help="template, signature: use the paper's exact model.")
@click.option(
    "--distance",
    type=click.Choice(["learned", "mahalanobis", "euclidean"], case_sensitive=False),
    help="template: the distance from the model.  [default: learned; mahalanobis as written]",
)
@click.option(
    "--gain",
    type=click.Choice(["balanced", "unit-area", "printed"], case_sensitive=False),
    help="template: how the filters are weighted.  [default: balanced; printed as written]",
)
@click.option(
    "--size", type=float, metavar="PX", help="template: the eye distance that the filters suit.  [default: learned]"
)
@overwrite_option
def command(
    labels: tuple[Path, ...],
    method: str | None,
    output: Path,
    points: str | None,
    backgrounds: Path | None,
    seed: int,
    grid: str | None,
    **options: Any,
) -> None:
    """Train a model on labelled images.

    template and signature learn any named points, on a face or not. retina learns both eyes, and resumes an
    interrupted run when the command is repeated.
    """
    method = method or "retina"
    options = {name: value for name, value in options.items() if value is not None}
    for name in options:
        if method not in _METHODS_BY_OPTION[name]:
            accepting_methods = " or ".join(_METHODS_BY_OPTION[name])
            raise click.UsageError(f"--{name.replace('_', '-')} is for --method {accepting_methods}, not {method}.")

    all_examples = read_labels(labels)
    examples = select_points(all_examples, points)
    background_paths = list_images(backgrounds) if backgrounds else []
    if backgrounds and not background_paths:
        raise InputError(f"--backgrounds {backgrounds} has no images. Give the directory that contains them.")
    input_paths = [*labels, *(example.path for example in all_examples), *background_paths]
    input_paths += [options[name] for name in ("init", "reuse", "lid_labels") if name in options]
    reserve_command_outputs([(output, kinds.MODEL)], input_paths)
    create_output_directory(output.parent)
    validate_images(examples)
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    if method == "retina":
        model = _fit_retina(examples, background_paths, seed, grid, checkpoint, options)
    else:
        model = _fit_paper_method(method, examples, background_paths, seed, options)
    load_method(model=model)  # validates the model before it replaces an earlier one
    save_model(model, output)
    if method == "retina":
        checkpoint.unlink(missing_ok=True)
    click.echo(f"Trained {method} for {', '.join(model.point_names)} on {len(examples)} examples: {output}", err=True)


def _fit_retina(
    examples: list[Example],
    backgrounds: list[Path],
    seed: int,
    grid: str | None,
    checkpoint: Path,
    options: dict[str, Any],
) -> Model:
    """Read the files that `options` names, and train. Without `grid`, the grid is that of the --init model."""
    initial_model, reused_model = (read_model(options[name]) if name in options else None for name in ("init", "reuse"))
    return retina.fit(
        merge_lid_labels(examples, options["lid_labels"]) if "lid_labels" in options else examples,
        backgrounds=backgrounds,
        grid=grid or (initial_model.settings.get("grid") if initial_model else None) or "log-polar",
        seed=seed,
        effort=options.get("effort", 1.0),
        yaw_gain=options.get("yaw_gain", 1.0),
        initial_model=initial_model,
        reused_model=reused_model,
        checkpoint=checkpoint,
    )


def _fit_paper_method(
    method: str, examples: list[Example], backgrounds: list[Path], seed: int, options: dict[str, Any]
) -> Model:
    """Call the `fit` of `template` or `signature` with its method-specific `options`."""
    if method == "signature":
        return signature.fit(examples, backgrounds=backgrounds, seed=seed, **options)
    if "size" in options:
        options["size_px"] = options.pop("size")
    defaults = template.AS_WRITTEN if options.pop("as_written", False) else {}
    return template.fit(examples, backgrounds=backgrounds, seed=seed, **defaults | options)
