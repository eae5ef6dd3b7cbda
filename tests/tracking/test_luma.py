"""The luma kernels against their OpenCV and NumPy equivalents."""

import cv2
import numpy as np
import pytest

from activevision.tracking.luma import compare_thumbnails
from activevision.tracking.window import WindowSampler
from activevision.vision.images import to_grey

LAYOUTS = {
    "bgr": lambda image: image[:, :, :3].copy(),
    "bgra": np.asarray,
    "strided_grey": lambda image: image[:, :, 1],
    "reversed": lambda image: image[::-1, ::-1, 2::-1],
    "read_only": lambda image: np.broadcast_to(image, image.shape),
    "one_pixel": lambda image: image[:1, :1],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_sample_luma_matches_nearest_neighbour_resize(layout):
    image = LAYOUTS[layout](np.random.default_rng(0).integers(0, 256, (90, 200, 4), np.uint8))
    sampler = WindowSampler(image, image.shape[1::-1])
    expected = to_grey(cv2.resize(image.copy(), (32, 24), interpolation=cv2.INTER_NEAREST))
    np.testing.assert_allclose(sampler.sample_luma((32, 24)), expected, atol=1)
    np.testing.assert_allclose(sampler.sample_luma((32, 24), (20, 5, 12, 19)), expected[5:, 20:], atol=1)


def test_compare_thumbnails_matches_numpy():
    rng = np.random.default_rng(0)
    reference, thumbnail = rng.integers(0, 90, (24, 32), np.uint8), rng.integers(0, 120, (24, 32), np.uint8)
    differences, threshold = cv2.absdiff(reference, thumbnail), reference.std() / 2
    brightness_ratio = (thumbnail.mean() + 1) / (reference.mean() + 1)
    expected = differences.mean(), brightness_ratio, threshold, (differences > threshold).mean()
    assert compare_thumbnails(reference, thumbnail) == pytest.approx(expected)
