"""H.264 encoding at a variable frame rate, into containers that remain playable when truncated."""

from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from activevision.errors import OutputError
from activevision.values import BT601_MATRIX, Frame, Image
from activevision.vision.images import to_bgr, to_chroma_planes

TICKS_PER_S = 90_000
_NOMINAL_FRAMES_PER_S = 30
_MIN_INTERVAL_TICKS = TICKS_PER_S // 1000  # Matroska's timestamp resolution
_MAX_INTERVAL_TICKS = 3600 * TICKS_PER_S  # MP4 stores a frame duration in 32 bits
_MIN_SIDE_PX = 16  # one H.264 macroblock
# A plain MP4 file has its index at the end. A fragmented one has an index before each 0.15 s fragment.
_FRAGMENTED_MP4_OPTIONS = {"movflags": "empty_moov+default_base_moof", "frag_duration": "150000"}
_CONTAINER_FORMATS = {
    ".mp4": ("mp4", _FRAGMENTED_MP4_OPTIONS),
    ".m4v": ("mp4", _FRAGMENTED_MP4_OPTIONS),
    ".mov": ("mov", _FRAGMENTED_MP4_OPTIONS),
    ".mkv": ("matroska", {"cluster_time_limit": "150"}),
    ".ts": ("mpegts", {}),
}


class VideoWriter:
    """A blocking encoder. The video has the first frame's size, padded to even sides; other sizes are letterboxed.

    With `lossless`, the tracker's input is stored exactly: a grey image and its chroma as YUV planes, and a colour
    image as RGB. A decoder's planes are stored with no conversion even without it. All frames must have the same
    `get_pixel_format`, and with `lossless` or a decoder's planes, the same size.
    """

    def __init__(self, path: Path, *, crf: int = 21, lossless: bool = False, tag: str = "activevision:video") -> None:
        """`tag` is stored in the container, where `output_guard.kinds` reads the kind of the file from it."""
        if path.suffix.lower() not in _CONTAINER_FORMATS:
            suffixes = ", ".join(_CONTAINER_FORMATS)
            raise OutputError(f"Cannot write video to {path}. End its name with one of {suffixes}.")
        self._path = path
        self._crf = crf
        self._lossless = lossless
        self._stream: av.VideoStream | None = None
        self._size = (0, 0)
        self._origin_s = 0.0  # the frame time that corresponds to timestamp 0
        self._previous_pts: int | None = None
        self._has_failed = False
        try:
            path.open("ab").close()  # FFmpeg would report an unwritable path only at the first frame
        except OSError as error:
            raise self._create_write_error(error) from error
        format_name, options = _CONTAINER_FORMATS[path.suffix.lower()]
        self._container = av.open(path, "w", format=format_name, container_options={**options, "flush_packets": "1"})
        self._container.metadata["service_name" if format_name == "mpegts" else "comment"] = tag

    def write(self, frame: Frame) -> None:
        """Encode `frame` and write it to the container."""
        if self._previous_pts is None:
            self._size, self._origin_s = frame.image.shape[1::-1], frame.time_s
        video_frame = self._convert_frame(frame)
        video_frame.pts, interval_ticks = self._advance_timestamp(frame.time_s)
        video_frame.time_base = Fraction(1, TICKS_PER_S)
        try:
            self._stream = self._stream or self._add_stream(video_frame, frame.pixel_size)
            for packet in self._stream.encode(video_frame):
                packet.duration = min(interval_ticks, TICKS_PER_S)  # an estimate; only the last frame's is used
                self._container.mux(packet)
        except (av.FFmpegError, OSError) as error:
            self._has_failed = True
            raise self._create_write_error(error) from error

    def close(self) -> None:
        """Write the last fragment. The zero-latency encoder has no delayed frames to flush."""
        try:
            self._container.close()
        except (av.FFmpegError, OSError) as error:
            if not self._has_failed:
                raise self._create_write_error(error) from error

    def _advance_timestamp(self, time_s: float) -> tuple[int, int]:
        """Return a strictly increasing presentation timestamp and the interval since the previous one, in ticks."""
        if self._previous_pts is None:
            self._previous_pts = 0
            return 0, TICKS_PER_S // _NOMINAL_FRAMES_PER_S
        interval_ticks = max(round((time_s - self._origin_s) * TICKS_PER_S) - self._previous_pts, _MIN_INTERVAL_TICKS)
        if interval_ticks > _MAX_INTERVAL_TICKS:
            self._origin_s += (interval_ticks - _MAX_INTERVAL_TICKS) / TICKS_PER_S
            interval_ticks = _MAX_INTERVAL_TICKS
        self._previous_pts += interval_ticks
        return self._previous_pts, interval_ticks

    def _create_write_error(self, error: av.FFmpegError | OSError) -> OutputError:
        return OutputError(f"Cannot write {self._path}: {error.strerror}. Choose a writable directory with free space.")

    def _add_stream(self, first_frame: av.VideoFrame, pixel_size: tuple[float, float]) -> av.VideoStream:
        quality_options = {"qp": "0"} if self._lossless else {"crf": str(self._crf)}
        options = {"preset": "ultrafast", "tune": "zerolatency", "g": "60", **quality_options}
        codec_name = "libx264rgb" if first_frame.format.is_rgb else "libx264"
        stream = cast(av.VideoStream, self._container.add_stream(codec_name, _NOMINAL_FRAMES_PER_S, options))
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = first_frame.width, first_frame.height, first_frame.format.name
        context.color_range, context.colorspace = first_frame.color_range, first_frame.colorspace
        context.sample_aspect_ratio = Fraction(pixel_size[0] / pixel_size[1]).limit_denominator(4096)
        stream.time_base = context.time_base = first_frame.time_base
        return stream

    def _convert_frame(self, frame: Frame) -> av.VideoFrame:
        """Return `frame` at the video's size, as YUV 4:2:0 or, for lossless colour, as BGR."""
        if _is_planar(frame, self._lossless):
            return _pack_planes(frame)
        bgr_image = _pad_image(_letterbox_image(to_bgr(frame), self._size))
        if self._lossless:
            return av.VideoFrame.from_ndarray(bgr_image, format="bgr24")
        planes = cast(Image, cv2.cvtColor(bgr_image, cv2.COLOR_BGR2YUV_I420))
        return _wrap_yuv420_buffer(planes, ColorRange.MPEG, BT601_MATRIX)


