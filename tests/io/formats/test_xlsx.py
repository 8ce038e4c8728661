"""Workbooks, made and checked with libraries other than the ones that read and write them."""

import math
import pickle
import random
import re
import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from rowlift.io.files.input_file import InputFile
from rowlift.io.files.output_file import OutputFile
from rowlift.io.formats import xlsx
from rowlift.io.formats.json.codec import loads
from rowlift.io.formats.xlsx import reader, writer
from rowlift.model.errors import Invalid, PipelineError, RunError
from rowlift.model.flow import Shape, Wanted
from rowlift.model.specs import Limits, ReadOptions, WriteOptions

SHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


def save(path, rows=None, *, epoch=None, hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    book.epoch = epoch or book.epoch
    for name, cells in (sheets or {"Data": rows}).items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in cells:
            sheet.append(row)
    book.save(path)


def edit(path, change, part=SHEET):
    with zipfile.ZipFile(path) as old:
        parts = {name: old.read(name) for name in old.namelist()}
    parts[part] = change(parts[part])
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name, data in parts.items():
            new.writestr(name, data)


class Read:
    def __init__(self, path, names=(), limits=None, columnar=False, **options):
        file = InputFile(str(path), ReadOptions(format="xlsx", **options), limits or Limits())
        self.sample, *chunks = reader.read(file, Wanted(names, sample_rows=2))
        self.rows, self.lines, self.originals, self.faults = [], [], [], []
        self.skipped, line = self.sample.skipped, self.sample.first_line
        for chunk in chunks:
            decoded = pickle.loads(pickle.dumps(chunk)).decode(columnar)
            records = decoded.records
            self.rows += records if isinstance(records, list) else records.rows()
            originals = decoded.originals(range(len(records)))
            self.originals += originals
            self.lines += [line + it.line for it in originals]
            self.faults += [(line + it.line, problem, it) for it, problem in decoded.unreadable]
            self.skipped += decoded.skipped
            line += decoded.line_count
        assert sum(chunk.size for chunk in chunks) == self.sample.size


def write(path, batches, shape=None, **options):
    shape = shape or Shape()
    sink = writer.write(OutputFile(str(path), WriteOptions(**options), Limits()), shape)
    refused = []
    for records in batches:
        part = pickle.loads(pickle.dumps(sink.encoder.encode(records, shape), 5))
        refused += part.refused
        sink.write(part)
    sink.prepare()
    sink.commit()
    return refused


def cells_in(path):
    return list(openpyxl.load_workbook(path).active.values)


@pytest.mark.parametrize("columnar", [False, True])
@pytest.mark.parametrize("epoch", [None, datetime(1904, 1, 1)])
def test_cells_keep_their_types_and_replay_with_them(path, epoch, columnar):
    row = {
        "code": "00417",
        "region": "NA",
        "spaced": " a ",
        "units": 12,
        "price": -2.5,
        "vast": 1e20,
        "paid": True,
        "gap": None,
        "day": date(2024, 1, 31),
        "at": datetime(2024, 1, 31, 10, 30, 0, 250_000),
        "clock": time(9, 15),
        "span": timedelta(hours=36),
    }
    save(path, [list(row), list(row.values())], epoch=epoch)
    found = Read(path, columnar=columnar)
    assert repr(found.rows) == repr(found.sample.rows) == repr([row])
    (original,) = found.originals
    assert xlsx.restore(loads(original.record), original.context) == row


@pytest.mark.parametrize("chunk_bytes", [1, 1 << 20])
def test_lines_are_the_sheets_row_numbers(path, chunk_bytes):
    rows = [[], ["Orders"], [None, "ID ", 2024], [None, 1, 2], [], [None, 3, 4]]
    save(path, rows)
    found = Read(path, ("id",), Limits(chunk_bytes=chunk_bytes))
    assert found.rows == [{"id": 1, "2024": 2}, {"id": 3, "2024": 4}]
    assert (found.lines, found.skipped) == ([4, 6], 3)


def test_a_value_far_down_an_unnamed_column_is_kept(path):
    save(path, [[None, "n"], *([None, n] for n in range(200)), [None, 200, None, "note"]])
    assert Read(path).rows[-1] == {"n": 200, "D": "note"}


def test_no_header_and_no_rows(path):
    save(path, [["title"], [1, 2]])
    assert Read(path, header=False, skip=1).rows == [{"A": 1, "B": 2}]
    save(path, [["a", "b"]])
    assert (Read(path).sample.columns, Read(path).rows) == (("a", "b"), [])
    save(path, [])
    assert Read(path).rows == []
    save(path, [["a", "a"], [1, 2]])
    with pytest.raises(RunError, match='both called "a"'):
        Read(path)


def test_a_cell_without_a_value_rejects_its_row_until_it_is_mended(path):
    save(path, [["a", "b"], [1, "#DIV/0!"], [2, "fine"], ["=A2<1"], [3, 4, "=B5*2"]])
    found = Read(path)
    assert found.rows == [{"a": 2, "b": "fine", "C": None}]
    assert [(line, it.field, it.code) for line, it, _ in found.faults] == [
        (2, "b", "cell_error"),
        (4, "a", "uncalculated"),
        (5, "C", "uncalculated"),
    ]
    _, problem, original = found.faults[0]
    assert problem.message == "cell B2 has the error #DIV/0!"
    assert loads(found.faults[1][2].record)["a"] == "=A2<1"
    with pytest.raises(Invalid, match="cell B2"):
        xlsx.restore(loads(original.record), original.context)
    assert xlsx.restore({"a": 1, "b": 0}, original.context) == {"a": 1, "b": 0}


def test_a_saved_zero_counts_only_if_it_was_calculated(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["n", "=1+1"])
        sheet.write_formula(2, 0, "=2+2", value=4)
    found = Read(path)
    assert (found.rows, found.faults[0][1].code) == ([{"n": 4}], "uncalculated")
    edit(path, lambda xml: xml.replace(b' fullCalcOnLoad="1"', b""), "xl/workbook.xml")
    assert Read(path).rows == [{"n": 0}, {"n": 4}]


def test_a_formula_may_give_empty_text(path):
    save(path, [["a", "b"], [1, '=""']])
    edit(path, lambda xml: xml.replace(b'<c r="B2"', b'<c r="B2" t="str"'))
    assert Read(path).rows == [{"a": 1, "b": ""}]


def test_numbers_that_calamine_would_alter(path):
    with xlsxwriter.Workbook(path) as book:
        sheet, day = book.add_worksheet(), book.add_format({"num_format": "yyyy-mm-dd"})
        sheet.write_column(0, 0, ["n", 777])
        sheet.write_column(2, 0, [-5, 60, 59], day)
        sheet.write_column(5, 0, [-5, 60, -0.5], book.add_format({"num_format": "0.00"}))
    edit(path, lambda xml: xml.replace(b">777<", b">9007199254740993<"))
    found = Read(path)
    assert [row["n"] for row in found.rows] == [2**53 + 1, date(1900, 2, 28), -5, 60, -0.5]
    assert [it.message for _, it, _ in found.faults] == [
        "cell A3 is formatted as a date, but -5 is not one",
        "cell A4 is formatted as a date, but 60 is not one",
    ]


def test_choosing_a_sheet(path):
    orders, notes = [["id", "qty"], [1, 2]], [["about"], ["text"]]
    save(path, Empty=[], Old=orders, Orders=orders, hidden={"Old"})
    assert Read(path).rows == [{"id": 1, "qty": 2}]
    save(path, Notes=notes, Orders=orders)
    for found in Read(path, ("qty",)), Read(path, sheet="orders"), Read(path, sheet=2):
        assert found.rows == [{"id": 1, "qty": 2}]
    with pytest.raises(RunError, match=r'any of the sheets "Notes", "Orders"\n.*input.sheet'):
        Read(path)
    for sheet in 0, 3, "Order":
        with pytest.raises(RunError, match=r'has no sheet.*\n.*"Notes", "Orders"'):
            Read(path, sheet=sheet)
    save(path, Jan=orders, Feb=orders)
    with pytest.raises(RunError, match='"Jan", "Feb"'):
        Read(path, ("qty",))


def test_a_workbook_that_would_exhaust_memory_is_refused(path):
    small = Limits(record_bytes=1 << 20)
    for spaces, message in (2 << 20, "as in a zip bomb"), (17 << 20, "the limit is 16 MiB"):
        save(path, [["a"]])
        edit(path, lambda xml, spaces=spaces: xml + b" " * spaces)
        with pytest.raises(RunError, match=f"{message}\n.*raise limits"):
            Read(path, limits=small)
    save(path, [["a"], [1]])
    edit(path, lambda xml: xml.replace(b'r="A2"', b'r="XFD1048576"'))
    with pytest.raises(RunError, match="1,048,576 rows by 16,384 columns"):
        Read(path)
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet().write_column(0, 0, ["x" * 30_000] * 600)
    with pytest.raises(RunError, match="needs 17 MiB"):
        Read(path, limits=small)


def test_a_part_that_is_larger_than_it_says_is_refused(path):
    save(path, [["a"]])
    edit(path, lambda xml: xml + b" " * 100_000)
    with zipfile.ZipFile(path) as package:
        size = package.getinfo(SHEET).file_size
    true, false = (it.to_bytes(4, "little") for it in (size, size - 100_000))
    path.write_bytes(path.read_bytes().replace(true, false))
    with pytest.raises(RunError, match="cannot read it as xlsx"):
        Read(path)


def test_damage_is_an_error_that_names_the_file(path):
    save(path, [["a", "b"], [1, "=A2"], ["x", date(2024, 1, 1)]])
    whole, rng, errors = path.read_bytes(), random.Random(1), 0
    for data in b"", b"a,b\n", whole[:-100], bytes.fromhex("d0cf11e0a1b11ae1"):
        path.write_bytes(data)
        with pytest.raises(RunError, match=r"book\.xlsx: (cannot read|it has a password)"):
            Read(path)

    def garbled(xml):
        tokens = re.findall(rb"\w+|\W", xml)
        at = rng.randrange(len(tokens) // 2, len(tokens))
        tokens[at] = rng.choice([b"", b"0", b"A0", b"99999999999", b"-1", *tokens[at - 9 : at]])
        return b"".join(tokens)

    for _ in range(300):
        path.write_bytes(whole)
        edit(path, garbled)
        try:
            Read(path)
        except RunError:
            errors += 1
    assert errors


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("=1+1", "=1+1"),
        ("007", "007"),
        ("<r>a</r>", "<r>a</r>"),
        (10**15 - 1, 10**15 - 1),
        (10**15 + 1, "1000000000000001"),
        (0.1 + 0.2, 0.30000000000000004),
        (math.nan, "nan"),
        (Decimal("1.50"), 1.5),
        (Decimal("98765432109876543.21"), "98765432109876543.21"),
        (loads("0.12345678901234567891"), "0.12345678901234567891"),
        (False, False),
        (date(2024, 1, 31), datetime(2024, 1, 31)),
        (date(1899, 1, 31), "1899-01-31"),
        (datetime(2024, 1, 31, 1, 2, 3, 4000), datetime(2024, 1, 31, 1, 2, 3, 4000)),
        (datetime(2024, 1, 31, 1, 2, 3, 4), "2024-01-31T01:02:03.000004"),
        (datetime(2024, 1, 31, tzinfo=UTC), "2024-01-31T00:00:00+00:00"),
        (time(9, 15), time(9, 15)),
        (timedelta(hours=36), timedelta(hours=36)),
        (b"\xff", "/w=="),
        ({"a": [1]}, '{"a":[1]}'),
    ],
)
def test_what_excel_would_alter_is_written_as_text(path, value, cell):
    assert write(path, [[{"v": value}]]) == []
    found = openpyxl.load_workbook(path).active["A2"]
    assert (repr(found.value), found.data_type == "s") == (repr(cell), isinstance(cell, str))


