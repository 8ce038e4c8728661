"""Reading Parquet and Arrow IPC, and copying them unchanged."""

import gzip
import json
import math
import os
import random
from datetime import datetime

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rowlift.io.formats import arrow
from rowlift.io.formats.arrow.chunks import HeldChunk, ParquetChunk
from rowlift.io.formats.arrow.column import ArrowColumn
from rowlift.io.formats.json.codec import loads
from rowlift.model.columns.values import to_values
from rowlift.model.errors import RunError
from rowlift.model.flow import Wanted
from tests.io.formats.arrow_harness import (
    PLUS_TWO,
    both_formats,
    copy,
    counts,
    every_type,
    load,
    read,
    rows_in,
    save,
    shipped,
    write,
)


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
    sample, chunks = read(path, chunk_bytes=800)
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
    assert sample.rows == [{"name": "a"}]
    assert chunk.decode(True).records.rows() == [{"name": "a", "*": 1}]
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
