"""What a record keeps on its way from one topic to another, and what a function sees of it."""

import json

import pytest

from tests.services.broker_clients import KafkaTopic
from tests.services.kafka_mock import mock_cluster
from tests.services.servers import Service

pytest.importorskip("confluent_kafka")


class Relay:
    def __init__(self, folder, service, source, target):
        self.folder, self.source, self.target = folder, source, target
        self.brokers = {"brokers": service.address}

    def run(self, pipeline, arguments="", status=0):
        reading = self.brokers | {"topic": "in", "group": "g", "stop_at_end": True}
        ends = {
            "input": {"type": "kafka", "parameters": reading},
            "output": {"type": "kafka", "parameters": self.brokers | {"topic": "out"}},
        }
        self.folder.write("p.yaml", json.dumps(ends | pipeline))
        done = self.folder.command(f"run p.yaml {arguments or '--rejects rejects.jsonl'}")
        assert done.returncode == status, done.stderr
        return sorted(self.target.records(), key=lambda it: json.loads(it.value())["n"])

    def fill(self, *records):
        self.source.write({"value": json.dumps({"n": n}), **it} for n, it in enumerate(records))


@pytest.fixture
def relay(folder):
    with mock_cluster() as cluster:
        service = Service(cluster.port)
        with KafkaTopic(service, "in") as source, KafkaTopic(service, "out") as target:
            yield Relay(folder, service, source, target)


def native(body):
    return {"steps": [{"transformer": {"code": f"def transform(row):\n    {body}"}}]}


def test_keys_and_headers_are_relayed_byte_for_byte(relay):
    keys = [b"\xc8", b"\\xc8", b"\0\0\0\1", b"", None, "é".encode()]
    headers = [("trace", b"\xff\0"), ("twice", b"1"), ("twice", b"2"), ("none", None)]
    headers.append(("content-type", b"application/json; charset=utf-8"))
    relay.fill(*({"key": it} for it in keys), *({"key": it, "headers": headers} for it in keys))
    records = relay.run(native("return row | {'seen': True}"))
    assert [it.key() for it in records] == keys * 2
    for record in records[len(keys) :]:
        assert [it for it in record.headers() if not it[0].startswith("ce_")] == headers


def test_a_replay_keeps_them_too(relay):
    relay.fill({"key": b"\xc8", "headers": [("trace", b"\xff")]}, {})
    assert len(relay.run(native("return row | {'x': 1 / row['n']}"), status=3)) == 1
    record, _ = relay.run(native("return row"), "-i rejects.jsonl --from rejects --rejects again")
    assert (record.key(), dict(record.headers())["trace"]) == (b"\xc8", b"\xff")


def test_the_event_of_another_producer_stays_its_own(relay):
    event = {"ce_specversion": b"1.0", "ce_id": b"7", "ce_source": b"/shop", "ce_type": b"sold"}
    event |= {"ce_time": b"2023-11-14T22:13:20Z", "content-type": b"application/json"}
    relay.fill({"headers": event}, {"headers": event})
    whole, *children = relay.run(native("return [row, row] if row['n'] else row"))
    assert sorted(whole.headers()) == sorted(event.items())
    assert len({dict(it.headers())["ce_id"] for it in children} - {b"7"}) == 2


def test_a_new_content_type_replaces_the_header(relay):
    relay.fill({"headers": {"content-type": "application/json; charset=utf-8"}})
    change = {"type": "change-content-type", "parameters": {"content_type": "text/plain"}}
    (record,) = relay.run({"steps": [{"transformer": change}]})
    assert [it for name, it in record.headers() if name == "content-type"] == [b"text/plain"]


def datacater(*bodies, condition=None):
    def function(name, key, body):
        code = f"def {name}(record):\n    {body}"
        return {name: {"key": f"user-defined-record-{key}", "config": {"code": code}}}

    steps = [function("transform", "transformation", f"{it}\n    return record") for it in bodies]
    if condition:
        steps.insert(0, function("filter", "filter", f"return {condition}"))
    return {"spec": {"steps": [{"kind": "Record", **it} for it in steps]}}


