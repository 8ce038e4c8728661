"""Decoding, running and encoding a block at a time changes nothing but the time."""

from unittest.mock import patch

import pyarrow.parquet as pq
import pytest

from rowlift.engine import in_blocks, remainders
from rowlift.engine.execute import Engine
from rowlift.io.formats.json import line_chunks
from rowlift.model.errors import RunError
from tests.support import row_step

CHUNKS = "limits.chunk_bytes=6000"
FAIL = row_step("transformer", "return {'n': row['a']['n'], 'x': 1 / (row['a']['n'] % 7)}")
NAN = row_step("transformer", "return {**row, 'x': 1.5 if row['a']['n'] % 9 else float('nan')}")
DROP = row_step("transformer", "return [] if row['a']['n'] < 100 else row")
FAN = row_step(
    "transformer",
    "if row['a']['n'] % 300 < 90:\n    return row\nreturn [{**row, 'k': k} for k in range(9)]",
)
SIDE = {"destination": {"path": "side.jsonl"}}


@pytest.fixture(autouse=True)
def source(folder, monkeypatch):
    monkeypatch.setattr(line_chunks, "_PENDING_BYTES", 400)
    monkeypatch.setattr(remainders, "MOST_CHILDREN", 40)
    monkeypatch.setattr(remainders, "_RECORDS_BETWEEN_CHECKS", 4)
    odd = {13: "", 31: "{"}
    lines = (odd.get(n % 50, f'{{"a":{{"n":{n}}},"b":[1]}}') for n in range(1, 700))
    folder.write("in.jsonl", "\n".join(lines))


@pytest.mark.parametrize("output", ["out.jsonl", "out.json", "out.csv", "out.parquet"])
@pytest.mark.parametrize("steps", [[FAIL], [DROP, NAN], [FAN, NAN, FAIL], [NAN, SIDE, FAIL]])
def test_the_results_are_those_of_whole_chunks(folder, steps, output):
    folder.pipeline(*steps)
    outcomes = []
    for lift in False, True:
        with patch.object(in_blocks, "run_in_blocks", wraps=in_blocks.run_in_blocks) as run:
            report = folder.run("in.jsonl", output, CHUNKS, lift=lift)
        assert run.called == lift
        path = folder.path / output
        written = repr(pq.read_table(path).to_pylist()) if "parq" in output else path.read_bytes()
        counts = report.read, report.skipped, report.bytes_read, report.destinations, report.reasons
        outcomes.append((written, counts, *map(folder.records, ("side.jsonl", "rejects.jsonl"))))
    assert outcomes[0] == outcomes[1]


def test_a_task_still_makes_a_limited_number_of_records(folder):
    folder.pipeline(FAN)
    counts, execute = [], Engine.execute

    def counting(*arguments):
        counts.append((result := execute(*arguments)).tallies[0].written)
        return result

    with patch.object(Engine, "execute", counting):
        assert folder.run("in.jsonl", "out.jsonl", CHUNKS).written > 3000
    assert max(counts) < 250


def test_an_error_that_stops_the_run_names_its_line(folder):
    code = "from rowlift.model.errors import RunError\nif row['a']['n'] == 170:\n"
    folder.pipeline(row_step("transformer", code + "    raise RunError('no', 'go')\nreturn row"))
    with pytest.raises(RunError) as raised:
        folder.run("in.jsonl", "out.jsonl", CHUNKS)
    assert raised.value.place.line == 170
