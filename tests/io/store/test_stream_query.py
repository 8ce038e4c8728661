import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.io.store import stream_query
from rowlift.io.store.scans import QueryError
from rowlift.io.store.stream_query import Field, Filter, Query
from tests.io.store.filling import SECOND, message, put

HOUR = 3600 * SECOND
VALUES = [
    "1", "1.0", "2.5", '"1"', '"2.5"', '"warm"', "true", "null", "[1]", '{"a": 1}',
    "18446744073709551615", "18446744073709551614", '"caf\\u00e9"', '"a\\u0000b"', '"a"',
]  # fmt: skip
ABSENT = len(VALUES)


def raw(database, *fields, limit=100, **more):
    with database.read() as connection:
        page = stream_query.run(connection, Query(fields=fields, **more), limit)
    return [item.decode() for item in page.items]


def rows(database, *fields, **more):
    return list(map(json.loads, raw(database, *fields, **more)))


@pytest.fixture
def mixed(database):
    put(database, *(message(f'{{"n": {n}, "v": {it}}}', time=n) for n, it in enumerate(VALUES)))
    put(database, message({"n": ABSENT}, "d2", ABSENT))
    return database


def test_fields_are_cut_from_the_payload_as_written(database):
    text = '{"env":{"t":1.10,"on":true,"no":null},"a.b":[{"c":12345678901234567890123}],"time":7}'
    put(database, message(text))
    paths = "env.t", "env.on", "env.no", "env.absent", '"a.b"[0].c', "deviceId"
    assert raw(database, *map(Field, paths), Field("env", "all"), Field('"time"', "own")) == [
        '{"env.t":1.10,"env.on":true,"env.no":null,"\\"a.b\\"[0].c":12345678901234567890123,'
        '"deviceId":"d1","all":{"t":1.10,"on":true,"no":null},"own":7}'
    ]
    assert raw(database) == [
        f'{{"time":"1970-01-01T00:00:00+00:00","deviceId":"d1","data":{text}}}'
    ]


def test_a_key_is_found_however_the_device_escaped_it(database):
    put(database, *map(message, ['{"é/": 1}', '{"\\u00e9/": 2}', '{"é\\/": 3}']))
    assert rows(database, Field("é/", "v")) == [{"v": 1}, {"v": 2}, {"v": 3}]


@pytest.mark.parametrize(
    ("op", "value", "expected"),
    [
        ("=", 1, [0, 1]),
        ("=", "1", [3]),
        ("=", True, [6]),
        ("=", [2.5, "warm", {"a": 1}, [1]], [2, 5, 8, 9]),
        ("=", 18446744073709551615, [10]),
        ("=", "café", [12]),
        ("=", "a", [14]),
        ("=", "a\0b", [13]),
        ("=", None, [7, ABSENT]),
        ("=", [None, True], [6, 7, ABSENT]),
        ("=", [], []),
        ("<>", None, [*range(7), *range(8, 15)]),
        ("<>", [1, "a"], [2, 3, 4, 5, 6, *range(8, 14)]),
        ("<", 2.5, [0, 1, 3]),
        ("<=", "2.5", [0, 1, 2, 3, 4]),
        (">", 2.5, [10, 11]),
        (">=", 2.5, [2, 4, 10, 11]),
    ],
)
def test_filters(mixed, op, value, expected):
    assert [it["n"] for it in rows(mixed, Field("n"), filters=[Filter(op, "v", value)])] == expected


def test_filters_nest_and_reach_the_time_and_the_device(mixed):
    early = Filter("<", "time", "1970-01-01T00:00:00.000000002Z")
    either = Filter("or", filters=[early, Filter("=", "deviceId", ["d2"])])
    filters = [either, Filter("<>", "n", 0), Filter("<", "time", "9999-01-01")]
    assert rows(mixed, Field("n"), filters=filters) == [{"n": 1}, {"n": ABSENT}]


def test_aggregates_take_numbers_and_with_a_type_text_that_spells_one(database):
    put(database, *(message({"v": it}) for it in (1, 2, "6", "warm", True, None)), message({}))
    for kind, expected in (None, [1.5, 5, 2, 1, 3]), ("float", [3.0, 3, 6.0, 1.0, 9.0]):
        fields = [Field("v", it, it, kind) for it in ("avg", "count", "max", "min", "sum")]
        (row,) = rows(database, *fields, Field("*", "rows", "count"))
        assert repr(list(row.values())) == repr([*expected, 7])


def test_buckets_round_down_and_other_fields_group(database):
    readings = [
        ("b", -1, 1),
        ("a", 0, 2),
        ("b", 1, 4),
        ("a", 24 * HOUR - 1, 8),
        ("a", 24 * HOUR, 16),
    ]
    put(database, *(message({"v": v}, device, time) for device, time, v in readings))
    fields = Field("deviceId"), Field("v", agg="sum"), Field("time")
    assert [list(it.values()) for it in rows(database, *fields, bucket=24 * HOUR)] == [
        ["b", 1, "1969-12-31T00:00:00+00:00"],
        ["a", 10, "1970-01-01T00:00:00+00:00"],
        ["b", 4, "1970-01-01T00:00:00+00:00"],
        ["a", 16, "1970-01-02T00:00:00+00:00"],
    ]
    newest = rows(database, fields[1], bucket=24 * HOUR, devices=["a"], newest_first=True)[0]
    assert newest == {"time": "1970-01-02T00:00:00+00:00", "v": 16}
    assert rows(database, Field("time", agg="max")) == [{"time": "1970-01-02T00:00:00+00:00"}]


