"""A plugin's `read` and `write` as a format. Each gets one whole file, which can seek."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from typing import IO, cast

from msgspec import Struct

from rowlift.catalog.declaration import Declaration
from rowlift.catalog.modules import read_code
from rowlift.catalog.parameters import check_names
from rowlift.catalog.plugins import check_plugin
from rowlift.catalog.signatures import may_define
from rowlift.io.files.file_buffer import Descriptor
from rowlift.io.files.input_file import InputFile
from rowlift.io.files.output_file import FileSink, OutputFile
from rowlift.io.formats.declaration import Format, declare_format
from rowlift.io.formats.json.encoding import each_encoded
from rowlift.model.errors import PipelineError, Place, RunError
from rowlift.model.flow import Chunk, Columnar, Part, Sample, Shape, Wanted
from rowlift.model.specs import MIB, FileOptions
from rowlift.model.types import Row
from rowlift.runtime.hosted.host import Host, UserFunction
from rowlift.runtime.hosted.records import (
    Cutter,
    PickledChunk,
    PlainPickler,
    chunk_bytes,
    pickles_from,
    unpickled_from,
)

_LEAST_SAMPLED = 2
"""Two records tell an export from the error that a server gave in its place."""
_MOST_SAMPLED_BYTES = 64 * MIB


def format_of_plugin(entry: Declaration) -> Format:
    try:
        check_plugin(entry, configured=False)
        has = partial(may_define, read_code(entry.location))
    except PipelineError:
        # The error is for those who use the format.
        has = partial(bool)
    return declare_format(
        entry.key,
        entry.key,
        entry.description,
        options=("options",),
        suffixes=entry.suffixes,
        read=partial(_read, entry) if has("read") else None,
        write=partial(_Sink, entry) if has("write") else None,
        plugin=entry,
    )


def _function(entry: Declaration, name: str, options: FileOptions) -> UserFunction:
    given = options.options or {}
    with entry.blamed(None):
        if not entry.open_ended:
            check_names(entry.parameters, given)
        config = entry.converted("format", given, ".") or {}
    return UserFunction(f"the format {entry.key}", read_code(entry.location), name, config, {})


def _lent(file: IO[bytes]) -> Descriptor:
    file.flush()
    os.lseek(file.fileno(), 0, os.SEEK_SET)
    return Descriptor.owning(os.dup(file.fileno()))


def _read(entry: Declaration, file: InputFile, wanted: Wanted) -> Iterator[Sample | Chunk]:
    code = _function(entry, "read", file.options)
    with closing(_chunks(code, file)) as chunks:
        held, rows, count = [], list[Row](), max(wanted.sample_rows, _LEAST_SAMPLED)
        for chunk in chunks:
            held.append(chunk)
            rows += cast("list[Row]", chunk.decode(False).records)[: count - len(rows)]
            if len(rows) == count or sum(it.size for it in held) > _MOST_SAMPLED_BYTES:
                break
        yield Sample(file.name, rows=rows)
        del rows
        while held:
            yield held.pop(0)
        yield from chunks


def _chunks(code: UserFunction, file: InputFile) -> Generator[PickledChunk, None, None]:
    with file.seekable(private=True) as copy, closing(Host(code.label)) as host:
        try:
            host.start(_cutter, code, _lent(copy), chunk_bytes(file.limits))
            last = False
            while not last:
                cut = host.call(Cutter.next)
                last = cut.last
                if cut.data:
                    yield PickledChunk(cut.data, file.limits.nesting)
        except RunError as error:
            cause = f"{error.cause} ({error.place})" if error.place else error.cause
            raise RunError(cause, "check the file, and the plugin", Place(file.name)) from None


def _cutter(code: UserFunction, descriptor: Descriptor, most_bytes: int) -> Cutter:
    read = code.load(("file",))

    def records() -> Generator[bytes, None, None]:
        with open(os.dup(descriptor.number), "rb") as file:
            yield from pickles_from(code, partial(read, file))

    return Cutter(records(), most_bytes)


class _Encoder(Struct, frozen=True):
    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        pickles, refused = each_encoded(records, PlainPickler().bytes_of)
        return Part(b"".join(pickles), len(pickles), refused=refused)


class _Sink(FileSink):
    encoder = _Encoder()

    def __init__(self, entry: Declaration, file: OutputFile, shape: Shape) -> None:
        super().__init__(file)
        self._code = _function(entry, "write", file.options)
        with file.failures():
            self._records = tempfile.TemporaryFile(dir=file.scratch_folder)

    def write(self, part: Part) -> None:
        with self.file.failures():
            self._records.write(part.data)

    def finish(self) -> None:
        with (
            self._records,
            tempfile.TemporaryFile(dir=self.file.scratch_folder) as written,
            closing(Host(self._code.label)) as host,
        ):
            host.start(_write, self._code, _lent(self._records), _lent(written))
            written.seek(0)
            while data := written.read(MIB):
                self.file.write(data)

    def abort(self) -> None:
        self._records.close()
        super().abort()


def _write(code: UserFunction, records: Descriptor, target: Descriptor) -> IO[bytes]:
    write: Callable[..., object] = code.load(("rows", "file"))
    with open(os.dup(records.number), "rb") as source, code.blamed():
        rows = unpickled_from(source)
        with open(os.dup(target.number), "w+b") as file:
            write(rows, file)
        if next(rows, None) is not None:
            cause = f"{code.label} did not take every record"
            raise RunError(cause, "have write go through all its rows", Place(code.label))
    return file
