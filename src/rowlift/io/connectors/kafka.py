"""Kafka as a destination.

A broker takes or refuses a batch as a whole, and the client goes on to the next either way. So the
client is given only what fits one batch, and a refused one is settled before any record behind it
is sent. The client's `enable.gapless.guarantee` would cost a new connection for each refusal.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from msgspec.structs import replace

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import ABSENT, BadParameter
from rowlift.catalog.values import Path, Word
from rowlift.io.connectors.broker_access import required_first
from rowlift.io.connectors.kafka_client import (
    Cluster,
    check_cluster,
    is_denial,
    open_client,
    open_registry,
    record_of,
)
from rowlift.model.delivery import Batching, Outage, Refusal, Site
from rowlift.model.errors import Invalid, Problem
from rowlift.model.extras import needs_extra
from rowlift.model.flow import MessageSink
from rowlift.model.messages import Message
from rowlift.model.specs import MIB

_SECONDS = 20
_BATCH_BYTES, _BATCH_RECORDS, _BATCH_FRAMING = 1_000_000, 10_000, 1000
_CODES = {
    "MSG_SIZE_TOO_LARGE": "too_large",
    "RECORD_LIST_TOO_LARGE": "too_large",
    "INVALID_RECORD": "refused",
    "_INVALID_DIFFERENT_RECORD": "refused",
    "INVALID_MSG": "refused",
}
"""The errors that are about records. Every other one is about the cluster or the topic."""


class Config(Cluster, total=False):
    subject: Annotated[Word, "The registry's subject, `TOPIC-value` by default.", ABSENT]
    schema_file: Annotated[
        Path,
        "An `.avsc`, `.proto` or `.json` schema to register. By default, the subject's latest.",
        ABSENT,
    ]
    message_type: Annotated[Word, "The Protobuf message. By default, the schema's first.", ABSENT]


def _check(config: Mapping[str, Any]) -> None:
    check_cluster(config)
    if not config.get("schema_file", ".avsc").endswith((".avsc", ".proto", ".json")):
        fix = "end its name in .avsc, .proto or .json"
        raise BadParameter("schema_file", "cannot tell what kind of schema this is", fix)


class KafkaWriter(MessageSink):
    """Write each message as a Kafka record.

    The value is the payload and the key is the device, placed by murmur2 as Java's client does.
    The `ce_*` headers hold the CloudEvent's attributes. A record that came from Kafka keeps its key
    and its other headers.
    """

    batching = Batching(count=10_000, bytes=4 * MIB)

    def __init__(self, config: Config, site: Site) -> None:
        with needs_extra("kafka"):
            from confluent_kafka import Producer

        self._topic, self._registry = config["topic"], open_registry(config, site.limits)
        self._trouble: list[Any] = []
        """The client's errors during this call, other than those about records."""
        self._proven = False
        options = config.get("options", {})
        self._most_records = int(options.get("batch.num.messages", _BATCH_RECORDS))
        sizes = (int(options.get(it, _BATCH_BYTES)) for it in ("batch.size", "message.max.bytes"))
        self._most_bytes = min(sizes) - _BATCH_FRAMING
        settings = {
            "linger.ms": _SECONDS * 500,
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "message.timeout.ms": _SECONDS * 1000,
            "delivery.report.only.error": True,
            "error_cb": self._trouble.append,
        }
        self._open = partial(open_client, Producer, config, settings)
        self._producer: Producer | None = None

    def record_of(self, message: Message) -> tuple[Any, ...]:
        """Raises Invalid for a message that cannot be made a record."""
        return record_of(self._registry.encoded(message) if self._registry else message)

    def send(self, messages: Sequence[Message]) -> Sequence[Refusal]:
        records, unfit = dict[int, Any](), []
        for at, message in enumerate(messages):
            try:
                records[at] = self.record_of(message)
            except Invalid as invalid:
                unfit.append(Refusal(at, invalid.problems[0]))
        places, refused = list(records), self._send_all(list(records.values()))
        return unfit + [replace(it, position=places[it.position]) for it in refused]

    def _send_all(self, records: list[Any]) -> list[Refusal]:
        self._trouble.clear()
        try:
            return [it for batch in self._batches(records) for it in self._send(records, batch)]
        except BaseException:
            # Close the producer, or records that it still holds could arrive after the next
            # attempt.
            self.close()
            raise

    def _batches(self, records: list[Any]) -> Iterator[range]:
        start = 0
        while start < len(records):
            # Start with one record: until the client knows the partitions, it may split a batch.
            last = min(start + (self._most_records if self._proven else 1), len(records))
            end, room = start + 1, self._most_bytes - records[start][3]
            while end < last and (room := room - records[end][3]) >= 0:
                end += 1
            yield range(start, end)
            start = end

    def _send(self, records: list[Any], positions: Sequence[int]) -> list[Refusal]:
        from confluent_kafka import KafkaException

        if self._producer is None:
            self._producer = self._open()
        failed: dict[int, Any] = {}

        def fail(position: int, error: Any, _: object) -> None:
            failed[position] = error

        refusals = []
        produce, topic = self._producer.produce, self._topic
        for at in positions:
            key, value, headers, _, partition = records[at]
            try:
                # The arguments are positional, since the client is slow to read keywords.
                produce(topic, value, key, partition, partial(fail, at), None, 0, headers)
            except KafkaException as error:
                refusals.append(self._refusal(at, error.args[0]))
            except BufferError:
                fix = "raise queue.buffering.max.messages or .kbytes"
                raise Outage(f"a batch does not fit the queue of Kafka's client; {fix}") from None
        self._flush(self._producer)
        refused = [self._refusal(at, error) for at, error in sorted(failed.items())]
        self._proven = self._proven or len(refusals) < len(positions)
        if len(positions) == 1 or not refused:
            return refusals + refused
        # A broker refuses a whole batch for one bad record, so halve the batch to find it.
        again, half = sorted(failed), len(failed) // 2
        parts = filter(None, (again[:half], again[half:]))
        return refusals + [it for part in parts for it in self._send(records, part)]

    def _flush(self, producer: Any) -> None:
        from confluent_kafka import KafkaException

        deadline = time.monotonic() + _SECONDS + 5
        try:
            while producer.flush(0.1):
                # Once a send has succeeded, let the client reconnect by itself, which duplicates
                # nothing.
                unreachable = any(it.name() == "_ALL_BROKERS_DOWN" for it in self._trouble)
                if (unreachable and not self._proven) or time.monotonic() > deadline:
                    raise self._outage("no broker answers")
        except KafkaException as error:
            raise self._outage(error.args[0].str()) from None

    def _refusal(self, position: int, error: Any) -> Refusal:
        if not (code := _CODES.get(error.name())):
            self._trouble.append(error)
            raise self._outage(error.str())
        return Refusal(position, Problem(None, code, f"Kafka refuses it: {error.str()}"))

    def _outage(self, cause: str) -> Outage:
        first = self._trouble[0].str() if self._trouble else cause
        detail = "" if first == cause else f" ({first})"
        denied = any(map(is_denial, self._trouble))
        return Outage(f"cannot write to Kafka's {self._topic}: {cause}{detail}", denied=denied)

    def close(self) -> None:
        from confluent_kafka import KafkaException

        producer, self._producer, self._proven = self._producer, None, False
        if producer is not None:
            with suppress(KafkaException):
                producer.purge()
                producer.flush(0)


ENTRIES = [
    declare(
        "kafka",
        "destination",
        KafkaWriter,
        parameters=required_first(Config),
        check=_check,
        messages=True,
    )
]
