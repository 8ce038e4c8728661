"""A replay gives each reject once to each lasting destination."""

import json
import shutil
import sqlite3
import textwrap
from contextlib import closing

import pytest

from tests.io.net.stub import Stub, answer
from tests.support import row_step

REPLAY = "run p.yaml --from rejects -i kept.jsonl"


def table(name="t", **more):
    return {"type": "sqlite", "parameters": {"path": "d.db", "table": name, **more}}


def pipeline(folder, most, *steps, **more):
    check = {"schema": {"fields": {"n": {"type": "int", "max": most}}}}
    folder.write("p.yaml", json.dumps({"steps": [check, *steps], **more}))


def rows(folder, name="t"):
    with closing(sqlite3.connect(folder.path / "d.db")) as database:
        return sorted(n for (n,) in database.execute(f"SELECT n FROM {name}"))


def load(folder, *options, content="n\n1\n2\n3\n4\n5\n"):
    """The rows up to 3 arrive, and the others are in kept.jsonl."""
    pipeline(folder, 3, output=table())
    if content:
        folder.write("in.csv", content)
    done = folder.command(f"run p.yaml -i in.csv --rejects kept.jsonl {' '.join(options)}")
    assert done.returncode == 3, done.stderr
    pipeline(folder, 9, output=table())


def test_a_second_replay_delivers_nothing_and_says_why(folder):
    load(folder)
    assert folder.command(REPLAY).returncode == 0
    folder.write("copy.jsonl", folder.read("kept.jsonl").replace('"n":"4"', '"n":"7"'))
    for name in "kept", "copy":
        done = folder.command(f"run p.yaml --from rejects -i {name}.jsonl")
        assert done.returncode == 0 and "2 rejects had been delivered" in done.stderr
        assert rows(folder) == [1, 2, 3, 4, 5]
    assert folder.command(f"{REPLAY} --redeliver").returncode == 0
    assert rows(folder) == [1, 2, 3, 4, 4, 5, 5]


def test_trials_and_other_destinations_use_up_nothing(folder):
    load(folder)
    for _ in range(2):
        assert folder.command(f"{REPLAY} -o -").stdout == '{"n":4}\n{"n":5}\n'
    assert ".rowlift" not in folder.names()
    folder.command(f"{REPLAY} --set output.table=other")
    folder.command(REPLAY)
    assert (rows(folder, "other"), rows(folder)) == ([4, 5], [1, 2, 3, 4, 5])


def test_what_was_rejected_again_or_undone_is_still_owed(folder):
    load(folder)
    pipeline(folder, 4, output=table())
    assert folder.command(f"{REPLAY} --max-rejects 0").returncode == 1
    assert folder.command(REPLAY).returncode == 3
    shutil.copy(folder.path / "p.rejects.jsonl", folder.path / "again.jsonl")
    pipeline(folder, 9, output=table())
    for name in "again", "kept", "again":
        assert folder.command(f"run p.yaml --from rejects -i {name}.jsonl").returncode == 0
        assert rows(folder) == [1, 2, 3, 4, 5]


def test_the_same_line_of_another_delivery_is_another_reject(folder):
    for _ in range(2):
        load(folder, content="n\n1\n5\n")
        folder.command(REPLAY)
    assert rows(folder) == [1, 1, 5, 5]


def test_rejects_without_a_run_are_known_by_their_content(folder):
    pipeline(folder, 9, output=table())
    for n in 4, 4, 5:
        old = {"format": 1, "source": "in.csv", "line": 2, "step": "s", "errors": []}
        folder.write("kept.jsonl", [old | {"record": {"n": n}}])
        folder.command(REPLAY)
    assert rows(folder) == [4, 5]


def test_a_table_that_was_replaced_is_owed_its_rejects_again(folder):
    load(folder)
    folder.command(REPLAY)
    load(folder, "--set output.mode=replace", content=None)
    folder.command(REPLAY)
    assert rows(folder) == [1, 2, 3, 4, 5]


def test_a_reject_that_is_listed_twice_arrives_once(folder):
    load(folder)
    kept = folder.read("kept.jsonl")
    folder.write("kept.jsonl", kept + kept.replace('"n":"4"', '"n":"7"'))
    done = folder.command(REPLAY)
    assert done.returncode == 1 and "in.csv:5" in done.stderr and "listed twice" in done.stderr
    folder.write("kept.jsonl", kept * 2)
    assert folder.command(REPLAY).returncode == 0
    assert rows(folder) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_at_the_commit_stops_the_next_replay(folder, monkeypatch, moment):
    load(folder)
    hook = f"""
        import os
        from rowlift.io.connectors.sql.sink import TableSink
        commit = TableSink.commit
        TableSink.commit = lambda it: ({moment == "after"} and commit(it), os.kill(os.getpid(), 9))
    """
    folder.write("hook/sitecustomize.py", textwrap.dedent(hook))
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder.path / "hook"))
        assert folder.command(REPLAY).returncode == -9
    before = rows(folder)
    done = folder.command(REPLAY)
    assert done.returncode == 1 and "--redeliver" in done.stderr and rows(folder) == before


def test_a_webhook_gets_only_what_a_failed_replay_left(folder):
    taken, most = [], 40

    def respond(request):
        if (n := json.loads(request.body)["n"]) > most:
            return answer(401)
        taken.append(n)
        return answer()

    load(folder)
    with Stub(respond) as stub:
        fan_out = row_step("transformer", "return [{'n': row['n'] * 10 + it} for it in (0, 1)]")
        for most, status, token in (50, 1, "a"), (99, 0, "b"), (99, 0, "c"):  # noqa: B007
            parameters = {"url": stub.url, "headers": {"X-Token": token}}
            pipeline(
                folder, 9, fan_out, {"destination": {"type": "webhook", "parameters": parameters}}
            )
            assert folder.command(REPLAY).returncode == status
    assert taken == [40, 41, 50, 50, 51], "only a reject that was partly delivered is repeated"
