"""Flat records that all have the same fields, as a table. Any other chunk is declined."""

from __future__ import annotations

import re
from collections.abc import Callable

import polars as pl

from rowlift.io.formats.captures import captured, patch, texts_where
from rowlift.io.formats.text_table import has_bad_bytes, to_text
from rowlift.io.formats.xml.markup import ATTRIBUTE, NAME, TOKEN
from rowlift.model.columns import SeriesColumn, Table
from rowlift.model.errors import Problem
from rowlift.model.types import Row

_MOST_FIELDS = 60
"""Each 15 fields cost Polars another pass over the text."""
_ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&apos;": "'"}
_LEAF = re.compile(rb"<(%b)(?:>[^<]*+</|\s*+/>)" % NAME)
_SPACE = r"[ \t\n]"
_BARRED = r"<&\x00-\x08\x0b-\x1f\x{fffe}\x{ffff}"
"""Characters that are not allowed in text, or do not stand for themselves."""


def _literal(text: bytes) -> str:
    return "".join(rf"\x{{{ord(it):x}}}" for it in text.decode())


def _source(first: bytes) -> tuple[str, str] | None:
    """A pattern for records that are laid out like this one, and what ends such a record."""
    if not (tag := TOKEN.match(first)):
        return None
    parts, groups = [f"{_SPACE}*<{_literal(tag['start'])}"], 0

    def group(barred: str, repeat: str) -> str:
        nonlocal groups
        groups += 1
        return f"(?P<g{groups}>(?:[^{_BARRED}{barred}]|&(?:amp|lt|gt|quot|apos);){repeat})"

    for name, value in ATTRIBUTE.findall(tag[0]):
        quote, declares = chr(value[0]), name.split(b":")[0] == b"xmlns"
        inside = _literal(value[1:-1]) if declares else group(rf"\t\n{quote}", "*")
        parts.append(f"{_SPACE}+{_literal(name)}={quote}{inside}{quote}")
        if name.endswith(b":nil"):
            return None
    if tag["empty"]:
        return "".join([*parts, f"{_SPACE}*/>"]), "/>"
    parts.append(f"{_SPACE}*>")
    for name in map(_literal, _LEAF.findall(first, tag.end())):
        parts.append(f"{_SPACE}*<{name}(?:>{group('', '+')}?</{name}>| ?/>)")
    end = b"</%b>" % tag["start"]
    return "".join([*parts, f"{_SPACE}*{_literal(end)}"]), end.decode()


def flat_table(
    data: bytes, first: bytes, row: Row, parse: Callable[[str], Row | Problem]
) -> Table | None:
    """`data` is whole records. `first` is the first of them, which gave the flat `row`."""
    if not 0 < len(row) <= _MOST_FIELDS:
        return None
    if (b"]" in data and b"]]>" in data) or (not data.isascii() and has_bad_bytes(to_text(data))):
        return None
    if not (found := _source(first)):
        return None
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    texts = pl.Series([data]).cast(pl.String).str.split(found[1], inclusive=True).explode()
    # Most chunks of uneven records show it early, which spares matching the rest.
    groups, missed = captured(texts[:64], found[0])
    if len(groups) != len(row) or missed[0] or missed.sum() > 16:
        return None
    groups, missed = captured(texts, found[0])
    if b"&" in data:
        groups = [it.str.replace_many(_ENTITIES) for it in groups]
    columns = dict(zip(row, groups, strict=True))
    if patch(columns, texts_where(texts, missed), parse) != {}:
        return None
    return Table({name: SeriesColumn(it) for name, it in columns.items()}, len(texts))
