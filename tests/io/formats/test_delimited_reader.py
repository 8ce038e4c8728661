import gzip
import json
import os
import subprocess
import sys

import pytest

from rowlift.io.files.input_file import InputFile
from rowlift.io.formats.delimited import reader, records
from rowlift.model.errors import Invalid, RunError
from rowlift.model.flow import Wanted
from rowlift.model.specs import Limits, ReadOptions
from tests.io.formats.text_files import codes, outcome, read

PEOPLE = [{"id": "1", "name": "Lee, Bo"}, {"id": "2", "name": None}]
NAMES = Wanted(("id", "name"))

both_lanes = pytest.mark.parametrize("columnar", [False, True])


@both_lanes
@pytest.mark.parametrize(
    ("text", "skipped"),
    [
        ('id,name\n1,"Lee, Bo"\n2,\n', 0),
        ('id,name\r\n1,"Lee, Bo"\r\n2,', 0),
        ('id,name\r1,"Lee, Bo"\r2,\r', 0),
        ('\ufeff"id","name"\n"1","Lee, Bo"\r\n"2",\n', 0),
        ("id;name\n1;Lee, Bo\n2;\n", 0),
        ("id\tname\n1\tLee, Bo\n2\t\n", 0),
        ("id|name\n1|Lee, Bo\n2|\n", 0),
        ('"id", "name"\n1, "Lee, Bo"\n2, \n', 0),
        ('id,name,\n1,"Lee, Bo",\n2,,\n', 0),
        ('id,name\n1,"Lee, Bo",\n2,,\n', 0),
        ('id,name,\n1,"Lee, Bo"\n2,\n', 0),
        ('id, name, \n1, "Lee, Bo", \n2, , \n', 0),
        ('\n,\nid,name\n\n1,"Lee, Bo"\n  \n2,\n,\n,,,\n\n', 7),
        ("sep=;\r\nid;name\n1;Lee, Bo\n2;\n", 1),
        ("sep=^\nid^name\n1^Lee, Bo\n2^\n", 1),
    ],
)
def test_csv_as_people_save_it(text, skipped, columnar):
    result = read(text, columnar=columnar)
    assert (result.rows, result.rejects, result.skipped) == (PEOPLE, [], skipped)


@pytest.mark.parametrize(
    "title",
    ["Staff\n\n", "Staff;\n;\n", "Exported by;Ann\nOn;Monday, 1 May\n", '"Staff\n\n', "\udce9\n\n"],
)
def test_the_pipeline_shows_where_the_header_is(title):
    text = title + " ID ;Name\n1;Lee, Bo\n2;\n"
    result = read(text.encode(errors="surrogateescape"), wanted=NAMES)
    assert (result.rows, result.lines, result.skipped) == (PEOPLE, [4, 5], 2)


@pytest.mark.parametrize("title", ["Staff\n\n", "Staff;;\n;;\n", "Staff, May\n\n"])
def test_a_title_with_no_names_to_go_by(title):
    text = title + "a;b;c\n1;2;3\n4;5;6\n"
    with pytest.raises(RunError, match=r"(?s)line 1 looks like a title.*input.skip to 2"):
        read(text)
    assert read(text, skip=2).lines == [4, 5]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("name;price (EUR, net)\nnut;1\n", ("name", "price (EUR, net)")),
        ('x,"a;b;c"\n', ("x", "a;b;c")),
        ('x,"a;b"\n1;2,3,4\n', ("x", "a;b")),
        ('"two\nlines",b\n1,2\n', ("two\nlines", "b")),
        (",a,\n0,1,2\n", ("A_", "a", "C")),
        ("tag\na;b\n", ("tag",)),
    ],
)
def test_header_cells(text, columns):
    assert read(text).sample.columns == columns


@both_lanes
def test_odd_rows_are_rejected_and_reading_resumes(columnar):
    data = b'a,b\n1,2,3\n4\n"Big" Joe,5\n"open,6\n3" nail,\xe9\n"x\ny",7\n8" nail,""\n"never,9\n0,0'
    result = read(data, columnar=columnar)
    assert codes(result) == [
        (2, "too_many_cells"),
        (3, "too_few_cells"),
        (4, "quote"),
        (5, "quote"),
        (6, "encoding"),
        (10, "quote"),
    ]
    assert result.rejects[4].raw == b'3" nail,\xe9'
    assert "input.encoding" in result.rejects[4].problem.message
    assert result.lines == [7, 9, 11]
    assert result.rows[:2] == [{"a": "x\ny", "b": "7"}, {"a": '8" nail', "b": ""}]


