"""Commits that are cut off, pipelines that are edited, and states that are lost or damaged."""

import itertools
import json
import shutil
import sqlite3
from contextlib import closing

import pytest

import rowlift
from rowlift.io.connectors.file_commits import CommittedFile
from rowlift.io.connectors.sql.sink import TableSink
from rowlift.io.files.appending import append_once
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.flow import EpochSink
from rowlift.runtime import feed
from rowlift.runtime.resuming.checkpoints import Checkpoints
from rowlift.runtime.resuming.staging import StagedRejects
from rowlift.runtime.verdicts import Tolerance
from tests.io.connectors.databases import lite  # noqa: F401
from tests.runtime.resuming.support import TYPED, declare, drop, ids, lines, run, state
from tests.support import field_step

DEDUPE = {"filter": {"type": "dedupe", "parameters": {"fields": ["id"]}}}
SMALL = "limits.chunk_bytes=40"


@pytest.fixture
def brief_epochs(monkeypatch):
    monkeypatch.setattr(EpochSink, "epoch_seconds", 0)
    # An epoch ends only where the reader has given a position, which a thread may be slow to do.
    monkeypatch.setattr(feed, "_on_a_thread", lambda *given, idle: feed._in_turn(*given))


def table(name):
    return {"type": "sqlite", "parameters": {"path": name, "table": "t"}}


def rows(folder, name):
    with closing(sqlite3.connect(folder.path / name)) as database:
        return [it for (it,) in database.execute("SELECT id FROM t")]


class Cut(BaseException):
    pass


@pytest.mark.parametrize("step", range(14))
def test_a_commit_may_be_cut_off_before_any_step(folder, monkeypatch, brief_epochs, step):
    declare(folder, TYPED, DEDUPE, {"destination": table("a.db")}, {"destination": table("b.db")})
    drop(folder, "a.jsonl", lines(1, "x", 2, 1, 3, "y", 2, 4, "z", 5, 3, 6))
    steps = itertools.count()
    with monkeypatch.context() as patch:
        for owner, name in [
            *((Checkpoints, it) for it in ("intend", "apply")),
            *((it, "commit") for it in (TableSink, CommittedFile)),
            *((StagedRejects, it) for it in ("publish", "prepare")),
        ]:

            def cutting(*arguments, original=getattr(owner, name)):  # noqa: B008
                if next(steps) == step:
                    raise Cut
                return original(*arguments)

            patch.setattr(owner, name, cutting)
        with pytest.raises(Cut):
            run(folder, SMALL)
    run(folder)
    assert ids(folder) == rows(folder, "a.db") == rows(folder, "b.db") == [1, 2, 3, 4, 5, 6]
    assert [it["line"] for it in folder.records("rejects.jsonl")] == [2, 6, 9]
    assert not list(folder.path.glob(".rowlift/*.parts"))


@pytest.mark.parametrize("there", ["", "ne", "new\n", "other\n"])
def test_an_append_may_be_repeated(folder, there):
    file = folder.write("file", "old\n" + there)
    append_once(str(folder.write("staged", "new\n")), str(file), 4)
    assert folder.read("file") == ("old\nother\nnew\n" if there == "other\n" else "old\nnew\n")


def test_a_failure_keeps_earlier_epochs_and_says_so(folder, brief_epochs):
    declare(folder, TYPED, output="out.csv")
    drop(folder, "a.jsonl", lines(*range(9), "x", "y"))
    report = folder.path / "report.json"
    with pytest.raises(RunError, match="more rejects than"):
        run(folder, SMALL, tolerance=Tolerance(0), report=str(report))
    told = json.loads(report.read_text())
    assert (
        0
        < told["written"]
        == len(folder.read("out.csv").split()) - 1
        == state(folder).runs[0].written
    )
    assert "uncommitted" in told["rejects_file"] and folder.records("rejects.jsonl") == []
    run(folder, tolerance=Tolerance(everything=True))
    assert folder.read("out.csv").split() == ["id", *map(str, range(9))]
    assert len(folder.records("rejects.jsonl")) == 2


def test_small_files_that_share_a_chunk_are_committed_together(folder, brief_epochs):
    declare(folder)
    for number in range(200):
        drop(folder, f"{number:03}.jsonl", lines(number))
    drop(folder, "200.parquet", "no")
    with pytest.raises(RunError):
        run(folder, "limits.chunk_bytes=2000")
    assert 0 < len(ids(folder)) == len(state(folder).files)


