"""A replay takes the advice that a reject gives."""

import pytest


def replayed(folder, name, data, first, second):
    folder.write(name, data)
    folder.pipeline()
    folder.run(name, "out.jsonl", *first)
    (folder.path / "rejects.jsonl").rename(folder.path / "first.jsonl")
    folder.run("first.jsonl", "again.jsonl", *first, *second, input_format="rejects")
    return folder.records("again.jsonl")


@pytest.mark.parametrize(
    ("name", "data", "first"),
    [
        ("in.csv", b"a;b\nJos\xe9;1\nAnn\nRen\xe9\n", ["input.delimiter=;"]),
        ("in.fwf", b"a   b\nJos\xe91\nAnn\nRen\xe9\n", ["input.widths={a: 4, b: 1}"]),
    ],
)
def test_encoding_and_padding(folder, name, data, first):
    rows = replayed(folder, name, data, first, ["input.encoding=cp1252", "input.short_rows=pad"])
    assert rows == [{"a": "José", "b": "1"}, {"a": "Ann", "b": None}, {"a": "René", "b": None}]


def test_encoding_of_json(folder):
    data = b'{"a": 1}\n{"a": "\x80"}\n'
    assert replayed(folder, "in.jsonl", data, [], ["input.encoding=cp1252"]) == [{"a": "€"}]


def test_text_that_the_first_run_converted_is_not_converted_twice(folder):
    second = "input.encoding=latin-1", "input.short_rows=pad"
    rows = replayed(folder, "in.csv", b"a,b\n\xe9,\x81\n\xe9\n", ["input.encoding=cp1252"], second)
    assert rows == [{"a": "é", "b": "\x81"}, {"a": "é", "b": None}]


def test_bytes_that_are_still_bad_are_kept(folder):
    assert replayed(folder, "in.csv", b"a,b\n\xe9,\x81\n", [], ["input.encoding=cp1252"]) == []
    assert folder.records("rejects.jsonl") == folder.records("first.jsonl")


def test_quoting(folder):
    rows = replayed(folder, "in.tsv", b'a\tb\n"Big" deal\t1\n', [], ["input.quoting=none"])
    assert rows == [{"a": '"Big" deal', "b": "1"}]
    assert "input.quoting" in folder.records("first.jsonl")[0]["errors"][0]["message"]
