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
    g.grow(rng.randint(3, 11))
    # Ops that nothing uses become results, so none is dead. A few others are kept in memory too.
    results = [v for v in g.values if not v.uses or g.chance(0.08)]
    results += [effect for effect in g.effects if not effect.uses]
    rng.shuffle(results)
    if not g.smooth and len(g.effects) > 1 and _has_cycle([v.op for v in results]):
        return random_program(rng, backends)
    return Program(tuple(g.statements), tuple(v.name for v in results), backends)


def unrolled_program(rng, backends=("numpy",)):
    """A program with a loop, a branch or a transform, to compare with its written-out form."""
    g = Builder(rng, RECIPES, smooth=True, unrolled=True)
    g.grow(rng.randint(0, 2))
    nesting = [r for r in RECIPES if r.nests]
    while not g.attempt(rng.choices(nesting, [r.weight for r in nesting])[0].write):
        pass
    g.grow(rng.randint(0, 2))
    results = tuple(v.name for v in g.values if not v.uses)
    return Program(tuple(g.statements), results, backends, unrolled=True)
