"""Shared parts of the benchmarks that run `retina` and Face Mesh, each in its own process, on identical frames."""

import argparse
import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from activevision.methods.points import EYE_NAMES
from activevision.sources.images import read_image
from activevision.sources.open import open_file
from activevision.sources.settings import SourceSettings
from activevision.training.labels import read_labels
from activevision.values import Frame
from activevision.vision.images import to_bgr


def parse_arguments(description):
    """Parse the command line that these benchmarks share."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the directory that contains dev/")
    parser.add_argument("--peer", help="the Python of an environment with mediapipe==0.10.21")
    parser.add_argument("--baseline", help="the Python of an environment with another version of activevision")
    parser.add_argument("--yunet", help="the path of a YuNet ONNX model")
    parser.add_argument("--grid")
    parser.add_argument("--model")
    return parser.parse_args()


@contextmanager
def start_contenders(arguments):
    """Start a worker process for each contender, and yield `run_contenders`."""
    interpreters = {"retina": sys.executable, "face-mesh": arguments.peer, "baseline": arguments.baseline}
    interpreters["yunet"] = arguments.yunet and sys.executable
    with ExitStack() as stack:
        frames_path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "frames.npz"
        workers = {
            name: stack.enter_context(
                subprocess.Popen(
                    [interpreter, "-P", str(Path(__file__).with_name("worker.py")), name],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL if name == "face-mesh" else None,
                    text=True,
                )
            )
            for name, interpreter in interpreters.items()
            if interpreter
        }

        def run_contenders(frames, is_still=False, max_faces=1, round_count=1):
            """Return {name: (each frame's eye pairs, each frame's median CPU seconds)}, from alternating rounds.

            `is_still` selects full-frame detection instead of tracking.
            """
            np.savez(frames_path, *frames)
            options = {"grid": arguments.grid, "model": arguments.model}
            request = {"frames": str(frames_path), "is_still": is_still, "max_faces": max_faces, "options": options}
            request["yunet"] = arguments.yunet
            replies = {name: [] for name in workers}
            for _ in range(round_count):
                for name, worker in workers.items():
                    print(json.dumps(request), file=worker.stdin, flush=True)
                    replies[name].append(json.loads(worker.stdout.readline()))
            return {
                name: (rounds[0]["eyes"], np.median([reply["cpu_s"] for reply in rounds], axis=0))
                for name, rounds in replies.items()
            }

        yield run_contenders


def compute_eye_error(eye_pairs, labelled_eyes):
    """Return the worse eye's error in eye distances, for the nearest of `eye_pairs`; infinity if there is none."""
    labelled_eyes = np.asarray(labelled_eyes)
    errors_px = [np.linalg.norm(np.asarray(eyes) - labelled_eyes, axis=1).max() for eyes in eye_pairs]
    return min(errors_px, default=np.inf) / np.linalg.norm(labelled_eyes[0] - labelled_eyes[1])


def read_bgr_image(path):
    """Return an image file as BGR."""
    return to_bgr(Frame(read_image(path), 0.0))


def read_labelled_images(directory):
    """Return (BGR image, (2, 2) eye positions) for each row of the directory's labels.csv."""
    return [
        (read_bgr_image(example.path), np.array([example.points[name] for name in EYE_NAMES]))
        for example in read_labels(directory / "labels.csv")
    ]


def read_video_frames(path, max_count=None):
    """Return the first `max_count` frames of a video as BGR, or all of them."""
    frames = []
    with closing(open_file(path, SourceSettings())) as source, suppress(EOFError):
        while len(frames) != max_count:
            frames.append(to_bgr(source.read(1.0)).copy())
    return frames