def test_a_trailing_separator_must_be_the_files_habit():
    assert codes(read("a,b,c\n1,nuts, brass,\n2,bolts,\n")) == [(2, "too_many_cells")]
    assert codes(read("a,b,c,\n1,2,3,\n1,3,\n1,2,3")) == [(3, "too_few_cells")]


@both_lanes
def test_padding(columnar):
    result = read("a,b\n1\n1,2,3\n3,4\n", short_rows="pad", columnar=columnar)
    assert result.rows == [{"a": "1", "b": None}, {"a": "3", "b": "4"}]
    assert codes(result) == [(3, "too_many_cells")]


@both_lanes
@pytest.mark.parametrize("size", [1, 100])
def test_blank_lines_in_one_column(columnar, size):
    result = read('a\n1\n\n\n""\n\n\n', columnar=columnar, limits=Limits(chunk_bytes=size))
    assert ([row["a"] for row in result.rows], result.skipped) == (["1", None, None, ""], 2)


def test_no_header():
    result = read("x\n1;2;3\n4;5;6\n", header=False, skip=1, wanted=Wanted(positions={1: "n"}))
    assert (result.rows[0], result.lines) == ({"A": "1", "n": "2", "C": "3"}, [2, 3])


@both_lanes
@pytest.mark.parametrize("delimiter", ["§", " ", "]", "\\", "tab"])
def test_other_delimiters(delimiter, columnar):
    mark = "\t" if delimiter == "tab" else delimiter
    text = 'a,b\n1,"2,\n3"\n,4\n'.replace(",", mark)
    result = read(text, delimiter=delimiter, columnar=columnar, limits=Limits(chunk_bytes=7))
    assert result.rows == [{"a": "1", "b": f"2{mark}\n3"}, {"a": None, "b": "4"}]


@pytest.mark.parametrize("data", [b"", b"\xef\xbb\xbf", b"\n\n"])
def test_an_empty_file(data):
    result = read(data)
    assert (result.sample.columns, result.rows, result.skipped) == (None, [], data.count(b"\n"))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_another_encoding_is_never_detected(encoding):
    data = "café,b\né,2\n".encode(encoding)
    with pytest.raises(RunError, match=r"input\.encoding"):
        read(data)
    assert read(data, encoding=encoding).rows == [{"café": "é", "b": "2"}]


def test_a_broken_header_stops_the_run():
    with pytest.raises(RunError, match=r"in:1: in the header, a quote opens a cell"):
        read('a,"b\n1,2\n')


@pytest.mark.parametrize("size", [16, 1000, 1 << 20])
def test_a_quote_left_open_in_a_file_far_over_the_limit(size):
    limits = Limits(chunk_bytes=size, record_bytes=200)
    result = read("a,b\n1,2\n" + '"open,3\n' + '4,""\n' * 2000, limits=limits)
    assert (codes(result), len(result.rows)) == ([(3, "quote")], 2001)
    assert max(result.sizes) <= 201


def test_a_quote_left_open_does_not_make_one_chunk_of_the_rest():
    result = read('a,b\n"open,3\n' + "4,5\n" * 2000, limits=Limits(chunk_bytes=100))
    assert (len(result.rows), max(result.sizes)) == (2000, 100)


@pytest.mark.parametrize("text", ["a,b\n1,2\n3," + "x" * 300 + "\n", "a" * 300, "\n" * 70_000])
def test_the_record_limit(text):
    with pytest.raises(RunError, match=r"limits\.record_bytes"):
        read(text, limits=Limits(record_bytes=200))


def test_lines_that_each_leave_a_quote_open_are_scanned_a_few_times_only(monkeypatch):
    text, scanned, end_of = "a,b\n" + 'x","y\n' * 500, [], records.end_of

    def counting(pattern, text, start, stop):
        scanned.append((end := end_of(pattern, text, start, stop)) - start)
        return end

    monkeypatch.setattr(records, "end_of", counting)
    assert len(read(text).rejects) == 500
    assert sum(scanned) < 20 * len(text)


@pytest.mark.parametrize("start", ["\ufeff", "x^", '"a\n\ufeff"'])
@pytest.mark.parametrize("last", ["", "short\n"])
def test_polars_splitting_a_large_chunk_into_blocks(start, last):
    text = "a,b\n" + f"{start},{'y' * 400}\n" * 3000 + f'1,"{"z" * 900_000}"\n' + last
    assert outcome(read(text, columnar=True)) == outcome(read(text))


