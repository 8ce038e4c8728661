"""Files, folders and the standard streams, in any format."""

from __future__ import annotations

import os
import stat
from collections import deque
from collections.abc import Collection, Generator, Iterator, Sequence
from functools import cache, partial
from itertools import chain
from typing import TYPE_CHECKING, Any, cast

from msgspec import Struct
from msgspec.structs import replace

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import ABSENT, BadParameter, Parameter
from rowlift.catalog.paths import path_from
from rowlift.catalog.values import value_type
from rowlift.io.connectors.file_names import (
    expand,
    is_left_out,
    name_of,
    partition_of,
    partitions_in,
)
from rowlift.io.files.compression import archive_of, compression_of
from rowlift.io.files.input_file import InputFile
from rowlift.io.files.output_file import OutputFile
from rowlift.io.formats.options import FOLDER, Side
from rowlift.io.formats.provenance import Partition, with_provenance
from rowlift.io.formats.registry import FORMATS, file_options, format_of, formats_for
from rowlift.model.errors import PipelineError, Place, RunError
from rowlift.model.flow import Chunk, Sample, Shape, Sink, Wanted
from rowlift.model.specs import Endpoint, Limits, ReadOptions, WriteOptions, is_address

if TYPE_CHECKING:
    from rowlift.io.connectors.new_files import NewFiles

Config = dict[str, Any]
Found = list[tuple[str, str]]
"""Each file, with the path, glob or folder that stands for it."""

FOLDER_OR_FILE = "name a file in it, or end the path in / for a folder of parts"

_LEAST_FILES_TO_DIVIDE = 64
_MOST_FILES_IN_A_BATCH = 1000


class FileBatch(Struct):
    """Files that follow one another, with all that another process needs to open them."""

    config: Config
    folder: str
    limits: Limits
    wanted: Wanted
    found: Found = []
    formats: dict[str, str] = {}
    portable: bool = True
    """Whether all are small, local and plain text, so that their chunks can change processes."""

    def read(self) -> Generator[Sample | Chunk, None, None]:
        source = FileSource(self.config, self.folder, self.limits)
        try:
            yield from source.start(self.found, self.formats, self.wanted)
        finally:
            source.close()


