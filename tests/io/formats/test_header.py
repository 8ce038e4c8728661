import pytest

from rowlift.io.formats.header import Header, read_header
from rowlift.model.errors import RunError
from rowlift.model.flow import Wanted
from rowlift.model.specs import ReadOptions


def header(text, *names, positions=None, **options):
    head = [[cell or None for cell in line.split(",")] for line in text.split("/")]
    wanted = Wanted(names, positions or {})
    return read_header(list(enumerate(head, 1)), ReadOptions(**options), wanted, "in")


def test_names_take_the_pipelines_spelling():
    found = header(" ID ,Cafe\u0301,Other /1,2,3", "id", "café")
    assert found == Header(("id", "café", "Other "), 1)


def test_an_exact_match_comes_first():
    assert header("ID,id", "id").columns == ("ID", "id")


@pytest.mark.parametrize(("text", "names"), [("a,b,a", ()), ("A,b,a ", ("a",))])
def test_repeated_names(text, names):
    with pytest.raises(RunError, match='in:1: columns 1 and 3 of the header are both called "a"'):
        header(text, *names)


@pytest.mark.parametrize(
    ("text", "names", "line"),
    [
        ("Staff//id,name/1,x", ["name"], 3),
        ("Staff,/id,name/1,x", ["name"], 2),
        ("Name/id,name/1,x", ["id", "name"], 2),
        ("By,Ann/id,name/1,x", ["id", "name"], 2),
        ("Who,,Where,/first,last,city,zip/a,b,c,d", ["zip"], 2),
    ],
)
def test_titles_are_passed_over(text, names, line):
    assert header(text, *names).line == line


@pytest.mark.parametrize(
    "text", ["id,via/1,post/2,email", ",via/1,email/2,post", "id,via/1,email,x/2,post"]
)
def test_a_value_that_equals_a_name_is_not_a_header(text):
    assert header(text, "email").line == 1


def test_a_title_is_refused_unless_skip_says_otherwise():
    with pytest.raises(RunError, match=r"input\.skip to 1 if the header is line 2"):
        header("Staff,,/a,b,c/1,2,3")
    assert header("Staff,,/a,b,c/1,2,3", skip=1) == Header(("a", "b", "c"), 2)
    assert header("Staff,,/a,b,c/1,2,3", skip=0) == Header(("Staff", "B", "C"), 1)


def test_empty_names():
    assert header("x,,y,,/1,2,3,4,").columns == ("x", "B", "y", "D")


def test_positions():
    found = header("title/1,2,3/4,5,6", "c", positions={0: "B"}, header=False, skip=1)
    assert found == Header(("B", "B_", "c"), 1)


def test_no_rows():
    assert header(",/ ") is None


def test_padded_rows_are_as_wide_as_the_widest():
    assert header("1/2/3,4", header=False).columns == ("A",)
    assert header("1/2/3,4", header=False, short_rows="pad").columns == ("A", "B")
