import json
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowlift.io.formats.json.encoding import encode_lines
from rowlift.io.formats.json.tables import encode_table
from rowlift.model.columns import Table, column_of
from rowlift.model.flow import Shape
from tests.io.formats.json_harness import read, write

A, B = {"a": 1}, {"a": 2}


@pytest.mark.parametrize("late", ["plain", None, '"', '\\"', "\\", "\n", "\x1f", "\x7f é {}"])
@pytest.mark.parametrize("key", ["k", "", "{0}", "^.*$", 'a"b'])
def test_a_long_table_gives_the_bytes_of_its_rows(key, late):
    values = {key: [*"ab" * 1100, late], "x": [0.00001, None, 1e-7, -0.0] * 550 + [1e15]}
    values |= {"b": [True, None] * 1100 + [False], "n": list(range(2201))}
    table = Table({name: column_of(it) for name, it in values.items()}, 2201)
    assert encode_table(table, 200) == encode_lines(table.rows(), 200)


def test_untouched_lines_keep_order_nulls_and_digits(tmp_path):
    data = b'{"z":18446744073709551617,"a":null}\n{"a":[1.10,20.0,1e5,0.123456789012345678901]}\n'
    assert write(tmp_path / "out.jsonl", read(tmp_path / "in.jsonl", data).rows) == (data, [])


@pytest.mark.parametrize(
    ("batches", "options", "expected"),
    [
        ([], {}, b"[]\n"),
        ([[], [A], [], [B, A]], {}, b'[\n{"a":1},\n{"a":2},\n{"a":1}\n]\n'),
        ([[A, B]], {"line_end": "crlf"}, b'[\r\n{"a":1},\r\n{"a":2}\r\n]\r\n'),
        ([[A]], {"records": "data.items"}, b'{"data":{"items":[\n{"a":1}\n]}}\n'),
        ([[]], {"records": "x"}, b'{"x":[]}\n'),
    ],
)
def test_arrays(tmp_path, batches, options, expected):
    assert write(tmp_path / "out.json", *batches, **options)[0] == expected


def test_characters_that_the_encoding_lacks_are_escaped(tmp_path):
    data, _ = write(tmp_path / "out.jsonl", [{"a": "é😀"}], encoding="cp1252")
    assert data == b'{"a":"\xe9\\ud83d\\ude00"}\n'


@pytest.mark.parametrize("computed", [None, frozenset({"x", "absent"})])
def test_odd_records_are_refused_alone_and_none_is_changed(tmp_path, computed):
    loop = []
    loop.append(loop)
    moment = datetime(2024, 1, 2, tzinfo=UTC)
    rows = [{"n": n, "x": 0.5} for n in range(900)]
    odd = {3: float("nan"), 300: {1}, 301: "\udc80", 302: loop, 303: [[[]]], 800: moment}
    for position, value in odd.items():
        rows[position]["x"] = value
    shape = Shape(computed=computed)
    data, refused = write(tmp_path / "out.jsonl", rows, shape=shape, limits={"nesting": 3})
    assert refused == [
        (3, "x", "not_finite"),
        (300, "x", "unwritable"),
        (301, "x", "encoding"),
        (302, None, "nesting"),
        (303, None, "nesting"),
    ]
    written = {row["n"]: row["x"] for row in map(json.loads, data.splitlines())}
    assert list(written) == [n for n in range(900) if n not in odd or n == 800]
    assert (written[800], rows[800]["x"]) == ("2024-01-02T00:00:00+00:00", moment)


offsets = st.integers(-86399, 86399).map(lambda seconds: timezone(timedelta(seconds=seconds)))
NAMES = st.text(max_size=3) | st.sampled_from(["*", "^a.*$", "literal", "\ud800"])
KINDS = [
    st.text(),
    st.text(st.sampled_from('a"\\\n\x00\x7f,\ud800')),
    st.integers(-(2**63), 2**63 - 1),
    st.integers() | st.floats(),
    st.floats(),
    st.floats(-1e16, 1e16),
    st.booleans(),
    st.dates(),
    st.datetimes(timezones=st.none() | st.just(UTC) | offsets).map(lambda it: it.replace(fold=0)),
    st.builds(
        lambda units, scale: Decimal(f"{units}E-{scale}"),
        st.integers(-(2**63), 2**63 - 1) | st.integers(-20, 20),
        st.integers(0, 8),
    ),
    st.lists(st.text(max_size=2), max_size=2),
    st.none(),
]


@settings(max_examples=300)
@given(st.data(), st.integers(0, 4), st.lists(NAMES, unique=True, max_size=3))
def test_a_table_gives_the_bytes_of_its_rows(draw, height, names):
    def column():
        kind = draw.draw(st.sampled_from(KINDS))
        kind = kind | st.none() if draw.draw(st.booleans()) else kind
        return column_of(draw.draw(st.lists(kind, min_size=height, max_size=height)))

    table = Table({name: column() for name in names}, height)
    assert encode_table(table, 200) == encode_lines(table.rows(), 200)


def test_polars_agrees_on_every_character_and_size_of_float():
    floats = [digits * 10.0**power for power in range(-323, 15) for digits in (1, -1.5, 10 / 3)]
    for values in ["".join(map(chr, [*range(0xD800), *range(0xE000, 0x110000)]))], floats:
        # Beside a decimal, a column is spelled piecemeal and not by Polars' JSON writer.
        for other in 1, Decimal(1):
            columns = {"a": column_of(values), "b": column_of([other] * len(values))}
            table = Table(columns, len(values))
            assert encode_table(table, 200) == encode_lines(table.rows(), 200)
