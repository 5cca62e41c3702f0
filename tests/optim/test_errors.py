import math

import numpy as np
import pytest

import ngraph as ng
from ngraph.optim import SGD, Adam

PAIR = ng.make_axis(2, "pair")


@pytest.mark.parametrize(
    ("rule", "name", "value"),
    [
        (SGD, "learning_rate", -0.1),
        (SGD, "learning_rate", math.nan),
        (SGD, "learning_rate", "0.1"),
        (SGD, "learning_rate", None),
        (SGD, "learning_rate", np.ones(2)),
        (SGD, "learning_rate", ng.ones([PAIR])),
        (SGD, "momentum", 1.5),
        (SGD, "momentum", True),
        (SGD, "nesterov", "no"),
        (SGD, "clip_step", True),
        (SGD, "beta1", 0.9),
        (Adam, "beta1", 1.0),
        (Adam, "beta2", -0.1),
        (Adam, "eps", -1e-8),
        (Adam, "eps_root", math.inf),
        (Adam, "gradient_clip_norm", 0),
        (Adam, "gradient_clip_value", -1),
        (Adam, "weight_clip_value", math.nan),
        (Adam, "weight_decay", -1),
        (Adam, "decay_mode", "inner"),
        (Adam, "no_decay", 3),
        (Adam, "no_decay", ["bias", 3]),
    ],
)
def test_a_bad_hyper_parameter_is_named(rule, name, value):
    with pytest.raises(ValueError, match=f"{rule.__name__}.*{name}"):
        rule(**{name: value})
    with pytest.raises(ValueError, match=name):
        rule().replace(**{name: value})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda opt, w: opt(3.0), "cannot minimise 3.0"),
        (lambda opt, w: opt(ng.assign(w, 1)), "cannot minimise"),
        (lambda opt, w: opt(ng.placeholder([])), "no trainable variable"),
        (lambda opt, w: opt(w, w), "variables must be a list"),
        (lambda opt, w: opt(w, [w, ng.placeholder([])]), "cannot update"),
        (lambda opt, w: opt(w, [w, ng.constant(1)]), "cannot update"),
        (lambda opt, w: opt(w * ng.variable([], np.int32)), "whose dtype is int32"),
        (lambda opt, w: opt.apply_gradients([w]), r"\(gradient, variable\) pairs"),
        (lambda opt, w: opt.apply_gradients([(w, 2 * w)]), "comes after its gradient"),
        (lambda opt, w: opt.apply_gradients([(w, w), (w, w)]), "in two pairs"),
        (
            lambda opt, w: opt.apply_gradients([(w, w), (w, ng.variable([], name="lone"))]),
            "the gradient of 'lone.* has other axes",
        ),
        (
            lambda opt, w: opt.apply_gradients([(ng.ones([ng.make_axis(3, "pair")]), w)]),
            "'pair' is both 2 and 3 long",
        ),
        (lambda opt, w: opt.get_slot(w, "m"), "has no slots"),
    ],
)
def test_a_bad_call_is_explained_and_makes_no_slots(call, message):
    optimizer = Adam()
    with pytest.raises(ValueError, match=message):
        call(optimizer, ng.variable([PAIR]))
    assert list(optimizer.vars()) == ["step"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"no_decay": "bais"}, "no_decay='bais' matches none"),
        ({"learning_rate": lambda n: ng.ones([PAIR])}, "schedule must be a scalar"),
        ({"learning_rate": lambda n: None}, "schedule must be a finite number"),
        ({"learning_rate": lambda n: 0.1 if n < 5 else 0.01}, "ng.where"),
        ({"learning_rate": lambda n: math.cos(n)}, "ng.cos"),
    ],
)
def test_faults_that_show_at_the_first_use(options, message):
    optimizer = Adam(**options)
    with pytest.raises(ValueError, match=message):
        optimizer(ng.variable([PAIR]))
    assert list(optimizer.vars()) == ["step"]


def test_an_unused_slot_does_not_exist():
    w, optimizer = ng.variable([PAIR]), Adam()
    optimizer(w)
    with pytest.raises(ValueError, match=r"no slot 'v_max'; its slots are \['m', 'v'\]"):
        optimizer.get_slot(w, "v_max")
