"""Output and rejects never depend on the lane or the chunk size, and the counts always add up."""

import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.model.errors import RunError
from tests.support import Folder, field_step, row_step

STEPS = [
    {"schema": {"fields": {"n": {"type": "long", "min": -5}}}},
    {"schema": {"fields": {"x": "double", "late": {"type": "int", "default": 4}}}},
    {"schema": {"fields": {"x": "decimal", "s": {"type": "string", "max_length": 4}}}},
    field_step("s", "return value.strip().title()"),
    field_step("s", "return value[0] + row['s'][-2:]", nulls="skip"),
    field_step("s", "return ascii(value)"),
    field_step("n", "return value * 2**62"),
    field_step("n", "return 100 // value", returns="any"),
    field_step("x", "return value or 0"),
    field_step("mixed", "return 1 if row['s'] else 0.5 if row['n'] else 'none'", new=True),
    field_step("parts", "return row['s'].split(',')", new=True),
    field_step("s", "if value == 'a': row['extra'] = 1\nreturn value"),
    field_step("s", "return value * 2", when={"code": "def filter(v, row): return row['n']"}),
    {"fields": {"x": {"type": "drop-field", "optional": True}}},
    row_step("filter", "return row['n'] != 1"),
    row_step("filter", "return len(row['s']) < 3"),
    row_step("filter", "return sorted(row)[0] != row['s']"),
    row_step("transformer", "row['t'] = row['s'].upper(); return row"),
    row_step("transformer", "return {**row, 'k': 1} if row['s'] else {'s': None, 'n': 0, 'x': 1}"),
    row_step("transformer", "return [{**row, 's': it} for it in row['s'].split(',') if it]"),
    {"filter": {"type": "dedupe", "parameters": {"fields": ["s"], "keep": "last"}}},
    {"destination": {"type": "file", "parameters": {"path": "side.csv"}}},
]

TEXT = st.sampled_from(
    ["a", "n", "", '""', " é ß", '"a,b"', '"x\ny"', '"\n"', '"q""q"', '3"', "ǆ\x1f"]
)
INTEGER = st.sampled_from(["0", "1", "7", "-9", "", " 3", "1.5", "9223372036854775807"])
FRACTION = st.sampled_from(["0", "2.50", "-0.0", "1e-7", "", "x"])
GOOD_LINE = st.builds("{},{},{}".format, TEXT, INTEGER, FRACTION)
LINE = GOOD_LINE | GOOD_LINE | st.sampled_from(["", "short", "a,1,2,3", '"open,1,2', '"a"b,1,2'])


RECORD = st.fixed_dictionaries(
    {
        "s": st.sampled_from(["a", "n", "", " é ß", "a,b", "x\ny", None]),
        "n": st.sampled_from([0, 1, 7, -9, None, 2**63 - 1]),
        "x": st.sampled_from([0.0, 2.5, -0.0, 0.001, None]),
    }
).map(lambda record: json.dumps(record, ensure_ascii=False))
INPUTS = st.one_of(
    st.tuples(st.just("in.csv"), st.lists(LINE, min_size=5, max_size=25).map(["s,n,x"].__add__)),
    st.tuples(st.just("in.jsonl"), st.lists(RECORD, min_size=5, max_size=25)),
)


@pytest.mark.parametrize("output", ["out.csv", "out.jsonl", "out.parquet"])
@given(
    file=INPUTS,
    steps=st.lists(st.sampled_from(STEPS), max_size=4, unique_by=id),
    chunk_bytes=st.integers(8, 400),
)
def test_lanes_and_chunk_sizes_agree(output, file, steps, chunk_bytes):
    source, lines = file
    with tempfile.TemporaryDirectory() as scratch:
        folder = Folder(Path(scratch))
        folder.write(source, ("\n".join(lines) + "\n").encode())
        folder.pipeline(*steps)

        def outcome(*overrides, lift):
            try:
                report = folder.run(source, output, *overrides, lift=lift)
            except RunError as error:
                return str(error)
            for tally in report.destinations.values():
                assert report.read + tally.added == tally.written + tally.filtered + tally.rejected
            rejects = folder.records("rejects.jsonl")
            assert len(rejects) == report.rejected
            if output == "out.jsonl":
                assert len(folder.records(output)) == report.written
            files = [folder.path / name for name in (output, "side.csv")]
            return [it.read_bytes() for it in files if it.exists()], rejects, report.destinations

        expected = outcome(lift=False)
        for lift in True, False:
            assert outcome(f"limits.chunk_bytes={chunk_bytes}", lift=lift) == expected
