"""What `load` keeps of a module, and what it refuses."""

import collections
import copy
import dataclasses
import random

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import ngraph as ng
from ngraph.frontends.torch import load
from ngraph.frontends.torch.tensors import to_array
from tests.frontends.torch.comparing import Function, assert_same

X = torch.linspace(-1, 2, 12).reshape(4, 3)


class Net(nn.Module):
    """`function(self, ...)` over these members."""

    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


def stack():
    return nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout(0.5), nn.Linear(3, 3))


def assert_same_gradients(original, steps=1):
    model = load(original, (X,))
    gradient = ng.jit(ng.grad(lambda x: (model(x) ** 2).sum(), model.train_vars()))
    for _ in range(steps):
        original.zero_grad()
        original(X).square().sum().backward()
        for name, actual in gradient(X).items():
            expected = original.get_parameter(name).grad
            assert_allclose(actual, 0 if expected is None else expected, 1e-4, 1e-5, err_msg=name)
    torch.testing.assert_close(model.state_dict(), original.state_dict())


def test_weights_keep_their_names_ties_and_flags():
    original = stack()
    original[3].weight = original[0].weight
    original[0].bias.requires_grad = False
    original.register_buffer("scratch", torch.ones(2), persistent=False)
    model = load(original, (X,))

    assert list(model.train_vars()) == ["0.weight", "1.weight", "1.bias", "3.bias"]
    assert model[3].weight is model[0].weight
    assert dict(model.named_buffers()).keys() == dict(original.named_buffers()).keys()
    assert list(model.state_dict()) == list(original.state_dict())
    assert list(model.freeze("1").unfreeze("0.bias").train_vars()) == [
        *("0.weight", "0.bias", "3.bias")
    ]


def test_the_original_changes_only_when_weights_are_copied_back():
    original = stack()
    before, draws = copy.deepcopy(original.state_dict()), torch.get_rng_state()
    parameters = list(original.parameters())
    model = load(original, (X,))
    model(X), model.eval()(X)
    model[0].bias.value = [1, 2, 3]

    torch.testing.assert_close(original.state_dict(), before)
    assert all(x.training and not x._forward_hooks for x in original.modules())
    assert torch.equal(torch.get_rng_state(), draws)
    assert model.copy_to() is original
    assert all(x is y for x, y in zip(original.parameters(), parameters, strict=True))
    assert original[0].bias.tolist() == [1, 2, 3]
    assert original[1].num_batches_tracked == 1


def test_later_changes_to_the_original_do_not_reach_a_later_export():
    original = stack().eval()
    expected, model = original(X[:2]), load(original, (X,))
    original[2], original[1].eps = nn.Tanh(), 5.0
    original.double()

    assert_allclose(model(X[:2]), to_array(expected), 1e-5)


def test_each_submodule_has_its_own_mode():
    original = stack()
    original[1].eval()
    model = load(original, (X,))

    assert not np.array_equal(model(X), model(X))
    assert model[1].num_batches_tracked.value == 0
    model[2].eval()
    assert_allclose(model(X), to_array(original.eval()(X)), 1e-5)
    model.train()(X)
    assert model[1].num_batches_tracked.value == 1


def test_a_modules_own_train_method_decides_the_modes():
    class Frozen(nn.Sequential):
        def train(self, mode=True):
            super().train(mode)[0].eval()
            return self

    model = load(Frozen(nn.BatchNorm1d(3), nn.Dropout()), (X,)).eval().train()

    assert [x.training for x in model] == [False, True]


def test_a_submodule_can_be_called_and_a_model_can_be_a_part():
    original = stack().eval()
    whole = ng.nn.Sequential(load(original, (X,)), ng.nn.Linear(3, 1)).freeze("0.0")

    assert_allclose(whole[0][0](X), to_array(original[0](X)), 1e-5)
    assert whole(to_array(X)).shape == (4, 1)
    assert len(whole.train_vars()) == 6


def test_copies_checkpoints_and_casts(tmp_path):
    model = load(stack().eval(), (X,))
    twin, expected = copy.deepcopy(model), model(X)
    ng.save(tmp_path / "model.npz", model)
    model[3].bias.value += 1

    assert_array_equal(twin(X), expected)
    assert_allclose(model(X), expected + 1, 1e-5)
    ng.load(tmp_path / "model.npz", model)
    assert model.astype("float64")(X).dtype == np.float64
    assert_allclose(model(X), expected, 1e-5)


