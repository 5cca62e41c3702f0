"""Groups of ops as SVG."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, tostring

from ngraph.debug import outline
from ngraph.debug.export import kind_of, scope_of
from ngraph.debug.layout import Spot, lay_out
from ngraph.debug.markup import add, showable
from ngraph.debug.outline import BACKWARD, FORWARD, UPDATE, Group, Item, Outline, code_at, short
from ngraph.graph.op import Op

Link = Callable[[Group], str]

# The fill of an op, the fill of a group, and the line of both.
_COLOURS = {
    FORWARD: ("#f4f8fd", "#d6e6f9", "#3a6ea8"),
    BACKWARD: ("#fef8f2", "#fae1c8", "#b3621b"),
    UPDATE: ("#f4fbf5", "#d3eed8", "#35814a"),
}
_STORAGE_FILL, _GREY = "#fff8d0", "#59636e"
_CHARACTER, _LINE, _PADDING, _LONGEST = 6.7, 14, 6, 44


@dataclass
class _Box:
    lines: list[str]
    fill: str
    stroke: str
    # The group that a click opens.
    opens: Group | None = None
    tip: str = ""
    is_result: bool = False
    is_outside: bool = False


def _clipped(text: str) -> str:
    text = " ".join(showable(text[: 4 * _LONGEST]).split())
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"


def _columns(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def given_name(op: Op) -> str:
    """Asking for the name of an op that has none would claim one."""
    return "" if op._name is None else op.name


def _op_box(item: Item, scope: str = "") -> _Box:
    op, (fill, _, stroke) = item.op, _COLOURS[item.phase]
    numbers = ", ".join(x.literal or "·" for x in item.inputs)
    call = f"({numbers})" if any(x.literal for x in item.inputs) else ""
    call += f" from {item.argument.reference}" if item.argument else ""
    name = given_name(op).removeprefix(f"{scope_of(op)}/")
    name = "" if name.startswith(op.kind.name) else name
    lines = [f"%{item.number} {kind_of(op)}{call}", name, scope]
    lines += [op.signature if op.has_value else "", short(op.source)]
    lines += [f"{body.title.partition(' of ')[0]}: {_count(body)}" for body in item.bodies]
    tip = f"{given_name(op) or kind_of(op)}: {op.signature}\n{op.source}\n{code_at(op.source)}"
    fill = _STORAGE_FILL if op.is_input else fill
    return _Box(lines, fill, stroke, next(iter(item.bodies), None), tip, item.is_result)


def _count(group: Group) -> str:
    count = len(group.items) + sum(len(body.items) for x in group.items for body in x.bodies)
    return f"{count:,} op{'s' * (count != 1)}"


def _group_box(group: Group, leaving: Sequence[Item]) -> _Box:
    _, fill, stroke = _COLOURS[group.items[0].phase]
    weights = sum(
        x.op.size for x in group.items if x.op.is_trainable and None not in x.op.axes.lengths
    )
    summary = _count(group) + (f", {weights:,} weights" if weights else "")
    gives = {x.op.signature for x in leaving if x.op.has_value}
    lines = [group.title, group.note, summary, *(gives if len(gives) == 1 else ())]
    is_result = any(item.is_result for item in group.items)
    return _Box(lines, fill, stroke, group, f"{group.title}\n{group.note}", is_result)


def _outside_box(item: Item) -> _Box:
    assert item.group is not None
    lines = [f"%{item.number} {kind_of(item.op)}", f"from {item.phase}"]
    lines += [item.group.title] if item.group.parent else []
    tip = f"{given_name(item.op) or kind_of(item.op)}: {item.op.signature}"
    return _Box(lines, "#fff", _GREY, item.group, tip, is_outside=True)


def _path(route: Sequence[Spot], points_up: bool) -> str:
    """Straight through each row and curved between rows, with a head at one end."""
    first, last = route[0], route[-1]
    # Arrows that meet at a box keep apart, each on the side that it comes from.
    lean = max(-0.35 * last.width, min(0.35 * last.width, (route[-2].x - last.x) / 5))
    x, y = first.x + 8 * points_up, first.y + first.height
    steps = [f"M{x - 3:.0f} {y + 6:.0f}l3 -6l3 6" * points_up + f"M{x:.0f} {y:.0f}"]
    for spot in route[1:]:
        end, middle = spot.x + lean * (spot is last), (y + spot.y) / 2
        steps.append(f"C{x:.0f} {middle:.0f} {end:.0f} {middle - 4:.0f} {end:.0f} {spot.y:.0f}")
        x, y = end, spot.y + spot.height
        steps.append(f"V{y:.0f}" if spot is not last else "m-3 -6l3 6l3 -6" * (not points_up))
    return "".join(steps)


def _svg(width: float, height: float) -> Element:
    font = {"font_family": "Menlo, Consolas, 'DejaVu Sans Mono', monospace", "font_size": 11}
    return add(
        None, "svg", width=width, height=height, viewBox=f"0 0 {width:.0f} {height:.0f}", **font
    )


def _draw(boxes: Sequence[_Box], arrows: Sequence[tuple[int, int]], link: Link | None) -> Element:
    texts = [[_clipped(line) for line in box.lines if line] or [""] for box in boxes]
    sizes = [
        (max(map(_columns, lines)) * _CHARACTER + 2 * _PADDING, len(lines) * _LINE + _PADDING + 2.0)
        for lines in texts
    ]
    layout = lay_out(sizes, arrows)
    svg = _svg(layout.width, layout.height)
    # Where it does not fit, it shrinks as far as it stays legible.
    svg.set("style", f"max-width:100%;height:auto;min-width:{0.8 * layout.width:.0f}px")
    add(svg, "path", d="".join(_path(*x) for x in layout.routes), fill="none", stroke="#7d8793")
    for box, lines, spot in zip(boxes, texts, layout.boxes):
        node = add(svg, "a", href=link(box.opens)) if link and box.opens else add(svg, "g")
        add(node, "title", box.tip.strip())
        left = spot.x - spot.width / 2
        size = {"width": spot.width, "height": spot.height}
        frame = add(node, "rect", x=left, y=spot.y, rx=4, fill=box.fill, stroke=box.stroke, **size)
        if box.is_result:
            frame.set("stroke-width", "2.5")
        if box.is_outside:
            frame.set("stroke-dasharray", "3 3")
        for n, line in enumerate(lines):
            look = {"fill": _GREY} if n or box.is_outside else {"font_weight": "bold"}
            add(node, "text", line, x=left + _PADDING, y=spot.y + _LINE * (n + 1.0), **look)
    return svg


def drawing(group: Group, link: Link | None = None, with_outside: bool = False) -> Element:
    """The members of `group`, and `with_outside`, what its own ops take from elsewhere."""
    place = {
        item: n
        for n, member in enumerate(group.members)
        for item in (member.items if isinstance(member, Group) else [member])
    }
    edges = [(x, item) for item in group.items for x in item.inputs if x.literal is None]
    leaving: list[list[Item]] = [[] for _ in group.members]
    for x, item in edges:
        if x in place and place[x] != place[item]:
            leaving[place[x]].append(x)
    boxes = [
        _group_box(member, own) if isinstance(member, Group) else _op_box(member)
        for member, own in zip(group.members, leaving)
    ]
    outside = dict.fromkeys(x for x, item in edges if x not in place and item.group is group)
    if with_outside and len(outside) <= outline.MOST_MEMBERS // 2:
        place |= {x: n for n, x in enumerate(outside, len(boxes))}
        boxes += map(_outside_box, outside)
    arrows = dict.fromkeys((place[x], place[item]) for x, item in edges if x in place)
    return _draw(boxes, [(start, end) for start, end in arrows if start != end], link)


def _every_op(graph: Outline) -> Element:
    place = {item: n for n, item in enumerate(graph.items)}
    arrows = [(place[x], place[item]) for item in place for x in item.inputs if x in place]
    boxes = [_op_box(item, scope_of(item.op)) for item in place]
    return _draw(boxes, list(dict.fromkeys(arrows)), None)


def picture(op: Op) -> str:
    """An SVG document: each op of a small graph, or the outermost groups of a large one."""
    graph = Outline(op)
    if len(graph.items) <= outline.MOST_MEMBERS and graph.is_whole:
        parts = [("", _every_op(graph))]
    else:
        parts = [(f"{x.title}: {_count(x)}", drawing(x)) for x in graph.phases]
    captions = [] if graph.is_whole else [graph.caption]
    top = _LINE * (len(captions) + any(title for title, _ in parts)) + 2
    widths = [
        max(float(part.attrib["width"]), _columns(_clipped(title)) * _CHARACTER + 2 * _PADDING)
        for title, part in parts
    ]
    width = max([sum(widths), *(len(text) * _CHARACTER + 2 * _PADDING for text in captions)])
    height = top + max(float(part.attrib["height"]) for _, part in parts)
    svg = _svg(width, height)
    svg.set("xmlns", "http://www.w3.org/2000/svg")
    # A notebook's theme may be dark.
    add(svg, "rect", width="100%", height="100%", fill="#fff")
    for text in captions:
        add(svg, "text", text, x=_PADDING, y=_LINE)
    for n, (title, part) in enumerate(parts):
        column = add(svg, "g", transform=f"translate({sum(widths[:n]):.0f} {top})")
        add(column, "text", _clipped(title), x=_PADDING + 2, y=-1, font_weight="bold")
        column.extend(part)
    return tostring(svg, "unicode")
