"""A step, with its count and its fields."""

from __future__ import annotations

import os

from msgspec.structs import replace

from rowlift.config import load_pipeline, native
from rowlift.config.functions import folder_of
from rowlift.config.tasks.reading import (
    Entries,
    Reading,
    as_written,
    is_enabled,
    listed,
    names,
    options_in,
    text,
)
from rowlift.config.tasks.types import parse_type, with_members
from rowlift.config.transformations import read_transformation
from rowlift.document import Node
from rowlift.formats.registry import FORMATS, format_of
from rowlift.model.specs import PipelineSpec
from rowlift.model.tasks import Count, FieldSpec, PerField, StepSpec
from rowlift.model.transformation import Transformation

_STEP_KEYS = (
    *("name", "description", "type", "enabled", "options", "count", "fields"),
    *("pipeline", "transformation"),
)
_FIELD_KEYS = ("name", "description", "type", "options", "fields", "static", "nullable")


def read_step(
    node: Node, connection: Entries, source: str, file: str, reading: Reading
) -> StepSpec:
    """`connection` gives the format and the default options. `source` is its name."""
    entries = reading.entries(node, _STEP_KEYS, ("validations",))
    options = {**options_in(connection.get("options")), **options_in(entries.get("options"))}
    values, places = as_written(options)
    named = connection.get("type") or entries.get("type")
    places.setdefault("format", named.place if named else node.heading)
    # Data Caterer's own connections are named for their formats.
    implied = source if source in FORMATS else format_of(str(values.get("path")))
    return StepSpec(
        name=node.require("name").text(),
        type=named.text() if named else implied or "json",
        enabled=is_enabled(entries),
        options=values,
        count=_count(entries.get("count"), reading),
        fields=_fields(entries.get("fields"), reading),
        pipeline=_pipeline(entries["pipeline"], file) if "pipeline" in entries else None,
        transformation=transformation_in(entries, file),
        place=node.require("name").place,
        option_places=places,
    )


def transformation_in(entries: Entries, file: str) -> Transformation | None:
    """Its class is looked for beside the file, but its path starts at the working directory."""
    found = read_transformation(entries.get("transformation"), folder_of(file))
    if found and found.output_path and found.output_path != "-":
        return replace(found, output_path=os.path.abspath(os.path.expanduser(found.output_path)))
    return found


def _pipeline(node: Node, file: str) -> PipelineSpec:
    if node.is_list:
        node = replace(node, content={"steps": node})
    return native.read_pipeline(node, file) if node.is_mapping else load_pipeline(node.text())


def _count(node: Node | None, reading: Reading) -> Count:
    entries = reading.entries(node, ("records", "perField", "options"))
    per_field = None
    if group := entries.get("perField"):
        own = reading.entries(group, ("fieldNames", "count", "options"))
        size = own["count"].count() if "count" in own else PerField(()).count
        named = group.require("fieldNames")
        options = as_written(options_in(own.get("options")))[0]
        per_field = PerField(names(named), size, options, named.heading)
    records = entries["records"].count() if "records" in entries else Count().records
    options = as_written(options_in(entries.get("options")))[0]
    return Count(records, options, per_field, node.heading if node else None)


def _fields(node: Node | None, reading: Reading) -> tuple[FieldSpec, ...]:
    return tuple(_field(item, reading) for item in listed(node))


def _field(node: Node, reading: Reading) -> FieldSpec:
    entries, name = reading.entries(node, _FIELD_KEYS), node.require("name")
    if "nullable" in entries:
        entries["nullable"].flag()
    options = dict(options_in(entries.get("options")))
    if "static" in entries:
        options["static"] = entries["static"]
    kind = parse_type(text(entries, "type", "string"), entries.get("type", name).place)
    if members := _fields(entries.get("fields"), reading):
        kind = with_members(kind, members)
    values, places = as_written(options)
    return FieldSpec(name.text(), kind, values, name.place, places)
