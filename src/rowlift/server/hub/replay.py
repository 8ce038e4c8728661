"""Discards rejects, or moves them back into the inbox in the transaction that deletes them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial

from rowlift.io.store import reject_summaries, rejects
from rowlift.io.store.reject_summaries import RejectSelection
from rowlift.io.store.rejects import StoredReject
from rowlift.model.flow import Replay
from rowlift.model.messages import Message
from rowlift.server.hub import placing
from rowlift.server.hub.committer import Committer, Transaction
from rowlift.server.hub.pipeline import ServedPipeline
from rowlift.server.hub.pipelines import Pipelines
from rowlift.server.hub.placing import Choice, Target, Versions
from rowlift.server.hub.router import Router

_AT_A_TIME = 1000


class Replayer:
    def __init__(self, pipelines: Pipelines, router: Router, committer: Committer) -> None:
        self._pipelines, self._router, self._committer = pipelines, router, committer

    def replay(self, selection: RejectSelection, choice: Choice) -> int:
        # A reject that fails again gets a later id, and must not be replayed a second time.
        with self._committer.database.read() as connection:
            selection = selection.so_far(connection)
        total = 0
        after: int | None = 0
        while after is not None:
            job = partial(self._move, selection, choice, after)
            count, after = self._committer.submit(job).result()
            total += count
        return total

    def missing(self, selection: RejectSelection) -> Counter[Target]:
        """The missing or unsure targets of the selected rejects, each with its count."""
        versions = {name: it.version for name, it in self._wanted().items()}
        with self._committer.database.read() as connection:
            return Counter(
                target
                for name, reason in reject_summaries.reasons(connection, selection)
                if not reason.unrouted
                for target in placing.missing(versions, name, reason.left)
            )

    def discard(self, selection: RejectSelection) -> int:
        def remove(transaction: Transaction) -> int:
            ids = reject_summaries.oldest(transaction.connection, selection, 0, _AT_A_TIME)
            rejects.remove(transaction.connection, ids)
            return len(ids)

        with self._committer.database.read() as connection:
            selection = selection.so_far(connection)
        return sum(iter(lambda: self._committer.submit(remove).result(), 0))

    def _move(
        self, selection: RejectSelection, choice: Choice, after: int, transaction: Transaction
    ) -> tuple[int, int | None]:
        ids = reject_summaries.oldest(transaction.connection, selection, after, _AT_A_TIME)
        page = rejects.page(transaction.connection, after, _AT_A_TIME, ids=ids).items
        shares: dict[ServedPipeline, list[tuple[Message, Replay]]] = {}
        pipelines, moved = self._wanted(), []
        versions = {name: it.version for name, it in pipelines.items()}
        for reject in page:
            if ways := self._ways(reject, choice, pipelines, versions):
                moved.append(reject.id)
                message = reject.message.as_replay()
                for pipeline, left in ways:
                    shares.setdefault(pipeline, []).append((message, left))
        for pipeline, share in shares.items():
            replays = {at: left for at, (_, left) in enumerate(share) if left != Replay()}
            pipeline.inboxes[False].add(transaction, [message for message, _ in share], replays)
        rejects.remove(transaction.connection, moved)
        return len(moved), page[-1].id if page else None

    def _wanted(self) -> dict[str, ServedPipeline]:
        return {it.name: it for it in self._pipelines.all() if it.wanted}

    def _ways(
        self,
        reject: StoredReject,
        choice: Choice,
        pipelines: dict[str, ServedPipeline],
        versions: Versions,
    ) -> Sequence[tuple[ServedPipeline, Replay]]:
        """The pipelines that take a reject, each with what is left to do. With none, it stays."""
        if reject.unrouted:
            takers = self._router.takers(reject.message.path, reject.message.content_type)
            return [(pipeline, Replay()) for pipeline in takers]
        way = placing.place(versions, reject.pipeline or "", reject.left, choice)
        return [(pipelines[way[0]], way[1])] if way else []
