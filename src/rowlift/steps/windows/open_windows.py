"""The open windows of one step, which close as their contributors pass them.

- Lateness and closing are settled after each record, so the size of a chunk cannot matter.
- A record joins all its windows or, as a reject, none.
- Each window comes out once. A group's last end is kept for good, and nothing before it reopens.
- Memory holds an index of the open windows, and the aggregates of those that were lately used.
"""

from __future__ import annotations

import math
from bisect import bisect_right, insort
from collections import OrderedDict
from collections.abc import Iterable
from operator import attrgetter
from time import time_ns
from typing import Any

from rowlift.model.errors import Invalid, Problem
from rowlift.model.messages import Message, partition_and_offset
from rowlift.model.progress import Progress
from rowlift.model.sets import DEVICE, WINDOW_FIELDS, AggregateStep
from rowlift.model.types import Row
from rowlift.steps.keys import hashed
from rowlift.steps.sets.keys import key_of as comparable
from rowlift.steps.sets.times import SECOND, moment_at, time_of
from rowlift.steps.windows.saving import (
    CONTRIBUTOR,
    GROUP,
    HEAD,
    MEMBER,
    PAGE,
    WINDOW,
    SavedWindows,
    key_of,
    number_of,
)
from rowlift.steps.windows.totals import Measures, Totals, copied, reader
from rowlift.steps.windows.watermarks import Backlog, Contributor, Group

_AHEAD = 3600 * SECOND
_EARLIEST = -(2**63) // 1000
"""A message's time has 64 bits."""
_MOST_IN_MEMORY = 50_000
"""How many windows keep their aggregates in memory, and how many keys their hashes."""
_PLAIN = frozenset((str, int, type(None)))
_END = attrgetter("end")

Closed = tuple[Row, list[Problem]]
"""A window's record, and what is wrong with it."""


class Open:
    __slots__ = ("end", "first", "group", "number", "start", "totals")

    def __init__(self, number: int, group: Group, start: int, end: int, first: int) -> None:
        self.number, self.group, self.start, self.end, self.first = number, group, start, end, first
        """`first` is the number of its first record."""
        self.totals: Totals | None = None


