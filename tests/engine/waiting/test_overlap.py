"""Calls that overlap: their number, their order, and what a hang or a crash costs."""

import asyncio
import json
import os
import pty
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rowlift
from rowlift.model.errors import PipelineError
from tests.support import SMALL_CHUNKS, field_step, row_step

# No call ends before enough have begun, so the count does not depend on the machine's speed.
TOGETHER = """
begun = []
{prefix}def transform(value, row):
    note("in")
    begun.append(1)
    while len(begun) < {count}:
        {sleep}(0.002)
    {sleep}(0.002)
    note("out")
    return row["x"] * 2
"""
ASYNC = {"prefix": "async ", "sleep": "await asyncio.sleep"}
PLAIN = {"prefix": "", "sleep": "time.sleep"}


@pytest.mark.parametrize(
    ("kind", "keys", "count"),
    [(ASYNC, {}, 32), (ASYNC, {"concurrency": 200}, 200), (PLAIN, {"concurrency": 12}, 12)],
)
def test_concurrency_is_reached_and_held_across_workers(calling, kind, keys, count):
    step = calling.field(TOGETHER.format(count=count, **kind), **keys)
    calling.prepare(range(300), field_step("x", "return value + 1"), step)
    assert calling.command("--workers 3 --timeout 20").returncode == 0
    assert calling.most_in_flight == count
    assert calling.out == [{"x": it + 1, "y": 2 * it + 2} for it in range(300)]


def test_a_slow_call_holds_back_no_other(calling):
    code = """
    done = []
    async def transform(value, row):
        while row["x"] == 0 and len(done) < 499:
            await asyncio.sleep(0.001)
        done.append(1)
        return len(done)
    """
    calling.run(range(500), calling.field(code, concurrency=2), timeout=20)
    assert [it["y"] for it in calling.out] == [500, *range(1, 500)]


BODIES = {
    "field": ("transform", "value, row", "(value, row)", "row['x'] + 1"),
    "filter": ("filter", "row", "(row,)", "row['x'] % 3"),
    "transformer": ("transform", "row", "(row,)", "[{**row, 'n': n} for n in range(row['x'] % 3)]"),
    "destination": ("transform", "row", "(row,)", "[row] * (row['x'] % 3) or {'x': -1}"),
}


def step_of(kind, number, keys, folder):
    """A step whose function is plain if there are no keys, and otherwise waits."""
    name, arguments, _, result = BODIES[kind]
    lines = [
        "import asyncio, time",
        f"def one({arguments}):",
        f"    if row['x'] % 7 == {number}: raise ValueError",
        f"    return {result}",
    ]
    keys = dict(keys or {})
    is_async = keys.pop("async", False)
    lines.append(f"{'async ' * is_async}def {name}({arguments}):")
    if is_async or keys:
        sleep = "await asyncio.sleep" if is_async else "time.sleep"
        lines.append(f"    {sleep}(len(str(row)) * 7 % 5 / 5000)")
    each = f"list(map(one, {arguments}))" if "batch" in keys else f"one({arguments})"
    function = {"code": "\n".join([*lines, f"    return {each}"]), **keys}
    if kind == "destination":
        return {"transformer": function, "destination": str(folder.path / f"d{number}.jsonl")}
    return {"fields": {"x": function}} if kind == "field" else {kind: function}


KEYS = st.fixed_dictionaries(
    {"async": st.booleans()},
    optional={"concurrency": st.integers(1, 9), "batch": st.integers(1, 6), "cache": st.just(True)},
)


@settings(max_examples=40)
@given(
    st.lists(st.integers(0, 30), min_size=1, max_size=25),
    st.lists(st.tuples(st.sampled_from(list(BODIES)), KEYS), min_size=1, max_size=3),
    st.booleans(),
)
def test_order_rejects_and_counts_are_those_of_plain_functions(calling, values, steps, small):
    folder, outcomes = calling.folder, []
    for waits in False, True:
        written = [step_of(kind, n, waits and keys, folder) for n, (kind, keys) in enumerate(steps)]
        report = calling.run(
            [{"x": it} for it in values], *written, overrides=[SMALL_CHUNKS] * small
        )
        for tally in report.destinations.values():
            assert report.read + tally.added == tally.written + tally.filtered + tally.rejected
        rejects = [
            (it["record"], it["step"], it.get("child"), it["errors"][0]["code"])
            for it in folder.records("rejects.jsonl")
        ]
        files = [folder.records(f"d{it}.jsonl") for it in range(3)]
        outcomes.append((calling.out, files, rejects, report.destinations))
    assert outcomes[0] == outcomes[1]


