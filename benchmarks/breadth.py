"""CPU time of every method and interface: python -m benchmarks.breadth DATA [methods] [interfaces] [scaling]

The inputs are rendered from the demo's portrait, which no model was trained on, except for one real video of four
people. `scaling` compares a usual input with one of ten times its size. Needs Linux and Xvfb.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
import psutil

import activevision
from activevision.methods.search_trace import trace_search
from benchmarks.endurance import PROGRAM, write_long_video
from benchmarks.faults import PAGE_URL, connect_clients
from tests.display.desktop import open_virtual_desktop
from tests.face_images import make_face_image
from tests.sources.video_fixtures import write_clip

CLIP_FRAME_COUNTS = {(160, 120): 2000, (640, 480): 600, (3840, 2160): 75}  # by image size
REAL_VIDEO, REAL_FRAME_COUNT, REAL_BOX = "dev/rooms/classroom.mp4", 150, "1210,570,120,150"
MOTION_PERIOD_FRAMES = 30
DETECT_FRAME_COUNT = 3
TRACK_FRAME_COUNT = 150
STARTUP_FRAME_COUNT = 10
REAL_TIME_FRAME_COUNT = 60
CROWD_CELL_SIZE, CROWD_SIDE_COUNT = (128, 108), 10
METHOD_OPTIONS = {
    "retina": {},
    "retina, log-cartesian": {"grid": "log-cartesian"},
    "template": {"method": "template"},
    "template, log-cartesian": {"method": "template", "grid": "log-cartesian"},
    "signature": {"method": "signature"},
}
REPLAY_OPTIONS = {  # `{stem}` becomes an unused path without a suffix
    "`replay --no-window`": [],
    "with `--events` as CSV": ["--events", "{stem}.csv"],
    "with `--follow`": ["--follow", "{box}"],
    "with `--report`": ["--report", "{stem}"],
    "with `--record`": ["--record", "{stem}"],
    "with `--overlay`": ["--overlay", "{stem}.mp4"],
    "with `--framed`": ["--framed", "{stem}.mp4"],
}


class Clip(NamedTuple):
    """A video to time. `box` is a value for `--follow`."""

    path: Path
    frame_count: int
    frames_per_s: float
    box: str


def render_motion_period(size):
    """Return the frames of one period of a face's horizontal sinusoidal motion."""
    width, height = size
    phases = [2 * math.pi * index / MOTION_PERIOD_FRAMES for index in range(MOTION_PERIOD_FRAMES)]
    aim_points = [(width / 2 + height / 20 * math.sin(phase), 0.45 * height) for phase in phases]
    return [make_face_image(aim_point, max(height / 7, 24), size=size)[0] for aim_point in aim_points]


def write_looped_clip(path, frames, frame_count):
    """Write a video that repeats `frames`, with a box around the head of `render_motion_period`."""
    write_clip(path, frame_count, make_image=lambda index: frames[index % len(frames)], preset="ultrafast")
    height, width = frames[0].shape[:2]
    return Clip(path, frame_count, 25, f"{width / 2 - 0.2 * height},{0.25 * height},{0.4 * height},{0.5 * height}")


def measure_calls_ms(function, frames, call_count):
    """Return the CPU time of one `function(frame, time_s)`, after a warm-up call. `frames` play forwards and back."""
    function(frames[0], 0.0)
    cycle, start_s = frames + frames[::-1], time.process_time()
    for index in range(1, call_count + 1):
        function(cycle[index % len(cycle)], index / 30)
    return (time.process_time() - start_s) / call_count * 1000


