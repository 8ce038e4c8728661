"""Keys that are really data must not become countless columns."""

import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowlift
from rowlift.io.formats.arrow import from_python
from rowlift.model.errors import RunError
from tests.support import SMALL_CHUNKS

REFUSED = r"(?s)over [\d,]+ different keys.*limits\.columns"
outputs = pytest.mark.parametrize("output", ["csv", "parquet", "arrow", "xlsx", "sqlite"])


def run(folder, source, output, *settings):
    target = {"path": f"out.{output}"}
    if output == "sqlite":
        target = {"type": "sqlite", "parameters": {"path": "out.sqlite", "table": "t"}}
    folder.write("p.yaml", json.dumps({"steps": [], "output": target}))
    return folder.command(f"run p.yaml -i {source} " + " ".join(f"--set {it}" for it in settings))


@outputs
def test_ten_thousand_keys_are_refused(folder, output):
    folder.write("in.jsonl", [{f"k{at}": at} for at in range(10_000)])
    done = run(folder, "in.jsonl", output)
    assert done.returncode == 1
    assert "over 2,000 different keys" in done.stderr
    assert "limits.columns" in done.stderr
    assert f"out.{output}" not in folder.names()


@outputs
def test_keys_add_up_over_chunks(folder, output):
    folder.write("in.jsonl", [{f"k{at}": "x" * 70} for at in range(6)])
    assert (
        "over 5 different"
        in run(folder, "in.jsonl", output, SMALL_CHUNKS, "limits.columns=5").stderr
    )
    assert run(folder, "in.jsonl", output, SMALL_CHUNKS, "limits.columns=6").returncode == 0


@pytest.mark.parametrize("output", ["out.csv", "out.parquet", "out.xlsx"])
def test_the_names_of_a_header_or_a_schema_are_not_counted(folder, output):
    folder.write("in/1.csv", "a,b,c\n1,2,3\n")
    folder.write("in/2.csv", "d,e,f\n1,2,3\n")
    folder.pipeline()
    assert folder.run("in", output, "limits.columns=1").written == 2
    folder.write("in.jsonl", [{"a": 1, "b": {"x": 1, "y": 2}, "c": 3}])
    inner = {"fields": {"x": {"type": "int"}, "y": {"type": "int"}}}
    folder.pipeline({"schema": {"fields": {"a": {"type": "int"}, "b": inner}}})
    assert folder.run("in.jsonl", output, "limits.columns=1").written == 1


def test_json_makes_no_columns(folder):
    folder.write("in.jsonl", [{"a": 1, "b": 2}])
    folder.pipeline()
    assert folder.run("in.jsonl", "out.jsonl", "limits.columns=1").written == 1


@pytest.mark.parametrize("chunks", [(), (SMALL_CHUNKS,)])
def test_struct_fields_count_and_are_never_built(folder, monkeypatch, chunks):
    folder.write("in.jsonl", [{"m": {f"a{at % 4}": {f"b{at}": "x" * 50}}} for at in range(20)])
    folder.pipeline()
    assert folder.run("in.jsonl", "out.parquet", "limits.columns=25", *chunks).written == 20
    fields, child = set(), from_python._child
    monkeypatch.setattr(from_python, "_child", lambda *it: fields.add(it[0].name) or child(*it))
    with pytest.raises(RunError, match=REFUSED):
        folder.run("in.jsonl", "out.parquet", "limits.columns=23", *chunks)
    assert chunks or not fields


def test_keys_that_end_up_as_json_text_do_not_count_however_they_are_cut(folder):
    wide = {"m": dict.fromkeys("abcdef", 1), "n": {"x": 1}}
    folder.write("in.jsonl", [wide, {"m": "none" * 20, "n": {"x": 2}}])
    folder.pipeline()
    for chunks in (), (SMALL_CHUNKS,):
        folder.run("in.jsonl", "out.parquet", "limits.columns=3", *chunks)
        table = pq.read_table(folder.path / "out.parquet")
        assert (table["m"].type, table["n"].to_pylist()) == (pa.string(), [{"x": 1}, {"x": 2}])


@pytest.mark.parametrize("make", [pl.DataFrame, pd.DataFrame, pa.table])
def test_a_frame_is_refused_too(make):
    def spread(row):
        return {f"k{row['n']}": 1}

    def nest(row):
        return {"m": {f"a{row['n'] % 3}": {f"b{row['n']}": 1}}}

    for function in spread, nest:
        with pytest.raises(RunError, match=REFUSED):
            rowlift.Pipeline().transformer(function).apply(make({"n": list(range(2001))}))


def test_postgres_is_refused_too(folder, postgres):
    folder.write("in.jsonl", [{f"k{at}": at} for at in range(10_000)])
    output = {"type": "postgres", "parameters": {"url": postgres.url, "table": "countless"}}
    folder.write("p.yaml", json.dumps({"steps": [], "output": output}))
    assert "over 2,000 different keys" in folder.command("run p.yaml -i in.jsonl").stderr
