"""Kernel compilation and its on-disk cache, across processes."""

import os
import re
import subprocess
import sys

import pytest

CALLEE = """
from activevision.vision.jit import kernel
OFFSET = {offset}
@kernel
def scale(x):
    return {factor} * x
"""
CALLER = """
import logging
from activevision.vision.jit import kernel
from callee import OFFSET, scale
logging.basicConfig(level="INFO")
@kernel
def transform(x):
    return scale(x) + OFFSET
@kernel
def sum_scaled_constants():
    return scale(1) + scale(2)
"""


@pytest.fixture
def run_kernel(tmp_path):
    """Return a function that runs a script in a new process, and returns its output and whether it compiled."""
    (tmp_path / "caller.py").write_text(CALLER)

    def run_script(script="print(transform(10))", factor=2, offset=1):
        (tmp_path / "callee.py").write_text(CALLEE.format(factor=factor, offset=offset))
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", f"from caller import transform\n{script}"]
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout.strip(), process.stderr.count("compiling")

    return run_script


def test_kernel_recompiles_after_edit_of_callee_or_constant(run_kernel):
    runs = [run_kernel(), run_kernel(factor=3), run_kernel(factor=3, offset=2)]
    assert runs == [("21", 1), ("31", 1), ("32", 1)]


def test_kernel_recompiles_and_repairs_cache_when_file_is_truncated(run_kernel, tmp_path):
    script = "from callee import scale; print(transform(10), scale(1))"
    run_kernel(script)
    for pattern, fraction in (("caller*.nbc", 0.5), ("callee*.nbi", 0)):
        (path,) = tmp_path.rglob(pattern)
        os.truncate(path, int(fraction * path.stat().st_size))
    assert [run_kernel(script), run_kernel(script)] == [("21 2", 1), ("21 2", 0)]


def test_kernel_runs_uncached_when_cache_cannot_be_written(run_kernel, tmp_path):
    cache = tmp_path / "cache"
    block_cache = f"import shutil; shutil.rmtree({str(cache)!r}); open({str(cache)!r}, 'w').close()"
    assert run_kernel(f"{block_cache}\nprint(transform(10))") == ("21", 1)
    assert not list(tmp_path.rglob("*.nbi"))


def test_only_uncached_kernel_raises_in_forbid_compilation_and_imports_compiler_support(run_kernel):
    script = """
import sys
from contextlib import suppress
from activevision.vision.kernel_cache import KernelNotCachedError, forbid_compilation
with suppress(KernelNotCachedError), forbid_compilation():
    transform(10)
print(len(transform.signatures), transform(10), "numba.np.linalg" in sys.modules)
"""
    assert [run_kernel(script), run_kernel(script)] == [("0 21 True", 1), ("1 21 False", 0)]


def test_callee_is_compiled_once_for_all_constants_and_has_no_cache_entry(run_kernel, tmp_path):
    script = """
import logging, sys
from caller import sum_scaled_constants
logging.getLogger("activevision").setLevel("DEBUG")
logging.getLogger("activevision").addHandler(logging.StreamHandler(sys.stdout))
print(sum_scaled_constants(), transform(10))
"""
    output, _ = run_kernel(script)
    assert re.findall(r"Compiling kernel \d+: (\w+)", output) == ["sum_scaled_constants", "scale", "transform"]
    assert output.endswith("\n6 21")
    assert not list(tmp_path.rglob("callee*.nb?"))


def test_callee_prints_array_and_raises_when_compiled_and_when_cached(run_kernel, tmp_path):
    (tmp_path / "failing.py").write_text("""
from activevision.vision.jit import kernel
@kernel
def print_and_raise(values):
    print(values)
    raise ValueError("from the callee")
@kernel
def call_callee(values):
    print_and_raise(values)
""")
    script = """
import failing, numpy
try:
    failing.call_callee(numpy.zeros(1))
except ValueError as error:
    print(error)
"""
    assert [run_kernel(script), run_kernel(script)] == [("[0.]\nfrom the callee", 1), ("[0.]\nfrom the callee", 0)]
