"""The names, attributes and items that a Python function may read, from its bytecode."""

import bisect
import dis
import functools
from types import CodeType, FrameType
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
    # The names of all attributes, also of values that no chain leads to.
    attributes: frozenset[str]
    strings: frozenset[str]
    imports: tuple[str, ...]
    nested: tuple[CodeType, ...]


_ATTRIBUTE, _CONSTANT = ("LOAD_ATTR", "LOAD_METHOD"), ("LOAD_CONST", "LOAD_SMALL_INT")
_PADDING = "EXTENDED_ARG", "PRECALL", "PUSH_NULL"
_OF_ONE_ARGUMENT = {"len": "__len__", "vars": "__dict__", "asdict": "__dict__"}


@functools.lru_cache(256)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [x for x in dis.get_instructions(code) if x.opname not in _PADDING]


def _constant_arguments(code: list[dis.Instruction], n: int, before: int = 0) -> list[Any]:
    """A call's arguments from instruction `n` on, if they are constants that follow so many."""
    end = n
    while code[end].opname in _CONSTANT:
        end += 1
    is_whole = code[end].opname == "CALL" and code[end].arg == before + end - n
    return [x.argval for x in code[n:end]] if is_whole else []


def _steps(code: list[dis.Instruction], n: int) -> tuple[Step, ...]:
    """Those from instruction `n` on."""
    steps = []
    while n + 1 < len(code):
        this, following = code[n : n + 2]
        is_item = following.opname == "BINARY_SUBSCR" or following.argrepr == "[]"
        if this.opname in _ATTRIBUTE:
            steps.append(Step(True, this.argval))
            if this.argval == "get" and (arguments := _constant_arguments(code, n + 1)):
                return *steps, Step(False, arguments[0])
        elif this.opname == "STORE_ATTR":
            return *steps, Step(True, "__setattr__")
        elif this.opname in _CONSTANT and is_item and isinstance(this.argval, int | str):
            steps.append(Step(False, this.argval))
            n += 1
        elif this.opname != "COPY":  # which `x.a += 1` begins with
            break
        n += 1
    return tuple(steps)


def _steps_in_call(code: list[dis.Instruction], n: int) -> tuple[Step, ...]:
    """The steps after instruction `n`, with that of a built-in function that is given their end."""
    steps, start, end = _steps(code, n + 1), n, n + 1
    while code[start].opname in _ATTRIBUTE:
        start -= 1
    while code[end].opname in _ATTRIBUTE:
        end += 1
    function = code[start - 1].argval if code[start - 1].opname == "LOAD_GLOBAL" else None
    if code[start - 1].opname in _ATTRIBUTE and code[start - 1].argval == "asdict":
        function = "asdict"
    if "LOAD" not in code[start].opname or isinstance(code[start].argval, tuple):
        return steps
    if function in _OF_ONE_ARGUMENT and code[end].opname == "CALL" and code[end].arg == 1:
        return *steps, Step(True, _OF_ONE_ARGUMENT[function])
    if function in ("getattr", "hasattr"):
        arguments = _constant_arguments(code, end, before=1)
        if arguments and isinstance(arguments[0], str):
            return *steps, Step(True, arguments[0])
    return steps


def steps_after(frame: FrameType, name: str) -> tuple[Step, ...]:
    """What a frame that is reading the attribute `name` goes on to read of its value."""
    code = _instructions(frame.f_code)
    n = bisect.bisect(code, frame.f_lasti, key=lambda x: x.offset) - 1
    is_direct = code[n].opname in _ATTRIBUTE and code[n].argval == name
    return _steps_in_call(code, n) if is_direct else ()


@functools.lru_cache(4096)
def reads_of(code: CodeType) -> Reads:
    instructions = _instructions(code)
    # From Python 3.13, a fast load of a cell only hands it to a nested function.
    chains, cells = [], {*code.co_cellvars, *code.co_freevars}
    for n, x in enumerate(instructions):
        if x.opname in ("LOAD_GLOBAL", "LOAD_DEREF") or "LOAD_FAST" in x.opname:
            # Python 3.13 joins two instructions into one.
            *others, name = x.argval if isinstance(x.argval, tuple) else [x.argval]
            chains += [Chain(False, other, ()) for other in others if other not in cells]
            if name not in cells or "LOAD_FAST" not in x.opname:
                steps = _steps_in_call(instructions, n)
                chains.append(Chain(x.opname == "LOAD_GLOBAL", name, steps))
    return Reads(
        tuple(dict.fromkeys(chains)),
        frozenset(x.argval for x in instructions if x.opname in (*_ATTRIBUTE, "IMPORT_FROM")),
        frozenset(x for x in code.co_consts if isinstance(x, str)),
        tuple(x.argval for x in instructions if x.opname == "IMPORT_NAME"),
        tuple(x for x in code.co_consts if isinstance(x, CodeType)),
    )
