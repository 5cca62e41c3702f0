"""The public names, signatures and flags of an ngraph, as lines of text."""

import argparse
import ast
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import ngraph as ng
from ngraph.cli.main import main
from ngraph.frontends.neon import NgraphArgparser

_NEON_MODULES = (
    "activation argparser arrayiterator axis callbacks data graph initializer layer logging model "
    "optimizer saver saverfile"
)
# Modules that the docs, the examples, copies of recipes or legacy programs import. What they have
# of the reference's names is public, and so are the names given here.
_OTHER_MODULES = {
    "cli.main": "main",
    "cli.recipe": "Recipe",
    "compiler.affine": "Affine Index",
    "compiler.ir": (
        "After CallOut CheckIndices Collective Concatenate Cond Constant Contract CumulativeSum "
        "Function Gather Input Iota Map MultiResult Node Primitive Program Reduce Reshape Result "
        "Scan Scatter Shape Undefined UpdateSlice View While"
    ),
    "compiler.scalar_functions": "NUMPY_FORMS evaluate",
    "frontends.common.learning_rate_policies": "lr_policies",
    "frontends.common.utils": "conv_output_dim deconv_output_dim",
    **{f"frontends.neon.{name}": "" for name in _NEON_MODULES.split()},
    **{f"op_graph.{name}": "" for name in ("axes", "convolution", "ctc", "lookuptable")},
    "op_graph.debug": "PrintOp",
    "op_graph.op_graph": "",
    "op_graph.pooling": "",
    "testing.execution": "",
    "testing.random": "",
    "transformers.memory": "require_memory",
    "transformers.profile": "KernelTime Profile",
    "util.names": "",
    "util.persist": "get_data_cache_or_nothing valid_path_append",
}
# Private members, tests, and special methods that are no part of what a class offers.
_UNLISTED = re.compile(
    r"_(?!_)|test_|__(init|post_init|new|init_subclass|repr|str|[gs]etattr|delattr|[gs]etstate|"
    r"reduce|getnewargs|del|subclasshook|set_name)__"
)


class _Verbatim(str):
    __repr__ = str.__str__


def _default_text(default: Any) -> str:
    """An expression that is the same in every process, and wherever the value is defined."""
    if isinstance(default, np.dtype):
        return default.name
    text = getattr(default, "__name__", None) or repr(default)
    try:
        return ast.unparse(ast.parse(text, mode="eval"))
    except SyntaxError:
        return type(default).__name__


def signature_text(function: Any) -> str:
    parameters = [
        p.replace(
            annotation=p.empty,
            default=p.empty if p.default is p.empty else _Verbatim(_default_text(p.default)),
        )
        for p in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters))


def _is_ours(x: Any) -> bool:
    return getattr(x, "__module__", "").partition(".")[0] == "ngraph"


def public_names() -> dict[str, dict[str, Any]]:
    """By module, each public name and its value."""
    page = (Path(ng.__file__).parent.parent / "docs" / "reference.md").read_text(encoding="utf-8")
    public = {}
    for section in page.split("\n## ")[1:]:
        module = importlib.import_module(section.split()[0])
        names = re.findall(r"^(?:class )?\*\*`(\w+)", section, re.MULTILINE)
        public[module.__name__] = {name: getattr(module, name) for name in names}
    documented = [item for members in public.values() for item in members.items()]
    for path, own in _OTHER_MODULES.items():
        module = importlib.import_module(f"ngraph.{path}")
        # What a module only imports for its own use is not its to offer.
        defined = [name for name, x in vars(module).items() if inspect.getmodule(x) is module]
        offered = vars(module) if path == "op_graph.op_graph" else defined
        offered = getattr(module, "__all__", offered)
        names = [name for name, x in documented if name in offered and getattr(module, name) is x]
        public[module.__name__] = {x: getattr(module, x) for x in sorted({*names, *own.split()})}
    return public


def path_lines() -> Iterator[str]:
    for module, members in public_names().items():
        yield f"{module}:"
        yield textwrap.indent(textwrap.fill(" ".join(members), 96), "    ")


def _class_lines(path: str, cls: type, paths: dict[int, str]) -> Iterator[str]:
    has_parameters = inspect.isfunction(cls.__init__) or hasattr(cls, "_fields")
    is_protocol = getattr(cls, "_is_protocol", False)
    yield path + (signature_text(cls) if has_parameters and not is_protocol else "")
    public_bases = [base for base in cls.__mro__[1:] if id(base) in paths]
    errors = [base for base in cls.__bases__ if issubclass(base, Exception) and not _is_ours(base)]
    for base in public_bases:
        yield f"{path} extends {paths[id(base)]}"
    for base in errors:
        yield f"{path} extends builtins.{base.__name__}"
    listed = {ancestor for base in public_bases for ancestor in base.__mro__}
    own = [base for base in cls.__mro__ if _is_ours(base) and base not in listed]
    for name in sorted({name for base in own for name in vars(base) if not _UNLISTED.match(name)}):
        member = getattr(cls, name, None)
        if inspect.isfunction(member) or inspect.ismethod(member):
            # Operators get their operands by position, whatever the parameters are called.
            is_operator = name.startswith("__") and name != "__call__"
            # A method such as `Op.sum` hands all to a function, whose signature is listed.
            forwards = signature_text(member) == "(*args, **kwargs)"
            yield f"{path}.{name}" + ("" if is_operator or forwards else signature_text(member))
        elif not name.startswith("__"):
            yield f"{path}.{name}"


def signature_lines() -> Iterator[str]:
    """Each function and class once, under its first path, and each class with its members."""
    values, paths = [], {}
    for module, members in public_names().items():
        for name, x in members.items():
            if callable(x) and _is_ours(x) and id(x) not in paths:
                paths[id(x)] = f"{module}.{name}"
                values.append(x)
    for x in values:
        if inspect.isclass(x):
            yield from _class_lines(paths[id(x)], x, paths)
        else:
            yield paths[id(x)] + signature_text(x)


def _parser_lines(command: str, parser: argparse.ArgumentParser) -> Iterator[str]:
    required = [(x.option_strings or [x.dest])[-1] for x in parser._actions if x.required]
    yield f"{command} requires {required}"
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                yield from _parser_lines(f"{command} {name}", subparser)
            continue
        for flag in action.option_strings or [action.dest]:
            default = repr(action.default).replace(str(Path.home() / "nervana"), "~/nervana")
            yield f"{command} {flag} nargs={action.nargs} default={default}"
            yield from (f"{command} {flag} accepts {x}" for x in action.choices or ())


def flag_lines() -> Iterator[str]:
    """One fact to a line, so that a parser which accepts more only has more lines."""
    stop = mock.patch.object(
        argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit
    )
    with stop as parse_args:
        try:
            main([])
        except SystemExit:
            yield from _parser_lines("ngraph", parse_args.call_args.args[0])
    yield from _parser_lines("NgraphArgparser", NgraphArgparser())
