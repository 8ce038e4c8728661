"""Finding and changing fields at any depth."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from rowlift.catalog.document import quoted, suggest
from rowlift.model.errors import PipelineError, Place
from rowlift.model.tasks import FieldSpec

Path = tuple[str, ...]
Fields = tuple[FieldSpec, ...]


def walk(fields: Fields, above: Path = ()) -> Iterator[tuple[Path, FieldSpec]]:
    for field in fields:
        yield (path := (*above, field.name)), field
        yield from walk(field.children, path)


def edited(
    fields: Fields, change: Callable[[Path, FieldSpec], FieldSpec | None], above: Path = ()
) -> Fields:
    """Apply `change` to each field, children first.

    None removes a field, and any emptied struct.
    """
    kept = []
    for field in fields:
        path = (*above, field.name)
        if field.children:
            if not (children := edited(field.children, change, path)):
                continue
            field = field.with_children(children)
        if changed := change(path, field):
            kept.append(changed)
    return tuple(kept)


def adding(field: FieldSpec, **options: Any) -> FieldSpec:
    return replace(field, options=field.options | options)


def without(field: FieldSpec, *names: str) -> FieldSpec:
    return replace(field, options={k: v for k, v in field.options.items() if k not in names})


def is_under(path: Path, others: Sequence[Path]) -> bool:
    """Whether `path` is one of `others`, or inside one."""
    return any(path[: len(other)] == other for other in others)


def arrays_above(fields: Fields, path: Path) -> list[FieldSpec]:
    found = dict(walk(fields))
    return [found[path[:n]] for n in range(1, len(path)) if found[path[:n]].type.item]


def find(
    fields: Fields, name: str, step: str, place: Place | None, *, in_arrays: bool = False
) -> Path:
    """Find a field, by default with one value in each row. Case only tells two fields apart."""
    known = {".".join(path): path for path, _ in walk(fields)}
    path = known.get(name) or {key.lower(): it for key, it in known.items()}.get(name.lower())
    if not path:
        cause = f"step {quoted(step)} has no field {quoted(name)}"
        raise PipelineError(cause, suggest(name, known), place)
    if arrays_above(fields, path) and not in_arrays:
        cause = f"the field {quoted(name)} is inside an array or a map, so it cannot be a key"
        raise PipelineError(cause, "name a field that has one value in each row", place)
    return path
