import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.io.store import locations, logs, scans, state, stream
from rowlift.io.store.embedded import STORES, devices_seen, expire
from rowlift.io.store.scans import TimeSpan
from rowlift.model.messages import CBOR
from tests.io.store.filling import items, message, payloads, put

FITS_ALL = {"latitude": 1, "longitude": 2}
STATE = "lightdb-state"


def state_of(database, path="", device="d1"):
    with database.read() as connection:
        found = state.StateDocument(connection, device).get(path)
    return found and found.decode()


def positions(database):
    with database.read() as connection:
        return [item.decode() for _, item in locations.latest(connection, (), "", 10)]


@pytest.mark.parametrize("store", STORES)
def test_bad_messages_are_refused_and_the_rest_are_kept(database, store):
    cases = [
        (message(FITS_ALL, content_type=CBOR), "content_type"),
        (message("{"), "malformed"),
        (message(""), "malformed"),
        (message('{"a": NaN}'), "malformed"),
        (message(b'{"a": "\xff"}'), "encoding"),
        (message('{"a": "\\ud800"}'), "encoding"),
        (message('{"a": 1, "a": 2}'), "repeated_key"),
        (message('{"a":' * 201 + "1" + "}" * 201), "nesting"),
        (message("[" * 100_000), "nesting"),
        (message(FITS_ALL, time=2**63), "time_range"),
        (message(FITS_ALL, time=-(2**63) - 1), "time_range"),
        (message(FITS_ALL, device="\ud800"), "encoding"),
    ]
    refused = put(database, *(it for it, _ in cases), message(FITS_ALL, "good"), to=store)
    assert list(refused.items()) == [(at, code) for at, (_, code) in enumerate(cases)]
    with database.read() as connection:
        assert devices_seen(connection, "", 10) == ["good"]


@pytest.mark.parametrize(
    ("bad", "code"),
    [
        (message(FITS_ALL, content_type=CBOR), "content_type"),
        (message(FITS_ALL, time=2**63), "time_range"),
        (message(FITS_ALL, device="\ud800"), "encoding"),
        (message("1,2"), "malformed"),
        (message(b'"\xff"'), "encoding"),
        (message('[{"a": 1, "a": 2}]'), "repeated_key"),
        (message("[" * 201 + "]" * 201), "nesting"),
    ],
)
def test_the_stream_finds_one_bad_message_among_many(database, bad, code):
    good = [message({"n": it}) for it in range(300)]
    assert put(database, *good[:200], bad, *good[200:]) == {200: code}
    assert payloads(database) == [{"n": it} for it in range(300)]


def test_no_payload_or_path_fails_a_batch(database):
    keys = st.sampled_from(["level", "msg", "module", "latitude", "longitude", "accuracy", "\0"])
    values = st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner),
        max_leaves=6,
    )

    @given(st.binary() | values.map(json.dumps), st.text(st.characters()), st.integers())
    def check(payload, path, nanos):
        for store in STORES:
            both = message(payload, time=nanos, path=path), message(FITS_ALL)
            assert 1 not in put(database, *both, to=store)

    check()
    assert payloads(database) and items(database, logs.select((), TimeSpan()))


def test_the_stream_keeps_digits_order_and_nanoseconds(database):
    text = '{"z":1.10,"a":123456789012345678901234567890,"e":1E400,"s":"%s"}'
    put(database, message(text % "é", time=1), message(text % "\\u00e9", None, 2**63 - 1))
    with database.read() as connection:
        page = scans.page(connection, stream.select((), TimeSpan()), 5)
    assert [item.decode() for item in page.items] == [
        f'{{"time":"1970-01-01T00:00:00.000000001+00:00","device_id":"d1","data":{text % "é"}}}',
        f'{{"time":"2262-04-11T23:47:16.854775807+00:00","device_id":null,"data":{text % "é"}}}',
    ]


def test_a_batch_of_any_size_is_stored_in_order(database):
    put(database, *map(message, range(1300)))
    assert payloads(database) == list(range(1300))


def test_state_merges_deeply_at_the_path(database):
    put(
        database,
        message('{"z": 1.10, "list": [1, 2], "in": {"a": 1}}', path="/a/b"),
        message({"other": 1}, "d2"),
        message({"list": [3], "in": {"b": None}}, path="/a//b/"),
        to=STATE,
    )
    put(database, message("true", path="/ignored"), to=STATE, path="/a/on")
    assert state_of(database) == (
        '{"a":{"b":{"z":1.10,"list":[3],"in":{"a":1,"b":null}},"on":true}}'
    )
    assert state_of(database, device="d2") == '{"other":1}'
    found = [state_of(database, it) for it in ("a/b/z", "a/b/in/b", "a/on/x", "x/y")]
    assert found == ["1.10", "null", None, None]


