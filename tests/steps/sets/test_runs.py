"""The steps over many records in whole runs: accounts, errors, rejects, replays and previews."""

import json
import math
import os
import random
import sqlite3
from contextlib import closing
from datetime import date
from decimal import Decimal

import lxml.html
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowlift
from rowlift.config import load_pipeline
from rowlift.model.errors import PipelineError, RunError
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.dry_runs.preview import preview
from rowlift.runtime.options import Options
from rowlift.runtime.routing import prepare_served
from rowlift.runtime.verdicts import Tolerance
from rowlift.runtime.workers.threads import thread_pool
from rowlift.steps.sets import spill
from rowlift.steps.sets.key_table import KeyTable
from tests.support import SMALL_CHUNKS, field_step, row_step

ORDERS = "id,tier,amount\n1,a,1.50\n2,b,2\n3,a,3.25\n4,c,\n5,b,7\n"
TYPED = {"schema": {"fields": {"id": "int", "amount": "decimal"}}}
TOTALS = {"aggregate": {"by": "tier", "fields": {"n": "count", "total": {"sum": "amount"}}}}
TIERS = "tier,label\na,Gold\nb,Silver\n"


@pytest.fixture
def orders(folder):
    folder.write("in.csv", ORDERS)
    folder.write("tiers.csv", TIERS)
    return folder


def test_any_step_may_follow_any_other(orders):
    orders.pipeline(
        TYPED,
        {"join": {"with": "tiers.csv", "on": "tier", "missing": None}},
        {"destination": "all.jsonl"},
        {"filter": {"type": "dedupe", "parameters": {"fields": ["id"], "keep": "last"}}},
        {"sort": {"by": "-id"}},
        {"expect": [{"rows": 5}]},
        {"aggregate": {"by": "label", "fields": {"last": {"last": "id"}, "n": "count"}}},
        field_step("n", "return value * 10"),
        {"sql": "select *, sum(n) over () as everything from input"},
        {"sort": {"by": ["-n", "label"], "limit": 2}},
    )
    report = orders.run("in.csv", "out.csv", SMALL_CHUNKS)
    assert orders.read("out.csv") == "label,last,n,everything\nGold,1,20,50\nSilver,2,20,50\n"
    early, output = report.as_dict()["destinations"].values()
    assert early == {"written": 5, "filtered": 0, "rejected": 0, "added": 0, "merged": 0}
    assert output == {"written": 2, "filtered": 1, "rejected": 0, "added": 6, "merged": 8}
    assert report.read == 5


def test_workers_and_chunks_change_nothing_even_with_one_key_for_half_the_records(folder):
    r = random.Random(1)
    rows = [(r.randrange(40) * (n % 2), r.choice([1e16, -1e16, 0.1])) for n in range(6000)]
    folder.write("in.csv", "k,v\n" + "".join(f"{k},{v}\n" for k, v in rows))
    folder.pipeline(
        {"schema": {"fields": {"k": "int", "v": "double"}}},
        field_step("v", "return value * 2"),
        {"sort": {"by": "v"}},
        {"aggregate": {"by": "k", "fields": {"s": {"sum": "v"}}}},
        {"sort": {"by": "k"}},
    )
    sums = [{"k": k, "s": math.fsum(2 * v for key, v in rows if key == k)} for k in range(40)]
    done = folder.command("run p.yaml -i in.csv -o a.jsonl --workers 3 --set limits.chunk_bytes=8k")
    assert "merged   6,000" in done.stderr and "lifted   1 of 1" in done.stderr
    folder.run("in.csv", "b.jsonl", lift=False)
    assert folder.records("a.jsonl") == folder.records("b.jsonl") == sums


def test_a_group_larger_than_a_chunk_is_folded_unless_it_must_be_held(folder):
    folder.write("in.jsonl", [{"k": n % 2 and n % 7, "v": n % 3 or 0.5} for n in range(300)])
    folder.pipeline({"aggregate": {"by": "k", "fields": {"s": {"sum": "v"}}}})
    limits = "limits.chunk_bytes=1000", "limits.group_records=100"
    assert "Python" in folder.run("in.jsonl", "out.jsonl", *limits).collected["step 1"]
    half = math.fsum(n % 3 or 0.5 for n in range(300) if not (n % 2 and n % 7))
    assert folder.records("out.jsonl")[0] == {"k": 0, "s": half}
    folder.pipeline({"aggregate": {"by": "k", "fields": {"s": {"list": "v"}}}})
    for chunks in limits[:1], ():
        with pytest.raises(RunError, match="a group has over 100 records"):
            folder.run("in.jsonl", "out.jsonl", *chunks, limits[1])


