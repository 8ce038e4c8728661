"""What is cached, under which key, and what is never stored."""

import stat
import subprocess
import time

import pytest

import rowlift
from rowlift.model.errors import RunError

LOOK_UP = """
async def transform(value, row):
    note(row["x"])
    await asyncio.sleep(0)
    if row["ip"] == "bad":
        raise ValueError
    return [row["ip"].upper()]
"""


def visits(*ips):
    return [{"x": at, "ip": ip} for at, ip in enumerate(ips)]


def test_equal_keys_cost_one_call_and_failures_are_not_kept(calling):
    records, step = visits("a", "b", "a", "bad", "bad", "a"), calling.field(LOOK_UP, cache=["ip"])
    for called, hits in ([[0], [1], [3]], 2), ([[3]], 4):
        assert calling.run(records, step).calls.cached == hits
        assert calling.notes == called
        assert [it["y"] for it in calling.out] == [["A"], ["B"], ["A"], ["A"]]
        assert calling.rejects == [(3, "exception"), (4, "exception")]


def test_a_record_without_the_field_shares_no_result(calling):
    step = calling.field("def transform(value, row): return row['x']", cache=["user.ip"])
    calling.run(
        [{"x": 0, "user": {"ip": 1}}, {"x": 1}, {"x": 2}, {"x": 3, "user": {"ip": 1}}], step
    )
    assert [it["y"] for it in calling.out] == [0, 1, 2, 0]


def test_records_that_share_a_transformers_result_keep_their_other_fields(calling):
    code = """
    def transform(row):
        note()
        return {"id": row["x"], "user": {**row["user"], "city": row["user"]["ip"] * 2}}
    """
    records = [{"x": it, "user": {"ip": "a", "name": f"n{it}"}, "drop": 1} for it in range(3)]
    for calls in 1, 0:
        calling.run(records, {"transformer": calling.function(code, cache=["user.ip"])})
        assert len(calling.notes) == calls
        assert calling.out == [
            {"id": it, "user": {"ip": "a", "name": f"n{it}", "city": "aa"}} for it in range(3)
        ]


def test_what_a_cached_result_could_not_repeat_stops_the_run(calling):
    reads = calling.function("def transform(row): return {'to': f'{row[\"x\"]}'}", cache=["ip"])
    with pytest.raises(RunError, match='add "x" to cache'):
        calling.run(visits("a"), {"transformer": reads})
    changes = calling.field("def transform(value, row): return row.pop('x')", cache=["ip"])
    with pytest.raises(RunError, match="changes its record"):
        calling.run(visits("a"), changes)


def test_results_expire(calling):
    calling.run(visits("a"), calling.field(LOOK_UP, cache=["ip"]))
    time.sleep(0.002)
    calling.run(visits("a"), calling.field(LOOK_UP, cache={"by": ["ip"], "for": "1ms"}))
    assert calling.notes == [[0]]


def test_the_key_follows_the_code_its_modules_the_parameters_and_the_secrets(calling, monkeypatch):
    code = """
    def transform(value, row, config):
        import cached_helper
        note()
        return cached_helper.N
    """

    def calls(code=code, unit="m", **keys):
        parameters = {"token": "$CACHE_TOKEN", "unit": unit}
        calling.prepare(
            visits("a"), calling.field(code, cache=["ip"], parameters=parameters, **keys)
        )
        assert calling.command().returncode == 0
        return len(calling.notes)

    monkeypatch.setenv("CACHE_TOKEN", "first-token")
    calling.folder.write("cached_helper.py", "N = 1")
    assert (calls(), calls(concurrency=2), calls(unit="km"), calls(code + "pass")) == (1, 0, 1, 1)
    calling.folder.write("cached_helper.py", "N = 22")
    assert calls() == 1
    monkeypatch.setenv("CACHE_TOKEN", "second-token")
    assert calls() == 1


def test_the_key_of_a_function_object_follows_its_code_and_its_closure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def times(factor):
        return lambda value, row: value * factor

    def outcome(function):
        result = rowlift.Pipeline().field("x", function, cache=[]).apply([{"x": 3}])
        return result.data[0]["x"], result.report.calls.made

    functions = times(2), times(2), times(3), lambda v, r: v + 1, lambda v, r: v - 1
    assert list(map(outcome, functions)) == [(6, 1), (6, 0), (9, 1), (4, 1), (2, 1)]


def test_the_cache_is_private_holds_no_secret_and_can_be_cleared(calling, monkeypatch):
    monkeypatch.setenv("CACHE_TOKEN", "tok-0123456789")
    code = """
    def transform(value, row, config):
        note(row["x"])
        return config["token"] if row["x"] else "an-answer"
    """
    step = calling.field(code, cache=["ip"], parameters={"token": "$CACHE_TOKEN"})
    calling.prepare(visits("10.1.2.3", "b"), step)
    calling.command()
    state = calling.folder.path / ".rowlift"

    def stored():
        return b"".join(it.read_bytes() for it in state.iterdir())

    modes = [stat.S_IMODE(it.stat().st_mode) for it in (state, state / "cache.db")]
    assert modes == [0o700, 0o600]
    assert [it in stored() for it in (b"an-answer", b"tok-0123", b"10.1.2.3")] == [
        True,
        False,
        False,
    ]
    assert calling.folder.command("cache p.yaml").stdout.startswith("step 1: 1 result")
    assert calling.folder.command("cache p.yaml --clear").returncode == 0
    assert b"an-answer" not in stored()


def test_a_damaged_cache_is_named(calling):
    calling.folder.write(".rowlift/cache.db", "not a database, but long enough to be read as one")
    with pytest.raises(RunError, match=r"cache\.db: cannot use the cache"):
        calling.run(visits("a"), calling.field(LOOK_UP, cache=["ip"]))


def test_a_run_after_a_kill_repeats_only_the_calls_that_were_in_flight(calling):
    hold = calling.folder.write("hold", "")
    code = f"""
    async def transform(value, row):
        note(value)
        while value >= 50 and os.path.exists({str(hold)!r}):
            await asyncio.sleep(0.01)
        return -value
    """
    calling.prepare(range(100), calling.field(code, "x", concurrency=8, cache=[]))
    run = calling.folder.start("run p.yaml -i in.jsonl -o out.jsonl", stderr=subprocess.DEVNULL)
    try:
        while len(calling.notes) < 58:
            assert run.poll() is None
            time.sleep(0.02)
    finally:
        run.kill()
        run.wait()
    hold.unlink()
    assert calling.command().returncode == 0
    assert sorted(x for (x,) in calling.notes) == sorted([*range(100), *range(50, 58)])
    assert calling.out == [{"x": -it} for it in range(100)]
