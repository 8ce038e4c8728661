from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.io.formats.json.codec import Number
from rowlift.model.spelling.faults import Ambiguous, Unfit
from rowlift.model.spelling.numbers import (
    decimal_places,
    digit_count,
    to_decimal,
    to_float,
    to_int,
    without_affixes,
)
from rowlift.model.spelling.words import FALSE_WORDS, TRUE_WORDS, to_boolean, to_bytes, to_text


@pytest.mark.parametrize(
    ("text", "mark", "expected"),
    [
        (" 31.050 ", None, "31.050"),
        ("1.234", None, "1.234"),
        ("1,234.5", None, "1234.5"),
        ("1,234,567", None, "1234567"),
        ("12,34,567.5", ".", "1234567.5"),
        ("1,234", ".", "1234"),
        ("1,234", ",", "1.234"),
        ("1.234", ",", "1234"),
        ("-1.234.567,50", ",", "-1234567.50"),
        ("1 234,5", ",", "1234.5"),
        ("1\u00a0234\u00a0567", None, "1234567"),
        ("1\u202f234,5", ",", "1234.5"),
        ("1'234.5", None, "1234.5"),
        ("\u22125", None, "-5"),
        (".5", None, "0.5"),
        ("+5.", None, "5"),
        ("-2.5e-10d", None, "-2.5E-10"),
        ("1" * 40 + ".5", None, "1" * 40 + ".5"),
    ],
)
def test_reads_every_digit(text, mark, expected):
    assert str(to_decimal(text, mark)) == expected


@pytest.mark.parametrize("convert", [to_int, to_float, to_decimal])
@pytest.mark.parametrize(
    "value",
    [
        *("1_000", "nan", "inf", "0x10", "1,5", "1,23,4", "1 2", "1,234 567", "0,123", ".", "-"),
        *("5d", "$5", "5%", "1e", "1e999999999", "1e" + "9" * 30, "9" * 5000, True, [1], b"1"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_refuses_what_is_not_a_number(convert, value):
    with pytest.raises(Unfit):
        convert(value, None)


@pytest.mark.parametrize(
    ("convert", "text"), [(to_int, "1,234"), (to_float, "-12,345"), (to_int, "1.000")]
)
def test_two_readings_are_not_chosen_between(convert, text):
    with pytest.raises(Ambiguous) as raised:
        convert(text, None)
    assert "decimal" in raised.value.fix


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("12.0", 12),
        ("1e+05", 100000),
        (12.0, 12),
        (Decimal("12.00"), 12),
        (2.0**53, 2**53),
        ("1.234567890123456789E+18", 1234567890123456789),
        (Number("9007199254740993.0"), 2**53 + 1),
        ("  ", None),
    ],
)
def test_whole_numbers(value, expected):
    assert repr(to_int(value, None)) == repr(expected)


@pytest.mark.parametrize(
    "value", ["17.6", 0.5, float("nan"), Number("1.0000000000000000001"), "1.23457E+11"]
)
def test_ints_are_never_rounded(value):
    with pytest.raises(Unfit):
        to_int(value, None)


@pytest.mark.parametrize("held_as", [str, float, Number])
@pytest.mark.parametrize("text", ["1.23456789012346e18", "-1.23456789012346E+18", "1E+16"])
def test_digits_are_never_invented(text, held_as):
    with pytest.raises(Unfit, match="has lost digits"):
        to_int(held_as(text), None)


def test_a_fraction_that_may_be_thousands_names_the_setting():
    with pytest.raises(Unfit) as raised:
        to_int("2.500", None)
    assert 'decimal: ","' in raised.value.hint


@pytest.mark.parametrize("value", [2**53 + 1, str(2**53 + 1), "1e400", "1e-400", Number("1e400")])
def test_doubles_lose_no_whole_digit_and_no_magnitude(value):
    with pytest.raises(Unfit):
        to_float(value, None)


def test_a_decimal_takes_the_digits_that_json_had():
    assert str(to_decimal(Number("0.10000000000000000000001"), None)) == "0.10000000000000000000001"
    assert str(to_decimal(0.1, None)) == "0.1"


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_floats_read_back(value):
    assert repr(to_float(repr(value), None)) == repr(value)


@given(st.decimals(-(10**20), 10**20, places=2), st.sampled_from(".\u00a0 '"))
def test_grouped_numbers_read_back(value, group):
    text = f"{value:,}".translate(str.maketrans(",.", group + ","))
    assert to_decimal(text, ",") == value


@given(st.text("0123456789.,+-eEd '_٣", max_size=10), st.sampled_from([None, ".", ","]))
def test_any_text_gives_a_number_or_a_known_fault(text, mark):
    for convert in (to_int, to_float, to_decimal):
        try:
            value = convert(text, mark)
        except (Unfit, Ambiguous):
            continue
        assert (value is None) == (not text.strip())


@pytest.mark.parametrize(
    ("value", "places", "digits"),
    [(Decimal("1.50"), 1, 2), (120, 0, 3), (0.001, 3, 3), (Decimal("-1E+2"), 0, 3), (0.0, 0, 0)],
)
def test_counts_digits(value, places, digits):
    assert (decimal_places(value), digit_count(value)) == (places, digits)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("$1,200.50", "1,200.50"), ("-$5", "-5"), ("($5)", "-5"), ("5", "5"), ("€5", "€5")],
)
def test_strips_what_a_number_pattern_shows(text, expected):
    assert without_affixes(text, "$#,##0.00;($#,##0.00)") == expected


def test_booleans():
    given = ["TRUE", " Yes ", "no", "0", -1, 0.0, "2", ""]
    read = [to_boolean(value, TRUE_WORDS, FALSE_WORDS) for value in given]
    assert read == [True, True, False, False, True, False, True, None]
    assert to_boolean(2, ("1",), ("2",)) is False
    for value, words in [("maybe", (TRUE_WORDS, FALSE_WORDS)), ("3", (("1",), ("2",)))]:
        with pytest.raises(Unfit):
            to_boolean(value, *words)


def test_text_and_bytes():
    given = [" a ", 7, Number("1.10"), Decimal("1E+3"), True]
    assert list(map(to_text, given)) == [" a ", "7", "1.10", "1000", "true"]
    assert to_bytes("aGk=") == b"hi"
    for convert, value in [(to_text, {}), (to_bytes, "a b"), (to_bytes, "é")]:
        with pytest.raises(Unfit):
            convert(value)
