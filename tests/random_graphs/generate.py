"""Whole random programs."""

from dataclasses import replace

from tests.random_graphs.backends import reference
from tests.random_graphs.builder import Builder
from tests.random_graphs.inputs import placeholders_of
from tests.random_graphs.open_builder import OpenBuilder
from tests.random_graphs.program import OpenProgram, Program
from tests.random_graphs.recipes import RECIPES

# Around the widths of vectors and the sizes of tiles.
CALL_LENGTHS = [2, 3, 7, 8, 9, 15, 16, 17, 33, 65, 129]


def _has_cycle(results):
    """Two `sequential`s may list writes in opposite orders, which is rightly an error."""
    try:
        reference().computation(results, *placeholders_of(results))
    except Exception as error:
        # Any other error comes up again when the program runs, and is reported with its source.
        return "form a cycle" in str(error)
    return False


def _grown(g):
    """The names of the results of a new graph, or None if it is rightly an error."""
    g.grow(g.rng.randint(3, 11))
    # Ops that nothing uses become results, so none is dead. A few others are kept in memory too.
    results = [v for v in g.values if not v.uses or g.chance(0.08)]
    results += [effect for effect in g.effects if not effect.uses]
    g.rng.shuffle(results)
    if not g.smooth and len(g.effects) > 1 and _has_cycle([v.op for v in results]):
        return None
    return tuple(v.name for v in results)


def random_program(rng, backends=None):
    """A program that compares `backends`, or without them one that checks derivatives."""
    g = Builder(rng, RECIPES, smooth=backends is None)
    if (results := _grown(g)) is None:
        return random_program(rng, backends)
    return Program(tuple(g.statements), results, backends)


def _calls(g, live):
    """One length grows and then shrinks, so that the arena grows and then holds stale data."""
    first, *others = g.open
    rising, falling = [], []
    for length in [0, 1, *CALL_LENGTHS]:
        # One call in which another length is 0 or 1 is enough, as each compiles by itself.
        options = [0, 1] if length == 3 else CALL_LENGTHS
        for other in g.rng.sample(options, len(options)):
            if g.allows(live, call := {first: length} | dict.fromkeys(others, other)):
                g.one_of(rising, falling).append(call)
                break
    return (*rising, *falling[::-1])


def open_program(rng, backends):
    """A program with one or two open lengths, as a graph or as a function for `jit`."""
    form = rng.choice(["as_graph", "through_jit"])
    g = OpenBuilder(rng, RECIPES, through_jit=form == "through_jit")
    results = _grown(g) or ()
    program = OpenProgram(tuple(g.statements), results, backends, form=form)
    live = [s.name for s in program.live]
    if not g.has_open_input(live) or not (calls := _calls(g, live)):
        return open_program(rng, backends)
    return replace(program, calls=calls)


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
