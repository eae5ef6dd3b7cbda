"""The time until a small new face is reported at 1080p: python -m benchmarks.new_faces DATA

LFPW faces with their eyes 30 px apart appear at random rolls and positions in a video of one tracked person.
"""

import cmath
import math

import cv2
import numpy as np

import activevision
from benchmarks.contenders import parse_arguments, read_labelled_images, read_video_frames
from benchmarks.speed import resize_frames

TRIAL_COUNT = 60
FRAMES_PER_S, FRAME_COUNT, ENTRY_FRAME_RANGE = 30, 90, (15, 30)
EYE_DISTANCE_PX, PATCH_SIDE_PX = 30, 130
TARGET_DELAY_S = 0.5
PAN_AMPLITUDE_PX, PAN_RAD_PER_S = 90, 2.0


def render_face_patch(image, eyes, roll_rad):
    """Return a square BGR patch with the midpoint of `eyes` at its centre, scaled and rolled."""
    right, left = eyes @ (1, 1j)
    factor = cmath.rect(EYE_DISTANCE_PX, roll_rad) / (left - right)
    offset = PATCH_SIDE_PX / 2 * (1 + 1j) - factor * (right + left) / 2
    matrix = np.array([[factor.real, -factor.imag, offset.real], [factor.imag, factor.real, offset.imag]])
    blurred = cv2.GaussianBlur(image, (0, 0), 0.35 / abs(factor))
    return cv2.warpAffine(blurred, matrix, (PATCH_SIDE_PX, PATCH_SIDE_PX), borderMode=cv2.BORDER_REPLICATE)


def measure_delays_s(frames, examples, options, pan_amplitude_px):
    """Return the delay of each of `examples`, or infinity if it was not reported in `frames`."""
    rng, delays_s = np.random.default_rng(0), []
    for image, eyes in examples:
        patch = render_face_patch(image, eyes, rng.uniform(0, math.tau))
        left, top = int(rng.choice([100, 1400]) + rng.integers(280)), int(rng.integers(900))
        delays_s.append(math.inf)
        tracker, entry_index = activevision.Tracker(**options), rng.integers(*ENTRY_FRAME_RANGE)
        for frame_index, source_frame in enumerate(frames):
            frame, age = source_frame.copy(), frame_index - entry_index
            if age >= 0:
                frame[top : top + PATCH_SIDE_PX, left : left + PATCH_SIDE_PX] = patch
            shift_px = round(pan_amplitude_px * math.sin(PAN_RAD_PER_S * frame_index / FRAMES_PER_S))
            result = tracker.update(np.roll(frame, shift_px, 1) if shift_px else frame, frame_index / FRAMES_PER_S)
            centre = (left + shift_px + PATCH_SIDE_PX / 2, top + PATCH_SIDE_PX / 2)
            if age >= 0 and any(math.dist(target.aim, centre) < EYE_DISTANCE_PX / 2 for target in result.targets):
                delays_s[-1] = age / FRAMES_PER_S
                break
    return np.array(delays_s)


def main():
    """Print the distribution of the delay, for a still and for a panning camera."""
    arguments = parse_arguments(__doc__)
    dev_directory, options = arguments.data / "dev", {"grid": arguments.grid, "model": arguments.model}
    frames = list(resize_frames(read_video_frames(dev_directory / "video" / "webcam-1.mp4", FRAME_COUNT), 1920, 1080))
    examples = read_labelled_images(dev_directory / "lfpw")[:TRIAL_COUNT]
    for name, pan_amplitude_px in (("still", 0), ("panning", PAN_AMPLITUDE_PX)):
        delays_s = measure_delays_s(frames, examples, options, pan_amplitude_px)
        print(f"{name}: {np.sum(delays_s <= TARGET_DELAY_S)} of {len(delays_s)} within {TARGET_DELAY_S} s")
        print(f"  median {np.median(delays_s):.2f} s; the longest {np.sort(delays_s)[-5:].round(2)}")


if __name__ == "__main__":
    main()
