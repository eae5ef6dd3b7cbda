"""The parameters of a `template` model, its distance metric, and its conversion to and from a model file."""

from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec.structs import asdict
from numpy.typing import NDArray

from activevision.methods.arrays import get_validated_array
from activevision.methods.points import get_aim_indices
from activevision.methods.store import Model
from activevision.methods.template.filter_bank import FEATURE_COUNT
from activevision.values import Float32Array, Float64Array
from activevision.vision.jit import no_alloc_kernel

Distance = Literal["euclidean", "mahalanobis", "learned"]
MIN_MAGNITUDE = 1e-3  # a smaller feature vector cannot be normalised; its squared distance is the sum of the weights
# Valid ranges of the stored arrays: far wider than training produces, and narrow enough to prevent float32 overflow.
_SHAPE_RANGE_PX = (-5000, 5000)
_METRIC_FIELD_RANGES = {
    "offsets": (-200, 200),
    "gains": (1e-6, 1e6),
    "centres": (-1e4, 1e4),
    "weights": (0, 1e14),
    "limits": (-1e20, 1e20),
    "slopes": (0, 1e8),
}


class TemplateSettings(msgspec.Struct, frozen=True):
    """The `settings` object of the model file."""

    distance: Distance
    # The scale of the training examples. None if each had its own eye distance: the model then searches all scales.
    scale_index: Annotated[int, msgspec.Meta(ge=-32, le=80)] | None = msgspec.field(name="size")


class Metric(msgspec.Struct, frozen=True, eq=False):
    """The squared distance Σ weight × (v - centre)² over the L2-normalised, gain-scaled magnitudes v of each part.

    A part is a sampling position at a fixed offset from the point. The paper has one part, whose centre is the mean
    and whose weights are ones (Euclidean) or inverse variances (Mahalanobis). The field names are stored array names.
    """

    offsets: Float32Array  # (parts, 2), in pixels at scale 1
    gains: Float32Array  # (48,)
    centres: Float32Array  # (points, parts, 48)
    weights: Float32Array  # (points, parts, 48)
    limits: Float32Array  # (points,): the squared distance at which the log odds are 0
    slopes: Float32Array  # (points,): the decrease in log odds per unit of squared distance

    def compute_part_distances(self, magnitudes: Float32Array) -> Float32Array:
        """Return the (points × parts, n) squared distances of (n, 48) `magnitudes` from every part of every point."""
        shape = -1, 1, FEATURE_COUNT
        return self._sum_distances(magnitudes, self.centres.reshape(shape), self.weights.reshape(shape))

    def compute_squared_distances(self, magnitudes: Float32Array, point_index: int) -> Float32Array:
        """Return (n,) squared distances, from (n × parts, 48) magnitudes ordered by position."""
        point = slice(point_index, point_index + 1)
        return np.asarray(self._sum_distances(magnitudes, self.centres[point], self.weights[point])[0])

    def compute_log_odds(self, magnitudes: Float32Array, point_index: int) -> Float32Array:
        """Return the (n,) log odds of a match, from (n × parts, 48) magnitudes ordered by position."""
        return self.convert_to_log_odds(self.compute_squared_distances(magnitudes, point_index), point_index)

    def convert_to_log_odds(self, squared_distances: Float32Array, point_index: int) -> Float32Array:
        """Return the log odds of a match at each of `squared_distances`."""
        return np.asarray(self.slopes[point_index] * (self.limits[point_index] - squared_distances))

    def _sum_distances(self, magnitudes: Float32Array, centres: Float32Array, weights: Float32Array) -> Float32Array:
        sums = np.zeros((len(centres), len(magnitudes) // centres.shape[1]), np.float32)
        _accumulate_distances(compress_magnitudes(magnitudes, len(self.offsets)), self.gains, centres, weights, sums)
        return sums


class Template(msgspec.Struct, frozen=True, eq=False):
    """The appearance and layout of a model's named points."""

    point_names: tuple[str, ...]
    settings: TemplateSettings
    shape: Float32Array  # (points, 2): offsets from the aim point, in pixels at scale 1
    search: Metric  # has one part; directs the saccades
    verifier: Metric  # accepts or rejects the end of a search; stored as `judge_*`


def pack_template(template: Template) -> Model:
    """Convert `template` to the contents of a model file."""
    arrays = {"shape": template.shape}
    for prefix, metric in (("search", template.search), ("judge", template.verifier)):
        arrays |= {f"{prefix}_{name}": array for name, array in asdict(metric).items()}
    return Model("template", template.point_names, msgspec.to_builtins(template.settings), arrays)


def unpack_template(model: Model) -> Template:
    """Validate and convert `model`. Raises ValueError, TypeError or KeyError if it is not a valid template."""
    point_count = len(model.point_names)

    def read_array(name: str, shape: tuple[int, ...], value_range: tuple[float, float]) -> Float32Array:
        return np.ascontiguousarray(get_validated_array(model, name, shape, *value_range), np.float32)

    def read_metric(prefix: str, part_count: int) -> Metric:
        per_part = (point_count, part_count, FEATURE_COUNT)
        shapes = [(part_count, 2), (FEATURE_COUNT,), per_part, per_part, (point_count,), (point_count,)]
        fields = zip(_METRIC_FIELD_RANGES.items(), shapes, strict=True)
        return Metric(**{name: read_array(f"{prefix}_{name}", shape, bounds) for (name, bounds), shape in fields})

    search, verifier = read_metric("search", 1), read_metric("judge", len(model.arrays["judge_offsets"]))
    settings = msgspec.convert(model.settings, TemplateSettings)
    shape = read_array("shape", (point_count, 2), _SHAPE_RANGE_PX)
    return Template(model.point_names, settings, shape, search, verifier)


def compress_magnitudes(magnitudes: Float32Array, part_count: int) -> Float32Array:
    """Apply a variance-stabilising square root for a multi-part metric. The paper's one-part metric has none."""
    return np.sqrt(magnitudes) if part_count > 1 else magnitudes


def compute_aim(point_names: tuple[str, ...], points: NDArray[np.floating]) -> Float64Array:
    """Return the (2,) aim point of the (len(point_names), 2) `points`."""
    aim_points = points[get_aim_indices(point_names)]
    return np.asarray(aim_points.sum(axis=0) / len(aim_points), float)


@no_alloc_kernel
def _accumulate_distances(
    magnitudes: Float32Array, gains: Float32Array, centres: Float32Array, weights: Float32Array, sums: Float32Array
) -> None:
    """Add the formula of `Metric` to the (points, n) `sums`, from (n × parts, 48) and (points, parts, 48) arrays."""
    min_energy = np.float32(0)
    for feature in range(FEATURE_COUNT):
        min_energy += (np.float32(MIN_MAGNITUDE) * gains[feature]) ** 2
    for position in range(sums.shape[1]):
        for part in range(centres.shape[1]):
            row, energy = magnitudes[position * centres.shape[1] + part], np.float32(0)
            for feature in range(FEATURE_COUNT):
                energy += (row[feature] * gains[feature]) ** 2
            inverse_norm = np.float32(1) / np.sqrt(energy)
            for point in range(len(centres)):
                total = np.float32(0)
                for feature in range(FEATURE_COUNT):
                    residual = row[feature] * gains[feature] * inverse_norm - centres[point, part, feature]
                    total += weights[point, part, feature] * (residual**2 if energy > min_energy else np.float32(1))
                sums[point, position] += total
