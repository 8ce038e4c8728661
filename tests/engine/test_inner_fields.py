"""Field functions on paths into Parquet's records give the same file in either lane."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import field_step, row_step

HOME = pa.struct({"city": pa.large_string(), "floor": pa.int16()})
USER = pa.struct({"email": pa.string(), "age": pa.int64(), "home": HOME})


def write(folder, gaps):
    draw = random.Random(gaps)

    def maybe(value):
        return None if draw.random() < gaps else value

    def user(at):
        home = maybe({"city": maybe(f"Town {at}"), "floor": maybe(at % 9)})
        return maybe({"email": maybe(f"A{at}@x.org"), "age": maybe(at % 50), "home": home})

    users = pa.array(map(user, range(300)), USER)
    pq.write_table(pa.table({"id": range(300), "user": users}), folder.path / "in.parquet")


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize(
    "step",
    [
        field_step("user.email", "return value.lower()"),
        field_step("user.email", "return value[0] if row['id'] % 7 else None", nulls="skip"),
        field_step("user.age", "return 100 // value"),
        field_step("user.age", "return 2**62 * (value or 0) if row['id'] == 9 else 1"),
        field_step("user.home.city", 'return f\'{value} {row["user"]["age"]}\''),
        field_step("user.home.floor", "return (value or 0) + 1"),
        {"fields": {"user.email": {"type": "mask"}}},
        row_step("transformer", "return {'id': row['id'], 'at': row['user']['home']['city']}"),
        row_step("filter", "return (row['user'] or {}).get('age') != 3"),
        {"transformer": {"type": "flatten"}},
    ],
)
def test_both_lanes_write_the_same(folder, step, gaps):
    write(folder, gaps)
    folder.pipeline(step)
    outcomes = []
    for lift in False, True:
        report = folder.run("in.parquet", "out.parquet", "limits.chunk_bytes=8000", lift=lift)
        table = pq.read_table(folder.path / "out.parquet")
        outcomes.append(
            (table.schema, table.to_pylist(), folder.records("rejects.jsonl"), report.lacking)
        )
    assert outcomes[0] == outcomes[1]
    (function,) = report.functions
    assert function.lifted
    assert function.fallback < 0.5


def test_a_key_in_another_case_is_still_hidden(folder):
    users = [{"email": "ada@x.org", "Email": "grace@x.org"}]
    pq.write_table(pa.table({"user": users}), folder.path / "in.parquet")
    folder.pipeline({"fields": {"user.email": {"type": "mask"}}})
    records, rejects = folder.both_lanes("in.parquet")
    assert (records, len(rejects)) == ([], 1)
