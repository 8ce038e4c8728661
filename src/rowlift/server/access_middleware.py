"""What every request passes first: messages go to ingest, and the rest is checked."""

from __future__ import annotations

import logging

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rowlift.model.messages import JSON
from rowlift.server.access import Access, headers_of, peer_of
from rowlift.server.connection import ENDLESS
from rowlift.server.errors import EXPECTED, ApiError, response_to, too_large
from rowlift.server.hub import Hub
from rowlift.server.ingest import PREFIX, Ingest
from rowlift.server.metrics import Traffic

_UNDER_PREFIX = PREFIX + "/"
_POLICY_VIOLATION = 1008
_SAFE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "font-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    # Under no-referrer, a browser may send `Origin: null` from the server's own page.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}

log = logging.getLogger(__name__)


class AccessMiddleware:
    def __init__(self, api: ASGIApp, hub: Hub, access: Access, traffic: Traffic) -> None:
        self._api, self._access, self._traffic = api, access, traffic
        self.ingest = Ingest(hub, access, traffic)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            path = scope["path"]
            if not (path.startswith(_UNDER_PREFIX) or path == PREFIX):
                return await self._request(scope, receive, send)
            try:
                await self.ingest(scope, receive, send)
            except Exception as error:
                await self.refuse(error, scope, receive, send)
        elif scope["type"] == "websocket":
            await self._websocket(scope, receive, send)
        else:
            await self._api(scope, receive, send)

    async def refuse(self, error: Exception, scope: Scope, receive: Receive, send: Send) -> None:
        """Send the error response for a message that was not accepted."""
        if not isinstance(error, EXPECTED):
            log.error("a message could not be taken", exc_info=error)
        await response_to(error)(scope, receive, self._reply("ingest", scope, send))

    async def _request(self, scope: Scope, receive: Receive, send: Send) -> None:
        send = self._reply("api", scope, send)
        try:
            self._admit(scope["method"], scope)
        except EXPECTED as error:
            return await response_to(error)(scope, receive, send)
        await self._api(scope, receive, _explaining_size(scope, receive, send))

    async def _websocket(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self._admit("CONNECT", scope)
        except ApiError:
            return await send({"type": "websocket.close", "code": _POLICY_VIOLATION})
        await self._api(scope, receive, send)

    def _admit(self, method: str, scope: Scope) -> None:
        self._access.admit(method, scope["path"], headers_of(scope["headers"]), peer_of(scope))

    def _reply(self, area: str, scope: Scope, send: Send) -> Send:
        async def reply(event: Message) -> None:
            if event["type"] == "http.response.start":
                self._traffic.answers[area, event["status"]] += 1
                headers = MutableHeaders(scope=event)
                for name, value in _SAFE_HEADERS.items():
                    headers.setdefault(name, value)
                scope[ENDLESS] = headers.get("content-type", "").startswith("text/event-stream")
            await send(event)

        return reply


def _explaining_size(scope: Scope, receive: Receive, send: Send) -> Send:
    """Rewrite Starlette's plain-text 413, which bypasses every exception handler, as JSON."""
    replaced = False

    async def explaining(event: Message) -> None:
        nonlocal replaced
        if event.get("status") == 413 and (b"content-type", JSON.encode()) not in event["headers"]:
            replaced = True
            await response_to(too_large())(scope, receive, send)
        elif not replaced:
            await send(event)

    return explaining
