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


def with_units(cell):
    """The ods workbook, with another cell in place of its first number."""
    old = b' office:value-type="float" office:value="12" calcext:value-type="float"><text:p>12'
    source = zipfile.ZipFile(io.BytesIO(workbook("ods")))
    with zipfile.ZipFile(data := io.BytesIO(), "w") as book:
        for name in source.namelist():
            content = source.read(name)
            book.writestr(name, content.replace(old + b"</text:p></table:table-cell>", cell))
    return data.getvalue()


TIME = ' office:value-type="time" office:time-value="%s"/>'
SHOWN = "><text:p>%s</text:p></table:table-cell>"
ERROR = ' office:value-type="float" office:value="0" calcext:value-type="error"'


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (TIME % "PT10H30M00S", "datetime.time(10, 30)"),
        (TIME % "PT90M", "datetime.time(1, 30)"),
        (TIME % "PT36H00M00S", "datetime.timedelta(days=1, seconds=43200)"),
        (TIME % "-PT01H00M00S", "datetime.timedelta(days=-1, seconds=82800)"),
        (' office:value-type="string"' + SHOWN % "PT36H00M00S", "'PT36H00M00S'"),
        (SHOWN % "no type", "'no type'"),
        (' table:formula="of:=1>0" office:value-type="float" office:value="1"/>', "1"),
        (' table:formula="of:=&quot;&quot;"><text:p/></table:table-cell>', "None"),
        (' table:formula="of:=1&lt;2"/>', ("uncalculated", "=1<2")),
        (" table:formula='=A1'></table:table-cell>", ("uncalculated", "=A1")),
        (ERROR + SHOWN % "#N/A", ("cell_error", "#N/A")),
    ],
)
def test_ods_cells_that_calamine_misreads(folder, cell, expected):
    folder.write("in.ods", with_units(cell.encode()))
    folder.pipeline(row_step("transformer", "return {'units': repr(row['units'])}"))
    folder.run("in.ods")
    *rejects, _ = folder.records("rejects.jsonl")
    found = [(it["errors"][0]["code"], it["record"]["units"]) for it in rejects]
    assert found + [it["units"] for it in folder.records("out.jsonl")] == [expected, "7.5"]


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
