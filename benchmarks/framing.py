"""Containment, stillness and CPU time of the framed shot.

python -m benchmarks.framing VIDEO...

NAME.csv beside a video, with one labelled box per frame, adds containment of the labelled head.
"""

import argparse
import csv
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np

from activevision.config.schema import Config
from activevision.framing.framer import Framer
from activevision.framing.loopback_device import convert_to_i420
from activevision.pipeline.loop import Loop
from activevision.pipeline.rig import open_file_rig
from activevision.recording.video_writer import VideoWriter
from activevision.simulation.renderer import SimulatedCamera
from activevision.values import MIN_TRACK_CONFIDENCE, Frame, Pose

STILL_WINDOW_S = 3.0
STILL_RANGE = 0.2  # the range of the box's edges over that window, in box widths, under which a person is still
MIN_CUT_STEP = 0.2  # a larger step of the crop between two frames, in crop widths, counts as a cut


def iterate_steps(path):
    """Yield the frame and the event of each step of the loop on the video at `path`."""
    with ExitStack() as stack:
        yield from Loop(open_file_rig(path, Config(), stack))


def read_label_edges(path):
    """Return the boxes of a CSV file as (n, 4) rows of left, top, right and bottom, in pixels."""
    with path.open() as file:
        boxes = np.array([[float(value) for value in row[-4:]] for row in list(csv.reader(file))[1:]])
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def measure_video(path):
    """Print the statistics of one video. Rectangles are rows of left, top, right and bottom."""
    framer, rows = Framer(Config().gaze), []
    for frame, event in iterate_steps(path):
        framed, track = framer.add_frame(frame, event), event.result.track
        centre = np.add(framed.crop.centre, 0.5)
        half_size = np.multiply(framed.output_size, framed.crop.width_px / framed.output_size[0] / 2)
        x, y, width, height = track.box if track else (np.nan,) * 4
        confidence = track.confidence if track else np.nan
        rows.append((event.time_s, confidence, *centre - half_size, *centre + half_size, x, y, x + width, y + height))
    table, image_size = np.array(rows), frame.image.shape[1::-1]
    times_s, confidences, crops, boxes = table[:, 0], table[:, 1], table[:, 2:6], table[:, 6:]
    is_tracked = ~np.isnan(confidences)

    def compute_containment(edges, mask):
        edges = np.clip(edges, 0, image_size * 2)
        return np.mean(((edges - crops) * (1, 1, -1, -1) > -1).all(axis=1)[mask])

    steps = np.abs(np.diff(crops, axis=0, prepend=crops[:1])).max(axis=1) / (crops[:, 2] - crops[:, 0])
    starts = np.searchsorted(times_s, times_s - STILL_WINDOW_S)
    box_ranges = np.array([np.ptp(boxes[start : end + 1], axis=0).max() for end, start in enumerate(starts)])
    is_still = (box_ranges < STILL_RANGE * (boxes[:, 2] - boxes[:, 0])) & (times_s >= STILL_WINDOW_S)
    zooms = image_size[0] / (crops[:, 2] - crops[:, 0])
    report = (
        f"{path.stem}: {is_tracked.sum()} tracked frames, head inside {compute_containment(boxes, is_tracked):.1%} "
        f"({compute_containment(boxes, confidences >= MIN_TRACK_CONFIDENCE):.1%} of confident ones)"
    )
    if path.with_suffix(".csv").exists():
        report += f", labelled head {compute_containment(read_label_edges(path.with_suffix('.csv')), is_tracked):.1%}"
    print(
        f"{report}; moves in {np.mean(steps > 0):.0%} of frames and in {np.sum(steps[is_still] > 0)} of "
        f"{is_still.sum()} still ones ({np.sum(zooms[is_still] > 1.01)} zoomed in); "
        f"{np.sum(steps > MIN_CUT_STEP)} cuts; median zoom {np.median(zooms):.1f}"
    )


def measure_cpu_time():
    """Print the CPU time from a decoded 1280×720 frame to I420 planes, for a person who moves."""
    camera, framer, durations_s = SimulatedCamera((1280, 720), 100.0), Framer(Config().gaze), []
    with tempfile.TemporaryDirectory() as directory:
        writer = VideoWriter(path := Path(directory, "clip.mp4"))
        for index in range(90):
            writer.write(Frame(camera.render_image(Pose(0, 0), Pose(index / 4, 5)), index / 30))
        writer.close()
        for frame, event in iterate_steps(path):
            start_s = time.thread_time()
            framed = framer.add_frame(frame, event)
            crop_end_s = time.thread_time()
            convert_to_i420(framed.render_image())
            if framed.crop.width_px < 1280:
                durations_s.append((crop_end_s - start_s, time.thread_time() - start_s))
    crop_ms, total_ms = np.median(durations_s, axis=0) * 1e3
    print(f"1280×720, median of {len(durations_s)} frames: {total_ms:.2f} ms, of which {crop_ms:.3f} ms for the crop")


def main():
    """Print the statistics of each video, then the CPU time."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="*", type=Path)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    for path in options.videos:
        measure_video(path)
    measure_cpu_time()


if __name__ == "__main__":
    main()