class FileSource:
    """Read files, globs, folders or standard input (`-`).

    Files are read one at a time, and those of a glob or a folder in sorted order. A folder includes
    its subfolders. Hidden files, Excel's lock files, Spark's markers, rejects files and the run's
    own output are left out; any other file of unknown format stops the run. Subfolders named
    `key=value` become text columns. A path may be an `s3://`, `gs://` or `az://` address.
    A zip or tar archive is read as a folder is.
    """

    def __init__(self, config: Config, folder: str, limits: Limits) -> None:
        self.exclude: Collection[str] = ()
        """Paths to leave out of a glob or a folder. Set this before `probe`."""
        self.new_files: NewFiles | None = None
        """Set this before `probe` to read only those."""
        self._config, self._folder, self._limits = config, folder, limits
        self._file: InputFile | None = None
        self._items: Iterator[Sample | Chunk] = iter(())
        self._unopened: deque[tuple[str, str]] = deque()
        self._formats: dict[str, str] = {}

    def probe(self, wanted: Wanted) -> Sample:
        new = self.new_files
        found = new.found if new else _found(self._config, self._folder, self.exclude)
        plain = [path for path, _ in found if not archive_of(path)]
        formats = {path: _format(self._config, path, ReadOptions) for path in plain}
        if len(plain) == len(found):
            _check_options(self._config, list(formats.values()), "input")
        sample = next(self.start(found, formats, wanted))
        assert isinstance(sample, Sample)
        return sample

    def start(
        self, found: Found, formats: dict[str, str], wanted: Wanted
    ) -> Iterator[Sample | Chunk]:
        self._unopened, self._formats = deque(found), formats
        self._items = self._read(self._opened(), wanted)
        return self._items

    def divide(self, wanted: Wanted, most_bytes: int, small: int) -> list[FileBatch]:
        """If many files are still unopened, take them out of `chunks` and give them in batches."""
        if self.new_files or len(self._unopened) < _LEAST_FILES_TO_DIVIDE:
            return []
        config = {key: it for key, it in self._config.items() if key != "path"}
        batches: list[FileBatch] = []
        room = 0
        while self._unopened:
            path, written = self._unopened.popleft()
            size = self._portable_size(path)
            portable = 0 <= size < small
            share = max(size * portable, most_bytes // _MOST_FILES_IN_A_BATCH)
            if not batches or share > room:
                batches.append(FileBatch(config, self._folder, self._limits, wanted))
                room = most_bytes
            batch, room = batches[-1], room - share
            batch.found.append((path, written))
            batch.portable &= portable
            if path in self._formats:
                batch.formats[path] = self._formats[path]
        return batches

    def _portable_size(self, path: str) -> int:
        """The size of a local file of uncompressed lines, and -1 for any other input."""
        name, compression = self._formats.get(path), self._config.get("compression")
        if not (name and FORMATS[name].grows) or compression_of(path, compression):
            return -1
        # A descriptor's name, such as /dev/fd/3, stands for another file in another process.
        if path == "-" or is_address(path) or path.startswith(("/dev/fd/", "/proc/")):
            return -1
        try:
            status = os.lstat(path)
        except OSError:
            return -1
        return status.st_size if stat.S_ISREG(status.st_mode) else -1

    def _opened(self) -> Iterator[tuple[InputFile, Partition]]:
        """Each file in turn. An archive, which has no format, gives the files in it."""
        config, limits, formats = self._config, self._limits, self._formats
        options = cache(lambda name: FORMATS[name].configured(ReadOptions, config))
        while self._unopened:
            path, written = self._unopened.popleft()
            partition = partition_of(path, written, self._folder)
            span = self.new_files.span(path) if self.new_files else None
            if path in formats:
                file = InputFile(path, options(formats[path]), limits, span=span)
                yield file, partition | self._source_field(path, written)
            else:
                from rowlift.io.files.archives import members

                own = ReadOptions(
                    compression=config.get("compression"), members=config.get("members")
                )
                left_out = partial(is_left_out, rejects=config.get("format") == "rejects")
                file = InputFile(path, own, limits, span=span)
                for inner, member in members(file, left_out):
                    name = _member_format(config, whole := f"{path}/{inner}")
                    fields = partitions_in(inner, whole) | self._source_field(path, written, inner)
                    unpacked = replace(options(name), compression=None)
                    yield InputFile(whole, unpacked, limits, member), partition | fields
            if self.new_files:
                self.new_files.finished(file)

    def _source_field(self, path: str, written: str, *within: str) -> Partition:
        if not (field := self._config.get("source_field")):
            return {}
        name = "/".join([name_of(path, written, self._folder), *within])
        return {field: os.fsencode(name).decode(errors="backslashreplace")}

    def _read(
        self, files: Iterator[tuple[InputFile, Partition]], wanted: Wanted
    ) -> Iterator[Sample | Chunk]:
        for self._file, partition in files:
            options = self._file.options
            format = FORMATS[options.format or ""]
            items = read(self._file, wanted)
            if self.new_files and self._file.span:
                items = self.new_files.following(self._file, items)
            if (field := self._config.get("source_field")) and not format.replays:
                items = _without_clash(items, field)
            if not format.replays and (partition or self._file.encoding):
                items = with_provenance(items, wanted, partition, self._file.encoding)
            sample = next(items)
            # An empty rejects file is not a bad delivery: the replay just has nothing to do.
            if self._file.blank and not options.allow_empty and not format.replays:
                sample = replace(cast(Sample, sample), blank=True)
            elif self._file.footer is not None:
                sample = cast(Sample, sample)
                skipped = sample.skipped + options.footer * (not self._file.blank)
                sample = replace(sample, footer=self._file.footer, skipped=skipped)
            yield sample
            try:
                yield from items
            except RunError:
                # If the file has changed, report that rather than the damage that the reader found.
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


def _without_clash(items: Iterator[Sample | Chunk], field: str) -> Iterator[Sample | Chunk]:
    sample = cast(Sample, next(items))
    if field in (sample.columns or ()) or any(field in row for row in sample.rows):
        cause = f'the file has a field "{field}" of its own'
        raise RunError(cause, "give input.source_field another name", Place(sample.source))
    return chain([sample], items)


def new_files_of(endpoint: Endpoint, exclude: Collection[str], project: str) -> NewFiles | None:
    """The files of an incremental source, which `NewFiles.resume` narrows to the new ones."""
    config = _configured(endpoint)
    if not config.get("incremental") or config.get("format") == "rejects":
        return None
    from rowlift.io.connectors.new_files import NewFiles

    def format_of_lines(path: str) -> str | None:
        format = FORMATS.get(config.get("format") or format_of(path) or "")
        packed = archive_of(path) or compression_of(path, config.get("compression"))
        plain = not (packed or config.get("records") or config.get("footer"))
        return format.key if format and format.grows and plain else None

    wide = b"\0" in "\n".encode(config.get("encoding", "utf-8"))
    listing: dict[str, Any] = {}
    found = _found(config, endpoint.folder, exclude, listing)
    if_changed, footer = config.get("changed", "stop"), bool(config.get("footer"))
    return NewFiles(found, listing, project, format_of_lines, wide, if_changed, footer)


def read(file: InputFile, wanted: Wanted) -> Iterator[Sample | Chunk]:
    """A sample, then the chunks, in the format that the file's options name."""
    if reader := FORMATS[file.options.format or ""].read:
        return reader(file, wanted)
    # A replay uses the other formats, so its entry cannot name it without a circle of imports.
    from rowlift.io.rejects import replay

    return replay.read(file, wanted)


def open_source(endpoint: Endpoint, limits: Limits) -> FileSource:
    """Open a `file` source, for code that reads files and has no catalogue."""
    return FileSource(_configured(endpoint), endpoint.folder, limits)


def open_sink(config: Config, folder: str, shape: Shape, limits: Limits) -> Sink:
    """Write a file or standard output (`-`). A file appears whole or not at all.

    A path that ends in `/` is a folder of parts, which are Parquet unless `format` is set.
    From a broker, or under the server, whole lines of JSON Lines or CSV are appended and synced.
    """
    written = config.get("path", "-")
    path = written if written == "-" else path_from(folder, written)
    if written.endswith("/"):
        from rowlift.io.folders.opening import open_folder

        name = _format({"format": default_format(written)} | config, path, WriteOptions)
        _check_options(config, [name], "output")
        given = {option: config[option] for option in FOLDER if option in config}
        options = FORMATS[name].configured(WriteOptions, config)
        return open_folder(path or "./", given, options, shape, limits)
    if path != "-" and os.path.isdir(path):
        raise PipelineError("the output is a folder", FOLDER_OR_FILE, Place(path))
    for option in (it for it in FOLDER if it in config):
        cause = f"output.{option} applies to a folder of parts, and this is not one"
        raise PipelineError(cause, "end the path in /, or remove the option", Place(path))
    if archive_of(path):
        fix = "write a compressed file, such as .csv.gz"
        raise PipelineError("rowlift reads zip and tar archives, and writes none", fix, Place(path))
    if shape.epochs and not shape.endless and is_address(path):
        cause = "an incremental run cannot add to an object"
        raise PipelineError(cause, "end the address with / for a folder of parts", Place(path))
    if shape.endless and is_address(path):
        cause = "records that never end cannot be added to an object"
        fix = "end the address in / for a folder of parts, or write a file"
        raise PipelineError(cause, fix, Place(path))
    if shape.endless and path == "-":
        config = {"format": "jsonl"} | config
    name = _format(config, path, WriteOptions)
    _check_options(config, [name], "output")
    options = FORMATS[name].configured(WriteOptions, config)
    if shape.endless or shape.epochs:
        from rowlift.io.connectors.file_append import open_appending
        from rowlift.io.connectors.file_commits import CommittedFile

        lines = open_appending(path, options, limits, shape.endless)
        at_once = shape.endless or not lines.is_file
        return lines if at_once else CommittedFile(path, lines, shape.writer)
    write = FORMATS[name].write
    assert write
    file = OutputFile(path, options, limits)
    try:
        return write(file, shape)
    except BaseException:
        file.abort()
        raise


def default_format(path: str) -> str | None:
    """The format of an output that names none."""
    return "parquet" if path.endswith("/") else format_of(path)


def input_paths(endpoint: Endpoint, exclude: Collection[str] = ()) -> list[str]:
    """The files that a `file` source reads, in order."""
    return [path for path, _ in _found(_configured(endpoint), endpoint.folder, exclude)]


def input_format(endpoint: Endpoint, paths: Sequence[str]) -> str | None:
    """The format that is set, or else the one that the first input's name means."""
    return _configured(endpoint).get("format") or format_of(paths[0] if paths else "")


def _configured(endpoint: Endpoint) -> Config:
    with _SOURCE.blamed(endpoint.place):
        return _SOURCE.configure("source", endpoint.parameters, endpoint.folder) or {}


def _found(
    config: Config, folder: str, exclude: Collection[str], listing: dict[str, Any] | None = None
) -> Found:
    if not (written := config.get("path")):
        raise PipelineError("there is no input", "give one with -i, or set input.path")
    names = [written] if isinstance(written, str) else written
    if names.count("-") > 1:
        raise PipelineError("standard input can be read only once", "give - once")
    rejects = config.get("format") == "rejects"
    return [
        (path, name)
        for name in names
        for path in expand(name, folder, exclude, rejects=rejects, listing=listing)
    ]


def _format(config: Config, path: str, side: Side) -> str:
    flag, stream = ("--from", "input") if side is ReadOptions else ("--to", "output")
    if not (name := config.get("format") or format_of(path)):
        fix = f"name it with {flag}, or with the key format: one of {', '.join(formats_for(side))}"
        if path == "-":
            raise PipelineError(f"the format of standard {stream} is not known", fix)
        raise PipelineError("the file's name does not tell its format", fix, Place(path))
    if not FORMATS[name].serves(side):
        verb = "read" if side is ReadOptions else "write"
        fix = f"use one of {', '.join(formats_for(side))}"
        raise PipelineError(f'rowlift cannot {verb} the format "{name}"', fix)
    return name


def _member_format(config: Config, path: str) -> str:
    if archive_of(path):
        fix = "unpack the outer one first, or leave this one out with input.members"
        raise RunError("it is an archive in an archive", fix, Place(path))
    if not (config.get("format") or format_of(path)):
        fix = 'choose the files to read with input.members, such as "*.csv", or set input.format'
        raise RunError("the file's name does not tell its format", fix, Place(path))
    name = _format(config, path, ReadOptions)
    _check_options(config, [name], "input")
    return name


def _check_options(config: Config, formats: Sequence[str], side: str) -> None:
    taken = {"path", "format", "compression", "allow_empty", "members"}
    taken |= {"incremental", "changed", "source_field"}
    options = ReadOptions if side == "input" else WriteOptions
    taken = taken.union(FOLDER, *(FORMATS[it].options_for(options) for it in {*formats}))
    for option in config:
        if option not in taken:
            users = ", ".join(
                key for key, it in FORMATS.items() if option in it.options_for(options)
            )
            names = " or ".join(dict.fromkeys(formats))
            cause = f"{side}.{option} does not apply to the format {names}"
            raise PipelineError(cause, f"remove it, or use a format that takes it: {users}")


def _check_source(config: Config) -> None:
    written = config.get("path")
    if written == "" or (isinstance(written, list) and "" in written):
        raise BadParameter("path", "cannot read an empty path", "name a file, a glob or a folder")


def _check_destination(config: Config) -> None:
    if (path := config.get("path")) == "":
        raise BadParameter("path", "cannot write to an empty path", "name a file")
    if config.get("mode") == "replace_partitions" and not config.get("partition_by"):
        cause = "cannot replace partitions without partition_by"
        raise BadParameter("mode", cause, "set partition_by, or use the mode replace")
    if not config.get("file_seconds", 1) > 0:
        raise BadParameter("file_seconds", "needs file_seconds to be more than 0")
    if name := config.get("format") or default_format(path or "-"):
        _check_options(config, [name], "output")


def _parameters(path: Any, about: str, side: Side) -> tuple[Parameter, ...]:
    return (Parameter("path", value_type(path), about, ABSENT), *file_options(side).values())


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
