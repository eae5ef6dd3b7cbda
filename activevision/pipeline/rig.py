"""Construction of the rig, the source and head of a run: simulated, live, or replayed from a file."""

import math
from contextlib import ExitStack, closing
from functools import partial
from importlib import import_module
from importlib.resources import files
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from activevision.config.schema import Config, override_config
from activevision.errors import InputError
from activevision.interfaces import Link, Source
from activevision.methods.registry import load_method
from activevision.pipeline.device_wait import open_device
from activevision.pipeline.inputs import (
    CameraInputProvider,
    FileInputProvider,
    InputProvider,
    RealTimeInputProvider,
    RecordingInputProvider,
)
from activevision.recording.format import MODEL, is_recording
from activevision.sources.images import read_image
from activevision.sources.latest_frame import LatestFrameSource
from activevision.sources.open import open_file, open_live
from activevision.sources.seekable import Seekable
from activevision.tracking.tracker import Tracker
from activevision.values import HeadTraits
lazy from activevision.gaze.controller import compile_kernels
lazy from activevision.heads.head import Head
lazy from activevision.heads.link import ThreadedLink
lazy from activevision.heads.open import make_head
lazy from activevision.recording.reader import Recording, read_header
lazy from activevision.simulation.scene import DEMO_S, SimRig

# The configuration sections that determine events. A replay takes these from the recording, and no others.
_TRACKER_SECTIONS = ("method", "grid", "tracking")
_GAZE_SECTIONS = ("gaze", "calibration")
_RECORDED_SECTIONS = (*_TRACKER_SECTIONS, "head", *_GAZE_SECTIONS)


class Rig(Struct, frozen=True, eq=False):
    """The input side of a run, with the effective configuration."""

    config: Config
    source: Source
    input_provider: InputProvider
    link: Link | None = None
    traits: HeadTraits | None = None  # of `link`, or of the head in a recording
    scene: "SimRig | None" = None  # noqa: UP037 (unquoted, msgspec would load the lazy import)
    seekable_source: Seekable | None = None  # `source`, if it is a file
    real_time: bool = False  # frames arrive on the wall clock, and the user cannot pause them


def get_head_kind(config: Config) -> str:
    """Return the lower-case driver name in `head.spec`, such as "visca" for "VISCA:COM3"."""
    return config.head.spec.partition(":")[0].strip().lower()


def create_simulated_rig(config: Config, duration_s: float | None = None) -> Rig:
    """Return the demo scene with the `sim` head or, for `fovea`, a fixed camera. No port is opened."""
    head_kind = get_head_kind(config)
    has_head = head_kind != "fovea"
    scene = SimRig(moving=has_head, seconds=duration_s or DEMO_S)
    head_settings = replace(Config().head, spec="sim" if has_head else "fovea")
    user_calibration = config.calibration if head_kind == "sim" else None  # a real head's would not apply
    config = replace(config, head=head_settings, calibration=user_calibration or scene.calibration)
    link = scene.head if has_head else None
    return Rig(config, scene, CameraInputProvider(scene, link), link, link.traits if link else None, scene)


def open_camera_rig(config: Config, stack: ExitStack, source: Source | None = None) -> Rig:
    """Open the configured live source on `stack`, unless `source` is given. `attach_head` adds a real head."""
    if get_head_kind(config) == "sim":
        if source or config.source.spec:
            raise InputError("The `sim` head carries its own camera. Omit the source, or choose another head.")
        rig = create_simulated_rig(config, math.inf)
        return replace(rig, input_provider=RealTimeInputProvider(rig.input_provider), real_time=True)
    if get_head_kind(config) != "fovea":
        # Validates the spec, before the slower camera start.
        open_device(partial(make_head, config.head, config.source.spec), config.wait)
    warm_up(config)
    source = source or stack.enter_context(closing(open_device(partial(open_rig_source, config), config.wait)))
    seekable_source = source if isinstance(source, Seekable) else None
    return Rig(
        config, source, CameraInputProvider(source, None), seekable_source=seekable_source, real_time=source.live
    )


def open_rig_source(config: Config) -> LatestFrameSource:
    """Open the configured live source. With none, open the head's own stream if it has one, or the first camera."""
    spec = config.source.spec
    if not spec and get_head_kind(config) != "fovea":
        spec = make_head(config.head).find_stream_url()  # may contain a password, so it stays out of `config`
    return open_live(spec, config.source)


def attach_head(rig: Rig, stack: ExitStack, head: Head | Link | None = None) -> Rig:
    """Connect `head`, or else the configured one, on `stack`.

    Call it last: no kernel may compile, and no output may fail to open, while a head is powered.
    """
    if head is None and get_head_kind(rig.config) in ("fovea", "sim"):
        return rig
    head = head or make_head(rig.config.head, rig.config.source.spec)
    compile_kernels()
    if isinstance(head, Head):
        link: Link = stack.enter_context(open_device(partial(ThreadedLink, head, rig.config.head), rig.config.wait))
    else:
        link = head
    return replace(rig, input_provider=CameraInputProvider(rig.source, link), link=link, traits=link.traits)


def read_recorded_config(path: Path) -> Config | None:
    """Return the configuration stored in the recording at `path`, or None if `path` is not a recording."""
    if not is_recording(path):
        return None
    header = read_header(path)
    try:
        config = override_config(Config(), {name: header.config.get(name) for name in _RECORDED_SECTIONS})
    except InputError as error:
        raise InputError(
            f"The settings of the recording {path} cannot be used: {error}. "
            "Replay it with the version of activevision that created it, or replay its video alone."
        ) from error
    return replace(config, model=str(path / MODEL) if header.has_model else None)


def open_file_rig(path: Path, config: Config, stack: ExitStack) -> Rig:
    """Open a video, an image directory or a recording on `stack`. No port is opened."""
    recorded_config = read_recorded_config(path)
    if recorded_config is None:
        source = stack.enter_context(closing(open_file(path, config.source)))
        return Rig(config, source, FileInputProvider(source), seekable_source=source)

    def are_unchanged(*section_names: str) -> bool:
        return all(getattr(config, name) == getattr(recorded_config, name) for name in section_names)

    recording = stack.enter_context(closing(Recording(path, config.source.decoder_threads)))
    provider = RecordingInputProvider(
        recording,
        is_exact=recording.header.lossless and are_unchanged("model", *_TRACKER_SECTIONS),
        has_recorded_gaze_settings=are_unchanged(*_GAZE_SECTIONS),
    )
    return Rig(config, recording, provider, traits=recording.header.traits, seekable_source=recording)


def warm_up(config: Config) -> None:
    """Detect, track and lose a face, and follow a box, to load every tracking kernel before the first frame."""
    tracker = Tracker(load_method(config.method, config.grid, config.model))
    portrait = read_image(str(files("activevision.simulation") / "portrait.jpg"))[:240, 96:352]
    colour_image, grey_image, blank_image = portrait.copy(), portrait[:, :, 1], portrait * 0
    for frame_index, image in enumerate((colour_image, grey_image, blank_image)):
        result = tracker.update(image, frame_index / 30)
        tracker.method.glimpse(image, result.fixation, result.attended)
    import_module("activevision.tracking.point_filter")  # compiles on import; the method may have detected nothing
    tracker = Tracker(tracker.method)  # the change from the blank image would suspend appearance matching
    tracker.follow((96, 48, 64, 96))
    for frame_index in range(3, 5):  # the box is sampled in the first frame, and matched in the second
        tracker.update(colour_image, frame_index / 30)
