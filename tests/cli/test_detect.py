"""The `detect` command."""

import csv
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.cli.commands import parse_json_lines
from tests.pipeline.fakes import compute_aim_point, make_scene_image, save_image


def test_detect_preserves_argument_order(activevision):
    frame_indices = np.random.default_rng(0).permutation(40) * 2
    result = activevision(
        "detect", *(save_image(Path(f"{index}.jpg"), make_scene_image(index)) for index in frame_indices)
    )
    assert result.status == 0
    for index, line in zip(frame_indices, parse_json_lines(result.out), strict=True):
        assert line["image"] == f"{index}.jpg"
        assert line["targets"][0]["points"]["right_eye"][0] == pytest.approx(compute_aim_point(index)[0] - 20, abs=3)


def test_detect_reports_unreadable_image_and_continues(activevision):
    Path("empty.jpg").touch()
    Path("text.png").write_text("no image")
    Path("directory").mkdir()
    result = activevision(
        "detect", "absent.jpg", "empty.jpg", save_image(Path("good.png"), make_scene_image()), "text.png", "directory"
    )
    assert result.status == 1
    causes = ["No such file", "is empty", "", "not an image", "directory"]
    for line, cause in zip(parse_json_lines(result.out), causes, strict=True):
        assert cause in line["error"] if cause else len(line["targets"]) == 1


def test_detect_finds_no_targets_in_blank_and_tiny_images(activevision):
    images = [np.zeros((480, 640), np.uint8), np.full((480, 640, 3), 255, np.uint8), np.zeros((1, 1), np.uint8)]
    result = activevision("detect", *(save_image(Path(f"{index}.png"), image) for index, image in enumerate(images)))
    assert (result.status, [line["targets"] for line in parse_json_lines(result.out)]) == (0, [[], [], []])


def test_detect_writes_directory_as_csv(activevision):
    Path("été 写真").mkdir()
    for index in (10, 2):
        save_image(Path("été 写真", f"{index}.jpg"), make_scene_image(index))
    assert activevision("detect", "été 写真", "--events", "eyes.csv").out == ""
    rows = list(csv.DictReader(Path("eyes.csv").read_text(encoding="utf-8").splitlines()))
    assert [(Path(row["image"]).name, row["id"]) for row in rows] == [("2.jpg", "1"), ("10.jpg", "1")]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such a name")
def test_detect_escapes_file_name_that_is_not_utf8(activevision):
    (line,) = parse_json_lines(
        activevision("detect", save_image(Path(os.fsdecode(b"caf\xe9.png")), make_scene_image())).out
    )
    assert len(line["targets"]) == 1


def test_detect_names_invalid_model_file(activevision):
    image = save_image(Path("face.png"), make_scene_image())
    result = activevision("detect", image, "--model", image)
    assert (result.status, result.out) == (1, "")
    assert "face.png is not an activevision model" in result.err


def test_detect_suggests_replay_for_video(activevision, clip):
    result = activevision("detect", clip, "missing.mp4")
    assert result.status == 1
    assert "clip.mp4 is not an image. For a video, use `activevision replay`." in result.err
    assert "missing.mp4: No such file" in result.err