def get_pixel_format(frame: Frame, lossless: bool) -> tuple[bool, int] | None:
    """Return the range and the colour matrix in which `frame`'s planes are stored, or None if it is stored from BGR."""
    return (frame.video_range, frame.colour_matrix) if _is_planar(frame, lossless) else None


def _is_planar(frame: Frame, lossless: bool) -> bool:
    return frame.image.ndim == 2 and (lossless or frame.chroma is not None)


def _pack_planes(frame: Frame) -> av.VideoFrame:
    """Return the luma and chroma planes that the tracker reads as one YUV 4:2:0 frame, with no conversion."""
    luma = _pad_image(frame.image)
    chroma = [_pad_image(plane, subsampling=2) for plane in to_chroma_planes(frame)]
    planes = np.concatenate([luma, *chroma], axis=None).reshape(-1, luma.shape[1])
    return _wrap_yuv420_buffer(planes, ColorRange.MPEG if frame.video_range else ColorRange.JPEG, frame.colour_matrix)


def _wrap_yuv420_buffer(planes: Image, colour_range: ColorRange, colour_matrix: int) -> av.VideoFrame:
    video_frame = av.VideoFrame.from_numpy_buffer(planes, format="yuv420p")
    video_frame.color_range, video_frame.colorspace = colour_range, colour_matrix
    return video_frame


def _letterbox_image(image: Image, size: tuple[int, int]) -> Image:
    """Scale `image` to fit `size` as (width, height), centred on black, preserving its aspect ratio."""
    if image.shape[1::-1] == size:
        return image
    scale = min(size[0] / image.shape[1], size[1] / image.shape[0])
    width, height = max(round(image.shape[1] * scale), 1), max(round(image.shape[0] * scale), 1)
    left, top = (size[0] - width) // 2, (size[1] - height) // 2
    canvas = np.zeros((size[1], size[0], *image.shape[2:]), np.uint8)
    canvas[top : top + height, left : left + width] = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    return canvas


def _pad_image(image: Image, subsampling: int = 1) -> Image:
    """Extend the bottom and right edges to the even sides that H.264 requires, preserving pixel coordinates.

    A chroma plane with a `subsampling` of 2 is extended to half the size of its padded luma plane.
    """
    alignment_px, min_side_px = 2 // subsampling, _MIN_SIDE_PX // subsampling
    bottom_px, right_px = (max(side % alignment_px, min_side_px - side) for side in image.shape[:2])
    if not (bottom_px or right_px):
        return image
    return cast(Image, cv2.copyMakeBorder(image, 0, bottom_px, 0, right_px, cv2.BORDER_REPLICATE))
