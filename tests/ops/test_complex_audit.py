"""Given complex numbers, each public function is right or says why not."""

import contextlib
import inspect
import re
import warnings

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import ngraph as ng
import ngraph.numpy as xp
from ngraph.nn import functional
from tests.op_table import GROUPS, A, B, X, Y, uses

RNG = np.random.default_rng(0)
Z, W = RNG.normal(size=(2, 3, 3)) + 1j * RNG.normal(size=(2, 3, 3))
V, U, RISING = Z[0], W[0], np.arange(3.0)
REFUSAL = re.compile("complex|real")
USUAL = [(Z,), (V,), (Z, W), (V, U), (RISING, U), (V, RISING), (Z, 1), (V, 2j), (1j, 2 - 1j)]
SPECIAL = {
    **dict.fromkeys(["moveaxis", "swapaxes"], (Z, 0, 1)),
    **dict.fromkeys(["reshape", "broadcast_to"], (V, (1, 3))),
    **dict.fromkeys(["isneginf", "isposinf", "nan_to_num"], (Z,)),
    **dict.fromkeys(["quantile", "percentile"], (V, 0.5)),
    **dict.fromkeys(["astype", "asarray"], (Z, np.complex64)),
    "einsum": ("ij,jk", Z, W),
    "full": ((2, 2), 1j),
    "full_like": (Z, 1j),
    "gradient": (V, 0.5),
    "interp": (RISING, RISING, V),
    "multi_dot": ([Z, W, V],),
    "roll": (V, 1),
    "select": ([V.real > 0], [U], 1j),
    "take_along_axis": (V, np.array([2, 0]), 0),
    "where": (V.real > 0, V, U),
}
# These take counts, shapes or dtypes, or are not NumPy's.
WITHOUT_NUMBERS = """
    broadcast_shapes empty eye identity indices ones tri tril_indices triu_indices unravel_index
    zeros finfo iinfo isdtype issubdtype promote_types can_cast segment_sum segment_max segment_min
"""
# Their values or phases are arbitrary.
ARBITRARY = ["empty_like", "eigh"]


def arrays(result):
    return [np.asarray(x) for x in (result if isinstance(result, tuple | list) else [result])]


def numpys_answers(function, name):
    for arguments in [SPECIAL[name]] if name in SPECIAL else USUAL:
        if getattr(function, "nin", len(arguments)) == len(arguments):
            expected = None
            # NumPy warns when it drops an imaginary part, which is no answer.
            with contextlib.suppress(Exception), warnings.catch_warnings(action="error"):
                expected = arrays(function(*arguments))
            yield arguments, expected


def audited(ours, numpys):
    for name, function in inspect.getmembers(ours, inspect.isfunction):
        is_public = name in getattr(ours, "__all__", [name]) and name[0] != "_"
        if is_public and name not in WITHOUT_NUMBERS.split() + ARBITRARY:
            yield pytest.param(name, function, getattr(numpys, name), id=f"{ours.__name__}.{name}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "ours", "numpys"), [*audited(xp, np), *audited(xp.linalg, np.linalg)]
)
def test_numpys_functions(name, ours, numpys):
    verdicts = []
    for arguments, expected in numpys_answers(numpys, name):
        try:
            found = arrays(ours(*arguments))
        except (TypeError, ValueError, IndexError) as error:
            assert expected is None or REFUSAL.search(str(error))
            verdicts.append(REFUSAL.search(str(error)))
            continue
        for own, other in zip(found, expected or []):
            assert own.dtype == other.dtype
            verdicts.append(True)
            if own.dtype == object:
                assert own == other
            else:
                assert_allclose(own, other, atol=1e-12, strict=True)
    assert any(verdicts)


def along_b(function):
    return lambda x, y: function(x - y.T, axis=1)


# All other ops that take complex numbers must be the analytic continuation of the real one.
NOT_ANALYTIC = {
    "absolute": lambda x, y: abs(x.T - y),
    "variance": along_b(np.var),
    "std": along_b(np.std),
    "norm": along_b(np.linalg.norm),
    "squared_L2": lambda x, y: np.linalg.norm(x * y.T) ** 2,
    "L1_norm": lambda x, y: abs(x * y.T).sum(),
    "L2_norm": lambda x, y: np.linalg.norm(x * y.T),
}


