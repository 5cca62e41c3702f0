"""Passes over the tensor IR that depend on the target. Some bring primitives of their own."""
