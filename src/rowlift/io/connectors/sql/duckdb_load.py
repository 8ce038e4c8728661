"""Gets a block into DuckDB as Arrow arrays.

DuckDB has no savepoints, and any error ends its transaction. So the rows that it would refuse are
found beforehand: first those whose cells do not cast, then those that break a constraint.
"""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from rowlift.io.connectors.sql.blocks import PLAIN, Block, BlockField
from rowlift.io.connectors.sql.database import Load, SqlColumn, listed, quoted
from rowlift.io.connectors.sql.duckdb_fits import NESTED
from rowlift.io.connectors.sql.newer import find_older
from rowlift.io.formats.cell_grid import Texts
from rowlift.io.formats.cells import cell_texts
from rowlift.model.errors import Problem

if TYPE_CHECKING:
    import polars as pl

_CELLS, _STAGE, _PLACE = "rowlift_cells", "rowlift_stage", "rowlift_place"
_OWN_TYPES = {"long": "BIGINT", "double": "DOUBLE", "boolean": "BOOLEAN", "date": "DATE"}
"""The type to which every cell of a kind casts."""


class Constraints(NamedTuple):
    checks: list[tuple[str, str]]
    """A condition under which a row is refused, and the constraint's own text."""
    unique: list[list[str]]
    """The quoted columns, or the expressions, of each unique index."""


class Details(NamedTuple):
    type: Any
    default: str


class ArrowBlock(Block):
    """An Arrow IPC stream of text, in which numbers and booleans may stand in place of cells."""

    _table: Any = None

    @classmethod
    def pack(cls, fields: Sequence[BlockField], columns: Sequence[Texts]) -> bytes:
        import pyarrow as pa

        from rowlift.io.formats.arrow.arrays import packed

        names = list(map(str, range(len(columns))))
        return packed(pa.RecordBatch.from_arrays(list(map(_array, columns)), names)).to_pybytes()

    @classmethod
    def pack_frame(cls, fields: Sequence[BlockField], frame: pl.DataFrame) -> bytes:
        import polars as pl

        frame.write_ipc_stream(buffer := io.BytesIO(), compat_level=pl.CompatLevel.oldest())
        return buffer.getvalue()

    def array(self, index: int) -> Any:
        from rowlift.io.formats.arrow.arrays import unpacked

        if self._table is None:
            self._table = unpacked(self.data)
        return self._table.column(index)

    def cells(self, index: int) -> Texts:
        return cell_texts(self.array(index).to_pylist(), PLAIN)


def _array(values: Sequence[Any], kind: str = "large_string") -> Any:
    import pyarrow as pa

    from rowlift.io.formats.arrow.from_python import array_of

    return array_of(pa.type_for_alias(kind), values)  # type: ignore[call-overload]