def test_a_datacater_function_sees_the_key_the_offset_and_the_partition(relay):
    keys = [b"skip", b"a", b'{"id": 1.50}', b"\xc8", None, b"{open"]
    relay.fill(*({"key": it, "partition": 3} for it in keys))
    body = "record['value'] |= {'key': repr(record['key']), **record['metadata']}"
    records = relay.run(datacater(body, condition="record['key'] != 'skip'"))
    assert [json.loads(it.value()) for it in records] == [
        {"n": n, "key": repr(key), "offset": n, "partition": 3}
        for n, key in enumerate(["a", {"id": 1.5}, b"\xc8", None, "{open"], 1)
    ]
    assert [it.key() for it in records] == keys[1:]


def test_the_key_that_a_datacater_function_sets_is_written(relay):
    relay.fill(*[{"key": b'{"id": "ann"}', "headers": {"trace": "1"}}] * 6)
    in_place = "if record['value']['n'] == 0: record['key']['id'] = 2"
    anew = "record['key'] = [record['key'], 'é', b'\\xc8', None, 7, {1}][record['value']['n']]"
    records = relay.run(datacater(in_place, anew), status=3)
    assert [it.key() for it in records] == [b'{"id":2}', "é".encode(), b"\xc8", None, b"7"]
    assert all(("trace", b"1") in it.headers() for it in records)
    assert not any(b"ann" in value for it in records for _, value in it.headers())
    (reject,) = relay.folder.records("rejects.jsonl")
    assert reject["record"] == {"n": 5}


def test_a_function_gives_the_records_of_a_file_their_keys(relay):
    relay.folder.write("in.jsonl", [{"n": 0}, {"n": 1}])
    pipeline = datacater("record['key'] = f\"k{record['value']['n']}\"")
    records = relay.run(pipeline | {"input": {"path": "in.jsonl"}})
    assert [it.key() for it in records] == [b"k0", b"k1"]


def test_a_key_that_is_set_for_one_destination_reaches_no_other(relay):
    relay.fill({"key": "old"})
    code = "def transform(record): return record | {'key': 'new'}"
    rekey = {"type": "user-defined-record-transformation", "parameters": {"code": code}}
    first = {"type": "kafka", "parameters": relay.brokers | {"topic": "out"}}
    records = relay.run({"steps": [{"transformer": rekey, "destination": first}]})
    assert sorted(it.key() for it in records) == [b"new", b"old"]


EMAIL = "ada@example.org"
COPIES = [
    {"key": EMAIL},
    {"key": json.dumps({"email": EMAIL.upper()})},
    {"key": "7", "headers": [("from", EMAIL), ("trace", "1")]},
    {"key": "7", "headers": [("trace", "1")]},
]


def hiding(relay, kind, *later, status=0, **reading):
    value = [{"value": json.dumps({"n": n, "who": {"email": EMAIL}})} for n in range(len(COPIES))]
    relay.source.write(map(dict.__or__, value, COPIES))
    reading |= relay.brokers | {"topic": "in", "group": "g", "stop_at_end": True}
    steps = [{"fields": {"who.email": {"type": kind}}}, *later]
    source = {"type": "kafka", "parameters": reading}
    return relay.run({"input": source, "steps": steps}, status=status)


@pytest.mark.parametrize("kind", ["mask", "drop-field"])
def test_a_record_whose_key_or_header_holds_a_concealed_value_is_rejected(relay, kind):
    (record,) = hiding(relay, kind, {"destination": {"path": "values.jsonl"}}, status=3)
    assert (record.key(), dict(record.headers())["trace"]) == (b"7", b"1")
    codes = [it["errors"][0]["code"] for it in relay.folder.records("rejects.jsonl")]
    assert codes == ["concealed_key"] * 3
    assert len(relay.folder.records("values.jsonl")) == 4, "a file gets no keys"


def test_such_a_key_is_not_put_into_the_payload_either(relay):
    inject = {"transformer": {"type": "inject-metadata"}, "destination": {"path": "meta.jsonl"}}
    hiding(relay, "mask", inject, status=3)
    assert EMAIL not in relay.folder.read("meta.jsonl").lower()


@pytest.mark.parametrize("way", ["replace", "drop", "keep"])
def test_the_source_says_what_else_becomes_of_such_a_copy(relay, way):
    records = hiding(relay, "hash", concealed_key=way)
    hashed = json.loads(records[0].value())["who"]["email"].encode()
    first = {"replace": hashed, "drop": None, "keep": EMAIL.encode()}[way]
    assert [records[at].key() for at in (0, 2, 3)] == [first, b"7", b"7"]
    assert dict(records[2].headers()).get("from") == first
    assert (EMAIL in repr([(it.key(), it.headers()) for it in records]).lower()) is (way == "keep")
