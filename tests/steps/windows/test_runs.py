"""Windows in replays, dry runs and Python, and what is refused."""

import json
from datetime import UTC, datetime

import pytest

import rowlift
from tests.server.hub.test_function_state import counter
from tests.server.hub.test_windows import START, hourly
from tests.steps.windows.test_equivalence import incremental, written
from tests.support import row_step


def at(*minutes):
    return [{"site": "s", "t": START + it * 60} for it in minutes]


def test_a_replay_joins_the_saved_windows_once(folder):
    def declare(divisor):
        tests = "row['t'] % 3600 != 60", "row['n'] != 2"
        before, after = (row_step("filter", f"return 1 / ({divisor} or {it})") for it in tests)
        unique = {"filter": {"type": "dedupe"}}
        incremental(folder, unique, before, hourly(), after, counter(key="site"))

    declare(0)
    folder.write("drop/1.jsonl", at(1, 2, 3, 61, 62))
    assert folder.command("run p.yaml --rejects bad.jsonl").returncode == 3
    assert (written(folder), len(folder.records("bad.jsonl"))) == ([], 3)
    declare(1)
    for _ in range(2):
        done = folder.command("run p.yaml -i bad.jsonl --from rejects --rejects again.jsonl")
        assert done.returncode == 3, done.stderr
        assert [it["errors"][0]["code"] for it in folder.records("again.jsonl")] == ["late"]
    folder.write("drop/2.jsonl", at(120))
    assert folder.command("run p.yaml --rejects bad.jsonl").returncode == 0
    assert [(it["n"], it["count"]) for it in written(folder)] == [(2, 1), (2, 2)]


def test_a_plain_runs_rejects_are_not_replayed_into_windows(folder):
    folder.pipeline(hourly())
    folder.write("in.jsonl", [*at(1), {"site": "s", "t": "soon"}])
    assert folder.command("run p.yaml -i in.jsonl -o o.jsonl --rejects bad.jsonl").returncode == 3
    done = folder.command("run p.yaml -i bad.jsonl --from rejects -o more.jsonl")
    assert done.returncode == 2 and "run it again on the whole input" in done.stderr


def test_windows_feed_longer_windows_and_a_sort(folder):
    days = hourly(fields={"n": {"sum": "n"}}, time="window_start", size="2h") | {"name": "two"}
    incremental(folder, hourly(), days, {"sort": {"by": "-n"}})
    folder.write("drop/1.jsonl", at(1, 61, 121, 122, 123, 181, 241))
    folder.write("drop/2.jsonl", at(301))
    assert folder.command("run p.yaml --workers 2").returncode == 0
    folder.write("drop/3.jsonl", at(361, 421))
    assert folder.command("run p.yaml --workers 2").returncode == 0
    assert [it["n"] for it in written(folder)] == [4, 2, 2]


def test_dry_runs_close_every_window_and_say_so(folder):
    incremental(folder, hourly())
    folder.write("drop/1.jsonl", at(1, 61, 2))
    assert "every window is shown closed" in folder.command("preview p.yaml").stdout
    assert "Python in one worker" in folder.command("explain p.yaml").stdout
    bounds = {
        "window_start": "2015-08-19T16:00:00+00:00",
        "window_end": "2015-08-19T17:00:00+00:00",
    }
    case = {"input": at(1, 2), "output": [{"site": "s"} | bounds | {"n": 2}]}
    folder.write("p.test.yaml", json.dumps({"cases": [case]}))
    assert "1 passed" in folder.command("test p.test.yaml").stdout
    assert folder.names() == ["drop", "p.test.yaml", "p.yaml"]


def test_in_python():
    window = {"time": "t", "gap": "5m"}
    pipeline = rowlift.Pipeline().aggregate(fields={"n": lambda rows: len(rows)}, window=window)
    found = pipeline.apply(at(9, 0, 4, 5, 20)).data
    assert [it["n"] for it in found] == [4, 1]
    assert found[0]["window_end"] == datetime(2015, 8, 19, 16, 14, tzinfo=UTC)


@pytest.mark.parametrize(
    ("window", "said"),
    [
        ({"gap": "1m"}, 'either "size" or "gap"'),
        ({"every": "2h"}, "some records would be in no window"),
        ({"every": "1ms"}, 'make "every" longer'),
        ({"wait": 30}, "30s, 15m"),
        ({"time": "tt"}, 'no field "tt"'),
    ],
)
def test_mistakes_are_named(folder, window, said):
    folder.pipeline(hourly(**window))
    folder.write("in.csv", "site,t\ns,2025-01-01T00:00:00\n")
    with pytest.raises(rowlift.RowliftError) as caught:
        folder.run("in.csv")
    assert said in str(caught.value)
