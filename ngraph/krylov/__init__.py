"""Iterative linear solvers. Optimizers build on them, and `ngraph.solvers` names them."""
