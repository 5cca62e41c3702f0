"""`ngraph generate`."""

import unicodedata
from argparse import Namespace
from collections.abc import Sequence

import numpy as np

from ngraph.cli import checkpoints
from ngraph.cli.recipe import Recipe


def generate(options: Namespace, recipes: Sequence[Recipe]) -> None:
    checkpoint = checkpoints.read(options.checkpoint, recipes)
    vocabulary = checkpoint.coding.classes
    if checkpoint.recipe.inputs != "text" or vocabulary is None:
        raise ValueError(f"{checkpoint.path}: not a model of text; use ngraph predict")
    prompt = unicodedata.normalize("NFC", options.prompt).replace("\r\n", "\n")
    if unknown := [character for character in prompt if character not in vocabulary]:
        raise ValueError(f"--prompt has {unknown[0]!r}, which the training text did not")
    # Without a prompt, begin as after the end of a line.
    start = prompt or ("\n" if "\n" in vocabulary else vocabulary[0])
    ids = [vocabulary.index(character) for character in start]
    model, [context] = checkpoint.model(), checkpoint.coding.shape
    rng = np.random.default_rng(options.seed)

    print(prompt, end="")
    for _ in range(options.length):
        recent = ids[-context:]
        # The model is causal, so what fills the window after them has no effect.
        [logits] = model.logits(np.array([recent + [0] * (context - len(recent))], np.int32))
        scores = logits[0, len(recent) - 1]
        # The largest score after Gumbel noise is a draw from softmax(scores / temperature).
        ids.append(int(np.argmax(scores + options.temperature * rng.gumbel(size=len(scores)))))
        print(vocabulary[ids[-1]], end="", flush=True)
    print()
