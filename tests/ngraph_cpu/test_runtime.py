"""Threads, instruction sets, and what a native step may do to its process."""

import ctypes
import gc
import textwrap
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ngraph as ng
import ngraph.transformers as ngt
from ngraph import optim
from ngraph_cpu.executable import CPUExecutable
from ngraph_cpu.linker import Library, object_code
from ngraph_cpu.machine import Machine
from ngraph_cpu.workspace import Workspace
from tests.marks import posix_only
from tests.processes import run_python

N, F, H = ng.make_axis(67, "N"), ng.make_axis(301, "F"), ng.make_axis(259, "H")


def training_step(transformer):
    rng = np.random.default_rng(0)
    x = ng.constant(rng.normal(size=(N.length, F.length)), [N, F])
    w = ng.variable([F, H], initial_value=rng.normal(size=(F.length, H.length)) / 20)
    loss = ng.sum(ng.square(ng.softmax(ng.dot(x, w))), out_axes=()) + ng.sum(ng.tanh(w) ** 2)
    return transformer.computation([loss, w, optim.Adam(gradient_clip_norm=1)(loss)])


def weights_after_training(threads):
    step = training_step(ngt.allocate_transformer("cpu", threads=threads))
    return [step() for _ in range(20)][-1][1]


def test_results_do_not_depend_on_the_threads_or_on_who_else_uses_the_pool():
    with ThreadPoolExecutor(3) as callers:
        one, two, five = callers.map(weights_after_training, [1, 2, 5])

    np.testing.assert_array_equal(two, one)
    np.testing.assert_array_equal(five, one)


def test_the_thread_count_comes_from_the_keyword_or_the_environment(monkeypatch):
    monkeypatch.setenv("NGRAPH_THREADS", "3")

    assert ngt.allocate_transformer("cpu").threads == 3
    assert ngt.allocate_transformer("cpu", threads=4).threads == 4


@pytest.mark.parametrize("count", ["0", "-1", "two", "1.5", "99999"])
def test_a_bad_thread_count_is_named(monkeypatch, count):
    monkeypatch.setenv("NGRAPH_THREADS", count)

    with pytest.raises(ValueError, match=f"NGRAPH_THREADS.*{count}"):
        ngt.allocate_transformer("cpu")


def test_an_instruction_set_that_the_machine_lacks_is_refused():
    foreign = "neon" if Machine.host().is_x86 else "avx2"

    with pytest.raises(ng.UnsupportedTransformerException, match=foreign):
        ngt.allocate_transformer("cpu", isa=foreign)


def test_the_oldest_instruction_set_gives_the_same_loss():
    oldest = "sse2" if Machine.host().is_x86 else "neon"
    step, reference = (
        training_step(transformer)
        for transformer in (
            ngt.allocate_transformer("cpu", isa=oldest),
            ngt.allocate_transformer("numpy"),
        )
    )

    np.testing.assert_allclose(step()[0], reference()[0], rtol=1e-6)


@pytest.mark.parametrize("isa, elf_machine", [("avx512", 62), ("avx2", 62), ("neon", 183)])
def test_code_compiles_for_each_instruction_set(isa, elf_machine):
    machine = Machine.baseline(isa)
    program = training_step(ngt.allocate_transformer("numpy")).program

    text = CPUExecutable(program, machine, machine.target(2), False, Workspace()).llvm_ir

    assert f"<{machine.vector_bytes // 4} x float>" in text
    assert object_code(machine, text)[18] == elf_machine


def test_an_unresolved_symbol_is_an_exception():
    text = "declare void @missing()\ndefine void @step() {\ncall void @missing()\nret void\n}"

    with pytest.raises(RuntimeError, match="Failed to materialize"):
        Library(object_code(Machine.host(), text), ["step"])


def test_large_arguments_may_be_strided_misaligned_or_read_only():
    x = ng.placeholder([F, H])
    double = ngt.allocate_transformer("cpu").computation(2 * x, x)
    values = np.arange(F.length * H.length, dtype=np.float32).reshape(F.length, H.length)
    misaligned = np.frombuffer(b"\0" + values.tobytes(), np.float32, offset=1).reshape(values.shape)

    for given in (np.asfortranarray(values), values[::-1], misaligned):
        np.testing.assert_array_equal(double(given), 2 * given)


@pytest.mark.slow
def test_more_elements_than_a_32_bit_index_counts():
    x = ng.placeholder({"A": 2**31 + 77}, "uint8")
    values = np.zeros(x.axes.lengths, np.uint8)  # pages that are only read take no memory
    values[[5, -2]] = 3, 4
    results = [ng.sum(x), ng.argmax(x, dtype="int64"), x[-2]]

    assert ngt.allocate_transformer("cpu").computation(results, x)(values) == (7, 2**31 + 75, 4)


@posix_only("fork")
def test_a_forked_child_starts_its_own_workers_and_both_exit_cleanly():
    program = """
        import os, threading, numpy as np, ngraph as ng
        x = ng.placeholder({"A": 2**20})
        transformer = ng.transformers.allocate_transformer("cpu", threads=3)
        total = transformer.computation(ng.sum(ng.exp(x)), x)
        total(0)
        if os.fork() == 0:
            print(int(total(0)), threading.active_count())
        else:
            print(os.wait()[1])
    """

    outcome = run_python("-c", textwrap.dedent(program))

    assert outcome.returncode == 0, outcome.stderr
    assert outcome.stdout.split() == [str(2**20), "3", "0"]


def test_an_error_is_released_whatever_argtypes_another_library_has_set(monkeypatch):
    # Numba declares this when it is imported.
    monkeypatch.setattr(ctypes.pythonapi.Py_DecRef, "argtypes", [ctypes.py_object])
    with ngt.allocate_transformer("cpu").as_default(), pytest.raises(IndexError) as caught:
        ng.jit(lambda x, i: x[i])(np.ones(2), np.array([5]))
    # The context is the exception that passed through native code.
    caught.value.__context__.witness = witness = np.ones(1)
    reference = weakref.ref(witness)
    del caught, witness
    gc.collect()
    assert reference() is None
