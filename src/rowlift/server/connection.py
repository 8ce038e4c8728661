"""uvicorn's HTTP connection, with what it lacks.

- A limit on headers, and an end to a client that falls silent.
- The body of a request that offers HTTP/2, as Java's client and `curl --http2` do.
- An end to live feeds when the server stops.
"""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from types import SimpleNamespace
from typing import cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

ENDLESS = "rowlift.endless"
"""A key of the scope, which is true once the response is known to be a live feed."""

HEAD_BYTES = 64 * 1024
IDLE_SECONDS = 75
"""The idle timeout. It exceeds the minute that proxies use, so that they close first."""

_FRAMING = (b"content-length", b"transfer-encoding")


class Connection(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head_bytes = 0
        """The bytes read since the last body data or request, so trailers count as headers."""
        self._active = False
        self._watch = self.loop.call_later(self.timeout_keep_alive, self._close_if_silent)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        before, self._active = self.cycle, True
        self._head_bytes += len(data)
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self.send_400_response("That is not an HTTP/1.1 request.")
        except httptools.HttpParserUpgrade as upgrade:
            if self._should_upgrade():
                self.handle_websocket_upgrade()
            else:
                self._decline_upgrade(data[upgrade.args[0] :])
        if self.cycle is not before:
            self._head_bytes = 0
        elif self._head_bytes > HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("The address and the headers are too large.")

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def handle_websocket_upgrade(self) -> None:
        self._watch.cancel()
        super().handle_websocket_upgrade()

    def shutdown(self) -> None:
        if self.cycle is not None and cast(Mapping[str, object], self.cycle.scope).get(ENDLESS):
            # Abort a live feed, since closing would wait for a stalled reader to take what is
            # unsent.
            self.transport.abort()
        else:
            super().shutdown()

    def _decline_upgrade(self, rest: bytes) -> None:
        """Read an upgrade request's body with a new parser, as the first stopped before it."""
        self.cycle.more_body, self.cycle.keep_alive = True, False
        self.cycle.message_event.clear()
        body_only = SimpleNamespace(
            on_body=self.on_body, on_message_complete=self.on_message_complete
        )
        self.parser = httptools.HttpRequestParser(body_only)
        framing = b"".join(b"%s: %s\r\n" % pair for pair in self.headers if pair[0] in _FRAMING)
        self.data_received(b"POST / HTTP/1.1\r\nconnection: close\r\n%s\r\n%s" % (framing, rest))

    def _close_if_silent(self) -> None:
        cycle = self.cycle
        answering = cycle is not None and not cycle.response_complete and not cycle.more_body
        if self._active or answering or self.flow.read_paused:
            self._active = answering
            self._watch = self.loop.call_later(self.timeout_keep_alive, self._close_if_silent)
        else:
            self.transport.close()
