"""Live feeds, as Server-Sent Events.

A feed holds a position in a table and never a queue. It reads a bounded step only when the last has
been sent, so a slow reader costs no memory, holds up no writer and finds its rows waiting.
"""

from __future__ import annotations

import asyncio
import sqlite3
from collections.abc import Callable
from contextlib import suppress

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from rowlift.io.store import scans, state
from rowlift.io.store.database import Database, StoreError
from rowlift.io.store.scans import QueryError, Selection

Step = Callable[[sqlite3.Connection], tuple[bytes, bool]]
"""Gives the next events, and whether more are waiting."""

_GATHER_SECONDS = 0.05
"""How long to wait after a commit, so that under load one read serves many commits."""
_POLL_SECONDS = 1.0
"""How often to poll for rows that another process writes."""
_HEARTBEAT_SECONDS = 15.0
"""How often to send a heartbeat, since proxies close a connection that stays silent."""


class EventStream(Response):
    """An event stream. It ends with its connection, which a stopping server aborts."""

    media_type = "text/event-stream"

    def __init__(self, database: Database, step: Step, status_code: int = 200) -> None:
        self.status_code, self.background = status_code, None
        self.init_headers({"X-Accel-Buffering": "no"})
        self._database, self._step = database, step

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        async with asyncio.TaskGroup() as tasks:
            sending = tasks.create_task(self._send_events(send))
            while (await receive())["type"] != "http.disconnect":
                pass
            sending.cancel()

    async def _send_events(self, send: Send) -> None:
        loop, changed = asyncio.get_running_loop(), asyncio.Event()

        def notify() -> None:
            if not changed.is_set():
                with suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(changed.set)

        stop_listening = self._database.on_commit(notify)
        last_sent = loop.time()
        try:
            while True:
                changed.clear()
                events, more = await asyncio.to_thread(self._read)
                if events or loop.time() - last_sent > _HEARTBEAT_SECONDS:
                    body = events or b":\n\n"
                    await send({"type": "http.response.body", "body": body, "more_body": True})
                    last_sent = loop.time()
                if not more:
                    await asyncio.sleep(_GATHER_SECONDS)
                    with suppress(TimeoutError):
                        await asyncio.wait_for(changed.wait(), _POLL_SECONDS)
        except (StoreError, OSError):
            # End the stream. The client reconnects, and then gets the error as a response.
            with suppress(OSError):
                await send({"type": "http.response.body"})
        finally:
            stop_listening()

    def _read(self) -> tuple[bytes, bool]:
        with self._database.read() as connection:
            return self._step(connection)


def of_rows(database: Database, selection: Selection, after: int | None) -> EventStream:
    """A feed of the rows stored after the id `after`, or from now on."""
    with database.read() as connection:
        end = scans.last_id(connection, selection.table)
    if after is not None and after > end:
        raise QueryError("this store never had an event of that id", "connect again without it")
    position = end if after is None else after
    told = None

    def step(connection: sqlite3.Connection) -> tuple[bytes, bool]:
        nonlocal position, told
        found = scans.tail(connection, selection, position)
        events = [_event(row, item) for row, item in found.items]
        if found.missed:
            gap = _event(position + found.missed, b'{"missed":%d}' % found.missed)
            events.insert(0, b"event: gap\n" + gap)
        position = found.reached
        # Send the id even with no event, so that a client that reconnects goes on from it and
        # misses nothing.
        if position != (found.items[-1][0] if found.items else told):
            events.append(b"id: %d\n\n" % position)
        told = position
        return b"".join(events), found.more

    return EventStream(database, step)


def of_state(database: Database, device: str, path: str) -> EventStream:
    """A feed of the value at a path: now, and whenever it changes. An absent value is null."""
    version, shown = -1, b""

    def step(connection: sqlite3.Connection) -> tuple[bytes, bool]:
        nonlocal version, shown
        if state.version_of(connection, device) == version:
            return b"", False
        document = state.StateDocument(connection, device)
        before, version, shown = shown, document.version, document.get(path) or b"null"
        return b"" if shown == before else _event(version, shown), False

    return EventStream(database, step)


def _event(number: int, data: bytes) -> bytes:
    # In JSON, a line break can stand only where a space could.
    return b"id: %d\ndata: %s\n\n" % (number, data.replace(b"\n", b" ").replace(b"\r", b" "))
