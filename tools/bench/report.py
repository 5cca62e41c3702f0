"""Results as text."""

import textwrap
from collections.abc import Sequence

from tools.bench.contest import Entry

HEADINGS = ("", "version", "step ms", "range of rounds", "ratio", "cold s", "warm s", "peak MB")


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
        _figure(entry.ratio, ".2f"),
        _figure(entry.cold_seconds, ".2f"),
        _figure(entry.warm_seconds, ".2f"),
        _figure(entry.peak_bytes, ".0f", 1e-6),
    )


def table(title: str, entries: Sequence[Entry]) -> str:
    entries = [entry for entry in entries if entry.status != "unwritten"]
    rows = [HEADINGS, *map(_row, entries)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]
    lines += [
        f"{entry.name}, {entry.status}:\n{textwrap.indent(entry.reason, '    ')}"
        for entry in entries
        if entry.status != "ok"
    ]
    if sum(bool(entry.losses) for entry in entries) == 1:
        lines.append("Only one contestant ran, so its losses were compared with nothing.")
    return "\n".join([title, *lines])
