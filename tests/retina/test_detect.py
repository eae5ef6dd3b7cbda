"""Full-frame detection with the built-in `retina` models."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

import activevision
from activevision.errors import InputError
from activevision.methods.base import Expectation
from activevision.methods.registry import load_method
from activevision.methods.store import BUILTIN_MODEL_DIRECTORY, read_model, save_model
from activevision.training.retina.eyelids import draw_closed_eyelid
from activevision.vision.images import to_grey
from tests.face_images import make_background, make_face_image, paste_face


def compute_eye_error(target, points):
    """Return the larger position error of the two eyes, in eye distances."""
    distance = math.dist(points["right_eye"], points["left_eye"])
    return max(math.dist(target.points[name], points[name]) for name in ("right_eye", "left_eye")) / distance


@pytest.mark.parametrize("grid", ["log-polar", "log-cartesian"])
@pytest.mark.parametrize("eye_distance", [18, 30, 60, 130])
def test_detect_locates_eyes_and_nose_at_any_scale(grid, eye_distance):
    image, points = make_face_image((300, 210), eye_distance)
    (target,) = activevision.detect(image, grid=grid)
    assert compute_eye_error(target, points) < 0.05
    assert math.dist(target.points["nose"], points["nose"]) < 0.12 * eye_distance
    assert target.scale_px == pytest.approx(eye_distance, rel=0.12)
    assert target.confidence > 0.9


@pytest.mark.parametrize("roll_deg", range(-165, 180, 30))
def test_detect_finds_face_at_any_roll(roll_deg):
    image, points = make_face_image(roll_deg=roll_deg)
    (target,) = activevision.detect(image)
    assert compute_eye_error(target, points) < 0.05
    assert target.roll_deg == pytest.approx(roll_deg, abs=3)


def test_detect_finds_every_face_in_mixed_scales_and_rolls():
    image, faces = make_background((1280, 720)), []
    for aim, eye_distance, roll_deg in (
        ((250, 300), 110, 0),
        ((650, 150), 22, 10),
        ((700, 500), 60, -20),
        ((1050, 400), 80, 150),
    ):
        image, points = paste_face(image, aim, eye_distance, roll_deg)
        faces.append(points)
    targets = activevision.detect(image)
    assert [target.id for target in targets] == [1, 2, 3, 4]
    assert [target.confidence for target in targets] == sorted((target.confidence for target in targets), reverse=True)
    assert all(min(compute_eye_error(target, points) for target in targets) < 0.06 for points in faces)


@pytest.mark.parametrize(("eye_distance", "roll_deg"), [(40, 90), (34, 180), (45, -130), (16, 0)])
def test_detect_finds_small_or_rolled_face_beside_larger_upright_one(eye_distance, roll_deg):
    image, _ = make_face_image((200, 220), 120)
    image, points = paste_face(image, (520, 300), eye_distance, roll_deg)
    targets = activevision.detect(image)
    assert len(targets) == 2
    assert min(compute_eye_error(target, points) for target in targets) < 0.08


def make_crowd_image(column_count, row_count):
    """Return a grid of identical faces whose eyes are 24 px apart."""
    return np.tile(make_face_image((45, 50), 24, size=(90, 110))[0], (row_count, column_count, 1))


def test_detect_and_tracker_find_every_face_of_crowd(caplog):
    image, tracker = make_crowd_image(15, 10), activevision.Tracker()
    assert len(activevision.detect(image)) == 150
    assert [len(tracker.update(image, index / 30).targets) for index in range(2)] == [150, 150]
    assert "more than" not in caplog.text


def test_detect_finds_small_face_in_long_panorama():
    assert len(activevision.detect(make_face_image((9000, 100), 18, size=(10_000, 200))[0])) == 1


def test_detect_and_tracker_report_face_limit_when_it_is_exceeded(caplog, monkeypatch):
    monkeypatch.setattr("activevision.methods.retina.method.MAX_FACES", 10)
    image, tracker = make_crowd_image(4, 3), activevision.Tracker()
    assert len(activevision.detect(image)) == 10
    assert caplog.text.count("more than 10 faces") == 1
    assert [len(tracker.update(image, time_s).targets) for time_s in range(4)] == [10] * 4
    assert caplog.text.count("more than 10 faces") == 2


@pytest.mark.parametrize("eye_distance", [30, 60])
def test_look_never_reports_both_eyes_on_one_eye_from_wrong_prediction(eye_distance):
    image, _ = make_face_image(eye_distance=eye_distance, size=(480, 400))
    (target,) = activevision.detect(image)
    separations = []
    for dx, dy, zoom in itertools.product(np.linspace(-1, 1, 11), (-0.4, 0, 0.4), (0.5, 0.7, 1, 1.5, 2.2)):
        aim = (target.aim[0] + dx * eye_distance, target.aim[1] + dy * eye_distance)
        expectation = Expectation(replace(target, scale_px=zoom * eye_distance), aim, 0.0)
        (followed,) = load_method().look(image, 0.0, [expectation], (0.0, 0.0)).followed
        if followed:
            separations.append(math.dist(followed.points["right_eye"], followed.points["left_eye"]) / eye_distance)
    assert len(separations) > 60
    assert min(separations) > 0.3


def test_detect_locates_eyes_in_any_array_layout():
    image, points = make_face_image()
    read_only = image.copy()
    read_only.flags.writeable = False
    padded = np.pad(to_grey(image), ((0, 0), (0, 64)))[:, :640]
    negative_stride = image[::-1].copy()[::-1]
    reversed_channels = image[..., ::-1].copy()[..., ::-1]
    bgra = cv2.cvtColor(image, cv2.COLOR_BGR2BGRA)
    for layout in (
        read_only,
        padded,
        negative_stride,
        reversed_channels,
        bgra,
        bgra[..., :3],
        np.asfortranarray(image),
        padded[..., None],
    ):
        (target,) = activevision.detect(layout)
        assert compute_eye_error(target, points) < 0.04


@pytest.mark.parametrize("shape", [(1, 1), (7, 900), (900, 7, 3), (8, 8), (19, 19, 4), (480, 640, 3), (20, 30000)])
@pytest.mark.parametrize("grey_level", [0, 255])
def test_detect_and_tracker_find_nothing_in_uniform_or_tiny_images(shape, grey_level):
    image, tracker = np.full(shape, grey_level, np.uint8), activevision.Tracker()
    tracker.attend((3, 3))
    assert activevision.detect(image) == []
    assert [tracker.update(image, time_s).state for time_s in range(3)] == ["searching"] * 3
    assert np.isfinite(tracker.method.glimpse(image, (0, 0), None).likeness).all()


def test_detect_locates_eyes_in_fifty_megapixels():
    image, points = make_face_image()
    (target,) = activevision.detect(cv2.resize(to_grey(image), None, fx=13, fy=13))
    assert (
        compute_eye_error(target, {name: tuple(13 * np.add(point, 0.5) - 0.5) for name, point in points.items()}) < 0.05
    )


def test_detect_reports_wink_on_anatomical_side_without_shifting_points():
    image, points = make_face_image(eye_distance=70)
    winking = to_grey(image).astype(np.float32)
    (open_target,) = activevision.detect(image)
    draw_closed_eyelid(winking, complex(*points["left_eye"]), 70 + 0j, 0.3, 1.0, np.random.default_rng(0))
    (target,) = activevision.detect(winking.clip(0, 255).astype(np.uint8))
    assert target.points["left_eye"][0] > target.points["right_eye"][0]
    assert target.eyes["left_eye"].openness < 0.15 < target.eyes["right_eye"].openness
    assert compute_eye_error(target, open_target.points) < 0.03


def test_detect_gives_low_confidence_to_eye_behind_glare():
    image, points = make_face_image(eye_distance=70)
    cv2.circle(image, np.rint(points["right_eye"]).astype(int), 22, (255, 255, 255), -1)
    (target,) = activevision.detect(image)
    assert target.eyes["right_eye"].confidence < 0.5 < target.eyes["left_eye"].confidence
    assert compute_eye_error(target, points) < 0.25


def test_detect_gives_same_results_in_concurrent_threads():
    images = [make_face_image((200 + 30 * index, 220))[0] for index in range(8)] * 5
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(activevision.detect, images)) == [activevision.detect(image) for image in images]


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (None, "cv2.imread"),
        ([[0]], "NumPy array"),
        (np.zeros((9, 9), np.float32), "uint8"),
        (np.zeros((9, 9, 2), np.uint8), "shape"),
        (np.zeros((0, 9), np.uint8), "shape"),
        (np.zeros(9, np.uint8), "shape"),
        (np.broadcast_to(np.uint8(0), (20000, 20000)), "megapixels"),
    ],
)
def test_detect_names_cause_when_array_is_invalid(image, cause):
    with pytest.raises(InputError, match=cause):
        activevision.detect(image)


def test_tracker_takes_method_and_grid_from_model_file():
    path = BUILTIN_MODEL_DIRECTORY / "retina-log-cartesian.npz"
    assert activevision.Tracker(model=path).method.grid == "log-cartesian"
    with pytest.raises(InputError, match="log-cartesian grid, not log-polar"):
        activevision.Tracker(model=path, grid="log-polar")
    with pytest.raises(InputError, match="Choose from retina, template, signature"):
        activevision.Tracker("mesh")


def test_tracker_names_cause_when_model_file_is_invalid(tmp_path):
    path, model = tmp_path / "model.npz", read_model(BUILTIN_MODEL_DIRECTORY / "retina-log-polar.npz")
    model_bytes, weights = (
        (BUILTIN_MODEL_DIRECTORY / "retina-log-polar.npz").read_bytes(),
        model.arrays["face_0_weights"],
    )
    for write, cause in (
        (lambda: None, "No such file"),
        (lambda: path.write_bytes(b""), "not an activevision model"),
        (lambda: path.write_bytes(model_bytes[: len(model_bytes) // 2]), "not an activevision model"),
        (lambda: np.savez(path, metadata=np.array([print], object)), "not an activevision model"),
        (lambda: np.savez(path, metadata=np.frombuffer(b'{"format_version": 9}', np.uint8)), "Upgrade"),
        (lambda: np.savez_compressed(path, metadata=np.zeros(65 << 20, np.uint8)), "more than 64 MB"),
        (lambda: save_model(replace(model, arrays=model.arrays | {"face_0_weights": weights[1:]}), path), "damaged"),
    ):
        write()
        with pytest.raises(InputError, match=cause):
            activevision.Tracker(model=path)


def test_builtin_models_total_under_five_megabytes():
    assert sum(path.stat().st_size for path in BUILTIN_MODEL_DIRECTORY.iterdir()) < 5_000_000
