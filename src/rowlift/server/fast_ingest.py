"""A connection that takes an ordinary message straight from the parser to the hub.

ASGI's scope, task and events would cost more than all the rest of a message. Only the waiting is
done differently here: `Ingest` still judges every request, and whatever is unusual or at fault
takes the ordinary ASGI path, as does any answer but a 202 that can be written at once.
"""

from __future__ import annotations

import asyncio
import re
from functools import partial
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

from rowlift.server.access import headers_of
from rowlift.server.access_middleware import AccessMiddleware
from rowlift.server.connection import Connection
from rowlift.server.ingest import PREFIX, REFUSAL, Envelope, receipt, respond

_SMALL_BYTES = 16 * 1024
_is_plain_address = re.compile(rb"%s(?:/[\w/.~:@+,=-]*)?" % re.escape(PREFIX.encode())).fullmatch
"""Matches an ingest address that needs no decoding."""
_ACCEPTED = (
    b"HTTP/1.1 202 Accepted\r\ndate: %s\r\n"
    b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%s"
)


class FastIngestProtocol(Connection):
    def __init__(self, middleware: AccessMiddleware, **uvicorns: Any) -> None:
        super().__init__(**uvicorns)
        self._middleware, self._ingest = middleware, middleware.ingest
        self._own: RequestResponseCycle | None = None
        """A placeholder for each fast-path message, so that uvicorn knows one is under way."""
        self._envelope: Envelope | None = None
        """The envelope of the fast-path message that is being read."""
        self._payload = b""
        self._started = 0.0

    def on_message_begin(self) -> None:
        self.url, self.headers, self.expect_100_continue = b"", [], False

    def on_headers_complete(self) -> None:
        refusal = None
        try:
            self._envelope = self._ordinary()
        except Exception as error:
            # Fall back to the ordinary ASGI path, which reports the error.
            self._envelope, refusal = None, error
        if self._envelope is None:
            read = self.url, self.headers, self.expect_100_continue
            super().on_message_begin()
            self.url, self.headers[:], self.expect_100_continue = read
            cast(Any, self.scope)[REFUSAL] = refusal
            super().on_headers_complete()
        else:
            cycle = self.cycle = self._own = self._own or self._new_cycle()
            cycle.response_complete, cycle.more_body = False, True

    def on_body(self, body: bytes) -> None:
        if self._envelope is None:
            super().on_body(body)
        else:
            self._head_bytes = 0
            self._payload += body

    def on_message_complete(self) -> None:
        if (envelope := self._envelope) is None:
            return super().on_message_complete()
        payload, self._payload, self._started = self._payload, b"", envelope.started
        self.cycle.more_body, self._head_bytes = False, 0
        self._ingest.offer(envelope, payload, self._answer)

    def _ordinary(self) -> Envelope | None:
        parser, before = self.parser, self.cycle
        if not (
            _is_plain_address(self.url)
            and (before is None or before.response_complete)
            and parser.should_keep_alive()
            and parser.get_http_version() == "1.1"
            and not (self.expect_100_continue or parser.should_upgrade())
        ):
            return None
        method, headers = parser.get_method().decode(), headers_of(self.headers)
        peer = self.client[0] if self.client else ""
        envelope = self._ingest.read(method, self.url.decode(), headers, peer)
        return None if envelope.packed or not 0 < envelope.size <= _SMALL_BYTES else envelope

    def _answer(self, result: str | Exception) -> None:
        cycle, flow, dates = self._own, self.flow, self.server_state.default_headers
        assert cycle
        if isinstance(result, str):
            self._ingest.count(self._started)
            hindered = flow.write_paused or flow.read_paused or self.transport.is_closing()
            if cycle.keep_alive and dates and not hindered:
                body = receipt(result)
                cycle.response_complete = self._active = True
                return self.transport.write(_ACCEPTED % (dates[0][1], len(body), body))
            reply = partial(respond, result)
        else:
            reply = partial(self._middleware.refuse, result)
        self._own = None
        cycle.default_headers, cycle.disconnected = dates, self.transport.is_closing()
        self._start_asgi_task(cycle, cast(Any, reply))

    def _new_cycle(self) -> RequestResponseCycle:
        return RequestResponseCycle(
            scope=cast(Any, {"type": "http", "method": "POST"}),
            transport=self.transport,
            flow=self.flow,
            logger=self.logger,
            access_logger=self.access_logger,
            access_log=False,
            default_headers=self.server_state.default_headers,
            message_event=asyncio.Event(),
            expect_100_continue=False,
            keep_alive=True,
            on_response=self.on_response_complete,
        )
