"""What backward operators are made of. Only `torch.compile` brings them.

Each stands beside its forward operator, unless PyTorch's decomposition of it is as fast.
"""

from collections.abc import Callable

from ngraph.autodiff.derivatives import Backward, as_seed, or_zeros
from ngraph.graph.op import Op
from ngraph.graph.rules import identity
from ngraph.ops.elementwise.base import cast
from ngraph.ops.views import positional


def pulled_back(forward: Callable[..., Op], cotangent: Op, *xs: Op) -> list[Op]:
    """The gradients by `xs`. Where `forward` is linear in one, any op of its shape will do."""
    # One tensor may have several roles, and each has its own gradient.
    fresh = [identity(x) for x in xs]
    y = positional(forward(*fresh))
    seeds = {y: as_seed(cast(cotangent, y.dtype), y)}
    backward = Backward(seeds, since=fresh[0].serial, by=set(fresh))
    return [or_zeros(backward.cotangent_of(x), x) for x in fresh]
