import importlib.metadata

import pytest

import ngraph as ng
import ngraph.transformers as ngt
from ngraph_numpy import NumPyTransformer


@pytest.fixture(autouse=True)
def _no_default(monkeypatch, own_registry):
    monkeypatch.delenv("NGRAPH_BACKEND", raising=False)
    yield
    ngt.set_transformer_factory(None)


def test_the_choices_are_sorted():
    choices = ngt.transformer_choices()
    assert choices == sorted(choices)
    assert {"cpu", "numpy"} <= set(choices)


def test_the_default_is_cpu():
    assert ngt.make_transformer().transformer_name == "cpu"


def test_the_environment_sets_the_default(monkeypatch):
    monkeypatch.setenv("NGRAPH_BACKEND", "numpy")
    assert ngt.make_transformer().transformer_name == "numpy"


def test_a_factory_overrules_the_environment(monkeypatch):
    monkeypatch.setenv("NGRAPH_BACKEND", "absent")
    factory = ngt.make_transformer_factory("numpy", passes=False)
    ngt.set_transformer_factory(factory)
    first, second = ngt.make_transformer(), ngt.make_transformer()
    assert factory.name == first.transformer_name == "numpy"
    assert first is not second and not first.passes


@pytest.mark.parametrize("make", [ngt.allocate_transformer, ngt.make_transformer_factory])
def test_an_unknown_name_lists_the_choices(make):
    with pytest.raises(ValueError, match=r"'absent'.*numpy"):
        make("absent")


def test_a_subclass_registers_itself():
    class Custom(NumPyTransformer):
        transformer_name = "custom"

    class Unnamed(Custom):
        pass

    transformer = ngt.allocate_transformer("custom")
    assert "custom" in ngt.transformer_choices()
    assert type(transformer) is Custom
    assert transformer.computation(ng.constant(1) + 1)() == 2


def test_a_back_end_that_cannot_start_gives_the_cause(monkeypatch):
    broken = importlib.metadata.EntryPoint("broken", "absent_driver:Back", "ngraph.transformers")
    monkeypatch.setattr(
        importlib.metadata, "entry_points", lambda group: importlib.metadata.EntryPoints([broken])
    )
    with pytest.raises(ng.UnsupportedTransformerException, match=r"(?s)absent_driver.*Fix"):
        ngt.allocate_transformer("broken")
