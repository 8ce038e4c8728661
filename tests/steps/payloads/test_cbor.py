import json
import random

import cbor2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.model.errors import Invalid
from rowlift.model.messages import CBOR, Message
from tests.steps.payloads.support import transformer

convert = transformer("cbor-to-json")

# The examples of the standard that have no one form in JSON. A word is the code of a reject.
NOT_JSON = {
    **dict.fromkeys(["f97c00", "f97e00", "f9fc00", "fa7f800000", "fa7fc00000"], "not_finite"),
    **dict.fromkeys(["faff800000", "fb7ff0000000000000", "fb7ff8000000000000"], "not_finite"),
    "fbfff0000000000000": "not_finite",
    **dict.fromkeys(["f7", "f0", "f8ff"], "unwritable"),
    "f818": "malformed",  # RFC 8949 withdrew it.
    "c074323031332d30332d32315432303a30343a30305a": b'"2013-03-21T20:04:00Z"',
    "c11a514b67b0": b"1363896240",
    "c1fb41d452d9ec200000": b"1363896240.5",
    "d74401020304": b'"AQIDBA=="',
    "d818456449455446": b'"ZElFVEY="',
    "d82076687474703a2f2f7777772e6578616d706c652e636f6d": b'"http://www.example.com"',
    "40": b'""',
    "4401020304": b'"AQIDBA=="',
    "5f42010243030405ff": b'"AQIDBAU="',
    "a201020304": b'{"1":2,"3":4}',
}


def outcome(data):
    try:
        return convert(Message(data, CBOR)).payload
    except Invalid as invalid:
        return invalid.problems[0].code


def test_the_examples_of_the_standard(shared):
    examples = json.loads((shared / "conformance/cbor/appendix_a.json").read_text())
    assert {it["hex"] for it in examples if "decoded" not in it} == set(NOT_JSON)
    for example in examples:
        got = outcome(bytes.fromhex(example["hex"]))
        if "decoded" in example:
            assert repr(json.loads(got)) == repr(example["decoded"])
        else:
            assert got == NOT_JSON[example["hex"]]


@pytest.mark.parametrize(
    ("digits", "expected"),
    [
        ("a2616201616102", b'{"b":1,"a":2}'),
        ("c48221196ab8", b"273.20"),
        ("d9d9f7a1616101", b'{"a":1}'),
        ("d82550" + "00" * 16, b'"00000000-0000-0000-0000-000000000000"'),
        ("", "malformed"),
        ("0101", "malformed"),
        ("61ff", "malformed"),
        ("9b7fffffffffffffff", "malformed"),
        ("a2616101616102", "malformed"),
        ("c48201f5", "malformed"),
        ("a20101613102", "repeated_key"),
        ("a1810102", "unwritable"),
        ("d9ffff01", "unwritable"),
        ("d901028101", "unwritable"),
        ("82d81c80d81d00", "unwritable"),
        ("c2591000" + "ff" * 4096, "unwritable"),
        ("81" * 200 + "00", b"[" * 200 + b"0" + b"]" * 200),
        ("81" * 201 + "00", "nesting"),
        ("81" * 100_000, "nesting"),
    ],
    ids=lambda it: str(it)[:20],
)
def test_edges(digits, expected):
    assert outcome(bytes.fromhex(digits)) == expected


SCALARS = st.none() | st.booleans() | st.integers() | st.text()


@given(
    st.recursive(
        SCALARS | st.floats(allow_nan=False, allow_infinity=False),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=10,
    )
)
def test_what_json_holds_is_kept(value):
    assert repr(json.loads(outcome(cbor2.dumps(value)))) == repr(value)


def test_damaged_input_gives_json_or_a_reject():
    generator = random.Random(1)
    seed = bytes.fromhex("a401c48221196ab861629f01f93c00c11a514b67b0ff02c24201000342cafe")
    kinds = set()
    for _ in range(20_000):
        data = bytearray(seed)
        for _ in range(generator.randint(1, 3)):
            data[generator.randrange(len(data))] = generator.randrange(256)
        if isinstance(got := outcome(bytes(data)), bytes):
            json.loads(got, parse_constant=pytest.fail)
        kinds.add(got if isinstance(got, str) else "json")
    assert kinds >= {"json", "malformed", "unwritable", "not_finite"}
