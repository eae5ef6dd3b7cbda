"""Evidence that a region shows background: it had the same content earlier, when the target was elsewhere."""

import math
from collections import deque
from typing import NamedTuple

import cv2

from activevision.tracking.window import Region, WindowSampler
from activevision.values import Image

_SNAPSHOT_PERIOD_S = 1.5
_SNAPSHOT_COUNT = 6
_SNAPSHOT_SIDE_PX = 160
_MIN_SEPARATION = 1.0  # in box sides, between a region and the target's position in the snapshot
_MIN_CROP_SIDE_PX = 4
_MAX_RELATIVE_DIFFERENCE = 0.4  # RMS difference over the crop's standard deviation: a correlation of 0.92
_NOISE_LEVELS = 2.0  # grey levels of sensor noise, added to that limit


class _Snapshot(NamedTuple):
    """A reduced copy of one frame, and the accumulated camera shift at its time, in source pixels."""

    sequence_number: int
    image: Image  # grey and reduced
    camera_offset: complex


class BackgroundHistory:
    """Reduced grey copies of recent frames, and the image translation that camera motion has caused since each."""

    def __init__(self) -> None:
        self.camera_offset = 0j  # the sum of all shifts, in source pixels
        self.snapshots: deque[_Snapshot] = deque(maxlen=_SNAPSHOT_COUNT)
        self.snapshot_count = 0
        self._next_snapshot_s = -math.inf

    def add_frame(self, sampler: WindowSampler, time_s: float, shift: complex) -> None:
        """Accumulate `shift`, and keep a snapshot if one is due."""
        self.camera_offset += shift
        if time_s >= self._next_snapshot_s:
            self._next_snapshot_s = time_s + _SNAPSHOT_PERIOD_S
            image = sampler.sample_luma(_compute_snapshot_size(sampler.frame_size))
            self.snapshots.append(_Snapshot(self.snapshot_count, image, self.camera_offset))
            self.snapshot_count += 1


class RegionHistory:
    """One target's position at each snapshot. Earlier snapshots get its first position."""

    def __init__(self, region: Region, background: BackgroundHistory) -> None:
        self._initial_position = region.centre - background.camera_offset
        self._positions: dict[int, complex] = {}  # by sequence number, with the camera offset removed

    def record_position(self, region: Region, background: BackgroundHistory) -> None:
        """Store `region` as the position at the latest snapshot, unless that has one."""
        sequence_number = background.snapshot_count - 1
        if sequence_number not in self._positions:
            self._positions[sequence_number] = region.centre - background.camera_offset
            self._positions.pop(sequence_number - _SNAPSHOT_COUNT, None)

    def is_background(self, region: Region, sampler: WindowSampler, background: BackgroundHistory) -> bool:
        """Whether `region` of the current frame matches a snapshot in which the target was elsewhere."""
        scene_region = region.move_to(region.centre - background.camera_offset)
        snapshots = []
        for snapshot in background.snapshots:
            position = self._positions.get(snapshot.sequence_number, self._initial_position)
            if scene_region.compute_distance(position) > _MIN_SEPARATION:
                snapshots.append(snapshot)
        if not snapshots:
            return False
        size = _compute_snapshot_size(sampler.frame_size)
        ratio = size[0] / sampler.frame_size[0]
        crop = _compute_crop(region, ratio, size)
        if min(crop[2:]) < _MIN_CROP_SIDE_PX:
            return False
        current = sampler.sample_luma(size, crop)
        max_difference = _MAX_RELATIVE_DIFFERENCE * cv2.meanStdDev(current)[1].item() + _NOISE_LEVELS
        for snapshot in snapshots:
            earlier_region = region.move_to(scene_region.centre + snapshot.camera_offset)
            left, top, width, height = _compute_crop(earlier_region, ratio, size)
            if (height, width) == current.shape:
                earlier = snapshot.image[top : top + height, left : left + width]
                if cv2.norm(earlier, current) / current.size**0.5 < max_difference:
                    return True
        return False


def _compute_snapshot_size(frame_size: tuple[int, int]) -> tuple[int, int]:
    ratio = min(_SNAPSHOT_SIDE_PX / max(frame_size), 1.0)
    return max(round(frame_size[0] * ratio), 1), max(round(frame_size[1] * ratio), 1)


def _compute_crop(region: Region, ratio: float, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """Return the box of `region` times `ratio`, rounded and clipped to `size`. Outside it, a side is not positive."""
    left, top, width, height = [round(value * ratio) for value in region.to_box()]
    right, bottom = min(left + width, size[0]), min(top + height, size[1])
    left, top = max(left, 0), max(top, 0)
    return left, top, right - left, bottom - top
