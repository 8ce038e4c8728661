"""Each step gives what plain Python gives, whatever the chunks and the lane."""

import math
import os
import random
import statistics
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import cmp_to_key

import polars as pl
import pytest

import rowlift
from rowlift.runtime import other_sides
from rowlift.steps.sets import spill
from rowlift.steps.sets.database import OutOfMemory
from rowlift.steps.sets.keys import key_of

SEEDS = range(int(os.environ.get("ROWLIFT_SET_ROUNDS", "12")))
NOON = datetime(2024, 3, 1, 12)
NUMBERS = {
    "small": lambda r: r.randint(-3, 3),
    "wrapping": lambda r: r.choice([2**63 - 1, -(2**63), 2**62, 1]),
    "huge": lambda r: r.choice([10**30, -(10**30), 2**53 + 1, 2**53, 7]),
    "prices": lambda r: round(r.uniform(-100, 100), 2),
    "cancelling": lambda r: r.choice([1e16, -1e16, 0.1, 1.0, 3e-9, 1e25, -1e25]),
    "extreme": lambda r: r.choice([1e300, -1e300, 5e-324, 0.0, -0.0, 2.5]),
    "mixed": lambda r: r.choice([1, 1.0, True, 0.5, 2**53 + 1, float(2**53), -0.0, 0]),
    "cents": lambda r: Decimal(r.randint(-999, 999)).scaleb(-2),
    "scales": lambda r: r.choice([Decimal(it) for it in ("1", "1.0", "1.00", "-2.125", "0.5")]),
    "long": lambda r: r.choice([Decimal("1E+30"), Decimal("1E-25"), Decimal(9 * 10**18), 3]),
    "flags": lambda r: r.random() < 0.5,
}
ORDERED = NUMBERS | {
    "text": lambda r: r.choice(["a", "B", "", "é", "a\0", "ab", "\U0001f600", "\uffff"]),
    "dates": lambda r: date(r.choice([1, 2024, 9999]), 1, r.randint(1, 3)),
    "naive": lambda r: NOON + timedelta(microseconds=r.randint(0, 3)),
    "aware": lambda r: (NOON + timedelta(hours=r.randint(0, 2))).replace(
        tzinfo=r.choice([UTC, timezone(timedelta(hours=1))])
    ),
    "bytes": lambda r: r.choice([b"", b"\0", b"\0\0", b"\xff", b"a"]),
    "lists": lambda r: [r.choice([1, 1.0, -2]) for _ in range(r.randint(0, 2))],
}
ANY = ORDERED | {
    "anything": lambda r: r.choice([1, "1", 1.0, Decimal(1), [1], {"a": 1}, {"a": 1.0}, "\ud800"])
}


def records_of(r, **columns):
    makers = {name: r.choice(list(kinds.values())) for name, kinds in columns.items()}
    nulls = r.choice([0, 0.1, 0.7])
    return [
        {"n": n} | {name: None if r.random() < nulls else make(r) for name, make in makers.items()}
        for n in range(r.choice([1, 30, 60]))
    ]


def applied(pipeline, records, r):
    """The result, for random workers and chunks, whose accounts must balance."""
    pipeline = pipeline.limits(chunk_bytes=r.choice([3000, 9000, 1 << 20]))
    done = pipeline.apply(records, workers=r.choice([1, 2]))
    tally = done.report.destinations["output"]
    assert done.report.read == len(records) and tally.written == len(done.data)
    ends = tally.written + tally.filtered + tally.rejected + tally.merged
    assert done.report.read + tally.added == ends
    return done


def grouped(records, names):
    groups = []
    for record in records:
        key = [record[name] for name in names]
        if not (rows := next((rows for known, rows in groups if known == key), None)):
            groups.append((key, rows := []))
        rows.append(record)
    return groups


def total(values):
    if any(type(it) is float for it in values):
        return math.fsum(values)
    with localcontext(prec=200):
        return sum(values)


