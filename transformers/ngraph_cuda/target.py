"""A device, as the scheduler and the generator see it."""

import dataclasses

from ngraph.schedule.target import MatrixUnit, Target

# The instruction is the C++ type of a factor, and each has the least compute capability for it.
_TENSOR_CORES = [(70, MatrixUnit("f16", "float16", 16)), (80, MatrixUnit("bf16", "bfloat16", 16))]
_TF32 = MatrixUnit("f32", "float32", 8)
# A multiprocessor holds 2,048 threads.
_RESIDENT_BLOCKS = 8


def target_for(capability: int, multiprocessors: int) -> Target:
    return Target(
        vector_bytes=128,
        registers=255,
        # The blocks of a heavy kernel that run at once.
        threads=2 * multiprocessors,
        task_work=2**14,
        cache_bytes=2**15,
        most_parts=_RESIDENT_BLOCKS * multiprocessors,
        pins_state=True,
        matrix_units=tuple(unit for least, unit in _TENSOR_CORES if capability >= least),
        multiprocessors=multiprocessors,
    )


# An H100, for when there is no device to ask.
TARGET = target_for(90, 132)


def with_tf32(target: Target) -> Target:
    """The devices that multiply bfloat16 multiply TF32 too."""
    has_tf32 = any(unit.factors == "bfloat16" for unit in target.matrix_units)
    return dataclasses.replace(target, matrix_units=target.matrix_units + (_TF32,) * has_tf32)


def busy_blocks(target: Target) -> int:
    """Enough blocks of a light kernel to fill the device."""
    return _RESIDENT_BLOCKS * target.multiprocessors
