"""The tables of an Open Data Contract Standard file, of version 2 or 3, as JSON Schemas."""

from __future__ import annotations

from typing import Any

from rowlift.generate.metadata.json_schema import OWN, Keywords
from rowlift.generate.metadata.sql_types import settings_of

_MOMENTS = {"date": "date", "timestamp": "datetime", "time": "time"}
_BY_LOGICAL_TYPE = {
    "string": ("string",),
    "integer": ("byte", "short", "int", "long"),
    "number": ("decimal", "float", "double"),
    "date": ("date", "datetime"),
}
"""The physical types that narrow each logical one."""


def tables_in(contract: Keywords) -> dict[str, Keywords]:
    """Each table, under its name and under its physical name."""
    return {
        str(name): schema
        for table in contract.get("schema") or contract.get("dataset") or ()
        for schema in [_schema(Keywords(table.place, table | {"logicalType": "object"}))]
        for name in filter(None, map(table.get, ("name", "table", "physicalName")))
    }


def _schema(element: Keywords) -> Keywords:
    logical, place = str(element.get("logicalType") or "").lower(), element.place
    schema = Keywords(place, element.get("logicalTypeOptions") or {})
    if logical == "array":
        items = _schema(element["items"]) if "items" in element else True
        return Keywords(place, schema | {"type": "array", "items": items})
    if logical == "object":
        listed = element.get("properties") or element.get("columns") or ()
        members = {str(it.get("name") or it["column"]): it for it in listed}
        required = [*schema.get("required", ()), *(k for k, it in members.items() if _needed(it))]
        properties = {name: _schema(it) for name, it in members.items()}
        return Keywords(place, {"type": "object", "properties": properties, "required": required})
    physical = settings_of(str(element.get("physicalType") or ""))
    own: dict[str, Any] = {"isPrimaryKey": _is_key(element) or None}
    own["isUnique"] = element.get("unique") or element.get("isUnique") or None
    if logical in _MOMENTS:
        own |= {"type": _MOMENTS[logical], "pattern": schema.pop("format", None)}
        own |= {"min": schema.pop("minimum", None), "max": schema.pop("maximum", None)}
    if not logical or physical.get("type") in _BY_LOGICAL_TYPE.get(logical, ()):
        own |= physical
    if length := own.pop("max_length", None):
        schema["maxLength"] = min(length, schema.get("maxLength", length))
    for rule in element.get("quality") or ():
        if values := rule.get("validValues") or (rule.get("arguments") or {}).get("validValues"):
            schema["enum"] = [str(it) for it in values] if logical == "string" else values
    kind = "string" if logical in _MOMENTS or not logical else logical
    return Keywords(
        place, schema | {"type": kind if _needed(element) else [kind, "null"], OWN: own}
    )


def _is_key(element: Keywords) -> bool:
    return bool(element.get("primaryKey") or element.get("isPrimaryKey"))


def _needed(element: Keywords) -> bool:
    return element.get("required") is True or element.get("isNullable") is False or _is_key(element)
