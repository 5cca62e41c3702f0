"""Checkpoints of neon's layers and optimizers."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.frontends import neon
from ngraph.frontends.neon import Affine, GaussianInit, Sequential, Softmax, Tanh

X, T = [[1, -1], [0.5, 2], [-2, 0]], [[1, 0], [0, 1]]


def network(names=(None, None, None), batch_norm=False):
    F, N, Y = ng.make_axis(3, "F"), ng.make_axis(2, "N"), ng.make_axis(2, "Y")
    x, t, init = ng.placeholder([F, N]), ng.placeholder([Y, N]), GaussianInit(0, 1)
    layers = [
        Affine(init, nout=4, activation=Tanh(), batch_norm=batch_norm, name=names[0]),
        Affine(init, axes=Y, activation=Softmax(), name=names[1]),
    ]
    model = Sequential(layers, name=names[2])
    y = model(x)
    loss = ng.cross_entropy_multi(y, t)

    def step(opt):
        return ng.computation(ng.sequential([opt(loss), ng.mean(loss, out_axes=())]), x, t)

    return SimpleNamespace(model=model, predict=ng.computation(y, x), step=step)


def test_the_legacy_checkpoint_gives_the_recorded_values_in_any_copy(backend):
    copies = [network(("hidden", "out", "mlp")) for _ in range(2)]
    for net in copies:
        step = net.step(neon.GradientDescentMomentum(0.1, momentum_coef=0.9, name="sgd"))
        predict, saver = backend.add_computation(net.predict), neon.Saver()
        saver.setup_restore(backend, step, Path(__file__).parent / "legacy-checkpoint")
        saver.restore()

        assert_allclose(predict(X), [[0.740973, 0.120641], [0.259027, 0.879359]], atol=1e-6)
        assert_allclose(backend.add_computation(step)(X, T), 0.214177, atol=1e-6)
        assert_allclose(predict(X), [[0.859387, 0.121689], [0.140613, 0.878311]], atol=1e-6)


class OwnMomentum(neon.LearningRateOptimizer):
    def variable_update(self, variable, grad, scale_factor):
        velocity = ng.persistent_tensor(variable.axes, initial_value=0)
        faster = ng.assign(velocity, velocity / 2 + grad)
        return ng.sequential([faster, ng.assign(variable, variable - self.lrate * velocity)])


OPTIMIZERS = {
    "momentum": lambda: neon.GradientDescentMomentum(0.1, 0.9),
    "adam": lambda: neon.Adam(0.1),
    "rmsprop": lambda: neon.RMSProp(momentum_coef=0.5),
    "adagrad": lambda: neon.Adagrad(0.1),
    "subclass": lambda: OwnMomentum(0.1),
    "optim": lambda: ng.optim.Adam(0.1),
}


@pytest.fixture
def t():
    with ngt.allocate_transformer("numpy").as_default() as transformer:
        yield transformer


@pytest.mark.parametrize("kind", ["tree", "saver"])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_second_copy_goes_on_exactly(t, tmp_path, name, kind):
    net, copy = network(batch_norm=True), network(batch_norm=True)
    opt, fresh, path = OPTIMIZERS[name](), OPTIMIZERS[name](), tmp_path / "x.npz"
    step = t.add_computation(net.step(opt))
    for _ in range(3):
        step(X, T)

    if kind == "tree":
        ng.save(path, [net.model, opt])
        # Only a call can make the storage of a subclass.
        early = copy.step(fresh) if name == "subclass" else None
        ng.load(path, [copy.model, fresh])
        resumed = t.add_computation(copy.step(fresh) if early is None else early)
    else:
        resumed = t.add_computation(copy.step(fresh))
        neon.Saver().save(path, False, t, step)
        neon.Saver().restore(t, resumed, path)

    assert [resumed(X, T) for _ in range(3)] == [step(X, T) for _ in range(3)]
    for ours, theirs in zip(net.model.vars().values(), copy.model.vars().values()):
        assert ours.value.tolist() == theirs.value.tolist()


def test_slots_are_keyed_by_path_and_a_refused_file_makes_none(t, tmp_path):
    net, adam, adagrad = network(), neon.Adam(), neon.Adagrad()
    net.step(adam)
    ng.save(tmp_path / "x.npz", {"model": net.model, "opt": adam})

    with pytest.raises(ValueError, match="unused 'opt/t'"):
        ng.load(tmp_path / "x.npz", {"model": net.model, "opt": adagrad})

    assert not adagrad.vars()
    with np.load(tmp_path / "x.npz") as file:
        slots = {key for key in file if key.startswith("opt/slots/")}
    assert slots == {f"opt/slots/model/{p}/{slot}" for p in net.model.vars() for slot in "mv"}


def test_a_layer_that_has_no_weights_yet_is_refused(t, tmp_path):
    ng.save(tmp_path / "x.npz", network().model)

    with pytest.raises(ValueError, match="has not been called"):
        ng.load(tmp_path / "x.npz", Sequential([Affine(GaussianInit(), nout=4)]), strict=False)
