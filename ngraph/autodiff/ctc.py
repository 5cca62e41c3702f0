"""Connectionist temporal classification (Graves et al., 2006)."""

from functools import reduce
from typing import Any

from ngraph.autodiff.control.scan import loop
from ngraph.graph.axes import Axes, AxesLike, Axis, length_of, make_axes
from ngraph.graph.errors import axes_error
from ngraph.graph.op import Op
from ngraph.graph.positions import InternalAxis
from ngraph.graph.storage import operand
from ngraph.ir.lengths import Positions
from ngraph.ops.alignment import opened
from ngraph.ops.elementwise.arithmetic import maximum, minimum
from ngraph.ops.elementwise.base import cast, stop_gradient, to_float, widened
from ngraph.ops.elementwise.functions import exp, log
from ngraph.ops.elementwise.logic import logical_and, not_equal, where
from ngraph.ops.indexing.gather import arange, checked, gathered
from ngraph.ops.nn.normalization import log_probabilities
from ngraph.ops.reductions.cumulative import cumsum
from ngraph.ops.reductions.statistics import count
from ngraph.ops.slicing import Cut, embed, take_cuts
from ngraph.ops.views import broadcast, cast_axes, positional, regroup
from ngraph.util.dtypes import FLOAT64, INT64

__all__ = ["ctc"]

# The logarithm of 0. A finite one keeps every derivative finite.
_NEVER = -1e30
_TOO_MANY = "ctc, whose label_lens add up to more labels than there are"


def _log_sum(*terms: Op) -> Op:
    peak = stop_gradient(reduce(maximum, terms))
    return peak + log(sum((exp(term - peak) for term in terms[1:]), exp(terms[0] - peak)))


def _delayed(x: Op, axis: Axis, distance: int) -> Op:
    """`x` moved along `axis`, with zeros at the start."""
    part = InternalAxis(axis, rule=lambda length: max(length - distance, 0))
    head = take_cuts(x, [Cut(axis, part, lambda: Positions(0, length_of(part)))])

    def tail() -> Positions:
        return Positions.between(length_of(axis) - length_of(part), length_of(axis))

    return embed(head, [Cut(axis, part, tail)], x.axes)


def _symbols(
    labels: Op, starts: Op, lengths: Op, state: Axis, vocabulary: Axis, blank: int = 0
) -> Op:
    """What each state emits: a blank, the label at `starts`, a blank, the next, and so on."""
    [flat], s = labels.axes, arange(state, INT64)
    is_label = logical_and(s % 2, s // 2 < lengths)
    # Blanks read position 0 of the padded labels, which exists even if there are no labels.
    padded = InternalAxis(flat, rule=lambda length: length + 1)
    labels = embed(labels, [Cut(padded, flat, lambda: Positions(1, length_of(flat)))], Axes(padded))
    place = checked(where(is_label, starts + s // 2 + 1, 0), padded, _TOO_MANY)
    symbols = where(is_label, gathered(labels, padded, place), blank)
    return checked(symbols, vocabulary, "ctc, as a label")


def _up_to(counts: Op, axis: Axis, user: str) -> Op:
    return checked(counts, InternalAxis(axis, rule=lambda length: length + 1), user)


def _losses(log_p: Op, labels: Op, steps: Op, lengths: Op, blank: int = 0) -> Op:
    """`log_p` is `(time, batch, vocabulary)`. `labels` lie end to end, or have a row for each."""
    (time, batch, vocabulary), longest = log_p.axes, labels.axes[-1]
    steps = _up_to(steps, time, "ctc, as a number of steps")
    lengths = _up_to(lengths, longest, "ctc, as a number of labels")
    if labels.ndim == 1:
        starts = _up_to(cumsum(lengths, batch), longest, _TOO_MANY) - lengths
    else:
        starts = arange(batch, INT64) * count(Axes(longest), INT64)
        labels = regroup(labels, labels.axes, labels.axes.flatten(force=True))
    state = InternalAxis(longest, time, rule=lambda *lengths: 2 * min(lengths) + 1)
    symbols = _symbols(labels, starts, lengths, state, vocabulary, blank)
    s = arange(state, INT64)
    emitted = gathered(log_p, vocabulary, symbols)
    may_skip = logical_and(
        logical_and(s >= 2, s % 2), not_equal(symbols, _delayed(symbols, state, 2))
    )

    def step(alpha: Op, emitted: Op, is_running: Op) -> list[Op]:
        advanced = where(s >= 1, _delayed(alpha, state, 1), _NEVER)
        skipped = where(may_skip, _delayed(alpha, state, 2), _NEVER)
        moved = maximum(_log_sum(alpha, advanced, skipped) + emitted, _NEVER)
        return [where(is_running, moved, alpha)]

    start = broadcast(where(s, _NEVER, cast(0.0, log_p.dtype)), [batch, state])
    [alpha] = loop(step, [start], [emitted, arange(time, INT64) < steps], time)
    ends = [
        where(
            logical_and(end >= 0, end < count(Axes(state), INT64)),
            gathered(alpha, state, minimum(maximum(end, 0), count(Axes(state), INT64) - 1)),
            _NEVER,
        )
        for end in (2 * lengths, 2 * lengths - 1)
    ]
    likelihood = _log_sum(*ends)
    return where(likelihood < _NEVER / 2, float("inf"), -likelihood)


def sequence_losses(log_p: Op, labels: Op, steps: Op, lengths: Op, blank: int) -> Op:
    """`ctc` by position, of log-probabilities and counts of steps. `labels` may be padded rows."""
    own = opened(widened(log_p))
    steps, lengths = (cast_axes(x, own.axes[1]) for x in (steps, lengths))
    return positional(cast(_losses(own, opened(labels), steps, lengths, blank), log_p.dtype))


def ctc(
    activations: Any, labels: Any, activation_lens: Any, label_lens: Any, axes: AxesLike = None
) -> Op:
    """The negative log likelihood of each sequence; infinite where its labels cannot fit.

    By position, `activations` are `(REC, N, V)`, before softmax, and the blank is 0. `labels` holds
    all sequences end to end. `activation_lens` are percentages of the steps.
    """
    given = [to_float(activations), *map(operand, (labels, activation_lens, label_lens))]
    if [x.ndim for x in given] != [3, 1, 1, 1]:
        operands = dict(zip(["activations", "labels", "activation_lens", "label_lens"], given))
        raise axes_error("cannot take ctc", operands, "give three axes, and one for each other")
    logits, labels = opened(widened(given[0])), opened(given[1])
    time, batch, vocabulary = logits.axes
    percent, lengths = (cast_axes(x, batch) for x in given[2:])
    steps = cast(percent, FLOAT64) * count(Axes(time), FLOAT64) / 100
    log_p = log_probabilities(logits, Axes(vocabulary))
    loss = cast(_losses(log_p, labels, steps, lengths), given[0].dtype)
    if axes is None and given[0].is_positional:
        return positional(loss)
    return cast_axes(loss, given[0].axes[1] if axes is None else make_axes(axes))
