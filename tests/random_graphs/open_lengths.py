"""The check that one computation with open lengths equals the program at each fixed length.

`inputs(fed, **lengths)` makes a program's placeholders, and `build(ng, *inputs, **lengths)` its
results. `calls` lists the lengths by name, in the order that they are used.
"""

import contextlib
import functools

import ngraph as ng
from tests.random_graphs import backends
from tests.random_graphs.agreement import (
    Calls,
    Disagreement,
    mechanisms_of,
    require_agreement,
    require_same_bits,
    require_twins_alike,
)
from tests.random_graphs.inputs import fed
from tests.random_graphs.late_axes import WITH_LATE_AXES, late_input, late_lengths
from tests.random_graphs.rounding import Spread

# These run again with the calls in another order. The other `cpu` variants add nothing to that.
REORDERED = ("cpu", "threads2", "gpu", "small_gpu")
# The start of each worker's scratch memory is not for kernels, and lasts between calls.
KEPT_SCRATCH_BYTES = 64
# How a program may refuse a length. Any other error is a fault.
REFUSALS = (ValueError, IndexError, ZeroDivisionError)


def _rulers(lengths):
    """An input for each name gives it its length, as the others may only have `2 * A + 1`."""
    return [fed({name: n}, "float32", "coarse", 0) for name, n in lengths.items()]


def _late_graph(inputs, build, lengths, is_open):
    """Results and placeholders. Unless `is_open`, the finished graph is given `lengths`."""
    late = late_lengths(lengths)
    pairs = inputs(lambda axes, dtype, *_: late_input(axes, dtype), **late)
    results = build(WITH_LATE_AXES, *(x for _, x in pairs), **late)
    if not is_open:
        for name, length in lengths.items():
            late[name].axis.length = length
        for placeholder, x in pairs:
            placeholder.axes.set_shape(x.axes.lengths)
    rulers = [ng.placeholder([length.axis]) for length in late.values()]
    return results, *rulers, *(placeholder for placeholder, _ in pairs)


def as_graph(inputs, build, transformer, lengths, is_open):
    if is_open:
        return transformer.computation(*_late_graph(inputs, build, lengths, is_open))
    placeholders = inputs(fed, **lengths)
    try:
        results = build(ng, *placeholders, **lengths)
    except REFUSALS:
        # Where lengths come late, an op that no result needs is never checked against them.
        return transformer.computation(*_late_graph(inputs, build, lengths, is_open))
    return transformer.computation(results, *_rulers(lengths), *placeholders)


def through_jit(inputs, build, transformer, lengths, is_open):
    """The fixed program is jitted too, as a trace puts writes in program order."""

    def program(*arrays):
        own = {name: ruler.shape[0] for name, ruler in zip(lengths, arrays)}
        all_axes = inputs(lambda axes, *_: axes, **own)
        return build(ng, *map(ng.cast_axes, arrays[len(own) :], all_axes), **own)

    jitted = ng.jit(program, dynamic=is_open)

    def call(*arrays):
        with transformer.as_default():
            return jitted(*arrays)

    return call


def _fill_with_nan(transformer):
    for workspace in transformer._workspaces:
        arena, scratch = workspace.memory
        arena[:] = 0xFF
        if workspace.pitch:
            scratch.reshape(-1, workspace.pitch)[:, KEPT_SCRATCH_BYTES:] = 0xFF


class _Open:
    """One open computation on a new transformer, and what that has compiled for it."""

    def __init__(self, name, make, fills_with_nan):
        self.transformer, self.compiled = backends.BACKENDS[name](), []
        self.mechanisms = set()
        self._fills_with_nan, self._compile = fills_with_nan, self.transformer._compiled
        self.transformer._compiled = self._noted
        self._computation = make(self.transformer)

    def _noted(self, *args, **kwargs):
        self.compiled.append(self._compile(*args, **kwargs))
        self.mechanisms |= mechanisms_of(self.compiled[-1])
        return self.compiled[-1]

    def __call__(self, *arguments):
        if self._fills_with_nan:
            _fill_with_nan(self.transformer)
        return self._computation(*arguments)


class _Fixed:
    """The reference at one set of lengths: its results, or the error with which it refuses them."""

    def __init__(self, make, inputs, state, lengths):
        self.lengths, self.error, self._state = lengths, None, state
        self._placeholders = [*_rulers(lengths), *inputs(fed, **lengths)]
        transformer = backends.reference()
        self._initial = list(map(transformer.get, state))
        try:
            self.reference = self.calls_of(transformer, make(transformer, lengths, False))
            self.spread = Spread(self.reference)
        except REFUSALS as error:
            self.error = error

    def calls_of(self, transformer, computation):
        return Calls(transformer, computation, self._placeholders, self._state, self._initial)

    def judge(self, opened, name):
        """What `opened` gives at these lengths, which must be right. None if it rightly raises."""
        calls = self.calls_of(opened.transformer, opened)
        if self.error:
            try:
                calls()
            except REFUSALS:
                return None
            raise Disagreement(f"only the fixed program raises: {self.error}", name)
        seen = calls()
        mechanisms = opened.mechanisms
        require_agreement(self.reference, self.spread, calls, seen, mechanisms, name)
        return seen


@contextlib.contextmanager
def _blaming(name, lengths):
    try:
        yield
    except Exception as error:
        error.culprits = getattr(error, "culprits", [name])
        error.add_note(f"on {name}, at the lengths {lengths}")
        raise


def _run(name, make, cases, fills_with_nan=False):
    """What each case gives, and whether code that was compiled for other lengths served it."""
    with _blaming(name, None):
        opened = _Open(name, lambda t: make(t, cases[0].lengths, True), fills_with_nan)
    seen, is_shared = {}, []
    for case in cases:
        before = len(opened.compiled)
        with _blaming(name, case.lengths):
            seen[case] = case.judge(opened, name)
        if min(case.lengths.values()) > 1:
            has_symbols = any(x._is_open for x in opened.compiled)
            is_shared.append(not case.error and has_symbols and len(opened.compiled) == before)
    return seen, is_shared[1:]


def check_open_lengths(form, inputs, build, state, calls, names):
    """Raise unless the back ends `names` agree with the reference in each of `calls`.

    The outcome tells, for the calls that could share an earlier compilation, whether they did.
    """
    make = functools.partial(form, inputs, build)
    cases = [_Fixed(make, inputs, state, lengths) for lengths in calls]
    valid = [case for case in cases if not case.error]
    longest_first = sorted(valid, key=lambda case: -sum(case.lengths.values()))
    seen, outcome = {}, []
    for name in names:
        seen[name], is_shared = _run(name, make, cases, fills_with_nan=name == "cpu")
        outcome += is_shared
        if name in REORDERED and valid:
            again, _ = _run(name, make, longest_first)
            for case in valid:
                with _blaming(name, f"{case.lengths}, with the longest call first"):
                    labels = case.reference.labels
                    require_same_bits(labels, seen[name][case], again[case], name)
    for case in valid:
        with _blaming("several numbers of threads", case.lengths):
            require_twins_alike(case.reference.labels, {n: seen[n][case] for n in names})
    return outcome
