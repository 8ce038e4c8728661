"""Values as the YAML that a person would write for them."""

from __future__ import annotations

import json
import re

from rowlift.catalog.document import Node, parse
from rowlift.model.errors import Place

NOWHERE = Place("")
STEP = 2

_BARE = re.compile(r"(?!(?i:yes|no|on|off)$)(?:[^\W\d]|[$/])(?:[\w./ -]|:[\w/])*(?<! )")
_LONGEST_INLINE = 64
_ALWAYS_BLOCKS = ("steps", "fields", "schema", "rules")
_OPENERS = ("[", "{", '"', "'")


def text_node(text: str) -> Node:
    return Node(text, NOWHERE, "quoted")


def typed_node(text: str) -> Node:
    """Read a value as `--set` does: as YAML after a bracket or a quote, and otherwise literally."""
    if text.startswith(_OPENERS):
        return parse(text, "the value")
    return Node(text, NOWHERE, "plain" if text and not _is_text(Node(text, NOWHERE)) else "quoted")


def as_typed(node: Node) -> str:
    """What `typed_node` reads as this scalar."""
    text = str(node.content)
    misread = not text or text.startswith(_OPENERS) or not _is_text(Node(text, NOWHERE))
    return inline(node) if _is_text(node) and (misread or not text.isprintable()) else text


def _is_text(node: Node) -> bool:
    return isinstance(node.value(), str)


def inline(node: Node) -> str:
    """A value's YAML on one line, safe to put inside brackets."""
    content = node.content
    if isinstance(content, dict):
        return (
            "{" + ", ".join(f"{key_text(key)}: {inline(it)}" for key, it in content.items()) + "}"
        )
    if isinstance(content, list):
        return f"[{', '.join(map(inline, content))}]"
    return key_text(content) if _is_text(node) else content or "null"


def key_text(text: str) -> str:
    if _BARE.fullmatch(text) and _is_text(Node(text, NOWHERE)):
        return text
    if "\\" in text and text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    return json.dumps(text, ensure_ascii=not text.replace("\n", "").isprintable())


def has_lines(node: Node) -> bool:
    content = node.content
    if isinstance(content, str):
        return "\n" in content
    return any(map(has_lines, content.values() if isinstance(content, dict) else content))


def entry_text(key: str | int, node: Node, indent: int) -> str:
    """An entry of a block, from its key or dash, which stands in the column `indent`."""
    return ("-" if isinstance(key, int) else f"{key_text(key)}:") + value_text(key, node, indent)


def item_text(block: str, indent: int) -> str:
    """Lines of YAML as an item of a list, whose dash stands in the column `indent`."""
    return "- " + indented(block, indent + STEP)


def indented(block: str, indent: int) -> str:
    """Lines of YAML whose first will start in the column `indent`."""
    return re.sub(r"\n(?=.)", "\n" + " " * indent, block.rstrip())


def value_text(key: str | int, node: Node, indent: int, step: int = STEP) -> str:
    """What follows the colon or the dash. `step` is how far lines of text are indented."""
    content = node.content
    if isinstance(content, str):
        return _block_text(content, indent, step) or f" {inline(node)}"
    block = isinstance(key, int) or key in _ALWAYS_BLOCKS or has_lines(node)
    if not content or not (block or len(inline(node)) > _LONGEST_INLINE):
        return f" {inline(node)}"
    margin = "\n" + " " * (indent + STEP)
    pairs = content.items() if isinstance(content, dict) else enumerate(content)
    lines = margin.join(entry_text(name, it, indent + STEP) for name, it in pairs)
    return (" " if isinstance(key, int) else margin) + lines


def _block_text(text: str, indent: int, step: int) -> str | None:
    body = text.removesuffix("\n")
    lines = body.split("\n")
    if "\n" not in text or not lines[-1].strip() or not re.sub("[\n\t]", "", text).isprintable():
        return None
    stated = body.lstrip("\n")[0] in " \t"
    step = STEP if stated else step
    header = f" |{step if stated else ''}{'' if text.endswith(chr(10)) else '-'}"
    return "\n".join([header, *(line and " " * (indent + step) + line for line in lines)])