def measure_command(*arguments, environment=None):
    """Return the CPU time in seconds of all of a command's processes, and the peak memory in MB of the largest."""
    # A small launcher, because a child's peak memory starts at the size of its parent.
    launcher = "import os, sys; print(*(lambda _, status, usage: (status, *usage[:3]))(*os.wait4(os.posix_spawn("
    launcher += "sys.argv[1], sys.argv[1:], os.environ), 0)))"
    command = [sys.executable, "-S", "-c", launcher, *PROGRAM, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    status, user_s, system_s, peak_kib = map(float, result.stdout.splitlines()[-1].split())
    if status:
        raise SystemExit(result.stderr)
    return user_s + system_s, peak_kib * 1024 / 1e6


def measure_replay_ms(clip, options, environment=None):
    """Return the CPU time of `replay` for each frame, with the start-up time of a short run subtracted."""

    def measure_cpu_s(frame_count):
        with tempfile.TemporaryDirectory() as directory:
            arguments = [option.format(stem=f"{directory}/output", box=clip.box) for option in options]
            arguments += ["--duration", frame_count / clip.frames_per_s]
            return measure_command("replay", clip.path, *arguments, environment=environment)[0]

    cpu_s = measure_cpu_s(clip.frame_count) - measure_cpu_s(STARTUP_FRAME_COUNT)
    return cpu_s / (clip.frame_count - STARTUP_FRAME_COUNT) * 1000


def measure_run_ms(clip):
    """Return the CPU time of each frame of `activevision.run`, after its start-up."""
    with activevision.run(clip.path) as run:
        sum(1 for _ in islice(run, STARTUP_FRAME_COUNT))
        start_s = time.process_time()
        frame_count = sum(1 for _ in islice(run, clip.frame_count - STARTUP_FRAME_COUNT))
        return (time.process_time() - start_s) / frame_count * 1000


def measure_serving_ms(clip, page_index):
    """Return the CPU time of `live --serve` for each frame, with one client of the page whose URL it logs there."""
    command = [*PROGRAM, "live", clip.path, "--serve", "0", "--no-window", "--events", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        urls = (match[0] for line in child.stderr if (match := PAGE_URL.search(line)))
        process, frame_counts, times_s = psutil.Process(child.pid), Counter(), []
        with connect_clients([next(islice(urls, page_index, None))], frame_counts):
            for frame_count in (STARTUP_FRAME_COUNT, REAL_TIME_FRAME_COUNT):
                sum(1 for _ in islice(child.stdout, frame_count))
                times_s.append(sum(process.cpu_times()[:2]))
        child.terminate()
    assert frame_counts.total(), "the client received no frame"
    return (times_s[1] - times_s[0]) / REAL_TIME_FRAME_COUNT * 1000


def print_row(title, values):
    """Print one row of a Markdown table."""
    cells = (f"{value:.2f}" if value < 1 else f"{value:.1f}" if value < 10 else f"{value:.0f}" for value in values)
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def benchmark_methods(data_directory, _directory):
    """Print the CPU milliseconds of each method's calls on BGR images."""
    sequences = [render_motion_period(size) for size in CLIP_FRAME_COUNTS]
    with av.open(data_directory / REAL_VIDEO) as video:
        sequences.append([frame.to_ndarray(format="bgr24") for frame in islice(video.decode(video=0), 75)])
    for name, options in METHOD_OPTIONS.items():
        detect = partial(lambda frame, _time_s, **options: activevision.detect(frame, **options), **options)
        print_row(f"`detect`, {name}", [measure_calls_ms(detect, frames, DETECT_FRAME_COUNT) for frames in sequences])
        times_ms = [
            measure_calls_ms(activevision.Tracker(**options).update, frames, TRACK_FRAME_COUNT) for frames in sequences
        ]
        print_row(f"`Tracker`, {name}", times_ms)
    trace = partial(lambda method, frame, _time_s: trace_search(method, frame), activevision.Tracker().method)
    print_row("the search view's trace", [measure_calls_ms(trace, frames, DETECT_FRAME_COUNT) for frames in sequences])


def benchmark_interfaces(data_directory, directory):
    """Print the CPU milliseconds for each frame of a video, including its decoding."""
    os.environ["XDG_CONFIG_HOME"] = str(directory)  # for the token of /framed
    clips = [
        write_looped_clip(directory / f"{count}.mp4", render_motion_period(size), count)
        for size, count in CLIP_FRAME_COUNTS.items()
    ]
    clips.append(Clip(data_directory / REAL_VIDEO, REAL_FRAME_COUNT, 30, REAL_BOX))
    print_row("`activevision.run`", map(measure_run_ms, clips))
    for title, options in REPLAY_OPTIONS.items():
        print_row(title, [measure_replay_ms(clip, ["--no-window", *options]) for clip in clips])
    with open_virtual_desktop() as desktop:
        short_clips = [clip._replace(frame_count=REAL_TIME_FRAME_COUNT) for clip in clips]
        print_row("in the window", [measure_replay_ms(clip, [], desktop.environment) for clip in short_clips])
    for page_index, title in enumerate(("`live --serve`, to one browser", "the same, to `/framed`")):
        print_row(title, [measure_serving_ms(clip, page_index) for clip in clips])


def link_copies(path, directory, count):
    """Return a new directory with `count` hard links to `path`."""
    directory.mkdir()
    for index in range(count):
        (directory / f"{index}{path.suffix}").hardlink_to(path)
    return directory


def write_crowd_clip(path, face_count):
    """Write 250 frames of 1280×1080 with `face_count` faces in a grid, which translates sinusoidally."""
    face_cell = make_face_image((64, 48), 22, size=CROWD_CELL_SIZE)[0]
    cells = [face_cell] * face_count + [np.full_like(face_cell, 128)] * (CROWD_SIDE_COUNT**2 - face_count)
    image = np.vstack([np.hstack(cells[row::CROWD_SIDE_COUNT]) for row in range(CROWD_SIDE_COUNT)])
    frames = [np.roll(image, round(10 * math.sin(index * math.pi / 25)), axis=1) for index in range(50)]
    return write_looped_clip(path, frames, 250).path


def benchmark_scaling(_data_directory, directory):
    """Print the CPU seconds and the peak MB of each command, at a usual size and at ten times that."""
    frames = render_motion_period((640, 480))
    cv2.imwrite(image_path := directory / "face.jpg", frames[0])
    clip_path = write_looped_clip(directory / "clip.mp4", frames, 100).path

    def build_replay(source_path):
        return ["replay", source_path, "--report", f"{source_path}-report", "--events", f"{source_path}.csv"]

    def build_evaluation(path, image_count):
        rows = [f"{image},250,130,140,190" for image in link_copies(image_path, path, image_count).iterdir()]
        (path / "boxes.csv").write_text("\n".join(["image,x,y,width,height", *rows]))
        return ["evaluate", path / "boxes.csv", "--output", path / "evaluation"]

    cases = {  # a title, with its usual size and a function from an unused path and a size to the arguments
        "`replay --report --events`, frames": (3000, lambda path, n: build_replay(write_long_video(path, n))),
        "the same, faces": (10, lambda path, n: build_replay(write_crowd_clip(path, n))),
        "the same, files": (10, lambda path, n: build_replay(link_copies(clip_path, path.with_suffix(""), n))),
        "`detect`, images": (50, lambda path, n: ["detect", link_copies(image_path, path.with_suffix(""), n)]),
        "`evaluate` on boxes, images": (50, lambda path, n: build_evaluation(path.with_suffix(""), n)),
    }
    for index, (title, (size, build_arguments)) in enumerate(cases.items()):
        costs = [measure_command(*build_arguments(directory / f"{index}-{n}.mp4", n)) for n in (size, 10 * size)]
        print_row(f"{title}: {size:,} and {10 * size:,}", np.transpose(costs).ravel())


def main(data_directory, *benchmark_names):
    """Print the Markdown rows of the named benchmarks, or of all."""
    cv2.setNumThreads(1)
    benchmarks = {"methods": benchmark_methods, "interfaces": benchmark_interfaces, "scaling": benchmark_scaling}
    for name in benchmark_names or benchmarks:
        print(benchmarks[name].__doc__)
        with tempfile.TemporaryDirectory() as directory:
            benchmarks[name](data_directory, Path(directory))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
