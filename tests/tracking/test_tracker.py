"""Detection-driven tracking of faces: states, ids, smoothing and argument checks."""

import math

import cv2
import numpy as np
import pytest

from activevision import Tracker
from activevision.errors import InputError
from activevision.tracking.settings import TrackingSettings
from activevision.training.retina.eyelids import draw_closed_eyelid
from activevision.vision.images import to_grey
from tests.face_images import make_background, make_face_image, paste_face
from tests.tracking.scenes import track_frames


def draw_faces(*faces):
    """Return a BGR image with `faces`, each a tuple of the arguments of `paste_face`."""
    image = make_background()
    for face in faces:
        image, _ = paste_face(image, *face)
    return image


def add_noise(image, rng):
    """Return `image` with Gaussian noise of 4 grey levels."""
    return cv2.add(image, rng.normal(0, 4, image.shape[:2])[..., None].repeat(3, 2), dtype=cv2.CV_8U)


def test_tracker_saccades_onto_face_then_fixates():
    results = track_frames([draw_faces(((150, 300), 50))] * 4)
    assert [result.state for result in results] == ["saccading", "fixating", "fixating", "fixating"]
    assert results[0].path[0] == (319.5, 239.5)
    assert len(results[0].path) > 2
    assert results[-1].fixation == pytest.approx((150, 300), abs=1.5)


def test_id_survives_full_roll_while_face_shrinks_to_14_px():
    poses = [((320 + index, 220), 70 * 0.2 ** (index / 59), 6.1 * index) for index in range(60)]
    for result, (aim, eye_distance, _) in zip(track_frames(map(draw_faces, poses)), poses, strict=True):
        assert [target.id for target in result.targets] == [1]
        assert math.dist(result.fixation, aim) < 0.08 * eye_distance


def test_tracker_reports_lost_at_once_then_searches_when_face_vanishes():
    results = track_frames(
        [draw_faces(((200, 200), 50))] * 3 + [make_background()] * 70 + [draw_faces(((480, 300), 50))] * 6
    )
    assert (results[3].state, results[3].targets) == ("lost", [])
    assert results[72].state == "searching"
    assert (results[-1].state, results[-1].fixation) == ("fixating", pytest.approx((480, 300), abs=2))


def test_id_and_attention_survive_one_second_absence_with_another_face_visible():
    other = ((480, 200), 40)
    results = track_frames(
        [draw_faces(((150, 200), 60), other)] * 3 + [draw_faces(other)] * 32 + [draw_faces(((190, 230), 60), other)] * 3
    )
    assert results[20].state == "lost"
    assert [target.id for target in results[20].targets] == [3 - results[0].attended.id]
    assert results[-1].attended.id == results[0].attended.id
    assert results[-1].fixation == pytest.approx((190, 230), abs=2)


@pytest.mark.parametrize(("near_px", "far_px", "gap_px"), [(45, 45, 0), (55, 36, 0), (45, 45, 40)])
def test_ids_survive_crossing(near_px, far_px, gap_px):
    results = track_frames(
        draw_faces(((520 - 8 * step, 220 + gap_px), far_px), ((120 + 8 * step, 220), near_px)) for step in range(51)
    )
    before, after = (
        [t.id for t in sorted(result.targets, key=lambda t: t.aim)] for result in (results[0], results[-1])
    )
    assert len(before) == 2
    assert after == before[::-1]
    assert {result.attended.id for result in results if result.attended} == {results[0].attended.id}


@pytest.mark.parametrize(
    ("eye_distance", "roll_deg", "within_s"), [(80, 0, 1), (22, 0, 1), (50, 100, 5), (40, 180, 5), (22, 180, 18)]
)
def test_new_face_is_detected_in_time_without_taking_attention(eye_distance, roll_deg, within_s):
    first = ((130, 220), 45)
    results = track_frames(
        [draw_faces(first)] * 5 + [draw_faces(first, ((450, 230), eye_distance, roll_deg))] * 30 * within_s
    )
    assert sorted(target.id for target in results[-1].targets) == [1, 2]
    assert {result.attended.id for result in results} == {1}


def test_attention_moves_to_only_face_after_jump_until_first_returns():
    first, second = ((90, 220), 40), ((540, 220), 40)
    results = track_frames([draw_faces(first)] * 3 + [draw_faces(second)] * 3 + [draw_faces(first, second)] * 2)
    assert [result.attended.id for result in results] == [1, 1, 1, 2, 2, 2, 1, 1]


