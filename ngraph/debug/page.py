"""One HTML file with a computation's graph and profile. It has no script and loads nothing."""

from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element, tostring

from ngraph.debug.export import kind_of
from ngraph.debug.markup import add
from ngraph.debug.outline import Group, Item, Outline, code_at, short
from ngraph.debug.picture import drawing, given_name
from ngraph.graph.computation import ComputationOp
from ngraph.util.walk import postorder

# A browser lays out a long text only where it is in view, if the text comes in pieces.
_LINES_IN_A_PIECE = 500
_STYLE = """
body { font: 14px/1.45 system-ui, sans-serif; color: #1f2328; background: #fff; margin: 24px }
h1 { font-size: 22px; margin: 0 0 4px; overflow-wrap: anywhere }
h2 { font-size: 17px; margin: 24px 0 8px; border-bottom: 1px solid #d1d9e0 }
h3 { font-size: 14px; margin: 0 0 6px; overflow-wrap: anywhere }
a { color: #0b5cc4; text-decoration: none }
a:hover { text-decoration: underline }
svg a:hover { text-decoration: none; filter: brightness(0.94) }
header a { margin-right: 16px }
p, small { color: #59636e; margin: 4px 0 10px }
#groups { display: grid; grid-template-columns: 230px minmax(0, 1fr); gap: 16px }
#groups nav { position: sticky; top: 8px; align-self: start; max-height: 95vh; overflow: auto;
  white-space: nowrap }
nav details > :not(summary) { margin-left: 14px }
nav div { padding-left: 14px }
.group { display: none; scroll-margin-top: 160px }
.group:target, #groups:not(:has(.group:target)) #overview { display: block }
.phases { display: flex; flex-wrap: wrap; gap: 12px; align-items: flex-start }
.frame { overflow-x: auto; max-width: 100%; box-sizing: border-box; padding: 8px;
  border: 1px solid #d1d9e0; border-radius: 6px }
.frame svg { display: block; margin: auto }
.rows { overflow-x: auto; margin-top: 10px }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: 2px 8px; border-bottom: 1px solid #e6eaee }
td, pre { font: 12px/16px Menlo, Consolas, 'DejaVu Sans Mono', monospace }
td code { font: inherit; color: #59636e }
#kernels :is(th, td):nth-child(-n+5) { text-align: right; white-space: nowrap }
summary { cursor: pointer }
.stage > summary { padding: 3px 0 }
.stage > div { max-height: 80vh; overflow: auto; background: #f6f8fa; padding: 8px }
pre { margin: 0; width: max-content; content-visibility: auto }
"""


def _table(parent: Element, headings: Sequence[str]) -> Element:
    table = add(add(parent, "div", class_="rows"), "table")
    row = add(table, "tr")
    for heading in headings:
        add(row, "th", heading)
    return table


class _Graph:
    """A panel for each group, of which the one that the address names is shown."""

    def __init__(self, parent: Element, outline: Outline) -> None:
        groups = postorder(outline.phases, lambda group: group.children)
        self._ids = {group: f"g{n}" for n, group in enumerate(groups)}
        layout = add(parent, "div", id="groups")
        index, panels = add(layout, "nav"), add(layout, "div")
        add(add(index, "div"), "a", "overview", href="#overview")
        overview = add(panels, "section", id="overview", class_="group")
        phases = add(overview, "div", class_="phases")
        for phase in outline.phases:
            self._list(index, phase)
            frame = add(phases, "div", class_="frame")
            add(add(frame, "h3"), "a", phase.title, href=self._link(phase))
            frame.append(drawing(phase, self._link))
        for group in groups:
            self._panel(add(panels, "section", id=self._ids[group], class_="group"), group)

    def _link(self, group: Group) -> str:
        return f"#{self._ids[group]}"

    def _list(self, parent: Element, group: Group) -> None:
        children = list(group.children)
        entry = add(parent, "details" if children else "div")
        if children and group.parent is None:
            entry.set("open", "")
        label = add(entry, "summary") if children else entry
        add(label, "a", group.title, href=self._link(group)).tail = " "
        add(label, "small", f"{len(group.items):,}")
        for child in children:
            self._list(entry, child)

    def _panel(self, panel: Element, group: Group) -> None:
        trail = postorder([group], lambda x: [x.parent] if x.parent else [])
        heading = add(panel, "h3")
        add(heading, "a", "overview", href="#overview").tail = " / "
        for outer in trail[:-1]:
            add(heading, "a", outer.title, href=self._link(outer)).tail = " / "
        add(heading, "span", group.title)
        if group.note:
            add(add(panel, "p"), "code", group.note)
        add(panel, "div", class_="frame").append(drawing(group, self._link, with_outside=True))
        if items := [member for member in group.members if isinstance(member, Item)]:
            table = _table(panel, ["Op", "Kind", "Operands", "Dtype and axes", "Name", "Source"])
            for item in items:
                self._row(add(table, "tr"), group, item)

    def _row(self, row: Element, group: Group, item: Item) -> None:
        add(row, "td", f"%{item.number}")
        kind, operands = add(row, "td", kind_of(item.op)), add(row, "td")
        for body in item.bodies:
            add(add(kind, "div"), "a", body.title, href=self._link(body))
        for x in [item.argument] if item.argument else item.inputs:
            if x.group is None or x.group is group:
                add(operands, "span", x.reference).tail = " "
            else:
                add(operands, "a", x.reference, href=self._link(x.group)).tail = " "
        add(row, "td", item.op.signature)
        add(row, "td", given_name(item.op))
        add(add(row, "td", f"{short(item.op.source)} "), "code", code_at(item.op.source))


