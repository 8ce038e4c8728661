"""Pages of a listing: `{"items", "next"}`, where `next` is the cursor of the following one."""

from __future__ import annotations

import base64
import struct
from collections.abc import Sequence
from typing import Annotated

from fastapi import Query

from rowlift.server.errors import ApiError
from rowlift.server.replies import Json

DEFAULT_LIMIT = 100
MOST = 10_000

Limit = Annotated[int, Query(ge=1, le=MOST, description="The most items in a page.")]
Cursor = Annotated[str | None, Query(description="The `next` of the page before.")]


def page(items: Sequence[object], position: int | Sequence[int] | None) -> Json:
    """A page of a listing. `position` is where the next page starts, or None at the end."""
    numbers = (position,) if isinstance(position, int) else position
    return Json({"items": items, "next": None if numbers is None else encode_cursor(*numbers)})


def encode_cursor(*position: int) -> str:
    packed = struct.pack(f">{len(position)}q", *position)
    return base64.urlsafe_b64encode(packed).decode().rstrip("=")


def decode_cursor(cursor: str | None, size: int = 1) -> tuple[int, ...] | None:
    """The `size` numbers that were encoded, or None for the first page."""
    if not cursor:
        return None
    try:
        return struct.unpack(f">{size}q", base64.urlsafe_b64decode(cursor + "=="))
    except (ValueError, struct.error):
        raise ApiError(
            400,
            "bad_cursor",
            "the cursor is not one that this listing gave",
            "pass the `next` of the page before, or leave it out to start again",
        ) from None
