"""Hyper-parameters as attributes, which may be assigned to between steps."""

import copy
import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any

from ngraph.graph.context import building
from ngraph.graph.errors import explain
from ngraph.graph.op import Op
from ngraph.optim.fields import Configured
from ngraph.optim.stored import SlotOwner
from ngraph.tracing.built import outdate
from ngraph.tracing.module import revise, watch
from ngraph.transformers.settings import change, setting
from ngraph.util.dtypes import FLOAT64
from ngraph.util.forks import cached_property
from ngraph.util.sameness import is_same
from ngraph.util.source import warn

# Settings that shape the graph or the state, so that one call cannot replace them.
FIXED = (
    *("block_size", "max_dim", "min_dim_size_to_factor", "ns_steps", "axis", "out_axis", "seed"),
    *("initial_accumulator", "initial_scale", "max_rows", "no_decay", "precond"),
)
# Once there is state, it was made for these.
_OF_THE_STATE = {*FIXED, "dynamic", "examples", "factored", "lr_in_momentum"}
_OF_THE_STATE -= {"ns_steps", "no_decay"}
_WRAPPED = ("inner", "groups")


def _is_number(x: Any) -> bool:
    return isinstance(x, int | float) and not isinstance(x, bool)


def require_outside_trace(owner: Any, name: str) -> None:
    if building.trace is not None and owner._is_used:
        problem = f"cannot set {type(owner).__name__}'s {name} in a trace, which runs only once"
        fix = "set it between calls, or make the learning rate a schedule or a persistent tensor"
        raise ValueError(explain(problem, [], fix))


class Settings(Configured, SlotOwner):
    """A number that has been assigned to is read from storage, so later changes compile nothing."""

    _is_used = False

    @cached_property
    def _live(self) -> dict[str, Op]:
        return {}

    def _nested(self) -> list[Any]:
        """This optimizer and all that it wraps, at any depth."""
        return [self, *(member for inner in self._inners for member in inner._nested())]

    def _takers(self, name: str) -> list[Any]:
        if name.startswith("_") or "_hyper" not in vars(self):
            return []
        if name in self._hyper:
            return [self]
        return [x for inner in self._inners for x in inner._takers(name)]

    def __getattr__(self, name: str) -> Any:
        values = [x._hyper[name] for x in self._takers(name)]
        if not values:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if any(x is not values[0] and x != values[0] for x in values):
            raise AttributeError(f"the groups have different values for {name}; ask one of them")
        return values[0]

    def __setattr__(self, name: str, value: Any) -> None:
        takers, kind = self._takers(name), type(self)
        if takers and self._is_subclasses_own(name, sys._getframe(1)):
            takers = []
        # All are checked before any changes.
        for taker, checked in [(x, x._checked(name, value)) for x in takers]:
            taker._assign(name, checked)
        if takers and name not in vars(self):
            return
        is_known = name.startswith("_") or hasattr(kind, name) or name in vars(self)
        if not is_known and kind.__module__.startswith("ngraph."):
            names = ", ".join(dict.fromkeys(key for x in self._nested() for key in x._hyper))
            warn(f"{kind.__name__} has no setting {name!r}, so this does nothing; it has {names}")
        super().__setattr__(name, value)

    def _is_subclasses_own(self, name: str, caller: FrameType) -> bool:
        """A subclass's constructor may make an attribute that only shares a setting's name."""
        if name in vars(self):
            return not is_same(vars(self)[name], self._takers(name)[0]._hyper[name])
        return caller.f_code.co_name == "__init__" and caller.f_locals.get("self") is self

    def _checked(self, name: str, value: Any) -> Any:
        require_outside_trace(self, name)
        trial = copy.copy(self)
        trial._configure({key: self._hyper[key] for key in self._given} | {name: value})
        return trial._hyper[name]

    def _assign(self, name: str, value: Any) -> None:
        old = self._hyper[name]
        if old is value or (_is_number(old) and _is_number(value) and old == value):
            return
        if name in _WRAPPED or (self._is_used and name in _OF_THE_STATE):
            owner = type(self).__name__
            warn(f"{owner}'s {name} cannot change, and stays {old!r}; `replace` makes another")
            return
        self._hyper = self._hyper | {name: value}
        self._given = tuple(dict.fromkeys([*self._given, name]))
        # A zero or a None leaves a part of the formula out.
        is_alike = _is_number(old) and _is_number(value) and name not in FIXED
        is_alike &= name == "learning_rate" or bool(old) == bool(value)
        if is_alike and name in self._live:
            change(self._live[name], value)
            return
        if self._is_used:
            self._live.pop(name, None)
            if is_alike:
                self._keep_live(name)
            revise(self)
            outdate(self, name)

    def _keep_live(self, name: str) -> None:
        if name not in self._live and _is_number(self._hyper.get(name)):
            self._live[name] = setting(name, self._hyper[name], FLOAT64)

    def _enter_graph(self) -> None:
        """A graph cannot be traced again, so its learning rate is in storage from the start."""
        self._keep_live("learning_rate")
        for name in self._hyper:
            building.captures.note_read(self, name)

    def _current(self) -> Mapping[str, Any]:
        """The hyper-parameters for a step."""
        watch(self)
        self._is_used = True
        return self._hyper | self._live
