"""Arguments, results and storage: who owns which memory, and when writes are seen."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import ngraph.core as ng
from ngraph import optim
from ngraph.testing.backend_suite import base
from ngraph.testing.backend_suite.base import Base, for_each, require_equal, sample

_AXES = {"A": 2, "B": 3}


class Calls(Base):
    def test_one_scalar_result_is_an_array(self) -> None:
        require_equal(self._transformer.computation(ng.constant(2) + 1)(), np.float32(3))

    def test_a_computation_may_have_no_result_and_an_unused_parameter(self) -> None:
        x, unused = ng.placeholder(()), ng.placeholder(_AXES)
        np.testing.assert_equal(self._transformer.computation([])(), ())
        require_equal(self._transformer.computation(x + 1, unused, x)(0, 1), np.float32(2))

    def test_each_call_gives_an_open_axis_its_length(self) -> None:
        x = ng.placeholder([ng.make_axis(name="N"), ng.make_axis(3, "B")])
        compute = self._transformer.computation([ng.sum(x, over="N"), x * ng.batch_size(x)], x)
        for length in (5, 2, 37, 1, 0):
            given = np.arange(3 * length, dtype=np.float32).reshape(length, 3)
            total, scaled = compute(given)
            require_equal(total, given.sum(axis=0))
            require_equal(scaled, given * length)

    def test_results_share_no_memory(self) -> None:
        x, w, table = ng.placeholder(_AXES), ng.variable(_AXES), sample((2, 3))
        compute = self._transformer.computation([x, x, w, ng.constant(1, x.axes), x + 1], x)
        given = table.copy()
        first, second, weights, ones, kept = compute(given)
        first[...] = weights[...] = ones[...] = 9
        require_equal(given, table, "the argument")
        require_equal(second, table, "a repeated result")
        later = compute(-table)
        require_equal(kept, table + 1, "a result of an earlier call")
        require_equal(later[2], np.zeros_like(table), "the variable")
        require_equal(later[3], np.ones_like(table), "the constant")

    def test_arguments_may_have_any_memory_order(self) -> None:
        x, table = ng.placeholder({"A": 67, "B": 33}), sample((67, 33))
        compute = self._transformer.computation(x + 1, x)
        frozen = np.broadcast_to(table, table.shape)
        spaced, backwards = np.repeat(table, 2, 1)[:, ::2], table[::-1].copy()[::-1]
        for value in [np.asfortranarray(table), backwards, spaced, frozen, table.astype(">f4")]:
            require_equal(compute(value), table + 1, f"strides {value.strides}")

    def test_feeding_a_variable_overwrites_it_for_good(self) -> None:
        w, given = ng.variable({"A": 2}), np.ones(2, np.float32)
        self._transformer.computation(None, w)(given)
        given[:] = 9
        require_equal(self._transformer.get(w), np.ones(2, np.float32))

    @for_each((), (0, 3), (3, 5))
    def test_storage_of_every_dtype_at_shape(self, shape: tuple[int, ...]) -> None:
        old, new = ([sample(shape, dtype, seed) for dtype in base.DTYPES] for seed in (0, 1))
        stores = [ng.persistent_tensor(initial_value=x, dtype=x.dtype) for x in old]

        def exchange(values: list[ng.Op]) -> list[ng.Op]:
            before = [store.value for store in stores]
            for store, value in zip(stores, values):
                store.value = value
            return before

        for store, before, first, second in zip(stores, self._run(exchange, new), old, new):
            require_equal(before, first, f"the old {first.dtype}")
            require_equal(self._transformer.get(store), second, f"the new {first.dtype}")

    def test_writes_do_not_disturb_the_reads_beside_them(self) -> None:
        first, second = sample((5, 5)), sample((5, 5), seed=1)
        a, b = (ng.variable({"A": 5, "B": 5}, initial_value=x) for x in (first, second))
        turned = ng.rename(b, {"A": "B", "B": "A"})
        self._transformer.computation(ng.doall([ng.assign(a, b), ng.assign(b, a + turned)]))()
        require_equal(self._transformer.get(a), second, "a")
        require_equal(self._transformer.get(b), first + second.T, "b")

    def test_two_variables_given_one_value_stay_apart(self) -> None:
        a, b, x = ng.variable(_AXES), ng.variable(_AXES), ng.placeholder(_AXES)
        doubled, table = 2 * x, sample((2, 3))
        results = [doubled, ng.assign(a, doubled), ng.assign(b, doubled)]
        self._transformer.computation(results, x)(table)[0][...] = 9
        self._transformer.set(a, 9)
        require_equal(self._transformer.get(b), 2 * table)

    def test_storage_is_shared_by_computations_and_initialised_once(self) -> None:
        count = ng.persistent_tensor((), initial_value=10)
        step = self._transformer.computation(ng.assign(count, count + 1))
        step()
        self._transformer.initialize()
        read = self._transformer.computation(count)
        step()
        require_equal(read(), np.float32(12))

    def test_each_transformer_owns_its_storage(self) -> None:
        count = ng.variable(())
        step = ng.computation(ng.sequential([ng.assign(count, count + 1), count]))
        first, second = (self.make_transformer().add_computation(step) for _ in range(2))
        np.testing.assert_array_equal([first(), first(), second()], [1, 2, 1])

    def test_get_and_set_copy(self) -> None:
        w, table = ng.variable(_AXES), sample((2, 3))
        doubled, given = self._transformer.computation(2 * w), table.copy()
        doubled()
        self._transformer.set(w, given)
        given[...] = self._transformer.get(w)[...] = 9
        require_equal(doubled(), 2 * table)

    def test_training_follows_gradient_descent(self) -> None:
        data, targets = sample((9, 3), "float64"), sample((9,), "float64")
        x, y = ng.placeholder({"N": 9, "F": 3}, np.float64), ng.placeholder({"N": 9}, np.float64)
        w, expected = ng.variable({"F": 3}, np.float64), np.zeros(3)
        update = optim.SGD(0.0625)(ng.square(ng.dot(x, w) - y))
        step = self._transformer.computation(update, x, y)
        for _ in range(5):
            step(data, targets)
            expected -= 0.0625 * 2 * (data @ expected - targets) @ data / 9
        np.testing.assert_allclose(self._transformer.get(w), expected, atol=1e-13)

    def test_calls_from_several_threads_lose_no_update(self) -> None:
        x, total = ng.placeholder(()), ng.variable({"A": 1000})
        step = self._transformer.computation([2 * x, ng.assign(total, total + x)], x)
        with ThreadPoolExecutor(4) as pool:
            doubles = [double for double, _ in pool.map(step, range(400))]
        np.testing.assert_array_equal(doubles, range(0, 800, 2))
        np.testing.assert_array_equal(self._transformer.get(total), sum(range(400)))

    def test_threads_may_compile_on_one_transformer(self) -> None:
        w, transformer = ng.variable((), initial_value=3), self._transformer
        with ThreadPoolExecutor(4) as pool:
            products = list(pool.map(lambda n: transformer.computation(w * n)(), range(4)))
        np.testing.assert_array_equal(products, [0, 3, 6, 9])

    def test_a_computation_too_large_for_memory_names_its_line(self) -> None:
        rows, columns = ng.placeholder({"A": 2**22}), ng.placeholder({"B": 2**22})
        huge = rows * columns
        with base.raising(MemoryError, f"GiB.*{re.escape(str(huge.source))}"):
            self._transformer.computation(huge, rows, columns)
