import copy
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import rowlift
from rowlift import Pipeline

KINDS = {
    "list": pl.DataFrame.to_dicts,
    "polars": pl.DataFrame.clone,
    "lazy": pl.DataFrame.lazy,
    "pandas": pl.DataFrame.to_pandas,
    "arrow": pl.DataFrame.to_arrow,
    "batch": lambda frame: frame.rechunk().to_arrow().to_batches()[0],
}


class Order(rowlift.Schema):
    qty: int = rowlift.field(min=1)


def as_polars(data):
    return data.collect() if isinstance(data, pl.LazyFrame) else pl.DataFrame(data)


@pytest.fixture(params=[None, False], ids=["here", "worker"])
def parallel(request):
    """`parallel=False` counts as keeping state, which only a worker may."""
    return request.param


@pytest.fixture(params=[1, 1500], ids=["rows", "columns"])
def times(request):
    return request.param


@pytest.mark.parametrize("kind", KINDS)
def test_data_comes_back_in_its_own_kind(kind, times, parallel):
    rows = [(" ada ", "2", "NO"), ("bad", "0", "SE"), ("test", "1", "XX"), (None, "12", "SE")]
    frame = pl.DataFrame(rows * times, ["name", "qty", "country"], orient="row")
    pipeline = (
        Pipeline()
        .schema(Order)
        .filter(lambda row: row["country"] != "XX", parallel=parallel)
        .field("name", lambda value, row: value.strip().title(), nulls="skip")
        .field("bulk", lambda value, row: row["qty"] >= 10, new=True)
    )
    data = KINDS[kind](frame)
    result = pipeline.apply(data)
    expected = [("Ada", 2, "NO", False), (None, 12, "SE", True)] * times
    assert type(result.data) is type(data)
    assert as_polars(result.data).rows() == expected
    assert as_polars(result.data).columns == ["name", "qty", "country", "bulk"]
    assert_frame_equal(as_polars(data), frame)
    assert [it["position"] for it in result.rejects] == list(range(1, 4 * times, 4))
    assert result.rejects[-1]["record"] == {"name": "bad", "qty": "0", "country": "SE"}
    report = result.report
    assert (report.read, report.filtered, report.written) == (4 * times, times, 2 * times)


def odd_pandas(times):
    frame = pd.DataFrame(
        {
            "n": np.array([1, 2, 3], "int16"),
            "category": pd.Categorical(["b", None, "a"], ["b", "a", "unused"], ordered=True),
            "nanos": pd.to_datetime([1, None, 3], utc=True).tz_convert("Europe/Oslo"),
            "objects": pd.Series([{"a": [1]}, 2**70, {1}], dtype=object),
            "texts": pd.Series(["a", np.nan, None], dtype=object),
            "masked": pd.array([2**60 + 1, None, 3], "Int64"),
            "period": pd.period_range("2024-01", periods=3, freq="M"),
            "arrow": pd.array([[1], None, []], pd.ArrowDtype(pa.list_(pa.int8()))),
            7: np.array([0.1, np.nan, -0.0], "float32"),
        }
    )
    frame = pd.concat([frame] * times)
    frame.index = pd.MultiIndex.from_arrays([range(len(frame)), frame.index], names=["i", "j"])
    return frame


def odd_polars(times):
    frame = pl.DataFrame(
        {
            "n": pl.Series([1, 2, 3], dtype=pl.Int16),
            "enum": pl.Series(["b", None, "a"], dtype=pl.Enum(["b", "a", "unused"])),
            "category": pl.Series(["b", None, "a"], dtype=pl.Categorical),
            "nanos": pl.Series([1, None, 3]).cast(pl.Datetime("ns", "Europe/Oslo")),
            "nested": [{"a": [1]}, None, {"a": []}],
            "wide": pl.Series([2**100, None, 1], dtype=pl.Int128),
            "money": pl.Series([Decimal("1.50"), None, Decimal(0)], dtype=pl.Decimal(9, 2)),
        }
    )
    return pl.concat([frame] * times)


def odd_arrow(times):
    table = pa.table(
        {
            "n": pa.array([1, 2, 3], pa.int16()),
            "category": pa.array(["b", None, "a"]).dictionary_encode(),
            "nanos": pa.array([1, None, 3], pa.timestamp("ns", "+02:00")),
            "clock": pa.array([1, None, 3], pa.time32("s")),
            "view": pa.array(["a", None, "c"], pa.string_view()),
            "wide": pa.array([Decimal("1.5"), None, Decimal(0)], pa.decimal256(50, 1)),
            "map": pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int8())),
        },
        metadata={"origin": "test"},
    )
    return pa.concat_tables([table] * times).combine_chunks()


