"""What the readers of one file's parts share."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from rowlift.catalog.document import Node, quoted
from rowlift.model.errors import Place, nearest

Entries = dict[str, Node]


class Reading:
    def __init__(self, *, lenient: bool) -> None:
        """A unified file is `lenient`: Data Caterer lets it have any key.

        rowlift allows that only where a key cannot be meant to change the data.
        """
        self._lenient = lenient
        self.warnings: list[str] = []

    def warn(self, node: Node, text: str) -> None:
        self.warnings.append(f"{node.heading}: {text}")

    def entries(
        self,
        node: Node | None,
        known: Collection[str],
        idle: Collection[str] = (),
        *,
        is_open: bool = False,
    ) -> Entries:
        """A mapping's entries that have a value.

        `idle` keys are Data Caterer's, but unsupported. In a unified file, a mapping that `is_open`
        may have others too.
        """
        if node is None or node.is_null:
            return {}
        found = node.mapping(None if self._lenient and is_open else dict.fromkeys((*known, *idle)))
        given = {key: it for key, it in found.items() if not it.is_null}
        for key, entry in given.items():
            if key not in known and entry.content:
                close = None if key in idle else nearest(key, known)
                hint = f'; did you mean "{close}"?' if close else ""
                self.warn(entry, f"{quoted(key)} is not supported, and takes no effect{hint}")
        return given


def listed(node: Node | None) -> list[Node]:
    return node.sequence() if node and not node.is_null else []


def names(node: Node) -> tuple[str, ...]:
    """Read names from a list, or from one text with commas."""
    texts = [it.text() for it in node.sequence()] if node.is_list else node.text().split(",")
    return tuple(text.strip() for text in texts)


def number(node: Node) -> float:
    with suppress(ValueError):
        if 0 <= (value := float(node.text())) < 10**15:
            return value
    raise node.expected("a number from 0")


def text(entries: Entries, key: str, default: str) -> str:
    return entries[key].text() if key in entries else default


def is_enabled(entries: Entries, key: str = "enabled") -> bool:
    return key not in entries or entries[key].flag()


def options_in(node: Node | None) -> Entries:
    return node.mapping() if node and not node.is_null else {}


def as_written(options: Entries) -> tuple[dict[str, Any], dict[str, Place]]:
    """The options and their places. Scalars stay text, so that `007` and `1.10` are kept whole."""
    values = {
        key: "" if it.is_blank and key in ("uuid", "incremental") else _plain(it)
        for key, it in options.items()
    }
    scalar = {key for key, it in options.items() if isinstance(it.content, str) and it.content}
    return values, {key: it.place if key in scalar else it.heading for key, it in options.items()}


def _plain(node: Node) -> Any:
    if isinstance(node.content, dict):
        return {key: _plain(it) for key, it in node.content.items()}
    if isinstance(node.content, list):
        return list(map(_plain, node.content))
    return None if node.is_null else node.content