class _Lent:
    """A table that can be taken back, since DuckDB holds what is registered until the commit."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)


class Loader:
    def __init__(self, connection: Any, load: Load) -> None:
        self._connection, self._load = connection, load
        self._table, self._constraints = quoted(*load.table.name), load.table.details
        self._given = {column.name: index for index, (_, column) in load.fields.items()}
        self._uneven = {
            index
            for index, (field, column) in load.fields.items()
            if field.absent and (column.has_default or load.key)
        }
        self._same_key = " AND ".join(
            f"held.{quoted(it)} = cells.c{self._given[it]}" for it in load.key
        )

    def run(self) -> None:
        load = self._load
        with self._cells():
            if not (self._uneven or any(self._constraints)) and self._given:
                values = ", ".join(f"c{it}" for it in self._given.values())
                into = f"INSERT INTO {self._table} ({listed(list(self._given))})"
                self._connection.execute(f"{into} SELECT {values} FROM {self._typed()}")
                return
            # A refused record changes which later ones are older, and what they inherit.
            while True:
                load.older = self._older() if load.newer_by else set()
                self._connection.execute(self._stage())
                if not self._refuse_broken():
                    break
            self._connection.execute(self._merge() if load.key else self._append())
            self._connection.execute(f"DROP TABLE temp.{_STAGE}")

    def present(self, positions: Sequence[int]) -> set[int]:
        newer_by = self._load.newer_by
        unordered = f" WHERE held.{quoted(newer_by.name)} IS NULL" if newer_by else ""
        with self._cells():
            joined = f"{self._typed()} JOIN {self._table} held ON {self._same_key}{unordered}"
            return {at for (at,) in self._ask(f"SELECT cells.{_PLACE} FROM {joined}")} & {
                *positions
            }

    def _ask(self, query: str) -> list[Any]:
        return list(self._connection.execute(query).fetchall())

    @contextmanager
    def _cells(self) -> Iterator[None]:
        """Show DuckDB the cells, and refuse those that do not cast to their columns."""
        import pyarrow as pa

        load, places = self._load, range(self._load.block.height)
        arrays = {_PLACE: _array(places, "int32")}
        for index, (field, column) in load.fields.items():
            arrays[f"c{index}"] = self._array(index, field, column)
            if index in self._uneven:
                arrays[f"has{index}"] = _array([at not in field.absent for at in places], "bool")
        lent = _Lent(pa.Table.from_arrays([*arrays.values()], [*arrays]))
        self._connection.register(_CELLS, lent)
        for index, (field, column) in load.fields.items():
            if column.type != "VARCHAR" and not _is_own_type(field, column):
                failed = f"c{index} IS NOT NULL AND {_cast(index, column)} IS NULL"
                cause = f'DuckDB cannot read it as {column.type}, for the column "{column.name}"'
                for (at,) in self._ask(f"SELECT {_PLACE} FROM {_CELLS} WHERE {failed}"):
                    load.refused.setdefault(at, Problem(field.name, "refused", cause))
        yield
        self._connection.unregister(_CELLS)
        lent.table = None

    def _array(self, index: int, field: BlockField, column: SqlColumn) -> Any:
        load = self._load
        assert isinstance(load.block, ArrowBlock)
        array = load.block.array(index)
        if index not in load.values and (
            array.type == "large_string" or _is_own_type(field, column)
        ):
            return array
        return _array(load.column(index), "binary" if column.type == "BLOB" else "large_string")

    def _typed(self, older: bool = True) -> str:
        """The records that are not refused, in their columns' types."""
        load = self._load
        casts = [f"{_cast(at, column)} AS c{at}" for at, (_, column) in load.fields.items()]
        chosen = ", ".join([_PLACE, *casts, *(f"has{it}" for it in self._uneven)])
        out = {*load.refused, *(() if older else load.older)}
        where = f" WHERE {_PLACE} NOT IN (SELECT unnest('{sorted(out)}'::INTEGER[]))" if out else ""
        order = f" ORDER BY {_PLACE}" if out else ""
        return f"(SELECT {chosen} FROM {_CELLS}{where}{order}) cells"

    @property
    def _by_key(self) -> str:
        return "PARTITION BY " + ", ".join(f"cells.c{self._given[it]}" for it in self._load.key)

    def _older(self) -> set[int]:
        assert self._load.newer_by
        name = self._load.newer_by.name
        compared = (
            f"SELECT cells.{_PLACE}, min(cells.{_PLACE}) OVER ({self._by_key}),"
            f" cells.c{self._given[name]}::VARCHAR, held.{quoted(name)}::VARCHAR"
            f" FROM {self._typed()} LEFT JOIN {self._table} held ON {self._same_key} ORDER BY 1"
        )
        return find_older(self._load, self._ask(compared))

    def _stage(self) -> str:
        """Each record as the whole row that it would leave, after those before it with its key."""
        load = self._load
        held = f"held.{quoted(load.key[0])} IS NOT NULL" if load.key else "false"
        chosen = [f"cells.{_PLACE}"]
        for name, column in load.table.columns.items():
            value = f"({column.details.default})::{column.type}"
            if load.key:
                value = f"CASE WHEN {held} THEN held.{quoted(name)} ELSE {value} END"
            if (index := self._given.get(name)) is not None:
                value = self._latest(index, value)
            chosen.append(f"{value} AS {quoted(name)}")
        joined = f" LEFT JOIN {self._table} held ON {self._same_key}" if load.key else ""
        source = self._typed(older=False) + joined
        return f"CREATE OR REPLACE TEMP TABLE {_STAGE} AS SELECT {', '.join(chosen)} FROM {source}"

    def _latest(self, index: int, otherwise: str) -> str:
        cell, has = f"cells.c{index}", f"cells.has{index}"
        if index not in self._uneven:
            return cell
        if self._load.key:
            so_far = f"OVER ({self._by_key} ORDER BY cells.{_PLACE})"
            # The struct tells a null that was given from one that was not.
            last = f"last_value(CASE WHEN {has} THEN {{'v': {cell}}} END IGNORE NULLS) {so_far}"
            cell, has = f"({last}).v", f"bool_or({has}) {so_far}"
        return f"CASE WHEN {has} THEN {cell} ELSE {otherwise} END"

    def _refuse_broken(self) -> bool:
        """Refuse the records that break the first constraint that any breaks."""
        load, key = self._load, listed(self._load.key)
        queries = [
            (f"SELECT * FROM temp.{_STAGE} staged WHERE {condition}", text)
            for condition, text in self._constraints.checks
        ]
        for unique in self._constraints.unique:
            if set(unique) != set(map(quoted, load.key)):
                queries.append((self._repeats(unique), f"UNIQUE ({', '.join(unique)})"))
        # A later record may have inherited the fault, and would not once the first is refused.
        first = f" QUALIFY {_PLACE} = min({_PLACE}) OVER (PARTITION BY {key})"
        for query, text in queries:
            only = first if load.key and self._uneven else ""
            if found := self._ask(f"SELECT {_PLACE} FROM ({query}){only}"):
                problem = Problem(None, "refused", f"it breaks the table's constraint {text}")
                load.refused |= {at: problem for (at,) in found}
                return True
        return False

    def _repeats(self, unique: list[str]) -> str:
        """The staged rows whose values in a unique index belong to another row."""
        key, stage = listed(self._load.key), f"temp.{_STAGE}"
        values = ", ".join(f"{it} AS rowlift_{at}" for at, it in enumerate(unique))
        names = ", ".join(f"rowlift_{at}" for at in range(len(unique)))
        filled = " AND ".join(f"{it} IS NOT NULL" for it in unique)
        more, row = (f", {key}", f"row({key})") if key else ("", _PLACE)
        return (
            f"WITH staged AS (SELECT {_PLACE}, {values}{more} FROM {stage} WHERE {filled})"
            f" SELECT * FROM (FROM staged UNION ALL FROM (SELECT -1, {values}{more}"
            f" FROM {self._table}) SEMI JOIN staged USING ({names}))"
            f" QUALIFY {row} <> first({row}) OVER (PARTITION BY {names} ORDER BY {_PLACE})"
        )

    def _append(self) -> str:
        names = listed(list(self._load.table.columns))
        rows = f"SELECT {names} FROM temp.{_STAGE} ORDER BY {_PLACE}"
        return f"INSERT INTO {self._table} ({names}) {rows}"

    def _merge(self) -> str:
        load, names = self._load, list(map(quoted, self._load.table.columns))
        changed = [quoted(it) for it in self._given if it not in load.key]
        update = f"UPDATE SET {', '.join(f'{it} = staged.{it}' for it in changed)}"
        last = f"{_PLACE} = max({_PLACE}) OVER (PARTITION BY {listed(load.key)})"
        return (
            f"MERGE INTO {self._table} USING (FROM temp.{_STAGE} QUALIFY {last} ORDER BY {_PLACE})"
            f" staged USING ({listed(load.key)})"
            f" WHEN MATCHED THEN {update if changed else 'DO NOTHING'} WHEN NOT MATCHED THEN"
            f" INSERT ({', '.join(names)}) VALUES (staged.{', staged.'.join(names)})"
        )


def _is_own_type(field: BlockField, column: SqlColumn) -> bool:
    kinds = field.seen.kinds
    return {*map(_OWN_TYPES.get, kinds)} == {column.type} and not field.seen.distant


def _cast(index: int, column: SqlColumn) -> str:
    """The cell in its column's type, or null. Unlike TRY_CAST, TRY keeps no part of a bad list."""
    if column.details.type.id in NESTED:
        return f"TRY(c{index}::JSON::{column.type})"
    return f"TRY_CAST(c{index} AS {column.type})"
