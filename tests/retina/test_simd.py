"""The readout's inner loop, as it is emitted for each processor family."""

import re

import numba
import numpy as np
import pytest
from llvmlite import binding

from activevision.vision import simd


def compile_dot_products(monkeypatch, is_arm64):
    """Return a function of (weights, input pairs, outputs) that uses the given family's order of summation."""
    monkeypatch.setattr(simd, "_IS_ARM64", is_arm64)

    @numba.njit("(i1[::1], i4[::1], f4[::1])", _nrt=False)
    def compute_dot_products(weights, pairs, outputs):
        sums = simd.make_accumulator(32)
        for index in range(len(pairs)):
            sums = simd.accumulate_pair_products(weights, 64 * index, pairs[index], sums)
        simd.store(outputs, 0, simd.to_float32(sums))

    return compute_dot_products


@pytest.mark.parametrize("is_arm64", [False, True])
def test_accumulate_pair_products_equals_integer_matrix_product(monkeypatch, is_arm64):
    rng, outputs = np.random.default_rng(0), np.empty(32, np.float32)
    weights, inputs = rng.integers(-128, 128, (5, 32, 2), np.int8), rng.integers(-8192, 8193, (5, 2), np.int16)
    compile_dot_products(monkeypatch, is_arm64)(weights.ravel(), inputs.view(np.int32).ravel(), outputs)
    assert np.array_equal(outputs, np.einsum("pok,pk->o", weights.astype(int), inputs.astype(int)))


def test_accumulate_pair_products_compiles_to_multiply_accumulate_on_arm64(monkeypatch):
    function = compile_dot_products(monkeypatch, True)
    source = re.sub(r'"target-(cpu|features)"="[^"]*"', "", function.inspect_llvm(function.signatures[0]))
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple("aarch64-linux-gnu").create_target_machine("cortex-a72")
    module = binding.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    assembly = machine.emit_assembly(module)
    assert assembly.count("smlal") >= 16  # four products each
    assert "smull" not in assembly
