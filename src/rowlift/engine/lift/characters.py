"""Which characters a column of text has, so that one check replaces a check on each row.

CPython is asked about each distinct character, by the Unicode tables of the running version.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.tape import ASCII, BOUNDARY, Tape
from rowlift.engine.lift.values import Stored, Value, Vec

WHITESPACE = " \t\n\r\v\f\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_MOST_SWAPS = 8


def alphabet(rows: Rows, text: pl.Series) -> str:
    """All of ASCII, and every other character of the column, once each."""
    letters: str | None = rows.known(text, alphabet)
    if letters is None:
        rows.note(text, alphabet, letters := ASCII + rows.fact(text, Tape.of).wide_letters)
    return letters


def part_of(rows: Rows, whole: pl.Series, part: pl.Series) -> pl.Series:
    """Note that `part` has no character beyond those of `whole`."""
    if (known := rows.known(whole, alphabet)) is not None:
        rows.note(part, alphabet, known)
    return part


def translate(tape: Tape, changes: dict[str, str]) -> Tape:
    """Replace characters, all in one pass. No replacement may contain a boundary."""
    changes = {old: new for old, new in changes.items() if new != old != BOUNDARY}
    tape = tape.without(tape.among("".join(old for old, new in changes.items() if not new)))
    swaps = {old: new for old, new in changes.items() if new}
    if len(swaps) > _MOST_SWAPS or any(len((a + b).encode()) > 2 for a, b in swaps.items()):
        return tape.rewritten(partial(_translate, swaps))
    for flags, new in [(tape.among(old), new) for old, new in swaps.items()]:
        tape = tape.put(flags, ord(new))
    return tape


def _translate(changes: dict[str, str], whole: str) -> str:
    # Translation is quick only on bytes, where it can only swap one byte for another.
    simple = {old: new for old, new in changes.items() if len((old + new).encode()) == 2}
    others = {old: new for old, new in changes.items() if old not in simple and old in whole}
    if len(others) > 24 or not others.keys().isdisjoint("".join(changes.values())):
        return whole.translate(str.maketrans(simple | others))
    table = bytes.maketrans("".join(simple).encode(), "".join(simple.values()).encode())
    data = whole.encode().translate(table)
    for old, new in others.items():
        data = data.replace(old.encode(), new.encode())
    return data.decode()


class Spelled(Stored):
    """A list with an item for some characters of a text, that depends on the character alone."""

    def __init__(self, tape: Tape, items: dict[str, Any], dtype: pl.DataType) -> None:
        super().__init__(None, partial(_lists, tape, items, dtype))
        self.tape, self.items, self.dtype = tape, items, dtype

    def count(self, wanted: Callable[[Any], object]) -> pl.Series:
        """How many of each row's items are wanted."""
        chosen = {letter for letter, item in self.items.items() if wanted(item)}
        return _only(self.tape, chosen.__contains__).lengths()

    def joined(self) -> Tape:
        every = ASCII + self.tape.wide_letters
        return translate(self.tape, {it: self.items.get(it, "") for it in every})


def _only(tape: Tape, test: Callable[[str], bool]) -> Tape:
    return tape.without(tape.passing(lambda letter: not test(letter)))


def _lists(tape: Tape, items: dict[str, Any], dtype: pl.DataType) -> Value:
    lists = _only(tape, items.__contains__).texts().str.split("")
    if dtype != pl.String or any(old != new for old, new in items.items()):
        old = pl.Series(items.keys(), dtype=pl.String)
        new = pl.Series(items.values(), dtype=dtype)
        lists = lists.list.eval(pl.element().replace_strict(old, new, default=None))
    return Vec(list, lists.cast(pl.List(dtype)))
