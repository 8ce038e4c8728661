"""The types and the bytes of Parquet and Arrow IPC output."""

import math
import pickle
import subprocess
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.io.files.output_file import OutputFile
from rowlift.io.formats import arrow
from rowlift.io.formats.arrow import sink
from rowlift.io.formats.arrow.originals import context_of
from rowlift.io.formats.arrow.to_python import rows_of
from rowlift.io.formats.arrow.unify import Unifier
from rowlift.io.formats.json.codec import loads
from rowlift.io.formats.registry import FORMATS
from rowlift.model.errors import RunError
from rowlift.model.flow import Shape
from rowlift.model.specs import Limits, WriteOptions
from rowlift.model.types import Type
from tests.io.formats.arrow_harness import (
    PLUS_TWO,
    as_table,
    both_formats,
    copy,
    counts,
    cut,
    every_type,
    load,
    read,
    rows_in,
    save,
    write,
)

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
            ["2024-01-31T12:00:00", "2024-01-31T12:00:00+02:00"],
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
        (None, [[None, None], [], [1]], pa.list_(pa.int64()), None),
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
    late = [{"tiny": 300, "single": 1 / 3, "kind": f"k{n}", "nanos": "soon"} for n in range(200)]
    shape, path = Shape(types=sample.types), tmp_path / f"out.{suffix}"
    write(path, [chunk.decode(False).records + late], shape)
    first = path.read_bytes()
    write(path, [chunk.decode(True).records, *cut(late, 70)], shape)
    assert path.read_bytes() == first
    table = load(path)
    assert table.schema.types == [pa.int64(), pa.float64(), pa.string(), pa.int64(), pa.string()]
    assert table["nanos"][0].as_py() == '"2023-11-14T22:13:20.123456789+00:00"'
    assert table["single"].to_pylist()[:4] == [0.1, None, math.inf, 1 / 3]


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
    out = FORMATS["parquet"].write(OutputFile("/dev/full", WriteOptions(), Limits()), Shape())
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


@pytest.mark.parametrize("lane", [list, as_table])
def test_a_moment_before_the_year_1_in_utc_keeps_its_offset_as_text(tmp_path, lane):
    rows = [{"v": datetime(1, 1, 1, tzinfo=PLUS_TWO)}, {"v": False}]
    write(path := tmp_path / "out.parquet", map(lane, cut(rows, 1)))
    assert rows_in(path)[0] == {"v": '"0001-01-01T00:00:00+02:00"'}


def test_neither_pandas_nor_an_unneeded_library_is_imported(tmp_path):
    typed = save(every_type(), tmp_path / "typed.parquet")
    plain = save(pa.table({"n": [1], "t": ["a"]}), tmp_path / "plain.parquet")
    script = """
import pickle, sys
from rowlift.model.flow import Shape
encoder, chunk, columnar = pickle.load(sys.stdin.buffer)
decoded = chunk.decode(columnar)
encoder.encode(decoded.records, Shape()), decoded.originals([0])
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
