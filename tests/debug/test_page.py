import re
from html.parser import HTMLParser

import numpy as np
import pytest

import ngraph as ng
from ngraph.cli.recipes.gpt import GPT
from ngraph.debug.outline import MOST_MEMBERS, Outline
from ngraph.debug.page import page
from ngraph.transformers.profile import KernelTime
from ngraph.util.source import Source
from ngraph.util.walk import postorder


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.texts.append(text)

    def values(self, attribute):
        return [value for name, value in self.attributes if name == attribute]


@pytest.fixture(scope="module")
def gpt():
    np.random.seed(0)
    x, y = (ng.placeholder({"N": 2, "REC": 4}, np.int32) for _ in range(2))
    model = GPT(ng.make_axis(5, "Y"), x.axes[1:], 8, 2, 0.1, 4)
    loss = ng.mean(ng.softmax_cross_entropy(model(x), y, "C"), out_axes=())
    return model, ng.computation([loss, ng.optim.Adam(0.1, gradient_clip_norm=1.0)(loss)], x, y)


def test_a_training_step_is_grouped_by_phase_and_scope(gpt):
    model, step = gpt
    outline = Outline(step)

    assert [phase.title for phase in outline.phases] == ["forward", "backward", "update"]
    for phase in outline.phases:
        inside = postorder([phase], lambda group: group.children)
        blocks = [x for x in inside if re.fullmatch(r"(.*/)?Block(_\d+)?", x.title)]
        assert len(blocks) == len(model.blocks) or phase.title == "update"
    groups = postorder(outline.phases, lambda group: group.children)
    assert max(len(group.members) for group in groups) <= MOST_MEMBERS
    assert sum(len(phase.items) for phase in outline.phases) == outline.count > 1000
    writes = [x for x in outline.items if isinstance(x.op, ng.AssignOp)]
    assert {x.phase for x in writes} == {"update"}


def test_the_page_links_only_to_itself_and_lists_every_op(gpt):
    html = page("gpt", gpt[1], [], None)
    parsed = Parsed(html)

    ids = parsed.values("id")
    assert len(set(ids)) == len(ids)
    assert set(parsed.values("href")) <= {f"#{name}" for name in ids}
    assert {f"#{name}" for name in ids if re.fullmatch(r"g\d+", name)} <= set(parsed.values("href"))
    assert not re.search(r"<script|<link|src=|url\(|@import|https?:", html)
    assert {f"%{n}" for n in range(Outline(gpt[1]).count)} <= set(parsed.texts)
    assert any("There is no profile" in text for text in parsed.texts)


def test_the_bodies_of_loops_and_branches_have_panels():
    x = ng.placeholder({"T": 3})
    total, _ = ng.scan(
        lambda h, x: (ng.cond(x > 0, ng.sin, ng.erf, h), None), ng.zeros(()), x, axis="T"
    )

    text = "\n".join(Parsed(page("loop", ng.computation(total, x), [], None)).texts)

    assert re.search(r"parameter from %\d+", text)
    for expected in ("body of scan", "if true of cond", "if false of cond", "\nsin\n", "\nerf\n"):
        assert expected in text


def test_users_text_stays_text():
    def build(name):
        with ng.name_scope(name):
            x = ng.placeholder({name: 2}, name=name)
            step = ng.computation(ng.exp(x), x)  # "><script>alert(2)</script>
        kernels = [KernelTime(name, 1, 0.5, 1, 1, (Source(name, 1), x.source, step.source))]
        return Parsed(page(name, step, [(name, name)], kernels))

    name = "<script>alert(1)<\\script>\"'><img src=x onerror=alert(1)>&amp;é"
    plain, odd = build("plain"), build(name)

    assert odd.tags == plain.tags
    assert {key for key, _ in odd.attributes} == {key for key, _ in plain.attributes}
    assert odd.texts.count(name) >= 3 and f"\n{name}" in odd.texts


def test_the_profile_is_slowest_first_and_long_sections_are_whole():
    kernels = [KernelTime("quick", 1, 0.001, 0, 0, ()), KernelTime("slow", 2, 0.003, 6e6, 3e6, ())]
    code = "".join(f"line {n}\n" for n in range(1234))

    texts = Parsed(page("t", ng.computation([]), [("Code", code)], kernels)).texts

    start = texts.index("3.000")
    assert texts[start : start + 7] == ["3.000", "75.0", "2", "2.0", "1.0", "slow", "1.000"]
    assert "".join(text[1:] for text in texts if text.startswith("\nline")) == code
