import json
import random

import pandas as pd
import pytest

from rowlift.model.errors import PipelineError, RunError
from rowlift.model.specs import Limits
from tests.io.formats.text_files import codes, outcome, read

TABLE = [["id", "name"], [1, "a],[b"], [2.5, [[1], [2]]], [None, {"k": "}"}]]
ROWS = [dict(zip(TABLE[0], it, strict=True)) for it in TABLE[1:]]


@pytest.mark.parametrize("size", [9, 1 << 20])
@pytest.mark.parametrize("columnar", [False, True])
@pytest.mark.parametrize(
    ("text", "options"),
    [
        (json.dumps(TABLE), {"format": "json"}),
        (json.dumps(TABLE, indent=2), {"format": "json"}),
        (json.dumps({"range": "A1", "values": TABLE}), {"format": "json", "records": "values"}),
        ("\r\n".join(map(json.dumps, TABLE)), {"format": "jsonl"}),
    ],
)
def test_the_first_array_is_the_header(text, options, columnar, size):
    result = read(text, columnar=columnar, limits=Limits(chunk_bytes=size), **options)
    assert (result.rows, result.rejects, result.skipped) == (ROWS, [], 0)


def test_what_pandas_writes_has_no_header(folder):
    folder.write("in.json", pd.DataFrame({"n": [1, 2], "s": ["a", None]}).to_json(orient="values"))
    folder.pipeline({"schema": {"fields": {"id": {"type": "int", "position": 0}}}})
    with pytest.raises(RunError, match=r"set input\.header to false"):
        folder.run("in.json")
    folder.run("in.json", "out.jsonl", "input.header=false")
    assert folder.records("out.jsonl") == [{"id": 1, "B": "a"}, {"id": 2, "B": None}]
    with pytest.raises(PipelineError, match="does not apply"):
        folder.run("in.json", "out.jsonl", "output.header=false")


def test_an_odd_row_is_a_reject_that_replays(folder):
    text = '[["a","b"],\n[1,2],\n[3],\n{"a":1},\n[4,5,6]]'
    found = codes(read(text, format="json"))
    assert found == [(3, "too_few_cells"), (4, "not_a_record"), (5, "too_many_cells")]
    folder.write("in.json", text)
    folder.pipeline()
    folder.run("in.json")
    folder.write("again.jsonl", [folder.records("rejects.jsonl")[0] | {"raw": "[3,0]"}])
    folder.run("again.jsonl", "rest.jsonl", input_format="rejects")
    assert folder.records("rest.jsonl") == [{"a": 3, "b": 0}]


def test_chunks_do_not_change_what_damage_does():
    def attempt(size):
        try:
            return outcome(read(bytes(data), format="json", limits=Limits(chunk_bytes=size)))
        except RunError:
            return None

    draw = random.Random(1)
    for _ in range(150):
        data = bytearray(json.dumps(TABLE + TABLE[1:]).replace("], ", "],\n").encode())
        at = draw.randrange(20, len(data))
        data[at : at + draw.randrange(2)] = draw.choice([b"", *(bytes([it]) for it in b'[]{",x')])
        assert attempt(30) == attempt(1 << 20), data
