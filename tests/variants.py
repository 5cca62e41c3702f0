"""Transformers set up to reach code that small tensors would otherwise never run."""

import dataclasses
import os

import ngraph.transformers as ngt
from ngraph_cpu.machine import Machine

BACKENDS = os.environ.get("NGRAPH_TEST_BACKENDS", "numpy,cpu").split(",")


def stressed(threads=2, isa=None, vector_bytes=None):
    """Tiny tiles, threads for any amount of work, and a guard page against every buffer.

    `vector_bytes=64` gives the loop shapes of AVX-512 on any machine.
    """
    transformer = ngt.allocate_transformer("cpu", threads=threads, isa=isa)
    transformer.guard_pages = True
    transformer.target = dataclasses.replace(
        transformer.target,
        vector_bytes=vector_bytes or transformer.target.vector_bytes,
        # A matrix unit's instruction has the width of its machine.
        matrix_units=() if vector_bytes else transformer.target.matrix_units,
        task_work=4,
        reduction_block=5,
        cache_bytes=512,
    )
    return transformer


def like_neon(transformer):
    """With the tiles and the loads of NEON, whatever the machine."""
    own = Machine.baseline("neon").target(1)
    transformer.target = dataclasses.replace(
        transformer.target, vector_bytes=16, registers=32, vector_unit=own.vector_unit
    )
    return transformer


def stressed_gpu():
    """Blocks, split sums and cuBLAS for any amount of work, and no arena."""
    transformer = ngt.allocate_transformer("gpu")
    transformer.guard_pages = True
    transformer.target = dataclasses.replace(transformer.target, task_work=16, cache_bytes=512)
    return transformer
