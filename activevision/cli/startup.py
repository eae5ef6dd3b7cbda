"""Process-wide setup of the numerical libraries."""

import gc
import os
from functools import cache
from importlib import import_module

# By default these libraries busy-wait one thread per core, on arrays that are too small to gain from it.
_THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


def limit_library_threads() -> None:
    """Default each library to one thread. Call it before NumPy and OpenCV are imported."""
    for variable in _THREAD_COUNT_VARIABLES:
        os.environ.setdefault(variable, "1")


@cache
def load_numba() -> None:
    """Import Numba with garbage collection paused. This freezes the process's heap, so it is for commands only."""
    gc.disable()  # the objects that Numba creates here live until exit
    try:
        import_module("numba")
    finally:
        gc.freeze()
        gc.enable()
