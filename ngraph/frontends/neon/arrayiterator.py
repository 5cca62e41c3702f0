"""Batches from arrays in memory."""

import copy
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

import ngraph.core as ng
from ngraph.core import Axis, Op
from ngraph.frontends.neon.axis import ax
from ngraph.util import checks
from ngraph.util.dtypes import Array
from ngraph.util.masked import warn_if_masked
from ngraph.util.settable import Settable

__all__ = ["ArrayIterator", "SequentialArrayIterator"]


def _arrays(given: Mapping[Any, Any]) -> dict[Any, Array]:
    warn_if_masked(list(given.values()), "the data")
    arrays = {key: np.asarray(x) for key, x in given.items()}
    if not arrays:
        raise ValueError("an iterator needs at least one array")
    for key, array in arrays.items():
        if array.ndim == 0:
            raise ValueError(f"the data for {key!r} must be an array, not {given[key]!r}")
    return arrays


class _Batches(Settable):
    """An iterator over `total_iterations` batches."""

    _fixed: ClassVar[tuple[str, ...]] = ("nbatches",)
    # The settings that `_lay_out` works from, and the check of each.
    _layout: ClassVar[Mapping[str, checks.Check]]
    nbatches: int
    # Whether `total_iterations` was left to be `nbatches`.
    _is_one_pass = False

    def _start(self, total_iterations: int | None) -> None:
        self._lay_out(None)
        total = self.nbatches if total_iterations is None else total_iterations
        self.total_iterations: int = checks.count("total_iterations", total)
        self._is_one_pass, self.index = total_iterations is None, 0

    def _lay_out(self, changed: str | None) -> None:
        """Work out what follows from the settings, or raise if they do not go together."""
        raise NotImplementedError

    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: Any) -> None:
            if name == "total_iterations":
                self._is_one_pass = False
            if name not in self._layout or "index" not in vars(self):
                return super().__setattr__(name, value)
            # An error leaves this iterator as it was.
            trial = copy.copy(self)
            vars(trial)[name] = self._layout[name](name, value)
            del vars(trial)["index"]
            trial._lay_out(name)
            if self._is_one_pass:
                vars(trial)["total_iterations"] = trial.nbatches
            return vars(self).update(vars(trial))

    def _batch(self) -> dict[Any, Any]:
        raise NotImplementedError

    def reset(self) -> None:
        """Start again from the first batch."""
        self.index = 0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> dict[Any, Any]:
        if self.index >= self.total_iterations:
            raise StopIteration
        batch = self._batch()
        self.index += 1
        return batch

    def next(self) -> dict[Any, Any]:
        """The next batch."""
        return next(self)


