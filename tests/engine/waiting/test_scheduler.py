"""Batches, retries and outages."""

from collections import Counter
from uuid import uuid4

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rowlift
from rowlift.model.errors import RunError


def test_a_batch_that_raises_is_split_down_to_its_bad_records(calling):
    code = """
    def transform(rows):
        note(len(rows))
        for row in rows:
            row["x"] += 100
            1 / (row["x"] - 105)
        return rows
    """
    calling.run(range(20), {"transformer": calling.function(code, batch=8)})
    assert calling.out == [{"x": it + 100} for it in range(20) if it != 5]
    assert calling.rejects == [(5, "exception")]
    assert [size for (size,) in calling.notes] == [8, 4, 4, 2, 1, 1, 2, 8, 4]


@pytest.mark.parametrize(
    ("result", "rejected"),
    [("numpy.array(values)", []), ("[it for it in values if it != 2]", [2]), ("None", [0, 1, 2])],
)
def test_a_batch_needs_one_result_for_each_record(calling, result, rejected):
    code = f"import numpy\ndef transform(values, rows): return {result}"
    calling.run(range(3), calling.field(code, "x", batch=3))
    assert calling.rejects == [(it, "type") for it in rejected]
    assert calling.out == [{"x": it} for it in range(3) if it not in rejected]


@pytest.mark.parametrize("concurrency", [1, 8])
def test_any_exception_but_invalid_is_tried_again_on_the_record_as_it_was(calling, concurrency):
    code = """
    async def transform(row):
        note(x := row["x"])
        row["tags"].append("seen")
        if x == 1: raise rowlift.Invalid.because("unknown", "no such address")
        if x in (2, 5) or (x == 3 and times(x) < 3): raise ConnectionError
        return row
    """
    step = {"transformer": calling.function(code, retries=2, concurrency=concurrency)}
    calling.run([{"x": it, "tags": []} for it in range(6)], step)
    assert Counter(x for (x,) in calling.notes) == {0: 1, 1: 1, 2: 3, 3: 3, 4: 1, 5: 3}
    assert calling.out == [{"x": it, "tags": ["seen"]} for it in (0, 3, 4)]
    assert calling.rejects == [(1, "unknown"), (2, "exception"), (5, "exception")]


def test_retry_sets_the_wait_and_comes_before_a_split(calling):
    code = """
    def transform(values, rows):
        note(len(values), time.monotonic())
        made.append(1)
        if len(made) == 1:
            raise rowlift.Retry(after="0.2")
        return values
    made = []
    """
    calling.run(range(4), calling.field(code, "x", batch=4, retries=1))
    (first, began), (second, ended) = calling.notes
    assert (first, second, len(calling.out)) == (4, 4, 4)
    assert ended - began >= 0.2


def test_without_retries_a_retry_is_a_reject_that_says_so(calling):
    code = "async def transform(value, row):\n  note()\n  if row: raise rowlift.Retry\n  return 1"
    calling.run(range(20), calling.field(code))
    assert len(calling.notes) == len(calling.rejects) == 20
    assert "`retries` allows no more" in calling.folder.read("rejects.jsonl")


FAILING = """
made = []
async def transform(value, row):
    made.append(1)
    await asyncio.sleep(0)
    if {when}:
        raise ConnectionError("refused")
    return value
"""
SETTINGS = [{"concurrency": 1}, {"concurrency": 16}, {"concurrency": 2, "batch": 8}]


@pytest.mark.parametrize("keys", SETTINGS)
@pytest.mark.parametrize(("count", "when"), [(2, "True"), (900, "True"), (900, "len(made) > 20")])
def test_a_service_that_stays_down_fails_the_run(calling, keys, count, when):
    step = calling.field(FAILING.format(when=when), "x", retries=1, **keys)
    with pytest.raises(RunError, match=r'every call of step "step 1" fails: .*refused.*gave up'):
        calling.run(range(count), step, retry_for=0.05)
    assert calling.rejects == calling.out == []


