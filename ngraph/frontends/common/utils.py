"""The lengths that convolution, pooling and deconvolution give along one axis."""

from collections.abc import Sequence

__all__ = ["conv_output_dim", "deconv_output_dim"]


def _margins(padding: int | Sequence[int]) -> tuple[int, int]:
    if not isinstance(padding, Sequence):
        return padding, padding
    if len(padding) != 2:
        raise ValueError(f"padding must be one count, or those before and after, not {padding!r}")
    return padding[0], padding[1]


def _span(S: int, strides: int, dilation: int) -> int:
    for role, value in (("window", S), ("stride", strides), ("dilation", dilation)):
        if value < 1:
            raise ValueError(f"the {role} must be at least 1, not {value}")
    return dilation * (S - 1) + 1


def conv_output_dim(
    X: int,
    S: int,
    padding: int | Sequence[int],
    strides: int,
    pooling: bool = False,
    dilation: int = 1,
) -> int:
    """How many windows of `S` taps fit a length of `X`.

    `padding` is one count for both ends, or a pair. With `pooling`, no window may be all padding.
    """
    margins, span = _margins(padding), _span(S, strides, dilation)
    if pooling and max(margins) >= span:
        raise ValueError(f"with padding {padding}, a pooling window of {span} holds nothing")
    length = (X + sum(margins) - span) // strides + 1
    if length < 0:
        raise ValueError(
            f"a window that spans {span} does not fit a length of {X} with padding {padding}"
        )
    return length


def deconv_output_dim(
    X: int, S: int, padding: int | Sequence[int], strides: int, dilation: int = 1
) -> int:
    """The least length that a convolution with these settings turns into `X`."""
    unpadded = strides * (X - 1) + _span(S, strides, dilation)
    length = unpadded - sum(_margins(padding))
    if length < 0:
        raise ValueError(f"padding {padding} removes more than the length of {unpadded}")
    return length
