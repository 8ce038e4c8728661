"""Kafka's mock broker with a stub of the Schema Registry, written from its API's documentation.

Confluent's serializers write what rowlift reads, and its deserializers read what rowlift writes.
"""

import json
import re
import threading
from base64 import b64encode
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from urllib.parse import unquote, urlsplit
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.longrunning.operations_proto_pb2 import Operation
from google.rpc.error_details_pb2 import QuotaFailure

from rowlift.io.connectors import kafka_source
from rowlift.model.delivery import Outage
from rowlift.model.errors import RunError
from rowlift.model.messages import Message
from tests.io.connectors.brokers import Reading, source_of, writer_of
from tests.io.net.stub import HANG_UP, Stub, answer
from tests.services.broker_clients import KafkaTopic
from tests.services.kafka_mock import mock_cluster
from tests.services.programs import wait_for
from tests.services.servers import Service

TOPIC_NAMED = {"subject.name.strategy.type": "TOPIC"}
SHIP = {"type": "record", "name": "Ship", "fields": [{"name": "to", "type": "string"}]}
TYPES = {
    "id": "long",
    "day": {"type": "int", "logicalType": "date"},
    "at": ["null", {"type": "long", "logicalType": "timestamp-millis"}],
    "price": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2},
    "blob": "bytes",
    "ratio": "float",
    "ships": {"type": "array", "items": ["null", SHIP]},
}
ORDER = {"type": "record", "name": "Order"}
ORDER["fields"] = [{"name": name, "type": it} for name, it in TYPES.items()]
TYPED = {
    "id": 2**60 + 1,
    "day": date(2024, 1, 31),
    "at": datetime(2024, 1, 31, 12, tzinfo=UTC),
    "price": Decimal("-1.5"),
    "blob": b"\xff",
    "ratio": 0.5,
    "ships": [{"to": "é"}, None],
}
SPELT = TYPED | {
    "day": "2024-01-31",
    "at": "2024-01-31T12:00:00+00:00",
    "price": -1.5,
    "blob": "/w==",
}
COUNTED = {"title": "N", "type": "object", "properties": {"n": {"type": "integer"}}}


class Registry(Stub):
    def __init__(self):
        super().__init__(self.serve)
        self.entries = []

    def serve(self, request):
        path, found, missing = unquote(urlsplit(request.path).path), [], 404
        if named := re.fullmatch(r"/subjects/(.+)/versions", path):
            return self.reply([self.add(named[1], json.loads(request.body))], missing)
        if named := re.fullmatch(r"/subjects/(.+)/versions/(\w+)", path):
            found = [it for it in self.entries if it["subject"] == named[1]]
            found, missing = (
                [it for it in found if named[2] in ("latest", str(it["version"]))],
                40401,
            )
        elif named := re.fullmatch(r"/subjects/(.+)", path):
            found, missing = [it for it in self.entries if it["subject"] == named[1]], 40401
        elif named := re.fullmatch(r"/schemas/(id|guid)s/(.+)", path):
            found, missing = [it for it in self.entries if str(it[named[1]]) == named[2]], 40403
        return self.reply(found, missing)

    def add(self, subject, schema):
        number, version = (
            len(self.entries) + 1,
            sum(it["subject"] == subject for it in self.entries),
        )
        # The API leaves out the type of an Avro schema.
        schema = {key: it for key, it in schema.items() if (key, it) != ("schemaType", "AVRO")}
        place = {"id": number, "guid": str(UUID(int=number)), "version": version + 1}
        self.entries.append(schema | place | {"subject": subject})
        return self.entries[-1]

    def reply(self, found, missing):
        body = found[-1] if found else {"error_code": missing, "message": "Not found"}
        return answer(200 if found else 404, json.dumps(body).encode())


@pytest.fixture
def registry():
    with Registry() as registry:
        yield registry


@pytest.fixture
def client(registry):
    return SchemaRegistryClient({"url": registry.url})


