import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from rowlift.io.connectors import kafka_source
from rowlift.io.connectors.kafka_client import TOMBSTONE, message_of, open_client
from rowlift.model.delivery import Outage
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.messages import CBOR, JSON, Message
from tests.io.connectors.brokers import Follower, Reading, source_of, writer_of
from tests.services.broker_clients import KafkaTopic
from tests.services.kafka_mock import mock_cluster
from tests.services.programs import wait_for
from tests.services.servers import Service

confluent_kafka = pytest.importorskip("confluent_kafka")
ERRORS = confluent_kafka.KafkaError
# The mock makes every rebalance last for a session, less a second.
BRISK = {"session.timeout.ms": 3000, "heartbeat.interval.ms": 200}
EVENT = Message(b"\xa0", CBOR, "d 1\n", "/a/é", 1_700_000_000_000_000_123, "e1", "plant")


@pytest.fixture
def cluster():
    with mock_cluster() as cluster:
        yield cluster


@pytest.fixture
def topic(cluster):
    with KafkaTopic(Service(cluster.port), "t") as topic:
        yield topic


@pytest.fixture
def place(cluster):
    return {"brokers": [f"127.0.0.1:{cluster.port}"], "topic": "t"}


@pytest.fixture
def member(place):
    return place | {"group": "g", "options": BRISK}


def fill(topic, numbers):
    topic.write({"value": json.dumps({"n": n}), "key": f"d{n % 16}"} for n in numbers)


def numbers(messages):
    return sorted(json.loads(it.payload)["n"] for it in messages)


def test_a_record_has_the_device_as_key_and_the_event_as_headers(folder, place, topic):
    with closing(writer_of(folder, "kafka", **place)) as writer:
        assert writer.send([EVENT]) == []
    topic.write([{"key": EVENT.device, "value": b"placed by murmur2"}])
    ours, other = topic.records()
    assert (ours.key(), ours.value(), ours.partition()) == (b"d 1\n", b"\xa0", other.partition())
    assert {name: value.decode() for name, value in ours.headers()} == {
        "ce_specversion": "1.0",
        "ce_id": "e1",
        "ce_source": "d 1\n",
        "ce_subject": "plant",
        "ce_type": "io.golioth.data.v1/.s/a/é",
        "ce_time": "2023-11-14T22:13:20.000000123Z",
        "content-type": CBOR,
    }


def test_what_is_written_is_read_back_the_same(folder, place, member, topic):
    tombstone = Message(b"", TOMBSTONE, "gone", time=5, id="e2", project="plant")
    sent = [EVENT, tombstone, Message(b"", time=-(10**9) + 1, id="e3", project="plant")]
    with closing(writer_of(folder, "kafka", **place)) as writer:
        assert writer.send(sent) == []
    assert {it.key(): it.value() for it in topic.records()}[b"gone"] is None
    with Reading(source_of(folder, "kafka", **member)) as reading:
        read = [replace(it, position="") for it in reading.take(3)]
    assert sorted(read, key=lambda it: it.id) == sent


def test_a_foreign_record_has_an_id_that_only_reading_it_again_repeats(folder, member, topic):
    topic.write([{"value": b"{}", "key": b"\xff", "timestamp": 7}] * 2)
    readings = []
    for _ in range(2):
        with Reading(source_of(folder, "kafka", **member, stop_at_end=True)) as reading:
            readings.append(reading.take(2))
    first, second = readings[0]
    assert readings[1] == [first, second]
    assert first.id != second.id
    assert (first.device, first.path, first.time) == ("\\xff", "/t", 7_000_000)


@pytest.mark.parametrize("time", [b"T00:00:07Z", b"t00:00:07z", b"T01:00:07+0100", b"T01:00:07+01"])
def test_every_spelling_of_an_offset(time):
    headers = [("ce_time", b"1970-01-01" + time)]
    record = confluent_kafka.Message("t", 0, 0, None, b"1", headers, timestamp=(1, 5))
    assert message_of(record, "t", JSON, "").time == 7 * 10**9


NAMES = st.sampled_from(["ce_time", "ce_type", "ce_id", "ce_source", "content-type"])
TIMES = st.from_regex(rb"\d{4}-[01]\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|-\d\d:\d\d)", fullmatch=True)
VALUES = st.none() | st.binary() | TIMES | st.just(b"io.golioth.data.v1/.s")


