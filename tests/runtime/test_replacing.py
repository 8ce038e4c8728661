"""A bad delivery never replaces good data, and a run says truly what it did."""

import gzip
import json
import signal
import sqlite3
import textwrap
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rowlift.model.errors import RunError
from rowlift.runtime.verdicts import Tolerance
from tests.support import SMALL_CHUNKS, field_step, row_step

OLD = '{"n":7}\n'
TYPED = {"schema": {"fields": {"n": {"type": "int"}}}}
NOT_ZERO = row_step("filter", "return row['n'] != 0")
TABLE = {"type": "sqlite", "parameters": {"path": "d.db", "table": "t", "mode": "replace"}}


def run(folder, source, *overrides, output="out.jsonl"):
    return folder.run(source, output, *overrides, tolerance=Tolerance())


def load(folder, content, options=""):
    """Replace the table, and give the command's outcome with the rows that are there now."""
    folder.write("p.yaml", json.dumps({"steps": [TYPED, NOT_ZERO], "output": TABLE}))
    folder.write("in.csv", content)
    done = folder.command(f"run p.yaml -i in.csv {options}")
    with closing(sqlite3.connect(folder.path / "d.db")) as database:
        return done, [n for (n,) in database.execute("SELECT n FROM t")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *((f"in.{it}", b"") for it in ("csv", "tsv", "jsonl", "cbor", "messages")),
        ("in.csv", b"\xef\xbb\xbf"),
        ("in.csv", b"\r\n\r\n"),
        ("in.jsonl", b" \n"),
        ("in.csv.gz", gzip.compress(b"", mtime=0)),
    ],
)
def test_an_input_with_nothing_in_it_leaves_the_old_output(folder, name, content):
    folder.pipeline()
    folder.write(name, content)
    folder.write("out.jsonl", OLD)
    with pytest.raises(RunError, match=r"(?s)the input is empty.*input\.allow_empty"):
        run(folder, name)
    assert folder.read("out.jsonl") == OLD
    run(folder, name, "input.allow_empty=true")
    assert folder.read("out.jsonl") == ""
    assert run(folder, name).blank_inputs, "with no data to lose, the run succeeds and tells"


def test_one_empty_file_among_several_and_an_empty_pipe_are_bad_deliveries(folder):
    folder.pipeline()
    for name, content in {"a": "n\n1\n", "b": "", "c": "n\n2\n"}.items():
        folder.write(f"in/{name}.csv", content)
    folder.write("out.jsonl", OLD)
    done = folder.command("run p.yaml -i in -o out.jsonl")
    assert done.returncode == 1 and "b.csv: the input is empty" in done.stderr
    assert folder.command("run p.yaml -i - --from csv -o out.jsonl", input="").returncode == 1
    assert folder.read("out.jsonl") == OLD


@pytest.mark.parametrize(("name", "content"), [("in.csv", "n\n"), ("in.json", "[]")])
def test_a_header_with_no_rows_is_a_true_empty_input(folder, name, content):
    folder.pipeline()
    folder.write(name, content)
    folder.write("out.jsonl", OLD)
    run(folder, name)
    assert folder.read("out.jsonl") == ""


@pytest.mark.parametrize("content", ["Access denied", "<html>\n<p>Sign in</p>\n</html>\n", "a,b\n"])
def test_a_file_with_none_of_the_schemas_fields_leaves_the_old_table(folder, content):
    assert load(folder, "n\n7\n")[1] == [7]
    folder.write("p.yaml", json.dumps({"steps": [TYPED], "output": TABLE}))
    folder.write("in.csv", content)
    done = folder.command("run p.yaml -i in.csv")
    assert done.returncode == 1 and "in.csv: the input has none of the schema's" in done.stderr
    with closing(sqlite3.connect(folder.path / "d.db")) as database:
        assert database.execute("SELECT * FROM t").fetchall() == [(7,)]


def test_an_apis_error_in_place_of_its_records_leaves_the_old_output(folder):
    folder.pipeline(TYPED)
    folder.write("out.jsonl", OLD)
    folder.write("in.json", '{"error": "rate limit"}')
    with pytest.raises(RunError, match="the input has none of the schema's fields"):
        run(folder, "in.json")
    assert folder.read("out.jsonl") == OLD
    for records in [{"n": 1}], [{"other": 1}, {"n": 1}]:
        folder.write("in.json", json.dumps(records))
        run(folder, "in.json")
        assert folder.records("out.jsonl") == records


def test_one_field_of_the_schema_in_the_header_is_enough(folder):
    folder.pipeline({"schema": {"fields": {"n": "int", "other": "int"}}})
    folder.write("in.csv", "N\n1\n")
    folder.write("out.jsonl", OLD)
    run(folder, "in.csv")
    assert folder.records("out.jsonl") == [{"n": 1}]


def test_a_transformation_keeps_its_earlier_result_too(folder):
    folder.write("upper.py", "class Upper:\n    def transformRecord(self, r, o): return r.upper()")
    folder.write("in.txt", "")
    folder.write("out.txt", OLD)
    done = folder.command(
        "transform in.txt --class upper.Upper --mode per-record --method transformRecord -o out.txt"
    )
    assert done.returncode == 1 and "the input is empty" in done.stderr
    assert folder.read("out.txt") == OLD


