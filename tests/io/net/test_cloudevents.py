import json
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from rowlift.io.net import cloudevents
from rowlift.model.messages import TEXT, Message

MESSAGE = Message(
    b'{"v": 1.10}', device="d1", path="/a/1", time=1709280000250125000, id="e1", project="p1"
)


def test_json_is_nested_as_it_was_written():
    assert cloudevents.envelope(MESSAGE) == (
        b'{"specversion":"1.0","id":"e1","source":"d1","subject":"p1",'
        b'"type":"io.golioth.data.v1/.s/a/1","time":"2024-03-01T08:00:00.250125Z",'
        b'"datacontenttype":"application/json","data":{"v": 1.10}}'
    )


@pytest.mark.parametrize(
    ("changes", "encoded"),
    [
        ({"payload": b"1", "content_type": TEXT}, "MQ=="),
        ({"payload": b'1,"id":2'}, "MSwiaWQiOjI="),
        ({"payload": b'"\xff"'}, "Iv8i"),
        ({"payload": b""}, ""),
    ],
)
def test_all_else_is_base64(changes, encoded):
    event = json.loads(cloudevents.envelope(replace(MESSAGE, **changes)))
    assert (event["id"], event["data_base64"], "data" in event) == ("e1", encoded, False)


def test_a_record_of_a_file_still_makes_a_valid_event():
    found = cloudevents.attributes(Message(b"{}", id="e1"))
    assert all(found.values()) and found["source"] == "rowlift"


@pytest.mark.parametrize(
    ("time", "text"),
    [
        (0, "1970-01-01T00:00:00Z"),
        (10 * 10**9 + 1, "1970-01-01T00:00:10.000000001Z"),
        (-(10**8), "1969-12-31T23:59:59.9Z"),
    ],
)
def test_times(time, text):
    assert cloudevents.rfc3339(time) == text


def test_headers_are_percent_encoded():
    headers = cloudevents.headers(replace(MESSAGE, device='a "€"\r\n5%/?'))
    assert headers["Ce-Source"] == "a%20%22%E2%82%AC%22%0D%0A5%25/?"


@given(st.text(min_size=1))
def test_any_device_comes_back_from_its_header(device):
    header = cloudevents.headers(replace(MESSAGE, device=device))["Ce-Source"]
    assert unquote(header) == device and all("!" <= it <= "~" for it in header)
