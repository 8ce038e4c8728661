"""Where a transformation's unfinished files wait, and how one becomes an output."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rowlift.io.files.cleanup import private_folder
from rowlift.io.files.output_file import OutputFile
from rowlift.io.files.publishing import failures, is_stream
from rowlift.model.specs import Limits, WriteOptions, is_address


@contextmanager
def folder_beside(target: str) -> Iterator[str]:
    """A private folder on the target's disk. User code needs paths, so its files have names."""
    has_disk = not (is_stream(target) or is_address(target))
    parent = os.path.dirname(os.path.realpath(target)) if has_disk else tempfile.gettempdir()
    with ExitStack() as stack:
        with failures("write", target):
            folder = stack.enter_context(private_folder(os.path.realpath(parent)))
        yield folder


class Staged(OutputFile):
    """An output whose bytes are already in a file of its private folder."""

    def __init__(self, staged: str, target: str, mode: int | None = None) -> None:
        self._staged = staged
        super().__init__(target, WriteOptions(compression="none"), Limits(), mode=mode)

    def _create(self) -> int:
        self._temporary = self._staged
        return os.open(self._staged, os.O_RDWR)

    def commit(self) -> None:
        if self.immediate:
            with self.failures(), open(self._staged, "rb") as file:
                shutil.copyfileobj(file, self._file)
        super().commit()
