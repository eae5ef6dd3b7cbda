"""Which tiles are scanned for new faces in each frame: first where the image has changed, and the rest slowly.

A budget that accrues with frame time bounds the work, so that no frame is much slower than the others.
"""

import math
from collections.abc import Sequence

import numpy as np

from activevision.methods.retina.detection import Detection, stack_fixations
from activevision.methods.retina.lattices import MIN_ROLLED_SCALE_PX, MIN_SCALE_PX, Tile, make_tiles
from activevision.methods.retina.periphery import PITCH
from activevision.methods.retina.tile_changes import SCHEDULE_DTYPE, update_schedule
from activevision.methods.scheduler import NOMINAL_FRAME_PERIOD_S
from activevision.values import Image

_MAX_TILE_SIDE = 13  # in points
_TILE_BORDER, _SCAN_OVERHEAD = 3, 100  # in points: what a scan costs beyond each side of a tile, and in Python
_MAX_CELLS_A_SIDE = 64  # of the thumbnail that frames are compared in
_CHECK_PERIOD_S = 0.12  # between comparisons
_FINE_SCALE_FRACTION = 1 / 80  # of the longer side: a tile under this scale, or MIN_ROLLED_SCALE_PX, is fine
_MIN_CHANGED_AREA = 1.2  # of a tile, in square scales, to make one scan pending: about a fifth of a face
# Between the scans of a changed tile. The second is for the fine tiles, where most points are.
_CHANGED_PERIOD_S, _FINE_CHANGED_PERIOD_S = 0.1, 1.5
# Between the scans of an unchanged tile: the first at MIN_SCALE_PX, falling with the lattice's density to the second.
_MAX_UNCHANGED_PERIOD_S, _MIN_UNCHANGED_PERIOD_S = 48.0, 5.0
_WHOLE_TILE_RUN_PERIOD = 13  # the other scans after a change cover only the part that changed
# A part that is cheap enough to be scanned again soon has its lattice rotated in every second run.
_MAX_ROTATED_COST_FRACTION, _QUARTER_TURNS = 0.8, (0, 2, 0, 1, 0, 2, 0, 3)
# The budget covers all but the fine tiles in this time even if all change, as when the camera turns.
_SWEEP_DURATION_S, _MIN_POINTS_PER_S = 0.4, 5000
# The budget and the changed tiles run this much faster while a tracked face is missing, and at first if none is found.
_URGENT_SPEEDUP, _INITIAL_SEARCH_S = 5.0, 1.0
_MAX_ACCRUAL_S = 2.0
_GOLDEN_RATIO = 1.618034


