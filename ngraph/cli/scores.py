"""A model's scores on held-out examples, and those of a guess that learns nothing."""

import math
from typing import Any

import numpy as np

from ngraph.cli.model import Model, log_softmax
from ngraph.cli.problem import PADDING, Problem
from ngraph.cli.team import Team
from ngraph.data.text import trigram_loss


def evaluate(model: Model, problem: Problem, team: Team) -> dict[str, Any]:
    test = problem.data.test
    own = team.share(len(test))
    batches, done = model.logits(test.features, own), own.start
    if model.coding.classes is None:
        predictions = np.concatenate([np.empty((0, 1)), *batches])[:, 0]
        errors = predictions - test.labels[own.start : own.stop]
        loss = team.total(float(np.sum(errors**2)))[0] / len(test)
        return {
            "test_accuracy": None,
            "test_loss": loss,
            "test_rmse": math.sqrt(loss) * model.coding.target_spread,
            "test_r2": 1 - loss / float(test.labels.var()) if np.ptp(test.labels) else None,
        }
    counts = np.bincount(test.labels[test.labels != PADDING])
    loss = correct = recalls = 0.0
    for logits in batches:
        labels = test.labels[done : (done := done + len(logits))]
        logits, labels = logits[labels != PADDING], labels[labels != PADDING]
        loss -= float(log_softmax(logits)[np.arange(len(labels)), labels].sum())
        found = labels[logits.argmax(axis=-1) == labels]
        correct += len(found)
        recalls += float((1 / counts[found]).sum())
    loss, correct, recalls = team.total(loss, correct, recalls)
    scores = {"test_accuracy": correct / int(counts.sum()), "test_loss": loss / int(counts.sum())}
    if problem.text is None:
        scores["test_balanced_accuracy"] = round(recalls / int(np.count_nonzero(counts)), 12)
    return scores


def baselines(problem: Problem) -> dict[str, float]:
    """The scores of a trigram model, of the commonest class in training, or of the mean there."""
    if problem.text is not None:
        return {"trigram_loss": trigram_loss(problem.text)}
    train, test = problem.data.train.labels, problem.data.test.labels
    if problem.coding.classes is None:
        error = math.sqrt(np.mean((test - train.mean()) ** 2))
        return {"baseline_rmse": error * problem.coding.target_spread}
    return {"baseline_accuracy": float(np.mean(test == np.bincount(train).argmax()))}


def summary(problem: Problem, outcome: dict[str, Any]) -> str:
    examples = f"on {len(problem.data.test):,} examples"
    if (text := problem.text) is not None:
        score = (
            f"held-out loss {outcome['test_loss']:.4f} (trigram {outcome['trigram_loss']:.4f}) "
            f"on {len(text.ids) - text.split:,} characters"
        )
    elif outcome["test_accuracy"] is None:
        baseline = f"baseline {outcome['baseline_rmse']:.5g} for the mean"
        score = f"test RMSE {outcome['test_rmse']:.5g} {examples} ({baseline})"
    else:
        score = (
            f"test accuracy {outcome['test_accuracy']:.2%} {examples} "
            f"(baseline {outcome['baseline_accuracy']:.2%} for the commonest class), "
            f"balanced accuracy {outcome['test_balanced_accuracy']:.2%}"
        )
    return (
        f"final loss {outcome['final_loss']:.4f}, {score}, "
        f"{outcome['seconds']:.1f} s on {outcome['backend']}"
    )
