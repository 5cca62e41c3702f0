"""What goes wrong with a GPU, in words that name the cause and the fix."""

from collections.abc import Iterator
from contextlib import contextmanager

from ngraph.transformers import UnsupportedTransformerException
from ngraph.util.extras import install_hint


class DeviceError(RuntimeError):
    """A call of the driver or of a library has failed."""


def cannot_start(cause: str, fix: str) -> UnsupportedTransformerException:
    message = f"the gpu back end cannot start: {cause}\nFix: {fix}, or choose the cpu back end."
    return UnsupportedTransformerException(message)


def no_driver(error: Exception) -> UnsupportedTransformerException:
    cause = f"the NVIDIA driver cannot be loaded ({error})"
    return cannot_start(cause, "install version 580 or later")


def no_device(error: Exception) -> UnsupportedTransformerException:
    cause = f"the NVIDIA driver finds no usable device ({error})"
    return cannot_start(cause, "check nvidia-smi and CUDA_VISIBLE_DEVICES")


def out_of_memory(who: str) -> MemoryError:
    fix = "use a smaller batch or model, or free memory that other code holds"
    return MemoryError(f"{who} is out of memory\nFix: {fix}.")


@contextmanager
def needing_extra(what: str, extra: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, OSError, RuntimeError) as error:
        cause = f"{what} cannot be loaded ({str(error).strip().partition(chr(10))[0]})"
        raise cannot_start(cause, install_hint(extra)) from error
