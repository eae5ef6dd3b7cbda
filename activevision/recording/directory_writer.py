"""Blocking output of the files in a recording directory."""

import shutil
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from activevision.errors import OutputError
from activevision.files import open_atomic
from activevision.interfaces import Event
from activevision.outputs.event_schema import build_event_record
from activevision.outputs.formats import JsonLinesFormat
from activevision.recording.format import (
    EVENTS,
    HEADER,
    MODEL,
    STEPS,
    SUMMARY,
    Header,
    StepRecord,
    Summary,
    get_video_name,
)
from activevision.recording.video_writer import VideoWriter, get_pixel_format
from activevision.sources.urls import redact_url
from activevision.values import SQUARE_PIXEL, Frame


class DirectoryWriter:
    """Writes one recording into a new or empty directory. Methods raise OSError or OutputError when a write fails."""

    def __init__(self, directory: Path, header: Header, crf: int, model_path: Path | None) -> None:
        """Claim `directory`, copy the model into it, and write `header` with the credentials removed from its URLs."""
        self.frame_count = 0
        self._directory = directory
        self._lossless, self._crf = header.lossless, crf
        self._event_format = JsonLinesFormat()
        self._video: VideoWriter | None = None
        self._video_parameters: tuple[object, ...] = ()
        self._video_count = 0
        self._created_directory = not directory.exists()
        self._claim_directory()
        with ExitStack() as stack:
            stack.callback(self._delete_files)  # only if construction fails
            if model_path is not None:
                with open_atomic(directory / MODEL) as destination, model_path.open("rb") as source:
                    shutil.copyfileobj(source, destination)
            self._write_json(HEADER, replace(header, config=_redact_config(header.config)))
            self._steps_file = stack.enter_context((directory / STEPS).open("ab"))
            self._events_file = stack.enter_context((directory / EVENTS).open("ab"))
            stack.pop_all()

    def write_step(self, frame: Frame | None, size: tuple[int, int] | None, event: Event) -> None:
        """Append one step. If its image was dropped, `frame` is None and `size` is the image's width and height."""
        if frame is not None:
            self._encode_frame(frame)
        step = StepRecord(
            frame=event.frame,
            time_s=event.time_s,
            inputs=event.inputs,
            size=size,
            video=None if frame is None else self._video_count,
            unix_time_s=event.unix_time_s,
            mode=event.gaze.mode if event.gaze else "",
            command=event.gaze.command if event.gaze else None,
            pixel_size=SQUARE_PIXEL if frame is None else frame.pixel_size,
            zoom_command=event.gaze.zoom_command if event.gaze else None,
        )
        self._steps_file.write(msgspec.json.encode(step) + b"\n")
        self._steps_file.flush()
        self._events_file.write(self._event_format.encode(build_event_record(event)))
        self._events_file.flush()

    def close(self, summary: Summary | None) -> None:
        """Close the files and write `summary`, which is None after a failure.

        A recording without frames is deleted, so that the next run can use the directory.
        """
        with self._steps_file, self._events_file:
            self._close_video()
        if summary and not summary.frames:
            self._delete_files()
        elif summary:
            self._write_json(SUMMARY, summary)

    def _claim_directory(self) -> None:
        message = f"{self._directory} already exists, and a recording never overwrites files. Name a new directory."
        try:
            self._directory.mkdir(parents=True, exist_ok=True)
            if any(self._directory.iterdir()):
                raise OutputError(message)
            (self._directory / STEPS).touch(exist_ok=False)  # atomic: one of two concurrent runs fails here
        except FileExistsError as error:
            raise OutputError(message) from error

    def _delete_files(self) -> None:
        with suppress(OSError):
            for name in (HEADER, MODEL, EVENTS, STEPS):
                (self._directory / name).unlink(missing_ok=True)
            if self._created_directory:
                self._directory.rmdir()

    def _write_json(self, name: str, value: Header | Summary) -> None:
        with open_atomic(self._directory / name) as file:
            file.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")

    def _encode_frame(self, frame: Frame) -> None:
        """Append `frame` to the current video. A change of size or pixel format starts the next video."""
        parameters = frame.pixel_size, frame.image.shape[:2], get_pixel_format(frame, self._lossless)
        if self._video is None or parameters != self._video_parameters:
            self._close_video()
            self._video_count += 1
            self._video_parameters = parameters
            path = self._directory / get_video_name(self._video_count)
            self._video = VideoWriter(path, crf=self._crf, lossless=self._lossless)
        self._video.write(frame)
        self.frame_count += 1

    def _close_video(self) -> None:
        video, self._video = self._video, None
        if video is not None:
            video.close()


def _redact_config(value: Any) -> Any:
    """Return a copy of JSON-like data without credentials in its URLs or surrogates in its strings."""
    if isinstance(value, Mapping):
        return {key: _redact_config(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_redact_config(item) for item in value]
    if isinstance(value, str):
        return redact_url(value).encode(errors="replace").decode()
    return value
