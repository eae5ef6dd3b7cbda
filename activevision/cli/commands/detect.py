"""`activevision detect`: full-frame detection in still images."""

import logging
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any
lazy import threading
lazy from concurrent.futures import ThreadPoolExecutor

import click
lazy from numba.core.config import NUMBA_DEFAULT_NUM_THREADS as CORE_COUNT

from activevision.cli.options import OUTPUT_PATH, build_config, method_options
from activevision.cli.output_paths import overwrite_option, reserve_command_outputs
from activevision.cli.startup import load_numba
from activevision.errors import InputError
from activevision.sources.urls import redact_url
lazy from activevision.cli.progress import open_progress_bar
lazy from activevision.config.schema import Config
lazy from activevision.methods.registry import load_method
lazy from activevision.output_guard import kinds
lazy from activevision.outputs.event_schema import Record, build_target_record
lazy from activevision.outputs.formats import create_detection_format, to_valid_utf8
lazy from activevision.outputs.lines import LineFile
lazy from activevision.sources.images import list_images, read_image
lazy from activevision.sources.open import has_video_suffix
lazy from activevision.tracking.distance import add_distance
lazy from activevision.tracking.tracker import assign_ids

log = logging.getLogger(__name__)

_MAX_THREADS = 8  # each holds a decoded image, and the GIL limits the gain from more
_PENDING_IMAGES_PER_THREAD = 8  # keeps the threads busy while the output waits for one slow image
_MIN_IMAGES_FOR_PROGRESS_BAR = 100  # fewer do not justify the time to import tqdm


@click.command()
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True)
@method_options
@click.option("--events", type=OUTPUT_PATH, default="-", metavar="FILE|-", help="Write here instead, as CSV for .csv.")
@overwrite_option
def command(images: tuple[str, ...], events: Path, **options: Any) -> None:
    """Find the eyes in images.

    Prints one JSON line for each image, in the order given. A directory stands for the images in it. An image that
    cannot be read gets a line with an `error`, and makes the exit status 1.
    """
    load_numba()
    config = build_config(**options)
    paths = [path for argument in images for path in _expand_directory(redact_url(argument))]
    reserve_command_outputs([(events, kinds.DETECTIONS)], [*paths, config.model, options["config_path"]])
    output_format = create_detection_format(events, load_method(config.method, config.grid, config.model).point_names)
    has_errors = False
    with ExitStack() as stack:
        output_file = stack.enter_context(closing(LineFile(events, output_format.header)))
        progress_bar = None
        if len(paths) >= _MIN_IMAGES_FOR_PROGRESS_BAR:
            progress_bar = stack.enter_context(open_progress_bar(len(paths), "image", events, delay_s=1.0))
        for record in stack.enter_context(closing(_detect_in_parallel(config, paths))):
            output_file.write(output_format.encode(record))
            if "error" in record:
                has_errors = True
                log.error("Error: %s", record["error"])
            if progress_bar is not None:
                progress_bar.update()
    if has_errors:
        raise click.exceptions.Exit(1)


def _expand_directory(argument: str) -> list[str]:
    """Return a directory's images. Anything else is returned as it is, so that its error gets a line of output."""
    with suppress(InputError):
        if argument and Path(argument).is_dir():
            return [str(path) for path in list_images(argument)] or [argument]
    return [argument]


def _describe_error(path: str, error: InputError) -> str:
    """Return the message of `error`, or a pointer to `replay` if `path` is a file with a video's suffix."""
    if has_video_suffix(Path(path)) and Path(path).is_file():
        return f"{path} is not an image. For a video, use `activevision replay`."
    return str(error)


def _detect_in_parallel(config: Config, paths: Sequence[str]) -> Generator[Record]:
    """Yield each image's record, in order. Threads scale because decoding and the kernels release the GIL."""
    thread_state, focal_length = threading.local(), config.get_focal_length()

    def detect_targets(path: str) -> Record:
        if not hasattr(thread_state, "method"):
            thread_state.method = load_method(config.method, config.grid, config.model)
        try:
            image = read_image(path)
            targets = assign_ids(thread_state.method.detect(image))
        except InputError as error:
            return {"image": to_valid_utf8(path), "error": to_valid_utf8(_describe_error(path, error))}
        if focal_length:
            targets = [add_distance(target, focal_length, (image.shape[1], image.shape[0])) for target in targets]
        return {"image": to_valid_utf8(path), "targets": [build_target_record(target) for target in targets]}

    yield detect_targets(paths[0])  # on the main thread, where Ctrl-C can interrupt the kernels' compilation
    thread_count = min(CORE_COUNT, _MAX_THREADS)
    with ThreadPoolExecutor(thread_count) as executor:
        yield from executor.map(detect_targets, paths[1:], buffersize=_PENDING_IMAGES_PER_THREAD * thread_count)
