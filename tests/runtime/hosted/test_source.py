"""A generator as a source."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from datetime import date
from decimal import Decimal
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import rowlift

KILLED_RUN = Path(__file__).parents[1] / "resuming/killed_run.py"


@pytest.fixture(autouse=True)
def in_one_folder(tmp_path_factory, monkeypatch):
    """Warm workers are reused only while the working directory and the environment stay alike."""
    monkeypatch.chdir(tmp_path_factory.getbasetemp())
    monkeypatch.delenv("PYTEST_CURRENT_TEST", raising=False)


def loaded(folder, code, more=""):
    folder.write("shop.py", code)
    return rowlift.load(folder.write("p.yaml", f'input: {{function: "shop:orders"{more}}}'))


def test_records_keep_their_types_and_anything_else_is_a_reject(folder):
    pipeline = loaded(
        folder,
        """
        import datetime, decimal, os, threading

        class Own: ...

        def orders():
            row, tags = {}, ["a"]
            for number in 1, 2:
                row.update(n=number, day=datetime.date(2024, 1, number), tags=tags, again=tags)
                row.update(price=decimal.Decimal("1.50"), pid=os.getpid())
                yield row
            yield from ([3], {"lock": threading.Lock()}, {"own": Own()})
            row["row"] = row
            yield row
        """,
    )

    def check(row):
        row["tags"].append(1 / (2 - row["n"]))
        return row

    rejects = folder.path / "rejects.jsonl"
    (row,) = pipeline.transformer(check).stream(rejects=rejects, workers=1)
    assert row.pop("pid") != os.getpid()
    whole = {"n": 1, "day": date(2024, 1, 1), "again": ["a"], "price": Decimal("1.50")}
    assert row == whole | {"tags": ["a", 1]}
    found = [(it["source"], it["line"], it["errors"][0]["code"]) for it in folder.records(rejects)]
    assert found == [("shop:orders", 2, "exception")] + [
        ("shop:orders", it, "type") for it in (3, 4, 5, 6)
    ]
    again = {"input_format": "rejects", "rejects": folder.path / "again.jsonl", "workers": 1}
    (row,) = pipeline.stream(rejects, **again)
    assert (row["day"], row["price"], row["tags"]) == (date(2024, 1, 2), Decimal("1.50"), ["a"])


def test_an_async_generator_runs_in_one_task_and_is_closed(folder):
    closed = folder.path / "closed"

    async def ticks(config):
        try:
            async with asyncio.timeout(60):
                for number in range(config["count"]):
                    await asyncio.sleep(0)
                    yield {"n": number, "task": id(asyncio.current_task())}
        finally:
            closed.touch()

    rows = list(rowlift.Pipeline().input(rowlift.use(ticks, count=3)).stream(workers=1))
    assert ([it["n"] for it in rows], len({it["task"] for it in rows})) == ([0, 1, 2], 1)
    assert closed.exists()


def test_incremental_runs_go_on_from_the_state(folder):
    code = """
        def orders(state):
            state["runs"] = state.get("runs", 0) + 1
            for number in range(state.get("next", 0), int(open(__file__ + ".count").read())):
                yield {"n": number}
                state["next"] = number + 1
        """
    pipeline, out = loaded(folder, code, ", incremental: true"), folder.path / "out.jsonl"

    def read(count):
        folder.write("shop.py.count", str(count))
        return pipeline.run(output=out, workers=1).read

    assert [read(2), read(2), read(3)] == [2, 0, 1]
    assert folder.records(out) == [{"n": 0}, {"n": 1}, {"n": 2}]
    assert pipeline.explain().records == 3
    state = pipeline.state(output=out)
    assert json.loads(state.cursor) == {"runs": 3, "next": 3}
    state.set_cursor('{"next": 1}')
    assert read(3) == 2


def test_a_generator_that_raises_changes_nothing_and_shows_no_secret(folder, monkeypatch):
    monkeypatch.setenv("TOKEN", "a-long-secret-token")
    code = """
        def orders(state, config):
            state["at"] = 1
            yield {"n": 1}
            raise OSError(f"no way for {config['token']}")
        """
    pipeline = loaded(folder, code, ", incremental: true, parameters: {token: $TOKEN}")
    with pytest.raises(rowlift.RunFailed, match=r"shop.py:4: shop:orders raised OSError") as failed:
        pipeline.run(output=folder.path / "out.jsonl", workers=1)
    assert "secret-token" not in str(failed.value)
    assert folder.records("out.jsonl") == []
    assert pipeline.state(output=folder.path / "out.jsonl").cursor is None


@pytest.mark.parametrize(
    ("code", "more", "told"),
    [
        ("def order(): yield", "", 'defines no function "orders"'),
        ("def orders(): raise KeyboardInterrupt", "", "raised KeyboardInterrupt"),
        ("def orders(): return {}", "", "returned dict, and yields no records"),
        ("async def orders(): return []", "", "returned coroutine"),
        ("def orders(page): yield", "", r"make it orders\(state, config\)"),
        ("def orders(): yield", ", incremental: true", "takes no state"),
        ("def orders(): yield", ", parameters: {a: 1}", "no argument to receive them"),
        ("def orders(): yield", ", path: a.csv", 'unknown key "path"'),
        (
            "def orders(state): state[1] = open(__file__); yield {}",
            ", incremental: on",
            "cannot be saved",
        ),
        ("def orders(): yield __import__('os')._exit(3)", "", "shop:orders: .*exit status 3"),
    ],
)
def test_mistakes(folder, code, more, told):
    with pytest.raises(rowlift.RowliftError, match=told):
        loaded(folder, code, more).run(output=folder.path / "out.jsonl", workers=1)


def test_a_preview_takes_only_the_start_of_a_generator_that_never_ends(folder):
    code = "import os\ndef orders():\n while 1: yield {'in': os.environ['ROWLIFT_ENVIRONMENT']}"
    folder.write("shop.py", code)
    steps = "steps: [{fields: {in: {type: uppercase}}}]"
    folder.write("p.yaml", f"input: {{function: 'shop:orders'}}\n{steps}")
    done = folder.command("preview p.yaml")
    assert (done.returncode, "PREVIEW" in done.stdout) == (0, True), done.stderr


def test_kills_lose_and_repeat_nothing(folder):
    folder.write(
        "shop.py",
        """
        def orders(state):
            for page in range(state.get("page", 0), 40):
                yield from ({"n": page * 7 + it} for it in range(7))
                state["page"] = page + 1
        """,
    )
    folder.write(
        "p.yaml",
        """
        input: {function: "shop:orders", incremental: true}
        output: {path: lake/}
        limits: {chunk_bytes: 400}
        """,
    )
    counts = []
    for round in range(int(os.environ.get("ROWLIFT_KILL_ROUNDS", "2"))):
        moment = str(12 + round % 5), str(0.002 * (round % 3))
        command = [sys.executable, KILLED_RUN, *moment, "run", "p.yaml", "--workers=1"]
        done = subprocess.run(command, cwd=folder.path, start_new_session=True, capture_output=True)
        assert done.returncode in (0, -signal.SIGKILL), done.stderr
        counts.append(sum(pq.read_metadata(it).num_rows for it in folder.path.glob("lake/*")))
    assert 0 < counts[1] < 280
    assert folder.command("run p.yaml --workers=1").returncode == 0
    assert pq.read_table(folder.path / "lake")["n"].to_pylist() == list(range(280))
