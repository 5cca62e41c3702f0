"""The namespace as a whole: it has all of the standard, and nothing that goes untested."""

import ast
import inspect
from pathlib import Path

import array_api_strict
import numpy as np
import pytest

import ngraph as ng
import ngraph.numpy as xp
from tests.array_api import test_elementwise

NAMESPACES = [
    (xp, array_api_strict),
    (xp.linalg, array_api_strict.linalg),
    (xp.fft, array_api_strict.fft),
]
NOT_STANDARD = {"Device", "__version__"}
# `array_api_strict` marks a default in its own way where versions of the standard differ.
PLAIN = (bool, int, float, str, tuple, type(None))


def standard_names(strict):
    return [
        name for name in strict.__all__ if name not in NOT_STANDARD and "strict" not in name.lower()
    ]


def differences(ours, standard):
    """The ways of calling `standard` that `ours` lacks. NumPy's further ones are welcome."""
    own = inspect.signature(ours).parameters
    positional = [p for p in own.values() if p.kind <= p.VAR_POSITIONAL]
    unmatched = dict(own)
    for position, wanted in enumerate(inspect.signature(standard).parameters.values()):
        if wanted.kind is wanted.KEYWORD_ONLY:
            found = own.get(wanted.name)
        else:
            found = positional[position] if position < len(positional) else None
        is_named = wanted.kind in (wanted.POSITIONAL_OR_KEYWORD, wanted.KEYWORD_ONLY)
        if found is None or (wanted.kind is wanted.VAR_POSITIONAL and found.kind != wanted.kind):
            yield f"{wanted.name} is missing"
            continue
        del unmatched[found.name]
        if is_named and (found.name != wanted.name or found.kind is found.POSITIONAL_ONLY):
            yield f"{wanted.name} is no keyword"
        if isinstance(wanted.default, PLAIN) and found.default != wanted.default:
            yield f"{wanted.name} has another default"
    for extra in unmatched.values():
        if extra.default is extra.empty and extra.kind != extra.VAR_POSITIONAL:
            yield f"{extra.name} is required"


def public_functions(namespace):
    found = {name: getattr(namespace, name) for name in dir(namespace) if name[0] != "_"}
    names = getattr(namespace, "__all__", found)
    return {name: found[name] for name in names if inspect.isfunction(found.get(name))}


@pytest.mark.parametrize(("ours", "strict"), NAMESPACES)
def test_every_name_and_signature_of_the_standard(ours, strict):
    names = standard_names(strict)
    assert [name for name in names if not hasattr(ours, name)] == []
    problems = [
        f"{name}: {problem}"
        for name in names
        if inspect.isfunction(standard := getattr(strict, name))
        for problem in differences(getattr(ours, name), standard)
    ]
    assert problems == []


def test_a_signature_that_differs_is_noticed():
    found = differences(lambda x, extra, offset=1: None, lambda x, /, *, offset=0, k=0: None)
    assert list(found) == ["offset has another default", "k is missing", "extra is required"]


def test_constants():
    assert xp.__array_api_version__ == array_api_strict.__array_api_version__
    for name in ("e", "inf", "nan", "newaxis", "pi"):
        np.testing.assert_equal(getattr(xp, name), getattr(array_api_strict, name))


def test_ops_have_the_attributes_of_an_array():
    array = type(array_api_strict.asarray(0))
    wanted = {name for name in vars(array) if name[0] != "_" or name.endswith("__")}
    # Python makes `x += y` of `x + y`, and iterates by `__getitem__`.
    implied = {name for name in wanted if name.replace("__i", "__", 1) in wanted - {name}}
    protocols = {"__iter__", "__buffer__", "__release_buffer__", "__slots__"}
    assert wanted - implied - protocols <= set(dir(ng.ones(2)))


def _names_in_tests():
    """What the tests here take from a namespace, and the names in their tables and lists."""
    yield from test_elementwise.FUNCTIONS
    for path in Path(__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute):
                if ast.unparse(node.value) in ("xp", "xp.linalg"):
                    yield node.attr
            elif isinstance(node, ast.Dict | ast.List):
                items = node.keys if isinstance(node, ast.Dict) else node.elts
                texts = [str(item.value) for item in items if isinstance(item, ast.Constant)]
                yield from (text.partition(" ")[0] for text in texts)


@pytest.mark.parametrize("namespace", [xp, xp.linalg])
def test_every_function_has_a_docstring_and_a_test(namespace):
    functions = public_functions(namespace)
    tested = {functions.get(name) for name in _names_in_tests()}
    assert [name for name, function in functions.items() if function not in tested] == []
    assert [name for name, function in functions.items() if not function.__doc__] == []
