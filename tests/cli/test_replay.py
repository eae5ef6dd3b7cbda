"""The `replay` command, on one source and on a batch."""

import csv
import os
import shutil
from pathlib import Path

import pytest

from activevision.cli.plan import expand_paths, get_short_names
from activevision.sources.video import VideoFile
from tests.cli.commands import parse_json_lines
from tests.pipeline.fakes import make_scene_image, save_image, write_face_clip
from tests.sources.video_fixtures import read_all


def read_csv_rows(path):
    """Return the rows of a CSV file as dictionaries."""
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def test_replay_reports_missing_display_and_shows_progress(activevision, clip):
    result = activevision("replay", clip, "--events", "-", "--overlay", "overlay.mp4")
    assert result.status == 0
    assert [line["frame"] for line in parse_json_lines(result.out)] == list(range(30))
    assert "no display" in result.err
    assert "30/30" in result.err
    assert len(read_all(VideoFile(Path("overlay.mp4")))) == 30


def test_image_directory_uses_configured_frame_rate(activevision):
    Path("frames").mkdir()
    for index in (1, 2, 10):
        save_image(Path("frames", f"{index}.png"), make_scene_image(index))
    Path("slow.yaml").write_text("source:\n  folder_frames_per_s: 2\n")
    events = parse_json_lines(
        activevision("replay", "frames", "--no-window", "--config", "slow.yaml", "--events", "-").out
    )
    assert [event["time"] for event in events] == [0, 0.5, 1]


def test_options_override_settings_of_recording(activevision, clip):
    headless_options = ("--no-window", "--events", "-")
    recorded_events = activevision(
        "replay", clip, *headless_options, "--grid", "log-cartesian", "--record", "recording", "--lossless"
    ).out
    assert activevision("replay", "recording", *headless_options).out == recorded_events
    log_polar_events = activevision("replay", "recording", *headless_options, "--grid", "log-polar").out
    assert log_polar_events == activevision("replay", clip, *headless_options).out != recorded_events


def test_replay_never_opens_head(activevision, clip):
    result = activevision("replay", clip, "--no-window", "--head", "visca:absent-port")
    assert result.status == 0
    assert "never moves a head" in result.err


@pytest.mark.parametrize(("content", "cause"), [(None, "No such file"), (b"", "empty"), (b"words" * 99, "damaged")])
def test_invalid_video_is_named_and_previous_output_preserved(activevision, content, cause):
    if content is not None:
        Path("bad.mp4").write_bytes(content)
    Path("events.csv").write_text("frame,time,state,fixation_x,")
    result = activevision("replay", "bad.mp4", "--events", "events.csv", "--record", "recording")
    assert (result.status, cause in result.err) == (1, True)
    assert Path("events.csv").read_text() == "frame,time,state,fixation_x,"
    assert not Path("recording").exists()


@pytest.mark.parametrize(
    "options",
    [
        ("--overlay", "clip.mp4"),
        ("--overlay", "link.mp4"),
        ("--events", "rig.yaml"),
        ("--events", "recording/steps.jsonl"),
        ("--events", "out.mp4", "--overlay", "./out.mp4"),
        ("--record", "recording"),
    ],
    ids=" ".join,
)
def test_output_never_replaces_input_recording_or_other_output(activevision, clip, options):
    shutil.copy(clip, "clip.mp4")
    os.link("clip.mp4", "link.mp4")
    Path("rig.yaml").write_text("grid: log-polar\n")
    Path("recording").mkdir()
    Path("recording/steps.jsonl").write_text("{}\n")
    original_files = {path: path.read_bytes() for path in Path().rglob("*.*")}
    result = activevision("replay", "clip.mp4", "--no-window", "--config", "rig.yaml", *options)
    assert (result.status, "overwrite" in result.err) == (1, True)
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == original_files


def test_batch_merges_events_and_continues_after_invalid_video(activevision):
    Path("videos").mkdir()
    for name, frames in (("a.mp4", 8), ("c.MOV", 3)):
        write_face_clip(Path("videos", name), frames)
    Path("videos/b.mp4").write_text("no video")
    Path("videos/notes.txt").write_text("Tuesday")
    result = activevision("replay", "videos", "--events", "all.csv")
    assert result.status == 1
    assert "b.mp4 is damaged" in result.err
    source_frames = [(Path(row["source"]).name, int(row["frame"])) for row in read_csv_rows("all.csv")]
    assert source_frames == [("a.mp4", index) for index in range(8)] + [("c.MOV", index) for index in range(3)]


