"""Training and evaluation loops, and the callbacks that do their work."""

import enum
import inspect
import io
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from tqdm import tqdm

from ngraph.frontends.neon.bound import BoundComputation
from ngraph.transformers import Transformer
from ngraph.util import checks
from ngraph.util.dtypes import Array
from ngraph.util.settable import Settable

__all__ = [
    "Callback",
    "CallbackContainer",
    "CallbackPhase",
    "LossCallback",
    "ProgressCallback",
    "RunTimerCallback",
    "TrainCostCallback",
    "TrainLoggerCallback",
    "TrainSaverCallback",
    "loop_eval",
    "loop_train",
    "make_default_callbacks",
]


class CallbackPhase(enum.Enum):
    """When a callback is called. `loop_train` fires all but the two of intervals."""

    train_pre_ = 0
    train_post = 1
    interval_pre_ = 2
    interval_post = 3
    minibatch_pre_ = 4
    minibatch_post = 5


class Callback:
    """The base class. `callback_data` is the container's HDF5 file; `idx` counts batches from 0."""

    def __call__(
        self, transformer: Any, callback_data: Any, phase: CallbackPhase, data: Any, idx: Any
    ) -> None:
        pass


class CallbackContainer(Settable):
    """A list of callbacks, and the HDF5 file `callback_data`: in memory without `output_file`."""

    def __init__(
        self,
        transformer: Transformer,
        output_file: str | os.PathLike[str] | None,
        total_iterations: int,
        callback_list: Iterable[Callback] | None = None,
    ) -> None:
        try:
            import h5py  # type: ignore[import-untyped]  # slow to import
        except ModuleNotFoundError as error:
            raise ImportError("neon's callbacks need h5py: run pip install h5py") from error

        total = checks.count("total_iterations", total_iterations)
        self.transformer = transformer
        self._callbacks: list[Callback] = []
        for callback in callback_list or ():
            self.append(callback)
        if output_file is not None and os.path.isfile(output_file):
            # HDF5 will not truncate a file that an earlier container, or a reader, has open.
            os.remove(os.path.realpath(output_file))
        self.callback_data = h5py.File(io.BytesIO() if output_file is None else output_file, "w")
        self.callback_data.create_group("config").attrs["total_iterations"] = total

    def __iter__(self) -> Iterator[Callback]:
        return iter(self._callbacks)

    def append(self, cb: Callback) -> None:
        """Add a callback at the end."""
        self.insert(len(self._callbacks), cb)

    def insert(self, index: int, cb: Callback) -> None:
        """Add a callback before the one at `index`."""
        if not callable(cb):
            raise ValueError(f"a callback must be callable, not {cb!r}")
        self._callbacks.insert(index, cb)

    def __call__(self, phase: CallbackPhase, data: Any = None, idx: int | None = None) -> None:
        for callback in self._callbacks:
            callback(self.transformer, self.callback_data, phase, data, idx)
        if phase is CallbackPhase.train_post and self.callback_data:
            self.callback_data.flush()


def _total(callback_data: Any) -> int:
    return int(callback_data["config"].attrs["total_iterations"])


def _series(callback_data: Any, name: str, length: int, dtype: str = "float32") -> Any:
    if name not in callback_data:
        callback_data.create_dataset(name, (length,), dtype, maxshape=(None,))
    return callback_data[name]


def _store(series: Any, index: int, value: Any) -> None:
    # A data set may run for longer than the container was told.
    if index >= len(series):
        series.resize((index + 1,))
    series[index] = value


class TrainCostCallback(Callback):
    """Runs the training step, and stores its output `'batch_cost'` in `cost/train`."""

    def __init__(self, computation: Callable[..., Any]) -> None:
        self.computation = computation

    def __call__(
        self, transformer: Any, callback_data: Any, phase: CallbackPhase, data: Any, idx: Any
    ) -> None:
        if phase is CallbackPhase.train_pre_:
            self._costs = _series(callback_data, "cost/train", _total(callback_data))
            self._costs.attrs["time_markers"] = "minibatch"
        elif phase is CallbackPhase.minibatch_post:
            results = self.computation(data)
            if "batch_cost" not in results:
                raise ValueError(f"the step needs an output 'batch_cost', and has {list(results)}")
            _store(self._costs, idx, np.asarray(results["batch_cost"], np.float64).mean())


class _Periodic(Callback):
    def __init__(self, frequency: int) -> None:
        self.frequency: int = checks.positive_count("frequency", frequency)

    def _ends_interval(self, phase: CallbackPhase, idx: Any) -> bool:
        return phase is CallbackPhase.minibatch_post and not (idx + 1) % self.frequency

    def _heading(self, idx: int) -> str:
        return f"Interval {(idx + 1) // self.frequency} Iteration {idx + 1} complete."


