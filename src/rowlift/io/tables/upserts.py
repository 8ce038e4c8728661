"""Keeps an upsert from replacing a row with an older record, by `newer_by` or in a replay."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa

from rowlift.io.files.spool import Spool
from rowlift.io.formats.arrow.types import Array, Field
from rowlift.io.tables.table import LakeTable, gathered
from rowlift.model.delivery import Refusal
from rowlift.model.errors import Invalid, Problem
from rowlift.model.newer import OLDER, is_older, moment_in, unordered

_JOINED_BYTES = 16 << 20
_STALE = Problem(
    None, "stale", "its row may be newer; set newer_by, or load the record as new input"
)


class UpsertOrder:
    """It serves one commit, whose keys it holds in memory. The table's wait on disk."""

    def __init__(
        self, table: LakeTable, fields: dict[str, Field], key: Sequence[str], newer_by: str | None
    ) -> None:
        self._table, self._newer_by = table, newer_by
        compared = [newer_by] if newer_by and newer_by in fields else []
        self._fields = [fields[it] for it in (*key, *compared)] if fields.keys() >= {*key} else []
        self._rows: Spool[pa.Table] | None = None
        self._taken: dict[tuple[Any, ...], Any] = {}
        """The value in `newer_by` of each key's latest record in this commit."""

    def refusals(
        self, kept: list[int], keys: list[Array], values: list[Any], replayed: Collection[int]
    ) -> Iterator[Refusal]:
        """`keys` has a column for each field of the key. They and `values` are those of `kept`."""
        held = self._held(keys) if self._newer_by or replayed else {}
        each = zip(*(it.to_pylist() for it in keys), strict=True)
        for number, (at, key, value) in enumerate(zip(kept, each, values, strict=True)):
            earlier = self._taken.get(key, held.get(number))
            try:
                if self._newer_by and not _has_order(value):
                    raise Invalid(unordered(self._newer_by))
                if is_older(value, earlier):
                    yield Refusal(at, OLDER, filtered=True)
                    continue
            except Invalid as invalid:
                yield Refusal(at, invalid.problems[0])
                continue
            if at in replayed and earlier is None and (number in held or key in self._taken):
                yield Refusal(at, _STALE)
            else:
                self._taken[key] = value

    def _held(self, keys: list[Array]) -> dict[int, Any]:
        """By their place in `keys`, the records that have a row, with its value in `newer_by`."""
        if not self._fields:
            return {}
        names = list(map(str, range(len(self._fields))))
        if self._rows is None:
            self._rows, schema = Spool(), pa.schema(self._fields)
            for rows in gathered(self._table.batches(schema.names), _JOINED_BYTES):
                self._rows.add(rows.cast(schema).rename_columns(names))
        on, found = names[: len(keys)], dict[int, Any]()
        numbers = pa.arange(0, len(keys[0]))  # type: ignore[attr-defined]
        wanted = pa.table([*keys, numbers], [*on, "number"])
        for rows in self._rows:
            both: Any = rows.join(wanted, on, join_type="inner")
            values = both[names[-1]].to_pylist() if names != on else [None] * len(both)
            matched: list[Any] = both["number"].to_pylist()
            found.update(zip(matched, values, strict=True))
        return found

    def close(self) -> None:
        if self._rows:
            self._rows.close()


def _has_order(value: Any) -> bool:
    """Text must be an ISO 8601 time, as text order puts 9 after 10. NaN differs from itself."""
    return bool(moment_in(value)) if isinstance(value, str) else value == value
