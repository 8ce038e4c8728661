"""A replayed message never overwrites what is newer in the state or the locations."""

import json
import sqlite3
import time
from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from rowlift.io.store import state_times
from rowlift.io.store.database import Database
from rowlift.io.store.state import StateDocument
from tests.io.store.filling import message, put
from tests.io.store.remake_format import dump_of
from tests.io.store.test_destinations import STATE, positions, state_of
from tests.support import row_step

KEYS = st.sampled_from("ab")
VALUES = st.recursive(st.integers(0, 3), lambda inner: st.dictionaries(KEYS, inner), max_leaves=4)


def replayed(payload, time, **more):
    return message(payload, time=time, replayed=True, **more)


def holds(got, expected):
    """A replay deletes nothing, so an object may keep keys that a timely message had replaced."""
    if not (isinstance(got, dict) and isinstance(expected, dict)):
        return got == expected
    return all(holds(got.get(key), value) for key, value in expected.items())


@given(st.lists(st.dictionaries(KEYS, VALUES), min_size=1, max_size=6), st.data())
def test_each_value_ends_as_if_nothing_had_been_rejected(tmp_path_factory, patches, data):
    order = data.draw(st.permutations(range(len(patches))))
    late = order[: data.draw(st.integers(0, len(order)))]
    with closing(Database(tmp_path_factory.mktemp("store"))) as database:
        timely = [message(it, "timely", 10 * at) for at, it in enumerate(patches)]
        others = [message(it, time=10 * at) for at, it in enumerate(patches) if at not in late]
        put(database, *timely, *others, to=STATE)
        assert put(database, *(replayed(patches[at], 10 * at) for at in late), to=STATE) == {}
        got, expected = (json.loads(state_of(database, device=it)) for it in ("d1", "timely"))
        assert holds(got, expected)


def test_what_was_set_or_deleted_by_hand_is_newer(database):
    put(database, message({"t": 1, "u": 1}, time=10), to=STATE)
    with database.write() as connection:
        document = StateDocument(connection, "d1")
        document.merge({"t": 20})
        document.delete("u")
        document.save()
    assert put(database, replayed({"t": 99, "u": 99, "v": 99}, 20), to=STATE) == {}
    assert state_of(database) == '{"t":20,"v":99}'


def test_a_value_that_was_sent_again_unchanged_is_newer(database):
    for when in 10, 30:
        put(database, message({"t": 20}, time=when), to=STATE)
    put(database, replayed({"t": 99}, 20), to=STATE)
    assert state_of(database) == '{"t":20}'


def test_another_value_of_the_same_time_is_left_alone(database):
    here, there = ({"latitude": it, "longitude": 2} for it in (1, 5))
    for store in STATE, "location":
        put(database, message(here, time=10), to=store)
        assert put(database, replayed(there, 10), replayed(here, 10), to=store) == {0: "stale"}
    assert json.loads(state_of(database))["latitude"] == 1
    assert json.loads(positions(database)[0])["latitude"] == 1


def test_the_replayed_elements_of_a_batch_apply_in_order(database):
    elements = [replayed({"latitude": it, "longitude": 2}, 10) for it in (1, 5)]
    assert put(database, *elements, to=STATE) == put(database, *elements, to="location") == {}
    assert json.loads(state_of(database))["latitude"] == 5
    assert json.loads(positions(database)[0])["latitude"] == 5


def test_times_that_grow_too_large_are_forgotten_safely(database, monkeypatch):
    monkeypatch.setattr(state_times, "_MOST_BYTES", 1)
    put(database, message({"t": 20}, time=30), to=STATE)
    assert put(database, replayed({"t": 99}, 20), to=STATE) == {0: "stale"}


def test_a_value_from_format_1_may_be_newer_than_any_reject_of_that_time(tmp_path):
    (tmp_path / ".rowlift").mkdir()
    with closing(sqlite3.connect(tmp_path / ".rowlift/store.db")) as connection:
        connection.executescript(dump_of(1).read_text(encoding="utf-8"))
    before = time.time_ns()
    with closing(Database(tmp_path)) as database:
        old = (replayed(it, before, path="/state") for it in ({"longitude": 9}, {"more": 1}))
        assert put(database, *old, to=STATE) == {0: "stale"}
        assert (state_of(database, "state/longitude"), state_of(database, "state/more")) == (
            "2",
            "1",
        )


def test_the_deepest_state_can_be_replayed_into(database):
    deep = '{"a":' * 200 + "%d" + "}" * 200
    assert put(database, message(deep % 1, time=10), to=STATE) == {}
    assert put(database, replayed(deep % 2, 20), to=STATE) == {}
    assert state_of(database) == deep % 2


def test_a_replay_from_a_file_leaves_newer_state_alone(folder):
    store = {"destination": {"type": STATE}}
    folder.pipeline(row_step("filter", "assert row['t'] < 50\nreturn True"), store)
    sent = [{"t": 99, "unit": "C"}, {"t": 20}]
    folder.write("in.messages", [{"device": "d1", "data": it} for it in sent])
    assert folder.command("run p.yaml -i in.messages --project . --rejects r.jsonl").returncode == 3
    folder.pipeline(store)
    assert folder.command("run p.yaml -i r.jsonl --from rejects --project .").returncode == 0
    with closing(Database(folder.path)) as database:
        assert state_of(database) == '{"t":20,"unit":"C"}'
