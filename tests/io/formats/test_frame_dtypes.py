"""What pandas and Polars write, through whole runs."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rowlift.model.errors import RunError
from tests.io.formats.arrow_harness import both_formats, load, read, save
from tests.support import SMALL_CHUNKS, field_step

NOON = datetime(2024, 1, 31, 12)
WIDTHS = (8, 16, 32, 64)


def polars_frame():
    grade = pl.Enum(["low", "high"])
    firsts = {
        **{getattr(pl, f"{sign}Int{bits}"): 7 for sign in ("", "U") for bits in WIDTHS},
        **dict.fromkeys((pl.Float16, pl.Float32, pl.Float64), 0.5),
        **dict.fromkeys((pl.String, pl.Categorical, grade), "high"),
        **dict.fromkeys((pl.Datetime("ns"), pl.Datetime("ms", "Europe/Paris")), NOON),
        pl.Boolean: True,
        pl.Binary: b"\xff",
        pl.Decimal(9, 2): Decimal("1.50"),
        pl.Date: NOON.date(),
        pl.Time: time(9, 30),
        pl.Duration("ms"): timedelta(1),
        pl.Null: None,
        pl.List(pl.String): ["a"],
        pl.List(pl.Categorical): ["a"],
        pl.List(pl.Null): [None],
        pl.Array(grade, 1): ["low"],
        pl.Array(pl.Float32, 2): [0.1, 2.0],
        pl.Struct({"g": grade, "b": pl.Binary}): {"g": "low", "b": b"x"},
    }
    return pl.DataFrame(
        {str(kind): pl.Series([it, None], dtype=kind) for kind, it in firsts.items()}
    )


def pandas_frame():
    firsts = {
        **{f"{sign}Int{bits}": 7 for sign in ("", "U") for bits in WIDTHS},
        **dict.fromkeys(("float16", "float32", "float64", "Float32", "Float64"), 0.5),
        **dict.fromkeys(("object", "string", "str", "category"), "a"),
        **dict.fromkeys(("datetime64[s]", "datetime64[ns, Europe/Paris]", "period[M]"), NOON),
        "boolean": True,
        "timedelta64[ns]": timedelta(1),
        "interval[float64]": pd.Interval(0.0, 1.0),
    }
    columns = {kind: pd.Series([it, it], dtype=kind) for kind, it in firsts.items()}
    columns["bins"] = pd.cut([1, 9], 2, labels=["low", "high"])
    for values in [1, 2], [0.5, 1.5], [True, False], [NOON, NOON], [date.max] * 2, [b"a", b"b"]:
        columns[f"category of {values[0]}"] = pd.Categorical(values, ordered=True)
    return pd.DataFrame(columns)


def written(frame, path):
    parquet = path.suffix == ".parquet"
    if isinstance(frame, pl.DataFrame):
        (frame.write_parquet if parquet else frame.write_ipc)(path)
    else:
        (frame.to_parquet if parquet else frame.to_feather)(path)
    return path.name


@both_formats
@pytest.mark.parametrize("make", [polars_frame, pandas_frame])
def test_every_dtype_reaches_every_output(folder, make, suffix):
    source = written(make(), folder.path / f"in.{suffix}")
    folder.pipeline()
    expected, rejects = folder.both_lanes(source)
    assert (len(expected), rejects) == (2, [])
    for output in "parquet", "arrow", "arrows", "csv", "json", "cbor", "xlsx":
        for lift in False, True:
            blank = ["output.blank_rows=write"] * (output in ("csv", "xlsx"))
            report = folder.run(source, f"out.{output}", SMALL_CHUNKS, *blank, lift=lift)
            assert (report.read, report.rejected) == (2, 0)
            if output in ("parquet", "arrow", "arrows"):
                assert folder.both_lanes(f"out.{output}") == (expected, [])


@pytest.mark.parametrize("output", ["parquet", "arrow"])
def test_polars_categories_stay_categories(folder, output):
    frame = polars_frame().select(pl.selectors.categorical() | pl.selectors.enum())
    folder.pipeline()
    folder.run(written(frame, folder.path / "in.arrow"), f"out.{output}")
    back = (pl.read_parquet if output == "parquet" else pl.read_ipc)(folder.path / f"out.{output}")
    assert (back.schema, back.rows()) == (frame.schema, frame.rows())


@both_formats
def test_a_named_range_index_is_a_column(folder, suffix):
    frame = pd.DataFrame({"n": range(40)}, pd.RangeIndex(101, 181, 2, name="id"))
    source = written(frame, folder.path / f"in.{suffix}")
    folder.pipeline({"schema": {"fields": {"id": {"type": "int", "max": 177}}}})
    records, (reject,) = folder.both_lanes(source)
    assert [*records, reject["record"]] == [{"n": n, "id": 101 + 2 * n} for n in range(40)]
    folder.pipeline()
    folder.run(source, "out.parquet")
    assert load(folder.path / "out.parquet")["id"].to_pylist() == list(frame.index)


@both_formats
def test_an_unnamed_or_stale_range_index_is_not(tmp_path, suffix):
    frame = pd.DataFrame({"n": [1, 2, 3]})
    for table in pa.table(frame), pa.table(frame.rename_axis("id"))[1:]:
        assert read(save(table, tmp_path / f"in.{suffix}"))[0].columns == ("n",)


def test_a_float32_is_its_shortest_digits(folder):
    singles = pa.array([19.99, 0.1], pa.float32())
    nested = pa.array([[19.99], [0.1]], pa.list_(pa.float32()))
    save(pa.table({"p": singles, "q": singles, "r": nested}), folder.path / "in.parquet")
    folder.pipeline({"schema": {"fields": {"p": {"type": "decimal", "scale": 2}}}})
    assert folder.both_lanes("in.parquet") == (
        [{"p": n, "q": n, "r": [n]} for n in (19.99, 0.1)],
        [],
    )
    folder.run("in.parquet", "out.csv", SMALL_CHUNKS)
    assert folder.read("out.csv") == "p,q,r\n19.99,19.99,[19.99]\n0.1,0.1,[0.1]\n"


@pytest.mark.parametrize("lift", [False, True])
@pytest.mark.parametrize("steps", [[], [field_step("p", "return value")]])
def test_a_float32_keeps_its_bits(folder, steps, lift):
    # The digits of the first give its neighbour if they are rounded to a double on the way.
    edges = [0x15AE43FD, 1, 1 << 31, 0x7F7FFFFF, 0xFF800000, 0xFFC00001]
    bits = pa.array([*edges, None, *range(0, 0x7F800000, 21_474_841)], pa.uint32())
    save(pa.table({"p": bits.view(pa.float32())}), folder.path / "in.parquet")
    folder.pipeline(*steps)
    folder.run("in.parquet", "out.parquet", "limits.chunk_bytes=200", lift=lift)
    assert load(folder.path / "out.parquet")["p"].combine_chunks().view(pa.uint32()) == bits


def test_moments_that_no_column_holds_are_iso_text(folder):
    rows = [
        {"at": "2024-01-31T12:00:00", "clock": "09:30:00+02:00"},
        *[{"at": "2024-01-31T12:00:00", "clock": "09:30:00"}] * 5,
        {"at": "2024-01-31T12:00:00+02:00", "clock": None},
    ]
    folder.write("in.jsonl", rows)
    folder.pipeline({"schema": {"fields": {"at": {"type": "datetime"}, "clock": {"type": "time"}}}})
    for overrides in [], [SMALL_CHUNKS]:
        folder.run("in.jsonl", "out.parquet", *overrides)
        assert load(folder.path / "out.parquet").to_pylist() == rows
        assert folder.both_lanes("out.parquet") == (rows, [])


@both_formats
@pytest.mark.parametrize("lift", [False, True])
@pytest.mark.parametrize("cell", [lambda text: text, lambda text: {"a": [text]}])
def test_one_long_record_among_short_ones_is_refused(folder, suffix, lift, cell):
    texts = [*map(str, range(300)), "x" * 5000]
    source = save(pa.table({"t": list(map(cell, texts))}), folder.path / f"in.{suffix}").name
    folder.pipeline()
    pace = "limits.chunk_bytes=2000"
    assert folder.run(source, "out.csv", pace, "limits.record_bytes=5100", lift=lift).read == 301
    with pytest.raises(RunError, match=r"(?s)limit of 4900 bytes.*limits.record_bytes"):
        folder.run(source, "out.csv", pace, "limits.record_bytes=4900", lift=lift)


@pytest.mark.parametrize(("count", "dictionary"), [(1, False), (50, True)])
def test_parquet_that_shows_a_long_record_is_not_decoded(tmp_path, monkeypatch, count, dictionary):
    path = tmp_path / "in.parquet"
    pq.write_table(pa.table({"t": ["x" * 100_000] * count}), path, use_dictionary=dictionary)
    assert read(path, record_bytes=100_100)[0].columns == ("t",)
    monkeypatch.delattr(pq.ParquetFile, "iter_batches")
    with pytest.raises(RunError, match="limit of 50000 bytes"):
        read(path, record_bytes=50_000)
