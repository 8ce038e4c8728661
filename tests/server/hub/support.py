"""A hub in this process, and the steps and conditions that its tests share."""

import asyncio
import json

from rowlift.model.messages import JSON, Message
from rowlift.server.hub import Hub
from rowlift.server.hub.settings import Settings
from tests.services.programs import wait_for
from tests.support import Folder

STREAM = {"name": "store", "destination": {"type": "lightdb-stream"}}


def webhook(url, name="hook", **parameters):
    return {
        "name": name,
        "destination": {"type": "webhook", "parameters": {"url": url, **parameters}},
    }


def numbered(count, start=0):
    return [{"n": number} for number in range(start, start + count)]


def received(stub, device=None):
    """The numbers that a webhook was sent, in order and with any repeats."""
    requests = (it for it in list(stub.requests) if device in (None, it.headers["Ce-Source"]))
    return [json.loads(it.body)["n"] for it in requests]


def message(payload, path="/", device="d1", content_type=JSON):
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return Message(body, content_type, device, path)


class Site:
    """A project, whose hub starts on first use."""

    def __init__(self, path):
        self.folder = Folder(path)
        self.settings = {"reload_seconds": 0.05}
        self._hub = None

    def pipeline(self, stem, *steps, path=None, **more):
        route = {"filter": {"path": path}} if path else {}
        self.write(f"pipelines/{stem}.yaml", json.dumps(route | more | {"steps": steps}, indent=1))

    def write(self, name, text):
        target = self.folder.path / name
        target.parent.mkdir(parents=True, exist_ok=True)
        self.folder.write("draft", text).replace(target)

    def remove(self, stem):
        (self.folder.path / "pipelines" / f"{stem}.yaml").unlink()

    def start(self, **settings):
        self.stop()
        self.settings |= settings
        hub = Hub(Settings(str(self.folder.path), **self.settings))
        hub.start()
        self._hub = hub
        return hub

    def stop(self):
        if self._hub:
            self._hub.stop()
        self._hub = None

    @property
    def hub(self):
        return self._hub or self.start()

    def offer(self, messages, key=None):
        """All at once. Gives an id or an error for each."""

        async def everything(hub):
            calls = [hub.accept(it, key) for it in messages]
            return await asyncio.gather(*calls, return_exceptions=True)

        return asyncio.run(everything(self.hub))

    def send(self, *payloads, **where):
        ids = self.offer([message(it, **where) for it in payloads])
        assert all(isinstance(it, str) for it in ids), ids
        return ids

    def query(self, sql, *values):
        with self.hub.database.read() as connection:
            return connection.execute(sql, values).fetchall()

    def stored(self, device=None):
        rows = self.query("SELECT device, data FROM stream ORDER BY id")
        return [json.loads(data) for name, data in rows if device in (None, name)]

    def rejects(self, **filters):
        return self.hub.rejects(None, 10_000, **filters).items

    def status(self, name):
        return next((it for it in self.hub.status().pipelines if it.name == name), None)

    def destination(self, name="hook"):
        return next(it for it in self.hub.status().destinations if it.name == name)

    def wait_for(self, condition):
        return wait_for(condition, lambda: self.hub.status(), 60)

    def settle(self):
        """Until nothing waits anywhere."""
        self.wait_for(lambda: self.query("SELECT 1 FROM inbox UNION SELECT 1 FROM outbox") == [])
        # The counters follow the commit.
        self.wait_for(
            lambda: (
                not any(
                    it.backlog
                    for now in [self.hub.status()]
                    for it in now.pipelines + now.destinations
                )
            )
        )

    def reloaded(self, name, change):
        """Make a change, and wait until that pipeline runs a new version."""
        before = self.hub.specs().get(name)
        change()
        self.wait_for(lambda: self.hub.specs().get(name) is not before)