@given(st.lists(st.tuples(NAMES, VALUES)))
def test_any_headers_give_a_message(headers):
    record = confluent_kafka.Message("t", 0, 0, None, b"1", headers, timestamp=(1, 5))
    message = message_of(record, "t", JSON, "")
    assert message.payload == b"1"
    assert message.id
    assert abs(message.time) < 2**63


def test_records_that_travelled_with_a_refused_one_are_sent_again(folder, place, cluster, topic):
    messages = [Message(b"%d" % n, device="d") for n in range(4)]
    with closing(writer_of(folder, "kafka", **place)) as writer:
        writer.send([Message(b"first", device="d")])
        # For all four, then the first two, then the first.
        cluster.fail("Produce", *[ERRORS.MSG_SIZE_TOO_LARGE] * 3)
        refusals = writer.send(messages)
    assert {(it.problem.code, it.retry) for it in refusals} == {("too_large", False)}
    refused = {b"%d" % it.position for it in refusals}
    assert b"0" in refused
    assert b"3" not in refused
    taken = [it.payload for it in messages if it.payload not in refused]
    assert [it.value() for it in topic.records()] == [b"first", *taken]


@pytest.mark.parametrize("options", [{}, {"batch.size": 100_000}, {"batch.num.messages": 700}])
@pytest.mark.parametrize("passing", [1, 2])
def test_no_record_overtakes_a_refused_batch(folder, place, cluster, topic, options, passing):
    messages = [Message(b"%600d" % n, device="d") for n in range(3000)]
    cluster.fail("Produce", *[0] * passing, ERRORS.MSG_SIZE_TOO_LARGE)
    with closing(writer_of(folder, "kafka", **place, options=options)) as writer:
        assert writer.send(messages) == []
    assert [int(it.value()) for it in topic.records()] == list(range(3000))


def test_a_denial_is_an_outage_and_rejects_nothing(folder, place, cluster, topic):
    cluster.fail("Produce", ERRORS.TOPIC_AUTHORIZATION_FAILED)
    with closing(writer_of(folder, "kafka", **place)) as writer:
        with pytest.raises(Outage) as caught:
            writer.send([EVENT])
        assert caught.value.denied
        assert writer.send([EVENT]) == []
    assert topic.count() == 1


@pytest.mark.parametrize(
    ("more", "protocol"),
    [
        ({}, "plaintext"),
        ({"tls": True}, "ssl"),
        ({"username": "u", "password": "p"}, "sasl_ssl"),
        ({"username": "u", "password": "p", "tls": False}, "sasl_plaintext"),
    ],
)
def test_a_password_goes_over_tls_unless_told_otherwise(more, protocol):
    assert open_client(dict, {"brokers": "b:1"} | more, {})["security.protocol"] == protocol


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_a_broker_without_tls_is_never_given_a_password(folder, place, topic, mechanism):
    account = {"username": "u", "password": "p", "sasl_mechanism": mechanism}
    writer = writer_of(folder, "kafka", **place, **account)
    with closing(writer), pytest.raises(Outage, match="SSL"):
        writer.send([EVENT])
    assert topic.count() == 0


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"topic": "^a.*"}, "topic's name"),
        ({"brokers": []}, "at least one broker"),
        ({"username": "u"}, 'needs "password"'),
        ({"options": {"acks": 0}}, "sets acks itself"),
        ({"options": {"batch.size": "1 MB"}}, "whole number"),
        ({"options": {"no.such": 1}}, "no.such"),
    ],
)
def test_bad_parameters_are_named(folder, place, more, cause):
    with pytest.raises(PipelineError, match=cause):
        writer_of(folder, "kafka", **place | more).send([EVENT])


def test_only_what_is_acknowledged_is_committed(folder, member, topic):
    fill(topic, range(10))
    with Reading(source_of(folder, "kafka", **member)) as reading:
        reading.take(10)
        reading.ack()
        fill(topic, range(10, 15))
        reading.take(5)
    assert topic.committed("g") == 10
    with Reading(source_of(folder, "kafka", **member)) as reading:
        assert numbers(reading.take(5)) == list(range(10, 15))


def test_a_stall_longer_than_the_poll_interval_repeats_nothing(folder, member, topic, monkeypatch):
    monkeypatch.setattr(kafka_source, "_CHUNK_RECORDS", 5)
    fill(topic, range(100))
    member["options"] = BRISK | {"max.poll.interval.ms": 3000}
    with Reading(source_of(folder, "kafka", **member)) as reading:
        messages = reading.take(1)
        threading.Event().wait(5)
        messages += reading.take(100 - len(messages))
        reading.ack()
        assert numbers(messages) == list(range(100))
        wait_for(lambda: topic.committed("g") == 100, "the commit", 30)


