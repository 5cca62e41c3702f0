"""The check that back ends give the reference's results and state."""

import functools
import itertools

import numpy as np

import ngraph as ng
from ngraph.schedule import summary
from ngraph.util.dtypes import is_float
from tests.random_graphs import backends
from tests.random_graphs.inputs import argument, placeholders_of, state_of
from tests.random_graphs.rounding import Spread, distance

CALLS = 2


class Disagreement(AssertionError):
    def __init__(self, message, *culprits):
        super().__init__(f"{' and '.join(culprits)}: {message}")
        self.culprits = list(culprits)


def mechanisms_of(computation):
    """The kinds of stage and kernel that it runs, as a profile names them."""
    schedule = getattr(getattr(computation, "executable", None), "schedule", None)
    titles = map(summary.title, schedule.kernels if schedule else ())
    return {kind for title in titles for kind in title.partition(" ")[0].split("+")}


class Calls:
    """Calls a computation from its initial state, and lists all that can be seen of it."""

    def __init__(self, transformer, computation, placeholders, state, initial, results_only=False):
        self._transformer, self._computation = transformer, computation
        self._placeholders, self._state, self._initial = placeholders, state, initial
        self._results_only = results_only
        self._arguments = [[argument(x, n) for x in placeholders] for n in range(CALLS)]

    def _labels(self, results):
        names = [f"result {n}" for n, x in enumerate(results) if x is not None]
        if not self._results_only:
            names += [f"the variable {storage.signature}" for storage in self._state]
            names += [f"the caller's array for {x.signature}" for x in self._placeholders]
        return [f"{name} after call {n + 1}" for n in range(CALLS) for name in names]

    def __call__(self, leader=None):
        """With a `leader`, each call starts from the state that it had then."""
        ng.seed(0)
        seen, self.starts = [], []
        for n, originals in enumerate(self._arguments):
            if leader or not n:
                for storage, value in zip(self._state, leader.starts[n] if n else self._initial):
                    self._transformer.set(storage, value)
            self.starts.append(list(map(self._transformer.get, self._state)))
            arguments = [x.copy() for x in originals]
            results = self._computation(*arguments)
            seen += [x for x in results if x is not None]
            if not self._results_only:
                seen += [*map(self._transformer.get, self._state), *arguments]
        self.labels = self._labels(results)
        return seen


class Runner(Calls):
    """The calls of a graph, given by its results."""

    def __init__(self, transformer, results, results_only=False):
        placeholders, state = placeholders_of(results), state_of(results)
        computation = transformer.computation(results, *placeholders)
        initial = [transformer.get(storage) for storage in state]
        super().__init__(transformer, computation, placeholders, state, initial, results_only)

    def mechanisms(self):
        return mechanisms_of(self._computation)


def _first_excess(labels, actual, expected, tolerances):
    for label, got, wanted, tolerance in zip(labels, actual, expected, tolerances, strict=True):
        if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
            return f"{label} is {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}"
        wrong = distance(got, wanted) > tolerance
        if wrong.any():
            at = tuple(np.argwhere(wrong)[0].tolist())
            return (
                f"{label} is wrong in {wrong.sum()} of {wrong.size} elements; at {at} it is "
                f"{got[at]!s}, not {wanted[at]!s} within {tolerance[at]:.2g}"
            )
    return None


def require_within(spread, labels, seen, name):
    for tolerances in spread.tolerances():
        problem = _first_excess(labels, seen, spread.expected, tolerances)
        if problem is None:
            return
    raise Disagreement(problem, name)


def _bits(x):
    """Which of two NaNs an instruction passes on depends on the registers that they are in."""
    with np.errstate(invalid="ignore"):
        return (np.where(x == x, x, x.dtype.type(np.nan)) if is_float(x.dtype) else x).tobytes()


def require_same_bits(labels, one, other, *names):
    for label, a, b in zip(labels, one, other, strict=True):
        if _bits(a) != _bits(b):
            raise Disagreement(f"the bits of {label} differ", *names)


def require_twins_alike(labels, seen):
    """`seen` is by back end. Those that differ only in their threads must give the same bits."""
    twins = [name for name in seen if name in backends.BIT_IDENTICAL]
    for one, other in itertools.pairwise(twins):
        require_same_bits(labels, seen[one], seen[other], one, other)


def require_agreement(reference, spread, calls, seen, mechanisms, name):
    """`spread` is that of `reference`, and `seen` is what `calls` gave."""
    try:
        require_within(spread, reference.labels, seen, name)
    except Disagreement:
        # Allowed differences in the state can add up in a way that no noisy run has met.
        following = Spread(functools.partial(reference, calls), "winograd" in mechanisms)
        require_within(following, reference.labels, seen, name)


def check_agreement(results, names):
    """Raise unless the back ends `names` agree with the reference on `results`."""
    reference = Runner(backends.reference(), results)
    spread = Spread(reference)
    seen = {}
    for name in names:
        try:
            runner = Runner(backends.BACKENDS[name](), results)
            seen[name] = runner()
        except Exception as error:
            error.culprits = [name]
            raise
        require_agreement(reference, spread, runner, seen[name], runner.mechanisms(), name)
    require_twins_alike(reference.labels, seen)
