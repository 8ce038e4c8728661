import gzip
import os
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.io.files.output_file import OutputFile
from rowlift.io.formats.delimited import writer
from rowlift.model.columns import Table, column_of
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.flow import Shape
from rowlift.model.specs import Limits, WriteOptions
from tests.io.formats.text_files import read, write

texts = st.text('ab ,;\t|"\r\n=+-@1.é\0\ufeff', max_size=5)
offsets = st.integers(-86399, 86399).map(lambda east: timezone(timedelta(seconds=east)))
decimals = st.builds(
    lambda units, scale: Decimal(f"{units}E-{scale}"),
    st.integers(-(2**63), 2**63 - 1) | st.integers(-200, 200),
    st.integers(0, 18),
)
KINDS = [
    texts,
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
    st.booleans(),
    st.dates(),
    st.none(),
    decimals,
    st.datetimes(timezones=st.none() | st.just(UTC) | offsets),
    st.datetimes().map(lambda it: it.replace(microsecond=0, fold=0)),
    st.lists(texts, max_size=2),
    st.integers() | st.floats() | texts | st.binary(max_size=3) | st.times(),
]
options = st.fixed_dictionaries(
    {},
    optional={
        "delimiter": st.sampled_from(",;\t| :.-§"),
        "line_end": st.just("crlf"),
        "decimal": st.just(","),
        "spreadsheet": st.just(True),
        "encoding": st.sampled_from(["cp1252", "utf-16"]),
        "date_pattern": st.just("d MMM, yyyy"),
        "datetime_pattern": st.just("dd.MM.yyyy HH:mm"),
    },
)


def table_of(**columns):
    height = len(next(iter(columns.values())))
    return Table({name: column_of(values) for name, values in columns.items()}, height)


@st.composite
def tables(draw):
    height = draw(st.integers(1, 4))
    kinds = draw(st.lists(st.sampled_from(KINDS), min_size=1, max_size=4))
    columns = [st.lists(kind | st.none(), min_size=height, max_size=height) for kind in kinds]
    return table_of(**{f"c{at}": draw(column) for at, column in enumerate(columns)})


@given(tables(), options)
def test_a_table_gives_the_bytes_of_its_rows(table, options):
    assert write(table, **options) == write(table.rows(), **options)


def test_floats_of_every_magnitude():
    values = [
        float(f"{digits}e{power}") for power in range(-324, 309) for digits in (1, -1.25, 9.9)
    ]
    for some in values, [it for it in values if abs(it) >= 1e-4]:
        assert write(table_of(x=some))[0].decode().split() == ["x", *map(repr, some)]


@given(st.data(), st.sampled_from(",;\t|"), st.sampled_from(["lf", "crlf"]))
def test_what_is_written_reads_back_equal(data, delimiter, line_end):
    names = data.draw(st.lists(texts.filter(str.strip), min_size=2, max_size=3, unique=True))
    row = st.fixed_dictionaries(dict.fromkeys(names, texts | st.none()))
    rows = data.draw(st.lists(row.filter(lambda it: set(it.values()) != {None}), min_size=1))
    result = read(write(rows, delimiter=delimiter, line_end=line_end)[0], quoting="standard")
    assert (result.rows, result.rejects) == (rows, [])


@given(st.lists(texts | st.none()), texts)
def test_one_column_keeps_its_nulls(values, last):
    rows = [{"a": value} for value in [*values, last]]
    assert read(write(rows, blank_rows="write")[0], delimiter=",").rows == rows


@given(
    st.lists(st.dictionaries(st.sampled_from("abcd"), texts | st.none() | st.just(object))),
    st.integers(1, 3),
    st.sampled_from(["out", "out.gz"]),
)
def test_parts_change_nothing(rows, size, name):
    parts = [rows[at : at + size] for at in range(0, len(rows), size)]
    written = write(*parts, name=name)[0]
    assert (gzip.decompress(written) if name == "out.gz" else written) == write(rows)[0]


def test_values():
    row = {
        "null": None,
        "empty": "",
        "spaced": " a ",
        "hard": 'a,"b"\n',
        "flag": True,
        "money": Decimal("1.50"),
        "at": time(9, 30),
        "nested": {"a": [1, None]},
    }
    assert write([row], header=False)[0] == (
        b',"", a ,"a,""b""\n",true,1.50,09:30:00,"{""a"":[1,null]}"\n'
    )


