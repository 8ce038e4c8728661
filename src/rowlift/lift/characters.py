"""Which characters a column of text has, so that one check a table replaces a guard a row.

CPython is asked about each distinct character, by the Unicode tables of the running version.
Where Polars would treat one differently, the column is changed as a single Python string.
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
_LOOKED_FOR = BOUNDARY + "".join(filter(str.isascii, WHITESPACE))
_ASSUMED = "".join(it for it in ASCII if it not in _LOOKED_FOR)


def _census(text: pl.Series) -> str:
    data: bytes = text.str.join("").cast(pl.Binary).item()
    # Looking for a character takes a pass, which is worth it only for those that change the plan.
    common = _ASSUMED + "".join(it for it in _LOOKED_FOR if ord(it) in data)
    if data.isascii():
        return common
    return common + "".join(set(data.translate(None, ASCII.encode()).decode()))


def alphabet(rows: Rows, text: pl.Series) -> str:
    """Every character of the column, once each, and most of ASCII besides."""
    return rows.fact(text, _census)


def part_of(
    rows: Rows, whole: pl.Series, part: pl.Series, more: Callable[[str], str] = str
) -> pl.Series:
    """Note that `part` has no character beyond those of `whole` and what `more` makes of them."""
    if (known := rows.known(whole, _census)) is not None:
        rows.note(part, _census, "".join(dict.fromkeys(known + more(known))))
    return part


def one_of(characters: Iterable[str]) -> str:
    """A regular expression, for Polars, that matches any of the characters."""
    listed = "".join(f"\\x{{{ord(character):x}}}" for character in characters)
    return f"[{listed}]" if listed else r"[^\s\S]"


def rewrite(rows: Rows, text: pl.Series, change: Callable[[str], str]) -> pl.Series:
    """Apply to all rows at once a change that keeps `BOUNDARY` and does not look across it."""
    if rows.trial:
        return text
    whole: str = (text.fill_null("") if text.has_nulls() else text).str.join(BOUNDARY).item()
    if whole.count(BOUNDARY) >= len(text):
        rows.doubt(mask_of(text.str.contains(BOUNDARY, literal=True)))
        return rewrite(rows, text.str.replace_all(BOUNDARY, "", literal=True), change)
    changed = change(whole)
    if changed == whole:
        return text
    return pl.Series([changed], dtype=pl.String).str.split(BOUNDARY).explode(empty_as_null=False)


def translate(rows: Rows, text: pl.Series, changes: dict[str, str]) -> pl.Series:
    """Replace characters, all in one pass."""
    changes = {old: new for old, new in changes.items() if old != new}
    if not changes:
        return text
    added = "".join(changes.values())
    if BOUNDARY in added or BOUNDARY in alphabet(rows, text):
        result = text.str.replace_many(changes)
    else:
        result = rewrite(rows, text, partial(_translate, changes))
    return part_of(rows, text, result, lambda known: added)


def _translate(changes: dict[str, str], whole: str) -> str:
    # Only on bytes is translation quick, and there it cannot lengthen a character.
    simple = {old: new for old, new in changes.items() if len(new) < 2 and (old + new).isascii()}
    others = {old: new for old, new in changes.items() if old not in simple and old in whole}
    if len(others) > 24 or not others.keys().isdisjoint("".join(changes.values())):
        return whole.translate(str.maketrans(simple | others))
    swaps = {old: new for old, new in simple.items() if new}
    table = bytes.maketrans("".join(swaps).encode(), "".join(swaps.values()).encode())
    data = whole.encode().translate(table, "".join(simple.keys() - swaps.keys()).encode())
    for old, new in others.items():
        data = data.replace(old.encode(), new.encode())
    return data.decode()


class Pieces(Stored):
    """The result of `split`, which is not cut up if it is only joined again."""

    def __init__(self, read: Callable[[], Value], join: Callable[[str], pl.Series]) -> None:
        super().__init__(None, read)
        self.join = join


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
