import json
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.io.formats import fixed
from rowlift.model.columns import Table, column_of
from rowlift.model.errors import Invalid, PipelineError, RunError
from rowlift.model.flow import Wanted
from rowlift.model.specs import Limits
from tests.io.formats.text_files import codes, outcome, read, write

LAYOUT = {"format": "fixed", "widths": {"number": 3, "name": 5}}


@pytest.mark.parametrize("columnar", [False, True])
def test_reading(columnar):
    data = (
        "Staff\n\nNUMName\r\n007Zoë  \n  2Bo\n\n   Al      \n3\n4  Too long\n".encode() + b"5  \xe9"
    )
    result = read(data, columnar=columnar, **LAYOUT)
    assert [tuple(row.values()) for row in result.rows] == [
        ("007", "Zoë"),
        ("2", "Bo"),
        (None, "Al"),
    ]
    assert (result.lines, result.skipped) == ([4, 5, 7], 3)
    assert codes(result) == [(8, "too_few_cells"), (9, "too_many_cells"), (10, "encoding")]


def test_padding_names_and_sample():
    wanted = Wanted(("Name",), sample_rows=1)
    result = read("3\n4  Bo\n", header=False, short_rows="pad", wanted=wanted, **LAYOUT)
    assert result.rows == [{"number": "3", "Name": None}, {"number": "4", "Name": "Bo"}]
    assert result.sample.rows == [{"Name": None}]


def test_a_record_is_never_taken_for_the_header():
    with pytest.raises(RunError, match=r"input\.header to false"):
        read("007Bond \n", **LAYOUT)


def test_an_empty_file():
    assert outcome(read("\n", **LAYOUT)) == ([], [], [], 1)


def test_widths_are_needed():
    with pytest.raises(PipelineError, match=r"input\.widths"):
        read("", format="fixed")
    with pytest.raises(PipelineError, match=r"output\.widths"):
        write(format="fixed", widths={"a": 0})


@given(
    st.lists(st.sampled_from([b"ab", b"abcd", b" ", b"\t", b"\n", b"\r", b"\xff", "語".encode()])),
    st.integers(1, 20),
)
def test_lane_and_chunk_size_change_nothing(parts, size):
    data, limits = b"".join(parts), Limits(chunk_bytes=size)
    chunked = read(data, header=False, columnar=True, limits=limits, **LAYOUT)
    assert outcome(chunked) == outcome(read(data, header=False, **LAYOUT))
    assert len(chunked.rows) + len(chunked.rejects) + chunked.skipped == len(data.splitlines())


def test_a_repaired_line():
    (reject,) = read("1  Too long", header=False, **LAYOUT).rejects
    context = json.loads(json.dumps(reject.context))
    assert context["format"] == "fixed"
    assert fixed.reread(b"1  Fits", context) == {"number": "1", "name": "Fits"}
    with pytest.raises(Invalid, match="11 characters"):
        fixed.reread(reject.raw, context)


def test_writing_and_reading_back():
    rows = [
        {"name": "Zoë", "number": 1.5},
        {"number": 1000},
        {"name": "a\nb"},
        {"x": 1},
        {"number": 2},
    ]
    data, refused = write(rows, decimal=",", line_end="crlf", **LAYOUT)
    assert data.decode() == "numname \r\n1,5Zoë  \r\n2       \r\n"
    assert [(at, it.field, it.code) for at, it in refused] == [
        (1, "number", "overflow"),
        (2, "name", "unwritable"),
        (3, "x", "unwritable"),
    ]
    expected = [{"number": "1,5", "name": "Zoë"}, {"number": "2", "name": None}]
    assert read(data, **LAYOUT).rows == expected


def test_a_table_and_an_empty_output():
    table = Table({"number": column_of([1, 1000]), "name": column_of(["a", "b"])}, 2)
    assert write(table, **LAYOUT) == write(table.rows(), **LAYOUT)
    assert write(**LAYOUT)[0] == b"numname \n"


COLUMNS = st.sampled_from(
    [
        ["a", "é😀", "", None],
        ["=1", "a,b", '"', " x "],
        ["a", "b\n", "\r", "far too long a value"],
        [1, -20, None, 2**63 - 1],
        [1.5, 1e-7, float("nan"), 1e22],
        [True, False, None, True],
        [date(1, 1, 1), date(1, 1, 2), date(1, 1, 1), None],
        [Decimal("1.50"), Decimal("-0.1"), None, Decimal(3)],
        [None] * 4,
        [1, "a", [2], "\ud800"],
    ]
)


@given(
    st.dictionaries(st.sampled_from("bac"), COLUMNS, max_size=2),
    st.sampled_from([2, 10, 20]),
    st.sampled_from(
        [{}, {"line_end": "crlf"}, {"decimal": ","}, {"encoding": "cp1252"}, {"spreadsheet": True}]
    ),
)
def test_a_table_is_written_as_its_rows_are(columns, width, options):
    table = Table({name: column_of(values) for name, values in columns.items()}, 4)
    layout = LAYOUT | {"widths": {"a": width, "b": 20}} | options
    assert write(table, **layout) == write(table.rows(), **layout)
