"""What Kafka's source and destination share: settings, and a message as a record."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from rowlift.catalog.parameters import ABSENT, BadParameter
from rowlift.catalog.values import Word
from rowlift.io.connectors.broker_access import Access, check_access, uses_tls
from rowlift.io.formats.kafka_parts import TOMBSTONE, Header, KafkaParts, device_of, parts_of
from rowlift.io.net import cloudevents
from rowlift.model import secrets
from rowlift.model.errors import PipelineError
from rowlift.model.messages import Message, derived_id, media_type, position_at
from rowlift.model.specs import Limits

if TYPE_CHECKING:
    from rowlift.io.connectors.schema_registry.registry import Registry

ANY_PARTITION = -1
"""Lets the client place a record by its key."""
_Client = TypeVar("_Client")
_BLANK = cloudevents.attributes(Message(b"", path=""))
_OUR_TYPE, _NO_DEVICE = _BLANK["type"], _BLANK["source"]
_OUR_HEADERS = frozenset(f"ce_{it}" for it in (*_BLANK, "subject"))
_RECORD_FRAMING, _HEADER_FRAMING = 36, 8
_ID_AND_TIME = len("ce_id ce_time 2023-11-14T22:13:20.000000123Z") + 2 * _HEADER_FRAMING
_TIME = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9})\d*)?(Z|[+-]\d\d(?::?\d\d)?)")
_FILES = {
    "ca_file": "ssl.ca.location",
    "cert_file": "ssl.certificate.location",
    "key_file": "ssl.key.location",
}
_FIXED = frozenset({
    "acks", "request.required.acks", "enable.idempotence", "transactional.id",
    "delivery.report.only.error", "message.timeout.ms", "delivery.timeout.ms", "group.id",
    "enable.auto.commit", "enable.auto.offset.store", "enable.partition.eof",
    "partition.assignment.strategy",
})  # fmt: skip
_NEEDS = {
    "sasl_mechanism": "username",
    "username": "password",
    "registry_username": "registry_password",
    "registry_password": "schema_registry",
    **dict.fromkeys(
        ["registry_options", "subject", "schema_file", "message_type"], "schema_registry"
    ),
}
_LINGER = "linger.ms", "queue.buffering.max.ms"
"""The linger settings. The writer flushes whole batches, and a timer must not split one."""


class Cluster(Access, total=False):
    brokers: Annotated[list[str] | str, "Each as `host:port`. One text may join them by commas."]
    topic: Annotated[Word, "The topic."]
    sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], "`PLAIN` by default.", ABSENT
    ]
    options: Annotated[dict[str, str | int | float | bool], "Settings of librdkafka.", ABSENT]
    schema_registry: Annotated[
        Word, "The URL of a Schema Registry, for values in Avro, Protobuf or JSON Schema.", ABSENT
    ]
    registry_username: Annotated[Word, "The account or API key at the registry.", ABSENT]
    registry_password: Annotated[Word, "Its password.", ABSENT]
    registry_options: Annotated[
        dict[str, str | int | float | bool], "Settings of the registry's client.", ABSENT
    ]


def check_cluster(config: Mapping[str, Any]) -> None:
    check_access(config)
    if not _brokers(config).strip(", "):
        raise BadParameter("brokers", "needs at least one broker", "give it as host:port")
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", config["topic"]):
        fix = "use at most 249 letters, digits, points, hyphens and underscores"
        raise BadParameter("topic", "cannot use this topic's name", fix)
    for given, needed in _NEEDS.items():
        if given in config and needed not in config:
            raise BadParameter(given, f'needs "{needed}" beside "{given}"')
    for name in _FIXED.intersection(config.get("options", ())):
        raise BadParameter("options", f"sets {name} itself, so that no record is lost", "remove it")
    for name in "batch.size", "batch.num.messages", "message.max.bytes":
        if not str(config.get("options", {}).get(name, 1)).isdecimal():
            raise BadParameter("options", f"needs a whole number for {name}")


def _brokers(config: Mapping[str, Any]) -> str:
    brokers = config["brokers"]
    return brokers if isinstance(brokers, str) else ",".join(brokers)


def open_registry(config: Mapping[str, Any], limits: Limits) -> "Registry | None":
    if "schema_registry" not in config:
        return None
    from rowlift.io.connectors.schema_registry.registry import Registry

    return Registry(config, limits)


def open_client(
    kind: Callable[[dict[str, Any]], _Client], config: Mapping[str, Any], own: dict[str, Any]
) -> _Client:
    import logging

    from confluent_kafka import KafkaException

    settings: dict[str, Any] = {
        "bootstrap.servers": _brokers(config),
        "client.id": "rowlift",
        "security.protocol": "ssl" if uses_tls(config) else "plaintext",
        # The client's log would go straight to stderr, with addresses that may be secrets.
        "log_level": 0,
        "logger": logging.Logger("librdkafka", logging.CRITICAL + 1),
        "enable.metrics.push": False,
        **{setting: config[name] for name, setting in _FILES.items() if name in config},
    }
    if "username" in config:
        settings["security.protocol"] = "sasl_" + settings["security.protocol"]
        settings["sasl.mechanism"] = config.get("sasl_mechanism", "PLAIN")
        settings["sasl.username"] = config["username"]
        settings["sasl.password"] = config["password"]
    options = {name: it for name, it in config.get("options", {}).items() if name not in _LINGER}
    try:
        return kind(settings | own | options)
    except KafkaException as error:
        cause = secrets.redact(f"Kafka's client refuses its settings: {error.args[0].str()}")
        raise PipelineError(cause, "check the parameter options, and the certificates") from None


def is_denial(error: Any) -> bool:
    return "AUTHENTICATION" in error.name() or "AUTHORIZATION" in error.name()


def record_of(message: Message) -> tuple[Any, bytes | None, list[Any], int, int]:
    """The key, the value, the headers, the most bytes that they take in a batch, and the partition.

    The headers are the binary mode of the CloudEvents binding for Kafka.
    """
    shared, size = _headers(message.content_type, message.device, message.path, message.project)
    headers = [("ce_id", message.id), ("ce_time", cloudevents.rfc3339(message.time)), *shared]
    value = None if message.content_type == TOMBSTONE else message.payload
    size += len(message.payload) + len(message.id if message.id.isascii() else message.id * 4)
    if not message.kafka:
        return message.device, value, headers, size, ANY_PARTITION
    parts = parts_of(message)
    kept = [it for it in parts.headers if _still_true(it, parts, message)]
    names = {name for name, _ in kept}
    if "ce_type" in names:
        # Another producer's event has no project for a subject.
        names.add("ce_subject")
    size += len(message.kafka) + len(kept) * _HEADER_FRAMING
    return (
        parts.key,
        value,
        kept + [it for it in headers if it[0] not in names],
        size,
        ANY_PARTITION,
    )


def plain_record(
    key: bytes | None, value: bytes | None, headers: list[Header], partition: int
) -> tuple[Any, bytes | None, list[Any], int, int]:
    """A record as `record_of` gives it, but with only these parts."""
    size = sum(len(name.encode()) + len(it or b"") + _HEADER_FRAMING for name, it in headers)
    return (
        key,
        value,
        headers,
        size + len(key or b"") + len(value or b"") + _RECORD_FRAMING,
        partition,
    )


def _still_true(header: Header, parts: KafkaParts, message: Message) -> bool:
    if header[0] == "content-type":
        return message.content_type in (media_type(_text(header[1])), TOMBSTONE)
    return header[0] != "ce_id" or message.id == parts.event


@lru_cache(maxsize=4096)
def _headers(
    content_type: str, device: str | None, path: str, project: str
) -> tuple[list[tuple[str, bytes]], int]:
    """The headers that many messages share, and such a record's size without its value and id."""
    found = cloudevents.attributes(Message(b"", device=device, path=path, project=project))
    own = [(f"ce_{name}", text) for name, text in found.items() if name not in ("id", "time")]
    if content_type != TOMBSTONE:
        own.append(("content-type", content_type))
    headers = [(name, text.encode(errors="backslashreplace")) for name, text in own]
    size = sum(len(name) + len(value) + _HEADER_FRAMING for name, value in headers)
    key = (device or "").encode(errors="backslashreplace")
    return headers, size + len(key) + _ID_AND_TIME + _RECORD_FRAMING


