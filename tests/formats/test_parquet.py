"""Parquet and Arrow IPC, read and written through the interfaces that a run uses."""

import gzip
import json
import math
import os
import pickle
import random
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from zoneinfo import ZoneInfo

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.columns import Table, column_of
from rowlift.columns.values import to_values
from rowlift.formats import arrow
from rowlift.formats.arrow import sink
from rowlift.formats.arrow.chunks import HeldChunk, ParquetChunk
from rowlift.formats.arrow.column import ArrowColumn
from rowlift.formats.arrow.originals import context_of
from rowlift.formats.arrow.to_python import rows_of
from rowlift.formats.arrow.unify import Unifier
from rowlift.formats.input_file import InputFile
from rowlift.formats.json.codec import loads
from rowlift.formats.output_file import OutputFile
from rowlift.formats.registry import format_of, reader_of, writer_of
from rowlift.model.errors import RunError
from rowlift.model.flow import Shape, Wanted
from rowlift.model.specs import Limits, ReadOptions, WriteOptions
from rowlift.model.types import Type

PLUS_TWO = timezone(timedelta(hours=2))
both_formats = pytest.mark.parametrize("suffix", ["parquet", "arrow"])


def shipped(value):
    return pickle.loads(pickle.dumps(value, 5))


def read(path, wanted=None, **limits):
    name = format_of(str(path))
    file = InputFile(str(path), ReadOptions(format=name), Limits(**limits))
    sample, *chunks = reader_of(name).read(file, wanted or Wanted())
    file.close()
    return sample, list(map(shipped, chunks))


def rows_in(path, columnar=False, **limits):
    batches = [chunk.decode(columnar).records for chunk in read(path, **limits)[1]]
    return [row for it in batches for row in (it if isinstance(it, list) else it.rows())]


def write(path, batches, shape=None, **options):
    name, shape = format_of(str(path)), shape or Shape()
    out = writer_of(name).write(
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


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "arrows"])
def test_every_type_comes_out_as_it_went_in_on_either_lane(tmp_path, suffix):
    source = save(every_type(), tmp_path / f"in.{suffix}")
    target = tmp_path / f"out.{suffix}"
    first = copy(source, target, True)
    before, after = load(source), load(target)
    assert after.schema.equals(before.schema)
    assert [name for name in before.schema.names if not after[name].equals(before[name])] == []
    for columnar, size in (False, 1 << 20), (True, 1), (False, 1):
        assert copy(source, target, columnar, chunk_bytes=size) == first


@both_formats
def test_functions_see_plain_values(tmp_path, suffix):
    source = save(every_type(), tmp_path / f"in.{suffix}")
    first, _, last = rows = rows_in(source)
    assert repr(rows_in(source, True)) == repr(rows)
    assert first["nanos"].isoformat() == "2023-11-14T22:13:20.123456789+00:00"
    assert shipped(first["nanos"]).isoformat() == first["nanos"].isoformat()
    assert last["fine_clock"].isoformat() == "23:59:59.999999999"
    assert first["paris"].isoformat() == "2023-10-29T02:30:00+01:00"
    assert (last["day"], last["paris"]) == ("+10183-09-21", "+37648-05-06T22:07:22.624000+00:00")
    assert (first["huge"], str(first["money"]), first["grade"]) == (2**64 - 1, "1.50", "high")
    assert (first["names"], last["names"]) == ({"a": 1}, [["b", 1], ["b", 2]])
    assert first["id"] == "30313233-3435-3637-3839-616263646566"


def test_a_series_is_offered_only_where_it_is_exact():
    offered = set()
    for name, array in zip(every_type().schema.names, every_type().columns, strict=True):
        column = ArrowColumn(array).take(pl.Series([2, 1, 0], dtype=pl.UInt32))
        if (series := column.series()) is not None:
            offered.add(name)
            assert repr(to_values(series)) == repr(column.values())
    assert offered >= {"tiny", "single", "view", "money", "small", "naive", "offset", "words"}
    assert not offered & {"huge", "wide", "day", "nanos", "paris"}


