"""Which pipelines take a message, and whether they have room for it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache, partial

from msgspec import Struct

from rowlift.hub.couriers import Couriers
from rowlift.hub.pipeline import Pipeline
from rowlift.hub.settings import Settings
from rowlift.model.messages import JSON, Route

_PATHS_REMEMBERED = 4096


class Room(Struct, gc=False):
    """What a pipeline can still take. It is full once either is used up."""

    count: int
    bytes: int
    what: str


class Router:
    def __init__(self, settings: Settings, couriers: Couriers) -> None:
        self._settings, self._couriers = settings, couriers
        self.takers: Callable[[str, str], tuple[Pipeline, ...]]
        """Given a path and a content type."""
        self.unmatched = self.from_brokers = 0
        self.replace([])

    def replace(self, routes: Iterable[tuple[Route, Pipeline]]) -> None:
        self.takers = lru_cache(_PATHS_REMEMBERED)(partial(_matching, tuple(routes)))

    def count_unmatched(self, count: int) -> None:
        self.unmatched += count

    def count_from_brokers(self, count: int) -> None:
        self.from_brokers += count

    def joined(self, takers: tuple[Pipeline, ...], path: str) -> tuple[Pipeline, ...]:
        """The pipelines whose backlogs a message would join, through its batch elements too."""
        if any((version := it.version) and version.splits for it in takers):
            return tuple(dict.fromkeys(takers + self.takers(path, JSON)))
        return takers

    def room(self, pipeline: Pipeline) -> Room:
        most, most_bytes = self._settings.backlog, self._settings.backlog_bytes
        version = pipeline.version
        for destination in version.destinations.values() if version else ():
            courier = self._couriers.get(destination.id)
            if courier and (courier.count >= most or courier.bytes >= most_bytes):
                return Room(0, 0, "a destination")
        return Room(most - pipeline.count, most_bytes - pipeline.bytes, "a pipeline")


def _matching(
    routes: tuple[tuple[Route, Pipeline], ...], path: str, content_type: str
) -> tuple[Pipeline, ...]:
    return tuple(pipeline for route, pipeline in routes if route.matches(path, content_type))
