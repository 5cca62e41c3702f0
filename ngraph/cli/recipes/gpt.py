"""A decoder-only transformer that predicts the next character."""

import math

import numpy as np

import ngraph as ng
from ngraph.cli.past import Past
from ngraph.cli.recipe import Recipe
from ngraph.frontends.neon import Affine, Embedding, GaussianInit, LayerNorm, TransformerBlock


class GPT(ng.Module):
    def __init__(
        self, outputs: ng.Axis, width: int, depth: int, dropout: float, context: int, dtype: str
    ) -> None:
        init, heads = GaussianInit(std=0.02), math.gcd(width, 4)
        self.characters = Embedding(len(outputs), width, init)
        self.positions = Embedding(context, width, init)
        self.blocks = [
            TransformerBlock(heads, init=init, causal=True, dropout=dropout) for _ in range(depth)
        ]
        self.norm = LayerNorm()
        self.head = Affine(init, axes=outputs)
        self.dtype = dtype

    def __call__(self, characters: ng.Op, past: Past | None = None) -> ng.Op:
        positions = ng.arange(characters.axes[1], np.int32) + (past.length if past else 0)
        x = ng.cast(self.characters(characters) + self.positions(positions), self.dtype)
        for block in self.blocks:
            x = past.continued(block, x) if past else block(x)
        return self.head(self.norm(x))


RECIPE = Recipe(
    "gpt",
    GPT,
    "text",
    sizes={"width": 128, "depth": 2, "dropout": 0.0, "context": 32},
    epochs=5,
    batch_size=16,
    optimizer="AdamW(beta2=0.99)",
    learning_rate=3e-3,
    fewest_steps=700,
    warmup=0.05,
    weight_decay=0.1,
    gradient_clip_norm=1.0,
    open_batch=True,
    takes_past=True,
)
