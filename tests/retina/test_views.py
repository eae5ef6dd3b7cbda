"""Head pose, masks, small faces, closed eyes and faceless heads, with the built-in `retina` models."""

import math

import cv2
import numpy as np
import pytest

import activevision
from activevision.methods.registry import load_method
from activevision.methods.retina.eyes import refine_eyes
from activevision.methods.retina.layout import DIRECTION_X, DIRECTION_Z, EYE_DX, FACE_OUTPUTS
from activevision.methods.retina.network import allocate_workspace
from activevision.training.retina.eyelids import draw_closed_eyelid
from activevision.vision.images import to_grey
from activevision.vision.pyramid import build_pyramid, make_rows_contiguous
from tests.face_images import make_face_image

pytestmark = pytest.mark.parametrize("grid", ["log-polar", "log-cartesian"])


def shift_nose(image, points, offset):
    """Displace the middle of the face by `offset` (x + iy pixels), as a rotation of the head in depth would."""
    positions = np.arange(image.shape[1]) + 1j * np.arange(image.shape[0])[:, None]
    sources = positions - offset * np.exp(-((abs(positions - complex(*points["nose"])) / 42) ** 2))
    return cv2.remap(image, sources.real.astype(np.float32), sources.imag.astype(np.float32), cv2.INTER_LINEAR)


@pytest.mark.parametrize("roll_deg", [0, 90, 180])
def test_detect_gives_yaw_and_pitch_in_image_axes_at_any_roll(grid, roll_deg):
    image, points = make_face_image((160, 160), roll_deg=roll_deg, size=(320, 320))
    right, left, up, down = (
        activevision.detect(shift_nose(image, points, offset), grid=grid)[0] for offset in (18, -18, -18j, 18j)
    )
    assert right.yaw_deg > left.yaw_deg + 5
    assert up.pitch_deg > down.pitch_deg + 5
    assert abs(right.yaw_deg + left.yaw_deg) < 25


@pytest.mark.parametrize("mask_bgr", [(240, 220, 200), (20, 20, 20)])
def test_detect_finds_masked_face(grid, mask_bgr):
    image, _ = make_face_image((160, 100), 24, size=(320, 240))
    cv2.ellipse(image, (160, 125), (23, 19), 0, 0, 360, mask_bgr, cv2.FILLED, cv2.LINE_AA)
    (target,) = activevision.detect(image, grid=grid)
    assert math.dist(target.aim, (160, 100)) < 2


@pytest.mark.parametrize("size", [(320, 240), (1920, 1080)])
def test_detect_finds_face_24_px_wide(grid, size):
    (target,) = activevision.detect(make_face_image((200, 100), 10.5, size=size)[0], grid=grid)
    assert math.dist(target.aim, (200, 100)) < 1.5


@pytest.mark.parametrize(("wall", "oval"), [(180, 40), (40, 180), (120, 90)])
def test_detect_rejects_plain_oval(grid, wall, oval):
    image = cv2.ellipse(np.full((240, 320), wall, np.uint8), (160, 120), (30, 40), 0, 0, 360, oval, cv2.FILLED)
    assert activevision.detect(image, grid=grid) == []


@pytest.mark.parametrize(("closure", "zoom", "expected"), [(1, 1, True), (0.55, 1, False), (1, 0.16, False)])
def test_eyes_are_closed_only_if_fully_closed_and_large_enough(grid, closure, zoom, expected):
    image, points = make_face_image(eye_distance=70)
    image, rng = to_grey(image).astype(np.float32), np.random.default_rng(0)
    for name in ("right_eye", "left_eye"):
        draw_closed_eyelid(image, complex(*points[name]), 70 + 0j, 0.33, closure, rng)
    image = cv2.resize(image.clip(0, 255).astype(np.uint8), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    (target,) = activevision.detect(image, grid=grid)
    assert target.are_eyes_closed is expected


@pytest.mark.parametrize("side", [1, -1])
def test_refine_eyes_estimates_hidden_eye_of_profile_apart_from_visible_one(grid, side):
    image = make_rows_contiguous(make_face_image((320, 220), 40)[0])
    outputs = np.zeros(len(FACE_OUTPUTS), np.float32)
    outputs[[EYE_DX, DIRECTION_X, DIRECTION_Z]] = 0.05, side, 0.05
    face, pyramid = (320.0 - 19 * side, 230.0, 40.0, 0.0), build_pyramid(image, 0.0, 0.0, 640.0, 0, 3, 0)
    retina = load_method(grid=grid).retina
    *eyes, are_distinct = refine_eyes(retina, image, pyramid, 0, face, outputs, False, allocate_workspace())
    near, far = eyes[::side]
    assert (near.visibility, far.visibility, are_distinct) == (1, 0, True)
    assert (near.x, far.x - near.x) == pytest.approx((320 - 20 * side, 8 * side), abs=1)