def test_batch_writes_separate_outputs_with_name_placeholder(activevision, clip):
    for directory in ("monday", "tuesday"):
        Path(directory).mkdir()
        shutil.copy(clip, directory)
    result = activevision(
        "replay", "monday", "tuesday", "--events", "out/{name}.csv", "--overlay", "overlay/{name}.mp4"
    )
    assert result.status == 0
    activevision("replay", clip, "--no-window", "--events", "{name}.csv")
    assert read_csv_rows("out/monday_clip.csv") == read_csv_rows("out/tuesday_clip.csv") == read_csv_rows("clip.csv")
    assert len(list(Path("overlay").iterdir())) == 2


def test_batch_refuses_shared_overlay(activevision):
    result = activevision("replay", "a.mp4", "b.mp4", "--overlay", "overlay.mp4")
    assert (result.status, "{name}" in result.err) == (2, True)


def test_short_names_are_distinct():
    paths = [Path(name) for name in ("a/x.mp4", "a/y.mp4", "a/Y.mov", "a/z.mp4", "b/z.mp4")]
    assert get_short_names(paths) == ["x", "y.mp4", "Y.mov", "a_z", "b_z"]


def test_expand_paths_keeps_image_directory_with_one_video(tmp_path):
    for name in ("1.jpg", "2.jpg", "overlay.mp4", "notes.txt", "labels.csv"):
        (tmp_path / name).touch()
    assert expand_paths([tmp_path]) == [tmp_path]


@pytest.mark.parametrize(
    "arguments",
    [
        ("replay", "rtsp://me:hunter2@127.0.0.1:1/x"),
        ("detect", "http://me:hunter2@127.0.0.1:1/x.jpg"),
        ("demo", "--config", "http://me:hunter2@127.0.0.1:1/rig.yaml"),
        ("demo", "--events", "http://127.0.0.1:1/events?token=hunter2"),
        ("live", "me:hunter2@127.0.0.1:1/x"),
    ],
)
def test_misplaced_url_does_not_leak_password(activevision, arguments):
    result = activevision(*arguments)
    assert result.status != 0
    assert "Error" in result.err
    assert "hunter2" not in result.out + result.err


def test_events_replace_previous_file_in_directory_named_dev(activevision, clip):
    for _ in range(2):
        assert activevision("replay", clip, "--no-window", "--events", "out/dev/eyes.csv").status == 0
    assert Path("out/dev/eyes.csv").read_text().count("fixation_x") == 1


def test_events_refuse_workbook_suffix(activevision, clip):
    result = activevision("replay", clip, "--no-window", "--events", "eyes.xlsx")
    assert (result.status, ".csv" in result.err, Path("eyes.xlsx").exists()) == (1, True, False)


def test_expand_paths_sorts_videos_naturally(tmp_path):
    for name in ("p10.mov", "P3.mov", "p2.mov"):
        (tmp_path / name).touch()
    assert [path.name for path in expand_paths([tmp_path])] == ["p2.mov", "P3.mov", "p10.mov"]


def test_model_in_home_of_unknown_user_is_reported(activevision, clip):
    Path("rig.yaml").write_text("model: ~nobody-here/model.npz")
    assert "Cannot read the model" in activevision("replay", clip, "--config", "rig.yaml").err


def test_overwrite_never_replaces_image_of_input_directory(activevision):
    Path("frames").mkdir()
    image_path = save_image(Path("frames", "1.png"), make_scene_image())
    original_bytes = image_path.read_bytes()
    result = activevision("replay", "frames", "--no-window", "--events", image_path, "--overwrite")
    assert (result.status, "the input" in result.err) == (1, True)
    assert image_path.read_bytes() == original_bytes


def test_expand_paths_names_images_that_it_skips(tmp_path, caplog):
    for name in ("IMG_1.jpg", "IMG_1.mov"):
        (tmp_path / name).touch()
    assert expand_paths([tmp_path]) == [tmp_path / "IMG_1.mov"]
    assert "IMG_1.jpg" in caplog.text


@pytest.mark.parametrize("command", ["replay", "evaluate"])
def test_error_omits_password_when_head_is_given_as_path(activevision, command):
    result = activevision(command, "onvif:operator:s3cret@127.0.0.1:1")
    assert result.status == 1 and "onvif:operator@127.0.0.1:1" in result.err and "s3cret" not in result.err


@pytest.mark.parametrize("arguments", [(), ("--serve", "clip.mp4")])
def test_replay_reports_missing_path_and_names_serve_only_if_given(activevision, arguments):
    result = activevision("replay", *arguments)
    assert result.status == 2 and "Missing argument 'PATH...'" in result.err
    assert ("A path goes before --serve" in result.err) == bool(arguments)


def test_replay_summary_ends_with_detected_and_followed_shares(activevision, clip):
    assert "target detected in 100.0%, followed by appearance in 0.0%.\n" in activevision("replay", clip).err
