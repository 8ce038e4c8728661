"""Which files, and which lines of growing files, earlier runs have not read.

- A file's entry holds a digest of the bytes that were read. Its stamp only spares a second look, so
  neither a copy of the project nor a clock that was set back changes what is read.
- A file was renamed if it has the content of one that left its name, and its time or its inode. An
  object keeps neither, so its content alone decides.
- A file was compressed if it unpacks to one that is gone, and has its time or starts with its name.
"""

from __future__ import annotations

import fcntl
import os
import re
import stat
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache, cached_property, lru_cache
from typing import Any, BinaryIO, cast
from zlib import crc32

from msgspec import Struct, msgpack
from msgspec.structs import replace

from rowlift.catalog.paths import from_project, is_relative
from rowlift.io.connectors.file_lines import last_line_end
from rowlift.io.files.compression import compression_of
from rowlift.io.files.digests import Digest
from rowlift.io.files.input_file import FORGET, InputFile, Span, StoredBytes, open_input
from rowlift.io.files.stamps import GROWING, changed
from rowlift.model.errors import PipelineError, Place, RunError
from rowlift.model.flow import Chunk, Position, Sample
from rowlift.model.specs import Limits, ReadOptions, is_address

SETTLED_SECONDS = 60
"""How long a file must lie untouched before a last line with no end counts as whole."""

_PARTIAL = (".part", ".partial", ".filepart", ".crdownload", ".tmp", "._COPYING_")
"""What tools add to the name of a file until they have copied it."""
_JSON_LINES = {
    "jsonl": re.compile(rb"(\xef\xbb\xbf)?+\s*+(?!\[|\{[ \t]*[\r\n])"),
    "json": re.compile(rb"(\xef\xbb\xbf)?+\s*+\{.*\}[ \t]*\r?\n\s*\{"),
}
"""By format, how a file of lines starts. Under either name, a file may be one document instead."""
_HEAD_BYTES = 1 << 16


class Stamp(Struct, frozen=True, array_like=True, gc=False):
    size: int
    modified: int
    inode: int
    """0 for an object."""
    version: int
    """The time of the last change to a file's status, or the checksum of an object's tag."""


class Entry(Struct, frozen=True, array_like=True, gc=False):
    """What has been read of one file."""

    stamp: Stamp
    read: int = 0
    digest: bytes = Digest().value()
    unfinished: float = 0
    """If the file has more to read, the time when it was first seen with this stamp."""
    generation: int = 0


ENTRY = msgpack.Decoder(Entry)
_VANISHED = Stamp(0, 0, 0, 0)
_FS_IOC_GETVERSION = 0x80087601


class _File(Struct):
    path: str
    key: str
    stamp: Stamp
    entry: Entry
    digest: Digest
    """Of the bytes that have been read."""