def test_two_members_share_a_topic_and_lose_nothing_unacknowledged(
    folder, member, topic, monkeypatch
):
    monkeypatch.setattr(kafka_source, "_HANDOVER", 0.1)
    fill(topic, range(64))
    first, second = (Reading(source_of(folder, "kafka", **member)) for _ in range(2))
    with first, second:
        first.take(64)
        moved = second.take(1)
        # Too late for the partitions that have moved.
        first.ack()
        kept = wait_for(lambda: topic.committed("g"), "a commit")
        assert 0 < kept < 64
        moved += second.take(64 - kept - len(moved))
        second.ack()
        wait_for(lambda: topic.committed("g") == 64, "the other commit")
        fill(topic, range(64, 128))
        assert numbers(first.take(kept) + second.take(64 - kept)) == list(range(64, 128))


@pytest.mark.parametrize("stop_at_end", [False, True])
def test_the_latest_start_is_fixed_once(folder, member, topic, stop_at_end):
    fill(topic, range(20))
    member |= {"start": "latest", "stop_at_end": stop_at_end}
    with ThreadPoolExecutor() as pool, Reading(source_of(folder, "kafka", **member)) as reading:
        first = pool.submit(list, reading.chunks)
        wait_for(lambda: topic.committed("g") == 20 or first.done(), "the start")
    assert first.result() == []
    fill(topic, range(20, 25))
    with Reading(source_of(folder, "kafka", **member)) as reading:
        assert numbers(reading.take(5)) == list(range(20, 25))


def test_an_outage_in_the_middle_is_outlasted(folder, cluster, member, topic, proxy_to, caplog):
    proxy = proxy_to(Service(cluster.port))
    cluster.advertise(proxy.port)
    member["brokers"] = f"127.0.0.1:{proxy.port}"
    fill(topic, range(10))
    with Reading(source_of(folder, "kafka", **member)) as reading:
        seen = set(numbers(reading.take(10)))
        proxy.shut()
        reading.ack()
        wait_for(lambda: "trying again" in caplog.text, "a warning", 30)
        proxy.open()
        fill(topic, range(10, 20))
        while len(seen) < 20:
            seen.update(numbers(reading.take(1)))
        reading.ack()
        wait_for(lambda: topic.committed("g") == 20, "the commit", 30)


def test_records_that_expired_unread_stop_the_run(folder, cluster, member, topic):
    def run(**options):
        parameters = member | {"stop_at_end": True, "options": options}
        source = {"type": "kafka", "parameters": parameters}
        folder.write("p.yaml", json.dumps({"input": source, "steps": []}))
        return folder.command("run p.yaml -o out.jsonl")

    topic.write([{"value": b'{"n": 0}', "partition": 2}])
    assert run().returncode == 0
    for n in range(1, 6):
        topic.write([{"value": json.dumps({"n": n}), "partition": 2}])
    cluster.expire("t", 2, 4)
    for _ in range(2):
        done = run()
        assert done.returncode == 1
        assert "offsets 1 to 3 of partition 2 were deleted before the group g read" in done.stderr
    assert "auto.offset.reset: earliest" in done.stderr
    assert run(**{"auto.offset.reset": "earliest"}).returncode == 0
    assert folder.records("out.jsonl") == [{"n": 4}, {"n": 5}]


@pytest.mark.parametrize(("offset", "cause"), [(1, "offsets 1 to 2 of"), (9, "ends at offset 4")])
def test_a_member_does_not_skip_to_another_offset(folder, cluster, member, topic, offset, cause):
    for _ in range(4):
        topic.write([{"value": b"{}", "partition": 0}])
    cluster.expire("t", 0, 3)
    settings = {"bootstrap.servers": member["brokers"][0], "group.id": "g"}
    with confluent_kafka.Consumer(settings) as other:
        other.commit(offsets=[confluent_kafka.TopicPartition("t", 0, offset)], asynchronous=False)
    source = source_of(folder, "kafka", **member)
    with Reading(source) as reading, pytest.raises(RunError, match=cause):
        reading.take(1)


def test_a_new_group_begins_at_the_oldest_record_that_is_left(folder, cluster, member, topic):
    for n in range(3):
        topic.write([{"value": json.dumps({"n": n}), "partition": 0}])
    cluster.expire("t", 0, 2)
    with Reading(source_of(folder, "kafka", **member)) as reading:
        assert numbers(reading.take(1)) == [2]


