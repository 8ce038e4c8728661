"""Which formats exist, which one a file name means, and the options that a file may have."""

from __future__ import annotations

from pathlib import PurePath
from typing import Any

from msgspec.structs import replace

from rowlift.catalog.declaration import entries_in
from rowlift.catalog.parameters import ABSENT, BadParameter, Parameter
from rowlift.catalog.values import ValueType
from rowlift.io import formats
from rowlift.io.files.compression import COMPRESSIONS
from rowlift.io.formats.declaration import Format
from rowlift.io.formats.options import FOLDER, SHARED, Side
from rowlift.model.errors import nearest
from rowlift.model.specs import ReadOptions

FORMATS = {it.key: it for it in entries_in(formats) if isinstance(it, Format)}
BINARY = {name for name, it in FORMATS.items() if not it.text}
DELIMITED = {name: it.delimiter for name, it in FORMATS.items() if it.delimiter}
"""The delimited formats, each with its default delimiter."""
WITH_HEADER = {name for name, it in FORMATS.items() if it.has_header}


def format_of(path: str) -> str | None:
    name = PurePath(path.lower())
    if name.suffix in COMPRESSIONS:
        name = name.with_suffix("")
    return next((key for key, known in FORMATS.items() if name.suffix in known.suffixes), None)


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
        close = nearest(name, known)
        fix = f'use "{close}"' if close else f"use one of {', '.join(known)}"
        verb = "read" if side is ReadOptions else "write"
        raise BadParameter("format", f'cannot {verb} the format "{name}"', fix)

    return replace(plain, type=ValueType(plain.type.label, read, lambda node: node.choice(known)))
