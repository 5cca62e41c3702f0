"""Views, joins, gathers and scatters."""

import numpy as np

import ngraph.core as ng
from ngraph import optim
from ngraph.testing.backend_suite.base import Base, for_each, raising, require_equal, sample

# One of each size and kind, as moving an element depends on nothing else.
_DTYPES = ("bool", "int8", "bfloat16", "float32", "uint64")


class Movement(Base):
    @for_each(*_DTYPES)
    def test_views_and_joins_of(self, dtype: str) -> None:
        cases = {
            "transpose": lambda _, x: x.transpose(2, 0, 1),
            "slice": lambda _, x: x[1:, ::2, 3:-1:3],
            "flip": lambda _, x: x[::-1, :, ::-2],
            "one element": lambda _, x: x[2, 4, 6],
            "no element": lambda _, x: x[:, 3:3],
            "broadcast": lambda m, x: m.broadcast_to(x[:, :1], (2, 3, 4, 11)),
            "pad": lambda m, x: m.pad(x, [(0, 1), (2, 0), (1, 3)]),
            "reshape": lambda _, x: x.reshape(5, 33),
            "reshape a transpose": lambda _, x: x.T.reshape(-1),
            "concatenate": lambda m, x: m.concatenate([x[:, 3:], x[:, :0], x[::-1]], 1),
            "stack": lambda m, x: m.stack([x[0], x[2]], 2),
        }
        self._check_like_numpy(cases, sample((3, 5, 11), dtype))

    @for_each(*_DTYPES)
    def test_gathers_and_scatters_of(self, dtype: str) -> None:
        x, rows, new = sample((5, 7), dtype), np.array([4, 0, -1, 2]), sample((4, 7), dtype)
        columns, stored = sample((5, 3), "int32"), x.copy()
        for row, values in zip(rows, new):
            stored[row] = values
        cases = {
            "rows": (lambda x, rows, *_: x[rows], x[rows]),
            "columns": (lambda x, rows, *_: ng.take(x, 1, rows), x[:, rows]),
            "no rows": (lambda x, rows, *_: x[rows[:0]], x[:0]),
            "along an axis": (
                lambda x, _, columns, __: ng.take_along_axis(x, columns, 1),
                np.take_along_axis(x, columns, 1),
            ),
            "the last store wins": (lambda x, rows, _, new: ng.put(x, 0, rows, new), stored),
            "the base is unchanged": (lambda x, *_: x, x.copy()),
        }
        self._check(cases, x, rows, columns, new)

    def test_the_gradients_of_lookups_and_slices_add_up(self) -> None:
        x, rows, error = sample((5, 3)), np.array([1, 4, 1, 1]), sample((4, 3))
        by_lookup, by_slice = np.zeros_like(x), np.zeros_like(x)
        np.add.at(by_lookup, rows, error)
        by_slice[::-2, 1:] = error[1:, 1:]
        cases = {
            "lookup": (ng.grad(lambda x, rows, e: (x[rows] * e).sum()), by_lookup),
            "slice": (ng.grad(lambda x, rows, e: (x[::-2, 1:] * e[1:, 1:]).sum()), by_slice),
        }
        self._check(cases, x, rows, error)

    def test_a_write_to_a_slice_may_overlap_its_source(self) -> None:
        expected = np.arange(37, dtype=np.float32)
        w = ng.variable({"A": 37}, initial_value=expected)
        shift = self._transformer.computation(ng.assign(w[1:], w[:-1]))
        for _ in range(2):
            shift()
            expected[1:] = expected[:-1].copy()
        require_equal(self._transformer.get(w), expected)

    def test_a_sparse_update_sums_repeated_rows_and_leaves_the_rest(self) -> None:
        table = ng.variable({"row": 6, "A": 3}, np.float64)
        rows = ng.placeholder({"B": 4}, np.int32)
        cost = ng.sum(ng.take(table, "row", rows), out_axes=())
        optimizer = optim.SGD(0.5, momentum=0.5, sparse="lazy")
        step = self._transformer.computation(optimizer(cost), rows)
        expected, velocity = np.zeros((6, 3)), np.zeros((6, 3))
        for chosen in ([4, 1, 4, 4], [1, 0, 0, 1]):
            step(chosen)
            for row in set(chosen):
                velocity[row] = velocity[row] / 2 + chosen.count(row)
                expected[row] -= velocity[row] / 2
        require_equal(self._transformer.get(table), expected)

    @for_each("int32", "int64", "float32")
    def test_a_bad_index_is_refused_before_any_write_in(self, dtype: str) -> None:
        table = ng.variable({"row": 3}, initial_value=[5, 6, 7])
        rows, count = ng.placeholder({"B": 2}, dtype), ng.persistent_tensor(())
        results = [ng.assign(count, count + 1), ng.take(table, "row", rows)]
        step = self._transformer.computation(results, rows)
        for bad in (3, -1, 2**30):
            with raising(IndexError, r"index .* is outside the axis row=3"):
                step([0, bad])
        require_equal(step([2, 0])[1], np.array([7, 5], np.float32))
        require_equal(self._transformer.get(count), np.float32(1), "the number of writes")
