"""An LSTM that predicts the next character."""

import ngraph as ng
from ngraph.cli.past import Past
from ngraph.cli.recipe import Recipe
from ngraph.frontends.neon import LSTM, Affine, Embedding, GaussianInit, XavierInit


class CharLSTM(ng.Module):
    # An LSTM takes a sequence of any length, so only the training loop needs `context`.
    def __init__(
        self, outputs: ng.Axis, width: int, depth: int, dropout: float, context: int, dtype: str
    ) -> None:
        self.embedding = Embedding(len(outputs), 32, GaussianInit(std=1.0))
        self.layers = [
            LSTM(width, XavierInit(), activation=ng.tanh, gate_activation=ng.sigmoid)
            for _ in range(depth)
        ]
        self.head = Affine(XavierInit(), axes=outputs)
        self.dropout, self.dtype = dropout, dtype

    def __call__(self, characters: ng.Op, past: Past | None = None) -> ng.Op:
        x = ng.cast(self.embedding(characters), self.dtype)
        for layer in self.layers:
            x = ng.dropout(past.continued(layer, x) if past else layer(x), self.dropout)
        return self.head(x)


RECIPE = Recipe(
    "char-lstm",
    CharLSTM,
    "text",
    sizes={"width": 256, "depth": 1, "dropout": 0.1, "context": 64},
    epochs=5,
    batch_size=32,
    learning_rate=6e-3,
    fewest_steps=150,
    warmup=0.02,
    gradient_clip_norm=1.0,
    open_batch=True,
    takes_past=True,
)
