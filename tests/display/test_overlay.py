"""Tests of the rendered overlay's pixels, and of the history that it is drawn from."""

import math

import numpy as np
import pytest
from msgspec.structs import replace

from activevision.display import theme
from activevision.display.glyphs import wrap_text
from activevision.display.overlay import OverlayRenderer
from activevision.display.render_state import MAX_TRAIL_SEGMENTS, RenderStateBuilder
from activevision.display.settings import DisplaySettings
from activevision.display.status_text import build_legend, format_face_pose
from activevision.interfaces import GazeReport
from activevision.simulation.scene import SimRig
from activevision.values import Eye, Glimpse, Health, Pose, Target
from tests.display.render_states import (
    BLACK_IMAGE,
    EMPTY_SCORE_MAP,
    FACE_POINTS,
    make_face_target,
    make_following_step,
    make_render_state,
    make_step,
)
from tests.face_images import make_face_image


def render_overlay(state, mirror=False, scene=None):
    """Return the overlay image of `state`, at its default size."""
    renderer = OverlayRenderer(DisplaySettings(), scene)
    return renderer.render_frame(state, renderer.compute_default_size(state), mirror=mirror).image


def match_colour(pixels, colour):
    """Return the mask of the pixels that are within 12 levels of `colour` in every channel."""
    return np.abs(pixels.astype(int) - colour).max(axis=-1) < 12


def test_overlay_leaves_attended_eyes_uncovered_unless_score_map_is_enabled():
    state = make_render_state(BLACK_IMAGE, [make_face_target(FACE_POINTS)])
    eye_region = np.s_[188:197, 145:175]  # within the ring, above its centre dot
    grid_region = np.s_[185:215, 190:230]
    assert not render_overlay(state)[eye_region].any() and not render_overlay(state)[grid_region].any()
    assert OverlayRenderer(DisplaySettings(score_map=True)).render_frame(state, (640, 480)).image[grid_region].any()


def test_overlay_colours_grid_points_by_score():
    score_map = Glimpse(np.array([[400, 200], [500, 200]], np.float32), np.array([1, 0], np.float32))
    image = render_overlay(make_render_state(BLACK_IMAGE, [], glimpse=lambda: score_map))
    assert match_colour(image[200, 400], theme.SCORE_COLOUR_MAP[255])
    assert match_colour(image[200, 500], 0.7 * theme.SCORE_COLOUR_MAP[0] + 19)  # translucent, over its outline


@pytest.mark.parametrize("mirror", [False, True])
def test_overlay_marks_closed_and_low_confidence_on_correct_eye(mirror):
    target = make_face_target(FACE_POINTS, right_eye=Eye(0.3, 0.1), left_eye=Eye(0.05, 0.9))
    state = make_render_state(BLACK_IMAGE, [target], glimpse=lambda: EMPTY_SCORE_MAP)
    image = render_overlay(state, mirror)[:, :: -1 if mirror else 1]
    right_eye, left_eye = image[175:225, 130:190], image[175:225, 230:290]
    assert match_colour(right_eye, theme.AMBER).any() and not match_colour(right_eye, theme.GREEN).any()
    assert match_colour(left_eye[25, 10:50], theme.GREEN).all() and not match_colour(left_eye, theme.AMBER).any()
    assert not right_eye[25, 35:48].any()  # no closed-eye bar
    assert not BLACK_IMAGE.any() and state.event.result.attended.points == FACE_POINTS  # the inputs are unmodified


@pytest.mark.parametrize("mirror", [False, True])
def test_overlay_draws_track_solid_when_measured_and_dashed_when_predicted(mirror):
    measured, predicted = (
        render_overlay(RenderStateBuilder().add_frame(*make_following_step((100, 120, 90, 140), confidence)), mirror)
        for confidence in (0.9, 0.2)
    )
    left_edge = np.s_[120:260, 539 if mirror else 100]
    assert match_colour(measured[left_edge], theme.CYAN).all()
    assert 0.4 < match_colour(predicted[left_edge], theme.AMBER).mean() < 0.8
    assert not match_colour(predicted[left_edge], theme.CYAN).any()


