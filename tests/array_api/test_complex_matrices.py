import numpy as np
import pytest
from numpy.testing import assert_allclose

import ngraph as ng
import ngraph.numpy as xp
from tests.marks import slow

RNG = np.random.default_rng(1)
Z, W = RNG.normal(size=(2, 2, 3, 3)) + 1j * RNG.normal(size=(2, 2, 3, 3))


def projector(vectors):
    """What the first eigenvector is, whatever its phase."""
    return vectors[..., :1] * vectors[..., :1].conj().mT


CASES = {
    "solve": lambda xp, a: xp.linalg.solve(a, a[0].T) + xp.linalg.solve(a.real, a[0]),
    "solve, one vector": lambda xp, a: xp.linalg.solve(a, a[0, 0].imag),
    "inv": lambda xp, a: xp.linalg.inv(a) + xp.linalg.matrix_power(a, -2),
    "pinv": lambda xp, a: xp.linalg.pinv(a[..., :2]),
    "det": lambda xp, a: xp.linalg.det(a) + xp.linalg.slogdet(a).sign,
    "cholesky": lambda xp, a: xp.linalg.cholesky(a + 9 * xp.eye(3), upper=True),
    "eigh": lambda xp, a: projector(xp.linalg.eigh(a)[1]) + xp.linalg.eigvalsh(a, "U")[0],
    "eigvals": lambda xp, a: xp.linalg.eigvals(a) + xp.linalg.eigvals(a.real),
    "eig": lambda xp, a: xp.linalg.eig(a).eigenvectors + xp.linalg.eig(a.imag).eigenvectors,
    "angle": lambda xp, a: xp.angle(a, deg=True) * xp.iscomplexobj(a) + 0j,
}


@pytest.mark.slow_on("cpu", "gpu")
@pytest.mark.parametrize("name", [x if x in ("solve", "det", "angle") else slow(x) for x in CASES])
def test_values_and_two_orders_of_derivatives(default, name):
    def loss(xp, a):
        return (CASES[name](xp, a) ** 2 * (1 + 2j)).real.sum()

    def derivatives(a, w):
        slope = ng.grad(lambda a: loss(xp, a))(a)
        return CASES[name](xp, a), slope, ng.jvp(slope, a, w)

    value, slope, curvature = ng.jit(derivatives)(Z, W)
    assert_allclose(value, CASES[name](np, Z), strict=True)
    below, at, above = (loss(np, Z + step * W) for step in (-2e-5, 0, 2e-5))
    assert_allclose(np.vdot(slope, W).real, (above - below) / 4e-5, rtol=1e-5)
    assert_allclose(np.vdot(curvature, W).real, (above - 2 * at + below) / 4e-10, rtol=1e-3)


@pytest.mark.slow_on("cpu", "gpu")
def test_eigenvalues_under_vmap_with_open_lengths(default):
    # The squares of the eigenvalues add up to the trace of the square.
    f = ng.jit(ng.vmap(ng.grad(lambda a: (xp.linalg.eigvals(a) ** 2).real.sum())), dynamic=True)
    for a in (Z.real, Z[:, :2, :2]):
        assert_allclose(f(a), 2 * a.conj().mT)


def test_dtypes_and_names():
    values, vectors = xp.linalg.eig(ng.tensor(np.eye(2, dtype=np.float32), ["i", "j"]))
    assert (values.dtype, values.axes.names, vectors.axes.names) == (
        np.complex64,
        ("j",),
        ("i", "j"),
    )
    assert xp.linalg.eigvals([[0, 1], [-1, 0]]).tolist() == [1j, -1j]


def test_matrices_without_an_answer():
    singular, broken = np.full((2, 2), 1j), np.array([[1, complex(0, np.inf)], [2, 3]])
    assert complex(xp.linalg.det(singular)) == 0
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        ng.grad(lambda a: xp.linalg.det(a).real)(singular)
    assert np.isnan(np.asarray(xp.linalg.eigvals(broken))).all()
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        np.asarray(xp.linalg.inv(singular))
