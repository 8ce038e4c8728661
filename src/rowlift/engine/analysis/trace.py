"""What has been found out about one function, and about the objects that it makes."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from types import CodeType
from typing import Any

from rowlift.engine.analysis.library import is_repeatable
from rowlift.engine.analysis.values import (
    NOTHING,
    Arguments,
    Fresh,
    Kind,
    Known,
    Value,
    just,
    union,
)

ANY = ("any",)
"""The slot for what is held under a key or at a position that is not known."""
KEYS = ("keys",)

Finding = tuple[str, CodeType | None, int]
"""A reason, with the code and line that it is about."""


class Unreadable(Exception):
    """The function cannot be followed, so the worst must be assumed."""


class Shared:
    """What functions that run in one process have in common."""

    def __init__(self, packages: set[str]) -> None:
        self.packages = packages
        """The installed packages that count as the user's own code."""
        self.changed: dict[Hashable, Any] = {}
        """What any function changes, keyed by an object's id, or by a namespace's id and a name."""
        self.grown: set[Known] = set()
        """Default dicts that gain a key by being read."""
        self.methods: dict[int, dict[str, Known]] = {}
        self.samples: dict[tuple[Known, bool], Value] = {}


class Trace:
    def __init__(self, shared: Shared, call: Callable[[Trace, Value, Arguments], Value]) -> None:
        self.shared = shared
        self._call = call
        self.code: CodeType | None = None
        self.line = self.offset = self.steps = 0

        self.changes: Finding | None = None
        self.follows: Finding | None = None
        """Where the function reads an object that is changed, perhaps by another function."""
        self.impure: Finding | None = None
        self.doubts: set[str] = set()
        self.keys: dict[str, None] = {}
        self.whole_row = self.changes_row = self.logs = False
        self.sees_aliases = self.keeps_row = self.changes_settings = self.calls_unknown = False
        self.changes_part: Finding | None = None
        """Where the function changes, in place, something that is nested in the row."""
        self.given = NOTHING
        """What the function returns, if that goes into the record."""
        self.touched: dict[Known, Finding] = {}

        self.heap: dict[Fresh, dict[Hashable, Value]] = {}
        self.loose = NOTHING
        """What was put into plain data, where it cannot be told apart."""
        self.raised = NOTHING
        self.cached: dict[Fresh, Known] = {}
        """Objects that a cache hands to later calls too."""
        self.filling_cache = False
        self.results: dict[Hashable, Value] = {}
        self.calls: dict[int, set[tuple[Value, ...]]] = {}
        self.merged_calls: dict[int, list[Value]] = {}
        self.visited: set[Hashable] = set()
        self.grew = False
        """Whether this pass learned something that an earlier instruction may have needed."""

    def call(self, callee: Value, arguments: Arguments) -> Value:
        return self._call(self, callee, arguments)

    def first_visit(self, *key: Hashable) -> bool:
        seen = key in self.visited
        self.visited.add(key)
        return not seen

    def here(self, reason: str) -> Finding:
        return reason, self.code, self.line

    def doubt(self, reason: str) -> None:
        self.impure = self.impure or self.here(reason)
        self.doubts.add(reason)

    def keep_state(self, reason: str) -> None:
        self.changes = self.changes or self.here(reason)

    def draw(self, name: str) -> None:
        """Note an impure call.

        If its result is cached, each process might cache a different one.
        """
        if self.filling_cache and not is_repeatable(name):
            self.keep_state(f"caches a result that comes from `{name}`")

    def change_setting(self, name: str) -> None:
        """Note a change that any step may feel without naming it."""
        self.keep_state(f"changes {name}")
        self.changes_settings = True

    def change(self, target: Known, verb: str = "changes", key: Hashable = None) -> None:
        self.keep_state(f"{verb} `{target.name}`")
        key = key or id(target.real)
        # None cannot change, and would tie together all the functions that mention it.
        if key != id(None) and key not in self.shared.changed:
            self.shared.changed[key] = target.real
            self.grew = True

    def is_changed(self, target: Known, key: Hashable = None) -> bool:
        """Note a read, and say whether what is there now may be gone by the time of the call."""
        changed = (key or id(target.real)) in self.shared.changed
        if changed and not self.follows:
            self.follows = self.here(f"reads `{target.name}`, which another function changes")
        return changed

    def fresh(
        self, kind: Kind, held: Value = NOTHING, *, tag: str = "", maker: Known | None = None
    ) -> Fresh:
        made = Fresh((id(self.code), self.offset, tag), kind, maker)
        self.put(made, ANY, held)
        return made

    def tuple_of(self, *items: Value, tag: str = "") -> Value:
        made = self.fresh("tuple", tag=tag)
        for position, item in enumerate(items):
            self.put(made, position, item)
        return just(made)

    def put(self, target: Fresh, slot: Hashable, value: Value) -> None:
        slots = self.heap.setdefault(target, {})
        old = slots.get(slot, NOTHING)
        self.grew |= not value <= old
        slots[slot] = old | value

    def put_loose(self, value: Value) -> None:
        self.grew |= not value <= self.loose
        self.loose |= value

    def get(self, target: Fresh, *slots: Hashable) -> Value:
        return union(self.heap[target].get(slot, NOTHING) for slot in slots)

    def held(self, target: Fresh) -> Value:
        return union(self.heap[target].values())
