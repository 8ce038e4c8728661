import pytest

from rowlift.model.errors import Invalid, PipelineError


@pytest.fixture
def lookup(entry, tmp_path):
    def make(content, file="table.csv", **parameters):
        (tmp_path / file).write_bytes(content)
        parameters = {"key": "id", "value": "name", **parameters}
        loaded = entry("lookup", file=file.replace("$", "$$"), **parameters)
        return lambda value: loaded.call(value, {}, *loaded.extra)

    return make


def test_keys_compare_as_text(lookup):
    find = lookup(b"id,name\n007,Bond\n8,Eight\n9,\n")
    assert [find("007"), find(8), find("9")] == ["Bond", "Eight", None]
    with pytest.raises(Invalid, match="the key is not in"):
        find(7)


@pytest.mark.parametrize(("missing", "expected"), [(None, None), ("null", None), ("keep", "x")])
def test_a_missing_key(lookup, missing, expected):
    assert lookup(b"id,name\n1,a\n", missing=missing)("x") == expected


def test_the_table_is_read_like_any_input(lookup):
    find = lookup("ID;Name\r\n1;Zoë\r\n".encode("cp1252"), "$$.csv", options={"encoding": "cp1252"})
    assert find(1) == "Zoë"


def test_nested_values_are_copied(lookup):
    find = lookup(b'{"id": 1, "name": ["a"]}\n', "table.jsonl")
    find("1").append("changed")
    assert find("1") == ["a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"id,name\n1,a\n1,a\n1,b\n", 'two values for the key "1"'),
        (b"id,names\n1,a\n", r'no column "name"[\s\S]*use "names"'),
        (b"id,name\n1,a\n2,b,c\n", r"table\.csv:3: lookup table"),
    ],
)
def test_a_faulty_table_stops_the_load(lookup, content, message):
    with pytest.raises(PipelineError, match=message):
        lookup(content)


def test_a_missing_table_stops_the_load(entry):
    with pytest.raises(PipelineError, match=r"nowhere\.csv: lookup table: there is no such file"):
        entry("lookup", file="nowhere.csv", key="a", value="b")