def test_a_typed_file_keeps_its_types_through_a_sort(folder):
    table = pa.table(
        {
            "n": pa.array([2, None, 1], pa.int8()),
            "at": pa.array([1, 2, 3], pa.timestamp("ns", "Europe/Oslo")),
            "price": pa.array([Decimal("1.10"), None, Decimal(3)], pa.decimal128(9, 2)),
            "single": pa.array([0.1, -0.0, math.inf], pa.float32()),
            "nested": [{"a": [1]}, None, {"a": []}],
        }
    )
    pq.write_table(table, folder.path / "in.parquet")
    folder.pipeline({"sort": {"by": "n"}})
    folder.run("in.parquet", "out.parquet", SMALL_CHUNKS)
    assert pq.read_table(folder.path / "out.parquet") == pq.read_table(
        folder.path / "in.parquet"
    ).take([2, 0, 1])


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (TOTALS, "tier,n,total\n"),
        ({"aggregate": {"fields": {"n": "count", "s": {"sum": "amount"}}}}, "n,s\n0,\n"),
        ({"sort": {"by": "id"}}, "id,tier,amount\n"),
        ({"sql": "select tier, max(id) as top from input group by 1"}, "tier,top\n"),
        ({"join": {"with": "tiers.csv", "on": "tier"}}, "id,tier,amount,label\n"),
    ],
)
def test_an_input_with_no_records_gives_a_header(orders, step, expected):
    orders.write("in.csv", "id,tier,amount\n")
    orders.pipeline(TYPED, step)
    orders.run("in.csv", "out.csv")
    assert orders.read("out.csv") == expected


@pytest.mark.parametrize(
    ("step", "error"),
    [
        (TOTALS, '"amount" is text, which cannot be added'),
        ({"sort": {"by": "id"}}, '"id" is text that holds numbers'),
        ({"aggregate": {"fields": {"m": {"max": "id"}}}}, '"id" is text that holds numbers'),
        ({"sql": "select * from input order by id"}, '"id" is text that holds numbers'),
        ({"sql": "select sum(amount) from input"}, "VARCHAR.*\n.*\n.*\n.*schema step"),
        ({"sort": {"by": "teir"}}, r'p.yaml:5: .* no field "teir"[\s\S]*did you mean "tier"'),
        ({"join": {"with": "tiers.csv", "on": {"tier": "kind"}}}, "use one of tier, label"),
        ({"sql": "select price from input"}, "use one of id, tier, amount"),
        ({"sql": "select teir from input"}, r'no field "teir"[\s\S]*did you mean "tier"'),
        ({"sql": "select * from read_csv('tiers.csv')"}, "cannot reach files or the network"),
        ({"sql": "select id, id from input"}, '2 columns of the result are called "id"'),
        ({"sql": "select tier::int from input"}, "Could not convert"),
        ({"join": {"with": "in.csv", "on": "id"}}, 'both inputs have the field "tier"'),
        ({"join": {"with": "tiers.csv", "on": "id"}}, 'its other input has no field "id"'),
        ({"join": {"with": "tiers.csv", "on": {"teir": "tier"}}}, 'has no field "teir"'),
        ({"join": {"with": "bad.csv", "on": "tier"}}, "bad.csv:3: .*other input is rejected"),
    ],
)
def test_an_error_in_a_run(orders, step, error):
    orders.write("bad.csv", "tier,label\na,Gold\nb,Silver,x\n")
    orders.pipeline(step)
    with pytest.raises(RunError, match=error):
        orders.run("in.csv")
    assert "out.jsonl" not in orders.names()


DAYS = {"input": "days.csv", "steps": [{"schema": {"fields": {"day": "date"}}}]}
AS_TEXT = {"schema": {"fields": {"id": "string"}}}