@both_formats
@pytest.mark.parametrize("columnar", [False, True])
def test_a_replay_gets_the_same_values_and_types(tmp_path, suffix, columnar):
    table = every_type().append_column("nan", pa.array([math.nan, None, -math.inf]))
    source = save(table, tmp_path / f"in.{suffix}")
    sample, (chunk,) = read(source)
    decoded = chunk.decode(columnar)
    if not columnar:
        decoded.records[0]["words"].append("changed")
    originals = decoded.originals([0, 1, 2])
    context = json.loads(json.dumps(originals[0].context))
    restored = [arrow.restore(loads(it.record), context) for it in originals]
    assert repr(restored) == repr(rows_in(source))
    assert restored[0]["nanos"].nanosecond == 789
    assert arrow.types_of(context) == sample.types
    edited = {"naive": "2024-01-01T10:00:00+02:00", "money": "soon", "extra": 1}
    assert arrow.restore(edited, context) == edited | {
        "naive": datetime(2024, 1, 1, 10, tzinfo=PLUS_TWO)
    }


def test_int96_keeps_distant_years_or_nanoseconds(tmp_path):
    path = tmp_path / "old.parquet"
    far = pa.array([datetime(9999, 12, 31), None], pa.timestamp("us"))
    fine = counts(pa.timestamp("ns"), 1, -1)

    def saved(**columns):
        pq.write_table(
            pa.table(columns), path, use_deprecated_int96_timestamps=True, store_schema=False
        )
        return rows_in(path)

    assert saved(at=far)[0] == {"at": datetime(9999, 12, 31)}
    nested = pa.StructArray.from_arrays([far, pa.array([1, 2])], ["at", "n"])
    assert saved(it=nested)[0]["it"]["at"].year == 9999
    assert saved(at=fine)[1]["at"].isoformat() == "1969-12-31T23:59:59.999999999"
    with pytest.raises(RunError, match="no timestamp type holds both"):
        saved(a=far, b=fine)


@both_formats
@pytest.mark.parametrize("columnar", [False, True])
def test_text_that_is_not_utf8_rejects_its_record(tmp_path, suffix, columnar):
    text = pa.array([b"ok", b"\xff!", b"fine"]).view(pa.string())
    _, (chunk,) = read(save(pa.table({"t": text}), tmp_path / f"in.{suffix}"))
    decoded = chunk.decode(columnar)
    assert decoded.records == [{"t": "ok"}, {"t": "fine"}]
    ((original, problem),) = decoded.unreadable
    assert (original.line, original.raw, problem.field) == (1, b'{"t": "\xff!"}', "t")
    assert decoded.originals([1])[0].line == 2


@pytest.mark.parametrize("columnar", [False, True])
@pytest.mark.parametrize(
    ("group", "kind", "expected"),
    [
        (10, pa.int64(), ParquetChunk),
        (1000, pa.int64(), ParquetChunk),
        (1000, pa.uint16(), HeldChunk),
        (5000, pa.int64(), HeldChunk),
    ],
)
def test_row_groups_of_any_size_make_even_chunks(tmp_path, columnar, group, kind, expected):
    path = tmp_path / "in.parquet"
    pq.write_table(pa.table({"n": pa.array(range(5000), kind)}), path, row_group_size=group)
    sample, chunks = read(path, chunk_bytes=400)
    assert {type(chunk) for chunk in chunks} == {expected}
    assert sum(chunk.size for chunk in chunks) == sample.size == path.stat().st_size
    assert all(50 < chunk.decode(columnar).line_count < 250 for chunk in chunks[:3])
    assert [row["n"] for row in rows_in(path, columnar, chunk_bytes=400)] == list(range(5000))


