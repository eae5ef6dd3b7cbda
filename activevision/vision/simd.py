"""SIMD intrinsics for kernels, because Numba does not keep an array in registers across a loop.

They emit portable LLVM vector operations, which compile to AVX, SSE or NEON. None of them checks bounds.
"""

import platform
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

_FLOAT, _INDEX, _WORD = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_IS_ARM64 = platform.machine().lower() in ("aarch64", "arm64")


class Vector(types.Type):
    """The Numba type of a vector of `count` elements of one LLVM type."""

    def __init__(self, count: int, element: Any = _FLOAT) -> None:
        self.count, self.element = count, element
        super().__init__(name=f"Vector({count}, {element})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: Vector) -> None:
        super().__init__(manager, vector_type, ir.VectorType(vector_type.element, vector_type.count))


def _emit_address(context: Any, builder: Any, signature: Any, values: Any, pointee: Any) -> Any:
    """Emit a pointer to element `values[1]` of the array `values[0]`, counted from the start of its data."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _emit_broadcast(builder: Any, scalar: Any, count: int) -> Any:
    zeros = ir.Constant(ir.VectorType(scalar.type, count), None)
    first = builder.insert_element(zeros, scalar, _INDEX(0))
    return builder.shuffle_vector(first, zeros, ir.Constant(ir.VectorType(_INDEX, count), None))


def _emit_shuffle(builder: Any, vector: Any, lanes: Sequence[int], second: Any = None) -> Any:
    return builder.shuffle_vector(vector, second or vector, ir.Constant(ir.VectorType(_INDEX, len(lanes)), list(lanes)))


def _emit_llvm_call(builder: Any, name: str, values: Any) -> Any:
    vector = values[0].type
    prototype = ir.FunctionType(vector, [vector] * len(values))
    function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}.v{vector.count}f32")
    return builder.call(function, values)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Load `count` consecutive elements of a float32 array, starting at `index`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = ir.VectorType(_FLOAT, count.literal_value)
        return builder.load(_emit_address(context, builder, signature, values, stored), align=1)

    return Vector(count.literal_value)(array, index, count), generate_code


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Store `vector` in a float32 array, starting at `index`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _emit_address(context, builder, signature, values, values[2].type), align=1)

    return types.void(array, index, vector), generate_code


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, count: Any) -> Any:
    """Broadcast a scalar to a float32 vector of `count` lanes."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_broadcast(builder, context.cast(builder, values[0], value, types.float32), count.literal_value)

    return Vector(count.literal_value)(value, count), generate_code


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    """Lane-wise a + b."""
    return a(a, b), lambda context, builder, signature, values: builder.fadd(*values)


@intrinsic
def subtract(_: Any, a: Any, b: Any) -> Any:
    """Lane-wise a - b."""
    return a(a, b), lambda context, builder, signature, values: builder.fsub(*values)


@intrinsic
def reverse(_: Any, a: Any) -> Any:
    """The lanes in reverse order."""
    return a(a), lambda context, builder, signature, values: _emit_shuffle(builder, values[0], range(a.count)[::-1])


@intrinsic
def repeat_each(_: Any, a: Any, b: Any) -> Any:
    """The concatenation of four copies of `a` and four of `b`."""
    lanes = [*range(a.count)] * 4 + [*range(a.count, 2 * a.count)] * 4
    signature = Vector(len(lanes))(a, b)
    return signature, lambda context, builder, signature, values: _emit_shuffle(builder, values[0], lanes, values[1])


@intrinsic
def sum_rows(_: Any, matrix: Any) -> Any:
    """The sum of each row of an 8×8 matrix that is held as 64 lanes."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = [_emit_shuffle(builder, values[0], range(start, start + 8)) for start in range(0, 64, 8)]
        # Each step adds lanes `distance` apart. Only the last crosses 128-bit halves, which is slower on x86.
        adjacent = (0, 2, 8, 10, 4, 6, 12, 14)
        for lanes, distance in ((adjacent, 1), (adjacent, 1), ((0, 1, 2, 3, 8, 9, 10, 11), 4)):
            rows = [
                builder.fadd(
                    _emit_shuffle(builder, first, lanes, second),
                    _emit_shuffle(builder, first, [lane + distance for lane in lanes], second),
                )
                for first, second in zip(rows[::2], rows[1::2], strict=True)
            ]
        return rows[0]

    return Vector(8)(matrix), generate_code


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    """Lane-wise a × b."""
    return a(a, b), lambda context, builder, signature, values: builder.fmul(*values)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Lane-wise a × b + c, fused where the CPU allows."""
    return a(a, b, c), lambda context, builder, signature, values: _emit_llvm_call(builder, "fmuladd", values)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Lane-wise maximum; `b` where either is NaN."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values), *values)

    return a(a, b), generate_code


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """Lane-wise minimum; `b` where either is NaN."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values), *values)

    return a(a, b), generate_code


@intrinsic
def reduce_maximum(_: Any, a: Any) -> Any:
    """The maximum over the lanes of a vector whose length is a power of two."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0]
        while half := vector.type.count // 2:
            low, high = (
                _emit_shuffle(builder, vector, range(half)),
                _emit_shuffle(builder, vector, range(half, 2 * half)),
            )
            vector = builder.select(builder.fcmp_ordered(">", low, high), low, high)
        return builder.extract_element(vector, _INDEX(0))

    return types.float32(a), generate_code


@intrinsic(prefer_literal=True)
def make_accumulator(_: Any, count: Any) -> Any:
    """A vector of `count` int32 zeros, for `accumulate_pair_products`."""
    sums = Vector(count.literal_value, _INDEX)
    return sums(count), lambda context, builder, signature, values: context.get_constant_null(sums)


@intrinsic
def accumulate_pair_products(_: Any, weights: Any, index: Any, pair: Any, sums: Any) -> Any:
    """Add to each sum the dot product of its own two int8 weights with two int16s, packed in the int32 `pair`.

    The products are summed in the order that LLVM maps to `pmaddwd` on x86, and to `smlal` on ARM64.
    """

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = 2 * sums.count
        stored = builder.load(
            _emit_address(context, builder, signature, values, ir.VectorType(ir.IntType(8), count)), align=1
        )
        pairs = builder.bitcast(_emit_broadcast(builder, values[2], sums.count), ir.VectorType(ir.IntType(16), count))

        def emit_products(*factors: Any) -> Any:
            return builder.mul(*(builder.sext(factor, ir.VectorType(_INDEX, factor.type.count)) for factor in factors))

        halves = range(0, count, 2), range(1, count, 2)
        if _IS_ARM64:
            first, second = (
                emit_products(_emit_shuffle(builder, stored, half), _emit_shuffle(builder, pairs, [lane] * sums.count))
                for lane, half in enumerate(halves)
            )
            return builder.add(builder.add(values[3], first), second)
        products = emit_products(stored, pairs)
        return builder.add(values[3], builder.add(*(_emit_shuffle(builder, products, half) for half in halves)))

    return sums(weights, index, types.int32, sums), generate_code


@intrinsic
def to_float32(_: Any, sums: Any) -> Any:
    """Convert an int32 vector to float32."""
    floats = ir.VectorType(_FLOAT, sums.count)
    return Vector(sums.count)(sums), lambda context, builder, signature, values: builder.sitofp(values[0], floats)


@intrinsic
def interpolate_bilinear(_: Any, pixels: Any, start: Any, width: Any, x: Any, y: Any) -> Any:
    """Sample at the vectors (x, y) the uint8 image that starts at `pixels[start]` and has rows of `width`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, pair = values[3].type, ir.IntType(16)
        integers = ir.VectorType(_INDEX, x.count)
        corner = _emit_address(context, builder, signature, values, ir.IntType(8))
        left, top = (builder.fptosi(position, integers) for position in values[3:])
        x_fraction, y_fraction = (
            builder.fsub(position, builder.sitofp(floor, floats))
            for position, floor in zip(values[3:], (left, top), strict=True)
        )
        offsets = builder.add(
            builder.mul(top, _emit_broadcast(builder, builder.trunc(values[2], _INDEX), x.count)), left
        )

        def emit_lerp(first: Any, second: Any, fraction: Any) -> Any:
            return _emit_llvm_call(builder, "fmuladd", [builder.fsub(second, first), fraction, first])

        def sample_row(origin: Any) -> Any:
            pairs = ir.Constant(ir.VectorType(pair, x.count), None)
            for lane in map(_INDEX, range(x.count)):
                offset = builder.zext(builder.extract_element(offsets, lane), ir.IntType(64))
                address = builder.bitcast(builder.gep(origin, [offset]), pair.as_pointer())
                pairs = builder.insert_element(pairs, builder.load(address, align=1), lane)
            pairs = builder.zext(pairs, integers)
            low, high = builder.and_(pairs, integers([255] * x.count)), builder.lshr(pairs, integers([8] * x.count))
            return emit_lerp(builder.sitofp(low, floats), builder.sitofp(high, floats), x_fraction)

        return emit_lerp(sample_row(corner), sample_row(builder.gep(corner, [values[2]])), y_fraction)

    return x(pixels, start, types.intp, x, y), generate_code


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    """Lane-wise square root."""
    return a(a), lambda context, builder, signature, values: _emit_llvm_call(builder, "sqrt", values)


@intrinsic(prefer_literal=True)
def load_word(_: Any, array: Any, index: Any, size: Any) -> Any:
    """Load `size` bytes of a uint8 array, starting at `index`, as one little-endian integer."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = ir.IntType(8 * size.literal_value)
        scalar = builder.load(_emit_address(context, builder, signature, values, stored), align=1)
        return builder.zext(scalar, ir.IntType(64))

    return types.int64(array, index, size), generate_code


@intrinsic(prefer_literal=True)
def load_words(_: Any, array: Any, index: Any, stride: Any, shift: Any, count: Any) -> Any:
    """Load `count` 8-byte words of a uint8 array, `stride` bytes apart from `index`, shifted right by `shift` bits."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = _emit_address(context, builder, signature, values, ir.IntType(8))
        words = ir.Constant(ir.VectorType(_WORD, count.literal_value), None)
        for lane in range(count.literal_value):
            address = builder.bitcast(builder.gep(start, [builder.mul(values[2], _WORD(lane))]), _WORD.as_pointer())
            words = builder.insert_element(words, builder.load(address, align=1), _INDEX(lane))
        return builder.lshr(words, _emit_broadcast(builder, values[3], count.literal_value))

    return Vector(count.literal_value, _WORD)(array, index, types.int64, types.int64, count), generate_code


@intrinsic
def store_weighted_means(_: Any, array: Any, index: Any, upper: Any, lower: Any, weights: Any) -> Any:
    """Store in a uint8 array, for each lane, the rounded sum of both words' bytes × the bytes of `weights`, over 32."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        count, words = upper.count, values[2].type
        halves = ir.VectorType(ir.IntType(16), 4 * count)
        packed = [
            builder.bitcast(vector, halves) for vector in (*values[2:4], _emit_broadcast(builder, values[4], count))
        ]
        even_bytes = [builder.and_(vector, halves([255] * halves.count)) for vector in packed]
        odd_bytes = [builder.lshr(vector, halves([8] * halves.count)) for vector in packed]
        products = (
            builder.mul(builder.add(first, second), weight) for first, second, weight in (even_bytes, odd_bytes)
        )
        sums = builder.bitcast(builder.add(*products), words)
        for bits in (32, 16):
            sums = builder.add(sums, builder.lshr(sums, words([bits] * count)))
        means = builder.lshr(builder.add(sums, words([16] * count)), words([5] * count))
        stored = builder.trunc(means, ir.VectorType(ir.IntType(8), count))
        builder.store(stored, _emit_address(context, builder, signature, values, stored.type), align=1)

    return types.void(array, index, upper, lower, types.int64), generate_code
