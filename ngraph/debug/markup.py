"""Elements of SVG and HTML. Text goes in only through here, so it always stays text."""

import re
from xml.etree.ElementTree import Element, SubElement

# What XML forbids, UTF-8 cannot encode, or would reverse the text that follows it.
_UNSHOWABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def showable(text: str) -> str:
    return _UNSHOWABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def add(parent: Element | None, tag: str, text: str = "", /, **attributes: object) -> Element:
    """A new last child. `font_size` stands for font-size, and `class_` for class."""
    named = {
        name.strip("_").replace("_", "-"): f"{x:.0f}" if isinstance(x, float) else showable(str(x))
        for name, x in attributes.items()
    }
    element = Element(tag, named) if parent is None else SubElement(parent, tag, named)
    element.text = showable(text)
    return element
