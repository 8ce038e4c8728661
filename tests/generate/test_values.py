"""Generated values obey their options."""

import hashlib
import ipaddress
import re
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from rowlift.config.tasks import parse_type
from rowlift.generate.dataset import moment_of
from rowlift.generate.draws import Draws, numbers
from rowlift.generate.literals import dtype_of
from rowlift.generate.placeholder_table import LISTS
from rowlift.generate.placeholders import PROVIDERS, from_expression
from rowlift.generate.regexes import from_regex
from rowlift.model.errors import PipelineError, RowliftError
from tests.generate.support import NOW, column, field, frames, step

few = settings(max_examples=30)
BITS = {"byte": 8, "short": 16, "int": 32, "long": 64}
SCALARS = [
    *BITS,
    "string",
    "float",
    "double",
    "decimal(9,3)",
    "boolean",
    "date",
    "timestamp",
    "binary",
]


def ordered_pairs(values):
    return st.tuples(values, values).map(sorted)


@pytest.mark.parametrize("type", [*SCALARS, "array<array<int>>", "struct<a: date, b: array<byte>>"])
@pytest.mark.parametrize("options", [{}, {"enableEdgeCase": True}, {"enableNull": True}])
def test_each_type_has_its_dtype_even_with_no_rows(type, options):
    for rows in 0, 1, 50:
        values = column(type, rows, **options)
        assert (values.dtype, len(values)) == (dtype_of(parse_type(type)), rows)
    assert "enableNull" in options or not values.has_nulls()


@few
@given(st.sampled_from(list(BITS)), st.data())
def test_integers_stay_within_both_ends(type, data):
    half = 2 ** (BITS[type] - 1)
    low, high = data.draw(
        ordered_pairs(st.integers(-half, half - 1) | st.sampled_from([-half, half - 1]))
    )
    values = column(type, min=str(low), max=high)
    assert low <= values.min() <= values.max() <= high
    if high - low < 10:
        assert set(values) == set(range(low, high + 1))
    else:
        assert values.min() < (low + high) / 2 < values.max()


@few
@given(st.sampled_from([32, 64]), st.data())
def test_floats_never_reach_max(width, data):
    low, high = data.draw(
        ordered_pairs(st.floats(allow_nan=False, allow_infinity=False, width=width))
    )
    values = column("float" if width == 32 else "double", min=repr(low), max=repr(high))
    assert all(low <= it < high or it == low == high for it in values)


@few
@given(st.integers(1, 38), st.data())
def test_decimals_fit_their_type_and_bounds(precision, data):
    scale, most = data.draw(st.integers(0, precision)), 10**precision - 1
    ends = data.draw(ordered_pairs(st.integers(-most, most) | st.sampled_from([-most, most])))
    low, high = (Decimal(f"{units}E-{scale}") for units in ends)
    values = column("decimal", precision=precision, scale=scale, min=low, max=high)
    assert values.dtype == pl.Decimal(precision, scale)
    assert all(low <= it <= high for it in values)


@few
@given(
    ordered_pairs(st.dates()),
    ordered_pairs(st.datetimes().map(lambda it: it.replace(microsecond=0))),
)
def test_dates_and_timestamps_never_reach_max(days, moments):
    for type, (low, high) in (
        ("date", days),
        ("timestamp", [it.replace(tzinfo=UTC) for it in moments]),
    ):
        values = column(type, min=str(low)[:19], max=str(high)[:19])
        assert all(low <= it < high or it == low == high for it in values)


def test_default_bounds():
    today = date(2026, 6, 15)
    days = column("date", 5000)
    assert (days.min(), days.max()) == (today - timedelta(365), today - timedelta(1))
    assert set(column("date", withinDays=2)) == {today - timedelta(2), today - timedelta(1)}
    assert set(column("date", futureDays=2)) == {today, today + timedelta(1)}
    assert column("timestamp").max() < datetime(2026, 6, 15, tzinfo=UTC)
    assert column("date", max="2001-01-01").min().year == 2000
    assert column("int").max() in range(90_000, 100_001) and column("short").max() <= 1000
    assert column("int", minValue=200_000).min() >= 200_000
    assert column("decimal(4,2)").max() <= Decimal("99.99")


