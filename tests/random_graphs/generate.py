"""Whole random programs."""

from tests.random_graphs.backends import reference
from tests.random_graphs.builder import Builder
from tests.random_graphs.inputs import placeholders_of
from tests.random_graphs.program import Program
from tests.random_graphs.recipes import RECIPES


def _has_cycle(results):
    """Two `sequential`s may list writes in opposite orders, which is rightly an error."""
    try:
        reference().computation(results, *placeholders_of(results))
    except Exception as error:
        # Any other error comes up again when the program runs, and is reported with its source.
        return "form a cycle" in str(error)
    return False


def random_program(rng, backends=None):
    """A program that compares `backends`, or without them one that checks derivatives."""
    g = Builder(rng, RECIPES, smooth=backends is None)
    g.grow(rng.randint(5, 25))
    # Ops that nothing uses become results, so none is dead. A few others are kept in memory too.
    results = [v for v in g.values if not v.uses or g.chance(0.08)]
    results += [effect for effect in g.effects if not effect.uses]
    rng.shuffle(results)
    if len(g.effects) > 1 and _has_cycle([v.op for v in results]):
        return random_program(rng, backends)
    return Program(tuple(g.statements), tuple(v.name for v in results), backends)
