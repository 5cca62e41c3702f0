"""Computing only the part of a tensor that is read.

A classifier takes one token of an encoder's result, so the last layer need not compute the others.
This has to come before differentiation, as a backward pass reads all of each activation.
"""

import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from ngraph.frontends.torch.registry import name_of
from ngraph.graph.op import Op

_ELEMENTWISE = ("alias", "clone", "detach", "_to_copy", "native_dropout")


class Part(NamedTuple):
    """`x[..., start:stop, ...]`. The dim counts from the end, as broadcasting does."""

    dim: int
    start: int | None
    stop: int | None

    def of(self, x: Op) -> Op:
        part: Op = x[(..., slice(self.start, self.stop), *[slice(None)] * (-1 - self.dim))]
        return part


def _kind(node: Any) -> str:
    return name_of(node.target).partition(".")[0] if node.op == "call_function" else ""


def _shape(node: Any) -> list[str]:
    """As text, since to compare symbols would add guards. Empty for what is no tensor."""
    value: Any = getattr(node, "meta", {}).get("val")
    value = value[0] if isinstance(value, tuple | list) and value else value
    return list(map(str, value.shape)) if torch.is_tensor(value) else []


def _taken_by(node: Any) -> Part | None:
    """The part of its argument that a `select` or a `slice` gives."""
    if _kind(node) not in ("select", "slice") or any(hasattr(x, "meta") for x in node.args[1:]):
        return None
    rank = len(_shape(node.args[0]))
    settings: list[Any] = [0, None, None, 1]
    settings[: len(node.args) - 1] = node.args[1:]
    dim, start, stop, step = settings
    stop = (start + 1 or None) if _kind(node) == "select" else stop
    return Part(dim % rank - rank, start, stop) if step == 1 and not node.kwargs else None


def _needs(node: Any, part: Part) -> dict[int, Part] | None:
    """By position, the parts of arguments that give this part of the result. Others are whole."""
    kind, shape, dim = _kind(node), _shape(node), part.dim

    def unless_broadcast(*positions: int) -> dict[int, Part]:
        shapes = {n: _shape(node.args[n]) for n in positions if n < len(node.args)}
        return {n: part for n, own in shapes.items() if len(own) >= -dim and own[dim] != "1"}

    if shape[dim] == "1" or any(hasattr(x, "meta") and _shape(x) for x in node.kwargs.values()):
        return None
    if node.target is operator.getitem:
        # Its other result is a mask, which would be read whole.
        is_alone = _kind(node.args[0]) == "native_dropout" and len(node.args[0].users) == 1
        return {0: part} if is_alone else None
    if kind in _ELEMENTWISE or torch.Tag.pointwise in getattr(node.target, "tags", ()):
        return unless_broadcast(*range(len(node.args)))
    if kind == "linear" and dim < -1:
        return {0: part}
    if kind in ("layer_norm", "rms_norm") and dim < -len(node.args[1]):
        return {0: part}
    if kind == "scaled_dot_product_attention" and dim == -2:
        is_causal = any(node.args[5:6]) or node.kwargs.get("is_causal")
        return None if is_causal else unless_broadcast(0, 3)
    if kind == "permute":
        return {0: part._replace(dim=node.args[1][dim] % len(shape) - len(shape))}
    if kind == "transpose":
        a, b = (n % len(shape) - len(shape) for n in node.args[1:])
        return {0: part._replace(dim={a: b, b: a}.get(dim, dim))}
    kept, source = len(shape) + dim + 1, _shape(node.args[0]) if node.args else []
    if kind == "view" and name_of(node.target) == "view.default" and shape[:kept] == source[:kept]:
        return {0: part._replace(dim=kept - 1 - len(source))}
    return None


class Narrowing:
    """`parts` has the nodes of which only that part is computed."""

    def __init__(self, graph: Any) -> None:
        self.parts: dict[Any, Part] = {}
        self._needs: dict[Any, Mapping[int, Part]] = {}
        for node in reversed(graph.nodes):
            asked = {part for user in node.users for part in self._asked(user, node)}
            part = asked.pop() if len(asked) == 1 else None
            if part and node.op == "call_function" and (needs := _needs(node, part)):
                self.parts[node], self._needs[node] = part, needs

    def _asked(self, user: Any, node: Any) -> list[Part | None]:
        needs: Mapping[int, Part | None] = self._needs.get(user) or {0: _taken_by(user)}
        found = [needs.get(n) for n, x in enumerate(user.args) if x is node]
        return found or [None]

    def arguments(self, node: Any, args: list[Any]) -> list[Any]:
        """The arguments with which `node` gives what its users expect."""
        args = list(args)
        for n, part in self._needs.get(node, {}).items():
            args[n] = args[n] if node.args[n] in self.parts else part.of(args[n])
        if node in self.parts and _kind(node) == "view":
            kept = len(args[1]) + self.parts[node].dim + 1
            # A length of -1 could not be worked out for an empty part.
            traced = node.meta["val"].shape[kept:]
            rest = [n if type(n) is int else given for n, given in zip(traced, args[1][kept:])]
            args[1] = [*args[0].shape[:kept], *rest]
        elif node not in self.parts and _taken_by(node) and node.args[0] in self.parts:
            args[2:4] = [0] if _kind(node) == "select" else [None, None]
        return args
