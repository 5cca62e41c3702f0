"""The check of loops, branches and `vmap` against the same program written out step by step.

All back ends share the tracing and the batching, so their agreement says nothing about those.
"""

import numpy as np

import ngraph as ng
from ngraph.graph.trace import Trace
from tests.random_graphs import backends
from tests.random_graphs.agreement import Runner, require_within
from tests.random_graphs.rounding import Spread

# No random `while_loop` takes more steps.
MOST_STEPS = 3


def _own(x, like=None):
    """An op of its own, as a parameter is, with the axis order of `like`."""
    return ng.stack([ng.broadcast(x, (x if like is None else like).axes)], ng.make_axis(1))[0]


def _chosen(flag, yes, no):
    side = ng.make_axis(2)
    both = ng.stack([ng.broadcast(no, yes.axes), yes], side)
    return ng.take(both, side, ng.cast(flag, "int32"))


def _either(flag, if_true, if_false):
    """Runs both functions, and keeps the results and the writes of one."""
    with Trace() as first:
        yes = [_own(y) for y in if_true()]
    with Trace() as second:
        no = [_own(y) for y in if_false()]
    for w in first.writes | second.writes:
        ng.assign(w, _chosen(flag, first.read(w), second.read(w)))
    return [_chosen(flag, *pair) for pair in zip(yes, no, strict=True)]


def _part(x, name, position):
    if position is None:
        return _own(ng.zeros([axis for axis in x.axes if axis.name != name], x.dtype))
    return _own(ng.slice_along_axis(x, name, position))


def _scan(body, init, xs, axis, reverse):
    axis = xs[0].axes[xs[0].axes.names.index(axis)] if xs else axis
    carries, steps = [_own(x) for x in init], []
    for position in range(axis.length)[:: -1 if reverse else 1]:
        ends, ys = body(carries, [_part(x, axis.name, position) for x in xs])
        steps.insert(0 if reverse else len(steps), [_own(y) for y in ys])
        carries = list(map(_own, ends, init))
    if steps:
        return carries, [ng.stack(list(ys), axis) for ys in zip(*steps)]
    with Trace():
        _, ys = body([_own(x) for x in init], [_part(x, axis.name, None) for x in xs])
    return carries, [ng.zeros([axis, *y.axes], y.dtype) for y in ys]


def _while_loop(test, body, init, max_steps):
    carries = [ng.constant(np.int32(init[0]), dtype="int32"), *map(_own, init[1:])]
    goes_on = test(carries)
    for _ in range(min(max_steps, MOST_STEPS)):

        def step(carries=carries):
            ends = list(map(_own, body(carries), carries))
            return [*ends, ng.cast(test(ends), "int32")]

        stopped = [*carries, ng.zeros([], "int32")]
        *carries, goes_on = _either(goes_on, step, lambda stopped=stopped: stopped)
    return carries


def _cond(flag, if_true, if_false, *operands):
    return _either(flag, lambda: if_true(*operands), lambda: if_false(*operands))


def _vmap(f, in_axes, out_axes):
    def mapped(*arguments):
        count = len(in_axes) - in_axes.count(None)
        xs, shared = arguments[:count], arguments[count:]
        _, ys = _scan(lambda _, x: ((), f(*x, *shared)), (), xs, in_axes[0], False)
        return [ng.broadcast(y, y.axes[1:] + y.axes[:1]) if out_axes else y for y in ys]

    return mapped


def _in_a_trace(function):
    """There, writes happen in program order. An op among the arguments makes the results ops."""
    return lambda *args, **kwargs: ng.jit(lambda _: function(*args, **kwargs))(ng.zeros([]) + 1)


class _Namespace:
    """`ngraph`, with the names that it loads on first use."""

    def __getattr__(self, name):
        return getattr(ng, name)


WRITTEN_OUT = _Namespace()
WRITTEN_OUT.scan = _in_a_trace(_scan)
WRITTEN_OUT.while_loop = _in_a_trace(_while_loop)
WRITTEN_OUT.cond = _in_a_trace(_cond)
WRITTEN_OUT.vmap = lambda *settings: _in_a_trace(_vmap(*settings))
WRITTEN_OUT.remat = ng.jit


def check_unrolled(build, names):
    """Raise unless `build(ng)` gives on the back ends `names` what it gives written out."""
    reference = Runner(backends.reference(), build(WRITTEN_OUT), results_only=True)
    spread, results = Spread(reference), build(ng)
    for name in names:
        seen = Runner(backends.BACKENDS[name](), results, results_only=True)()
        require_within(spread, reference.labels, seen, name)
