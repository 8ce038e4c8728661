"""Columns that no step reads stay joined, and give the same records and bytes as split ones."""

import random
from unittest.mock import patch

import pytest

from rowlift.io.formats.delimited import runs
from rowlift.io.formats.delimited.dialect import Dialect
from rowlift.io.formats.delimited.reader import decode
from rowlift.model.projection import EVERYTHING, Hints, Projection, projected
from tests.io.formats.test_delimited_fuzz import CELLS, NOISE, summary
from tests.support import field_step, row_step

NAMES = tuple("abcdefghijkl")
PLAIN = [b"", b"", b"a", b"7", b" ", b"=1", b"x;y", "é".encode()]


@pytest.fixture(autouse=True)
def narrow_tables(monkeypatch):
    monkeypatch.setattr(runs, "_FEWEST_COLUMNS", 0)


def lines(rng, count, oddness):
    def cell():
        return rng.choice(CELLS if rng.random() < oddness else PLAIN)

    end = rng.choice([b"\n", b"\r\n"])
    return b"".join(b",".join(cell() for _ in NAMES) + end for _ in range(count))


def test_runs_read_as_the_python_codec_does():
    rng, dialect, in_runs = random.Random(1), Dialect(",", columns=NAMES), 0
    for _ in range(500):
        data = lines(rng, rng.randint(1, 4), 0.04)
        for _ in range(rng.choice([0, 0, 1, 2])):
            at, noise = rng.randrange(len(data)), rng.choice([*NOISE, b"\x1f", b"," * 11 + b"\n"])
            data = data[:at] + noise + data[at + rng.randrange(2) :]
        with projected(EVERYTHING, Hints(Projection.of(rng.sample(NAMES, rng.randrange(3))))):
            decoded = decode(data, dialect, columnar=True)
        in_runs += runs.RunColumn in map(type, decoded.records.columns.values())
        assert summary(decoded) == summary(decode(data, dialect, columnar=False)), data
    assert in_runs > 200


UPPER = field_step("c", "return value and value.upper()")
SELECT = {"type": "select", "parameters": {"fields": ["b", "a"]}}


@pytest.mark.parametrize(
    ("steps", "options"),
    [
        ([], []),
        ([UPPER, row_step("filter", 'return row["c"] != "A"')], []),
        ([field_step("c", "return {'a': '', '7': 'x,\"y\\n', ' ': None}[value]")], []),
        ([field_step("c", "return None")], []),
        ([field_step("c", "return 1.5")], ["output.decimal=,"]),
        ([UPPER], ["output.delimiter=;"]),
        ([UPPER], ["output.spreadsheet=true"]),
        ([{"transformer": SELECT}], []),
    ],
)
def test_runs_are_written_as_rows_are(folder, steps, options):
    rng = random.Random(2)
    only_c = b",,abc" + b"," * 9 + b"\n"
    body = lines(rng, 100, 0) + only_c + lines(rng, 100, 0) + lines(rng, 100, 0.01)
    folder.write("in.csv", ",".join(NAMES).encode() + b"\n" + body)
    folder.pipeline(*steps)
    outcomes = []
    for lift in False, True:
        with patch.object(runs, "columns_of", wraps=runs.columns_of) as grouped:
            folder.run("in.csv", "out.csv", "limits.chunk_bytes=600", *options, lift=lift)
        assert grouped.called == lift
        outcomes.append((folder.read("out.csv"), folder.records("rejects.jsonl")))
    assert outcomes[0] == outcomes[1]


def test_a_run_that_no_step_reads_is_never_split(folder):
    folder.write("in.csv", ",".join(NAMES) + "\n" + "1,2,x,4,5,6,7,8,9,,,12\n" * 100)
    folder.pipeline(UPPER)
    with (
        patch.object(runs.Run, "cells", None),
        patch.object(runs, "with_quotes", wraps=runs.with_quotes) as written,
    ):
        folder.run("in.csv", "out.csv", "limits.chunk_bytes=600")
    assert written.called
    assert folder.read("out.csv").splitlines()[1:] == ["1,2,X,4,5,6,7,8,9,,,12"] * 100
