"""Where the time of a computation goes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ngraph.util.source import Source, listed

if TYPE_CHECKING:
    from ngraph.schedule.ir import Kernel


# Kinds of stage, from the one that takes the most time as a rule.
_KINDS = ("blockwise", "winograd", "contract", "dot", "sort", "scatter", "sum", "max", "gather")


class KernelTime(NamedTuple):
    """One kernel's share of a step, over all the `calls` that the step makes of it."""

    name: str
    calls: int
    seconds: float
    flops: int
    # The sizes of the tensors that it reads and writes, from whichever level of memory.
    bytes: int
    sources: tuple[Source, ...]

    @staticmethod
    def of(
        kernel: "Kernel", calls: float, seconds: float, *, lengths: Sequence[int] = ()
    ) -> "KernelTime":
        from ngraph.schedule import summary  # not needed for cached code

        calls = int(calls)
        flops, traffic = (
            calls * summary.flops(kernel, lengths),
            calls * summary.traffic(kernel, lengths),
        )
        return KernelTime(
            summary.title(kernel), calls, seconds, flops, traffic, summary.sources(kernel)
        )

    def figures(self, step_seconds: float) -> tuple[str, str, str, str, str]:
        """For a table: ms, % of the step, calls, GFLOP/s and GB/s."""
        per_second = 1e-9 / (self.seconds or float("inf"))
        return (
            f"{self.seconds * 1e3:.3f}",
            f"{100 * self.seconds / (step_seconds or 1):.1f}",
            str(self.calls),
            f"{self.flops * per_second:.1f}",
            f"{self.bytes * per_second:.1f}",
        )


class Profile(list[KernelTime]):
    """The kernels in the order that they run. It prints as a table."""

    @property
    def seconds(self) -> float:
        return sum(row.seconds for row in self)

    def by_kind(self) -> "Profile":
        """One row for each kind of kernel, the slowest first. A kernel counts as its main stage."""
        groups: dict[str, list[KernelTime]] = {}
        for row in self:
            stages = row.name.partition(" ")[0].split("+")
            groups.setdefault(next((x for x in _KINDS if x in stages), stages[0]), []).append(row)
        totals = [
            KernelTime._make([kind, *map(sum, zip(*(row[1:5] for row in rows))), ()])
            for kind, rows in groups.items()
        ]
        return Profile(sorted(totals, key=lambda row: -row.seconds))

    def __repr__(self) -> str:
        table = [("ms", "%", "calls", "GFLOP/s", "GB/s", "kernel", "source")]
        table += [(*row.figures(self.seconds), row.name, listed(row.sources)) for row in self]
        table.append((f"{self.seconds * 1e3:.3f}", "", "", "", "", "in all", ""))
        widths = [max(map(len, column)) for column in zip(*table)]
        return "\n".join(
            "  ".join([*map(str.rjust, row[:5], widths), row[5].ljust(widths[5]), row[6]]).rstrip()
            for row in table
        )
