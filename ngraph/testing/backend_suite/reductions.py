"""Reductions, contractions and running sums."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import ngraph.core as ng
from ngraph.testing.backend_suite.base import FLOATS, Base, for_each, sample


class Folds(Base):
    @for_each("bool", "int8", "uint32", "int64", "float16", "float32", "float64")
    def test_reductions_of(self, dtype: str) -> None:
        cases = {
            "sum of all": lambda _, x: x.sum(),
            "sum of the middle": lambda _, x: x.sum(axis=1),
            "sum of both ends": lambda _, x: x.sum(axis=(0, 2)),
            "product": lambda _, x: x.prod(axis=0),
            "max": lambda _, x: x.max(axis=2),
            "min": lambda _, x: x.min(axis=0),
            "running sum down": lambda _, x: x.cumsum(axis=0),
            "running sum across": lambda _, x: x.cumsum(axis=2),
        }
        self._check_like_numpy(cases, sample((3, 5, 19), dtype))

    def test_extremes_keep_nan_and_find_the_first_of_a_tie(self) -> None:
        x = np.array([[1, np.nan, 3], [-5, -2, -2], [-np.inf] * 3], np.float32)
        cases = {
            "max": lambda _, x: x.max(axis=1),
            "min": lambda _, x: x.min(axis=1),
            "argmax": lambda _, x: x[1:].argmax(axis=1).astype(np.int64),
        }
        self._check_like_numpy(cases, x)

    def test_a_long_sum_keeps_its_small_terms(self) -> None:
        x = np.ones((70001, 2), np.float32)
        x[0] = 2**24
        total = np.full(2, 2**24 + 70000, np.float32)
        cases = {
            "sum": (lambda x: x.sum(axis=0), total),
            "running sum": (lambda x: x.cumsum(axis=0)[-1], total),
        }
        self._check(cases, x)

    def test_folds_of_nothing(self) -> None:
        cases = {
            "sum": lambda _, x: x.sum(axis=1),
            "product": lambda _, x: x.prod(axis=1),
            "no sums": lambda _, x: x.sum(axis=0),
            "running sum": lambda _, x: x.cumsum(axis=1),
            "no terms": lambda _, x: x @ x.T,
            "no rows": lambda _, x: x.T @ x,
        }
        self._check_like_numpy(cases, sample((3, 0)))

    @for_each((1, 1, 1), (1, 37, 1), (7, 3, 17), (33, 65, 31), (2, 2051, 3))
    def test_matrix_products_of_size(self, size: tuple[int, int, int]) -> None:
        cases = {"x @ y": lambda _, x, y: x @ y, "transposed": lambda _, x, y: y.T @ x.T + 1}
        self._check_like_numpy(cases, sample(size[:2]), sample(size[1:], seed=1))

    @for_each(*FLOATS, "int32", "int64")
    def test_contractions_of(self, dtype: str) -> None:
        x, y = sample((2, 3, 5), dtype), sample((2, 5, 3), dtype)
        cases = {
            subscripts: (
                lambda x, y, subscripts=subscripts: ng.einsum(subscripts, x, y),
                np.einsum(subscripts, x.astype(float), y.astype(float)).astype(x.dtype),
            )
            for subscripts in ("bij,bjk->bik", "bij,bjk->kib", "bij,bjk->ik", "bij,bji->b")
        }
        self._check(cases, x, y)

    def test_a_strided_convolution_and_its_gradients(self) -> None:
        image, filters = sample((2, 3, 7, 9)), sample((4, 3, 3, 2))
        error = sample((2, 4, 4, 5))
        padded = np.pad(image, [(0, 0), (0, 0), (1, 1), (1, 1)])
        windows = sliding_window_view(padded, (3, 2), (2, 3))[:, :, ::2, ::2]
        by_padded = np.zeros_like(padded)
        for r, s in np.ndindex(3, 2):
            part = np.einsum("nkhw,kc->nchw", error, filters[:, :, r, s])
            by_padded[:, :, r : r + 7 : 2, s : s + 9 : 2] += part

        def convolved(x: ng.Op, w: ng.Op) -> ng.Op:
            x = ng.cast_axes(x, ng.make_axes(dict(zip("NCHW", image.shape))))
            w = ng.cast_axes(w, ng.make_axes(dict(zip("KCRS", filters.shape))))
            y = ng.conv(x, w, over="C", window={"H": "R", "W": "S"}, stride=2, padding=1)
            return ng.positional(ng.axes_with_order(y, [y.axes.find_by_name(n)[0] for n in "NKHW"]))

        def cost(x: ng.Op, w: ng.Op) -> ng.Op:
            return (convolved(x, w) * error).sum()

        cases = {
            "result": (convolved, np.einsum("nchwrs,kcrs->nkhw", windows, filters)),
            "by the image": (ng.grad(cost, argnums=0), by_padded[:, :, 1:-1, 1:-1]),
            "by the filters": (
                ng.grad(cost, argnums=1),
                np.einsum("nchwrs,nkhw->kcrs", windows, error),
            ),
        }
        self._check(cases, image, filters)

    def test_pooling(self) -> None:
        x = sample((5, 8)) - 9
        padded = np.pad(x, [(0, 0), (1, 1)], constant_values=-np.inf)
        expected = sliding_window_view(padded, 3, 1)[:, ::2].max(axis=-1)
        self._check({"max": (lambda x: ng.max_pool(x, {1: 3}, stride=2, padding=1), expected)}, x)
