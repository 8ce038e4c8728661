"""An output that appears whole or not at all.

Bytes go to a file with no name, so a kill leaves nothing behind. `prepare` syncs it and `commit`
renames it over the target. Standard output, pipes and devices are written as they go.
An object is uploaded by `prepare`, and appears at `commit`.
"""

from __future__ import annotations

import codecs
import mmap
import os
import stat
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pickle import PickleBuffer
from typing import TYPE_CHECKING, Any, BinaryIO

from rowlift.io.files.compression import compression_of
from rowlift.io.files.file_buffer import Descriptor, FileBuffer, append, in_file, write_at
from rowlift.io.files.publishing import failures, hidden_name, publish
from rowlift.io.files.spool import Spool
from rowlift.io.files.syncing import EarlySync
from rowlift.io.files.tasks import OrderedTasks
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Replaced, Sink, Workers
from rowlift.model.specs import MIB, Limits, WriteOptions, is_address

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from rowlift.io.files.compressors import Compressor
    from rowlift.io.files.objects import MultipartUpload

_WRITE_BACK_BYTES = 8 * MIB
_OWN_CODECS = "parquet", "avro", "orc"
_SHIFTING_ENCODINGS = "iso2022", "hz", "utf-7"
"""How these spell a character depends on the text before it."""


class OutputFile:
    def __init__(
        self, path: str, options: WriteOptions, limits: Limits, *, mode: int | None = None
    ) -> None:
        """`options.format` must be set. `mode` overrides the usual permissions."""
        self.name = "standard output" if path == "-" else path
        self.options, self.limits = options, limits
        self._address = path if is_address(path) else None
        self._upload: MultipartUpload | None = None
        self._target = _stand_in(path) if self._address else os.path.realpath(path)
        self._mode = mode
        # For these the option names a codec inside, since other tools cannot read a wrapped file.
        option = None if options.format in _OWN_CODECS else options.compression
        self._compression = compression_of(path, option)
        self._temporary: str | None = None
        self.immediate = path == "-" or (os.path.exists(path) and not os.path.isfile(path))
        self.workers: Workers | None = None
        """The workers that compress and write the bulk. A format may give them more to do."""
        self._writes = OrderedTasks(_raise_if_failed)
        self._transcodings = OrderedTasks[PickleBuffer](self.write)
        self._file: BinaryIO
        with self.failures():
            if self.immediate:
                self._file = open(
                    sys.stdout.fileno() if path == "-" else path, "wb", closefd=path != "-"
                )
            else:
                self._file = open(self._create(), "w+b")
            self._start()

    def _create(self) -> int:
        folder = os.path.dirname(self._target)
        os.makedirs(folder, exist_ok=True)
        private = self._address or self._mode is not None or os.path.exists(self._target)
        mode = 0o600 if private else 0o666
        # Not every system or file system has files with no name.
        with suppress(AttributeError, OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, mode)
        self._temporary = hidden_name(folder)
        return os.open(self._temporary, os.O_CREAT | os.O_EXCL | os.O_RDWR, mode)

    def _start(self) -> None:
        encoding = codecs.lookup(self.options.encoding)
        self._encoder = None if encoding.name == "utf-8" else encoding.incrementalencoder()
        self._shifts = encoding.name.startswith(_SHIFTING_ENCODINGS)
        self._state_is_fixed = False
        """Whether the encoder is past any byte order mark, and no text will change its state."""
        self._written_back, self._early_sync = 0, EarlySync()
        self._compressor: Compressor | None = None
        if self._compression:
            from rowlift.io.files.compressors import COMPRESSORS

            self._compressor = COMPRESSORS[self._compression](self._append)

    def write(self, data: ReadableBuffer) -> None:
        with self.failures():
            if self._compressor:
                self._compressor.write(data, self.workers)
            else:
                self._append(data)
            if self.immediate:
                self._file.flush()

    def _append(self, data: ReadableBuffer) -> None:
        if self.immediate:
            self._file.write(data)
            return
        start, workers, bulk = self._file.tell(), self.workers, in_file(data)
        # A small output is not worth a task, which might have to start a worker.
        if workers and bulk and bulk.local and start >= _WRITE_BACK_BYTES:
            end = self._file.seek(start + len(bulk))
            file = Descriptor.owning(os.dup(self._file.fileno()))
            self._writes.add(workers, _write_range, file, bulk, start, self._to_write_back(end))
        else:
            append(self._file, data)
            _start_write_back(self._file.fileno(), self._to_write_back(self._file.tell()))
        if not self._address:
            self._early_sync.grown(self._file.fileno(), self._file.tell())

    def write_text(self, utf8: ReadableBuffer) -> None:
        """Write whole UTF-8 characters in the output's encoding, which must hold them all."""
        if self._encoder is None:
            self.write(utf8)
        elif self.workers and self._state_is_fixed and in_file(utf8) and not self.immediate:
            arguments = self.options.encoding, self._encoder.getstate(), PickleBuffer(utf8)
            self._transcodings.add(self.workers, _transcoded, *arguments)
        else:
            self._transcodings.finish()
            self.write(self._encoder.encode(str(utf8, "utf-8")))
            self._state_is_fixed = not self._shifts

    def _to_write_back(self, end: int) -> range:
        if end - self._written_back < _WRITE_BACK_BYTES:
            return range(0)
        # Include earlier bytes: advising them again frees their pages, which are clean by now.
        start, self._written_back = max(self._written_back - 4 * _WRITE_BACK_BYTES, 0), end
        return range(start, end)

    @property
    def converts(self) -> bool:
        """Whether it compresses or transcodes the bytes that it is given."""
        return bool(self._compression or self._encoder)

    @property
    def scratch_folder(self) -> str | None:
        """A folder for temporary files on the output's disk. None means the system's default."""
        return None if self.immediate else os.path.dirname(self._target)

    def spool(self) -> Spool[Any]:
        return Spool(self.scratch_folder, self.failures)

    @property
    def rewindable(self) -> bool:
        """Whether `restart` can hand back the bytes exactly as they were given."""
        return not (self.immediate or self._compression or self._encoder)

    def restart(self) -> BinaryIO:
        """Begin again with an empty file. The caller reads the old one, then closes it."""
        with self.failures():
            self._writes.finish()
            old = self._file
            old.seek(0)
            self._remove_temporary()
            self._file = open(self._create(), "w+b")
            self._start()
            return old

    def prepare(self) -> None:
        with self.failures():
            self._transcodings.finish()
            if self._compressor:
                self._compressor.finish(self.workers)
            self._writes.finish()
            self._file.flush()
            if self._address:
                from rowlift.io.files.objects import MultipartUpload

                self._upload = MultipartUpload(self._address, self._file)
                self._upload.prepare()
            elif not self.immediate:
                self._copy_permissions()
                self._sync()
                self._early_sync.finish()

    def _sync(self) -> None:
        os.fsync(self._file.fileno())

    def _copy_permissions(self) -> None:
        if self._mode is not None:
            os.fchmod(self._file.fileno(), self._mode)
        elif os.path.exists(self._target):
            old = os.stat(self._target)
            with suppress(PermissionError):
                os.fchown(self._file.fileno(), old.st_uid, old.st_gid)
            os.fchmod(self._file.fileno(), stat.S_IMODE(old.st_mode))

    def replaces(self) -> Replaced | None:
        if self._address:
            from rowlift.io.files.objects import may_hold_data

            taken = may_hold_data(self._address)
        else:
            taken = os.path.isfile(self._target) and os.path.getsize(self._target) > 0
        return Replaced("file", self.name) if taken and not self.immediate else None

    def commit(self) -> None:
        with self.failures():
            if self._upload:
                self._upload.complete()
                self._remove_temporary()
            elif not self.immediate:
                self._publish()
            self._file.close()

    def _publish(self) -> None:
        if self._temporary is None:
            self._temporary = hidden_name(os.path.dirname(self._target))
            descriptor = self._file.fileno()
            # Passing a `src_dir_fd` selects linkat, which follows the link to the open file.
            os.link(f"/proc/self/fd/{descriptor}", self._temporary, src_dir_fd=descriptor)
        publish(self._temporary, self._target)
        self._temporary = None

    def abort(self) -> None:
        if self._upload:
            self._upload.abort()
        if self._compressor:
            self._compressor.cancel()
        self._transcodings.cancel()
        self._writes.cancel()
        with suppress(OSError, ValueError):
            self._file.close()
        self._remove_temporary()

    def _remove_temporary(self) -> None:
        if self._temporary:
            with suppress(OSError):
                os.unlink(self._temporary)
            self._temporary = None

    def failures(self) -> AbstractContextManager[None]:
        """Report a failed write, to the file or a spool, as an error that names the output."""
        return failures("write", self.name)