def test_a_misspelt_field_commits_nothing(folder, brief_epochs):
    declare(folder, field_step("idd", "return 1"))
    drop(folder, "a.jsonl", lines(*range(20)))
    with pytest.raises(RunError, match="idd"):
        run(folder, SMALL)
    assert (ids(folder), state(folder).files) == ([], [])


@pytest.mark.parametrize(
    "step",
    [{"sort": {"by": ["-id"]}}, {"filter": {"type": "dedupe", "parameters": {"keep": "last"}}}],
)
def test_a_step_that_sees_every_record_makes_one_commit(folder, brief_epochs, step):
    declare(folder, step)
    drop(folder, "a.jsonl", lines(*range(20)))
    assert run(folder, SMALL).commits == 1
    drop(folder, "a.jsonl", lines(20, 21))
    run(folder)
    assert sorted(ids(folder)) == list(range(22))


def test_an_edit_of_the_steps_or_a_trial_uses_up_nothing(folder):
    declare(folder)
    drop(folder, "a.jsonl", lines(1))
    assert run(folder, output=str(folder.path / "trial.jsonl")).read == 1
    assert folder.command("preview p.yaml").returncode == 0
    assert run(folder).read == 1
    declare(folder, TYPED, source_field="file")
    assert run(folder).read == 0


EDITS = {
    "name": ({"file": "renamed.yaml"}, (), 'the pipeline "p" has written the same input'),
    "input": ({"path": "drop/*.jsonl"}, (), "with another input"),
    "destinations": ({}, ({"destination": table("a.db")},), "another set of destinations"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_that_would_load_twice_is_refused_until_adopted(folder, edit):
    keys, steps, cause = EDITS[edit]
    declare(folder, DEDUPE)
    drop(folder, "a.jsonl", lines(1))
    run(folder)
    declare(folder, DEDUPE, *steps, **keys)
    file = keys.get("file", "p.yaml")
    drop(folder, "b.jsonl", lines(1, 2))
    with pytest.raises(RunError, match=cause):
        run(folder, file=file)
    state(folder, file).adopt()
    assert (run(folder, file=file).read, ids(folder)) == (2, [1, 2])


@pytest.mark.parametrize("output", ["out.jsonl", "lake/", table("a.db")], ids=str)
@pytest.mark.parametrize("backup", [False, True])
def test_a_state_that_lacks_commits_is_refused(folder, output, backup):
    declare(folder, output=output)
    saved = folder.path / ".rowlift"
    for number in 1, 2:
        if saved.exists():
            shutil.copytree(saved, folder.path / "backup")
        drop(folder, "a.jsonl", lines(number))
        run(folder)
    shutil.rmtree(saved)
    if backup:
        (folder.path / "backup").rename(saved)
    with pytest.raises(RunError, match="holds commit 2 "):
        run(folder)
    state(folder).reset()
    assert (run(folder).read, run(folder).read) == (2, 0)


def test_an_output_that_was_deleted_is_pointed_out(folder):
    declare(folder)
    drop(folder, "a.jsonl", lines(1))
    run(folder)
    (folder.path / "out.jsonl").unlink()
    assert "output holds nothing of what earlier runs read" in run(folder).notes[0]


def test_a_destination_that_never_got_a_record_is_not_missed(folder):
    declare(folder, output="lake/")
    drop(folder, "a.csv", "id\n")
    run(folder)
    assert run(folder).notes == ["nothing is new"]


def test_a_destination_from_an_older_backup_is_pointed_out(folder):
    declare(folder, output="lake/")
    for number in 1, 2:
        drop(folder, "a.jsonl", lines(number))
        run(folder)
    max((folder.path / "lake").iterdir()).unlink()
    assert run(folder).notes[0] == "output has lost its commits after number 1"


@pytest.mark.parametrize(("output", "earlier"), [("out.jsonl", 0), ("lake/", 0), ("lake/", 1)])
def test_what_a_plain_run_wrote_is_not_written_twice(folder, output, earlier):
    declare(folder, output=output)
    for number in range(earlier):
        drop(folder, "a.jsonl", lines(number))
        run(folder)
    drop(folder, "b.jsonl", lines(9))
    run(folder, "input.incremental=false")
    with pytest.raises(RunError, match="no incremental run wrote"):
        run(folder)
    state(folder).reset()
    assert (run(folder).read, run(folder).notes) == (earlier + 1, ["nothing is new"])


def test_a_file_that_does_not_fit_the_folder_is_named(folder):
    declare(folder, output="lake/")
    drop(folder, "a.csv", "id,a\n1,2\n")
    run(folder)
    drop(folder, "b.csv", "id\n2\n")
    assert run(folder).written == 1
    drop(folder, "c.csv", "id,a\n3,4\n")
    drop(folder, "d.csv", "id,new\n4,5\n")
    with pytest.raises(RunError, match=r'd\.csv: the parts in .* no column "new"'):
        run(folder)


def flip(data, needle):
    return data.replace(needle, needle[:-1] + b"#")


@pytest.mark.parametrize(
    "damage",
    [
        lambda it: b"no database" * 99,
        lambda it: it[:5000],
        lambda it: flip(it, b"drop/a.jsonl"),
        lambda it: it.replace(b"WITHOUT", b"WITH\xffUT"),
    ],
    ids=["overwritten", "cut", "flipped", "schema"],
)
def test_a_damaged_state_is_refused(folder, damage):
    declare(folder)
    drop(folder, "a.jsonl", lines(1))
    run(folder)
    file = folder.path / ".rowlift/state.db"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(RunError, match="the saved state is damaged"):
        run(folder)
    assert ids(folder) == [1]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE step_state SET key = zeroblob(length(key))",
        "UPDATE step_state SET key = CAST(key AS TEXT)",
        "UPDATE step_state SET value = 1",
        "UPDATE step_state SET value = NULL",
        "UPDATE step_state SET owner = owner || 'x'",
        "DELETE FROM step_state",
    ],
)
def test_a_damaged_state_of_a_step_is_refused(folder, damage):
    declare(folder, DEDUPE)
    drop(folder, "a.jsonl", lines(1))
    run(folder)
    with closing(sqlite3.connect(folder.path / ".rowlift/state.db")) as database, database:
        database.execute(damage)
    drop(folder, "b.jsonl", lines(1))
    with pytest.raises(RunError, match="damaged: the state of the steps"):
        run(folder)
    assert ids(folder) == [1]