def message_of(record: Any, topic: str, content_type: str, project: str) -> Message:
    """Convert a record. An event from rowlift or Golioth keeps its id, device, path and project."""
    payload, key, time = record.value(), record.key(), max(record.timestamp()[1], 0) * 10**6
    device, path, event = device_of(key), f"/{topic}", ""
    if pairs := record.headers():
        headers = dict(pairs)
        if written := headers.get("content-type"):
            content_type = media_type(_text(written))
        if written := headers.get("ce_time"):
            time = _nanoseconds(written) or time
        if ours := (kind := _text(headers.get("ce_type"))).startswith(_OUR_TYPE):
            path, event = kind[len(_OUR_TYPE) :] or "/", _text(headers.get("ce_id"))
            project = _text(headers.get("ce_subject")) or project
            if (source := _text(headers.get("ce_source"))) not in ("", _NO_DEVICE):
                device = source
        rewritten = _OUR_HEADERS if ours else ("ce_time",)
        stated = "content-type", None if payload is None else content_type.encode()
        pairs = [it for it in pairs if it[0] not in rewritten and it != stated]
    if payload is None:
        payload, content_type = b"", TOMBSTONE
    partition, offset = record.partition(), record.offset()
    # The id includes the time, so that a recreated topic does not repeat the old one's ids.
    event = event or derived_id(topic, f"{partition} {offset} {time}")
    kafka = b""
    if pairs or key != (device and device.encode()):
        kafka = KafkaParts(key, pairs or [], event).packed()
    position = position_at(partition, offset)
    return Message(
        payload, content_type, device, path, time, event, project, position=position, kafka=kafka
    )


def _text(data: bytes | None) -> str:
    return data.decode(errors="backslashreplace") if data else ""


@lru_cache(maxsize=1)
def _nanoseconds(written: bytes) -> int | None:
    """Parse a time. None if the text is not a time, or if 64 bits cannot hold it."""
    if not (parts := _TIME.fullmatch(_text(written).upper())):
        return None
    try:
        seconds = int(datetime.fromisoformat(parts[1] + parts[3]).timestamp())
    except ValueError:
        return None
    time = seconds * 10**9 + int((parts[2] or "").ljust(9, "0"))
    return time if abs(time) < 2**63 else None
