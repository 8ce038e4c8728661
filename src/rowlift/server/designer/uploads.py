"""Samples that are no file of the project. They are kept in a temporary folder for a time."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from rowlift.catalog.document import quoted
from rowlift.model.errors import PipelineError
from rowlift.model.specs import MIB
from rowlift.server.designer.kept import KEPT_HOURS, Kept
from rowlift.server.errors import ApiError

UPLOAD_BYTES = 1024 * MIB

_MOST_KEPT = 16
_LONGEST_NAME = 200


class Upload(Struct, frozen=True):
    id: str
    path: str
    format: str | None = None
    """The format of a file that rowlift wrote, to which a pipeline's input options do not apply."""


class Uploads:
    def __init__(self, folder: Path) -> None:
        self.kept = Kept[Upload](folder, _MOST_KEPT)
        self._given: dict[str, Upload] = {}

    def give(self, path: str) -> Upload:
        """Register a file that was named on the command line, wherever it is."""
        upload = Upload(os.urandom(8).hex(), path)
        self._given[upload.id] = upload
        return upload

    @contextmanager
    def adding(self, name: str, format: str | None = None) -> Iterator[Upload]:
        """Add an upload, whose file is written inside the block. If that fails, nothing is kept."""
        if "/" in name or not name.strip(".") or not name.isprintable():
            raise PipelineError(f"{quoted(name)} is not a file's name", "rename the file")
        if len(name.encode()) > _LONGEST_NAME:
            raise PipelineError(f"the name {quoted(name)} is too long", "rename the file")
        folder = self.kept.new_folder()
        upload = Upload(folder.name, str(folder / name), format)
        try:
            folder.mkdir()
            yield upload
        except BaseException as error:
            shutil.rmtree(folder, ignore_errors=True)
            if isinstance(error, OSError):
                cause = f"cannot keep the sample: {error.strerror}"
                raise ApiError(507, "disk_full", cause, "free some space, or set TMPDIR") from None
            raise
        self.kept.add(upload.id, upload)

    def find(self, id: str) -> Upload:
        if upload := self.kept.use(id) or self._given.get(id):
            return upload
        fix = f"choose it again: a sample lasts {KEPT_HOURS} hours, or until the server stops"
        raise ApiError(404, "not_found", "that sample is no longer kept", fix)
