"""Tensor operators keep lengths open."""

import pytest
import torch
import torch.nn.functional as F

import ngraph as ng
from ngraph.frontends.torch import load
from ngraph.frontends.torch.tensors import to_array
from tests.frontends.torch.comparing import Function, assert_close


def shapes(x, i):
    # As in a model, a weight fixes the last length.
    x = x * torch.ones(4)
    n, t, _ = x.shape
    return [
        x.view(-1, 4), x.view(n, t, 2, -1).transpose(1, 2).reshape(n, -1), x.flatten(1), x[:, None],
        x[:, None].expand(-1, 3, t, -1), x[:, 1:], x[:, :-1], x[:, -1], x[..., ::2],
        x.repeat(1, 2, 1), torch.ops.aten.slice(x, 1, 0, 2**63 - 1), torch.cat([x, x[:, :1]], 1),
        x.split(2, -1), x.flip(1), x.roll(1, 1), F.pad(i, (1, 2), value=-100), torch.stack([i, i]),
        x.squeeze(1), x.slice_scatter(x[:, 1:], 1, 0, -1), x.select_scatter(x[:, 0], 1, -1),
        x.unfold(1, 2, 1), x.as_strided((n, t - 1, 8), (t * 4, 4, 1)),
    ]  # fmt: skip


def numbers(x, i):
    n, t, _ = x.shape
    steps = torch.arange(t)
    return [
        steps[:, None] >= steps, torch.arange(2, t + 2), torch.arange(t, dtype=torch.float32) / t,
        torch.arange(t - 1, -1, -1), torch.ones(t, t).tril(), torch.full((n, t), t).triu(1), i < t,
        x * t**-0.5, x.mean(1), x.var((0, 1)), x.sum(), x.amax(1), x.max(1), i.cumsum(1), i.any(1),
        x.clamp(max=t), x.logsumexp(1), x.norm(dim=1), x @ x.mT, torch.einsum("nti,nsi->nts", x, x),
        torch.eye(t), torch.rand_like(x) < 2, torch.randint(1, (n, t)), torch.randperm(t).sum(),
    ]  # fmt: skip


def positions(x, i):
    rows, wide = torch.arange(x.shape[0]), i[..., None].expand(-1, -1, 4)
    return [
        x[rows, i[:, 0]], x[0][i], x.gather(1, wide), x.scatter_add(1, wide, x), x.sort(1),
        x.scatter(2, i[..., None], 1.0), x.index_select(1, i[0]), x.index_add(1, i[0], x),
        x.topk(2), x.index_put((i > 0,), x[0, 0]), x.masked_fill(i[..., None] > 0, 0),
        x.masked_scatter(x > 0, x),
    ]  # fmt: skip


@pytest.mark.usefixtures("default")
@pytest.mark.parametrize("backend", ["numpy"], indirect=True)
@pytest.mark.parametrize("function", [shapes, numbers, positions])
def test_one_trace_serves_all_lengths(function):
    torch.manual_seed(0)
    module, traces = Function(function), []
    calls = [(torch.randn(n, t, 4), torch.randint(3, (n, t))) for n, t in [(3, 5), (2, 9), (7, 6)]]
    imported = load(module, calls[0], dynamic=True)

    @ng.jit(dynamic=True)
    def counted(x, i):
        traces.append(1)
        return imported(x, i)

    for tensors in calls:
        for actual, expected in zip(
            counted(*map(to_array, tensors)), module(*tensors), strict=True
        ):
            assert_close(actual, expected)
    assert len(traces) == 1
