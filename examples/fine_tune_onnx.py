"""Download a sentence encoder as ONNX, and fine-tune it to tell praise from complaints.

In a clone of ngraph, first run `pip install '.[onnx]' huggingface_hub 'tokenizers<1'`.
"""

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import ngraph as ng
from ngraph.frontends.onnx import load

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVIEWS = {
    "The soup was wonderful.": 1,
    "The soup was cold and bland.": 0,
    "A film that I would gladly see again.": 1,
    "A film that put me to sleep.": 0,
    "This phone lasts all week.": 1,
    "This phone broke in a week.": 0,
    "Friendly staff and a spotless room.": 1,
    "Rude staff and a filthy room.": 0,
}


class Classifier(ng.Module):
    def __init__(self) -> None:
        self.encoder = load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
        self.head = ng.variable(initial_value=np.random.default_rng(0).normal(0, 0.05, (384, 2)))

    def __call__(self, ids: ng.Op, mask: ng.Op) -> ng.Op:
        states = self.encoder(input_ids=ids, attention_mask=mask, token_type_ids=ids * 0)
        weights = mask.astype(np.float32)[..., None]
        return (states * weights).sum(axis=1) / weights.sum(axis=1) @ self.head


def main(steps: int = 12) -> list[float]:
    """Returns the loss of each step."""
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    # The tokenizer pads to 128 with the token 0, and these texts need only 16.
    ids = np.array([tokenizer.encode(text).ids[:16] for text in REVIEWS])
    model = Classifier()
    optimizer = ng.optim.AdamW(5e-5)

    def loss(ids: ng.Op, labels: ng.Op) -> ng.Op:
        return ng.softmax_cross_entropy(model(ids, ids > 0), labels).mean()

    @ng.jit
    def train(*batch: ng.Op) -> ng.Op:
        gradients, value = ng.grad(loss, model.train_vars(), return_value=True)(*batch)
        optimizer.update(model.train_vars(), gradients)
        return value

    losses = [float(train(ids, np.array(list(REVIEWS.values())))) for _ in range(steps)]
    print(f"loss {losses[0]:.3f} -> {losses[-1]:.3f}, training {len(model.train_vars())} tensors")
    return losses


if __name__ == "__main__":
    main()
