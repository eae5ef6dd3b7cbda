"""Validation, colour conversion and downscaling of image arrays."""

from typing import cast

import cv2
import numpy as np

from activevision.errors import InputError
from activevision.values import ChromaPlanes, Frame, Image

MAX_PIXELS = 200_000_000
NEUTRAL_CHROMA = 128
_UINT8 = np.dtype(np.uint8)


def validate_image(image: object) -> Image:
    """Return `image` as a grey, BGR or BGRA uint8 array. Raises InputError for any other type or shape."""
    if not isinstance(image, np.ndarray):
        hint = "cv2.imread and VideoCapture.read give None when they fail" if image is None else "use np.asarray"
        raise InputError(f"The image must be a NumPy array, not {type(image).__name__}: {hint}.")
    if image.dtype != _UINT8:
        raise InputError(f"The image must be uint8, not {image.dtype}. Scale it to 0..255 and use astype(np.uint8).")
    shape = image.shape
    channel_count = shape[2] if len(shape) == 3 else 0
    if channel_count == 1:
        return validate_image(image[:, :, 0])
    if not (3 <= channel_count <= 4 or len(shape) == 2) or not (pixel_count := shape[0] * shape[1]):
        raise InputError(
            f"The image has shape {shape}. Pass (height, width) for grey, with 3 channels for BGR or 4 for BGRA."
        )
    if pixel_count > MAX_PIXELS:
        raise InputError(f"The image has more than {MAX_PIXELS // 10**6} megapixels. Scale it down first.")
    return image


def to_grey(image: Image) -> Image:
    """Return the (height, width) luma of `image`. A grey input is returned without a copy."""
    if image.ndim == 2:
        return image
    return cast(Image, cv2.cvtColor(image, cv2.COLOR_BGR2GRAY if image.shape[2] == 3 else cv2.COLOR_BGRA2GRAY))


def to_bgr(frame: Frame) -> Image:
    """Return the frame as (height, width, 3) BGR. It may be the frame's own array, so copy it before drawing."""
    image = frame.colour() if frame.colour else frame.image
    if image.ndim == 3 and image.shape[2] == 3:
        return image
    return cast(Image, cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if image.ndim == 2 else cv2.COLOR_BGRA2BGR))


def to_chroma_planes(frame: Frame) -> ChromaPlanes:
    """Return the Cb and Cr planes of a frame whose `image` is grey, at half its size, rounded up (4:2:0).

    The tracker reads these planes, and a lossless recording stores them. Without colour, they are neutral.
    """
    height, width = frame.image.shape[:2]
    size = (width + 1) // 2, (height + 1) // 2
    if frame.chroma:
        blue_plane, red_plane = frame.chroma()
        return _subsample_image(blue_plane, size), _subsample_image(red_plane, size)
    if frame.colour is None:
        return create_neutral_chroma(size)
    _, red, blue = cv2.split(cv2.cvtColor(_subsample_image(to_bgr(frame), size), cv2.COLOR_BGR2YCrCb))
    return cast(ChromaPlanes, (blue, red))


def create_neutral_chroma(size: tuple[int, int]) -> ChromaPlanes:
    """Return the chroma planes of a grey image, with `size` as (width, height)."""
    plane = np.full(size[::-1], NEUTRAL_CHROMA, np.uint8)
    return plane, plane


def _subsample_image(image: Image, size: tuple[int, int]) -> Image:
    """Bilinear resampling to (width, height). It returns a view for 4:2:0 and 4:2:2 planes."""
    for view in (image, image[::2]):
        if view.shape[1::-1] == size:
            return view
    return cast(Image, cv2.resize(image, size, interpolation=cv2.INTER_LINEAR))


def downscale_image(image: Image, side_px: float) -> Image:
    """Return `image` with its longer side reduced to at most `side_px`, by area averaging."""
    factor = side_px / max(image.shape[:2])
    size = [max(round(side * factor), 1) for side in image.shape[1::-1]]
    return image if factor >= 1 else cast(Image, cv2.resize(image, size, interpolation=cv2.INTER_AREA))
