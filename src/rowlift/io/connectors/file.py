"""Files, folders and the standard streams, in any format."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Any, cast

from msgspec.structs import fields, replace

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import ABSENT, BadParameter, Parameter
from rowlift.catalog.paths import path_from
from rowlift.catalog.values import value_type
from rowlift.io.connectors.file_names import expand, partition_of
from rowlift.io.files.input_file import InputFile
from rowlift.io.files.output_file import OutputFile
from rowlift.io.formats.provenance import Partition, with_provenance
from rowlift.io.formats.registry import FORMATS, format_of, reader_of, writer_of
from rowlift.model.errors import PipelineError, Place, RunError, nearest
from rowlift.model.flow import Chunk, Sample, Shape, Sink, Wanted
from rowlift.model.specs import Endpoint, Limits, ReadOptions, WriteOptions, is_address

Config = dict[str, Any]
Found = list[tuple[str, Partition]]


class FileSource:
    """Read files, globs, folders or standard input (`-`).

    Files are read one at a time, and those of a glob or a folder in sorted order. A folder includes
    its subfolders. Hidden files, Excel's lock files, Spark's markers, rejects files and the run's
    own output are left out; any other file of unknown format stops the run. Subfolders named
    `key=value` become text columns. A path may be an `s3://`, `gs://` or `az://` address.
    """

    def __init__(self, config: Config, folder: str, limits: Limits) -> None:
        self.exclude: Collection[str] = ()
        """Paths that a glob or a folder does not stand for. Set it before `probe`."""
        self._config, self._folder, self._limits = config, folder, limits
        self._file: InputFile | None = None
        self._items: Iterator[Sample | Chunk] = iter(())

    def probe(self, wanted: Wanted) -> Sample:
        found = _found(self._config, self._folder, self.exclude)
        formats = [_format(self._config, path, "--from", "standard input") for path, _ in found]
        _check_options(self._config, formats, "input")
        self._items = self._read(found, formats, wanted)
        sample = next(self._items)
        assert isinstance(sample, Sample)
        return sample

    def _read(self, found: Found, formats: list[str], wanted: Wanted) -> Iterator[Sample | Chunk]:
        options = ReadOptions(**_options(self._config))
        reader_for = cache(reader_of)
        for (path, partition), name in zip(found, formats, strict=True):
            reader = reader_for(name)
            self._file = InputFile(path, replace(options, format=name), self._limits)
            items = reader.read(self._file, wanted)
            if name != "rejects" and (partition or self._file.encoding):
                items = with_provenance(items, wanted, partition, self._file.encoding)
            sample = next(items)
            # A replay has nothing to do when no reject is left, which is no bad delivery.
            if self._file.blank and not options.allow_empty and name != "rejects":
                sample = replace(cast(Sample, sample), blank=True)
            yield sample
            try:
                yield from items
            except RunError:
                # A change is the true cause of whatever damage the reader then found.
                self._file.require_unchanged()
                raise
            self._file.require_unchanged()
            self._file.close()

    def chunks(self) -> Iterator[Chunk | Sample]:
        return self._items

    def ack(self, count: int) -> None:
        """A file has no position to move."""

    def close(self) -> None:
        if self._file:
            self._file.close()


def open_sink(config: Config, folder: str, shape: Shape, limits: Limits) -> Sink:
    """Write a file or standard output (`-`). A file appears whole or not at all.

    From a broker, or under the server, whole lines of JSON Lines or CSV are appended and synced.
    """
    written = config.get("path", "-")
    path = written if written == "-" else path_from(folder, written)
    if path != "-" and (os.path.isdir(path) or written.endswith(os.sep)):
        raise PipelineError("the output is a folder", "name a file in it", Place(path))
    if shape.endless and is_address(path):
        cause = "records that never end cannot be added to an object"
        fix = "use the destination aws-s3, gcp-cloud-storage or azure-blob-storage, or a file"
        raise PipelineError(cause, fix, Place(path))
    if shape.endless and path == "-":
        config = {"format": "jsonl"} | config
    name = _format(config, path, "--to", "standard output")
    _check_options(config, [name], "output")
    options = replace(WriteOptions(**_options(config)), format=name)
    if shape.endless:
        from rowlift.io.connectors.file_append import open_appending

        return open_appending(path, options, limits)
    writer = writer_of(name)
    file = OutputFile(path, options, limits)
    try:
        return writer.write(file, shape)
    except BaseException:
        file.abort()
        raise


def input_paths(endpoint: Endpoint, exclude: Collection[str] = ()) -> list[str]:
    """The files that a `file` source reads, in order."""
    return [path for path, _ in _found(_configured(endpoint), endpoint.folder, exclude)]


def input_format(endpoint: Endpoint, paths: Sequence[str]) -> str | None:
    """The format that is set, or else the one that the first input's name means."""
    return _configured(endpoint).get("format") or format_of(paths[0])


def _configured(endpoint: Endpoint) -> Config:
    with _SOURCE.blamed(endpoint.place):
        return _SOURCE.configure("source", endpoint.parameters, endpoint.folder) or {}


def _found(config: Config, folder: str, exclude: Collection[str]) -> Found:
    if not (written := config.get("path")):
        raise PipelineError("there is no input", "give one with -i, or set input.path")
    names = [written] if isinstance(written, str) else written
    if names.count("-") > 1:
        raise PipelineError("standard input can be read only once", "give - once")
    rejects = config.get("format") == "rejects"
    return [
        (path, partition_of(path, name, folder))
        for name in names
        for path in expand(name, folder, exclude, rejects=rejects)
    ]


