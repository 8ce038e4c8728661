"""`POST /.s/{path}`, as bare ASGI: a framework would cost more than all the rest of a message."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable
from functools import lru_cache
from time import perf_counter

from msgspec import Struct
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from rowlift.io.store.devices import checked_id
from rowlift.model.messages import BINARY, JSON, Message, media_type
from rowlift.server.access import Access, Headers, headers_of, peer_of
from rowlift.server.errors import ApiError, too_large
from rowlift.server.hub import Hub
from rowlift.server.metrics import Traffic

PREFIX = "/.s"
PATH_LENGTH = 1024
KEY_LENGTH = 255
REFUSAL = "rowlift.refusal"
"""A key of the scope, with the error if `read` has refused the request already."""

_REMEMBERED = 4096
_KEY = re.compile(rb"[ -~]{1,%d}" % KEY_LENGTH)
_MEDIA_TYPE = re.compile(r"[\w!#$&^.+-]{1,127}/[\w!#$&^.+-]{1,127}", re.ASCII)
_GZIP = (b"gzip", b"x-gzip")
_GZIP_MEMBERS = 64


class Envelope(Struct, frozen=True, gc=False):
    """What the head of a request says of its message."""

    content_type: str
    device: str
    path: str
    key: str | None
    packed: bool
    size: float
    """The body's size, or 0 if it is not declared."""
    started: float

    def around(self, payload: bytes) -> Message:
        return Message(payload, self.content_type, self.device, self.path)


class Ingest:
    """The ingest endpoint. It raises for a message that it refuses, and the caller replies."""

    def __init__(self, hub: Hub, access: Access, traffic: Traffic) -> None:
        self._hub, self._sender, self._traffic = hub, access.sender, traffic
        self._limit = hub.settings.message_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Reuse the fast path's refusal, since checking again would count a wrong key twice.
        if refusal := scope.get(REFUSAL):
            raise refusal
        headers = headers_of(scope["headers"])
        envelope = self.read(scope["method"], scope["path"], headers, peer_of(scope))
        payload = await _whole_body(receive, self._limit)
        if envelope.packed:
            payload = _unpacked(payload, self._limit)
        event_id = await self._hub.accept(envelope.around(payload), envelope.key)
        self.count(envelope.started)
        await respond(event_id, scope, receive, send)

    def read(self, method: str, address: str, headers: Headers, peer: str) -> Envelope:
        started = perf_counter()
        owner, named = self._sender(headers, peer), headers.get(b"x-device-id")
        if method != "POST":
            allow = {"Allow": "POST"}
            raise ApiError(405, "method_not_allowed", "messages are posted", "use POST", allow)
        device = owner if owner and named is None else _device(owner, named)
        path, content_type = _path(address), _content_type(headers.get(b"content-type"))
        key = _checked_key(headers[b"idempotency-key"]) if b"idempotency-key" in headers else None
        packed = b"content-encoding" in headers and _is_gzip(headers[b"content-encoding"])
        # The parser undoes only the chunks of `gzip, chunked`, and says nothing of the rest.
        if headers.get(b"transfer-encoding", b"chunked").lower() != b"chunked":
            raise _unsupported_encoding()
        # The parser has already checked that the length is a number.
        if (size := float(headers.get(b"content-length", 0))) > self._limit:
            raise too_large(self._limit)
        return Envelope(content_type, device, path, key, packed, size, started)

    def offer(
        self, envelope: Envelope, payload: bytes, answer: Callable[[str | Exception], None]
    ) -> None:
        """Queue a payload that is not compressed, and has the size that was declared."""
        self._hub.offer(envelope.around(payload), envelope.key, answer)

    def count(self, started: float) -> None:
        self._traffic.accepted(perf_counter() - started)


def receipt(event_id: str) -> bytes:
    return b'{"id":"%s"}' % event_id.encode()


async def respond(event_id: str, scope: Scope, receive: Receive, send: Send) -> None:
    await Response(receipt(event_id), 202, media_type=JSON)(scope, receive, send)


async def _whole_body(receive: Receive, limit: int) -> bytes:
    body = bytearray()
    while (event := await receive())["type"] == "http.request":
        body += event.get("body", b"")
        if len(body) > limit:
            raise too_large(limit)
        if not event.get("more_body"):
            return bytes(body)
    raise ClientDisconnect


@lru_cache(_REMEMBERED)
def _device(owner: str | None, named: bytes | None) -> str:
    if named is None:
        raise ApiError(
            400,
            "no_device_id",
            "the admin token does not say which device a message is from",
            "name it in the header X-Device-Id, or use the device's own key",
        )
    device = checked_id(named.decode(errors="surrogateescape"))
    if owner not in (None, device):
        raise ApiError(
            403, "forbidden", "this key is another device's", "leave out the header X-Device-Id"
        )
    return device


@lru_cache(_REMEMBERED)
def _path(address: str) -> str:
    path = address[len(PREFIX) :] or "/"
    # U+FFFD is what became of bytes that were not UTF-8.
    readable = path.isprintable() and "\ufffd" not in path
    if not readable or len(path) > PATH_LENGTH or {".", ".."} & set(path.split("/")):
        raise ApiError(
            400,
            "bad_path",
            "that is not a message's path",
            f"use up to {PATH_LENGTH:,} printable characters in UTF-8, with no . or .. segment",
        )
    return path


@lru_cache(256)
def _content_type(header: bytes | None) -> str:
    if not header:
        return BINARY
    if not _MEDIA_TYPE.fullmatch(named := media_type(header.decode("latin-1"))):
        cause = "the Content-Type is not a media type"
        raise ApiError(400, "bad_content_type", cause, "write it as application/json")
    return named


def _checked_key(header: bytes) -> str:
    if not _KEY.fullmatch(header):
        raise ApiError(
            400,
            "bad_idempotency_key",
            "that is not an Idempotency-Key",
            f"use 1 to {KEY_LENGTH} printable ASCII characters",
        )
    return header.decode()


def _is_gzip(header: bytes) -> bool:
    if header.lower() not in (*_GZIP, b"identity", b""):
        raise _unsupported_encoding()
    return header.lower() in _GZIP


def _unsupported_encoding() -> ApiError:
    cause, fix = "that encoding is not supported", "use Content-Encoding: gzip, or none"
    return ApiError(415, "unsupported_encoding", cause, fix, {"Accept-Encoding": "gzip"})


def _unpacked(packed: bytes, limit: int) -> bytes:
    """Decompress gzip, limiting both the size and the members, since each costs a copy."""
    payload = bytearray()
    for _ in range(_GZIP_MEMBERS):
        stream = zlib.decompressobj(zlib.MAX_WBITS | 16)
        try:
            payload += stream.decompress(packed, limit + 1 - len(payload))
        except zlib.error:
            break
        if len(payload) > limit:
            raise too_large(limit)
        if not stream.eof:
            break
        if not (packed := stream.unused_data):
            return bytes(payload)
    raise ApiError(
        400,
        "bad_encoding",
        f"the body is not whole gzip data of at most {_GZIP_MEMBERS} members",
        "compress it in one piece, or leave out Content-Encoding",
    )