def test_conditions_rules_and_lists_overlap_too(calling):
    def test(arguments, result):
        return calling.function(
            f"""
            async def filter({arguments}):
                note("in"); await asyncio.sleep(0); note("out")
                return {result}
            """
        )

    rule = {"schema": {"fields": {"x": "int"}, "rules": [test("row", "row['x'] != 1")]}}
    upper = "async def transform(value, row): return value.upper()"
    items = calling.field(upper, "items[].sku", when=test("value, row", "value != 'b'"))
    records = [{"x": it, "items": [{"sku": "a"}, {"sku": "b"}]} for it in range(4)]
    calling.run(records, rule, items)
    assert calling.out == [{"x": it, "items": [{"sku": "A"}, {"sku": "b"}]} for it in (0, 2, 3)]
    assert calling.rejects == [(1, "rule")]
    assert calling.most_in_flight == 4


@pytest.mark.parametrize("kind", [ASYNC, PLAIN])
def test_each_call_sees_its_own_message_and_leaves_other_payloads_alone(calling, kind):
    code = """
    {prefix}def filter(row):
        {sleep}(0.002 * (3 - row["x"]))
        return rowlift.message().device == f"d{{row['x']}}"
    """
    calling.folder.pipeline({"filter": calling.function(code.format(**kind), concurrency=4)})
    calling.folder.write("in.jsonl", [{"device": f"d{it}", "data": {"x": it}} for it in range(4)])
    calling.folder.run("in.jsonl", input_format="messages")
    assert calling.out == [{"x": it} for it in range(4)]


def test_steps_that_share_state_around_a_wait_still_meet_each_record_in_turn(calling):
    calling.folder.write(
        "shared_count.py",
        """
        seen = []
        def before(row):
            seen.append(row["x"])
            return row
        def after(value, row):
            return len(seen)
        """,
    )
    wait = calling.field("async def transform(value, row): return 0")
    after = {"fields": {"y": {"function": "shared_count:after"}}}
    calling.prepare(range(5), {"transformer": {"function": "shared_count:before"}}, wait, after)
    assert "step 2 made one call at a time" in calling.command().stderr
    assert [it["y"] for it in calling.out] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("prefix", "fault", "keys", "code"),
    [
        ("async ", "await asyncio.sleep(999)", {}, "timeout"),
        ("async ", "time.sleep(999)", {}, "timeout"),
        ("async ", "os._exit(9)", {}, "crash"),
        ("async ", "raise SystemExit", {}, "exception"),
        ("", "time.sleep(999)", {"concurrency": 4}, "timeout"),
        ("", "time.sleep(999)", {"retries": 2}, "timeout"),
        ("", "os._exit(9)", {"concurrency": 4}, "crash"),
    ],
)
def test_a_hang_or_a_crash_rejects_only_its_record(calling, prefix, fault, keys, code):
    body = f"""
    {prefix}def transform(value, row):
        {"await asyncio" if prefix else "time"}.sleep(0.001)
        if row["x"] == 5:
            {fault}
        return 1
    """
    calling.prepare(range(12), calling.field(body, **keys))
    assert calling.command(f"--timeout {1 if code == 'timeout' else 20}").returncode == 3
    assert calling.rejects == [(5, code)]
    assert [it["x"] for it in calling.out] == [it for it in range(12) if it != 5]


def test_a_thread_that_hangs_costs_its_worker_but_no_repeated_call(calling):
    code = """
    def transform(value, row):
        note(row["x"], os.getpid())
        time.sleep(999 * (row["x"] == 0))
        return 1
    """
    calling.prepare(range(60), calling.field(code, concurrency=2))
    calling.command("--timeout 1 --workers 1 --set limits.chunk_bytes=1024")
    assert sorted(x for x, _ in calling.notes) == list(range(60))
    assert len({pid for _, pid in calling.notes}) == 2


def test_the_rate_holds_across_workers_and_counts_retries(calling):
    code = """
    def transform(value, row):
        note(row["x"])
        if times(row["x"]) == 1 and row["x"] % 2:
            raise rowlift.Retry
        return time.monotonic()
    """
    before = field_step("began", "import time; return time.monotonic()", new=True)
    step = calling.field(code, rate="100/s", retries=1, concurrency=8)
    calling.prepare(range(40), before, step)
    done = calling.command("--workers 3 --set limits.chunk_bytes=256 --report report.json")
    report = json.loads(calling.folder.read("report.json"))
    assert report["calls"] == {"made": 60, "retries": 20, "cached": 0}
    assert "calls    60, with 20 retries" in done.stderr
    began = min(it["began"] for it in calling.out)
    ends = sorted(it["y"] - began for it in calling.out)
    assert all(end >= (at - 1) / 100 for at, end in enumerate(ends))
    assert ends[-1] >= 0.58


def test_apply_works_inside_a_running_loop():
    async def double(value, row):
        await asyncio.sleep(0)
        return value * 2

    def negated(values, rows):
        return [-it for it in values]

    async def notebook():
        pipeline = rowlift.Pipeline().field("x", double).field("x", negated, batch=2)
        return pipeline.apply([{"x": it} for it in range(5)])

    result = asyncio.run(notebook())
    assert result.data == [{"x": -2 * it} for it in range(5)]
    assert result.report.calls.made == 8


