import json
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.io.store import logs, scans, stream, stream_query, times
from rowlift.io.store.database import Database
from rowlift.io.store.embedded import devices_seen, expire
from rowlift.io.store.scans import QueryError, Selection, TimeSpan
from rowlift.io.store.stream_query import Field, Query
from tests.io.store.filling import SECOND, message, payloads, put

TIMES = [-(2**63), -1, 0, 1, 5, 2**63 - 1]
EVERYTHING = stream.select((), TimeSpan())


def test_pages_give_each_row_once_and_in_order(database):
    rows = [(TIMES[number * 7 % 11 % 6], number, "abc"[number % 3]) for number in range(40)]
    put(database, *(message(number, device, nanos) for nanos, number, device in rows))
    moments = st.sampled_from(TIMES)

    @given(st.lists(st.sampled_from("abz")), moments, moments, st.integers(1, 9), st.booleans())
    def check(devices, first, last, limit, backwards):
        selection, found, after = stream.select(devices, TimeSpan().within(first, last)), [], None
        while True:
            with database.read() as connection:
                page = scans.page(connection, selection, limit, after, newest_first=backwards)
            assert page.items or not found
            found += [json.loads(item)["data"] for item in page.items]
            if not (after := page.last):
                break
        assert found == [
            number
            for nanos, number, device in sorted(rows, reverse=backwards)
            if first <= nanos <= last and device in (devices or "abc")
        ]

    check()


def test_a_page_of_large_rows_ends_early(database, monkeypatch):
    monkeypatch.setattr(scans, "PAGE_BYTES", 1500)
    put(database, *[message(["x" * 1000])] * 3)
    with database.read() as connection:
        first = scans.page(connection, EVERYTHING, 100)
        second = scans.page(connection, EVERYTHING, 100, first.last)
    assert (len(first.items), len(second.items), second.last) == (2, 1, None)


@pytest.mark.parametrize("select", [stream.select, logs.select])
@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("devices", [[], ["a"]])
def test_a_page_seeks_in_an_index_and_sorts_nothing(database, select, backwards, devices):
    statements = scans.page_statements(select(devices, TimeSpan()), 10, (5, 5), backwards)
    with database.read() as connection:
        (same_time,), (later,) = (
            [row[3] for row in connection.execute(f"EXPLAIN QUERY PLAN {sql}", values)]
            for sql, values in statements
        )
    index = "_by_device (device=? AND " if devices else "_by_time ("
    assert same_time.endswith(f"{index}time=? AND rowid{'<' if backwards else '>'}?)")
    assert later.endswith(f"{index}time>? AND time<?)")


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """30,000 rows, of which the first half share one time."""
    with closing(Database(tmp_path_factory.mktemp("crowded"))) as database:
        put(database, *(message({"v": n}, "abc"[n % 3], max(n, 15_000)) for n in range(30_000)))
        yield database


MEAN = Query(
    fields=[Field("v", agg="avg")], bucket=10, devices=["a"], span=TimeSpan(20_000, 20_100)
)


@pytest.mark.parametrize(
    "ask",
    [
        lambda it: scans.page(it, EVERYTHING, 10).items,
        lambda it: scans.page(it, EVERYTHING, 10, (15_000, 14_000)).items,
        lambda it: scans.page(it, stream.select("ab", TimeSpan()), 10, (15_000, 7000)).items,
        lambda it: scans.page(it, stream.select("ab", TimeSpan()), 10, newest_first=True).items,
        lambda it: scans.page(it, stream.select("a", TimeSpan(20_000, 20_010)), 100).items,
        lambda it: stream_query.run(it, MEAN, 100).items,
        lambda it: stream_query.latest(it, "a", "v"),
        lambda it: scans.tail(it, stream.select("a", TimeSpan()), 29_990).items,
        lambda it: devices_seen(it, "", 100),
        lambda it: expire(it, 0, 100) == 0,
    ],
)
def test_the_work_does_not_grow_with_the_store(crowded, ask):
    """Counted in SQLite's own instructions, of which any scan takes several for each row."""
    hundreds = []
    with crowded.write() as connection:
        connection.set_progress_handler(lambda: hundreds.append(1), 100)
        assert ask(connection)
    assert len(hundreds) < 50


def test_a_long_query_is_stopped_and_the_next_is_not(database, monkeypatch):
    monkeypatch.setattr(scans, "QUERY_SECONDS", 0.01)
    put(database, message(1))
    never = "(WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up)"
    endless = Selection("stream", "data", stream.show, condition=f"{never} SELECT max(n) FROM up)")
    with pytest.raises(QueryError, match="was stopped after"), database.read() as connection:
        scans.page(connection, endless, 1)
    monkeypatch.undo()
    assert payloads(database) == [1]


def test_a_tail_follows_arrival_in_bounded_steps(database):
    put(database, *(message(n, "ab"[n % 2], time=-n) for n in range(2500)))
    steps = [scans.Tail([], 0, more=True)]
    while steps[-1].more:
        with database.read() as connection:
            steps.append(scans.tail(connection, stream.select("b", TimeSpan()), steps[-1].reached))
    assert [step.reached for step in steps] == [0, 1000, 2000, 2500]
    found = [json.loads(item)["data"] for step in steps for _, item in step.items]
    assert found == list(range(1, 2500, 2))


def test_a_tail_counts_the_rows_that_expired_before_it(database):
    put(database, *map(message, range(5)))
    with database.write() as connection:
        expire(connection, time.time_ns(), 100)
        assert scans.tail(connection, EVERYTHING, 2) == scans.Tail([], 5, missed=3)
    put(database, message(5))
    with database.read() as connection:
        step = scans.tail(connection, EVERYTHING, 2)
    assert ([row for row, _ in step.items], step.missed) == ([6], 3)


def test_spans():
    assert times.span("1970-01-01T01:00:00.000000001+01:00", "1970-01-02", None) == TimeSpan(
        1, 86_400 * SECOND - 1
    )
    assert times.span(None, "1970-01-01T00:00:00Z", "1h30m") == TimeSpan(-5400 * SECOND, -1)
    assert times.span("0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-12:00", None) == TimeSpan()
    beyond = times.span("9999-01-01", None, None)
    assert beyond.first > beyond.last


@pytest.mark.parametrize(
    "given",
    [
        ("yesterday", None, None),
        ("03/04/2024", None, None),
        (None, "2024-02-30", None),
        (None, None, "0s"),
        (None, None, "15"),
        (None, None, "999999w"),
        ("2024-01-01", None, "1h"),
    ],
)
def test_bad_spans(given):
    with pytest.raises(QueryError):
        times.span(*given)


@given(
    st.text() | st.from_regex(r"\d{1,5}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?")
)
def test_any_text_is_a_time_or_a_clear_error(text):
    for read in times.moment, times.duration:
        try:
            assert isinstance(read("since", text), int)
        except QueryError as error:
            assert error.cause.startswith("since is not a")


@given(st.integers(-(2**63), 2**63 - 1))
def test_a_time_that_is_shown_can_be_asked_for(nanos):
    assert times.moment("since", times.time_text(nanos)) == nanos
