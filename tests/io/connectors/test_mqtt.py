import json
import subprocess
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.io.connectors.mqtt import topic_of
from rowlift.io.connectors.mqtt_source import pattern_of
from rowlift.model.delivery import Outage
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.messages import CBOR, JSON, Message
from tests.io.connectors.brokers import Follower, Reading, source_of, writer_of
from tests.services import servers
from tests.services.broker_clients import MqttPeer, open_session
from tests.services.fixtures import program

mqtt = pytest.importorskip("paho.mqtt.client")
BOTH_PROTOCOLS = pytest.mark.parametrize("protocol", [5, "3.1.1"])


@pytest.fixture
def root():
    return uuid.uuid4().hex


@pytest.fixture
def peer(mosquitto, root):
    with MqttPeer(mosquitto, f"{root}/out/#") as peer:
        yield peer


@pytest.fixture
def session(mosquitto, root):
    """A source's parameters. The broker already keeps messages for it."""
    open_session(mosquitto, root, f"{root}/+/#")
    return {"broker": mosquitto.address, "topic": root + "/{device}/{path}", "client_id": root}


def fill(peer, root, numbers):
    peer.publish((f"{root}/d{n % 3}/a/b", json.dumps({"n": n})) for n in numbers)


def numbers(messages):
    return [json.loads(it.payload)["n"] for it in messages]


def test_a_device_or_a_path_cannot_change_the_shape_of_a_topic(folder, mosquitto, peer, root):
    cases = {
        ("d1", "/a/b"): "d1/a/b",
        ("d1", "/"): "d1",
        ("a/+#", "/#/+/{device}"): "a%2F%2B%23/%23/%2B/{device}",
        ("$a%2F", "/\0\n\uffff é"): "%24a%252F/%00%0A%EF%BF%BF é",
    }
    messages = [Message(b"1", device=device, path=path) for device, path in cases]
    messages += [Message(b"1"), Message(b"1", device="d" * 70_000)]
    topic = root + "/out/{device}/{path}"
    with closing(writer_of(folder, "mqtt", broker=mosquitto.address, topic=topic)) as writer:
        refusals = writer.send(messages)
    assert [(it.position, it.problem.code) for it in refusals] == [(4, "no_device"), (5, "topic")]
    topics = sorted(f"{root}/out/{it}" for it in cases.values())
    assert sorted(it.topic for it in peer.packets()) == topics
    assert {it.qos for it in peer.packets()} == {1}


@given(st.text(min_size=1), st.text())
def test_any_device_is_one_level_with_no_wildcard(device, path):
    topic, _ = topic_of("{device}/end/{path}", device, path)
    assert topic.split("/")[1] == "end"
    assert not (set(topic) & set("+#\0") or topic.startswith("$"))


def levels(*choices):
    return st.lists(st.sampled_from(choices), min_size=1, max_size=3).map("/".join)


@given(levels("a", ".", "+"), st.sampled_from(["", "/#", "/{path}"]), levels("a", "b", ".", ""))
def test_a_pattern_matches_what_its_subscription_does(start, end, topic):
    expected = mqtt.topic_matches_sub(start + end.replace("{path}", "#"), topic)
    assert bool(pattern_of(start + end).fullmatch(topic)) == expected


@contextmanager
def guarded_broker():
    """With TLS and the account `ann`, which may use only open/#. Gives its parameters."""
    # The broker gives up root before it reads some of these.
    with tempfile.TemporaryDirectory() as name:
        (files := Path(name)).chmod(0o755)
        subject = "-subj /CN=localhost -addext subjectAltName=DNS:localhost,IP:127.0.0.1"
        key = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert"
        for line in f"openssl {key} {subject}", "mosquitto_passwd -b -c users ann right":
            command, *words = line.split()
            subprocess.run([program(command), *words], cwd=files, check=True, capture_output=True)
        (files / "acl").write_text("user ann\ntopic open/#\n")
        for file in files.iterdir():
            file.chmod(0o644)
        named = {"certfile": "cert", "keyfile": "key", "password_file": "users", "acl_file": "acl"}
        with servers.mosquitto(*(f"{key} {files / it}" for key, it in named.items())) as broker:
            account = {"username": "ann", "password": "right", "ca_file": str(files / "cert")}
            yield {"broker": broker.address, **account}


def test_tls_a_password_and_a_forbidden_topic(folder, mosquitto):
    messages = [Message(b"1", path=path) for path in ("/open/a", "/open/b", "/shut")]
    with guarded_broker() as access:

        def send(**changes):
            parameters = {name: it for name, it in (access | changes).items() if it}
            with closing(
                writer_of(folder, "mqtt", **parameters, topic="{path}", retain=True)
            ) as it:
                return it.send(messages)

        (refusal,) = send()
        assert (refusal.position, refusal.retry) == (2, False)
        assert "Not authorized" in refusal.problem.message
        with Reading(source_of(folder, "mqtt", **access, topic="open/#", client_id="c")) as reading:
            assert sorted(it.path for it in reading.take(2)) == ["/open/a", "/open/b"]
        with pytest.raises(Outage) as caught:
            send(password="wrong")
        assert caught.value.denied
        with pytest.raises(Outage, match="CERTIFICATE_VERIFY_FAILED"):
            send(ca_file=None)
        with pytest.raises(Outage, match="over TLS"):
            send(ca_file=None, broker=mosquitto.address)


