"""Where rejects are kept. Only the owner can read the file, and no earlier one is overwritten."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import BinaryIO

from rowlift.io.files.syncing import EarlySync, sync
from rowlift.io.rejects.entries import Packed
from rowlift.model.errors import Place, RunError
from rowlift.model.rejects import RejectSink
from rowlift.model.specs import is_address


class RejectsFile(RejectSink):
    path: str

    def __init__(self, path: str | os.PathLike[str]) -> None:
        """The file is not created until the first reject."""
        self.path = os.fspath(path)
        self._file: BinaryIO | None = None
        self._created: str | None = None
        self._whole_bytes = self._synced_bytes = 0
        self._early_sync = EarlySync()

    def write(self, packed: Packed, source: str, first_line: int, run: str = "") -> None:
        if not packed:
            return
        data = memoryview(packed.placed(source, first_line, run))
        with self.failures():
            file = self._file = self._file or self._open()
            done = 0
            try:
                while done < len(data):
                    done += file.write(data[done:])
            except BaseException:
                # Half a line, as a full disk leaves, would stop the replay of the whole file.
                if self._created:
                    file.truncate(self._whole_bytes)
                    file.seek(self._whole_bytes)
                raise
            if self._created:
                self._early_sync.grown(file.fileno(), self._whole_bytes + done)
        self._whole_bytes += done
        self.written += len(packed)

    def sync(self) -> None:
        if self._file and self._created and self._synced_bytes < self._whole_bytes:
            with self.failures():
                os.fsync(self._file.fileno())
                self._early_sync.finish()
                if not self._synced_bytes:
                    _sync_folder(self._created)
            self._synced_bytes = self._whole_bytes

    def close(self, *, retire: bool = False) -> None:
        """With `retire`, an earlier file is moved aside even if this run rejected nothing."""
        with self.failures():
            if is_address(self.path):
                self._upload(retire)
            elif self._file is None:
                if retire and self._is_kept_file():
                    self._move_aside()
            elif not self._file.closed:
                with self._file:
                    self.sync()

    def _upload(self, retire: bool) -> None:
        """Upload the rejects to their bucket. If that fails, they are saved on this machine."""
        import shutil
        import tempfile

        from rowlift.io.files.objects import keep

        if self._file is None:
            self.moved_aside = keep(self.path, None, names_aside) if retire else self.moved_aside
        elif not self._file.closed:
            with self._file as file:
                try:
                    self.moved_aside = keep(self.path, file, names_aside)
                except RunError as error:
                    descriptor, self.path = tempfile.mkstemp(".rejects.jsonl", "rowlift-")
                    file.seek(0)
                    with open(descriptor, "wb") as saved:
                        shutil.copyfileobj(file, saved)
                    cause = f"{error.cause}. The rejects are in {self.path}"
                    raise RunError(cause, error.fix, error.place) from None

    def _is_kept_file(self) -> bool:
        """Whether `path` is a file, rather than a name for a stream that was redirected to one."""
        return os.path.isfile(self.path) and not self._names_a_descriptor()

    def _names_a_descriptor(self) -> bool:
        path = os.path.abspath(self.path)
        return path in ("/dev/stdout", "/dev/stderr") or path.startswith(("/dev/fd/", "/proc/"))

    def _open(self) -> BinaryIO:
        if is_address(self.path):
            import tempfile

            return tempfile.TemporaryFile(buffering=0)
        if self._is_kept_file():
            self._move_aside()
        elif os.path.exists(self.path):
            return open(self.path, "ab", buffering=0)
        target = os.path.realpath(self.path)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        file = open(os.open(target, flags, stat.S_IRUSR | stat.S_IWUSR), "wb", buffering=0)
        self._created = target
        return file

    def _move_aside(self) -> None:
        old = os.path.realpath(self.path) if os.path.islink(self.path) else self.path
        for aside in names_aside(old, os.path.getmtime(old)):
            # A rename replaces what it finds, so the name is claimed first.
            try:
                os.close(os.open(aside, os.O_CREAT | os.O_EXCL, stat.S_IRUSR | stat.S_IWUSR))
            except FileExistsError:
                continue
            os.replace(old, aside)
            self.moved_aside = aside
            _sync_folder(aside)
            return

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"cannot write the rejects: {error.strerror or error}",
                "check the permissions and the free space, or name another file with --rejects",
                Place(self.path),
            ) from error


def names_aside(path: str, modified: float) -> Iterator[str]:
    stem, suffix = os.path.splitext(path)
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(modified))
    for attempt in count(1):
        yield f"{stem}.{stamp}{f'-{attempt}' if attempt > 1 else ''}{suffix}"


def _sync_folder(path: str) -> None:
    sync(os.path.dirname(path) or ".")
