"""Validation of corrupt `template` and `signature` models."""

import numpy as np
import pytest
from msgspec.structs import replace

from activevision.errors import InputError
from activevision.methods.registry import load_method
from activevision.methods.signature.pyramid import HalfOctavePyramid
from activevision.methods.store import BUILTIN_MODEL_DIRECTORY, read_model

CORRUPTIONS = {
    "missing column": lambda array: array[..., :-1],
    "extra row": lambda array: np.concatenate([array, array[:1]]),
    "empty": lambda array: array[:0],
    "scalar": lambda array: np.array(1.0),
    "complex": lambda array: array + 1j,
    "huge": lambda array: np.full(array.shape, 1e30),
}


@pytest.fixture(scope="module", params=["template", "signature"])
def model(request):
    """Return the built-in model of each method."""
    return read_model(BUILTIN_MODEL_DIRECTORY / f"{request.param}.npz")


def assert_load_fails(model, **changes):
    """Assert that `load_method` raises InputError for `model` with the fields in `changes` replaced."""
    with pytest.raises(InputError, match="damaged"):
        load_method(model=replace(model, **changes))


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_load_method_refuses_each_corrupt_array(model, corruption):
    for name, array in model.arrays.items():
        assert_load_fails(model, arrays=model.arrays | {name: CORRUPTIONS[corruption](array)})


def test_load_method_refuses_missing_array_invalid_setting_or_other_points(model):
    for name in model.arrays:
        assert_load_fails(model, arrays={key: array for key, array in model.arrays.items() if key != name})
    for name in model.settings:
        for value in ("nan", 1e300, []):
            assert_load_fails(model, settings=model.settings | {name: value})
    assert_load_fails(model, point_names=())
    assert_load_fails(model, point_names=model.point_names[1:])


def test_pyramid_samples_inside_image_at_nan_position():
    pyramid = HalfOctavePyramid(np.full((20, 20), 7, np.uint8))
    np.testing.assert_allclose(
        pyramid.sample_levels(pyramid.samples[None], np.array([complex(np.nan, np.nan)])), 7, atol=1e-3
    )
