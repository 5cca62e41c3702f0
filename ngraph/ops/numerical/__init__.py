"""Numerical methods on sampled data."""
