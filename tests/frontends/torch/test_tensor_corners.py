"""What PyTorch's samples leave out: promotion, ties, NaN, masks, memory, and refusals."""

import itertools
import warnings
from math import inf, nan

import numpy as np
import pytest
import torch

import ngraph.numpy as xp
from ngraph.frontends.torch import load
from ngraph.frontends.torch.backend import compile_graph
from ngraph.frontends.torch.decompositions import for_export
from ngraph.frontends.torch.interpreter import interpret
from ngraph.graph.trace import Trace
from tests.frontends.torch.comparing import Function, assert_same

pytestmark = [
    pytest.mark.usefixtures("default"),
    pytest.mark.parametrize("backend", ["numpy"], indirect=True),
]
aten = torch.ops.aten


def drawn(*shape, dtype=torch.float64):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator, dtype=dtype, requires_grad=True)


def given(values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def test_mixed_dtypes_promote_as_in_pytorch():
    dtypes = [torch.bool, torch.uint8, torch.int64, torch.float16, torch.bfloat16, torch.float32]
    vectors = [torch.tensor([1, 2, 7]).to(dtype) for dtype in dtypes]

    def mixed(wide, whole, *vectors):
        pairs = [*itertools.combinations(vectors, 2)]
        pairs += itertools.product(vectors, [wide, whole, 3, 0.5])
        return [(x + y, x / y, x > y) for x, y in pairs], torch.cat(vectors)

    assert_same(mixed, torch.tensor(2.5, dtype=torch.float64), torch.tensor(2), *vectors)


def test_operands_are_cast_before_computing():
    def results(small, large, half, tenth):
        return [
            small + (-1), small * 200, small.sum(), small.cumsum(0), small.sum(dtype=torch.uint8),
            small.clamp(0.5, 100.5), small.masked_fill(small > 5, 2.7), small << 1, 2**small[:1],
            large == 16777216.0, large // -3, large.div(-3, rounding_mode="trunc"), large.sqrt(),
            half * 1e5, half / 1e-6, half.mean(dtype=torch.float32), half.var(), tenth == 0.1,
            tenth.detach().sum(dtype=torch.int32), torch.where(small > 5, 1, 0.5),
        ]  # fmt: skip

    small, large = torch.tensor([3, 200, 0], dtype=torch.uint8), torch.tensor([16777217, 7])
    assert_same(results, small, large, torch.tensor([1e-3, 2e-3]).half(), torch.tensor([0.1, 1.9]))


def ops_of(function, *tensors):
    """All ops that the results of `function` need."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)
        graph = torch.export.export(Function(function), tensors).run_decompositions(for_export())
    with Trace():
        pending, found = interpret(graph.graph_module, [xp.asarray(x) for x in tensors]), {}
    while pending:
        if id(op := pending.pop()) not in found:
            found[id(op)] = op
            pending += op.inputs
    return list(found.values())


def test_what_changes_nothing_makes_no_op():
    def idle(x):
        x = x.view(2, 3).expand(-1, 3).clone().to(torch.float32, copy=True).permute(0, 1)
        return torch.cat([aten.slice(x, 1, 0, 2**63 - 1), x[:0]]).squeeze(0)

    x = torch.ones(2, 3)
    assert len(ops_of(idle, x)) == len(ops_of(lambda x: x, x))
    assert len(ops_of(lambda x: x + x, x)) == len(ops_of(lambda x: x, x)) + 1


def test_a_float32_graph_has_no_float64():
    """Only variances and norms have some, to keep their squares in range."""

    def results(x, i):
        t = x.shape[1]
        steps = torch.arange(t) / t + i / 3 + i.sqrt() + 10000.0 ** (i * 0.5) + i.float().mean()
        y = torch.where(x > 0.5, x**3, 2.0) * steps + torch.rand_like(x) + x.logsumexp(0)
        return y.clamp(-1.5, 2).cumsum(1) + torch.ones(t, t).tril().sum()

    dtypes = {op.dtype.name for op in ops_of(results, torch.ones(2, 3), torch.arange(3))}
    assert "float32" in dtypes and "float64" not in dtypes


def test_slopes_at_ties_and_kinks():
    def results(x, y):
        rows = torch.stack([x, y, x])
        return [
            x.clamp(0, 1), x.clamp(min=y), x.clamp(max=y), x.clamp(2, 1), x.clamp_min(0), x.abs(),
            x.maximum(y), x.minimum(y), x.maximum(torch.zeros(())), x.minimum(torch.ones_like(x)),
            x.fmax(y), x.fmin(y), rows.amax(0), rows.max(0), rows.min(0), rows.max(),
            rows.cummax(0), x**0, x**1, x**2, x**3, x.abs() ** y, 0.0**y, x.prod(), x.cumprod(0),
            (x * 0).norm(), (x * 0).norm(1), (x * 0).norm(3), x.norm(inf), (x * 0).std(),
            rows.sort(stable=True, dim=0), rows.sort(stable=True, dim=0, descending=True),
        ]  # fmt: skip

    assert_same(results, given([0, 1, -1, 2, 0, 2]), given([0, 1, 2, 1, 2, 2]))


def test_nan_and_infinities():
    def results(x):
        other = x.flip(0)
        return [
            x.sort(), x.sort(descending=True), x.topk(3), x.topk(6, largest=False), x.max(0),
            x.min(0), x.amax(), x.argmin(), x.cummax(0), x.cummin(0), x.median(0), x.nanmedian(0),
            x.maximum(other), x.fmin(other), x.clamp(0, 1), x.clamp(min=other), x.sign(), x.bool(),
            x**0.5, x**-1, x.angle(), x[:1].logsumexp(0), x.logcumsumexp(0), x.any(),
            torch.addmm(x, torch.ones(1, 2), torch.ones(2, 6), beta=0),
        ]  # fmt: skip

    assert_same(results, torch.tensor([-inf, 2, -0.0, nan, inf, -3]))


def test_ranks():
    def results(x, scalar):
        return [
            (
                y.sort(dim, True),
                y.sort(dim),
                y.topk(1, dim),
                y.kthvalue(1, dim),
                y.median(dim, True),
            )
            for y, dim in [(x, 0), (x, -1), (scalar, 0), (scalar, -1)]
        ], [x.topk(3, 1, False), x.topk(2, 0), x.topk(0), x.kthvalue(3), x.median(), x.nanmedian()]

    assert_same(results, drawn(4, 5), drawn())


def test_scalars_empty_tensors_and_empty_dims():
    def results(x, scalar, empty):
        return [
            scalar.sum(0), scalar.mean(-1, True), scalar.amax(0), scalar.argmax(0), scalar.max(0),
            scalar.cumsum(-1), scalar.flip(0), scalar.squeeze(0), scalar.transpose(0, -1),
            x.sum([]), x.amax([], True), aten.any.dims(x, []), x.flip([]), x.squeeze([]),
            empty.sum(0), empty.prod(0), empty.all(), empty.amax(1), empty.cumsum(0),
            empty.T @ empty, torch.cat([torch.tensor([]), x, empty], -2),
            torch.cat([torch.tensor([]), x], 1), torch.cat([empty, empty], 1),
            torch.cat([empty, empty]), x[5:], x[2:1], empty.view(3, 0, 2),
            torch.empty(2, 3).fill_(1), torch.empty_strided((2, 3), (1, 2)).zero_(), x.new_empty(0),
        ]  # fmt: skip

    assert_same(results, drawn(2, 3), drawn(), drawn(0, 3))


def written(x, item, value):
    x = x.clone()
    x[item] = value
    return x


def test_subscripts():
    def results(x, i, j):
        whole = slice(None)
        items = [i, (whole, i), (i, whole, j), (whole, i[:, None], j), (..., j), (1, i), (i.int(),)]
        return [
            (x[item], written(x, item, 2.0), written(x, item, x[item] * 3)) for item in items
        ], [
            x.index_put((i * 0, j), x[0, :2], accumulate=True),
            x.repeat_interleave(2, 1),
            torch.repeat_interleave(x[0, 0, :2], j, output_size=3),
        ]

    assert_same(results, drawn(3, 4, 5), torch.tensor([-1, 0]), torch.tensor([2, 1]))


def test_writes_through_masks():
    def results(x, rows, mask):
        whole = slice(None)
        return [
            written(x, x > 0, 0), written(x, mask, rows), written(x, mask, rows[:1]),
            written(x, mask, rows[0]), written(x, (whole, mask[0]), rows[:2]),
            written(x, (..., mask[0]), -1.0), written(x, (whole, mask[0], 1), x[:, :1, 0]),
            x.index_put((mask,), rows, accumulate=True), x.masked_scatter(mask[..., None], x),
        ]  # fmt: skip

    mask = torch.tensor([[True, False, True], [False, False, True]])
    imported = assert_same(results, drawn(2, 3, 3), drawn(3, 3), mask)
    with pytest.raises(ValueError, match="another number of elements"):
        imported(drawn(2, 3, 3), drawn(3, 3), mask | torch.eye(2, 3, dtype=torch.bool))


def test_an_index_out_of_range_is_an_error():
    x, i = drawn(3), torch.tensor([0])
    imported = assert_same(lambda x, i: x.scatter(0, i, 1.0), x, i)
    with pytest.raises(IndexError, match="scatter"):
        imported(x, i + 3)


def test_writes_to_views():
    def results(x):
        y = x.clone()
        y[1:, ::2] *= 2
        y[0] = x[2]
        y.diagonal(1).zero_()
        y.T[1].copy_(x[:, 0].float())
        y.narrow(1, 1, 3).add_(x[:, :1], alpha=3)
        return y

    assert_same(results, drawn(3, 4))


def test_strides_address_the_memory_that_pytorch_would_have():
    def views(x):
        return [
            x.T.as_strided((2, 3), (1, 2), 1), (x.T * 2).as_strided((5, 4), (2, 1)),
            x[1:].as_strided((2, 2), (3, 1)), x[1:].as_strided((2,), (2,), 5),
            x.T[0] * x.T.stride(1),
        ]  # fmt: skip

    def writes(x, y):
        rows, columns = x.clone(), x.T.clone()
        rows.as_strided((2, 2), (5, 2), 1).copy_(y)
        columns.as_strided((2, 2), (1, 4)).copy_(y)
        return rows, columns, x.detach().clone().resize_(2, 5)

    assert_same(views, drawn(3, 4))
    assert_same(writes, drawn(3, 4), drawn(2, 2))


def test_rotary_embedding_with_complex_numbers():
    def rotated(x, angles):
        z = torch.view_as_complex(x.reshape(3, -1, 2)) * torch.polar(
            torch.ones_like(angles), angles
        )
        return (
            torch.view_as_real(z.conj() * 2j).flatten(1),
            z.abs(),
            z.angle(),
            z.imag,
            z.sum().real,
        )

    assert_same(rotated, drawn(3, 4, dtype=torch.float32), drawn(3, 2, dtype=torch.float32))


def test_einsum_sums_over_an_ellipsis():
    def results(x, y):
        return torch.einsum("...i, iJ -> J", x, y), torch.einsum("...i,ij", x, y)

    assert_same(results, drawn(2, 3, 4), drawn(4, 5))


def test_factorizations():
    def results(a, b):
        square = a.mT @ a
        values, vectors = torch.linalg.eigh(square, "U")
        u, s, vh = torch.linalg.svd(a, full_matrices=False)
        lower, upper = torch.linalg.cholesky(square), torch.linalg.cholesky(square, upper=True)
        return [
            values, vectors**2, u**2, s, vh**2, torch.linalg.pinv(a, atol=1.0),
            torch.cholesky_solve(b, lower), torch.cholesky_inverse(upper, True),
            torch.linalg.eigvals(square).real.sort()[0], torch.fft.fftfreq(5),
            torch.fft.rfftfreq(4, 2),
        ]  # fmt: skip

    assert_same(results, drawn(2, 4, 3), drawn(2, 3, 2))


def test_a_singular_matrix_raises_or_is_reported():
    regular, singular = torch.eye(2), torch.ones(2, 2)
    status = Function(lambda a: [torch.linalg.cholesky_ex(a)[1], torch.linalg.inv_ex(a)[1]])
    assert np.array_equal(
        load(status, (torch.ones(2, 2, 2),))(torch.stack([regular, singular])), [[0, 1]] * 2
    )
    solving = Function(lambda a: torch.linalg.solve(a, a[0]))
    inverting = torch.compile(torch.linalg.inv, backend=compile_graph)
    inverting(regular.requires_grad_()).sum().backward()
    assert torch.equal(regular.grad, -singular)
    for function in (load(solving, (regular,)), inverting):
        with pytest.raises(np.linalg.LinAlgError, match="singular"):
            function(singular.requires_grad_())


@pytest.mark.parametrize("ends", [[3, 3, 11, 16], [0, 0, 0, 16], [1, 2, 3, 16]])
def test_grouped_products(ends):
    def grouped(x, weights, ends):
        return [
            torch._grouped_mm(x, weights, ends),
            torch._grouped_mm(weights, x.T, ends),
            torch._grouped_mm(x.T, x, ends),
        ]

    def in_turn(x, weights, _):
        parts = x.tensor_split(ends[:-1])
        return [
            torch.cat([part @ w for part, w in zip(parts, weights)]),
            torch.cat([w @ part.T for part, w in zip(parts, weights)], 1),
            torch.stack([part.T @ part for part in parts]),
        ]

    # Small whole numbers keep the sums exact in 16 bits.
    x, weights = (drawn(*shape).round().bfloat16() for shape in [(16, 8), (4, 8, 8)])
    arguments = x.detach(), weights.detach(), torch.tensor(ends, dtype=torch.int32)
    assert_same(in_turn, *arguments, imported=load(Function(grouped), arguments))


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (lambda x: x[:, ::2].as_strided((2,), (1,)), "`self` has gaps"),
        (lambda x: x[1:].as_strided((2,), (1,), 0), "`storage_offset` reach outside"),
        (lambda x: x.index_put((x[0] > 0, torch.tensor([0])), x[0, 0]), "`indices` has a mask"),
        (lambda x: aten._linalg_det(x)[1], "LU factors"),
    ],
)
def test_a_refusal_names_the_argument(function, argument):
    with pytest.raises(NotImplementedError, match=argument):
        load(Function(function), (torch.ones(4, 4),))


def test_the_backward_operators_that_autograd_uses():
    def results(x, i):
        z = torch.fft.irfft(torch.fft.rfft(x) * 2j, 4)
        parts = x.masked_scatter(x > 0, x * 2), x.unfold(1, 2, 1), x.diagonal(), x.topk(2)[0], z
        parts += x[i], x.prod(0), x.cumprod(1), x.var(1), x.max(0)[0], x[1:, ::2], x.clamp(0, 1)
        return sum(y.sin().sum() for y in parts)

    x, i = drawn(3, 4), torch.tensor([2, -1, 0])
    compiled = torch.compile(results, backend=compile_graph, fullgraph=True)
    torch.testing.assert_close(*(torch.autograd.grad(f(x, i), x) for f in (compiled, results)))