@both_formats
def test_a_compressed_file_is_read_and_written(tmp_path, suffix):
    path = tmp_path / f"out.{suffix}.gz"
    write(path, [[{"a": 1}], [{"a": 2, "b": "x"}]])
    assert gzip.decompress(path.read_bytes())[:4] in (b"PAR1", b"ARRO")
    assert rows_in(path) == [{"a": 1, "b": None}, {"a": 2, "b": "x"}]


def test_the_compression_option_chooses_parquets_own_codec(tmp_path):
    path = tmp_path / "out.parquet"
    for option, codec in (None, "SNAPPY"), ("zstd", "ZSTD"), ("none", "UNCOMPRESSED"):
        write(path, [[{"a": 1}]], compression=option)
        assert pq.read_metadata(path).row_group(0).column(0).compression == codec


@both_formats
def test_names_take_the_pipelines_spelling_and_may_not_repeat(tmp_path, suffix):
    path = save(pa.table({" Name": ["a"], "*": [1]}), tmp_path / f"in.{suffix}")
    sample, (chunk,) = read(path, Wanted(("name",), sample_rows=5))
    assert sample.rows == chunk.decode(True).records.rows() == [{"name": "a", "*": 1}]
    save(pa.table([[1], [2]], names=["a", "a"]), path)
    with pytest.raises(RunError, match='2 columns are called "a"'):
        read(path)


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "arrows"])
def test_damage_is_an_error_that_names_the_file(tmp_path, suffix):
    table = pa.table({"n": range(50), "t": [f"text {n}" for n in range(50)]})
    path = save(table, tmp_path / f"in.{suffix}")
    whole, rng, errors = path.read_bytes(), random.Random(1), 0
    for data in b"", b"a,b\n1,2\n", whole[: len(whole) // 2]:
        path.write_bytes(data)
        with pytest.raises(RunError, match=f"in.{suffix}: cannot read it as"):
            rows_in(path)
    for attempt in range(150):
        data = bytearray(whole)
        data[rng.randrange(len(data))] = rng.randrange(256)
        path.write_bytes(data)
        try:
            rows_in(path, attempt % 2)
        except RunError:
            errors += 1
    assert errors


def test_checksums_are_checked_on_either_lane(tmp_path):
    path = tmp_path / "in.parquet"
    table = pa.table({"t": ["first", "marker"]})
    options = {"compression": "none", "write_statistics": False, "write_page_checksum": True}
    pq.write_table(table, path, row_group_size=1, **options)
    path.write_bytes(path.read_bytes().replace(b"marker", b"market"))
    with pytest.raises(RunError, match="checksum"):
        rows_in(path, True)


def test_a_file_that_changes_during_the_run_is_an_error(tmp_path):
    path = save(pa.table({"n": [1]}), tmp_path / "in.parquet")
    _, (chunk,) = read(path)
    os.replace(save(pa.table({"n": [2]}), tmp_path / "new.parquet"), path)
    with pytest.raises(RunError, match="changed during the run"):
        chunk.decode(True)


NOON = datetime(2024, 1, 31, 12)
DECIMAL_9_2 = Type("decimal", precision=9, scale=2)


@pytest.mark.parametrize(
    ("hint", "values", "kind", "expected"),
    [
        (Type("int"), [1, None], pa.int32(), None),
        (Type("int"), [1, 2**31], pa.int64(), None),
        (Type("long"), [None], pa.int64(), None),
        (Type("double"), [1, 2], pa.float64(), [1.0, 2.0]),
        (Type("array", Type("short")), [[], [1]], pa.list_(pa.int16()), None),
        (None, [1, 2**64], pa.decimal128(38, 0), [Decimal(1), Decimal(2**64)]),
        (None, [1, 2.5], pa.float64(), [1.0, 2.5]),
        (None, [2**53 + 1, 2.5], pa.string(), ["9007199254740993", "2.5"]),
        (None, [loads("0.12345678901234567891")], pa.string(), ["0.12345678901234567891"]),
        (None, [1, 2.5, "a", None, math.nan], pa.string(), ["1", "2.5", '"a"', None, '"NaN"']),
        (None, [True, 1], pa.string(), ["true", "1"]),
        (DECIMAL_9_2, [Decimal("1.5")], pa.decimal128(9, 2), [Decimal("1.50")]),
        (DECIMAL_9_2, [Decimal("0.100"), Decimal("0.125")], pa.decimal128(38, 3), None),
        (None, [Decimal("1.50"), Decimal("2"), "x"], pa.string(), ["1.50", "2", '"x"']),
        (None, [NOON], pa.timestamp("us"), None),
        (None, [NOON.replace(tzinfo=PLUS_TWO)], pa.timestamp("us", "+02:00"), None),
        (
            None,
            [NOON.replace(tzinfo=PLUS_TWO), NOON.replace(tzinfo=UTC)],
            pa.timestamp("us", "UTC"),
            [NOON.replace(hour=10, tzinfo=UTC), NOON.replace(tzinfo=UTC)],
        ),
        (
            None,
            [NOON, NOON.replace(tzinfo=PLUS_TWO)],
            pa.string(),
            ['"2024-01-31T12:00:00"', '"2024-01-31T12:00:00+02:00"'],
        ),
        (None, [NOON.date(), NOON], pa.timestamp("us"), [NOON.replace(hour=0), NOON]),
        (
            None,
            [{"a": 1}, {"b": [1]}, {"a": "x"}],
            pa.struct([("a", pa.string()), ("b", pa.list_(pa.int64()))]),
            [{"a": "1", "b": None}, {"a": None, "b": [1]}, {"a": '"x"', "b": None}],
        ),
        (None, [{"a": 1}, {"b": None}, 3], pa.string(), ['{"a":1}', '{"b":null}', "3"]),
        (None, [{}], pa.string(), ["{}"]),
    ],
)
@pytest.mark.parametrize("lane", [list, as_table])
def test_a_column_widens_to_hold_every_value(tmp_path, hint, values, kind, expected, lane):
    path = tmp_path / "out.parquet"
    for size in 1, len(values):
        batches = map(lane, cut([{"v": value} for value in values], size))
        assert write(path, batches, Shape(types={"v": hint} if hint else {})) == []
        assert load(path)["v"].type == kind
        assert repr([row["v"] for row in rows_in(path)]) == repr(expected or values)


@both_formats
def test_native_types_widen_when_values_outgrow_them(tmp_path, suffix):
    columns = {name: every_type()[name] for name in ("tiny", "single", "kind", "key", "nanos")}
    source = save(pa.table(columns), tmp_path / f"in.{suffix}")
    sample, (chunk,) = read(source)
    late = [{"tiny": 300, "single": 0.1, "kind": f"k{n}", "nanos": "soon"} for n in range(200)]
    shape, path = Shape(types=sample.types), tmp_path / f"out.{suffix}"
    write(path, [chunk.decode(False).records + late], shape)
    first = path.read_bytes()
    write(path, [chunk.decode(True).records, *cut(late, 70)], shape)
    assert path.read_bytes() == first
    table = load(path)
    assert table.schema.types == [pa.int64(), pa.float64(), pa.string(), pa.int64(), pa.string()]
    assert table["nanos"][0].as_py() == '"2023-11-14T22:13:20.123456789+00:00"'
    assert table["single"].to_pylist()[:4] == [0.10000000149011612, None, math.inf, 0.1]


def test_what_no_column_holds_is_refused_alone(tmp_path):
    class Colour(Enum):
        RED = "red"

    loop = []
    loop.append(loop)
    rows = [{"a": {1}}, {"a": Colour.RED, 7: [Colour.RED]}, {"z": "\ud800"}, {"a": loop}]
    refused = write(tmp_path / "out.parquet", [rows])
    assert [(at, it.code) for at, it in refused] == [
        (0, "unwritable"),
        (2, "encoding"),
        (3, "nesting"),
    ]
    assert rows_in(tmp_path / "out.parquet") == [{"a": "red", "7": ['"red"']}]


@both_formats
def test_an_empty_output_has_the_expected_columns(tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    write(path, [[]], Shape(("a", "b"), types={"a": Type("int")}))
    assert load(path).schema == pa.schema([("a", pa.int32()), ("b", pa.null())])
    assert read(path)[0].columns == ("a", "b")
    with pytest.raises(RunError, match="no fields"):
        write(path, [[{}]])


@both_formats
def test_deep_nesting_stays_readable(tmp_path, suffix):
    value = 1
    for _ in range(75):
        value = {"in": [value]}
    write(tmp_path / f"out.{suffix}", [[value]])
    (row,) = rows_in(tmp_path / f"out.{suffix}")
    depth = 0
    while not isinstance(row, str):
        row, depth = row["in"][0] if not isinstance(row["in"], str) else row["in"], depth + 1
    assert depth + row.count("in") == 75


def test_a_full_disk_is_an_error_that_names_the_output():
    out = writer_of("parquet").write(OutputFile("/dev/full", WriteOptions(), Limits()), Shape())
    out.write(out.encoder.encode([{"a": 1}], Shape()))
    with pytest.raises(RunError, match="/dev/full: cannot write: No space"):
        out.prepare()
    out.abort()


zones = st.sampled_from([UTC, PLUS_TWO, ZoneInfo("Europe/Paris")])
KINDS = [
    st.booleans(),
    st.integers(-200, 200),
    st.integers(),
    st.floats(),
    st.text(max_size=20),
    st.binary(max_size=3),
    st.decimals(-1000, 1000, places=2),
    st.builds(
        lambda units, scale: Decimal(units).scaleb(-scale), st.integers(), st.integers(-2, 20)
    ),
    st.dates(),
    st.times(),
    st.timedeltas(),
    st.datetimes(),
    st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1), timezones=zones),
    st.datetimes(timezones=st.just(PLUS_TWO)),
    st.lists(st.text(max_size=2), max_size=2),
    st.lists(st.none() | st.integers(0, 9) | st.floats(0, 1), max_size=2),
    st.dictionaries(st.sampled_from("ab"), st.none() | st.integers(0, 9) | st.just("x")),
]
NATIVE = list(arrow.types_of(context_of(every_type().schema)).values())
HINTS = [None, Type("byte"), Type("double"), DECIMAL_9_2, Type("string"), Type("datetime")]


