"""Expressions against the answers of Spark 3.5, with ANSI mode off and UTC as its zone.

Each line of test_sql_meaning.txt is an expression, ` ==> `, and as JSON what Spark gave for
`cast((expression) as string)`: on the record below and, if it reads fields, on the odd records.
"""

import json
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

from rowlift.generate.draws import numbers
from rowlift.generate.sql import evaluate_sql
from rowlift.model.tasks import FieldSpec
from rowlift.model.types import Type

TEXT, INT, DOUBLE = Type("string"), Type("int"), Type("double")
TEXTS = Type("array", item=TEXT)


def struct(**members):
    return Type("record", fields=tuple(members.items()))


def line(qty, price):
    return {"qty": qty, "price": price}


RECORD = {
    "name": (TEXT, "Ada Lovelace"),
    "email": (TEXT, "ada@example.org"),
    "qty": (INT, 7),
    "big": (Type("long"), 9_000_000_000),
    "price": (DOUBLE, 19.75),
    "amount": (Type("decimal", precision=8, scale=2), Decimal("12.50")),
    "flag": (Type("boolean"), True),
    "day": (Type("date"), date(2024, 3, 9)),
    "at": (Type("datetime"), datetime(2024, 3, 9, 14, 5, 6, 789000, UTC)),
    "tags": (TEXTS, ["red", "green", "blue"]),
    "counts": (
        Type("map", key=TEXT, item=INT),
        [{"key": "a", "value": 1}, {"key": "b", "value": 2}],
    ),
    "customer": (
        struct(age=INT, nickname=TEXT, address=struct(city=TEXT)),
        {"age": 36, "nickname": None, "address": {"city": "London"}},
    ),
    "lines": (Type("array", item=struct(qty=INT, price=DOUBLE)), [line(2, 1.5), line(5, 4.25)]),
    "no_text": (TEXT, None),
    "no_int": (INT, None),
    "no_tags": (TEXTS, None),
}
ODD_RECORDS = [
    {
        "name": "ñ ß-x  y",
        "email": "no at sign",
        "qty": -13,
        "big": -123456789012345678,
        "price": -0.000123456,
        "amount": Decimal("-999999.99"),
        "flag": False,
        "day": date(1969, 12, 31),
        "at": datetime(1969, 12, 31, 0, 0, 0, 1, UTC),
        "tags": [],
        "counts": [{"key": "b", "value": None}],
        "lines": [line(None, 123456789.5)],
        "customer": {"age": None, "nickname": '"q"', "address": None},
    },
    {
        "name": "",
        "email": "@",
        "qty": 0,
        "big": 0,
        "price": 2.675,
        "amount": Decimal("0.05"),
        "flag": True,
        "day": date(2024, 12, 31),
        "at": datetime(2024, 2, 29, 12, tzinfo=UTC),
        "tags": ["a", None, "a"],
        "counts": [{"key": "a", "value": 0}],
        "lines": [],
        "customer": {"age": 1, "nickname": "", "address": {"city": None}},
    },
    {},
]
NOW = datetime(2025, 6, 30, 23, 30, tzinfo=UTC)


def dtype_of(type):
    match type.kind:
        case "array":
            return pl.List(dtype_of(type.item))
        case "map":
            return pl.List(dtype_of(struct(key=type.key, value=type.item)))
        case "record":
            return pl.Struct({name: dtype_of(it) for name, it in type.fields})
        case "decimal":
            return pl.Decimal(type.precision, type.scale)
    return {
        "string": pl.String,
        "int": pl.Int32,
        "long": pl.Int64,
        "double": pl.Float64,
        "boolean": pl.Boolean,
        "date": pl.Date,
        "datetime": pl.Datetime("us", "UTC"),
        "bytes": pl.Binary,
        "byte": pl.Int8,
    }[type.kind]


def computed(fields, rows, seed=1, first_row=0, now=NOW):
    frame = pl.DataFrame(rows, schema={field.name: dtype_of(field.type) for field in fields})
    row_numbers = numbers(first_row, first_row + frame.height)
    result = evaluate_sql(fields, frame, seed=seed, rows=row_numbers, now=now)
    assert result.schema == frame.schema
    return result


def values_of(sql, type, records, **more):
    """On the record, and then on `records`."""
    fields = [FieldSpec(name, type) for name, (type, _) in RECORD.items()]
    fields.append(FieldSpec("result", type, {"sql": sql}))
    rows = [{name: it for name, (_, it) in RECORD.items()}, *records]
    return computed(fields, rows, **more)["result"].to_list()


def value_of(sql, type=TEXT, **more):
    return values_of(sql, type, [], **more)[0]


CASES = [
    it.split(" ==> ") for it in Path(__file__).with_suffix(".txt").read_text("utf-8").splitlines()
]


@pytest.mark.parametrize(("sql", "answers"), CASES, ids=[sql for sql, _ in CASES])
def test_gives_what_spark_gives(sql, answers):
    expected = json.loads(answers)
    assert values_of(sql, TEXT, ODD_RECORDS[: len(expected) - 1]) == expected
