"""Ids and attention across absences, meetings, posters, scene cuts and unusable frames."""

import math

import cv2
import numpy as np
import pytest

from activevision import Tracker
from tests.tracking.scenes import BLUE, RED, Person, draw_people, get_track_ids, make_room, track_frames


def track_absence(tracker, absent_image, start_s, duration_s):
    """Return the results of an absence, at four frames a second."""
    return [tracker.update(absent_image, time_s) for time_s in np.arange(start_s, start_s + duration_s, 0.25)]


@pytest.mark.parametrize(("clothes_bgr", "absence_s", "expected_id"), [(RED, 30, 1), (BLUE, 5, 2), (RED, 62, 2)])
def test_id_survives_absence_only_for_same_clothes_within_identity_timeout(clothes_bgr, absence_s, expected_id):
    tracker = Tracker()
    track_frames([draw_people(Person(120))] * 10, tracker)
    assert track_absence(tracker, make_room(), 0.4, 3)[-1].state == "searching"
    returned = draw_people(Person(360, 110, clothes_bgr, scale_px=30))
    assert track_frames([returned] * 20, tracker, 30 * absence_s)[-1].attended.id == expected_id


def test_ids_survive_meeting_and_turning_back():
    offsets_px = [*range(120, 0, -6), 0, 0, 0, *range(0, 126, 6)]
    results = track_frames(draw_people(Person(240 - offset), Person(240 + offset, 100, BLUE)) for offset in offsets_px)
    before, after = (
        [t.id for t in sorted(result.targets, key=lambda t: t.aim)] for result in (results[0], results[-1])
    )
    assert len(before) == 2
    assert after == before


@pytest.mark.parametrize("is_chosen", [False, True])
def test_attention_waits_only_for_chosen_person(is_chosen):
    tracker, other = Tracker(), Person(380, 100, BLUE)
    both = draw_people(Person(120, scale_px=32), other)
    if is_chosen:
        tracker.attend((120, 100))
    first_id = track_frames([both] * 10, tracker)[-1].attended.id
    absent_results = track_absence(tracker, draw_people(other), 0.4, 6)
    assert absent_results[4].state == "lost"
    assert absent_results[-1].state == ("lost" if is_chosen else "fixating")
    assert (track_frames([both] * 20, tracker, 200)[-1].attended.id == first_id) == is_chosen


def test_attention_moves_promptly_after_person_walks_out():
    walk = [draw_people(Person(100, 100, BLUE), Person(400 + 5 * index, scale_px=32)) for index in range(50)]
    results = track_frames(walk)
    assert results[0].fixation[0] > 390
    assert results[-1].fixation == pytest.approx((100, 100), abs=2)


@pytest.mark.parametrize(("is_chosen", "pan_px", "expected_x"), [(False, 0, 340), (False, 2, 340), (True, 0, 110)])
def test_poster_yields_to_moving_person_unless_chosen(is_chosen, pan_px, expected_x):
    tracker, poster = Tracker(), draw_people(Person(110, scale_px=34))
    if is_chosen:
        tracker.attend((110, 100))
    results = []
    for index in range(60):
        image = draw_people(Person(340 + 8 * math.sin(index / 5), 100, BLUE), room=poster)
        results.append(tracker.update(np.roll(image, round(5 * pan_px * math.sin(index / 7)), axis=1), index / 10))
    assert results[10].fixation[0] < 200
    assert results[-1].fixation[0] == pytest.approx(expected_x, abs=20)


@pytest.mark.parametrize("x_after_cut", [120, 350])
def test_scene_cut_starts_new_id(x_after_cut):
    images = [draw_people(Person(120))] * 10 + [draw_people(Person(x_after_cut), room=make_room(seed=7))] * 10
    results = track_frames(images)
    assert (results[9].attended.id, results[-1].attended.id) == (1, 2)
    assert x_after_cut == 120 or results[10].attended.id == 2


def test_change_of_illumination_keeps_id():
    image = draw_people(Person(120))
    assert get_track_ids(track_frames([image] * 10 + [image // 3] * 15 + [image] * 15)) == {1}


DAMAGES = {
    "black": np.zeros_like,
    "dark": lambda image: image // 20,
    "flash": lambda image: cv2.add(image, (170, 170, 170, 0)),
    "noise": lambda image: np.random.default_rng(0).integers(0, 256, image.shape, np.uint8),
    "smear": lambda image: image[np.minimum(np.arange(len(image)), 60)],
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize(("turn", "expected_state"), [(0, "fixating"), (1, "following")])
def test_isolated_unusable_frame_changes_neither_state_nor_id(damage, turn, expected_state):
    turns = [0] * 8 + [*np.linspace(0, turn, 10)] + [turn] * 20
    images = [draw_people(Person(200 + index, turn=turn)) for index, turn in enumerate(turns)]
    images[33] = DAMAGES[damage](images[33])
    results = track_frames(images)
    assert {(result.state, result.track.id) for result in results[32:]} == {(expected_state, 1)}
    assert results[-1].fixation == pytest.approx((237, 100), abs=26)


def test_restore_attention_continues_with_same_person_and_id():
    first, image = Tracker(), draw_people(Person(120, scale_px=34), Person(380, 100, BLUE))
    first.attend((380, 100))
    expected = track_frames([image] * 3, first)[-1].attended
    second = Tracker()
    second.restore_attention(first.get_attention())
    restored = track_frames([image] * 2, second)[-1].attended
    assert (restored.id, restored.aim) == (expected.id, pytest.approx(expected.aim, abs=1))


def test_attention_follows_only_face_through_repeated_jumps():
    positions_x = [100] * 10 + [380] * 70 + [100] * 10
    results = track_frames(draw_people(Person(x, 80, scale_px=36)) for x in positions_x)
    assert [results[index].fixation[0] for index in (12, 82)] == pytest.approx([380, 100], abs=2)


def test_occluder_that_sweeps_over_most_of_frame_is_not_scene_cut():
    image, occluder = draw_people(Person(410), room=np.full_like(make_room(), 150)), make_room(seed=4)
    edges = [1] * 12 + [100, 200, 290] + [290] * 15
    assert get_track_ids(track_frames(np.hstack([occluder[:, -edge:], image[:, edge:]]) for edge in edges)) == {1}


def test_person_who_approaches_camera_is_not_taken_for_poster():
    tracker, room = Tracker(), np.full_like(make_room(), 150)
    tracker.update(draw_people(Person(120), room=room), 0.0)
    for index in range(1, 60):
        other = Person(370 + 8 * math.sin(index / 5), 100, BLUE)
        result = tracker.update(draw_people(Person(120, scale_px=26 + index / 4), other, room=room), index / 10)
    assert (len(result.targets), result.attended.id) == (2, 1)


def test_scene_cut_in_empty_still_scene_is_counted_within_300_ms():
    results = track_frames([make_room()] * 8 + [make_room(seed=7)] * 9)
    assert (results[7].scene_index, results[-1].scene_index) == (0, 1)


def test_id_survives_absence_after_exemplars_are_replaced():
    tracker = Tracker()
    for index in range(100):
        tracker.update(draw_people(Person(120 + 10 * math.sin(index / 9))), index / 4)
    assert track_absence(tracker, make_room(), 25, 3)[-1].state == "searching"
    assert track_frames([draw_people(Person(360, 110))] * 20, tracker, 30 * 30)[-1].attended.id == 1
