"""The progress that a first run shows while it compiles kernels."""

import os
import re
import subprocess
import sys

import pytest

from tests.cli.commands import make_headless_environment

KERNEL_COUNT = 21
# Replaces the product's kernels by a chain of trivial ones, both in the command's process and in its child.
SITE_CUSTOMISATION = """
from activevision.pipeline import rig
def warm_up(config):
    from kernel_chain import step_1
    assert step_1(0) == {kernel_count}
rig.warm_up = warm_up
"""
COMMAND = """
from activevision.cli import main
from activevision.cli.warm_up import load_kernels
from activevision.config.schema import Config
main.execute = lambda: load_kernels(Config(), gaze=False, drawing=False)
main.main()
"""


@pytest.fixture
def run_command(tmp_path):
    """Return a function that loads the kernels as a command does, with the given standard error."""
    source = "from activevision.vision.jit import kernel\n"
    for number in range(1, KERNEL_COUNT + 1):
        operand = f"step_{number + 1}(x)" if number < KERNEL_COUNT else "x"
        source += f"@kernel\ndef step_{number}(x):\n    return {operand} + 1\n"
    (tmp_path / "kernel_chain.py").write_text(source)
    (tmp_path / "sitecustomize.py").write_text(SITE_CUSTOMISATION.format(kernel_count=KERNEL_COUNT))
    environment = make_headless_environment(PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR=str(tmp_path / "cache"))

    def run_process(stderr):
        command = [sys.executable, "-c", COMMAND]
        process = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True)
        assert (process.returncode, process.stdout) == (0, "")
        return process.stderr

    return run_process


def test_progress_is_plain_lines_on_first_run_only(run_command):
    notice, *progress_lines = run_command(subprocess.PIPE).splitlines()
    assert notice.startswith("First run of this feature: compiling")
    assert progress_lines == ["Compiling kernel 20: step_20"]
    assert run_command(subprocess.PIPE) == ""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_progress_counts_every_kernel_on_one_line_then_erases_it_on_terminal(run_command):
    master_descriptor, slave_descriptor = os.openpty()
    output = b""
    with os.fdopen(master_descriptor, "rb", buffering=0) as master, os.fdopen(slave_descriptor, "wb") as slave:
        run_command(slave)
        os.set_blocking(master_descriptor, False)
        while chunk := master.read(4096):
            output += chunk
    notice, status_line = output.decode().split("\n")
    assert "First run of this feature: compiling" in notice
    assert re.findall(r"\rCompiling kernel (\d+): step_\1", status_line) == [str(n + 1) for n in range(KERNEL_COUNT)]
    last_status = f"Compiling kernel {KERNEL_COUNT}: step_{KERNEL_COUNT}"
    assert status_line.endswith(f"{last_status}\r{' ' * len(last_status)}\r")