def test_writing_nothing_while_rejecting_some_leaves_the_old_file(folder):
    folder.pipeline(TYPED, NOT_ZERO)
    folder.write("in.csv", "n\n0\nx\ny\n")
    assert run(folder, "in.csv").rejected == 2
    folder.write("out.jsonl", OLD)
    with pytest.raises(RunError, match="no record was written"):
        run(folder, "in.csv")
    assert folder.read("out.jsonl") == OLD and len(folder.records("rejects.jsonl")) == 2


def test_a_table_is_replaced_only_by_a_delivery_that_is_mostly_good(folder):
    done, rows = load(folder, "n\n1\nx\ny\n")
    assert (done.returncode, rows) == (3, [1]), "there was nothing to lose"
    for bad, cause in [
        ("", "the input is empty"),
        ("n\n0\nx\ny\n", "no record was written"),
        ("n\n2\nx\ny\n", "2 of 3 records were rejected"),
        ("n\n0\n0\n0\n2\nx\ny\n", "2 of 3 records were rejected"),
    ]:
        done, rows = load(folder, bad)
        assert (done.returncode, rows) == (1, [1]) and cause in done.stderr
    done, rows = load(folder, "n\n2\nx\n")
    assert (done.returncode, rows) == (3, [2])
    done, rows = load(folder, "n\n3\nx\ny\n", "--max-rejects 70%")
    assert (done.returncode, rows) == (0, [3])
    done, rows = load(folder, "n\n")
    assert (done.returncode, rows) == (0, [])


def test_a_generated_folder_is_not_replaced_when_most_is_rejected(folder):
    plan = """
        name: plan
        steps:
          - name: rows
            type: json
            count: {records: 10}
            options: {path: made, saveMode: overwrite}
            fields:
              - {name: n, type: integer, options: {incremental: 1}}
            pipeline:
              - schema: {fields: {n: {type: int, max: %d}}}
    """
    folder.write("plan.yaml", plan % 10)
    assert folder.command("generate plan.yaml").returncode == 0
    (part,) = (folder.path / "made").iterdir()
    before = part.read_bytes()
    folder.write("plan.yaml", plan % 2)
    done = folder.command("generate plan.yaml")
    assert done.returncode == 1 and "8 of 10 records were rejected" in done.stderr
    assert part.read_bytes() == before


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "jsonl", "parquet", "arrow"])
def test_an_input_that_is_overwritten_during_the_run_fails_it(folder, suffix):
    for name, letter in ("in", "a"), ("new", "b"):
        table, path = pa.table({"n": [letter * 50] * 400}), folder.path / f"{name}.{suffix}"
        if suffix == "parquet":
            pq.write_table(table, path, row_group_size=10)
        elif suffix == "arrow":
            with pa.ipc.new_file(path, table.schema) as writer:
                writer.write_table(table, 10)
        elif suffix == "jsonl":
            folder.write(path.name, table.to_pylist())
        else:
            text = ("n\n" + (letter * 50 + "\n") * 400).encode()
            path.write_bytes(gzip.compress(text) if suffix == "csv.gz" else text)
    copy = f"__import__('shutil').copyfile('new.{suffix}', 'in.{suffix}')\nreturn value"
    folder.pipeline(field_step("n", copy))
    folder.write("out.jsonl", OLD)
    done = folder.command(f"run p.yaml -i in.{suffix} -o out.jsonl --set {SMALL_CHUNKS}")
    assert done.returncode == 1 and "changed during the run" in done.stderr
    assert folder.read("out.jsonl") == OLD


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_just_after_the_rename_does_not_make_the_run_a_failure(
    folder, monkeypatch, number
):
    hook = f"""
        import os
        rename = os.replace
        def replace(old, new):
            rename(old, new)
            if new.endswith("out.jsonl"):
                os.kill(os.getpid(), {int(number)})
        os.replace = replace
    """
    folder.write("hook/sitecustomize.py", textwrap.dedent(hook))
    monkeypatch.setenv("PYTHONPATH", str(folder.path / "hook"))
    folder.pipeline()
    folder.write("in.csv", "n\n1\n")
    done = folder.command("run p.yaml -i in.csv -o out.jsonl --report report.json")
    assert (done.returncode, folder.read("out.jsonl")) == (0, '{"n":"1"}\n')
    assert "done in" in done.stderr and json.loads(folder.read("report.json"))["error"] is None


def test_the_summary_and_the_report_of_a_failed_run_agree(folder):
    folder.pipeline(TYPED)
    folder.write("in.csv", "n\n1\n2\nx\n")
    done = folder.command("run p.yaml -i in.csv -o out.csv --max-rejects 0 --report report.json")
    report = json.loads(folder.read("report.json"))
    assert "written  0" in done.stderr and "unsaved  2" in done.stderr
    assert (report["written"], report["unsaved"]) == (0, {"output": 2})
    assert report["destinations"]["output"]["written"] == 0
