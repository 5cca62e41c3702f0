"""The fastest way to run a training step in each peer, whatever the model."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tools.bench import precision
from tools.bench.workloads import Array, Step

TORCH_DEVICE = os.environ.get("BENCH_DEVICE", "cpu")


def jax_step(loss: Callable[..., Any], weights: Sequence[Array], optimizer: Any) -> Step:
    """One jitted call with donated state, for `loss(weights, *batch)` and an Optax optimizer."""
    return jax_step_with_statistics(
        lambda weights, _, *batch: (loss(weights, *batch), []), weights, [], optimizer
    )


def jax_step_with_statistics(
    loss: Callable[..., Any], weights: Sequence[Array], statistics: Sequence[Array], optimizer: Any
) -> Step:
    """Likewise for `loss(weights, statistics, *batch)`, which also gives the new statistics."""
    import jax
    import optax

    jax.config.update("jax_cpu_enable_async_dispatch", False)

    def update(state: Any, *batch: Any) -> Any:
        parameters, running, slots = state
        differentiated = jax.value_and_grad(loss, has_aux=True)
        (value, running), gradients = differentiated(parameters, running, *batch)
        changes, slots = optimizer.update(gradients, slots, parameters)
        return (optax.apply_updates(parameters, changes), running, slots), value

    jitted = jax.jit(update, donate_argnums=0)
    initial = [jax.numpy.array(w) for w in weights]
    # Jitted, the slots take one compilation instead of one for each shape.
    state = (initial, [jax.numpy.array(x) for x in statistics], jax.jit(optimizer.init)(initial))

    def step(*batch: Array) -> float:
        nonlocal state
        state, value = jitted(state, *batch)
        return float(value)

    return step


def torch_tensor(array: Array) -> Any:
    import torch

    return torch.from_numpy(array).to(TORCH_DEVICE)


def torch_parameters(weights: Sequence[Array]) -> list[Any]:
    import torch

    return [torch.nn.Parameter(torch_tensor(w.copy())) for w in weights]


def torch_on_ranks(loss: Callable[..., Any], parameters: Sequence[Any]) -> Any:
    import torch

    model = torch.nn.Sequential(torch.nn.ParameterList(parameters))
    model.forward = loss
    return torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)


def _under_autocast(function: Callable[..., Any]) -> Callable[..., Any]:
    import torch

    def mixed(*arguments: Any) -> Any:
        with torch.autocast(TORCH_DEVICE, torch.bfloat16):
            return function(*arguments)

    return mixed


def torch_forward(function: Callable[..., Any], compiled: bool, fullgraph: bool) -> Any:
    import torch

    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    cudnn.allow_tf32 = matmul.allow_tf32 = precision.chosen() != "float32"
    cudnn.benchmark = True
    if precision.chosen() == "bfloat16":
        function = _under_autocast(function)
    if not compiled:
        return function
    mode = None
    if TORCH_DEVICE == "cuda":
        from torch._inductor import config

        # Otherwise it would go on without CUDA graphs where it cannot capture one.
        mode, config.triton.cudagraph_or_error = "reduce-overhead", fullgraph
    return torch.compile(function, fullgraph=fullgraph, dynamic=False, mode=mode)


def torch_step(
    loss: Callable[..., Any], optimizer: Any, compiled: bool, fullgraph: bool = True
) -> Step:
    import torch

    forward = torch_forward(loss, compiled, fullgraph)
    given = torch.from_numpy if TORCH_DEVICE == "cpu" else torch_tensor
    parameters = [p for group in optimizer.param_groups for p in group["params"]]

    def step(*batch: Array) -> float:
        value = forward(*map(given, batch))
        value.backward()
        optimizer.step()
        # This is `zero_grad` without its profiling hooks.
        for parameter in parameters:
            parameter.grad = None
        return float(value.item())

    return step


def pytensor_inputs(batch: Sequence[Array]) -> list[Any]:
    import pytensor.tensor as pt

    return [pt.tensor(dtype=x.dtype.name, shape=x.shape) for x in batch]


def pytensor_parameters(weights: Sequence[Array]) -> list[Any]:
    import pytensor

    return [pytensor.shared(w.copy(), shape=w.shape) for w in weights]


def pytensor_sgd(loss: Any, weights: list[Any], rate: float) -> dict[Any, Any]:
    import pytensor

    return {w: w - np.float32(rate) * g for w, g in zip(weights, pytensor.grad(loss, weights))}


def pytensor_adam(loss: Any, weights: list[Any], rate: float) -> dict[Any, Any]:
    import pytensor
    import pytensor.tensor as pt

    beta1, beta2, eps = 0.9, 0.999, 1e-8
    count = pytensor.shared(np.float64(1))
    updates = {count: count + 1}
    # Both bias corrections are scalars, which leaves one root and one division for each element.
    root = pt.sqrt(1 - np.float64(beta2) ** count)
    size = (rate * root / (1 - np.float64(beta1) ** count)).astype("float32")
    floor = (eps * root).astype("float32")
    for w, g in zip(weights, pytensor.grad(loss, weights)):
        m, v = pytensor_parameters([np.zeros_like(w.get_value())] * 2)
        updates[m] = beta1 * m + (1 - beta1) * g
        updates[v] = beta2 * v + (1 - beta2) * g * g
        updates[w] = w - size * updates[m] / (pt.sqrt(updates[v]) + floor)
    return updates


def pytensor_step(inputs: list[Any], loss: Any, updates: dict[Any, Any]) -> Step:
    import pytensor

    train = pytensor.function(inputs, loss, updates=updates, trust_input=True)
    return lambda *batch: float(train(*batch))