@pytest.mark.parametrize(
    ("name", "errors", "more"),
    [
        ("Fetch", [ERRORS.NETWORK_EXCEPTION], {}),
        ("Fetch", [ERRORS.REQUEST_TIMED_OUT], {"stop_at_end": True}),
        ("ListOffsets", [ERRORS.OFFSET_NOT_AVAILABLE] * 4, {"stop_at_end": True}),
        ("OffsetFetch", [ERRORS.COORDINATOR_LOAD_IN_PROGRESS] * 4, {}),
        ("OffsetCommit", [ERRORS.COORDINATOR_LOAD_IN_PROGRESS] * 4, {"stop_at_end": True}),
    ],
)
def test_a_retriable_error_is_outlasted(folder, cluster, member, topic, name, errors, more):
    fill(topic, range(10))
    cluster.fail(name, *errors)
    with Reading(source_of(folder, "kafka", **member, **more)) as reading:
        assert numbers(reading.take(10)) == list(range(10))
        reading.ack()
    assert topic.committed("g") == 10


def test_a_topic_that_has_no_leader_yet_is_waited_for(folder, cluster, member, topic):
    fill(topic, [1])
    cluster.fail_topic("t", ERRORS.LEADER_NOT_AVAILABLE)
    (election := threading.Timer(0.5, cluster.fail_topic, ("t", 0))).start()
    try:
        with Reading(source_of(folder, "kafka", **member)) as reading:
            assert numbers(reading.take(1)) == [1]
    finally:
        election.join()


def test_an_error_that_lasts_ends_the_run(folder, cluster, member, topic):
    cluster.fail("OffsetFetch", ERRORS.GROUP_AUTHORIZATION_FAILED)
    source = source_of(folder, "kafka", **member)
    with Reading(source) as reading, pytest.raises(RunError, match="authorization failed"):
        reading.take(1)


def test_the_newer_group_protocol(folder, member, topic):
    fill(topic, range(10))
    member["options"] = {"group.protocol": "consumer"}
    with Reading(source_of(folder, "kafka", **member)) as reading:
        assert numbers(reading.take(10)) == list(range(10))
        reading.ack()
    assert topic.committed("g") == 10


def test_closing_ends_a_wait_for_records(folder, member, topic):
    fill(topic, [1])
    with ThreadPoolExecutor() as pool, Reading(source_of(folder, "kafka", **member)) as reading:
        reading.take(1)
        rest = pool.submit(list, reading.chunks)
    assert rest.result() == []


def test_a_broker_that_is_down_at_the_start_is_an_error(folder, member, monkeypatch, proxy_to):
    monkeypatch.setattr(kafka_source, "_ANSWER", 0.5)
    (proxy := proxy_to(Service(int(member["brokers"][0].split(":")[1])))).shut()
    member["brokers"] = f"127.0.0.1:{proxy.port}"
    with (
        Reading(source_of(folder, "kafka", **member)) as reading,
        pytest.raises(RunError, match="cannot read Kafka's t"),
    ):
        reading.take(1)


def test_a_batch_job_reads_to_the_end_and_the_next_goes_on_from_there(folder, member, topic):
    source = {"type": "kafka", "parameters": member | {"stop_at_end": True}}
    folder.write("p.yaml", json.dumps({"input": source, "steps": [{"schema": {"fields": {}}}]}))
    fill(topic, range(50))
    topic.write([{"key": "gone", "value": None}])
    assert folder.command("run p.yaml -o failed.jsonl --max-rejects 0").returncode == 1
    assert topic.committed("g") == 0

    assert folder.command("run p.yaml -o a.jsonl").returncode == 3
    assert sorted(it["n"] for it in folder.records("a.jsonl")) == list(range(50))
    (reject,) = folder.records("a.jsonl.rejects.jsonl")
    assert TOMBSTONE in reject["errors"][0]["message"]
    (gone,) = [it for it in topic.records() if it.key() == b"gone"]
    assert reject["context"]["position"] == f"partition {gone.partition()}, offset {gone.offset()}"

    fill(topic, [50])
    for name, records in ("b.jsonl", [{"n": 50}]), ("c.jsonl", []):
        assert folder.command(f"run p.yaml -o {name}").returncode == 0
        assert folder.records(name) == records


DEDUPE = {"filter": {"type": "dedupe", "parameters": {"fields": ["n"]}}}


