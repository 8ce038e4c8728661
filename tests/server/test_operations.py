"""Rejects, health, metrics, back-pressure and logs, as an operator meets them."""

import json
import logging
from base64 import b64encode

import pytest
from prometheus_client.parser import text_string_to_metric_families

from rowlift.model import secrets
from rowlift.server.logs import JsonLines
from tests.io.net.stub import Stub, answer
from tests.server.support import bearer

STORE = {"destination": {"type": "lightdb-stream"}}
FUSSY = {"transformer": {"code": "def transform(row): return {'share': 1 / row['n']}"}}


def figure(server, name, **labels):
    (value,) = (
        sample.value
        for family in text_string_to_metric_families(server.get("/metrics").text)
        for sample in family.samples
        if sample.name == f"rowlift_{name}" and labels.items() <= sample.labels.items()
    )
    return value


def test_rejects_are_listed_and_replayed(server):
    for name in "ab":
        steps = [FUSSY | {"name": "divide"}, STORE]
        server.pipeline(name, {"filter": {"path": f"/{name}"}, "steps": steps})
    exact = b'{\n"n": 0, "long": 0.12345678901234567890123}'
    sent = server.ingest(exact, "/a", "d1").json()["id"]
    for payload, path in ({"n": 0}, "/a"), (b'{"n": 0}, "x": 1', "/b"), ({"n": 1}, "/c"):
        server.ingest(payload, path, "d2")
    server.wait_for_items("/api/rejects", 4)
    assert len({it["id"] for it in server.items("/api/rejects", limit=3)}) == 4

    listing = server.get("/api/rejects?device=d1")
    (first,) = listing.json()["items"]
    assert (first["pipeline"], first["step"], first["event_id"]) == ("a", "divide", sent)
    assert "division by zero" in first["reason"]
    assert '"long":0.12345678901234567890123' in listing.text
    (broken,) = server.items("/api/rejects", pipeline="b")
    assert broken["data_base64"] == b64encode(b'{"n": 0}, "x": 1').decode()

    for name in "ac":
        server.pipeline(name, {"filter": {"path": f"/{name}"}, "steps": [STORE]})
    server.restart()

    def replay(**body):
        return server.post("/api/rejects/replay", **body)

    for slip in {"id": [1]}, {"ids": [True]}, {"ids": [2**63]}, {"pipeline": ""}, {"device": ""}:
        assert replay(json=slip).status_code == 422
    assert replay(data={"pipeline": "a"}).status_code == 422
    assert replay(json={"ids": []}).json() == {"replayed": 0}
    assert replay(json={"pipeline": "b", "device": "d1"}).json() == {"replayed": 0}
    assert replay(json={"ids": [first["id"]]}).json() == {"replayed": 1}
    assert replay(json={"pipeline": "a", "device": "d2"}).json() == {"replayed": 1}
    assert replay().json() == {"replayed": 2}
    stored = server.wait_for_items("/api/stream", 3)
    assert sorted(it["data"]["n"] for it in stored) == [0, 0, 1]