def _profile(parent: Element, kernels: Sequence[Any]) -> None:
    total = sum(kernel.seconds for kernel in kernels)
    add(parent, "p", f"{total * 1e3:,.3f} ms a step. The kernels, slowest first:")
    table = _table(parent, ["ms", "%", "Calls", "GFLOP/s", "GB/s", "Kernel", "Source"])
    table.set("id", "kernels")
    slowest = max((kernel.seconds for kernel in kernels), default=0) or 1
    for kernel in sorted(kernels, key=lambda kernel: -kernel.seconds):
        row = add(table, "tr")
        cells = [add(row, "td", figure) for figure in kernel.figures(total)]
        bar = f"linear-gradient(to left, #d6e6f9 {kernel.seconds / slowest:.0%}, #0000 0)"
        cells[0].set("style", f"min-width:90px;background:{bar}")
        add(row, "td", kernel.name)
        sources = add(row, "td")
        for source in sorted(kernel.sources):
            add(sources, "span", short(source), title=code_at(source)).tail = " "


def _stage(parent: Element, heading: str, text: str) -> None:
    lines = text.splitlines(keepends=True)
    stage = add(parent, "details", class_="stage")
    summary = add(stage, "summary", f"{heading} ")
    add(summary, "small", f"{len(lines):,} line{'s' * (len(lines) != 1)}")
    pieces = add(stage, "div")
    for start in range(0, len(lines), _LINES_IN_A_PIECE):
        piece = lines[start : start + _LINES_IN_A_PIECE]
        # HTML drops a line end that directly follows <pre>.
        size = f"contain-intrinsic-size:auto 600px auto {16 * len(piece)}px"
        add(pieces, "pre", "\n" + "".join(piece), style=size)


def page(
    title: str,
    computation: ComputationOp,
    sections: Sequence[tuple[str, str]],
    profile: Sequence[Any] | None,
) -> str:
    """`sections` are headings with plain text. `profile` has `KernelTime` rows, if there is one."""
    html = add(None, "html", lang="en")
    head, body = add(html, "head"), add(html, "body")
    add(head, "meta", charset="utf-8")
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    add(head, "meta", http_equiv="Content-Security-Policy", content=policy)
    add(head, "meta", name="viewport", content="width=device-width")
    add(head, "title", title)
    add(head, "style", _STYLE)
    header = add(body, "header")
    add(header, "h1", title)

    def part(name: str) -> None:
        add(header, "a", name, href=f"#{name.lower()}")
        add(body, "h2", name, id=name.lower())

    part("Graph")
    outline = Outline(computation)
    legend = "Click a group to open it. Storage is yellow, and results have a thick border."
    add(body, "p", f"{outline.caption}. {legend}")
    _Graph(body, outline)
    part("Profile")
    if profile is None:
        add(body, "p", "There is no profile: the back end gives none here, or it needs arguments.")
    else:
        _profile(body, profile)
    if sections:
        part("Stages")
    for heading, text in sections:
        _stage(body, heading, text)
    # As ASCII, the page is right in whichever encoding it is written.
    return f"<!DOCTYPE html>\n{tostring(html, 'us-ascii', method='html').decode()}\n"