def test_output_options():
    rows = [{"price": 1.5, "day": date(2024, 1, 31), "at": datetime(2024, 1, 31, 9), "é": "a,b"}]
    data, _ = write(
        rows,
        delimiter=";",
        decimal=",",
        date_pattern="dd.MM.yyyy",
        datetime_pattern="dd.MM.yyyy HH:mm",
        encoding="cp1252",
        line_end="crlf",
    )
    assert data == b"price;day;at;\xe9\r\n1,5;31.01.2024;31.01.2024 09:00;a,b\r\n"


def test_tsv_and_a_byte_order_mark():
    data, _ = write([{"a": 1, "b": 2}], [{"a": 3, "b": 4}], format="tsv", encoding="utf-8-sig")
    assert data == b"\xef\xbb\xbfa\tb\n1\t2\n3\t4\n"


def test_formulas_are_defused_only_on_request():
    rows = [{"=h": text} for text in ("=1+1", "-5", "@x", "-2+3")]
    assert write(rows)[0] == b"=h\n=1+1\n-5\n@x\n-2+3\n"
    assert write(rows, spreadsheet=True)[0] == b"'=h\n'=1+1\n-5\n'@x\n'-2+3\n"


def test_late_columns_widen_earlier_rows():
    data, _ = write([{"a": "x\ny", "b": ""}], [{}], [{"c": 3, "a": 1}], blank_rows="write")
    assert data == b'a,b,c\n"x\ny","",\n,,\n1,,3\n'


def test_an_empty_output_has_the_expected_header():
    assert write([], shape=Shape(("a", "b")))[0] == b"a,b\n"
    assert write()[0] == b""


@pytest.mark.parametrize(
    ("row", "field", "code"),
    [
        ({"late": object()}, "late", "unwritable"),
        ({"a": [1, {"b": float("nan")}]}, "a[1].b", "not_finite"),
        ({"a": "\ud800"}, "a", "encoding"),
        ({"a": "語"}, "a", "encoding"),
        ({"語": 1}, "語", "encoding"),
        ({1: "x", "1": "y"}, None, "repeated_key"),
    ],
)
def test_a_record_that_cannot_be_written_is_refused(row, field, code):
    data, [(position, problem)] = write([{"a": 1}, row, {"a": 2}], encoding="cp1252")
    assert (data, position, problem.field, problem.code) == (b"a\n1\n2\n", 1, field, code)


def test_keys_that_are_not_text():
    assert write([{1: "x"}, {"1": "y"}])[0] == b"1\nx\ny\n"


def test_a_column_with_no_series_is_written_by_its_values():
    class Foreign:
        def series(self):
            return None

        def values(self):
            return [b"\x00\xff", None]

    table = Table({"a": Foreign(), "b": column_of([1, 2])}, 2)
    assert write(table)[0] == b"a,b\nAP8=,1\n,2\n"
    assert write(table_of(a=[1]).take(pl.Series([], dtype=pl.UInt32)))[0] == b""


def test_a_header_outside_the_encoding_stops_an_empty_output():
    with pytest.raises(RunError, match=r"U\+8A9E cannot be written in cp1252"):
        write(shape=Shape(("語",)), encoding="cp1252")


@pytest.mark.parametrize("delimiter", ["", "ab", '"', "1"])
def test_bad_delimiter(delimiter):
    with pytest.raises(PipelineError, match="cannot be a delimiter"):
        write(delimiter=delimiter)


@pytest.mark.parametrize("fixed", [True, False])
def test_a_pipe_gets_records_at_once_if_the_columns_are_fixed(fixed):
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    shape = Shape(("a", "b"), fixed=fixed)
    file = OutputFile(f"/dev/fd/{writing}", WriteOptions(format="csv"), Limits())
    with open(reading, "rb") as pipe, open(writing, "wb"):
        sink = writer.write(file, shape)
        for row in {"a": 1, "b": 2}, {"b": 4, "a": 3}:
            sink.write(sink.encoder.encode([row], shape))
        early = pipe.read()
        sink.prepare()
        sink.commit()
        expected = b"a,b\n1,2\n3,4\n"
        assert (early, pipe.read()) == ((expected, None) if fixed else (None, expected))
    assert sink.immediate == fixed
