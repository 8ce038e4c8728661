"""Types that Arrow lacks, and values that their declared column cannot hold."""

import json
from datetime import date
from decimal import Decimal
from uuid import uuid4

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rowlift.model.errors import RunError
from rowlift.model.flow import Shape
from rowlift.model.types import OutOfRange, Type
from tests.io.formats.arrow_harness import as_table, both_formats, copy, cut, load, rows_in, write
from tests.support import field_step

COLUMNS = """
    from (values
        (1, interval '1 month 2 days 3.5 seconds', '12:00:00+02'::timetz, 'POINT (1 2)'::geometry),
        (2, null, null, null)
    ) rows(id, span, clock, shape)
"""


def from_duckdb(path, query, options=""):
    duckdb.sql(f"copy ({query}) to '{path}' (format parquet{options})")
    return path


def in_duckdb(path):
    """The types, and the values as text."""
    table = duckdb.read_parquet(str(path))
    return list(map(str, table.types)), table.select("columns(*)::text").fetchall()


@pytest.mark.parametrize("columnar", [False, True])
@pytest.mark.parametrize("version", ["V1", "V2", "NONE"])
def test_a_copy_keeps_intervals_zoned_times_and_geometry(tmp_path, version, columnar):
    source = from_duckdb(tmp_path / "in.parquet", COLUMNS, f", geoparquet_version '{version}'")
    types, values = in_duckdb(source)
    assert types[1:3] == ["INTERVAL", "TIME WITH TIME ZONE"]
    assert types[3].startswith("GEOMETRY")
    for target in tmp_path / "once.parquet", tmp_path / "twice.parquet":
        copy(source, source := target, columnar)
        assert in_duckdb(target) == (types, values)


def test_geoparquet_metadata_no_longer_describes_the_values(tmp_path):
    copy(from_duckdb(tmp_path / "in.parquet", COLUMNS), tmp_path / "out.parquet", True)
    about = json.loads(pq.read_metadata(tmp_path / "out.parquet").metadata[b"geo"])
    assert about["primary_column"] == "shape"
    assert about["columns"] == {"shape": {"encoding": "WKB", "geometry_types": []}}


def test_other_outputs_get_the_values_that_they_stand_for(folder):
    from_duckdb(folder.path / "in.parquet", COLUMNS)
    folder.pipeline()
    first = folder.both_lanes("in.parquet")[0][0]
    assert first["span"] == {"months": 1, "days": 2, "nanoseconds": 3_500_000_000}
    assert first["clock"] == "10:00:00+00:00"
    folder.run("in.parquet", "out.arrow")
    assert rows_in(folder.path / "out.arrow")[0]["span"] == first["span"]


def test_an_interval_that_a_step_changed_stays_one_while_it_fits(folder):
    from_duckdb(folder.path / "in.parquet", COLUMNS)
    for days, kind, text in (9, "INTERVAL", "1 month 9 days"), (-1, "STRUCT", "{'months': 1"):
        folder.pipeline(field_step("span", f"return value and value | {{'days': {days}}}"))
        folder.run("in.parquet", "out.parquet")
        types, values = in_duckdb(folder.path / "out.parquet")
        assert types[1].startswith(kind)
        assert values[0][1].startswith(text)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("select [interval 1 day] spans", r'"spans\..*" has the type INTERVAL'),
        ("select 1::variant extra", '"extra" has the type VARIANT'),
    ],
)
def test_a_type_that_would_be_lost_is_refused_by_name(tmp_path, query, words):
    with pytest.raises(RunError, match=words):
        rows_in(from_duckdb(tmp_path / "in.parquet", query))


@both_formats
@pytest.mark.parametrize(
    "freq", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "D", "h", "s"]
)
def test_pandas_periods_are_their_text_and_are_copied_as_periods(tmp_path, freq, suffix):
    periods = pd.PeriodIndex(["2024-05-01 03:04:05", "1961-12-31", None], freq=freq)
    frame, source = pd.DataFrame({"p": periods}), tmp_path / f"in.{suffix}"
    (frame.to_parquet if suffix == "parquet" else frame.to_feather)(source)
    texts = [str(it).replace(" ", "T") for it in periods[:2]]
    assert [row["p"] for row in rows_in(source)] == [*texts, None]
    copy(source, target := tmp_path / f"out.{suffix}", True)
    assert load(target).to_pandas().equals(frame)


def test_periods_are_copied_by_a_process_that_has_no_pandas(folder):
    frame = pd.DataFrame({"p": pd.period_range("2024-05", periods=2, freq="M")})
    frame.to_parquet(folder.path / "in.parquet")
    folder.pipeline()
    assert folder.command("run p.yaml -i in.parquet -o out.parquet").returncode == 0
    assert pd.read_parquet(folder.path / "out.parquet").equals(frame)


@pytest.mark.parametrize("lane", [list, as_table])
@pytest.mark.parametrize(
    ("hint", "good", "unfit", "written", "kind"),
    [
        ("date", date(2024, 5, 1), OutOfRange.of("date", "infinity"), None, pa.date32()),
        ("date", date(2024, 5, 1), "0044-03-15 BC", frozenset(), pa.date32()),
        ("decimal", Decimal("1.50"), Decimal("NaN"), None, pa.decimal128(38, 2)),
        ("long", 7, "n/a", frozenset(), pa.int64()),
    ],
)
def test_one_unfit_value_among_typed_ones_is_one_reject(
    tmp_path, hint, good, unfit, written, kind, lane
):
    path, shape = tmp_path / "out.parquet", Shape(types={"v": Type(hint)}, written=written)
    for size in 1, 3:
        batches = cut([{"v": good}, {"v": unfit}, {"v": good}], size)
        ((_, problem),) = write(path, map(lane, batches), shape)
        assert (problem.field, problem.code) == ("v", "lossy")
        assert (load(path)["v"].type, load(path)["v"].to_pylist()) == (kind, [good, good])


def test_a_step_may_still_give_a_typed_column_another_type(folder):
    pq.write_table(pa.table({"day": [date(2024, 5, 1)]}), folder.path / "in.parquet")
    code = "def transform(row):\n    return {**row, 'day': row['day'].strftime('%B')}"
    folder.pipeline({"transformer": {"code": code}})
    folder.run("in.parquet", "out.parquet")
    assert rows_in(folder.path / "out.parquet") == [{"day": "May"}]


@pytest.mark.parametrize("output", ["out.parquet", "out.arrow"])
def test_the_summary_names_each_column_that_became_text(folder, output):
    first = {"id": 1, "size": 40, "box": {"w": 1, "tags": [1]}}
    folder.write("in.jsonl", [first, {"id": 2, "size": "XL", "box": {"w": 2, "tags": ["a"]}}])
    folder.pipeline()
    done = folder.command(f"run p.yaml -i in.jsonl -o {output} --report report.json")
    assert "wrote as text, since no one type holds their values: size, box.tags[]\n" in done.stderr
    assert json.loads(folder.read("report.json"))["widened"] == {"output": ["size", "box.tags[]"]}


def test_a_column_of_a_table_that_became_text_is_named_too(folder, postgres):
    folder.write("in.jsonl", [{"id": 1, "size": 40, "name": "a"}, {"id": 2, "size": "XL"}])
    where = {"url": postgres.url, "table": f"t{uuid4().hex}"}
    output = {"type": "postgres", "parameters": where}
    folder.write("p.yaml", json.dumps({"steps": [], "output": output}))
    assert "holds their values: size\n" in folder.command("run p.yaml -i in.jsonl").stderr