def test_close_up_contains_track_box_without_lag():
    builder = RenderStateBuilder()
    for frame_index in range(5):
        step = make_following_step((100 + 20 * frame_index, 120, 90, 150), 0.9, frame_index=frame_index)
        crop = builder.add_frame(*step).crop
    assert crop.centre == pytest.approx((225, 195)) and 200 <= crop.width_px < 240


def test_overlay_fades_saccade_with_age():
    builder, target, intensities = RenderStateBuilder(), make_face_target(FACE_POINTS), []
    for frame_index in range(45):
        path = ((600.0, 200.0), target.aim) if frame_index == 0 else ()
        state = builder.add_frame(*make_step(BLACK_IMAGE, [target], frame_index=frame_index, path=path))
        if frame_index % 14 == 0:
            intensities.append(int(render_overlay(state)[200, 350, 0]))
    assert intensities[0] > intensities[1] > intensities[2] > intensities[3] == 0


def test_close_up_cancels_translation_scale_and_roll():
    builder, insets = RenderStateBuilder(), []
    for frame_index, aim, scale_px, roll_deg in [(0, (200, 200), 60, 0), (100, (300, 150), 80, 25)]:
        image, points = make_face_image(aim, scale_px, roll_deg)
        state = builder.add_frame(*make_step(image, [make_face_target(points)], frame_index=frame_index))
        insets.append(render_overlay(state)[350:430, 510:595].astype(int))
    assert insets[0].std() > 25
    assert np.abs(insets[0] - insets[1]).mean() < 5


def test_close_up_changes_corner_when_it_would_cover_target():
    image, points = make_face_image((560, 380))
    annotated = render_overlay(make_render_state(image, [make_face_target(points)]))
    assert np.array_equal(annotated[330, 472:500], image[330, 472:500])
    assert not np.array_equal(annotated[400, 10:160], image[400, 10:160])


def test_scene_panel_shows_overview_and_error_plot_with_gap():
    rig, builder = SimRig(), RenderStateBuilder()
    camera_image = rig.read().image
    for index in range(60):
        gaze = GazeReport("pursuit", Pose(0, 0), error_deg=None if 20 <= index < 40 else 5.0)
        state = builder.add_frame(*make_step(camera_image, [], frame_index=5 * index, gaze=gaze))
    image = render_overlay(state, scene=rig)
    assert np.array_equal(image[40:190, 660:1000], rig.render_overview(state.frame.time_s, 368)[32:182, 12:352])
    column_has_line = (image[230:440, 690:1000, 0] > 150).any(axis=0)
    assert column_has_line[:80].all() and not column_has_line[110:190].any() and column_has_line[230:].all()