class NewFiles:
    def __init__(
        self,
        found: Sequence[tuple[str, str]],
        objects: Mapping[str, Mapping[str, Any]],
        project: str,
        grows: Callable[[str], str | None],
        wide: bool,
        if_changed: str,
        footer: bool,
    ) -> None:
        """`found` pairs each path with what stands for it. `objects` has the stores' listings.

        `grows` gives the format of a file of plain lines, and None for any other. `wide` says
        that the encoding is UTF-16 or UTF-32, in which a file is only read whole.
        """
        self.found, self._objects, self._project = list(found), objects, project
        self._format_of_lines, self._if_changed = lru_cache(1)(grows), if_changed
        self._wide, self._footer = wide, footer
        self._new: dict[str, _File] = {}
        self.size = 0
        """How many bytes are new."""
        self.notes: list[str] = []

    def resume(self, saved: Mapping[str, bytes], reached: Callable[[Position], None]) -> None:
        self._reached = reached
        gone, doubtful = dict(saved), []
        for path, key, stamp in self._stamped():
            entry = ENTRY.decode(value) if (value := gone.pop(key, None)) else None
            # A new file that is empty may be the start of a copy, and has nothing to read.
            if (entry.stamp != stamp or entry.unfinished) if entry else stamp.size:
                doubtful.append((_File(path, key, stamp, Entry(stamp), Digest()), entry))
        strangers = [it for it in doubtful if not (it[1] and self._continues(it[0], it[1]))]
        position = self._identify(strangers, gone) if strangers else {}
        for file, _ in doubtful:
            if file.key not in position or position[file.key] is None:
                self._consider(file, position)
        self.found = list({path: it for path, it in self.found if path in self._new}.items())
        reached(position)

    def _stamped(self) -> Iterator[tuple[str, str, Stamp]]:
        @cache
        def folder_key(folder: str, written: str) -> str:
            return os.path.join(from_project(folder, self._project, is_relative(written)), "")

        seen = set()
        for path, written in self.found:
            if path.endswith(_PARTIAL):
                continue
            if about := self._objects.get(path):
                key, stamp = path, _object_stamp(about)
            else:
                folder, mark, name = path.rpartition("/")
                key, stamp = folder_key(folder + mark, written) + name, _file_stamp(path)
            if stamp is not _VANISHED and key not in seen:
                seen.add(key)
                yield path, key, stamp

    def _continues(self, file: _File, entry: Entry) -> bool:
        """Whether the file holds what the entry has read. If so, the entry becomes the file's."""
        grown = file.stamp.size > entry.read
        if file.stamp.size < entry.read or (grown and entry.read and not self._grows(file.path)):
            return False
        with _opened(file.path) as content:
            digest = Digest().extended(content, entry.read)
            if digest.value() != entry.digest:
                return False
            if grown and entry.read and digest.last != b"\n":
                # The last line was read without its end, so nothing else may have been added to it.
                found = re.match(rb"\r?\n|\r", content.read(2))
                if not (found or digest.last == b"\r"):
                    return False
                digest.update(found[0] if found else b"")
        file.entry, file.digest = replace(entry, read=digest.size, digest=digest.value()), digest
        return True

    def _identify(
        self, strangers: list[tuple[_File, Entry | None]], gone: Mapping[str, bytes]
    ) -> dict[str, bytes | None]:
        """Give renamed files their entries, and deal with the files that have changed."""
        displaced = {file.key: entry for file, entry in strangers if entry}
        departed = _Departed({key: ENTRY.decode(it) for key, it in gone.items()} | displaced)
        position: dict[str, bytes | None] = {}
        known = set()
        for file, _ in strangers:
            for old in departed.like(file):
                if self._continues(file, departed.entries[old]):
                    del departed.entries[old]
                    position[old] = None
                    known.add(file.key)
                    break
        if known:
            self.notes.append(f"{_files(len(known))} been renamed, and not read again")
        for file, _ in strangers:
            if file.key not in known and (original := self._original_of(file, departed)):
                del departed.entries[original]
                position[original] = None
                known.add(file.key)
        explained = known.union(position)
        changes = [it for it, entry in strangers if entry and it.key not in explained]
        for file in changes:
            entry = displaced[file.key]
            if self._if_changed == "stop":
                raise _changed_since(file.path)
            # Some tools rotate a log by copying it and then emptying it.
            copies = (it for it, own in strangers if not own and it.key not in known)
            if entry.read and (
                copy := next((it for it in copies if self._continues(it, entry)), None)
            ):
                known.add(copy.key)
            if self._if_changed == "skip":
                position[file.key] = msgpack.encode(replace(entry, stamp=file.stamp, unfinished=0))
        if changes:
            done = "skipped" if self._if_changed == "skip" else "read again"
            self.notes.append(f"{_files(len(changes))} changed, and been {done}")
        return position

    def _original_of(self, file: _File, departed: _Departed) -> str | None:
        """The file that was compressed to make this one, which then counts as read."""
        if not (compression_of(file.path, None) and (keys := departed.unpacked_like(file))):
            return None
        lengths = sorted({departed.entries[it].read for it in keys})
        with closing(InputFile(file.path, ReadOptions(), Limits())) as it, it.seekable() as content:
            digest, size = Digest(), os.fstat(content.fileno()).st_size
            starts = {digest.extended(cast(BinaryIO, content), end).value() for end in lengths}
        matches = (key for key in keys if departed.entries[key].digest in starts)
        if not (old := max(matches, key=lambda key: departed.entries[key].read, default=None)):
            return None
        grown = size > departed.entries[old].read
        if grown and self._if_changed == "stop":
            raise RunError(
                f"it is {old}, which grew and was compressed since an earlier run read it",
                "put it back unpacked, or set input.changed; have logrotate use delaycompress",
                Place(file.path),
            )
        if not grown or self._if_changed == "skip":
            self._digest(file, file.stamp.size)
            file.entry = replace(file.entry, read=file.digest.size)
        return old

    def _consider(self, file: _File, position: dict[str, bytes | None]) -> None:
        end, _ = self._end_of(file)
        if end > file.entry.read:
            self._new[file.path] = file
            self.size += end - file.entry.read
        elif end < file.stamp.size:
            why = "may not be its footer" if self._footer else "has no end yet"
            self.notes.append(f"the last line of {file.path} {why}, and waits a minute")
        position[file.key] = self._entry(file)

    def _entry(self, file: _File) -> bytes:
        since = file.entry.unfinished if file.entry.stamp == file.stamp else 0
        unfinished = (since or time.time()) if file.digest.size < file.stamp.size else 0
        read, generation = file.digest.size, _generation(file) if file.digest.size else 0
        return msgpack.encode(Entry(file.stamp, read, file.digest.value(), unfinished, generation))

    def _grows(self, path: str) -> bool:
        format = None if self._wide else self._format_of_lines(path)
        if format not in _JSON_LINES or is_address(path):
            return format is not None
        with _opened(path) as content:
            return bool(_JSON_LINES[format].match(content.read(_HEAD_BYTES)))

    def _end_of(self, file: _File) -> tuple[int, bool]:
        """How far the file can be read, and whether it may still be being written."""
        stamp, entry, now = file.stamp, file.entry, time.time()
        # A file's time may lie in the future, so the time of the first look counts as well.
        waited = entry.unfinished and entry.stamp == stamp and abs(now - entry.unfinished)
        settled = max(now - stamp.modified / 1e9, waited) >= SETTLED_SECONDS
        if settled or not stamp.inode:
            return stamp.size, False
        if not self._format_of_lines(file.path):
            # The last record of half a copy would pass for the footer.
            waits = self._footer and not compression_of(file.path, None)
            return entry.read if waits else stamp.size, False
        with _opened(file.path) as content:
            if self._grows(file.path):
                return max(last_line_end(content, stamp.size), entry.read), True
            content.seek(max(stamp.size - 4, 0))
            ended = content.read().rstrip(b"\0").endswith((b"\n", b"]", b"}"))
        # A JSON document shows for itself whether it is whole, and wide text does not.
        return stamp.size if ended or not self._wide else entry.read, False

    def span(self, path: str) -> Span:
        """What to read of a file whose turn has come."""
        file, grows = self._new[path], self._grows(path)
        if not file.stamp.inode:
            # An object is digested as it is read, which saves a second download.
            start, file.digest = file.digest, Digest()
            # Azure lists a tag without the quotes that it has in a header.
            tag = re.sub('^[^"]+$', r'"\g<0>"', self._objects[path]["e_tag"])
            return Span(start.size, file.stamp.size, start.lines, tag=tag, tap=file.digest.update)
        if (stamp := _file_stamp(path)) != file.stamp:
            file.stamp = stamp
            if not self._continues(file, file.entry):
                raise changed(path)
        end, unfinished = self._end_of(file)
        watched = stamp.inode, stamp.size, stamp.modified, *(GROWING if grows else ())
        return Span(file.digest.size, end, file.digest.lines, unfinished, watched)

    def following(
        self, input: InputFile, items: Iterator[Sample | Chunk]
    ) -> Iterator[Sample | Chunk]:
        """A file's items, with a position after each chunk of a plain file of lines."""
        file, span = self._new[input.name], cast(Span, input.span)
        for item in items:
            if isinstance(item, Sample) and span.start:
                line, size = max(item.first_line, span.lines + 1), span.end - span.start
                item = replace(item, first_line=line, skipped=0, size=size, continued=True)
            piece = getattr(item, "piece", None)
            if not (isinstance(piece, StoredBytes) and input.by_lines):
                yield item
                continue
            self._digest(file, piece.offset + piece.size)
            yield item
            if file.digest.size < span.end:
                self._reached({file.key: self._entry(file)})

    def finished(self, input: InputFile) -> None:
        """Called when a file has given all its chunks."""
        file, span = self._new[input.name], cast(Span, input.span)
        self._digest(file, span.end - input.left_unread)
        if file.stamp.inode and not self._grows(file.path) and _file_stamp(file.path) != file.stamp:
            raise changed(file.path)
        self._reached({file.key: self._entry(file)})

    def _digest(self, file: _File, end: int) -> None:
        if file.digest.size < end:
            with _opened(file.path) as content:
                if content.seekable():
                    content.seek(file.digest.size)
                else:
                    file.digest = Digest()
                if file.digest.extended(content, end).size < end:
                    raise changed(file.path)


