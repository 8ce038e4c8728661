"""The keys of `dedupe` are saved with the batch that added them."""

import psutil
import pytest

from rowlift.server.hub import inbox_consumer
from tests.server.hub.support import STREAM, numbered
from tests.server.hub.test_isolation import HANGS
from tests.server.hub.test_sharing import FATAL
from tests.support import row_step


def dedupe(*fields, **more):
    return {"filter": {"type": "dedupe", "parameters": {"fields": fields or ["n"]}}, **more}


def passes(site, payload, **where):
    before = len(site.stored())
    site.send(payload, **where)
    site.settle()
    return len(site.stored()) > before


def owners(site):
    return [owner.split("/")[0] for (owner,) in site.query("SELECT DISTINCT owner FROM step_state")]


def test_keys_outlast_a_restart_an_edit_and_a_new_file_name(site):
    row = {"n": 1, "m": 1}
    site.pipeline("p", dedupe(), STREAM)
    assert passes(site, row) and not passes(site, row)
    site.start()
    assert not passes(site, row)
    other = row_step("filter", "return True")
    site.reloaded("p", lambda: site.pipeline("p", other, dedupe(), STREAM))
    assert not passes(site, row)
    folder = site.folder.path / "pipelines"
    site.reloaded("q", lambda: (folder / "p.yaml").rename(folder / "q.yaml"))
    assert not passes(site, row)
    site.start()
    assert not passes(site, row)
    for step in dedupe("m"), dedupe("m", name="renamed"):
        site.reloaded("q", lambda step=step: site.pipeline("q", step, STREAM))
        assert passes(site, row) and not passes(site, row)


def test_pipelines_keep_their_keys_apart(site):
    for name in "ab":
        site.pipeline(name, dedupe(), STREAM)
    site.send({"n": 0}, {"n": 0})
    site.settle()
    assert site.stored() == numbered(1) * 2


def test_a_worker_opens_the_store_once_for_all_its_pipelines(site):
    before = set(psutil.Process().children())
    for number in range(8):
        site.pipeline(f"p{number}", dedupe(), STREAM)
    assert passes(site, {"n": 0})
    workers = set(psutil.Process().children()) - before
    opened = [sum(it.path.endswith("store.db") for it in each.open_files()) for each in workers]
    assert max(opened) == 1


def test_a_batch_that_fails_leaves_no_key_behind(site):
    site.pipeline("p", dedupe(), FATAL, STREAM)
    site.send({"n": 0}, {"n": 1, "fatal": 1}, {"n": 0}, {"n": 1}, {"n": 2})
    site.settle()
    assert (site.stored(), len(site.rejects())) == (numbered(3), 1)


def test_a_batch_that_is_overdue_leaves_no_key_behind(site, monkeypatch):
    monkeypatch.setattr(inbox_consumer, "_SECONDS_TO_START", 0)
    site.pipeline("p", dedupe(), HANGS, STREAM)
    site.start(timeout=0.2)
    hanging = [it | {"until": "never"} for it in numbered(4, 10)]
    site.send({"n": 0}, {"n": 0}, *hanging, {"n": 1}, {"n": 0})
    site.settle()
    assert (site.stored(), len(site.rejects())) == (numbered(2), 4)


def test_a_batch_whose_commit_fails_leaves_no_key_behind(site, monkeypatch):
    def fail_once(*arguments):
        monkeypatch.setattr(inbox_consumer.InboxConsumer, "_finish", finish)
        raise ValueError

    finish = inbox_consumer.InboxConsumer._finish
    site.pipeline("p", dedupe(), STREAM)
    monkeypatch.setattr(inbox_consumer.InboxConsumer, "_finish", fail_once)
    site.send(*numbered(3), *numbered(3))
    site.settle()
    assert (site.stored(), site.rejects()) == (numbered(3), [])


def test_a_replayed_reject_passes_again_but_its_repeat_does_not(site):
    site.pipeline("p", dedupe(), row_step("transformer", "return 1 / 0"), STREAM)
    site.send({"n": 0}, {"n": 0})
    site.settle()
    site.stop()
    site.pipeline("p", dedupe(), STREAM)
    assert site.hub.replay() == 1
    site.settle()
    assert site.stored() == numbered(1)
    assert not passes(site, {"n": 0})


@pytest.mark.parametrize("restarts", [False, True])
def test_retention_deletes_only_the_state_that_no_step_owns(site, restarts):
    names = ["broken", "edited", "kept", "off", "removed"]
    for name in names:
        site.pipeline(name, dedupe(), STREAM, path=f"/{name}")
    site.start(retention=0.2)
    for name in names:
        site.send({"n": 0}, path=f"/{name}")
    site.wait_for(lambda: owners(site) == names)
    if restarts:
        site.stop()
    site.write("pipelines/broken.yaml", "{ not yaml")
    site.pipeline("off", dedupe(), STREAM, path="/off", enabled=False)
    site.pipeline("edited", STREAM, path="/edited")
    site.remove("removed")
    site.wait_for(lambda: not {"edited", "removed"} & set(owners(site)))
    assert owners(site) == ["broken", "kept", "off"]
