"""A record is never written as a line that readers skip as blank."""

import pytest

WIDTHS = "output.widths={a: 3, b: 3}"
RECORDS = [{"a": "x", "b": None}, {"a": None, "b": None}, {}, {"a": None, "b": "y"}]


def rejected(folder):
    return [(it["line"], it["errors"][0]["code"]) for it in folder.records("rejects.jsonl")]


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.fwf", "out.xlsx"])
def test_a_record_with_no_value_is_a_reject(folder, name):
    folder.pipeline()
    folder.write("in.jsonl", RECORDS)
    report = folder.run("in.jsonl", name, *[WIDTHS] * name.endswith("fwf"))
    assert (report.written, rejected(folder)) == (2, [(2, "blank_row"), (3, "blank_row")])


@pytest.mark.parametrize("name", ["out.csv", "out.fwf"])
@pytest.mark.parametrize("lift", [False, True])
def test_so_is_such_a_row_of_a_table(folder, name, lift):
    import polars as pl

    folder.pipeline()
    pl.DataFrame({"a": [1, None] * 2000, "b": [None] * 4000}).write_parquet(
        folder.path / "t.parquet"
    )
    report = folder.run("t.parquet", name, *[WIDTHS] * name.endswith("fwf"), lift=lift)
    assert (report.written, report.rejected) == (2000, 2000)


def test_text_of_only_spaces_is_a_value_in_csv(folder):
    folder.pipeline()
    folder.write("in.jsonl", records := [{"a": " ", "b": None}, {"a": "", "b": None}])
    folder.run("in.jsonl", "out.csv")
    folder.run("out.csv", "back.jsonl")
    assert folder.records("back.jsonl") == records


def test_blank_rows_are_written_on_request(folder):
    folder.pipeline()
    folder.write("in.jsonl", RECORDS)
    folder.run("in.jsonl", "out.csv", "output.blank_rows=write")
    assert folder.read("out.csv") == "a,b\nx,\n,\n,\n,y\n"
