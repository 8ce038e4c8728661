"""Iterators as the input of a run, and `stream` for its output."""

import decimal
import itertools
import sqlite3
from datetime import date

import polars as pl
import pytest

import rowlift

PLAIN = rowlift.Pipeline()
SMALL = PLAIN.limits(chunk_bytes=4000)


@pytest.fixture(autouse=True)
def in_one_folder(tmp_path_factory, monkeypatch):
    """Warm workers are reused only while the working directory and the environment stay alike."""
    monkeypatch.chdir(tmp_path_factory.getbasetemp())
    monkeypatch.delenv("PYTEST_CURRENT_TEST", raising=False)


class Sale(rowlift.Schema):
    day: date


def test_an_iterator_gives_what_its_list_would(folder):
    def sales():
        row = {"tags": []}
        for number in range(300):
            row["tags"][:] = [number]
            row["day"] = "31/01/2024" if number > 250 else "x" if number == 7 else "03/04/2024"
            yield [] if number == 200 else row

    listed = [it and {"tags": [*it["tags"]], "day": it["day"]} for it in sales()]
    for name, data in ("a.jsonl", sales()), ("b.jsonl", listed):
        report = SMALL.schema(Sale).run(data, folder.path / name, workers=1)
        assert (report.read, report.written, report.rejected) == (300, 298, 2)
    assert folder.read("a.jsonl") == folder.read("b.jsonl")
    a, b = (folder.records(f"{it}.jsonl.rejects.jsonl") for it in "ab")
    assert [it | {"run": ""} for it in a] == [it | {"run": ""} for it in b]


@pytest.mark.parametrize(("size", "most_ahead"), [(1, 500), (2000, 5)])
def test_only_a_few_chunks_are_ahead_of_the_caller(size, most_ahead):
    numbers = itertools.count()
    with SMALL.stream(({"n": it, "text": f"{it:{size}}"} for it in numbers), workers=1) as stream:
        assert [it["n"] for it in itertools.islice(stream, 300)] == list(range(300))
    assert next(numbers) < 300 + most_ahead
    assert list(stream) == []


def test_an_iterator_runs_in_the_callers_thread_and_context():
    cursor = sqlite3.connect(":memory:").execute("values (1), (2)")
    with decimal.localcontext(prec=2):
        thirds = ({"third": decimal.Decimal(it) / 3} for (it,) in cursor)
        found = [
            str(it["third"]) for it in PLAIN.stream(PLAIN.stream(thirds, workers=1), workers=1)
        ]
    assert found == ["0.33", "0.67"]


def test_what_an_iterator_raises_reaches_the_caller_and_nothing_is_replaced(folder):
    out = folder.write("out.jsonl", "old")
    with pytest.raises(ZeroDivisionError):
        SMALL.run(({"n": 1 / it} for it in range(-500, 1)), out, workers=1)
    assert (folder.read(out), folder.names()) == ("old", ["out.jsonl"])


def test_an_iterator_of_paths_or_of_nothing(folder):
    folder.write("a.csv", "n\n1\n")
    assert list(PLAIN.stream(folder.path.glob("*.csv"), workers=1)) == [{"n": "1"}]
    assert list(PLAIN.stream(iter([]), workers=1)) == []


def test_a_stream_accounts_and_delivers_as_a_run_does(folder):
    pipeline = (
        PLAIN.field("n", lambda value, row: 6 // value)
        .destination(folder.path / "copy.jsonl")
        .sort("n")
        .output(folder.path / "unused.jsonl")
    )
    frame = pl.DataFrame({"n": [1, 0, 3]})
    stream = pipeline.stream(frame, rejects=folder.path / "bad.jsonl", max_rejects=1, workers=1)
    assert list(stream) == [{"n": 2}, {"n": 6}]
    assert (stream.report.read, stream.report.written, stream.report.rejected) == (3, 2, 1)
    assert folder.names() == ["bad.jsonl", "copy.jsonl"]
    with pytest.raises(rowlift.RunFailed):
        list(pipeline.stream(frame, rejects=folder.path / "bad.jsonl", max_rejects=0, workers=1))
    with pytest.raises(rowlift.PipelineError, match="no input"):
        pipeline.stream()


def test_an_incremental_stream_moves_on_only_past_what_was_taken(folder):
    folder.write("in/a.jsonl", [{"n": 1}, {"n": 2}])
    pipeline = PLAIN.input(folder.path / "in", incremental=True)
    options = {"state": folder.path / "state", "workers": 1}
    with pipeline.stream(**options) as stream:
        assert next(stream) == {"n": 1}
    assert list(pipeline.stream(**options)) == [{"n": 1}, {"n": 2}]
    folder.write("in/b.jsonl", [{"n": 3}])
    assert list(pipeline.stream(**options)) == [{"n": 3}]
    other = PLAIN.input(folder.path / "in/b.*", incremental=True)
    assert list(other.stream(**options)) == [{"n": 3}]