def test_a_wide_file():
    text = "\n".join(",".join(f"c{at}" for at in range(20_000)) for _ in range(2))
    assert read(text).rows == [{f"c{at}": f"c{at}" for at in range(20_000)}]


def test_the_sample_holds_the_first_wanted_values():
    text = "a,b\n" + "1,2\n" * 17_000 + "bad\n" + "".join(f"{n:0100},2\n" for n in range(3000))
    result = read(text, wanted=Wanted(("A",), sample_rows=19_000))
    assert result.sample.rows == [{"A": row["A"]} for row in result.rows[:19_000]]


def test_compressed_sizes_add_up():
    result = read(gzip.compress(b"a\n" + b"1\n" * 50), name="a.gz", limits=Limits(chunk_bytes=9))
    assert (len(result.rows), sum(result.sizes)) == (50, result.sample.size)


def test_a_pipe_gives_records_as_they_come():
    reading, writing = os.pipe()
    with open(reading, "rb"), open(writing, "wb", buffering=0) as pipe:
        pipe.write(b'a,b\n1,2\n3,"x\n')
        file = InputFile(f"/dev/fd/{reading}", ReadOptions(format="csv"), Limits())
        items = reader.read(file, Wanted(sample_rows=10_000))
        assert next(items).stream
        assert next(items).decode(False).records == [{"a": "1", "b": "2"}]
        pipe.write(b'y"\n')
        assert next(items).decode(False).records == [{"a": "3", "b": "x\ny"}]
        file.close()


def test_a_repaired_row_is_read_as_its_file_was():
    (reject,) = read("a; b\n1; 2; 3\n4; 5\n").rejects
    context = json.loads(json.dumps(reject.context))
    assert context["format"] == "csv"
    assert reader.reread(b'1; "2; 3"', context) == {"a": "1", "b": "2; 3"}
    for raw, cause in (reject.raw, "3 cells"), (b"", "0 rows"), (b"1;2\n3;4", "2 rows"):
        with pytest.raises(Invalid, match=cause):
            reader.reread(raw, context)


def test_rows_need_no_polars():
    code = (
        "import sys; from tests.io.formats.text_files import read, write\n"
        "write(read('a,b\\n1,2\\n').rows); sys.exit('polars' in sys.modules)"
    )
    root = os.path.join(os.path.dirname(__file__), "..", "..", "..")
    assert subprocess.run([sys.executable, "-c", code], cwd=root).returncode == 0


def test_titles_above_a_very_long_header():
    result = read(f"Staff\nMay\nid,name,{'x' * 100_000}\n1,2,3\n", wanted=NAMES)
    assert (result.lines, result.rejects) == ([4], [])


@pytest.mark.parametrize("columnar", [False, True])
@pytest.mark.parametrize(
    ("quoting", "line", "cells"),
    [
        ("backslash", r'"say \"hi\", ok",c:\d', ['say "hi", ok', r"c:\d"]),
        ("backslash", '"a\\\\","\\n\n"', ["a\\", "\\n\n"]),
        ("none", '"Big" deal,""', ['"Big" deal', '""']),
        ("none", '"a,b"', ['"a', 'b"']),
    ],
)
def test_other_ways_of_quoting(quoting, line, cells, columnar):
    result = read(f"a,b\n{line}\n1,2\n", quoting=quoting, columnar=columnar)
    assert [list(row.values()) for row in result.rows] == [cells, ["1", "2"]]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_long_run_of_nulls_is_many_chunks_and_no_long_record(end):
    data = f"a{end}1{end * 70_002}2{end * 70_001}"
    result = read(data, limits=Limits(record_bytes=1000))
    assert [row["a"] for row in result.rows] == ["1", *[None] * 70_001, "2"]
    assert (result.lines[-1], result.skipped) == (70_004, 70_000)
    assert max(result.sizes) <= 1 << 16


@pytest.mark.parametrize("first", ["1", '"1"'])
def test_a_row_of_countless_cells_is_not_split_to_its_end(first):
    line = first + "," * (1 << 21)
    (reject,) = read(f"a,b\n1,2\n{line}\n").rejects
    assert reject.problem.message.startswith("the row has over 1048576 cells")
    assert reject.raw == line.encode()
    with pytest.raises(RunError, match="more than 1,048,576 columns"):
        read(line)


def test_compressed_bytes_get_advice_about_compression():
    with pytest.raises(RunError, match=r"input\.compression"):
        read(gzip.compress(b"a,b\n1,2\n", mtime=0))