def test_a_second_run_is_refused(folder):
    declare(folder)
    with closing(Checkpoints(str(folder.path / ".rowlift"), state(folder)._identity)):
        for attempt in lambda: run(folder), state(folder).reset:
            with pytest.raises(RunError, match="running already"):
                attempt()
        assert state(folder).files == []


@pytest.mark.parametrize(
    "output", ["out.parquet", {"path": "lake/", "mode": "replace"}, "out.jsonl.gz"], ids=str
)
def test_an_output_that_cannot_be_added_to_is_refused(folder, output):
    declare(folder, output=output)
    with pytest.raises(PipelineError):
        run(folder)
    assert folder.names() == [".rowlift", "drop", "p.yaml"]


def test_backfills_from_the_command_line(folder):
    declare(folder)
    assert "no runs yet" in folder.command("state p.yaml").stdout
    drop(folder, "a.jsonl", lines(1))
    drop(folder, "b.jsonl", lines(2))
    run(folder)
    assert "such as drop/a.jsonl" in folder.command("state p.yaml --forget drop/a.json").stderr
    shown = folder.command("state p.yaml --forget drop/a.jsonl").stdout
    assert "drop/b.jsonl" in shown and "a.jsonl" not in shown and "read 2, written 2" in shown
    run(folder)
    assert ids(folder) == [1, 2, 1]


def test_a_cursor_may_be_set(folder, lite):  # noqa: F811
    lite.sql("CREATE TABLE t AS SELECT 1 AS id UNION SELECT 2 UNION SELECT 3")
    folder.write("p.yaml", json.dumps({"input": lite.endpoint(cursor="id"), "output": "out.jsonl"}))
    run(folder)
    assert state(folder).cursor == "3"
    state(folder).set_cursor(2)
    run(folder)
    assert ids(folder) == [1, 2, 3, 2, 3]


def test_warm_workers_keep_no_state_from_a_failed_run(folder):
    declare(folder, TYPED, DEDUPE)
    drop(folder, "a.jsonl", lines(1, 2, "x"))
    pipeline, rejects = rowlift.load(folder.path / "p.yaml"), folder.path / "rejects.jsonl"
    with pytest.raises(rowlift.RunFailed):
        pipeline.run(max_rejects=0, workers=1, rejects=rejects)
    pipeline.run(workers=1, rejects=rejects)
    pipeline.state().reset()
    pipeline.run(workers=1, rejects=rejects)
    assert ids(folder) == [1, 2, 1, 2]


def test_a_trial_as_in_the_designer_reads_everything_and_saves_nothing(folder):
    declare(folder, output="out.parquet")
    drop(folder, "a.jsonl", lines(1))
    assert [run(folder, trial=True).read for _ in range(2)] == [1, 1]
    assert ".rowlift" not in folder.names()
