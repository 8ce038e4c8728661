"""Files and folders, pipelines and transformations."""

import json
import os
import re
import time
from contextlib import suppress
from decimal import Decimal
from urllib.parse import unquote

import cbor2
import polars as pl
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import load_workbook

from rowlift import generate
from rowlift.config.tasks import load_plan
from rowlift.generate.json_lines import _without_nulls
from rowlift.model.errors import PipelineError, RunError

ID = {"name": "id", "type": "int", "options": {"incremental": 1}}
TAG = "class Tag:\n    def transformRecord(self, line, options):\n        return {}\n"


def field(name, type="string", **options):
    return {"name": name, "type": type, "options": options}


def step(path, type="csv", records=5, fields=(ID,), name="s", options=(), **more):
    options = {"path": path, **dict(options)}
    return {
        "name": name,
        "type": type,
        "options": options,
        "count": {"records": records},
        "fields": list(fields),
        **more,
    }


@pytest.fixture
def run(folder, monkeypatch):
    monkeypatch.chdir(folder.path)

    def run(*steps, **top):
        folder.write("t.yaml", json.dumps({"steps": steps, **top}, indent=1))
        return generate.run(load_plan("t.yaml"), seed=1, now="2026-06-15")

    return run


def files(folder, under="out"):
    root = folder.path / under
    return sorted(str(it.relative_to(root)) for it in root.rglob("*") if it.is_file())


def test_every_format_holds_the_same_values(run, folder):
    fields = [
        ID,
        field("price", "decimal(6,2)", static="1.50"),
        field("at", "timestamp", static="2024-03-09 10:00:00"),
    ]
    types = {
        "csv": "csv",
        "tsv": "tsv",
        "json": "json",
        "jsonl": "jsonl",
        "json-array": "a.json",
        "cbor": "cbor",
        "parquet": "parquet",
        "arrow": "arrow",
        "xlsx": "xlsx",
    }
    widths = {"widths": {"id": 2, "price": 5, "at": 24}}
    run(
        *(step(f"o.{end}", type, 1, fields, type) for type, end in types.items()),
        step("o.fwf", "fixed", 1, fields, options=widths),
    )
    line = '{"id":1,"price":1.50,"at":"2024-03-09T10:00:00.000Z"}\n'
    assert folder.read("o.json") == folder.read("o.jsonl") == line
    assert folder.read("o.a.json") == f"[\n{line}]\n"
    assert (
        folder.read("o.csv")
        == folder.read("o.tsv").replace("\t", ",")
        == "1,1.50,2024-03-09T10:00:00.000Z\n"
    )
    assert re.fullmatch(r" ?1 ? ?1.50 ?2024-03-09T10:00:00.000Z\n", folder.read("o.fwf"))
    (record,) = pl.read_parquet("o.parquet").to_dicts()
    assert (
        record["price"] == Decimal("1.50")
        and record["at"].isoformat() == "2024-03-09T10:00:00+00:00"
    )
    assert (
        pl.read_ipc("o.arrow").to_dicts()
        == [record]
        == [cbor2.loads((folder.path / "o.cbor").read_bytes())]
    )
    header, cells = load_workbook("o.xlsx").active.values
    assert (header, cells[:2]) == (("id", "price", "at"), (1, 1.5))


@pytest.mark.parametrize("records", [0, 30])
def test_parquet_keeps_declared_types(run, records):
    types = "byte", "float", "decimal(20,4)", "map<int,date>", "array<struct<a: short>>"
    run(step("o.parquet", "parquet", records, [field(f"f{at}", it) for at, it in enumerate(types)]))
    assert list(pl.from_arrow(pq.read_table("o.parquet")).schema.values()) == [
        *(pl.Int8, pl.Float32, pl.Decimal(20, 4)),
        *(pl.Map(pl.Int32, pl.Date), pl.List(pl.Struct({"a": pl.Int16}))),
    ]


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(it) for key, it in value.items() if it is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


TEXTS = st.lists(st.sampled_from([":null", '"', ",", ":", "\\", "a", "{"]), max_size=3).map("".join)
VALUES = st.recursive(
    st.none() | TEXTS, lambda it: st.lists(it) | st.dictionaries(TEXTS, it), max_leaves=8
)


@settings(max_examples=150)
@given(st.dictionaries(TEXTS, VALUES))
def test_only_null_members_are_left_out_of_json(record):
    text = pl.Series([json.dumps(record, separators=(",", ":"))])
    assert json.loads(_without_nulls(text).item()) == without_nulls(record)


