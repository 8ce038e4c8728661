"""A pipeline as its author described it, whichever YAML family or builder it came from."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from msgspec import Struct

from rowlift.model.entity import Schema
from rowlift.model.errors import Place
from rowlift.model.functions import Function, Pickled
from rowlift.model.messages import Route
from rowlift.model.sets import Matching, SetStep
from rowlift.model.transformation import Transformation

MIB = 1 << 20
Quoting = Literal["standard", "backslash", "mysql", "none"]


def is_address(path: str) -> bool:
    """Whether it starts as `s3://` does, or as `s3:/`, which is what pathlib makes of that."""
    return ":/" in path and bool(re.match(r"(?i)[a-z][a-z0-9+.-]+://|(s3a?|gs|az):/", path))


class Limits(Struct, frozen=True, kw_only=True):
    record_bytes: int = 64 * MIB
    message_bytes: int = 8 * MIB
    nesting: int = 200
    columns: int = 2000
    """How many columns an output may make of keys that no header or schema names."""
    pipeline_bytes: int = 4 * MIB
    chunk_bytes: int = 8 * MIB
    """The most input that a worker takes at a time. It never changes the output."""
    batch_depth: int = 4
    """How many splits of a batch a message may come through."""
    batch_elements: int = 100_000
    """How many elements one message may make in a pipeline, at all depths together."""
    group_records: int = 1_000_000
    """How many records a group may have, where an aggregate holds the group in memory."""
    expansion: int = 250
    """How many times its size an archive, a workbook, or a bz2 or xz file may unpack to."""


class FileOptions(Struct, frozen=True, kw_only=True):
    """Each annotation here and in the subclasses declares an option that several formats share.

    Its checks, `describe`, the JSON Schema and the designer's form follow from it.
    """

    format: Annotated[str | None, "By default, what the file's name ends in."] = None
    compression: Annotated[
        Literal["gzip", "zstd", "bz2", "xz", "none"] | None,
        "By default, what the file's name ends in.",
    ] = None
    encoding: Annotated[str, "UTF-8 by default. It is never detected."] = "utf-8"
    delimiter: Annotated[str | None, "What separates the cells."] = None
    header: Annotated[bool, "Whether there is a row of names. True by default."] = True
    options: Annotated[dict[str, Any] | None, "The parameters of a plugin's format."] = None
    own: Any = None
    """For a format that declares options of its own, a dict of their values."""


_Records = Annotated[
    str | None, "The path of the records in a JSON or XML document, such as `data.items`."
]
_Widths = Annotated[dict[str, int] | None, "The columns of a fixed-width file, in order."]


class ReadOptions(FileOptions, frozen=True, kw_only=True):
    skip: Annotated[int | None, "The number of lines above the header."] = None
    footer: Annotated[
        int, "The number of last lines that are not records. A check can use their cells."
    ] = 0
    by_position: Annotated[
        bool, "Whether a replay takes a fan-out's child, or an unnamed step, by its position."
    ] = False
    short_rows: Annotated[
        Literal["reject", "pad"],
        "A row with too few cells is rejected by default; `pad` fills it with nulls.",
    ] = "reject"
    quoting: Annotated[
        Quoting | None,
        "A quote in a quoted cell is doubled by default. Spark writes `backslash`. "
        "`mysql` reads MySQL's dumps, which escape and do not quote. "
        "With `none`, a quote is a character like any other.",
    ] = None
    """None reads as `standard`, but fails on a quoted cell that looks like several rows."""
    records: _Records = None
    sheet: Annotated[str | int | None, "The sheet of a workbook."] = None
    widths: _Widths = None
    members: Annotated[
        str | None,
        "A name or a glob for the files to read in a zip or tar archive. All by default.",
    ] = None
    allow_empty: Annotated[
        bool, "Whether a file with nothing in it, not even a header, may empty the output."
    ] = False
    incremental: Annotated[bool, "Whether to read only what earlier runs have not."] = False
    changed: Annotated[
        Literal["stop", "reread", "skip"],
        "With `incremental`, what to do if a file that was read has changed. `stop` by default.",
    ] = "stop"
    source_field: Annotated[str | None, "A new field for the name of each record's file."] = None


class WriteOptions(FileOptions, frozen=True, kw_only=True):
    line_end: Annotated[Literal["lf", "crlf"], "`lf` by default."] = "lf"
    decimal: Annotated[Literal[".", ","], "The decimal mark, a point by default."] = "."
    date_pattern: Annotated[
        str | None, "Java letters, such as `dd/MM/yyyy`. ISO 8601 by default."
    ] = None
    datetime_pattern: Annotated[
        str | None, "Java letters, such as `dd/MM/yyyy HH:mm`. ISO 8601 by default."
    ] = None
    blank_rows: Annotated[
        Literal["reject", "write"],
        "A record with no value reads back as a blank line, so it is rejected by default.",
    ] = "reject"
    spreadsheet: Annotated[
        bool, "Whether to defuse text that a spreadsheet would run as a formula."
    ] = False
    records: _Records = None
    sheet: Annotated[str | None, "The sheet of a workbook."] = None
    widths: _Widths = None


CALLER = "(caller)"
"""The type of an output whose records a caller in Python iterates over."""


class Endpoint(Struct, frozen=True):
    """A source or a destination from the catalogue. `{path: ...}` is short for the type `file`."""

    type: str = "file"
    version: str | None = None
    parameters: dict[str, Any] = {}
    folder: str = "."
    """Where relative paths among the parameters start."""
    place: Place | None = None
    transformation: Transformation | None = None
    """For an output file, the transformation to apply before it is published."""
    generator: Pickled | None = None
    """For the source `function`, a function object in place of the one that its name means."""


class FieldRule(Struct, frozen=True):
    name: str
    """A key, or a path such as `customer.email` or `items[].sku`."""
    function: Function
    when: Function | None = None
    new: bool = False
    optional: bool = False
    skip_nulls: bool = False
    returns: str | None = None
    """A schema type, `array` or `any`, which replaces the field's declared type."""
    literal: bool = False
    """Whether the name is never read as a path."""
    place: Place | None = None


