"""Ops that run bodies: loops, branches and calls. `ngraph.tracing` makes them from functions."""