class OpenWindows:
    """Each chunk is `begin`, an `add` for each record, and `end`."""

    _active: OrderedDict[bytes, Contributor]
    _count: int
    _clock: int
    """The number of the last record, and the microseconds for which silence has counted."""
    _head: tuple[int, int, dict[int, int]]

    def __init__(self, step: AggregateStep, most_records: int) -> None:
        assert step.window
        self.state = SavedWindows(tuple(it.name for it in step.by))
        self._step, self._window, self._most_records = step, step.window, most_records
        self._time, self._by = reader(step.window.time.name), [reader(it.name) for it in step.by]
        self._names = [*(it.output_name for it in step.by), *WINDOW_FIELDS]
        self._shared = all(it.name != DEVICE for it in step.by)
        """Whether a group can have records in several partitions."""
        self._hashes: dict[Any, bytes] = {}

    def begin(self, measures: Measures, progress: Progress | None) -> None:
        self._measures, self._closed = measures, list[Closed]()
        if self.state.stamp is None:
            self._load()
        self._stamp, self.state.stamp = self.state.stamp, None
        self._latest = time_ns() // 1000 + _AHEAD
        self._changed: dict[Open, None] = {}
        self._heard: dict[Contributor, None] = {}
        self._left: list[tuple[Group, Contributor]] = []
        if progress:
            self._clock += progress.caught_up * bool(self._active)
            self._backlog.ends.update(progress.ends if self._shared else ())
            self._backlog.look()
            self._settle(self._backlog.released())

    def add(self, row: Row, message: Message | None) -> None:
        """Raises Invalid, and then no window has changed."""
        window, source, part = self._window, None, None
        if message:
            if message.position and (self._shared or message.device is None):
                part = partition_and_offset(message.position)[0]
            source = part if message.device is None else message.device
        time = time_of(self._time(row), window.time.name)
        if not _EARLIEST < time <= self._latest:
            why = "over an hour ahead of the clock" if time > 0 else "too long ago"
            raise self._late(f"its time, {moment_at(time).isoformat()}, is {why}")
        if sender := self._active.get(name := self._hash((source,))):
            sender.heard, self._heard[sender] = self._clock, None
            self._active.move_to_end(name)
        key = [read(row) for read in self._by]
        if not _PLAIN.issuperset(map(type, key)):
            hash = self._hash_of_unusual(key := copied(key))
        else:
            hash = self._hash(tuple(key))
        values, kinds, held = self._measures.vetted(row)
        if (group := self._groups.get(hash)) is None:
            closed = self.state.read(GROUP + hash)
            group = Group(hash, -math.inf if closed is None else closed)
        self._count += 1
        place = self._session if window.gap else self._fixed
        due = group.windows[0].end if group.windows else math.inf
        for own in place(group, time, sender, key, kinds):
            totals: Any = own.totals
            self._changed[own] = None
            if window.gap:
                totals.add_numbered(values, self._count)
            else:
                totals.add(values)
            if held:
                totals.held.append((self._count, held))

        if sender is None:
            self._active[name] = sender = Contributor(name, self._count, time, self._clock)
            self._heard[sender] = None
        if group.members.get(name) is not sender:
            self._groups[hash] = group
            group.admit(sender)
            self.state.write(MEMBER + hash + name, sender.first)
        groups = [group] if group.windows[0].end < due else []
        if time > sender.time:
            sender.time = time
            if sender.waiting and sender.waiting[0][0] <= time:
                groups += sender.released()
        if part is not None and self._shared:
            self._backlog.note(part, time)
            groups += self._backlog.released()
        if groups:
            self._settle(groups)

    def end(self, messages: Iterable[Message]) -> list[Closed]:
        """The windows that have closed. `messages` are all that were read, filtered or not."""
        backlog, window = self._backlog, self._window
        if backlog.ends:
            places = (it.position for it in messages if it.position and not it.replayed)
            backlog.offsets |= {part: at + 1 for part, at in map(partition_and_offset, places)}
            backlog.look()
        groups, silent = backlog.released(), self._clock - (window.size or window.gap) - window.wait
        while self._active and (oldest := next(iter(self._active.values()))).heard <= silent:
            del self._active[oldest.hash]
            oldest.time, self._heard[oldest] = math.inf, None
            groups += oldest.released()
        self._settle(groups)
        self._save()
        return self._closed

    def _hash(self, key: tuple[Any, ...]) -> bytes:
        if (found := self._hashes.get(key)) is None:
            if len(self._hashes) >= 4 * _MOST_IN_MEMORY:
                self._hashes.clear()
            found = self._hashes[key] = hashed(key)
        return found

    def _hash_of_unusual(self, key: list[Any]) -> bytes:
        for field, value in zip(self._step.by, key, strict=True):
            try:
                comparable(value)
            except Invalid as invalid:
                raise Invalid(*invalid.under(field.name)) from None
        return hashed(key)

    def _late(self, cause: str) -> Invalid:
        return Invalid(Problem(self._window.time.name, "late", cause))

    def _too_late(self, time: int, end: float) -> Invalid:
        times = (moment_at(int(it)).isoformat() for it in (time, end))
        cause = "its time, {}, is in a window that has closed, and that ended at {}".format(*times)
        return self._late(f'{cause}; a longer "wait" lets such records in')

    def _has_passed(self, group: Group, sender: Contributor | None, end: int) -> bool:
        """Whether a window would have closed by now, if it had been open."""
        time = end + self._window.wait
        return bool(sender and sender.time >= time) and not self._behind(group, time)

    def _behind(self, group: Group, time: int) -> Contributor | None:
        return self._backlog if self._backlog.time < time else group.behind(time, self._left)

    def _fixed(
        self, group: Group, time: int, sender: Contributor | None, key: list[Any], kinds: Any
    ) -> list[Open]:
        """The windows of a fixed size that take a record."""
        size, every, windows = self._window.size, self._window.every, group.windows
        # This is the end of the earliest of them.
        first = time + 1 + (size - time - 1) % every
        newest = windows[-1] if windows and size == every and not self._measures.held else None
        fits = newest and newest.end == first == newest.start + size and newest.totals
        if newest and fits and fits.kinds == kinds:
            return [newest]
        at = bisect_right(windows, first - 1, key=_END)
        near = windows[at : bisect_right(windows, time + size, at, key=_END)]
        found = {it.end: it for it in near if it.end - it.start == size}
        if first <= group.closed or (first not in found and self._has_passed(group, sender, first)):
            raise self._too_late(time, first)
        ends = range(first, time + size + 1, every)
        agreed = {it: self._agreed([found[it]], kinds) for it in ends if it in found}
        for end in ends:
            if end not in found:
                found[end] = self._opened(group, end - size, end, key)
            self._totals(found[end]).kinds = agreed.get(end, kinds)
        return [found[end] for end in ends]

    def _session(
        self, group: Group, time: int, sender: Contributor | None, key: list[Any], kinds: Any
    ) -> list[Open]:
        """The session that takes a record, which may make one out of two."""
        start, end, windows = time, time + self._window.gap, group.windows
        at = bisect_right(windows, start, key=_END)
        near = [it for it in windows[at : at + 2] if it.start < end]
        if start < group.closed or (not near and self._has_passed(group, sender, end)):
            raise self._too_late(time, group.closed if start < group.closed else end)
        kinds = self._agreed(near, kinds)
        own = min(near, key=attrgetter("first")) if near else self._opened(group, start, end, key)
        totals = self._totals(own)
        totals.kinds = kinds
        for other in near:
            start, end = min(start, other.start), max(end, other.end)
            if other is not own:
                totals.join(self._totals(other))
                windows.remove(other)
                self._forget(other)
        own.start, own.end = start, end
        return [own]

    def _agreed(self, windows: list[Open], kinds: list[str | None]) -> list[str | None]:
        """The kinds that these windows have with a record. Raises Invalid if it does not fit."""
        count = 0
        for totals in map(self._totals, windows):
            kinds = kinds if totals.kinds == kinds else self._measures.agreed(totals.kinds, kinds)
            count += totals.count
        if count >= self._most_records and self._measures.held:
            cause = f"its window holds {count:,} records, which is all that fit"
            raise Invalid.because("too_large", f"{cause}; see limits.group_records")
        return kinds

    def _opened(self, group: Group, start: int, end: int, key: list[Any]) -> Open:
        own = Open(self.state.number(), group, start, end, self._count)
        own.totals, self._loaded[own] = Totals(self._measures, key), None
        insort(group.windows, own, key=_END)
        self.count += 1
        return own

    def _totals(self, own: Open) -> Totals:
        if own.totals is None:
            saved = self.state.read(key_of(WINDOW, own.number))[-1]
            own.totals, self._loaded[own] = Totals.loaded(self._measures, saved), None
        return own.totals

    def _forget(self, own: Open) -> None:
        self.state.delete(WINDOW, own.number)
        self._changed.pop(own, None)
        del self._loaded[own]
        self.count -= 1

    def _settle(self, groups: list[Group]) -> None:
        """Close what these groups can, and have each wait for whoever holds back the rest."""
        closing: list[Open] = []
        for group in groups:
            count, group.turn = 0, -1
            for own in group.windows:
                if slow := self._behind(group, time := own.end + self._window.wait):
                    group.wait_for(slow, time)
                    break
                count += 1
            if count:
                closing += group.windows[:count]
                del group.windows[:count]
                group.closed = closing[-1].end
                self.state.write(GROUP + group.hash, group.closed)
                if not group.windows:
                    del self._groups[group.hash]
                    self._left += ((group, it) for it in group.members.values())
                    group.members = {}
        self._closed += map(self._close, sorted(closing, key=attrgetter("end", "first")))

    def _close(self, own: Open) -> Closed:
        totals, state = self._totals(own), self.state
        pages = [state.read(key_of(PAGE, it)) for it in totals.pages]
        fields, problems = totals.results(self._measures, pages)
        for number in totals.pages:
            state.delete(PAGE, number)
        self._forget(own)
        # The overlapping windows of one record would otherwise share a key that steps can change.
        key = totals.key if _PLAIN.issuperset(map(type, totals.key)) else copied(totals.key)
        leading = (*key, moment_at(own.start), moment_at(own.end))
        return dict(zip(self._names, leading, strict=True)) | fields, problems

    def _save(self) -> None:
        state, backlog = self.state, self._backlog
        for own in self._changed:
            totals = self._totals(own)
            if totals.held:
                totals.pages.append(state.number())
                state.write(key_of(PAGE, totals.pages[-1]), totals.page(self._measures))
            row = own.group.hash, own.start, own.end, own.first, totals.saved(self._measures)
            state.write(key_of(WINDOW, own.number), row)
        for it in self._heard:
            active = it.time < math.inf
            state.write(CONTRIBUTOR + it.hash, (it.first, it.time, it.heard) if active else None)
        for group, member in self._left:
            now = self._groups.get(group.hash)
            if not (now and member.hash in now.members):
                state.write(MEMBER + group.hash + member.hash, None)
        head = self._count, self._clock, dict(backlog.ends), backlog.offsets, backlog.times
        if head[:3] == self._head and not (self._heard or self._closed or backlog.time < math.inf):
            state.stamp = self._stamp
            return
        state.flush(head)
        self._head = head[:3]
        if len(self._loaded) > _MOST_IN_MEMORY:
            for own in self._loaded:
                own.totals = None
            self._loaded.clear()

    def _load(self) -> None:
        state, self._backlog = self.state, Backlog()
        backlog, used = self._backlog, {number_of(key) for key, _ in state.rows(PAGE)}
        state.start(set())
        head: Any = state.read(HEAD) or (b"", 0, 0, {}, {}, {})
        stamp, self._count, self._clock, backlog.ends, backlog.offsets, backlog.times = head
        self._head = self._count, self._clock, dict(backlog.ends)
        backlog.look()
        active = [Contributor(key[1:], *it) for key, it in state.rows(CONTRIBUTOR)]
        active.sort(key=attrgetter("heard"))
        self._active = OrderedDict((it.hash, it) for it in active)
        self._groups: dict[bytes, Group] = {}
        self._loaded: dict[Open, None] = {}
        self.count = 0
        """How many windows are open."""
        for key, (hash, start, end, first, _) in state.rows(WINDOW):
            if hash not in self._groups:
                closed = state.read(GROUP + hash)
                self._groups[hash] = Group(hash, -math.inf if closed is None else closed)
            group = self._groups[hash]
            insort(group.windows, Open(number_of(key), group, start, end, first), key=_END)
            used.add(number_of(key))
            self.count += 1
        state.start(used)
        for key, first in state.rows(MEMBER):
            member = self._active.get(key[17:])
            if member and member.first == first:
                self._groups[key[1:17]].admit(member)
            else:
                state.write(key, None)
        self._changed, self._left = {}, []
        self._settle(list(self._groups.values()))
        state.stamp = stamp
