"""A column of text as one Python string.

Joining a column and cutting it up again costs less than most of Polars' own text operations. In
between, CPython can tell at once which characters occur, and can change their case by the Unicode
tables of the running version, with nothing left to prove.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import polars as pl

from rowlift.lift.masks import mask_of
from rowlift.lift.rows import Rows
from rowlift.lift.values import Stored, Value, Vec

BOUNDARY = "\0"
"""Parts the rows. It has no case, is not a space, and neither combines nor decomposes."""
ASCII = "".join(map(chr, range(128)))
WHITESPACE = " \t\n\r\v\f\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)


def _joined(text: pl.Series) -> str:
    filled = text.fill_null("") if text.has_nulls() else text
    whole: str = filled.str.join(BOUNDARY).item()
    return whole


def joined(rows: Rows, text: pl.Series) -> str:
    return rows.fact(text, _joined)


def cover(rows: Rows, text: pl.Series) -> str:
    """A string that has every character of the column, and perhaps others."""
    return rows.known(text, cover) or joined(rows, text)


def part_of(rows: Rows, whole: pl.Series, part: pl.Series) -> pl.Series:
    """Note that `part` has no character that `whole` lacks."""
    if known := rows.known(whole, cover) or rows.known(whole, _joined):
        rows.note(part, cover, known)
    return part


def alphabet(rows: Rows, text: pl.Series, *, exact: bool = False) -> str:
    """The column's characters, once each. Unless `exact`, all of ASCII is among them."""
    whole = joined(rows, text) if exact else cover(rows, text)
    common = "".join(filter(whole.__contains__, ASCII)) if exact else ASCII
    return common if whole.isascii() else common + rows.fact(whole, _beyond_ascii)


def _beyond_ascii(whole: str) -> str:
    return "".join(sorted(set(whole.encode().translate(None, ASCII.encode()).decode())))


def one_of(characters: Iterable[str]) -> str:
    """A regular expression, for Polars, that matches any of the characters."""
    listed = "".join(f"\\x{{{ord(character):x}}}" for character in characters)
    return f"[{listed}]" if listed else r"[^\s\S]"


def rewrite(rows: Rows, text: pl.Series, change: Callable[[str], str]) -> pl.Series:
    """Apply to all rows at once a change that keeps `BOUNDARY` and does not look across it."""
    whole = joined(rows, text)
    changed = change(whole)
    if changed == whole:
        return text
    result = pl.Series([changed], dtype=pl.String).str.split(BOUNDARY).explode(empty_as_null=False)
    if len(result) == len(text):
        rows.note(result, _joined, changed)
        return result
    odd = text.str.contains(BOUNDARY, literal=True)
    rows.doubt(mask_of(odd))
    return rewrite(rows, text.str.replace_all(BOUNDARY, "", literal=True), change)


def translate(rows: Rows, text: pl.Series, changes: dict[str, str]) -> pl.Series:
    """Replace characters, all in one pass."""
    changes = {old: new for old, new in changes.items() if old != new}
    if any(BOUNDARY in new for new in changes.values()):
        return text.str.replace_many(changes)
    if changes.pop(BOUNDARY, None) is not None and joined(rows, text).count(BOUNDARY) >= len(text):
        rows.doubt(mask_of(text.str.contains(BOUNDARY, literal=True)))
    return rewrite(rows, text, partial(_translate, changes))


def _translate(changes: dict[str, str], whole: str) -> str:
    changes = {old: new for old, new in changes.items() if old in whole}
    simple = whole.isascii() and all(len(new) < 2 and new.isascii() for new in changes.values())
    independent = not any(old in new for old in changes for new in set(changes.values()))
    # `translate` is quick only from ASCII to ASCII; otherwise a few passes of `replace` beat it.
    if simple or not independent or len(changes) > 40:
        table = {ord(character): character for character in ASCII}
        return whole.translate(table | {ord(old): new or None for old, new in changes.items()})
    for old, new in changes.items():
        whole = whole.replace(old, new)
    return whole


class Pieces(Stored):
    """The result of `split`, which is not cut up if it is only joined again."""

    def __init__(self, text: pl.Series, separator: str, read: Callable[[], Value]) -> None:
        super().__init__(None, read)
        self.text, self.separator = text, separator


class Spelled(Stored):
    """A list with an item for some characters of a text, that depends on the character alone."""

    def __init__(self, rows: Rows, text: pl.Series, items: dict[str, Any], dtype: pl.DataType):
        super().__init__(None, self._lists)
        self.text, self.items, self.dtype = text, items, dtype
        self._rows = rows

    def keeping(self, wanted: Callable[[Any], object]) -> pl.Series:
        """The text without the characters whose item is missing or unwanted."""
        kept = {character for character, item in self.items.items() if wanted(item)}
        return self.spell(dict(zip(kept, kept, strict=True)))

    def spell(self, spellings: dict[str, str]) -> pl.Series:
        every = alphabet(self._rows, self.text)
        return translate(self._rows, self.text, {it: spellings.get(it, "") for it in every})

    def _lists(self) -> Value:
        lists = self.keeping(lambda item: True).str.split("")
        if self.dtype != pl.String or any(old != new for old, new in self.items.items()):
            old = pl.Series(self.items.keys(), dtype=pl.String)
            new = pl.Series(self.items.values(), dtype=self.dtype)
            lists = lists.list.eval(pl.element().replace_strict(old, new, default=None))
        return Vec(list, lists.cast(pl.List(self.dtype)))
