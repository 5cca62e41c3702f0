"""A decoder-only transformer that predicts the next character."""

import math

import ngraph as ng
from ngraph import nn
from ngraph.cli.past import Past
from ngraph.cli.recipe import Recipe


class Block(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        heads = math.gcd(width, 4)
        self.heads = [ng.make_axis(heads, "head"), ng.make_axis(width // heads, "depth")]
        self.norm = nn.LayerNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.dropout = dropout

    def forward(self, x: ng.Op, past: Past | None) -> ng.Op:
        role = ng.make_axis(3, "role")
        joint = ng.split_axis(self.qkv(self.norm(x)), "C", [role, *self.heads])
        q, k, v = (ng.slice_along_axis(joint, role, n) for n in range(3))
        k, v = (ng.rename(x, {"REC": "key"}) for x in (past.extended(k, v) if past else (k, v)))
        attended = ng.attention(
            q, k, v, key_axis="key", feature_axis="depth", causal="REC", dropout=self.dropout
        )
        x = x + ng.dropout(self.mix(ng.merge_axes(attended, self.heads, "C")), self.dropout)
        return x + ng.dropout(self.mlp(x), self.dropout)


class GPT(nn.Module):
    def __init__(
        self,
        outputs: ng.Axis,
        example: ng.Axes,
        width: int,
        depth: int,
        dropout: float,
        context: int,
    ) -> None:
        self.characters = nn.Embedding(len(outputs), width)
        self.positions = nn.Embedding(context, width)
        self.blocks = [Block(width, dropout) for _ in range(depth)]
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, len(outputs)))
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.Embedding):
                nn.init.normal_(layer.weight, std=0.02)
            if isinstance(layer, nn.Linear):
                nn.init.zeros_(layer.bias)

    def forward(self, characters: ng.Op, past: Past | None = None) -> ng.Op:
        positions = ng.arange(characters.axes[1]) + (past.length if past else 0)
        x = self.characters(characters) + self.positions(positions)
        for block in self.blocks:
            x = block(x, past)
        logits: ng.Op = self.head(x)
        return logits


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