def test_only_equal_values_share_a_group(mixed):
    groups = rows(mixed, Field("v"), Field("*", "rows", "count"))
    assert len(groups) == len(VALUES)
    assert [it for it in groups if it["rows"] > 1] == [{"v": 1, "rows": 2}]


def test_a_sum_never_wraps(database):
    put(database, *[message({"v": 2**62, "big": 1e308})] * 2)
    with pytest.raises(QueryError, match="does not fit in 64 bits"):
        rows(database, Field("v", agg="sum"))
    fields = Field("v", agg="sum", type="float"), Field("big", agg="sum")
    assert rows(database, *fields) == [{"v": 2.0**63, "big": None}]


def nested(depth):
    return Filter("or", filters=[nested(depth - 1)] * 2) if depth > 1 else Filter(">", "n", 14)


def test_the_largest_query_that_is_allowed_runs(mixed):
    fields = [Field("n", f"f{number}", type="float") for number in range(49)]
    filters = [nested(5)] * 3 + [Filter("<>", "n", 0)] * 7
    (row,) = rows(mixed, *fields, Field("*", agg="count"), filters=filters)
    assert list(row.values()) == [15.0] * 49 + [1]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"fields": [Field("a..b")]}, "is not a path"),
        ({"fields": [Field("v", agg="min"), Field("v", agg="max")]}, 'both be called "v"'),
        ({"fields": [Field("time", agg="avg")]}, "time is not a number"),
        ({"fields": [Field("n"), Field("v", agg="max")]}, "more than 10 groups"),
        ({"fields": [Field(f"f{number}") for number in range(51)]}, "may have 50 fields"),
        ({"filters": [nested(6)]}, "nested 5 deep"),
        ({"filters": [Filter("=", "v", 1)] * 101}, "100 filters"),
        ({"filters": [Filter("or")]}, "takes a list of filters"),
        ({"filters": [Filter("=")]}, "takes a path"),
        ({"filters": [Filter("<", "v", "warm")]}, "compares numbers"),
        ({"filters": [Filter("<", "v", 10**400)]}, "compares numbers"),
        ({"filters": [Filter("<", "deviceId", 1)]}, "only be tested with"),
        ({"filters": [Filter("=", "v", float("nan"))]}, "not JSON"),
    ],
)
def test_bad_queries(mixed, query, cause):
    with pytest.raises(QueryError, match=cause), mixed.read() as connection:
        stream_query.run(connection, Query(**query), 10)


def test_text_stays_text(database):
    text = "x'); DROP TABLE stream; -- :bucket ?"
    put(database, message({text: text}, text))
    found = rows(database, Field(text), devices=[text], filters=[Filter("=", text, text)])
    assert found == [{text: text}]


def test_any_query_is_answered_or_refused_clearly(mixed):
    text = st.text(st.sampled_from('v."[]0*$#\\\0é\ud800'), max_size=6)
    paths = text | st.sampled_from(["v", "n", "time", "deviceId", "*", "v[0]", "v.a"])
    aggregates = st.sampled_from([None, "avg", "count", "max", "min", "sum"])
    fields = st.builds(Field, paths, st.none() | text, aggregates, st.sampled_from([None, "float"]))
    values = st.recursive(st.none() | st.integers() | st.floats() | text, st.lists, max_leaves=3)
    filters = st.builds(Filter, st.sampled_from(["=", "<>", "<", "or"]), paths, values)
    buckets = st.none() | st.integers(1, 2**63 - 1)
    put(mixed, message("[]", time=-(2**63)), message("1e999", None, 2**63 - 1))

    @given(st.lists(fields, max_size=2), st.lists(filters, max_size=1), buckets)
    def check(fields, filters, bucket):
        try:
            found = rows(mixed, *fields, filters=filters, bucket=bucket)
        except QueryError as error:
            assert error.cause.encode()
        else:
            assert all(isinstance(row, dict) for row in found)

    check()


def test_the_latest_value_is_from_the_newest_row_that_has_it(database):
    put(database, message('{"a": {"b": 1.10}}', time=2000), message({"a": {"b": 5}}, time=1000))
    put(database, message({"a": 1}, time=3000), message({"a": {"b": 6}}, "d2", 4000))
    with database.read() as connection:
        assert stream_query.latest(connection, "d1", "a.b") == (
            b'{"time":"1970-01-01T00:00:00.000002+00:00","device_id":"d1","data":1.10}'
        )
        assert stream_query.latest(connection, "d1", "c") is None
