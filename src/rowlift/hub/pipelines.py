"""Every pipeline that a file asks for or that a message waits for, with its lanes."""

from __future__ import annotations

import itertools

from rowlift.hub.committer import Committer
from rowlift.hub.couriers import Couriers
from rowlift.hub.lane import Lane
from rowlift.hub.pipeline import Pipeline
from rowlift.hub.results import Results
from rowlift.hub.router import Router
from rowlift.store import inbox
from rowlift.store.queues import last_id


class Pipelines:
    """None is ever dropped, so a message that is routed to one just as it goes is still seen to."""

    def __init__(self, router: Router, couriers: Couriers, committer: Committer) -> None:
        self._router, self._couriers, self._committer = router, couriers, committer
        self._by_name: dict[str, Pipeline] = {}
        self._lanes: list[Lane] = []
        with committer.database.read() as connection:
            self._ids = itertools.count(last_id(connection, "inbox") + 1)
            totals = inbox.totals(connection)
        for (name, aside), total in totals.items():
            pipeline = self.named(name)
            pipeline.inboxes[aside].restore(*total)
            if aside:
                pipeline.aside.update(it.device for it in pipeline.inboxes[True].waiting())

    def all(self) -> list[Pipeline]:
        return list(self._by_name.values())

    def get(self, name: str) -> Pipeline | None:
        return self._by_name.get(name)

    def named(self, name: str) -> Pipeline:
        """A new one holds its messages until it is given a version, or is no longer wanted."""
        if name not in self._by_name:
            pipeline = self._by_name[name] = Pipeline(name, self._committer.database, self._ids)
            results = Results(pipeline, self._router, self._couriers)
            self._lanes += [Lane(pipeline, it, results, self._committer) for it in (False, True)]
        return self._by_name[name]

    def stop(self, deadline: float) -> None:
        """A batch that has not ended by the deadline is run again after the next start."""
        for lane in self._lanes:
            lane.stop()
        for pipeline in self.all():
            if pipeline.version:
                pipeline.version.retire(deadline)
        for lane in self._lanes:
            lane.join()
