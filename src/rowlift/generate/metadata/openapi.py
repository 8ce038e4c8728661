"""The operations of an OpenAPI file, of version 2 or 3, as the fields of HTTP steps."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from rowlift.generate.metadata.constraints import unsupported
from rowlift.generate.metadata.json_schema import Converter, Keywords
from rowlift.generate.paths import Fields, adding
from rowlift.model.tasks import FieldSpec

_METHODS = ("post", "put", "patch", "get", "head", "options", "delete")
"""In the order in which requests make sense: what creates comes first, and what deletes last."""
_PREFIXES = {"path": "pathParam", "query": "queryParam", "header": "header"}
_STYLES = {"csv": "form", "multi": "form", "ssv": "spaceDelimited", "pipes": "pipeDelimited"}
"""Version 2's names for the ways to put an array in a query."""


def server_of(root: Keywords) -> str:
    if "host" in root:
        scheme = next(iter(root.get("schemes") or ()), "https")
        return f"{scheme}://{root['host']}{root.get('basePath', '')}"
    server: dict[str, Any] = next(iter(root.get("servers") or ()), {})
    variables = server.get("variables", {})
    return re.sub(r"\{(.*?)\}", lambda it: str(variables[it[1]]["default"]), server.get("url", ""))


def operations(root: Keywords) -> dict[str, Callable[[], Fields]]:
    """What gives the fields of each operation, by the name that Data Caterer has for its step."""
    paths = {path: it for path, it in root.get("paths", {}).items() if path.startswith("/")}
    items = {path: Converter(root, drops_nulls=True).resolved(it) for path, it in paths.items()}
    return {
        method.upper() + path: partial(_fields, root, path, item, method)
        for method in _METHODS
        for path, item in items.items()
        if method in item
    }


def _fields(root: Keywords, path: str, item: Keywords, method: str) -> Fields:
    converter, operation = Converter(root, drops_nulls=True, as_text=True), item[method]
    fixed = {"url": path, "method": method.upper()}
    fields = [FieldSpec(key, options={"static": it}, place=item.place) for key, it in fixed.items()]
    listed = map(
        converter.resolved, [*item.get("parameters", ()), *operation.get("parameters", ())]
    )
    for parameter in {(it["in"], it["name"]): it for it in listed}.values():
        fields += (
            _body(root, parameter)
            if parameter["in"] == "body"
            else _parameter(converter, parameter)
        )
    if "requestBody" in operation:
        fields += _body(root, converter.resolved(operation["requestBody"]))
    return tuple({it.name: it for it in fields}.values())


def _parameter(converter: Converter, parameter: Keywords) -> Iterator[FieldSpec]:
    where, place, required = parameter["in"], parameter.place, bool(parameter.get("required"))
    name = _PREFIXES.get(where, where) + str(parameter["name"])
    # In version 2, a parameter is its own schema.
    field = converter.member(name, [parameter.get("schema", parameter)], place, required=required)
    if where not in _PREFIXES or "content" in parameter or not field or field.children:
        if required:
            yield unsupported(name, f"a {where} parameter like this is not supported", place)
    elif where == "query" and field.type.item:
        style, explode = parameter.get("style"), parameter.get("explode")
        if "type" in parameter:
            format = parameter.get("collectionFormat", "csv")
            style, explode = _STYLES.get(format, format), format == "multi"
        least = field.options.get("arrayMinLen", 1)
        yield adding(field, arrayMinLen=least, queryParamStyle=style, queryParamExplode=explode)
    else:
        yield field


def _body(root: Keywords, body: Keywords) -> Iterator[FieldSpec]:
    """In version 2, the body is a parameter with a schema."""
    content = {"application/json": body} if "schema" in body else body.get("content", {})
    converter = Converter(root, drops_nulls=True, is_request=True)
    if media := next((it for it in content if re.match(r"[^;]*[/+]json\b", it)), None):
        yield FieldSpec("headerContent-Type", options={"static": media}, place=body.place)
        if field := converter.field("body", [content[media].get("schema", True)], body.place):
            yield field
    elif body.get("required"):
        yield unsupported("body", "a body that is not JSON is not supported", body.place)
