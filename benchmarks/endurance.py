"""Memory, thread and file handle counts over long runs: python -m benchmarks.endurance {replay,soak} [--frames N]

`replay` processes a 640x480 video in which a face appears and disappears. `soak` runs `live` with an MJPEG camera,
a simulated head, a recording, a framed video, OSC and both pages, and injects the faults of `benchmarks.faults`.
"""

import argparse
import itertools
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import av
import cv2
import psutil

from activevision.recording.format import SUMMARY
from benchmarks import faults
from tests.face_images import make_background, make_face_image
from tests.sources.video_fixtures import write_clip

PROGRAM = [sys.executable, "-m", "activevision"]
SAMPLE_COUNT, REPORT_ROW_COUNT = 500, 10
SEGMENT_FRAME_COUNT, SEGMENT_FACE_FRAME_COUNT, SEGMENT_DURATION_S = 250, 200, 10


def report_resource_use(
    arguments: list[object],
    frame_count: int,
    handle_event: Callable[[dict], None] = lambda _event: None,
    handle_log_line: Callable[[str], None] = lambda _line: None,
) -> None:
    """Run a command for `frame_count` frames, and print the range of each resource over every tenth of the run."""
    state_counts: Counter[str] = Counter()
    command = [*PROGRAM, *map(str, arguments), "--no-window", "--events", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        log_reader = threading.Thread(target=lambda: [handle_log_line(line) for line in child.stderr])
        log_reader.start()
        process, samples = psutil.Process(child.pid), []
        count_handles = process.num_handles if sys.platform == "win32" else process.num_fds
        print("frames   memory MB    threads  handles")
        for event_count, line in enumerate(itertools.islice(child.stdout, frame_count), 1):
            event = json.loads(line)
            handle_event(event)
            state_counts[event["state"]] += 1
            state_counts.update(
                f"{key} {event[key]['state']}" for key in ("source_health", "head_health") if key in event
            )
            if event_count % (frame_count // SAMPLE_COUNT) == 0:
                samples.append((process.memory_info().rss / 1e6, process.num_threads(), count_handles()))
            if event_count % (frame_count // REPORT_ROW_COUNT) == 0:
                ranges = (f"{min(column):.0f} to {max(column):.0f}" for column in zip(*samples, strict=True))
                print(f"{event_count:7}  " + "   ".join(ranges), flush=True)
                samples.clear()
        child.terminate()
        child.stdout.read()
        log_reader.join()
    print(f"events: {dict(state_counts)}; exit status {child.returncode}")


def make_segment_image(frame_index: int):
    """Return an oscillating face, or only the background near the end of the segment."""
    if frame_index >= SEGMENT_FACE_FRAME_COUNT:
        return make_background()
    return make_face_image((320 + 150 * math.sin(frame_index / 20), 220))[0]


def write_long_video(video_path: Path, frame_count: int) -> Path:
    """Concatenate copies of one encoded segment, to `frame_count` frames rounded down to whole segments."""
    segment_path = video_path.with_stem("segment")
    write_clip(segment_path, SEGMENT_FRAME_COUNT, make_image=make_segment_image, preset="veryfast", bf="0")
    with av.open(video_path, "w") as video:
        stream = None
        for segment_index in range(frame_count // SEGMENT_FRAME_COUNT):
            with av.open(segment_path) as segment:
                stream = stream or video.add_stream_from_template(segment.streams.video[0])
                for packet in segment.demux():
                    if packet.size:
                        offset_ticks = round(SEGMENT_DURATION_S * segment_index / packet.time_base)
                        packet.pts = packet.dts = packet.dts + offset_ticks
                        packet.stream = stream
                        video.mux(packet)
    return video_path


def run_replay(directory: Path, frame_count: int) -> None:
    """Measure the replay of a long video. Its extra segments keep the process alive until the last sample."""
    video_path = write_long_video(directory / "long.mp4", frame_count + 4 * SEGMENT_FRAME_COUNT)
    report_resource_use(["replay", video_path], frame_count)


def run_soak(directory: Path, frame_count: int, head_kind: str, follows_box: bool) -> None:
    """Measure a live run with every output under fault injection, and print the head's response to each fault."""
    recording_directory = directory / "recording"
    os.environ["XDG_CONFIG_HOME"] = str(directory)  # for the token of /framed
    cv2.setNumThreads(1)
    urls, log_counts = [], Counter()

    def handle_log_line(line: str) -> None:
        if match := faults.PAGE_URL.search(line):
            urls.append(match[0])
        else:
            log_counts[re.sub(r"\d+", "N", line.strip())] += 1

    with (
        faults.HEAD_FACTORIES[head_kind]() as head,
        faults.SoakCamera(head) as camera,
        closing(faults.OscReceiver()) as receiver,
        closing(faults.FaultInjector(camera, head, receiver, urls)) as injector,
    ):
        arguments = ["live", camera.url, "--head", head.spec, "--record", recording_directory]
        arguments += ["--framed", directory / "framed.mp4", "--serve", 0, "--osc", receiver.port]
        arguments += ["--follow", ",".join(map(str, camera.initial_head_box))] if follows_box else []
        report_resource_use(arguments, frame_count, injector.handle_event, handle_log_line)
    for name, outcomes in injector.outcomes.items():
        stop_count, resume_s = sum(o.is_stopped for o in outcomes), max(o.resume_s for o in outcomes)
        print(f"{name}: head at rest in {stop_count} of {len(outcomes)}, and tracking again within {resume_s:.1f} s")
    print(f"protocol violations: {len(head.device.protocol_violations)}")
    print(f"recording: {json.loads((recording_directory / SUMMARY).read_text())}")
    with av.open(directory / "framed.mp4") as video:
        print(f"framed video: {sum(bool(packet.size) for packet in video.demux())} frames")
    print(f"clients' frames: {dict(injector.frame_counts)}; OSC datagrams: {receiver.datagram_count}")
    print(*(f"log, {count} times: {line}" for line, count in log_counts.items()), sep="\n")


def main() -> None:
    """Run the scenario that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=["replay", "soak"])
    parser.add_argument("--frames", type=int, default=100_000, help="at least 500")
    parser.add_argument("--head", choices=faults.HEAD_FACTORIES, default="visca", help="for soak")
    parser.add_argument("--follow", action="store_true", help="for soak: follow a box instead of the face")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if arguments.scenario == "replay":
            run_replay(Path(directory), arguments.frames)
        else:
            run_soak(Path(directory), arguments.frames, arguments.head, arguments.follow)


if __name__ == "__main__":
    main()