def test_rounding_and_distributions():
    assert set(column("double", min="0.1", max="0.4", round=1)) == {0.1, 0.2, 0.3}
    assert column("float", round=2).cast(pl.String).str.contains(r"\.\d\d?$").all()
    assert all(it == round(it, 1) for it in column("decimal(9,3)", round=1))
    for type in "double", "int", "decimal(9,2)":
        normal = column(type, 20_000, mean=-500, stddev=20).cast(pl.Float64)
        assert (normal.mean(), normal.std()) == pytest.approx((-500, 20), abs=0.5)
    waits = column("double", 20_000, distribution="exponential", distributionRateParam=4, min=2)
    assert waits.min() >= 2 and waits.mean() == pytest.approx(2.25, abs=0.01)


@few
@given(ordered_pairs(st.integers(0, 9)))
def test_lengths_include_both_ends(ends):
    low, high = ends
    texts = column(minLen=low, maxLen=high)
    arrays = column("array<int>", arrayMinLen=low, arrayMaxLength=high, min=3, max=4)
    maps = column("map<byte,int>", mapMinSize=low, mapMaxSize=high)
    for values in texts, arrays, maps:
        assert set(map(len, values.to_list())) == set(range(low, high + 1))
    assert texts.str.contains("^[A-Za-z0-9 ]*$").all()
    assert {item for items in arrays.to_list() for item in items} <= {3, 4}


def test_choices_constants_and_nulls():
    assert set(column(oneOf="007, 1.10")) == {"007", "1.10"}
    assert set(column("date", oneOf=["2024-02-29"])) == {date(2024, 2, 29)}
    assert set(column("int", static="7", oneOf=[1])) == {7}
    assert column("array<double>", static="[1.5]").to_list() == [[1.5]] * 300
    weighted = column("int", 20_000, oneOf=["1->3", "2->1", "3->0"], enableNull=True, nullProb=0.2)
    shares = dict(weighted.value_counts(normalize=True).rows())
    assert shares == pytest.approx({1: 0.6, 2: 0.2, None: 0.2}, abs=0.015)
    assert set(column("int", sql="1 + 1 -- two", enableNull=True)) == {2, None}
    assert not column(nullProb=1).has_nulls()
    assert set(column("int", enableEdgeCase=True, edgeCaseProb=1)) == {-(2**31), -1, 0, 2**31 - 1}


def test_counters_and_uuids():
    def digest(text):
        return str(uuid.UUID(hashlib.md5(text.encode()).hexdigest()))

    assert column("long", 3, incremental=2**40).to_list() == [2**40, 2**40 + 1, 2**40 + 2]
    assert column(rows=2, uuid="", incremental=7).to_list() == [digest("7"), digest("8")]
    assert {uuid.UUID(it).version for it in column(uuid="")} == {4}
    ticket = {"start": 9, "step": 2, "prefix": "T-", "padding": 3}
    assert column(rows=2, sequence=ticket).to_list() == ["T-009", "T-011"]
    (frame,) = frames(step("s", 20, field("id", uuid="n"), field("n", "int")))
    assert frame["id"].to_list() == [digest(str(it)) for it in frame["n"]]


def test_shorthands():
    assert column(email={"domain": "shop.test"}).str.contains(r"^[a-z0-9.]+@shop\.test$").all()
    assert column(url=True).str.starts_with("https://").all()
    assert column(phone=True).str.contains(r"^\+[0-9-]+$").all()
    assert {ipaddress.ip_address(it).version for it in column(ipv4="true")} == {4}
    assert {ipaddress.ip_address(it).version for it in column(ipv6=True)} == {6}
    for card in (*column(creditCard=True), *column(creditCard={"cardType": "amex"})):
        doubled = "".join(str(int(it) * (1 + at % 2)) for at, it in enumerate(card[::-1]))
        assert sum(map(int, doubled)) % 10 == 0
    mapping = {"sourceField": "n", "mappings": {"1": "it's one"}, "defaultValue": "more"}
    cases = {"cases": [{"when": "n > 1", "then": "big"}], "elseValue": "small"}
    fields = (
        field("n", "int", min=1, max=2),
        field("m", mapping=mapping),
        field("c", conditionalValue=cases),
    )
    assert set(frames(step("s", 50, *fields))[0].rows()) == {
        (1, "it's one", "small"),
        (2, "more", "big"),
    }


