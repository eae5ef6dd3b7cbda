"""Numba's on-disk cache, extended to notice edited callees and to survive damaged or unwritable files."""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys

_is_compilation_forbidden = ContextVar("is_compilation_forbidden", default=False)


class KernelNotCachedError(Exception):
    """A kernel that is not in the cache was called inside `forbid_compilation`."""


@contextmanager
def forbid_compilation() -> Iterator[None]:
    """Raise KernelNotCachedError in this thread instead of compiling a kernel that the cache could hold."""
    with _is_compilation_forbidden.set(True):
        yield


def open_kernel_cache(function: Callable[..., Any]) -> Any:
    """Return the cache for the dispatcher of `function`. It stores nothing if no cache directory is writable."""
    try:
        return _DiskCache(function)
    except RuntimeError:
        return NullCache()


class _DiskCache(FunctionCache):
    """Treats an unreadable entry as a cache miss, and a failed write as harmless."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # The base method also imports and registers all of Numba's NumPy support, which only the compiler needs.
        rtsys.initialize(target_context)
        try:
            compile_result = self._load_overload(signature, target_context)
        except Exception:  # unpickling a damaged file can raise any type
            compile_result = None
            with suppress(OSError):
                self.flush()
        if compile_result is None and _is_compilation_forbidden.get():
            raise KernelNotCachedError
        return compile_result

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        with suppress(Exception):  # a full disk, a read-only directory, or a damaged index that cannot be replaced
            super().save_overload(signature, compile_result)

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return *super()._index_key(signature, codegen), _hash_dependencies(self._py_func)


@cache
def _hash_dependencies(function: Any) -> bytes:
    """Hash what Numba compiles into `function`: its source file, its global constants and, recursively, its callees."""
    digest = hashlib.sha256(_hash_file(function.__code__.co_filename))
    names = function.__code__.co_names
    values = [function.__globals__.get(name) for name in names]
    modules = [value for value in values if inspect.ismodule(value) and value.__name__.startswith("activevision.")]
    for value in values + [vars(module).get(name) for module in modules for name in names]:
        if isinstance(value, np.ndarray):
            digest.update(value.tobytes())
        elif isinstance(value, int | float | complex | str | tuple | np.generic | np.dtype):
            digest.update(repr(value).encode())
        elif inspect.isfunction(callee := getattr(value, "__wrapped__", None)) and callee is not function:
            digest.update(_hash_dependencies(callee))  # a kernel or an intrinsic
    return digest.digest()


@cache
def _hash_file(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()