def _transcoded(encoding: str, state: int | str, utf8: ReadableBuffer) -> PickleBuffer:
    encoder = codecs.getincrementalencoder(encoding)()
    encoder.setstate(state)
    return PickleBuffer(encoder.encode(str(utf8, "utf-8"), final=True))


def _start_write_back(descriptor: int, span: range) -> None:
    """Start writing pages to disk now, so that the final sync has little to wait for."""
    if span and hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, span.start, len(span), os.POSIX_FADV_DONTNEED)


def _write_range(
    file: Descriptor, data: FileBuffer | bytes, offset: int, written_back: range
) -> OSError | None:
    """Write bytes at an offset, in a worker. Repeating the task is harmless."""
    try:
        for start in range(0, len(data), MIB):
            write_at(file.number, memoryview(data)[start : start + MIB], offset + start)
            # Pages that have been written need not stay in this process.
            if isinstance(data, FileBuffer):
                data.madvise(mmap.MADV_DONTNEED)
        _start_write_back(file.number, written_back)
    except OSError as error:
        return error
    return None


def _raise_if_failed(error: OSError | None) -> None:
    if error:
        raise error


def _stand_in(address: str) -> str:
    """A local path beside which an object is staged. Raises now if the bucket is unreachable."""
    import tempfile

    from rowlift.io.files.objects import exists, split

    if not split(address)[2].rpartition("/")[2]:
        raise RunError("the output is a folder", "name a file in it", Place(address))
    exists(address)
    return os.path.join(tempfile.gettempdir(), "object")


class FileSink(Sink):
    """The part of a `Sink` that all formats share. A format adds `encoder` and `write`."""

    def __init__(self, file: OutputFile) -> None:
        self.file = file
        self.immediate = file.immediate

    def use_workers(self, workers: Workers) -> bool:
        # A lone worker is kept busy by the records, while this process has time to spare.
        self.file.workers = workers if workers.size > 1 else None
        return self.file.converts

    def set_columns(self, names: Sequence[str]) -> None:
        """Fix the header before the first write, as all the parts of a folder must share one."""

    def finish(self) -> None:
        """Write whatever had to wait for the last record."""

    def prepare(self) -> None:
        with self.file.failures():
            self.finish()
        self.file.prepare()

    def replaces(self) -> Replaced | None:
        return self.file.replaces()

    def commit(self) -> None:
        self.file.commit()

    def abort(self) -> None:
        self.file.abort()
