import json
import sqlite3
from contextlib import ExitStack, closing

import pytest

from tests.server.hub.support import STREAM, numbered
from tests.services.broker_clients import KafkaTopic
from tests.services.kafka_mock import mock_cluster
from tests.services.servers import Service


def publish(service, topic, records):
    publishing = pytest.importorskip("paho.mqtt.publish")
    messages = [(topic, json.dumps(it), 1, False) for it in records]
    publishing.multiple(messages, service.host, service.port)


def test_a_pipeline_runs_from_its_broker_through_outages_edits_and_restarts(
    site, mosquitto, proxy_to
):
    def numbers():
        return [it["n"] for it in site.stored("d9") if "n" in it]

    def write(**more):
        site.pipeline("p", STREAM, input={"type": "mqtt", "parameters": parameters}, **more)

    proxy = proxy_to(mosquitto)
    proxy.shut()
    parameters = {"broker": f"127.0.0.1:{proxy.port}", "topic": "hub/{device}", "client_id": "hub"}
    write()
    site.wait_for(lambda: site.status("p").error and proxy.turned_away > 1)
    proxy.open()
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


def lose_and_regain(site, proxy, cause):
    """Nothing is published meanwhile, so no message can be the sign of recovery."""
    for _ in range(2):
        site.wait_for(lambda: site.hub.status().healthy)
        proxy.shut()
        assert cause in site.wait_for(lambda: site.status("p").error)
        assert not site.hub.status().healthy
        proxy.open()
    site.wait_for(lambda: site.hub.status().healthy)


def test_a_lost_mqtt_broker_shows_until_it_is_back(site, mosquitto, proxy_to):
    proxy = proxy_to(mosquitto)
    parameters = {"broker": f"127.0.0.1:{proxy.port}", "topic": "lost/#", "client_id": "lost"}
    site.pipeline("p", STREAM, input={"type": "mqtt", "parameters": parameters})
    site.wait_for(lambda: publish(mosquitto, "lost/a", [{}]) or site.stored())
    lose_and_regain(site, proxy, "lost the MQTT broker")


def test_a_lost_kafka_broker_shows_until_it_is_back(site, proxy_to):
    kafka = pytest.importorskip("confluent_kafka")
    with mock_cluster() as cluster:
        proxy = proxy_to(Service(cluster.port))
        cluster.advertise(proxy.port)
        address = f"127.0.0.1:{proxy.port}"
        producer = kafka.Producer({"bootstrap.servers": address, "log_level": 0})
        producer.produce("t", b"{}")
        assert producer.flush(30) == 0
        parameters = {"brokers": address, "topic": "t", "group": "g"}
        site.pipeline("p", STREAM, input={"type": "kafka", "parameters": parameters})
        site.wait_for(site.stored)
        assert site.hub.status().accepted == 1
        lose_and_regain(site, proxy, "no broker answers")
        site.stop()


class Topic:
    """A topic on a broker of its own, which a served pipeline stores."""

    def __init__(self, server, cluster, topic):
        self._server, self._topic, self._address = server, topic, f"127.0.0.1:{cluster.port}"

    def serve(self, commit_ms):
        # The mock makes every rebalance last for a session, less a second.
        options = {"session.timeout.ms": 2000, "heartbeat.interval.ms": 200}
        options["auto.commit.interval.ms"] = commit_ms
        parameters = {"brokers": self._address, "topic": "t", "group": "g", "options": options}
        source = {"type": "kafka", "parameters": parameters}
        self._server.pipeline("p", {"input": source, "steps": [STREAM]})
        self._server.restart()

    def fill(self, numbers):
        self._topic.write({"value": json.dumps({"n": n}), "key": f"d{n % 16}"} for n in numbers)

    def query(self, sql):
        with closing(sqlite3.connect(self._server.folder.path / ".rowlift/store.db")) as store:
            return store.execute(sql).fetchall()

    def stored(self):
        return sorted(json.loads(data)["n"] for (data,) in self.query("SELECT data FROM stream"))

    def wait_for(self, numbers):
        self._server.wait_for(lambda: set(self.stored()) >= set(numbers))


@pytest.fixture
def new_topic(server):
    pytest.importorskip("confluent_kafka")
    with ExitStack() as stack:

        def new():
            cluster = stack.enter_context(mock_cluster())
            return Topic(
                server, cluster, stack.enter_context(KafkaTopic(Service(cluster.port), "t"))
            )

        yield new
        server.kill()


NEVER = 3_600_000


def test_what_kafka_sends_again_after_a_kill_is_stored_once(server, new_topic):
    topic = new_topic()
    for end, commit_ms in (300, NEVER), (600, NEVER), (900, 50):
        topic.fill(range(end - 300, end - 100))
        topic.serve(commit_ms)
        topic.wait_for(range(end - 100))
        # This kill falls wherever it happens to.
        topic.fill(range(end - 100, end))
        server.kill()
    topic.serve(NEVER)
    topic.fill(range(900, 916))
    topic.wait_for(range(916))
    assert server.stop() == 0
    assert topic.stored() == list(range(916))
    assert topic.query("SELECT * FROM positions") == []


def test_a_topic_that_is_made_anew_is_not_taken_for_a_repeat(server, new_topic):
    for numbers in range(32), range(32, 64):
        topic = new_topic()
        topic.fill(numbers)
        topic.serve(NEVER)
        topic.wait_for(numbers)
        server.kill()
    assert topic.stored() == list(range(64))
