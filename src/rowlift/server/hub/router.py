"""Which pipelines take a message, and whether they have room for it."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial

from msgspec import Struct

from rowlift.model.messages import JSON, Message, Route
from rowlift.server.hub.outbox_senders import OutboxSenders
from rowlift.server.hub.pipeline import ServedPipeline
from rowlift.server.hub.reporting import log
from rowlift.server.hub.settings import Settings

_PATHS_REMEMBERED = 4096
_SECONDS_BETWEEN_WARNINGS = 60.0


class Room(Struct, gc=False):
    """What a pipeline can still take. It is full once `count` or `bytes` is used up."""

    count: int
    bytes: int
    what: str


class Router:
    def __init__(self, settings: Settings, senders: OutboxSenders) -> None:
        self._settings, self._senders = settings, senders
        self.takers: Callable[[str, str], tuple[ServedPipeline, ...]]
        """Gives the pipelines that take a path and a content type."""
        self.unmatched = self.from_brokers = 0
        self._warned = float("-inf")
        self.replace([])

    def replace(self, routes: Iterable[tuple[Route, ServedPipeline]]) -> None:
        self.takers = lru_cache(_PATHS_REMEMBERED)(partial(_matching, tuple(routes)))

    def count_unmatched(self, messages: Sequence[Message]) -> None:
        self.unmatched += len(messages)
        if messages and (now := time.monotonic()) - self._warned >= _SECONDS_BETWEEN_WARNINGS:
            self._warned, first = now, messages[0]
            log(
                logging.WARNING,
                "no pipeline takes a message",
                device=first.device,
                path=first.path,
                content_type=first.content_type,
                unmatched=self.unmatched,
                fix="add a pipeline or change a filter, then replay the rejects",
            )

    def count_from_brokers(self, count: int) -> None:
        self.from_brokers += count

    def joined(self, takers: tuple[ServedPipeline, ...], path: str) -> tuple[ServedPipeline, ...]:
        """The pipelines whose backlogs a message would join, through its batch elements too."""
        if any((version := it.version) and version.splits for it in takers):
            return tuple(dict.fromkeys(takers + self.takers(path, JSON)))
        return takers

    def room(self, pipeline: ServedPipeline) -> Room:
        most, most_bytes = self._settings.backlog, self._settings.backlog_bytes
        version = pipeline.version
        for destination in version.destinations.values() if version else ():
            sender = self._senders.get(destination.id)
            if sender and (sender.count >= most or sender.bytes >= most_bytes):
                return Room(0, 0, "a destination")
        return Room(most - pipeline.count, most_bytes - pipeline.bytes, "a pipeline")


def _matching(
    routes: tuple[tuple[Route, ServedPipeline], ...], path: str, content_type: str
) -> tuple[ServedPipeline, ...]:
    return tuple(pipeline for route, pipeline in routes if route.matches(path, content_type))