class TileSweep:
    """Schedules the tiles of one frame size. `image` is the frame that was last searched in full."""

    def __init__(self, image: Image, time_s: float, head_count: int) -> None:
        self.shape = image.shape
        height, width = image.shape[:2]
        self._tiles = make_tiles((width, height), head_count, _MAX_TILE_SIDE)
        self._run_counts = [0] * len(self._tiles)
        self._max_fine_scale = max(MIN_ROLLED_SCALE_PX, _FINE_SCALE_FRACTION * max(width, height))
        sweep_cost = sum(_estimate_cost(tile) for tile in self._tiles if tile.scale >= self._max_fine_scale)
        self._points_per_s = max(sweep_cost / _SWEEP_DURATION_S, _MIN_POINTS_PER_S)
        level = math.ceil(math.log2(max(width, height, _MAX_CELLS_A_SIDE) / _MAX_CELLS_A_SIDE))
        self._level = min(level, (min(width, height) // 2).bit_length() - 1)
        self._reference = np.zeros((height >> self._level, width >> self._level, 2), np.int16)
        self._schedule = np.zeros(len(self._tiles), SCHEDULE_DTYPE)
        for index in range(len(self._tiles)):
            self._initialise_schedule(index)
        self._previous_time_s = time_s
        self._elapsed_s = self._next_check_s = self._budget = 0.0
        self._due_indices: list[int] = []  # the most urgent last
        update_schedule(image, self._level, self._reference, stack_fixations([]), self._schedule[:0], 0.0, 1.0)

    def take_due_tiles(
        self, image: Image, time_s: float, faces: Sequence[Detection], is_face_missing: bool
    ) -> list[Tile]:
        """Return the tiles to scan in this frame, and record them as scanned. `faces` are those tracked."""
        step_s = time_s - self._previous_time_s
        step_s = step_s if step_s > 0 else NOMINAL_FRAME_PERIOD_S  # a stopped or rewound clock must not stop the search
        is_urgent = is_face_missing or (not faces and self._elapsed_s < _INITIAL_SEARCH_S)
        speedup = _URGENT_SPEEDUP if is_urgent else 1.0
        self._previous_time_s, self._elapsed_s = time_s, self._elapsed_s + step_s
        self._budget = min(self._budget, 0.0) + speedup * self._points_per_s * min(step_s, _MAX_ACCRUAL_S)
        if is_urgent or self._elapsed_s >= self._next_check_s:
            self._compare_frame(image, faces, speedup)
        tiles = []
        while self._due_indices and self._budget > 0:
            tiles.append(tile := self._take_tile(self._due_indices.pop()))
            self._budget -= _estimate_cost(tile)
        return tiles

    def _compare_frame(self, image: Image, faces: Sequence[Detection], speedup: float) -> None:
        self._next_check_s, self._due_indices = self._elapsed_s + _CHECK_PERIOD_S, []
        fixations = stack_fixations(faces)
        if update_schedule(image, self._level, self._reference, fixations, self._schedule, self._elapsed_s, speedup):
            urgencies = self._schedule["urgency"].tolist()
            due_indices = (index for index, urgency in enumerate(urgencies) if urgency >= 1)
            self._due_indices = sorted(due_indices, key=urgencies.__getitem__)

    def _take_tile(self, index: int) -> Tile:
        """Record a scan of a tile, and return the part of it to scan."""
        tile, schedule = self._tiles[index], self._schedule[index]
        run_count = self._run_counts[index] = self._run_counts[index] + 1
        pending_scans = float(schedule["pending_scans"])
        if pending_scans >= 1 and not tile.roll_rad and run_count % _WHOLE_TILE_RUN_PERIOD:
            sides = "changed_left", "changed_top", "changed_right", "changed_bottom"
            part = tile.crop(*[int(schedule[side]) << self._level for side in sides])
            is_cheap = _estimate_cost(part) < _MAX_ROTATED_COST_FRACTION * _estimate_cost(tile)
            quarter_turns = _QUARTER_TURNS[run_count % len(_QUARTER_TURNS)]
            tile = part.rotate(quarter_turns) if quarter_turns and is_cheap and tile.head_count > 1 else part
        schedule["scan_time_s"] = self._elapsed_s
        schedule["pending_scans"] = pending_scans - 1 if pending_scans >= 2 else 0
        return tile.shift_for_run(run_count)

    def _initialise_schedule(self, index: int) -> None:
        tile, schedule, (rows, columns, _) = self._tiles[index], self._schedule[index], self._reference.shape
        for start, end, centre, count, cell_count in (
            ("left", "right", tile.x, tile.columns, columns),
            ("top", "bottom", tile.y, tile.rows, rows),
        ):
            radius_px = tile.get_radius_px() if tile.roll_rad else count * PITCH * tile.scale / 2
            schedule[start] = max(int(centre - radius_px) >> self._level, 0)
            schedule[end] = min((int(centre + radius_px) >> self._level) + 1, cell_count)
        period_s = max(_MAX_UNCHANGED_PERIOD_S * (MIN_SCALE_PX / tile.scale) ** 2, _MIN_UNCHANGED_PERIOD_S)
        schedule["unchanged_period_s"] = period_s
        schedule["scan_time_s"] = -period_s * (index * _GOLDEN_RATIO % 1)  # spreads the first scans over the period
        schedule["changed_period_s"] = (
            _FINE_CHANGED_PERIOD_S if tile.scale < self._max_fine_scale else _CHANGED_PERIOD_S
        )
        schedule["cell_weight"] = min((2**self._level / tile.scale) ** 2 / _MIN_CHANGED_AREA, 1.0)


def _estimate_cost(tile: Tile) -> int:
    """The time that a scan takes, in that of one lattice point."""
    return (tile.rows + _TILE_BORDER) * (tile.columns + _TILE_BORDER) + _SCAN_OVERHEAD
