import json
import shutil

import numpy as np
import pytest
from scipy.special import ndtr

from tools.bench.cli import main
from tools.bench.namespaces import ngraph_ops
from tools.bench.networks import transformer
from tools.bench.process import ROOT, Dropout
from tools.bench.report import Ratio
from tools.bench.studies import compilation, generation, lengths, switching
from tools.bench.studies.trials import Plan, Trial, alternate, require_agreement

TINY_GPT = {"batch": 2, "tokens": 7, "layers": 2, "width": 8, "heads": 2, "words": 19}
TINY_LENGTHS = {"gpt": "tiny", "count": 4, "shortest": 3, "longest": 6, "most_tokens": 18}
TINY_TEXTS = {"gpt": "tiny", "room": 12, "prompt": 4, "new_tokens": 5, "batches": (1, 3)}


def quick(**changes):
    return Plan(**{"rounds": 1, "backend": "numpy", "pause_seconds": 0, **changes})


class Scripted:
    """Stands for a process whose steps take the given seconds."""

    def __init__(self, seconds, log):
        self.seconds, self.log = iter(seconds), log

    def run(self, steps):
        self.log.append(self)
        seconds = [next(self.seconds) for _ in range(steps)]
        return {"seconds": seconds, "results": seconds, "peak_bytes": 0}


def test_the_shapes_differ_and_reach_their_limits():
    shapes = lengths.draw_shapes(50, 8, 512, 2048)

    batches, tokens = np.transpose(shapes)
    assert len(set(shapes)) == 50
    assert (batches.min(), tokens.min(), tokens.max(), (batches * tokens).max()) == (
        1,
        8,
        512,
        2048,
    )
    assert shapes != sorted(shapes)


def test_more_shapes_than_exist_are_refused():
    with pytest.raises(ValueError, match="there are not 4 shapes"):
        lengths.draw_shapes(4, 2, 3, 4)


def test_compiling_is_the_first_pass_minus_the_second():
    assert Trial(Scripted([10, 7, 1, 2], []), 2, 0).compile_seconds() == 14


def test_the_order_of_turns_reverses():
    log = []
    a, b = (Trial(Scripted(range(9), log), 1, 0) for _ in "ab")

    alternate([a, b], [2, 1])

    assert log == [a.worker, b.worker, b.worker, a.worker]
    assert a.seconds == b.seconds == [0, 1, 2]


def test_steps_are_compared_in_total_and_at_the_worst_shape():
    ours, theirs = np.array([[3, 10], [3, 99], [4, 10]]), np.array([[1, 20]] * 3)

    total, worst = lengths.step_ratios("a peer", [(1, 8), (4, 16)], ours, theirs)

    assert (total.amount, total.base, worst.amount, worst.base) == (13, 21, 3, 1)
    assert worst.title.endswith("1 x 8")


def test_a_switch_is_compared_with_the_call_after_it():
    counts = switching.row_counts([(1, 9), (4, 9)])

    ratios = switching.switch_ratios("x", counts, np.arange(10)[None])

    assert [(x.amount, x.base) for x in ratios] == [(1, 2), (3, 4), (6, 7), (8, 9)]
    assert "a batch of 1 after one of 9" in ratios[1].title


def test_neither_compiling_nor_the_prompt_counts_as_generating():
    assert generation.tokens_a_second(np.array([[99, 99, 99], [99, 1, 3]]), batch=8) == 4


def test_a_ratio_shows_its_parts():
    assert str(Ratio("a", 0.003, 0.002)) == " 1.50  a  (3 ms / 2 ms)"
    assert str(Ratio("b", 2, 50, "traces")) == " 0.04  b  (2 traces / 50 traces)"


def test_a_study_stops_at_losses_that_differ():
    with pytest.raises(Dropout, match="the losses of b are not finite, or differ"):
        require_agreement("losses", {"a": [1, 2], "b": [1, 2.1], "c": [1, 2]})


