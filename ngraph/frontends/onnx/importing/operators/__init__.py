"""The operators, by family. Importing a module registers those in it."""

from ngraph.frontends.onnx.importing.operators import (  # noqa: F401
    bits,
    control,
    convolution,
    defined,
    elementwise,
    functions,
    indexing,
    normalization,
    pooling,
    products,
    quantization,
    recurrent,
    reductions,
    resizing,
    shapes,
)
