"""The operators, by family. Importing a module registers those in it."""

from ngraph.frontends.onnx.importing.operators import (  # noqa: F401
    control,
    elementwise,
    expanded,
    indexing,
    matmul,
    normalization,
    quantization,
    recurrent,
    reductions,
    resizing,
    shapes,
    sliding_windows,
    unary,
)
