import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import cbor2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowlift.io.formats.cbor import CborEncoder, encode_item
from rowlift.io.formats.json.codec import dumps, loads
from rowlift.model.errors import RunError
from rowlift.model.flow import Shape
from tests.io.formats.json_harness import read, write

A, B = {"a": 1}, {"a": 2}
ITEMS = cbor2.dumps(A) + cbor2.dumps(B)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cbor")


def test_the_examples_of_the_standard(folder, shared):
    examples = json.loads((shared / "conformance/cbor/appendix_a.json").read_text())
    # RFC 8949 withdrew this example: simple values below 32 have no two-byte form.
    examples = [it for it in examples if it["hex"] != "f818"]
    items = [b"\xa1\x61v" + bytes.fromhex(example["hex"]) for example in examples]
    got = read(folder / "in.cbor", b"".join(items), limits={"chunk_bytes": 16})
    assert (len(got.rows), got.faults) == (len(examples), [])
    for example, item, row in zip(examples, items, got.rows, strict=True):
        if "decoded" in example:
            assert repr(row["v"]) == repr(example["decoded"])
        written, _ = write(folder / "out.cbor", [row])
        assert repr(cbor2.loads(written)) == repr(cbor2.loads(item))


def test_integer_keys_are_text_to_a_pipeline_and_integers_again_in_cbor(folder):
    data = cbor2.dumps({-2: b"\xff", 10: {1: True}})
    (row,) = read(folder / "in.cbor", data).rows
    assert row["10"]["1"] is True
    assert dumps(row) == b'{"-2":"/w==","10":{"1":true}}'
    assert write(folder / "out.cbor", [row])[0] == data


def test_tags_and_nanoseconds_pass_through(folder):
    tags = {
        "set": (258, [2, 1]),
        "own": (999, {1: 2}),
        "at": (0, "2024-01-02T03:04:05.123456789+01:00"),
    }
    data = cbor2.dumps({name: cbor2.CBORTag(*tag) for name, tag in tags.items()})
    assert write(folder / "out.cbor", read(folder / "in.cbor", data).rows)[0] == data


@pytest.mark.parametrize("chunk_bytes", [1, 1000])
@pytest.mark.parametrize("layout", [b"%b", b"\x82%b", b"\x9f%b\xff", b"\xd9\xd9\xf7\x98\x02%b"])
def test_an_array_of_maps_reads_like_a_sequence(folder, layout, chunk_bytes):
    got = read(folder / "in.cbor", layout % ITEMS, limits={"chunk_bytes": chunk_bytes})
    assert (got.rows, got.lines, got.faults) == ([A, B], [1, 2], [])


@pytest.mark.parametrize(
    ("item", "code"),
    [
        (b"\x07", "not_a_record"),
        (b"\xa1\x41a\x01", "not_a_record"),
        (b"\xa1\x61a\x61\xff", "malformed"),
        (b"\xbf\x61a\x01\x61a\x9f\x02\xff\xff", "malformed"),
        (b"\xa2\x01\x00\x611\x00", "repeated_key"),
        (b"\xa1\x61a\xd8\x1c\x81\xd8\x1d\x00", "malformed"),
        (b"\xa1\x61a\xc0\x01", "malformed"),
        (b"\xa1\x61a" + b"\x81" * 199 + b"\x80", "nesting"),
        (b"\xa1\x61a" + b"\x81" * 9000 + b"\x80", "nesting"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_item_is_one_reject(folder, item, code):
    got = read(folder / "in.cbor", ITEMS + item + ITEMS)
    assert (got.lines, got.faults, got.unreadable[0][0].raw) == ([1, 2, 4, 5], [(3, code)], item)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (ITEMS + b"\xa1\x61", "cut short"),
        (ITEMS + b"\x5b" + b"\x7f" * 8, "cut short"),
        (b"\x83" + ITEMS, "cut short"),
        (b"\x9f" + ITEMS, "cut short"),
        (ITEMS + b"\x1c" + ITEMS, "not valid CBOR"),
        (ITEMS + b"\xff", "not valid CBOR"),
    ],
)
def test_damage_that_hides_the_next_item_fails_the_run(folder, data, words):
    with pytest.raises(RunError, match=f"in.cbor:3: .*{words}"):
        read(folder / "in.cbor", data)


def test_writing(folder):
    same = {"d": Decimal("1.50"), "on": date(2024, 1, 2), "at": datetime(2024, 1, 2, tzinfo=UTC)}
    changed = {
        "naive": datetime(2024, 1, 2),
        "time": time(3),
        "n": loads(b"[1.10, 0.10000000000000000001]"),
    }
    rows = [same, {"a": {1}}, changed, {"a": "\ud800"}]
    _, refused = write(folder / "out.cbor", rows)
    assert refused == [(1, "a", "unwritable"), (3, "a", "encoding")]
    assert read(folder / "out.cbor").rows == [
        same,
        {
            "naive": "2024-01-02T00:00:00",
            "time": "03:00:00",
            "n": [1.1, Decimal("0.10000000000000000001")],
        },
    ]


@settings(max_examples=300)
@given(
    st.lists(
        st.binary(max_size=3)
        | st.sampled_from(
            [b"\xa1\x61a", b"\xa1\x01", b"\x81", b"\xa0", b"\xbf", b"\xff", b"\xc4\x82", b"\xc1"]
        ),
        max_size=8,
    )
)
def test_any_bytes_give_one_outcome(folder, parts):
    def outcome(chunk_bytes):
        try:
            got = read(folder / "in.cbor", b"".join(parts), limits={"chunk_bytes": chunk_bytes})
        except RunError as error:
            return str(error)
        return got.originals, got.unreadable, write(folder / "out.cbor", got.rows)

    assert outcome(1) == outcome(1000)


@pytest.mark.parametrize("count", [1, 23, 24, 255, 256, 600])
@pytest.mark.parametrize("odd", [None, "\ud800", [1], datetime(2024, 1, 2)])
def test_records_written_together_are_as_each_alone(count, odd):
    rows = [{"n": n, "x": n / 3, "day": date(2024, 1, 2), "odd": None} for n in range(count)]
    rows[-1]["odd"] = odd
    part = CborEncoder(9).encode(rows, Shape())
    kept = rows[:-1] if odd == "\ud800" else rows
    assert bytes(part.data) == b"".join(encode_item(row, 9) for row in kept)
    assert (part.count, [at for at, _ in part.refused]) == (len(kept), [*range(len(kept), count)])
