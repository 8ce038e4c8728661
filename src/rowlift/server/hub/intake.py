"""Accepts messages, a group at a time.

- A caller hears that its message is accepted only after the sync that holds it, for every
  pipeline that takes it, together with its idempotency key. Any other answer stored nothing.
- An event loop has one group with the committer, and gathers the next meanwhile. So messages are
  stored in the order of the calls, and a group costs one wake-up of each thread.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from rowlift.io.store import idempotency, rejects
from rowlift.model.messages import Clock, Message, as_uuid
from rowlift.server.hub.committer import Committer, Transaction
from rowlift.server.hub.errors import Backlogged, Conflict
from rowlift.server.hub.pipeline import ServedPipeline
from rowlift.server.hub.reporting import log_fault
from rowlift.server.hub.router import Room, Router

Answer = Callable[[str | Exception], None]

ROUTING = "routing"
"""The step of a reject that no pipeline took."""

_RETRY_AFTER = 5
_IDS_AT_A_TIME = 512

_ids: list[str] = []


def new_id() -> str:
    try:
        return _ids.pop()
    except IndexError:
        digits = os.urandom(16 * _IDS_AT_A_TIME).hex()
        _ids.extend([as_uuid(digits[at : at + 32]) for at in range(32, len(digits), 32)])
        return as_uuid(digits[:32])


def storable(text: str) -> str:
    """Replace lone surrogates, which would fail the whole group that the text is stored with."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _settle(future: asyncio.Future[str], result: str | Exception) -> None:
    if future.cancelled():
        return
    if isinstance(result, str):
        future.set_result(result)
    else:
        future.set_exception(result)


class _Group:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.keyed: dict[int, tuple[str, Message]] = {}
        self.answers: list[Answer] = []


class Intake:
    def __init__(self, project: str, router: Router, committer: Committer) -> None:
        self._project, self._router, self._committer = project, router, committer
        self._gathering: dict[asyncio.AbstractEventLoop, _Group] = {}
        self._clock = Clock()
        self.accepted = 0

    def accept(self, message: Message, key: str | None) -> asyncio.Future[str]:
        future = asyncio.get_running_loop().create_future()
        self.offer(message, key, partial(_settle, future))
        return future

    def offer(self, message: Message, key: str | None, answer: Answer) -> None:
        loop = asyncio.get_running_loop()
        if (group := self._gathering.get(loop)) is None:
            group = self._gathering[loop] = _Group()
            loop.call_soon(self._hand_over, loop)
        kind, device, path = message.content_type, message.device, message.path
        if not f"{kind}{device}{path}".isascii():
            kind, device, path = storable(kind), device and storable(device), storable(path)
        now = self._clock.take()
        message = Message(message.payload, kind, device, path, now, new_id(), self._project)
        if key is not None:
            group.keyed[len(group.messages)] = key, message
        group.messages.append(message)
        group.answers.append(answer)

    def _hand_over(self, loop: asyncio.AbstractEventLoop) -> None:
        if not (group := self._gathering[loop]).messages:
            del self._gathering[loop]
            return
        self._gathering[loop] = _Group()

        def wake(done: Future[dict[int, str | Exception]]) -> None:
            # The loop has closed if all its callers gave up.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(self._answer, loop, group, done)

        self._committer.submit(partial(self._store, group)).add_done_callback(wake)

    def _answer(
        self,
        loop: asyncio.AbstractEventLoop,
        group: _Group,
        done: Future[dict[int, str | Exception]],
    ) -> None:
        self._hand_over(loop)
        results: list[str | Exception] = [message.id for message in group.messages]
        if isinstance(error := done.exception(), Exception):
            results = [error] * len(results)
        else:
            for position, other in done.result().items():
                results[position] = other
        for answer, result in zip(group.answers, results, strict=True):
            try:
                answer(result)
            except Exception as fault:
                # Only log the error, since the rest of the group must still get their answers.
                log_fault(fault)

    def _store(self, group: _Group, transaction: Transaction) -> dict[int, str | Exception]:
        """Store a group, and return the answers for the messages not stored, by position."""
        connection, keyed = transaction.connection, group.keyed
        shares = _Shares(self._router)
        claims = idempotency.Claims(connection, keyed) if keyed else None
        others: dict[int, str | Exception] = {}
        for position, message in enumerate(group.messages):
            claim = claims if position in keyed else None
            if claim and (first := claim.first(position)) != message.id:
                others[position] = first or Conflict()
            elif full := shares.place(message):
                others[position] = Backlogged(_RETRY_AFTER, full.what)
            elif claim:
                claim.take(position)
        if claims:
            claims.write()
        for pipeline, messages in shares.taken.items():
            if messages:
                pipeline.inboxes[False].add(transaction, messages)
        if shares.unmatched:
            rejects.add_unmatched(connection, None, ROUTING, shares.unmatched)
        count = len(group.messages) - len(others)
        transaction.after(partial(self._stored, count, shares.unmatched))
        return others

    def _stored(self, count: int, unmatched: list[Message]) -> None:
        self.accepted += count
        self._router.count_unmatched(unmatched)


class _Shares:
    """One group's messages, by the pipelines that take them."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self.taken: dict[ServedPipeline, list[Message]] = {}
        self.unmatched: list[Message] = []
        self._rooms: dict[ServedPipeline, Room] = {}
        self._ways: dict[tuple[str, str], tuple[list[list[Message]], list[Room]]] = {}

    def place(self, message: Message) -> Room | None:
        """Queue the message for each matching pipeline, or queue nothing and return a full one."""
        way = message.path, message.content_type
        shares, rooms = self._ways.get(way) or self._find(*way)
        for room in rooms:
            if room.count <= 0 or room.bytes <= 0:
                return room
        for room in rooms:
            room.count -= 1
            room.bytes -= len(message.payload)
        for share in shares:
            share.append(message)
        return None

    def _find(self, path: str, content_type: str) -> tuple[list[list[Message]], list[Room]]:
        takers = self._router.takers(path, content_type)
        joined = self._router.joined(takers, path)
        self._rooms |= {it: self._router.room(it) for it in joined if it not in self._rooms}
        shares = [self.taken.setdefault(it, []) for it in takers] or [self.unmatched]
        found = self._ways[path, content_type] = shares, [self._rooms[it] for it in joined]
        return found
