"""A document as the forms read it: in written order, with lines, and with every scalar as text."""

from __future__ import annotations

from typing import Any

from rowlift.catalog.document import Node
from rowlift.server.designer.editing.writing import as_typed, inline


def outline(node: Node) -> dict[str, Any]:
    content, line = node.content, node.heading.line
    if isinstance(content, dict):
        return {"line": line, "entries": [(key, outline(it)) for key, it in content.items()]}
    if isinstance(content, list):
        return {"line": line, "items": [outline(it) for it in content]}
    return {
        "line": node.first_line,
        "text": "" if node.is_null else content,
        "typed": as_typed(node),
        "inline": inline(node),
    }
