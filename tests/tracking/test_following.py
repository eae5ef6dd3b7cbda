"""Tracking by appearance: the handovers, letting go, and objects."""

import math

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from activevision import Tracker
from activevision.errors import InputError
from activevision.methods.base import Look
from activevision.values import MIN_TRACK_CONFIDENCE
from activevision.vision.images import to_grey
from tests.tracking.scenes import BLUE, FRAME_SIZE, Person, draw_people, get_track_ids, make_room, track_frames

TURNS = [0] * 12 + [*np.linspace(0, 1, 10)] + [1] * 30 + [*np.linspace(1, 0, 10)] + [0] * 6


def make_turning_walk():
    """Return a Person for each frame, who moves right while the head rotates through TURNS."""
    return [Person(120 + 3 * index, turn=turn) for index, turn in enumerate(TURNS)]


def draw_object(centre, side_px):
    """Return the background with a textured square of `side_px` at `centre`."""
    texture = np.random.default_rng(3).integers(0, 256, (5, 5, 3), dtype=np.uint8)
    matrix = np.array([[side_px / 100, 0, centre[0] - side_px / 2], [0, side_px / 100, centre[1] - side_px / 2]])
    texture = cv2.resize(texture, (100, 100), interpolation=cv2.INTER_NEAREST)
    return cv2.warpAffine(texture, matrix, FRAME_SIZE, make_room().copy(), borderMode=cv2.BORDER_TRANSPARENT)


@pytest.mark.parametrize("convert", [np.asarray, to_grey], ids=["colour", "grey"])
def test_tracker_follows_person_who_turns_away_and_back(convert):
    walk = make_turning_walk()
    results = track_frames(convert(draw_people(person)) for person in walk)
    assert {result.state for result in results[1:]} == {"fixating", "following"}
    assert get_track_ids(results) == {1}
    back_view = results[38]
    assert (back_view.state, back_view.targets, back_view.attended) == ("following", [], None)
    assert back_view.track.source == "appearance" and back_view.track.confidence >= MIN_TRACK_CONFIDENCE
    assert (results[-1].track.source, results[-1].attended.id) == ("face", 1)
    assert max(math.dist(result.fixation, person[:2]) for result, person in zip(results, walk, strict=True)) < 26


@pytest.mark.parametrize(("measures_eyes", "expected_state"), [(False, "fixating"), (True, "following")])
def test_tracker_keeps_lasting_weak_detection_only_from_landmark_model(monkeypatch, measures_eyes, expected_state):
    tracker, image = Tracker(), draw_people(Person(200))
    track_frames([image] * 12, tracker)
    (target,) = tracker.method.detect(image)
    weak_target = replace(target, confidence=0.4, eyes=target.eyes if measures_eyes else None)
    monkeypatch.setattr(tracker.method, "look", lambda *_: Look([weak_target], [], [()]))
    assert track_frames([image] * 30, tracker, 12)[-1].state == expected_state


def test_tracker_follows_by_appearance_during_known_camera_motion():
    tracker, results = Tracker(), []
    for index, turn in enumerate(TURNS[:45]):
        shift_px = 70 if index in (30, 31) else 0
        image = np.roll(draw_people(Person(150, turn=turn)), 70 * min(max(index - 29, 0), 2), axis=1)
        results.append(tracker.update(image, index / 30, (shift_px, 0)))
    assert all(result.track for result in results)
    assert results[-1].fixation == pytest.approx((290, 100), abs=26)


def test_tracker_reads_colour_from_chroma_planes():
    def track_box(use_chroma):
        tracker = Tracker()
        tracker.follow((100, 100, 40, 40))
        for index in range(15):
            luma = np.full(FRAME_SIZE[::-1], 120, np.uint8)
            blue, red = np.full((2, 135, 240), 128, np.uint8)
            red[50:70, 50 + index : 70 + index] = 200
            result = tracker.update(luma, index / 30, get_chroma=(lambda b=blue, r=red: (b, r)) if use_chroma else None)
        return result

    assert track_box(use_chroma=True).fixation == pytest.approx((148, 120), abs=6)
    assert track_box(use_chroma=False).fixation == pytest.approx((120, 120), abs=1)