def test_late_keys_widen_the_header(path):
    write(path, [[{"a": 1}], [], [{"b": 2, "a": 3, 7: 4}]], sheet="Orders")
    assert cells_in(path) == [("a", "b", "7"), (1, None, None), (3, 2, 4)]
    assert openpyxl.load_workbook(path).sheetnames == ["Orders"]
    write(path, [], Shape(("a", "b")))
    assert cells_in(path) == [("a", "b")]
    write(path, [[{"a": 1}]], header=False)
    assert cells_in(path) == [(1,)]


def test_excels_limits(path, monkeypatch):
    rows = [{"a": "x" * 32_767}, {"b": "\N{GRINNING FACE}" * 16_384}, {"a": {1}}, {"a": "\ud800"}]
    refused = write(path, [rows])
    assert [(at, it.field, it.code) for at, it in refused] == [
        (1, "b", "too_long"),
        (2, "a", "unwritable"),
        (3, "a", "encoding"),
    ]
    assert cells_in(path) == [("a",), ("x" * 32_767,)]
    with pytest.raises(RunError, match="16,384 columns"):
        write(path, [[dict.fromkeys(map(str, range(16_385)), 1)]])
    with pytest.raises(PipelineError, match='cannot be called "a/b"'):
        write(path, [], sheet="a/b")
    monkeypatch.setattr(writer, "MOST_ROWS", 3)
    write(path, [[{"a": 1}] * 2])
    with pytest.raises(RunError, match="the 3 rows"):
        write(path, [[{"a": 1}] * 3])


