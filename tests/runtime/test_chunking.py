"""Which lane an input takes, and that joining small files into one table changes nothing."""

import gzip
from unittest.mock import patch

import polars as pl
import pytest

from rowlift.runtime import joining
from rowlift.steps.sets.joining import Joiner
from tests.support import field_step

SCHEMA = {"schema": {"fields": {"amount": {"type": "double", "min": 0}}}}
JOINING = "limits.chunk_bytes=2048"


@pytest.fixture
def tables(monkeypatch):
    """How many inputs each joined table held."""
    counts, table = [], joining._JoinedTable
    monkeypatch.setattr(
        joining, "_JoinedTable", lambda *it: counts.append(len(it[0])) or table(*it)
    )
    return counts


@pytest.mark.parametrize(
    ("odd", "joins"),
    [
        ("id,amount\n7,-7\n8,8", True),
        ("id,amount\r\n7,7\r\n8,-8\r\n", True),
        ('Title\nid,amount\n"7,",-7\n', True),
        ("id,amount\n", True),
        ('id,amount\n7,7\n"8,8\n', False),
        ('id,amount\n"7\n",-7\n8,-8\n', False),
        ("id,amount\n7,7\r8,-8\n", False),
        ("id,amount\n\n7,-7\n", False),
        ("id,amount\n7\n8,-8\n", False),
    ],
)
def test_joined_files_give_what_rows_do(folder, tables, odd, joins):
    for number in range(40):
        folder.write(f"in/{number:02}.csv", odd if number == 20 else 'id,amount\n1",1\n2,-2\n')
    folder.pipeline(SCHEMA)

    def outcome(lift):
        report = folder.run("in", "out.jsonl", JOINING, lift=lift)
        return folder.read("out.jsonl"), folder.records("rejects.jsonl"), report.skipped

    assert outcome(True) == outcome(False)
    assert tables == [40] * joins


@pytest.mark.parametrize(
    ("name", "rows", "lifted"),
    [("a.csv", 2, False), ("a.csv", 5, True), ("a.csv.gz", 2, True), ("a.parquet", 2, True)],
)
def test_plain_text_must_be_larger_to_load_polars(folder, name, rows, lifted):
    frame = pl.DataFrame({"text": [f"{it:01000}" for it in range(rows * 1000)]})
    if name.endswith("parquet"):
        frame.write_parquet(folder.path / name, compression="uncompressed")
    else:
        data = frame.write_csv().encode()
        folder.write(name, gzip.compress(data, 0) if name.endswith("gz") else data)
    folder.pipeline(field_step("text", "return value[-3:]"))
    (function,) = folder.run(name).functions
    assert (function.lifted > 0) == lifted


def test_a_small_input_is_joined_with_a_large_one_as_columns(folder):
    folder.write("theirs.csv", "id,tier\n" + "".join(f"{it},t{it}\n" for it in range(40_000)))
    folder.write("in.csv", "id\n7\n39999\n")
    folder.pipeline({"join": {"with": "theirs.csv", "on": "id"}})
    with patch.object(Joiner, "load", side_effect=AssertionError("it was indexed row by row")):
        folder.run("in.csv", "out.csv")
    assert folder.read("out.csv") == "id,tier\n7,t7\n39999,t39999\n"
