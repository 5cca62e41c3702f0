"""Fine-tune PyTorch's DistilBERT on sentences of any length, and save it for `from_pretrained`.

In a clone of ngraph, first run `pip install '.[torch]' transformers`.
"""

import numpy as np

import ngraph as ng
from ngraph.frontends.torch import load
from transformers import AutoModelForSequenceClassification, AutoTokenizer

NAME = "distilbert/distilbert-base-uncased"
BATCHES = [
    {"The soup was wonderful.": 1, "The soup was cold and bland.": 0},
    {"A film that I would gladly see again.": 1, "It put me to sleep.": 0, "Superb!": 1},
    {"Friendly staff.": 1, "Rude staff, a filthy room, and no hot water for three days.": 0},
]


def main(folder: str = "reviews", epochs: int = 10) -> None:
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    original = AutoModelForSequenceClassification.from_pretrained(NAME).train()
    batches = [
        dict(tokenizer([*texts], padding=True, return_tensors="np"))
        | {"labels": np.array([*texts.values()])}
        for texts in BATCHES
    ]
    model, optimizer = load(original, kwargs=batches[0], dynamic=True), ng.optim.AdamW(5e-5)

    @ng.jit(dynamic=True)
    def train(batch: dict[str, ng.Op]) -> ng.Op:
        weights = model.train_vars()
        gradients, loss = ng.grad(lambda: model(**batch)["loss"], weights, return_value=True)()
        optimizer.update(weights, gradients)
        return loss

    for epoch in range(epochs):
        print(f"epoch {epoch}: loss {np.mean([train(batch) for batch in batches]):.3f}")
    model.copy_to(original).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


if __name__ == "__main__":
    main()
