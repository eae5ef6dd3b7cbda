"""Loading a run's kernels before its first frame.

Kernels that are not cached are compiled in a child process, because the compiler never frees its memory.
"""

import subprocess
import sys

import msgspec
import numpy as np

from activevision.cli.compile_progress import show_compile_progress
from activevision.cli.startup import load_numba
from activevision.config.schema import Config
from activevision.methods.registry import load_method
from activevision.methods.search_trace import trace_search
from activevision.pipeline.rig import warm_up
from activevision.vision.kernel_cache import KernelNotCachedError, forbid_compilation
lazy from activevision.display import canvas
lazy from activevision.gaze.controller import compile_kernels


def load_kernels(config: Config, *, gaze: bool, drawing: bool) -> None:
    """Load the kernels of the configured method, and those of gaze control and of drawing if requested."""
    try:
        with forbid_compilation():
            _call_kernels(config, gaze, drawing)
    except KernelNotCachedError:
        arguments = [config.method or "", config.grid or "", config.model or "", "1" * gaze, "1" * drawing]
        command = [sys.executable, "-P", "-m", __name__, *arguments]
        # The child's standard output is its progress. An error that ends it occurs again here, and is reported then.
        progress_stream = sys.__stderr__ or subprocess.DEVNULL
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=progress_stream, stderr=subprocess.DEVNULL)
        _call_kernels(config, gaze, drawing)


def _call_kernels(config: Config, gaze: bool, drawing: bool) -> None:
    warm_up(config)
    if gaze:
        compile_kernels()
    if drawing:
        canvas.warm_up()
        trace_search(load_method(config.method, config.grid, config.model), np.zeros((64, 64), np.uint8))


if __name__ == "__main__":
    show_compile_progress(sys.stdout)
    load_numba()
    method, grid, model, gaze, drawing = (argument or None for argument in sys.argv[1:])
    _call_kernels(msgspec.convert({"method": method, "grid": grid, "model": model}, Config), bool(gaze), bool(drawing))
