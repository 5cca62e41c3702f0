"""PyTorch's settings for windows over the last axes of a positional op."""

from collections.abc import Sequence
from typing import NamedTuple

from ngraph.graph.op import Op


class Geometry(NamedTuple):
    """Each sequence has an item for each spatial axis. Padding is `(before, after)`."""

    size: Sequence[int]
    stride: Sequence[int]
    padding: Sequence[tuple[int, int]]
    dilation: Sequence[int]
    # Whether a last window may reach beyond the padding.
    ceil_mode: bool = False

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * dilation + 1 for size, dilation in zip(self.size, self.dilation)]

    def margins(self, x: Op) -> list[tuple[int, int]]:
        """The padding of `x`, with what `ceil_mode` adds at the end."""
        if not self.ceil_mode:
            return list(self.padding)
        margins, lengths = [], x.shape[-len(self.size) :]
        for n, span, stride, (before, after) in zip(lengths, self.spans, self.stride, self.padding):
            after += -(before + n + after - span) % stride
            # No window starts in the padding at the end.
            margins.append((before, after if after < span else max(after - stride, 0)))
        return margins

    def input_lengths(self, y: Op) -> list[int]:
        """The least lengths, padding included, whose windows give `y`."""
        settings = zip(y.shape[2:], self.stride, self.spans, strict=True)
        return [(count - 1) * stride + span for count, stride, span in settings]
