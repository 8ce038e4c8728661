"""An output that appears whole or not at all.

Bytes go to a file with no name, so a kill leaves nothing behind. `prepare` syncs it and `commit`
renames it over the target. Standard output, pipes and devices are written as they go.
An object is uploaded by `prepare`, and appears at `commit`.
"""

from __future__ import annotations

import codecs
import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, TYPE_CHECKING, BinaryIO

from rowlift.io.files.compression import compression_of, wrap
from rowlift.io.files.file_buffer import append
from rowlift.io.files.syncing import synced
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Replaced, Sink
from rowlift.model.specs import MIB, Limits, WriteOptions, is_address

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from rowlift.io.files.objects import Upload

_WRITE_BACK_BYTES = 8 * MIB


class OutputFile:
    def __init__(
        self, path: str, options: WriteOptions, limits: Limits, *, mode: int | None = None
    ) -> None:
        """`options.format` is set. `mode` is for a file whose permissions are not the usual."""
        self.name = "standard output" if path == "-" else path
        self.options, self.limits = options, limits
        self._address = path if is_address(path) else None
        self._upload: Upload | None = None
        self._target = _stand_in(path) if self._address else os.path.realpath(path)
        self._mode = mode
        # For Parquet the option names its own codec, since other tools cannot read a wrapped file.
        option = None if options.format == "parquet" else options.compression
        self._compression = compression_of(path, option)
        self._temporary: str | None = None
        self.immediate = path == "-" or (os.path.exists(path) and not os.path.isfile(path))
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
        self._temporary = self._temporary_name()
        return os.open(self._temporary, os.O_CREAT | os.O_EXCL | os.O_RDWR, mode)

    def _temporary_name(self) -> str:
        return os.path.join(os.path.dirname(self._target), f".rowlift-{os.urandom(6).hex()}.tmp")

    def _start(self) -> None:
        self.stream: BinaryIO = (
            wrap(self._file, self._compression, "wb") if self._compression else self._file
        )
        """For libraries that write to a file object. Use it inside `failures()`."""
        encoding = codecs.lookup(self.options.encoding)
        self._encoder = None if encoding.name == "utf-8" else encoding.incrementalencoder()
        self._written_back = 0

    def write(self, data: ReadableBuffer) -> None:
        with self.failures():
            if self.immediate or self._compression:
                self.stream.write(data)
            else:
                append(self._file, data)
            if self.immediate:
                self._file.flush()
            elif (end := self._file.tell()) - self._written_back >= _WRITE_BACK_BYTES:
                self._start_write_back(end)

    def write_text(self, utf8: ReadableBuffer) -> None:
        """Write whole UTF-8 characters in the output's encoding, which must hold them all."""
        self.write(self._encoder.encode(str(utf8, "utf-8")) if self._encoder else utf8)

    def _start_write_back(self, end: int) -> None:
        # The disk works while the run does, which leaves little for the final sync to wait for.
        # Advising the bytes before these again frees their pages, now clean, for the next write.
        if hasattr(os, "posix_fadvise"):
            start, self._written_back = max(self._written_back - 4 * _WRITE_BACK_BYTES, 0), end
            os.posix_fadvise(self._file.fileno(), start, end - start, os.POSIX_FADV_DONTNEED)

    def spool(self) -> IO[bytes]:
        """A scratch file with no name, on the output's disk."""
        with self.failures():
            folder = None if self.immediate else os.path.dirname(self._target)
            return tempfile.TemporaryFile(dir=folder)

    @property
    def rewindable(self) -> bool:
        """Whether `restart` can hand back the bytes exactly as they were given."""
        return not (self.immediate or self._compression or self._encoder)

    def restart(self) -> BinaryIO:
        """Begin again with an empty file. The caller reads the old one, then closes it."""
        with self.failures():
            old = self._file
            old.seek(0)
            self._remove_temporary()
            self._file = open(self._create(), "w+b")
            self._start()
            return old

    def prepare(self) -> None:
        with self.failures():
            if self.stream is not self._file:
                self.stream.close()
            self._file.flush()
            if self._address:
                from rowlift.io.files.objects import Upload

                self._upload = Upload(self._address, self._file)
                self._upload.prepare()
            elif not self.immediate:
                self._copy_permissions()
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
        with synced(os.path.dirname(self._target)) as folder:
            if self._temporary is None:
                self._temporary = self._temporary_name()
                # With a folder given this is linkat, which follows the link to the open file.
                os.link(f"/proc/self/fd/{self._file.fileno()}", self._temporary, src_dir_fd=folder)
            os.replace(self._temporary, self._target)
            self._temporary = None

    def abort(self) -> None:
        if self._upload:
            self._upload.abort()
        for stream in self.stream, self._file:
            with suppress(OSError, ValueError):
                stream.close()
        self._remove_temporary()

    def _remove_temporary(self) -> None:
        if self._temporary:
            with suppress(OSError):
                os.unlink(self._temporary)
            self._temporary = None

    @contextmanager
    def failures(self) -> Iterator[None]:
        """Report a failed write, to the file or a spool, as an error that names the output."""
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            raise RunError(
                f"cannot write: {error.strerror or error}",
                "check the path, its permissions and the free space, then run again",
                Place(self.name),
            ) from error


def _stand_in(address: str) -> str:
    """A path beside which an object's bytes can wait. A bucket that is out of reach raises now."""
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
