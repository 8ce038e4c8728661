"""Adds the access middleware to FastAPI's description: ingest, credentials and errors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rowlift.io.store.devices import ID_LENGTH
from rowlift.model.messages import BINARY, CBOR, JSON
from rowlift.server.access import LOCALLY_OPEN, is_open
from rowlift.server.ingest import KEY_LENGTH, PATH_LENGTH, PREFIX

_Object = dict[str, Any]

_SCHEMES = {
    "adminToken": {"type": "http", "scheme": "bearer", "description": "May do everything."},
    "deviceKey": {
        "type": "http",
        "scheme": "bearer",
        "description": "May only send messages, as its own device.",
    },
}
_DESIGNER = "What the designer's page calls. These change with the page, in any release."
_NOT_ACCEPTED = {
    "400": "The path or a header is malformed, or the body is not the gzip that it claims to be.",
    "401": "There is no token or key, or a wrong one.",
    "403": "The key is another device's, or the Host or the Origin is not the server's.",
    "409": "The device has used this Idempotency-Key for another message.",
    "413": "The message is too large.",
    "415": "The Content-Encoding is not gzip.",
    "429": "A backlog that it would join is full, or too many wrong keys came. See Retry-After.",
    "503": "The store cannot be written. Send it again after Retry-After.",
    "507": "The disk is full. Send it again after Retry-After.",
}


def describe(of_routes: Callable[[], _Object]) -> _Object:
    document = of_routes()
    document["tags"] = [{"name": "designer", "description": _DESIGNER}]
    components = document.setdefault("components", {})
    components["securitySchemes"] = _SCHEMES
    schemas = components.setdefault("schemas", {})
    schemas["Error"] = _object_of("code", "message", "fix")
    for name in "HTTPValidationError", "ValidationError":
        schemas.pop(name, None)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            operation["security"] = _security(method.upper(), path)
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = _error("The request failed.")
    path_parameter = _parameter("path", "path", PATH_LENGTH - 1, "It may hold slashes.")
    document["paths"] = {
        PREFIX: {"post": _ingest("ingest_at_root")},
        PREFIX + "/{path}": {"post": _ingest("ingest", path_parameter)},
        **document["paths"],
    }
    return document


def _security(method: str, path: str) -> list[_Object]:
    if is_open(method, path):
        return []
    admin: list[_Object] = [{"adminToken": []}]
    return [*admin, {}] if method == "GET" and path.startswith(LOCALLY_OPEN) else admin


def _ingest(name: str, *parameters: _Object) -> _Object:
    binary = {"schema": {"type": "string", "format": "binary"}}
    return {
        "tags": ["ingest"],
        "operationId": name,
        "summary": "Send a message",
        "security": [{"deviceKey": []}, {"adminToken": []}],
        "parameters": [
            *parameters,
            _parameter("X-Device-Id", "header", ID_LENGTH, "Needed with the admin token."),
            _parameter(
                "Idempotency-Key", "header", KEY_LENGTH, "A repeat within a day is stored once."
            ),
        ],
        "requestBody": {
            "description": "The payload, of any media type.",
            "content": {JSON: {"schema": {}}, CBOR: binary, BINARY: binary},
        },
        "responses": {
            "202": {
                "description": "The message is on the disk.",
                "content": {JSON: {"schema": _object_of("id")}},
            },
            **{status: _error(meaning) for status, meaning in _NOT_ACCEPTED.items()},
        },
    }


def _parameter(name: str, place: str, length: int, description: str) -> _Object:
    return {
        "name": name,
        "in": place,
        "required": place == "path",
        "description": description,
        "schema": {"type": "string", "minLength": 1, "maxLength": length},
    }


def _object_of(*texts: str) -> _Object:
    properties = {name: {"type": "string"} for name in texts}
    return {"type": "object", "required": list(texts), "properties": properties}


def _error(description: str) -> _Object:
    schema = {"$ref": "#/components/schemas/Error"}
    return {"description": description, "content": {JSON: {"schema": schema}}}