class SchemaStep(Struct, frozen=True):
    name: str
    schema: Schema


class FilterStep(Struct, frozen=True):
    name: str
    function: Function
    field: str | None = None
    """If set, the function is a condition on this key, which reads as null where absent."""


class FieldsStep(Struct, frozen=True):
    name: str
    rules: tuple[FieldRule, ...]


class RecordStep(Struct, frozen=True):
    """A transformer, a destination or both. With both, only the destination sees the result."""

    name: str
    transformer: Function | None = None
    destination: Endpoint | None = None
    when: Function | None = None
    """A condition for a transformer with no destination. Where it is false, the record is kept."""


class JoinStep(Struct, frozen=True):
    name: str
    matching: Matching
    input: Endpoint
    steps: "tuple[Step, ...]" = ()
    """What is done to the other input's records first."""
    open_source: Callable[[Limits], Any] | None = None
    """In place of `input`, what opens records that a caller in Python holds."""


Step = SchemaStep | FilterStep | FieldsStep | RecordStep | JoinStep | SetStep
"""An unnamed step is called `step N`, from 1. Neighbours with one name count as one step."""


class PipelineSpec(Struct, frozen=True):
    name: str
    steps: tuple[Step, ...] = ()
    input: Endpoint | None = None
    output: Endpoint | None = None
    limits: Limits = Limits()
    route: Route = Route()
    enabled: bool = True
    """Whether a server runs the pipeline."""
    every: int | None = None
    """For an incremental pipeline, the nanoseconds between the runs that a server starts."""
    folder: str = "."
    """The folder of the pipeline's file."""

    @property
    def is_incremental(self) -> bool:
        given = self.input.parameters if self.input else {}
        return bool(given.get("incremental") or given.get("cursor"))
