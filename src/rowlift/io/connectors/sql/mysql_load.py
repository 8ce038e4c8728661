"""Gets a block into MySQL or MariaDB: by INSERTs, halved around the rows that it refuses.

LOAD DATA LOCAL is no use here. MySQL turns it off by default, and it makes every error a warning.
"""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

from rowlift.io.connectors.sql.blocks import Block, BlockField, replaced, with_replaced
from rowlift.io.connectors.sql.database import Load, listed, quoted
from rowlift.io.connectors.sql.mysql_fits import NUMERIC
from rowlift.io.connectors.sql.newer import find_older
from rowlift.io.formats.cell_grid import Texts
from rowlift.model.errors import Problem

if TYPE_CHECKING:
    import polars as pl

_SPECIAL = {"\\": r"\\", "'": r"\'", "\t": r"\t", "\n": r"\n"}
_ESCAPED = {spelling: character for character, spelling in _SPECIAL.items()}
_ESCAPE = re.compile(r"\\.")
_BETWEEN = ",\t"
_STATEMENT_ROWS = 1000
"""The server takes longer for each row of a larger statement."""
_FEW_ROWS = 8
_MOST_FAILURES_IN_A_ROW = 16
_LOSSY = {1265, 1406}
"""The errors and warnings for a value that was rounded or cut."""
_ABOUT_A_ROW = _LOSSY | {1118, 1264, 1292, 1300, 1364, 1366, 1367, 1369, 1411, 1416, 1526, 3819}
_ABOUT_A_ROW |= {3751, 3854, 3988}
_STATES_OF_A_ROW = ("21", "22", "23", "45")
_NO_TEMPORARY_TABLES = 1044
_STAGE, _PLACE = "rowlift_stage", "rowlift_place_in_the_input"

Form = tuple[int, ...]
"""The fields that a record gives."""


class ValuesBlock(Block):
    """A line of SQL literals for each record. All are quoted, but for a column of booleans."""

    _split: list[str] | None = None

    @classmethod
    def pack(cls, fields: Sequence[BlockField], columns: Sequence[Texts]) -> bytes:
        return _lines(list(map(_literals, columns, map(_is_boolean, fields))))

    @classmethod
    def pack_frame(cls, fields: Sequence[BlockField], frame: pl.DataFrame) -> bytes:
        import polars as pl

        texts = [pl.nth(at).cast(pl.String) for at in range(frame.width)]
        literals = (
            (text if _is_boolean(field) else "'" + text + "'").fill_null("NULL")
            for field, text in zip(fields, texts, strict=True)
        )
        lines = with_replaced(frame, _SPECIAL).select(pl.concat_str(literals, separator=_BETWEEN))
        lines.write_csv(buffer := io.BytesIO(), include_header=False, quote_style="never")
        return buffer.getvalue()

    def cells(self, index: int) -> Texts:
        if self._split is None:
            self._split = str(self.data, "utf-8").replace("\n", _BETWEEN).split(_BETWEEN)[:-1]
        literals = self._split[index :: len(self.fields)]
        cells = [it[1:-1] if it[0] == "'" else None if it == "NULL" else it for it in literals]
        if "\\" not in "".join(literals):
            return cells
        return [it and _ESCAPE.sub(lambda found: _ESCAPED[found[0]], it) for it in cells]


def _is_boolean(field: BlockField) -> bool:
    return field.seen.kinds == {"boolean"}


def _literals(values: list[Any], bare: bool = False) -> list[str]:
    if bare:
        return [it or "NULL" for it in values]
    if set(map(type, values)) <= {str, type(None)}:
        return ["NULL" if it is None else f"'{it}'" for it in replaced(values, _SPECIAL)]
    return list(map(literal, values))


def literal(value: str | bytes | int | None) -> str:
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    return str(value) if isinstance(value, int) else _literals([value])[0]


def _lines(columns: list[list[str]]) -> bytes:
    return "\n".join([*map(_BETWEEN.join, zip(*columns, strict=True)), ""]).encode()


class _Refused(Exception):
    """The arguments are the server's number for an error or a warning, and its message."""


