"""A sample that is not split into cells settles just what its rows would."""

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rowlift.config import load_pipeline
from rowlift.io.files.input_file import InputFile
from rowlift.io.formats.delimited.dialect import Dialect, full_lines, grammar_of
from rowlift.io.formats.delimited.reader import read
from rowlift.io.formats.text_table import UnsplitRows
from rowlift.model.flow import Wanted
from rowlift.model.specs import Limits, ReadOptions
from rowlift.steps import schema

NUMBERS = ["", "1", "-1.500", "1,5", '"1,5"', "1.234.567", "."]
DAYS = ["", "2024-01-02", "2024-13-01T10:00", "31/01/2024", '""', "2024/01/31"]
NOTES = ["", "x", '"a;b"', '"a', '"\n1,5;31/01/2024;"', "x\r1,5;;"]


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    return tmp_path_factory.mktemp("samples")


def rows_in(place, text, count=10_000):
    (place / "in.csv").write_bytes(text.encode())
    file = InputFile(str(place / "in.csv"), ReadOptions(delimiter=";"), Limits())
    rows = next(read(file, Wanted(("n", "day"), sample_rows=count))).rows
    file.close()
    return rows


@pytest.fixture(scope="module")
def declared(place):
    steps = [{"schema": {"fields": {"n": "double", "day": "date"}}}]
    (place / "p.yaml").write_text(json.dumps({"steps": steps}))
    return load_pipeline(str(place / "p.yaml")).steps[0].schema


@given(lines=st.lists(st.tuples(*map(st.sampled_from, (NUMBERS, DAYS, NOTES))), max_size=2))
def test_usual_forms_settle_nothing(place, declared, lines):
    rows = rows_in(place, "\n".join(["n;day;note", *map(";".join, lines)]))
    if isinstance(rows, UnsplitRows) and rows.surely_have(schema.usual_forms(declared)):
        assert schema.settle(declared, rows, ()) == {}


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("before", ["x;1;2024-01-02;y", "x", "x;1;;y;z", "x;1;;y\rx", ";;;"])
def test_no_line_hides_the_spelling_of_the_next(place, declared, before, end):
    rows = rows_in(place, end.join(["a;n;day;b", before, "x;1,5;;y", "x;1;;y"]))
    assert not rows.surely_have(schema.usual_forms(declared))


@given(text=st.text(';x"\r\n', max_size=12))
@example('x"x";x')
@example('x;"x"x')
@example('";\n";x')
@example("x;\rx\n")
@example("x;\r\n;\r\n")
def test_full_lines_are_regular(text):
    dialect = Dialect(";", columns=("a", "b"))
    if full_lines(text, dialect):
        assert grammar_of(dialect).regular_lines.fullmatch(text.removesuffix("\n") + "\n")


def test_a_long_file_with_a_few_quoted_cells_stays_unsplit(place, declared):
    lines = '1.5;2024-01-02;"a;""b"\n' + "2;;c\n" * 99
    rows = rows_in(place, "n;day;note\n" + lines * 300)
    assert rows.surely_have(schema.usual_forms(declared)) and len(rows) == 10_000
    rows = rows_in(place, 'n;day;note\n"1,5";;\n' + lines)
    assert not rows.surely_have(schema.usual_forms(declared))


def test_rows_that_were_handed_out_are_not_vouched_for(place, declared):
    rows, forms = rows_in(place, "n;day\n1.5;2024-01-02\n"), schema.usual_forms(declared)
    assert rows.surely_have(forms)
    assert rows == [{"n": "1.5", "day": "2024-01-02"}]
    assert not rows.surely_have(forms)


@pytest.mark.parametrize("filler", ["", "\n", ";\n", "1\n", "1;2;3\n", '"1;"\n'])
def test_a_long_file_fills_its_sample_despite_lines_that_are_no_records(place, filler):
    lines = (f"{it};{'x' * (it // 100)}\n{filler}" for it in range(9000))
    rows = rows_in(place, "n;day\n" + "".join(lines), 6000)
    assert [int(it["n"]) for it in rows] == list(range(6000))