def test_a_value_and_an_object_replace_each_other(database):
    put(database, message(1, path="/a"), message(2, path="/a/b"), to=STATE)
    assert state_of(database) == '{"a":{"b":2}}'
    put(database, message(3, path="/a"), to=STATE)
    assert state_of(database) == '{"a":3}'


def test_a_refused_change_leaves_the_state_as_it_was(database):
    half = "x" * (state.DOCUMENT_BYTES // 2)
    refused = put(
        database,
        message({"a": half}),
        message({"small": 1, "b": half}),
        message(5),
        message({"a": 1}, None),
        message([[1]], path="/k" * 199),
        message(1, path="/k" * 100_000),
        message({"c": 1}),
        to=STATE,
    )
    assert refused == {1: "too_large", 2: "not_a_record", 3: "device", 4: "nesting", 5: "nesting"}
    assert json.loads(state_of(database)) == {"a": half, "c": 1}


def test_a_delete_leaves_the_parent_and_only_changes_count(database):
    put(database, *[message({"a": {"b": 1}, "c": 2})] * 2, to=STATE)
    seen = []
    for path in "a/b", "a/b", "c/d", "":
        with database.write() as connection:
            document = state.StateDocument(connection, "d1")
            document.delete(path)
            document.save()
            seen.append(state.version_of(connection, "d1"))
        seen.append(state_of(database))
    assert seen == [2, '{"a":{},"c":2}'] * 3 + [3, "{}"]


def test_a_log_entry_takes_three_keys_and_keeps_the_rest(database):
    refused = put(
        database,
        message({"uptime": 5, "level": "WARNING", "module": "net", "msg": "No Link", "a": [1]}),
        message({}),
        message({"level": "loud"}),
        message({"msg": 5}),
        message([]),
        to="logs",
    )
    assert refused == {2: "allowed", 3: "type", 4: "not_a_record"}
    assert [list(it.values())[2:] for it in items(database, logs.select((), TimeSpan()))] == [
        ["warn", "net", "No Link", {"uptime": 5, "a": [1]}],
        ["info", "", "", {}],
    ]


def test_only_the_latest_valid_position_is_kept(database):
    refused = put(
        database,
        message('{"latitude": 1.50, "longitude": -180, "accuracy": 40}', time=2000),
        message(FITS_ALL, time=1000),
        message({"latitude": 91, "longitude": 0}, time=3000),
        message({"latitude": True, "longitude": 0}, time=3000),
        message({"latitude": 0}, time=3000),
        message('{"latitude": 0, "longitude": 0, "accuracy": 1e999}', time=3000),
        message(FITS_ALL, None),
        to="location",
    )
    assert refused == {2: "range", 3: "type", 4: "required", 5: "range", 6: "device"}
    assert positions(database) == [
        '{"time":"1970-01-01T00:00:00.000002+00:00","device_id":"d1",'
        '"latitude":1.50,"longitude":-180,"accuracy":40}'
    ]
    put(database, message(FITS_ALL, time=2000), to="location")
    assert positions(database)[0].endswith('"latitude":1,"longitude":2,"accuracy":null}')


def test_expiry_goes_by_when_a_row_was_stored(database):
    put(database, message(1, time=2**62), message(2), message(3))
    for store in "logs", STATE, "location":
        put(database, message(FITS_ALL), to=store)
    before = time.time_ns()
    put(database, message(4, time=0))
    with database.write() as connection:
        assert [expire(connection, before, 3) for _ in range(3)] == [3, 1, 0]
    assert payloads(database) == [4] and not items(database, logs.select((), TimeSpan()))
    assert state_of(database) and positions(database)


def test_devices_are_listed_once_from_all_stores(database):
    put(database, *(message(1, device) for device in ("c", "a", "c", None)))
    for store, device in ("logs", "a"), (STATE, "d"), ("location", "b"):
        put(database, message(FITS_ALL, device), to=store)
    with database.read() as connection:
        assert devices_seen(connection, "", 3) == ["a", "b", "c"]
        assert devices_seen(connection, "c", 3) == ["d"]