@pytest.fixture
def cluster():
    with mock_cluster() as cluster:
        yield cluster


@pytest.fixture
def topic(cluster):
    with KafkaTopic(Service(cluster.port), "t") as topic:
        yield topic


@pytest.fixture
def place(cluster, registry):
    return {"brokers": f"127.0.0.1:{cluster.port}", "topic": "t", "schema_registry": registry.url}


def context():
    return SerializationContext("t", MessageField.VALUE, [])


def written(folder, place, topic, records, **more):
    with closing(writer_of(folder, "kafka", **place, **more)) as writer:
        refused = writer.send([Message(json.dumps(it).encode(), device="d") for it in records])
    return [it.value() for it in topic.records()], [
        (it.position, it.problem.field) for it in refused
    ]


def test_every_kind_is_read_and_what_does_not_decode_is_a_reject(folder, place, topic, client):
    avro = AvroSerializer(client, json.dumps(ORDER), conf=TOPIC_NAMED)(TYPED, context())
    counted = JSONSerializer(json.dumps(COUNTED), client, conf=TOPIC_NAMED)({"n": 1}, context())
    # One message refers to another file, and the other is nested in the middle of its own.
    messages = Operation(name="o", error={"code": 5}), QuotaFailure.Violation(quota_value=2**60 + 1)
    protobuf = [
        ProtobufSerializer(type(it), client, TOPIC_NAMED)(it, context()) for it in messages[:1]
    ]
    client.register_schema(
        "t-value",
        Schema(b64encode(QuotaFailure.DESCRIPTOR.file.serialized_pb).decode(), "PROTOBUF"),
    )
    number = client.get_latest_version("t-value").schema_id
    at = list(QuotaFailure.DESCRIPTOR.file.message_types_by_name).index("QuotaFailure")
    protobuf.append(number.to_bytes(5) + bytes([4, 2 * at, 0]) + messages[1].SerializeToString())
    in_header = TOPIC_NAMED | {"schema.id.serializer": header_schema_id_serializer}
    bare = AvroSerializer(client, json.dumps(SHIP), conf=in_header)(
        {"to": "x"}, headed := context()
    )
    bad = [b'{"n": 1}', avro[:-1], avro + b"\0", b"\0\0\0\1\0x", counted[:-1]]
    values = [{"value": it} for it in (avro, counted, *protobuf, *bad)]
    topic.write(it | {"key": "d"} for it in [*values, {"value": bare, "headers": headed.headers}])
    source = {"type": "kafka", "parameters": place | {"group": "g", "stop_at_end": True}}
    folder.write("p.yaml", json.dumps({"input": source, "steps": []}))
    folder.command("run p.yaml -o out.jsonl --max-rejects 100%")
    order, count, operation, violation, ship = folder.records("out.jsonl")
    assert (order, count, ship) == (SPELT, {"n": 1}, {"to": "x"})
    assert (operation["error"]["code"], operation["done"]) == (5, False)
    assert violation["quota_value"] == 2**60 + 1
    rejects = folder.records("out.jsonl.rejects.jsonl")
    assert len(rejects) == len(bad) and "no schema 256" in json.dumps(rejects[3])
    del rejects[0]["raw"]
    folder.write("again.jsonl", [rejects[0] | {"record": {"n": 7}}, rejects[1]])
    folder.command("run p.yaml -i again.jsonl --from rejects -o rest.jsonl --max-rejects 100%")
    assert folder.records("rest.jsonl") == [{"n": 7}]


def test_avro_is_written_exactly_or_refused(folder, place, topic, client):
    folder.write("order.avsc", json.dumps(ORDER))
    unfit = [
        {"id": 2**63},
        {"at": "2024-01-31T12:00:00"},
        {"at": "2024-01-31T12:00:00.000001Z"},
        {"price": 0.001},
        {"price": 1000},
        {"ratio": 0.1234567891},
        {"ships": [{"to": None}]},
        {"more": 1},
    ]
    records = [*(SPELT | it for it in unfit), SPELT]
    (value,), refused = written(folder, place, topic, records, schema_file="order.avsc")
    assert AvroDeserializer(client, conf=TOPIC_NAMED)(value, context()) == TYPED
    fields = ["id", "at", "at", "price", "price", "ratio", "ships[0].to", "more"]
    assert refused == list(enumerate(fields))


