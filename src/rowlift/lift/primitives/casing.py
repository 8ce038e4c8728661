"""Case, classes of character and normal forms, all by the running Python's Unicode tables."""

import string
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from rowlift.lift.characters import ASCII, alphabet, one_of, part_of, rewrite, translate
from rowlift.lift.comprehensions import mapped
from rowlift.lift.dispatch import apply
from rowlift.lift.errors import NoForm
from rowlift.lift.per_value import except_where, last_resort
from rowlift.lift.primitives.text import literal
from rowlift.lift.registry import Texts, primitive
from rowlift.lift.rows import Rows
from rowlift.lift.values import Value, Vec

_FORMS = ("NFC", "NFD", "NFKC", "NFKD")
_NATIVE: dict[Callable[[str], str], str] = {
    str.lower: "to_lowercase",
    str.upper: "to_uppercase",
    str.title: "to_titlecase",
}
_VERDICTS: dict[str, tuple[set[str], set[str]]] = {}


def _agree(change: Callable[[str], str], native: str, letters: str) -> bool:
    """Whether Polars treats each of the letters as Python does, after a letter and after none."""
    # A sigma's lower case depends on letters further off than a probe shows.
    agreed, disputed = _VERDICTS.setdefault(native, (set(ASCII), {"Σ"}))
    if disputed.isdisjoint(letters) and (new := set(letters) - agreed):
        probes = [f"{letter}a a{letter}a" for letter in new]
        for probe, result in zip(probes, getattr(pl.Series(probes).str, native)(), strict=True):
            (agreed if result == change(probe) else disputed).add(probe[0])
    return disputed.isdisjoint(letters)


def recase(rows: Rows, change: Callable[[str], str], text: pl.Series) -> pl.Series:
    native = _NATIVE.get(change)
    if native and _agree(change, native, alphabet(rows, text)):
        result: pl.Series = getattr(text.str, native)()
    else:
        result = rewrite(rows, text, change)
    return part_of(rows, text, result, _in_every_case)


def _in_every_case(letters: str) -> str:
    titled = "".join(map(str.title, letters))
    sigmas = "σς" if "Σ" in letters else ""
    return letters.lower() + letters.upper() + letters.casefold() + titled + sigmas


def _recasing(change: Callable[[str], str]) -> None:
    @primitive(change)
    def change_case(rows: Rows, text: Texts, /) -> pl.Series:
        return recase(rows, change, text)


for _change in (str.lower, str.upper, str.title, str.casefold, str.swapcase):
    _recasing(_change)


@primitive(str.capitalize)
def capitalise(rows: Rows, text: Texts, /) -> pl.Series | Value:
    letters = alphabet(rows, text)
    first, rest = (part_of(rows, text, part) for part in (text.str.head(1), text.str.slice(1)))
    usual = recase(rows, str.title, first) + recase(rows, str.lower, rest)
    # A sigma's lower case depends on the letter before it.
    odd = rest.str.contains("Σ", literal=True) if "Σ" in letters else False
    return except_where(rows, odd, part_of(rows, text, usual, _in_every_case), str.capitalize, text)


@primitive(string.capwords)
def capitalise_words(rows: Rows, s: Texts, sep: str | None = None) -> Value:
    words = apply(rows, str.split, s, sep)
    each = mapped(rows, words, lambda at, word: iter([(True, apply(at, str.capitalize, word))]))
    return apply(rows, str.join, sep or " ", each)


def _letters(rows: Rows, text: pl.Series) -> list[str]:
    """The same from table to table where possible, so that Polars compiles a pattern once."""
    return sorted({*ASCII, *alphabet(rows, text)})


def _every_character(test: Callable[[str], bool]) -> None:
    @primitive(test)
    def is_made_of(rows: Rows, text: Texts, /) -> pl.Series:
        passing = one_of(filter(test, _letters(rows, text)))
        return text.str.contains(f"^{passing}{'*' if test('') else '+'}$")


for _test in (str.isalnum, str.isalpha, str.isascii, str.isdecimal, str.isdigit):
    _every_character(_test)
for _test in (str.isnumeric, str.isprintable, str.isspace):
    _every_character(_test)


def _one_case(test: Callable[[str], bool], letter: str) -> None:
    @primitive(test)
    def is_in_case(rows: Rows, text: Texts, /) -> pl.Series:
        letters = _letters(rows, text)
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
