"""Recurrent layers. Cells arrive as products and activations."""

from collections.abc import Sequence

from ngraph.frontends.torch.registry import operator
from ngraph.graph.op import Op
from ngraph.nn.recurrent import Borrowing


@operator("ngraph::recurrent")
def recurrent(
    mode: str,
    x: Op,
    states: Sequence[Op],
    weights: Sequence[Op],
    has_biases: bool,
    layers: int,
    dropout: float,
    bidirectional: bool,
    batch_first: bool,
) -> list[Op]:
    settings = layers, has_biases, batch_first, dropout, bidirectional
    layer = Borrowing(mode, weights, int(states[-1].shape[2]), *settings)
    y, last = layer.forward(x, tuple(states) if mode == "LSTM" else states[0])
    return [y, *last] if mode == "LSTM" else [y, last]
