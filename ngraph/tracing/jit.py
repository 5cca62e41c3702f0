"""`jit`: trace and compile a function once for each kind of arguments."""

from __future__ import annotations

import functools
import inspect
import itertools
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from numpy import ndarray

from ngraph.graph.axes import Axis, DerivedAxis
from ngraph.graph.context import building, overriding
from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.graph.origins import STATE, is_eager, origins
from ngraph.ops.views import axes_or_names, broadcast, cast_axes
from ngraph.tracing.captures import Captures
from ngraph.tracing.dynamic import OpenArguments, dynamic_names, is_integer_scalar, lengths_of
from ngraph.tracing.module import Modes, Module, watch
from ngraph.tracing.retracing import History, argument_names, facts_of
from ngraph.tracing.running import GraphFreed, Recording, run
from ngraph.tracing.signatures import (
    leaf_facts,
    leaf_key,
    open_leaf_key,
    owner_of,
    static_facts,
    static_key,
)
from ngraph.tracing.transformed import Transformed
from ngraph.tracing.values import (
    as_eager_ops,
    as_traced,
    is_graph_op,
    is_python_number,
    is_tensor,
    type_of,
    with_arrays,
)
from ngraph.util import checks, forks, trees
from ngraph.util.caches import caches
from ngraph.util.device_arrays import is_on_gpu

# Kinds of arguments that a function keeps traces for, and traces of a kind: by mode, or by guard.
_MOST_SIGNATURES, _MOST_MODES, _MOST_GUARDED = 256, 8, 128
# The latest traces keep their graphs, which take ten times the memory of their code. An older one
# is made again to be explained, or to be compiled for another transformer.
_MOST_GRAPHS = 4


def _named(x: Any, given: Any) -> Any:
    if given is None:
        return x
    op, axes = as_traced(x, "an argument with axes"), axes_or_names(given)
    if len(axes) != op.ndim:
        raise axes_error(f"`axes` gives {axes} for an argument", [op], "give one axis for each")
    if op.axes.is_equal_set(axes):
        return broadcast(op, [op.axes[op.axes.index(axis)] for axis in axes])
    return cast_axes(op, [DerivedAxis(axis.name, [own]) for axis, own in zip(axes, op.axes)])


def _is_data(x: Any) -> bool:
    """An op that reads storage stays in the graph, where derivatives can reach that."""
    return not is_graph_op(x) or (is_eager(x) and not origins(x) & STATE)


class _Call(NamedTuple):
    """The arguments of one call, taken apart."""

    # The function, as one of the leaves.
    flat: Callable[..., Any]
    args: tuple[Any, ...]
    # Positional and keyword arguments: those that are not static, and those that are.
    traced: tuple[Any, Any]
    fixed: tuple[Any, Any]
    leaves: list[Any]
    # With `dynamic`, the name of the argument that each leaf belongs to.
    owners: list[str]


class _Entry:
    """A recording, and the modes and the Python values that it was made with."""

    def __init__(self, recording: Recording, captures: Captures) -> None:
        self.recording = recording
        # First, as it lets go of the modules that lived only in the trace.
        self._values, self._attributes = captures.finish()
        self._modes = self._look()
        self._seen, self._holds = Modes.changes, True

    def _look(self) -> list[tuple[object, int]]:
        watched = [ref() for ref in self.recording.watched]
        return [(getattr(x, "_mode", None), getattr(x, "_revision", 0)) for x in watched]

    def holds(self) -> bool:
        if self._seen != (changes := Modes.changes):
            self._holds = self._look() == self._modes and self._attributes.holds()
            self._seen = changes
        return self._holds and self._values.holds()

    def changed_values(self) -> list[str]:
        return self._values.changed() + self._attributes.changed()

    def changes(self, lengths: tuple[int, ...]) -> Iterator[str]:
        """Why this does not hold for a call with these lengths."""
        if (opened := self.recording.opened) and opened.guards.admit(lengths) is None:
            yield opened.objection(lengths)
        for ref, before, now in zip(self.recording.watched, self._modes, self._look()):
            if (x := ref()) is None:
                yield "a module or a variable that it used is gone"
            elif before[0] != now[0] and isinstance(x, Op):
                yield f"the variable {x.name} was {'unfrozen' if now[0] else 'frozen'}"
            elif before[0] != now[0]:
                yield f"a {type(x).__name__} is now in {'training' if now[0] else 'eval'} mode"
            elif before != now and isinstance(x, Op):
                yield f"the variable {x.name} was replaced"
            elif before != now:
                yield f"a {type(x).__name__} holds other variables or settings, or was replaced"
        yield from (f"{label} has changed" for label in self.changed_values())


