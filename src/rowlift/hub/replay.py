"""Moves rejects back into the inbox, each in the transaction that deletes it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest

from rowlift.hub.committer import Committer, Transaction
from rowlift.hub.pipeline import Pipeline
from rowlift.hub.pipelines import Pipelines
from rowlift.hub.router import Router
from rowlift.model.flow import Replay
from rowlift.model.messages import Message
from rowlift.store import rejects
from rowlift.store.queues import last_id
from rowlift.store.rejects import StoredReject

_AT_A_TIME = 1000


class Replayer:
    def __init__(self, pipelines: Pipelines, router: Router, committer: Committer) -> None:
        self._pipelines, self._router, self._committer = pipelines, router, committer

    def replay(self, ids: Sequence[int] | None, pipeline: str | None, device: str | None) -> int:
        # One that fails again gets a later id, and must not be taken a second time.
        with self._committer.database.read() as connection:
            last = last_id(connection, "rejects")
        total = 0
        after: int | None = 0
        while after is not None and after < last:
            job = partial(self._move, ids, pipeline, device, after, last)
            count, after = self._committer.submit(job).result()
            total += count
        return total

    def _move(
        self,
        ids: Sequence[int] | None,
        name: str | None,
        device: str | None,
        after: int,
        last: int,
        transaction: Transaction,
    ) -> tuple[int, int | None]:
        page = rejects.page(transaction.connection, after, _AT_A_TIME, name, device, ids)
        shares: dict[Pipeline, list[tuple[Message, Replay]]] = {}
        moved = []
        for reject in page.items:
            if reject.id <= last and (ways := self._ways(reject)):
                moved.append(reject.id)
                for pipeline, left in ways:
                    shares.setdefault(pipeline, []).append((reject.message, left))
        for pipeline, share in shares.items():
            replays = {at: left for at, (_, left) in enumerate(share) if left != Replay()}
            pipeline.inboxes[False].add(transaction, [message for message, _ in share], replays)
        rejects.remove(transaction.connection, moved)
        return len(moved), page.next

    def _ways(self, reject: StoredReject) -> list[tuple[Pipeline, Replay]]:
        """The pipelines to take it, and what is left to do. With none, it stays a reject."""
        if reject.unrouted:
            takers = self._router.takers(reject.message.path, reject.message.content_type)
            return [(pipeline, Replay()) for pipeline in takers]
        pipeline = self._pipelines.get(reject.pipeline or "")
        if pipeline is None or not pipeline.wanted:
            return []
        if reject.destinations is None:
            return [(pipeline, Replay(None, reject.child))]
        if (version := pipeline.version) is None:
            return []
        owed = zip_longest(reject.destinations, reject.destination_ids)
        names = {version.name_of(*each) for each in owed}
        # Run without a step that it is owed to, it would go nowhere and leave no trace.
        if None in names:
            return []
        return [(pipeline, Replay(frozenset(filter(None, names)), reject.child))]
