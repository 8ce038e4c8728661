"""What a broker remembers of a client, and its refusals that pass."""

import uuid
from collections import Counter
from contextlib import closing

import pytest

from rowlift.model.delivery import Outage
from rowlift.model.errors import RunError
from rowlift.model.messages import Message
from rowlift.runtime.delivery.retry import TRIES, Sender
from tests.io.connectors.brokers import Reading, source_of, writer_of
from tests.services import servers
from tests.services.broker_clients import MqttPeer
from tests.services.mqtt_stub import MqttStub
from tests.services.programs import wait_for

mqtt = pytest.importorskip("paho.mqtt.client")
BOTH_PROTOCOLS = pytest.mark.parametrize("protocol", [5, "3.1.1"])
NOT_AUTHORIZED, SERVER_BUSY, QUOTA_EXCEEDED = 0x87, 0x89, 0x97
LOST = "has lost the session"


@pytest.fixture
def root():
    return uuid.uuid4().hex


@pytest.fixture
def peer(mosquitto, root):
    """A subscription is known to stand once the message that this retains has come."""
    with MqttPeer(mosquitto) as peer:
        peer.publish([(f"{root}/a", b"retained")], retain=True)
        yield peer


@pytest.fixture
def proxy(mosquitto, proxy_to):
    return proxy_to(mosquitto)


@pytest.fixture
def read(folder, mosquitto, proxy, root):
    access = {"broker": mosquitto.at(proxy.port).address, "topic": f"{root}/a", "client_id": root}
    return lambda **more: Reading(source_of(folder, "mqtt", **access | more))


@pytest.fixture
def stub():
    with MqttStub() as stub:
        yield stub


def until(reading, last):
    payloads = []
    while last not in payloads:
        payloads += [it.payload for it in reading.take(1)]
        reading.ack()
    return payloads


def exchange(peer, root, reading, *payloads):
    """The second is published after the first came, so it is behind whatever subscribing brings."""
    found = []
    for payload in payloads:
        peer.publish([(f"{root}/a", payload)])
        found += until(reading, payload)
    return found


@BOTH_PROTOCOLS
def test_a_retained_message_comes_once(read, proxy, peer, root, protocol, caplog):
    with read(protocol=protocol) as reading:
        assert until(reading, b"retained") == [b"retained"]
        # Only then is the first acknowledgement sure to have reached the broker.
        exchange(peer, root, reading, b"1", b"2")
        proxy.shut()
        wait_for(lambda: reading.source.lost, "the loss")
        proxy.open()
        assert b"retained" not in exchange(peer, root, reading, b"3", b"4", b"5")
    with read(protocol=protocol) as reading:
        assert b"retained" not in exchange(peer, root, reading, b"6", b"7", b"8")
    assert LOST not in caplog.text


def forget(broker, client_id):
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, client_id, clean_session=True)
    client.on_connect = lambda *_: client.disconnect()
    client.connect(broker.host, broker.port)
    client.loop_forever()


@BOTH_PROTOCOLS
def test_a_lost_session_is_reported(read, mosquitto, proxy, peer, root, protocol, caplog):
    with read(protocol=protocol) as reading:
        until(reading, b"retained")
        proxy.shut()
        forget(mosquitto, root)
        proxy.open()
        until(reading, b"retained")
    assert caplog.text.count(LOST) == 1
    forget(mosquitto, root)
    with read(protocol=protocol) as reading:
        until(reading, b"retained")
    assert caplog.text.count(LOST) == 2


@BOTH_PROTOCOLS
def test_a_changed_topic_ends_the_old_subscription(read, peer, root, protocol):
    with read(protocol=protocol, topic=f"{root}/#") as reading:
        until(reading, b"retained")
    peer.publish([(f"{root}/b", b"kept for it")])
    with read(protocol=protocol) as reading:
        assert b"kept for it" in exchange(peer, root, reading, b"1", b"2", b"3")
        peer.publish([(f"{root}/b", b"unwanted")])
        assert exchange(peer, root, reading, b"4") == [b"4"]


def test_a_preview_of_another_topic_ends_no_subscription(read, peer, root):
    with read() as reading:
        until(reading, b"retained")
    peer.publish([(f"{root}/b", b"other")], retain=True)
    with read(topic=f"{root}/b") as preview:
        preview.take(1)
    peer.publish([(f"{root}/a", b"meanwhile")])
    with read() as reading:
        assert b"meanwhile" in exchange(peer, root, reading, b"1")


def test_a_session_in_use_is_not_taken(folder, read, mosquitto, proxy, peer, root, monkeypatch):
    monkeypatch.setattr("rowlift.io.connectors.mqtt_session._HANDOVER_SECONDS", 0)
    access = {"broker": mosquitto.at(proxy.port).address, "topic": "out", "client_id": root}
    with read() as reading:
        until(reading, b"retained")
        with read() as preview, pytest.raises(RunError, match="in use"):
            preview.take(1)
        assert exchange(peer, root, reading, b"1") == [b"1"]
    writer = writer_of(folder, "mqtt", **access)
    with closing(writer), pytest.raises(Outage, match="would erase"):
        writer.send([Message(b"1")])


def test_a_busy_broker_is_tried_again_but_a_denial_ends_the_run(folder, stub):
    stub.connect_codes = [SERVER_BUSY]
    source = source_of(folder, "mqtt", broker=stub.address, topic="t", client_id="c")
    with Reading(source) as reading:
        reading.take(1)
        stub.connect_codes = [SERVER_BUSY]
        stub.hang_up()
        reading.take(1)
        stub.connect_codes = [NOT_AUTHORIZED]
        stub.hang_up()
        with pytest.raises(RunError, match="Not authorized"):
            reading.take(1)


@pytest.mark.parametrize("by", ["device", "path"])
def test_an_exceeded_quota_keeps_the_order_and_rejects_nothing(folder, stub, by):
    tries = Counter()

    def code(payload):
        tries[payload] += 1
        return QUOTA_EXCEEDED if payload == b"4" and tries[payload] <= 2 * TRIES else 0

    stub.publish_code = code
    with closing(writer_of(folder, "mqtt", broker=stub.address, topic=f"{{{by}}}")) as writer:
        sender = Sender(writer)
        sender.add((n, Message(b"%d" % n, **{by: f"d{n % 2}"})) for n in range(20))
        while sender:
            assert sender.attempt().rejected == []
    for device in range(2):
        assert [n for n in map(int, stub.taken) if n % 2 == device] == list(range(device, 20, 2))


@BOTH_PROTOCOLS
def test_a_destination_has_a_client_id(folder, protocol):
    with servers.mosquitto("clientid_prefixes plant-") as broker:
        access = {"broker": broker.address, "topic": "t", "protocol": protocol}
        with closing(writer_of(folder, "mqtt", **access)) as writer, pytest.raises(Outage):
            writer.send([Message(b"1")])
        with closing(writer_of(folder, "mqtt", **access, client_id="plant-1")) as writer:
            assert writer.send([Message(b"1")]) == []


def test_a_replayed_message_is_not_retained(folder, mosquitto, read, root):
    parameters = {"broker": mosquitto.address, "topic": f"{root}/a", "retain": True}
    with closing(writer_of(folder, "mqtt", **parameters)) as writer:
        assert writer.send([Message(b"new"), Message(b"old", replayed=1)]) == []
    with read() as reading:
        assert [it.payload for it in reading.take(1)] == [b"new"]
