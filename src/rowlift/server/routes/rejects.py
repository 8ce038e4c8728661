"""Messages that were dropped: reading them, sending them through again, and discarding them."""

from __future__ import annotations

from base64 import b64encode
from contextlib import suppress
from typing import Annotated

import msgspec
from fastapi import APIRouter, Path, Query, Response
from msgspec.structs import asdict, replace
from pydantic import BaseModel, Field

from rowlift.io.formats.json.codec import dumps, loads
from rowlift.io.formats.messages import syntax_of
from rowlift.io.store import reject_summaries, rejects
from rowlift.io.store.rejects import StoredReject
from rowlift.io.store.times import time_text
from rowlift.model.errors import Invalid
from rowlift.model.messages import CBOR, JSON, Message
from rowlift.server.context import TheHub
from rowlift.server.errors import ApiError
from rowlift.server.hub.placing import Choice, Target
from rowlift.server.paging import DEFAULT_LIMIT, MOST, Cursor, Limit, decode_cursor, page
from rowlift.server.parameters import NO_OTHERS
from rowlift.server.replies import Json
from rowlift.steps.transforms.payloads.cbor import cbor_to_json

router = APIRouter(prefix="/api/rejects", tags=["rejects"], dependencies=NO_OTHERS)

_FOR_THE_KEPT = (
    "they have no pipeline or destination to go to; add it, choose another with"
    ' "to": [{"pipeline": ..., "destination": ...}], or discard them'
)

_Id = Annotated[int, Field(ge=0, lt=2**63, strict=True)]
_Name = Annotated[str, Field(min_length=1)]


# A misspelt key must not turn a replay of a few into a replay of all.
class Selection(BaseModel, extra="forbid"):
    ids: Annotated[list[_Id], Field(max_length=MOST)] | None = None
    pipeline: _Name | None = None
    device: _Name | None = None
    up_to: Annotated[_Id | None, Field(description="The highest id.")] = None

    def stored(self) -> reject_summaries.RejectSelection:
        return reject_summaries.RejectSelection(self.ids, self.pipeline, self.device, self.up_to)


class NamedTarget(BaseModel, extra="forbid"):
    pipeline: _Name
    destination: _Name | None = None

    def target(self) -> Target:
        return Target(self.pipeline, self.destination)


class ChosenTarget(NamedTarget):
    """Where to send the rejects whose own pipeline or destination is gone."""

    instead_of: Annotated[
        NamedTarget | None, Field(description="One that is `missing`. By default, any.")
    ] = None


class ReplayRequest(Selection):
    to: Annotated[list[ChosenTarget], Field(max_length=MOST)] = []
    by_position: Annotated[
        bool, Field(strict=True, description="Take a fan-out's child by its position alone.")
    ] = False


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
    selection = reject_summaries.RejectSelection(
        None, pipeline, device, before and max(before - 1, 0)
    )
    with hub.database.read() as connection:
        found = reject_summaries.newest(connection, selection, limit + 1)
    return page(found[:limit], found[limit - 1].id if len(found) > limit else None)


@router.get("/count")
def count_rejects(
    hub: TheHub,
    pipeline: str | None = None,
    device: str | None = None,
    up_to: Annotated[int | None, Query(ge=0, lt=2**63, description="The highest id.")] = None,
) -> Response:
    """How many are kept."""
    selection = reject_summaries.RejectSelection(None, pipeline, device, up_to)
    with hub.database.read() as connection:
        return Json({"count": reject_summaries.count(connection, selection)})


@router.get("/{id}/message")
def rejected_message(hub: TheHub, id: Annotated[int, Path(ge=1, lt=2**63)]) -> Response:
    """As its pipeline received it, byte for byte. CBOR is also given as JSON text, in `decoded`."""
    with hub.database.read() as connection:
        found = rejects.page(connection, 0, 1, ids=[id]).items
    if not found:
        cause = "that reject has been replayed or discarded, or has expired"
        raise ApiError(404, "not_found", cause, "refresh the list")
    message = found[0].message
    about = {"event_id": message.id, "path": message.path, "content_type": message.content_type}
    about |= {"position": message.position} if message.position else {}
    about |= {"decoded": decoded} if (decoded := _decoded(message)) else {}
    return Json(about | {"data_base64": b64encode(message.payload).decode()})


@router.post("/replay")
def replay_rejects(hub: TheHub, request: ReplayRequest | None = None) -> Response:
    """Queue them again: all, or those that match `ids`, `pipeline`, `device` and `up_to`."""
    request = request or ReplayRequest()
    targets = {
        it.instead_of.target() if it.instead_of else None: _running(hub, it) for it in request.to
    }
    choice = Choice(targets, request.by_position)
    with hub.database.read() as connection:
        selection = request.stored().so_far(connection)
    answer: dict[str, object] = {"replayed": hub.replay(*selection, choice)}
    with hub.database.read() as connection:
        kept = reject_summaries.count(connection, selection)
    if kept:
        missing = [asdict(it) | {"count": count} for it, count in hub.missing(selection).items()]
        answer |= {"kept": kept, "missing": missing, "fix": _FOR_THE_KEPT}
    return Json(answer)


@router.post("/discard")
def discard_rejects(hub: TheHub, selection: Selection) -> Response:
    """Delete for good those that match each of `ids`, `pipeline`, `device` and `up_to`."""
    if selection == Selection():
        fix = 'give "ids", "pipeline" or "device"; for all, give the newest id as "up_to"'
        raise ApiError(400, "no_selection", "the request does not say which to discard", fix)
    return Json({"discarded": hub.discard(selection.stored())})


def _running(hub: TheHub, place: NamedTarget) -> Target:
    if (names := hub.destination_names(place.pipeline)) is None:
        raise ApiError(404, "not_found", "no running pipeline has that name", "see /api/status")
    if place.destination not in (None, *names):
        fix = f"choose one of: {', '.join(names)}"
        raise ApiError(404, "not_found", "that pipeline has no destination of that name", fix)
    return place.target()


def _decoded(message: Message) -> str | None:
    if syntax_of(message.content_type) == CBOR:
        with suppress(Invalid):
            return cbor_to_json(replace(message, content_type=CBOR)).payload.decode()
    return None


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
