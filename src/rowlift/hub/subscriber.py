"""Feeds a pipeline's inbox from its broker, which is acknowledged only after the sync."""

from __future__ import annotations

import logging
import threading
import time
from contextlib import closing, suppress
from functools import partial

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.formats.messages import MessageChunk
from rowlift.hub.committer import Committer, Stopping, Transaction
from rowlift.hub.intake import new_id, storable
from rowlift.hub.pipeline import Pipeline
from rowlift.hub.reporting import Mask, log
from rowlift.hub.router import Router
from rowlift.model.flow import Sample, Source, Wanted
from rowlift.model.messages import Message
from rowlift.model.specs import PipelineSpec
from rowlift.runtime.retry import backoff

_ROOM_SECONDS = 0.1
_FAULT = "input"


class Subscriber:
    def __init__(
        self,
        pipeline: Pipeline,
        spec: PipelineSpec,
        catalog: Catalog,
        router: Router,
        committer: Committer,
    ) -> None:
        assert spec.input
        self._pipeline, self._endpoint, self._limits = pipeline, spec.input, spec.limits
        self._catalog, self._router, self._committer = catalog, router, committer
        self._mask = Mask([spec.input.parameters])
        self._failures = 0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="subscriber", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()

    def join(self, deadline: float) -> None:
        self._thread.join(max(deadline - time.monotonic(), 0))
        self._pipeline.faults.pop(_FAULT, None)

    def _serve(self) -> None:
        with suppress(Stopping):
            while not self._stop.is_set():
                try:
                    with closing(self._catalog.open_source(self._endpoint, self._limits)) as source:
                        self._follow(source)
                except Exception as error:
                    self._note(self._mask.error(error))
                self._failures += 1
                self._stop.wait(backoff(self._failures))

    def _follow(self, source: Source) -> None:
        source.probe(Wanted())
        chunks = (it for it in source.chunks() if not isinstance(it, Sample))
        for count, chunk in enumerate(chunks, 1):
            assert isinstance(chunk, MessageChunk)
            if self._stop.is_set():
                return
            if chunk.messages:
                self._wait_for_room()
                messages = list(map(self._stamped, chunk.messages))
                self._committer.insist(partial(self._store, messages), self._stop)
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

    def _store(self, messages: list[Message], transaction: Transaction) -> None:
        self._pipeline.inboxes[False].add(transaction, messages)

    def _note(self, fault: str | None) -> None:
        faults, name = self._pipeline.faults, self._pipeline.name
        if self._stop.is_set() or fault == faults.get(_FAULT):
            return
        if fault is None:
            faults.pop(_FAULT, None)
            log(logging.INFO, "input recovered", pipeline=name)
        else:
            faults[_FAULT] = fault
            log(logging.WARNING, "input failed", pipeline=name, error=fault)
