import json

import pytest

from tests.hub.support import STREAM, numbered
from tests.services.kafka_mock import mock_cluster
from tests.services.servers import Service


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


def lose_and_regain(site, gate, cause):
    """Nothing is published meanwhile, so no message can be the sign of recovery."""
    for _ in range(2):
        site.wait_for(lambda: site.hub.status().healthy)
        gate.shut()
        assert cause in site.wait_for(lambda: site.status("p").error)
        assert not site.hub.status().healthy
        gate.open()
    site.wait_for(lambda: site.hub.status().healthy)


def test_a_lost_mqtt_broker_shows_until_it_is_back(site, mosquitto, gate_to):
    gate = gate_to(mosquitto)
    parameters = {"broker": f"127.0.0.1:{gate.port}", "topic": "lost/#", "client_id": "lost"}
    site.pipeline("p", STREAM, input={"type": "mqtt", "parameters": parameters})
    site.wait_for(lambda: publish(mosquitto, "lost/a", [{}]) or site.stored())
    lose_and_regain(site, gate, "lost the MQTT broker")


def test_a_lost_kafka_broker_shows_until_it_is_back(site, gate_to):
    kafka = pytest.importorskip("confluent_kafka")
    with mock_cluster() as cluster:
        gate = gate_to(Service(cluster.port))
        cluster.advertise(gate.port)
        address = f"127.0.0.1:{gate.port}"
        producer = kafka.Producer({"bootstrap.servers": address, "log_level": 0})
        producer.produce("t", b"{}")
        assert producer.flush(30) == 0
        parameters = {"brokers": address, "topic": "t", "group": "g"}
        site.pipeline("p", STREAM, input={"type": "kafka", "parameters": parameters})
        site.wait_for(site.stored)
        assert site.hub.status().accepted == 1
        lose_and_regain(site, gate, "no broker answers")
        site.stop()
