"""`ngraph generate`."""

import unicodedata
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

import ngraph as ng
from ngraph.cli import checkpoints
from ngraph.cli.model import Model
from ngraph.cli.past import Past
from ngraph.cli.recipe import Recipe
from ngraph.graph.guards import LEAST_OPEN
from ngraph.util.dtypes import Array


def _from_whole_window(model: Model, ids: list[int]) -> Array:
    """The logits of the character after `ids`."""
    [context] = model.coding.shape
    recent = ids[-context:]
    # The model is causal, so what fills the window after them has no effect.
    [logits] = model.logits(np.array([recent + [0] * (context - len(recent))], np.int32))
    return np.asarray(logits[0, len(recent) - 1])


class _FromPast:
    """As `_from_whole_window` for a text that grows, but it reuses what earlier calls computed."""

    def __init__(self, model: Model) -> None:
        self._model, [self._context] = model, model.coding.shape
        self._past, self._done = Past(self._context), 0
        self._step = ng.jit(
            self._logits, axes=(["N", "REC"], None), dynamic=["REC", "raised_start"]
        )

    def _logits(self, characters: ng.Op, raised_start: int) -> ng.Op:
        self._past.start_at(raised_start - LEAST_OPEN)
        logits = self._model.applied(characters, False, self._past)
        return ng.axes_with_order(logits, [*characters.axes, self._model.outputs])

    def __call__(self, ids: list[int]) -> Array:
        recent = ids[-self._context :]
        # Once the window moves, all in it changes, as its first character is gone.
        done = self._done if len(ids) <= self._context else 0
        # Lengths of 0 and 1 would each compile again. So a lone character takes the one before it
        # along, or else a filler after it, and the start is raised.
        fewest = min(LEAST_OPEN, self._context)
        start = max(min(done, len(recent) - fewest), 0)
        new = recent[start:] + [0] * (fewest - len(recent))
        logits = self._step(np.array([new], np.int32), start + LEAST_OPEN)
        self._done = len(recent)
        return np.asarray(np.asarray(logits)[0, len(recent) - start - 1], np.float64)


def scorer(model: Model) -> Callable[[list[int]], Array]:
    """A function from a text that grows to the logits of its next character."""
    return _FromPast(model) if model.recipe.takes_past else partial(_from_whole_window, model)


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
    next_scores = scorer(checkpoint.model())
    rng = np.random.default_rng(options.seed)

    print(prompt, end="")
    for _ in range(options.length):
        scores = next_scores(ids)
        # The largest score after Gumbel noise is a draw from softmax(scores / temperature).
        ids.append(int(np.argmax(scores + options.temperature * rng.gumbel(size=len(scores)))))
        print(vocabulary[ids[-1]], end="", flush=True)
    print()
