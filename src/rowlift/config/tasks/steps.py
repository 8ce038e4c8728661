"""A step, with its count and its fields."""

from __future__ import annotations

import re

from msgspec.structs import replace

from rowlift.catalog.document import Node
from rowlift.config import load_pipeline, native
from rowlift.config.functions import folder_of
from rowlift.config.tasks import pace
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
from rowlift.config.tasks.types import parse_type
from rowlift.config.transformations import read_transformation
from rowlift.io.formats.registry import FORMATS, format_of
from rowlift.model.errors import PipelineError
from rowlift.model.specs import PipelineSpec
from rowlift.model.tasks import CONNECTED, Count, FieldSpec, PerField, StepSpec
from rowlift.model.transformation import Transformation

_STEP_KEYS = (
    *("name", "description", "type", "enabled", "options", "count", "fields"),
    *("pipeline", "transformation", "validations"),
)
BESIDE_OPTIONS = ("url", "driver", "user", "password")
"""The options that a connection may also have as keys of its own."""
_TOLD_BY = {"topic": "kafka", "dbtable": "jdbc"}
_SIZED_TEXT = re.compile(r"(?i)(?:var)?char *\( *([0-9]{1,9}) *\)")
_OF_RANDOM_TEXT = {"minLen", "enableNull", "nullProb", "isUnique", "isPrimaryKey", "omit", "seed"}
"""The options that leave a field's text random, so that the length in its type can be kept."""
_FIELD_KEYS = ("name", "description", "type", "options", "fields", "static", "nullable")


def connection_options(connection: Entries) -> Entries:
    beside = {key: connection[key] for key in BESIDE_OPTIONS if key in connection}
    return beside | options_in(connection.get("options"))


def read_step(
    node: Node, connection: Entries, source: str, file: str, reading: Reading
) -> StepSpec:
    """Read a step. `connection`, called `source`, gives the format and the default options."""
    _refuse_old_form(node)
    entries = reading.entries(node, _STEP_KEYS)
    options = connection_options(connection) | options_in(entries.get("options"))
    values, places = as_written(options)
    named = connection.get("type") or entries.get("type")
    places.setdefault("format", named.place if named else node.heading)
    # Data Caterer's own connections are named for their formats.
    implied = source if source in (*FORMATS, *CONNECTED) else format_of(str(values.get("path")))
    fields = _fields(entries.get("fields"), reading)
    if any(it.name == "httpUrl" for it in fields):
        implied = implied or "http"
    # A task file may leave its connection to a plan, and then only its options tell the kind.
    if "path" not in values:
        implied = implied or next((it for key, it in _TOLD_BY.items() if key in values), None)
    return StepSpec(
        name=node.require("name").text(),
        type=named.text() if named else implied or "json",
        enabled=is_enabled(entries),
        options=values,
        count=_count(entries.get("count"), reading),
        fields=fields,
        pipeline=_pipeline(entries["pipeline"], file) if "pipeline" in entries else None,
        transformation=transformation_in(entries, file),
        place=node.require("name").place,
        option_places=places,
    )


def _refuse_old_form(node: Node) -> None:
    for key in ("schema", "generator"):
        if old := node.mapping().get(key):
            raise PipelineError(
                f'"{key}" is from Data Caterer\'s older form of task, which is not read',
                'move "fields" out of "schema", and "options" out of "generator"; '
                "for a pipeline's test data, use --from",
                old.heading,
            )


def transformation_in(entries: Entries, file: str) -> Transformation | None:
    """Read a step's transformation. A block with only `enabled` switches the task's on or off."""
    node = entries.get("transformation")
    if node and options_in(node).keys() == {"enabled"}:
        # Add a placeholder class, since the reader takes any block without one as switched off.
        named = node.mapping() | {"className": Node("switch", node.heading)}
        switch = read_transformation(replace(node, content=named), "")
        return switch and replace(switch, class_name="")
    return read_transformation(node, folder_of(file))


def _pipeline(node: Node, file: str) -> PipelineSpec:
    if node.is_list:
        node = replace(node, content={"steps": node})
    return native.read_pipeline(node, file) if node.is_mapping else load_pipeline(node.text())


def _count(node: Node | None, reading: Reading) -> Count:
    entries = reading.entries(node, ("records", "perField", "options", *pace.KEYS))
    per_field = None
    if group := entries.get("perField"):
        own = reading.entries(group, ("fieldNames", "count", "options"))
        size = own["count"].count() if "count" in own else PerField(()).count
        named = group.require("fieldNames")
        options = as_written(options_in(own.get("options")))[0]
        per_field = PerField(names(named), size, options, named.heading)
    records = entries["records"].count() if "records" in entries else Count().records
    options = as_written(options_in(entries.get("options")))[0]
    if periods := pace.read_pace(entries, records):
        records = round(sum(it.seconds * it.rate for it in periods))
        if node and records >= 10**15:
            raise node.error("that is too many records", "shorten the duration, or lower the rate")
    return Count(records, options, per_field, node.heading if node else None, periods)


def _fields(node: Node | None, reading: Reading) -> tuple[FieldSpec, ...]:
    return tuple(_field(item, reading) for item in listed(node))


def _field(node: Node, reading: Reading) -> FieldSpec:
    _refuse_old_form(node)
    entries, name = reading.entries(node, _FIELD_KEYS), node.require("name")
    options = dict(options_in(entries.get("options")))
    if not is_enabled(entries, "nullable") and "enableNull" in options:
        if not options["enableNull"].is_null and options["enableNull"].flag():
            reading.warn(options["enableNull"], '"enableNull" has no effect with "nullable: false"')
        options = {key: it for key, it in options.items() if key not in ("enableNull", "nullProb")}
    if "static" in entries:
        options["static"] = entries["static"]
    place = entries.get("type", name).place
    kind = parse_type(written := text(entries, "type", "string"), place)
    children = _fields(entries.get("fields"), reading)
    values, places = as_written(options)
    if (sized := _SIZED_TEXT.fullmatch(written)) and values.keys() <= _OF_RANDOM_TEXT:
        # A roomy type gets text of the usual length.
        values |= {"maxLen": sized[1]} if int(sized[1]) < 20 else {}
    field = FieldSpec(name.text(), kind, values, name.place, {"type": place} | places)
    return field.with_children(children) if children else field
