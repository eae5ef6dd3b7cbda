"""An output replaces only an earlier output of its kind, and has one writer at a time."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from activevision.errors import OutputError
from activevision.files import FRAMED_TAG, OVERLAY_TAG
from activevision.output_guard import kinds
from activevision.output_guard.reservation import reserve_outputs
from activevision.recording.video_writer import VideoWriter
from activevision.training.report import Table, format_markdown, write_json
from activevision.values import Frame
from tests.cli.commands import start_program
from tests.face_images import PORTRAIT
from tests.polling import wait_until

LABELS_CSV = "image,person,right_eye_x,right_eye_y,left_eye_x,left_eye_y\nportrait.jpg,a,204,101,246,103\n"


def snapshot_files():
    """Return the bytes of every file under the working directory, by path."""
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def user_files(activevision, clip):
    """Fill the working directory with files that activevision did not write."""
    for name in ("a.mp4", "b.mp4"):
        shutil.copy(clip, name)
    shutil.copy(PORTRAIT, "portrait.jpg")
    shutil.copy(PORTRAIT, "error-curve.png")
    Path("labels.csv").write_text(LABELS_CSV)
    Path("notes.csv").write_text(LABELS_CSV)
    Path("rig.yaml").write_text("grid: log-polar\n")
    np.savez("data.npz", metadata=np.arange(3))


@pytest.mark.parametrize(
    "command_line",
    [
        "replay --no-window --overlay a.mp4 b.mp4",
        "replay b.mp4 --no-window --events labels.csv",
        "replay a.mp4 b.mp4 --events rig.yaml",
        "demo --no-window --events rig.yaml",
        "live --head sim --no-window --duration 0.1 --overlay a.mp4",
        "detect portrait.jpg --events labels.csv",
        "evaluate labels.csv --output .",
        "train labels.csv --method template --output data.npz",
        "train labels.csv --method template --output notes.csv",
        "calibrate --head sim --no-window --output labels.csv",
        "head visca:absent-port --output labels.csv",
    ],
)
def test_output_is_refused_when_it_names_a_file_of_another_kind(activevision, user_files, command_line):
    original_files = snapshot_files()
    result = activevision(*command_line.split())
    assert (result.status, "pass --overwrite" in result.err) == (1, True)
    assert snapshot_files() == original_files


def test_overwrite_replaces_another_kind_but_never_an_input(activevision, user_files):
    assert activevision("detect", "portrait.jpg", "--events", "data.npz", "--overwrite").status == 0
    assert Path("data.npz").read_text().startswith('{"image":"portrait.jpg"')
    result = activevision("detect", "portrait.jpg", "--events", "portrait.jpg", "--overwrite")
    assert (result.status, "the input" in result.err) == (1, True)
    assert Path("portrait.jpg").read_bytes() == PORTRAIT.read_bytes()


@pytest.mark.parametrize(
    "command_line",
    [
        "replay a.mp4 --no-window --duration 0.1 --events out.csv --overlay out.mp4",
        "replay a.mp4 --no-window --duration 0.1 --events out.tsv --overlay out.mkv",
        "replay a.mp4 --no-window --duration 0.1 --events out.jsonl --overlay out.ts",
        "replay a.mp4 --no-window --duration 0.1 --overlay out.mov",
        "detect portrait.jpg --events out.csv",
        "detect portrait.jpg --events out.jsonl",
    ],
)
def test_output_replaces_an_earlier_output_of_its_kind(activevision, user_files, command_line):
    assert [activevision(*command_line.split()).status for _ in range(2)] == [0, 0]


def test_evaluate_replaces_only_the_results_of_the_same_run(activevision, user_files):
    assert [activevision("evaluate", "labels.csv", "--output", "out").status for _ in range(2)] == [0, 0]
    original_files = snapshot_files()
    assert activevision("evaluate", "labels.csv", "--output", "out", "--grid", "log-cartesian").status == 1
    assert snapshot_files() == original_files
    Path("labels.csv").write_text(LABELS_CSV.replace("204", "205"))
    assert activevision("evaluate", "labels.csv", "--output", "out").status == 1


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".ts"])
@pytest.mark.parametrize(("tag", "kind"), [(OVERLAY_TAG, kinds.OVERLAY_VIDEO), (FRAMED_TAG, kinds.FRAMED_VIDEO)])
def test_video_kind_accepts_only_its_own_tag(tmp_path, suffix, tag, kind):
    path = tmp_path / f"earlier{suffix}"
    writer = VideoWriter(path, tag=tag)
    writer.write(Frame(np.zeros((48, 64, 3), np.uint8), 0.0))
    writer.close()
    assert [item for item in (kinds.OVERLAY_VIDEO, kinds.FRAMED_VIDEO) if item.matches(path)] == [kind]
    untagged_recording = Path(__file__).parents[1] / "released/files/recording-own-model/video.mp4"
    assert not kind.matches(Path(shutil.copy(untagged_recording, tmp_path / "interview.mp4")))


def test_reservation_excludes_other_names_of_the_path_until_released(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    path, alias = tmp_path / "model.npz", tmp_path / "link" / "model.npz"
    with reserve_outputs([(path, kinds.MODEL)]), reserve_outputs([(tmp_path / "other.npz", kinds.MODEL)]):
        second_reservation = reserve_outputs([(alias, kinds.MODEL)], overwrite=True)
        with pytest.raises(OutputError, match="Another run"), second_reservation:
            pass
    with reserve_outputs([(alias, kinds.MODEL)]):
        assert [entry.name for entry in tmp_path.iterdir()] == ["link"]


def test_second_run_is_refused_until_the_first_is_killed(activevision, clip):
    events_path = Path("events.jsonl")
    second_run = ("replay", clip, "--no-window", "--events", events_path)
    with start_program("live", "--head", "sim", "--no-window", "--events", events_path):
        wait_until(lambda: events_path.exists() and events_path.stat().st_size, timeout_s=200)
        result = activevision(*second_run)
        assert (result.status, "Another run is writing" in result.err) == (1, True)
    assert list(Path().iterdir()) == [events_path]
    assert activevision(*second_run).status == 0


def test_output_url_is_not_answered_with_download_advice(activevision):
    result = activevision("demo", "--overlay", "udp://127.0.0.1:1")
    assert (result.status, "--serve" in result.err, "download" in result.err) == (2, True, False)


def test_inspect_replaces_only_its_own_figures(activevision, user_files, monkeypatch):
    blank_figures = {"retina-filters": Figure(), "retina-grids": Figure()}  # the real ones take seconds to draw
    monkeypatch.setattr("activevision.cli.commands.inspect.create_figures", lambda *arguments: blank_figures)
    arguments = ("inspect", "portrait.jpg", "--output", "figures")
    assert [activevision(*arguments).status for _ in range(2)] == [0, 0]
    shutil.copy(PORTRAIT, "figures/retina-grids.png")
    original_files = snapshot_files()
    assert activevision(*arguments).status == 1
    assert snapshot_files() == original_files


def test_table_kinds_accept_written_tables_but_not_other_documents(tmp_path):
    table, json_path, markdown_path = Table("Title", ["a", "b"], [["x", 1.0]]), tmp_path / "t.json", tmp_path / "t.md"
    write_json([table], json_path)
    markdown_path.write_text(format_markdown(table))
    assert kinds.TABLES_JSON.matches(json_path) and kinds.TABLES_MARKDOWN.matches(markdown_path)
    json_path.write_text('[{"title": "My notes"}]')
    markdown_path.write_text("## My notes\n\nText.\n")
    assert not kinds.TABLES_JSON.matches(json_path) and not kinds.TABLES_MARKDOWN.matches(markdown_path)
