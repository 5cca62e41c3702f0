"""Compares layers with what PyTorch gave for the same cases, in training and in evaluation.

A table is the dict `CASES` of `tests/nn/test_<table>.py`, from names to `Case`s. After changing
one, run `python -m tools.record_layers <table>`.
"""

import functools
import json
import zlib
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import ngraph as ng
from ngraph import nn

RECORDED = Path(__file__).parent / "recorded"
MODES = ("train", "eval")


class Case:
    """`make(nn)` gives a layer or a function, from our namespace or PyTorch's.

    An input is a shape, for normal draws; a function of a generator; or an array. Gradients are
    taken by the floats of the first two kinds. `call(layer, *inputs, **keywords)` replaces the
    plain call, and may give nested tuples with `None` in them. `axes` has the names of each input's
    axes, as in `["N C H W"]`, for `check_named`.
    """

    def __init__(self, make, *inputs, call=None, axes=None, **keywords):
        self.make, self._inputs, self.axes, self.keywords = make, inputs, axes, keywords
        self.call = call or (lambda layer, *args, **kwargs: layer(*args, **kwargs))

    def inputs(self):
        """The arrays, and the positions of those to differentiate by."""
        arrays = [
            drawn(f"input {n}", x) if isinstance(x, tuple) else x(_rng(n)) if callable(x) else x
            for n, x in enumerate(self._inputs)
        ]
        is_drawn = [x is not given for x, given in zip(arrays, self._inputs)]
        return arrays, [n for n, x in enumerate(arrays) if is_drawn[n] and x.dtype.kind == "f"]


def _rng(name):
    return np.random.default_rng(zlib.crc32(str(name).encode()))


def drawn(name, shape):
    return _rng(name).normal(size=shape)


def first_state(entries):
    """A state dict for PyTorch's `[name, shape, role]`s. Buffers are positive, as variances are."""
    makers = {
        "parameter": lambda name, shape: drawn(name, shape) / 2,
        "buffer": lambda name, shape: _rng(name).uniform(0.5, 1.5, shape),
        "counter": lambda name, shape: np.full(shape, 2),
    }
    return {name: np.asarray(makers[role](name, shape)) for name, shape, role in entries}


def leaves(result):
    if isinstance(result, tuple | list):
        return [x for part in result for x in leaves(part)]
    return [] if result is None else [result]


def cotangent(number, output):
    """What the output of this number is multiplied by, in the sum that is differentiated."""
    return drawn(f"cotangent {number}", tuple(output.shape))


@functools.cache
def _recording(table):
    with np.load(RECORDED / f"{table}.npz") as file:
        return json.loads(file["index"].tobytes()), file["values"]


def expected(table, name, mode):
    """PyTorch's arrays, under `output <n>`, `gradient <n or name>` and `buffer <name>`."""
    index, values = _recording(table)
    return {
        key: values[start : start + int(np.prod(shape))].reshape(shape)
        for key, (start, shape) in index[name][mode].items()
    }


def built(table, name, case, mode="train"):
    """Our layer in float64, in this mode, with the state that PyTorch's started from."""
    layer = case.make(nn)
    if isinstance(layer, ng.Module):
        state = first_state(_recording(table)[0][name]["state"])
        assert list(layer.state_dict()) == list(state)
        layer.astype(np.float64).train(mode == "train").load_state_dict(state)
    return layer


def _outputs(case, layer, inputs):
    outputs = leaves(case.call(layer, *inputs, **case.keywords))
    return {f"output {n}": y for n, y in enumerate(outputs)}


def _with_gradients(case, layer):
    """The outputs and the gradients, in an open trace."""
    arrays, positions = case.inputs()
    weights = layer.train_vars() if isinstance(layer, ng.Module) else {}
    weights = {path.replace("/", "."): x for path, x in weights.items()}

    def total(varied, inputs):
        outputs = _outputs(case, layer, [varied.get(n, x) for n, x in enumerate(inputs)])
        floats = [(n, y) for n, y in enumerate(outputs.values()) if y.dtype.kind == "f"]
        return sum((y * cotangent(n, y)).sum() for n, y in floats), outputs

    def results(inputs):
        if not (weights or positions):
            return _outputs(case, layer, inputs)
        gradient = ng.grad(total, weights or None, argnums=0, has_aux=True)
        found, outputs = gradient({n: inputs[n] for n in positions}, inputs)
        found = found[0] | found[1] if weights else found
        return outputs | {f"gradient {key}": x for key, x in found.items()}

    return results, arrays


