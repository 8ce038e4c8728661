"""Options that meet one another, and the spellings of the shorthands."""

from datetime import date
from decimal import Decimal

import polars as pl
import pytest

from rowlift import generate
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
        ("int", {"incremental": 1, "max": 10}, '"max" has no effect beside "incremental"'),
        ("int", {"regex": "[1-9]", "max": 3}, '"max" has no effect beside "regex"'),
        ("string", {"email": True, "maxLen": 3}, '"maxLen" has no effect beside "email"'),
        ("string", {"expression": "a", "url": True}, '"url" has no effect beside "expression"'),
        ("string", {"regex": "a", "static": "b"}, '"regex" has no effect beside "static"'),
        ("double", {"sql": "1", "round": 1}, '"round" has no effect beside "sql"'),
        ("date", {"withinDays": 3, "min": "2020-01-01"}, '"withinDays" has no effect beside "min"'),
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
