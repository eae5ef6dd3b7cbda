"""The producer's side of a v4l2loopback device, which other programs open as a camera."""

import errno
import os
import sys
from pathlib import Path
from typing import cast
lazy import fcntl

import cv2

from activevision import v4l2
from activevision.display.viewport import Size
from activevision.errors import OutputError
from activevision.values import Image

_PIXEL_FORMAT_I420 = int.from_bytes(b"YU12", "little")
_COLORSPACE_SMPTE170M = 1  # BT.601 at limited range, which is what OpenCV's conversion produces
_SETUP_HINT = "`sudo modprobe v4l2loopback video_nr=10 exclusive_caps=1 card_label=activevision` creates /dev/video10."


class LoopbackDevice:
    """Writes I420 frames to the device at `path`. Raises OutputError unless it is a free video output."""

    def __init__(self, path: Path) -> None:
        if sys.platform != "linux":
            raise OutputError(
                f"Cannot write to the device {path}: a virtual camera needs Linux. Run with --serve instead, add "
                "the /framed address to OBS as a Browser source, and press Start Virtual Camera. "
                "To write a video file, end its name with .mp4."
            )
        self._path = path
        try:
            self._descriptor = os.open(path, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
        except OSError as error:
            hint = "Add your user to the group `video`." if error.errno == errno.EACCES else _SETUP_HINT
            raise OutputError(f"Cannot open the virtual camera {path}: {error.strerror}. {hint}") from error
        if not self._is_video_output():
            self.close()
            raise OutputError(
                f"{path} is not a v4l2loopback device, or another program is writing to it. {_SETUP_HINT}"
            )

    def set_format(self, size: Size) -> Size:
        """Request frames of `size`. Return the size in effect, which a program that has the device open can fix."""
        request = v4l2.Format(type=v4l2.BUF_TYPE_VIDEO_OUTPUT)
        layout = request.fmt.pix
        layout.width, layout.height, layout.pixelformat = *size, _PIXEL_FORMAT_I420
        layout.field, layout.colorspace = v4l2.FIELD_NONE, _COLORSPACE_SMPTE170M
        try:
            fcntl.ioctl(self._descriptor, v4l2.VIDIOC_S_FMT, request)
        except OSError as error:
            raise self._create_write_error(error.strerror) from error
        if layout.pixelformat != _PIXEL_FORMAT_I420 or layout.width % 2 or layout.height % 2:
            raise self._create_write_error("its format is fixed, and is not YU12 with even sides")
        return layout.width, layout.height

    def write_planes(self, planes: Image) -> None:
        """Write one frame from `convert_to_i420`."""
        try:
            os.write(self._descriptor, planes.data)
        except OSError as error:
            raise self._create_write_error(error.strerror) from error

    def close(self) -> None:
        """Release the device."""
        os.close(self._descriptor)

    def _is_video_output(self) -> bool:
        capability = v4l2.Capability()
        try:
            fcntl.ioctl(self._descriptor, v4l2.VIDIOC_QUERYCAP, capability)
        except OSError:
            return False
        return bool(capability.device_caps & v4l2.CAP_VIDEO_OUTPUT)

    def _create_write_error(self, reason: str | None) -> OutputError:
        return OutputError(
            f"Cannot write to the virtual camera {self._path}: {reason}. Close the programs that use it, and run again."
        )


def convert_to_i420(image: Image) -> Image:
    """Convert a BGR image with even sides to planar YUV 4:2:0, of shape (1.5 × height, width)."""
    return cast(Image, cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420))
