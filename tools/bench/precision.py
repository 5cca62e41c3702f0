"""The precision of a contest's products. Weights and optimizers are float32 in each."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# How far, relatively, two contestants' losses may differ. The last two are four rounding errors:
# TF32 keeps 11 bits, and bfloat16 keeps 8, in which the peers also store their activations.
LOSS_TOLERANCES = {"float32": 1e-3, "tf32": 4 * 2**-11, "bfloat16": 4 * 2**-8}


def chosen() -> str:
    """That of this contestant's process."""
    return os.environ.get("BENCH_PRECISION", "float32")


@contextmanager
def in_ngraph(precision: str) -> Iterator[None]:
    """Steps that are made and first called inside have this precision."""
    import ngraph as ng

    with ExitStack() as stack:
        # TF32 is a permission, which a CPU makes no use of in any library.
        if precision != "float32" and os.environ.get("NGRAPH_BACKEND") in ("gpu", "cuda"):
            from ngraph_cuda import GPUTransformer

            stack.enter_context(GPUTransformer(tf32=True).as_default())
        if precision == "bfloat16":
            stack.enter_context(ng.autocast("bfloat16"))
        yield
