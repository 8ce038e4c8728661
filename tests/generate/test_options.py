"""Options that meet one another, and the spellings of the shorthands."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import polars as pl
import pytest

from rowlift import generate
from rowlift.model.errors import PipelineError
from rowlift.model.tasks import ForeignKey, KeyFields, Reference
from tests.generate.support import column, field, frames, plan, step


@pytest.mark.parametrize("type", ["int", "decimal(6,2)", "double", "float"])
def test_a_normal_distribution_keeps_to_written_bounds(type):
    bell = column(type, 5000, distribution="normal", min=10, max=20).cast(pl.Float64)
    assert 10 <= bell.min() < 12 and 18 < bell.max() <= 20
    assert (bell.mean(), bell.std()) == pytest.approx((15, 10 / 6), abs=0.1)
    half = column(type, 5000, mean=0, stddev=100, min=0).cast(pl.Float64)
    assert half.min() >= 0 and half.mean() == pytest.approx(79.8, abs=3)


@pytest.mark.parametrize(
    ("type", "options", "idle"),
    [
        ("string", {"expression": "a", "url": True}, '"url" has no effect beside "expression"'),
        ("string", {"regex": "a", "static": "b"}, '"regex" has no effect beside "static"'),
        ("int", {"nullProb": 1}, '"nullProb" has no effect without "enableNull"'),
        ("int", {"distribution": "uniform", "mean": 1}, '"mean" has no effect on this'),
        ("int", {"isPrimaryKey": True, "enableNull": True}, '"enableNull" has no effect on a key'),
    ],
)
def test_an_option_with_no_effect_is_named(type, options, idle):
    (warning,) = generate.check(plan(step("s", 1, field("v", type, **options))))
    assert idle in warning


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"email": "shop.test"}, r"[a-z0-9.]+@shop\.test"),
        ({"url": "http"}, r"http://[a-z]+\.[a-z]+"),
        ({"url": {"protocol": "ftp"}}, r"ftp://.+"),
        ({"creditCard": True}, r"4\d{15}"),
        ({"creditCard": "amex"}, r"3[47]\d{13}"),
        ({"phone": "UK"}, r"\+44 20 \d{4} \d{4}"),
        ({"phone": {"format": "us"}}, r"\(\d{3}\) \d{3}-\d{4}"),
        ({"uuidPattern": True}, r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
        ({"ssnPattern": True, "email": False}, r"\d{3}-\d\d-\d{4}"),
        ({"regex": r"\p{Upper}[\p{Digit}_]\Q[.\E(?<n>&&)"}, r"[A-Z][0-9_]\[\.&&"),
    ],
)
def test_spellings(options, pattern):
    assert column(**options).str.contains(f"^{pattern}$").all()
    assert not generate.check(plan(step("s", 1, field("v", **options))))


def test_days():
    def days(type="date", **options):
        return sorted(set(column(type, 2000, **options).cast(pl.Date)))

    assert days(withinDays={"days": 2}) == [date(2026, 6, 13), date(2026, 6, 14)]
    assert days(futureDays={"days": 2}) == [date(2026, 6, 15), date(2026, 6, 16)]
    assert (len(days(withinDays=True)), len(days(futureDays="true"))) == (30, 90)
    for type in "date", "timestamp":
        for year, month, first in (2024, 3, 3), (1969, 6, 1):
            sunday, tuesday = date(year, month, first), date(year, month, first + 9)
            found = days(type, min=sunday, max=tuesday, excludeWeekends=True)
            assert [it.day - first for it in found] == [1, 2, 3, 4, 5, 8]


def test_a_bare_decimal_keeps_the_digits_of_its_sql():
    fields = (
        field("interest", "decimal", sql="balance * rate"),
        field("balance", "decimal(8,2)", static="12.34"),
        field("rate", "decimal", sql="IF(balance > 0, 0.01, 0.185)"),
        field("share", "decimal", sql="1 / 8"),
        field("all", "array<struct<r: decimal>>", sql="array(named_struct('r', rate))"),
        field("whole", "decimal(10,0)", sql="rate"),
    )
    assert frames(step("s", 1, *fields))[0].row(0) == (
        *(Decimal("0.1234"), Decimal("12.34"), Decimal("0.01"), 0.125),
        *([{"r": Decimal("0.01")}], 0),
    )


@pytest.mark.parametrize(
    ("type", "options", "cause"),
    [
        ("int", {"mni": 1}, 'the option "mni" is not supported here\n.*did you mean "min"'),
        ("int", {"maxLen": 3}, '"maxLen" does not apply to the type int\n.*use "max"'),
        ("string", {"arrayOneOf": "a"}, 'to the type string\n.*set "type" to array'),
        ("date", {"businessHours": True}, 'to the type date\n.*set "type" to timestamp'),
        ("string", {"oneOf": ["a->3", "b"]}, "weights to only some of its values"),
        ("double", {"stddev": -1}, '"stddev" is negative'),
        ("int", {"incremental": 1, "max": 10}, '"max" cannot be used with "incremental"'),
        ("int", {"sql": "1", "mean": 10}, '"mean" cannot be used with "sql"'),
        ("array<int>", {"sql": "array(1)", "max": 0}, '"max" cannot be used with "sql"'),
        ("date", {"withinDays": 3, "min": "2020-01-01"}, '"withinDays" cannot be used with "min"'),
        ("string", {"email": True, "maxLen": 3}, "never lie within its bounds"),
        ("array<int>", {"arrayType": "date"}, '"arrayType" differs'),
        ("array", {"arrayType": "duble"}, 'there is no type "duble"'),
        ("array", {"arrayUniqueFrom": "a,b", "arrayMinLen": 3}, "but there are only 2"),
        ("array", {"arrayWeightedOneOf": "a:1,b"}, "must give each value a weight"),
        ("timestamp", {"timeBetween": {"start": "18:00"}}, "must end after it starts"),
        ("timestamp", {"businessHours": {"endHour": 25}}, "must be a time of day"),
        ("timestamp", {"businessHours": "8-18"}, "must be a map of startHour, endHour"),
        ("date", {"min": "now() - 999999999 days"}, "within the years 1 to 9999"),
    ],
)
def test_an_option_that_cannot_be_kept_is_an_error(type, options, cause):
    with pytest.raises(PipelineError, match=cause):
        generate.check(plan(step("s", 1, field("v", type, **options))))


def test_array_options():
    assert column("array", arrayType="double").dtype == pl.List(pl.Float64)
    assert column("ArrayType", arrayType="struct<a: int>").dtype.inner == pl.Struct({"a": pl.Int32})
    assert set(column("array<int>", arrayOneOf="1, 2", arrayMinLen=3).explode()) == {1, 2}
    dealt = column("array", 2000, arrayUniqueFrom="A,B,C,D", arrayMinLen=2, arrayMaxLen=9)
    assert (dealt.list.n_unique() == dealt.list.len()).all()
    assert dealt.n_unique() == 4 * 3 + 4 * 3 * 2 + 4 * 3 * 2 * 1
    for options in {"max": 99}, {"mean": 5}:
        many = column("array<int>", arrayUnique=True, arrayMinLen=1, arrayMaxLen=40, **options)
        assert (many.list.n_unique() == many.list.len()).all() and many.list.len().min() >= 1
    weighted = column("array", 3000, arrayWeightedOneOf="a:b:0.2, c:0.8", arrayMinLen=1).explode()
    assert (weighted == "a:b").mean() == pytest.approx(0.2, abs=0.02)
    lengths = column("array", 3000, arrayMinLen=2, arrayEmptyProbability=0.3).list.len()
    assert (lengths == 0).mean() == pytest.approx(0.3, abs=0.03) and 1 not in lengths


def test_hours_combine_with_bounds_and_weekdays():
    bounds = {"min": "2024-03-08 12:00:00", "max": "2024-03-12 10:00:00", "excludeWeekends": True}
    hours = column("timestamp", 3000, businessHours={"startHour": 8, "endHour": 14}, **bounds)
    assert sorted(set(hours.dt.strftime("%d %H"))) == [
        *("08 12", "08 13", "11 08", "11 09", "11 10", "11 11", "11 12", "11 13", "12 08", "12 09")
    ]
    assert set(column("timestamp", businessHours=True).dt.hour()) == set(range(9, 17))
    night = column("timestamp", timeBetween={"start": "22:00", "end": "02:00"})
    assert set(night.dt.hour()) == {22, 23, 0, 1}
    late = column("timestamp", timeBetween={"start": "23:30", "end": "24:00"}).dt.time()
    assert time(23, 30) <= late.min() < time(23, 32)


def test_bounds_count_from_now():
    assert column("date", 2000, min="now()").min() == date(2026, 6, 15)
    days = column("date", min="current_date() - 2 days", max="now() + INTERVAL 1 DAY")
    assert sorted(it.day for it in set(days)) == [13, 14, 15]
    recent = column("timestamp", min="now() - 1 hour")
    assert recent.min() >= datetime(2026, 6, 14, 23, tzinfo=UTC)


def test_versions_and_batches():
    assert list(column(rows=2, semanticVersion={"major": 2, "minor": 1})) == ["2.1.0", "2.1.1"]
    assert set(column(semanticVersion={"patchIncrement": False})) == {"1.0.0"}
    batches = column(rows=1000, dailyBatchSequence={"prefix": "it's "})
    assert (batches[0], batches[-1]) == ("it's 20260615-001", "it's 20260615-1000")


def test_bounds_and_rounding_hold_for_every_source():
    assert set(column("int", regex="[1-9]", min=2, max=3)) == {2, 3}
    assert set(column(expression="#{Name.name}", minLen=9, maxLen=10).str.len_chars()) == {9, 10}
    assert set(column(regex="[a-z]+", minLen=20, maxLen=20).str.len_chars()) == {20}
    assert set(column("double", oneOf=[0.125, 2], round=2)) == {0.13, 2}
    assert set(column("double", sql="rand() * 3", round=0, min=1, max=2)) == {1, 2}
    assert set(column("int", sql="CAST(NULL AS INT)", min=1)) == {None}
    assert set(column("date", sql="'2030-01-01'", max="now()")) == {date(2026, 6, 15)}


@pytest.mark.parametrize(
    "type", ["string", "byte", "double", "decimal(5,2)", "timestamp", "binary"]
)
def test_an_sql_field_has_the_edge_cases_of_its_type(type):
    edges = {"enableEdgeCase": True, "edgeCaseProb": 1}
    assert set(column(type, sql="NULL", **edges)) == set(column(type, **edges))


def test_an_sql_field_has_its_own_seed():
    assert column(sql="uuid()", seed=1).to_list() != column(sql="uuid()", seed=2).to_list()
    own = step("s", 5, field("v", sql="uuid()", seed=7))
    assert frames(own, seed=1)[0].equals(frames(own, seed=2)[0])


def test_sql_finds_a_name_in_the_structs_around_it():
    inner = field("in", "struct", field("a", static="inner"), field("v", sql="concat(a, b, c)"))
    outer = field("out", "struct", field("a", static="x"), field("b", static="outer"), inner)
    (frame,) = frames(step("s", 1, outer, field("c", static="top")))
    assert frame["out"][0]["in"]["v"] == "innerouter" + "top"


def test_options_on_a_foreign_key():
    def children(key, name="id"):
        ends = KeyFields(step="p", fields=("id",)), KeyFields(step="c", fields=(name,))
        keys = (ForeignKey(ends[0], (Reference(target=ends[1]),)),)
        return frames(step("p", 2000, field("id")), step("c", 2000, key), foreign_keys=keys)

    parent, child = children(field("id", enableNull=True, nullProb=0.25))
    assert child["id"].is_null().mean() == pytest.approx(0.25, abs=0.03)
    assert set(child["id"].drop_nulls()) <= set(parent["id"])
    parent, child = children(field("items", "array", field("id"), arrayMinLen=1), "items.id")
    assert set(child["items"].explode().struct["id"]) <= set(parent["id"])
    with pytest.raises(PipelineError, match='"enableEdgeCase" cannot be used on a foreign key'):
        children(field("id", enableEdgeCase=True))


@pytest.mark.parametrize("options", [{"regex": "[0-9]{3}"}, {"sql": "int(rand() * 1500)"}, {}])
def test_groups_have_distinct_keys(options, small_blocks):
    (frame,) = frames(step("s", 1000, field("k", **options), per=["k", {"min": 2, "max": 2}]))
    assert (len(frame), frame["k"].n_unique()) == (2000, 1000)


def test_groups_need_enough_keys_and_take_a_distribution():
    with pytest.raises(PipelineError, match="unique in 3 groups, but there are only 2 values"):
        frames(step("s", 3, field("k", oneOf="a,b"), per=["k", {}]))
    for shape, mean in ({"distribution": "normal"}, 5), ({"distribution": "exponential"}, 2):
        (frame,) = frames(step("s", 2000, field("k"), per=["k", {"min": 1, "max": 9} | shape]))
        sizes = frame["k"].value_counts()["count"]
        assert sizes.mean() == pytest.approx(mean, abs=0.15) and sizes.std() < 1.5
