"""Translations of ATen's operators. Importing this fills the table."""

from ngraph.frontends.torch.operators import (  # noqa: F401
    control,
    creation,
    draws,
    elementwise,
    fourier,
    indexing,
    linalg,
    products,
    reductions,
    sorting,
    strides,
    views,
)
