"""The products of Arm. Other machines run the same loops, with arithmetic in place of `BFDOT`."""

import dataclasses
import itertools
import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph import nn
from ngraph.util.dtypes import FLOAT32, UINT32
from ngraph_cpu import linker, microkernel
from ngraph_cpu.machine import Machine
from tests.variants import like_neon, stressed
from tools import neon_cycles

BFDOT = Machine.baseline("neon-bf16").target(1).matrix_units
DOTS = []


def dot_by_arithmetic(unit, a, b, sums):
    for half in (lambda bits: bits << 16, lambda bits: bits & 0xFFFF0000):
        x, y = (half(z.convert("bitcast", UINT32)).convert("bitcast", FLOAT32) for z in (a, b))
        sums = sums + x * y
    return sums


@pytest.fixture(params=["usual", "stressed"])
def arm(request, monkeypatch):
    """The default transformer. `DOTS` lists the dot instructions that it generates."""
    is_stressed = request.param == "stressed"
    transformer = like_neon(stressed(3) if is_stressed else ngt.allocate_transformer("cpu"))
    transformer.target = dataclasses.replace(transformer.target, matrix_units=BFDOT)
    dot = microkernel.dot if Machine.host().isa == "neon-bf16" else dot_by_arithmetic
    monkeypatch.setattr(microkernel, "dot", lambda *x: DOTS.append(1) or dot(*x))
    DOTS.clear()
    linker._recent.clear()
    with transformer.as_default():
        yield transformer


def integers(*shape):
    """Small enough for every product and sum to be exact."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float32)


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
@pytest.mark.parametrize("m, k, n", [(13, 7, 19), (8, 32, 16), (67, 1031, 131), (5, 2, 4)])
def test_every_transposition(arm, dtype, m, k, n):
    a, b = integers(m, k), integers(k, n)
    for left, right in itertools.product((True, False), repeat=2):

        def product(x, y, left=left, right=right):
            with ng.autocast("bfloat16" if dtype == "bfloat16" else None):
                return (x.T if left else x) @ (y.T if right else y)

        given = (x.T.copy() if turned else x for x, turned in [(a, left), (b, right)])
        wide = np.float64 if dtype == "float64" else np.float32
        assert_array_equal(ng.jit(product)(*(x.astype(wide) for x in given)), a @ b)
    assert bool(DOTS) == (dtype == "bfloat16")


def test_open_lengths_of_either_parity(arm):
    @ng.jit(dynamic=True)
    def products(x, y):
        with ng.autocast("bfloat16"):
            return x @ y.T, x.T @ y

    for rows, columns in [(9, 6), (2, 2), (3, 3), (16, 7), (301, 10), (5, 259)]:
        a, b = integers(rows, columns), integers(rows, columns, 1)[..., 0]
        for found, expected in zip(products(a, b), (a @ b.T, a.T @ b)):
            assert_array_equal(found, expected)
    assert DOTS


def test_an_odd_term_meets_no_neighbour(arm):
    a, b = integers(8, 6), integers(6, 8)
    a[:, 5] = b[5] = np.nan

    found = ng.jit(lambda x, y: x[:, :5] @ y[:5])(a.astype("bfloat16"), b.astype("bfloat16"))

    assert_array_equal(np.asarray(found, np.float32), a[:, :5] @ b[:5])
    assert DOTS


def with_gradients(function, *operands):
    def run(*xs):
        def loss(*xs):
            with ng.autocast("bfloat16"):
                y = function(*xs)
            return (y * integers(*y.shape)).sum()

        return loss(*xs), *ng.grad(loss, argnums=tuple(range(len(xs))))(*xs)

    found = ng.jit(run)(*operands)
    with ngt.allocate_transformer("numpy").as_default():
        return zip(found, ng.jit(run)(*operands))


@pytest.mark.parametrize("stride", [1, 2])
def test_a_convolution_and_its_gradients(arm, stride):
    def convolve(x, w):
        return nn.functional.conv2d(x, w, stride=stride, padding=1)

    for found, expected in with_gradients(convolve, integers(2, 5, 9, 8), integers(6, 5, 3, 3)):
        assert_array_equal(found, expected)
    assert DOTS


def test_attention_and_its_gradients(arm):
    def attend(q, k, v):
        return nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    operands = np.random.default_rng(0).normal(size=(3, 1, 2, 70, 6)).astype(np.float32)

    for found, expected in with_gradients(attend, *operands):
        # A sum in another order may round a factor the other way.
        assert_allclose(found, expected, atol=2**-7 * np.abs(expected).max())
    assert DOTS


@pytest.mark.parametrize("isa", ["neon", "neon-bf16"])
@pytest.mark.parametrize("name", ["x @ w", "x.T @ g"])
def test_an_inner_loop_multiplies_by_lanes_and_spills_nothing(name, isa):
    own = Machine.baseline(isa)
    with ng.autocast("bfloat16" if isa == "neon-bf16" else None):
        text = neon_cycles.assembly(*neon_cycles.PRODUCTS[name], own, own.target(1))

    loop = neon_cycles.inner_loop(text)
    multiplies = neon_cycles.multiplies(loop)
    assert len(multiplies) > 0.75 * len(loop)
    assert all(re.search(r"\[\d\]$", line) for line in multiplies)
    assert ("bfdot" in multiplies[0]) == (isa == "neon-bf16")
    assert not [line for line in loop if re.search(r"\bsp\b", line)]


@pytest.mark.parametrize("core", ["neoverse-v1", "neoverse-v2"])
def test_no_code_needs_sve(monkeypatch, core):
    monkeypatch.setattr(llvm, "get_process_triple", lambda: "aarch64-unknown-linux-gnu")
    monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: core)
    monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: llvm.FeatureMap(neon=True))
    own = Machine.host.__wrapped__()
    operands = [np.ones(37, np.int64), np.ones(37, np.int32)]

    def uses_sve(features):
        chosen = dataclasses.replace(own, features=features)
        text = neon_cycles.assembly(lambda x, y: (x * x, y // y), operands, chosen, own.target(1))
        return bool(re.search(r"\bz\d+\.[bhsd]\b", text))

    assert uses_sve("+neon") and not uses_sve(own.features)