values = (
    st.booleans()
    | st.integers(-(10**15) + 1, 10**15 - 1)
    | st.floats(-1e300, 1e300, allow_subnormal=False)
    | st.text(min_size=1)
    | st.sampled_from(["_x0041_", "_x005F_x0041_", " a\r\n", "\ufffe", "_x000\x01"])
    | st.dates(date(1900, 3, 1))
    | st.datetimes(datetime(1900, 3, 1)).map(lambda it: it.replace(microsecond=1000))
)


@settings(max_examples=50)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), values, min_size=1), min_size=1))
def test_records_come_back_and_bytes_ignore_the_cuts(path, rows):
    write(path, [[row] for row in rows])
    first = path.read_bytes()
    write(path, [rows])
    assert path.read_bytes() == first
    back = Read(path, skip=0).rows
    assert [{key: it for key, it in row.items() if it is not None} for row in back] == rows


def test_xlsxwriter_still_lets_its_escaping_be_replaced(path):
    rows = [{"a": "_x0041_x0042_"}]
    write(path, [rows])
    assert Read(path, skip=0).rows == rows, "XlsxWriter's _escape_control_characters has changed"


def shown_as(path, code, *numbers):
    """The records of a column of numbers in one format. The last is a formula's result."""
    with xlsxwriter.Workbook(path) as book:
        sheet, style = book.add_worksheet(), book.add_format({"num_format": code})
        sheet.write_column(0, 0, ["v", *numbers[:-1]], style)
        sheet.write_formula(len(numbers), 0, "=A2*2", style, numbers[-1])
    return [row["v"] for row in Read(path).rows]