@pytest.mark.parametrize(
    ("steps", "error"),
    [
        ([AS_TEXT, {"expect": {"sum": "id", "min": 0}}], '"id" holds text, which cannot be added'),
        ([{"join": {"with": DAYS, "on": {"id": "day"}}}], "holds dates, so no record can match"),
        (
            [
                AS_TEXT,
                {"join": {"with": {"input": "in.csv", "steps": [TYPED]}, "on": "id", "take": []}},
            ],
            '"id" holds text, and "id" of the other input holds numbers',
        ),
        ([TYPED, TOTALS, field_step("id", "return 1")], 'the result of "step 2" has no field "id"'),
        ([{"sql": "select * from orders"}], "read the records from the table input"),
        ([{"sql": "select lowerr(id) from input"}], 'did you mean "lower"'),
    ],
)
def test_an_error_comes_before_any_record_is_read(orders, steps, error):
    orders.write("days.csv", "day,holiday\n2027-01-01,yes\n")
    orders.pipeline(*steps)
    with pytest.raises(RunError, match=error):
        orders.run("in.csv", report=str(orders.path / "r.json"))
    assert json.loads(orders.read("r.json"))["read"] == 0


def test_a_function_may_change_a_type_before_it_is_added_or_joined(orders):
    orders.pipeline(
        AS_TEXT,
        row_step("transformer", "return row | {'id': int(row['id'])}"),
        {"join": {"with": {"input": "in.csv", "steps": [TYPED]}, "on": "id", "take": []}},
        {"aggregate": {"fields": {"ids": {"sum": "id"}}}},
    )
    orders.run("in.csv")
    assert orders.records("out.jsonl") == [{"ids": 15}]


def test_a_database_is_an_input_and_the_other_input(folder):
    with closing(sqlite3.connect(folder.path / "shop.db")) as database:
        database.executescript(
            "create table sales (shop integer, amount real);"
            " create table shops (id integer, city text);"
            " insert into sales values (1, 0.1), (2, 5), (1, 0.2), (null, 9);"
            " insert into shops values (1, 'Oslo'), (2, 'Bergen')"
        )
    sales, shops = (
        {"type": "sqlite", "parameters": {"path": "shop.db", "table": it}}
        for it in ("sales", "shops")
    )
    steps = [
        {"join": {"with": shops, "on": {"shop": "id"}, "missing": "drop"}},
        {"aggregate": {"by": "city", "fields": {"total": {"sum": "amount"}}}},
        {"sort": {"by": "-total"}},
    ]
    path = folder.write("p.yaml", json.dumps({"input": sales, "steps": steps}))
    assert rowlift.load(path).run(output=folder.path / "out.csv").filtered == 1
    assert folder.read("out.csv") == f"city,total\nBergen,5.0\nOslo,{math.fsum([0.1, 0.2])}\n"


@pytest.mark.parametrize("make", [pl.DataFrame, pd.DataFrame, pa.table])
def test_a_frame_is_the_other_input(make):
    days = [date(2027, 1, 1), date(2027, 1, 2)]
    pipeline = rowlift.Pipeline().join(make({"day": days, "n": [1, 2]}), "day")
    assert pipeline.apply([{"day": days[1]}]).data == [{"day": days[1], "n": 2}]
    assert (
        list(pipeline.apply(make({"day": days[::-1] * 3000})).data["n"].to_numpy()) == [2, 1] * 3000
    )


@pytest.mark.parametrize(
    ("records", "error"),
    [
        ([{"v": 1}, {"v": "a"}], '"v" cannot be ordered: it has numbers and text'),
        ([{"w": {"x": 1}}, {"w": 2}], r'no record has the field "v"[\s\S]*use one of w$'),
        ([{"v": {"a": 1}}], "which have no order"),
    ],
)
def test_what_cannot_be_ordered(records, error):
    with pytest.raises(RunError, match=error):
        rowlift.Pipeline().sort("v").limits(chunk_bytes=1).apply(records)


