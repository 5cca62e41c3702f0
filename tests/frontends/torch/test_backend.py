"""`torch.compile(..., backend="ngraph")`."""

import numpy as np
import pytest
import torch

from ngraph.frontends.torch import backend
from ngraph.tracing.jit import Jitted


@pytest.fixture(autouse=True)
def _fresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def compiled(function, **options):
    return torch.compile(function, backend="ngraph", **options)


def assert_same_with_gradients(function, twin, *tensors):
    results = [f(*tensors) for f in (function, twin)]
    gradients = [torch.autograd.grad(y.square().sum(), tensors) for y in results]

    torch.testing.assert_close(*results)
    torch.testing.assert_close(*gradients)
    assert results[0].stride() == results[1].stride()


@pytest.mark.parametrize("dynamic", [False, None, True])
def test_lengths_that_change(dynamic):
    def function(x, w):
        return (x.reshape(-1, 3) @ w).tanh().view(x.shape[0], -1)[:, 1:] / x.shape[1]

    twin, w = compiled(function, dynamic=dynamic), torch.randn(3, 5, requires_grad=True)
    for shape in [(4, 2), (6, 7), (5, 5), (1, 3)]:
        assert_same_with_gradients(function, twin, torch.randn(*shape, 3, requires_grad=True), w)


def test_tensors_in_any_order_of_dims_cross_without_copies(monkeypatch):
    seen, call = [], Jitted.__call__
    monkeypatch.setattr(Jitted, "__call__", lambda *x: seen.append((x[1], call(*x))) or seen[-1][1])
    x = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    y = compiled(torch.exp)(x)
    [([argument], [result])] = seen

    assert argument.flags.c_contiguous
    assert np.shares_memory(argument, x.numpy())
    assert np.shares_memory(result, y.numpy())
    torch.testing.assert_close(y, x.exp(), check_stride=True)


def test_strided_arguments_graph_breaks_and_writes():
    def function(x, counter):
        counter += 1
        y = x.sin()
        return y * counter if y.sum() > 0 else -y

    x, twin = torch.rand(4, 6, requires_grad=True), compiled(function)
    for view in (x[:, ::2], x.t(), x[0].expand(3, 6)):
        counters = torch.ones(()), torch.ones(())
        torch.testing.assert_close(function(view, counters[0]), twin(view, counters[1]))
        assert counters[1] == 2


def test_bfloat16():
    x = torch.randn(5, dtype=torch.bfloat16, requires_grad=True)

    assert_same_with_gradients(lambda x: x * 2, compiled(lambda x: x * 2), x)


def _dropped(x):
    return torch.nn.functional.dropout(x, 0.5) * x


def _checkpointed(function):
    return lambda x: torch.utils.checkpoint.checkpoint(function, x, use_reentrant=False)


@pytest.mark.parametrize("order", [(compiled, _checkpointed), (_checkpointed, compiled)])
def test_a_checkpoint_differentiates_the_draw_that_was_used(order):
    x = torch.ones(200, requires_grad=True)
    y = order[0](order[1](_dropped))(x)
    y.sum().backward()

    assert set(y.tolist()) == {0, 2}
    torch.testing.assert_close(x.grad, 2 * y)


def test_draws_follow_pytorchs_seed():
    twin = compiled(lambda x: torch.stack([_dropped(x), _dropped(x)]))
    first, second = twin(torch.ones(200)), twin(torch.ones(200))
    torch.manual_seed(0)

    assert torch.equal(twin(torch.ones(200)), first)
    assert not torch.equal(first, second)
    assert not torch.equal(*first)


def test_a_model_without_draws_leaves_the_generator_alone():
    x, before = torch.ones(1, 2, 3, 4), torch.get_rng_state()
    compiled(lambda x: torch.nn.functional.scaled_dot_product_attention(x, x, x))(x)

    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("settings", [{"mode": "max-autotune"}, {"options": {"fast": True}}])
def test_inductors_settings_are_ignored_with_a_warning(settings):
    with pytest.warns(UserWarning, match="no modes or options"):
        assert compiled(torch.neg, **settings)(torch.ones(1)) == -1


def test_an_unsupported_operator_is_named():
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match="special_airy_ai"):
        compiled(torch.special.airy_ai)(torch.ones(2))


def test_the_entry_point_leads_here():
    assert torch._dynamo.lookup_backend("ngraph") is backend.compile_graph
