"""Writes docs/reference.md from signatures and docstrings: `python tools/reference.py`."""

import enum
import importlib
import importlib.util
import inspect
import textwrap
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
SUBMODULES = [
    *("nn", "nn.functional", "nn.init", "numpy", "numpy.linalg", "tree"),
    *("checkpoint", "fft", "linalg", "transformers", "optim", "solvers", "special", "draws"),
    *("distributed", "frontends.neon", "frontends.onnx", "data", "testing"),
]
INTRODUCTION = """\
# Reference

Every public name, by module. `python tools/reference.py` writes this page from the code.
[Conventions](conventions.md) has the rules that all functions share. `ngraph.frontends.torch`
has [a page of its own](pytorch.md)."""


class _Verbatim(str):
    __repr__ = str.__str__


def _is_ours(x: Any) -> bool:
    return callable(x) and getattr(x, "__module__", "").partition(".")[0] == "ngraph"


def _public(module: ModuleType) -> dict[str, Any]:
    names = getattr(module, "__all__", None) or [
        name for name, x in vars(module).items() if name[0] != "_" and _is_ours(x)
    ]
    return {name: getattr(module, name) for name in sorted(names, key=lambda n: (n.lower(), n))}


def _shown(default: Any) -> Any:
    """A default value, in words that are the same in every process."""
    if default is inspect.Parameter.empty:
        return default
    if isinstance(default, np.dtype) or default is ...:
        return _Verbatim("..." if default is ... else default.name)
    return _Verbatim(default.__name__) if hasattr(default, "__name__") else default


def _signature(function: Any, is_bound: bool = False) -> str:
    parameters = list(inspect.signature(function).parameters.values())[is_bound:]
    plain = [p.replace(annotation=p.empty, default=_shown(p.default)) for p in parameters]
    return str(inspect.Signature(plain))


def _entry(title: str, x: Any) -> str:
    text = inspect.cleandoc(x.__doc__ or "")
    # A dataclass or a named tuple without a docstring is given its signature for one.
    is_generated = inspect.isclass(x) and text.startswith(f"{x.__name__}(")
    return f"{title}: {text}" if text and not is_generated else title


def _members(cls: type, documented: Collection[Any]) -> Iterator[str]:
    """Methods and properties, but for those that another class on the page lists."""
    listed = {base for other in cls.__mro__[1:] if other in documented for base in other.__mro__}
    bases = [base for base in reversed(cls.__mro__) if _is_ours(base) and base not in listed]
    for name, member in sorted({k: x for base in bases for k, x in vars(base).items()}.items()):
        if name.startswith(("_", "test_")) and name != "__call__":
            continue
        if isinstance(member, property | cached_property):
            yield _entry(f"`{name}`", member)
        elif inspect.isfunction(member) and "." not in member.__qualname__:
            yield f"`{name}(...)`: `ng.{member.__name__}` of this op."
        elif isinstance(member, staticmethod | classmethod) or inspect.isfunction(member):
            method = getattr(cls, name)
            yield _entry(f"`{name}{_signature(method, inspect.isfunction(member))}`", method)


def _class(name: str, cls: type, documented: Collection[Any]) -> str:
    bases = [b.__name__ for b in cls.__bases__ if b in documented or issubclass(b, Exception)]
    is_plain = not inspect.isfunction(cls.__init__) and not hasattr(cls, "_fields")
    # The signature of an enum is Python's own, and differs between its versions.
    takes_nothing = issubclass(cls, enum.Enum) or is_plain or getattr(cls, "_is_protocol", False)
    title = f"class **`{name}{'' if takes_nothing else _signature(cls)}`**"
    title += "".join(f", extends `{base}`" for base in bases)
    items = [f"- {textwrap.indent(x, '  ').lstrip()}" for x in _members(cls, documented)]
    return "\n\n".join(filter(None, [_entry(title, cls), "\n".join(items)]))


def render() -> str:
    names = ["ngraph", *(f"ngraph.{name}" for name in SUBMODULES)]
    modules = [importlib.import_module(name) for name in names if importlib.util.find_spec(name)]
    documented = [x for module in modules for x in _public(module).values() if inspect.isclass(x)]
    parts = [INTRODUCTION]
    first_names: dict[int, str] = {}
    for module in modules:
        parts += [f"## {module.__name__}", inspect.cleandoc(module.__doc__ or "")]
        public = _public(module)
        # An alias points to the name that the object was defined under.
        for name, x in sorted(public.items(), key=lambda p: getattr(p[1], "__name__", "") != p[0]):
            first_names.setdefault(id(x), f"{module.__name__}.{name}")
        for name, x in public.items():
            if first_names[id(x)] != f"{module.__name__}.{name}":
                parts.append(f"**`{name}`**: The same as `{first_names[id(x)]}`.")
            elif inspect.isclass(x):
                parts.append(_class(name, x, documented))
            elif callable(x):
                parts.append(_entry(f"**`{name}{_signature(x)}`**", x))
            else:
                parts.append(_entry(f"**`{name}`**", x) if inspect.ismodule(x) else f"**`{name}`**")
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
