"""Decoding of FFmpeg packets into upright frames. The luma plane is not copied, and colour is converted on demand."""

import threading
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import cast

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from activevision.values import BT601_MATRIX, SQUARE_PIXEL, ChromaPlanes, Frame, Image
from activevision.vision.images import create_neutral_chroma

MAX_VIDEO_PIXELS = 8192 * 8192
DECODER_LIMITS = {"max_pixels": str(MAX_VIDEO_PIXELS)}
MAX_PIXEL_ASPECT_RATIO = 8  # standard ratios reach 32:11; one past this limit or its inverse is corrupt metadata
_TEXT_FORMATS = ("tty", "bin")  # FFmpeg renders these text files as video
_CR_FIRST_FORMATS = ("nv21", "nv42")  # the other semi-planar formats interleave Cb before Cr
_FULL_RANGE_FORMATS = ("yuvj", "gray")  # FFmpeg converts these as full range, even if the frame has no range tag
_HD_COLOUR_MATRICES = (1, 9)  # the H.273 codes of BT.709 and BT.2020
_FLIP_CODES = {(True, False): 1, (False, True): 0, (True, True): -1}  # `cv2.flip` codes by (mirror x, mirror y)


def find_video_stream(container: av.container.InputContainer) -> av.VideoStream | None:
    """Return the main video stream, or None if there is none. Cover art and text files do not count."""
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
        return None
    if av.stream.Disposition.attached_pic in stream.disposition or container.format.name in _TEXT_FORMATS:
        return None
    return stream


class Decoder:
    """A video decoder that skips invalid packets, and counts them in `error_count`."""

    def __init__(self, stream: av.VideoStream | None, *, thread_count: int = 0, low_delay: bool = False) -> None:
        """Decode `stream`, or bare JPEG packets for None. A `thread_count` of 0 suits the number of cores."""
        context = av.CodecContext.create("mjpeg", "r") if stream is None else stream.codec_context
        context.options = {**DECODER_LIMITS}
        context.thread_count = thread_count
        # Frame threading decodes ahead of the tracker, but adds one frame of latency per thread.
        context.thread_type = "SLICE" if low_delay else "AUTO"
        if low_delay:
            context.flags |= av.codec.context.Flags.low_delay
        self.error_count = 0
        self._context = context
        self._container_aspect_ratio = None if stream is None else stream.sample_aspect_ratio
        self._aspect_ratio = 1.0
        self._orienter: FrameOrienter | None = None

    def decode_packets(self, packets: Iterable[av.Packet | None]) -> Iterator[av.VideoFrame]:
        """Yield the decoded frames in presentation order. A None packet flushes the decoder."""
        for packet in packets:
            try:
                for decoded in self._context.decode(packet):
                    if decoded.key_frame or self._orienter is None:
                        self._read_metadata(decoded)
                    yield decoded
            except av.EOFError:
                return
            except av.FFmpegError:
                self.error_count += 1

    def convert_frame(self, decoded: av.VideoFrame, time_s: float) -> Frame:
        """Convert the frame that `decode_packets` last yielded to an upright `Frame`."""
        assert self._orienter is not None
        return self._orienter.convert_frame(decoded, time_s, self._aspect_ratio)

    def _read_metadata(self, decoded: av.VideoFrame) -> None:
        """The container's pixel aspect ratio overrides the bitstream's, which can change at any keyframe."""
        bitstream_aspect_ratio = self._context.sample_aspect_ratio
        if self._orienter is None:
            self._orienter = FrameOrienter(decoded)
            if self._container_aspect_ratio == bitstream_aspect_ratio:
                self._container_aspect_ratio = None
        self._aspect_ratio = float(self._container_aspect_ratio or bitstream_aspect_ratio or 1)


