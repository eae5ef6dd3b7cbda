"""Start-up, signal handling and termination of the process."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

from activevision.heads.simulators.pelco import PelcoHead
from activevision.heads.simulators.simulator import Simulator
from activevision.recording.format import SUMMARY
from activevision.sources.video import VideoFile
from activevision.vision.kernel_cache import KernelNotCachedError
from tests.cli.commands import PROGRAM, make_headless_environment, parse_json_lines, start_program
from tests.pipeline.fakes import make_scene_image, save_image
from tests.polling import wait_until
from tests.sources.servers import MjpegCamera
from tests.sources.video_fixtures import read_all

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def run_python(script, **variables):
    """Run `script` in a new interpreter, with no display and with the environment `variables`."""
    return subprocess.run(
        [sys.executable, "-c", script], env=make_headless_environment(**variables), capture_output=True, text=True
    )


@pytest.fixture
def image_directory(tmp_path):
    """Return a directory of 3000 images, whose replay outlasts the test."""
    (tmp_path / "frames").mkdir()
    image_path = save_image(tmp_path / "frames" / "0.jpg", make_scene_image())
    for index in range(1, 3000):
        os.link(image_path, image_path.with_stem(str(index)))
    return image_path.parent


def test_help_lists_commands_without_heavy_imports():
    result = run_python(
        "import sys; from activevision.cli.main import execute; execute(['--help']);"
        "sys.exit(' '.join({'numpy', 'cv2', 'numba', 'av', 'pygame', 'aiohttp', 'yaml'} & set(sys.modules)) or None)"
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert all(f"\n  {name} " in result.stdout for name in ("demo", "live", "replay", "detect", "head", "train"))


@posix_only
def test_events_are_complete_when_standard_error_is_closed(clip):
    command = ["sh", "-c", '"$@" 2>&-', "sh", *PROGRAM, "replay", clip, "--no-window", "--events", "-"]
    assert len(parse_json_lines(subprocess.run(command, capture_output=True, text=True, check=True).stdout)) == 30


def test_child_process_fills_empty_kernel_cache(activevision, monkeypatch):
    children, run = [], subprocess.run
    monkeypatch.setattr("activevision.cli.warm_up.forbid_compilation", Mock(side_effect=KernelNotCachedError))
    monkeypatch.setattr(subprocess, "run", lambda *arguments, **options: children.append(run(*arguments, **options)))
    assert activevision("demo", "--duration", 0.1, "--grid", "log-cartesian").status == 0
    assert [child.returncode for child in children] == [0]


def test_import_error_names_headless_opencv(tmp_path):
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object file')")
    result = subprocess.run(
        [*PROGRAM, "demo"], env=make_headless_environment(PYTHONPATH=str(tmp_path)), capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "opencv-python-headless" in result.stderr
    assert "Traceback" not in result.stderr


@posix_only
@pytest.mark.parametrize("termination", ["SIGINT", "SIGTERM", "SIGHUP", "pipe"])
def test_termination_finalises_every_output(tmp_path, termination):
    recording, overlay = tmp_path / "recording", tmp_path / "overlay.mp4"
    with start_program(
        "demo", "--no-window", "--duration", 999, "--events", "-", "--record", recording, "--overlay", overlay
    ) as process:
        events = [process.stdout.readline() for _ in range(3)]
        if termination == "pipe":
            process.stdout.close()
        else:
            process.send_signal(getattr(signal, termination))
            process.send_signal(getattr(signal, termination))  # as `timeout` does
            events += process.stdout
        assert "Traceback" not in process.stderr.read()
        assert process.wait() == 0
    recorded_count, overlay_count = (
        json.loads((recording / SUMMARY).read_text())["frames"],
        len(read_all(VideoFile(overlay))),
    )
    assert (
        recorded_count == overlay_count == len(events)
        if termination != "pipe"
        else min(recorded_count, overlay_count) >= 3
    )


@posix_only
def test_replay_blocked_on_pipe_terminates_with_signal_status(image_directory):
    with start_program("replay", image_directory, "--no-window", "--events", "-") as process:
        process.stdout.readline()
        wait_until(lambda: psutil.Process(process.pid).cpu_percent(0.2) == 0)
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
        assert "Traceback" not in process.stderr.read()
        assert parse_json_lines(process.stdout.read())[-1]["frame"] < 2999


@posix_only
@pytest.mark.parametrize("termination", ["SIGINT", "SIGKILL"])
def test_workers_exit_with_batch(tmp_path, image_directory, termination):
    shutil.copytree(image_directory, tmp_path / "copy", copy_function=os.link)
    events = tmp_path / "frames.jsonl"
    with start_program(
        "replay", image_directory, tmp_path / "copy", "--events", tmp_path, "--jobs", 1, start_new_session=True
    ) as process:
        wait_until(lambda: events.exists() and events.stat().st_size, 120)
        (os.killpg if termination == "SIGINT" else os.kill)(process.pid, getattr(signal, termination))
        assert "Traceback" not in process.stderr.read()  # which returns only when every worker has exited
        assert process.wait() != 0
    assert 0 < len(parse_json_lines(events.read_text())) < 3000
    assert not (tmp_path / "copy.jsonl").exists()


@posix_only
def test_live_terminates_while_stream_is_stalled():
    with MjpegCamera() as camera, start_program("live", camera.url, "--no-window", "--events", "-") as process:
        process.stdout.readline()
        camera.mode = "stall"
        assert any(json.loads(line)["source_health"]["state"] == "stalled" for line in process.stdout)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
        assert "The camera is stalled" in process.stderr.read()


@posix_only
def test_sigtstp_stops_head_before_suspending(tmp_path):
    Path(tmp_path, "rig.yaml").write_text("head:\n  feedback: false\ngaze:\n  sweep: true\n  hold_s: 0.1\n")
    with (
        MjpegCamera() as camera,
        Simulator(PelcoHead("none")) as head,
        start_program(
            "live", camera.url, "--no-window", "--head", head.spec, "--config", tmp_path / "rig.yaml"
        ) as process,
    ):
        wait_until(lambda: head.device.is_busy and abs(head.pose.pan_deg) > 1, 120)
        for failsafe_process in psutil.Process(process.pid).children():
            failsafe_process.kill()  # or it would stop the head too
        process.send_signal(signal.SIGTSTP)
        wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
        wait_until(lambda: not head.device.is_busy, 5)
        assert abs(head.pose.pan_deg) < 30
        process.send_signal(signal.SIGCONT)
        process.terminate()
        assert process.wait() == 0


def test_no_kernel_is_compiled_or_loaded_after_port_opens(tmp_path, clip):
    result = run_python(
        f"""
