"""The two pipelines on Golioth's page about transformers, with a webhook in place of Pub/Sub."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cbor2
import pytest

from rowlift.config import load_pipeline_text
from rowlift.model.messages import CBOR
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.workers.threads import thread_pool
from tests.engine.messages import Flow, sent, values


@pytest.fixture
def examples(shared):
    page = (shared / "originals/golioth-transformers.txt").read_text()
    found = re.findall(r"^steps:\n(?: .*\n?)+", page, re.MULTILINE)
    assert len(found) == 2
    hooked = (it.replace("gcp-pubsub", "webhook") for it in found)
    return [re.sub(r"topic: .*\n.*", "url: $HOOK_URL", it) for it in hooked]


@pytest.fixture
def received(monkeypatch):
    bodies = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("HOOK_URL", f"http://127.0.0.1:{server.server_port}/")
        yield bodies
        server.shutdown()


def test_only_the_second_stores_the_metadata(examples):
    wrapped = {
        "data": {"x": 5},
        "device_id": "d1",
        "project_id": "p1",
        "timestamp": {"nanos": 5, "seconds": 0},
    }
    for text, stored in zip(examples, [{"x": 5}, wrapped], strict=True):
        spec = load_pipeline_text(text, "p.yaml")
        flow = Flow(spec, StandardCatalog(project_id="p1"), thread_pool(), timeout=10)
        routed = flow.run([sent(cbor2.dumps({"x": 5}), CBOR)])
        assert (values(routed, 0), values(routed, 1)) == ([wrapped], [stored])


def test_both_run_on_a_file(examples, received, folder):
    folder.write("in.cbor", cbor2.dumps({"x": 5}))
    for text in examples:
        folder.write("p.yaml", text)
        done = folder.command("run p.yaml -i in.cbor")
        assert done.returncode == 0, done.stderr
    assert [it["data"] for it in received] == [{"x": 5}] * 2


def test_the_output_may_be_a_destination_of_messages(received, folder):
    folder.write("p.yaml", "output: {type: webhook, parameters: {url: $HOOK_URL}}")
    folder.write("in.csv", "x\n5\n")
    assert folder.command("run p.yaml -i in.csv").returncode == 0
    assert received == [{"x": "5"}]
