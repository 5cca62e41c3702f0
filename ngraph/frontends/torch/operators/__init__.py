"""Translations of ATen's operators. Importing this fills the table."""

from ngraph.frontends.torch.operators import control, products  # noqa: F401