PLAIN = {
    "count": len,
    "count_distinct": lambda values: len(grouped([{"v": it} for it in values], "v")),
    "sum": total,
    "mean": lambda values: total(values) / len(values),
    "min": min,
    "max": max,
    "first": lambda values: values[0],
    "last": lambda values: values[-1],
    "median": statistics.median,
    "list": list,
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("way", ["whole", "holding", "partitioned"])
def test_aggregate(seed, way, monkeypatch):
    r, batches = random.Random(seed), spill.Spill.batches

    def too_many_groups(self, query):
        if "ORDER BY min(" in query:
            raise OutOfMemory("the groups do not fit")
        return batches(self, query)

    if way == "partitioned":
        monkeypatch.setattr(spill.Spill, "batches", too_many_groups)
        monkeypatch.setattr(spill.Spill, "partition_count", 5)
    records = records_of(r, k=ANY, j=ANY, o=ORDERED, a=ANY)
    number = list(NUMBERS.values())[seed % len(NUMBERS)]
    records = [it | {"v": None if r.random() < 0.2 else number(r)} for it in records]
    fields = {"sum": "v", "mean": "v", "min": "o", "max": "o", "median": "v"}
    kinds = [it for it in PLAIN if it not in ("median", "list") or way == "holding"]
    by = r.choice([[], ["k"], ["k", "j"]])
    measures = {"rows": "count"} | {it: {it: fields.get(it, "a")} for it in kinds}
    expected = []
    for key, rows in grouped(records, by):
        expected.append(dict(zip(by, key, strict=True)) | {"rows": len(rows)})
        for kind in kinds:
            values = [it for row in rows if (it := row[fields.get(kind, "a")]) is not None]
            some = values or kind in ("count", "count_distinct", "list")
            expected[-1][kind] = PLAIN[kind](values) if some else None
    done = applied(rowlift.Pipeline().aggregate(by, measures), records, r)
    assert repr(done.data) == repr(expected)
    assert done.report.merged == len(records)


def test_a_negative_zero_leaves_the_aggregates_to_duckdb(monkeypatch):
    monkeypatch.delattr("rowlift.steps.sets.grouping._in_python")
    groups = [[-0.0], [-0.0, 0.0], [0.0, -0.0], [0.1, -0.0, -2.5], [-1.5, -0.0, 0.0]]
    records = [{"k": at, "v": it} for at, values in enumerate(groups) for it in values]
    kinds = ("sum", "mean", "min", "max")
    done = rowlift.Pipeline().aggregate("k", {it: {it: "v"} for it in kinds}).apply(records)
    expected = [{"k": at} | {it: PLAIN[it](own) for it in kinds} for at, own in enumerate(groups)]
    assert repr(done.data) == repr(expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_float_sum_is_rounded_once(seed):
    r = random.Random(seed)
    spread = r.choice([0, 20, 60, 200])
    values = [r.uniform(-1, 1) * 2.0 ** r.randint(-spread, spread) for _ in range(4000)]
    frame = pl.DataFrame({"k": [n % 500 for n in range(4000)], "v": values})
    done = rowlift.Pipeline().aggregate("k", {"s": {"sum": "v"}, "m": {"mean": "v"}}).apply(frame)
    sums = [math.fsum(values[k::500]) for k in range(500)]
    assert done.data["s"].to_list() == sums and done.data["m"].to_list() == [it / 8 for it in sums]
    assert done.report.collected == {"step 1": "aggregate: DuckDB"} or spread == 200


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("partitioned", [False, True])
def test_sort(seed, partitioned, monkeypatch):
    if partitioned:
        monkeypatch.setattr(spill.Spill, "partition_count", 9)
        monkeypatch.setattr("rowlift.steps.sets.sorting._MOST_IN_A_HEAP", 0)
    r = random.Random(seed)
    records = records_of(r, b=ORDERED, k=ANY, other=ANY)
    first = list(ORDERED.values())[-seed % len(ORDERED)]
    records = [it | {"a": None if r.random() < 0.2 else first(r)} for it in records]
    if r.random() < 0.4:
        records[-1] = dict(reversed(records[-1].items())) | {"extra": {"x": [1]}}
    by = [r.choice(["", "-"]) + name for name in "ab"[: r.randint(1, 2)]]
    limit = r.choice([None, 2, 20_000])
    per = ["k"] if limit and r.random() < 0.6 else []

    def compare(one, other):
        for name in by:
            a, b = one[name[-1]], other[name[-1]]
            if a is None or b is None:
                order = (a is None) - (b is None)
            else:
                order = ((a > b) - (a < b)) * (-1 if name[0] == "-" else 1)
            if order:
                return order
        return 0

    ordered = sorted(records, key=cmp_to_key(compare))
    kept = {row["n"] for _, rows in grouped(ordered, per) for row in rows[:limit]}
    done = applied(rowlift.Pipeline().sort(by, limit=limit, per=per), records, r)
    assert repr(done.data) == repr([it for it in ordered if it["n"] in kept])


@pytest.mark.parametrize("seed", SEEDS)
def test_expect(seed):
    r = random.Random(seed)
    records = records_of(r, k=ANY, v=NUMBERS)
    groups = [rows for _, rows in grouped(records, "k")]
    values = [it["v"] for it in records if it["v"] is not None]
    sums = [total([it["v"] for it in rows if it["v"] is not None]) for rows in groups]
    figures = [
        ({"rows": {}, "by": "k"}, max(map(len, groups))),
        ({"unique": "k"}, len(records) - len(groups)),
        ({"nulls": "v"}, len(records) - len(values)),
        ({"count_distinct": "v"}, len(set(values))),
        ({"sum": "v", "by": "k"}, max(sums)),
    ]
    at_the_bound = [check | {"max": Decimal(figure)} for check, figure in figures]
    assert repr(applied(rowlift.Pipeline().expect(*at_the_bound), records, r).data) == repr(records)
    with localcontext(prec=2000):
        below = [it | {"max": it["max"] - 1 - abs(it["max"]) / 2**50} for it in at_the_bound]
    with pytest.raises(rowlift.RunFailed, match="5 of 5 checks failed"):
        applied(rowlift.Pipeline().expect(*below), records, r)


@pytest.mark.parametrize("seed", SEEDS)
def test_sql(seed):
    """A query sees typed columns, so each has values that one Parquet type holds."""
    r = random.Random(seed)
    exact = {it: NUMBERS[it] for it in ("small", "wrapping", "cents")}
    records = records_of(r, k={it: ORDERED[it] for it in ("text", "dates", "flags")}, v=exact)
    records[0]["v"] = records[0]["v"] or 0
    query = "select k, count(*) as n, sum(v) as v from input group by k order by min(input.n)"
    expected = []
    for (key,), rows in grouped(records, "k"):
        values = [it["v"] for it in rows if it["v"] is not None]
        expected.append({"k": key, "n": len(rows), "v": total(values) if values else None})
    assert applied(rowlift.Pipeline().sql(query), records, r).data == expected


KEYS = {
    "whole": lambda r: r.randint(0, 6),
    "text": lambda r: r.choice(["1", "2", "2.0", "3.00", "04", "5.5", "x", "-0"]),
    "mixed": lambda r: r.choice([1, 1.0, Decimal("2.0"), "3", 5.5, True, 2**70, 2.0**70, [1]]),
}


def matches(ours, theirs):
    if isinstance(ours, str) == isinstance(theirs, str):
        return ours is not None and ours == theirs
    text, number = (ours, theirs) if isinstance(ours, str) else (theirs, ours)
    plain = text not in ("04", "x") and type(number) in (int, float, Decimal)
    return plain and Fraction(text) == number


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("lane", ["rows", "columns", "files", "index"])
def test_join(seed, lane, monkeypatch):
    r = random.Random(seed)
    if lane in ("files", "index"):
        monkeypatch.setattr(other_sides, "MOST_BYTES_FOR_WORKERS", 0)
        monkeypatch.setattr(other_sides, "MOST_BYTES_TO_SCAN", 0 if lane == "index" else 1 << 20)
    if lane != "rows":
        monkeypatch.setattr("rowlift.api.running.LEAST_COLUMNAR_BYTES", 0)
    ours = records_of(r, k=KEYS)
    theirs = [{"id": it["k"], "v": it["v"]} for it in records_of(r, k=KEYS, v=ANY)[:8]]
    missing, many = r.choice(["reject", "null", "drop"]), r.choice(["reject", "first", "all"])
    expected, rejected = [], []
    for row in ours:
        found = [{"v": it["v"]} for it in theirs if matches(row["k"], it["id"])]
        if (missing if not found else many if len(found) > 1 else "") == "reject":
            rejected.append((row["n"], "many_matches" if found else "no_match"))
            continue
        found = found or [{"v": None}] * (missing == "null")
        expected += [row | it for it in (found if many == "all" else found[:1])]
    pipeline = rowlift.Pipeline().join(theirs, {"k": "id"}, missing=missing, many=many)
    if lane == "rows":
        done = applied(pipeline, ours, r)
        assert repr(done.data) == repr(expected)
    else:
        keys = pl.Series([it["k"] for it in ours], dtype=pl.Object)
        frame = pl.DataFrame({"n": range(len(ours)), "k": keys})
        done = applied(pipeline.field("v", shown), frame, r)
        assert repr(done.data.to_dicts()) == repr([it | {"v": ascii(it["v"])} for it in expected])
    assert [(it["position"], it["errors"][0]["code"]) for it in done.rejects] == rejected


@pytest.mark.parametrize("most_to_scan", [20_000, 1 << 20])
@pytest.mark.parametrize("spelt", [str, int])
def test_a_join_with_records_in_many_files(folder, monkeypatch, spelt, most_to_scan):
    monkeypatch.setattr(other_sides, "MOST_BYTES_FOR_WORKERS", 5000)
    monkeypatch.setattr(other_sides, "MOST_BYTES_TO_SCAN", most_to_scan)
    theirs = [{"k": spelt(n % 900), "v": [n, None][n % 7 == 0], "w": [n]} for n in range(1000)]
    keys = [*(n * 7 % 1000 for n in range(3000)), *[1000] * 2000]
    folder.write("t.jsonl", theirs)
    folder.write("in.csv", "k,n\n" + "".join(f"{it},{n}\n" for n, it in enumerate(keys)))
    folder.pipeline({"join": {"with": "t.jsonl", "on": "k", "missing": None, "many": "first"}})
    first = {int(it["k"]): it for it in reversed(theirs)}
    absent = {"v": None, "w": None}
    expected = [first.get(it, absent) | {"k": str(it), "n": str(n)} for n, it in enumerate(keys)]
    assert folder.both_lanes("in.csv") == (expected, [])


def shown(value, row):
    return ascii(value)


@pytest.mark.parametrize("kind", ORDERED)
def test_keys_compare_as_their_values_do(kind):
    r = random.Random(kind)
    makers = list(NUMBERS.values()) if kind in NUMBERS else [ORDERED[kind]]
    for _ in range(300):
        one, other = ORDERED[kind](r), r.choice(makers)(r)
        first, second = key_of(one), key_of(other)
        assert (first == second, first < second) == (one == other, one < other), (one, other)