def test_json_is_the_same_by_either_writer(run, folder):
    types = (
        "string",
        "float",
        "double",
        "date",
        "timestamp",
        "long",
        "map<string,int>",
        "array<date>",
    )
    inner = [
        field(f"f{at}", it, enableNull=True, enableEdgeCase=True) for at, it in enumerate(types)
    ]
    fields = [*inner, {"name": "s", "fields": inner, "options": {"enableNull": True}}]
    run(step("o.json", "json", 200, fields))
    run(step("o.jsonl", "jsonl", 200, fields))
    assert (
        folder.records("o.json")
        == without_nulls(folder.records("o.jsonl"))
        != folder.records("o.jsonl")
    )


def test_an_only_array_can_be_written_bare(run, folder):
    run(
        step(
            "o.json", "json", 2, [field("a", "array<int>", static=[1, 2], unwrapTopLevelArray=True)]
        )
    )
    assert folder.read("o.json") == "[1,2]\n[1,2]\n"


def test_save_modes_touch_only_what_rowlift_wrote(run, folder):
    def save(mode, **options):
        return run(step("out", options={"saveMode": mode, "header": True, **options}))

    save("Append", partitions=2)
    assert [folder.read(f"out/{it}") for it in files(folder)] == ["id\n1\n2\n", "id\n3\n4\n5\n"]
    others = ["notes.txt", "other/part-00000-rowlift.csv", "part-00007.csv"]
    for name in others:
        folder.write(f"out/{name}", "mine")
    save("append")
    assert len(files(folder)) == 6 and save("ignore").steps[0].skipped and len(files(folder)) == 6
    with pytest.raises(RunError, match="already has data"):
        save("errorIfExists")
    assert "are not overwritten" in save("overwrite").warnings[0]
    assert files(folder) == sorted([*others, "part-00000-rowlift.csv"])


@pytest.mark.parametrize("type", ["csv", "json", "parquet"])
def test_partition_values_stay_inside_the_folder(run, folder, small_blocks, type):
    values = ["../../x", "/etc", "..", "a=b", "%2F", "é \n\0", ""]
    fields = [field("k", oneOf=values), ID]
    run(step("out", type, 300, fields, options={"partitionBy": "k", "header": True}))
    run(step("whole.jsonl", "jsonl", 300, fields))
    read = {"csv": pl.read_csv, "json": pl.read_ndjson, "parquet": pl.read_parquet}[type]
    found = [
        {"k": unquote(name.split("/")[0][2:]).replace("__HIVE_DEFAULT_PARTITION__", ""), **record}
        for name in files(folder)
        for record in read((folder.path / "out" / name).read_bytes()).to_dicts()
    ]
    assert sorted(found, key=lambda it: it["id"]) == folder.records("whole.jsonl")
    assert folder.names() == ["out", "t.yaml", "whole.jsonl"] and len(files(folder)) == len(values)
    run(step("out", type, 0, fields, options={"partitionBy": "k", "saveMode": "overwrite"}))
    assert os.listdir("out") == []


def test_a_failure_leaves_the_old_parts(run, folder):
    run(step("out"))
    too_long = [field("k", minLen=300), ID]
    with pytest.raises(RunError, match="too long"):
        run(step("out", fields=too_long, options={"partitionBy": "k", "saveMode": "overwrite"}))
    assert os.listdir("out") == ["part-00000-rowlift.csv"] and folder.names() == ["out", "t.yaml"]


@pytest.mark.parametrize("path", ["out", "out/a.csv"])
def test_a_kill_leaves_the_old_output(run, folder, path):
    run(step(path, options={"saveMode": "overwrite"}))
    before = {name: folder.read(f"out/{name}") for name in os.listdir("out")}
    process = folder.start(
        "generate t.yaml -q --seed 1 --set steps.s.count.records=2000000000",
        env=os.environ | {"TMPDIR": str(folder.path)},
    )

    def has_written():
        if any(folder.path.glob(".rowlift-*/open/*")):
            return True
        with suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as descriptors:
            return any("/out/" in os.readlink(it) and it.stat().st_size for it in descriptors)

    while not has_written():
        assert process.poll() is None
        time.sleep(0.01)
    process.kill()
    process.wait()
    assert {name: folder.read(f"out/{name}") for name in os.listdir("out")} == before


