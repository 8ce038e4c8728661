"""JSON Lines becomes a table only where the rows would have been the same."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.io.files.input_file import HeldBytes
from rowlift.io.formats.json import line_chunks
from rowlift.io.formats.json.codec import dumps
from rowlift.model.projection import Projection, projected

REGULAR = b'{"n":1,"x":1.5,"s":"a","b":true}\n' * 1200
"""More than the lines that are tried first, so that what follows is left to the final check."""


def decoded(data, columnar):
    return line_chunks.LinesChunk(HeldBytes(data, len(data)), 200, b"\n").decode(columnar)


def outcome(data, columnar):
    found = decoded(data, columnar)
    rows = found.records if isinstance(found.records, list) else found.records.rows()
    kinds = [list(map(type, row.values())) for row in rows]
    originals = found.originals(range(len(rows)))
    return list(map(dumps, rows)), kinds, originals, found.unreadable, found.line_count


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("escaped", [False, True])
def test_flat_records_make_a_table(separators, line_end, escaped):
    texts = [None, 'é "q"\n', "", "null", "a,", "\\", "😀/", "}", ","]
    rows = [
        {
            "s": text,
            "n": n or None,
            "x": n / 7,
            "e:" if escaped else "é:": n > 3 or None,
            "*": None,
            "^a$": n,
            "^.*$": text,
            "a b": text,
        }
        for n, text in enumerate(texts)
    ]
    lines = (json.dumps(row, separators=separators, ensure_ascii=escaped) for row in rows)
    table = decoded(line_end.join(lines).encode(), True).records
    assert not isinstance(table, list) and table.rows() == rows


VALUES = st.sampled_from(
    [
        *("1", "-0", "1.0", "1.50", "1e2", "1e+16", "1e16", "1e-7", "0.00001", "-0.0", "NaN"),
        *(str(2**63), str(-(2**63)), "0.1234567890123456789", "1e999", "null", "true", "01"),
        *(
            '"a"',
            '""',
            '"1"',
            r'"\u00e9"',
            r'"\ud800"',
            r'"\/"',
            r'"\u0000"',
            '"\t"',
            '"x, "',
            "[]",
            *('"', '"a', 'a"', '"a"b"', '"a" "b"', r'"a\"', r'"\q"', r"nul\u006c", "", "+1", " 1"),
        ),
    ]
)
ODD_LINES = st.sampled_from(
    [
        *("", "{}", "[1]", "{", '{"n":1}', '{"x":1.5,"n":1,"s":"a","b":true}'),
        '{"n":1,"n":2,"x":1.5,"s":"a","b":true}',
        '{"n":1,"x":1.5,"s":"a","b":true,"more":1}',
        '{"n":1,"x":1.5,"s":"a","b":true}{"n":1,"x":1.5,"s":"a","b":true}',
        '{"n":1,"x":1.5,\n"s":"a","b":true}',
    ]
)
ONE_ODD_VALUE = st.builds(
    lambda old, new: '{"n":1,"x":2.5,"s":"a","b":true}'.replace(old, new, 1),
    st.sampled_from(["1", "2.5", '"a"', "true"]),
    VALUES,
)


@given(ONE_ODD_VALUE | ONE_ODD_VALUE | ODD_LINES, st.booleans())
def test_any_late_line_gives_what_the_rows_give(line, spaced):
    data = REGULAR + line.encode() + b"\n"
    data = data.replace(b'":', b'": ').replace(b',"', b', "') if spaced else data
    assert outcome(data, True) == outcome(data, False)


@given(ONE_ODD_VALUE | ODD_LINES, st.sampled_from("nxsb"), st.sampled_from(["1.5", "[1, [2]]"]))
def test_a_late_value_that_no_step_reads_gives_what_the_rows_give(line, read, first):
    data = REGULAR.replace(b"1.5", first.encode(), 1) + line.encode() + b"\n"
    with projected(Projection.of([[read]])):
        as_table, as_rows = outcome(data, True), outcome(data, False)
    assert (as_table[0], as_table[2:]) == (as_rows[0], as_rows[2:])


@pytest.mark.parametrize(
    ("cells", "rejects"),
    [(["1,2", "3"], 1), (["[1", "2]"], 2), (["[" * 200 + "]" * 200], 1), (["1.10", "[2 ]"], 0)],
)
def test_cells_that_no_step_reads_are_each_one_value(cells, rejects):
    data = "".join(f'{{"s":"a","x":{it}}}\n' for it in ["1"] * 3000 + cells).encode()
    with projected(Projection.of([["s"]])):
        found = decoded(data, True)
    assert (len(found.unreadable), isinstance(found.records, list)) == (rejects, bool(rejects))


SCRAPS = [b"", *(bytes([it]) for it in b'",:{}\\ \r\n\0-0.eu\xc3\xa9'), b"null", b',"', b'}\n{"s":']


@given(
    st.sampled_from([(",", ":"), (", ", ": ")]),
    st.sampled_from(["\n", "\r\n"]),
    st.lists(
        st.tuples(st.integers(0, 150), st.integers(0, 3), st.sampled_from(SCRAPS)), max_size=3
    ),
)
def test_damaged_lines_make_a_table_only_of_the_same_records(separators, line_end, edits):
    rows = [{"s": it, "n": 10, "x": 0.5, "b": False, "t": it} for it in ("é", None, "")]
    lines = [json.dumps(it, separators=separators, ensure_ascii=False) + line_end for it in rows]
    data = "".join(lines).encode()
    for at, size, scrap in edits:
        data = data[:at] + scrap + data[at + size :]
    table = decoded(data, True).records
    if isinstance(table, list):
        assert edits
    else:
        plain = decoded(data, False)
        assert (repr(table.rows()), table.height) == (repr(plain.records), plain.line_count)


@pytest.mark.parametrize("opening, closing", [(b"[", b"]"), (b'{"a":', b"}")])
def test_a_late_record_of_great_depth_is_one_reject(opening, closing):
    deep = b'{"n":' + opening * 300_000 + b"1" + closing * 300_000 + b"}\n"
    found = decoded(REGULAR + deep, True)
    assert (len(found.records), len(found.unreadable)) == (1200, 1)


@pytest.mark.parametrize("before", [0, 5, 100])
@pytest.mark.parametrize("odd", [b'{"n":1}\n', b'{"n":[1],"x":1.5,"s":"a","b":true}\n'])
def test_an_early_odd_line_keeps_only_its_own_chunk_in_rows(before, odd):
    data = b"".join(REGULAR.splitlines(keepends=True)[:before]) + odd + REGULAR
    assert decoded(data, True).records == list(map(json.loads, data.splitlines()))


def test_a_field_that_starts_with_nulls_takes_its_type_from_later_lines():
    table = decoded(b'{"n":null}\n' * 500 + b'{"n":1}\n', True).records
    assert table.rows() == [{"n": None}] * 500 + [{"n": 1}]


@pytest.mark.parametrize("text", [b"\xff", b"\xc3", b"\xed\xa0\x80"])
def test_text_that_is_not_utf_8_makes_no_table(text):
    lines = b'{"s":"a"}\n{"s":"%b"}\n'
    assert decoded(lines % "é".encode(), True).records.rows() == [{"s": "a"}, {"s": "é"}]
    assert decoded(lines % text, True).records == [{"s": "a"}]
