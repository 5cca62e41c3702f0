"""The variants of recurrent cells that only ONNX has, against ONNX Runtime."""

import pytest

from tests.frontends.onnx.test_import_models import assert_matches_runtime, draws, parsed


@pytest.mark.parametrize("coupled", [0, 1])
def test_lstm_with_peepholes(coupled):
    text = f"""g (float[4, 3, 2] x, float[1, 20, 2] w, float[1, 20, 5] r, float[1, 15] p) => (y) {{
        y = LSTM<hidden_size=5, input_forget={coupled}>(x, w, r, "", "", "", "", p)
    }}"""
    inputs = draws(4, 3, 2), draws(1, 20, 2), draws(1, 20, 5), draws(1, 15)
    assert_matches_runtime(parsed(text), *inputs)


def test_clipped_gru_that_resets_before_its_product():
    text = """g (float[4, 3, 2] x, float[1, 15, 2] w, float[1, 15, 5] r, float[1, 30] b) => (y) {
        y = GRU<hidden_size=5, clip=1.5>(x, w, r, b)
    }"""
    inputs = draws(4, 3, 2), draws(1, 15, 2), draws(1, 15, 5), draws(1, 30)
    assert_matches_runtime(parsed(text), *inputs)
