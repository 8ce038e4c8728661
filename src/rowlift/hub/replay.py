"""Moves rejects back into the inbox, each in the transaction that deletes it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from rowlift.hub.committer import Committer, Transaction
from rowlift.hub.pipeline import Pipeline
from rowlift.hub.pipelines import Pipelines
from rowlift.hub.router import Router
from rowlift.store import rejects
from rowlift.store.queues import last_id
from rowlift.store.rejects import StoredReject

_AT_A_TIME = 1000


class Replayer:
    def __init__(self, pipelines: Pipelines, router: Router, committer: Committer) -> None:
        self._pipelines, self._router, self._committer = pipelines, router, committer

    def replay(self, ids: Sequence[int] | None, pipeline: str | None) -> int:
        # One that fails again gets a later id, and must not be taken a second time.
        with self._committer.database.read() as connection:
            last = last_id(connection, "rejects")
        total = 0
        after: int | None = 0
        while after is not None and after < last:
            job = partial(self._move, ids, pipeline, after, last)
            count, after = self._committer.submit(job).result()
            total += count
        return total

    def _move(
        self,
        ids: Sequence[int] | None,
        name: str | None,
        after: int,
        last: int,
        transaction: Transaction,
    ) -> tuple[int, int | None]:
        page = rejects.page(transaction.connection, after, _AT_A_TIME, name, ids=ids)
        shares: dict[Pipeline, list[StoredReject]] = {}
        moved = []
        for reject in page.items:
            if reject.id <= last and (takers := self._takers(reject)):
                moved.append(reject.id)
                for pipeline in takers:
                    shares.setdefault(pipeline, []).append(reject)
        for pipeline, share in shares.items():
            replays = {at: left for at, it in enumerate(share) if (left := it.replay)}
            pipeline.inboxes[False].add(transaction, [it.message for it in share], replays)
        rejects.remove(transaction.connection, moved)
        return len(moved), page.next

    def _takers(self, reject: StoredReject) -> Sequence[Pipeline]:
        """With none, it stays a reject."""
        if reject.unrouted:
            return self._router.takers(reject.message.path, reject.message.content_type)
        pipeline = self._pipelines.get(reject.pipeline or "")
        if pipeline is None or not pipeline.wanted:
            return ()
        # Run without the step that it is owed to, it would go nowhere and leave no trace.
        names = version.names if (version := pipeline.version) else []
        return [pipeline] if set(reject.destinations or ()).issubset(names) else ()
