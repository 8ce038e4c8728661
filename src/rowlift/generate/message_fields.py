"""A Kafka or an HTTP step's fields, under the names that `sql` and foreign keys use for them."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from rowlift.generate.connections import STREAMS
from rowlift.generate.location import kind_of
from rowlift.generate.paths import without
from rowlift.model.tasks import FieldSpec, StepSpec
from rowlift.model.types import Type

_OF_A_QUERY = ("isQueryParam", "queryParamStyle", "queryParamExplode")


def with_message_fields(step: StepSpec) -> StepSpec:
    if kind_of(step) not in STREAMS:
        return step
    return replace(step, fields=tuple(without(it, *_OF_A_QUERY) for it in flat_fields(step)))


def flat_fields(step: StepSpec) -> Iterator[FieldSpec]:
    for field in step.fields:
        match field.name:
            case "messageBody" | "httpBody":
                yield replace(field, name="body")
            case "messageHeaders" | "headers" if _lists_headers(field):
                named = replace(field, name="headers", type=Type("record"))
                yield named.with_children(field.children)
            case "messageHeaders":
                yield replace(field, name="headers")
            case "httpHeaders":
                yield from _prefixed("header", field)
            case "httpUrl":
                for part in field.children:
                    is_list = part.name in ("pathParam", "queryParam")
                    yield from _prefixed(part.name, part) if is_list else [part]
            case _:
                yield field


def _lists_headers(field: FieldSpec) -> bool:
    """Whether each member is a header, whatever type the file gives to the whole."""
    return bool(field.members) and {it.name for it in field.members} != {"key", "value"}


def _prefixed(prefix: str, field: FieldSpec) -> Iterator[FieldSpec]:
    return (replace(it, name=prefix + it.name) for it in field.children)
