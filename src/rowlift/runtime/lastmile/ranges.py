"""A pure per-record method on a large plain file, in byte ranges that several processes share.

This is only an attempt. Nothing is tracked, and whatever is unusual, such as an exception, a hang
or a line break in quotes, ends it. The method is pure, so the caller can start again record by
record, and that way alone says what is wrong and where.
"""

from __future__ import annotations

import codecs
import mmap
import os
import signal
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import BinaryIO, NoReturn

from rowlift.io.files.compression import compression_of
from rowlift.model.functions import Loaded
from rowlift.model.specs import MIB
from rowlift.runtime.lastmile.classes import Method
from rowlift.runtime.lastmile.orders import Done, Order
from rowlift.runtime.lastmile.records import BATCH_BYTES, Records, lines_of
from rowlift.runtime.workers.process import usable_cores

_RANGE_BYTES = 2 * MIB
_RANGES_A_PROCESS = 4
"""Fewer would not repay the analysis and the start of a process."""
_READ, _DROPPED = 0, 1


class _Unusual(Exception):
    pass


def in_ranges(
    method: Method, options: dict[str, str], records: Records, order: Order
) -> Done | None:
    """None, having left no output, if it must be done record by record."""
    parts, read = order.original.parts, records.options
    if len(parts) != 1 or order.compression or compression_of(parts[0], read.compression):
        return None
    size = os.path.getsize(parts[0])
    processes = min(usable_cores(), size // (_RANGE_BYTES * _RANGES_A_PROCESS))
    if processes and codecs.lookup(read.encoding).name == "utf-8" and _is_pure(method, options):
        return _Attempt(method, options, records, order, size).run(processes)
    return None


def _is_pure(method: Method, options: dict[str, str]) -> bool:
    from rowlift.engine.analysis import analyse

    call = method.call
    as_field = (
        Loaded(lambda value, row: call(value))
        if method.arguments == 1
        else Loaded(lambda value, row: call(value, options))
    )
    return analyse([(as_field, "field")])[0].kind == "pure"


class _Attempt:
    """The processes take ranges in turn, and pass round a ring the offset at which to write."""

    def __init__(
        self, method: Method, options: dict[str, str], records: Records, order: Order, size: int
    ) -> None:
        self._method, self._options, self._records, self._order = method, options, records, order
        self._source, self._size = order.original.parts[0], size
        self._start = codecs.BOM_UTF8 * records.marked
        self._counts = memoryview(mmap.mmap(-1, 2 * 8)).cast("q")
        """Shared, and changed only by the process that holds the offset."""

    def run(self, processes: int) -> Done | None:
        path, children = self._order.output, []
        with suppress(OSError), open(path, "wb", buffering=0) as output:
            output.write(self._start)
            ring = [os.pipe() for _ in range(processes)]
            os.write(ring[0][1], len(self._start).to_bytes(8))
            try:
                for turn in range(processes):
                    children.append(os.fork() or self._share(turn, ring, output.fileno()))
            finally:
                for end in chain(*ring):
                    os.close(end)
                failures = [os.waitpid(child, 0)[1] for child in children]
            if not any(failures):
                self._end_as_the_original(output)
                read, dropped = self._counts
                return Done(path, dropped, emptied=0 < read == dropped)
        with suppress(FileNotFoundError):
            os.unlink(path)
        return None

    def _end_as_the_original(self, output: BinaryIO) -> None:
        with open(self._source, "rb") as source:
            source.seek(self._size - 1)
            if source.read(1) not in b"\r\n":
                size = output.seek(0, os.SEEK_END) - len(self._records.line_end)
                output.truncate(max(size, len(self._start)))

    def _share(self, turn: int, ring: list[tuple[int, int]], output: int) -> NoReturn:
        """One process's ranges. If it ends early its pipes close, which ends the others."""
        try:
            before, after = ring[turn][0], ring[(turn + 1) % len(ring)][1]
            for end in set(chain(*ring)) - {before, after}:
                os.close(end)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            starts = range(len(self._start), self._size, _RANGE_BYTES)
            with open(self._source, "rb") as source:
                for start in starts[turn :: len(ring)]:
                    made, read, dropped = self._transformed(source, start)
                    size, token = sum(map(len, made)), os.read(before, 8)
                    if not token:
                        raise _Unusual
                    offset = int.from_bytes(token)
                    self._counts[_READ] += read
                    self._counts[_DROPPED] += dropped
                    if start != starts[-1]:
                        os.write(after, (offset + size).to_bytes(8))
                    if size and os.pwritev(output, made, offset) != size:
                        raise _Unusual
                    # The disk works meanwhile, which leaves little for the sync to wait for.
                    if size and hasattr(os, "posix_fadvise"):
                        os.posix_fadvise(output, offset, size, os.POSIX_FADV_DONTNEED)
            os._exit(0)
        finally:
            os._exit(1)

    def _transformed(self, source: BinaryIO, start: int) -> tuple[list[bytes], int, int]:
        """The result of a range, and how many records were read and dropped."""
        call, options, records = self._method.call, self._options, self._records
        spare_header = records.skip_header and records.header is not None
        made: list[bytes] = []
        read = dropped = 0
        for data in self._batches(source, start):
            lines = lines_of(data.decode())
            if spare_header and start == len(self._start) and not made:
                made.append((lines.pop(0) + records.line_end).encode())
            # The signal ends this process even if the call does not yield.
            signal.setitimer(signal.ITIMER_REAL, self._order.timeout)
            if self._method.arguments == 1:
                results = [call(line) for line in lines]
            else:
                results = [call(line, options) for line in lines]
            signal.setitimer(signal.ITIMER_REAL, 0)
            results.append("")
            try:
                text = records.line_end.join(results)
            except TypeError:
                results = [it for it in results if it is not None]
                text = records.line_end.join(results)
            made.append(text.encode())
            read, dropped = read + len(lines), dropped + len(lines) + 1 - len(results)
        return made, read, dropped

    def _batches(self, source: BinaryIO, start: int) -> Iterator[bytes]:
        """The lines that start in a range."""
        limit = self._order.original.limits.record_bytes
        end = min(start + _RANGE_BYTES, self._size)
        source.seek(start)
        if start > len(self._start):
            source.seek(start - 1)
            # The range in which a longer line starts ends the attempt.
            source.readline(limit)
        while (left := end - source.tell()) > 0:
            data = source.read(min(left, BATCH_BYTES) - 1) + source.readline(limit + 1)
            if not 0 < len(data) <= limit or not self._records.has_only_lines(data):
                raise _Unusual
            yield data