@st.composite
def column_values(draw):
    kinds = draw(st.lists(st.sampled_from(KINDS), min_size=1, max_size=2))
    return [value for kind in kinds for value in draw(st.lists(st.none() | kind, min_size=1))]


@both_formats
@given(values=column_values(), hint=st.sampled_from(HINTS) | st.sampled_from(NATIVE))
def test_bytes_depend_only_on_the_records(tmp_path, monkeypatch, suffix, values, hint):
    monkeypatch.setattr(sink, "BATCH_ROWS", 4)
    monkeypatch.setattr(sink, "BATCH_BYTES", 60)
    path, rows = tmp_path / f"out.{suffix}", [{"v": value} for value in values]
    shape = Shape(types={"v": hint} if hint else {})
    outputs = set()
    for size, lane in (len(rows), list), (1, list), (3, as_table), (len(rows), as_table):
        assert write(path, map(lane, cut(rows, size)), shape) == []
        outputs.add(path.read_bytes())
    assert len(outputs) == 1
    back = [row["v"] for row in rows_of(load(path))]
    assert [it is None for it in back] == [it is None for it in values]
    for before, after in zip(values, back, strict=True):
        numeric = isinstance(after, int | float | Decimal) and before == before
        if numeric or (type(before) is type(after) and isinstance(after, date | time)):
            assert after == before or after.timestamp() == before.timestamp()


