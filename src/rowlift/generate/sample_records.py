"""A sample's file as a list for JSON, whatever its transformation made of it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from rowlift.generate.location import two_way_options
from rowlift.io.connectors.file import open_source
from rowlift.io.formats.delimited.dialect import delimiter_of
from rowlift.io.formats.registry import FORMATS
from rowlift.model.errors import RowliftError
from rowlift.model.flow import Sample, Wanted
from rowlift.model.specs import Endpoint, Limits
from rowlift.model.types import Row


def records_in(
    path: Path, written: dict[str, Any], columns: Sequence[str]
) -> list[Row] | list[str] | list[bytes]:
    """A file's records if it is still in its format, otherwise its lines, or at worst its bytes.

    `columns` names the fields of a file that has no header.
    """
    format = written["format"]
    # A transformation that keeps the format need not keep the sheet, or the path of the array.
    kept = two_way_options(format).keys() - {"sheet", "records"}
    shared = {key: it for key, it in written.items() if key in kept}
    if FORMATS[format].delimiter:
        shared |= {
            "delimiter": delimiter_of(shared.get("delimiter"), format),
            "quoting": "standard",
        }
    wanted = Wanted(positions={} if written.get("header", True) else dict(enumerate(columns)))
    for candidate in ("jsonl", "json") if format in ("jsonl", "json") else (format,):
        parameters = shared | {"format": candidate, "path": str(path).replace("$", "$$")}
        with suppress(RowliftError):
            if (records := _read(Endpoint(parameters=parameters), wanted)) is not None:
                return records
    data = path.read_bytes()
    try:
        return [line.decode(written.get("encoding", "utf-8")) for line in data.splitlines()]
    except UnicodeError:
        return [data]


def _read(endpoint: Endpoint, wanted: Wanted) -> list[Row] | None:
    """Read a file's records, or give None unless every line is a record."""
    rows: list[Row] = []
    with closing(open_source(endpoint, Limits())) as source:
        if source.probe(wanted).skipped:
            return None
        for chunk in source.chunks():
            assert not isinstance(chunk, Sample)
            if (decoded := chunk.decode(False)).unreadable:
                return None
            records = decoded.records
            rows += records if isinstance(records, list) else records.rows()
    return rows or None
