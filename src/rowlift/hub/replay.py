"""Discards rejects, or moves them back into the inbox in the transaction that deletes them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from rowlift.engine.destinations import present_names
from rowlift.hub.committer import Committer, Transaction
from rowlift.hub.pipeline import Pipeline
from rowlift.hub.pipelines import Pipelines
from rowlift.hub.router import Router
from rowlift.model.flow import Replay
from rowlift.model.messages import Message
from rowlift.store import reject_summaries, rejects
from rowlift.store.reject_summaries import Selection
from rowlift.store.rejects import StoredReject

_AT_A_TIME = 1000


class Choice(NamedTuple):
    """What the user has decided for the rejects that cannot be placed otherwise."""

    pipeline: str | None = None
    destination: str | None = None
    """Of that pipeline. It takes the place of those that are gone."""
    by_position: bool = False
    """Whether a child of a fan-out is whichever record now has its position."""


class Replayer:
    def __init__(self, pipelines: Pipelines, router: Router, committer: Committer) -> None:
        self._pipelines, self._router, self._committer = pipelines, router, committer

    def replay(self, selection: Selection, choice: Choice) -> int:
        # One that fails again gets a later id, and must not be taken a second time.
        with self._committer.database.read() as connection:
            selection = selection.so_far(connection)
        total = 0
        after: int | None = 0
        while after is not None:
            job = partial(self._move, selection, choice, after)
            count, after = self._committer.submit(job).result()
            total += count
        return total

    def discard(self, selection: Selection) -> int:
        def remove(transaction: Transaction) -> int:
            ids = reject_summaries.oldest(transaction.connection, selection, 0, _AT_A_TIME)
            rejects.remove(transaction.connection, ids)
            return len(ids)

        with self._committer.database.read() as connection:
            selection = selection.so_far(connection)
        return sum(iter(lambda: self._committer.submit(remove).result(), 0))

    def _move(
        self, selection: Selection, choice: Choice, after: int, transaction: Transaction
    ) -> tuple[int, int | None]:
        ids = reject_summaries.oldest(transaction.connection, selection, after, _AT_A_TIME)
        page = rejects.page(transaction.connection, after, _AT_A_TIME, ids=ids).items
        shares: dict[Pipeline, list[tuple[Message, Replay]]] = {}
        moved = []
        for reject in page:
            if ways := self._ways(reject, choice):
                moved.append(reject.id)
                message = reject.message.as_replay()
                for pipeline, left in ways:
                    shares.setdefault(pipeline, []).append((message, left))
        for pipeline, share in shares.items():
            replays = {at: left for at, (_, left) in enumerate(share) if left != Replay()}
            pipeline.inboxes[False].add(transaction, [message for message, _ in share], replays)
        rejects.remove(transaction.connection, moved)
        return len(moved), page[-1].id if page else None

    def _ways(self, reject: StoredReject, choice: Choice) -> Sequence[tuple[Pipeline, Replay]]:
        """The pipelines to take it, and what is left to do. With none, it stays a reject."""
        if reject.unrouted:
            takers = self._router.takers(reject.message.path, reject.message.content_type)
            return [(pipeline, Replay()) for pipeline in takers]
        left = replace(reject.left, siblings=()) if choice.by_position else reject.left
        own, chosen = self._running(reject.pipeline), self._running(choice.pipeline)
        if own and (way := _way(own, left, choice.destination if chosen is own else None)):
            return way
        # Another pipeline cannot make up for a destination that still exists in the reject's own.
        if not chosen or chosen is own or (own and _has_any(own, left)):
            return []
        if choice.destination:
            left = replace(left, destinations=frozenset([choice.destination]), among=())
        return _way(chosen, left, None)

    def _running(self, name: str | None) -> Pipeline | None:
        pipeline = self._pipelines.get(name or "")
        return pipeline if pipeline and pipeline.wanted else None


def _way(pipeline: Pipeline, left: Replay, instead: str | None) -> list[tuple[Pipeline, Replay]]:
    if not left.destinations:
        return [(pipeline, left)]
    if (version := pipeline.version) is None:
        return []
    names = present_names(left.destinations, left.among, version.identities).values()
    owed = {name or instead for name in names}
    # Run without a step that it is owed to, it would go nowhere and leave no trace.
    if None in owed:
        return []
    # The pipeline may be edited again while it waits, so it takes the present identities along.
    left = replace(left, destinations=frozenset(filter(None, owed)), among=version.identities)
    return [(pipeline, left)]


def _has_any(pipeline: Pipeline, left: Replay) -> bool:
    if (version := pipeline.version) is None:
        return True
    return any(
        present_names(left.destinations or frozenset(), left.among, version.identities).values()
    )