STEPS = {
    "field": lambda it, parallel: it.field("n", lambda value, row: value + 1, parallel=parallel),
    "record": lambda it, parallel: it.transformer(
        lambda row: {**row, "n": row["n"] + 1}, parallel=parallel
    ),
}


@pytest.mark.parametrize("step", STEPS)
def test_untouched_columns_keep_their_dtypes(step, times, parallel):
    pipeline = STEPS[step](Pipeline().filter(lambda row: row["n"] > 1), parallel)

    frame = odd_pandas(times)
    expected = frame[frame["n"] > 1].assign(n=lambda it: it["n"] + 1)
    found = pipeline.apply(frame).data
    pd.testing.assert_frame_equal(found, expected, check_exact=True)
    pd.testing.assert_frame_equal(frame, odd_pandas(times))

    frame = odd_polars(times)
    expected = frame.filter(pl.col("n") > 1).with_columns(pl.col("n") + 1)
    assert_frame_equal(pipeline.apply(frame).data, expected)

    table = odd_arrow(times)
    found = pipeline.apply(table).data
    assert found.schema.equals(table.schema, check_metadata=True)
    assert found["n"].to_pylist() == [3, 4] * times
    assert found.drop_columns("n")[:2].equals(table.drop_columns("n")[1:3])


@pytest.mark.parametrize("kind", ["polars", "pandas", "arrow"])
def test_a_large_table_keeps_its_order_across_slices(kind):
    frame = pl.select(n=pl.int_range(70_000)).with_columns(text=pl.col("n").cast(pl.String))
    pipeline = Pipeline().limits(chunk_bytes="512KiB").field("n", lambda v, row: 7 // (v % 9999))
    result = pipeline.apply(KINDS[kind](frame), workers=2)
    expected = frame.filter(pl.col("n") % 9999 > 0).with_columns(n=7 // (pl.col("n") % 9999))
    assert_frame_equal(as_polars(result.data), expected)
    failed = list(range(0, 70_000, 9999))
    assert [(it["position"], it["record"]["n"]) for it in result.rejects] == [
        (n, n) for n in failed
    ]


def test_what_pandas_calls_missing_is_none(times):
    frame = odd_pandas(times).assign(text=lambda it: it["texts"].astype("str"))
    frame["mixed"] = np.array([1, pd.NaT, pd.NA] * times, dtype=object)
    pipeline = Pipeline().transformer(lambda row: {"n": [k for k in row if row[k] is None]})
    missing = pipeline.apply(frame).data["n"].iloc[1]
    assert missing == ["category", "nanos", "texts", "masked", "arrow", "7", "text", "mixed"]


def test_written_columns_get_a_dtype_that_loses_nothing(times):
    functions = {
        "big": lambda value, row: 2**60 + 1 if row["n"] == 1 else None,
        "mixed": lambda value, row: "a" if row["n"] == 1 else 2,
        "day": lambda value, row: date(2024, 1, row["n"]),
        "money": lambda value, row: Decimal(row["n"]) / 2,
        "tags": lambda value, row: ["a"] * row["n"],
    }
    pipeline = Pipeline().fields(functions, new=True)
    frame = pl.DataFrame({"n": [1, 2] * times})
    expected = [
        (1, 2**60 + 1, "a", date(2024, 1, 1), Decimal("0.5"), ["a"]),
        (2, None, 2, date(2024, 1, 2), Decimal(1), ["a", "a"]),
    ]
    assert pipeline.apply(frame).data.rows()[:2] == expected
    found = pipeline.apply(frame.to_pandas()).data
    assert tuple(found.iloc[0]) == expected[0]
    assert found["big"].dtype == "Int64"
    assert pipeline.apply(frame.to_arrow()).data["mixed"].to_pylist()[:2] == ['"a"', "2"]


def test_fan_out_repeats_the_index_and_destinations_stay_in_memory(times, parallel, tmp_path):
    frame = pd.DataFrame({"n": [2, 0, 1] * times}, index=list("abc") * times)
    pipeline = (
        Pipeline()
        .destination(tmp_path / "x.csv", transformer=lambda row: {"m": -row["n"]}, name="copy")
        .transformer(lambda row: [row] * row["n"], parallel=parallel)
    )
    result = pipeline.apply(frame)
    assert list(result.data.index) == list("aac") * times
    assert result.destinations["copy"]["m"].tolist() == [-2, 0, -1] * times
    assert list(tmp_path.iterdir()) == []


def test_functions_cannot_change_the_callers_objects(parallel):
    def spoil(row):
        row["nested"]["items"].append(1)
        row["set"].add(1)
        return row

    records = [{"nested": {"items": []}, "set": set()}]
    before = copy.deepcopy(records)
    pipeline = Pipeline().transformer(spoil, parallel=parallel)
    for data in records, pd.DataFrame(records):
        found = pd.DataFrame(pipeline.apply(data).data).to_dict("records")
        assert found == [{"nested": {"items": [1]}, "set": {1}}]
        assert records == before


def test_rejects_hold_the_callers_own_records(folder):
    endless = {}
    endless["self"] = endless
    records = [{"qty": 1}, "text", {"qty": 0}, endless, {"qty": 3}]
    result = Pipeline().schema(Order).apply(records)
    assert result.data == [{"qty": 1}, {"qty": 3}]
    assert [it["position"] for it in result.rejects] == [1, 2, 3]
    assert all(it["record"] is records[it["position"]] for it in result.rejects)
    Pipeline().schema(Order).run(records, folder.path / "out.jsonl")
    kept = folder.records("out.jsonl.rejects.jsonl")[1]
    assert kept | {"position": 2} == result.rejects[1] | {"run": kept["run"]}


@pytest.mark.parametrize("kind", ["polars", "pandas", "arrow"])
def test_an_empty_result_keeps_its_columns(kind):
    frame = pl.DataFrame({"a": [1.5], "b": ["x"]})
    pipeline = Pipeline().filter(lambda row: False).field("a", lambda value, row: value * 2)
    for given in frame, frame.clear():
        assert as_polars(pipeline.apply(KINDS[kind](given)).data).schema == frame.schema


def test_a_missing_or_repeated_column_fails():
    pipeline = Pipeline().field("emial", lambda value, row: "***")
    for data in [{"email": "a"}], pl.DataFrame({"email": ["a"]}):
        with pytest.raises(rowlift.RunFailed, match='did you mean "email"'):
            pipeline.apply(data)
    with pytest.raises(rowlift.RunFailed, match='2 columns are called "a"'):
        Pipeline().apply(pd.DataFrame([[1, 2]], columns=["a", "a"]))


def test_a_table_runs_to_a_file(tmp_path, times):
    table = odd_arrow(times).drop_columns(["clock", "view"])
    Pipeline().limits(chunk_bytes="64KiB").run(table, tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == table.to_pylist()


NARROW = {
    "int8": lambda height: pd.Series([1] * height, dtype="int8"),
    "float32": lambda height: pd.Series([0.5] * height, dtype="float32"),
    "nulls": lambda height: pd.Series([None] * height, dtype="float32"),
    "category": lambda height: pd.Series(["x"] * height, dtype="category"),
}


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("dtype", NARROW)
def test_dtypes_do_not_depend_on_the_number_of_rows(convert, dtype):
    def types(pipeline, height):
        data = pipeline.apply(convert(pd.DataFrame({"a": NARROW[dtype](height)}))).data
        return list(data.schema.types if isinstance(data, pa.Table) else data.dtypes)

    copy = Pipeline().field("b", lambda value, row: row["a"], new=True)
    move = Pipeline().transformer(lambda row: {"b": row["a"]})
    own = types(Pipeline(), 1)
    for height in 2999, 3000:
        assert types(copy, height) == types(copy, 1)
        assert types(move, height) == own


@pytest.mark.parametrize("height", [2, 3000])
@pytest.mark.parametrize("dtype", [">i4", ">f8", np.longdouble])
def test_numbers_that_arrow_refuses_are_read(height, dtype):
    frame = pd.DataFrame({"a": np.arange(height).astype(dtype)})
    steps = Pipeline().filter(lambda row: row["a"] > 0)
    result = steps.field("b", lambda value, row: int(row["a"] * 2), new=True).apply(frame)
    assert result.data["b"].tolist() == list(range(2, 2 * height, 2))
    assert result.data["a"].tolist() == list(range(1, height))
    assert result.data["a"].dtype == frame["a"].dtype