def test_results_keep_their_tree():
    Pair = collections.namedtuple("Pair", "left right")
    Box = dataclasses.make_dataclass("Box", ["inside"])

    def function(self, x, *, scale=1, parts=None):
        return {"pair": Pair(x * scale, [None, "text", len(x)]), "box": Box(parts["a"][0] + 1)}

    model = load(Net(function), (X,), {"parts": {"a": [X]}})
    result = model(np.ones((2, 3)), scale=3, parts={"a": [torch.zeros(1)]})

    assert result["pair"].left.tolist() == [[3] * 3] * 2
    assert result["pair"].right == [None, "text", 2]
    assert result["box"]["inside"].tolist() == [1]


def test_arguments_take_the_dtypes_of_the_example():
    model = load(Function(lambda x, n: x.gather(1, n)), (X, torch.zeros(4, 1, dtype=torch.long)))
    [result] = model(np.ones((4, 3)), np.zeros((4, 1), np.int32))

    assert result.dtype == np.float32


@pytest.mark.parametrize("dynamic", [True, "input", ["input"], {"input": [0]}, {"input": {0: 1}}])
def test_dynamic_exports_once(dynamic):
    calls, original = [], nn.Linear(3, 2)
    original.register_forward_hook(lambda *_: calls.append(1))
    model = load(original, (X,), dynamic=dynamic)
    results = [model(X[:2]), model(input=X[:3]), ng.jit(model)(X)]

    assert len(calls) == 1
    for result in results:
        assert_allclose(result, to_array(original(X[: len(result)])), 1e-5)


def test_a_branch_on_a_length_holds_only_for_the_lengths_that_take_it():
    def function(x):
        return x[:3] * (2 if x.shape[0] % 2 else 3) if x.shape[0] != 6 else -x

    model = load(Function(function), (torch.ones(4),), dynamic=True)
    outer = ng.jit(model, dynamic=True)
    for length in (4, 5, 6, 1, 2, 8, 0, 7):
        x = torch.arange(float(length))
        assert model(x)[0].tolist() == outer(x)[0].tolist() == function(x).tolist()


def _no_grad(x):
    with torch.no_grad():
        scale = x.abs().max().add_(1)
        with torch.enable_grad():
            inner = x * 2
    return x / scale + inner


def _write_outside_autograd(x):
    y = x * 2
    y.data[0].clamp_(-1, 1)
    with torch.no_grad():
        y.mul_(3)
    return y * y


class _Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, rate, y):
        ctx.rate = rate
        ctx.save_for_backward(x)
        ctx.mark_non_differentiable(signs := x.sign())
        return x.round() + y, signs

    @staticmethod
    def backward(ctx, gradient, _):
        return -ctx.rate * gradient * ctx.saved_tensors[0], None, 2 * gradient


_reverse = _Reversed.apply


def _checkpointed(is_reentrant):
    return lambda x: torch.utils.checkpoint.checkpoint(torch.tanh, x, use_reentrant=is_reentrant)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x.detach() + x.data,
        _no_grad,
        _write_outside_autograd,
        lambda x: _reverse(x * x, 0.5, x[0]),
        _checkpointed(False),
        lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)),
        lambda x: x * x.max().item(),
        lambda x: x if torch.rand([]) < 0.0 else -x,
    ],
    ids=["detach", "no_grad", "write", "function", "checkpoint", "cond", "item", "layer_drop"],
)
def test_gradients_follow_autograd(function):
    assert_same(function, X.clone().requires_grad_())


@pytest.mark.parametrize("branch", [_no_grad, lambda x: _reverse(x, 0.5, x[0])[0]])
def test_what_steers_gradients_is_refused_in_a_branch(branch):
    with pytest.raises(ValueError, match="not supported in a loop or a branch"):
        load(Function(lambda x: torch.cond(x.sum() > 0, branch, torch.cos, (x,))), (X,))


def test_arguments_may_be_used_as_only_plain_data_can():
    def function(x, weight):
        first, *_ = x.unbind(1)
        first -= 1
        return x.sum(dtype=torch.int32), nn.functional.cross_entropy(x, x.argmax(1), weight)

    assert_same(function, X, torch.rand(3))
    assert load(Function(lambda: torch.ones(2)))()[0].tolist() == [1, 1]