@pytest.mark.parametrize(
    ("opener", "more", "cause"),
    [
        (writer_of, {"topic": "a/#"}, "cannot publish to a wildcard"),
        (writer_of, {"topic": "a/{device.x}"}, "no braces but"),
        (writer_of, {"broker": "mqtt://u:p@host"}, "host:port"),
        (writer_of, {"ca_file": "absent.pem"}, "cannot load the certificates"),
        (source_of, {"topic": "a/{path}/b", "client_id": "c"}, "only last"),
        (source_of, {"topic": "a/x{device}", "client_id": "c"}, "whole levels"),
        (source_of, {}, 'needs the parameter "client_id"'),
    ],
)
def test_bad_parameters_are_named(folder, opener, more, cause):
    with pytest.raises(PipelineError, match=cause):
        opener(folder, "mqtt", **{"broker": "127.0.0.1", "topic": "a"} | more)


def test_a_message_has_its_device_path_and_content_type(folder, session, peer, root):
    stated = mqtt.Properties(mqtt.PacketTypes.PUBLISH)
    stated.ContentType = "Application/JSON; charset=utf-8"
    peer.publish([(f"{root}/d1/a/b", b"\xa0"), (f"{root}/d2", b"")])
    peer.publish([(f"{root}/d3/c", b"{}")], properties=stated)
    with Reading(source_of(folder, "mqtt", **session, content_type=CBOR)) as reading:
        messages = reading.take(3)
        peer.publish([(f"{root}/d4/unconfirmed", b"1")], qos=0)
        messages += reading.take(1)
    assert [(it.device, it.path, it.content_type, it.payload) for it in messages] == [
        ("d1", "/a/b", CBOR, b"\xa0"),
        ("d2", "/", CBOR, b""),
        ("d3", "/c", JSON, b"{}"),
        ("d4", "/unconfirmed", CBOR, b"1"),
    ]
    assert len({it.id for it in messages}) == 4


@BOTH_PROTOCOLS
def test_what_is_not_acknowledged_comes_again(folder, session, peer, root, protocol):
    fill(peer, root, range(5))
    with Reading(source_of(folder, "mqtt", **session, protocol=protocol)) as reading:
        reading.take(5)
        reading.ack()
        fill(peer, root, range(5, 9))
        reading.take(4)
    with Reading(source_of(folder, "mqtt", **session, protocol=protocol)) as reading:
        assert numbers(reading.take(4)) == [5, 6, 7, 8]


def test_a_lost_connection_is_mended(folder, mosquitto, session, peer, root, proxy_to, caplog):
    proxy = proxy_to(mosquitto)
    session["broker"] = mosquitto.at(proxy.port).address
    fill(peer, root, range(3))
    with Reading(source_of(folder, "mqtt", **session)) as reading:
        reading.take(3)
        before = reading.count
        proxy.shut()
        fill(peer, root, [3])
        proxy.open()
        assert numbers(reading.take(4)) == [0, 1, 2, 3]
        # These were of the old connection, so they must not settle what the new one brought.
        reading.source.ack(before)
    assert "lost the MQTT broker" in caplog.text
    with Reading(source_of(folder, "mqtt", **session)) as reading:
        fill(peer, root, [4])
        assert numbers(reading.take(1))[0] == 0
    proxy.shut()
    with (
        Reading(source_of(folder, "mqtt", **session)) as reading,
        pytest.raises(RunError, match="cannot connect to the MQTT broker"),
    ):
        reading.take(1)


def test_clients_of_a_group_share_the_messages(folder, mosquitto, peer, root):
    shared = {"broker": mosquitto.address, "topic": f"{root}/#", "group": "g"}
    readings = [Reading(source_of(folder, "mqtt", **shared, client_id=root + it)) for it in "ab"]
    with ThreadPoolExecutor() as pool, readings[0], readings[1]:
        firsts, n = [pool.submit(it.take, 1) for it in readings], 0
        while not all(it.done() for it in firsts) and n < 5000:
            fill(peer, root, [n := n + 1])
            peer.packets()
    one, other = (set(numbers(it.result())) for it in firsts)
    assert one.isdisjoint(other)


def test_closing_ends_a_wait_for_messages(folder, session, peer, root):
    fill(peer, root, [1])
    with ThreadPoolExecutor() as pool, Reading(source_of(folder, "mqtt", **session)) as reading:
        reading.take(1)
        rest = pool.submit(list, reading.chunks)
    assert rest.result() == []


@pytest.mark.parametrize(("command", "protocol"), [("run", 5), ("run", "3.1.1"), ("serve", 5)])
def test_a_kill_loses_nothing(folder, session, peer, root, command, protocol):
    fill(peer, root, range(50))
    with Follower(folder, command, "mqtt", **session, protocol=protocol) as follower:
        follower.wait_for(50)
        fill(peer, root, range(50, 900))
        follower.kill()
        fill(peer, root, range(900, 1000))
        follower.start()
        follower.wait_for(1000)
        follower.stop()
    assert {(it["n"], it["device"], it["path"]) for it in follower.records()} == {
        (n, f"d{n % 3}", "/a/b") for n in range(1000)
    }


def test_parts_hold_more_messages_than_the_broker_has_in_flight(folder, peer, root, session):
    fill(peer, root, range(200))
    with Follower(folder, "run", "mqtt", lake={"file_seconds": 1.5}, **session) as follower:
        follower.wait_for(200)
        follower.stop()
    assert sorted(it["n"] for it in follower.records()) == list(range(200))
    assert max(len(pl.read_parquet(it)) for it in folder.path.glob("lake/*")) > 20
