from concurrent.futures import ThreadPoolExecutor

import pytest

from ngraph.util.names import NameableValue, NameScope, ScopedNameableValue, name_scope


def test_a_taken_name_gets_a_suffix():
    values = [NameableValue("taken") for _ in range(3)]
    assert [value.name for value in values] == ["taken", "taken_0", "taken_1"]


def test_a_name_is_free_once_its_owner_is_gone_or_renamed():
    NameableValue("freed")
    renamed = NameableValue("freed")
    assert renamed.named("freed").name == "freed"
    renamed.name = "moved"
    assert NameableValue("freed").name == "freed"


def test_the_default_name_is_the_class():
    class Widget(NameableValue):
        pass

    assert Widget().name == "Widget"


def test_a_name_must_be_a_string():
    with pytest.raises(ValueError, match="string"):
        NameableValue(3)


def test_scopes_nest_and_prefix_only_scoped_values():
    with name_scope("first"), name_scope("second") as inner:
        scoped, plain = ScopedNameableValue("x"), NameableValue("plain")
    assert isinstance(inner, NameScope)
    assert (inner.name, scoped.name, plain.name) == ("second", "first/second/x", "plain")


def test_a_scope_is_made_unique_unless_reused():
    with name_scope("block") as original:
        pass
    with name_scope("block") as another, name_scope("block", reuse_scope=True) as reused:
        assert another.name == "block_0"
        assert reused is original


def test_a_scope_ends_on_an_exception():
    with pytest.raises(KeyError), name_scope("failing"):
        raise KeyError
    assert ScopedNameableValue().scope is None


def test_scopes_are_per_thread():
    with name_scope("main_thread"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(ScopedNameableValue, "elsewhere").result().name == "elsewhere"


def test_names_are_unique_across_threads():
    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(NameableValue, ["raced"] * 1000))
    assert len({value.name for value in values}) == 1000
