"""Every code point, by the Unicode tables of the Python that runs the test."""

import sys
import unicodedata

import polars as pl
import pytest

from rowlift.engine.lift.characters import WHITESPACE
from tests.engine.lift.harness import agree, define

EVERY = [chr(point) for point in range(1, sys.maxunicode + 1) if not 0xD800 <= point < 0xE000]
ASSIGNED = [it for it in EVERY if unicodedata.category(it) not in ("Cn", "Co")]
EUROPEAN = [it for it in ASSIGNED if it < "\u0530"]
_SERIES = pl.Series(EVERY)
# Polars may know of letters that are newer than this Python.
CASED = sorted(
    {it for it in ASSIGNED if it.lower() != it.upper()}
    | set(_SERIES.filter(_SERIES.str.to_lowercase() != _SERIES.str.to_uppercase()))
)


def lifted(expression, texts):
    source = f"transform = lambda x, row: {expression}"
    return agree(define(source, unicodedata=unicodedata), value=texts)


def in_rows(texts, size=500):
    return ["".join(texts[at : at + size]) for at in range(0, len(texts), size)]


def test_the_list_of_spaces_is_pythons():
    assert sorted(WHITESPACE) == [it for it in EVERY if it.isspace()]


@pytest.mark.parametrize("method", ["lower", "upper", "title"])
def test_case_of_every_code_point(method):
    # A table with one letter that Polars gets wrong never reaches Polars, so each is kept small.
    for letters in in_rows(CASED, 40):
        assert lifted(f"x.{method}()", [f"{it}b A{it} '{it}{it}" for it in letters]) == 1
    assert lifted(f"x.{method}()", in_rows(EVERY)) == 1


@pytest.mark.parametrize(
    "expression",
    [
        "x.swapcase()",
        "x.casefold()",
        "x.capitalize()",
        "unicodedata.normalize('NFKC', x)",
        "x.split()",
    ],
)
def test_changes_to_assigned_characters(expression):
    assert lifted(expression, in_rows(ASSIGNED, 50)) == 1


@pytest.mark.parametrize(
    "method", ["isalpha", "isalnum", "isdigit", "isnumeric", "isupper", "islower", "isprintable"]
)
def test_classes_of_character(method):
    assert lifted(f"x.{method}()", [*EUROPEAN, *ASSIGNED[::40], *in_rows(EUROPEAN, 2)]) == 1
