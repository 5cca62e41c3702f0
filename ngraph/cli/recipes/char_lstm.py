"""An LSTM that predicts the next character."""

import ngraph as ng
from ngraph import nn
from ngraph.cli.past import Past
from ngraph.cli.recipe import Recipe


class CharLSTM(nn.Module):
    # An LSTM takes a sequence of any length, so only the training loop needs `context`.
    def __init__(
        self,
        outputs: ng.Axis,
        example: ng.Axes,
        width: int,
        depth: int,
        dropout: float,
        context: int,
    ) -> None:
        self.embedding = nn.Embedding(len(outputs), 32)
        self.lstm = nn.LSTM(32, width, depth, dropout=dropout)
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, len(outputs)))
        for weight in [*self.lstm.parameters(), *self.head.parameters()]:
            if weight.ndim == 2:
                nn.init.kaiming_uniform_(weight, nonlinearity="linear")
            else:
                nn.init.zeros_(weight)

    def forward(self, characters: ng.Op, past: Past | None = None) -> ng.Op:
        x = self.embedding(characters)
        logits: ng.Op = self.head(past.continued(self.lstm, x) if past else self.lstm(x)[0])
        return logits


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