@pytest.mark.parametrize("command", ["run", "serve"])
def test_dedupe_remembers_its_keys_through_a_kill(folder, member, topic, command):
    fill(topic, [*range(100), *range(50)])
    with Follower(folder, command, "kafka", DEDUPE, **member) as follower:
        follower.wait_for(100)
        wait_for(lambda: topic.committed("g") == 150, lambda: follower.log)
        follower.kill()
        fill(topic, range(200))
        follower.start()
        follower.wait_for(200)
        follower.stop()
    assert sorted(it["n"] for it in follower.records()) == list(range(200))


def test_a_second_run_may_not_share_the_state(folder, member, topic):
    fill(topic, range(10))
    with Follower(folder, "run", "kafka", DEDUPE, **member) as follower:
        follower.wait_for(10)
        second = folder.command("run pipelines/p.yaml")
    assert second.returncode == 1 and "is running already" in second.stderr


COUNTS = """
def transform(row, state):
    row["count"] = state["count"] = state.get("count", 0) + 1
    return row
"""
COUNTER = {"transformer": {"key": "message.device", "code": COUNTS}}


def test_a_kill_leaves_each_devices_count_exact(folder, member, topic):
    fill(topic, range(160))
    with Follower(folder, "run", "kafka", COUNTER, **member) as follower:
        follower.wait_for(160)
        fill(topic, range(160, 7900))
        follower.wait_for(161)
        follower.kill()
        fill(topic, range(7900, 8000))
        follower.start()
        follower.wait_for(8000)
        follower.stop()
    assert {(it["n"], it["count"]) for it in follower.records()} == {
        (n, n // 16 + 1) for n in range(8000)
    }


def test_a_second_member_may_not_split_the_state(folder, member, topic):
    fill(topic, range(16))
    with Follower(folder, "run", "kafka", COUNTER, **member) as follower:
        follower.wait_for(16)
        second = folder.command("run pipelines/p.yaml --state elsewhere -o other.jsonl")
        fill(topic, range(16, 32))
        follower.wait_for(32)
    assert second.returncode == 1 and "has another member" in second.stderr
    assert folder.records("other.jsonl") == []
    assert [it["count"] for it in follower.records()] == [1] * 16 + [2] * 16


@pytest.mark.parametrize("command", ["run", "serve"])
def test_a_kill_loses_nothing(folder, member, topic, command):
    fill(topic, range(100))
    with Follower(folder, command, "kafka", **member) as follower:
        follower.wait_for(100)
        fill(topic, range(100, 5000))
        follower.kill()
        fill(topic, range(5000, 5100))
        follower.start()
        follower.wait_for(5100)
        follower.stop()
    assert {(it["n"], it["device"], it["path"]) for it in follower.records()} == {
        (n, f"d{n % 16}", "/t") for n in range(5100)
    }
    assert topic.committed("g") == 5100


def test_a_misspelt_mask_rejects_a_topics_records(folder, member, topic):
    topic.write({"value": json.dumps({"email": f"ada{n}@example.org"})} for n in range(3))
    source = {"type": "kafka", "parameters": member}
    steps = [{"fields": {"emial": {"type": "mask"}}}]
    folder.write("p.yaml", json.dumps({"input": source, "steps": steps}))
    with folder.start("run p.yaml -o out.jsonl --rejects rejects.jsonl --quiet") as run:
        try:
            wait_for(lambda: len(folder.records("rejects.jsonl")) == 3, folder.names, 60)
        finally:
            run.terminate()
    assert folder.records("out.jsonl") == []
    assert {it["errors"][0]["code"] for it in folder.records("rejects.jsonl")} == {"missing_field"}


def test_the_position_moves_only_once_a_part_is_safe(folder, member, topic):
    fill(topic, range(100))
    lake = {"file_bytes": "20kB", "file_seconds": 3600}
    with Follower(folder, "run", "kafka", lake=lake, **member) as follower:
        fill(topic, range(100, 2000))
        follower.wait_for(1)
        follower.kill()
        assert topic.committed("g") <= len(follower.records())
        folder.write("pipelines/p.yaml", folder.read("pipelines/p.yaml").replace("3600", "0.2"))
        fill(topic, range(2000, 2010))
        follower.start()
        follower.wait_for(2010)
        follower.stop()
    assert sorted(it["n"] for it in follower.records()) == list(range(2010))
    assert topic.committed("g") == 2010
    assert max(it.stat().st_size for it in folder.path.glob("lake/*")) <= 20_000
