"""Incremental pipelines that a server runs by itself."""

import pytest

from rowlift.config import load_pipeline
from rowlift.model.errors import PipelineError
from tests.runtime.resuming.support import drop, ids, lines

NIGHTLY = {
    "every": "1d",
    "input": {"path": "../drop/", "incremental": True},
    "output": "../o.jsonl",
}


def test_a_drop_folder_needs_nothing_else(server):
    def status():
        return server.get("/api/status").json()["pipelines"][0]

    folder = server.folder
    file = drop(folder, "a.jsonl", lines(1, 2))
    server.pipeline("load", NIGHTLY)
    server.wait_for(lambda: status()["runs"] and status()["next_run"])
    assert (status()["every"], status()["runs"][0]["written"]) == (86400, 2)

    file.write_text(lines(9))
    server.pipeline("load", NIGHTLY | {"every": "1s"})
    assert "has changed since" in server.wait_for(lambda: status()["error"])
    assert server.get("/health").json()["status"] == "degraded"
    file.write_text(lines(1, 2, 3))
    server.wait_for(lambda: not status()["error"])
    assert (server.stop(), ids(folder, "o.jsonl")) == (0, [1, 2, 3])
    assert "../drop/a.jsonl" in folder.command("state pipelines/load.yaml").stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("every: 5m\ninput: drop/\noutput: out/", "needs an incremental input"),
        ("every: 5m\ninput: {path: drop/, incremental: true}", "needs somewhere to write"),
        ("every: 5\ninput: {path: drop/, incremental: true}\noutput: out/", "with its unit"),
    ],
)
def test_a_schedule_that_cannot_work_is_refused(folder, text, cause):
    with pytest.raises(PipelineError, match=cause):
        load_pipeline(str(folder.write("p.yaml", text)))
