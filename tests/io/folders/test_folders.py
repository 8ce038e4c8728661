"""Folders of parts, as a pipeline writes them and as rowlift and other tools read them."""

import json
import os
import resource
from decimal import Decimal
from functools import partial
from pathlib import Path
from unittest.mock import patch
from uuid import uuid4

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rowlift
from rowlift.config import load_pipeline
from rowlift.io.folders import names, remote
from rowlift.io.formats.registry import FORMATS, formats_for
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.flow import Commit, Shape
from rowlift.model.specs import Endpoint, Limits, WriteOptions
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.job import Job
from rowlift.runtime.options import Options
from rowlift.runtime.verdicts import Tolerance
from rowlift.runtime.workers.threads import thread_pool
from tests.services.cloud_clients import Bucket

ODD = ["a", "", None, "../../x", "/etc", "..", "a=b", "%2F", "é \n", "NULL", "10:00", "a+b#?*"]
SMALL = "limits.chunk_bytes=300"
BOTH_WAYS = [it for it in formats_for(WriteOptions) if FORMATS[it].read and it != "fixed"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(pipeline, *overrides, **options):
    Path("p.yaml").write_text(json.dumps(pipeline))
    options = Options(tolerance=Tolerance(everything=True), **options)
    return Job(load_pipeline("p.yaml", overrides), StandardCatalog(), options).run(thread_pool())


def write(records, *overrides, name="p", path="out/", **output):
    source = "in.jsonl"
    if isinstance(records, pa.Table):
        pq.write_table(records, source := "in.parquet")
    elif isinstance(records, str):
        Path(source := "in.csv").write_text(records)
    else:
        Path(source).write_text("".join(json.dumps(it) + "\n" for it in records))
    return run({"name": name, "input": source, "output": {"path": path, **output}}, *overrides)


def read(path="out/"):
    run({"input": path, "output": "back.jsonl"})
    rows = map(json.loads, Path("back.jsonl").read_bytes().splitlines())
    return sorted(rows, key=lambda it: int(it["id"]))


def files(root="out"):
    return sorted(str(it.relative_to(root)) for it in Path(root).rglob("*") if it.is_file())


def contents():
    return {name: Path("out", name).read_bytes() for name in files()}


def numbered(*days, start=0):
    return [{"id": at, "day": day} for at, day in enumerate(days, start)]


@pytest.fixture(params=["disk", "s3"])
def place(request, monkeypatch):
    """The address of a folder, and a function that lists it."""
    if request.param == "disk":
        return "out/", files
    bucket = Bucket("s3", request.getfixturevalue("s3"), f"b{uuid4().hex}")
    for name, value in bucket.environment().items():
        monkeypatch.setenv(name, value)
    return f"{bucket.url}/a/out/", lambda: [it.removeprefix("a/out/") for it in bucket.names()]


@pytest.mark.parametrize("format", BOTH_WAYS)
def test_every_format_is_read_back_as_it_was_written(format):
    values = [*ODD, names.NULL_PARTITION]
    rows = [
        {"id": str(at), "v": "x\ny" if at == 5 else "z", "k": values[at % 13]} for at in range(39)
    ]
    write(rows, SMALL, format=format, partition_by=["k"])
    assert read() == rows
    assert len(files()) == len(values) and all(it.count("/") == 1 for it in files())
    assert sorted(os.listdir()) == ["back.jsonl", "in.jsonl", "out", "p.yaml"]


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_other_tools_read_the_same_table(format):
    rows = [{"id": at, "k": ODD[at % 12], "two words": "ab"[at % 5 == 0]} for at in range(60)]
    rows[-1]["late"] = 1.5
    write(rows, SMALL, format=format, partition_by=["k", "two words"])
    write(
        more := [{"id": 60, "late": 2.0, "k": "a", "two words": "a"}],
        format=format,
        mode="append",
        partition_by=["k", "two words"],
    )
    tables = [
        duckdb.sql(f"from read_{format}('out/**/*.{format}', union_by_name={format == 'csv'})").pl()
    ]
    if format == "parquet":
        tables += [
            pl.read_parquet("out/"),
            pl.from_arrow(ds.dataset("out", partitioning="hive").to_table()),
        ]
    for table in tables:
        assert table.sort("id").to_dicts() == [{"late": None} | it for it in rows + more]


values = st.none() | st.integers(0, 3) | st.sampled_from([1.5, "a", "", [1], {"x": 1}, {"y": "b"}])
records = st.lists(st.dictionaries(st.sampled_from("abk"), values), min_size=1, max_size=12)


@settings(max_examples=15)
@given(records, st.sampled_from(["parquet", "csv", "jsonl"]))
def test_parts_hold_what_one_file_would_whatever_the_chunks(rows, format):
    rows = [{"id": at, "k": None} | it for at, it in enumerate(rows)]
    found = []
    for size in 1, 10**6:
        write(
            rows,
            f"limits.chunk_bytes={size}",
            path=f"{(out := uuid4().hex)}/",
            format=format,
            partition_by="k",
        )
        found.append({name: Path(out, name).read_bytes() for name in files(out)})
    assert found[0] == found[1]
    write(
        [{key: it for key, it in row.items() if key != "k"} for row in rows], path=f"one.{format}"
    )
    parts = [{key: it for key, it in row.items() if key != "k"} for row in read(f"{out}/")]
    assert parts == read(f"one.{format}")


def test_typed_columns_keep_their_types_in_every_part():
    table = pa.table(
        {
            "id": pa.array(range(6), pa.int16()),
            "price": pa.array([Decimal("1.50"), None] * 3, pa.decimal128(9, 2)),
            "kind": pa.array(list("aabbcc")).dictionary_encode(),
            "at": pa.array(range(6), pa.timestamp("ns", "Europe/Oslo")),
            "tags": [["a"], []] * 3,
            "day": pa.array([0, 1] * 3, pa.date32()),
        }
    )
    for _ in range(2):
        write(table, SMALL, partition_by="day", mode="append")
    stored = pq.read_table("in.parquet").drop_columns("day")
    assert [os.path.dirname(it) for it in files()] == ["day=1970-01-01"] * 2 + [
        "day=1970-01-02"
    ] * 2
    for at, name in enumerate(files()):
        part = pq.ParquetFile(f"out/{name}").read()
        assert part.schema == stored.schema and part.to_pylist() == stored.to_pylist()[at // 2 :: 2]


def test_many_partitions_need_few_open_files_and_get_one_part_each(folder):
    folder.write("in.csv", "id,k\n" + "".join(f"{at},{at % 1000}\n" for at in range(20_000)))
    folder.write("p.yaml", "output: {path: out/, format: csv, partition_by: k}")
    line = "run p.yaml -i in.csv --workers 2 --set limits.chunk_bytes=16000"
    few = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (64, 64))
    assert folder.command(line, preexec_fn=few).returncode == 0
    assert len(files()) == 1000
    assert next(Path("out/k=7").iterdir()).read_text().split() == [
        "id",
        *map(str, range(7, 20_000, 1000)),
    ]


@pytest.mark.parametrize("format", ["parquet", "csv", "json", "cbor"])
def test_no_part_is_over_the_cap(format):
    rows = [{"id": str(at), "v": os.urandom(200 if at < 40 else 4).hex()} for at in range(400)]
    write(rows, "limits.chunk_bytes=5000", format=format, file_bytes="4kB")
    sizes = list(map(len, contents().values()))
    assert max(sizes) <= 4000 and sum(sizes) / len(sizes) > 1000
    run({"input": "out/", "output": "back.jsonl"})
    assert list(map(json.loads, Path("back.jsonl").read_text().split())) == rows


def test_the_modes_delete_only_the_pipeline_s_own_parts(place):
    path, listed = place
    by_day = {"path": path, "partition_by": "day"}
    write(numbered("a/", "b"), **by_day)
    write(theirs := numbered("a/", start=9), name="other", **by_day)
    write(numbered("b", "c", start=2), mode="append", **by_day)
    assert read(path) == numbered("a/", "b", "b", "c") + theirs
    write(numbered("b", "d", start=4), mode="replace_partitions", **by_day)
    assert [it["id"] for it in read(path)] == [0, 3, 4, 5, 9]
    write(numbered("e"), **by_day)
    assert read(path) == numbered("e") + theirs
    assert [it.split("/")[0] for it in listed()] == ["day=a%2F", "day=e"]


def test_a_local_folder_is_replaced_in_one_step_with_its_other_files():
    write(numbered("a", "b"), partition_by="day")
    Path("out/day=a/.notes").write_text("mine")
    Path("out/_SUCCESS").touch()
    os.chmod("out", 0o750)
    old = contents()
    with (
        patch("rowlift.io.folders.local.exchange", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        write(numbered("c"), partition_by="day")
    assert contents() == old
    with patch("rowlift.io.folders.local.LocalFolder.delete", side_effect=AssertionError):
        write(numbered("c"), partition_by="day")
    assert read() == numbered("c") and files()[:2] == ["_SUCCESS", "day=a/.notes"]
    assert os.stat("out").st_mode & 0o777 == 0o750
    Path("out/other").mkdir()
    write(numbered("d"), partition_by="day")
    assert read() == numbered("d") and os.path.isdir("out/other")


@pytest.mark.parametrize("place", ["s3"], indirect=True)
@pytest.mark.parametrize("mode", ["replace", "replace_partitions"])
def test_the_next_run_finishes_a_swap_in_a_store(place, mode):
    by_day = {"path": place[0], "partition_by": "day"}
    write(numbered("a", "b"), **by_day)
    with (
        patch.object(remote.RemoteFolder, "delete", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        write(numbered("b", start=2), mode=mode, **by_day)
    write(numbered("c", start=3), mode="append", **by_day)
    assert [it["id"] for it in read(place[0])] == ([2, 3] if mode == "replace" else [0, 2, 3])


@pytest.mark.parametrize(
    ("first", "second", "more", "cause"),
    [
        ([{"id": 1}], [{"id": "x"}], {}, '"id" is string, but .* int64\n.*Delta'),
        ([{"id": 1}], [{"id": 2, "b": 1}], {}, 'no column "b"\n.*Delta'),
        ("id,b\n1,2\n", "id\n2\n", {}, 'have the column "b"'),
        ([{"id": 1}], [{"id": 2}], {"format": "csv"}, "in the format parquet"),
        ([{"id": 1, "b": 1}], [{"id": 2, "b": 1}], {"partition_by": "b"}, "parts by no field"),
    ],
)
def test_an_append_of_another_schema_is_refused(first, second, more, cause):
    write(first)
    old = contents()
    with pytest.raises(RunError, match=cause):
        write(second, mode="append", **more)
    assert contents() == old
    write(second, **more)
    assert contents().keys().isdisjoint(old)


@pytest.mark.parametrize("place", ["s3"], indirect=True)
@pytest.mark.parametrize("columns", [1, 300])
def test_a_store_s_schema_is_found_without_downloading_a_part(place, monkeypatch, columns):
    path, _ = place
    write([{"id": 1} | {f"c{at}": 1.5 for at in range(columns)}], path=path)
    with monkeypatch.context() as patch:
        patch.delattr("rowlift.io.files.objects.ObjectReader")
        write([{"id": 2, "c0": 2}], path=path, mode="append")
        with pytest.raises(RunError, match="in the folder's parts it is double"):
            write([{"id": 3, "c0": "x"}], path=path, mode="append")
    assert [it["c0"] for it in read(path)] == [1.5, 2.0]


def test_an_append_takes_the_folder_s_types_and_order():
    write([{"id": 1, "x": 1.5, "s": None, "o": {"n": 1, "tags": []}}])
    write([{"x": 2, "id": 2}, {"id": 3, "s": "a", "o": {"tags": ["b"]}}], mode="append")
    assert len({pq.read_schema(f"out/{it}") for it in files()}) == 1
    options = {"path": "csv/", "format": "csv", "delimiter": ";", "compression": "gzip"}
    write("a,b\n1,2\n", **options)
    write("b,a\n4,3\n", mode="append", **options)
    assert pl.read_csv("csv/*.csv.gz", separator=";").rows() == [(1, 2), (3, 4)]
    with pytest.raises(RunError, match='no column "c"'):
        write("a,b,c\n1,2,3\n", mode="append", **options)


def test_a_record_that_can_have_no_folder_is_a_reject_and_a_replay_appends(folder):
    report = write(numbered("a", "x" * 300, "b"), partition_by="day")
    assert report.rejects_file == "out.rejects.jsonl" and len(read()) == 2
    folder.write("mended.jsonl", folder.read("out.rejects.jsonl").replace("x" * 300, "c"))
    for _ in "once", "not twice":
        run(
            {"name": "p", "output": {"path": "out/", "partition_by": "day"}},
            inputs=["mended.jsonl"],
            input_format="rejects",
        )
        assert read() == numbered("a", "c", "b")


@pytest.mark.parametrize(
    ("records", "output", "cause"),
    [
        ("id,day\n1,a\n", {"partition_by": "dya"}, 'no field "dya".*\n.*"day"'),
        (numbered("a"), {"partition_by": "dya"}, 'no field "dya".*\n.*"day"'),
        ("id,_k\n1,a\n", {"partition_by": "_k"}, "other tools would misread"),
        ("id\n1\n", {"partition_by": "id"}, "no field is left"),
        ("id\n1\n", {"mode": "replace_partitions"}, "without partition_by"),
        ("id\n1\n", {"file_bytes": 0}, "above 0"),
        ("id\n1\n", {"path": "o.csv", "partition_by": "id"}, "end the path in /"),
        ("id\n1\n", {"path": "in.csv/"}, "this is a file"),
        ("id\n1\n", {"transformation": {"className": "a.B"}}, "needs one file"),
    ],
)
def test_mistakes_write_nothing(records, output, cause):
    with pytest.raises((PipelineError, RunError), match=cause):
        write(records, **output)
    assert len(os.listdir()) == 2


def test_no_records_leave_the_columns_and_a_bad_delivery_leaves_the_parts():
    write("id,a\n1,2\n")
    with pytest.raises(RunError, match="the folder out/ was left as it was"):
        write("")
    write("id,a\n")
    assert pl.read_parquet("out/").shape == (0, 2)


def test_a_renamed_pipeline_says_that_the_old_parts_stay(caplog):
    write(numbered("a"), name="old")
    write(numbered("a"), name="new")
    assert len(files()) == 2 and "still has parts" in caplog.text


def test_a_trial_may_send_a_folder_s_records_to_one_file(folder):
    folder.write("in.jsonl", numbered("a"))
    run({"input": "in.jsonl", "output": {"path": "out/", "partition_by": "day"}}, output="o.jsonl")
    assert folder.records("o.jsonl") == numbered("a")


def test_a_run_does_not_read_its_own_parts(folder):
    folder.write("data/a.csv", "id\n1\n")
    for _ in range(2):
        run({"input": "data/", "output": {"path": "data/out/", "format": "csv"}})
    assert read("data/out/") == [{"id": "1"}]


def test_the_command_line_and_python_write_folders(folder):
    folder.write("in.csv", "id,day\n1,a\n2,b\n")
    folder.pipeline({"schema": {"fields": {"id": "string", "day": "string"}}})
    assert (
        folder.command("run p.yaml -i in.csv -o out/ --set output.partition_by=day").returncode == 0
    )
    rowlift.Pipeline().output("py/", partition_by=["day"], file_bytes="1MiB").run("in.csv")
    assert read() == read("py/") == [{"id": "1", "day": "a"}, {"id": "2", "day": "b"}]
    assert files()[0].startswith("day=a/part-") and files()[0].endswith(".parquet")
    assert "end the path in /" in folder.command("run p.yaml -i in.csv -o out").stderr
    assert folder.command("preview p.yaml -i in.csv --set output.path=new/").returncode == 0
    assert not os.path.exists("new")


def epoch_sink(path, *, endless=False, **parameters):
    shape = Shape(epochs=True, endless=endless, writer="a" * 16, state=".rowlift")
    endpoint = Endpoint(parameters={"path": path, "partition_by": "day", **parameters})
    return StandardCatalog().open_sink(endpoint, shape, Limits())


def prepared(sink, number, rows):
    sink.begin(Commit(number, "0000000a"))
    refused = sink.write(sink.encoder.encode(rows, Shape()))
    sink.prepare()
    return [it.position for it in refused]


def test_a_prepared_commit_is_finished_or_discarded_by_a_later_run(place):
    path, listed = place
    sink = epoch_sink(path)
    prepared(sink, 1, numbered("a"))
    sink.commit()
    prepared(sink, 2, numbered("a", "b", start=1))
    sink.abort()
    assert len(listed()) == 1
    for _ in "finish", "again":
        epoch_sink(path).finish(Commit(2, "0000000a"))
    prepared(sink := epoch_sink(path), 3, numbered("c", start=3))
    sink.abort()
    prepared(sink := epoch_sink(path), 4, [])
    sink.commit()
    sink.abort()
    assert read(path) == numbered("a", "a", "b") and sink.last_commit() == Commit(2, "0000000a")
    assert not list(Path().glob(".rowlift-*")) and not list(Path().glob(".rowlift/*"))


@pytest.mark.parametrize(("format", "misfits"), [("parquet", [1, 3]), ("csv", [3]), ("jsonl", [])])
def test_an_endless_input_s_misfits_are_refused_and_the_rest_go_on(format, misfits):
    sink = epoch_sink("out/", endless=True, format=format)
    prepared(sink, 1, [{"id": 0, "day": "a", "v": 1}])
    sink.commit()
    rows = [{"v": 2}, {"v": "x"}, {}, {"new": 1}]
    assert (
        prepared(sink, 2, [{"id": at, "day": "a"} | it for at, it in enumerate(rows, 1)]) == misfits
    )
    sink.commit()
    sink.abort()
    assert len(read()) == 5 - len(misfits)
    with pytest.raises(PipelineError, match="cannot replace"):
        epoch_sink("out/", mode="replace")
