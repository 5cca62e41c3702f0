"""A program written against the release still finds its names, and its calls still fit.

`tools/release` wrote the files in `names/` from the release. They do not change.
"""

import ast
import enum
import hashlib
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ngraph as ng
from tools.release import api

ROOT = Path(__file__).parents[2]


def recorded(name):
    return (Path(__file__).parent / "names" / f"{name}.txt").read_text()


PATHS = {
    module: names.split()
    for module, names in re.findall(r"^(\S+):\n((?: .*\n)+)", recorded("paths"), re.MULTILINE)
}


@pytest.mark.parametrize("module", PATHS)
def test_a_module_has_its_released_names(module):
    found = pkgutil.resolve_name(f"{module}:")

    assert [name for name in PATHS[module] if not hasattr(found, name)] == []


@pytest.mark.parametrize("module", ["ngraph", "ngraph.frontends.neon", "ngraph.op_graph.op_graph"])
def test_a_star_import_gives_the_released_names(module):
    names = {}
    exec(f"from {module} import *", names)

    # `ngraph` loads these on first use, so a star never gave them.
    on_demand = {"Saver", "load", "save"} if module == "ngraph" else set()
    assert set(PATHS[module]) - set(names) <= on_demand


# The release reached every other module of PATHS as an attribute, with no import of its own.
NEED_AN_IMPORT = (
    *("ngraph.cli", "ngraph.frontends"),
    *("ngraph.transformers.memory", "ngraph.util.persist"),
)
ATTRIBUTES = [module for module in PATHS if not module.startswith(NEED_AN_IMPORT)]


@pytest.mark.parametrize("package", sorted({m.split(".")[1] for m in ATTRIBUTES if "." in m}))
def test_a_bare_import_reaches_the_released_modules(package):
    modules = [module for module in ATTRIBUTES if module.split(".")[1:2] == [package]]
    lines = ["import ngraph", *(f"{module}.{name}" for module in modules for name in PATHS[module])]

    outcome = subprocess.run(
        [sys.executable, "-c", "\n".join(lines)], capture_output=True, text=True
    )

    assert outcome.returncode == 0, outcome.stderr


def parameters(signature):
    """The parsed parameters, and by name the text of each one's default, or None."""
    parsed = ast.parse(f"def f{signature}: pass").body[0].args
    positional = parsed.posonlyargs + parsed.args
    padding = [None] * (len(positional) - len(parsed.defaults))
    pairs = zip(positional + parsed.kwonlyargs, padding + parsed.defaults + parsed.kw_defaults)
    return parsed, {x.arg: default and ast.unparse(default) for x, default in pairs}


def accepts_every_call(released, current):
    (old, old_defaults), (new, new_defaults) = parameters(released), parameters(current)
    old_order, new_order = ([x.arg for x in a.posonlyargs + a.args] for a in (old, new))
    keeps_positions = new_order[: len(old_order)] == old_order
    keeps_keywords = len(new.posonlyargs) <= len(old.posonlyargs) and all(
        name in new_defaults and default in (None, new_defaults[name])
        for name, default in old_defaults.items()
    )
    keeps_star_args = not old.vararg or (new.vararg and new_order == old_order)
    keeps_star_kwargs = not old.kwarg or new.kwarg
    adds_only_optional = all(new_defaults[name] for name in new_defaults.keys() - old_defaults)
    return all(
        [keeps_positions, keeps_keywords, keeps_star_args, keeps_star_kwargs, adds_only_optional]
    )


@pytest.mark.parametrize(
    ("released", "current", "fits"),
    [
        ("(x, y=1)", "(x, y=1, z=2, *, w=None)", True),
        ("(x, *, y=1)", "(x=0, y=1, **kw)", True),
        ("(x, y=1)", "(x, y=2)", False),
        ("(x, y=1)", "(x, y)", False),
        ("(x, y=1)", "(x, z=1)", False),
        ("(x, y=1)", "(x, *, y=1)", False),
        ("(x, y=1)", "(x, z=0, y=1)", False),
        ("(x)", "(x, /)", False),
        ("(x)", "(x, *, y)", False),
        ("(x, *, y=1)", "(x)", False),
        ("(x, *rest)", "(x, y=1, *rest)", False),
        ("(x, **kw)", "(x)", False),
    ],
)
def test_the_rule_for_signatures(released, current, fits):
    assert accepts_every_call(released, current) == fits


# `arange(start, stop)` has a number where the dtype may be, which no signature can show.
CHECKED_BY_CALLS = {"ngraph.arange"}


def test_arange_takes_the_released_calls():
    axis = ng.make_axis(3)

    assert ng.arange(axis).dtype == ng.arange(axis=3).dtype == "int32"
    assert ng.arange(axis, "int8").dtype == ng.arange(axis=axis, dtype="int8").dtype == "int8"
    assert ng.arange(axis, None).dtype == ng.arange(3, dtype=None).dtype == "float32"


def fault_of(line):
    path, signature, base = re.fullmatch(r"([\w.]+)(\(.*\))?(?: extends (.+))?", line).groups()
    try:
        if path.startswith("ngraph.AssignableTensorOp.__"):
            # Python finds an operator on the type of an instance, which may be a subclass.
            found = getattr(type(ng.variable(())), path.rpartition(".")[2])
        else:
            found = pkgutil.resolve_name(path)
    except AttributeError:
        return f"{path} is missing"
    if base and not issubclass(found, pkgutil.resolve_name(base)):
        return f"{path} does not extend {base}"
    if (
        signature
        and path not in CHECKED_BY_CALLS
        # The signature of an enum is Python's own, and differs between its versions.
        and not isinstance(found, enum.EnumType)
        and not accepts_every_call(signature, api.signature_text(found))
    ):
        return f"{line} has become {api.signature_text(found)}"
    return None


def test_functions_classes_and_members_take_the_released_calls():
    faults = list(filter(None, map(fault_of, recorded("signatures").splitlines())))

    assert not faults, "\n".join(faults)


def test_the_released_flags_keep_their_defaults_and_choices(monkeypatch):
    monkeypatch.delenv("NGRAPH_BACKEND", raising=False)

    assert set(recorded("flags").splitlines()) - set(api.flag_lines()) == set()


def test_the_old_packages_hold_only_re_exports():
    files = [x for name in ("op_graph", "compiler") for x in (ROOT / "ngraph" / name).rglob("*.py")]

    assert files
    for file in files:
        module = ast.parse(file.read_text())
        statements = module.body[1:] if ast.get_docstring(module) else module.body
        assert all(isinstance(x, ast.ImportFrom) for x in statements), f"{file} has code"


def test_the_example_back_end_is_the_released_one():
    """tests/testing runs the back-end suite on the example, and so on the release's back end."""
    files = sorted((ROOT / "examples" / "script_backend" / "ngraph_script").glob("*.py"))
    digest = hashlib.sha256("".join(file.read_text() for file in files).encode()).hexdigest()

    assert digest == "c23b6faf7ef34c88f554d8eab026377c2a465bd8039714039c7e6c5cc209d2b8", (
        "before the example changes, copy it to tests/release and run the suite on that copy"
    )