class Jitted(Transformed):
    """The function that `jit` returns."""

    def __init__(
        self,
        function: Callable[..., Any],
        numbers: Sequence[int],
        names: Sequence[str],
        axes: Any,
        dynamic: frozenset[str] | bool = False,
        keep_on_device: bool = False,
    ) -> None:
        recipe = functools.partial(Jitted, function, numbers, names, axes, dynamic, keep_on_device)
        super().__init__(function, recipe)
        self._keep_on_device = keep_on_device
        self._numbers, self._names, self._axes, self._dynamic = numbers, names, axes, dynamic
        # For each structure of the arguments, the name of the one that each leaf belongs to.
        self._owners: dict[Hashable, list[str]] = {}
        self._cache: dict[Hashable, list[_Entry]] = {}
        self._with_graphs: list[weakref.ref[Recording]] = []
        self._history = History(function)
        # Tracing makes storage on first use, which must happen once however many threads call.
        self._lock = forks.lock(forks.TRACING)
        caches.add(self)

    def clear_cache(self) -> None:
        """Forget what has been traced and compiled for this function."""
        self._cache, self._owners = {}, {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        key = self._plain_key(args, kwargs)
        for entry in self._cache.get(key, ()):
            if entry.holds():
                try:
                    return entry.recording.on_arrays(args)
                except GraphFreed:
                    break
        return self._call(args, kwargs, key)

    def _plain_key(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Hashable:
        """A key that is quick to make, for a call with only arrays. Otherwise None."""
        if kwargs or self._numbers or self._dynamic or building.is_jit_disabled:
            return None
        if building.trace is not None:
            return None
        key: list[Hashable] = [building.training, building.autocast]
        for x in args:
            if type(x) is ndarray:
                key.append((x.shape, x.dtype))
            elif not isinstance(x, Module) and is_on_gpu(x):
                key.append(leaf_key(x))
            else:
                return None
        return tuple(key)

    @overriding(is_jit_disabled=False)
    def explain(self, /, *args: Any, html: Any = None, **kwargs: Any) -> Any:
        """`Computation.explain` for what these arrays would run. This changes no state."""
        return self._call(args, kwargs, None, functools.partial(Recording.explain, html=html))

    @overriding(is_jit_disabled=False)
    def profile(self, /, *args: Any, repeats: int = 20, **kwargs: Any) -> Any:
        """`Computation.profile` of what these arrays would run. This changes no state."""
        return self._call(args, kwargs, None, functools.partial(Recording.profile, repeats=repeats))

    def _call(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        key: Hashable,
        finish: Callable[..., Any] = Recording.on_arrays,
    ) -> Any:
        if kwargs and self._axes is not None:
            bound = inspect.signature(self._function).bind(*args, **kwargs)
            args, kwargs = bound.args, bound.kwargs
        places = {n % len(args) for n in self._numbers if -len(args) <= n < len(args)}
        fixed = (
            {n: args[n] for n in sorted(places)},
            {k: x for k, x in kwargs.items() if k in self._names},
        )
        traced = (
            tuple([None if n in places else x for n, x in enumerate(args)]),
            {name: x for name, x in kwargs.items() if name not in self._names},
        )
        leaves, structure = trees.flatten(traced)
        is_graph = building.trace is not None or any(map(is_graph_op, leaves))
        if is_graph and building.trace is None and all(map(_is_data, leaves)):
            arrays, keywords = structure.build(with_arrays(leaves))
            args, kwargs = (
                tuple(fixed[0].get(n, x) for n, x in enumerate(arrays)),
                keywords | fixed[1],
            )
            return as_eager_ops(self._call(args, kwargs, self._plain_key(args, kwargs), finish))

        owners = self._owners_of(traced, structure) if self._dynamic else []
        chosen = () if isinstance(self._dynamic, bool) else self._dynamic
        lengths_at = {
            n
            for n, (x, own) in enumerate(zip(leaves, owners))
            if own in chosen and is_integer_scalar(x)
        }

        def flat(*leaves: Any) -> Any:
            for x in leaves:
                if isinstance(x, Module):
                    watch(x)
            given, keywords = structure.build(
                as_traced(x) if is_python_number(x) and n not in lengths_at else x
                for n, x in enumerate(leaves)
            )
            given = self._with_names(given)
            return self._function(
                *(fixed[0].get(n, x) for n, x in enumerate(given)), **keywords, **fixed[1]
            )

        if is_graph or building.is_jit_disabled:
            return run(flat, *(int(x) if n in lengths_at else x for n, x in enumerate(leaves)))
        if key is None:
            keys = map(open_leaf_key if self._dynamic else leaf_key, leaves)
            key = building.training, building.autocast, structure, static_key(fixed), *keys
        given = tuple([n for x, own in zip(leaves, owners) for n in lengths_of(x, own in chosen)])

        while True:
            if not (found := self._find(key, given)):
                with self._lock:
                    if not (found := self._find(key, given)):
                        call = _Call(flat, args, traced, fixed, leaves, owners)
                        if (recording := self._trace(call, key, given)).needs_placeholders():
                            return recording.as_ops(leaves)
                        found = (
                            recording,
                            recording.opened and tuple(recording.opened.guards.example),
                        )
            try:
                return finish(found[0], leaves, found[1])
            except GraphFreed:
                self._cache[key] = [x for x in self._cache[key] if x.recording is not found[0]]

    def _trace(self, call: _Call, key: Hashable, given: tuple[int, ...]) -> Recording:
        flat, args, traced, fixed, leaves, owners = call
        entries = self._cache.get(key, ())
        facts = facts_of(self._function, traced, fixed, leaf_facts, static_facts)
        self._history.explain(facts, [list(entry.changes(given)) for entry in entries])
        self._history.suggest_arguments(entries[-1].changed_values() if entries else [])
        opened = None
        if self._dynamic:
            axes = self._axes_for(traced[0]) if self._axes is not None else []
            axes += [None] * (len(leaves) - len(axes))
            opened = OpenArguments(self._function, self._dynamic, leaves, owners, axes)
        inputs = [n for n, x in enumerate(leaves) if is_tensor(x)]
        statics = [x for x in (*leaves, *trees.flatten(fixed)[0]) if not is_tensor(x)]
        captures = Captures()
        # The arguments' containers are new in each call, and their keys are compared.
        known = [
            None if isinstance(x, list | dict | tuple | trees.Branching) or is_tensor(x) else x
            for x in args
        ]
        captures.add(self._function, "the function", known)
        for x in statics:
            if not any(x is own for own in known):
                captures.add(x, "a static argument")
        with overriding(captures=captures):
            recording = Recording(flat, leaves, inputs, opened, keep_on_device=self._keep_on_device)
        entry = _Entry(recording, captures)
        self._history.add(facts)
        recording.on_new_transformer = self._history.note_transformer
        if not recording.needs_placeholders():
            recording.compile()
            if not opened:
                self._history.suggest_dynamic()
            self._remember(key, entry, statics)
        return recording

    def _find(self, key: Hashable, given: tuple[int, ...]) -> tuple[Recording, Any] | None:
        """A trace that holds, and what its guards admit for the `given` lengths."""
        for entry in self._cache.get(key, ()):
            opened = entry.recording.opened
            lengths = opened.guards.admit(given) if opened else None
            if (lengths is not None or not opened) and entry.holds():
                return entry.recording, lengths
        return None

    def _owners_of(self, traced: tuple[Any, Any], structure: trees.Structure) -> list[str]:
        if structure not in self._owners:
            names = argument_names(self._function, len(traced[0]))
            named = [*zip(names, traced[0]), *traced[1].items()]
            own = [trees.flatten(x)[1].build(itertools.repeat(name)) for name, x in named]
            count = len(names)
            tree = tuple(own[:count]), dict(zip(traced[1], own[count:]))
            self._owners[structure] = trees.flatten(tree)[0]
        return self._owners[structure]

    def _with_names(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        if self._axes is None:
            return args
        leaves, structure = trees.flatten(args)
        named: tuple[Any, ...] = structure.build(map(_named, leaves, self._axes_for(args)))
        return named

    def _axes_for(self, args: tuple[Any, ...]) -> list[Any]:
        """What `axes` gives for each leaf of `args`."""
        axes = self._axes
        tensors = [n for n, x in enumerate(args) if any(map(is_tensor, trees.flatten(x)[0]))]
        if len(tensors) == 1 and _is_for_one_argument(axes, args[tensors[0]]):
            axes = (axes,)
        if isinstance(axes, tuple | list):
            # Arguments left to their defaults, static arguments and `self` may be left out.
            while len(axes) > len(args) and axes[-1] is None:
                axes = axes[:-1]
            if len(axes) == len(tensors) < len(args):
                axes = [dict(zip(tensors, axes)).get(n) for n in range(len(args))]
        return trees.flatten(args)[1].leaves_of(axes, "`axes`", spreads=lambda part: part is None)

    def _remember(self, key: Hashable, entry: _Entry, arguments: Iterable[Any]) -> None:
        if len(self._cache) >= _MOST_SIGNATURES:
            self._cache.pop(next(iter(self._cache)), None)
        most = _MOST_GUARDED if self._dynamic else _MOST_MODES
        self._cache[key] = [*self._cache.get(key, [])[1 - most :], entry]
        self._with_graphs.append(weakref.ref(entry.recording))
        if len(self._with_graphs) > _MOST_GRAPHS and (oldest := self._with_graphs.pop(0)()):
            oldest.free_graph()
        for owner in map(owner_of, arguments):
            if owner is not None:
                weakref.finalize(owner, _forget, weakref.ref(self), key)


def _forget(owner: weakref.ref[Jitted], key: Hashable) -> None:
    if (jitted := owner()) is not None:
        jitted._cache.pop(key, None)


def _is_for_one_argument(axes: Any, x: Any) -> bool:
    """Whether `axes` belongs to `x` itself, rather than listing an entry for each argument."""
    if not isinstance(axes, tuple | list):
        return True
    is_flat = all(isinstance(axis, Axis | str) for axis in axes)
    return is_flat and is_tensor(x) and len(axes) == len(type_of(x)[0])


def _static_arguments(
    f: Callable[..., Any], numbers: Any, names: Any
) -> tuple[list[int], list[str]]:
    """An argument is static however it is passed."""
    numbers = [numbers] if isinstance(numbers, int) else list(numbers or ())
    names = [names] if isinstance(names, str) else list(names or ())
    if not all(isinstance(n, int) for n in numbers) or not all(isinstance(n, str) for n in names):
        raise ValueError("static_argnums takes positions, and static_argnames takes names")
    try:
        parameters = inspect.signature(f).parameters
    except ValueError:
        return numbers, names
    kinds = {p.kind for p in parameters.values()}
    ordered = [name for name, p in parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    unknown: list[int | str] = []
    if inspect.Parameter.VAR_KEYWORD not in kinds:
        unknown += [name for name in names if name not in parameters]
    if inspect.Parameter.VAR_POSITIONAL not in kinds:
        unknown += [n for n in numbers if not -len(ordered) <= n < len(ordered)]
        numbers = [n % (len(ordered) or 1) for n in numbers]
    if unknown:
        raise ValueError(f"{unknown[0]!r} cannot be static: the arguments are {list(parameters)}")
    both = [(n, name) for n, name in enumerate(ordered) if n in numbers or name in names]
    return numbers + [n for n, _ in both], names + [name for _, name in both]


def jit(
    f: Callable[..., Any] | None = None,
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Sequence[str] = (),
    axes: Any = None,
    *,
    dynamic: Any = False,
    keep_on_device: bool = False,
    dyn_vars: Any = None,
) -> Any:
    """`f`, compiled once for each structure, shape and dtype of its arguments. Also a decorator.

    Static arguments reach `f` as they are, and each new value compiles again. `axes` is a tree
    like the arguments, of axis names or None. `dyn_vars` is ignored, as tracing finds storage.
    With `dynamic`, one compilation serves any lengths: of all arrays if it is True, else of the
    axes and the arguments that it names. An integer argument that it names is a length too.
    With `keep_on_device`, results stay on a GPU, and a call does not wait for them.
    """
    if f is None:
        return lambda f: jit(
            f, static_argnums, static_argnames, axes, dynamic=dynamic, keep_on_device=keep_on_device
        )
    if not callable(f):
        raise ValueError(f"jit takes a function, not {f!r}")
    return Jitted(
        f,
        *_static_arguments(f, static_argnums, static_argnames),
        axes,
        dynamic_names(dynamic),
        checks.flag("keep_on_device", keep_on_device),
    )