def _options(config: Config) -> Config:
    return {name: value for name, value in config.items() if name != "path"}


def _format(config: Config, path: str, flag: str, stream: str) -> str:
    if name := config.get("format") or format_of(path):
        return name
    known = ", ".join(_formats(reading=flag == "--from"))
    fix = f"name it with {flag}, or with the key format: one of {known}"
    if path == "-":
        raise PipelineError(f"the format of {stream} is not known", fix)
    raise PipelineError("the file's name does not tell its format", fix, Place(path))


def _formats(*, reading: bool) -> list[str]:
    return [name for name, known in FORMATS.items() if (known.reader if reading else known.writer)]


def _check_options(config: Config, formats: Sequence[str], side: str) -> None:
    taken = {"path", "format", "compression", "allow_empty"}
    taken = taken.union(*(FORMATS[it].options for it in {*formats}))
    for option in config:
        if option not in taken:
            users = ", ".join(name for name, known in FORMATS.items() if option in known.options)
            names = " or ".join(dict.fromkeys(formats))
            cause = f"{side}.{option} does not apply to the format {names}"
            raise PipelineError(cause, f"remove it, or use a format that takes it: {users}")


def _check_values(config: Config, *, reading: bool) -> None:
    known = _formats(reading=reading)
    if (name := config.get("format")) is not None and name not in known:
        close = nearest(name, known)
        fix = f'use "{close}"' if close else f"use one of {', '.join(known)}"
        verb = "read" if reading else "write"
        raise BadParameter("format", f'cannot {verb} the format "{name}"', fix)
    if (encoding := config.get("encoding")) is not None:
        try:
            "a".encode(encoding)
        except (LookupError, ValueError):
            fix = "use a name such as utf-8, cp1252, latin-1 or utf-16"
            raise BadParameter("encoding", f'knows no encoding "{encoding}"', fix) from None
    if (delimiter := config.get("delimiter")) is not None and (
        len(delimiter) != 1 or delimiter in '"\r\n'
    ):
        raise BadParameter("delimiter", "needs a delimiter of one character, and not a quote")
    if (config.get("skip") or 0) < 0:
        raise BadParameter("skip", "cannot skip fewer than 0 lines")
    if any(width < 1 for width in (config.get("widths") or {}).values()):
        raise BadParameter("widths", "needs every width to be 1 or more")


def _check_source(config: Config) -> None:
    _check_values(config, reading=True)
    written = config.get("path")
    if written == "" or (isinstance(written, list) and "" in written):
        raise BadParameter("path", "cannot read an empty path", "name a file, a glob or a folder")


def _check_destination(config: Config) -> None:
    _check_values(config, reading=False)
    if (path := config.get("path")) == "":
        raise BadParameter("path", "cannot write to an empty path", "name a file")
    for option in "date_pattern", "datetime_pattern":
        if pattern := config.get(option):
            from rowlift.model.spelling.patterns import formatter

            try:
                formatter(pattern)
            except ValueError as error:
                raise BadParameter(option, f'cannot use this "{option}": {error}') from None
    if name := config.get("format") or format_of(path or "-"):
        _check_options(config, [name], "output")


_DESCRIPTIONS = {
    "format": "By default, what the file's name ends in.",
    "compression": "By default, what the file's name ends in.",
    "encoding": "UTF-8 by default. It is never detected.",
    "delimiter": "What separates the cells.",
    "header": "Whether there is a row of names. True by default.",
    "skip": "The number of lines above the header.",
    "short_rows": "A row with too few cells is rejected by default; `pad` fills it with nulls.",
    "quoting": "A quote in a quoted cell is doubled by default. Spark writes `backslash`. "
    "`mysql` reads MySQL's dumps, which escape and do not quote. "
    "With `none`, a quote is a character like any other.",
    "records": "The path of the array in a JSON document, such as `data.items`.",
    "sheet": "The sheet of a workbook.",
    "widths": "The columns of a fixed-width file, in order.",
    "allow_empty": "Whether a file with nothing in it, not even a header, may empty the output.",
    "line_end": "`lf` by default.",
    "decimal": "The decimal mark, a point by default.",
    "date_pattern": "Java letters, such as `dd/MM/yyyy`. ISO 8601 by default.",
    "datetime_pattern": "Java letters, such as `dd/MM/yyyy HH:mm`. ISO 8601 by default.",
    "spreadsheet": "Whether to defuse text that a spreadsheet would run as a formula.",
}


def _parameters(path: Any, about: str, options: type[Any]) -> tuple[Parameter, ...]:
    own = (
        Parameter(it.name, value_type(it.type), _DESCRIPTIONS[it.name], ABSENT)
        for it in fields(options)
    )
    return (Parameter("path", value_type(path), about, ABSENT), *own)


_SOURCE = declare(
    "file",
    "source",
    FileSource,
    parameters=_parameters(
        str | list[str], "Files, globs or folders. `-i` replaces it.", ReadOptions
    ),
    check=_check_source,
)
ENTRIES = [
    _SOURCE,
    declare(
        "file",
        "destination",
        open_sink,
        parameters=_parameters(str, "Standard output by default. `-o` replaces it.", WriteOptions),
        check=_check_destination,
    ),
]
