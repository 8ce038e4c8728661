"""The two ways in which users send records to a destination."""

import json
import os
import subprocess
from base64 import b64decode
from contextlib import contextmanager

from tests.server.support import Server
from tests.services.programs import wait_for
from tests.support import Folder


def pipeline_to(target, parameters):
    return {
        "steps": [*target.steps, {"destination": {"type": target.type, "parameters": parameters}}]
    }


@contextmanager
def serving(target, parameters):
    with Server(target.folder) as server:
        server.pipeline("p", pipeline_to(target, parameters))
        yield server.start(env=target.environment)


def ingest(server, record, **more):
    answer = server.ingest(record, **more)
    assert answer.status_code == 202, answer.text


def deliver(target, records, meanwhile=lambda process: None):
    """The rejects, once every record is settled. `meanwhile` is given rowlift while it works."""
    parameters = target.gated_parameters()
    return (_serve if target.needs_device else _run)(target, parameters, records, meanwhile)


def _run(target, parameters, records, meanwhile):
    folder = Folder(target.folder)
    folder.write("p.yaml", json.dumps(pipeline_to(target, parameters)))
    folder.write("in.jsonl", records)
    environment = os.environ | target.environment
    line = "run p.yaml -i in.jsonl --rejects rejects.jsonl"
    with folder.start(line, env=environment, stderr=subprocess.PIPE, text=True) as run:
        try:
            meanwhile(run)
            summary = run.communicate(timeout=120)[1]
        finally:
            run.kill()
    rejects = folder.records("rejects.jsonl")
    assert run.returncode == (3 if rejects else 0), summary
    assert "Traceback" not in summary
    return rejects


def _serve(target, parameters, records, meanwhile):
    with serving(target, parameters) as server:
        for record in records:
            ingest(server, record)
        meanwhile(server.process)

        def settled():
            taken = {it["n"] for it in target.received()}
            return len(taken) + len(server.items("/api/rejects")) >= len(records)

        wait_for(settled, lambda: server.log)
        return [
            it | {"record": it.get("data") or json.loads(b64decode(it["data_base64"]))}
            for it in server.items("/api/rejects")
        ]
