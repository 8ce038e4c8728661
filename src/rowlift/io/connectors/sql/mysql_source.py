"""A query on MySQL or MariaDB, streamed from a read-only transaction.

PyMySQL decodes rows in Python, which would keep the supervisor busy. So each row's packet is taken
from its connection as it came, and a worker decodes it. That uses two private attributes, for which
PyMySQL is pinned.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import replace

from rowlift.io.connectors.sql.database import Name
from rowlift.io.connectors.sql.fits import shortest_single
from rowlift.io.connectors.sql.mysql_link import MySQLLink, pymysql
from rowlift.io.connectors.sql.rows import Heading, not_utf8
from rowlift.io.connectors.sql.source import Chunks, SqlReader, reading
from rowlift.io.connectors.sql.text_rows import TextChunk
from rowlift.io.formats.cell_grid import Texts
from rowlift.model.delivery import Outage
from rowlift.model.types import Type, json_type

if TYPE_CHECKING:
    import polars as pl

# The server drops a client that reads slowly, as one does while its functions wait.
_SETTINGS = ("SET net_write_timeout = 86400", "SET SESSION TRANSACTION READ ONLY")
_INTEGERS = {1: 0, 2: 1, 13: 1, 9: 2, 3: 2, 8: 3}
"""By the protocol's number for a type, its index in `_INTEGER_KINDS` unless it is unsigned."""
_INTEGER_KINDS = ("byte", "short", "int", "long", "big_integer")
_KINDS = {4: "float", 5: "double", 6: "string", 10: "date", 11: "time", 12: "datetime"}
_DECIMAL, _TIMESTAMP, _JSON = 246, 7, 245
_UNSIGNED, _BINARY = 32, 63
_NULL, _END, _ERROR = 0xFB, 0xFE, 0xFF
_LENGTH_BYTES = {0xFC: 2, 0xFD: 3, 0xFE: 8}
_FULL_PACKET = 0xFFFFFF
_SURROGATE = re.compile(rb"\xed[\xa0-\xbf]")


class _Chunk(TextChunk, frozen=True):
    """A chunk whose `data` is a list of rows in the text protocol: each value after its length."""

    def only(self, lines: Sequence[int]) -> Self:
        return replace(self, data=list(map(self.data.__getitem__, lines)), height=len(lines))

    def texts(self) -> list[Texts]:
        data, types = b"".join(self.data), self.types()
        # With one character for each byte, ASCII needs no further decoding.
        text, at, end = data.decode("latin-1"), 0, len(data)
        cells: Texts = []
        add = cells.append
        while at < end:
            size, at = data[at], at + 1
            if size >= _NULL:
                if size == _NULL:
                    add(None)
                    continue
                start, at = at, at + _LENGTH_BYTES[size]
                size = int.from_bytes(data[start:at], "little")
            add(text[at : (at := at + size)])
        return [_decoded(it, cells[at :: len(types)]) for at, it in enumerate(types)]

    def series(self) -> list[pl.Series]:
        """Take the first value off every row at once, then the second, and so on."""
        import polars as pl

        if max(map(len, self.data)) >= 1 << 16:
            return super().series()
        frame, columns = pl.DataFrame({"rest": pl.Series(self.data, dtype=pl.Binary)}), []
        rest, start, size = pl.col("rest").bin, pl.col("start"), pl.col("size")
        first = rest.get(0).cast(pl.Int64)
        two_bytes = rest.get(1, null_on_oob=True) + 256 * rest.get(2, null_on_oob=True).cast(
            pl.Int64
        )
        for declared in self.types():
            frame = frame.with_columns(
                start=pl.when(first > _NULL).then(3).otherwise(1),
                size=pl.when(first < _NULL).then(first).when(first > _NULL).then(two_bytes),
            ).select(
                value=pl.when(size.is_not_null()).then(rest.slice(start, size.fill_null(0))),
                rest=rest.slice(start + size.fill_null(0)),
            )
            values = frame["value"]
            texts = values.bin.encode("hex") if declared.kind == "bytes" else values.cast(pl.String)
            if declared.kind == "float":
                texts = pl.Series(_decoded(declared, texts.to_list()), dtype=pl.String)
            elif declared.zone:
                texts = texts.zip_with(texts.str.starts_with("0000"), texts + "+00:00")
            columns.append(texts)
        return columns

    def may_be_unreadable(self) -> bool:
        return super().may_be_unreadable() or self._has_surrogates()

    def _has_surrogates(self) -> bool:
        """MySQL lets half of a surrogate pair into a column, though that is not UTF-8."""
        return _SURROGATE.search(b"".join(self.data)) is not None

    def cells(self) -> list[Sequence[Any]]:
        rows = super().cells()
        return [list(map(_readable, it)) for it in rows] if self._has_surrogates() else rows


def _readable(value: Any) -> Any:
    if type(value) is str and _SURROGATE.search(data := value.encode(errors="surrogateescape")):
        return not_utf8(data)
    return value


