"""The catalogue as data, from which the page derives its lists and forms."""

from __future__ import annotations

import re
from datetime import datetime
from typing import Any

from rowlift.catalog import Catalog
from rowlift.catalog.declaration import FIELD, KINDS, Declaration, Example, Rejected
from rowlift.catalog.parameters import ABSENT, Default, Parameter
from rowlift.catalog.versions import version_text
from rowlift.config.calls import CALL_OPTIONS
from rowlift.io.formats.message_lines import as_data
from rowlift.model.messages import Message
from rowlift.model.sets import AGGREGATES
from rowlift.model.types import NUMBERS, PYTHON_CLASSES
from rowlift.server.designer.runs import DOWNLOADS
from rowlift.server.designer.values import as_cell, as_json
from rowlift.steps.schema.validation import TYPES, settings_of

_CONTROLS = {
    "text": "text",
    "a path": "text",
    "a regular expression": "text",
    "a field name": "field",
    "Python code": "code",
}
"""The form control for each type's label. Other types are typed in as `--set` takes them."""
_FAMILIES: dict[type, str] = {str: "text", datetime: "date", **dict.fromkeys(NUMBERS, "number")}


def catalogue(catalog: Catalog) -> dict[str, Any]:
    uses = (use for use in KINDS if use not in ("format", "transformation"))
    spaces = dict.fromkeys(KINDS[use].space for use in uses)
    entries = [entry for space in spaces for entry in catalog.entries(space)]
    return {
        "entries": [_entry(it) for it in sorted(entries, key=lambda it: (it.key, it.version))],
        "aggregates": AGGREGATES,
        "calls": [_parameter(it) for it in CALL_OPTIONS],
        "downloads": DOWNLOADS,
        "field": _parameter(FIELD),
        "types": [_type(kind) for kind in TYPES],
    }


def _type(kind: str) -> dict[str, Any]:
    """Describe a schema type. Types of one family read a pattern and bounds alike."""
    settings = [key for key in settings_of(kind) if key != "entity"]
    return {"name": kind, "family": _FAMILIES.get(PYTHON_CLASSES[kind], kind), "settings": settings}


def _entry(entry: Declaration) -> dict[str, Any]:
    return {
        "key": entry.key,
        "use": entry.use,
        "version": version_text(entry.version),
        "description": entry.description,
        "plugin": entry.is_plugin,
        "waits": entry.is_plugin or entry.calls_out,
        "open": entry.open_ended,
        "parameters": [_parameter(it) for it in entry.parameters],
        "examples": [_example(it) for it in entry.examples],
    }


def _parameter(parameter: Parameter) -> dict[str, Any]:
    label, default = parameter.type.label, parameter.default
    options = re.findall(r'"(.*?)"(?:, |$)', label) if label.startswith("one of ") else []
    options = ["true", "false"] if label == "true or false" else options
    fallback = default.value if isinstance(default, Default) else None
    return {
        "name": parameter.name,
        "label": label,
        "description": parameter.description,
        "kind": "choice" if options else _CONTROLS.get(label, "typed"),
        "options": options,
        "required": not isinstance(default, Default) and default is not ABSENT,
        "fallback": None if fallback in (None, {}, ()) else as_cell(fallback)[1],
    }


def _example(example: Example) -> dict[str, str | None]:
    return {
        "title": example.title,
        "parameters": _written(example.parameters) if example.parameters else None,
        "given": _written(example.given),
        "gives": _written(example.gives),
    }


def _written(value: Any) -> str:
    if isinstance(value, Rejected):
        return f"a reject ({value.code})"
    return bytes(as_json(as_data(value) if isinstance(value, Message) else value)).decode()
