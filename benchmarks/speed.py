"""CPU time per BGR frame on one core, beside Face Mesh: python -m benchmarks.speed DATA --peer PYTHON

Each frame's time is its median over three alternating rounds. The first frame, a full-frame search, is excluded.
"""

import cv2
import numpy as np

from activevision.sources.images import list_images
from benchmarks.contenders import parse_arguments, read_bgr_image, read_video_frames, start_contenders
from benchmarks.perturbations import add_noise

NOISE_SIGMA = 3.0  # in grey levels


def resize_frames(frames, width, height):
    """Yield each frame scaled to `height`, and cropped or padded with its own edge to `width`."""
    for frame in frames:
        scaled = cv2.resize(frame, (round(frame.shape[1] * height / frame.shape[0]), height))[:, :width]
        padding = (width - scaled.shape[1]) // 2
        yield cv2.copyMakeBorder(scaled, 0, 0, padding, padding, cv2.BORDER_REPLICATE)


def tile_four_faces(frames):
    """Yield 640×480 frames that show the four quarters of a 600-frame clip in a 2×2 grid."""
    for index in range(150):
        tiles = [frame[40:280, 40:360] for frame in frames[index::150]]
        yield np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])


def add_sensor_noise(frames):
    """Yield each frame with new Gaussian noise."""
    rng = np.random.default_rng(0)
    return (add_noise(frame, NOISE_SIGMA, rng) for frame in frames)


def main():
    """Print each contender's CPU time a frame in each case."""
    arguments = parse_arguments(__doc__)
    dev_directory = arguments.data / "dev"
    webcam_frames = read_video_frames(dev_directory / "video" / "webcam-1.mp4", 600)
    empty_frames = read_video_frames(dev_directory / "video" / "no-face.mp4", 450)
    room_frames = read_video_frames(dev_directory / "rooms" / "face-demographics-walking.mp4", 1)

    def read_images(name):
        return map(read_bgr_image, list_images(dev_directory / name / "images"))

    cases = {
        "one face, 640×480": (resize_frames(webcam_frames, 640, 480), {}),
        "one face, 1920×1080": (resize_frames(webcam_frames, 1920, 1080), {}),
        "four faces, 640×480": (tile_four_faces(webcam_frames), {"max_faces": 4}),
        "still room, 640×480": (add_sensor_noise(resize_frames(room_frames * 450, 640, 480)), {}),
        "no face, 640×480": (resize_frames(empty_frames, 640, 480), {}),
        "detect, BioID": (read_images("bioid"), {"is_still": True}),
        "detect, masks": (read_images("masks"), {"is_still": True}),
        "detect, WIDER": (read_images("wider"), {"is_still": True}),
    }
    with start_contenders(arguments) as run_contenders:
        for case, (frames, options) in cases.items():
            results = run_contenders(frames, round_count=3, **options)
            print(case)
            for name, (detections, cpu_s) in results.items():
                mean_s = cpu_s[1:].mean()
                print(
                    f"  {name:10} {1000 * mean_s:7.3f} ms, {mean_s / results['retina'][1][1:].mean():5.1f} × retina's;",
                    f"99th percentile {np.percentile(cpu_s[1:], 99) / mean_s:.1f} × the mean;",
                    f"{np.mean([*map(len, detections)]):.2f} faces",
                    flush=True,
                )


if __name__ == "__main__":
    main()
