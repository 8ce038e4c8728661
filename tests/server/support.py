"""Real `rowlift serve` processes, each on a free loopback port."""

import json
import os
import re
import signal
import subprocess
from contextlib import suppress

import httpx2

from tests.services.programs import KEEP_LOCAL, wait_for
from tests.support import ROWLIFT, Folder

TO_STREAM = "steps: [{destination: {type: lightdb-stream}}]"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


class Server:
    """Starts on `start`, or on first use. Write its project first, with `pipeline` or `folder`.

    `get`, `post`, `put` and `delete` are httpx2's, with the admin token; `stranger` has none.
    """

    def __init__(self, path):
        self.folder = Folder(path)
        self.process = None
        self.verify = True
        """What the clients trust: an SSLContext, for a server with a certificate."""
        self._words, self._env, self._more = (), {}, {}
        self._url, self._clients = None, []
        self._output = path / "server.out"
        self._errors = path / "server.log"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def pipeline(self, name, text=TO_STREAM):
        """YAML, or a dict. A running server never sees half of it."""
        text = text if isinstance(text, str) else json.dumps(text, indent=1)
        target = self.folder.path / "pipelines" / f"{name}.yaml"
        target.parent.mkdir(exist_ok=True)
        return self.folder.write("pipeline.draft", text).replace(target)

    def start(self, *options, env=None, port=0, **more):
        """`more` is for Popen."""
        self._words, self._env, self._more = options, env or {}, more
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("ROWLIFT_")}
        with self._output.open("wb") as output, self._errors.open("ab") as errors:
            self.process = subprocess.Popen(
                [ROWLIFT, "serve", str(self.folder.path), "--port", str(port), *map(str, options)],
                cwd=self.folder.path,
                env=inherited | KEEP_LOCAL | self._env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                process_group=0,
                **more,
            )
        wait_for(lambda: "token is in" in self.output or self.process.poll() is not None, self._log)
        assert self.process.poll() is None, self.log
        self._url = re.search(r"https?://\S+", self.output)[0]
        self._close_clients()
        self._clients = [
            httpx2.Client(
                base_url=self._url, headers=it, timeout=60, trust_env=False, verify=self.verify
            )
            for it in (bearer(self.token), {})
        ]
        return self

    def stop(self, how=signal.SIGTERM):
        """Gracefully. Gives the exit status."""
        self.process.send_signal(how)
        return self.process.wait(90)

    def kill(self):
        """kill -9, of its workers too."""
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        self._close_clients()

    def restart(self):
        """With the same options, after a kill if it still runs. It gets a new port."""
        self.kill()
        return self.start(*self._words, env=self._env, **self._more)

    def _started(self):
        return self if self.process else self.start()

    def _close_clients(self):
        for client in self._clients:
            client.close()

    def _log(self):
        return f"a server that logged:\n{self.log[-3000:]}"

    @property
    def url(self):
        return self._started()._url

    @property
    def port(self):
        return int(self.url.rpartition(":")[2])

    @property
    def token(self):
        given = self._started()._env.get("ROWLIFT_TOKEN")
        return given or self.folder.read(".rowlift/token").strip()

    @property
    def output(self):
        return self._output.read_text()

    @property
    def log(self):
        """Standard error, over all starts."""
        return self._errors.read_text(errors="replace")

    @property
    def client(self):
        return self._started()._clients[0]

    @property
    def stranger(self):
        return self._started()._clients[1]

    def get(self, path, **more):
        return self.client.get(path, **more)

    def post(self, path, **more):
        return self.client.post(path, **more)

    def put(self, path, **more):
        return self.client.put(path, **more)

    def delete(self, path, **more):
        return self.client.delete(path, **more)

    def ingest(self, payload, path="/", device="d1", content_type="application/json", headers=None):
        """Bytes are sent as they are, and anything else as JSON. Gives the response."""
        body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        sent = {"X-Device-Id": device, "Content-Type": content_type} | (headers or {})
        return self.post(f"/.s{path}", content=body, headers=sent)

    def items(self, path, **query):
        """Every item of a listing, over all its pages."""
        found, query = [], {"limit": 10_000} | query
        while True:
            answer = self.get(path, params=query)
            assert answer.status_code == 200, answer.text
            found += answer.json()["items"]
            if (cursor := answer.json()["next"]) is None:
                return found
            query["cursor"] = cursor

    def wait_for(self, condition, seconds=90):
        """The first true result of `condition()`."""
        return wait_for(condition, self._log, seconds)

    def wait_for_items(self, path, count, **query):
        """The listing, once it has at least that many."""
        return self.wait_for(lambda: len(found := self.items(path, **query)) >= count and found)
