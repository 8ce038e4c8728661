"""Reads and writes Parquet and Arrow IPC through the interfaces that a run uses."""

import math
import pickle
from datetime import timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rowlift.io.files.input_file import InputFile
from rowlift.io.files.output_file import OutputFile
from rowlift.io.formats.registry import FORMATS, format_of
from rowlift.model.columns import Table, column_of
from rowlift.model.flow import Shape, Wanted
from rowlift.model.specs import Limits, ReadOptions, WriteOptions

PLUS_TWO = timezone(timedelta(hours=2))
both_formats = pytest.mark.parametrize("suffix", ["parquet", "arrow"])


def shipped(value):
    return pickle.loads(pickle.dumps(value, 5))


def read(path, wanted=None, **limits):
    name = format_of(str(path))
    file = InputFile(str(path), ReadOptions(format=name), Limits(**limits))
    sample, *chunks = FORMATS[name].read(file, wanted or Wanted())
    file.close()
    return sample, list(map(shipped, chunks))


def rows_in(path, columnar=False, **limits):
    batches = [chunk.decode(columnar).records for chunk in read(path, **limits)[1]]
    return [row for it in batches for row in (it if isinstance(it, list) else it.rows())]


def write(path, batches, shape=None, **options):
    name, shape = format_of(str(path)), shape or Shape()
    out = FORMATS[name].write(
        OutputFile(str(path), WriteOptions(format=name, **options), Limits()), shape
    )
    refused = []
    for records in batches:
        part = shipped(shipped(out.encoder).encode(records, shape))
        refused += part.refused
        out.write(part)
    out.prepare()
    out.commit()
    return refused


def copy(source, target, columnar, **limits):
    sample, chunks = read(source, **limits)
    shape = Shape(sample.columns, True, sample.types)
    write(target, (chunk.decode(columnar).records for chunk in chunks), shape)
    return target.read_bytes()


def save(table, path):
    if path.suffix == ".parquet":
        pq.write_table(table, path)
    else:
        with (pa.ipc.new_file if path.suffix == ".arrow" else pa.ipc.new_stream)(
            str(path), table.schema
        ) as out:
            out.write_table(table)
    return path


def load(path):
    if path.suffix == ".parquet":
        return pq.ParquetFile(path).read()
    return (pa.ipc.open_file if path.suffix == ".arrow" else pa.ipc.open_stream)(path).read_all()


def as_table(rows):
    return Table({name: column_of([row[name] for row in rows]) for name in rows[0]}, len(rows))


def cut(rows, size):
    return [rows[at : at + size] for at in range(0, len(rows), size)]


def counts(kind, *values):
    return pa.array(values, pa.int32() if kind.bit_width == 32 else pa.int64()).view(kind)


def every_type():
    point = pa.struct([("at", pa.timestamp("ns")), ("tags", pa.list_(pa.string()))])
    columns = {
        "tiny": pa.array([1, None, -128], pa.int8()),
        "huge": pa.array([2**64 - 1, None, 0], pa.uint64()),
        "half": pa.array([1.5, None, 0.25], pa.float32()).cast(pa.float16()),
        "single": pa.array([0.1, None, math.inf], pa.float32()),
        "double": pa.array([-0.0, None, 1e300]),
        "flag": pa.array([True, None, False]),
        "text": pa.array(["é", None, ""], pa.large_string()),
        "view": pa.array(["more than twelve bytes", None, "a"], pa.string_view()),
        "blob": pa.array([b"\xff\0", None, b""]),
        "fixed": pa.array([b"ab", None, b"cd"], pa.binary(2)),
        "id": pa.array([b"0123456789abcdef", None, bytes(16)], pa.uuid()),
        "json": pa.array(['{"a": 1}', None, "2"], pa.json_()),
        "money": pa.array([Decimal("1.50"), None, Decimal("-0.05")], pa.decimal128(9, 2)),
        "small": pa.array([Decimal("1.5"), None, Decimal("0")], pa.decimal32(5, 1)),
        "wide": pa.array([Decimal("9" * 60 + ".5"), None, Decimal(1)], pa.decimal256(70, 1)),
        "day": counts(pa.date32(), 19_000, None, 3_000_000),
        "clock": counts(pa.time32("ms"), 1500, None, 0),
        "fine_clock": counts(pa.time64("ns"), 1, None, 86_399_999_999_999),
        "naive": counts(pa.timestamp("us"), 1, None, -1),
        "nanos": counts(pa.timestamp("ns", "UTC"), 1_700_000_000_123_456_789, None, -1),
        "paris": counts(pa.timestamp("ms", "Europe/Paris"), 1_698_543_000_000, None, 2**50),
        "offset": counts(pa.timestamp("us", "+05:30"), 0, None, 86_400_000_000),
        "span": counts(pa.duration("ns"), -1, None, 10**12),
        "kind": pa.array(["b", None, "a"]).cast(pa.dictionary(pa.int8(), pa.string())),
        "grade": pa.DictionaryArray.from_arrays(
            pa.array([2, None, 0], pa.int8()), ["low", "mid", "high"], ordered=True
        ),
        "points": pa.array([[{"at": 1, "tags": ["x", None]}, None], None, []], pa.list_(point)),
        "point": pa.array([{"at": 5, "tags": None}, None, {"at": None, "tags": []}], point),
        "words": pa.array([["a"], None, []], pa.large_list(pa.string())),
        "pair": pa.array([[1, 2], [5, None], [3, 4]], pa.list_(pa.int16(), 2)),
        "names": pa.array([[("a", 1)], None, [("b", 1), ("b", 2)]], pa.map_(pa.utf8(), pa.int8())),
        "codes": pa.array([[(7, "x")], None, []], pa.map_(pa.int32(), pa.string())),
        "nothing": pa.nulls(3),
    }
    required = pa.field("key", pa.int64(), nullable=False)
    return pa.table(columns).append_column(required, pa.array([1, 2, 3]))
