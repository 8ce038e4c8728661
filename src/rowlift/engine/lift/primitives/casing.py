"""Case, classes of character and normal forms, all by the running Python's Unicode tables."""

import string
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from rowlift.engine.lift.characters import translate
from rowlift.engine.lift.comprehensions import mapped
from rowlift.engine.lift.dispatch import apply
from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.masks import mask_of
from rowlift.engine.lift.per_value import except_where, last_resort, per_value
from rowlift.engine.lift.primitives.text import fits_tape
from rowlift.engine.lift.registry import TextColumn, Texts, primitive
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.tape import ASCII, Tape, text_of
from rowlift.engine.lift.texts import Taped, on_tape, tape_of
from rowlift.engine.lift.values import Value, Vec
from rowlift.model.columns.codes import byte, codes_of, moved, positions

_FORMS = ("NFC", "NFD", "NFKC", "NFKD")
_CASE_BIT = byte(0x20)


def _to_flip(change: Callable[[str], str], tape: Tape) -> pl.Series:
    """The ASCII letters whose case changes, if all the text is ASCII."""
    if change is str.upper:
        return tape.between(ord("a"), ord("z"))
    big = tape.between(ord("A"), ord("Z"))
    if change in (str.lower, str.casefold):
        return big
    letters = big | tape.between(ord("a"), ord("z"))
    return letters if change is str.swapcase else letters & ~(big ^ moved(letters, 1))


def _flipped(tape: Tape, flags: pl.Series) -> Tape:
    if not flags.any():
        return tape
    return tape.recoded((tape.codes ^ _CASE_BIT).zip_with(flags, tape.codes))


def _recased(change: Callable[[str], str], tape: Tape) -> Tape:
    """Change case, passing only non-ASCII characters and their neighbours to Python."""
    simple = _flipped(tape, _to_flip(change, tape))
    if tape.is_ascii:
        return simple
    affected = tape.wide | moved(tape.wide, 1)
    shown = affected | moved(tape.wide, -1)
    old = tape.codes.filter(shown)
    changed = change(excerpt := text_of(old))
    new = codes_of(changed.encode())
    in_place = len(changed) == len(excerpt) and (new > 127).equals(old > 127)
    # A sigma's lower case depends on letters further off.
    if not in_place or "Σ" in excerpt:
        return tape.rewritten(change)
    differing = affected.filter(shown) & (new != simple.codes.filter(shown))
    places = positions(shown).filter(differing)
    return tape.recoded(simple.codes.clone().scatter(places, new.filter(differing)))


def _recasing(change: Callable[[str], str]) -> None:
    @primitive(change)
    def change_case(rows: Rows, text: TextColumn, /) -> Value:
        tape = tape_of(rows, text)
        return on_tape(text, tape, _recased(change, tape))


for _change in (str.lower, str.upper, str.title, str.casefold, str.swapcase):
    _recasing(_change)


@primitive(str.capitalize)
def capitalise(rows: Rows, text: TextColumn, /) -> Value:
    tape = tape_of(rows, text)
    lowered = _recased(str.lower, tape)
    firsts = moved(lowered.boundaries, 1, True)
    usual = Taped(_flipped(lowered, firsts & _to_flip(str.upper, lowered)))
    wide_firsts = tape.wide & moved(tape.boundaries, 1, True)
    odd = wide_firsts.any() and mask_of(tape.counts(wide_firsts) > 0)
    return except_where(rows, odd, usual, str.capitalize, text)


@primitive(string.capwords)
def capitalise_words(rows: Rows, s: Texts, sep: str | None = None) -> Value:
    words = apply(rows, str.split, s, sep)
    each = mapped(rows, words, lambda at, word: iter([(True, apply(at, str.capitalize, word))]))
    return apply(rows, str.join, sep or " ", each)


def _every_character(test: Callable[[str], bool]) -> None:
    @primitive(test)
    def is_made_of(rows: Rows, text: TextColumn, /) -> pl.Series:
        tape = tape_of(rows, text)
        clean = tape.counts(~tape.passing(test)) == 0
        return clean if test("") else clean & (tape.sizes > 0)


for _test in (str.isalnum, str.isalpha, str.isascii, str.isdecimal, str.isdigit):
    _every_character(_test)
for _test in (str.isnumeric, str.isprintable, str.isspace):
    _every_character(_test)


def _one_case(test: Callable[[str], bool], letter: str) -> None:
    @primitive(test)
    def is_in_case(rows: Rows, text: TextColumn, /) -> pl.Series:
        tape = tape_of(rows, text)
        allowed = tape.passing(lambda character: test(character + letter))
        return (tape.counts(~allowed) == 0) & (tape.counts(tape.passing(test)) > 0)


_one_case(str.isupper, "A")
_one_case(str.islower, "a")


@primitive(str.translate)
def translate_by_table(rows: Rows, text: TextColumn, table: dict[int, Any], /) -> Value:
    if not all(type(new) in (int, str, type(None)) for new in table.values()):
        raise NoForm("translate() is lifted only with a table of characters")
    tape = tape_of(rows, text)
    try:
        changes = {it: it.translate(table) for it in ASCII[1:] + tape.wide_letters}
    except ValueError:
        raise NoForm("translate() is lifted only with a table of characters") from None
    if not fits_tape("".join(changes.values())):
        return per_value(rows, str.translate, str, text, table)
    return on_tape(text, tape, translate(tape, changes))


@primitive(unicodedata.normalize)
def normalise(rows: Rows, form: str, text: TextColumn, /) -> Value:
    if form not in _FORMS:
        raise NoForm(f"{form} is not a normal form")
    tape = tape_of(rows, text)
    if tape.is_ascii:
        return text
    return Taped(tape.rewritten(partial(unicodedata.normalize, form)))  # type: ignore[arg-type]


@primitive(str.encode)
def encode(
    rows: Rows, text: TextColumn, /, encoding: str = "utf-8", errors: str = "strict"
) -> Value:
    """`str.encode`. The bytes are held as the text that they decode to, with their encoding."""
    name = encoding.lower().replace("-", "").replace("_", "")
    if name == "ascii" and errors in ("ignore", "replace"):
        tape = tape_of(rows, text)
        text = on_tape(text, tape, tape.marking_each(tape.wide).filled("?" * (errors == "replace")))
    elif name != "utf8":
        raise NoForm(f"encoding text as {encoding} has no lifted form")
    return Vec(bytes, text.series, name)


@primitive(bytes.decode)
def decode(rows: Rows, data: Vec, /, encoding: str = "utf-8", errors: str = "strict") -> pl.Series:
    if data.kind is not bytes or encoding.lower().replace("-", "") not in ("utf8", data.detail):
        raise NoForm(f"decoding bytes as {encoding} has no lifted form")
    return data.series


last_resort(bool, str.istitle, str.isidentifier)
last_resort(int, unicodedata.combining)
last_resort(str, unicodedata.category)
