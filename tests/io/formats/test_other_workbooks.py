"""LibreOffice saved the xls and ods files in workbooks/, and pyxlsbwriter made the xlsb one."""

import io
import random
import zipfile
from pathlib import Path

import pytest

from rowlift.model.errors import RunError
from tests.support import row_step

ROWS = [
    {"account": "00417", "units": 12, "opened": "2024-01-30", "note": "a\tb"},
    {"account": "NA", "units": 7.5, "opened": "2024-01-31", "note": None},
]
every_kind = pytest.mark.parametrize("kind", ["xls", "xlsb", "ods"])


def workbook(kind):
    return (Path(__file__).parent / "workbooks" / f"accounts.{kind}").read_bytes()


@every_kind
def test_cells_keep_their_types_through_a_replay(folder, kind):
    folder.write(f"in.{kind}", workbook(kind))
    folder.pipeline(row_step("filter", "return 1 / (row['opened'].day - 31)"))
    folder.run(f"in.{kind}", "out.jsonl", "input.sheet=Accounts")
    failed, *errors = folder.records("rejects.jsonl")
    assert (folder.records("out.jsonl"), failed["line"]) == (ROWS[:1], 3)
    assert [it["record"]["units"] for it in errors] == ["#DIV/0!"] * (kind != "xlsb")
    folder.write("again.jsonl", [failed])
    folder.pipeline(row_step("filter", "return row['opened'].day == 31"))
    folder.run("again.jsonl", "rest.jsonl", input_format="rejects")
    assert folder.records("rest.jsonl") == ROWS[1:]


@every_kind
def test_a_workbook_that_is_cut_short_stops_the_run(folder, kind):
    folder.pipeline()
    for size in random.Random(1).sample(range(1, len(workbook(kind)) - 600), 5):
        folder.write(f"in.{kind}", workbook(kind)[:size])
        with pytest.raises(RunError, match=f"in.{kind}: "):
            folder.run(f"in.{kind}")


def test_the_content_decides_and_expansion_is_limited(folder):
    folder.pipeline()
    folder.write("in.xls", workbook("xlsb"))
    folder.run("in.xls")
    assert folder.records("out.jsonl") == ROWS
    with zipfile.ZipFile(data := io.BytesIO(workbook("ods")), "a", zipfile.ZIP_DEFLATED) as book:
        book.writestr("padding.xml", " " * 2**21)
    folder.write("in.ods", data.getvalue())
    with pytest.raises(RunError, match="as in a zip bomb"):
        folder.run("in.ods", "out.jsonl", "limits.record_bytes=1MiB")