class _Departed:
    """The entries of the files that have left their names."""

    def __init__(self, entries: dict[str, Entry]) -> None:
        self.entries = entries
        self._keys: dict[object, dict[int, dict[bytes, list[str]]]] = {}
        """By sign, then by how much was read, then by its digest."""
        for key, entry in entries.items():
            for sign in _signs(entry.stamp) if entry.read else ():
                by_digest = self._keys.setdefault(sign, {}).setdefault(entry.read, {})
                by_digest.setdefault(entry.digest, []).append(key)

    def like(self, file: _File) -> Iterator[str]:
        """The names that the file may have had. It is read once for each sign that it shares."""
        for by_length in filter(None, map(self._keys.get, _signs(file.stamp))):
            with _opened(file.path) as content:
                digest = Digest()
                found = [
                    by_length[it].get(digest.extended(content, it).value(), [])
                    for it in sorted(by_length)
                ]
            for keys in reversed(found):
                while keys and keys[-1] not in self.entries:
                    keys.pop()
                yield from (it for it in reversed(keys) if self._may_be(file, it))

    @cached_property
    def _plain(self) -> dict[object, list[str]]:
        """The uncompressed ones, by their names and by their times in whole seconds."""
        found: dict[object, list[str]] = {}
        for key, entry in self.entries.items():
            if entry.read and not compression_of(key, None):
                for sign in os.path.basename(key), entry.stamp.modified // 10**9:
                    found.setdefault(sign, []).append(key)
        return found

    def unpacked_like(self, file: _File) -> list[str]:
        """The names that a compressed file may have had."""
        name = os.path.basename(file.path)
        signs = file.stamp.modified // 10**9, *(name[:end] for end in range(len(name), 0, -1))
        keys = (key for sign in signs for key in self._plain.get(sign, ()))
        return [it for it in dict.fromkeys(keys) if it in self.entries]

    def _may_be(self, file: _File, key: str) -> bool:
        if key == file.key or not (entry := self.entries.get(key)):
            return False
        if not file.stamp.inode or file.stamp.modified == entry.stamp.modified:
            return True
        # A deleted file's inode is soon given to another, which may start with the same bytes.
        return file.stamp.size > entry.stamp.size and _generation(file) == entry.generation


