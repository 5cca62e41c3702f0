import gc
import logging
import re
import weakref

import numpy as np
import pytest

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.frontends.neon import Layer

X = np.ones(2, np.float32)


@pytest.fixture
def reasons(caplog):
    """What has been logged since the last time that this was called."""
    caplog.set_level(logging.INFO, "ngraph.jit")

    def take():
        found = [message.partition(": ")[2] for message in caplog.messages]
        caplog.clear()
        return found

    with ngt.allocate_transformer("numpy").as_default():
        yield take


class Model(ng.Module):
    def __init__(self):
        self.w = ng.variable(initial_value=X, name="retraced")

    def __call__(self, x):
        return ng.dropout(x * self.w, 0.5)


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        (X, X[:1], "the shape of argument 'x' changed from (2,) to (1,)"),
        (X, np.ones(2), "the dtype of argument 'x' changed from float32 to float64"),
        (1, 1.5, "the type of argument 'x' changed from int to float"),
        ("sum", "mean", "the static value of argument 'x' changed from 'sum' to 'mean'"),
        ({"a": [X]}, {"a": [X[:1]]}, "the shape of argument 'x/a/0' changed from (2,) to (1,)"),
        ([X], [X, X], "the tree structure of argument 'x' changed from list(*) to list(*, *)"),
        (None, X, "the tree structure of argument 'x' changed from None to *"),
        (
            ng.tensor(X, ["A"]),
            ng.tensor(X, ["B"]),
            "the axes of argument 'x' changed from ('A',) to ('B',)",
        ),
    ],
)
def test_the_argument_and_its_change_are_named(reasons, first, second, reason):
    f = ng.jit(lambda same, x: same)
    f(X, first), f(X, first)
    assert reasons() == []

    f(X, second), f(X, second), f(X, first)
    assert reasons() == [reason]


def test_static_arguments_keywords_and_the_most_similar_call(reasons):
    f = ng.jit(lambda x, n: x * n, static_argnames="n")
    f(X, 1), f(X[:1], 2), f(X, 3), f(X, n=3)

    assert reasons() == [
        "the shape of argument 'x' changed from (2,) to (1,); "
        "the static value of argument 'n' changed from 1 to 2",
        "the static value of argument 'n' changed from 1 to 3",
        "the arguments of the call changed from (x, n) to (x, n=)",
    ]


def test_changes_outside_the_arguments(reasons):
    model = Model()
    f = ng.jit(model)
    f(X)
    model.eval()
    f(X)
    assert reasons() == ["a Model is now in eval mode"]
    model.freeze()
    f(X)
    assert reasons() == [f"the variable {model.w.name} was frozen"]
    model.w = ng.variable(initial_value=X)
    f(X)
    assert "a Model holds other variables" in reasons()[0]
    with Layer.inference_mode_on():
        f(X)
    assert reasons() == ["the mode of the call changed from training to inference"]
    with ngt.allocate_transformer("numpy").as_default():
        f(X), f(X)
    assert reasons() == ["the default transformer changed to another (numpy)"]


def test_the_log_can_be_turned_on_late_and_names_the_function_and_line(caplog):
    @ng.jit
    def double(x):
        return 2 * x

    double(X)
    with caplog.at_level(logging.INFO, "ngraph"):
        double(X[:1])

    assert re.match(
        rf"tracing \S+double again at {re.escape(__file__)}:\d+: the", caplog.messages[0]
    )


def test_a_new_module_is_told_from_one_that_was_freed(reasons):
    f, models = ng.jit(lambda model, x: model(x)), [Model(), Model()]
    f(models[0], X)
    first = weakref.ref(models.pop(0))
    gc.collect()
    f(models[0], X)

    assert first() is None
    assert re.fullmatch("the static value of argument 'model' changed from <Model.*", reasons()[0])