def _decoded(declared: Type, cells: Texts) -> Texts:
    if declared.kind == "bytes":
        return [it and it.encode("latin-1").hex() for it in cells]
    if declared.kind == "float":
        return [it and repr(shortest_single(float(it))) for it in cells]
    if declared.zone:
        return [it if not it or it.startswith("0000") else it + "+00:00" for it in cells]
    if "".join(filter(None, cells)).isascii():
        return cells
    return [it and it.encode("latin-1").decode(errors="surrogateescape") for it in cells]


class MySQLReader(SqlReader):
    def __init__(self, url: str) -> None:
        self._link = MySQLLink(url)

    @contextmanager
    def connected(self) -> Iterator[None]:
        link = self._link
        with reading(link.label), link.failures(), closing(link.connect()) as self._connection:
            for statement in _SETTINGS:
                self._connection.query(statement)
            yield

    def quoted(self, *name: str) -> str:
        """The query is in the server's own sql_mode, in which double quotes may make text."""
        return ".".join("`" + it.replace("`", "``") + "`" for it in name)

    def bound(self, text: str, is_number: bool) -> str:
        return text if is_number else "'" + text.removesuffix("+00:00") + "'"

    def heading(self, query: str) -> Heading:
        self._connection.query(f"SELECT * FROM ({query}) q LIMIT 0")
        fields = self._connection._result.fields
        types = {it.name: _declared(it) for it in fields}
        return Heading(self._link.label, tuple(it.name for it in fields), types)

    def is_unique(self, table: Name, column: str) -> bool:
        return [column] in unique_indexes(self._connection.cursor(), self.quoted(*table))

    def chunks(self, query: str, heading: Heading, most_bytes: int) -> Chunks:
        if any(it.kind == "float" for it in heading.types.values()):
            query = self._with_doubles(query, heading)
        self._connection.query(query, unbuffered=True)
        # Otherwise PyMySQL would try to read the rest of the rows as it closes.
        self._connection._result.unbuffered_active = False
        rows, size = [], 0
        for row in _packets(self._connection._rfile.read):
            rows.append(row)
            if (size := size + len(row)) >= most_bytes:
                yield _Chunk(heading, rows, len(rows), size)
                rows, size = [], 0
        if rows:
            yield _Chunk(heading, rows, len(rows), size)

    def _with_doubles(self, query: str, heading: Heading) -> str:
        """The server spells a FLOAT with only six digits, so each is selected as a DOUBLE."""
        # MariaDB keeps an inner ORDER BY only under a LIMIT. If this fails, the query has its own.
        if "order" in query.lower():
            with suppress(pymysql.ProgrammingError):
                self._connection.query(f"SELECT * FROM ({query} LIMIT 0) q LIMIT 0")
                query += f" LIMIT {2**63 - 1}"
        chosen = (
            ("CAST({} AS DOUBLE)" if it.kind == "float" else "{}").format(self.quoted(name))
            for name, it in heading.types.items()
        )
        return f"SELECT {', '.join(chosen)} FROM ({query}) q"


def _packets(read: Any) -> Iterator[bytes]:
    """Each row of a result. A packet has three bytes of length and one of sequence."""
    earlier = b""
    try:
        while len(head := read(4)) == 4:
            size = head[0] | head[1] << 8 | head[2] << 16
            if len(body := read(size)) < size:
                break
            if size == _FULL_PACKET:
                earlier += body
            elif earlier:
                yield earlier + body
                earlier = b""
            elif body[0] < _END:
                yield body
            elif body[0] == _ERROR:
                pymysql.err.raise_mysql_exception(body)
            else:
                return
    except OSError as error:
        raise Outage(f"the connection was lost during the query: {error}") from None
    raise Outage("the connection was lost during the query")


def _declared(field: Any) -> Type:
    number, unsigned = field.type_code, bool(field.flags & _UNSIGNED)
    if number in _INTEGERS:
        return Type(_INTEGER_KINDS[_INTEGERS[number] + unsigned])
    if number == _DECIMAL:
        digits = field.length - (field.scale > 0) - (not unsigned)
        return Type("decimal", precision=max(digits, field.scale), scale=field.scale)
    if number == _TIMESTAMP:
        return Type("datetime", zone="UTC")
    if number == _JSON:
        return json_type(field.name)
    return Type(_KINDS.get(number) or ("bytes" if field.charsetnr == _BINARY else "string"))


def unique_indexes(cursor: Any, table: str) -> list[list[str | None]]:
    """The columns of each unique index. A prefix of a column, or an expression, is None."""
    cursor.execute(f"SHOW INDEX FROM {table}")
    indexes: dict[str, list[str | None]] = {}
    for _, repeats, index, _, column, _, _, prefix, *_ in cursor.fetchall():
        if repeats == "0":
            indexes.setdefault(index, []).append(None if prefix else column)
    return list(indexes.values())
