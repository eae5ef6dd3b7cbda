"""The lattices that the periphery scans, one for each octave of scale, and their division into tiles."""

import cmath
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from activevision.methods.retina.layout import ROLL_COUNT
from activevision.methods.retina.periphery import PITCH
from activevision.values import Float64Array

BASE_SCALE_FRACTION = 1 / 13.5  # the scale of a typical face, as a fraction of the image's longer side
MIN_SCALE_PX, MIN_ROLLED_SCALE_PX = 14.0, 28.0  # a lattice captures faces from 0.67 to 1.5 times its scale
_MIN_SCALE_FRACTION = 1 / 256  # of the square root of the image's area, which bounds a lattice's points
_MAX_SCALE_FRACTION = 0.85  # of the shorter side
_MIN_INTERMEDIATE_FRACTION = 1 / 11  # of the longer side
# The upright head is the strongest, so the second search turns it to these rolls. Most fall between the first's.
_INTERMEDIATE_ROLLS_RAD = (math.pi / 2, math.pi, -math.pi / 2)
_R2_STEPS = (0.7548777, 0.5698403)  # of the R2 low-discrepancy sequence
_ODD_RUN_ZOOM = 1.15
_MAX_FULL_FRAME_TILE_SIDE = 40  # in points: the jets of a larger tile would not stay in the CPU's cache


class Tile(NamedTuple):
    """A rectangle of one lattice's points, with the fixation at its centre."""

    x: float
    y: float
    scale: float
    roll_rad: float
    rows: int
    columns: int
    head_count: int  # the rolls that are searched at each point

    def get_radius_px(self) -> float:
        """Return half the side of the upright square that contains the tile's points."""
        return max(_compute_rotated_bounds(self.columns, self.rows, self.roll_rad)) * PITCH * self.scale / 2

    def crop(self, left: float, top: float, right: float, bottom: float) -> Tile:
        """Return an upright tile, no larger than this one, that covers the given bounds in pixels."""
        rows, columns = (math.ceil(side / (PITCH * self.scale)) + 1 for side in (bottom - top, right - left))
        x, y = (left + right) / 2, (top + bottom) / 2
        return Tile(x, y, self.scale, 0.0, min(rows, self.rows), min(columns, self.columns), self.head_count)

    def rotate(self, quarter_turns: int) -> Tile:
        """Return the tile over the same area with rotated axes, so that each face meets another head."""
        rows, columns = (self.columns, self.rows) if quarter_turns % 2 else (self.rows, self.columns)
        return self._replace(roll_rad=self.roll_rad + quarter_turns * math.pi / 2, rows=rows, columns=columns)

    def shift_for_run(self, run_count: int) -> Tile:
        """Return the tile offset and zoomed, so that a face between the points of one run is hit by another."""
        dx, dy = (((run_count * step + 0.5) % 1 - 0.5) * PITCH * self.scale for step in _R2_STEPS)
        return Tile(self.x + dx, self.y + dy, self.scale * _ODD_RUN_ZOOM ** (run_count % 2), *self[3:])


def make_tiles(
    size: tuple[int, int],
    head_count: int,
    max_side: int,
    first_scale: float = MIN_SCALE_PX,
    first_roll_rad: float = 0.0,
) -> list[Tile]:
    """Return the tiles of every octave and roll, the finest first, for an image of `size` (width, height).

    `head_count` is the periphery's: with one head, each further roll needs a rotated lattice.
    """
    scale = first_scale
    tiles: list[Tile] = []
    while scale < _MAX_SCALE_FRACTION * min(size):
        if scale >= _MIN_SCALE_FRACTION * math.sqrt(math.prod(size)):
            roll_count = ROLL_COUNT if scale >= MIN_ROLLED_SCALE_PX else 1
            for roll_index in range(0, roll_count, head_count):
                roll_rad = first_roll_rad + roll_index * math.tau / ROLL_COUNT
                tiles += _divide_lattice(size, scale, roll_rad, min(head_count, roll_count), max_side, head_count == 1)
        scale *= 2
    return tiles


@lru_cache(maxsize=16)
def make_full_frame_tiles(size: tuple[int, int], head_count: int) -> Float64Array:
    """Return the tiles of a full-frame search, as the array that `scan_tiles` takes."""
    if head_count == ROLL_COUNT:
        return stack_tiles(make_tiles(size, head_count, _MAX_FULL_FRAME_TILE_SIDE))
    # A format 1 model's points depend slightly on where its saccades start, so it keeps the lattices it was used with:
    # octaves of the typical scale, with a point at the image's centre.
    octaves = math.log2(max(BASE_SCALE_FRACTION * max(size) / MIN_SCALE_PX, 1))
    return stack_tiles(make_tiles(size, head_count, _MAX_FULL_FRAME_TILE_SIDE, MIN_SCALE_PX * 2 ** (octaves % 1)))


@lru_cache(maxsize=16)
def make_intermediate_tiles(size: tuple[int, int], head_count: int) -> Float64Array:
    """Return tiles between the octaves, and at other rolls than those, of `make_full_frame_tiles`, for large faces."""
    upright = make_tiles(size, head_count, _MAX_FULL_FRAME_TILE_SIDE, MIN_ROLLED_SCALE_PX * math.sqrt(2))
    rolled = [
        tile
        for roll_rad in _INTERMEDIATE_ROLLS_RAD
        for tile in make_tiles(size, head_count, _MAX_FULL_FRAME_TILE_SIDE, 2 * MIN_ROLLED_SCALE_PX, roll_rad)
    ]
    return stack_tiles([tile for tile in upright + rolled if tile.scale >= _MIN_INTERMEDIATE_FRACTION * max(size)])


def stack_tiles(tiles: Sequence[Tile]) -> Float64Array:
    """Return `tiles` as an (n, fields of Tile) array."""
    return np.array(tiles, float).reshape(-1, len(Tile._fields))


def _compute_rotated_bounds(width: float, height: float, roll_rad: float) -> tuple[float, float]:
    """The height and width of the bounding box of a rectangle that is rotated by `roll_rad`."""
    cos, sin = abs(math.cos(roll_rad)), abs(math.sin(roll_rad))
    return width * sin + height * cos, width * cos + height * sin


def _divide_lattice(
    size: tuple[int, int], scale: float, roll_rad: float, head_count: int, max_side: int, has_central_point: bool
) -> Iterator[Tile]:
    """Yield the tiles that overlap the image, of a lattice centred on it."""
    (width, height), step = size, cmath.rect(PITCH * scale, roll_rad)
    counts = [max(round(side / abs(step)), 1) for side in _compute_rotated_bounds(width, height, roll_rad)]
    counts = [count | has_central_point for count in counts]
    row_ranges, column_ranges = (
        list(pairwise(np.linspace(0, count, math.ceil(count / max_side) + 1).round().tolist())) for count in counts
    )
    for (top, bottom), (left, right) in product(row_ranges, column_ranges):
        offset = step * complex(left + right - counts[1], top + bottom - counts[0]) / 2
        x, y = width / 2 + offset.real, height / 2 + offset.imag
        tile = Tile(x, y, scale, roll_rad, int(bottom - top), int(right - left), head_count)
        if max(abs(offset.real) - width / 2, abs(offset.imag) - height / 2) < tile.get_radius_px():
            yield tile
