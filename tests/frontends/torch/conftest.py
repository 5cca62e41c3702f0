import importlib.util

import pytest

# `make test` does not install PyTorch, and leaves out these tests as slow in any case.
collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["test_*.py"]


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "torch":
            item.add_marker("slow")
            # Dynamo means to hide this warning of its own, but cannot where warnings are errors.
            item.add_marker(pytest.mark.filterwarnings("ignore:The .grad attribute"))
            # PyTorch says this once in a process, in whichever test comes first.
            item.add_marker(pytest.mark.filterwarnings("ignore:Using padding='same'"))
