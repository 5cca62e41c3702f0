"""Faults that random graphs have shown, each cut down to a few lines."""

import numpy as np
import pytest

import ngraph as ng
from tests.random_graphs import backends
from tests.random_graphs.agreement import Runner, check_agreement
from tests.random_graphs.inputs import variable
from tests.random_graphs.rounding import Spread
from tests.variants import stressed


@pytest.mark.parametrize(("reverse", "expected"), [(False, 2349), (True, 4329)])
def test_a_scan_steps_through_a_constant(backend, reverse, expected):
    digits, start = ng.constant(np.array([2.0, 3.0, 4.0]), {"T": 3}), ng.placeholder([])
    number, _ = ng.scan(lambda c, x: (c * 10 + x, None), start, digits, axis="T", reverse=reverse)

    assert backend.computation(number * 10 + 9, start)(0) == expected


PRODUCTS = {
    "cond": lambda c, x: ng.cond(x > 0, lambda c, x: c * x, lambda c, x: x, c, x),
    "remat": lambda c, x: ng.remat(lambda c, x: c * x)(c, x),
    "scan": lambda c, x: ng.scan(lambda y, _: (c * y, None), x, length=1)[0],
    "while_loop": lambda c, x: ng.while_loop(lambda y: y < 4, lambda y: c * y, x, max_steps=2),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_derivative_by_a_constant_passes_through_a_body(backend, name):
    c, x = ng.constant(2.0), ng.placeholder([])
    y = PRODUCTS[name](c, x)

    assert list(backend.computation([y, ng.deriv(y, c), ng.jvp(y, c, 1.0)], x)(3)) == [6, 3, 3]


def test_a_sum_may_lose_a_tiny_term_between_two_that_cancel():
    terms = ng.placeholder({"A": 3}, np.float64)
    transformer = ng.transformers.allocate_transformer("numpy", passes=False)
    is_nonzero = transformer.computation(ng.absolute(ng.sign(ng.sum(terms))), terms)

    spread = Spread(lambda: [np.asarray(is_nonzero([0.125, -0.125, 1e-300]))])
    *_, [tolerance] = spread.tolerances()

    assert spread.expected == [1]
    assert tolerance >= 1


def test_forward_mode_in_a_branch_names_a_custom_gradient_outside_it():
    x = ng.placeholder([])
    y = ng.custom_gradient(lambda a: (ng.sin(a), lambda e: e * ng.cos(a)))(x)

    with pytest.raises(NotImplementedError, match="custom_gradient has no forward-mode"):
        ng.cond(x > 0, lambda: ng.hvp(y * y, x, 1.0), lambda: x)


def test_an_argument_of_one_element_has_no_order_to_change():
    x, w = ng.placeholder({"A": 1, "B": 1}), ng.variable({"R": 3, "S": 3, "K": 2}, initial_value=2)
    y = ng.conv(x, w, over=[], window={"A": "R", "B": "S"}, padding=2)

    assert stressed().computation(y, x)(3).tolist() == [[[6, 6]] * 3] * 3


@pytest.mark.slow
def test_a_second_call_is_judged_from_the_state_that_the_first_left():
    x = variable({"C": 97, "B": 97}, "int32", "extreme", 92)
    squaring = ng.assign(x, ng.dot(ng.rename(x, {"C": "K"}), ng.rename(x, {"B": "K"})))
    reference, leader = (Runner(t, [squaring]) for t in (backends.reference(), stressed()))
    leader()

    reference(leader)

    np.testing.assert_array_equal(reference.starts[1], leader.starts[1])
    check_agreement([squaring], ["threads2"])


SWAPS = {
    "rename": lambda x: ng.rename(x, {"A": "B", "B": "A"}),
    "tensor": lambda x: ng.tensor(x, ["B", "A"]),
}


@pytest.mark.parametrize("name", SWAPS)
def test_a_new_name_does_not_bring_the_length_of_an_open_axis(backend, name):
    x = ng.placeholder([ng.make_axis(name="A"), ng.make_axis(name="B")])
    row_sums = backend.computation(ng.sum(SWAPS[name](x), over="A"), x)

    assert row_sums(np.ones((2, 3))).tolist() == [3, 3]
