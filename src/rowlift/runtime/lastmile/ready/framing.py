"""Transformers that take each record as a whole."""

import re
from collections.abc import Iterator
from typing import Annotated, TypedDict

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import BadParameter, Default
from rowlift.io.formats.json.codec import dumps, loads
from rowlift.runtime.lastmile.ready.cells import json_lines
from rowlift.runtime.lastmile.records import TextRecords

_COUNT = re.compile(r"\{count(?::([0-9]{1,2}))?\}")


class JsonArray(TypedDict):
    minify: Annotated[bool, "Whether the array stands on one line.", Default(False)]


def json_array(records: TextRecords, config: JsonArray) -> Iterator[str]:
    """Turn JSON Lines into one array. Each value keeps its text."""
    margin = "" if config["minify"] else "  "
    if config["minify"]:
        records.line_end = ""
    yield "["
    waiting = None
    for record in json_lines(records):
        loads(record)
        if waiting:
            yield f"{waiting},"
        waiting = margin + record
    if waiting:
        yield waiting
    yield "]"


class CsvHeader(TypedDict):
    header: Annotated[str, "A line to put first.", Default("")]
    trailer: Annotated[str, "A line to put last.", Default("")]
    keepHeader: Annotated[bool, "Whether the file's own header stays.", Default(True)]


def _check_frame(config: CsvHeader) -> None:
    if not (config["header"] or config["trailer"]) and config["keepHeader"]:
        raise BadParameter(None, "has nothing to add", "set header, trailer or both")


def csv_header(records: TextRecords, config: CsvHeader) -> Iterator[str]:
    """Add a header line, a trailer line or both.

    In either, `{count}` is the number of records, and `{count:6}` is that with zeros to six digits.
    Headers and blank lines do not count.
    """

    def filled(text: str, count: int) -> str:
        return _COUNT.sub(lambda found: str(count).zfill(int(found[1] or 0)), text)

    if header := config["header"]:
        yield filled(header, sum(map(bool, records)) if _COUNT.search(header) else 0)
    if records.header is not None and (config["keepHeader"] or records.skip_header):
        yield records.header
    count = 0
    for record in records:
        count += bool(record)
        yield record
    if config["trailer"]:
        yield filled(config["trailer"], count)


def upper_case(records: TextRecords, config: object) -> Iterator[str]:
    """Put all text in capitals. In JSON that is keys and strings, so that it stays valid."""
    if records.header is not None:
        yield records.header if records.skip_header else records.header.upper()
    if records.options.format not in ("json", "jsonl"):
        yield from map(str.upper, records)
        return

    def raised(found: re.Match[str]) -> str:
        return dumps(loads(found[0]).upper()).decode() if "\\" in found[0] else found[0].upper()

    strings = re.compile(r'"(?:[^"\\]++|\\.)*+"')
    yield from (strings.sub(raised, record) for record in records)


ENTRIES = [
    declare("JsonArray", "transformation", json_array),
    declare("CsvHeader", "transformation", csv_header, check=_check_frame),
    declare("UpperCase", "transformation", upper_case, parameters=()),
]
