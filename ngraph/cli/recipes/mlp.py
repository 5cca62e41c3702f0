"""A multilayer perceptron, each layer half as wide as the one before."""

import ngraph as ng
from ngraph.cli.recipe import Recipe
from ngraph.frontends.neon import Affine, KaimingInit, XavierInit


class MLP(ng.Module):
    def __init__(self, outputs: ng.Axis, width: int, depth: int, dropout: float) -> None:
        self.hidden = [
            Affine(KaimingInit(), nout=max(width >> level, 1), activation=ng.relu)
            for level in range(depth)
        ]
        self.head = Affine(XavierInit(), axes=outputs)
        self.dropout = dropout

    def __call__(self, x: ng.Op) -> ng.Op:
        for layer in self.hidden:
            x = ng.dropout(layer(x), self.dropout)
        return self.head(x)


RECIPE = Recipe(
    "mlp",
    MLP,
    "vectors",
    sizes={"width": 256, "depth": 2, "dropout": 0.0},
    epochs=20,
    batch_size=64,
    optimizer="AdamW",
    learning_rate=2e-3,
    total_decay=2.0,
    open_batch=True,
)
