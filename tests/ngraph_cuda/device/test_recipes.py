import pytest

from tests.cli.conftest import ngraph  # noqa: F401

TINY = {
    "logreg": "--data table.csv --target kind",
    "mlp": "--data images.npz --width 8 --dtype float16",
    "convnet": "--data images.npz --width 4",
    "resnet": "--data images.npz --width 4 --depth 1",
    "char-lstm": "--data text.txt --width 8 --context 6",
    "gpt": "--data text.txt --width 8 --depth 1 --context 6",
}


@pytest.mark.parametrize("recipe", TINY)
def test_a_recipe_trains_as_on_the_cpu(ngraph, recipe):  # noqa: F811
    options = [recipe, *TINY[recipe].split(), "--epochs", 1, "--batch-size", 10]

    cpu, gpu = (ngraph.train(*options, "-b", backend) for backend in ("cpu", "gpu"))

    assert gpu["backend"] == "gpu"
    assert gpu["final_loss"] == pytest.approx(cpu["final_loss"], rel=2e-3)
