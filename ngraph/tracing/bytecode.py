"""The names, attributes and items that a Python function may read, from its bytecode."""

import dis
import functools
from types import CodeType
from typing import Any, NamedTuple


class Step(NamedTuple):
    is_attribute: bool
    key: Any


class Chain(NamedTuple):
    """An expression such as `config.sizes["hidden"]`."""

    is_global: bool
    name: str
    steps: tuple[Step, ...]


class Reads(NamedTuple):
    chains: tuple[Chain, ...]
    # The names of all attributes, also of values that no chain leads to, and all strings.
    attributes: frozenset[str]
    nested: tuple[CodeType, ...]


_ATTRIBUTE, _CONSTANT = ("LOAD_ATTR", "LOAD_METHOD"), ("LOAD_CONST", "LOAD_SMALL_INT")


def _steps(code: list[dis.Instruction], n: int) -> tuple[Step, ...]:
    """Those from instruction `n` on."""
    steps = []
    while n + 1 < len(code):
        this, following = code[n : n + 2]
        is_item = following.opname == "BINARY_SUBSCR" or following.argrepr == "[]"
        if this.opname in _ATTRIBUTE:
            steps.append(Step(True, this.argval))
        elif this.opname == "STORE_ATTR":
            return *steps, Step(True, "__setattr__")
        elif this.opname in _CONSTANT and is_item and isinstance(this.argval, int | str):
            steps.append(Step(False, this.argval))
            n += 1
        elif this.opname != "COPY":  # which `x.a += 1` begins with
            break
        n += 1
    return tuple(steps)


@functools.lru_cache(4096)
def reads_of(code: CodeType) -> Reads:
    instructions = [x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG"]
    # From Python 3.13, a fast load of a cell only hands it to a nested function.
    chains, cells = [], {*code.co_cellvars, *code.co_freevars}
    for n, x in enumerate(instructions):
        if x.opname in ("LOAD_GLOBAL", "LOAD_DEREF") or "LOAD_FAST" in x.opname:
            # Python 3.13 joins two instructions into one.
            *others, name = x.argval if isinstance(x.argval, tuple) else [x.argval]
            chains += [Chain(False, other, ()) for other in others if other not in cells]
            if name not in cells or "LOAD_FAST" not in x.opname:
                chains.append(Chain(x.opname == "LOAD_GLOBAL", name, _steps(instructions, n + 1)))
    attributes = {x.argval for x in instructions if x.opname in _ATTRIBUTE}
    return Reads(
        tuple(dict.fromkeys(chains)),
        frozenset(attributes | {x for x in code.co_consts if isinstance(x, str)}),
        tuple(x for x in code.co_consts if isinstance(x, CodeType)),
    )