def gpt_logits(weights, ids, heads):
    """For the word after `ids`. The first gains are 1, and the first biases 0."""
    table, positions, *matrices = (w.astype(float) for w in weights if w.ndim == 2)
    x = table[ids] + positions[: len(ids)]

    def norm(x):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)

    for joint, out, up, down in zip(*[iter(matrices)] * 4):
        q, k, v = (norm(x) @ joint).reshape(len(ids), 3, heads, -1).transpose(1, 2, 0, 3)
        shares = np.tril(np.exp(q @ k.swapaxes(1, 2) / q.shape[2] ** 0.5))
        x = x + np.hstack(list(shares / shares.sum(-1, keepdims=True) @ v)) @ out
        h = norm(x) @ up
        x = x + h * ndtr(h) @ down
    return norm(x)[-1] @ table.T


def test_the_cache_gives_the_logits_of_the_whole_text():
    model = transformer.gpt_with_cache(**TINY_GPT)
    step, [text] = ngraph_ops.greedy_step(model), model.batches[0]

    for start, end in [(0, 3), (3, 4), (4, 5)]:
        tokens, logits = step(text[:, start:end], start)

        expected = np.array([gpt_logits(model.weights, row[:end], heads=2) for row in text])
        assert tokens.tolist() == expected.argmax(1).tolist()
        np.testing.assert_allclose(logits, expected.max(1), rtol=1e-4)


@pytest.mark.parametrize("with_torch", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_lengths_counts_the_compilations(with_torch):
    if with_torch:
        pytest.importorskip("torch")

    traces, *others = lengths.measure(quick(with_torch=with_torch), TINY_LENGTHS)

    # A batch of one row is traced by itself.
    assert (traces.amount, traces.base) == (2, 4)
    assert len(others) == 5 + 2 * with_torch


@pytest.mark.slow
def test_switching_covers_both_directions_in_each_mode():
    ratios = switching.measure(quick(), {"width": 8, "pairs": [(1, 5)]})

    assert len({ratio.title for ratio in ratios}) == 8


@pytest.mark.slow
def test_pytorch_generates_the_same_text():
    pytest.importorskip("torch")

    ratios = generation.measure(quick(), TINY_TEXTS)

    assert [ratio.title.removeprefix("tokens a second at ") for ratio in ratios] == [
        "batch 1, over eager PyTorch's",
        "batch 1: bfloat16 weights over float32",
        "batch 3, over eager PyTorch's",
    ]


def test_the_command_reports_one_study_though_another_fails(tmp_path, monkeypatch, capsys):
    (tmp_path / "torch.py").write_text("import a_module_that_is_absent")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(generation, "USUAL", {**TINY_TEXTS, "batches": [2]})
    monkeypatch.setattr(compilation, "USUAL", TINY_GPT)

    status = main(["--generation", "--compilation", "--json", "--rounds=1", "--backend=numpy"])

    printed = json.loads(capsys.readouterr().out)
    [found] = printed["results"]["compilation"]
    assert status == 1
    assert found["ratio"] == found["amount"] / found["base"]
    assert "pip install '.[bench]'" in printed["failures"]["generation"]


@pytest.mark.slow
def test_another_checkout_runs_its_own_code_alone(tmp_path):
    plan = quick(beside=tmp_path)
    shutil.copytree(ROOT / "ngraph", tmp_path / "ngraph")
    with pytest.raises(Dropout, match="ngraph_numpy was imported from"):
        compilation.measure(plan, TINY_GPT)
    shutil.copytree(ROOT / "transformers", tmp_path / "transformers")

    _, beside = compilation.measure(plan, TINY_GPT)

    assert beside.title.endswith(f"over the checkout {tmp_path}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--lengths --beside .", "--beside goes with --compilation"),
        ("--compilation --beside absent", "absent is not a checkout"),
        ("--generation --odd", "--generation has its own model and sizes"),
        ("--switching --rounds 0", "must be above 0"),
    ],
)
def test_options_that_do_not_fit_are_refused(arguments, message, capsys):
    with pytest.raises(SystemExit):
        main(arguments.split())

    assert message in capsys.readouterr().err