def test_neither_pandas_nor_an_unneeded_library_is_imported(tmp_path):
    typed = save(every_type(), tmp_path / "typed.parquet")
    plain = save(pa.table({"n": [1], "t": ["a"]}), tmp_path / "plain.parquet")
    script = """
import pickle, sys
encoder, chunk, columnar = pickle.load(sys.stdin.buffer)
decoded = chunk.decode(columnar)
encoder.encode(decoded.records, None), decoded.originals([0])
print(*sorted({"pandas", "polars", "pyarrow"} & set(sys.modules)))
"""
    for path, columnar, expected in (typed, False, "pyarrow"), (plain, True, "polars"):
        sample, (chunk,) = read(path)
        encoder = Unifier(Shape(types=sample.types)).encoder
        job = pickle.dumps((encoder, chunk, columnar))
        output = subprocess.check_output([sys.executable, "-c", script], input=job)
        assert output.decode().strip() == expected


def unusual_arrays():
    texts = pa.array([["a", None], None, ["more than twelve bytes"]])
    required = pa.struct([pa.field("n", pa.int8(), nullable=False)])
    tensor = pa.fixed_shape_tensor(pa.int8(), [2])
    yield texts.cast(pa.list_(pa.dictionary(pa.int8(), pa.string()))), pa.list_(pa.string())
    yield texts.cast(pa.list_(pa.string_view())), None
    yield texts.cast(pa.list_(pa.json_())), None
    yield pa.array([[1], None, [2]], pa.list_view(pa.int8())), pa.large_list(pa.int8())
    yield pa.array([[bytes(16)], None, []], pa.list_(pa.binary(16))).cast(pa.list_(pa.uuid())), None
    yield pa.array([{"n": 1}, None, {"n": 2}], required), None
    yield tensor.wrap_array(pa.array([[1, 2], [3, 4], [5, 6]], tensor.storage_type)), None
    yield pa.array([[1, 2], None, [3, 4]], pa.list_(pa.int8(), 2)), None
    yield pa.array([1, 1, None], pa.run_end_encoded(pa.int32(), pa.int8())), pa.int8()
    yield pa.array([7, None, 7]).dictionary_encode(), None
    yield pa.array([None] * 3, pa.dictionary(pa.int8(), pa.string())), None
    yield pa.array([b"a", None, b"more than twelve bytes"], pa.binary_view()), None
    yield counts(pa.timestamp("s", "+01:00"), 1, None, 2**40), None
    yield counts(pa.timestamp("us"), 2**63 - 1, None, 0), None
    yield counts(pa.date64(), 86_400_000, None, 0), None
    yield counts(pa.time64("us"), 86_400_000_000, None, 0), None
    yield counts(pa.duration("s"), 2**62, None, -1), None
    yield pa.array([{}, None, {}], pa.struct([])), pa.string()
    parts = pa.struct([(name, pa.int64()) for name in ("months", "days", "nanoseconds")])
    yield pa.array([(1, 2, 3), None, (0, 0, 0)], pa.month_day_nano_interval()), parts
    choice = pa.array([0, 1, 0], pa.int8())
    yield pa.UnionArray.from_sparse(choice, [pa.array([1, 2, 3]), pa.array(list("abc"))]), pa.utf8()


@pytest.mark.parametrize(("array", "becomes"), list(unusual_arrays()))
def test_unusual_types_are_written_alike_by_both_lanes(tmp_path, array, becomes):
    source = save(pa.table({"v": array}), tmp_path / "in.arrow")
    for target in tmp_path / "out.parquet", tmp_path / "out.arrow":
        first = copy(source, target, True)
        assert copy(source, target, False, chunk_bytes=1) == first
        assert copy(source, target, True, chunk_bytes=1) == first
        assert len(rows_in(target)) == 3
    assert load(target)["v"].type == (becomes or array.type)
    assert becomes == pa.string() or rows_in(target) == rows_in(source)
