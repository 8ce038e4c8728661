"""Delimited text that can be read in two ways is read in the right one, or stops the run."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.io.formats.delimited.dialect import Dialect
from rowlift.io.formats.delimited.reader import decode
from rowlift.model.entity import FieldDef
from rowlift.model.errors import RunError
from rowlift.model.flow import Wanted
from rowlift.model.specs import Limits
from tests.io.formats.text_files import codes, outcome, read
from tests.support import SMALL_CHUNKS

both_lanes = pytest.mark.parametrize("columnar", [False, True])


def cells(result):
    return [list(row.values()) for row in result.rows]


def by_position(*fields):
    fields = [FieldDef(name=f"f{at}", position=at, **it) for at, it in enumerate(fields)]
    return Wanted(positions={it.position: it.name for it in fields}, fields=tuple(fields))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("A7;1,50\nB2;12,25\n", {"header": False}),
        ("A7;1,50\nB2;12,25\n", {"header": False, "wanted": by_position({}, {"type": "decimal"})}),
        ("A7;1,50\n" * 20 + "B2;1,5;x\n", {"header": False}),
        ("name, first;city\nLee, Bo;Oslo\n", {}),
        ("a,b,c|d\n1,2,3|4\n", {}),
    ],
)
def test_two_possible_delimiters_stop_the_run(text, options):
    with pytest.raises(RunError, match=r'(?s)in:1: .*"," or "[;|]".*input\.delimiter'):
        read(text, **options)
    assert read(text, delimiter=",", **options).rows


COMMA = {"type": "decimal", "decimal": ","}


@pytest.mark.parametrize(
    ("text", "options", "first"),
    [
        ("a;b (EUR, net)\nnut;1,50\n", {}, ["nut", "1,50"]),
        ("name, first;city\nLee, Bo;Oslo\n", {"wanted": Wanted(("city",))}, ["Lee, Bo", "Oslo"]),
        ("a,b,c\td\n1,2,3\t4\n", {"format": "tsv"}, ["1,2,3", "4"]),
        ("a,b\n1,2\n", {"format": "tsv"}, ["1", "2"]),
        ("A7;1,50\nB2;12\n", {"header": False}, ["A7", "1,50"]),
        ("1,50\n12,25\n", {"header": False, "wanted": by_position(COMMA)}, ["1,50"]),
        ("7,150\n8,200\n", {"header": False, "wanted": by_position({}, COMMA)}, ["7", "150"]),
        ("7,a;b\n", {"header": False, "wanted": by_position({"type": "int"}, {})}, ["7", "a;b"]),
    ],
)
def test_what_settles_the_delimiter(text, options, first):
    assert cells(read(text, **options))[0] == first


JOINED = 'id,item,n\n0,nut,1\n1,"Big,5\n2,bolt,6\n3,12",7\n4,pin,8\n'


@both_lanes
@pytest.mark.parametrize(
    "text",
    [
        JOINED,
        JOINED.replace(",", "\t"),
        JOINED.replace("\n", "\r\n"),
        JOINED.replace("2,bolt,6\n", ""),
        JOINED.replace("2,bolt,6\n", "2,bolt,6\n\n"),
        JOINED.replace('12",7', 'rod,12"'),
    ],
)
def test_rows_between_two_stray_quotes_stop_the_run(text, columnar):
    with pytest.raises(RunError, match=r"(?s)look like whole rows.*input\.quoting"):
        read(text, columnar=columnar)
    rows = read(text, columnar=columnar, quoting="none").rows
    assert (rows[1]["item"], rows[-1]["item"]) == ('"Big', "pin")


@pytest.mark.parametrize("columnar", [False, True])
def test_a_line_between_two_cells_with_line_breaks_may_have_a_row_of_commas(columnar):
    rows = read('a,b,c,d\n1,"l\nb","x,y","l\nb"\n', columnar=columnar).rows
    assert rows == [{"a": "1", "b": "l\nb", "c": "x,y", "d": "l\nb"}]


@pytest.mark.parametrize("option", ["", f"--set {SMALL_CHUNKS}"], ids=["whole", "in chunks"])
def test_the_line_of_the_stray_quote_is_named(option, folder):
    folder.write("in.tsv", JOINED.replace("0,nut,1\n", '0,"a\nb",1\n' * 20).replace(",", "\t"))
    folder.pipeline({"schema": {"fields": {"n": {"type": "int"}}}})
    done = folder.command(f"run p.yaml -i in.tsv -o out.jsonl {option}")
    assert done.returncode == 1
    assert "in.tsv:42: a quoted cell runs over 3 lines" in done.stderr
    assert "out.jsonl" not in folder.names()


@both_lanes
def test_cells_of_several_lines_that_are_no_rows(columnar):
    assert len(read(JOINED, quoting="standard", columnar=columnar).rows) == 3
    assert cells(read('id,note\n"1","a\nb,c"\n', columnar=columnar)) == [["1", "a\nb,c"]]
    assert cells(read('a,b\n"1\n2","3\n4"\n', columnar=columnar)) == [["1\n2", "3\n4"]]
    for value in "1 Main St\nSalem, OR", "Dear Bo\nthanks, again\nbye, Al", "a\nb\nc,d":
        assert cells(read(f'id,note\n1,"{value}"\n', columnar=columnar)) == [["1", value]]


LINES = ["1,2\n", '1,"a\n', '"a,b\n', 'a,b"\n', 'a, b"\n', 'a",b\r\n', 'a","b\n', "x\n", "\n"]


@given(st.lists(st.sampled_from(LINES), max_size=5))
def test_both_lanes_stop_at_the_same_line(lines):
    def reading(columnar):
        dialect = Dialect(",", columns=("a", "b"), assumed_quoting=True)
        try:
            return len(decode("".join(lines).encode(), dialect, columnar).records)
        except RunError as error:
            return error.place

    assert reading(True) == reading(False)


@pytest.mark.parametrize(
    ("comment", "table"),
    [
        ("# made by the till\n", "a,b\n1,2\n"),
        ("#made by the till\n", "a;b\n1;2\n3;4\n"),
        ("# made on Monday, 1 May\n", "a,b\n1,2\n3,4\n"),
        ("# one\n# two\n\n", "a\tb\n1\t2\n"),
        ("# till 3, aisle 4, Oslo\n", "a;b\n1;2\n"),
        ("# codes\n", "a\n1\n"),
    ],
)
def test_a_comment_above_the_header_is_named(comment, table):
    skip = comment.count("\n")
    with pytest.raises(RunError, match=rf"(?s)looks like a comment.*input\.skip to {skip} if"):
        read(comment + table)
    assert read(comment + table, skip=skip).rows == read(table).rows


@pytest.mark.parametrize("header", ["#,name", "#id,name", '"# of nuts",name'])
def test_a_header_may_start_with_a_number_sign(header):
    assert cells(read(f"{header}\n1,nut\n#2,bolt\n")) == [["1", "nut"], ["#2", "bolt"]]


@pytest.mark.parametrize("title", ["Account;0042;\n", "Account;0042;\nPeriod;May;\n"])
def test_a_title_with_a_trailing_separator(title):
    with pytest.raises(RunError, match=rf"input\.skip to {title.count(';') // 2} if"):
        read(title + "Date;Text;Amount\n1.5.24;card;2\n2.5.24;card;3\n")


def test_a_last_column_with_values_and_no_name_is_no_title():
    assert read("a;b;\nx;1;\ny;2;p\nz;3;q\n").sample.columns == ("a", "b", "C")


@both_lanes
@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize("end", ["\r\n\x1a", "\x1a", "\n\n\x1a\x1a"])
def test_ctrl_z_ends_a_file(end, size, columnar):
    limits = Limits(chunk_bytes=size)
    for text in "a\r\n1\r\nx\x1ay", "a,b\r\n1,2\r\n3,4":
        result = read(text + end, columnar=columnar, limits=limits)
        assert (result.rows, result.rejects) == (read(text).rows, [])


def test_ctrl_z_ends_a_fixed_width_file():
    result = read("ab\n12\n\x1a", format="fixed", widths={"a": 1, "b": 1})
    assert (cells(result), result.rejects) == ([["1", "2"]], [])


@both_lanes
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_mysql_dump(end, columnar):
    lines = ["1\t\\N", "2\t", '3\t"a\\tb\\\\N', "4\tc\\\td\\\ne\\0\rf", "\\N\t\\N", "5", "6\tplain"]
    text = end.join([*lines, ""])
    result = read(text, format="tsv", quoting="mysql", header=False, columnar=columnar)
    notes = [None, "", '"a\tb\\N', "c\td\ne\0\rf", None, "plain"]
    assert [row["B"] for row in result.rows] == notes
    assert codes(result) == [(8, "too_few_cells")]


values = st.none() | st.text('a"\\\t\n\r\0 N,', max_size=4)


@given(st.integers(1, 3).flatmap(lambda n: st.lists(st.tuples(*[values] * n))), st.integers(1, 30))
def test_whatever_mysql_dumps_is_read_back(rows, size):
    def dumped(value):
        escapes = {"\\": "\\\\", "\t": "\\\t", "\n": "\\\n", "\0": "\\0"}
        return "\\N" if value is None else value.translate(str.maketrans(escapes))

    names = "abc"[: len(rows[0]) if rows else 1]
    text = "".join("\t".join(map(dumped, row)) + "\n" for row in [names, *rows])
    options = {"format": "tsv", "quoting": "mysql", "skip": 0}
    whole = read(text, **options)
    assert cells(whole) == list(map(list, rows))
    chunked = read(text, columnar=True, limits=Limits(chunk_bytes=size), **options)
    assert outcome(chunked) == outcome(whole)
