"""CSS selectors over ops, which are seen as the leaves of a tree of their scopes."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement

from ngraph.core import Op


def _document(ops: Sequence[Op]) -> tuple[Element, dict[Element, Op]]:
    scopes, leaves = {"": Element("")}, {}
    for op in dict.fromkeys(ops):
        path = ""
        for part in [] if op.scope is None else op.scope.name.split("/"):
            parent, path = scopes[path], f"{path}/{part}"
            if path not in scopes:
                scopes[path] = SubElement(parent, part)
        attributes = {str(key): str(value) for key, value in op.metadata.items()}
        attributes |= {"id": op.unscoped_name, "class": attributes.get("label", "")}
        leaves[SubElement(scopes[path], type(op).__name__, attributes)] = op
    return scopes[""], leaves


def matching(css: str, ops: Sequence[Op]) -> list[Op]:
    """Those of `ops` that `css` picks, or that are in a scope that it picks."""
    import cssselect2  # type: ignore[import-untyped]

    # CSS wants quotes around a value that is a number.
    quoted = re.sub(r"=\s*(-?\d[\w.]*)\s*\]", r'="\1"]', css)
    try:
        selectors = cssselect2.compile_selector_list(quoted)
    except cssselect2.SelectorError as error:
        raise ValueError(f"{css!r} is not a CSS selector: {error}") from None
    root, leaves = _document(ops)
    found = cssselect2.ElementWrapper.from_xml_root(root).query_all(*selectors)
    picked = {leaves[x] for match in found for x in match.etree_element.iter() if x in leaves}
    return [op for op in leaves.values() if op in picked]
