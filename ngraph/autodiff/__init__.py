"""Derivatives, batching, and the control flow whose rules need both."""
