"""A builder's arguments as the nodes of a document, so that one reader judges YAML and Python."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Mapping, Sequence
from types import FrameType
from typing import Any, Literal, TypedDict

from rowlift.catalog.document import Node
from rowlift.catalog.paths import shown
from rowlift.model.errors import Place

Path = str | os.PathLike[str]

_OWN_FILES = os.path.dirname(os.path.dirname(__file__)) + os.sep


class _FileOptions(TypedDict, total=False):
    format: str
    compression: Literal["gzip", "zstd", "bz2", "xz", "none"]
    encoding: str
    delimiter: str
    header: bool
    records: str
    widths: Mapping[str, int]
    options: Mapping[str, Any]


class InputOptions(_FileOptions, total=False):
    skip: int
    footer: int
    by_position: bool
    short_rows: Literal["reject", "pad"]
    quoting: Literal["standard", "backslash", "mysql", "none"]
    sheet: str | int
    members: str
    allow_empty: bool
    incremental: bool
    changed: Literal["stop", "reread", "skip"]
    source_field: str
    pattern: str
    continuation: bool | str
    year: int


class OutputOptions(_FileOptions, total=False):
    line_end: Literal["lf", "crlf"]
    decimal: Literal[".", ","]
    date_pattern: str
    datetime_pattern: str
    blank_rows: Literal["reject", "write"]
    spreadsheet: bool
    sheet: str
    partition_by: str | Sequence[str]
    mode: Literal["replace", "append", "replace_partitions"]
    file_bytes: int | str
    file_seconds: float
    transformation: Mapping[str, Any]


class LimitOptions(TypedDict, total=False):
    record_bytes: int | str
    message_bytes: int | str
    nesting: int
    columns: int
    pipeline_bytes: int | str
    chunk_bytes: int | str
    batch_depth: int
    batch_elements: int
    group_records: int
    expansion: int


def calling_frame() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_OWN_FILES):
        frame = frame.f_back
    return frame


def caller() -> Place:
    """The line of the user's code that is calling the API."""
    frame = calling_frame()
    file, line = frame.f_code.co_filename, frame.f_lineno
    return Place(shown(file), line, text=linecache.getline(file, line).rstrip())


def node_of(value: Any, place: Place, key: str | None = None) -> Node:
    if isinstance(value, Mapping):
        entries = {str(name): node_of(item, place, str(name)) for name, item in value.items()}
        return Node(entries, place, "plain", key, place)
    if isinstance(value, list | tuple | set | frozenset):
        return Node([node_of(item, place, key) for item in value], place, "plain", key, place)
    if isinstance(value, str | os.PathLike):
        return Node(os.fspath(value), place, "quoted", key, place)
    return Node("null" if value is None else str(value), place, "plain", key, place)
