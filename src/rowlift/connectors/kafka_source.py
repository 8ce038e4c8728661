"""Kafka as a source.

- One thread owns the consumer. It goes on polling, with its partitions paused, while the pipeline
  takes nothing, so a stall does not cost the membership of the group.
- An offset is stored only once its chunk and all earlier ones are acknowledged, and the client
  commits nothing else.
- A partition that is taken away is first given a moment for its acknowledgements. Those that come
  later are forgotten, and the next owner reads those records again.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from rowlift import secrets
from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import Default
from rowlift.catalog.values import Word
from rowlift.connectors.broker_access import required_first, warn
from rowlift.connectors.kafka_client import (
    Cluster,
    check_cluster,
    is_denial,
    message_of,
    open_client,
)
from rowlift.model.delivery import Site
from rowlift.model.errors import RunError
from rowlift.model.extras import needs_extra
from rowlift.model.flow import Chunk, Sample, Wanted
from rowlift.model.messages import JSON, Message, media_type

_CHUNK_RECORDS = 5000
_CHUNKS_AHEAD = 2
_POLL = 0.05
_STALL = 1.0
"""Pausing discards what was fetched, so a pipeline that is merely slow is waited for this long."""
_HANDOVER = 5.0
_ANSWER = 10.0
_SILENCE = 60.0
"""How long a read to the end may go without a record."""
_FIX = "check the brokers, the topic and the credentials"


class Config(Cluster, total=False):
    group: Annotated[Word, "The consumer group. Processes with the same one share the topic."]
    start: Annotated[
        Literal["earliest", "latest"], "Where a group with no offset begins.", Default("earliest")
    ]
    stop_at_end: Annotated[
        bool, "Whether to read only what the topic holds at the start.", Default(False)
    ]
    content_type: Annotated[Word, "Of records that have no such header.", Default(JSON)]


class KafkaSource:
    """Read a Kafka topic as messages. Offsets are committed only after the write.

    The key is the device and the topic is the path, unless `ce_*` headers say otherwise.
    """

    def __init__(self, config: Config, site: Site) -> None:
        with needs_extra("kafka"):
            import confluent_kafka

        self._kafka, self._config, self._site = confluent_kafka, config, site
        self._topic = config["topic"]
        self._changed = threading.Condition()
        self._ready: deque[list[Message]] = deque()
        self._acked = 0
        self._closed = self._ended = False
        self._failure: Exception | None = None
        self.lost: str | None = None
        self._thread = threading.Thread(target=self._run, name="kafka", daemon=True)

        # These belong to the thread.
        self._offsets: deque[dict[int, int]] = deque()
        """For each chunk that is not yet stored, the next offset by partition."""
        self._stored = 0
        self._ends: dict[int, int] = {}
        """With `stop_at_end`, where each unfinished partition ends."""
        self._paused = self._started = False
        self._trouble: list[Any] = []

    def probe(self, wanted: Wanted) -> Sample:
        name = secrets.redact(f"kafka:{self._topic}")
        return Sample(name, stream=True, messages=True, endless=not self._config["stop_at_end"])

    def chunks(self) -> Iterator[Chunk | Sample]:
        from rowlift.formats.messages import MessageChunk

        self._thread.start()
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._ready or self._closed or self._ended or self._failure
                )
                if self._failure and not self._closed:
                    raise self._failure
                if self._closed or not self._ready:
                    return
                messages = self._ready.popleft()
                self._changed.notify_all()
            yield MessageChunk(messages)

    def ack(self, count: int) -> None:
        with self._changed:
            self._acked = count
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        if self._thread.is_alive():
            self._thread.join(_ANSWER)
            if self._thread.is_alive() and self._acked:
                warn("Kafka has not confirmed the last offsets, so records may be read again")

    def _run(self) -> None:
        try:
            consumer = open_client(self._kafka.Consumer, self._config, self._settings())
            try:
                self._join(consumer)
                self._consume(consumer)
            finally:
                self._leave(consumer)
        except self._kafka.KafkaException as error:
            self._fail(self._error(error.args[0].str()))
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        with self._changed:
            self._failure = error
            self._changed.notify_all()

    def _error(self, cause: str) -> RunError:
        detail = f" ({self._trouble[0].str()})" if self._trouble else ""
        return RunError(secrets.redact(f"cannot read Kafka's {self._topic}: {cause}{detail}"), _FIX)

    def _settings(self) -> dict[str, Any]:
        return {
            "group.id": self._config["group"],
            "auto.offset.reset": "earliest",
            "enable.auto.offset.store": False,
            "auto.commit.interval.ms": 500,
            "enable.partition.eof": self._config["stop_at_end"],
            "partition.assignment.strategy": "cooperative-sticky",
            # How long a killed process keeps its partitions from the others.
            "session.timeout.ms": 10_000,
            "heartbeat.interval.ms": 1000,
            # The default leaves the fetcher idle for a second whenever it has run ahead.
            "fetch.queue.backoff.ms": 20,
            "error_cb": self._note,
        }

    def _note(self, error: Any) -> None:
        if not self._trouble:
            self._trouble.append(error)
        if self._started and not self.lost and error.name() == "_ALL_BROKERS_DOWN":
            self.lost = f"{self._error('no broker answers').cause}; trying again"
            warn(self.lost)
        if is_denial(error) or error.fatal():
            self._fail(self._error(error.str()))

    def _join(self, consumer: Any) -> None:
        try:
            topic = consumer.list_topics(self._topic, _ANSWER).topics[self._topic]
        finally:
            # Which hands `_note` the reason for a failure.
            consumer.poll(0)
        if topic.error:
            raise self._error(topic.error.str())
        self._started = True
        if not self._config["stop_at_end"]:
            consumer.subscribe(
                [self._topic],
                on_assign=self._assigned,
                on_revoke=self._revoked,
                on_lost=self._forget,
            )
            return
        # Outside the group's rebalances, or jobs could each end and leave a partition to another.
        partitions = [self._kafka.TopicPartition(self._topic, it) for it in topic.partitions]
        self._anchor(consumer, partitions)
        self._ends = {it.partition: it.offset for it in self._ends_of(consumer, partitions)}
        consumer.assign(partitions)

    def _ends_of(self, consumer: Any, partitions: list[Any]) -> list[Any]:
        lasts = [self._partition(it.partition, self._kafka.OFFSET_END) for it in partitions]
        return self._sound(consumer.offsets_for_times(lasts, _ANSWER))

    def _sound(self, partitions: list[Any]) -> list[Any]:
        for it in partitions:
            if it.error:
                raise self._error(it.error.str())
        return partitions

    def _anchor(self, consumer: Any, partitions: list[Any]) -> None:
        """Commit what `latest` means now. Or after a restart it would mean later, and skip some."""
        if self._config["start"] == "latest" and partitions:
            committed = self._sound(consumer.committed(partitions, _ANSWER))
            if new := [it for it in committed if it.offset < 0]:
                ends = self._ends_of(consumer, new)
                self._sound(consumer.commit(offsets=ends, asynchronous=False))

    def _partition(self, number: int, offset: int) -> Any:
        return self._kafka.TopicPartition(self._topic, number, offset)

    def _consume(self, consumer: Any) -> None:
        heard = time.monotonic()
        while not (self._closed or self._failure):
            self._store(consumer)
            with self._changed:
                room = self._changed.wait_for(self._has_room, 0 if self._paused else _STALL)
            if room == self._paused:
                self._paused = not room
                (consumer.resume if room else consumer.pause)(consumer.assignment())
            self._give(consumer, records := consumer.consume(_CHUNK_RECORDS, _POLL))
            if self.lost and self._answers(consumer):
                self.lost = None
                self._trouble.clear()
            if records or self._paused:
                heard = time.monotonic()
            if self._config["stop_at_end"] and not self._ends:
                return self._await_close(consumer)
            if self._ends and time.monotonic() > heard + _SILENCE:
                raise self._error(f"nothing came for {_SILENCE:g} s")

    def _answers(self, consumer: Any) -> bool:
        """The client tells of a loss, but a quiet topic gives no sign of its end."""
        try:
            consumer.list_topics(self._topic, _STALL)
        except self._kafka.KafkaException:
            return False
        return True

    def _has_room(self) -> bool:
        return self._closed or len(self._ready) < _CHUNKS_AHEAD

    def _await_close(self, consumer: Any) -> None:
        consumer.pause(consumer.assignment())
        with self._changed:
            self._ended = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._closed)

    def _give(self, consumer: Any, records: list[Any]) -> None:
        topic, project = self._topic, self._site.project.id
        content_type = media_type(self._config["content_type"])
        ends = self._ends if self._config["stop_at_end"] else None
        room = most = self._site.limits.chunk_bytes
        chunks: list[tuple[list[Message], dict[int, int]]] = []
        for record in records:
            partition, offset = record.partition(), record.offset()
            if (error := record.error()) is not None:
                if error.name() == "_PARTITION_EOF":
                    self._ends.pop(partition, None)
                elif error.name() != "_MAX_POLL_EXCEEDED":
                    raise self._error(error.str())
                continue
            if ends is not None and offset + 1 >= (end := ends.get(partition, 0)):
                ends.pop(partition, None)
                if offset >= end:
                    continue
            message = message_of(record, topic, content_type, project)
            if not chunks or room < 0:
                chunks.append(([], {}))
                (messages, offsets), room = chunks[-1], most
            messages.append(message)
            offsets[partition] = offset + 1
            room -= len(message.payload)
        if chunks:
            self._trouble.clear()
            self._offsets.extend(offsets for _, offsets in chunks)
            with self._changed:
                self._ready.extend(messages for messages, _ in chunks)
                self._changed.notify_all()

    def _store(self, consumer: Any) -> None:
        offsets: dict[int, int] = {}
        while self._stored < self._acked:
            offsets |= self._offsets.popleft()
            self._stored += 1
        if offsets:
            try:
                consumer.store_offsets(offsets=[self._partition(*it) for it in offsets.items()])
            except self._kafka.KafkaException as error:
                # A record can come in the very poll that takes its partition away.
                if error.args[0].name() not in ("_STATE", "_UNKNOWN_PARTITION"):
                    raise

    def _assigned(self, consumer: Any, partitions: list[Any]) -> None:
        self._anchor(consumer, partitions)
        consumer.incremental_assign(partitions)
        # A partition remembers having been paused, even while another member had it.
        (consumer.pause if self._paused else consumer.resume)(partitions)

    def _revoked(self, consumer: Any, partitions: list[Any]) -> None:
        given = self._stored + len(self._offsets)
        with self._changed:
            self._changed.wait_for(lambda: self._acked == given or self._closed, _HANDOVER)
        self._store(consumer)
        self._forget(consumer, partitions)

    def _forget(self, consumer: Any, partitions: list[Any]) -> None:
        for offsets in self._offsets:
            for it in partitions:
                offsets.pop(it.partition, None)

    def _leave(self, consumer: Any) -> None:
        try:
            self._store(consumer)
            if self._acked:
                consumer.commit(asynchronous=False)
        except self._kafka.KafkaException as error:
            if error.args[0].name() != "_NO_OFFSET":
                cause = error.args[0].str()
                warn(f"Kafka refused the last offsets, so records may be read again: {cause}")
        finally:
            consumer.close()


ENTRIES = [
    declare(
        "kafka",
        "source",
        KafkaSource,
        parameters=required_first(Config),
        check=check_cluster,
        messages=True,
    )
]
