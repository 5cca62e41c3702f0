"""Loops, branches, and calls to the host."""

import contextlib
import importlib.util
import io
from typing import Any

import numpy as np

import ngraph.core as ng
from ngraph import distributed, fft
from ngraph.testing.backend_suite.base import Base, for_each, raising, require_equal, sample


class Control(Base):
    @for_each(0, 1, 7)
    def test_scans_of_length(self, length: int) -> None:
        xs, start = sample((length, 5)), sample((5,))

        def scan(start: Any, xs: Any, reverse: bool) -> Any:
            return ng.scan(lambda h, x: (2 * h + x, h * x), start, xs, reverse=reverse)

        results = self._run(lambda h, xs: [scan(h, xs, False), scan(h, xs, True)], start, xs)
        for (last, stacked), direction in zip(results, (1, -1)):
            h, ys = start, np.zeros_like(xs)
            for n in range(length)[::direction]:
                h, ys[n] = 2 * h + xs[n], h * xs[n]
            require_equal(last, h, f"the carry, in direction {direction}")
            require_equal(stacked, ys, f"the outputs, in direction {direction}")

    def test_carries_may_trade_places(self) -> None:
        def fibonacci(a: Any, b: Any) -> Any:
            return ng.scan(lambda c, _: ((c[1], c[0] + c[1]), None), (a, b), length=10)[0][0]

        self._check({"55": (fibonacci, np.int64(55))}, np.int64(0), np.int64(1))

    def test_the_gradient_of_a_recurrence(self) -> None:
        def cost(w: Any, h: Any) -> Any:
            return ng.scan(lambda h, _: (w @ h, None), h, length=3)[0].sum()

        w, h, power = sample((4, 4)), sample((4,)), np.linalg.matrix_power
        terms = [np.outer(power(w, 2 - n).sum(axis=0), power(w, n) @ h) for n in range(3)]
        self._check({"by the weights": (ng.grad(cost), sum(terms))}, w, h)

    def test_a_loop_with_a_branch_runs_as_long_as_its_data_says(self) -> None:
        def step(state: Any) -> Any:
            n, count = state
            return ng.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

        with self._transformer.as_default():
            collatz = ng.jit(lambda n: ng.while_loop(lambda s: s[0] > 1, step, (n, n * 0))[1])
            for start, steps in [(1, 0), (6, 8), (27, 111)]:
                require_equal(collatz(np.int64(start)), np.int64(steps), f"the steps from {start}")

    def test_nested_loops(self) -> None:
        def rows(total: Any, row: Any) -> Any:
            return ng.scan(lambda total, x: (total + x, total + x), total, row)

        x = sample((3, 5))
        running = x.cumsum().reshape(3, 5)
        self._check({"sums": (lambda x: ng.scan(rows, x[0, 0] * 0, x)[1], running)}, x)

    def test_only_the_chosen_branch_writes_or_fails(self) -> None:
        count, x = ng.persistent_tensor(initial_value=0, dtype=np.int32), sample((3,))

        def look_up(x: Any, n: Any) -> Any:
            count.value = count + 1
            return x[n]

        with self._transformer.as_default():
            safely = ng.jit(lambda x, n: ng.cond(n < 3, look_up, lambda x, n: x.sum(), x, n))
            require_equal(safely(x, np.int64(9)), x.sum())
            require_equal(safely(x, np.int64(2)), x[2])
            require_equal(count.value, np.int32(1), "the number of writes")

    def test_a_bad_index_in_a_loop_is_an_error(self) -> None:
        def chase(links: Any) -> Any:
            return ng.scan(lambda n, _: (links[n], None), links[0], length=4)[0]

        with raising(IndexError, "index 8 is outside"):
            self._run(chase, np.array([1, 2, 8]))

    def test_a_recomputed_call(self) -> None:
        x = sample((9,))
        slope = ng.grad(lambda x: (ng.remat(lambda x: x * x * x)(x) * x).sum())
        self._check({"4 x ** 3": (slope, 4 * x * x * x)}, x)

    def test_library_calls(self) -> None:
        x = sample((3, 7), "float64")
        matrix = x @ x.T + np.eye(3)
        order = np.argsort(-x, kind="stable")
        self._check({"sort": (lambda x: ng.sort(x.T + 1, axis=0), np.sort(x.T + 1, 0))}, x)
        self._check({"argsort": (lambda x: ng.argsort(-x).astype(np.int64), order)}, x)
        values, vectors = self._run(ng.linalg.eigh, matrix)
        np.testing.assert_allclose(vectors * values @ vectors.T, matrix, atol=1e-11)
        np.testing.assert_allclose(self._run(fft.rfft, x), np.fft.rfft(x), atol=1e-11)

    def test_an_error_in_a_library_call_reaches_the_caller(self) -> None:
        with self._transformer.as_default():
            factor = ng.jit(ng.linalg.cholesky)
            # The small matrix is native code with a check, and the large one goes to LAPACK.
            for identity in (np.eye(2), np.eye(9)):
                with raising(ValueError, "positive definite"):
                    factor(-identity)
                require_equal(factor(4 * identity), 2 * identity)

    def test_prints_come_once_each_and_in_order(self) -> None:
        def noisy(xs: Any) -> Any:
            ng.PrintOp(xs[0], "first")
            total = ng.scan(lambda total, x: (total + ng.PrintOp(x, "step"), None), xs[0], xs)[0]
            ng.PrintOp(xs[0], "last")
            return total

        with contextlib.redirect_stdout(io.StringIO()) as printed:
            self._run(noisy, np.array([3, 4]))
        np.testing.assert_equal(printed.getvalue(), "first 3\nstep 3\nstep 4\nlast 3\n")

    def test_collectives_of_one_process(self) -> None:
        if importlib.util.find_spec("mpi4py") is None:
            from unittest import SkipTest

            raise SkipTest("collectives need the extra `mpi`")
        x = sample((3, 5))
        cases = {
            "allreduce": (lambda x: distributed.allreduce(x + 1) * 2, (x + 1) * 2),
            "allgather": (lambda x: distributed.allgather(x.T), x.T[None]),
        }
        self._check(cases, x)