@pytest.mark.parametrize(
    ("step", "error"),
    [
        ({"aggregate": {"fields": {"n": "sum"}}}, r"write \{sum: FIELD\}"),
        ({"aggregate": {"fields": {"n": {"summ": "a"}}}}, 'rename it to "sum"'),
        ({"aggregate": {"by": "n", "fields": {"n": "count"}}}, 'are called "n"'),
        ({"sort": {"by": "a", "per": "b"}}, 'add "limit: N"'),
        ({"expect": [{"sum": "a"}]}, "the check has no bound"),
        ({"expect": [{"sum": "a", "max": "5%"}]}, "cannot be a share"),
        ({"expect": [{"rows": {"min": 9, "max": 2}}]}, "no figure can meet"),
        ({"join": {"with": {"path": "a.csv", "incremental": True}, "on": "a"}}, "reads all of"),
        ({"join": {"with": {}, "on": "a"}}, "names no other input"),
        ({"sql": "select 1; select 2"}, "not one SELECT"),
        ({"sql": "copy input to 'x.csv'"}, "not one SELECT"),
        ({"sql": "pivot input on a using sum(n)"}, "only if IN lists its values"),
        ({"sql": "selec 1"}, "syntax error"),
        ({"join": {"with": "a.csv", "on": "a", "missing": "keep"}}, '"missing" cannot be'),
    ],
)
def test_an_error_in_a_pipeline(folder, step, error):
    with pytest.raises(PipelineError, match=error):
        rowlift.load(folder.pipeline(step))


@pytest.mark.parametrize(
    "step",
    [
        {"sort": {"by": "-t"}},
        {"aggregate": {"fields": {"t": {"max": "t"}}}},
        {"sql": "select t from input order by t desc"},
    ],
)
def test_times_with_several_offsets_are_not_ordered_as_text(folder, step):
    def latest(times, *first):
        folder.write("in.jsonl", [{"t": it} for it in times])
        folder.pipeline(*first, step)
        folder.run("in.jsonl", "out.jsonl", "limits.chunk_bytes=1")
        return folder.records("out.jsonl")[0]["t"]

    early, late = "2027-01-01T10:00:00+02:00", "2027-01-01T09:00:00Z"
    with pytest.raises(RunError, match='"t" is text that holds times with different offsets'):
        latest([early, late])
    assert latest([early, late], {"schema": {"fields": {"t": "datetime"}}})[11:13] == "09"
    assert latest([early, late], {"schema": {"fields": {"t": "string"}}}) == early
    assert latest(["2027-01-01T08:00:00+00:00", None, late]) == late


def test_a_join_reads_a_named_index_and_refuses_an_option_that_it_would_ignore():
    shops = pd.DataFrame({"shop": [1], "city": ["Oslo"]}).set_index("shop")
    done = rowlift.Pipeline().join(shops, "shop").apply([{"shop": 1}])
    assert done.data == [{"shop": 1, "city": "Oslo"}]
    for other in shops, rowlift.Pipeline().input("shops.csv"):
        with pytest.raises(PipelineError, match='unknown key "how"'):
            rowlift.Pipeline().join(other, "shop", how="left")


def test_an_endless_input_is_refused_by_name(folder):
    path = folder.pipeline({"name": "top", "sort": {"by": "a"}}, {"destination": "o.jsonl"})
    with pytest.raises(PipelineError, match=r'"top": sort must see every record, .* never ends'):
        prepare_served(load_pipeline(path), StandardCatalog(), thread_pool(), 1)


def test_an_incremental_run_covers_its_new_records_in_one_commit(orders):
    def run():
        return orders.run("drop", "out.csv", "input.incremental=true", SMALL_CHUNKS)

    orders.pipeline(TYPED, {"expect": {"unique": "id"}}, TOTALS)
    orders.write("drop/1.csv", ORDERS)
    assert run().commits == 1
    first = orders.read("out.csv")
    orders.write("drop/2.csv", "id,tier,amount\n1,a,1\n")
    orders.write("drop/3.csv", "id,tier,amount\n1,a,2\n")
    with pytest.raises(RunError, match="1 of 1 checks failed"):
        run()
    assert orders.read("out.csv") == first
    orders.write("drop/3.csv", "id,tier,amount\n2,a,2\n")
    assert (run().read, orders.read("out.csv")) == (2, f"{first}a,2,3\n")


def test_a_total_is_whole(orders):
    orders.write("in.csv", ORDERS + "6,a,oops\n")
    orders.write("out.csv", "old")
    orders.pipeline(TYPED, TOTALS)
    with pytest.raises(RunError, match="its totals would omit 1 rejected record"):
        orders.run("in.csv", "out.csv", tolerance=Tolerance())
    assert orders.read("out.csv") == "old" and orders.records("rejects.jsonl")[0]["line"] == 7
    with pytest.raises(RunError, match="would omit"):
        orders.run("in.csv", "out.csv", tolerance=Tolerance.of("10%"))
    done = orders.command("run p.yaml -i in.csv -o out.csv --max-rejects 1")
    assert "the totals of step 2 omit 1 rejected record" in done.stderr
    assert orders.read("out.csv") == "tier,n,total\na,2,4.75\nb,2,9\nc,1,\n"
    with pytest.raises(PipelineError, match="a replay has only the rejects"):
        orders.run("out.csv.rejects.jsonl", "again.csv", input_format="rejects")


