"""A browser page that notes what it should not do, and a running `rowlift design`."""

import os
import re
import signal
import subprocess
from urllib.parse import urlsplit

import httpx2

from tests.services.programs import KEEP_LOCAL
from tests.support import ROWLIFT


class Watched:
    def __init__(self, page):
        self.page, self.faults = page, []
        self.refusals = set()
        """Statuses that the test brings about. Chromium logs an error for each such answer."""
        self.outages = False
        """Whether the test cuts the connection, for which Chromium also logs errors."""
        self._server = None
        page.on("console", self._logged)
        page.on("pageerror", lambda error: self.faults.append(f"uncaught: {error.stack or error}"))
        page.on("dialog", self._prompted)
        page.on("request", self._requested)

    def open(self, url):
        self._server = urlsplit(url).netloc
        self.page.goto(url)
        return self.page

    def sign_in(self, server, page="designer"):
        """Past the form, to one of the pages of a `rowlift serve`."""
        answer = self.page.request.post(f"{server.url}/api/session", data={"token": server.token})
        assert answer.ok
        return self.open(f"{server.url}/#/{page}")

    def _logged(self, message):
        if self.outages and "net::ERR_" in message.text:
            return
        status = re.search(r"responded with a status of (\d+)", message.text)
        if message.type == "error" and not (status and int(status[1]) in self.refusals):
            self.faults.append(f"console: {message.text} ({message.location['url']})")

    def _prompted(self, dialog):
        if dialog.type != "beforeunload":
            self.faults.append(f"a script opened: {dialog.message}")
        dialog.accept()

    def _requested(self, request):
        if urlsplit(request.url).netloc != self._server:
            self.faults.append(f"a request left the server: {request.url}")


class Design:
    def __init__(self, path):
        self.path, self.process, self._client = path, None, None

    def __call__(self, *arguments, env=None, browse=False):
        """`self.link` then signs in once."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("ROWLIFT_")}
        self.process = subprocess.Popen(
            [ROWLIFT, "design", *([] if browse else ["--no-browser"]), *arguments],
            cwd=self.path,
            env=inherited | KEEP_LOCAL | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        found = re.search(r"(http\S+)/#code=(\S+)", self.process.stdout.readline())
        assert found, self.process.stderr.read()
        self.link, self.url, self.code = found[0], found[1], found[2]
        return self

    @property
    def client(self):
        """Signed in with the link's code, which uses it up."""
        if self._client is None:
            headers = {"Origin": self.url}
            client = httpx2.Client(base_url=self.url, headers=headers, timeout=90, trust_env=False)
            self._client = client
            assert client.post("/api/session", json={"token": self.code}).status_code == 204
        return self._client

    def stop(self):
        """Gives the exit status, and what it logged."""
        self.process.send_signal(signal.SIGINT)
        _, log = self.process.communicate(timeout=90)
        return self.process.returncode, log

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._client:
            self._client.close()
        if self.process and self.process.returncode is None:
            _, log = self.stop()
            assert "Traceback" not in log, log
