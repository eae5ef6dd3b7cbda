"""Decorators that compile a function to a Numba kernel.

Numba optimises, generates machine code for and caches a whole call tree again at each of its levels. Here only a
kernel that Python calls gets those steps. A kernel that another kernel calls is lowered to LLVM IR and linked into it.
"""

import itertools
import logging
from collections.abc import Callable
from typing import Any, cast

from numba.core import compiler, typing
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import CPUDispatcher
from numba.core.types.misc import unliteral

from activevision.vision.kernel_cache import open_kernel_cache

log = logging.getLogger(__name__)
_kernel_numbers = itertools.count(1)

_KERNELS_PER_INFO_RECORD = 20  # a first run logs a few progress lines at INFO level, and the others at DEBUG level
_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # LLVM's fast-math flags without "nnan" and "ninf", because kernels compare with infinities.
    "fastmath": {"contract", "reassoc", "arcp", "nsz", "afn"},
}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile on first use, cache the machine code on disk, and release the GIL during calls."""
    return cast(F, _Kernel(function))


def no_alloc_kernel[F: Callable[..., Any]](function: F) -> F:
    """Like `kernel`, for a function that allocates nothing. It omits the cost of reference counting."""
    return cast(F, _Kernel(function, _nrt=False))


def eager_kernel[F: Callable[..., Any]](*argument_types: Any, checks_types: bool = True) -> Callable[[F], F]:
    """Like `kernel`, but compile at import for `argument_types` only, so that no array layout compiles in mid-run.

    Without `checks_types`, a call with a named tuple is about 5 µs faster, but a wrong array layout goes unnoticed.
    """

    def compile_function(function: F) -> F:
        dispatcher = _Kernel(function)
        entry_point = dispatcher.compile(argument_types)
        dispatcher.disable_compile()
        return cast(F, dispatcher if checks_types else entry_point)

    return compile_function


class _Kernel(CPUDispatcher):
    """A dispatcher that resolves calls from other kernels to IR-only overloads."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        super().__init__(function, targetoptions=_OPTIONS | options, pipeline_class=_LoggingCompiler)
        self._cache = open_kernel_cache(function)  # `cache=True` sets this attribute, and takes no cache class
        self._ir_overloads: dict[tuple[Any, ...], Any] = {}

    def add_overload(self, compile_result: Any) -> None:
        """Also initialise the callees' environment pointers, which `print` dereferences, as a cache load does."""
        super().add_overload(compile_result)
        for environment in compile_result._find_referenced_environments():
            compile_result.codegen.set_env(environment.env_name, environment)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Type a call from another kernel. Literal types are dropped, or each constant would compile an overload."""
        python_signature, args = self.fold_argument_types(args, kws)
        args = tuple(map(unliteral, args))
        if args not in self._ir_overloads:
            self._ir_overloads[args] = self._compile_to_ir(args)
        template = typing.make_concrete_template(self.__name__, self.__name__, [self._ir_overloads[args].signature])
        return template, python_signature, args, {}

    def get_overload(self, argument_types: tuple[Any, ...]) -> Any:
        """Return the key under which `_compile_to_ir` registered the overload for `argument_types`."""
        return self._ir_overloads[argument_types].library

    def _compile_to_ir(self, argument_types: tuple[Any, ...]) -> Any:
        flags = self.targetdescr.options.parse_as_flags(compiler.Flags(), self.targetoptions)
        flags.no_compile = flags.no_cpython_wrapper = True
        library = _IrLibrary(self.targetctx.codegen(), self.__name__)
        pipeline = _LoggingCompiler(self.typingctx, self.targetctx, library, argument_types, None, flags, {})
        result = pipeline.compile_extra(self.py_func)
        self.targetctx.insert_user_function(library, result.fndesc, [library])
        return result


class _LoggingCompiler(compiler.Compiler):
    """Numba's pipeline, with progress logging. A record's `status_line` is its transient text for a terminal."""

    def compile_extra(self, function: Any) -> Any:
        """Compile `function`. The status line becomes empty when control returns to Python."""
        number = next(_kernel_numbers)
        if number == 1:
            log.info("First run of this feature: compiling for this processor. The result is kept for next time.")
        message = f"Compiling kernel {number}: {function.__name__}"
        log.log(
            logging.DEBUG if number % _KERNELS_PER_INFO_RECORD else logging.INFO,
            message,
            extra={"status_line": message},
        )
        try:
            return super().compile_extra(function)
        finally:
            if not isinstance(self.state.library, _IrLibrary):
                log.debug("Finished kernel %d: %s", number, function.__name__, extra={"status_line": ""})


class _IrLibrary(JITCodeLibrary):
    """A code library that is only linked into others, so it skips module passes and code generation."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
