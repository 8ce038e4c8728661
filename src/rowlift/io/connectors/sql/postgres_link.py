"""Connecting to Postgres, and what its errors mean. None of them shows the URL's password."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rowlift.model import secrets
from rowlift.model.delivery import Outage
from rowlift.model.errors import PipelineError, Place, RunError
from rowlift.model.extras import needs_extra

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
    "fallback_application_name": "rowlift",
}
_PASSING = ("08", "40", "53", "55P03", "57", "58", "25006")
"""Temporary SQLSTATEs: connections, deadlocks, resources, locks, shutdowns, disks, a standby."""
_DENIED = re.compile(r'authentication failed|no password|pg_hba\.conf|role ".*" does not exist')
_FIXES = {
    "42P10": "give the table a primary key or a unique index on just the key's columns",
    "42601": "check that the query is one SELECT",
}


class PostgresLink:
    label = "PostgreSQL"
    """What errors call the database. No part of the URL is shown, since any may be a secret."""

    def __init__(self, url: str) -> None:
        # Catch an unescaped @ or / in the password first: the parser would quote it, or read a
        # host.
        stray = re.match(r"\w+://[^/@]*(?:@[^/?]*@|:[^/?@]*[^\d/?@\]][^/@]*/.*@|:\d*/[^?]*@)", url)
        try:
            settings = None if stray else conninfo_to_dict(url)
        except (psycopg.Error, ValueError):
            settings = None
        if settings is None:
            raise PipelineError(
                "the url cannot be read",
                "write it as postgresql://USER:PASSWORD@HOST/DATABASE, with any @ / : ? % or space"
                " in the password percent-encoded, as in %40",
                Place(self.label),
            )
        self._settings: dict[str, Any] = {**_DEFAULTS, **settings, "client_encoding": "UTF8"}

    def connect(self) -> psycopg.Connection[Any]:
        # A pooler may hand each transaction another session, which lacks prepared statements.
        return psycopg.connect(prepare_threshold=None, **self._settings)

    def said(self, error: psycopg.Error) -> str:
        said = error.diag.message_primary or " ".join(str(error).split())
        return secrets.redact(secrets.without(said, [self._settings.get("password")]))

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            state, said = error.sqlstate or "", self.said(error)
            if error.diag.source_function == "exec_stmt_raise":
                said = f"a function or trigger raised {state}: {said}"
            if state.startswith(("28", "42501")) or (not state and _DENIED.search(str(error))):
                raise Outage(said, denied=True) from None
            lost = not state and isinstance(error, psycopg.OperationalError)
            if state.startswith(_PASSING) or (lost and "does not exist" not in said):
                raise Outage(said) from None
            fix = _FIXES.get(state) or error.diag.message_hint or "check the parameters"
            raise RunError(said, fix, Place(self.label)) from None
