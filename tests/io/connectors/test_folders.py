"""Folders as Spark, Hive and pandas write them."""

import pandas as pd
import pytest

from rowlift.model.errors import RunError

SMALL = {"schema": {"fields": {"n": {"type": "int", "max": 5}}}}


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "arrow", "xlsx", "cbor"])
def test_partitions_are_columns_of_records_and_rejects(folder, suffix):
    folder.pipeline()
    folder.write("seed.jsonl", [{"n": "1", "own": "mine"}, {"n": "9", "own": "mine"}])
    for leaf in "City=a%2Fb%20%C3%A9/own=x", "City=__HIVE_DEFAULT_PARTITION__/plain":
        (folder.path / "root=1" / leaf).mkdir(parents=True)
        folder.run("seed.jsonl", f"root=1/{leaf}/k=v.{suffix}")
    folder.pipeline({"schema": {"fields": SMALL["schema"]["fields"] | {"city": {}}}})
    cities = None, "a/b é"
    for source in f"root=1/**/*.{suffix}", "root=1/City=*", "root=1":
        records, rejects = folder.both_lanes(source, columns=suffix != "cbor")
        assert records == [{"n": 1, "own": "mine", "city": it} for it in cities]
        assert [it["record"]["city"] for it in rejects] == list(cities)
    folder.pipeline()
    (folder.path / "rejects.jsonl").rename(folder.path / "first.jsonl")
    folder.run("first.jsonl", "again.jsonl", input_format="rejects")
    assert folder.records("again.jsonl") == [{"n": "9", "own": "mine", "city": it} for it in cities]


def test_pandas_partitions_reach_the_sample_and_a_typed_output(folder):
    frame = pd.DataFrame({"n": [1, 2], "on": ["31/01/2024", "03/04/2024"]})
    frame.to_parquet(folder.path / "part", partition_cols=["on"])
    folder.pipeline()
    folder.run("part", "out.parquet")
    assert pd.read_parquet(folder.path / "out.parquet").equals(frame[::-1].reset_index(drop=True))
    folder.pipeline({"schema": {"fields": {"on": {"type": "date"}}}})
    assert folder.both_lanes("part/on=31*") == ([{"n": 1, "on": "2024-01-31"}], [])


def test_a_file_that_is_named_has_no_partitions(folder):
    folder.write("c=u/1.csv", "n\n" + "1\n" * 8)
    folder.pipeline()
    assert folder.both_lanes("c=u/1.csv") == folder.both_lanes("c=u") == ([{"n": "1"}] * 8, [])


def test_an_unreadable_row_keeps_its_partition(folder):
    folder.write("in/c=u/1.csv", "a,b\n1,2\n3\n")
    folder.pipeline()
    folder.run("in")
    (folder.path / "rejects.jsonl").rename(folder.path / "first.jsonl")
    folder.run("first.jsonl", "again.jsonl", "input.short_rows=pad", input_format="rejects")
    assert folder.records("again.jsonl") == [{"a": "3", "b": None, "c": "u"}]


def test_markers_are_left_out(folder):
    markers = "_SUCCESS", "_committed_1", "_started_1", "_metadata", "_common_metadata", "1.csv.crc"
    for name in *markers, "_1.csv":
        folder.write(f"in/{name}", "n\n" + "1\n" * 8)
    folder.pipeline()
    assert folder.both_lanes("in") == folder.both_lanes("in/*") == ([{"n": "1"}] * 8, [])


@pytest.mark.parametrize("source", ["in", "in/t", "in/t/data", "in/t/data/*.csv"])
@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        ("metadata/00001-ab.metadata.json", "Iceberg"),
    ],
)
def test_a_table_with_a_log_is_refused(folder, source, log, kind):
    folder.write(f"in/t/{log}", "{}")
    folder.write("in/t/data/1.csv", "n\n1\n")
    folder.pipeline()
    with pytest.raises(RunError, match=f"in/t: this is an? {kind} table"):
        folder.run(source)
