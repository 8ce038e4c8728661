"""The files of a project that a browser may name: those inside it, but none of its store."""

from __future__ import annotations

import hashlib
import os
import threading
from codecs import BOM_UTF8
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice
from pathlib import Path

from msgspec import Struct

from rowlift.catalog.document import YAML_SUFFIXES, quoted
from rowlift.io.files.output_file import OutputFile
from rowlift.io.store.database import FOLDER
from rowlift.model.errors import PipelineError, Place
from rowlift.model.specs import MIB, Limits, WriteOptions
from rowlift.server.errors import ApiError

LARGEST = Limits().pipeline_bytes

_MOST_LISTED = 20_000
_NOT_THE_USERS = ("__pycache__", "node_modules", "site-packages")


class PipelineText(Struct, frozen=True):
    path: str
    text: str
    """The text with line feeds and no byte-order mark, as a browser's editor holds it."""
    revision: str | None
    """A digest of the file's bytes. None if there is no file."""


class ProjectFiles:
    def __init__(self, folder: str) -> None:
        self.root = Path(os.path.realpath(folder))
        self._saving = threading.Lock()

    def inside(self, name: str) -> Path:
        """A path inside the project, which need not exist.

        Its links are checked, but not resolved.
        """
        try:
            path = Path(os.path.normpath(self.root / name))
            real = Path(os.path.realpath(path))
        except (OSError, ValueError):
            raise PipelineError(f"{quoted(name)} is not a path", "check it") from None
        if not real.is_relative_to(self.root):
            fix = "move the file into the project, or upload it"
            raise ApiError(403, "outside", f"{quoted(name)} is outside the project", fix)
        if FOLDER in map(str.casefold, real.relative_to(self.root).parts):
            cause = f"{quoted(name)} is part of the server's store"
            raise ApiError(403, "outside", cause, "choose another file")
        return path if path.is_relative_to(self.root) else real

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def pipeline(self, name: str) -> Path:
        path = self.inside(name)
        if path.suffix not in YAML_SUFFIXES:
            raise PipelineError(f"{quoted(name)} is not a YAML file", "end its name in .yaml")
        return path

    def read(self, name: str) -> PipelineText:
        path = self.pipeline(name)
        data = _contents(path)
        try:
            text = b"\n".join(_lines(data or b"")[0]).decode()
        except UnicodeDecodeError:
            raise PipelineError("the text is not UTF-8", "save it as UTF-8", Place(name)) from None
        return PipelineText(self.name_of(path), text, _revision(data))

    def save(self, name: str, text: str, revision: str | None) -> PipelineText:
        """Save a file atomically, and only if it still has this revision."""
        path = self.pipeline(name)
        with self._saving:
            data = _in_the_manner_of(_contents(path) or b"", text.encode())
            if len(data) > LARGEST:
                raise _too_large(name)
            file = OutputFile(str(path), WriteOptions(), Limits())
            try:
                file.write(data)
                file.prepare()
                # Check after the sync, so that another editor has the least time to write
                # unnoticed.
                if _revision(_contents(path)) != revision:
                    cause = f"{quoted(name)} has changed on disk since it was read"
                    raise ApiError(409, "changed_on_disk", cause, "choose which version to keep")
                file.commit()
            except BaseException:
                file.abort()
                raise
        return PipelineText(self.name_of(path), text, _revision(data))

    def listing(self) -> list[tuple[str, int]]:
        """Names and sizes, the shallowest first. Hidden files are left out."""
        return list(islice(self._walk(), _MOST_LISTED))

    def _walk(self) -> Iterator[tuple[str, int]]:
        folders = [self.root]
        for folder in folders:
            try:
                entries = sorted(os.scandir(folder), key=lambda it: it.name)
            except OSError:
                continue
            for entry in entries:
                name, path = entry.name, Path(entry.path)
                if name.startswith(".") or name in _NOT_THE_USERS or not name.isprintable():
                    continue
                try:
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(path)
                    elif entry.is_file() and (not entry.is_symlink() or self.inside(entry.path)):
                        yield self.name_of(path), entry.stat().st_size
                except (OSError, ApiError):
                    continue


def _contents(path: Path) -> bytes | None:
    try:
        if path.exists() and not path.is_file():
            raise PipelineError("this is not a file", "choose another name", Place(path.name))
        with path.open("rb") as file:
            data = file.read(LARGEST + 1)
    except FileNotFoundError:
        return None
    except OSError as error:
        cause = f"cannot read: {error.strerror}"
        raise PipelineError(cause, "check the path", Place(path.name)) from None
    if len(data) > LARGEST:
        raise _too_large(path.name)
    return data


def _too_large(name: str) -> PipelineError:
    cause = f"the file is larger than the limit of {LARGEST // MIB} MiB"
    return PipelineError(cause, "move data out of it", Place(name))


def _revision(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


def _lines(data: bytes) -> tuple[list[bytes], list[bytes]]:
    """Split into lines, the last perhaps empty, and the line endings between them."""
    whole = (data.removeprefix(BOM_UTF8) + b".").splitlines(keepends=True)
    lines = [line.rstrip(b"\r\n") for line in whole]
    ends = [full[len(line) :] for full, line in zip(whole[:-1], lines, strict=False)]
    return [*lines[:-1], lines[-1][:-1]], ends


def _in_the_manner_of(old: bytes, new: bytes) -> bytes:
    """`new` with the byte-order mark and the line endings of `old`. New lines get the commonest."""
    (old_lines, old_ends), (lines, _) = _lines(old), _lines(new)
    kinds = dict.fromkeys(old_ends)
    ends = [max(kinds, key=old_ends.count, default=b"\n")] * (len(lines) - 1)
    if len(kinds) > 1:
        for was, now, count in SequenceMatcher(
            None, old_lines[:-1], lines[:-1]
        ).get_matching_blocks():
            ends[now : now + count] = old_ends[was : was + count]
    mark = BOM_UTF8 if old.startswith(BOM_UTF8) else b""
    return mark + b"".join(map(bytes.__add__, lines, [*ends, b""]))