ATOMS = st.sampled_from(
    ["a", "b", r"\.", "é", "[a-c]", "[0-9]", r"\d", r"\w", r"\s", r"\W", ".", "[^a]", "[α-γ]"]
)
REGEXES = st.recursive(
    ATOMS,
    lambda inner: st.one_of(
        st.lists(inner, min_size=2, max_size=4).map("".join),
        st.lists(inner, min_size=2, max_size=3).map(lambda it: f"({'|'.join(it)})"),
        st.builds("(?:{}){}".format, inner, st.sampled_from(["?", "{2}", "{0,2}", "{1,3}?"])),
        st.builds(
            "{}{}".format, ATOMS, st.sampled_from(["+", "*", "{2,}", "{9}", "{20}", "{3,12}"])
        ),
    ),
    max_leaves=6,
)


@settings(max_examples=150)
@given(REGEXES)
def test_a_regex_matches_what_it_gives_and_numbers_it_without_repeats(regex):
    pattern = from_regex(f"^{regex}$")
    texts = pattern.draw(Draws.of(numbers(0, 60)))
    count = min(pattern.size, 2000)
    codes = np.unique(
        np.concatenate([numbers(0, count), numbers(pattern.size - count, pattern.size)])
    )
    numbered = pattern.draw(Draws.of(codes).fork("", codes))
    assert numbered.n_unique() == len(codes)
    assert pl.concat([texts, numbered]).str.contains(f"^(?:{regex})$").all()


@pytest.mark.parametrize("regex", ["[ab]{1,13}[ab]{1,13}", "x([ab]{1,13}[ab]{1,13})y", "(a|ab)*"])
def test_an_ambiguous_regex_claims_no_numbering(regex):
    assert from_regex(regex).size == 0


@settings(max_examples=300)
@given(
    st.text("ab[]^$()|*+?{}1,-\\dbZ#'.:=!&", max_size=10), st.sampled_from(["regex", "expression"])
)
def test_any_text_is_used_or_refused_clearly(text, option):
    try:
        values = column(rows=5, **{option: text})
    except PipelineError as error:
        assert option in error.cause
    else:
        assume(option == "regex")
        assert all(re.fullmatch(text, it) for it in values)


@pytest.mark.parametrize("locale", ["en", "de-at", "ja", "ru", "ar-eg", "pt-br"])
def test_every_placeholder_gives_text(locale):
    arguments = {
        "Number.digits": "'3'",
        "Number.numberBetween": "'1','9'",
        "Options.option": "'a','b'",
    }
    listed = " ".join(LISTS).split()
    for name in PROVIDERS:
        given = arguments.get(name, "" if "." in name else "'x'")
        pattern = from_expression(f"<#{{{name} {given}}}>", locale, moment_of(NOW))
        texts = pattern.draw(Draws.of(numbers(0, 30)))
        # Some lists have a # of their own, as in C#.
        signs = "{}" if name in listed or "hex" in name else "#{}"
        assert texts.str.contains(f"^<[^{signs}]+>$").all() or name[:5] == "Text.", (name, texts)


def test_fields_are_independent_and_a_seed_fixes_them():
    a, b = field("a", "double"), field("b", "double")
    both = frames(step("s", 20_000, a, b))[0]
    assert abs(both.select(pl.corr("a", "b")).item()) < 0.03
    assert frames(step("s", 20_000, b))[0]["b"].equals(both["b"])
    assert not column(seed=1).equals(column(seed=2))
    own = [frames(step("s", 9, field("v", seed=5)), seed=it)[0] for it in (1, 2)]
    assert own[0].equals(own[1])


def test_omitted_and_filtered_fields_are_not_written():
    inner = field("x", "int", omit=True, static=2), field("y", "int", sql="b.x * 2"), field("z")
    fields = (
        field("a"),
        field("b", "struct", *inner),
        field("c", "array", *inner[::2]),
        field("e", "struct"),
    )

    def shape(**options):
        return frames(step("s", 3, *fields, **options))[0]

    assert shape(includeFields="b.y").to_dicts() == [{"b": {"y": 4}}] * 3
    assert shape().schema["c"] == pl.List(pl.Struct({"z": pl.String}))
    assert shape(includeFieldPatterns="a|b", excludeFields="b.y, b.z").columns == ["a"]
    assert shape(excludeFieldPatterns=r".*\.z").columns == ["a", "b", "e"]


