import inspect

import pytest

from ngraph import optim


def test_fields_make_the_signature_and_keep_their_order():
    assert str(inspect.signature(optim.Lion)) == (
        "(learning_rate=0.0001, beta1=0.9, beta2=0.99, **common)"
    )
    assert repr(optim.Lion(0.5, sparse="lazy", beta2=0.25)) == (
        "Lion(learning_rate=0.5, beta1=0.9, beta2=0.25, sparse='lazy')"
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: optim.Shampoo(), "Shampoo.*learning_rate"),
        (lambda: optim.Lion(1, 0, 0, 0), "Lion.*too many"),
        (lambda: optim.SGD(1, learning_rate=1), "SGD.*learning_rate"),
        (lambda: optim.EMA(optim.SGD(), weight_decay=1), "EMA.*weight_decay"),
    ],
)
def test_a_call_that_does_not_fit_the_signature_is_named(make, message):
    with pytest.raises(TypeError, match=message):
        make()


def test_a_subclass_may_have_its_own_constructor_and_attributes():
    class Heavy(optim.SGD):
        label: str = "heavy"

        def __init__(self, rate):
            super().__init__(rate, 0.75, weight_decay=0.5)
            self.momentum = "its own"

    heavy = Heavy(2)
    names = "learning_rate", "momentum", "weight_decay"
    assert [heavy.hyper_params[name] for name in names] == [2, 0.75, 0.5]
    assert (heavy.label, heavy.momentum) == ("heavy", "its own")
    assert optim.SGD(momentum=0.5).momentum == 0.5
