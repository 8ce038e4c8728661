"""Field names that reach into a record, such as `customer.email` and `items[].sku`.

Every step and catalogue entry finds its fields with `find`, so a name means the same to all.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from typing import Any

from rowlift.model.errors import Invalid, Problem
from rowlift.model.names import fold, loosely
from rowlift.model.types import Row

EACH = None
Path = tuple[str | None, ...]
"""Keys, and EACH for every element of a list."""

Trail = tuple[Any, ...]
"""The keys and indices that lead to one value in one record."""

Slot = tuple[Any, Any, Trail]
"""A container, a key or index in it, and the trail that leads to that value."""

SHAPE = "shape"
"""The code of a record that has a field in a form that its path does not describe."""

_PLAIN = (dict, list, str, bytes, int, float, type(None))
_JSON_OPENING = re.compile(r'[\s"\ufeff]*[\[{]')


def split_path(name: str) -> Path:
    """Split a name into a path. A name that is not a well-formed path is a single key."""
    path: list[str | None] = []
    for part in name.split("."):
        depth = 0
        while part.endswith("[]"):
            part, depth = part[:-2], depth + 1
        if not part:
            return (name,)
        path += [part, *[EACH] * depth]
    return tuple(path)


def root_of(name: str) -> str:
    return split_path(name)[0] or name


def spell(trail: Trail) -> str:
    """Format a trail as text, such as `items[2].sku`."""
    parts = (f"[{it}]" if type(it) is int else "[]" if it is EACH else f".{it}" for it in trail)
    return "".join(parts).removeprefix(".")


def pattern_of(trail: Trail) -> Path:
    """The path that describes a trail exactly."""
    return tuple(EACH if type(it) is int else it for it in trail)


def first_keys(path: Path) -> dict[str, Path]:
    """The keys that can start a path, each with what is left of it. A key may have dots in it."""
    keys: dict[str, Path] = {}
    joined = ""
    for count, part in enumerate(path, 1):
        if part is EACH:
            return keys | {spell(path): ()}
        joined = f"{joined}.{part}" if joined else part
        keys[joined] = path[count:]
    return keys


class Found:
    """The places in which one record has one field."""

    def __init__(self, copy: bool, create: bool, twins: bool) -> None:
        self._copy, self._create, self._seeks_twins = copy, create, twins
        self.slots: list[Slot] = []
        """The places that the path describes."""
        self.strays: list[tuple[Slot, Problem]] = []
        """Places that have the field in another shape or letter case, each with how it differs."""
        self.twins: list[Slot] = []
        """Places that have the field in another spelling, beside a key that matches exactly."""
        self.gaps: list[tuple[dict[Any, Any], str]] = []
        """The objects at which the path ended early, each with the key that it lacks."""
        self.ends: list[Trail] = []
        """The nulls and empty lists at which the path ended early."""

    def strays_except(self, names: Container[str]) -> list[tuple[Slot, Problem]]:
        """The strays that none of `names` describes. Those names are fields in their own right."""
        return [it for it in self.strays if spell(pattern_of(it[0][2])) not in names]

    def _in_object(
        self, holder: dict[Any, Any], path: Path, trail: Trail, stray: Problem | None
    ) -> None:
        if len(path) == 1 and not (stray or self._seeks_twins) and path[0] in holder:
            self.slots.append((holder, path[0], trail + path))
            return
        before = len(self.slots) + len(self.strays)
        key, keys = str(path[0]), first_keys(path)
        for it, rest in keys.items():
            if it in holder:
                self._at(holder, it, rest, (*trail, it), stray)
        if len(self.slots) + len(self.strays) > before:
            if self._seeks_twins:
                self._note_twins(holder, keys, trail)
            return
        if self._create and not stray:
            if len(path) == 1:
                self.slots.append((holder, key, (*trail, key)))
            elif EACH not in path:
                holder[key] = None
                self._at(holder, key, path[1:], (*trail, key), None)
            return
        for it, rest in _respelled(holder, keys):
            self._at(holder, it, rest, (*trail, it), stray or _problem(trail, other_key(key, it)))
        if self._seeks_twins and trail:
            self._in_members(holder, filter(is_number, list(holder)), path, trail, stray)
        if key not in holder and len(self.slots) + len(self.strays) == before:
            self.gaps.append((holder, key))

    def _in_members(
        self, holder: Any, keys: Iterable[Any], path: Path, trail: Trail, stray: Problem | None
    ) -> None:
        """Search an object that stands for a list, as PHP writes a list that has a gap."""
        stray = stray or _problem(
            trail, "is an object of records, not a list; make it a list first"
        )
        for key in keys:
            self._at(holder, key, path, (*trail, key), stray)

    def _note_twins(self, holder: dict[Any, Any], keys: dict[str, Path], trail: Trail) -> None:
        for it, rest in _respelled(holder, keys, loosely):
            other = Found(self._copy, False, True)
            other._at(holder, it, rest, (*trail, it), None)
            self.twins += [*other.slots, *(slot for slot, _ in other.strays), *other.twins]

    def _at(self, holder: Any, key: Any, path: Path, trail: Trail, stray: Problem | None) -> None:
        if not path:
            if stray:
                self.strays.append(((holder, key, trail), stray))
            else:
                self.slots.append((holder, key, trail))
            return
        value, creates = holder[key], self._create and not stray and EACH not in path
        if value is None and creates:
            value = {}
        elif not isinstance(value, _PLAIN):
            value = _as_plain(value, path, trail)
        if value is None or (isinstance(value, list | tuple) and not (value or creates)):
            self.ends.append(trail)
        elif isinstance(value, dict) and path[0] is not EACH:
            if self._copy:
                holder[key] = value = dict(value)
            self._in_object(value, path, trail, stray)
        elif creates:
            raise Invalid(_problem(trail, f'is not an object, so it cannot hold "{spell(path)}"'))
        elif isinstance(value, list | tuple):
            if self._copy:
                holder[key] = value = list(value)
            if path[0] is EACH:
                path = path[1:]
            elif not stray:
                stray = _problem(trail, "is a list; write [] after its name to enter it")
            for index in range(len(value)):
                self._at(value, index, path, (*trail, index), stray)
        elif isinstance(value, str | bytes) and _may_hold(value, path):
            kind = "JSON text" if isinstance(value, str) else "bytes"
            fix = "make it a record or an array first, as a schema step does with JSON text"
            raise Invalid(_problem(trail, f"is {kind}, which a path cannot enter; {fix}"))
        elif path[0] is EACH:
            cause = "is not a list; a schema with `strict_arrays: false` makes it one"
            before = len(self.strays)
            self._at(holder, key, path[1:], trail, stray or _problem(trail, cause))
            if isinstance(value, dict) and len(path) > 1 and len(self.strays) == before:
                self._in_members(holder[key], list(value), path[1:], trail, stray)


def is_number(key: Any) -> bool:
    return str(key).isdecimal()


def _respelled(
    holder: dict[Any, Any], keys: dict[str, Path], form: Callable[[str], str] = fold
) -> Iterator[tuple[Any, Path]]:
    """The other keys that have the same `form` as one of these, with the rest of the path."""
    folded = {form(it): rest for it, rest in keys.items()}
    for it in holder:
        if it not in keys and (rest := folded.get(form(str(it)))) is not None:
            yield it, rest


def _as_plain(value: Any, path: Path, trail: Trail) -> Any:
    """Convert a collection, such as an array from pandas, to a list. Raises Invalid."""
    key = next((it for it in path if it is not EACH), None)
    members = getattr(value, "_fields", None) or getattr(value, "__slots__", ())
    names = value if isinstance(value, Mapping) else [*members, *getattr(value, "__dict__", ())]
    if key is not None and fold(key) in {fold(str(it)) for it in names}:
        cause = f"is a {type(value).__name__}, which a path cannot enter; make it a dict first"
        raise Invalid(_problem(trail, cause))
    is_listed = isinstance(value, Collection) and not isinstance(value, Mapping | bytearray)
    if is_listed and hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if is_listed and not isinstance(value, tuple) else value


def find(
    record: Row, path: Path, *, copy: bool = False, create: bool = False, twins: bool = False
) -> Found:
    """Raises Invalid if the field may be inside text, or cannot be created.

    With `copy`, the containers on the way are replaced by copies, which the caller may change. They
    may be shared with another field, another record or a function's constants. With `create`, a
    key that is not yet there has a slot too, and the objects on the way to it are made. Only with
    `twins` does the search go on in an object that has the field as it is named.
    """
    found = Found(copy or create, create, twins)
    found._in_object(record, path, (), None)
    return found


def other_key(wanted: str, found: str) -> str:
    fix = "correct the name or, if they are different fields, declare both in a schema step"
    return f'has no key "{wanted}", but has "{found}"; {fix}'


def _problem(trail: Trail, cause: str) -> Problem:
    return Problem(None, SHAPE, f"{spell(trail) or 'the record'} {cause}")


def _may_hold(value: str | bytes, path: Path) -> bool:
    """Whether JSON text may contain the field. It is not parsed, as broken JSON can hold it too."""
    key = next((it for it in reversed(path) if it is not EACH), None)
    if key is None or (isinstance(value, str) and not _JSON_OPENING.match(value)):
        return False
    text = value if isinstance(value, str) else value.decode(errors="replace")
    return "\\u" in text or fold(key) in fold(text)


def has_field(record: Row, path: Path) -> bool:
    if len(path) == 1:
        return path[0] in record
    try:
        return bool(find(record, path).slots)
    except Invalid:
        return False


def value_of(slots: list[Slot], path: Path) -> Any:
    """What a step reads at these slots: for a path through a list, the list of their values."""
    holder, key, trail = min(slots, key=lambda slot: len(slot[2]))
    if EACH in path and len(trail) > 1:
        return [holder[key] for holder, key, _ in slots]
    return holder[key]


def value_at(record: Row, name: str) -> Any:
    """The field's value, or None if it is absent. Raises Invalid if it has another shape."""
    found = find(record, path := split_path(name))
    for _, problem in found.strays:
        raise Invalid(problem)
    return value_of(found.slots, path) if found.slots else None


def only(record: Any, trails: Iterable[Trail]) -> Any:
    """A copy with only the values at these trails, in their order. Lists keep their length."""
    inner: dict[Any, list[Trail]] = {}
    for trail in trails:
        if not trail:
            return record
        inner.setdefault(trail[0], []).append(trail[1:])
    if isinstance(record, dict):
        return {key: only(record[key], rests) for key, rests in inner.items()}
    if isinstance(record, list | tuple):
        return [only(item, inner.get(index, ())) for index, item in enumerate(record)]
    return None


def paths_in(value: Any, prefix: str = "") -> Iterator[str]:
    """Every path that a record has, spelled as a pipeline would."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield (path := f"{prefix}.{key}" if prefix else str(key))
            yield from paths_in(item, path)
    elif isinstance(value, list) and value:
        yield f"{prefix}[]"
        for item in value:
            yield from paths_in(item, f"{prefix}[]")
