"""`Module`: finding storage, modes, freezing, copies and lifetimes."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import ngraph as ng
from tests.tracing.helpers import assert_close, counted, variable

pytestmark = pytest.mark.usefixtures("default")


class Scale(ng.Module):
    def __init__(self, factor=2.0):
        self.w = variable(np.full(2, factor))
        self.calls = ng.persistent_tensor(initial_value=0, dtype=np.int32)

    def __call__(self, x):
        self.calls += 1
        return x * self.w

    @ng.jit
    def fast(self, x):
        return self(x)


class Stack(ng.Module):
    def __init__(self):
        self.layers = [Scale(2.0), Scale(3.0)]
        self.extra = {"bias": variable(1.0), "tied": self.layers[0].w, "size": 3}
        self.step = ng.jit(self.__call__)

    def __call__(self, x):
        return self.layers[1](self.layers[0](x)) + self.extra["bias"]


class Power(ng.Module):
    def __init__(self):
        self.w = variable(2.0)

    def __call__(self, x):
        return self.w * self.w * x


class Drop(ng.Module):
    def __call__(self, x):
        return ng.dropout(x, 0.5)

    @ng.jit
    def fast(self, x):
        return ng.dropout(x, 0.5)

    @ng.jit
    @ng.remat
    def recomputed(self, x):
        return ng.dropout(x, 0.5)


@ng.jit
def double(x):
    return x * 2


def test_vars_lists_storage_once_in_order_of_assignment():
    model = Stack()
    model.layers[0].owner, model.fixed = model, ng.constant(1)

    assert list(model.vars()) == [
        *("layers/0/w", "layers/0/calls", "layers/1/w", "layers/1/calls", "extra/bias")
    ]
    assert list(model.train_vars()) == ["layers/0/w", "layers/1/w", "extra/bias"]
    assert model.vars()["layers/1/w"] is model.layers[1].w


def test_a_jitted_method_uses_the_storage_of_its_own_instance():
    a, b = Scale(2.0), Scale(3.0)

    assert [model.fast(np.ones(2))[0] for model in (a, b, a)] == [2, 3, 2]
    assert (a.calls.value, b.calls.value) == (2, 1)


def test_axes_of_a_method_may_leave_out_self():
    class Summer(ng.Module):
        @ng.jit(axes=(["N", "F"],))
        def __call__(self, x):
            return ng.sum(x, over="N")

    assert_close(Summer()(np.ones((2, 3))), [2, 2, 2])


def test_train_and_eval_reach_all_modules_within():
    model = Stack()

    assert model.eval() is model
    assert [m.training for m in (model, *model.layers)] == [False] * 3
    model.layers[1].train()
    assert [m.training for m in (model, *model.layers)] == [False, False, True]


@pytest.mark.parametrize(
    "compiled",
    [
        ng.jit,
        lambda m: m.fast,
        lambda m: m.recomputed,
        lambda m: ng.jit(lambda x: m(x)),
        lambda m: ng.jit(ng.vmap(m)),
    ],
    ids=["module", "method", "remat", "closure", "vmap"],
)
def test_dropout_follows_the_mode(compiled):
    model, x = Drop(), np.ones(200)
    f = compiled(model)

    for _ in range(2):
        assert set(f(x)) == {0, 2}
        model.eval()
        assert set(f(x)) == {1}
        model.train()


def test_each_mode_is_traced_once_and_other_modules_do_not_matter():
    model = Drop()
    f = counted(lambda x: model(x))
    jitted = ng.jit(f)

    for flag in (True, False, True, False):
        model.train(flag)
        Drop().eval()
        jitted(np.ones(2))
    assert f.calls == 2


def test_freezing_changes_train_vars_and_causes_a_new_trace():
    model = Stack()
    gradients = ng.jit(lambda x: ng.grad(lambda: model(x).sum(), model.train_vars())())
    everything = ["layers/0/w", "layers/1/w", "extra/bias"]

    assert list(gradients(np.ones(2))) == everything
    model.freeze("layers")
    assert list(gradients(np.ones(2))) == ["extra/bias"]
    model.unfreeze("*/1/w")
    assert list(gradients(np.ones(2))) == everything[1:]
    assert list(model.unfreeze().train_vars()) == everything
    assert model.freeze().train_vars() == {}


def test_a_selector_that_matches_nothing_is_an_error():
    with pytest.raises(ValueError, match="'decoder' matches none"):
        Stack().freeze("decoder")


def test_replacing_a_variable_or_a_module_causes_a_new_trace():
    outer = Scale()
    outer.inner = Scale(5.0)
    f = ng.jit(lambda x: outer.inner(x) * outer.w)

    assert_close(f(np.ones(2)), [10, 10])
    outer.inner.w = variable([1.0, 2.0])
    assert_close(f(np.ones(2)), [2, 4])
    outer.inner = Scale(7.0)
    assert_close(f(np.ones(2)), [14, 14])
    outer.w = variable(1.0)
    assert_close(f(np.ones(2)), [7, 7])


def test_replacing_adding_or_deleting_an_attribute_causes_a_new_trace():
    model = Stack()
    last, paths = ng.jit(lambda: model.layers[-1].w), ng.jit(lambda: list(model.vars()))

    assert (last()[0], len(paths())) == (3, 5)
    model.layers = [model.layers[0]]
    assert (last()[0], len(paths())) == (2, 3)
    model.late = variable(1.0)
    assert paths()[-1] == "late"
    del model.late
    assert len(paths()) == 3


def test_replacing_storage_by_an_op_in_a_trace_is_an_error():
    model = Scale()

    def step():
        model.w = model.w * 2

    with pytest.raises(ValueError, match=r"w\.value"):
        ng.jit(step)()


CLONES = [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]


@pytest.mark.parametrize("clone", CLONES)
def test_a_copy_has_the_current_values_and_the_ties_in_storage_of_its_own(clone):
    model = Stack().freeze("extra/bias").eval()
    model.activation = double
    model.layers[0].w.value = [4, 5]
    model.step(np.ones(2))
    twin = clone(model)
    model.layers[0].w.value = 0

    assert twin.extra["tied"] is twin.layers[0].w
    assert_close(twin.activation(twin.step(np.ones(2))), [26, 32])
    assert (model.layers[0].calls.value, twin.layers[0].calls.value) == (1, 2)
    assert not twin.layers[1].training
    assert list(twin.train_vars()) == ["layers/0/w", "layers/1/w"]
    assert len(twin.unfreeze().train_vars()) == 3


@pytest.mark.parametrize("clone", CLONES)
@pytest.mark.parametrize("transform", [ng.jit, ng.vmap, ng.remat, lambda f: ng.jit(ng.vmap(f))])
def test_a_transformed_method_of_a_copy_uses_the_storage_of_the_copy(clone, transform):
    model = Power()
    model.f = transform(model.__call__)
    twin = clone(model)
    twin.w.value = 3

    assert (model.f(np.ones(1)), twin.f(np.ones(1))) == (4, 9)


@pytest.mark.parametrize("clone", CLONES)
def test_the_derivatives_that_a_copy_holds_are_by_the_storage_of_the_copy(clone):
    model = Power()
    model.gradient = ng.grad(model.__call__, model.train_vars().values())
    model.slope = ng.jacobian(model.__call__)
    twin = clone(model)
    twin.w.value = 3

    assert (model.gradient(1.0), twin.gradient(1.0), twin.slope(1.0)) == ([4], [6], 9)


apply = ng.jit(lambda f, x: f(x))

USES = {
    "own jit": lambda model, x: model.step(x),
    "method": lambda model, x: model.layers[0].fast(x),
    "argument": apply,
    "method as argument": lambda model, x: apply(model.__call__, x),
    "closure as argument": lambda model, x: apply(lambda x: model(x), x),
    "grad": lambda model, x: ng.grad(lambda: model(x).sum(), model.train_vars())(),
    "scan": lambda model, x: ng.scan(lambda h, _: (model(h), None), x, length=2),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_storage_and_code_are_freed_with_the_module(default, monkeypatch, use):
    references, compile = [], default.compile

    def recording(program):
        references.append(weakref.ref(executable := compile(program)))
        return executable

    monkeypatch.setattr(default, "compile", recording)
    model = Stack()
    use(model, np.ones(2))
    references += map(weakref.ref, [model, *model.vars().values()])
    del model
    # The first collection drops cache entries, whose graphs the second one frees.
    gc.collect()
    gc.collect()

    assert [ref() for ref in references] == [None] * 7


@pytest.mark.parametrize(
    "holding", [lambda a, b: {"a/b": a, "a": {"b": b}}, lambda a, b: {1: a, "1": b}]
)
def test_two_variables_at_one_path_are_refused(holding):
    model = ng.Module()
    model.parts = holding(variable(1.0), variable(2.0))

    with pytest.raises(ValueError, match="two tensors have the path 'parts/"):
        model.vars()


def test_slots_are_refused_as_they_would_hide_storage():
    with pytest.raises(TypeError, match="Slotted has __slots__"):

        class Slotted(ng.Module):
            __slots__ = ("w",)
