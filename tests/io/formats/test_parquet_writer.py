"""Columns that are encoded apart make the very file that pyarrow writes in one piece."""

from datetime import date
from decimal import Decimal
from io import BytesIO

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.io.formats.arrow import parquet_writer, thrift
from rowlift.io.formats.arrow.parquet_writer import ParquetWriter, row_group


def batch_of(rows):
    numbers = range(rows)
    columns = {
        "n": [n - 5 for n in numbers],
        "distinct": [f"é{n * 7919}" * 9 if n % 3 else None for n in numbers],
        "kind": pa.array(["a", "b", None][n % 3] for n in numbers).dictionary_encode(),
        "nothing": [None] * rows,
        "nested": [{"x": [n, None], "y": {"z": n > 2}} for n in numbers],
        "map": pa.array([{"k": n} for n in numbers], pa.map_(pa.string(), pa.int64())),
        "money": [Decimal(n) / 4 for n in numbers],
        "day": [date.fromordinal(n + 1) for n in numbers],
        **{f"x.{at}": [n / 3 if n else float("nan") for n in numbers] for at in range(9)},
    }
    return pa.record_batch(columns, metadata={"made": "here"})


def columns_of(batch):
    """Each in two pieces, and text as Polars gives it."""
    for field, array in zip(batch.schema, batch.columns, strict=True):
        dictionary = getattr(array, "dictionary", None)
        array = array if dictionary is None else array.dictionary_decode()
        array = array.cast(pa.large_string()) if array.type == pa.string() else array
        yield field, [array[:2], array[2:]], dictionary


@pytest.mark.parametrize("codec", ["snappy", "zstd", "none"])
@pytest.mark.parametrize(
    "rows, groups, cells", [(3, 0, 1), (3, 17, 1), (3, 2, 10), (3, 1, 1000), (3000, 2, 1)]
)
def test_the_bytes_are_pyarrows(monkeypatch, codec, rows, groups, cells):
    monkeypatch.setattr(parquet_writer, "_CELLS_WORTH_A_FILE", cells)
    batch, found, expected = batch_of(rows), BytesIO(), BytesIO()
    ours = ParquetWriter(codec, found.write, batch.schema)
    with pq.ParquetWriter(
        expected, batch.schema, compression=codec, dictionary_pagesize_limit=1 << 16
    ) as theirs:
        for _ in range(groups):
            ours.add(row_group(codec, columns_of(batch)))
            theirs.write_batch(batch)
    ours.close()
    assert found.getvalue() == expected.getvalue()


def structs_of(values):
    return st.dictionaries(st.integers(1, 40), values, max_size=4)


def typed(kind, values):
    return values.map(lambda value: [kind, value])


NUMBERS = st.integers(-(2**63), 2**63 - 1)
VALUES = st.recursive(
    typed(thrift.I64, NUMBERS)
    | typed(thrift.BINARY, st.binary(max_size=200))
    | typed(thrift.DOUBLE, st.binary(min_size=8, max_size=8))
    | typed(thrift.FALSE, st.none())
    | typed(thrift.LIST, st.tuples(st.just(thrift.I64), st.lists(NUMBERS, max_size=20))),
    lambda values: typed(thrift.STRUCT, structs_of(values)),
    max_leaves=5,
)


@given(structs_of(VALUES))
def test_a_struct_comes_back(fields):
    assert thrift.decode(thrift.encode(fields)) == fields
