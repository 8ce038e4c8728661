"""The files in a zip or tar archive, each as an input. Nothing is unpacked under its own name."""

from __future__ import annotations

import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from datetime import datetime
from fnmatch import fnmatchcase
from typing import IO, Any, Self

from rowlift.io.files.compression import archive_of
from rowlift.io.files.expansion import check_expansion
from rowlift.io.files.input_file import InputFile, Member
from rowlift.model.errors import Place, RunError

_READ_BYTES = 1 << 18
_ENCRYPTED = 1

Wants = Callable[[str], bool]


def members(archive: InputFile, skipped: Wants) -> Iterator[tuple[str, Member]]:
    """Each file's path in the archive, and its content, which lasts until the next is asked for.

    `skipped` says which paths are no data, besides hidden ones.
    """
    pattern, seen, found = archive.options.members, list[str](), False

    def wants(path: str) -> bool:
        parts = path.split("/")
        if any(it.startswith(".") or it == "__MACOSX" for it in parts) or skipped(path):
            return False
        seen.extend([path][: 5 - len(seen)])
        return pattern is None or any(fnmatchcase(it, pattern) for it in (path, parts[-1]))

    with closing(archive), archive.failures():
        for path, member in (_zip if archive_of(archive.name) == "zip" else _tar)(archive, wants):
            found = True
            yield path, member
        archive.require_unchanged()
    if not found and seen:
        fix = f"set input.members to a name or a glob; the archive has {', '.join(seen)}"
        raise RunError(f'no file in it matches "{pattern}"', fix, Place(archive.name))
    if not found:
        fix = "check the archive. Hidden files and rejects do not count"
        raise RunError("the archive has no input files", fix, Place(archive.name))


def _path(written: str) -> str:
    parts = written.replace("\\", "/").split("/")
    return "/".join(it for it in parts if it not in ("", ".", ".."))


def _refuse(archive: InputFile, path: str, cause: str) -> RunError:
    fix = "unpack the archive first, or leave this file out with input.members"
    return RunError(cause, fix, Place(f"{archive.name}/{path}"))


def _zip(archive: InputFile, wants: Wants) -> Iterator[tuple[str, Member]]:
    with archive.seekable() as data, zipfile.ZipFile(data) as book:
        named = [(_path(it.filename), it) for it in book.infolist()]
        named.sort(key=lambda pair: pair[0].split("/"))
        named = [(path, it) for path, it in named if it.filename[-1:] not in "/\\" and wants(path)]
        # Files may overlap in an archive, so the sum of their packed sizes proves nothing.
        packed = data.seek(0, 2)
        check_expansion(sum(it.file_size for _, it in named), packed, archive.limits, archive.name)
        for path, info in named:
            if info.flag_bits & _ENCRYPTED:
                raise _refuse(archive, path, "it has a password")
            if stat.S_ISLNK(info.external_attr >> 16):
                raise _refuse(archive, path, "it is a link")
            # With its other methods, zipfile unpacks without limit whatever size a file states.
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise _refuse(archive, path, "it is packed by a method other than deflate")
            modified = archive.modified
            with suppress(ValueError):
                modified = datetime(*info.date_time).timestamp()
            with book.open(info) as content:
                yield path, Member(content, info.file_size, modified)


class _Counted:
    """A tar archive's bytes, under the limit on expansion."""

    def __init__(self, archive: InputFile) -> None:
        self._archive, self.count = archive, 0

    def read(self, size: int) -> bytes:
        data = bytes(self._archive.peek(size)[:size])
        self._archive.discard(len(data))
        self.count += len(data)
        if packed := self._archive.size:
            check_expansion(self.count, packed, self._archive.limits, self._archive.name)
        return data


class _Header(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the end of the archive, so this raises."""

    __slots__ = ()

    @classmethod
    def fromtarfile(cls, tar: Any) -> Self:
        try:
            return super().fromtarfile(tar)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except tarfile.HeaderError as error:
            raise ValueError(f"the archive is damaged at byte {tar.offset:,}: {error}") from None


def _tar(archive: InputFile, wants: Wants) -> Iterator[tuple[str, Member]]:
    data: Any = _Counted(archive)
    tar: Any
    with tarfile.open(fileobj=data, mode="r|", tarinfo=_Header, bufsize=1 << 16) as tar:
        sizes = 0
        while info := tar.next():
            tar.members.clear()
            if info.isdir() or not wants(path := _path(info.name)):
                continue
            if not info.isreg():
                raise _refuse(archive, path, "it is a link or a device")
            # A sparse file is larger than the bytes that store it.
            sizes += info.size
            check_expansion(sizes, archive.size or sizes, archive.limits, archive.name)
            content: IO[bytes] = tar.extractfile(info)
            yield path, Member(content, info.size, info.mtime)
        # Reading to the end also has the codec check its checksum.
        while rest := tar.fileobj.read(_READ_BYTES):
            if rest.strip(b"\0"):
                raise ValueError(f"more data follows the archive's end at byte {tar.offset:,}")
