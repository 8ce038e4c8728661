import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.model.errors import PipelineError
from rowlift.model.messages import BINARY, TEXT, Message
from tests.steps.payloads.support import problem, transformer

EXACT = b'{"z":1.10,"a":[18446744073709551617,-0,1E400,"\\u00e9"]}'
SECOND = 1_700_000_000 * 10**9


@pytest.mark.parametrize("key", ["inject-metadata", "inject-path", "extract-timestamp"])
def test_json_in(key):
    transform = transformer(key)
    message = Message(b'{"ts":1700000000,"v":%b}' % EXACT, "application/senml+json", path="/a")
    assert EXACT in transform(message).payload
    assert problem(transform, Message(b'1,"device_id":"other"')).code == "malformed"
    assert problem(transform, Message(b'{"a":1,"a":2}')).code == "repeated_key"
    assert problem(transform, Message(b"1", TEXT)).code == "content_type"


@pytest.mark.parametrize("key", ["inject-metadata", "inject-path"])
def test_wrapping_keeps_to_the_nesting_limit(key, limits):
    limits(nesting=3)
    assert b"[[1]]" in transformer(key)(Message(b"[[1]]", path="/a")).payload
    assert problem(transformer(key), Message(b"[[[1]]]", path="/a")).code == "nesting"


@given(st.text(st.characters(codec="utf-8", exclude_characters="/"), min_size=1))
def test_names_stay_text(name):
    message = Message(b"1", device=name, path=f"//{name}/")
    assert json.loads(transformer("inject-path")(message).payload) == {name: 1}
    assert json.loads(transformer("inject-metadata")(message).payload)["device_id"] == name


@pytest.mark.parametrize(
    ("value", "time"),
    [
        ("1700000000", SECOND),
        ("1.7e9", SECOND),
        ('"1700000000"', SECOND),
        ("1700000000.123456789", SECOND + 123456789),
        ("1700000000123", SECOND + 123000000),
        ("1700000000123456", SECOND + 123456000),
        ("1700000000123456789", SECOND + 123456789),
        ('"2023-11-14T22:13:20.123456789Z"', SECOND + 123456789),
        ('"2023-11-14 17:13:20-0500"', SECOND),
        ('"1969-12-31t23:59:59.5z"', -500_000_000),
    ],
)
def test_times(value, time):
    result = transformer("extract-timestamp")(Message(b'{"a":1,"t":%b}' % value.encode()))
    assert (result.payload, result.time) == (b'{"a":1}', time)


@pytest.mark.parametrize(
    "value",
    [
        *["86400", "-1700000000", "99999999999", "1e99", "1700000000.0000000001", "true", "null"],
        *['"2023-11-14T22:13:20"', '"2023-02-30T00:00:00Z"', '"9999-01-01T00:00:00Z"', "[1]"],
    ],
)
def test_what_is_no_time_stays(value):
    message = Message(b'{"t": %b}' % value.encode(), time=5)
    assert transformer("extract-timestamp")(message) == message


def test_the_first_usable_key_wins():
    extract = transformer("extract-timestamp")
    result = extract(Message(b'{"time":1600000000,"t":21.5,"ts":1700000000}'))
    assert (result.payload, result.time) == (b'{"time":1600000000,"t":21.5}', SECOND)
    assert extract(Message(b"[1700000000]")) == Message(b"[1700000000]")


@given(st.binary())
def test_base64_comes_back(data):
    text = transformer("base64")(Message(data, BINARY)).payload
    wrapped = Message(text[:4] + b"\r\n" + text[4:] + b"\n", TEXT)
    assert transformer("base64", decode=True)(wrapped) == Message(data, BINARY)


@pytest.mark.parametrize("text", [b"yv4", b"yv4=yv4=", b"-_-_", b"\xff"])
def test_bad_base64(text):
    assert problem(transformer("base64", decode=True), Message(text, TEXT)).code == "malformed"


def test_json_is_embedded_as_text():
    result = transformer("embed-in-json", key='"')(Message(EXACT))
    assert json.loads(result.payload) == {'"': EXACT.decode()}


def test_a_type_cannot_break_out_of_a_data_url():
    assert transformer("data-url")(Message(b"a", "x/y,z")).payload == b"data:x/y%2Cz;base64,YQ=="


def test_a_new_type_must_be_one():
    with pytest.raises(PipelineError, match="such as image/jpeg"):
        transformer("change-content-type", content_type="jpeg")