def test_a_seed_fixes_the_output_whatever_runs_it(folder):
    fields = [
        field("k", regex="[a-z]{2}|[0-9]{9}", isUnique=True),
        field("t", maxLen=20_000, omit=True),
        field("r", "double", sql="RAND()"),
    ]
    child = step("c.json", "json", fields=[field("k"), field("at", "timestamp")], name="c")
    key = {"source": {"step": "s", "fields": ["k"]}, "generate": [{"step": "c", "fields": ["k"]}]}
    folder.write(
        "t.yaml",
        json.dumps({"steps": [step("p.csv", "csv", 2500, fields), child], "foreignKeys": [key]}),
    )
    again = re.search("use (--seed .*)", folder.command("generate t.yaml -q --workers 1").stderr)[1]
    first = folder.read("p.csv"), folder.read("c.json")
    assert folder.command(f"generate t.yaml --workers 3 {again}").returncode == 0
    assert (folder.read("p.csv"), folder.read("c.json")) == first
    assert {it["k"] for it in folder.records("c.json")} < {
        it.split(",")[0] for it in first[0].split()
    }


def test_a_pipeline_filters_changes_and_rejects(folder):
    folder.write(
        "steps.yaml",
        """
        steps:
          - filter: {code: "def filter(row): return row['id'] != 1"}
          - fields:
              part: {new: true, code: "def transform(value, row): return 12 // (row['id'] - 3)"}
    """,
    )
    folder.write(
        "t.yaml",
        json.dumps(
            {
                "steps": [
                    step("out", "json", 4, pipeline="steps.yaml", options={"partitionBy": "part"})
                ]
            }
        ),
    )
    assert folder.command("generate t.yaml").returncode == 3
    assert {it: folder.records(f"out/{it}") for it in files(folder)} == {
        "part=-12/part-00000-rowlift.json": [{"id": 2}],
        "part=12/part-00000-rowlift.json": [{"id": 4}],
    }
    (reject,) = folder.records("out.rejects.jsonl")
    assert (reject["line"], reject["record"]) == (3, {"id": 3})
    assert (
        folder.command("generate t.yaml --max-rejects 0").returncode == 1
        and len(files(folder)) == 2
    )


def test_a_step_s_transformation_replaces_its_task_s(run, folder):
    folder.write("tags.py", TAG.format("'#' + line"))
    block = {"className": "tags.Tag", "mode": "per-record"}
    off = step("b.csv", records=1, name="b", transformation={"enabled": False})
    for _ in "first", "again, with a file where the folder was":
        run(step("a", records=2, options={"partitions": 2}), off, transformation=block)
        assert (folder.read("a").split(), folder.read("b.csv")) == (["#1", "#2"], "1\n")
    folder.write("c/mine.csv", "mine")
    with pytest.raises(RunError, match="rowlift did not write this"):
        run(step("c"), transformation=block)


def test_a_failing_transformation_stops_the_run_unless_told_not_to(run, folder):
    folder.write("tags.py", TAG.format("1 / 0"))
    steps = (
        step("a.csv", records=1, transformation={"className": "tags.Tag"}),
        step("b.csv", name="b"),
    )
    with pytest.raises(RunError, match="ZeroDivisionError"):
        run(*steps)
    assert folder.read("a.csv") == "1\n" and "b.csv" not in folder.names()
    report = run(*steps, config={"flags": {"enableFailOnError": False}})
    assert "ZeroDivisionError" in report.steps[0].error and report.steps[1].written == 5


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([step("a.csv"), step("x/../a.csv", name="b")], "both write"),
        ([step("a"), step("a", name="b", options={"saveMode": "overwrite"})], "both write"),
        (
            [
                step(it, name=it, transformation={"className": "tags.Tag", "outputPath": "o.txt"})
                for it in "ab"
            ],
            "both write",
        ),
        ([step("a.csv"), step("b", "hudi", name="b")], 'the format "hudi" is not supported'),
        ([step("a.csv", options={"partitionBy": "id"})], "the path names one file"),
        ([step("a", options={"partitionBy": "di"})], 'no field "di"'),
        ([step("a", options={"saveMode": "merge"})], '"saveMode" cannot be'),
        (
            [step("a", options={"metadataSourceType": "openApi"})],
            "it names no file",
        ),
        ([step("a.csv"), step("tags.py", name="b")], "is a file, where a folder"),
        (
            [step("a.csv"), step("b.csv", name="b", transformation={"className": "no.Such"})],
            "no class",
        ),
    ],
)
def test_a_wrong_step_stops_the_run_before_any_writes(run, folder, steps, cause):
    folder.write("tags.py", TAG.format("line"))
    with pytest.raises(PipelineError, match=cause):
        run(*steps)
    assert folder.names() == ["t.yaml", "tags.py"]


def test_no_name_is_read_as_a_pattern(run, folder):
    names = "*", "^a.*$", "a.b", ""
    members = [field(name, "float", static="0.1") for name in names]
    run(step("o.json", "json", 1, [*members, {"name": "s", "fields": members}]))
    record = dict.fromkeys(names, 0.1)
    assert folder.records("o.json") == [record | {"s": record}]
