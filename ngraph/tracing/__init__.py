"""Transforms of Python functions. Each calls a function with ops, and builds an op graph."""
