"""Getting, setting, deleting and observing a device's state."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from msgspec import Raw

from rowlift.io.store.devices import checked_id
from rowlift.io.store.state import StateDocument, patch_of
from rowlift.model.errors import Invalid
from rowlift.model.messages import JSON
from rowlift.server import feeds
from rowlift.server.context import TheHub
from rowlift.server.errors import ApiError
from rowlift.server.parameters import NO_OTHERS
from rowlift.server.replies import Json

router = APIRouter(prefix="/api", tags=["state"], dependencies=NO_OTHERS)

_WHOLE, _PART = "/state/{device}", "/state/{device}/{path:path}"
_ANY_JSON = {"requestBody": {"required": True, "content": {JSON: {"schema": {}}}}}


async def _body(request: Request) -> bytes:
    """The body, unparsed, since FastAPI would round its numbers."""
    return await request.body()


Body = Annotated[bytes, Depends(_body)]


@router.get(_PART, response_model=Any)
def get_state(hub: TheHub, device: str, path: str) -> Response:
    """The object or the bare value at a path of keys between slashes."""
    with hub.database.read() as connection:
        if found := StateDocument(connection, device).get(path):
            return Json(Raw(found))
    fix = "see /api/seen-devices for the devices, and leave out the path for all of one's state"
    raise ApiError(404, "not_found", "the device has no state at that path", fix)


@router.put(_PART, response_model=Any, openapi_extra=_ANY_JSON)
def set_state(hub: TheHub, device: str, path: str, body: Body) -> Response:
    """Merge JSON in at a path, and give the value that is then there."""
    try:
        patch = patch_of(path, body)
        with hub.database.write() as connection:
            document = StateDocument(connection, checked_id(device))
            document.merge(patch)
            document.save()
    except Invalid as invalid:
        code = invalid.problems[0].code
        raise ApiError(413 if code == "too_large" else 400, code, str(invalid)) from None
    return Json(Raw(document.get(path) or b"null"))


@router.delete(_PART, status_code=204)
def delete_state(hub: TheHub, device: str, path: str) -> None:
    """Remove what is at a path, if anything is. Its parent stays."""
    with hub.database.write() as connection:
        document = StateDocument(connection, device)
        document.delete(path)
        document.save()


@router.get(f"/live{_PART}", response_class=feeds.EventStream)
def observe_state(hub: TheHub, device: str, path: str) -> Response:
    """An endless response: the value at a path now, and again when it has changed."""
    return feeds.of_state(hub.database, device, path)


@router.get(_WHOLE, response_model=dict[str, Any])
def get_whole_state(hub: TheHub, device: str) -> Response:
    return get_state(hub, device, "")


@router.put(_WHOLE, response_model=dict[str, Any], openapi_extra=_ANY_JSON)
def set_whole_state(hub: TheHub, device: str, body: Body) -> Response:
    return set_state(hub, device, "", body)


@router.delete(_WHOLE, status_code=204)
def delete_whole_state(hub: TheHub, device: str) -> None:
    delete_state(hub, device, "")


@router.get(f"/live{_WHOLE}", response_class=feeds.EventStream)
def observe_whole_state(hub: TheHub, device: str) -> Response:
    return observe_state(hub, device, "")
