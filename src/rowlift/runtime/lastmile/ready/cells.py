"""The cells of CSV and the lines of JSON, for the transformers that look inside them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from rowlift.io.formats.delimited.records import Framer, split_record, values_of
from rowlift.io.formats.registry import DELIMITED
from rowlift.model.errors import Invalid, RunError, nearest
from rowlift.model.names import fold
from rowlift.runtime.lastmile.records import TextRecords


def require_fields(format: str | None) -> None:
    if format not in (*DELIMITED, "json", "jsonl"):
        cause = "only the fields of CSV, TSV and JSON Lines are known"
        raise RunError(cause, "name the format, if the file is one of those")


def json_lines(records: TextRecords) -> Iterator[str]:
    """Yield the lines that are not blank. Raises if the file is not JSON Lines."""
    for record in filter(str.strip, records):
        if records.delimited or record.strip() in ("[", "{"):
            fix = 'if a pipeline writes it, set its "format" to jsonl'
            raise RunError("the file is not JSON Lines", fix)
        yield record


def cells_of(record: str, records: TextRecords, count: int | None = None) -> list[str]:
    """Split a record into its cells as written. A stray separator or quote is an error."""
    if '"' in record and (problem := Framer(record, records.dialect).frame(0)[2]):
        raise Invalid(problem)
    cells = split_record(record, records.dialect)
    if count is not None and len(cells) != count:
        raise Invalid.because("cells", f"the record has {len(cells)} cells, not {count}")
    return cells


def column_names(records: TextRecords) -> list[str] | None:
    if records.header is None:
        return list(records.original.columns) or None
    return [name or "" for name in values_of(cells_of(records.header, records))]


def positions_of(name: str, columns: list[str]) -> list[int]:
    found = [at for at, column in enumerate(columns) if fold(column) == fold(name)]
    if not found:
        raise no_field(name, columns)
    return found


def no_field(name: str, known: Iterable[str]) -> RunError:
    close = nearest(name, known)
    return RunError(f'there is no field "{name}"', f'use "{close}"' if close else "check the name")
