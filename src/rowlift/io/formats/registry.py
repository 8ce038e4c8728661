"""Which formats exist, which one a file name means, and the options that a file may have."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from os.path import splitext
from typing import Any

from msgspec.structs import replace

from rowlift.catalog.declaration import entries_in
from rowlift.catalog.document import Node
from rowlift.catalog.parameters import ABSENT, BadParameter, Parameter
from rowlift.catalog.values import ValueType
from rowlift.io import formats
from rowlift.io.files.compression import COMPRESSIONS
from rowlift.io.formats.declaration import Format
from rowlift.io.formats.options import FOLDER, SHARED, Side
from rowlift.model.errors import nearest
from rowlift.model.specs import ReadOptions


class _Formats(dict[str, Format]):
    """Holds the built-in formats. Those of plugins are looked for when a name is not among them."""

    def __init__(self) -> None:
        super().__init__((it.key, it) for it in entries_in(formats) if isinstance(it, Format))
        self.finders: dict[object, Callable[[], Iterable[Format]]] = {}
        """Each catalogue leaves a function here, under its folders, that gives its plugins."""
        self._plugins: dict[str, Format] = {}
        self._lock = threading.Lock()

    def plugins(self) -> dict[str, Format]:
        with self._lock:
            while self.finders:
                find = self.finders.pop(next(iter(self.finders)))
                self._plugins = self._plugins | {it.key: it for it in find()}
            return self._plugins

    def __missing__(self, key: str) -> Format:
        return self.plugins()[key]

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or (bool(key) and key in self.plugins())

    def get(self, key: str, default: Any = None, /) -> Any:
        return super().get(key) or (self.plugins().get(key, default) if key else default)


_ALL = _Formats()
FORMATS: dict[str, Format] = _ALL
plugin_formats, FINDERS = _ALL.plugins, _ALL.finders
BINARY = {name for name, it in FORMATS.items() if not it.text}
DELIMITED = {name: it.delimiter for name, it in FORMATS.items() if it.delimiter}
"""The delimited formats, each with its default delimiter."""
WITH_HEADER = {name for name, it in FORMATS.items() if it.has_header}


def format_of(path: str) -> str | None:
    stem, suffix = splitext(path.lower().rstrip("/"))
    if suffix in COMPRESSIONS:
        suffix = splitext(stem)[1]

    def among(known: dict[str, Format]) -> str | None:
        return next((key for key, it in known.items() if suffix in it.suffixes), None)

    return among(FORMATS) or (among(plugin_formats()) if suffix else None)


def formats_for(side: Side) -> list[str]:
    """The names of the formats that can be read, or written."""
    return [name for name, known in FORMATS.items() if known.serves(side)]


def file_options(side: Side) -> dict[str, Parameter]:
    """Every option that an input, or an output, may have in any format."""
    own = {
        it.name: replace(it, default=ABSENT)
        for name in formats_for(side)
        for it in FORMATS[name].own
    }
    folder = {} if side is ReadOptions else FOLDER
    return SHARED[side] | {"format": _format_option(side)} | own | folder


def _format_option(side: Side) -> Parameter:
    plain, known = SHARED[side]["format"], formats_for(side)

    def read(value: Any) -> Any:
        if (name := plain.type.read(value)) is None or name in known:
            return name
        added = [key for key, it in plugin_formats().items() if it.serves(side)]
        if name in added:
            return name
        close = nearest(name, known + added)
        fix = f'use "{close}"' if close else f"use one of {', '.join(known + added)}"
        verb = "read" if side is ReadOptions else "write"
        raise BadParameter("format", f'cannot {verb} the format "{name}"', fix)

    # A pipeline is read before its plugins are known, so `read` judges any other name later.
    def from_node(node: Node) -> str:
        return node.choice(known) if node.is_blank or node.text() in set(FORMATS) else node.text()

    return replace(plain, type=ValueType(plain.type.label, read, from_node))