def test_a_reject_in_an_aggregate_leaves_the_total_short():
    records = [{"k": 1, "v": 2}, {"k": 1, "v": "n/a"}, {"k": 0, "v": 1}]
    adding = rowlift.Pipeline().aggregate("k", {"s": {"sum": "v"}})
    dividing = rowlift.Pipeline().aggregate("k", {"s": lambda rows: len(rows) // rows[0]["k"]})
    for pipeline, rest in (adding, [{"k": 0, "s": 1}]), (dividing, []):
        with pytest.raises(rowlift.RunFailed, match="would omit 1"):
            pipeline.apply(records)
        done = pipeline.apply(records, max_rejects=1)
        assert done.data == [{"k": 1, "s": 2}, *rest] and len(done.rejects) == 1


def test_a_reject_after_a_merge_is_replayed_from_there(orders):
    later = {"name": "share", **field_step("share", "return row['total'] / 3", new=True)}
    check = row_step("transformer", "assert row['tier'] != 'a'\nreturn row")
    double = field_step("total", "return value and value * 2")
    orders.pipeline(TYPED, TOTALS, double, later, check, {"expect": [{"rows": 1}]})
    orders.run("in.csv")
    found = [(it["step"], it["record"]) for it in orders.records("rejects.jsonl")]
    share = pytest.approx(9.5 / 3)
    assert found == [
        ("step 5", {"tier": "a", "n": 2, "total": 9.5, "share": share}),
        ("share", {"tier": "c", "n": 1, "total": None}),
    ]
    os.rename(orders.path / "rejects.jsonl", orders.path / "first.jsonl")
    later["fields"]["share"]["code"] = "def transform(value, row): return 0"
    kind = row_step("transformer", "return {'total': repr(row['total'])}")
    orders.pipeline(TYPED, TOTALS, double, later, kind, {"expect": [{"rows": 1}]})
    orders.run("first.jsonl", "again.jsonl", input_format="rejects")
    assert orders.records("again.jsonl") == [{"total": "Decimal('9.50')"}, {"total": "None"}]


def test_rejects_on_both_sides_of_a_sort_keep_their_lines_and_replay(orders):
    def steps(bad):
        early = field_step("id", f"return value * 10 + 0 // (value not in {bad[:2]})")
        late = field_step("id", f"return value + 1 + 0 // (value not in {bad[2:]})")
        return TYPED, early, {"sort": {"by": "-id"}}, late

    orders.pipeline(*steps((1, 2, 40)))
    orders.run("in.csv", "out.jsonl", SMALL_CHUNKS)
    rejects = orders.records("rejects.jsonl")
    assert [(os.path.basename(it["source"]), it["line"]) for it in rejects] == [
        ("in.csv", line) for line in (2, 3, 5)
    ]
    os.rename(orders.path / "rejects.jsonl", orders.path / "first.jsonl")
    orders.pipeline(*steps(()))
    report = orders.run("first.jsonl", "again.jsonl", input_format="rejects")
    assert [it["id"] for it in orders.records("again.jsonl")] == [41, 21, 11] and report.read == 3


CHECKS = [
    ({"rows": {"min": 5, "max": 5}}, True, "5"),
    ({"rows": {"min": 2}, "by": "tier"}, False, "1 of 3 groups fail"),
    ({"unique": ["id"]}, True, "0"),
    ({"unique": "tier"}, False, "2"),
    ({"nulls": "amount", "max": "20%"}, True, "1 (20.00%)"),
    ({"nulls": "amount"}, False, "1"),
    ({"sum": "amount", "equals": 13.75}, True, "13.75"),
    ({"mean": "id", "max": 2.9}, False, "3.0"),
    ({"min": {"field": "amount", "min": 2}}, False, "1.50"),
    ({"max": "tier", "equals": "c"}, True, '"c"'),
    ({"sql": "select id from input where amount > 3"}, False, "2 rows"),
]


def test_a_failed_check_delivers_nothing_and_all_are_reported(orders):
    pipe = {"destination": {"path": "-", "format": "csv"}}
    orders.pipeline(TYPED, pipe, {"expect": [it for it, _, _ in CHECKS]})
    orders.write("out.csv", "old")
    done = orders.command("run p.yaml -i in.csv -o out.csv --report r.json")
    assert (done.returncode, done.stdout, orders.read("out.csv")) == (1, "", "old")
    report = json.loads(orders.read("r.json"))
    assert [(it["passed"], it["found"]) for it in report["checks"]] == [it[1:] for it in CHECKS]
    assert report["read"] == report["undelivered"]["step 2"] == report["unsaved"]["output"] == 5
    for line in 'in.csv:4: tier "a"', "in.csv:5: amount null", 'tier "c": 1', "6 of 11 checks":
        assert line in done.stderr


def test_a_report_page_holds_counts_checks_and_reasons_as_text(folder, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-secret")
    folder.write("in.csv", "id,name\n1,<script>\n2,<script>\n<b>x,Bo\n3,hunter2-secret\n")
    code = "def transform(row, config): assert row['id'] < 3, row['name']; return row"
    folder.pipeline(
        {"schema": {"fields": {"id": "int"}}},
        {"transformer": {"code": code, "parameters": {"token": "${TOKEN}"}}},
        {"name": "<i>", "expect": [{"rows": 2}, {"unique": "name"}]},
    )
    assert folder.command("run p.yaml -i in.csv -o out.csv --report r.html").returncode == 1
    page = lxml.html.fromstring(folder.read("r.html"))
    assert not page.xpath("//script | //b | //i") and "hunter2" not in folder.read("r.html")
    assert page.xpath("string(//p)").startswith("Failed · 1 of 2 checks passed")
    rows = [[cell.text_content().strip() for cell in row] for row in page.xpath("//tr")]
    assert ["4", "read"] in rows and ["2", "rejected in out.csv.rejects.jsonl"] in rows
    assert [it[0] for it in rows if it[0] in ("Failed", "Passed")] == ["Failed", "Passed"]
    assert page.xpath("//pre/text()") == ['in.csv:2: name "<script>"', 'in.csv:3: name "<script>"']
    assert [it[:3] for it in rows[-3:-1]] == [["1", "step 1", "id"], ["1", "step 2", ""]]


def test_messages_are_grouped_and_sorted_by_their_own_fields(folder):
    lines = [{"device": it, "path": "/t", "data": {"v": n}} for n, it in enumerate("bab")]
    folder.write("in.jsonl", lines)
    log = {"destination": {"type": "webhook", "parameters": {"url": "http://127.0.0.1:9/"}}}

    def delivered(step):
        spec = load_pipeline(folder.pipeline(step, log))
        options = Options(inputs=[str(folder.path / "in.jsonl")], input_format="messages")
        *_, last = preview(spec, StandardCatalog(), options, thread_pool(), records=9)
        return [(it.device, json.loads(it.text)) for it in last.delivered]

    totals = {"aggregate": {"by": "message.device", "fields": {"v": {"sum": "v"}}}}
    assert delivered(totals) == [("b", {"device": "b", "v": 2}), ("a", {"device": "a", "v": 1})]
    found = delivered({"sort": {"by": "message.device"}})
    assert found == [("a", {"v": 1}), ("b", {"v": 0}), ("b", {"v": 2})]


def test_a_join_takes_paths_of_an_input_with_steps(folder):
    folder.write("in.jsonl", [{"a": {"x": 1}, "y": "p"}, {"a": {"x": 2}, "y": "p"}])
    folder.write("t.jsonl", [{"x": 1, "y": "p", "v": n} for n in (1, 2)])
    totals = {"aggregate": {"by": ["x", "y"], "fields": {"v": {"list": "v"}}}}
    other = {"input": "t.jsonl", "steps": [totals]}
    join = {"with": other, "on": {"a.x": "x", "y": "y"}, "take": {"all": "v"}, "missing": "drop"}
    folder.pipeline({"join": join})
    assert folder.run("in.jsonl").filtered == 1
    assert folder.records("out.jsonl") == [{"a": {"x": 1}, "y": "p", "all": [1, 2]}]


@pytest.mark.parametrize("many", ["first", "reject"])
def test_a_key_with_very_many_matches_is_not_searched_for_each_record(monkeypatch, many):
    seen, find = [], KeyTable.find
    monkeypatch.setattr(KeyTable, "find", lambda *it: (seen.append(0) or e for e in find(*it)))
    theirs = [{"k": n % 2 * n, "v": n} for n in range(1000)]
    done = rowlift.Pipeline().join(theirs, "k", many=many).apply([{"k": 0}] * 200, workers=1)
    assert done.data == [{"k": 0, "v": 0}] * 200 * (many == "first")
    assert all("500 records" in it["errors"][0]["message"] for it in done.rejects)
    assert len(seen) == (200 if many == "first" else 500)


def test_text_that_is_declared_to_be_text_matches_no_number():
    pipeline = rowlift.Pipeline().join([{"k": 1, "v": "one"}, {"k": "x"}], "k", missing=None)
    assert pipeline.apply([{"k": "1"}]).data[0]["v"] == "one"
    for rows in 1, 4000:
        assert pipeline.apply(pl.DataFrame({"k": ["1"] * rows})).data["v"][0] is None


@pytest.mark.parametrize("rows", [3, 4002])
def test_frames_keep_their_index_and_types(rows):
    frame = pd.DataFrame(
        {"k": pd.Categorical(["b", "a", "b"] * (rows // 3)), "v": range(rows)},
        index=range(100, 100 + rows),
    )
    failing = rowlift.Pipeline().sort(["k", "-v"]).filter(lambda row: 1 / row["v"])
    done = failing.apply(frame)
    expected = frame[1:].sort_values(["k", "v"], ascending=[True, False])
    pd.testing.assert_frame_equal(done.data, expected)
    assert [(it["position"], it["record"]) for it in done.rejects] == [(0, {"k": "b", "v": 0})]
    totals = rowlift.Pipeline().aggregate("k", {"n": "count"}).filter(lambda row: row["k"] == "a")
    assert totals.apply(frame).data.to_dict() == {"k": {0: "a"}, "n": {0: rows // 3}}
    table = pa.table({"day": [date(2024, 1, 1)] * rows})
    counted = rowlift.Pipeline().sql("select day, count(*) as n from input group by 1")
    assert counted.apply(table).data.to_pylist() == [{"day": date(2024, 1, 1), "n": rows}]


def test_preview_test_and_explain(orders):
    biggest = {"code": "def transform(rows): return max(it['id'] for it in rows)"}
    orders.pipeline(
        TYPED,
        {"expect": [{"rows": {"max": 4}}]},
        {"aggregate": {"by": "tier", "fields": {"top": biggest}}},
        {"sort": {"by": "-top", "limit": 2}},
    )
    shown = [
        " ".join(it.split()) for it in orders.command("preview p.yaml -i in.csv").stdout.split("\n")
    ]
    assert "fails on these: expected rows: at most 4; found 5" in shown
    at = shown.index("step 3: 5 merged, 3 added")
    assert shown[at + 1 : at + 5] == ["line tier top", '1 "a" 3', '2 "b" 5', '3 "c" 4']
    at = shown.index("step 4: 2 sorted, 1 filtered")
    assert shown[at + 2 : at + 5] == ['2 "b" 5', '3 "c" 4', '1 filtered "a" 3']
    assert "step 4: sort" in orders.command("explain p.yaml -i in.csv").stdout
    case = {"input": [{"id": 1, "tier": "a"}], "output": [{"tier": "a", "top": 1}]}
    orders.write("p.test.yaml", json.dumps({"pipeline": "p.yaml", "cases": [case]}))
    assert orders.command("test p.test.yaml").returncode == 0


def test_a_full_disk_during_a_spill_leaves_the_old_output(folder):
    r = random.Random(1)
    folder.write("in.csv", "k\n" + "".join(f"k{r.getrandbits(256):x}\n" for _ in range(3000)))
    folder.write("out.csv", "old")
    (spills := folder.path / "tmp").mkdir()
    folder.pipeline({"sort": {"by": "k"}})

    def fill(self, number):
        return "/dev/full"

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tempfile.tempdir", str(spills))
        patch.setattr(spill.Spill, "_path", fill)
        with pytest.raises(
            RunError, match=r"cannot hold records in .*: No space left[\s\S]*TMPDIR"
        ):
            folder.run("in.csv", "out.csv")
    assert folder.read("out.csv") == "old" and not os.listdir(spills)
