"""Fields that vendors rename, and times that they write as counts."""

from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest

import rowlift
from rowlift.config import load_pipeline
from rowlift.model.errors import PipelineError, RunError

AMOUNT = {"type": "double", "required": True, "aliases": ["total", "Sum"]}


def schema(**fields):
    return {"schema": {"fields": fields}}


@pytest.mark.parametrize("header", ["amount", "total", " SUM"])
def test_a_column_takes_its_fields_name_where_it_stands(folder, header):
    folder.pipeline(schema(amount=AMOUNT))
    folder.write("in.csv", f"id;{header};note\n" + "1;1.234,5;a\n2;1.500;b\n3;x;c\n" * 9)
    records, rejects = folder.both_lanes("in.csv")
    assert [list(it.items()) for it in records[:2]] == [
        [("id", "1"), ("amount", 1234.5), ("note", "a")],
        [("id", "2"), ("amount", 1500.0), ("note", "b")],
    ]
    assert [it["errors"][0]["field"] for it in rejects] == ["amount"] * 9


def test_a_renamed_column_is_still_lifted(folder):
    folder.pipeline(schema(amount=AMOUNT))
    pl.DataFrame({"total": range(50)}).write_parquet(folder.path / "in.parquet")
    report = folder.run("in.parquet", "out.parquet", "limits.chunk_bytes=1000")
    assert (report.functions[0].lifted, report.functions[0].fallback) == (True, 0)
    assert pl.read_parquet(folder.path / "out.parquet").schema == {"amount": pl.Float64}


def test_two_names_of_one_field_must_agree(folder):
    folder.pipeline(schema(amount=AMOUNT))
    folder.write("in.csv", "total,amount\n" + "1,\n,2\n3,3\n4,5\n" * 9)
    records, rejects = folder.both_lanes("in.csv")
    assert records[:4] == [{"amount": it} for it in (1, 2, 3, 1)]
    assert (
        rejects[0]["errors"][0]["message"] == 'amount is there under two names; found "4" and "5"'
    )
    assert rejects[0]["record"] == {"total": "4", "amount": "5"}


def test_records_may_differ_at_any_depth(folder):
    user = {"fields": {"id": {"type": "int", "aliases": ["uid"]}}, "aliases": ["who"]}
    folder.pipeline(schema(user=user))
    folder.write("in.jsonl", [{"who": {"uid": "1"}, "x": [1]}, {"user": {"id": 2}}])
    folder.run("in.jsonl")
    assert folder.records("out.jsonl") == [{"user": {"id": 1}, "x": [1]}, {"user": {"id": 2}}]


def test_a_header_with_none_of_the_names_stops_the_run(folder):
    folder.pipeline(schema(amount=AMOUNT))
    folder.write("in.csv", "id,price\n1,2\n")
    with pytest.raises(RunError, match='requires the field "amount"'):
        folder.run("in.csv")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"a": {"aliases": ["b"]}, "b": "int"}, 'already names the field "b"'),
        ({"a": {"aliases": ["c"]}, "b": {"aliases": ["c"]}}, 'already names the field "a"'),
        ({"a.b": {"aliases": ["c"]}}, "a path cannot"),
        ({"a": {"type": "int", "epoch": "millis"}}, "does not apply to the type int"),
        ({"a": {"type": "datetime", "epoch": "ms"}}, "millis"),
        ({"a": {"type": "datetime", "epoch": "millis", "timezone": "UTC"}}, "does not apply"),
    ],
)
def test_mistakes_are_found_on_loading(folder, fields, cause):
    with pytest.raises(PipelineError, match=cause):
        load_pipeline(str(folder.pipeline(schema(**fields))))


@pytest.mark.parametrize(("unit", "zeros"), [("seconds", 0), ("millis", 3), ("micros", 6)])
def test_counts_become_times_in_utc(folder, unit, zeros):
    folder.pipeline(schema(at={"type": "datetime", "epoch": unit, "null_values": ["0"]}))
    counts = [f"1700000000{'0' * zeros}", f"-1{'0' * zeros}", "0", "", "9" * 19, "2024-01-01", "١٢"]
    folder.write("in.csv", "n,at\n" + "".join(f"1,{it}\n" for it in counts * 5))
    records, rejects = folder.both_lanes("in.csv")
    times = [it["at"] and datetime.fromisoformat(it["at"]) for it in records[:4]]
    assert times == [datetime.fromtimestamp(it, UTC) for it in (1700000000, -1)] + [None] * 2
    assert len(rejects) == 15
    assert "check the unit" in rejects[0]["errors"][0]["message"]


def test_counts_are_lifted(folder):
    folder.pipeline(schema(at={"type": "datetime", "epoch": "millis"}))
    folder.write("in.csv", "n,at\n" + "1,1700000000123\n" * 500)
    (function,) = folder.run("in.csv", "out.jsonl", "limits.chunk_bytes=2000").functions
    assert (function.lifted, function.fallback) == (True, 0)


def test_counts_of_any_class_from_python():
    class Event(rowlift.Schema):
        at: datetime = rowlift.field(epoch="seconds", aliases=["ts"], min="1970-01-01")
        day: date | None = rowlift.field(epoch="seconds", default=None)

    half = datetime(1970, 1, 1, 0, 0, 1, 500_000, UTC)
    good = [{"ts": it, "day": 86400} for it in (1.5, "1.5", Decimal("1.5"), half)]
    bad = [{"at": it} for it in (True, float("nan"), 1e300, 1e-12, -5, [1])] + [{"at": 1, "day": 1}]
    result = rowlift.Pipeline().schema(Event).apply(good + bad)
    assert result.data == [{"at": half, "day": date(1970, 1, 2)}] * 4
    assert len(result.rejects) == len(bad)
