"""The code in the docs runs, and the reference matches the code."""

import re
from pathlib import Path

import pytest

from tools import reference

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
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


def test_the_reference_is_current():
    is_current = reference.PAGE.read_text(encoding="utf-8") == reference.render()

    assert is_current, "run `python tools/reference.py`"


def test_the_reference_gives_signatures_docstrings_methods_and_aliases():
    page = reference.render()

    assert "**`hvp(cost, wrt, v)`**: The Hessian of" in page
    assert "- `freeze(selector='*')`: Stop training" in page
    assert "**`Rop`**: The same as `ngraph.jvp`." in page
    assert " at 0x" not in page
