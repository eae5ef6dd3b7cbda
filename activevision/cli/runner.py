"""The start-up sequence and main loop that `demo`, `live` and `replay` share."""

import gc
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from activevision.cli import signals
from activevision.cli.follow_box import check_box_in_camera, check_box_in_file
from activevision.cli.options import build_config
from activevision.cli.output_paths import reserve_command_outputs
from activevision.cli.startup import load_numba
from activevision.cli.warm_up import load_kernels
from activevision.config.presets import PRESETS
from activevision.config.schema import Config, override_config
from activevision.interfaces import Event, Sink
from activevision.output_guard import kinds
from activevision.output_guard.reservation import Output
from activevision.pipeline.assembly import LoopOptions, open_loop, open_viewers
from activevision.pipeline.loop import Loop
from activevision.pipeline.playback import PlaybackController
from activevision.pipeline.rig import Rig, get_head_kind
lazy from activevision.report.writer import list_report_outputs


class RunOptions(LoopOptions, frozen=True, kw_only=True):
    """The values of the command-line options in `options.run_options`."""

    method: str | None
    grid: str | None
    model: Path | None
    config_path: Path | None
    head: str | None
    preset: str | None
    lossless: bool
    mirror: bool
    report: Path | None = None  # an option of `replay` only

    @property
    def outputs(self) -> list[Output]:
        """Every output path with its kind, including the files of a report."""
        return [*super().outputs, *(list_report_outputs(self.report) if self.report else [])]

    def create_config(self, base: Config | None = None) -> Config:
        """Return `base`, overridden by the preset, then by the configuration file and then by the options."""
        load_numba()
        if self.preset:
            base = override_config(base or Config(), PRESETS[self.preset])
        config = build_config(
            self.config_path, method=self.method, grid=self.grid, model=self.model, head=self.head, base=base
        )
        host, port = self.serve or (None, None)
        overrides: dict[str, Any] = {
            "recording": {"lossless": self.lossless or None},
            "display": {"mirror": self.mirror or None, "host": host, "port": port},
        }
        return override_config(config, overrides)


class RunStatistics(Struct):
    """The frame counts and duration of a run. `str` formats them as its summary line."""

    frame_count: int = 0
    detected_count: int = 0  # frames in which the attended target was detected
    following_count: int = 0  # frames in the tracker's state `following`
    elapsed_s: float = 0.0

    def __str__(self) -> str:
        if not self.frame_count:
            return "No frames."
        return (
            f"{self.frame_count} frames in {self.elapsed_s:.1f} s ({self.frame_count / self.elapsed_s:.0f} a second): "
            f"target detected in {self.detected_count / self.frame_count:.1%}, "
            f"followed by appearance in {self.following_count / self.frame_count:.1%}."
        )


class OpenRun(NamedTuple):
    """A run whose devices and outputs are open."""

    loop: Loop | PlaybackController
    rig: Rig
    overlay_path: Path | None
    has_viewers: bool


@contextmanager
def open_run(
    options: RunOptions,
    config: Config,
    open_rig: Callable[[ExitStack], Rig],
    *,
    source_name: Path | str | None = None,
    is_live: bool = False,
    get_headless_overlay_path: Callable[[], Path] | None = None,
    extra_sinks: Sequence[Sink] = (),
) -> Generator[OpenRun]:
    """Reserve the outputs, load the kernels, and open the rig, viewers, sinks and head. Close them in reverse order.

    `source_name` is protected from being overwritten. If a window is requested but nothing would show the run,
    `get_headless_overlay_path` provides the path of an annotated video to write instead.
    """
    reserve_command_outputs(options.outputs, [source_name, config.model, options.config_path])
    with ExitStack() as stack:
        # A camera must not wait for the compiler, whereas an invalid file must be reported before compilation.
        if is_live:
            load_kernels(config, gaze=get_head_kind(config) != "fovea", drawing=options.draws_overlay)
        rig = open_rig(stack)
        if options.follow and rig.seekable_source and isinstance(source_name, Path):
            check_box_in_file(options.follow, source_name, config)
        elif options.follow:
            check_box_in_camera(options.follow, rig)
        if not is_live:
            load_kernels(config, gaze=rig.traits is not None, drawing=options.draws_overlay)
        viewers = open_viewers(options, rig, stack)
        if get_headless_overlay_path and not (viewers or options.overlay or options.framed or options.no_window):
            options = replace(options, overlay=get_headless_overlay_path())
            reserve_command_outputs([(options.overlay, kinds.OVERLAY_VIDEO)])
        yield OpenRun(open_loop(options, rig, stack, viewers, extra_sinks), rig, options.overlay, bool(viewers))


def run_to_end(loop: Loop | PlaybackController, on_frame: Callable[[Event], object] | None = None) -> RunStatistics:
    """Iterate `loop` until it ends or a termination signal arrives. `on_frame` gets each event that has a frame."""
    statistics = RunStatistics()
    gc.freeze()  # a full collection of Numba's objects would take one or two frame periods
    start_time_s = time.perf_counter()
    with signals.stop_on_signal(loop.stop):
        for frame, event in loop:
            if frame is not None:
                statistics.frame_count += 1
                statistics.detected_count += event.result.attended is not None
                statistics.following_count += event.result.state == "following"
                if on_frame:
                    on_frame(event)
    statistics.elapsed_s = time.perf_counter() - start_time_s
    return statistics
