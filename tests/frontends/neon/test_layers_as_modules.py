import copy
import gc
import pickle
import subprocess
import sys
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
from ngraph.frontends import neon

AXES = ["N", "REC", "F"]
VALUE = np.random.RandomState(0).normal(size=(4, 3, 2)).astype(np.float32)


def network():
    np.random.seed(0)
    init = neon.GlorotInit()
    return neon.Sequential(
        [
            neon.Affine(init, 4, activation=neon.Tanh(), batch_norm=True),
            neon.Dropout(0.9),
            neon.GRU(2, init, reset_cells=False),
        ]
    )


def test_vars_need_a_first_call():
    model = network()
    with pytest.raises(ValueError, match="Affine at 'layers/0' has not been called"):
        model.vars()
    model(ng.tensor(VALUE, AXES))

    own = ["W", "gamma", "beta", "gmean", "gvar", "rho"]
    assert [path.split("/")[-1] for path in model.layers[0].vars()] == own
    assert set(model.train_vars().values()) == set(model.variables.values())
    assert len(model.freeze("layers/2").train_vars()) == 3


def test_modes_switch_layers_and_dropout_and_cause_new_traces(backend):
    class Noisy(neon.Layer):
        def __call__(self, x):
            return ng.dropout(x, 1.0) + (10 if neon.Layer.inference_mode else 0)

    model = neon.Sequential([neon.Dropout(0.0), neon.Bias(1), Noisy()])
    run = ng.jit(lambda x: model(x) + 0 * ng.dropout(x, 0.5), axes=["F"])
    x = np.ones(1, np.float32)
    results = [run(x)]
    with neon.Layer.inference_mode_on():
        results.append(run(x))
    results.append(run(x))
    model.eval()
    results.append(run(x))
    model.train()
    assert np.ravel([*results, run(x)]).tolist() == [0, 11, 0, 11, 0]
    assert list(model.vars()) == ["layers/1/W"]


def test_a_traced_step_equals_the_step_of_a_graph(backend):
    def loss(model, x):
        return ng.mean(ng.square(model(x)), out_axes=())

    x, graph, traced = ng.placeholder(dict(zip(AXES, VALUE.shape))), network(), network()
    graph.layers[1].keep = traced.layers[1].keep = 1.0
    cost = loss(graph, x)
    np.random.seed(0)
    traced(ng.tensor(VALUE, AXES))
    step, optimizer = backend.computation([cost, ng.optim.Adam(0.1)(cost)], x), ng.optim.Adam(0.1)

    @ng.jit(axes=AXES)
    def train(x):
        gradients, value = ng.grad(loss, traced.train_vars(), return_value=True)(traced, x)
        optimizer.update(traced.train_vars(), gradients)
        return value

    for _ in range(2):
        assert_allclose(train(VALUE), step(VALUE)[0], rtol=1e-5)
    for path, storage in graph.vars().items():
        assert_allclose(traced.vars()[path].value, backend.get(storage), atol=1e-5)


def test_layers_write_their_state_in_each_step_of_a_scan(backend):
    norm, rnn = neon.BatchNorm(rho=0.5), neon.Recurrent(1, 1, reset_cells=False)
    xs = ng.tensor(np.float32([2, 4, 8]).reshape(3, 1, 1, 1), ["step", *AXES])
    _, (ys, _) = ng.scan(lambda _, x: (None, (rnn(x), norm(x))), None, xs, axis="step")
    assert ys.ravel().tolist() == [2, 6, 14]
    assert (rnn.h_init.value, norm.gmean.value) == (14, 5.25)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_storage_of_its_own(backend, clone):
    model = network()
    ng.jit(model, axes=AXES)(VALUE)
    other = clone(model.eval())
    assert other.name != model.name and other.layers[0].initialized
    assert list(other.layers[2].variables) == list(model.layers[2].variables)
    assert not set(other.vars().values()) & set(model.vars().values())

    expected = ng.jit(model, axes=AXES)(VALUE)
    model.layers[0].linear.W.value = 0
    assert_array_equal(ng.jit(other, axes=AXES)(VALUE), expected)


def test_traces_do_not_pile_up_and_a_dropped_model_is_freed():
    model = network()
    with ng.transformers.allocate_transformer("numpy").as_default():
        sizes = set()
        for length in 1, 2, 3:
            ng.jit(model, axes=AXES)(VALUE[:, :length])
            sizes.add((len(model.ops), len(model.layers[2].ops)))
        references = [weakref.ref(x) for x in (model, *model.vars().values())]
        del model
        gc.collect()
        assert len(sizes) == 1 and not any(reference() for reference in references)


def test_narrow_inputs_keep_their_dtype_and_get_float32_weights():
    model = neon.Sequential([*network().layers, neon.TransformerBlock(1)])
    assert model(ng.placeholder({"N": 2, "REC": 3, "F": 2}, ml_dtypes.bfloat16)).dtype == "bfloat16"
    assert {x.dtype.name for x in model.vars().values()} == {"float32"}


@pytest.mark.parametrize(
    "name", ["SGD", "AdamW", "LAMB", "Ftrl", "Adafactor", "Shampoo", "SOAP", "Muon"]
)
def test_the_rules_of_optim_train_layers(name):
    np.random.seed(0)
    model = neon.Sequential([neon.Embedding(3, 4), neon.Affine(neon.GlorotInit(), 2)])
    cost = ng.mean(ng.square(model(ng.tensor(np.arange(3), ["N"])) - 1), out_axes=())
    update = getattr(ng.optim, name)(0.02)(cost)
    step = ng.transformers.allocate_transformer("numpy").computation([cost, update])
    costs = [step()[0] for _ in range(10)]
    assert costs[-1] < costs[1]


def test_state_has_the_names_of_legacy_checkpoints():
    program = """
import ngraph as ng
from ngraph.frontends.neon import *
x = ng.placeholder({"F": 3, "N": 2})
model = Sequential([Affine(0, nout=4, name="hidden"), Affine(0, nout=2, name="out")], name="mlp")
optimizer = GradientDescentMomentum(0.1, momentum_coef=0.9, name="sgd")
optimizer(model(x))
print(*(op.name for op in [*model.vars().values(), *optimizer.vars().values()]))
"""
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    weights = ["hidden/Linear/W", "hidden/Bias/bias", "out/Linear_0/W", "out/Bias_0/bias"]
    expected = {name for w in weights for name in (f"mlp/{w}", f"sgd/mlp/{w}_vel")}
    assert set(output.stdout.split()) == expected, output.stderr
