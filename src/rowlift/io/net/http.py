"""The one HTTP client, and what each status and network failure means for a delivery.

It stands on urllib3, which spends little more than half of httpx2's processor time on a request.
No error names the address or a header, since either may hold a secret.
"""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct

from rowlift.model import secrets
from rowlift.model.delivery import Outage, Refusal
from rowlift.model.errors import PipelineError, Problem
from rowlift.model.messages import media_type

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse, PoolManager
    from urllib3.util import Url

CONNECTIONS = 16
_CONNECT_SECONDS = 5.0
_BLOCK = 64 * 1024
_EXCERPT = 300
_WORD = r"[\w.~+%-]{4,}"
_TOKEN = r"[\w.~+%-]{12,}"


class Interrupted(Outage):
    """The server was reached and gave no answer, which this one request may have caused."""


class Reply(Struct, frozen=True):
    status: int
    content_type: str
    body: bytes
    """The body, cut at most one block past the size that was asked for."""
    whole: bool
    after: float | None
    """The seconds of `Retry-After`."""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


class Client:
    """Posts to one address over kept-alive connections, from any thread. It never retries."""

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str] | None = None,
        *,
        timeout: float = 15.0,
        connections: int = CONNECTIONS,
    ) -> None:
        import logging

        import urllib3

        # urllib3's warnings quote the address, which may be secret.
        logging.getLogger("urllib3").propagate = False
        address = urllib3.util.parse_url(url)
        own = {**_basic_auth(address, "Authorization"), **_titled(headers or {})}
        self._headers = {"User-Agent": "rowlift", **own}
        self._timeout = timeout
        self._manager = _manager(address, timeout, connections)
        self._pool = self._manager.connection_from_host(address.host, address.port, address.scheme)
        forwarded = self._manager.proxy is not None and address.scheme == "http"
        self._origin = f"http://{address.netloc}" if forwarded else ""
        self._path, self._query = address.path or "/", address.query or ""
        # A server may echo just the token of `Bearer token`, or one segment of the path.
        secret = [text for text in (url, *own.values()) if secrets.redact(text) != text]
        words = {word for text in secret for word in re.findall(_WORD, text)} - {"http", "https"}
        # A webhook's address is its credential, even where it is not given as a secret.
        words.update(re.findall(_TOKEN, f"{self._path}?{self._query}"))
        self._hidden = sorted(words, key=len, reverse=True)

    def post(
        self,
        body: bytes,
        headers: Mapping[str, str],
        *,
        path: str = "",
        query: str = "",
        most: int = _BLOCK,
        method: str = "POST",
    ) -> Reply:
        """`path` and `query` are escaped already, and extend the address. Raises Outage.

        The client's own headers win over these. Reading stops after `most` bytes.
        """
        from urllib3.exceptions import HTTPError

        target = self._origin + (self._path.rstrip("/") + path if path else self._path)
        if query := "&".join(filter(None, (self._query, query))):
            target += f"?{query}"
        deadline = time.monotonic() + self._timeout
        try:
            response = self._pool.urlopen(
                method,
                target,
                # Send in blocks: a socket's timeout covers one whole write, which a large body
                # could outlast.
                (body[at : at + _BLOCK] for at in range(0, len(body), _BLOCK)),
                {**headers, **self._headers, "Content-Length": str(len(body))},
                retries=False,
                redirect=False,
                assert_same_host=False,
                preload_content=False,
            )
        except (HTTPError, OSError) as error:
            failure = self._outage(error)
        else:
            return Reply(
                response.status,
                media_type(response.headers.get("Content-Type", "")),
                *_read(response, most, deadline),
                retry_after(response.headers.get("Retry-After")),
            )
        # This is raised outside the `except`, because the library's error holds the address.
        raise failure

    def refusal(self, reply: Reply, position: int = 0) -> Refusal:
        """The refusal for a failed reply. Raises Outage if the message is not the cause."""
        status, cause = reply.status, self.describe(reply)
        denied = status in (401, 403, 407)
        if denied or status == 429 or (status == 503 and reply.after is not None):
            raise Outage(cause, after=reply.after, denied=denied)
        retry = status == 408 or status >= 500
        return Refusal(position, Problem(None, f"http_{status}", cause), retry, reply.after)

    def describe(self, reply: Reply) -> str:
        answer = f"the server answered {reply.status}"
        if 300 <= reply.status < 400:
            return f"{answer}, a redirect, which is not followed; set the final address"
        # Hide secrets before truncating, which could otherwise leave the start of one.
        text = " ".join(self._hide(reply.body[:4096].decode(errors="replace")).split())
        return f"{answer}: {text[:_EXCERPT]}" if text else answer

    def close(self) -> None:
        self._pool.close()

    def _hide(self, text: str) -> str:
        return secrets.without(secrets.printable(text), self._hidden)

    def _outage(self, error: Exception) -> Outage:
        from urllib3 import exceptions

        inner = error.__cause__ or (error.args[-1] if error.args else None)
        reason = getattr(inner, "strerror", None)
        detail = f" ({self._hide(reason)})" if reason else ""
        match error:
            case exceptions.ProxyError():
                return Outage("cannot reach the server through the proxy")
            case exceptions.SSLError():
                return Outage(f"the TLS connection failed{detail}")
            case exceptions.NameResolutionError():
                return Outage(f"cannot find the server's name{detail}")
            case exceptions.NewConnectionError():
                return Outage(f"cannot connect to the server{detail}")
            case exceptions.ConnectTimeoutError():
                return Outage(f"cannot connect to the server within {_CONNECT_SECONDS:g} s")
            case exceptions.ReadTimeoutError():
                return Interrupted(f"the server did not answer within {self._timeout:g} s")
        return Interrupted(f"the connection ended without an answer{detail}")