@pytest.mark.parametrize(
    ("type", "options", "cause"),
    [
        ("int", {"min": 5, "max": 1}, '"min" is above "max"'),
        ("int", {"min": "five"}, '"min" must be a number, not "five"'),
        ("int", {"min": "1.2", "max": "1.8"}, "lies within its bounds"),
        ("byte", {"oneOf": [300]}, "must fit the type byte"),
        ("byte", {"incremental": 1}, "goes beyond the type byte"),
        ("int", {"regex": "[a-z]"}, "must be a number"),
        ("date", {"max": "31/01/2024"}, "must be a date such as"),
        ("decimal(4,2)", {"static": "1.234"}, "must fit the type decimal(4,2)"),
        ("string", {"regex": "(?=a)b"}, "has a lookaround"),
        ("string", {"regex": "(a{9999}){9999}"}, "more than 1,048,576 characters"),
        ("string", {"expression": "#{Name.frstName}"}, 'did you mean "Name.firstName"'),
        ("string", {"regex": "[a-z&&[^aeiou]]"}, "has && or [ inside a class"),
        ("string", {"regex": "[a-c[x-z]]"}, "has && or [ inside a class"),
        ("string", {"regex": r"\p{IsGreek}"}, r"has Java's class \p{IsGreek}"),
        ("string", {"phone": "Mars"}, 'no phone format "MARS"'),
        ("string", {"mapping": {"default": "x"}}, '"mapping" has no "default"'),
        ("int", {"min": ["3", "2"]}, 'must be a single value, not "[3, 2]"'),
        ("int", {"mean": 5, "min": 10}, '"mean" is outside'),
        ("struct", {"sql": "struct(1)"}, "cannot fill a struct that has no fields"),
        (
            "date",
            {"min": "2024-03-09", "max": "2024-03-11", "excludeWeekends": True},
            "leaves no time",
        ),
        ("string", {"oneOf": []}, "nothing to choose"),
        ("string", {"enableNull": True, "nullProb": 10}, "must be from 0 to 1"),
        ("array<string>", {"arrayMaxLen": 10**9}, "larger than 64 MiB"),
        ("map<boolean,int>", {}, "too few values"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(type, options, cause):
    with pytest.raises(RowliftError, match=re.escape(cause)) as caught:
        column(type, **options)
    assert caught.value.fix


OPTION_NAMES = st.sampled_from(
    [
        *("min", "max", "round", "scale", "precision", "mean", "stddev", "distribution", "seed"),
        *("distributionRateParam", "minLen", "maxLen", "static", "oneOf", "regex", "expression"),
        *("uuid", "incremental", "sequence", "isUnique", "isPrimaryKey", "enableNull", "email"),
        *("enableEdgeCase", "withinDays", "futureDays", "arrayMinLen", "mapMaxSize"),
        *("excludeWeekends", "phone", "mapping", "conditionalValue"),
    ]
)
OPTION_VALUES = st.sampled_from(
    [
        *(
            "",
            "0",
            "1",
            "-1",
            "2.5",
            "40",
            "1e300",
            "-1e300",
            "1e-300",
            "99999999999999",
            "true",
            "x",
        ),
        *("exponential", "0001-01-01", "9999-12-31", None, [], ["1", None], {"start": "1"}),
    ]
)


@settings(max_examples=500)
@given(
    st.sampled_from([*SCALARS, "array<int>", "map<int,date>", "struct<a: int>"]),
    st.dictionaries(OPTION_NAMES, OPTION_VALUES, max_size=3),
)
def test_any_options_give_rows_or_a_clear_error(type, options):
    spec = step("s", 3, field("v", type, **options))
    try:
        assert len(frames(spec)[0].to_dicts()) == 3
    except RowliftError as error:
        assert '"v"' in error.cause or '"s"' in error.cause
        assert error.fix and "['" not in error.cause
