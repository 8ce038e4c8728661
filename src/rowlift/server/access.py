"""Who may do what. A request needs the admin token or a session unless it is listed here."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from hmac import compare_digest

from starlette.requests import cookie_parser
from starlette.types import Scope

from rowlift.io.store.devices import KEY_PREFIX, Devices
from rowlift.server.attempts import Attempts, ClientAddress
from rowlift.server.credentials import Passes
from rowlift.server.errors import ApiError
from rowlift.server.hosts import Hosts, is_loopback, split_host

Headers = dict[bytes, bytes]

PROBE = "/health"
SESSION = "/api/session"
LOCALLY_OPEN = "/sample/"

_READING = ("GET", "HEAD")
_SESSION_SECONDS = 12 * 3600
_TICKET_SECONDS = 600
_OWN_SITE = (b"same-origin", b"none")
_PROXY_HEADERS = (b"forwarded", b"via", b"x-real-ip", b"x-forwarded-")
_SINGLE = (b"host", b"origin", b"authorization", b"x-device-id", b"idempotency-key")
_CHALLENGE = {"WWW-Authenticate": 'Bearer realm="rowlift"'}


def is_open(method: str, path: str) -> bool:
    """Whether a request needs no credentials: the probe, signing in or out, or a static file."""
    if method in _READING:
        return path in (PROBE, "/") or path.startswith("/static/")
    return path == SESSION and method in ("POST", "DELETE")


def headers_of(pairs: Sequence[tuple[bytes, bytes]]) -> Headers:
    headers = dict(pairs)
    if len(headers) != len(pairs):
        # Refuse a repeated header, since a proxy in front might have believed the other value.
        names = [name for name, _ in pairs]
        for name in _SINGLE:
            if names.count(name) > 1:
                cause = f"the header {name.decode()} is given more than once"
                raise ApiError(400, "repeated_header", cause, "send it once")
    return headers


def cookie_name(headers: Headers) -> str:
    """The session cookie's name. It includes the port, since browsers share cookies among ports."""
    return f"rowlift_session{split_host(headers.get(b'host', b'').decode('latin-1'))[1]}"


def session_of(headers: Headers) -> str:
    cookies = cookie_parser(headers.get(b"cookie", b"").decode("latin-1"))
    return cookies.get(cookie_name(headers), "")


def peer_of(scope: Scope) -> str:
    return str(scope["client"][0]) if scope.get("client") else ""


def unauthorized(cause: str, fix: str) -> ApiError:
    return ApiError(401, "unauthorized", cause, fix, _CHALLENGE)


class Access:
    def __init__(self, token: str, devices: Devices, hosts: Hosts | None = None) -> None:
        self.token, self.devices, self.hosts = token, devices, hosts or Hosts()
        self.sessions = Passes(_SESSION_SECONDS)
        self.tickets = Passes(_TICKET_SECONDS)
        """Single-use tickets that sign in without the token, and so are safe in an address."""
        self._token = token.encode()
        self._bearer = b"Bearer " + self._token
        self._check_host = lru_cache(256)(self._require_host)
        self._wrong_tokens, self._wrong_keys = Attempts("tokens"), Attempts("keys")
        """Counted separately, so that a device whose key was removed cannot lock the admin out."""

    def is_token(self, given: bytes, headers: Headers, peer: str) -> bool:
        """Whether this is the admin token. Raises after too many wrong guesses, even if it is."""
        client = ClientAddress.of(peer, headers.get(b"x-forwarded-for", b""))
        # A key is too long to guess, so only what is not shaped like one needs to be held back.
        is_key = given.startswith(KEY_PREFIX.encode()) and not self.token.startswith(KEY_PREFIX)
        attempts = self._wrong_keys if is_key else self._wrong_tokens
        attempts.require_room(client)
        if not (right := compare_digest(given, self._token)):
            attempts.note_wrong(client)
        return right

    def admit(self, method: str, path: str, headers: Headers, peer: str) -> None:
        """Raise unless a request, other than ingest, is allowed.

        A websocket's method is CONNECT.
        """
        if path == PROBE and method in _READING:
            return
        self._check_site(headers)
        if is_open(method, path):
            return
        if method in _READING and path.startswith(LOCALLY_OPEN) and self._is_local(headers):
            return
        if self._identify(method, headers, peer) is not None:
            raise ApiError(
                403, "forbidden", "a device key can only send messages", "use the admin token"
            )

    def sender(self, headers: Headers, peer: str) -> str | None:
        """The device whose key a message came with, or None for the admin."""
        self._check_site(headers)
        given = headers.get(b"authorization", b"")
        if not self._wrong_tokens.windows and compare_digest(given, self._bearer):
            return None
        return self._identify("POST", headers, peer)

    def _identify(self, method: str, headers: Headers, peer: str) -> str | None:
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer":
            if device := self.devices.owner_of(given := given.lstrip()):
                return device
            if self.is_token(given, headers, peer):
                return None
            raise unauthorized(
                "that is neither the admin token nor a device's key",
                "use the token that the server named when it started, or run: rowlift device add",
            )
        if not self.sessions.holds(session_of(headers)):
            raise unauthorized(
                "this needs a token or a device's key", "send it as Authorization: Bearer TOKEN"
            )
        # SameSite treats all ports and subdomains of a site as one, so it is not enough.
        site = headers.get(b"sec-fetch-site")
        vouched = method in _READING or b"origin" in headers or site == b"same-origin"
        if not vouched or (site is not None and site not in _OWN_SITE):
            raise _cross_site()
        return None

    def _check_site(self, headers: Headers) -> None:
        host = headers.get(b"host", b"")
        self._check_host(host)
        if b"origin" in headers and headers[b"origin"].partition(b"://")[2].lower() != host.lower():
            raise _cross_site()

    def _require_host(self, host: bytes) -> None:
        if not self.hosts.allows(host.decode("latin-1")):
            raise ApiError(
                403,
                "unknown_host",
                "this server does not answer to the name in the Host header",
                "start it with --allow-host and that name",
            )

    def _is_local(self, headers: Headers) -> bool:
        return (
            self.hosts.loopback
            and is_loopback(split_host(headers[b"host"].decode("latin-1"))[0])
            and not any(name.startswith(_PROXY_HEADERS) for name in headers)
            and headers.get(b"sec-fetch-site", b"none") in _OWN_SITE
        )


def _cross_site() -> ApiError:
    return ApiError(
        403,
        "cross_site",
        "the request does not come from this server's own page",
        "call it from a program with the token; behind a proxy, pass the Host header on unchanged",
    )