def _compare(found, layer, wanted, label):
    state = layer.state_dict() if isinstance(layer, ng.Module) else {}
    found = found | {key: state[key.split()[1]] for key in wanted if key.startswith("buffer")}
    assert sorted(found) == sorted(wanted), label
    for key, value in found.items():
        value = np.asarray(value.to_dense() if hasattr(value, "to_dense") else value)
        assert value.shape == wanted[key].shape, f"{label}: {key}"
        assert value.dtype == np.float64 or value.dtype.kind != "f", f"{label}: {key}"
        assert_allclose(value, wanted[key], rtol=1e-9, atol=1e-10, err_msg=f"{label}: {key}")


def _without_gradients(wanted):
    return {key: x for key, x in wanted.items() if not key.startswith("gradient")}


def _distinct_modes(table, name):
    """Values are checked in both modes. Compiling twice is for layers where the two differ."""
    entry = _recording(table)[0][name]
    return MODES[:1] if entry["train"] == entry["eval"] else MODES


def check_jitted(table, cases, backend):
    """Outputs, gradients and buffers of all `cases`, from one function compiled for `backend`."""
    with ng.transformers.allocate_transformer(backend).as_default():
        runs = [(name, mode) for name in cases for mode in _distinct_modes(table, name)]
        layers = [built(table, name, cases[name], mode) for name, mode in runs]
        functions, inputs = zip(*map(_with_gradients, (cases[name] for name, _ in runs), layers))
        results = ng.jit(lambda given: [f(x) for f, x in zip(functions, given)])(inputs)
        for run, layer, found in zip(runs, layers, results):
            _compare(found, layer, expected(table, *run), f"{run} under jit")


def check_named(table, name, case):
    """The first output and the buffers, in a graph whose placeholders have the axes `case.axes`.

    The axes `N`, `REC` and `C` are moved to the end in reverse, and the first two have no length
    until the graph is built. The output must have the names of the first input, in its order.
    """
    for mode in _distinct_modes(table, name):
        with ng.transformers.allocate_transformer("numpy").as_default() as transformer:
            layer, arrays = built(table, name, case, mode), case.inputs()[0]
            late = {"N": ng.make_axis(name="N"), "REC": ng.make_axis(name="REC")}
            inputs, fed, lengths = [], [], {}
            for names, array in zip(map(str.split, case.axes), arrays, strict=True):
                special = [a for a in reversed(names) if a in ("N", "REC", "C")]
                order = [a for a in names if a not in special] + special
                lengths |= dict(zip(names, array.shape))
                axes = [late[a] if a in late else ng.make_axis(lengths[a], a) for a in order]
                inputs.append(ng.placeholder(axes, array.dtype))
                fed.append(array.transpose([names.index(a) for a in order]))
            y = _outputs(case, layer, inputs)["output 0"]
            for key in late.keys() & lengths:
                late[key].length = lengths[key]
            given = inputs[0].axes.names
            assert [a for a in y.axes.names if a in given] == [
                a for a in given if a in y.axes.names
            ]
            order = [a for a in case.axes[0].split() if a in y.axes.names]
            order += [a for a in y.axes.names if a not in order]
            value = transformer.computation(y, *inputs)(*fed)
            found = {"output 0": value.transpose([y.axes.names.index(a) for a in order])}
            wanted = expected(table, name, mode)
            wanted = {k: x for k, x in wanted.items() if k in found or k.startswith("buffer")}
            _compare(found, layer, wanted, f"{name} with named axes, {mode}")


def check(table, name, case):
    """One case on plain arrays, under `jit` on the `numpy` back end, and with its `axes` if any."""
    for mode in MODES:
        with ng.transformers.allocate_transformer("numpy").as_default():
            layer = built(table, name, case, mode)
            found = _outputs(case, layer, case.inputs()[0])
            wanted = _without_gradients(expected(table, name, mode))
            _compare(found, layer, wanted, f"{name} on values, {mode}")
    check_jitted(table, {name: case}, "numpy")
    if case.axes:
        check_named(table, name, case)
