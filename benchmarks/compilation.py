"""The CPU time of a first run, with an empty kernel cache: python -m benchmarks.compilation [PYTHON]

PYTHON is the interpreter of another installation to measure. The times include child processes.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.face_images import PORTRAIT

CLIP = Path(__file__).parents[1] / "recordings" / "sample" / "video.mp4"
PROGRAM = ("-m", "activevision")
PYTHON_ARGUMENTS = {
    "detect": (*PROGRAM, "detect", PORTRAIT),
    "replay": (*PROGRAM, "replay", CLIP, "--no-window", "--events", "-"),
    "demo": (*PROGRAM, "demo", "--no-window", "--duration", "0.1", "--overlay", "overlay.mp4"),
    "activevision.detect": ("-c", f"import activevision, cv2; activevision.detect(cv2.imread({str(PORTRAIT)!r}))"),
}


def measure_first_run_s(command: list[object]) -> float:
    """Return the CPU time of `command` and its children, in an empty directory that is also the kernel cache."""
    with tempfile.TemporaryDirectory() as directory:
        environment, start = os.environ | {"NUMBA_CACHE_DIR": directory}, os.times()
        subprocess.run(list(map(str, command)), cwd=directory, env=environment, capture_output=True, check=True)
        end = os.times()
    return end.children_user + end.children_system - start.children_user - start.children_system


def main() -> None:
    """Print the first run's CPU time through each interface."""
    python = Path(sys.argv[1]).absolute() if len(sys.argv) > 1 else sys.executable
    for name, arguments in PYTHON_ARGUMENTS.items():
        print(f"{name}: {measure_first_run_s([python, *arguments]):.1f} s", flush=True)


if __name__ == "__main__":
    main()