class ArrayIterator(_Batches):
    """Dicts of full batches, which wrap around the end of the data, with `'iteration'` from 1.

    `data_arrays` is `{key: {'data': array, 'axes': names}}`, a sequence of arrays or one array.
    Examples come first. `shuffle` permutes them before each pass, with `np.random`.
    """

    _layout = {
        "data_arrays": lambda name, value: _arrays(value),
        "batch_size": checks.positive_count,
        "ndata": checks.positive_count,
        "shuffle": lambda name, value: value,
    }

    def __init__(
        self,
        data_arrays: Any,
        batch_size: int,
        total_iterations: int | None = None,
        tgt_key: Any = "label",
        shuffle: bool = False,
    ) -> None:
        if not isinstance(data_arrays, Mapping):
            listed = data_arrays if isinstance(data_arrays, Sequence) else [data_arrays]
            data_arrays = {n: {"data": x} for n, x in enumerate(listed)}
        for key, entry in data_arrays.items():
            if not isinstance(entry, Mapping) or "data" not in entry:
                raise ValueError(f"the entry {key!r} must be {{'data': array, 'axes': names}}")
        self.data_arrays = _arrays({key: x["data"] for key, x in data_arrays.items()})
        self.axis_names = {key: x.get("axes") for key, x in data_arrays.items()}
        self.batch_size: int = checks.positive_count("batch_size", batch_size)
        self.tgt_key, self.shuffle = tgt_key, shuffle
        self._start(total_iterations)

    def _lay_out(self, changed: str | None) -> None:
        lengths = {key: len(x) for key, x in self.data_arrays.items()}
        if changed in (None, "data_arrays"):
            self.ndata = max(lengths.values())
            if min(lengths.values()) < self.ndata:
                raise ValueError(f"the arrays have different numbers of examples: {lengths}")
        if self.ndata < self.batch_size:
            raise ValueError(f"{self.ndata} examples are fewer than a batch of {self.batch_size}")
        self.nbatches = -(-self.ndata // self.batch_size)
        if changed == "shuffle":
            self._left: Array = (np.random.permutation if self.shuffle else np.sort)(self._left)
        elif changed != "batch_size" and (changed is None or self._length != self.ndata):
            self._start_pass()

    def _start_pass(self) -> None:
        self._length: int = self.ndata
        self._left = np.random.permutation(self.ndata) if self.shuffle else np.arange(self.ndata)

    def reset(self) -> None:
        """Start a new pass, and count from the first iteration again."""
        super().reset()
        if len(self._left) < self.ndata:
            self._start_pass()

    def _take(self, count: int) -> Array:
        taken, self._left = self._left[:count], self._left[count:]
        return taken

    def _batch(self) -> dict[Any, Any]:
        picks = self._take(self.batch_size)
        if len(picks) < self.batch_size:
            self._start_pass()
            picks = np.concatenate([picks, self._take(self.batch_size - len(picks))])
        batch = {key: x[picks] for key, x in self.data_arrays.items()}
        return {**batch, "iteration": self.index + 1}

    def _axes(self, key: Any) -> list[Axis]:
        shape, names = self.data_arrays[key].shape, self.axis_names[key]
        names = [names] if isinstance(names, str) else names or [None] * len(shape)
        if len(names) < len(shape):
            raise ValueError(
                f"{key!r} has shape {shape} but the axes {names}; name each, the examples' first"
            )
        axes = [ax.N]
        for name, length in zip(names[1:], shape[1:]):
            axes.append(ax.REC if name == ax.REC.name else Axis(name=name))
            axes[-1].length = length
        return axes

    def make_placeholders(self, include_iteration: bool = False) -> dict[Any, Op]:
        """A float32 placeholder for each key. It sizes `ax.N`, and `ax.REC` if that is used."""
        ax.N.length = self.batch_size
        axes = {key: self._axes(key) for key in self.data_arrays}
        if include_iteration:
            axes["iteration"] = []
        return {key: ng.placeholder(x) for key, x in axes.items()}


class SequentialArrayIterator(_Batches):
    """Batches of `time_steps` consecutive items, from `{key: array}` with time first.

    Windows start `stride` apart. With `shuffle`, which is not random, each row of a batch goes on
    from that row of the batch before; without, the rows of a batch follow each other.
    """

    _fixed = "nbatches", "ndata"
    _layout = {
        "data_arrays": lambda name, value: _arrays(value),
        **dict.fromkeys(["batch_size", "stride", "time_steps"], checks.positive_count),
    }

    def __init__(
        self,
        data_arrays: Mapping[Any, Any],
        time_steps: int,
        batch_size: int,
        total_iterations: int | None = None,
        reverse_target: bool = False,
        get_prev_target: bool = False,
        stride: int | None = None,
        include_iteration: bool = False,
        tgt_key: Any = "tgt_txt",
        shuffle: bool = True,
    ) -> None:
        if not isinstance(data_arrays, Mapping):
            raise ValueError(f"data_arrays must be a dict, not a {type(data_arrays).__name__}")
        arrays = _arrays(data_arrays)
        if (reverse_target or get_prev_target) and tgt_key not in arrays:
            raise ValueError(f"the target {tgt_key!r} is not among the keys {list(arrays)}")
        self.time_steps: int = checks.positive_count("time_steps", time_steps)
        self.batch_size: int = checks.positive_count("batch_size", batch_size)
        self.stride: int = checks.positive_count("stride", time_steps if stride is None else stride)
        self.reverse_target, self.get_prev_target = reverse_target, get_prev_target
        self.include_iteration, self.tgt_key, self.shuffle = include_iteration, tgt_key, shuffle
        self._whole, self._has_own_stride = arrays, stride is not None
        self._start(total_iterations)

    def _lay_out(self, changed: str | None) -> None:
        self._has_own_stride |= changed == "stride"
        if not self._has_own_stride:
            self.stride = self.time_steps
        if changed == "data_arrays":
            self._whole = self.data_arrays
        length, per_batch = min(map(len, self._whole.values())), self.stride * self.batch_size
        self.nbatches = length // per_batch
        if not self.nbatches:
            raise ValueError(f"{length} items are fewer than a batch, which takes {per_batch}")
        self.ndata = self.nbatches * per_batch
        self.data_arrays: dict[Any, Array] = {k: x[: self.ndata] for k, x in self._whole.items()}

    def _batch(self) -> dict[Any, Any]:
        rows = np.arange(self.batch_size)
        if self.shuffle:
            starts = self.index * self.stride + rows * self.nbatches * self.time_steps
        else:
            starts = (self.index * self.batch_size + rows) * self.stride
        picks = (starts[:, None] + np.arange(self.time_steps)) % self.ndata
        batch: dict[Any, Any] = {key: x[picks] for key, x in self.data_arrays.items()}
        if self.reverse_target:
            batch[self.tgt_key] = batch[self.tgt_key][:, ::-1].copy()
        if self.get_prev_target:
            batch["prev_tgt"] = np.roll(batch[self.tgt_key], 1, axis=1)
        if self.include_iteration:
            batch["iteration"] = self.index + 1
        return batch

    def make_placeholders(self) -> dict[Any, Op]:
        """One for each key of a batch: over `ax.N` and `ax.REC`, which it sizes, then features."""
        ax.N.length, ax.REC.length = self.batch_size, self.time_steps
        axes = {k: [ax.N, ax.REC, *map(Axis, x.shape[1:])] for k, x in self.data_arrays.items()}
        if self.get_prev_target:
            axes["prev_tgt"] = axes[self.tgt_key]
        if self.include_iteration:
            axes["iteration"] = []
        return {key: ng.placeholder(x) for key, x in axes.items()}
