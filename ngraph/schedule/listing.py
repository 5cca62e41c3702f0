"""A schedule as text, for people."""

from collections.abc import Iterator, Sequence

from ngraph.ir.lengths import typical
from ngraph.schedule import ir, summary
from ngraph.schedule.ir import Buffer, Schedule, Step
from ngraph.util.source import listed


def _layout(x: Buffer) -> str:
    dims = [dim for dim, length in enumerate(x.stored_shape) if length > 1]
    order = sorted(dims, key=lambda dim: -x.strides[dim])
    text = f"{x.dtype}{list(x.shape)}"
    if order != dims:
        text += f" stored as dims {', '.join(map(str, order))}"
    return text + f", scratch of {list(x.stored_shape)}" * bool(x.memory.tile)


class Listing:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._names = {
            x: f"{role}{n}"
            for role, buffers in [
                ("argument", schedule.arguments),
                ("state", schedule.state),
                ("result", schedule.results),
            ]
            for n, x in enumerate(buffers)
        }
        self._external = list(self._names)
        self._numbers = {kernel: n for n, kernel in enumerate(schedule.kernels)}

    def _name(self, x: Buffer) -> str:
        if (x := x.memory).step_of:
            return f"{self._name(x.step_of)}[step]"
        return self._names.setdefault(x, f"{'t' if x.data is None else 'c'}{len(self._names)}")

    def _steps(self, steps: Sequence[Step]) -> Iterator[str]:
        for step in steps:
            if isinstance(step, ir.Nested):
                heads = ["while"] if isinstance(step, ir.RepeatWhile) else ["if", "else"]
                if isinstance(step, ir.Repeat):
                    heads = [f"repeat {step.count} times{', backwards' * step.reverse}"]
                for head, body in zip(heads, step.bodies):
                    yield head
                    yield from (f"    {line}" for line in self._steps(body))
                continue
            if isinstance(step, ir.Kernel):
                yield f"kernel {self._numbers[step]}: {summary.title(step)}"
                yield f"  lines   {listed(summary.sources(step)) or 'none'}"
            else:
                assert not isinstance(step, ir.Stage)
                yield f"call {step.primitive.name}" if isinstance(step, ir.HostCall) else "check"
            used = [(step.indices, False)] if isinstance(step, ir.Check) else ir.uses(step)
            for x, writes in sorted(dict.fromkeys(used), key=lambda use: use[1]):
                yield f"  {'writes' if writes else 'reads':8}{self._name(x)} {_layout(x)}"

    def kernels(self) -> str:
        return "\n".join(self._steps(self._schedule.steps))

    def memory(self) -> str:
        own = self._schedule
        users: dict[Buffer, list[int]] = {}
        for kernel, number in self._numbers.items():
            for x, _ in ir.uses(kernel):
                users.setdefault(x.memory, []).append(number)
        lines = [
            f"The arena has {own.arena_bytes:,} bytes, for temporaries of "
            f"{sum(typical(x.nbytes) for x in own.offsets):,} in all.",
            f"{'offset':>13} {'bytes':>13}  {'kernels':10} buffer",
        ]
        for x in [*self._external, *own.offsets]:
            size = typical(x.nbytes)
            offset = f"{own.offsets[x]:,}" if x in own.offsets else ""
            span = f"{min(users[x])}-{max(users[x])}" if x in users else ""
            where = listed(filter(None, [x.node.source]))
            lines.append(
                f"{offset:>13} {size:13,}  {span:10} {self._name(x)} {_layout(x)}  {where}"
            )
        return "\n".join(lines)

    def sections(self) -> list[tuple[str, str]]:
        return [("Kernels", self.kernels()), ("Memory plan", self.memory())]
