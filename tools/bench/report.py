"""Results as text."""

import statistics
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tools.bench.contest import Entry
from tools.bench.contestants import OURS

HEADINGS = (
    "",
    "version",
    "step ms",
    "range of rounds",
    "times as fast",
    "cold s",
    "warm s",
    "peak MB",
)


class Ratio(NamedTuple):
    title: str
    # Seconds and gigabytes are shown in thousandths, and anything else as it is.
    amount: float
    base: float
    shown_unit: str = "ms"

    def __str__(self) -> str:
        scale = 1e3 if self.shown_unit in ("ms", "MB") else 1
        parts = " / ".join(f"{x * scale:.5g} {self.shown_unit}" for x in (self.amount, self.base))
        return f"{self.amount / self.base:5.2f}  {self.title}  ({parts})"

    def fields(self) -> dict[str, Any]:
        return {**self._asdict(), "ratio": self.amount / self.base}


def _figure(value: float | None, form: str, scale: float = 1) -> str:
    return "-" if value is None else format(value * scale, form)


def _row(entry: Entry) -> tuple[str, ...]:
    if entry.status != "ok":
        return (entry.name, entry.version or "-", entry.status, *"-" * 5)
    return (
        entry.name,
        entry.version or "-",
        _figure(entry.step_seconds, ".4g", 1e3),
        "-".join(_figure(end(entry.round_medians), ".3g", 1e3) for end in (min, max)),
        _figure(entry.times_as_fast, ".2f"),
        _figure(entry.cold_seconds, ".2f"),
        _figure(entry.warm_seconds, ".2f"),
        _figure(entry.peak_bytes, ".0f", 1e-6),
    )


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]


def table(title: str, entries: Sequence[Entry]) -> str:
    entries = [entry for entry in entries if entry.status != "unwritten"]
    lines = _aligned([HEADINGS, *map(_row, entries)])
    lines += [
        f"{entry.name}, {entry.status}:\n{textwrap.indent(entry.reason, '    ')}"
        for entry in entries
        if entry.status != "ok"
    ]
    if sum(bool(entry.losses) for entry in entries) == 1:
        lines.append("Only one contestant ran, so its losses were compared with nothing.")
    return "\n".join([title, *lines])


def summary(results: Mapping[str, Sequence[Entry]]) -> str:
    """ngraph beside the fastest peer on each workload, then its mean and its worst case."""
    rows = [("ngraph", "times as fast", "fastest peer", "peak memory over PyTorch's")]
    speeds = {}
    for workload, entries in results.items():
        by_name = {entry.name: entry for entry in entries}
        ours = by_name["ngraph"]
        if ours.times_as_fast is None:
            rows.append((workload, "no peer" if ours.status == "ok" else ours.status, "-", "-"))
            continue
        speeds[workload] = ours.times_as_fast
        peers = [entry for entry in entries if entry.name not in OURS and entry.status == "ok"]
        fastest = max(peers, key=lambda entry: entry.times_as_fast or 0)
        eager = next((entry.peak_bytes for entry in peers if entry.name == "torch"), None)
        memory = ours.peak_bytes / eager if eager and ours.peak_bytes is not None else None
        rows.append((workload, f"{ours.times_as_fast:.2f}", fastest.name, _figure(memory, ".2f")))
    lines = _aligned(rows)
    if speeds:
        mean, worst = (
            statistics.geometric_mean(speeds.values()),
            min(speeds, key=speeds.__getitem__),
        )
        lines.append(f"geometric mean of {len(speeds)}: {mean:.2f} times as fast")
        lines.append(f"worst case, {worst}: {speeds[worst]:.2f} times as fast")
    # A peer that dropped out might have been the fastest.
    lines += [
        f"left out of {workload}: {entry.name} ({entry.status})"
        for workload, entries in results.items()
        for entry in entries
        if entry.name not in OURS and entry.status in ("failed", "disagrees")
    ]
    return "\n".join(lines)