def test_tracker_reports_lost_after_person_walks_out_with_back_turned():
    walk = [Person(330 + 4 * index, turn=min(max(index - 10, 0) / 10, 1)) for index in range(70)]
    results = track_frames(map(draw_people, walk))
    assert results[32].state == "following"
    assert {result.state for result in results[48:]} == {"lost"}


def test_tracker_does_not_follow_occluder_that_covers_person():
    image, occluder = draw_people(Person(200)), make_room(seed=4)
    edges = [1] * 30 + [*range(100, 400, 6)] + [400] * 10
    results = track_frames(np.hstack([occluder[:, -edge:], image[:, edge:]]) for edge in edges)
    assert all(result.track is None for result in results[-10:])
    confident_results = [
        result for result in results if result.track and result.track.confidence >= MIN_TRACK_CONFIDENCE
    ]
    assert max(abs(result.fixation[0] - 200) for result in confident_results) < 60


def test_tracker_stays_on_person_while_another_passes_in_front():
    images = [
        draw_people(Person(240, turn=min(max(index - 12, 0) / 10, 1)), Person(-140 + 7 * index, 104, BLUE, 0, 28))
        for index in range(85)
    ]
    results = track_frames(images)
    assert get_track_ids(results) == {1}
    assert results[-1].state == "following"
    assert results[-1].fixation == pytest.approx((240, 100), abs=20)


@pytest.mark.parametrize(("first_side_px", "last_side_px"), [(40, 80), (80, 40)])
def test_follow_tracks_object_through_change_of_size(first_side_px, last_side_px):
    tracker = Tracker()
    tracker.follow((100 - first_side_px / 2, 130 - first_side_px / 2, first_side_px, first_side_px))
    sides_px = np.geomspace(first_side_px, last_side_px, 45)
    results = track_frames((draw_object((100 + 5 * index, 130), side) for index, side in enumerate(sides_px)), tracker)
    assert {(result.state, result.attended, result.track.source) for result in results} == {
        ("following", None, "appearance")
    }
    assert results[-1].fixation == pytest.approx((320, 130), abs=5)
    assert results[-1].track.box[2:] == pytest.approx([last_side_px] * 2, rel=0.2)


def test_follow_finds_object_again_after_occlusion():
    tracker, images = Tracker(), [draw_object((40 + 4 * index, 130), 40) for index in range(85)]
    for image in images:
        image[:, 150:290] = make_room()[:, 150:290]
    tracker.follow((20, 110, 40, 40))
    results = track_frames(images, tracker)
    assert results[52].state == "lost"
    assert get_track_ids(results) == {1}
    assert results[-1].fixation == pytest.approx((376, 130), abs=6)


def test_attend_releases_followed_object():
    tracker, image = Tracker(), draw_people(Person(350), room=draw_object((100, 130), 40))
    tracker.follow((80, 110, 40, 40))
    result = track_frames([image] * 2, tracker)[-1]
    assert (result.fixation, len(result.targets)) == (pytest.approx((100, 130), abs=1), 1)
    tracker.attend((350, 100))
    assert track_frames([image], tracker, 2)[0].fixation == pytest.approx((350, 100), abs=2)


@pytest.mark.parametrize("box", [(1, 2, 3), (0, 0, 0, 20), (0, 0, math.nan, 20), None, "1234"])
def test_follow_rejects_invalid_box(box):
    with pytest.raises(InputError, match="x, y, width, height"):
        Tracker().follow(box)


def test_update_rejects_box_outside_frame_once():
    tracker, image = Tracker(), draw_people(Person(200))
    tracker.follow((900, 10, 40, 40))
    with pytest.raises(InputError, match="outside the 480×270 frame"):
        tracker.update(image, 0.0)
    assert tracker.update(image, 0.1).attended.id == 1
