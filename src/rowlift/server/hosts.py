"""The names that a server answers to.

Checking them stops DNS rebinding, in which another site points its own name at this server.
"""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from rowlift.model.errors import PipelineError

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.*-]+))(?::([0-9]{1,5}))?")


def split_host(authority: str) -> tuple[str, str]:
    """The name and the port of a `Host` header. Both are empty if it is malformed."""
    found = _AUTHORITY.fullmatch(authority.lower())
    return ((found[1] or found[2]).removesuffix("."), found[3] or "") if found else ("", "")


def is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"


def checked_name(written: str) -> str:
    name = written.lower() if _address(written) else split_host(written)[0]
    if not name:
        raise PipelineError(
            f'"{written}" is not a host name', "write it as rowlift.example.com or *.example.com"
        )
    return name


class Hosts:
    def __init__(self, names: Iterable[str] = (), *, loopback: bool = True) -> None:
        self.loopback = loopback
        """Whether only this machine can connect."""
        self._patterns = tuple(map(checked_name, names))

    def allows(self, authority: str) -> bool:
        name = split_host(authority)[0]
        # An IP address is safe from DNS rebinding, and is how probes and scrapers name a pod.
        if is_loopback(name) or (not self.loopback and _address(name)):
            return True
        return bool(name) and any(fnmatchcase(name, it) for it in self._patterns)


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None
