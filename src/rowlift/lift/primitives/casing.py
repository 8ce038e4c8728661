"""Case, classes of character and normal forms, all by the running Python's Unicode tables."""

import string
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from rowlift.lift.characters import alphabet, cover, one_of, rewrite, translate
from rowlift.lift.comprehensions import mapped
from rowlift.lift.dispatch import apply
from rowlift.lift.errors import NoForm
from rowlift.lift.per_value import except_where, last_resort
from rowlift.lift.primitives.text import literal
from rowlift.lift.registry import Texts, primitive
from rowlift.lift.rows import Rows
from rowlift.lift.values import Value, Vec

_FORMS = ("NFC", "NFD", "NFKC", "NFKD")


def _recasing(change: Callable[[str], str]) -> None:
    @primitive(change)
    def recase(rows: Rows, text: Texts, /) -> pl.Series:
        return rewrite(rows, text, change)


for _change in (str.lower, str.upper, str.casefold, str.swapcase):
    _recasing(_change)


@primitive(str.title)
def title(rows: Rows, text: Texts, /) -> pl.Series:
    if cover(rows, text).isascii():
        return text.str.to_titlecase()
    return rewrite(rows, text, str.title)


@primitive(str.capitalize)
def capitalise(rows: Rows, text: Texts, /) -> pl.Series | Value:
    whole = cover(rows, text)
    first = rewrite(rows, text.str.head(1), str.title)
    usual = first + rewrite(rows, text.str.slice(1), str.lower)
    # A sigma's lower case depends on the letter before it.
    odd = text.str.slice(1).str.contains("Σ", literal=True) if "Σ" in whole else False
    return except_where(rows, odd, usual, str.capitalize, text)


@primitive(string.capwords)
def capitalise_words(rows: Rows, s: Texts, sep: str | None = None) -> Value:
    words = apply(rows, str.split, s, sep)
    each = mapped(rows, words, lambda at, word: iter([(True, apply(at, str.capitalize, word))]))
    return apply(rows, str.join, sep or " ", each)


def _every_character(test: Callable[[str], bool]) -> None:
    @primitive(test)
    def is_made_of(rows: Rows, text: Texts, /) -> pl.Series:
        passing = one_of(filter(test, alphabet(rows, text)))
        return text.str.contains(f"^{passing}{'*' if test('') else '+'}$")


for _test in (str.isalnum, str.isalpha, str.isascii, str.isdecimal, str.isdigit):
    _every_character(_test)
for _test in (str.isnumeric, str.isprintable, str.isspace):
    _every_character(_test)


def _one_case(test: Callable[[str], bool], letter: str) -> None:
    @primitive(test)
    def is_in_case(rows: Rows, text: Texts, /) -> pl.Series:
        letters = alphabet(rows, text)
        allowed = one_of(character for character in letters if test(character + letter))
        return text.str.contains(f"^{allowed}*{one_of(filter(test, letters))}{allowed}*$")


_one_case(str.isupper, "A")
_one_case(str.islower, "a")


@primitive(str.translate)
def translate_by_table(rows: Rows, text: Texts, table: dict[int, Any], /) -> pl.Series:
    if not all(type(new) in (int, str, type(None)) for new in table.values()):
        raise NoForm("translate() is lifted only with a table of characters")
    letters = alphabet(rows, text)
    try:
        changes = {letter: literal(letter.translate(table)) for letter in letters}
    except ValueError:
        raise NoForm("translate() is lifted only with a table of characters") from None
    return translate(rows, text, changes)


@primitive(unicodedata.normalize)
def normalise(rows: Rows, form: str, text: Texts, /) -> pl.Series:
    if form not in _FORMS:
        raise NoForm(f"{form} is not a normal form")
    return rewrite(rows, text, partial(unicodedata.normalize, form))  # type: ignore[arg-type]


@primitive(str.encode)
def encode(rows: Rows, text: Texts, /, encoding: str = "utf-8", errors: str = "strict") -> Value:
    """Bytes are held as the text that they decode to, with their encoding."""
    name = encoding.lower().replace("-", "").replace("_", "")
    if name == "ascii" and errors in ("ignore", "replace"):
        text = rewrite(rows, text, lambda whole: whole.encode("ascii", errors).decode())
    elif name != "utf8":
        raise NoForm(f"encoding text as {encoding} has no lifted form")
    return Vec(bytes, text, name)


@primitive(bytes.decode)
def decode(rows: Rows, data: Vec, /, encoding: str = "utf-8", errors: str = "strict") -> pl.Series:
    if data.kind is not bytes or encoding.lower().replace("-", "") not in ("utf8", data.detail):
        raise NoForm(f"decoding bytes as {encoding} has no lifted form")
    return data.series


last_resort(bool, str.istitle, str.isidentifier)
last_resort(int, unicodedata.combining)
last_resort(str, unicodedata.category)
