"""Random graphs, on which back ends must agree and derivatives must match finite differences.

    NGRAPH_RANDOM_GRAPHS=20000 NGRAPH_RANDOM_SEED=7 pytest -n 2 tests/random_graphs

That many graphs go to each of three checks: `agreement.py`, `differences.py` and `unrolled.py`.
An eighth as many go to `open_lengths.py`, which calls each at a dozen lengths.
`NGRAPH_RANDOM_BACKENDS=numpy,cpu` picks among the names in `backends.py`. A graph is a Python
program. It is written to `build/random_graphs/` before it runs and removed if it passes, so that
a crash leaves it there. A program that fails is shortened, printed and kept.

To add an op, write one function in a module of `recipes/`. A new primitive of the tensor IR that
rounds also needs a case in `rounding.py`. A recipe that draws a length with `g.length` lets it be
open.
"""
