"""Feeds a pipeline's inbox from its broker, which is acknowledged only after the sync."""

from __future__ import annotations

import logging
import math
import threading
import time
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.io.formats.messages import MessageChunk
from rowlift.io.store import positions
from rowlift.io.store.positions import Positioned
from rowlift.model.backoff import backoff
from rowlift.model.flow import Reconnecting, Sample, Source, Wanted
from rowlift.model.messages import Message
from rowlift.model.progress import Timed
from rowlift.model.specs import PipelineSpec
from rowlift.server.hub.committer import Committer, Stopping, Transaction
from rowlift.server.hub.intake import new_id, storable
from rowlift.server.hub.pipeline import ServedPipeline
from rowlift.server.hub.reporting import Redactor, log
from rowlift.server.hub.router import Router

_ROOM_SECONDS = 0.1
_SECONDS_TO_TRUST = 20.0


class Subscriber:
    def __init__(
        self,
        pipeline: ServedPipeline,
        spec: PipelineSpec,
        catalog: Catalog,
        router: Router,
        committer: Committer,
        alone: bool,
        timed: bool,
    ) -> None:
        """`alone` says that the pipeline has state, and so must read every partition."""
        self._alone, self._timed = alone, timed
        assert spec.input
        self._pipeline, self._endpoint, self._limits = pipeline, spec.input, spec.limits
        self._catalog, self._router, self._committer = catalog, router, committer
        self._mask = Redactor([spec.input.parameters])
        self._failures = 0
        self._fault: str | None = None
        self._trusted_at = math.inf
        self._source: Source | None = None
        self._handling = threading.Lock()
        """Held from a chunk's arrival to its acknowledgement, so that a stop repeats nothing."""
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="subscriber", daemon=True)
        self._closer = threading.Thread(target=self._close, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Ask the subscriber to stop, without waiting for it."""
        self._stop.set()
        # Only closing a source ends the wait for its next chunk, and that may itself wait.
        self._closer.start()

    def join(self, deadline: float) -> None:
        for thread in self._closer, self._thread:
            thread.join(max(deadline - time.monotonic(), 0))

    def _serve(self) -> None:
        with suppress(Stopping):
            while not self._stop.is_set():
                try:
                    self._source = source = self._catalog.open_source(self._endpoint, self._limits)
                    if not self._stop.is_set():
                        self._follow(source)
                except Exception as error:
                    self._note(self._mask.error(error))
                finally:
                    self._close()
                self._failures += 1
                self._stop.wait(backoff(self._failures))

    def _close(self) -> None:
        with self._handling:
            source, self._source = self._source, None
        if source:
            with suppress(Exception):
                source.close()
                if isinstance(source, Positioned):
                    # Forget committed positions, or a group rewound on purpose would skip its last
                    # records.
                    forget = partial(
                        positions.forget,
                        subscription=source.subscription,
                        committed=source.committed,
                    )
                    self._committer.submit(lambda it: forget(it.connection)).result()

    def _follow(self, source: Source) -> None:
        self._trusted_at = time.monotonic() + _SECONDS_TO_TRUST
        if isinstance(source, Positioned):
            source.alone = self._alone
        if isinstance(source, Timed):
            source.timed = self._timed
        source.probe(Wanted())
        store = partial(self._store, source if isinstance(source, Positioned) else None)
        chunks = (it for it in source.chunks() if not isinstance(it, Sample))
        for count, chunk in enumerate(chunks, 1):
            assert isinstance(chunk, MessageChunk)
            with self._handling:
                if self._stop.is_set():
                    return
                if progress := chunk.progress:
                    self._pipeline.idle_clock.ends = progress.ends
                if chunk.messages:
                    self._wait_for_room()
                    messages = list(map(self._stamped, chunk.messages))
                    self._committer.insist(partial(store, messages), self._stop)
                if progress:
                    self._pipeline.idle_clock.stored(progress)
                source.ack(count)
            self._failures = 0
            self._note(None)

    def _wait_for_room(self) -> None:
        while (room := self._router.room(self._pipeline)).count <= 0 or room.bytes <= 0:
            if self._stop.wait(_ROOM_SECONDS):
                raise Stopping

    def _stamped(self, message: Message) -> Message:
        return replace(
            message,
            content_type=storable(message.content_type),
            device=message.device and storable(message.device),
            path=storable(message.path),
            time=message.time or time.time_ns(),
            id=storable(message.id) or new_id(),
            project=message.project or self._catalog.project.id,
        )

    def _store(
        self, source: Positioned | None, messages: list[Message], transaction: Transaction
    ) -> None:
        if source:
            messages = positions.accept(transaction.connection, source.subscription, messages)
            positions.forget(transaction.connection, source.subscription, source.committed)
        if not messages:
            return
        self._pipeline.inboxes[False].add(transaction, messages)
        transaction.after(partial(self._router.count_from_brokers, len(messages)))

    @property
    def fault(self) -> str | None:
        """The connection's fault. On a quiet topic it is taken as over once it has not recurred."""
        if isinstance(source := self._source, Reconnecting) and (lost := source.lost):
            return self._mask.text(lost)
        return self._fault if time.monotonic() < self._trusted_at else None

    def _note(self, fault: str | None) -> None:
        name, self._trusted_at = self._pipeline.name, math.inf
        if self._stop.is_set() or fault == self._fault:
            return
        self._fault = fault
        if fault is None:
            log(logging.INFO, "input recovered", pipeline=name)
        else:
            log(logging.WARNING, "input failed", pipeline=name, error=fault)