class Loader:
    def __init__(self, execute: Callable[..., Any], load: Load, most_bytes: int, aliases: bool):
        """`aliases` says whether an upsert names its new row, as in MySQL, or calls VALUES()."""
        self._execute, self._load, self._most, self._aliases = execute, load, most_bytes, aliases
        self._table, self._every = quoted(*load.table.name), tuple(load.fields)
        self._key = list(map(load.index_of, load.key))
        self._failures = 0

    def run(self) -> None:
        load = self._load
        given = load.given() if load.key else None
        runs = groupby(load.kept(), given.__getitem__) if given else [(self._every, load.kept())]
        for form, run in runs:
            positions = list(run)
            for start in range(0, len(positions), _STATEMENT_ROWS):
                self._failures = 0
                self._write_or_halve(form, positions[start : start + _STATEMENT_ROWS])

    def present(self, positions: Sequence[int]) -> set[int]:
        found = set()
        for at in positions:
            # A key that the server cannot read is refused when its record is written.
            with suppress(_Refused):
                if self._held(at) == (None,):
                    found.add(at)
        return found

    @cached_property
    def _columns(self) -> dict[int, list[str]]:
        load, columns = self._load, {}
        for index, (field, column) in load.fields.items():
            bare = _is_boolean(field) and column.details.name in NUMERIC
            columns[index] = _literals(load.column(index), bare)
            for at in field.absent if column.has_default else ():
                columns[index][at] = "DEFAULT"
        return columns

    @cached_property
    def _order(self) -> list[Any]:
        assert self._load.newer_by
        return self._load.column(self._load.index_of(self._load.newer_by.name))

    @cached_property
    def _rows(self) -> list[bytes]:
        load = self._load
        if not load.fields:
            return [b""] * load.block.height
        respelt = any(
            (field.absent and column.has_default)
            or (_is_boolean(field) and column.details.name not in NUMERIC)
            for field, column in load.fields.values()
        )
        if load.values or respelt or len(load.fields) < len(load.block.fields):
            return _lines(list(self._columns.values())).split(b"\n")
        return bytes(load.block.data).split(b"\n")

    def _values(self, form: Form, positions: Sequence[int]) -> bytes:
        if form != self._every:
            data = _lines([[self._columns[index][at] for at in positions] for index in form])
        else:
            data = b"\n".join([*map(self._rows.__getitem__, positions), b""])
        return b"(%b)" % data[:-1].replace(b"\n", b"),(")

    def _names(self, form: Sequence[int]) -> list[str]:
        return [self._load.fields[index][1].name for index in form]

    def _write_or_halve(self, form: Form, positions: list[int]) -> None:
        few = len(positions) <= (_FEW_ROWS if self._failures else 1)
        if few or self._failures >= _MOST_FAILURES_IN_A_ROW:
            for at in positions:
                self._attempt([at], partial(self._write_one, form, at))
        elif self._attempt(positions, lambda: self._write_all(form, positions)):
            self._failures = 0
        else:
            self._failures += 1
            middle = len(positions) // 2
            self._write_or_halve(form, positions[:middle])
            self._write_or_halve(form, positions[middle:])

    def _attempt(self, positions: list[int], write: Callable[[], object]) -> bool:
        """Write under a savepoint, since a statement that only warns is not undone."""
        self._execute("SAVEPOINT rowlift")
        try:
            write()
        except _Refused as refused:
            self._execute("ROLLBACK TO rowlift")
            number, said = refused.args
            if len(positions) == 1:
                cause = (
                    f"the database refused it: {re.sub(' at row 1$', '', said)} (error {number})"
                )
                code = "lossy" if number in _LOSSY else "refused"
                self._load.refused[positions[0]] = Problem(None, code, cause)
            return False
        return True

    def _run(self, statement: bytes) -> Any:
        from rowlift.io.connectors.sql.mysql_link import pymysql

        if len(statement) > self._most:
            raise _Refused(1153, "the row is larger than the server's max_allowed_packet")
        try:
            cursor = self._execute(statement)
        except pymysql.MySQLError as error:
            state = getattr(error, "sqlstate", None) or ""
            no_stage = error.args[0] == _NO_TEMPORARY_TABLES and _STAGE.encode() in statement[:99]
            if no_stage or error.args[0] in _ABOUT_A_ROW or state.startswith(_STATES_OF_A_ROW):
                raise _Refused(*error.args) from None
            raise
        for _, number, said in self._execute("SHOW WARNINGS") if cursor.warning_count else ():
            if int(number) in _ABOUT_A_ROW:
                raise _Refused(int(number), said)
        return cursor

    def _insert(self, form: Form, positions: Sequence[int], then: str = "") -> None:
        into = f"INSERT INTO {self._table} ({listed(self._names(form))}) VALUES "
        self._run(into.encode() + self._values(form, positions) + then.encode())

    def _write_all(self, form: Form, positions: list[int]) -> None:
        load = self._load
        older = self._older(positions) if load.newer_by else set()
        if load.newer_by:
            positions = [at for at in positions if at not in older and at not in load.refused]
        if positions:
            self._insert(form, positions, self._on_duplicate(form) if load.key else "")
        load.older |= older

    def _on_duplicate(self, form: Form) -> str:
        def pairs(names: Sequence[str], sign: str) -> list[str]:
            new = "rowlift_new.{}" if self._aliases else "VALUES({})"
            return [f"{self._table}.{it} {sign} {new.format(it)}" for it in map(quoted, names)]

        key = self._load.key
        # A clash on any unique index comes here. If it is another row's, the subquery fails.
        first = f"{self._table}.{quoted(key[0])}"
        same = f"IF({' AND '.join(pairs(key, '<=>'))}, 1, (SELECT 1 UNION ALL SELECT 2))"
        changes = pairs([it for it in self._names(form) if it not in key], "=")
        changes = [f"{first} = IF({same}, {first}, {first})", *changes]
        return f"{' AS rowlift_new' * self._aliases} ON DUPLICATE KEY UPDATE {', '.join(changes)}"

    def _older(self, positions: list[int]) -> set[int]:
        """The server matches the keys, as only it knows their collation."""
        load = self._load
        assert load.newer_by
        form, newer = (*self._key, load.index_of(load.newer_by.name)), quoted(load.newer_by.name)
        names = listed(self._names(form))
        self._execute(f"DROP TEMPORARY TABLE IF EXISTS {_STAGE}")
        like = f"SELECT {names} FROM {self._table} LIMIT 0"
        self._run(f"CREATE TEMPORARY TABLE {_STAGE} ({_PLACE} int NULL) {like}".encode())
        rows = (", ".join([str(at), *(self._columns[it][at] for it in form)]) for at in positions)
        self._run(f"INSERT INTO {_STAGE} ({_PLACE}, {names}) VALUES ({'),('.join(rows)})".encode())
        key = list(map(quoted, load.key))
        compared = (
            f"SELECT {_PLACE}, min({_PLACE}) OVER (PARTITION BY staged.{', staged.'.join(key)}),"
            f" staged.{newer}, held.{newer} FROM {_STAGE} staged LEFT JOIN {self._table} held"
            f" ON {' AND '.join(f'held.{it} = staged.{it}' for it in key)} ORDER BY 1 FOR UPDATE"
        )
        return find_older(load, self._execute(compared))

    def _write_one(self, form: Form, at: int) -> None:
        """Unlike an upsert, this needs no value for a required column that the row has already."""
        load = self._load
        if not load.key or (held := self._held(at)) is None:
            self._insert(form, [at])
            return
        if load.newer_by:
            load.older |= find_older(load, [(at, at, self._order[at], held[0])])
        changed = [index for index in form if index not in self._key]
        if changed and at not in load.older and at not in load.refused:
            changes = ", ".join(self._equalities(changed, at))
            self._run(f"UPDATE {self._table} SET {changes} {self._where(at)}".encode())

    def _held(self, at: int) -> tuple[Any] | None:
        """The row that has this record's key, as its `newer_by` value alone."""
        asked = quoted(self._load.newer_by.name) if self._load.newer_by else "NULL"
        query = f"SELECT {asked} FROM {self._table} {self._where(at)} FOR UPDATE"
        held: tuple[Any] | None = self._run(query.encode()).fetchone()
        return held

    def _where(self, at: int) -> str:
        return "WHERE " + " AND ".join(self._equalities(self._key, at))

    def _equalities(self, form: Sequence[int], at: int) -> list[str]:
        names = map(quoted, self._names(form))
        return [f"{name} = {self._columns[it][at]}" for name, it in zip(names, form, strict=True)]