def test_a_lambda_may_hand_on_a_coroutine(calling):
    code = """
    async def fetch(x): return x + 1
    transform = lambda value, row: fetch(row["x"])
    """
    calling.run(range(3), calling.field(code, concurrency=2))
    assert [it["y"] for it in calling.out] == [1, 2, 3]


@pytest.mark.parametrize("command", ["preview --rows 100", "explain"])
def test_dry_runs_make_a_handful_of_calls_and_store_none(calling, command):
    code = "async def transform(value, row): note(row['x']); return 1"
    calling.prepare(range(100), row_step("filter", "return True"), calling.field(code, cache=["x"]))
    done = calling.folder.command(f"{command} p.yaml -i in.jsonl")
    assert done.returncode == 0
    assert calling.notes == [[it] for it in range(5)]
    assert not re.search("[1-9][0-9]* filtered", done.stdout)
    assert ".rowlift" not in calling.folder.names()


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ({"concurrency": 0}, '"concurrency" must be a whole number from 1 to 10,000'),
        ({"batch": "many"}, '"batch" must be a whole number from 1'),
        ({"rate": 50}, "write it as 50/s"),
        ({"rate": "0/s"}, "write it as 50/s"),
        ({"cache": {"for": "7d"}}, 'has no "by"'),
        ({"cache": {"by": "x", "for": 7}}, "a length of time"),
        ({"cache": []}, "every record would get the same result"),
        ({"cache": ["xx"]}, '"xx"'),
        ({"retrys": 1}, 'rename it to "retries"'),
    ],
)
def test_bad_settings_are_refused(calling, keys, told):
    with pytest.raises(rowlift.RowliftError, match=re.escape(told)):
        calling.run(range(1), calling.field("def transform(value, row): return 1", **keys))


@pytest.mark.parametrize(
    ("function", "told"),
    [
        ({"code": "def transform(row, state): return row", "key": "x", "rate": "1/s"}, '"rate"'),
        ({"code": "async def transform(row, state): return row", "key": "x"}, "an async function"),
        ({"type": "base64", "retries": 2}, "base64 never does"),
        (
            {"type": "location", "parameters": {"url": "http://127.0.0.1"}, "batch": 2},
            "one message",
        ),
    ],
)
def test_settings_that_cannot_work_are_refused_by_name(calling, function, told):
    with pytest.raises(PipelineError, match=told):
        calling.run(range(1), {"transformer": function})


def test_progress_shows_the_calls_of_a_chunk_that_has_not_ended(calling):
    hold = calling.folder.write("hold", "")
    code = f"""
    async def transform(value, row):
        note(value)
        if times(value) == 1 and value == 1:
            raise rowlift.Retry
        while value == 0 and os.path.exists({str(hold)!r}):
            await asyncio.sleep(0.01)
        return value
    """
    calling.prepare(
        [{"x": it} for it in (0, 1, 2, 2, 2)], calling.field(code, "x", retries=1, cache=[])
    )
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with calling.folder.start(
        "run p.yaml -i in.jsonl -o out.jsonl", stderr=terminal, env=environment
    ) as run:
        os.close(terminal)
        shown = b""
        try:
            while not re.search(rb"4 calls, [0-9.]+/s, 1 retries, 2 cached", shown):
                shown += os.read(screen, 4096)
        finally:
            hold.unlink()
    os.close(screen)
    assert run.returncode == 0


def test_an_aggregates_function_may_wait(calling):
    code = "async def transform(groups): note(len(groups)); return list(map(len, groups))"
    step = {
        "aggregate": {"by": ["x"], "fields": {"n": calling.function(code, batch=5, cache=True)}}
    }
    for called in 2, 0:
        calling.run([{"x": it} for it in "aba"], step)
        assert calling.out == [{"x": "a", "n": 2}, {"x": "b", "n": 1}]
        assert sum(size for (size,) in calling.notes) == called


def test_a_plain_condition_beside_a_call_sees_its_own_message(calling):
    when = calling.function("def filter(value, row): return rowlift.message().device == 'd2'")
    calling.folder.pipeline(calling.field("def transform(v, r): return 1", when=when, retries=1))
    calling.folder.write("in.jsonl", [{"device": f"d{it}", "data": {"x": it}} for it in (2, 1, 2)])
    calling.folder.run("in.jsonl", input_format="messages")
    assert [it["y"] for it in calling.out] == [1, None, 1]


def test_a_preview_does_not_insist(calling):
    code = """
    def transform(value, row):
        note()
        if row:
            raise rowlift.Retry(after=row["x"] * 99)
        return 1
    """
    calling.prepare(range(9), calling.field(code, retries=9))
    assert calling.folder.command("preview p.yaml -i in.jsonl").returncode == 0
    assert len(calling.notes) == 6
