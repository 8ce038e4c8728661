"""Keys for devices."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Body, Response

from rowlift.io.store.times import time_text
from rowlift.server.context import TheAccess
from rowlift.server.paging import DEFAULT_LIMIT, Cursor, Limit, decode_cursor, page
from rowlift.server.parameters import NO_OTHERS
from rowlift.server.replies import Json

router = APIRouter(prefix="/api/devices", tags=["devices"], dependencies=NO_OTHERS)


@router.get("")
def list_devices(
    access: TheAccess, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    """Those that have a key, in the order of adding."""
    (after,) = decode_cursor(cursor) or (0,)
    devices, last = access.devices.page(after, limit)
    return page([{"id": it.id, "added": time_text(it.added)} for it in devices], last)


@router.post("", status_code=201)
def add_device(id: Annotated[str, Body(embed=True)], access: TheAccess) -> Response:
    """The answer's `key` is stored hashed, and cannot be shown again."""
    return Json({"id": id, "key": access.devices.add(id)}, 201)


@router.delete("/{id}", status_code=204)
def remove_device(id: str, access: TheAccess) -> None:
    """Its key stops working at once. What it has sent stays."""
    access.devices.remove(id)
