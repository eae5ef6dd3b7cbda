"""Frame differencing on a thumbnail, which decides how urgent the next scan of each tile is."""

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from activevision.values import Float64Array, Image
from activevision.vision.jit import eager_kernel, kernel, no_alloc_kernel
from activevision.vision.pyramid import IMAGE_TYPE, build_pyramid

# A cell has changed if its contrast with a neighbour has, which exposure and soft shadows hardly affect. The sum of
# these is above sensor noise: a number of grey levels, and a fraction of the contrast.
_MIN_CONTRAST_CHANGE, _MIN_RELATIVE_CHANGE = 13, 0.5
_DIM_GREY_LEVEL, _DIM_GREY_OFFSET = 80, 20  # under this mean level, the first falls in proportion to level + offset
_BODY_HALF_WIDTH, _HEAD_HALF_WIDTH, _HEAD_HALF_HEIGHT = 3.0, 1.7, 2.2  # in scales: a person's own motion is ignored
_MAX_PENDING_SCANS = 3.0

SCHEDULE_DTYPE = np.dtype(
    [
        *((name, np.int64) for name in ("left", "top", "right", "bottom")),  # the cells that the tile covers
        *((name, np.int64) for name in ("changed_left", "changed_top", "changed_right", "changed_bottom")),
        ("changed_period_s", float),  # between scans while one is pending
        ("unchanged_period_s", float),
        ("cell_weight", float),  # the pending scans that one changed cell adds
        ("pending_scans", float),  # at 0, the changed bounds have no meaning
        ("scan_time_s", float),
        ("urgency", float),  # the periods since the last scan
    ]
)


@no_alloc_kernel
def _is_on_tracked_person(x: float, y: float, faces: Float64Array) -> bool:
    for face in faces:
        dx, dy = abs(x - face[0]) / face[2], (y - face[1]) / face[2]
        if dy > -_HEAD_HALF_HEIGHT and dx < (_BODY_HALF_WIDTH if dy > _HEAD_HALF_HEIGHT else _HEAD_HALF_WIDTH):
            return True
    return False


@kernel
def _detect_changes(image: Image, level: int, reference: NDArray[np.int16], faces: Float64Array) -> NDArray[np.bool_]:
    """Return whether each cell outside the tracked people has changed, and update `reference`."""
    thumbnail = build_pyramid(image, 0.0, 0.0, float(max(image.shape[0], image.shape[1])), level, level, 0).pixels
    rows, columns, _ = reference.shape
    changes, total_level = np.zeros((rows, columns), np.bool_), 0
    for index in range(rows * columns):
        total_level += thumbnail[index]
    mean_level = min(total_level / (rows * columns), _DIM_GREY_LEVEL)
    min_change = _MIN_CONTRAST_CHANGE * (mean_level + _DIM_GREY_OFFSET) / (_DIM_GREY_LEVEL + _DIM_GREY_OFFSET)
    for row in range(rows):
        for column in range(columns):
            index = row * columns + column
            for axis in range(2):
                neighbour = index - columns * (row > 0) if axis else index - (column > 0)
                contrast = np.int32(thumbnail[np.uint64(index)]) - np.int32(thumbnail[np.uint64(neighbour)])
                previous = reference[row, column, axis]
                if abs(contrast - previous) > min_change + _MIN_RELATIVE_CHANGE * abs(previous):
                    changes[row, column] = not _is_on_tracked_person(float(column << level), float(row << level), faces)
                    reference[row, column, axis] = contrast
    return changes


@no_alloc_kernel
def _add_change(tile: np.void, row: int, column: int) -> None:
    left, top, right, bottom = column, row, column + 1, row + 1
    if tile["pending_scans"] > 0:
        left, top = min(left, tile["changed_left"]), min(top, tile["changed_top"])
        right, bottom = max(right, tile["changed_right"]), max(bottom, tile["changed_bottom"])
    tile["changed_left"], tile["changed_top"], tile["changed_right"], tile["changed_bottom"] = left, top, right, bottom
    tile["pending_scans"] = min(tile["pending_scans"] + tile["cell_weight"], _MAX_PENDING_SCANS)


@eager_kernel(
    IMAGE_TYPE,
    types.int64,
    types.int16[:, :, ::1],
    types.float64[:, ::1],
    numba.from_dtype(SCHEDULE_DTYPE)[::1],
    types.float64,
    types.float64,
    checks_types=False,
)
def update_schedule(
    image: Image,
    level: int,
    reference: NDArray[np.int16],
    faces: Float64Array,
    schedule: NDArray[np.void],
    time_s: float,
    speedup: float,
) -> bool:
    """Add pending scans to the tiles of `schedule` that changed, set their urgency, and return whether any is due.

    A cell is a pixel of pyramid `level`. `reference` (rows, columns, 2) holds each one's contrast with its left and
    upper neighbours. `faces` (n, 4) are the tracked fixations, and `speedup` divides a changed tile's period.
    """
    changes, is_any_due = _detect_changes(image, level, reference, faces), False
    for tile in schedule:
        for row in range(tile["top"], tile["bottom"]):
            for column in range(tile["left"], tile["right"]):
                if changes[np.uint64(row), np.uint64(column)]:
                    _add_change(tile, row, column)
        period_s = tile["changed_period_s"] / speedup if tile["pending_scans"] >= 1 else tile["unchanged_period_s"]
        tile["urgency"] = (time_s - tile["scan_time_s"]) / period_s
        is_any_due |= tile["urgency"] >= 1
    return is_any_due
