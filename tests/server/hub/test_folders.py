"""Messages that go to a folder of parts or a table, in commits that the outbox survives."""

from unittest.mock import patch

import polars as pl
import pytest

from rowlift.io.folders.sink import FolderSink
from rowlift.model.errors import RunError
from tests.server.hub.support import numbered


def to_folder(site, **options):
    site.pipeline("p", {"name": "lake", "destination": {"path": "../lake/", **options}})
    return lambda: sorted((site.folder.path / "lake").rglob("*.parquet"))


def test_messages_wait_in_the_outbox_until_a_part_is_full(site):
    parts = to_folder(site, file_bytes=4000, file_seconds=3600)
    site.send(*numbered(100))
    site.wait_for(lambda: site.destination("lake").backlog == 100)
    assert parts() == []
    site.send(*numbered(900, 100))
    site.wait_for(parts)
    site.start()
    site.settle()
    assert pl.read_parquet(parts())["n"].to_list() == list(range(1000))
    assert len(parts()) < 12 and max(it.stat().st_size for it in parts()) <= 4000


def test_a_part_closes_in_time_and_a_misfit_is_a_reject(site):
    parts = to_folder(site, file_seconds=0.1, partition_by="day")
    site.send({"n": 0, "day": "a"})
    site.settle()
    site.send({"n": "x", "day": "a"}, [1], {"n": 1, "day": "b"})
    site.settle()
    assert pl.read_parquet(site.folder.path / "lake").rows() == [(0, "a"), (1, "b")]
    lake = site.destination("lake")
    assert (len(parts()), lake.delivered, lake.backlog_bytes, len(site.rejects())) == (2, 2, 0, 2)


@pytest.mark.parametrize("made", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("kind", ["folder", "delta"])
def test_a_commit_that_is_cut_off_is_made_once(site, kind, made):
    if kind == "delta":
        from rowlift.io.tables.sink import TableSink as Sink

        parameters = {"path": "../lake", "commit_seconds": 0.05}
        site.pipeline(
            "p", {"name": "lake", "destination": {"type": kind, "parameters": parameters}}
        )
    else:
        Sink = FolderSink
        to_folder(site, file_seconds=0.05)
    commit, calls = Sink.commit, []

    def failing_once(self):
        calls.append(self)
        if made or len(calls) > 1:
            commit(self)
        if len(calls) == 1:
            raise RunError("the connection was lost")

    with patch.object(Sink, "commit", failing_once):
        site.send(*numbered(50))
        site.settle()
    read = pl.read_delta if kind == "delta" else pl.read_parquet
    assert sorted(read(site.folder.path / "lake")["n"]) == list(range(50))
    assert site.destination("lake").state == "flowing"