@pytest.mark.parametrize("group", GROUPS)
def test_ops(group):
    numpy = ng.transformers.allocate_transformer("numpy")

    def value(use, step):
        x, y = X + step * Z.real[:2], Y + step * W.real[:, :2]
        result = use(ng.tensor(x, [A, B]), ng.tensor(y, [B, A]))
        return numpy.computation(result)(), (x, y)

    for label, use in uses(group).items():
        try:
            found, operands = value(use, 1e-4j)
        except (TypeError, ValueError) as error:
            assert re.search("complex numbers|real numbers", str(error)), label
            continue
        if label in NOT_ANALYTIC:
            expected = NOT_ANALYTIC[label](*operands)
            assert found.dtype == expected.dtype, label
            assert_allclose(found.ravel(), expected.ravel(), 1e-6, err_msg=label)
        else:
            (below, _), (above, _) = value(use, -1e-4), value(use, 1e-4)
            assert_allclose(found.imag, (above - below) / 2, 1e-4, 1e-9, err_msg=label)
            assert_allclose(found.real, (above + below) / 2, 1e-4, 1e-6, err_msg=label)


def variable(dtype=np.complex128):
    return ng.variable({"a": 3}, dtype, 1)


REFUSED = {
    **{
        name: lambda name=name: getattr(ng, name)(Z)
        for name in ("argmax", "argmin", "argsort", "categorical", "ceil", "floor", "normal")
    },
    "floordivide": lambda: xp.asarray(Z) // 2,
    "less": lambda: xp.asarray(Z.real) < 1j,
    "one_hot": lambda: ng.one_hot(variable(), ng.make_axis(2)),
    "isposinf": lambda: xp.isposinf(Z),
    "gammaln": lambda: ng.special.gammaln(Z),
    "deriv": lambda: ng.deriv(ng.sum(w := variable()), w),
    "jacobian": lambda: ng.jacobian(abs)(V),
    "fvp": lambda: ng.fvp(w := variable(), w, w, "gaussian"),
    "fisher_diag": lambda: ng.fisher_diag(abs(w := variable()), w, "gaussian"),
    "Adam": lambda: ng.optim.Adam(0.1)(ng.norm(variable())),
    "cg": lambda: ng.solvers.cg(lambda x: Z @ x, V),
    "minres": lambda: ng.solvers.minres(lambda x: Z @ x, RISING),
    "minres_qlp": lambda: ng.solvers.minres_qlp(lambda x: x, V),
    "lbfgs": lambda: ng.solvers.lbfgs(ng.norm, V),
    "find_fixed_points": lambda: ng.solvers.find_fixed_points(lambda x: x / 2, Z),
    "mse_loss": lambda: functional.mse_loss(Z, W, reduction="sum"),
    "group_norm": lambda: functional.group_norm(Z, 1),
    "Linear": lambda: ng.nn.Linear(3, 2)(Z),
    "GRU": lambda: ng.nn.GRU(3, 2)(Z),
    "BatchNorm1d": lambda: ng.nn.BatchNorm1d(3, affine=False, track_running_stats=False)(Z),
    "Conv1d": lambda: ng.nn.Conv1d(3, 1, 2)(Z),
    "Embedding": lambda: ng.nn.Embedding(3, 2)(V),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_only_for_reals_refuses(name):
    with pytest.raises((TypeError, ValueError), match=r"complex|real numbers|must be real"):
        REFUSED[name]()


def test_what_is_linear_takes_them():
    states = ng.solvers.odeint(lambda y, t: 1j * y, V, RISING).y
    assert_allclose(states, np.exp(1j * RISING)[:, None] * V, 1e-4)
    for matrix in (Z, Z.real):
        assert_allclose(np.asarray(xp.asarray(V) @ scipy.sparse.csr_array(matrix)), V @ matrix)


def test_checkpoints(tmp_path):
    with pytest.raises(ValueError, match="holds complex64, not real numbers"):
        ng.save(tmp_path / "w.safetensors", {"w": variable(np.complex64)})
    np.savez(tmp_path / "w.npz", w=V, whole=np.arange(3), huge=V * 1e300)
    w, whole = variable(np.complex64), variable()
    ng.load(tmp_path / "w.npz", {"w": w, "whole": whole}, strict=False)
    assert w.value.tolist() == V.astype(np.complex64).tolist() and whole.value.tolist() == [0, 1, 2]
    for target in ({"w": variable(np.float64)}, {"huge": w}):
        with pytest.raises(ng.checkpoint.CheckpointError, match="has dtype complex128"):
            ng.load(tmp_path / "w.npz", target, strict=False)


def test_a_state_dict_is_rounded_to_the_dtype_of_its_module():
    model = ng.nn.Module()
    model.w = variable(np.complex64)
    model.load_state_dict({"w": V})
    assert_allclose(model.w.value, V, 1e-6)


@pytest.mark.slow
def test_onnx_has_complex_numbers_only_inside_a_model():
    from ngraph.frontends import onnx

    model = onnx.load(onnx.export(lambda x: xp.exp(1j * x).imag, RISING))
    assert_allclose(np.asarray(model(RISING)), np.sin(RISING))
    for function, x in [(abs, V), (lambda x: x * 1j, RISING)]:
        with pytest.raises(TypeError, match="ONNX model does not take complex"):
            onnx.export(function, x)