class FrameOrienter:
    """Rotates and mirrors the frames of one stream by the display matrix of its first frame."""

    def __init__(self, first_frame: av.VideoFrame) -> None:
        matrix = first_frame.side_data.get("DISPLAYMATRIX")
        # A stored pixel (x, y) is displayed at (a x + c y, b x + d y).
        a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        self._is_transposed = abs(b) > abs(a)
        self._flip_code = _FLIP_CODES.get((c < 0, b < 0) if self._is_transposed else (a < 0, d < 0))

    def convert_frame(self, decoded: av.VideoFrame, time_s: float, aspect_ratio: float = 1.0) -> Frame:
        """Return the upright frame: 8-bit luma where the format has a luma plane, and otherwise BGR.

        `aspect_ratio` is the displayed width of a stored pixel over its height, before rotation.
        """
        pixel_size = SQUARE_PIXEL
        if 1 / MAX_PIXEL_ASPECT_RATIO <= aspect_ratio <= MAX_PIXEL_ASPECT_RATIO:
            pixel_size = (1.0, aspect_ratio) if self._is_transposed else (aspect_ratio, 1.0)
        format_name = decoded.format.name
        bit_depth = _get_luma_bit_depth(format_name)
        if bit_depth is None:
            return Frame(self._convert_to_bgr(decoded), time_s, pixel_size=pixel_size)
        luma = self._orient_image(_extract_plane(decoded.planes[0], bit_depth))
        video_range = decoded.color_range != ColorRange.JPEG and not format_name.startswith(_FULL_RANGE_FORMATS)
        colour, chroma = partial(self._convert_to_bgr, decoded), partial(self._extract_chroma, decoded, bit_depth)
        colour_matrix = decoded.colorspace if decoded.colorspace in _HD_COLOUR_MATRICES else BT601_MATRIX
        return Frame(luma, time_s, colour, video_range, pixel_size, chroma, colour_matrix)

    def _extract_chroma(self, decoded: av.VideoFrame, bit_depth: int) -> ChromaPlanes:
        """Return the upright 8-bit Cb and Cr planes, at the decoder's subsampling."""
        match decoded.planes:
            case (_, blue_plane, red_plane, *_):
                blue, red = _extract_plane(blue_plane, bit_depth), _extract_plane(red_plane, bit_depth)
            case (_, interleaved_plane):
                samples = _extract_plane(interleaved_plane, bit_depth, samples_per_pixel=2)
                blue, red = np.ascontiguousarray(samples[:, ::2]), np.ascontiguousarray(samples[:, 1::2])
                if decoded.format.name in _CR_FIRST_FORMATS:
                    blue, red = red, blue
            case _:
                blue, red = create_neutral_chroma(((decoded.width + 1) // 2, (decoded.height + 1) // 2))
        return self._orient_image(blue), self._orient_image(red)

    def _convert_to_bgr(self, decoded: av.VideoFrame) -> Image:
        converted = _thread_state.reformatter.reformat(decoded, format="bgr24", threads=1)
        return self._orient_image(cast(Image, converted.to_ndarray()))

    def _orient_image(self, image: Image) -> Image:
        if self._is_transposed:
            image = cast(Image, cv2.transpose(image))
        return image if self._flip_code is None else cast(Image, cv2.flip(image, self._flip_code))


class _ThreadState(threading.local):
    """One reformatter per thread, because a viewer and the recorder may convert frames concurrently."""

    def __init__(self) -> None:
        self.reformatter = VideoReformatter()


_thread_state = _ThreadState()


def _extract_plane(plane: av.video.plane.VideoPlane, bit_depth: int, samples_per_pixel: int = 1) -> Image:
    """Return `plane` as (height, samples in a row) uint8. At 8 bits it is a view of the decoder's buffer."""
    shape, buffer = (plane.height, plane.width * samples_per_pixel), cast(memoryview, plane)
    if bit_depth == 8:
        return np.ndarray(shape, np.uint8, buffer, strides=(plane.line_size, 1))
    samples = np.ndarray(shape, np.uint16, buffer, strides=(plane.line_size, 2))
    return cast(Image, cv2.convertScaleAbs(samples, alpha=2.0 ** (8 - bit_depth)))


@cache
def _get_luma_bit_depth(format_name: str) -> int | None:
    """Return the bit depth of a pixel format's first plane, or None unless that holds little-endian luma alone."""
    pixel_format = av.VideoFormat(format_name)
    if format_name.startswith(("yuv", "nv", "gray")) and not pixel_format.is_big_endian:
        luma, *other_components = pixel_format.components
        if luma.bits <= 16 and all(component.plane for component in other_components):
            return luma.bits
    return None