def test_attend_selects_face_at_point():
    image, tracker = draw_faces(((150, 200), 60), ((480, 260), 35)), Tracker()
    assert track_frames([image] * 2, tracker)[-1].fixation[0] < 200
    tracker.attend((470, 280))
    results = track_frames([image] * 2, tracker, start_index=2)
    assert [result.state for result in results] == ["saccading", "fixating"]
    assert results[-1].fixation == pytest.approx((480, 260), abs=2)


def test_track_survives_known_camera_shift():
    tracker = Tracker()
    track_frames([draw_faces(((100, 220), 40))] * 2, tracker)
    result = tracker.update(draw_faces(((540, 220), 40)), 2 / 30, shift=(440, 0))
    assert (result.state, result.attended.id) == ("fixating", 1)


def test_track_survives_change_of_frame_size():
    image = draw_faces(((200, 220), 40))
    result = track_frames([image, image, cv2.resize(image, None, fx=2.5, fy=2.5)])[-1]
    assert (result.state, result.attended.id) == ("fixating", 1)
    assert result.fixation == pytest.approx((500.75, 550.75), abs=3)


def test_smoothing_reduces_jitter_without_lag():
    rng, still = np.random.default_rng(0), make_face_image()[0]
    images = [add_noise(still, rng) for _ in range(50)] + [
        draw_faces(((320 + 3 * step, 220), 60)) for step in range(1, 8)
    ]
    smoothed, raw = (
        np.array(
            [result.fixation for result in track_frames(images, Tracker(settings=TrackingSettings(smooth=smooth)))]
        )
        for smooth in (True, False)
    )
    assert smoothed[15:50].std(0).sum() < 0.6 * raw[15:50].std(0).sum()
    assert smoothed[50:] == pytest.approx(raw[50:], abs=0.2)


def test_blink_on_moving_face_is_measured_without_displacing_points():
    images = []
    for step in range(16):
        rng = np.random.default_rng(0)  # the same lids in every frame
        image, points = make_face_image((300 + 2 * step, 220), 70)
        image = to_grey(image).astype(np.float32)
        for eye in ("right_eye", "left_eye") if 8 <= step < 12 else ():
            draw_closed_eyelid(
                image, complex(*points[eye]) + 2j, 70 + 0j, 0.36, 1.0, rng
            )  # real lashes close below the iris
        images.append(image.clip(0, 255).astype(np.uint8))
    faces = [result.attended for result in track_frames(images)]
    assert [face.eyes["left_eye"].openness < 0.15 for face in faces] == [False] * 8 + [True] * 4 + [False] * 4
    assert max(math.dist(np.subtract(face.aim, (2 * step, 0)), faces[0].aim) for step, face in enumerate(faces)) < 1.5


def test_track_is_lost_when_occluder_covers_face():
    image, occluder = draw_faces(((320, 220), 50)), make_background(seed=5)
    results = track_frames(
        np.hstack([occluder[:, :edge], image[:, edge:]]) for edge in [*range(200, 440, 6)] + [440] * 20
    )
    assert all(math.dist(target.aim, (320, 220)) < 50 for result in results for target in result.targets)
    assert results[-5].state == "lost"


def test_search_continues_when_timestamps_repeat_or_decrease():
    for times_s in ([5.0] * 50, [100.0, 101.0, *np.arange(48) / 30]):
        tracker = Tracker()
        images = [make_background()] * 2 + [draw_faces(((300, 240), 50, 180))] * 48
        assert [tracker.update(image, time_s) for image, time_s in zip(images, times_s, strict=True)][-1].attended


@pytest.mark.parametrize("time_s", [math.nan, math.inf, None, "1"])
def test_update_rejects_non_finite_time(time_s):
    with pytest.raises(InputError, match="finite number of seconds"):
        Tracker().update(make_background(), time_s)


def test_glimpse_scores_are_highest_at_eyes():
    image, points = make_face_image()
    tracker = Tracker()
    result = tracker.update(image, 0.0)
    glimpse = tracker.method.glimpse(image, result.fixation, result.attended)
    eye_distances_px = np.minimum(*(np.hypot(*(glimpse.points - points[eye]).T) for eye in ("right_eye", "left_eye")))
    assert eye_distances_px[glimpse.likeness.argmax()] < 12
    assert glimpse.likeness[eye_distances_px > 25].mean() < 0.25 < 0.9 < glimpse.likeness.max()


@pytest.mark.parametrize("shift", [(math.nan, 0), (0, math.inf), None, (1,), ("1", "2")])
def test_update_rejects_non_finite_shift_and_keeps_state(shift):
    tracker, image = Tracker(), make_face_image()[0]
    tracker.update(image, 0.0)
    with pytest.raises(InputError, match="`shift` must be two finite numbers"):
        tracker.update(image, 0.02, shift)
    assert tracker.update(image, 0.04).state == "fixating"
