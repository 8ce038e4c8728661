import tracemalloc
from decimal import Decimal

import pytest

from rowlift.model.errors import Invalid, PipelineError
from rowlift.steps.sets import key_table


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
        (b'id,name\n1,"a\n2,b\n3,12"\n', r"table\.csv:2: lookup table: a quoted cell runs over"),
    ],
)
def test_a_faulty_table_stops_the_load(lookup, content, message):
    with pytest.raises(PipelineError, match=message):
        lookup(content)


def test_a_missing_table_stops_the_load(entry):
    with pytest.raises(PipelineError, match=r"nowhere\.csv: lookup table: there is no such file"):
        entry("lookup", file="nowhere.csv", key="a", value="b")


@pytest.fixture(params=["in memory", "on disk"])
def either(request, monkeypatch):
    if request.param == "on disk":
        monkeypatch.setattr(key_table, "MOST_BYTES_IN_MEMORY", 200)


@pytest.mark.usefixtures("either")
class TestKeys:
    @pytest.mark.parametrize("key", [1, 1.0, Decimal("1.00")])
    @pytest.mark.parametrize(
        ("content", "file"),
        [
            (b"id,name\n10,b\n1,a\n", "t.csv"),
            (b"id,name\n10.0,b\n1.0,a\n", "t.csv"),
            (b'{"id": 10, "name": "b"}\n{"id": 1, "name": "a"}\n', "t.jsonl"),
            (b'{"id": 10.0, "name": "b"}\n{"id": 1.0, "name": "a"}\n', "t.jsonl"),
        ],
    )
    def test_equal_numbers_match(self, lookup, content, file, key):
        find = lookup(content, file, missing=None)
        assert [find(key), find(key * 10), find(key * 100), find(1.5)] == ["a", "b", None, None]

    def test_text_matches_a_number_only_in_a_plain_spelling(self, lookup):
        find = lookup(b'{"id": 2, "name": 0}\n{"id": 1.0, "name": "a"}\n', "t.jsonl", missing=None)
        assert [find(it) for it in ("1", "1.0", "01", "1e0", " 1", True)] == ["a", "a", *[None] * 4]

    def test_two_texts_must_be_the_same(self, lookup):
        find = lookup(b"id,name\n1.1,a\n1.10,b\n2,c\n")
        assert [find("1.1"), find("1.10")] == ["a", "b"]
        with pytest.raises(Invalid, match="give the field a number type"):
            find("2.0")

    def test_a_number_that_two_texts_spell_finds_neither(self, lookup):
        assert lookup(b"id,name\n1.0,a\n1.00,b\n", missing=None)(1) is None

    def test_equal_numbers_cannot_have_two_values(self, lookup):
        with pytest.raises(PipelineError, match="two values"):
            lookup(b'{"id": 1, "name": "a"}\n{"id": 1.0, "name": "b"}\n', "t.jsonl")

    def test_the_tables_columns_may_be_paths(self, lookup):
        rows = b'{"a": {"id": 1, "name": [1]}}\n{"a": {"id": 2, "name": [2.5]}}\n'
        assert lookup(rows, "t.jsonl", key="a.id", value="a.name")(2) == [2.5]

    def test_a_column_of_floats_in_both_lanes_and_any_worker(self, folder):
        folder.write("t.csv", "id,name\n1,a\n2,b\n")
        folder.write("in.jsonl", [{"id": it} for it in (1.0, None, 2.0, 3.0) * 5])
        table = {"file": "t.csv", "key": "id", "value": "name", "missing": "null"}
        folder.pipeline({"fields": {"id": {"type": "lookup", "parameters": table}}})
        records, _ = folder.both_lanes("in.jsonl")
        assert [it["id"] for it in records] == ["a", None, "b", None] * 5
        assert not folder.run("in.jsonl").functions[0].stateful


def test_a_large_table_is_not_held_in_memory(lookup, monkeypatch):
    monkeypatch.setattr(key_table, "MOST_BYTES_IN_MEMORY", 100_000)
    content = b"id,name\n" + b"".join(b"%d,%s\n" % (n, b"x" * 200) for n in range(20_000))
    lookup(b"id,name\n1,a\n")
    tracemalloc.start()
    try:
        find = lookup(content)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert find(19_999) == "x" * 200 and held < len(content) / 4