def retry_after(header: str | None) -> float | None:
    """Seconds from now, whether the header gives those or a date."""
    if not header:
        return None
    if re.fullmatch(r"\s*[0-9]{1,12}(\.[0-9]+)?\s*", header):
        return float(header)
    from email.utils import mktime_tz, parsedate_tz

    try:
        date = parsedate_tz(header)
        return max(0.0, mktime_tz(date) - time.time()) if date else None
    except (ValueError, OverflowError):
        return None


def _read(response: BaseHTTPResponse, most: int, deadline: float) -> tuple[bytes, bool]:
    """The body, and whether that is all of it. The status stands even if the body breaks off."""
    from urllib3.exceptions import HTTPError

    body = bytearray()
    try:
        while block := response.read1(_BLOCK, decode_content=True):
            body += block
            if len(body) > most or time.monotonic() > deadline:
                break
        else:
            return bytes(body), True
    except (HTTPError, OSError):
        pass
    response.close()
    response.release_conn()
    return bytes(body), False


def _titled(headers: Mapping[str, str]) -> dict[str, str]:
    """Normalise header names, so that a name given twice in different case is sent once."""
    return {name.title(): value.strip() for name, value in headers.items()}


def _basic_auth(address: Url, header: str) -> dict[str, str]:
    from urllib.parse import unquote

    return {header: basic_credentials(unquote(address.auth))} if address.auth else {}


def basic_credentials(user_and_password: str) -> str:
    from base64 import b64encode

    pair = user_and_password if ":" in user_and_password else user_and_password + ":"
    return "Basic " + b64encode(pair.encode()).decode()


def _manager(address: Url, seconds: float, connections: int) -> PoolManager:
    import urllib3

    timeout = urllib3.Timeout(connect=_CONNECT_SECONDS, read=seconds)
    if not (proxy := _proxy_for(address)):
        return urllib3.PoolManager(maxsize=connections, timeout=timeout)
    with suppress(ValueError):
        via = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        return urllib3.ProxyManager(
            via._replace(auth=None).url,
            proxy_headers=_basic_auth(via, "Proxy-Authorization"),
            maxsize=connections,
            timeout=timeout,
        )
    raise PipelineError(
        f"the variable {address.scheme}_proxy is not the address of an HTTP proxy",
        "correct it, or list this server in no_proxy",
    )


def _proxy_for(address: Url) -> str | None:
    """The environment's proxy.

    Loopback addresses bypass it, as they would mean the proxy's host.
    """
    from urllib.request import getproxies, proxy_bypass

    if re.fullmatch(r"(.+\.)?localhost|127(\.\d+){3}|\[::1\]", address.host or ""):
        return None
    return None if proxy_bypass(address.netloc or "") else getproxies().get(address.scheme or "")