@pytest.mark.parametrize("keys", SETTINGS)
def test_an_outage_that_ends_costs_no_record(calling, keys):
    step = calling.field(FAILING.format(when="len(made) < 150"), "x", retries=1, **keys)
    calling.run(range(200), step)
    assert calling.out == [{"x": it} for it in range(200)]


def test_an_outage_that_ends_while_batches_are_being_halved_costs_no_record(calling):
    # It ends before 8 records have each used up their retries.
    when = "made.extend([0] * (len(value) == 1)) or made.count(0) <= 12"
    calling.run(range(8), calling.field(FAILING.format(when=when), "x", retries=1, batch=8))
    assert calling.out == [{"x": it} for it in range(8)]


@pytest.mark.parametrize("concurrency", [1, 16])
def test_a_long_run_of_bad_records_is_no_outage(calling, concurrency):
    step = calling.field(
        FAILING.format(when="value < 100"), "x", retries=1, concurrency=concurrency
    )
    calling.run(range(120), step)
    assert calling.rejects == [(it, "exception") for it in range(100)]
    assert calling.out == [{"x": it} for it in range(100, 120)]


def test_bad_records_beside_cached_ones_are_no_outage(calling):
    step = calling.field(FAILING.format(when="value % 2"), "x", retries=1, cache=[])
    for _ in range(2):
        calling.run(range(40), step)
        assert [x for x, _ in calling.rejects] == list(range(1, 40, 2))


@settings(max_examples=30)
@given(
    st.lists(st.sampled_from([0, 0, 0, 1, 2, None]), min_size=1, max_size=30),
    st.integers(1, 6),
    st.integers(1, 8),
)
def test_only_bad_records_are_rejected_whatever_else_fails_for_a_while(
    calling, failures, concurrency, batch
):
    """Each record fails that many calls that hold it. None stands for a bad record."""
    code = """
    failed = []
    async def transform(rows):
        await asyncio.sleep(rows[0]["x"] % 3 / 5000)
        for row in rows:
            row["tries"] += 1
            if row["fails"] is None:
                raise rowlift.Invalid.because("bad", "a bad record")
            if failed.count(row["x"]) < row["fails"]:
                failed.append(row["x"])
                raise ConnectionError
        return rows
    """
    records = [{"x": at, "fails": it, "tries": 0} for at, it in enumerate(failures)]
    step = calling.function(f"{code}# {uuid4()}", retries=2, concurrency=concurrency, batch=batch)
    calling.run(records, {"transformer": step})
    assert calling.out == [it | {"tries": 1} for it in records if it["fails"] is not None]
    assert calling.rejects == [(it["x"], "bad") for it in records if it["fails"] is None]


@pytest.mark.parametrize("cache", [{}, {"cache": True}])
def test_an_exception_among_the_results_of_a_batch_is_a_failure(calling, cache):
    code = "def filter(rows): return [OSError() if row['x'] == 1 else True for row in rows]"
    calling.run(range(3), {"filter": calling.function(code, batch=3, **cache)})
    assert calling.out == [{"x": 0}, {"x": 2}] and calling.rejects == [(1, "exception")]


def test_a_coroutine_that_nothing_awaits_is_not_taken_as_true():
    async def never():
        return False

    class Ruled(rowlift.Schema):
        holds = rowlift.rule(lambda row: never())

    start = rowlift.Pipeline()
    for pipeline in (
        start.filter(lambda row: never()),
        start.field("x", lambda value, row: 2, when=lambda value, row: never()),
        start.schema(Ruled),
    ):
        result = pipeline.apply([{"x": 1}])
        assert not result.data and "async def" in result.rejects[0]["errors"][0]["message"]
    assert start.filter(lambda row: never(), retries=1).apply([{"x": 1}]).report.filtered == 1
