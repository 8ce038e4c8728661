"""uvicorn's HTTP connection, with what it lacks.

That is a limit on headers, an end to a client that falls silent, an end to live feeds when the
server stops, and a 202 in one write where ASGI takes two writes and a timer.
"""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

ENDLESS = "rowlift.endless"
"""A key of the scope, which is true once the response is known to be a live feed."""
ACCEPT_AT_ONCE = "rowlift.accept_at_once"
"""The key of that method in the scope's `state`."""

HEAD_BYTES = 64 * 1024
IDLE_SECONDS = 75
"""Longer than the minute for which proxies keep a connection, so that they close it first."""

_ACCEPTED = (
    b"HTTP/1.1 202 Accepted\r\ndate: %s\r\n"
    b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%s"
)


class Connection(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = self.app_state | {ACCEPT_AT_ONCE: self.accept_at_once}
        self._head_bytes = 0
        """Read since the last sign of a body or a request, so trailers count as headers do."""
        self._active = False
        self._watch = self.loop.call_later(self.timeout_keep_alive, self._close_if_silent)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        before, self._active = self.cycle, True
        self._head_bytes += len(data)
        super().data_received(data)
        if self.cycle is not before:
            self._head_bytes = 0
        elif self._head_bytes > HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("The address and the headers are too large.")

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def accept_at_once(self, scope: object, body: bytes) -> bool:
        """Answer 202 with this JSON. Declines unless all is plain, and then sends nothing."""
        cycle, flow, dates = self.cycle, self.flow, self.server_state.default_headers
        hindered = flow.write_paused or flow.read_paused or self.transport.is_closing()
        if hindered or cycle.scope is not scope or not cycle.keep_alive or not dates:
            return False
        cycle.response_started = cycle.response_complete = self._active = True
        self.transport.write(_ACCEPTED % (dates[0][1], len(body), body))
        return True

    def handle_websocket_upgrade(self) -> None:
        self._watch.cancel()
        super().handle_websocket_upgrade()

    def shutdown(self) -> None:
        if self.cycle is not None and cast(Mapping[str, object], self.cycle.scope).get(ENDLESS):
            self.transport.close()
        else:
            super().shutdown()

    def _close_if_silent(self) -> None:
        cycle = self.cycle
        answering = cycle is not None and not cycle.response_complete and not cycle.more_body
        if self._active or answering or self.flow.read_paused:
            self._active = answering
            self._watch = self.loop.call_later(self.timeout_keep_alive, self._close_if_silent)
        else:
            self.transport.close()
