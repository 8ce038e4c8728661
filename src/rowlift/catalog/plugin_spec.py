"""One plugin folder: a `spec.yml`, in DataCater's documented or shipped form, beside the code."""

from __future__ import annotations

import os
import re
from decimal import Decimal
from typing import Any

from rowlift.catalog import document
from rowlift.catalog.declaration import INCREMENTAL, Declaration, Use
from rowlift.catalog.document import Node
from rowlift.catalog.parameters import ABSENT, REQUIRED, Default, IfUnset, Parameter
from rowlift.catalog.paths import shown
from rowlift.catalog.values import ValueType, choice, value_type
from rowlift.catalog.versions import Version, parse_version
from rowlift.model.errors import PipelineError

_FACTS = ("name", "license", "website", "author", "labels")
_KEYS = ("kind", "key", "version", "description", "config", "conceals", "suffixes", *_FACTS)
_PARAMETER_KEYS = ("name", "label", "type", "options", "description", "default", "required")
_USES: dict[str, dict[str, Use]] = {
    "Field": {"transform": "field", "filter": "condition"},
    "Record": {"transform": "record", "filter": "filter"},
    "Row": {"transform": "record", "filter": "filter"},
}
"""The role of a plugin, by its `kind` and then by the name of its code's file and function."""
_IO_USES: dict[str, Use] = {"source": "source", "destination": "destination", "format": "format"}


def _int_or_float(value: Any) -> int | float:
    number = value_type(int | Decimal).read(value)
    return number if isinstance(number, int) else float(number)


_AS_WRITTEN = ValueType("any value", lambda value: value)
_TYPES = {
    "integer": value_type(int),
    "number": ValueType("a number", _int_or_float),
    "boolean": value_type(bool),
}


def read_spec(path: str) -> Node:
    return document.read(shown(path))


def version_of(spec: Node) -> Version:
    if not (node := _given(spec, "version")):
        return (1, 0, 0)
    if not (version := parse_version(node.text())):
        raise node.expected("a version such as 1.0.0")
    return (*version, 0, 0)[:3]


def declaration_of(spec: Node, code: str) -> Declaration:
    """Read a plugin's spec. `code` is the path of its code, such as `transform.py`."""
    spec.mapping(_KEYS)
    key = spec.require("key")
    if key.is_null or not key.text().strip() or "@" in key.text():
        raise key.expected("a name with no @ in it")
    kind = node.choice(_USES) if (node := _given(spec, "kind")) else "Field"
    config, description = _given(spec, "config"), _given(spec, "description")
    use = (_USES[kind] | _IO_USES)[os.path.basename(code).removesuffix(".py")]
    suffixes = _suffixes(node, use) if (node := _given(spec, "suffixes")) else ()
    parameters = {INCREMENTAL.name: INCREMENTAL} if use == "source" else {}
    for item in config.sequence() if config else ():
        parameter = _parameter(item)
        if parameters.setdefault(parameter.name, parameter) is not parameter:
            raise PipelineError(f'"{parameter.name}" is declared twice', "remove one", item.place)
    return Declaration(
        key=key.text(),
        use=use,
        version=version_of(spec),
        description=description.text().strip() if description else "",
        parameters=tuple(parameters.values()),
        open_ended=config is None,
        location=code,
        conceals=bool((flag := _given(spec, "conceals")) and flag.flag()),
        envelope=kind == "Record",
        messages=use == "destination",
        suffixes=suffixes,
        facts={it: _prose(fact) for it in ("suffixes", *_FACTS) if (fact := _given(spec, it))},
    )


def _suffixes(node: Node, use: Use) -> tuple[str, ...]:
    if use != "format":
        raise PipelineError('only a format has "suffixes"', "remove it", node.heading)
    items = node.sequence() if node.is_list else [node]
    for item in items:
        if not re.fullmatch(r"\.[^./]+", item.text()):
            raise item.expected("a suffix with one dot, such as .ini")
    return tuple(it.text().lower() for it in items)


def _given(parent: Node, key: str) -> Node | None:
    node = parent.get(key)
    return None if node is None or node.is_null else node


def _parameter(item: Node) -> Parameter:
    item.mapping(_PARAMETER_KEYS)
    options, named = _given(item, "options"), _given(item, "type")
    if options:
        kind = choice([option.value() for option in options.sequence()])
    else:
        kind = _TYPES.get(named.text(), _AS_WRITTEN) if named else _AS_WRITTEN
    required = _given(item, "required")
    default: Default | IfUnset = REQUIRED if required and required.flag() else ABSENT
    if node := _given(item, "default"):
        try:
            default = Default(kind.read(node.value()))
        except ValueError:
            raise node.expected(kind.label) from None
    about = _given(item, "description") or _given(item, "label")
    return Parameter(item.require("name").text(), kind, about.text() if about else "", default)


def _prose(node: Node) -> str:
    if isinstance(node.content, dict):
        return "; ".join(f"{key}: {_prose(item)}" for key, item in node.content.items())
    if isinstance(node.content, list):
        return ", ".join(map(_prose, node.content))
    return node.content
