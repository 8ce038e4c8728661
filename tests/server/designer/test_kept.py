"""Samples and the results of runs are kept only within their bounds."""

import time

import pytest

from rowlift.server.designer import kept
from rowlift.server.designer.kept import Kept
from tests.server.support import Server


def add(store, size=1):
    folder = store.new_folder()
    folder.mkdir()
    (folder / "data").write_bytes(b"x" * size)
    store.add(folder.name, folder.name)
    return folder.name


def on_disk(store):
    return {it.name for it in store.folder.iterdir()}


@pytest.mark.parametrize(("most", "size"), [(2, 1), (16, 40)])
def test_what_was_used_longest_ago_makes_room(tmp_path, monkeypatch, most, size):
    monkeypatch.setattr(kept, "KEPT_BYTES", 100)
    store = Kept(tmp_path / "kept", most)
    first, second = add(store, size), add(store, size)
    store.use(first)
    third = add(store, size)
    assert (on_disk(store), store.use(second)) == ({first, third}, None)


def test_use_does_not_put_off_the_end(tmp_path, monkeypatch):
    store, start = Kept(tmp_path / "kept", 4), time.time()
    old = add(store)
    monkeypatch.setattr(time, "time", lambda: start + 7 * 3600)
    new = add(store)
    store.expire()
    assert store.use(old)
    monkeypatch.setattr(time, "time", lambda: start + 8 * 3600 + 60)
    store.expire()
    assert (on_disk(store), store.items()) == ({new}, [new])


def test_a_killed_servers_samples_go_when_another_starts(server, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("temporary")
    env = {"TMPDIR": str(temporary)}

    def names():
        return sorted(it.name for it in temporary.rglob("*.csv"))

    with Server(tmp_path_factory.mktemp("other")) as other:
        other.start(env=env).post("/api/designer/uploads?name=live.csv", content=b"a")
        server.start(env=env).post("/api/designer/uploads?name=left.csv", content=b"a")
        assert names() == ["left.csv", "live.csv"]
        server.restart()
        assert names() == ["live.csv"]
        added = server.post("/api/designer/uploads?name=removed.csv", content=b"a").json()
        server.delete(f"/api/designer/uploads/{added['id']}")
        assert names() == ["live.csv"]
        other.stop()
        assert names() == []
