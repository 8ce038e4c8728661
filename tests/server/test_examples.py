"""The example project, the manual's first commands, and the two pipelines on Golioth's page."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cbor2
import httpx2
import pytest

from tests.io.net.stub import Stub
from tests.server.support import bearer
from tests.services.fixtures import program
from tests.services.programs import listens, wait_for
from tests.support import ROWLIFT

ROOT = Path(__file__).parents[2]
DECODE = {"name": "step-0", "transformer": {"type": "cbor-to-json", "version": "v1"}}
WRAP = {"name": "step-1", "transformer": {"type": "inject-metadata", "version": "v1"}}
HOOK = {"destination": {"type": "webhook", "version": "v1", "parameters": {"url": "$HOOK_URL"}}}
STORE = {"destination": {"type": "lightdb-stream", "version": "v1"}}


@pytest.mark.parametrize(
    ("steps", "stores_metadata"),
    [([DECODE, WRAP | HOOK, STORE], False), ([DECODE, WRAP, HOOK, STORE], True)],
)
def test_golioths_examples_with_a_webhook_for_pubsub(server, steps, stores_metadata):
    server.pipeline("example", {"steps": steps})
    with Stub() as hook:
        server.start("--project-id", "p1", env={"HOOK_URL": hook.url})
        sent = server.ingest(cbor2.dumps({"x": 5}), content_type="application/cbor")
        (request,) = server.wait_for(lambda: hook.requests)
    posted = json.loads(request.body)
    assert request.headers["Ce-Id"] == sent.json()["id"]
    assert (posted["data"], posted["device_id"], posted["project_id"]) == ({"x": 5}, "d1", "p1")
    (stored,) = server.wait_for_items("/api/stream", 1)
    assert stored["data"] == (posted if stores_metadata else {"x": 5})


def test_the_manuals_first_commands(server):
    program("curl")
    page = (ROOT / "docs/server.md").read_text()
    server.pipeline("readings", re.search(r'readings.yaml"\n(.*?)```', page, re.DOTALL)[1])
    script = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1]
    assert "http://127.0.0.1:9898" in script
    done = subprocess.run(
        ["bash", "-ec", script.replace("http://127.0.0.1:9898", server.url)],
        cwd=server.folder.path,
        env={"PATH": f"{Path(ROWLIFT).parent}{os.pathsep}{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert re.match(r'\{"id":"[\w-]{36}"\}\{"items":', done.stdout), done.stderr
    (stored,) = server.wait_for_items("/api/stream", 1)
    assert (stored["device_id"], stored["data"]) == ("boiler-1", {"celsius": 61.5})


def test_one_command_runs_the_example_project(tmp_path):
    project = tmp_path / "devices"
    shutil.copytree(ROOT / "examples/devices", project, ignore=shutil.ignore_patterns(".rowlift"))
    options = "--stations", "2", "--rounds", "2", "--seconds", "0", "--port", "0"
    simulator = subprocess.Popen(
        [sys.executable, project / "simulate.py", *options],
        env=os.environ | {"ROWLIFT_TOKEN": "example"},
        stdout=subprocess.PIPE,
        text=True,
    )
    try:
        url = simulator.stdout.readline().split()[-1]
        with httpx2.Client(base_url=url, headers=bearer("example"), trust_env=False) as client:

            def items(name):
                return client.get(f"/api/{name}").json()["items"]

            def counts():
                return [len(items(name)) for name in ("stream", "logs", "rejects")]

            wait_for(lambda: counts() == [6, 4, 2], counts)
            assert all(it["data"]["dew_point"] < it["data"]["celsius"] for it in items("stream"))
            assert {(it["pipeline"], it["step"]) for it in items("rejects")} == {
                ("readings", "check")
            }
            state = {"status": {"battery": 100}}
            wait_for(lambda: client.get("/api/state/station-2").json() == state, "the state")
    finally:
        simulator.terminate()
    assert simulator.wait(60) == 0
    assert not listens(int(url.rpartition(":")[2]))
