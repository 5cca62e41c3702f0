import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
from ngraph import nn
from ngraph.nn import functional as F
from tests.nn.harness import Case, check, check_jitted

LABELS, SOME_IGNORED = np.array([2, 0, 1, 2]), np.array([2, -100, 1, 0])
GRID = np.array([[0, 1], [2, 2], [1, 0], [0, 2]])
ROWS, LABELLED, ALIKE = (4, 3), ["N C", "N"], ["N C", "N C"]


def probabilities(rng):
    return rng.dirichlet(np.ones(3), 4)


def masked(rng):
    return np.where(np.arange(3) == (LABELS[:, None] + 1) % 3, -np.inf, rng.normal(size=ROWS))


def given(*values):
    return lambda rng: np.array(values, float)


def loss(name, x, t, axes=None, weights=(), **settings):
    """The values of `weights` come from the recorded state."""

    def make(nn):
        return getattr(nn, name)(**{key: ones(nn, shape) for key, shape in weights}, **settings)

    return Case(make, x, t, axes=axes)


def ones(nn, shape):
    if nn.__name__.startswith("torch"):
        import torch

        return torch.ones(shape)
    return np.ones(shape)


WEIGHT = [("weight", 3)]
CASES = {}
for how in ("mean", "sum", "none"):
    cases = {
        "labels": loss("CrossEntropyLoss", ROWS, LABELS, LABELLED, reduction=how),
        "everything": loss(
            "CrossEntropyLoss",
            ROWS,
            SOME_IGNORED,
            LABELLED,
            WEIGHT,
            reduction=how,
            label_smoothing=0.2,
        ),
        "extra dims": loss(
            "CrossEntropyLoss",
            (4, 3, 2),
            GRID,
            ["N V REC", "N REC"],
            WEIGHT,
            reduction=how,
            ignore_index=1,
        ),
        "soft": loss(
            "CrossEntropyLoss",
            ROWS,
            probabilities,
            ALIKE,
            WEIGHT,
            reduction=how,
            label_smoothing=0.1,
        ),
        "NLL": loss("NLLLoss", ROWS, SOME_IGNORED, LABELLED, WEIGHT, reduction=how),
        "MSE": loss("MSELoss", ROWS, ROWS, ALIKE, reduction=how),
        "L1": loss("L1Loss", ROWS, ROWS, ALIKE, reduction=how),
        "SmoothL1": loss("SmoothL1Loss", ROWS, ROWS, ALIKE, reduction=how, beta=0.7),
        "Huber": loss("HuberLoss", ROWS, ROWS, ALIKE, reduction=how, delta=1.3),
        "BCE": loss("BCELoss", probabilities, probabilities, ALIKE, WEIGHT, reduction=how),
        "logits": loss(
            "BCEWithLogitsLoss",
            ROWS,
            probabilities,
            ALIKE,
            [*WEIGHT, ("pos_weight", 3)],
            reduction=how,
        ),
        "KL": loss(
            "KLDivLoss", ROWS, probabilities, ALIKE, reduction=how.replace("mean", "batchmean")
        ),
    }
    CASES |= {f"{name}, {how}": case for name, case in cases.items()}
