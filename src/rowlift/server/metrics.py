"""Prometheus metrics. Labels hold only names that the operator wrote, never a request's text."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from rowlift.model.secrets import printable
from rowlift.server.hub.status import DestinationState, Status

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

_Family = type[CounterMetricFamily] | type[GaugeMetricFamily]
_OF_PIPELINES: dict[str, tuple[_Family, str]] = {
    "backlog": (GaugeMetricFamily, "Messages that wait for the pipeline."),
    "backlog_bytes": (GaugeMetricFamily, "The size of their payloads."),
    "processed": (CounterMetricFamily, "Messages that went through the pipeline."),
    "filtered": (CounterMetricFamily, "Messages that a filter removed."),
    "rejected": (CounterMetricFamily, "Messages that a step rejected."),
    "state_bytes": (GaugeMetricFamily, "The size of the state that its steps have saved."),
    "open_windows": (GaugeMetricFamily, "Windows that have records, and have yet to close."),
}
_OF_DESTINATIONS: dict[str, tuple[_Family, str]] = {
    "backlog": (GaugeMetricFamily, "Messages that wait for the destination."),
    "backlog_bytes": (GaugeMetricFamily, "The size of their payloads."),
    "delivered": (CounterMetricFamily, "Messages that the destination took."),
    "retried": (CounterMetricFamily, "Deliveries that had to be tried again."),
    "rejected": (CounterMetricFamily, "Messages that the destination refused for good."),
}


class Traffic:
    """Request counters for the event loop. They are plain, as Prometheus's own take a lock."""

    def __init__(self) -> None:
        self.answers: Counter[tuple[str, int]] = Counter()
        """The responses by area and status, except for accepted messages."""
        self.buckets = [0] * (len(_SECONDS) + 1)
        self.seconds = 0.0

    def accepted(self, seconds: float) -> None:
        self.buckets[bisect_left(_SECONDS, seconds)] += 1
        self.seconds += seconds


def exposition(status: Status, traffic: Traffic) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Snapshot([*_of_traffic(traffic), *_of_status(status)]))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


class _Snapshot(Collector):
    def __init__(self, metrics: Sequence[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Sequence[Metric]:
        return self._metrics


def _of_traffic(traffic: Traffic) -> Iterator[Metric]:
    totals = list(accumulate(traffic.buckets))
    requests = CounterMetricFamily(
        "rowlift_http_requests", "Requests that were answered.", labels=("area", "status")
    )
    for (area, code), count in sorted({**traffic.answers, ("ingest", 202): totals[-1]}.items()):
        requests.add_metric((area, str(code)), count)
    yield requests
    yield HistogramMetricFamily(
        "rowlift_ingest_seconds",
        "From a message's headers to its 202, the sync included.",
        buckets=list(zip([*map(str, map(float, _SECONDS)), "+Inf"], totals, strict=True)),
        sum_value=traffic.seconds,
    )


def _of_status(status: Status) -> Iterator[Metric]:
    yield GaugeMetricFamily("rowlift_healthy", "1 if /health says ok.", status.healthy)
    yield CounterMetricFamily("rowlift_accepted", "Messages that were stored.", status.accepted)
    yield CounterMetricFamily(
        "rowlift_unmatched", "Messages that no pipeline takes.", status.unmatched
    )
    # A file that does not load may claim the name of one that does.
    pipelines = [((printable(it.name), printable(it.file)), it) for it in status.pipelines]
    yield from _table("pipeline", ("pipeline", "file"), _OF_PIPELINES, pipelines)
    broken = GaugeMetricFamily(
        "rowlift_pipeline_broken", "1 if its file or input fails.", labels=("pipeline", "file")
    )
    for labels, pipeline in pipelines:
        broken.add_metric(labels, pipeline.error is not None)
    yield broken

    names = ("pipeline", "destination", "type")
    destinations = [
        ((printable(it.pipeline), printable(it.name), it.type), it) for it in status.destinations
    ]
    yield from _table("destination", names, _OF_DESTINATIONS, destinations)
    states = GaugeMetricFamily(
        "rowlift_destination_state", "1 for the state that it is in.", labels=(*names, "state")
    )
    held = {(*named, it.state) for named, it in destinations}
    for named in dict(destinations):
        for state in get_args(DestinationState):
            states.add_metric((*named, state), (*named, state) in held)
    yield states


def _table(
    subject: str,
    names: Sequence[str],
    figures: dict[str, tuple[_Family, str]],
    rows: Sequence[tuple[tuple[str, ...], object]],
) -> Iterator[Metric]:
    for figure, (kind, meaning) in figures.items():
        # A destination whose settings were edited drains its old queue under the same name.
        totals: Counter[tuple[str, ...]] = Counter()
        for labels, row in rows:
            if (value := getattr(row, figure)) is not None:
                totals[labels] += value
        family = kind(f"rowlift_{subject}_{figure}", meaning, labels=names)
        for labels, total in totals.items():
            family.add_metric(labels, total)
        yield family