def test_an_avro_schema_that_refers_to_another(folder, place, topic, registry):
    registry.add("ship", {"schema": json.dumps(SHIP)})
    outer = {"type": "record", "name": "O", "fields": [{"name": "s", "type": ["null", "Ship"]}]}
    references = [{"name": "Ship", "subject": "ship", "version": 1}]
    registry.add("t-value", {"schema": json.dumps(outer), "references": references})
    assert written(folder, place, topic, [{"s": {"to": "x"}}]) == ([b"\0\0\0\0\2\2\2x"], [])
    with Reading(source_of(folder, "kafka", **place, group="g", stop_at_end=True)) as reading:
        assert reading.take(1)[0].payload == b'{"s":{"to":"x"}}'


def test_json_is_checked_against_the_latest_schema(folder, place, topic, client):
    client.register_schema("t-value", Schema(json.dumps(COUNTED), "JSON"))
    (value,), refused = written(folder, place, topic, [{"n": "x"}, {"n": 1}])
    assert JSONDeserializer(None, None, client, TOPIC_NAMED)(value, context()) == {"n": 1}
    assert refused == [(0, "n")]


def test_protobuf_is_written(folder, place, topic, client):
    schema = b64encode(QuotaFailure.DESCRIPTOR.file.serialized_pb).decode()
    client.register_schema("other", Schema(schema, "PROTOBUF"))
    records = [{"quota_value": 2**60 + 1}, {"unheard_of": 1}]
    (value,), refused = written(
        folder, place, topic, records, subject="other", message_type="Violation"
    )
    read = ProtobufDeserializer(QuotaFailure.Violation, TOPIC_NAMED, client)
    assert (read(value, context()).quota_value, refused) == (2**60 + 1, [(1, None)])


def test_a_destination_sends_nothing_without_a_usable_schema(folder, place, topic, registry):
    def outage():
        with pytest.raises(Outage) as raised:
            written(
                folder, place, topic, [{"to": "x"}], registry_username="u", registry_password="p"
            )
        return raised.value

    assert outage().denied and "set schema_file" in outage().cause
    rules = {"domainRules": [{"name": "hide", "kind": "TRANSFORM", "type": "ENCRYPT"}]}
    registry.add("t-value", {"schema": json.dumps(SHIP), "ruleSet": rules})
    assert "has rules" in outage().cause
    for down in HANG_UP, answer(503), answer(200, b"<html>"):
        registry.script(down)
        assert not outage().denied
    assert registry.requests[0].headers["Authorization"] == "Basic dTpw"
    assert topic.records() == []


def test_a_source_waits_for_a_registry_that_is_down(folder, place, topic, registry, monkeypatch):
    monkeypatch.setattr(kafka_source, "_STALL", 0.05)
    registry.add("t-value", {"schema": json.dumps(SHIP)})
    topic.write([{"value": b"\0\0\0\0\1\2x"}])
    registry.script(answer(401))
    settings = place | {"group": "g", "stop_at_end": True}
    with (
        Reading(source_of(folder, "kafka", **settings)) as reading,
        pytest.raises(RunError, match="401"),
    ):
        reading.take(1)
    registry.script(answer(503))
    with Reading(source := source_of(folder, "kafka", **settings)) as reading:
        taken = []
        (thread := threading.Thread(target=lambda: taken.extend(reading.take(1)))).start()
        wait_for(lambda: source.lost, "the outage")
        assert not taken
        registry.respond = registry.serve
        thread.join()
        assert (taken[0].payload, source.lost) == (b'{"to":"x"}', None)
