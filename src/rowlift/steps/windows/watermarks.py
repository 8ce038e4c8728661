"""How far each contributor has got, and so which groups have a window to close.

A group waits on one contributor that has yet to pass its next window, and is looked at again only
when that one has passed it or gone idle. Its members are in a heap by the time that each had when
it was last looked at. So a record costs about the same with 100,000 devices in one group as with
a million groups on one partition.
"""

from __future__ import annotations

import math
from heapq import heappop, heappush, heapreplace
from itertools import count
from typing import Any

_TURNS = count()
"""Breaks ties in the heaps. No result depends on it."""


class Contributor:
    """A device or a partition, from its first record until it goes idle."""

    __slots__ = ("first", "hash", "heard", "time", "waiting")

    def __init__(self, hash: bytes, first: int, time: float, heard: int = 0) -> None:
        self.hash, self.first = hash, first
        """`first` is the number of its first record, which tells it from its earlier selves."""
        self.time = time
        """The latest time of its records. It is infinite once it is idle."""
        self.heard = heard
        self.waiting: list[tuple[int, int, Group]] = []

    def released(self) -> list[Group]:
        """Let go of the groups that it no longer holds back."""
        waiting, groups = self.waiting, []
        while waiting and waiting[0][0] <= self.time:
            _, turn, group = heappop(waiting)
            if group.turn == turn:
                groups.append(group)
        return groups


class Group:
    """A group that has open windows. Its members are those that have sent it records."""

    __slots__ = ("_slowest", "closed", "hash", "members", "turn", "windows")

    def __init__(self, hash: bytes, closed: float) -> None:
        self.hash, self.closed = hash, closed
        """`closed` is the end of the last window that came out."""
        self.windows: list[Any] = []
        """The open windows, in order of their ends."""
        self.members: dict[bytes, Contributor] = {}
        self._slowest: list[tuple[float, int, Contributor]] = []
        self.turn = -1

    def admit(self, member: Contributor) -> None:
        self.members[member.hash] = member
        heappush(self._slowest, (member.time, next(_TURNS), member))

    def behind(self, time: int, left: list[tuple[Group, Contributor]]) -> Contributor | None:
        """A member that has yet to reach this time. Idle ones that it meets go to `left`."""
        slowest = self._slowest
        while slowest and slowest[0][0] < time:
            _, turn, member = slowest[0]
            if member.time < time:
                return member
            if member.time < math.inf:
                heapreplace(slowest, (member.time, turn, member))
                continue
            heappop(slowest)
            if self.members.get(member.hash) is member:
                del self.members[member.hash]
                left.append((self, member))
        return None

    def wait_for(self, contributor: Contributor, time: int) -> None:
        self.turn = next(_TURNS)
        heappush(contributor.waiting, (time, self.turn, self))


class Backlog(Contributor):
    """Stands for the partitions that have unread records, which may be for any group.

    A broker gives a backlog one partition at a time, and so the first would close the windows of
    the others before they had been heard from.
    """

    __slots__ = ("_behind", "ends", "offsets", "times")

    def __init__(self) -> None:
        super().__init__(b"", 0, math.inf)
        self.ends: dict[int, int] = {}
        self.offsets: dict[int, int] = {}
        """By partition, the offset that it has been seen to reach, and the one that was read."""
        self.times: dict[int, int] = {}
        self._behind: dict[int, float] = {}

    def look(self) -> None:
        """Call this once `ends` or `offsets` has changed."""
        self._behind = {
            part: self.times.get(part, -math.inf)
            for part, end in self.ends.items()
            if self.offsets.get(part, 0) < end
        }
        self.time = min(self._behind.values(), default=math.inf)

    def note(self, part: int, time: int) -> None:
        if time > self.times.get(part, -math.inf):
            self.times[part] = time
            if part in self._behind:
                slowest, self._behind[part] = self._behind[part] == self.time, time
                self.time = min(self._behind.values()) if slowest else self.time