def test_trouble_shows_without_failing_the_probe_or_leaking_a_secret(server):
    secret, token = "s3cr3t-Zq81/kd+77", "token-from-the-environment"
    with Stub(lambda request: answer(401, f"bad: {request.headers['X-Key']}".encode())) as hook:
        parameters = {"url": hook.url + "/${HOOK_KEY}", "headers": {"X-Key": "$HOOK_KEY"}}
        step = {"name": "notify", "destination": {"type": "webhook", "parameters": parameters}}
        server.pipeline("hooked", {"steps": [step]})
        env = {"HOOK_KEY": secret, "ROWLIFT_TOKEN": token}
        server.start("--backlog", 2, "--log-level", "debug", env=env)
        assert server.stranger.get("/health?strict=true").json()["status"] == "ok"

        key = server.post("/api/devices", json={"id": "d1"}).json()["key"]
        assert server.stranger.post("/.s/x", json={}, headers=bearer(key)).status_code == 202
        server.pipeline("confidential", "steps: [{nonsense: 1}]")
        degraded = {
            "status": "degraded",
            "broken_pipelines": 1,
            "paused_destinations": 1,
            "store_writable": True,
        }
        server.wait_for(lambda: server.stranger.get("/health").json() == degraded)
        assert server.stranger.get("/health").status_code == 200
        assert server.stranger.get("/health?strict=true").status_code == 503

        full = server.wait_for(lambda: (it := server.ingest({})).status_code != 202 and it)
        assert (full.status_code, int(full.headers["Retry-After"]) > 0) == (429, True)

        status = server.get("/api/status").json()
        assert "401" in status["destinations"][0]["error"]
        assert figure(server, "healthy") == 0
        assert figure(server, "pipeline_broken", pipeline="confidential") == 1
        assert figure(server, "destination_state", destination="notify", state="paused") == 1
        assert figure(server, "destination_backlog", pipeline="hooked") >= 1
        assert figure(server, "http_requests_total", area="ingest", status="429") == 1
        assert figure(server, "ingest_seconds_count") == status["accepted"]

        assert server.post("/api/destinations/absent/abandon").status_code == 404
        given_up = server.post(f"/api/destinations/{status['destinations'][0]['id']}/abandon")
        assert given_up.status_code == 202
        server.wait_for_items("/api/rejects", 1, pipeline="hooked")

        told = [json.dumps(status)] + [
            server.get(it).text for it in ("/api/status", "/metrics", "/api/rejects")
        ]
        told += [server.post("/api/session", json={"token": it}).text for it in ([token], key)]
        told += [
            server.get(f"/api/stream?limit={token}", headers=bearer(key + "x")).text,
            full.text,
        ]
        assert hook.requests[0].headers["X-Key"] == secret
        files = [it.read_bytes() for it in (server.folder.path / ".rowlift").glob("store.db*")]
        assert server.stop() == 0

    everything = "".join([*told, server.log, server.output]).encode() + b"".join(files)
    assert [it for it in (secret[:8], token, key[4:]) if it.encode() in everything] == []
    lines = [json.loads(line) for line in server.log.splitlines()]
    assert any(it["level"] in ("warning", "error") for it in lines)


def test_bodies_that_are_too_large_and_names_that_are_not_text(server):
    server.pipeline("caf\udce9", "steps: [{nonsense: 1}]")
    assert server.get("/api/status").json()["healthy"] is False
    assert figure(server, "pipeline_broken") == 1
    headers = {"Content-Type": "application/json"}
    for path, key in ("rejects/replay", "pipeline"), ("devices", "id"), ("session", "token"):
        half = server.post(f"/api/{path}", content=json.dumps({key: "\ud800"}), headers=headers)
        assert half.is_client_error, half.text
    for path, size in ("/api/session", 4096), ("/api/devices", 16 * 2**20):
        for content in b" " * (size + 1), iter([b" " * size, b" "]):
            refused = server.post(path, content=content, headers=headers)
            assert (refused.status_code, refused.json()["code"]) == (413, "too_large")


def test_a_log_line_is_one_object_with_nothing_secret(monkeypatch):
    monkeypatch.setenv("LOGGED", "hunter-two-hunter")
    monkeypatch.setattr(secrets, "_given", set())
    secret, formatter = secrets.resolve("$LOGGED"), JsonLines()
    formatter.token = "my-token"
    with pytest.raises(ValueError) as raised:
        raise ValueError(secret)
    failure = raised.type, raised.value, raised.tb
    record = logging.LogRecord("uvicorn.error", 40, "", 0, "a\n%s \ud800", ("my-token",), failure)
    vars(record).update(keys=["rlk_0123456789"], count=2)
    line = formatter.format(record)
    found = json.loads(line)
    assert line.isascii() and "\n" not in line
    assert (found["message"], found["keys"], found["count"]) == ("a\n*** \ud800", "['***']", 2)
    assert found["exception"].endswith("ValueError: ***")
