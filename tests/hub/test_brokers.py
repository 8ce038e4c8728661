import json

import pytest

from tests.hub.support import STREAM, numbered


def publish(service, topic, records):
    publishing = pytest.importorskip("paho.mqtt.publish")
    messages = [(topic, json.dumps(it), 1, False) for it in records]
    publishing.multiple(messages, service.host, service.port)


def test_a_pipeline_runs_from_its_broker_through_outages_edits_and_restarts(
    site, mosquitto, gate_to
):
    def numbers():
        return [it["n"] for it in site.stored("d9") if "n" in it]

    def write(**more):
        site.pipeline("p", STREAM, input={"type": "mqtt", "parameters": parameters}, **more)

    gate = gate_to(mosquitto)
    gate.shut()
    parameters = {"broker": f"127.0.0.1:{gate.port}", "topic": "hub/{device}", "client_id": "hub"}
    write()
    site.wait_for(lambda: site.status("p").error and gate.turned_away > 1)
    gate.open()
    site.wait_for(lambda: publish(mosquitto, "hub/d9", [{}]) or site.stored())
    site.wait_for(lambda: site.hub.status().healthy)

    publish(mosquitto, "hub/d9", numbered(50))
    site.reloaded("p", lambda: write(description="edited"))
    publish(mosquitto, "hub/d9", numbered(50, 50))
    site.wait_for(lambda: len(numbers()) >= 100)
    site.stop()
    publish(mosquitto, "hub/d9", numbered(50, 100))
    site.wait_for(lambda: len(numbers()) >= 150)
    assert numbers() == list(range(150))

    site.send({"n": -1})
    assert [it.errors[0].code for it in site.rejects()] == ["unmatched"]
