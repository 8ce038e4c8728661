"""Connecting to MySQL or MariaDB, and what its errors mean. None shows the URL's password."""

from __future__ import annotations

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from rowlift.model import secrets
from rowlift.model.delivery import Outage
from rowlift.model.errors import PipelineError, Place, RunError
from rowlift.model.extras import needs_extra

with needs_extra("mysql"):
    import pymysql

__all__ = ["Connection", "MySQLLink", "pymysql"]

Connection = Any
"""PyMySQL's connection, whose stubs leave out the fields of a result."""

_SETTINGS = ("ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "socket")
_SSL_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_DENIED = {1044, 1045, 1130, 1142, 1143, 1227, 1698, 1820, 1862, 3118, 4151}
_PASSING = {1021, 1040, 1053, 1114, 1180, 1203, 1205, 1213, 1226, 1290, 1317, 1836, 1927, 4031}
"""Temporary errors: full disks, too many connections, shutdowns, locks, a read-only replica."""
_OF_THE_CLIENT = range(2000, 3000)
_FIXES = {
    1046: "name the database at the end of the url",
    1060: "give each column its own name with AS",
    1064: "check that the query is one SELECT",
}


class MySQLLink:
    label = "MySQL"
    """What errors call the database. No part of the URL is shown, since any may be a secret."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            port, self._options = parts.port, dict(parse_qsl(parts.query, strict_parsing=True))
            stray = "@" in parts.path + parts.query or "#" in url or parts.netloc.count("@") > 1
            if stray or parts.scheme not in ("mysql", "mariadb"):
                raise ValueError
        except ValueError:
            raise PipelineError(
                "the url cannot be read",
                "write it as mysql://USER:PASSWORD@HOST/DATABASE, with any @ / : ? # or % in the"
                " password percent-encoded, as in %40",
                Place(self.label),
            ) from None
        usual = "VERIFY_CA" if "ssl-ca" in self._options else "PREFERRED"
        self._mode = self._options.get("ssl-mode", usual).upper()
        if self._options.keys() - set(_SETTINGS) or self._mode not in _SSL_MODES:
            fix = f"it takes {', '.join(_SETTINGS)}; ssl-mode is one of {', '.join(_SSL_MODES)}"
            raise PipelineError("the url has an unknown setting", fix, Place(self.label))
        self._password = unquote(parts.password or "")
        self._settings: dict[str, Any] = {
            "host": parts.hostname,
            "port": port or 3306,
            "user": unquote(parts.username or ""),
            "password": self._password.encode(),
            "database": unquote(parts.path[1:]) or None,
            "unix_socket": self._options.get("socket"),
            "ssl_disabled": self._mode == "DISABLED",
        }

    def connect(self) -> Connection:
        """A connection in UTC, whose results are all text or bytes."""
        return pymysql.connect(
            **self._settings,
            ssl=self._ssl_context(),
            charset="utf8mb4",
            conv=pymysql.converters.encoders,  # type: ignore[arg-type]
            init_command="SET time_zone = '+00:00', lock_wait_timeout = 25",
            program_name="rowlift",
        )

    def _ssl_context(self) -> ssl.SSLContext | None:
        options = self._options
        if self._mode == "DISABLED" or (self._mode == "PREFERRED" and "ssl-cert" not in options):
            return None
        try:
            context = ssl.create_default_context(cafile=options.get("ssl-ca"))
            if "ssl-cert" in options:
                context.load_cert_chain(options["ssl-cert"], options.get("ssl-key"))
        except OSError as error:
            cause = f"cannot read the certificates that the url names: {error.strerror}"
            raise RunError(cause, "check their paths", Place(self.label)) from None
        # The certificates that MySQL makes for itself lack extensions that strict checks want.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.check_hostname = self._mode == "VERIFY_IDENTITY"
        if not self._mode.startswith("VERIFY"):
            context.verify_mode = ssl.CERT_NONE
        return context

    def said(self, error: pymysql.MySQLError) -> str:
        said = str(error.args[-1]) or "the connection is closed"
        return secrets.redact(secrets.without(said, [self._password or None]))

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except pymysql.MySQLError as error:
            number, said = error.args[0], self.said(error)
            lost = number in _OF_THE_CLIENT or isinstance(error, pymysql.InterfaceError)
            if lost or number in _PASSING or number in _DENIED:
                raise Outage(said, denied=number in _DENIED) from None
            fix = _FIXES.get(number, "check the parameters")
            raise RunError(said, fix, Place(self.label)) from None
