"""What a Postgres type is made of, and what only the server can say about a value."""

from __future__ import annotations

from contextlib import suppress
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import psycopg

_TYPE = """
    SELECT typname, typtype, typbasetype, typtypmod, typdefault IS NOT NULL,
           CASE WHEN typcategory = 'A' THEN typelem END, typrelid, format_type(oid, -1)
    FROM pg_type WHERE oid = %s::oid
"""
_ATTRIBUTES = """
    SELECT attname, atttypid, atttypmod FROM pg_attribute
    WHERE attrelid = %s::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_PART = {
    "r": "SELECT rngsubtype FROM pg_range WHERE rngtypid = %s::oid",
    "m": "SELECT rngtypid FROM pg_range WHERE rngmultitypid = %s::oid",
}
_MONEY = "SELECT 1234567::numeric::money::text, (-1234567)::numeric::money::text"
_INTERVAL = (
    "SELECT exact::text FROM (SELECT %s::text::interval) it(exact)"
    " WHERE exact::{}::text = exact::text"
)


class Base(NamedTuple):
    """A type, under any domain."""

    name: str
    """The name in pg_type."""
    modifier: int
    cast: str
    """A spelling of the type that can be cast to without truncating a value."""
    form: str
    """`scalar`, `array`, `range`, `multirange` or `composite`."""
    parts: tuple[Base, ...]
    """The types of the elements, the bounds, the ranges or the attributes."""
    names: tuple[str, ...] = ()
    """The names of its attributes."""
    has_default: bool = False

    @property
    def holds_json(self) -> bool:
        return self.name in ("json", "jsonb") or any(it.holds_json for it in self.parts)


class Types:
    """Asks the server about types, and caches the answers for as long as the connection lasts."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection
        self.base = cache(self._base)
        self.interval = lru_cache(maxsize=4096)(self._interval)
        self.encoding = connection.info.parameter_status("server_encoding")
        self._held: set[str] = set()
        self._lacked: set[str] = set()

    def _base(self, oid: int, modifier: int) -> Base:
        ask = self._connection.execute
        ((name, sort, under, own_modifier, default, item, table, cast),) = ask(_TYPE, [oid])
        if sort == "d":
            base = self.base(under, max(modifier, own_modifier))
            return base._replace(has_default=True) if default else base
        if item:
            return Base(name, modifier, cast, "array", (self.base(item, modifier),))
        if sort in _PART:
            ((part,),) = ask(_PART[sort], [oid])
            form = "range" if sort == "r" else "multirange"
            return Base(name, modifier, cast, form, (self.base(part, -1),))
        attributes = ask(_ATTRIBUTES, [table]).fetchall() if sort == "c" else []
        parts = tuple(self.base(*it[1:]) for it in attributes)
        names = tuple(it[0] for it in attributes)
        return Base(name, modifier, cast, "composite" if parts else "scalar", parts, names)

    @cached_property
    def money(self) -> tuple[str, str]:
        """How the server spells a positive and a negative amount."""
        ((positive, negative),) = self._connection.execute(_MONEY)
        return positive, negative

    def _interval(self, modifier: int, cell: str) -> str | None:
        """The interval in the server's own spelling, or None if this modifier would change it."""
        ask = self._connection.execute
        ((spelt,),) = ask("SELECT format_type('interval'::regtype, %s::int)", [modifier])
        with suppress(psycopg.DataError), self._connection.transaction():
            found = ask(_INTERVAL.format(spelt).encode(), [cell]).fetchone()
            return found[0] if found else None
        return cell

    def lacking(self, text: str) -> set[str]:
        """The characters of this text that the database's encoding has no code for."""
        if self.encoding in ("UTF8", "SQL_ASCII") or text.isascii():
            return set()
        characters = set(text) - {"\0"}
        self._sort_out(list(characters - self._held - self._lacked))
        return characters & self._lacked

    def _sort_out(self, characters: list[str]) -> None:
        if not characters:
            return
        try:
            with self._connection.transaction():
                self._connection.execute("SELECT %s::text IS NULL", ["".join(characters)])
            self._held.update(characters)
        except psycopg.errors.UntranslatableCharacter:
            if len(characters) == 1:
                self._lacked.update(characters)
            else:
                self._sort_out(characters[::2])
                self._sort_out(characters[1::2])
