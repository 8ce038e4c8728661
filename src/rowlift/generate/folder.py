"""A folder of parts.

- The parts are written and synced in a hidden folder, and only then moved.
- A folder that was not there appears whole, in one rename.
- Earlier parts are deleted only once the new ones are in place.
- Only files that are named as rowlift names its parts are ever replaced or deleted.
"""

from __future__ import annotations

import fcntl
import os
import pickle
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from rowlift.generate.parts import File, Splitter, narrowed
from rowlift.io.files.syncing import synced
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Part, Replaced, Shape, Sink

_OUR_PART = re.compile(r"part-([0-9]{5,})-rowlift(\.[a-z0-9]+)+")


def contents(folder: str) -> tuple[dict[str, int], list[str]]:
    """rowlift's parts, each with its number, and the other files that a reader would take."""
    ours, others = {}, []
    for above, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        inside = os.path.relpath(above, folder).split(os.sep)
        # Any other subfolder may be another step's output.
        is_partition = all(name == "." or "=" in name for name in inside)
        for name in sorted(names):
            if is_partition and (found := _OUR_PART.fullmatch(name)):
                ours[os.path.join(above, name)] = int(found[1])
            elif not name.startswith(".") and name != "_SUCCESS":
                others.append(os.path.join(above, name))
    return ours, others


class FolderSink(Sink):
    """Parts wait in one spool, so that any number of files needs only one open at a time."""

    def __init__(
        self,
        path: str,
        open_file: Callable[[str, Shape], Sink],
        shape: Shape,
        *,
        suffix: str,
        names: tuple[str, ...],
        files: int,
        overwrite: bool,
    ) -> None:
        self._name, self._path, self._open_file = path, os.path.realpath(path), open_file
        self._shape, self._suffix, self._overwrite = narrowed(shape, names), suffix, overwrite
        self._home = self._path if os.path.isdir(self._path) else os.path.dirname(self._path)
        self._stage = os.path.join(self._home, f".rowlift-{os.urandom(6).hex()}.tmp")
        self._offsets: dict[File, list[int]] = {}
        with self._failures():
            # It is never written, and only shows how each file wants its records.
            model = open_file(self._stage, self._shape)
            model.abort()
            self.encoder = Splitter(model.encoder, names, files)
            self._spool = tempfile.TemporaryFile(dir=self._home)

    def write(self, part: Part) -> None:
        with self._failures():
            for file, piece in part.data:
                self._offsets.setdefault(file, []).append(self._spool.tell())
                pickle.dump(piece, self._spool, 5)

    def _file(self, root: str, folder: str, number: int) -> str:
        return os.path.join(root, folder, f"part-{number:05}-rowlift{self._suffix}")

    def prepare(self) -> None:
        if not (self._offsets or self.encoder.names):
            self._offsets["", 0] = []
        with self._failures(), self._spool:
            os.mkdir(self._stage)
            for file, offsets in self._offsets.items():
                with ExitStack() as on_failure:
                    sink = self._open_file(self._file(self._stage, *file), self._shape)
                    on_failure.callback(sink.abort)
                    for offset in offsets:
                        self._spool.seek(offset)
                        sink.write(pickle.load(self._spool))
                    sink.prepare()
                    sink.commit()
                    on_failure.pop_all()

    def replaces(self) -> Replaced | None:
        earlier = contents(self._path)[0] if self._overwrite else {}
        return Replaced("folder", self._name) if any(map(os.path.getsize, earlier)) else None

    def commit(self) -> None:
        # Two runs that add to one folder must not choose the same numbers.
        with self._failures(), synced(os.path.dirname(self._path)) as parent:
            fcntl.flock(parent, fcntl.LOCK_EX)
            if os.path.isdir(self._path):
                self._move_in()
            else:
                os.rename(self._stage, self._path)

    def _move_in(self) -> None:
        earlier = contents(self._path)[0]
        first = 0 if self._overwrite else max(earlier.values(), default=-1) + 1
        for folder, number in self._offsets:
            target = self._file(self._path, folder, first + number)
            os.makedirs(os.path.dirname(target), exist_ok=True)
            with synced(os.path.dirname(target)):
                os.replace(self._file(self._stage, folder, number), target)
            earlier.pop(target, None)
        for stale in earlier if self._overwrite else ():
            os.unlink(stale)
            with suppress(OSError):
                while (stale := os.path.dirname(stale)) != self._path:
                    os.rmdir(stale)
        shutil.rmtree(self._stage)

    def abort(self) -> None:
        with suppress(OSError):
            self._spool.close()
        shutil.rmtree(self._stage, ignore_errors=True)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except RunError as error:
            # Its place is a hidden file, which will be gone.
            raise RunError(error.cause, error.fix, Place(self._name)) from error
        except OSError as error:
            fix = "check the path, its permissions and the free space, then run again"
            cause = f"cannot write the folder: {error.strerror or error}"
            raise RunError(cause, fix, Place(self._name)) from error
