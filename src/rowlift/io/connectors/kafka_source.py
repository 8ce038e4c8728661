"""Kafka as a source.

- One thread owns the consumer. It goes on polling, with its partitions paused, while the pipeline
  takes nothing, so a stall does not cost the membership of the group.
- An offset is stored only once its chunk and all earlier ones are acknowledged, and the client
  commits nothing else.
- A partition that is taken away is first given a moment for its acknowledgements. Those that come
  later are forgotten, and the next owner reads those records again.
- A pipeline with state joins a group only as its one member. One that joins later takes partitions
  from it for a moment, and leaves before it has read them.
- The client never moves an offset by itself. If the next record is gone, the run stops.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import Default
from rowlift.catalog.values import Word
from rowlift.io.connectors.broker_access import required_first, warn
from rowlift.io.connectors.kafka_client import (
    Cluster,
    check_cluster,
    is_denial,
    message_of,
    open_client,
    open_registry,
)
from rowlift.io.connectors.kafka_progress import KafkaProgress
from rowlift.model import secrets
from rowlift.model.delivery import Outage, Site
from rowlift.model.errors import RunError
from rowlift.model.extras import needs_extra
from rowlift.model.flow import Chunk, Sample, Wanted
from rowlift.model.messages import JSON, Message, derived_id, media_type
from rowlift.model.progress import Progress

_CHUNK_RECORDS = 5000
_CHUNKS_AHEAD = 2
_POLL = 0.05
_STALL = 1.0
"""Seconds to wait for a slow pipeline before pausing, which discards what was fetched."""
_HANDOVER = 5.0
_ANSWER = 10.0
_SILENCE = 60.0
"""How long a `stop_at_end` read may go without a record."""
_FIX = "check the brokers, the topic and the credentials"
_RETRY = 0.2
_RETRIABLE = frozenset({
    "_ALL_BROKERS_DOWN", "_RESOLVE", "_TIMED_OUT", "_TIMED_OUT_QUEUE", "_TRANSPORT", "_WAIT_COORD",
    "BROKER_NOT_AVAILABLE", "COORDINATOR_LOAD_IN_PROGRESS", "COORDINATOR_NOT_AVAILABLE",
    "FENCED_LEADER_EPOCH", "FETCH_SESSION_ID_NOT_FOUND", "INCONSISTENT_TOPIC_ID",
    "INVALID_FETCH_SESSION_EPOCH", "KAFKA_STORAGE_ERROR", "LEADER_NOT_AVAILABLE",
    "LISTENER_NOT_FOUND", "NETWORK_EXCEPTION", "NOT_COORDINATOR", "NOT_LEADER_FOR_PARTITION",
    "OFFSET_NOT_AVAILABLE", "REPLICA_NOT_AVAILABLE", "REQUEST_TIMED_OUT",
    "THROTTLING_QUOTA_EXCEEDED", "UNKNOWN_LEADER_EPOCH", "UNKNOWN_TOPIC_ID",
    "UNSTABLE_OFFSET_COMMIT",
})  # fmt: skip
"""Errors that are safe to retry.