import sys
from numba.core.dispatcher import Dispatcher
from activevision.cli.main import execute
from activevision.heads.open import register_head
from tests.pipeline.fakes import FakeHead

compiled_functions, compile = [], Dispatcher.compile

class CompileCheckingHead(FakeHead):
    def connect(self):
        Dispatcher.compile = lambda self, signature: compiled_functions.append(self.py_func) or compile(self, signature)
        return super().connect()

register_head("mine", lambda port, settings: CompileCheckingHead())
options = ["--head", "mine:port", "--no-window", "--duration", "0.5", "--overlay", {str(tmp_path / "overlay.mp4")!r}]
sys.exit(execute(["live", {str(clip)!r}, *options]) or compiled_functions or None)
""",
        PYTHONPATH=str(Path(__file__).parents[2]),
    )
    assert result.returncode == 0, result.stderr


@posix_only
def test_killed_batch_leaves_no_temporary_files(tmp_path, image_directory):
    (tmp_path / "copy").symlink_to(image_directory)
    temporary_directory, recordings = tmp_path / "tmp", tmp_path / "recordings"
    temporary_directory.mkdir()
    arguments = ("replay", image_directory, tmp_path / "copy", "--events", tmp_path / "all.csv", "--record", recordings)
    environment = make_headless_environment(TMPDIR=str(temporary_directory))
    with start_program(*arguments, "--jobs", 1, env=environment, start_new_session=True) as process:
        wait_until(lambda: any(path.stat().st_size for path in recordings.glob("*/events.jsonl")), 120)
        children = psutil.Process(process.pid).children()
        # The resource tracker is spared, so that it removes the pool's semaphores.
        for batch_process in [
            process,
            *(child for child in children if "resource_tracker" not in str(child.cmdline())),
        ]:
            batch_process.kill()
    assert list(temporary_directory.iterdir()) == []