class TrainLoggerCallback(_Periodic):
    """Prints the mean cost of each `frequency` batches. It goes after a `TrainCostCallback`."""

    def __call__(
        self, transformer: Any, callback_data: Any, phase: CallbackPhase, data: Any, idx: Any
    ) -> None:
        if self._ends_interval(phase, idx):
            mean = callback_data["cost/train"][idx + 1 - self.frequency : idx + 1].mean()
            tqdm.write(f"{self._heading(idx)}  Avg Train cost: {mean!s}")
            callback_data.flush()


class ProgressCallback(Callback):
    """Shows a progress bar."""

    def __call__(
        self, transformer: Any, callback_data: Any, phase: CallbackPhase, data: Any, idx: Any
    ) -> None:
        if phase is CallbackPhase.train_pre_:
            self._bar = tqdm(total=_total(callback_data), desc="Train", unit="batch")
        elif phase is CallbackPhase.minibatch_post:
            self._bar.update()
        elif phase is CallbackPhase.train_post:
            self._bar.close()


class LossCallback(_Periodic):
    """Prints `loop_eval` each interval, stored in `cost/<key>` and `time/loss`, and at the end."""

    def __init__(
        self,
        frequency: int,
        dataset: Any,
        interval_loss_comp: Callable[..., Any],
        enable_top5: bool = False,
        eval_feed_wrapper: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__(frequency)
        if not callable(interval_loss_comp):
            raise ValueError(f"evaluation needs a loss computation, not {interval_loss_comp!r}")
        self.dataset, self.interval_loss_comp = dataset, interval_loss_comp
        self.enable_top5, self.eval_feed_wrapper = enable_top5, eval_feed_wrapper

    def _losses(self) -> dict[Any, float]:
        computation = self.interval_loss_comp
        return loop_eval(self.dataset, computation, self.enable_top5, self.eval_feed_wrapper)

    def _series(self, callback_data: Any, name: str) -> Any:
        return _series(callback_data, name, _total(callback_data) // self.frequency)

    def __call__(
        self, transformer: Any, callback_data: Any, phase: CallbackPhase, data: Any, idx: Any
    ) -> None:
        if phase is CallbackPhase.train_pre_:
            self._series(callback_data, "time/loss")
            for key in getattr(self.interval_loss_comp, "output_keys", ()):
                for name in _accuracies(self.enable_top5) if key == "results" else [key]:
                    self._series(callback_data, f"cost/{name}")
        elif phase is CallbackPhase.train_post:
            tqdm.write(f"Training complete.  Avg losses: {self._losses()}")
        elif self._ends_interval(phase, idx):
            start, losses = time.perf_counter(), self._losses()
            values = {f"cost/{key}": x for key, x in losses.items()}
            for name, value in (values | {"time/loss": time.perf_counter() - start}).items():
                _store(self._series(callback_data, name), idx // self.frequency, value)
            tqdm.write(f"{self._heading(idx)}  Avg losses: {losses}")


class RunTimerCallback(Callback):
    """Stores `time/train/start_time` and `end_time`, in seconds since 1970."""

    def __call__(
        self, transformer: Any, callback_data: Any, phase: CallbackPhase, data: Any, idx: Any
    ) -> None:
        if phase in (CallbackPhase.train_pre_, CallbackPhase.train_post):
            start, end = (
                _series(callback_data, f"time/train/{x}_time", 1, "float64")
                for x in ("start", "end")
            )
            series = start if phase is CallbackPhase.train_pre_ else end
            series[0], series.attrs["units"] = time.time(), "seconds"


class TrainSaverCallback(_Periodic):
    """Has `saver`, which must be set up, write `<filename>_<idx>` each interval."""

    def __init__(self, saver: Any, filename: str | os.PathLike[str], frequency: int) -> None:
        super().__init__(frequency)
        self.saver, self.filename = saver, filename

    def __call__(
        self, transformer: Any, callback_data: Any, phase: CallbackPhase, data: Any, idx: Any
    ) -> None:
        if self._ends_interval(phase, idx):
            self.saver.save(filename=f"{os.fspath(self.filename)}_{idx}")


def make_default_callbacks(
    transformer: Transformer,
    output_file: str | os.PathLike[str] | None,
    frequency: int,
    train_computation: Callable[..., Any],
    total_iterations: int,
    eval_set: Any = None,
    loss_computation: Any = None,
    use_progress_bar: bool = True,
    *,
    eval_feed_wrapper: Callable[..., Any] | None = None,
    enable_top5: bool = False,
) -> CallbackContainer:
    """Callbacks that train, log the cost, evaluate on `eval_set` and show progress."""
    callbacks = [TrainCostCallback(train_computation), TrainLoggerCallback(frequency)]
    if eval_set is not None:
        loss = LossCallback(frequency, eval_set, loss_computation, enable_top5, eval_feed_wrapper)
        callbacks.append(loss)
    if use_progress_bar:
        callbacks.append(ProgressCallback())
    return CallbackContainer(transformer, output_file, total_iterations, callbacks)


def _is_feed_wrapper(second: Any, third: Any) -> bool:
    """Whether `loop_train(dataset, second, third)` is the form without a computation."""
    if third is None or isinstance(second, CallbackContainer):
        return True
    is_computation = not callable(second) or isinstance(second, BoundComputation)
    if is_computation or isinstance(third, CallbackContainer) or not callable(third):
        return False
    parameters = inspect.signature(third).parameters.values()
    takes_keywords_only = all(x.kind in (x.KEYWORD_ONLY, x.VAR_KEYWORD) for x in parameters)
    return takes_keywords_only or any(x.name == "step" for x in parameters)


def loop_train(
    dataset: Iterable[Any],
    computation: Any = ...,
    callbacks: Any = None,
    train_feed_wrapper: Callable[..., Any] | None = None,
) -> None:
    """Fire the callbacks, which do the training, for each batch. `computation` is not used.

    In the form `loop_train(dataset, callbacks, train_feed_wrapper=None)`, each batch first goes to
    `train_feed_wrapper(data=, step=)`, and its `'iteration'` is then set to its index, from 0.
    """
    counts = computation is ...
    if not counts and _is_feed_wrapper(computation, callbacks):
        callbacks, train_feed_wrapper, counts = computation, callbacks or train_feed_wrapper, True
    if not callable(callbacks) or isinstance(callbacks, BoundComputation):
        raise ValueError(f"loop_train needs a CallbackContainer, not {callbacks!r}")
    callbacks(CallbackPhase.train_pre_)
    for idx, data in enumerate(dataset):
        if train_feed_wrapper is not None:
            train_feed_wrapper(data=data, step=idx)
        if counts:
            data["iteration"] = idx
        callbacks(CallbackPhase.minibatch_pre_, data, idx)
        callbacks(CallbackPhase.minibatch_post, data, idx)
    callbacks(CallbackPhase.train_post)


def _accuracies(enable_top5: bool) -> dict[str, int]:
    return {"top_1_acc": 1, "top_5_acc": 5} if enable_top5 else {"top_1_acc": 1}


def _hits(scores: Array, data: Any, enable_top5: bool) -> dict[str, Array]:
    """Whether each label is among the best classes, with examples first."""
    if "label" not in data or np.size(data["label"]) != scores[0].size:
        problem = f"'results' has shape {scores.shape}, which must have the classes first"
        raise ValueError(f"{problem} and match the batch's 'label', one for each example")
    labels = np.asarray(data["label"]).T.reshape(scores.shape[1:])
    ranking = np.argsort(-scores.astype(np.float64), axis=0, kind="stable")
    return {
        key: (ranking[:n] == labels).any(axis=0).T for key, n in _accuracies(enable_top5).items()
    }


def _batch_positions(computation: Any) -> dict[Any, int]:
    if not isinstance(computation, BoundComputation):
        return {}
    outputs = zip(computation.output_keys, computation.computation_op.values)
    return {
        key: x.axes.names.index("N") for key, x in outputs if x is not None and x.axes.batch_axes()
    }


def loop_eval(
    dataset: Any,
    computation: Callable[..., Any],
    enable_top5: bool = False,
    eval_feed_wrapper: Callable[..., Any] | None = None,
) -> dict[Any, float]:
    """Reset `dataset`, and give each output's mean over its first `ndata` examples.

    An output `'results'`, with classes first, is scored against `'label'` as `'top_1_acc'` and
    `'top_5_acc'`. Each batch first goes to `eval_feed_wrapper(data=)`.
    """
    dataset.reset()
    positions = _batch_positions(computation)
    means: dict[Any, list[Array]] = defaultdict(list)
    for data in dataset:
        if eval_feed_wrapper is not None:
            eval_feed_wrapper(data=data)
        data.setdefault("iteration", 0)
        results = {key: x for key, x in computation(data).items() if x is not None}
        if "results" in results:
            results |= _hits(np.asarray(results.pop("results")), data, enable_top5)
        for key, value in results.items():
            examples = np.moveaxis(np.array(value, np.float64, ndmin=1), positions.get(key, 0), 0)
            means[key].append(examples.reshape(len(examples), -1).mean(axis=1))
    ndata = getattr(dataset, "ndata", None)
    return {key: float(np.concatenate(parts)[:ndata].mean()) for key, parts in means.items()}