KINKS = given(-2, -1, 0, 1, 2), given(0, 0, 0, 0, 0)
CASES |= {
    "unbatched": loss("CrossEntropyLoss", (3,), np.array(1), weights=WEIGHT),
    **{
        f"merged rows, {how}": Case(
            lambda nn, how=how: nn.CrossEntropyLoss(ignore_index=1, reduction=how),
            (4, 2, 3),
            GRID,
            call=lambda f, z, labels: f(z.reshape(-1, 3), labels.reshape(-1)),
        )
        for how in ("mean", "none")
    },
    "bytes": loss("CrossEntropyLoss", ROWS, LABELS.astype(np.uint8)),
    "masked logits": loss("CrossEntropyLoss", masked, LABELS),
    "masked and ignored": loss("NLLLoss", masked, np.array([2, -100, 1, 2]), weights=WEIGHT),
    "all ignored": loss("CrossEntropyLoss", ROWS, np.full(4, -100)),
    "smoothed": loss("CrossEntropyLoss", ROWS, SOME_IGNORED, label_smoothing=0.3),
    "soft, extra dims": loss("CrossEntropyLoss", (2, 3, 2), (2, 3, 2), ["N V REC"] * 2),
    **{f"{name} kinks": loss(name, *KINKS) for name in ("L1Loss", "SmoothL1Loss", "HuberLoss")},
    "beta 0": loss("SmoothL1Loss", given(-1, 2), (2,), beta=0),
    "certain": loss("BCELoss", given(0, 0, 1, 1), np.array([0.0, 1, 0, 1]), reduction="none"),
    "large logits": loss("BCEWithLogitsLoss", given(-900, 0, 900, 900), given(1, 1, 0, 1)),
    "weight by row": loss("BCEWithLogitsLoss", ROWS, probabilities, weights=[("weight", (4, 1))]),
    "KL of zeros": loss("KLDivLoss", (3,), np.array([0, 0.5, 0.5]), reduction="sum"),
    "KL of logs": loss("KLDivLoss", ROWS, ROWS, reduction="batchmean", log_target=True),
    **{
        f"weighted {name}": Case(
            lambda nn, name=name: getattr(nn.functional, name), (3,), (3,), weight=np.arange(3.0)
        )
        for name in ("mse_loss", "l1_loss", "huber_loss")
    },
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    check("losses", name, CASES[name])


def test_matches_pytorch_when_compiled():
    names = "everything, mean", "masked logits", "all ignored", "certain", "large logits"
    check_jitted("losses", {name: CASES[name] for name in names}, "cpu")


@pytest.mark.slow
def test_all_match_pytorch_when_compiled():
    check_jitted("losses", CASES, "cpu")


def test_masked_logits_add_nothing(default):
    z = np.array([[0, -np.inf, 0], [-np.inf] * 3])
    slope, value = ng.jit(ng.grad(F.cross_entropy, return_value=True))(z, np.array([0, -100]))
    assert_allclose(value, np.log(2))
    assert_allclose(slope, [[-0.5, 0, 0.5], [0, 0, 0]])
    assert_allclose(float(F.cross_entropy(z[0], np.array([0.5, 0, 0.5]))), np.log(2))


@pytest.mark.parametrize("is_merged", [False, True])
def test_one_trace_serves_all_lengths(default, is_merged):
    traces = []

    @ng.jit(dynamic=True)
    def loss(z, labels):
        traces.append(1)
        if is_merged:
            return F.cross_entropy(z.reshape(-1, 6), labels.reshape(-1))
        return F.cross_entropy(z.transpose(0, 2, 1), labels)

    for n, t in [(2, 5), (3, 9), (7, 4)]:
        assert_allclose(loss(np.zeros((n, t, 6)), np.ones((n, t), int)), np.log(6))
    assert len(traces) == 1


def test_a_large_vocabulary_is_computed_in_blocks():
    def loss(h, w, labels):
        return F.cross_entropy((h @ w).reshape(-1, 16000), labels.reshape(-1))

    h, w = np.zeros((4, 64, 64), np.float32), np.zeros((64, 16000), np.float32)
    with ng.transformers.allocate_transformer("cpu").as_default():
        text = ng.jit(ng.grad(loss, argnums=(0, 1))).explain(h, w, np.zeros((4, 64), int))
    assert "blockwise+contract" in str(text)


def test_a_gradient_may_be_by_merged_logits(default):
    def slope(z, labels):
        return ng.grad(F.cross_entropy)(z.reshape(-1, 2), labels.reshape(-1))

    found = ng.jit(slope)(np.zeros((1, 2, 2)), np.array([[0, 1]]))
    assert_allclose(found, [[-0.25, 0.25], [0.25, -0.25]])


def test_the_input_decides_the_dtype():
    x = np.full((300, 300), 2, np.float16)
    y = np.asarray(F.mse_loss(x, np.zeros(x.shape)))
    assert (y.dtype, y) == (np.float16, 4)


@pytest.mark.parametrize("label", [3, -1])
def test_a_label_outside_the_classes_is_an_error(default, label):
    with pytest.raises(IndexError, match=f"index {label} is outside .* CrossEntropyLoss"):
        ng.jit(F.cross_entropy)(np.zeros((2, 3)), np.array([0, label]))


def test_probabilities_are_checked(default):
    for f in (F.binary_cross_entropy, ng.grad(F.binary_cross_entropy)):
        with pytest.raises(ValueError, match="from 0 to 1"):
            ng.jit(f)(np.array([0.5, 0.5]), np.array([0.0, 2]))


@pytest.mark.parametrize(
    ("layer", "target", "message"),
    [
        (nn.MSELoss(), np.zeros(3), "target with the axes of its input"),
        (nn.L1Loss(), np.zeros((4, 1)), "target with the axes of its input"),
        (nn.MSELoss(reduction="batchmean"), np.zeros(ROWS), "reduction must be one of"),
        (nn.CrossEntropyLoss(), LABELS[:3], "one label for each row"),
        (nn.CrossEntropyLoss(), LABELS[:, None], "one label for each row"),
        (nn.CrossEntropyLoss(), LABELS * 1.0, "integer labels"),
        (nn.CrossEntropyLoss(), np.zeros(ROWS, int), "as probabilities"),
        (nn.CrossEntropyLoss(np.ones(4)), LABELS, "each of the 3 classes"),
        (nn.CrossEntropyLoss(label_smoothing=2), LABELS, "label_smoothing must be"),
        (nn.BCEWithLogitsLoss(pos_weight=np.ones(4)), np.zeros(ROWS), "pos_weight"),
    ],
)
def test_mistakes_are_named(layer, target, message):
    with pytest.raises(ValueError, match=message):
        layer(np.zeros(ROWS), target)


def test_deprecated_arguments_are_refused():
    with pytest.raises(NotImplementedError, match="size_average"):
        nn.MSELoss(False)(np.zeros(2), np.zeros(2))
