import json
import logging

import pytest

from rowlift.runtime.delivery import retry
from rowlift.server.hub import outbox_sender, window
from rowlift.server.hub.reporting import Redactor
from tests.io.net.stub import Stub, answer
from tests.server.hub.support import STREAM, numbered, received, webhook
from tests.support import row_step


def taking(stub, status=lambda device, number: 200):
    """What the stub has taken, by device."""
    taken = {}

    def respond(request):
        device, number = request.headers["Ce-Source"], json.loads(request.body)["n"]
        if (code := status(device, number)) == 200:
            taken.setdefault(device, []).append(number)
        return answer(code)

    stub.respond = respond
    return taken


def test_a_dead_destination_holds_up_nothing_else_and_catches_up_after_a_restart(site, stub):
    stub.script(answer(503))
    with Stub() as alive:
        site.pipeline("p", webhook(stub.url), webhook(alive.url, "alive"), STREAM)
        for device in "ab":
            site.send(*numbered(30), device=device)
        site.wait_for(lambda: len(alive.requests) == 60 and site.destination().retried)
        dead = site.destination()
        assert (dead.state, dead.backlog, len(site.stored())) == ("retrying", 60, 60)
        assert "503" in dead.error

        site.start()
        taken = taking(stub)
        site.settle()
        assert taken == {"a": list(range(30)), "b": list(range(30))}
        assert (len(alive.requests), site.rejects()) == (60, [])
        site.wait_for(lambda: site.destination().state == "flowing")


def test_a_wait_that_was_asked_for_outlasts_a_restart(site, stub):
    stub.script(answer(429, Retry_After=200), answer())
    site.pipeline("p", webhook(stub.url), STREAM)
    site.send({"n": 0})
    site.wait_for(lambda: site.destination().error)
    site.start()
    site.send({"n": 1})
    site.wait_for(lambda: len(site.stored()) == 2)
    assert site.destination().state == "retrying"
    site.stop()
    assert received(stub) == [0]


