"""Batches in a seeded order that a later run can take up again."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ngraph.graph.storage import as_array
from ngraph.util import checks, trees
from ngraph.util.dtypes import Array
from ngraph.util.masked import warn_if_masked
from ngraph.util.settable import Settable


def batch_positions(
    count: int, size: int, shuffle: np.random.Generator | None, skipped: int = 0
) -> Iterator[Array]:
    """The positions in each batch after the first `skipped`. The last batch may be short."""
    order = np.arange(count) if shuffle is None else shuffle.permutation(count)
    return (order[start : start + size] for start in range(skipped * size, count, size))


def _is_list(x: Any) -> bool:
    return isinstance(x, list)


def _as_array(x: Any) -> Array:
    if hasattr(x, "detach"):
        return as_array(x, "a tensor")
    warn_if_masked(x, "the data")
    try:
        return np.asarray(x)
    except ValueError:
        raise ValueError(
            "a list is not one array: give the parts of an example as a tuple"
        ) from None


def _stacked(examples: list[Any]) -> Any:
    structure = trees.flatten(examples[0], _is_list)[1]
    rows = [structure.leaves_of(example, "each example") for example in examples]
    columns = []
    for label, column in zip(trees.labelled("example", structure), zip(*rows)):
        arrays = list(map(_as_array, column))
        if len(shapes := sorted({x.shape for x in arrays})) > 1:
            problem = f"cannot stack {label} with shapes {shapes[0]} and {shapes[-1]}"
            raise ValueError(f"{problem}: give Batches a `collate` that pads them")
        columns.append(np.stack(arrays))
    return structure.build(columns)


class _Columns:
    """A tree of arrays or lists, as a sequence of examples."""

    def __init__(self, tree: Any) -> None:
        leaves, self._structure = trees.flatten(tree, _is_list)
        # This is a view of an array that is mapped to memory, and drops a data frame's index.
        self._columns = [x if _is_list(x) else _as_array(x) for x in leaves]
        lengths = {}
        for label, x in zip(trees.labelled("data", self._structure), self._columns):
            if isinstance(x, np.ndarray) and not x.ndim:
                raise ValueError(f"{label} is not an array of examples; give examples in a list")
            lengths[label] = len(x)
        if len(set(lengths.values())) > 1:
            listed = ", ".join(f"{label} has {n}" for label, n in lengths.items())
            raise ValueError(f"the arrays differ in their numbers of examples: {listed}")
        self._length = max(lengths.values(), default=0)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, position: int) -> Any:
        return self._structure.build(x[position] for x in self._columns)

    def batch(self, positions: Array) -> Any:
        return self._structure.build(
            _stacked([x[n] for n in positions]) if _is_list(x) else x[positions]
            for x in self._columns
        )


def _examples(data: Any, is_collated: bool) -> Any:
    if isinstance(data, Mapping | tuple) or hasattr(data, "__array__"):
        return _Columns(dict(data) if isinstance(data, Mapping) else data)
    if not (hasattr(data, "__len__") and hasattr(data, "__getitem__")):
        raise TypeError(f"Batches takes arrays or a sequence, not a {type(data).__name__}")
    if _is_list(data) and data and not is_collated and all(getattr(x, "ndim", 0) for x in data):
        raise ValueError(
            "a list of arrays is ambiguous: give a tuple if each holds all the examples, "
            "or collate=np.stack if each is one example"
        )
    return data


_SETTINGS = {
    "batch_size": checks.positive_count,
    "shuffle": checks.flag,
    "seed": checks.count,
    "drop_last": checks.flag,
}


class Batches(Settable):
    """Batches of a dict or tuple of arrays, or of a sequence whose examples `collate` joins.

    Iterating gives the next epoch, in an order that only `seed` and `epoch` decide. After
    `load_state_dict`, it first gives what is left of that one. A setting that is assigned to
    counts from the next epoch.
    """

    def __init__(
        self,
        data: Any,
        batch_size: int,
        *,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        collate: Callable[[list[Any]], Any] | None = None,
    ) -> None:
        self._data, self._collate = _examples(data, collate is not None), collate
        self.batch_size, self.seed, self.shuffle, self.drop_last = (
            batch_size,
            seed,
            shuffle,
            drop_last,
        )
        # The next batch: its epoch, and how many come before it there.
        self.epoch, self.position = 0, 0
        # The settings that the epoch of that batch began with.
        self._begun, self._resumes = self._settings(), False
        self._require_a_batch()

    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: Any) -> None:
            if name in _SETTINGS:
                value = _SETTINGS[name](name, value)
            elif name in ("epoch", "position"):
                value = checks.count(name, value)
                # An epoch starts from its first batch, unless it is the one being resumed.
                if name == "epoch" and not (vars(self).get("_resumes") and value == self.epoch):
                    vars(self)["position"] = 0
                if name == "position" and value:
                    self._begun = self._settings()
                self._resumes = True
            super().__setattr__(name, value)

    def _require_a_batch(self) -> None:
        if not len(self):
            problem = f"{len(self._data)} examples make no batch"
            raise ValueError(
                problem + f" of {self.batch_size} with drop_last=True" * self.drop_last
            )

    def _count(self, settings: Mapping[str, int]) -> int:
        whole, rest = divmod(len(self._data), settings["batch_size"])
        return whole + (rest > 0 and not settings["drop_last"])

    def __len__(self) -> int:
        return self._count(self._settings())

    def __iter__(self) -> Iterator[Any]:
        if self.position and not self._resumes:
            self.epoch += 1
        if not self.position:
            self._require_a_batch()
            self._begun = self._settings()
        epoch, done, own, self._resumes = self.epoch, self.position, self._begun, False
        if done >= (length := self._count(own)):
            raise ValueError(f"the position is batch {done}, but an epoch has {length}")
        rng = np.random.default_rng([own["seed"], epoch]) if own["shuffle"] else None
        remaining = batch_positions(len(self._data), own["batch_size"], rng, done)
        for count, positions in zip(range(done + 1, length + 1), remaining):
            batch = self._batch(positions)
            # A state that is saved while this batch is in use resumes after it.
            vars(self).update(zip(("epoch", "position"), divmod(epoch * length + count, length)))
            yield batch

    def _batch(self, positions: Array) -> Any:
        if self._collate is None and isinstance(self._data, _Columns):
            return self._data.batch(positions)
        return (self._collate or _stacked)([self._data[n] for n in positions.tolist()])

    def _settings(self) -> dict[str, int]:
        return {"examples": len(self._data)} | {x: int(getattr(self, x)) for x in _SETTINGS}

    def state_dict(self) -> dict[str, int]:
        """Where the next batch is, and the settings that decide the order."""
        settings = self._begun if self.position else self._settings()
        return {"epoch": self.epoch, "position": self.position} | settings

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from `state`, which must come from the same settings and number of examples."""
        if set(state) != set(self.state_dict()):
            raise ValueError(f"this is not a state of Batches: it has the keys {list(state)}")
        for name, own in self._settings().items():
            if int(state[name]) != own:
                raise ValueError(f"the state has {name}={int(state[name])}, but here it is {own}")
        epoch, position = (checks.count(key, state[key]) for key in ("epoch", "position"))
        if position >= len(self):
            raise ValueError(f"the state is at batch {position}, but an epoch has {len(self)}")
        self.epoch, self.position = epoch, position