The client marks only transaction errors as retriable, and skips records after some others.
"""
_CLASSIC_GROUP = {
    "partition.assignment.strategy": "cooperative-sticky",
    # How long a killed process keeps its partitions from the others.
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 1000,
}
"""Settings for classic groups only. With `group.protocol: consumer`, the client refuses them."""


class Config(Cluster, total=False):
    group: Annotated[Word, "The consumer group. Processes with the same one share the topic."]
    start: Annotated[
        Literal["earliest", "latest"], "Where a group with no offset begins.", Default("earliest")
    ]
    stop_at_end: Annotated[
        bool, "Whether to read only what the topic holds at the start.", Default(False)
    ]
    content_type: Annotated[Word, "Of records that have no such header.", Default(JSON)]
    concealed_key: Annotated[
        Literal["reject", "replace", "drop", "keep"],
        "For a key or a header that holds a value which a step conceals.",
        Default("reject"),
    ]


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
        self._ready: deque[tuple[list[Message], Progress | None]] = deque()
        self._acked = 0
        self._closed = self._ended = False
        self._failure: Exception | None = None
        self._registry = open_registry(config, site.limits)
        self._broker_lost: str | None = None
        self._registry_lost: str | None = None
        self.subscription = derived_id(config["group"], self._topic)
        self.committed: dict[int, int] = {}
        self.alone = self.timed = False
        self._thread = threading.Thread(target=self._run, name="kafka", daemon=True)

        # Only the polling thread uses the following attributes.
        self._offsets: deque[dict[int, int]] = deque()
        """For each chunk that is not yet stored, the next offset by partition."""
        self._stored = 0
        self._progress = KafkaProgress()
        self._partitions: list[int] = []
        self._expected: set[int] = set()
        """With `alone`, the partitions that the first assignment must have."""
        self._ends: dict[int, int] = {}
        """With `stop_at_end`, where each unfinished partition ends."""
        self._paused = self._started = False
        self._trouble: list[Any] = []
        self._failed_at = 0.0

    @property
    def lost(self) -> str | None:
        return self._broker_lost or self._registry_lost

    def probe(self, wanted: Wanted) -> Sample:
        name = secrets.redact(f"kafka:{self._topic}")
        return Sample(name, stream=True, messages=True, endless=not self._config["stop_at_end"])

    def chunks(self) -> Iterator[Chunk | Sample]:
        from rowlift.io.formats.messages import MessageChunk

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
                messages, progress = self._ready.popleft()
                self._changed.notify_all()
            if (decoded := self._decoded(messages)) is None:
                return
            yield MessageChunk(decoded, progress=progress)

    def _decoded(self, messages: list[Message]) -> list[Message] | None:
        """Waits out an outage of the registry. None if the source is closed meanwhile."""
        deadline = time.monotonic() + _SILENCE
        while self._registry:
            try:
                decoded, self._registry_lost = self._registry.decoded(messages), None
                return decoded
            except Outage as outage:
                if outage.denied or (self._config["stop_at_end"] and time.monotonic() > deadline):
                    fix = "check schema_registry and its credentials"
                    raise self._error(outage.cause, fix) from None
                if not self._registry_lost:
                    self._registry_lost = f"{outage.cause}; trying again"
                    warn(self._registry_lost)
            with self._changed:
                if self._changed.wait_for(lambda: self._closed, _STALL):
                    return None
        return messages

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

    def _error(self, cause: str, fix: str = _FIX) -> RunError:
        detail = f" ({self._trouble[0].str()})" if self._trouble else ""
        return RunError(secrets.redact(f"cannot read Kafka's {self._topic}: {cause}{detail}"), fix)

    def _settings(self) -> dict[str, Any]:
        classic = self._config.get("options", {}).get("group.protocol") != "consumer"
        return {
            "group.id": self._config["group"],
            "auto.offset.reset": "error",
            "enable.auto.offset.store": False,
            "auto.commit.interval.ms": 500,
            "enable.partition.eof": self._config["stop_at_end"] or self.timed,
            # The default leaves the fetcher idle for a second whenever it has run ahead.
            "fetch.queue.backoff.ms": 20,
            "error_cb": self._note,
            "on_commit": self._note_committed,
            **(_CLASSIC_GROUP if classic else {}),
        }

    def _note(self, error: Any) -> None:
        if not self._trouble:
            self._trouble.append(error)
        if self._started and error.name() == "_ALL_BROKERS_DOWN":
            self._report_outage("no broker answers")
        if is_denial(error) or error.fatal():
            self._fail(self._error(error.str()))

    def _note_committed(self, error: Any, partitions: list[Any]) -> None:
        if not error:
            # Build a new dict, since another thread may be reading the old one.
            self.committed = self.committed | {
                it.partition: it.offset for it in partitions if not it.error
            }

    def _report_outage(self, cause: str) -> None:
        if not self._broker_lost:
            self._broker_lost = f"{self._error(cause).cause}; trying again"
            warn(self._broker_lost)

    def _retrying(self, request: Callable[[], list[Any]], seconds: float) -> list[Any]:
        """The topics or partitions of the first answer in which none has an error."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                answer = request()
                for it in answer:
                    if it.error:
                        raise self._kafka.KafkaException(it.error)
                return answer
            except self._kafka.KafkaException as error:
                if error.args[0].name() not in _RETRIABLE or time.monotonic() > deadline:
                    raise
            time.sleep(_RETRY)

    def _join(self, consumer: Any) -> None:
        def describe() -> list[Any]:
            return [consumer.list_topics(self._topic, _ANSWER).topics[self._topic]]

        try:
            (topic,) = self._retrying(describe, _ANSWER)
        finally:
            # Polling runs the error callback, which gives `_note` the reason for a failure.
            consumer.poll(0)
        self._started, self._partitions = True, list(topic.partitions)
        if not self._config["stop_at_end"]:
            self._expected = set(topic.partitions) if self.alone else set()
            consumer.subscribe(
                [self._topic],
                on_assign=self._assigned,
                on_revoke=self._revoked,
                on_lost=self._forget,
            )
            return
        # Assign all partitions directly. With rebalancing, each job could end and leave one to
        # another.
        partitions = [self._kafka.TopicPartition(self._topic, it) for it in topic.partitions]
        self._assigned(consumer, partitions)
        self._ends = {it.partition: it.offset for it in self._ends_of(consumer, partitions)}

    def _ends_of(self, consumer: Any, partitions: list[Any]) -> list[Any]:
        lasts = [self._partition(it.partition, self._kafka.OFFSET_END) for it in partitions]
        return self._retrying(lambda: consumer.offsets_for_times(lasts, _ANSWER), _SILENCE)

    def _commit(self, consumer: Any) -> None:
        partitions = self._retrying(lambda: consumer.commit(asynchronous=False), _ANSWER / 2)
        self._note_committed(None, partitions)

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
            if (
                self._broker_lost
                and time.monotonic() > self._failed_at + _STALL
                and self._answers(consumer)
            ):
                self._broker_lost = None
                self._trouble.clear()
            if records or self._paused:
                heard = time.monotonic()
            if self._config["stop_at_end"] and not self._ends:
                return self._await_close(consumer)
            if self._ends and time.monotonic() > heard + _SILENCE:
                raise self._error(f"nothing came for {_SILENCE:g} s")

    def _answers(self, consumer: Any) -> bool:
        """Whether the broker answers.

        The client reports an outage, but not a quiet topic's recovery.
        """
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
                self._handle_error(consumer, error, partition, offset)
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
        progress = self._report(consumer, [it for _, it in chunks]) if self.timed else None
        if progress and not chunks and self._has_room():
            chunks.append(([], {}))
        if chunks:
            self._offsets.extend(offsets for _, offsets in chunks)
            # The silence is certain only after the last of these chunks.
            earlier = progress and Progress(0, progress.ends)
            with self._changed:
                self._ready.extend((messages, earlier) for messages, _ in chunks[:-1])
                self._ready.append((chunks[-1][0], progress))
                self._changed.notify_all()

    def _report(self, consumer: Any, chunks: list[dict[int, int]]) -> Progress | None:
        def ends() -> dict[int, int]:
            lasts = [self._partition(it, self._kafka.OFFSET_END) for it in self._partitions]
            with suppress(self._kafka.KafkaException):
                if not self.lost and len(consumer.assignment()) >= len(lasts):
                    found = consumer.offsets_for_times(lasts, _STALL * 2)
                    if not any(it.error for it in found):
                        return {it.partition: it.offset for it in found}
            return {}

        return self._progress.report(chunks, ends)

    def _handle_error(self, consumer: Any, error: Any, partition: int, offset: int) -> None:
        if error.name() == "_PARTITION_EOF":
            self._ends.pop(partition, None)
            self._progress.at_end(partition, offset)
        elif error.name() in _RETRIABLE:
            self._failed_at = time.monotonic()
            self._report_outage(error.str())
        elif error.name() == "_AUTO_OFFSET_RESET":
            raise self._out_of_range(consumer, partition, offset)
        elif error.name() != "_MAX_POLL_EXCEEDED":
            raise self._error(error.str())

    def _out_of_range(self, consumer: Any, partition: int, offset: int) -> RunError:
        first, end = consumer.get_watermark_offsets(self._partition(partition, offset), _ANSWER)
        group = f"the group {self._config['group']}"
        if offset < first:
            gone = f"offsets {offset} to {first - 1} of partition {partition}"
            cause = f"{gone} were deleted before {group} read them"
        else:
            cause = f"partition {partition} ends at offset {end}, and {group} is at {offset}"
        fix = (
            "to go on from its oldest record, run once with options: {auto.offset.reset: earliest}"
        )
        return self._error(cause, fix)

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
        if self._expected - {it.partition for it in partitions}:
            cause = f"the group {self._config['group']} has another member"
            fix = "stop that one, or use another group. Use --workers to read faster"
            raise self._error(f"{cause}, and two would each keep a part of the state", fix)
        committed, new, self._expected = [], [], set()
        self._progress.restart()
        self._partitions = sorted({*self._partitions, *(it.partition for it in partitions)})
        if partitions:
            committed = self._retrying(lambda: consumer.committed(partitions, _ANSWER), _SILENCE)
            self._note_committed(None, committed)
            new = [it for it in committed if it.offset < 0]
        if latest := bool(new) and self._config["start"] == "latest":
            starts = self._ends_of(consumer, new)
        else:
            starts = [self._partition(it.partition, self._kafka.OFFSET_BEGINNING) for it in new]
        consumer.incremental_assign([it for it in committed if it.offset >= 0] + starts)
        if latest:
            # Commit what `latest` means now, since after a restart it would mean later. If the
            # broker refuses, as it does during a rebalance, the next timed commit sends them.
            consumer.store_offsets(offsets=starts)
            with suppress(self._kafka.KafkaException):
                self._commit(consumer)
        # A partition remembers having been paused, even while another member had it.
        (consumer.pause if self._paused else consumer.resume)(partitions)

    def _revoked(self, consumer: Any, partitions: list[Any]) -> None:
        given = self._stored + len(self._offsets)
        with self._changed:
            self._changed.wait_for(lambda: self._acked == given or self._closed, _HANDOVER)
        self._store(consumer)
        self._forget(consumer, partitions)

    def _forget(self, consumer: Any, partitions: list[Any]) -> None:
        self._progress.restart()
        for offsets in self._offsets:
            for it in partitions:
                offsets.pop(it.partition, None)

    def _leave(self, consumer: Any) -> None:
        try:
            self._store(consumer)
            if self._acked:
                self._commit(consumer)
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
