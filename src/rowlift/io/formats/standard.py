"""The formats whose code is too heavy to import at start-up, declared apart from that code."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

from rowlift.io.formats import lines
from rowlift.io.formats.declaration import Context, declare_format
from rowlift.model.flow import Wanted
from rowlift.model.specs import ReadOptions
from rowlift.model.types import Row


def _lazy(module: str, name: str) -> Callable[..., Any]:
    """A function of a module in this package, which is imported when the function is called."""
    return lambda *arguments: getattr(import_module(f".{module}", __package__), name)(*arguments)


def _code(reader: str, writer: str) -> dict[str, Any]:
    return {"read": _lazy(reader, "read"), "write": _lazy(writer, "write")}


def _reread_cells(module: str) -> Callable[[bytes, Context, ReadOptions, int], Row]:
    parse: Callable[[bytes, Context], Row] = _lazy(module, "reread")

    def reread(raw: bytes, context: Context, options: ReadOptions, nesting: int) -> Row:
        # These two options of a replay change the way in which the first run read the row.
        padded = {"pad": True} if options.short_rows == "pad" else {}
        quoting = {"quoting": options.quoting} if options.quoting else {}
        return parse(raw, context | padded | quoting)

    return reread


def _restore_cbor(row: Row, context: Context, wanted: Wanted, nesting: int) -> Any:
    return _lazy("cbor", "restore")(row, context, nesting) if "item" in context else row


_CELLS = ("encoding", "header", "skip", "line_end", "decimal", "date_pattern", "datetime_pattern")
_DELIMITED: dict[str, Any] = _code("delimited.reader", "delimited.writer") | {
    "options": (
        *_CELLS,
        "footer",
        "delimiter",
        "short_rows",
        "quoting",
        "spreadsheet",
        "blank_rows",
    ),
    "reread": _reread_cells("delimited.reader"),
    "text": True,
    "grows": True,
    "tables": "always",
    "vectorised": True,
}
_JSON: dict[str, Any] = {
    "options": ("encoding", "line_end", "records", "header"),
    "for_input": ("header",),
    "media_type": "application/json",
    "text": True,
    "vectorised": True,
}
_ARROW: dict[str, Any] = {"tables": "always", "typed": True, "vectorised": True}

ENTRIES = [
    declare_format(
        "csv",
        "CSV",
        "Delimited text. An input's delimiter is detected, and an output's is a comma by default.",
        suffixes=(".csv", ".txt"),
        delimiter=",",
        media_type="text/csv",
        **_DELIMITED,
    ),
    declare_format(
        "tsv",
        "TSV",
        "Delimited text, with tabs by default.",
        suffixes=(".tsv", ".tab"),
        delimiter="\t",
        media_type="text/tab-separated-values",
        **_DELIMITED,
    ),
    declare_format(
        "fixed",
        "Fixed width",
        "Text in columns of fixed widths. It needs `widths`.",
        suffixes=(".fwf",),
        options=(*_CELLS, "footer", "widths", "short_rows", "blank_rows"),
        reread=_reread_cells("fixed"),
        media_type="text/plain",
        text=True,
        grows=True,
        tables="always",
        **_code("fixed", "fixed"),
    ),
    declare_format(
        "jsonl",
        "JSON Lines",
        "One JSON object on each line.",
        suffixes=(".jsonl", ".ndjson"),
        # The rows of a table of arrays are kept under this format's key, whichever they came from.
        reread=_lazy("json.arrays", "reread"),
        tables="sometimes",
        grows=True,
        **_code("json.lines", "json.writer") | _JSON,
    ),
    declare_format(
        "json",
        "JSON",
        "A JSON array of objects, alone or inside a document.",
        suffixes=(".json",),
        grows=True,
        **_code("json.array", "json.writer") | _JSON,
    ),
    declare_format(
        "cbor",
        "CBOR",
        "A sequence of CBOR maps.",
        suffixes=(".cbor", ".cbors"),
        reread=lambda raw, context, options, nesting: _lazy("cbor", "reread")(raw, nesting),
        restore=_restore_cbor,
        **_code("cbor", "cbor"),
    ),
    declare_format(
        "parquet",
        "Parquet",
        "Apache Parquet. `compression` names the codec inside the file.",
        suffixes=(".parquet", ".pq"),
        **_code("arrow.parquet", "arrow.parquet") | _ARROW,
    ),
    declare_format(
        "arrow",
        "Arrow",
        "Apache Arrow IPC, as a file or a stream.",
        suffixes=(".arrow", ".arrows", ".feather", ".ipc"),
        # The rejects of Parquet files and of databases are also kept under this format's key.
        restore=lambda row, context, wanted, nesting: _lazy("arrow", "restore")(row, context),
        types_of=_lazy("arrow", "types_of"),
        **_code("arrow.ipc", "arrow.ipc") | _ARROW,
    ),
    declare_format(
        "avro",
        "Avro",
        "An Apache Avro container file. `compression` names the codec inside the file.",
        suffixes=(".avro",),
        **_code("avro.reader", "avro.writer") | _ARROW,
    ),
    declare_format(
        "orc",
        "ORC",
        "Apache ORC. `compression` names the codec inside the file.",
        suffixes=(".orc",),
        **_code("arrow.orc", "arrow.orc") | _ARROW,
    ),
    declare_format(
        "xml",
        "XML",
        "The elements of an XML document that `records` names. Every value is text.",
        suffixes=(".xml",),
        for_input=("encoding",),
        options=("encoding", "records", "line_end", "date_pattern", "datetime_pattern"),
        reread=_lazy("xml.reader", "reread"),
        restore=_lazy("xml.reader", "restore"),
        media_type="application/xml",
        tables="sometimes",
        **_code("xml.reader", "xml.writer"),
    ),
    declare_format(
        "xlsx",
        "Excel",
        "One sheet of an Excel workbook.",
        suffixes=(".xlsx", ".xlsm"),
        options=("header", "skip", "sheet", "blank_rows"),
        restore=lambda row, context, wanted, _: _lazy("xlsx", "restore")(row, context, wanted),
        **_code("xlsx.reader", "xlsx.writer"),
    ),
    *(
        declare_format(
            key,
            title,
            f"One sheet of {workbook}.",
            suffixes=(f".{key}",),
            options=("header", "skip", "sheet"),
            read=_lazy("xlsx.reader", "read"),
        )
        for key, title, workbook in [
            ("xls", "Excel 97", "an Excel 97 to 2003 workbook"),
            ("xlsb", "Excel binary", "a binary Excel workbook"),
            ("ods", "OpenDocument", "an OpenDocument spreadsheet"),
        ]
    ),
    declare_format(
        "lines",
        "Lines",
        "A record for each line of a log: the field `line`, or the named groups of `pattern`.",
        suffixes=(".log",),
        options=("encoding", "skip"),
        config=lines.Config,
        read=_lazy("lines.reader", "read"),
        reread=_lazy("lines.reader", "reread"),
        grows=True,
        media_type="text/plain",
        text=True,
        tables="always",
    ),
    declare_format(
        "messages",
        "Messages",
        "Device messages, one JSON object on each line.",
        suffixes=(".messages",),
        read=_lazy("message_lines", "read"),
        grows=True,
        text=True,
    ),
    declare_format(
        "console",
        "Console",
        "Records laid out for a person to read.",
        write=_lazy("console", "write"),
        text=True,
    ),
    declare_format(
        "rejects",
        "Rejects",
        "The rejects of an earlier run, read as the records that they were.",
        options=("encoding", "short_rows", "quoting", "by_position"),
        config=lines.Pattern,
        replays=True,
        text=True,
    ),
]
