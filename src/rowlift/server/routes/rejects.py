"""Messages that were dropped, and sending them through again."""

from __future__ import annotations

from base64 import b64encode
from contextlib import suppress
from typing import Annotated

import msgspec
from fastapi import APIRouter, Path, Response
from pydantic import BaseModel, Field

from rowlift.formats.json.codec import dumps, loads
from rowlift.formats.messages import syntax_of
from rowlift.model.errors import Invalid
from rowlift.model.messages import JSON, Message
from rowlift.server.context import TheHub
from rowlift.server.errors import ApiError
from rowlift.server.paging import DEFAULT_LIMIT, MOST, Cursor, Limit, decode_cursor, page
from rowlift.server.parameters import NO_OTHERS
from rowlift.server.replies import Json
from rowlift.store import reject_summaries, rejects
from rowlift.store.rejects import StoredReject
from rowlift.store.times import time_text

router = APIRouter(prefix="/api/rejects", tags=["rejects"], dependencies=NO_OTHERS)

_Id = Annotated[int, Field(ge=0, lt=2**63, strict=True)]


# A misspelt key must not turn a replay of a few into a replay of all.
class Selection(BaseModel, extra="forbid"):
    ids: Annotated[list[_Id], Field(max_length=MOST)] | None = None
    pipeline: Annotated[str, Field(min_length=1)] | None = None
    device: Annotated[str, Field(min_length=1)] | None = None


@router.get("")
def list_rejects(
    hub: TheHub,
    pipeline: str | None = None,
    device: str | None = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Response:
    """Oldest first, each with its pipeline, step, reason and message."""
    (after,) = decode_cursor(cursor) or (None,)
    found = hub.rejects(after, limit, pipeline or None, device or None)
    return page([_shown(reject) for reject in found.items], found.next)


@router.get("/summaries")
def newest_rejects(
    hub: TheHub,
    pipeline: str | None = None,
    device: str | None = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Response:
    """Newest first, without their messages."""
    (before,) = decode_cursor(cursor) or (None,)
    with hub.database.read() as connection:
        found = reject_summaries.newest(connection, pipeline, device, before, limit + 1)
    return page(found[:limit], found[limit - 1].id if len(found) > limit else None)


@router.get("/count")
def count_rejects(hub: TheHub, pipeline: str | None = None, device: str | None = None) -> Response:
    """How many are kept."""
    with hub.database.read() as connection:
        return Json({"count": reject_summaries.count(connection, pipeline, device)})


@router.get("/{id}/message")
def rejected_message(hub: TheHub, id: Annotated[int, Path(ge=1, lt=2**63)]) -> Response:
    """As its pipeline received it, byte for byte."""
    with hub.database.read() as connection:
        found = rejects.page(connection, 0, 1, ids=[id]).items
    if not found:
        cause = "that reject has been replayed, or has expired"
        raise ApiError(404, "not_found", cause, "refresh the list")
    message = found[0].message
    about = {"event_id": message.id, "path": message.path, "content_type": message.content_type}
    about |= {"position": message.position} if message.position else {}
    return Json(about | {"data_base64": b64encode(message.payload).decode()})


@router.post("/replay")
def replay_rejects(hub: TheHub, selection: Selection | None = None) -> Response:
    """Queue them again: all, or those that match each of `ids`, `pipeline` and `device`."""
    selection = selection or Selection()
    return Json({"replayed": hub.replay(selection.ids, selection.pipeline, selection.device)})


def _shown(reject: StoredReject) -> dict[str, object]:
    message = reject.message
    return {
        "id": reject.id,
        "time": time_text(reject.time),
        "pipeline": reject.pipeline,
        "step": reject.step,
        "reason": "; ".join(problem.message for problem in reject.errors),
        "errors": reject.errors,
        "destinations": reject.destinations,
        "event_id": message.id,
        "device_id": message.device,
        "path": message.path,
        "content_type": message.content_type,
        **({"position": message.position} if message.position else {}),
        **_payload(message),
    }


def _payload(message: Message) -> dict[str, object]:
    if syntax_of(message.content_type) == JSON:
        with suppress(Invalid):
            return {"data": msgspec.Raw(dumps(loads(message.payload)))}
    return {"data_base64": b64encode(message.payload).decode()}