@pytest.mark.parametrize("size", [(1, 1), (160, 120), (333, 777), (2000, 3), (3840, 2160)])
def test_overlay_renders_with_extreme_sizes_and_coordinates(size):
    offscreen_face = make_face_target({name: (x * 1e4, -y) for name, (x, y) in FACE_POINTS.items()}, target_id=2)
    targets = [Target(1, 0.5, {"mark": (0.0, 0.0)}, (0.0, 0.0)), offscreen_face]
    score_map = Glimpse(np.array([[0, 0], [1e9, 5]], np.float32), np.array([math.nan, 7], np.float32))
    source, message = np.zeros(size[::-1], np.uint8), "語\n" + "long " * 500
    image = render_overlay(make_render_state(source, targets, glimpse=lambda: score_map, message=message))
    assert max(image.shape) >= 480 and image.shape[0] >= size[1] and image.shape[1] >= size[0]
    assert match_colour(image[: len(image) // 4], theme.GREEN).any()


def test_overlay_reuses_score_map_until_expiry_or_grid_change():
    renderer, builder, computed_indices = OverlayRenderer(DisplaySettings(score_map=True)), RenderStateBuilder(), []
    for frame_index in range(31):
        step = make_step(
            BLACK_IMAGE,
            [make_face_target(FACE_POINTS)],
            frame_index=frame_index,
            grid="log-polar" if frame_index < 30 else "log-cartesian",
            glimpse=lambda index=frame_index: computed_indices.append(index) or EMPTY_SCORE_MAP,
        )
        renderer.render_frame(builder.add_frame(*step), (640, 480))
    assert 4 <= len(computed_indices) <= 7 and computed_indices[-1] == 30


def test_render_state_history_is_bounded_and_resets_after_seek():
    builder = RenderStateBuilder()
    frame, event, status = make_step(BLACK_IMAGE, [], path=((0, 0), (50, 50), (90, 0)))
    for frame_index in range(3000):
        state = builder.add_frame(frame, replace(event, time_s=frame_index / 1000), status)
    assert len(state.trail) == MAX_TRAIL_SEGMENTS and len(state.plot_samples) < 200
    state = builder.add_frame(frame, replace(event, time_s=1.0), status)
    assert (len(state.trail), len(state.plot_samples)) == (2, 1)


def test_status_bar_shows_device_fault_and_message():
    healthy = render_overlay(make_render_state(BLACK_IMAGE, []))[:80]
    faulty_state = make_render_state(BLACK_IMAGE, [], head_health=Health("reconnecting"), message="Check the cable.")
    faulty = render_overlay(faulty_state)[:80]
    assert not match_colour(healthy, theme.RED).any() and match_colour(faulty, theme.RED).any()
    assert healthy[45:55, 10:14].max() == 0 and faulty[45:55, 10:14, 2].min() > 200


@pytest.mark.parametrize(
    ("measures_eyes", "point_names", "expected_labels"),
    [
        (True, tuple(FACE_POINTS), ["eye score", "saccade", "eye", "closed", "uncertain", "nose"]),
        (False, ("right_eye", "left_eye"), ["eye score", "saccade", "eye"]),
        (False, ("cap",), ["score", "saccade", "cap"]),
        (False, ("cap", "base"), ["score", "saccade", "point"]),
    ],
)
def test_legend_lists_only_symbols_that_model_produces(measures_eyes, point_names, expected_labels):
    status = make_step(BLACK_IMAGE, measures_eyes=measures_eyes, point_names=point_names).status
    assert list(build_legend(status).values()) == expected_labels


def test_status_bar_shows_pose_of_attended_face_only_when_measured():
    target = make_face_target(FACE_POINTS)
    without_pose = make_render_state(BLACK_IMAGE, [target])
    with_pose = make_render_state(BLACK_IMAGE, [replace(target, yaw_deg=34.6, pitch_deg=-0.2)])
    assert format_face_pose(with_pose.event) == "yaw +35°  pitch +0°"
    pose_badge = np.s_[8:32, 400:560]
    assert match_colour(render_overlay(with_pose)[pose_badge], theme.TEXT).any()
    assert not render_overlay(without_pose)[pose_badge].any()


@pytest.mark.parametrize("mirror", [False, True])
def test_overlay_outlines_face_direction_on_light_background(mirror):
    target = replace(make_face_target(FACE_POINTS), yaw_deg=90.0, pitch_deg=0.0)
    image = render_overlay(make_render_state(np.full_like(BLACK_IMAGE, 220), [target]), mirror)
    cross_section = image[255:266, 339 if mirror else 300]  # 90 px from the nose
    assert match_colour(cross_section[5], theme.GREEN)
    assert cross_section[:5, 1].min() < 170 and cross_section[6:, 1].min() < 170


def test_wrap_text_does_not_break_at_no_break_space():
    key_hint = "(←\N{NO-BREAK SPACE}Esc)"
    assert wrap_text(f"first\nsecond {key_hint}", 12, 1) == ["first", "second", key_hint]
