"""Which formats exist, and which one a file name means."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from pathlib import PurePath
from typing import Literal, Protocol, cast

from msgspec import Struct

from rowlift.io.files.compression import COMPRESSIONS
from rowlift.io.files.input_file import InputFile
from rowlift.io.files.output_file import OutputFile
from rowlift.model.errors import PipelineError, nearest
from rowlift.model.flow import Chunk, Sample, Shape, Sink, Wanted


class Reader(Protocol):
    def read(self, file: InputFile, wanted: Wanted) -> Iterator[Sample | Chunk]:
        """Yield a sample, then the chunks."""


class Writer(Protocol):
    def write(self, file: OutputFile, shape: Shape) -> Sink: ...


class Format(Struct, frozen=True):
    """The modules are named rather than imported, so that a run loads only what it uses."""

    suffixes: tuple[str, ...]
    reader: str | None
    writer: str | None
    options: tuple[str, ...] = ()
    """Those it takes besides `format` and `compression`."""
    tables: Literal["never", "sometimes", "always"] = "never"
    """Whether its chunks can decode to tables."""


_CELLS = ("encoding", "header", "skip", "line_end", "decimal", "date_pattern", "datetime_pattern")
_DELIMITED = (*_CELLS, "delimiter", "short_rows", "quoting", "spreadsheet")

FORMATS = {
    "csv": Format(
        (".csv", ".txt"), "delimited.reader", "delimited.writer", _DELIMITED, tables="always"
    ),
    "tsv": Format(
        (".tsv", ".tab"), "delimited.reader", "delimited.writer", _DELIMITED, tables="always"
    ),
    "fixed": Format(
        (".fwf",), "fixed", "fixed", (*_CELLS, "widths", "short_rows"), tables="always"
    ),
    "jsonl": Format(
        (".jsonl", ".ndjson"),
        "json.lines",
        "json.writer",
        ("encoding", "line_end", "records"),
        tables="sometimes",
    ),
    "json": Format((".json",), "json.array", "json.writer", ("encoding", "line_end", "records")),
    "cbor": Format((".cbor", ".cbors"), "cbor", "cbor"),
    "parquet": Format((".parquet", ".pq"), "arrow.parquet", "arrow.parquet", tables="always"),
    "arrow": Format(
        (".arrow", ".arrows", ".feather", ".ipc"), "arrow.ipc", "arrow.ipc", tables="always"
    ),
    "xlsx": Format((".xlsx", ".xlsm"), "xlsx.reader", "xlsx.writer", ("header", "skip", "sheet")),
    "messages": Format((".messages",), "message_lines", None),
    "console": Format((), None, "console"),
    "rejects": Format((), ".rejects.replay", None, ("encoding", "short_rows", "quoting")),
}


def format_of(path: str) -> str | None:
    name = PurePath(path.lower())
    if name.suffix in COMPRESSIONS:
        name = name.with_suffix("")
    return next((key for key, known in FORMATS.items() if name.suffix in known.suffixes), None)


def reader_of(name: str) -> Reader:
    return cast(Reader, _load(name, "read", {key: it.reader for key, it in FORMATS.items()}))


def writer_of(name: str) -> Writer:
    return cast(Writer, _load(name, "write", {key: it.writer for key, it in FORMATS.items()}))


def _load(name: str, verb: str, modules: dict[str, str | None]) -> object:
    if module := modules.get(name):
        return import_module(f".{module}", __package__)
    known = [key for key, module in modules.items() if module]
    close = nearest(name, known)
    fix = f'use "{close}"' if close else f"use one of {', '.join(known)}"
    raise PipelineError(f'rowlift cannot {verb} the format "{name}"', fix)
