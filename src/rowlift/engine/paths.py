"""Field names that reach into a record: `customer.email`, `items[].sku`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rowlift.model.specs import FieldRule
from rowlift.model.types import Row, Type

EACH = None
Path = tuple[str | None, ...]
"""Keys, and EACH for every element of a list."""

Slot = tuple[Any, str | int, str]
"""A container, a key or index in it, and the path of that place, such as `items[2].sku`."""


def path_of(rule: FieldRule) -> Path:
    return (rule.name,) if rule.literal else split_path(rule.name)


def split_path(name: str) -> Path:
    """A name that is not a well-formed path is a single key."""
    path: list[str | None] = []
    for part in name.split("."):
        depth = 0
        while part.endswith("[]"):
            part, depth = part[:-2], depth + 1
        if not part:
            return (name,)
        path += [part, *[EACH] * depth]
    return tuple(path)


def root_of(rule: FieldRule) -> str:
    return path_of(rule)[0] or rule.name


def slots(container: Any, path: Path, create: bool, prefix: str = "") -> Iterator[Slot]:
    """The places that `path` names. With `create`, also those whose key is not yet there.

    Containers on the way are replaced by copies, since they may be shared with another field,
    another record or a function's constants, none of which is meant to change.
    """
    keys: Any
    if path[0] is EACH:
        keys = range(len(container)) if isinstance(container, list) else ()
    else:
        keys = path[:1] if isinstance(container, dict) and (create or path[0] in container) else ()
    for key in keys:
        where = f"{prefix}[{key}]" if path[0] is EACH else f"{prefix}.{key}" if prefix else key
        if len(path) == 1:
            yield container, key, where
            continue
        inner = container[key] if path[0] is EACH else container.get(key)
        if inner is None and create and EACH not in path:
            inner = {}
        if isinstance(inner, dict | list | tuple):
            container[key] = inner = dict(inner) if isinstance(inner, dict) else list(inner)
            yield from slots(inner, path[1:], create, where)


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


def type_at(types: dict[str, Type], rule: FieldRule) -> Type | None:
    if rule.name in types:
        return types[rule.name]
    found: Type | None = Type("record", fields=tuple(types.items()))
    for key in path_of(rule):
        if found is not None:
            found = found.item if key is EACH else dict(found.fields).get(key)
    return found


def has_field(row: Row, name: str, path: Path) -> bool:
    return name in row or (path[0] in row and any(slots(dict(row), path, create=False)))
