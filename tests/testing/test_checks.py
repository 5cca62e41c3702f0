import inspect

import numpy as np
import pytest

from ngraph.testing import assert_allclose, raise_all_numpy_errors, with_error_settings


@pytest.mark.parametrize(
    ("actual", "desired", "passing", "failing"),
    [
        (1 + 5e-6, 1, {}, {"transformer_overwrite": False}),
        (1 + 5e-5, 1, {"rtol": 1e-4}, {}),
        (5e-9, 0, {}, {"transformer_overwrite": False}),
        (5e-8, 0, {"atol_multiplier": 10}, {}),
        (np.nan, np.nan, {"equal_nan": True}, {}),
    ],
)
def test_tolerances(actual, desired, passing, failing):
    assert_allclose(actual, desired, **passing)
    with pytest.raises(AssertionError, match="my note"):
        assert_allclose(actual, desired, err_msg="my note", **failing)


def test_error_settings_hold_only_inside_and_keep_the_signature():
    def setting(kind, default=None):
        return np.geterr()[kind]

    before = np.geterr()
    decorated = with_error_settings(divide="ignore")(setting)
    assert decorated("divide") == "ignore"
    assert np.geterr() == before
    assert inspect.signature(decorated) == inspect.signature(setting)


def test_raise_all_numpy_errors():
    with pytest.raises(FloatingPointError):
        raise_all_numpy_errors(lambda: np.exp(np.float32(-200)))()