def test_one_failing_device_with_a_long_backlog_does_not_hold_up_the_others(
    site, stub, monkeypatch
):
    monkeypatch.setattr(window, "_FREE_BYTES", 20_000)
    monkeypatch.setattr(window, "_ALL_BYTES", 60_000)
    monkeypatch.setattr("rowlift.runtime.delivery.retry.TRIES", 10**6)
    failing = {"bad"}
    taken = taking(stub, lambda device, number: 500 if device in failing else 200)
    site.pipeline("p", webhook(stub.url))
    for start in 0, 60:
        site.send(*numbered(60, start), device="bad")
        site.send(*numbered(10, start // 6), device="good")
    site.wait_for(lambda: site.destination().backlog == 120 and site.destination().delivered == 20)
    failing.clear()
    site.settle()
    assert taken == {"good": list(range(20)), "bad": list(range(120))}


def test_a_message_that_keeps_failing_while_others_pass_becomes_a_reject(site, stub):
    taken = taking(stub, lambda device, number: {1: 500, 3: 422}.get(number, 200))
    site.pipeline("p", webhook(stub.url))
    site.send(*numbered(5))
    site.settle()
    assert taken == {"d1": [0, 2, 4]}
    assert [json.loads(it.message.payload)["n"] for it in site.rejects()] == [1, 3]
    assert received(stub).count(3) == 1


def test_a_denial_pauses_until_the_secret_is_replaced(site, stub, monkeypatch):
    monkeypatch.setattr(outbox_sender, "_PROBE_SECONDS", 3600)
    monkeypatch.setenv("ROWLIFT_SECRETS_DIR", str(site.folder.path / "secrets"))
    site.write("secrets/HUB_KEY", "stale-key-7f3a")
    stub.respond = lambda request: answer(
        200 if request.headers["X-Key"] == "fresh-key-91bc" else 401
    )
    site.pipeline("p", webhook(stub.url, headers={"X-Key": "$HUB_KEY"}))
    site.send(*numbered(3))
    site.wait_for(lambda: site.destination().state == "paused")
    assert not site.hub.status().healthy

    site.write("secrets/HUB_KEY", "fresh-key-91bc")
    site.settle()
    site.wait_for(lambda: site.hub.status().healthy)
    assert (received(stub), site.rejects()) == ([0, 0, 1, 2], [])


def test_a_paused_destination_is_probed(site, stub, monkeypatch):
    monkeypatch.setattr(outbox_sender, "_PROBE_SECONDS", 0.05)
    stub.script(answer(403), answer(403), answer())
    site.pipeline("p", webhook(stub.url))
    site.send(*numbered(2))
    site.settle()
    assert received(stub) == [0, 0, 0, 1]


def test_removing_a_step_or_a_pipeline_neither_redirects_nor_orphans_what_waits(site, stub):
    stub.script(answer(503))
    site.pipeline("p", row_step("transformer", "return {'n': row['n'] + 100}"), webhook(stub.url))
    site.send(*numbered(3))
    site.wait_for(lambda: site.destination().backlog == 3)
    with Stub() as newer:
        site.reloaded("p", lambda: site.pipeline("p", STREAM))
        site.reloaded("p", lambda: site.pipeline("p", webhook(newer.url)))
        site.send({"n": 3})
        site.wait_for(lambda: site.destination().delivered)
        site.stop()
        site.remove("p")
        site.wait_for(lambda: [it.current for it in site.hub.status().destinations] == [False])

        taken = taking(stub)
        site.settle()
        assert (taken, received(newer)) == ({"d1": [100, 101, 102]}, [3])
    site.wait_for(lambda: not site.query("SELECT * FROM destinations"))


def test_what_waits_for_a_mistyped_address_can_be_given_up_and_replayed(site, stub):
    stub.respond = lambda request: answer(200 if request.path == "/right" else 503)
    site.pipeline("p", STREAM, webhook(f"{stub.url}/wrong"))
    site.send(*numbered(3))
    site.wait_for(lambda: site.destination().backlog == 3)
    assert site.hub.abandon(site.destination().id)
    assert not site.hub.abandon("unknown")
    site.settle()

    site.reloaded("p", lambda: site.pipeline("p", STREAM, webhook(f"{stub.url}/right")))
    assert site.hub.replay() == 3
    site.settle()
    assert [json.loads(it.body) for it in stub.requests if it.path == "/right"] == numbered(3)
    assert site.stored() == numbered(3)


def test_the_output_is_one_more_destination(site):
    site.pipeline("p", STREAM, output={"path": "../out.jsonl"})
    site.send(*numbered(3))
    site.settle()
    assert site.folder.records("out.jsonl") == site.stored() == numbered(3)


def test_no_secret_is_stored_shown_or_logged(site, stub, monkeypatch, caplog):
    secret, literal = "s3cr3t-0a1b2c3d", "written-out-9z8y"
    monkeypatch.setenv("HUB_TOKEN", secret)
    caplog.set_level(logging.INFO, "rowlift")
    stub.respond = lambda request: answer(
        503 if b"1" in request.body else 400,
        f"no: {request.headers['X-Token']} {request.headers['Authorization']}".encode(),
    )
    code = "def transform(row, config):\n    assert row['n'] < 2, config\n    return row"
    leak = {"transformer": {"code": code, "parameters": {"a": "$HUB_TOKEN", "password": literal}}}
    headers = {"X-Token": "$HUB_TOKEN", "Authorization": f"Bearer {literal}"}
    site.pipeline("p", leak, webhook(stub.url, headers=headers))
    site.write("pipelines/broken.yaml", f"steps: [{{destination: {{pasword: {literal}}}}}]")
    site.send(*numbered(3))
    site.wait_for(lambda: len(site.rejects()) == 2 and site.destination().error)

    shown = repr([site.hub.status(), site.rejects(), [vars(it) for it in caplog.records]])
    assert "***" in shown
    assert secret not in shown
    assert literal not in shown
    files = (site.folder.path / ".rowlift").iterdir()
    site.stop()
    data = b"".join(it.read_bytes() for it in files if it.exists())
    assert b"$HUB_TOKEN" in data
    assert secret.encode() not in data


@pytest.mark.parametrize(
    "parameters",
    [
        {"password": "p@ss-word"},
        {"password": "p@ss-word", "partition_key": "refused"},
        {"access_secret": "p@ss-word"},
        {"headers": {"Authorization": "Bearer p@ss-word"}},
        {"conn_str": "mongodb://me:p%40ss-word@127.0.0.1/db"},
        {"conn_str": "host=127.0.0.1 password=p@ss-word"},
        {"conn_str": "AccountName=me;AccountKey=p@ss-word;"},
        {"url": "http://127.0.0.1/in?token=p%40ss-word&x=1"},
    ],
)
def test_a_credential_that_is_written_out_is_masked(parameters):
    assert Redactor([parameters]).text("127.0.0.1 refused p@ss-word") == "127.0.0.1 refused ***"


def test_a_destination_keeps_its_order_when_its_step_is_renamed(site, stub, monkeypatch):
    # With waits this short, the stub could recover just as a later message tests it.
    monkeypatch.setattr(retry, "TRIES", 10**6)
    stub.script(answer(503))
    site.pipeline("p", webhook(stub.url))
    site.send(*numbered(3))
    site.wait_for(lambda: site.destination().backlog == 3)
    site.reloaded("p", lambda: site.pipeline("p", webhook(stub.url, "renamed")))
    site.send({"n": 3})
    site.wait_for(lambda: site.destination("renamed").backlog == 4)
    taken = taking(stub)
    site.settle()
    assert taken == {"d1": [0, 1, 2, 3]}


def test_two_steps_with_one_address_deliver_twice(site, stub):
    site.pipeline("p", webhook(stub.url), webhook(stub.url, "again"))
    site.send({"n": 0})
    site.settle()
    assert [it.delivered for it in site.hub.status().destinations] == [1, 1]
    assert len({it.headers["Idempotency-Key"] for it in stub.requests}) == 2
