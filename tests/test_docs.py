"""The code in the docs runs, and the reference matches the code."""

import re
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from tools import reference

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Code that needs another library is fenced as `py`, which only a slow test runs.
ANY_BLOCK = re.compile(r"^```py(?:thon)?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text(encoding="utf-8")
]


@pytest.mark.usefixtures("own_registry")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_blocks_of_a_page_run_in_order(backend, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {"__name__": "example"}
    blocks = list(BLOCK.finditer(text))

    assert len(blocks) == text.count("```python")
    for block in blocks:
        # Blank lines make a traceback point at the line of the page.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, str(page), "exec"), names)


@pytest.mark.slow
def test_the_loops_in_pytorch_jax_and_ngraph_give_the_same_losses(backend):
    text = (ROOT / "docs" / "from-pytorch-and-jax.md").read_text(encoding="utf-8")
    setup, *loops = ANY_BLOCK.findall(text)[:4]
    curves = {}
    for library, loop in zip(["torch", "jax", "ngraph"], loops, strict=True):
        exec(setup + loop, names := {})
        assert f"import {library}" in loop
        curves[library] = names["losses"]

    assert curves["torch"][-1] < curves["torch"][0] / 4
    assert_allclose(curves["ngraph"], curves["torch"], rtol=1e-4)
    assert_allclose(curves["ngraph"], curves["jax"], rtol=1e-4)


def test_the_reference_is_current():
    is_current = reference.PAGE.read_text(encoding="utf-8") == reference.render()

    assert is_current, "run `python tools/reference.py`"


def test_the_reference_gives_signatures_docstrings_methods_and_aliases():
    page = reference.render()

    assert "**`hvp(cost, wrt, v)`**: The Hessian of" in page
    assert "- `freeze(selector='*')`: Stop training" in page
    assert "**`Rop`**: The same as `ngraph.jvp`." in page
    assert " at 0x" not in page
