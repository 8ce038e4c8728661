import pytest

from tests.support import row_step

SOUND = [r'{"a": "\u003a", "b": {"a": "x\":"}}', r'{"a" : "\\u003a", "t": "12:00"}']


@pytest.mark.parametrize(
    "layout", ["{}\n{}\n{}\n", "[{},\n{},\n{}]", '{{"items": [{},\n{},\n{}]}}']
)
@pytest.mark.parametrize(
    "text",
    [
        '{"a":1,"a":1}',
        '{"b": [{"a" : 1.10, "a" : 2}]}',
        r'{"a":1,"\u0061":2}',
        r'{"a":1,"a":"\u003A"}',
    ],
)
def test_a_repeated_key_rejects_its_record(folder, layout, text):
    folder.write("in.json", layout.format(SOUND[0], text, SOUND[1]))
    folder.pipeline(row_step("filter", 'return row.get("b") != 1'))
    folder.run("in.json", "out.jsonl", *["input.records=items"] * ("items" in layout))
    assert [row["a"] for row in folder.records("out.jsonl")] == [":", r"\u003a"]
    (reject,) = folder.records("rejects.jsonl")
    assert (reject["line"], reject["raw"], reject["errors"][0]["code"]) == (2, text, "repeated_key")


@pytest.mark.parametrize(
    "last", ['{"t": "1:2", "t": "3:4"}', '{"t": 1, "t": ":"}', '{"a": 1, "a": 2}']
)
def test_colons_in_text_do_not_hide_it(folder, last):
    folder.write("in.jsonl", f'{{"t": "12:00"}}\n{last}\n')
    folder.pipeline()
    assert folder.run("in.jsonl").rejected == 1


def test_it_is_found_among_blank_and_broken_lines(folder):
    folder.write("in.jsonl", b'{"a":1}\n\n{"a":\n\xef\xbb\xbf{"a":2}\n{"a":3,"a":4}\n')
    folder.pipeline()
    records, rejects = folder.both_lanes("in.jsonl", columns=False)
    assert records == [{"a": 1}, {"a": 2}]
    assert [it["errors"][0]["code"] for it in rejects] == ["malformed", "repeated_key"]
