import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.model.errors import Invalid, PipelineError
from rowlift.model.messages import BINARY, Message
from tests.steps.payloads.support import problem, transformer

INTEGERS = [f"{sign}{bits}" for sign in "ui" for bits in (8, 16, 32, 64)]
COUNTED = [{"name": "n", "type": "i8"}, {"name": "s", "type": "string", "lengthField": "n"}]
FIXED = [{"name": "s", "type": "string", "length": 4}]


def read(members, data):
    return json.loads(transformer("struct-to-json", members=members)(Message(data, BINARY)).payload)


@given(
    st.lists(st.tuples(st.sampled_from(INTEGERS), st.binary(min_size=8, max_size=8)), min_size=1)
)
def test_integers(parts):
    parts = [(kind, data[: int(kind[1:]) // 8]) for kind, data in parts]
    members = [{"name": f"m{n}", "type": kind} for n, (kind, _) in enumerate(parts)]
    expected = [int.from_bytes(data, "little", signed=kind[0] == "i") for kind, data in parts]
    assert list(read(members, b"".join(data for _, data in parts)).values()) == expected


def test_floats_keep_their_exact_value():
    members = [{"name": "f", "type": "float"}, {"name": "d", "type": "double"}]
    assert read(members, struct.pack("<fd", 0.1, 0.1)) == {"f": 0.10000000149011612, "d": 0.1}


def test_only_a_fixed_string_loses_its_padding():
    assert read(FIXED, b"a\0b\0") == {"s": "a\0b"}
    assert read(COUNTED, b"\2a\0") == {"n": 2, "s": "a\0"}


@pytest.mark.parametrize(
    ("members", "data", "field", "code"),
    [
        (FIXED, b"abc", "s", "too_short"),
        (FIXED, b"abcde", None, "too_long"),
        (FIXED, b"abc\xff", "s", "encoding"),
        (COUNTED, b"\xff", "n", "malformed"),
        ([{"name": "f", "type": "float"}], b"\0\0\xc0\x7f", "f", "not_finite"),
    ],
)
def test_rejects(members, data, field, code):
    found = problem(transformer("struct-to-json", members=members), Message(data, BINARY))
    assert (found.field, found.code) == (field, code)


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([], 'needs the parameter "members"'),
        ("a", "must be a list"),
        ([{"type": "u8"}], "fault in member 1"),
        ([{"name": "a", "type": "u8", "size": 1}], "unknown field"),
        ([{"name": "a", "type": "u24"}], "type must be one of"),
        ([{"name": "a", "type": "u8", "length": 1}], "takes no length"),
        ([{"name": "a", "type": "string"}], "exactly one of"),
        ([{"name": "a", "type": "string", "length": -1}], ">= 0"),
        (FIXED * 2, "name is taken"),
        (COUNTED[::-1], "earlier integer"),
        ([{"name": "n", "type": "float"}, COUNTED[1]], "earlier integer"),
    ],
)
def test_bad_members_stop_the_load(members, cause):
    with pytest.raises(PipelineError, match=cause):
        transformer("struct-to-json", members=members)


@given(st.sampled_from(INTEGERS), st.binary(max_size=3), st.binary(max_size=12))
def test_any_bytes_are_read_whole_or_rejected(kind, text, noise):
    members = [{"name": "n", "type": kind}, COUNTED[1]]
    width = int(kind[1:]) // 8
    for data in noise, len(text).to_bytes(width, "little") + text:
        try:
            got = read(members, data)
        except Invalid as invalid:
            assert invalid.problems[0].code in ("too_short", "too_long", "encoding", "malformed")
        else:
            assert got["n"].to_bytes(width, "little") + got["s"].encode() == data