def test_dynamic_may_name_a_starred_parameter():
    calls = []
    model = load(Function(lambda x: calls.append(1) or -x), (X,), dynamic={"tensors": [0]})

    assert_array_equal(model(X[:2])[0], -X[:2])
    assert len(calls) == 1


def test_a_reentrant_checkpoint_passes_gradients_on():
    assert_same_gradients(Net(lambda self, x: _checkpointed(True)(self.a(x)), a=nn.Linear(3, 3)))


def test_a_weight_that_is_clipped_in_place_still_trains():
    def function(self, x):
        self.a.weight.data.clamp_(-0.2, 0.2)
        self.a.bias.data = self.a.bias.data / 2
        return self.a(x)

    assert_same_gradients(Net(function, a=nn.Linear(3, 3)), steps=2)


def test_a_weight_in_a_closure_or_a_list_is_the_same_weight():
    layer = nn.Linear(3, 3)
    weight = layer.weight

    assert_same_gradients(Net(lambda self, x: x @ weight + self.b[0], a=layer, b=[layer.bias]))


def test_tensors_that_forward_replaces_are_state():
    def function(self, x):
        self.total = self.total + x.mean()
        self.last = self.a(x + self.last).detach()
        return self.a(self.last) * self.total

    members = {"total": nn.Buffer(torch.ones(())), "last": torch.zeros(4, 3)}

    assert_same_gradients(Net(function, a=nn.Linear(3, 3), **members), steps=3)


@pytest.mark.parametrize("kind", ["weight_norm", "spectral_norm"])
def test_parametrizations(kind):
    assert_same_gradients(getattr(nn.utils.parametrizations, kind)(nn.Linear(3, 5)), steps=2)


def test_an_assertion_on_values_is_checked_in_each_call():
    model = load(Function(lambda x: torch._assert_async(x.sum() > 0, "too low") or x + 1), (X,))

    assert_array_equal(model(X)[0], X + 1)
    with pytest.raises(ValueError, match="too low"):
        model(-X)


def test_distributions_train_and_check_their_arguments():
    def function(self, x):
        kinds = torch.distributions
        normal = kinds.Normal(self.a(x), x + 2, validate_args=True)
        choice = kinds.Categorical(logits=self.a(x))
        divergence = kinds.kl_divergence(normal, kinds.Normal(0.0, 1.0))
        return divergence + normal.log_prob(x) + choice.entropy()[:, None]

    original = Net(function, a=nn.Linear(3, 3))

    assert_same_gradients(original)
    with pytest.raises(ValueError, match="outside its domain"):
        load(original, (X,))(X - 5)


def test_a_transformer_takes_a_mask_without_being_told_that_it_is_causal():
    def function(self, x):
        mask = nn.Transformer.generate_square_subsequent_mask(len(x))
        return self.a(x, x, src_mask=mask.T, tgt_mask=mask)[:, 0]

    layers = nn.Transformer(4, 2, 1, 1, 4, dropout=0.0, batch_first=True)

    assert_same_gradients(nn.Sequential(nn.Linear(3, 4), Net(function, a=layers)))


def test_batch_norm_without_a_momentum_averages_all_batches():
    def function(self, x):
        return self.a(x) * self.a(x * x)

    assert_same_gradients(Net(function, a=nn.BatchNorm1d(3, momentum=None)), steps=2)


@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_pytorchs_modes_around_an_export_leave_no_trace(mode):
    original = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))
    with mode():
        model = load(original, (X,))

    assert_allclose(model(X), to_array(original(X)), 1e-4, 1e-5)


def test_a_device_is_a_static_argument():
    arguments = X, torch.device("cpu")

    assert_array_equal(load(Net(lambda self, x, to: -x.to(to)), arguments)(*arguments), -X)


def test_a_model_that_needs_a_length_as_a_number_is_exported_for_each():
    with pytest.warns(UserWarning, match="(?s)exported for each shape.*np.sqrt"):
        model = load(Function(lambda x: x / np.sqrt(x.size(0))), (X,), dynamic=True)
        results = model(X), model(X[:3])

    assert_allclose(results[0][0], X / 2, 1e-6)
    assert_allclose(results[1][0], X[:3] / 3**0.5, 1e-6)


