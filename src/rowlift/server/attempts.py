"""A limit on wrong tokens and keys, which holds back their sender and nobody else.

A client is the address that connects, together with the one that a proxy says it is forwarding
for. Anyone can write that header, so all clients of one address also share a larger limit. One
client behind a proxy is stopped by its own limit long before it could use up the shared one.
"""

from __future__ import annotations

import ipaddress
import logging
import math
import time
from collections import OrderedDict

from msgspec import Struct

from rowlift.server.errors import ApiError
from rowlift.server.hosts import split_host

WINDOW_SECONDS = 60
MOST_FROM_A_CLIENT = 10
MOST_FROM_AN_ADDRESS = 100

_MOST_REMEMBERED = 10_000

log = logging.getLogger(__name__)


class ClientAddress(Struct, frozen=True):
    address: str
    forwarded_for: str

    @classmethod
    def of(cls, peer: str, forwarded_for: bytes) -> ClientAddress:
        """Identify a client.

        Only the header's last entry is the proxy's: a client can forge the rest.
        """
        last = forwarded_for.decode("latin-1").rpartition(",")[2].strip()
        return cls(_network(peer), _network(last) or _network(split_host(last)[0]))


def _network(text: str) -> str:
    """An IPv4 address, or an IPv6 address's /64, which one client may own. Empty if invalid."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return ""
    if isinstance(address, ipaddress.IPv4Address):
        return str(address)
    return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))


class _Window(Struct):
    ends: float
    count: int = 0


class Attempts:
    """Counts each client's wrong guesses. Only the event loop's thread may use it."""

    def __init__(self, what: str) -> None:
        self._what = what
        self.windows: OrderedDict[ClientAddress | str, _Window] = OrderedDict()
        """Each client's window, earliest end first. While there are none, nobody is held back."""

    def require_room(self, client: ClientAddress) -> None:
        now = time.monotonic()
        while self.windows and next(iter(self.windows.values())).ends <= now:
            self.windows.popitem(last=False)
        for who, most in (client, MOST_FROM_A_CLIENT), (client.address, MOST_FROM_AN_ADDRESS):
            if (window := self.windows.get(who)) and window.count >= most:
                seconds = math.ceil(window.ends - now)
                raise ApiError(
                    429,
                    "too_many_attempts",
                    f"too many wrong {self._what} have come from this address",
                    f"wait {seconds} s, and then send the right one",
                    {"Retry-After": str(seconds)},
                )

    def note_wrong(self, client: ClientAddress) -> None:
        for who in client.address, client:
            window = self.windows.setdefault(who, _Window(time.monotonic() + WINDOW_SECONDS))
            window.count += 1
        if window.count == MOST_FROM_A_CLIENT:
            about = {"address": client.address, "forwarded_for": client.forwarded_for or None}
            log.warning("too many wrong %s", self._what, extra=about)
        while len(self.windows) > _MOST_REMEMBERED:
            self.windows.popitem(last=False)