def _generation(file: _File) -> int:
    """What tells the uses of one inode apart, on the file systems that have it. Otherwise 0."""
    if file.stamp.inode:
        with suppress(OSError), open(file.path, "rb", buffering=0) as opened:
            return int.from_bytes(fcntl.ioctl(opened, _FS_IOC_GETVERSION, bytes(8)))
    return 0


def _signs(stamp: Stamp) -> list[object]:
    """What a rename keeps."""
    return [(stamp.size, stamp.modified), stamp.inode] if stamp.inode else [(stamp.size,)]


def _file_stamp(path: str) -> Stamp:
    try:
        status = None if path == "-" else os.stat(path)
    except FileNotFoundError:
        return _VANISHED
    except OSError as error:
        raise _unreadable(path, error) from None
    if status is None or not stat.S_ISREG(status.st_mode):
        cause = "an incremental input needs files, and a stream cannot be read twice"
        raise PipelineError(cause, "use --set input.incremental=false", Place(path))
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ino or 1, status.st_ctime_ns)


def _object_stamp(about: Mapping[str, Any]) -> Stamp:
    modified = int(about["last_modified"].timestamp() * 1e9)
    return Stamp(about["size"], modified, 0, crc32(str(about["e_tag"]).encode()))


@contextmanager
def _opened(path: str) -> Iterator[BinaryIO]:
    try:
        with open_input(path)[0] as content:
            yield content
    except OSError as error:
        raise _unreadable(path, error) from None


def _unreadable(path: str, error: OSError) -> RunError:
    return RunError(f"cannot read: {error.strerror}", "check its permissions", Place(path))


def _changed_since(path: str) -> RunError:
    return RunError(
        "an earlier run read this file, and it has changed since",
        f"{FORGET}, or set input.changed to reread or skip",
        Place(path),
    )


def _files(count: int) -> str:
    return "1 file has" if count == 1 else f"{count:,} files have"
