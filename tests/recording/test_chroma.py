"""The chroma planes that the tracker reads, from the decoder to a lossless recording."""

from contextlib import closing
from functools import partial

import av
import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from activevision.sources.decoding import FrameOrienter
from activevision.sources.open import open_file
from activevision.sources.settings import SourceSettings
from activevision.values import Frame
from activevision.vision.images import to_bgr, to_chroma_planes, to_grey
from tests.face_images import make_background
from tests.recording.synthetic_run import create_recorder, iter_steps, make_event
from tests.sources.video_fixtures import write_clip

PIXEL_FORMATS = [
    "yuv420p",
    "yuvj422p",
    "yuv444p",
    "yuv411p",
    "yuv440p",
    "yuva420p",
    "yuv420p10le",
    "nv12",
    "nv21",
    "nv24",
]


def decode_image(image, pixel_format):
    """Return the Frame that a decoder of `pixel_format` gives for a BGR `image`."""
    decoded = av.VideoFrame.from_ndarray(image, "bgr24").reformat(format=pixel_format)
    return FrameOrienter(decoded).convert_frame(decoded, 0.0)


def assert_chroma_matches_colour(frame):
    """Limited-range chroma is up to 12% nearer to neutral than OpenCV's. Swapped planes differ by over 30."""
    _, red, blue = cv2.split(cv2.cvtColor(to_bgr(frame)[::2, ::2], cv2.COLOR_BGR2YCrCb))
    assert np.abs(np.array(to_chroma_planes(frame), int) - [blue, red]).mean() < 5


def record_frame(directory, frame):
    """Record `frame` losslessly, assert that its pixels replay unchanged, and return the replayed frame."""
    with closing(create_recorder(directory, lossless=True)) as recorder:
        recorder.write(frame, make_event(0, 0.0), None)
    ((replayed, _),) = iter_steps(directory)
    assert np.array_equal(replayed.image, frame.image)
    assert np.array_equal(to_chroma_planes(replayed), to_chroma_planes(frame))
    return replayed


@pytest.mark.parametrize("pixel_format", [*PIXEL_FORMATS, "gray"])
def test_decoded_chroma_matches_colour_and_is_recorded_exactly(tmp_path, pixel_format):
    frame = decode_image(make_background((161, 121)), pixel_format)
    assert_chroma_matches_colour(frame)
    assert_chroma_matches_colour(record_frame(tmp_path / "recording", frame))


@pytest.mark.parametrize("size", [(5, 3), (161, 121)])
def test_chroma_of_uncompressed_camera_frame_is_recorded_exactly(tmp_path, size):
    image = make_background(size)
    replayed = record_frame(tmp_path / "recording", Frame(to_grey(image), 0.0, partial(np.asarray, image)))
    assert size[0] < 16 or np.abs(to_bgr(replayed).astype(int) - image).mean() < 5  # the error of 4:2:0


def test_chroma_is_upright_and_recording_keeps_colour_matrix(tmp_path):
    def configure_stream(stream):
        stream.set_display_rotation(90)
        stream.codec_context.colorspace = 1

    image = make_background((160, 120))
    path = write_clip(
        tmp_path / "a.mp4", 1, make_image=lambda _: image, pix_fmt="yuv422p", configure_stream=configure_stream
    )
    with closing(open_file(path, SourceSettings())) as source:
        frame = source.read()
    assert (frame.image.shape, frame.colour_matrix) == ((160, 120), 1)
    assert_chroma_matches_colour(frame)
    assert record_frame(tmp_path / "recording", frame).colour_matrix == 1


def test_lossy_recording_stores_decoded_planes_in_their_own_range(tmp_path):
    image = make_background((160, 120))
    frames = [decode_image(image, pixel_format) for pixel_format in ("yuv420p", "yuvj420p", "gray")]
    with closing(create_recorder(tmp_path / "recording", lossless=False)) as recorder:
        for index, frame in enumerate(frames):
            recorder.write(replace(frame, time_s=index / 30), make_event(index, index / 30), None)
    for frame, (replayed, _) in zip(frames, iter_steps(tmp_path / "recording"), strict=True):
        assert replayed.video_range == frame.video_range
        assert np.abs(to_bgr(replayed).astype(int) - to_bgr(frame)).mean() < 3  # the wrong range gives over 4
