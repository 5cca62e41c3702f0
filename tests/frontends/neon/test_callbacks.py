import io
import logging

import h5py
import numpy as np
import pytest

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.frontends.neon import callbacks as cb
from ngraph.frontends.neon.arrayiterator import ArrayIterator
from ngraph.frontends.neon.bound import make_bound_computation
from ngraph.frontends.neon.logging import PBStreamHandler, ProgressBar

N = ng.make_axis(2, "N")


@pytest.fixture
def t():
    return ngt.allocate_transformer("numpy")


def test_a_bound_computation_takes_and_gives_dicts(t):
    x, i = ng.placeholder([N]), ng.placeholder([])
    bound = make_bound_computation(t, {"sum": x + i, "less": x - i}, {"iteration": i, 0: x})

    results = bound({0: [1, 2], "iteration": 1, "other": None})

    assert (bound.input_keys, bound.output_keys) == ((0, "iteration"), ("less", "sum"))
    assert {k: x.tolist() for k, x in results.items()} == {"less": [0, 1], "sum": [2, 3]}
    with pytest.raises(KeyError, match="iteration"):
        bound({0: [1, 2]})


def fed(data, step):
    data["fed"] = data["iteration"], step


@pytest.mark.parametrize("contained", [False, True])
@pytest.mark.parametrize(
    ("run", "first", "feeds"),
    [
        (lambda data, c: cb.loop_train(data, lambda batch: 1 / 0, c), 1, False),
        (lambda data, c: cb.loop_train(data, None, c), 1, False),
        (lambda data, c: cb.loop_train(data, computation=len, callbacks=c), 1, False),
        (lambda data, c: cb.loop_train(data, c), 0, False),
        (lambda data, c: cb.loop_train(data, callbacks=c), 0, False),
        (lambda data, c: cb.loop_train(data, c, fed), 0, True),
        (lambda data, c: cb.loop_train(data, c, train_feed_wrapper=fed), 0, True),
    ],
)
def test_both_forms_of_loop_train_fire_the_phases_in_order(t, run, first, feeds, contained):
    seen = []

    def note(phase, data=None, idx=None):
        seen.append((phase.value, idx, data and (data["iteration"], data.get("fed"))))

    container = cb.CallbackContainer(t, None, 2, [lambda _, __, *rest: note(*rest)])
    run(ArrayIterator(np.arange(4), 2), container if contained else note)

    batches = [(p, n, (n + first, (n + 1, n) if feeds else None)) for n in (0, 1) for p in (4, 5)]
    assert seen == [(0, None, None), *batches, (1, None, None)]


def test_default_callbacks_train_log_evaluate_and_save(t, tmp_path, capsys):
    x, w = ng.placeholder([N]), ng.variable([], initial_value=0)
    cost = ng.sequential([ng.assign(w, w + 1), ng.mean(x, out_axes=())])
    train = make_bound_computation(t, {"batch_cost": cost}, {0: x})
    loss = make_bound_computation(t, {"error": x * w}, {0: x})
    held_out, saver = ArrayIterator(np.array([1, 2, 6]), 2), ng.Saver()
    saver.setup_save(t, train)
    earlier = cb.CallbackContainer(t, tmp_path / "out.h5", 9)
    callbacks = cb.make_default_callbacks(t, tmp_path / "out.h5", 2, train, 4, held_out, loss)
    callbacks.insert(0, cb.RunTimerCallback())
    callbacks.append(cb.TrainSaverCallback(saver, tmp_path / "w", 2))

    cb.loop_train(ArrayIterator(np.arange(10), 2), train, callbacks)

    assert not list(earlier) and isinstance(next(iter(callbacks)), cb.RunTimerCallback)
    with h5py.File(tmp_path / "out.h5") as file:
        assert file["config"].attrs["total_iterations"] == 4
        assert file["cost/train"][:].tolist() == [0.5, 2.5, 4.5, 6.5, 8.5]
        assert file["cost/error"][:].tolist() == [6, 12] and file["time/loss"].shape == (2,)
        assert 0 < file["time/train/start_time"][0] <= file["time/train/end_time"][0]
    with np.load(tmp_path / "w_1.npz") as first, np.load(tmp_path / "w_3.npz") as second:
        assert (first[w.name], second[w.name]) == (2, 4)
    printed = capsys.readouterr().out
    assert "Interval 2 Iteration 4 complete.  Avg Train cost: 5.5" in printed
    assert "Training complete.  Avg losses: {'error': 15.0}" in printed


def test_evaluation_counts_each_example_once_and_scores_results(t):
    scores = np.array([[7, 6, 5, 4, 3, 2, 1], [1, 2, 3, 4, 5, 6, 7], [1, 2, 3, 4, 5, 6, 7]])
    data = ArrayIterator({"x": {"data": scores}, "label": {"data": [0, 2, 1]}}, 2, 5)
    x = ng.placeholder([N, ng.make_axis(7, "Y")])
    by_class = ng.axes_with_order(x, x.axes[::-1])
    outputs = {"results": by_class, "first": by_class[:1, :]}
    bound = make_bound_computation(t, outputs, {"fed": x})
    next(data)

    means = cb.loop_eval(data, bound, True, lambda data: data.update(fed=data["x"]))

    assert means == {"first": 3, "top_1_acc": 1 / 3, "top_5_acc": 2 / 3}


def test_bad_callbacks_are_named(t):
    with pytest.raises(ValueError, match="frequency"):
        cb.TrainLoggerCallback(0)
    with pytest.raises(ValueError, match="loss computation"):
        cb.make_default_callbacks(t, None, 1, dict, 1, eval_set=[])
    with pytest.raises(ValueError, match="batch_cost"):
        cb.loop_train([{}], cb.make_default_callbacks(t, None, 1, dict, 1, use_progress_bar=False))


def test_a_progress_bar_serves_several_loops_and_logs_pass_it():
    out = io.StringIO()
    bar, logger = ProgressBar(unit="batches", file=out), logging.Logger("bar")
    logger.addHandler(PBStreamHandler(out, level=logging.INFO))

    assert list(bar("abc")) == ["a", "b", "c"]
    for _ in bar(range(2)):
        logger.info("shown"), logger.debug("hidden")

    text = out.getvalue()
    assert "3/3" in text and "2/2" in text and text.count("\rshown\n") == 2 and "hidden" not in text