@pytest.mark.parametrize(
    "code", ["#,##0.00 USD", "CHF #,##0", "0 EUR", "0.0 m;-0.0 m", "General DKK"]
)
def test_unquoted_letters_beside_digit_places_make_no_date(path, code):
    numbers = [1250.123456789, 0.5, 0, -3, 60, 5_000_000, 19]
    found = shown_as(path, code, *numbers)
    assert (found, list(map(type, found))) == (numbers, list(map(type, numbers)))


@pytest.mark.parametrize("code", ["h:mm", 21, "mm:ss.0", "[$-409]h:mm AM/PM"])
def test_a_day_or_more_under_a_time_format_is_a_duration(path, code):
    assert shown_as(path, code, 0.5, 1.25, -0.25, 45000.5, 60, 1) == [
        time(12),
        timedelta(hours=30),
        timedelta(hours=-6),
        datetime(2023, 3, 15, 12),
        timedelta(days=60),
        timedelta(days=1),
    ]


@pytest.mark.parametrize("code", ["yyyy-mm-dd 00:00", "d mmm h:mm:ss.000", '"No. 0" d/m'])
def test_a_date_format_with_a_zero_stays_one(path, code):
    assert shown_as(path, code, 400) == [date(1901, 2, 3)]


def test_a_replay_takes_an_error_that_is_now_listed_as_null(folder):
    save(folder.path / "in.xlsx", [["sku", "qty"], ["A1", "#N/A"], ["B2", "#REF!"], ["C3", 2]])
    folder.pipeline()
    folder.command("run p.yaml -i in.xlsx -o out.jsonl --rejects first.jsonl")
    folder.pipeline({"schema": {"fields": {"qty": {"type": "int", "null_values": ["#N/A"]}}}})
    folder.command("run p.yaml -i first.jsonl --from rejects -o more.jsonl --rejects left.jsonl")
    assert folder.records("more.jsonl") == [{"sku": "A1", "qty": None}]
    assert [it["line"] for it in folder.records("left.jsonl")] == [3]