@pytest.mark.parametrize("kind", ["full_backward_hook", "full_backward_pre_hook"])
def test_a_modules_hooks_on_gradients_draw_a_warning(kind):
    original = stack().eval()
    getattr(original[3], f"register_{kind}")(lambda *_: None)

    with pytest.warns(UserWarning, match="hooks on gradients"):
        assert_same_gradients(original)


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_torchscript_is_refused_by_name():
    with pytest.raises(TypeError, match=r"1 .* is TorchScript"):
        load(nn.Sequential(nn.ReLU(), torch.jit.script(nn.Linear(3, 3))), (X,))


def test_a_refusal_prints_no_graph(capsys):
    with pytest.raises(ValueError, match=r"torch\.compile"):
        load(Net(_branching), (X,))

    assert "def forward" not in capsys.readouterr().err


def _slope(self, x):
    return torch.autograd.grad(x.requires_grad_().tanh().sum(), x)


def _branching(self, x):
    return x if x.sum() > 0 else -x


def _counting(self, x):
    self.calls += 1
    return x * self.calls


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (_counting, "sets calls as it runs"),
        (lambda self, x: setattr(self, "state", (x, -x)) or x, "sets state as it runs"),
        (lambda self, x: setattr(self, "new", -x) or x, "sets new as it runs"),
        (lambda self, x: self.memory.append(-x) or x, "sets memory as it runs"),
        (lambda self, x: self.register_buffer("late", -x) or x, "sets late as it runs"),
        (lambda self, x: x * random.random(), "repeats that draw"),
        (lambda self, x: x * np.random.rand(), "repeats that draw"),
        (lambda self, x: x.register_hook(torch.neg) and x, "hooks on gradients"),
    ],
)
def test_what_a_graph_cannot_hold_is_said(function, message):
    original = Net(function, calls=0, state=(X, X), memory=[])
    with pytest.warns(UserWarning, match=message):
        load(original, (X,))

    assert original.calls == 0


def test_one_error_lists_every_unsupported_operator_with_its_module():
    original = nn.Sequential(
        Net(lambda self, x: torch.special.airy_ai(x)),
        nn.Sequential(Net(lambda self, x: torch.special.airy_ai(x).nonzero())),
    )
    with pytest.raises(NotImplementedError) as error:
        load(original, (X,))

    assert "aten.special_airy_ai.default, in 0 (Net), 1.0 (Net)" in str(error.value)
    assert "nonzero.default (the shape of its result depends on the data), in 1.0" in str(
        error.value
    )


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: load(Net(_branching), (X,)), ValueError, "(?s)data-dep.*py:\\d+ +return x if"),
        (lambda: load(nn.Linear(5, 2), (X,)), ValueError, "same reduction dim"),
        (lambda: load(nn.Linear(5, 2), (X,), dynamic=True), ValueError, r"\[4, 3\] X \[5, 2\]"),
        (lambda: load(Net(_slope), (X,)), ValueError, "runs autograd in `forward`"),
        (lambda: load(nn.ReLU(), (X.to_sparse(),)), ValueError, "'input' is no dense tensor"),
        (lambda: load(nn.LazyLinear(2), (X,)), ValueError, "'weight' has no values"),
        (lambda: load(torch.relu, (X,)), TypeError, "takes a torch.nn.Module"),
        (lambda: load(nn.ReLU(), X), TypeError, "give a tuple"),
        (lambda: load(nn.ReLU()), TypeError, "missing a required argument"),
        (lambda: load(nn.ReLU(), (object(),)), TypeError, "'input' is a object"),
        (lambda: load(nn.ReLU(), (X,), dynamic=["x"]), ValueError, "no argument is called so"),
        (lambda: load(nn.ReLU(), (X,), dynamic={"input": [2]}), ValueError, "which has 2"),
        (lambda: load(Net(lambda self, x: object()), (X,)), ValueError, "gives a object"),
        (lambda: setattr(load(stack(), (X,)), "0", None), AttributeError, "load it again"),
    ],
)
def test_bad_input_names_its_cause(action, error, message):
    with pytest.raises(error, match=message):
        action()


def test_a_model_whose_distributions_check_their_arguments_trains():
    def function(self, x):
        return -torch.distributions.Normal(self.a(x), 1.0).log_prob(x).mean()

    model, opt = load(Net(function, a=nn.Linear(3, 3)), (X,)), ng.optim.EMA(ng.optim.Muon(0.02))
    weights, before = model.train_vars(), model(X)
    step = ng.jit(lambda x: opt.update(weights, ng.grad(model, weights)(x)))
    for _ in range(5):
        step(X)

    assert model(X) < before
