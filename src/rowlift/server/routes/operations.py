"""What the operations page needs beyond the status, the stores and replay."""

from __future__ import annotations

import asyncio
import time
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import APIRouter, FastAPI, Path, Query, Request, Response

from rowlift.hub import Hub
from rowlift.server.context import TheHub
from rowlift.server.errors import ApiError
from rowlift.server.paging import DEFAULT_LIMIT, Cursor, Limit, decode_cursor, page
from rowlift.server.replies import Json
from rowlift.server.throughput import KEPT_SECONDS, SAMPLE_SECONDS, Throughput
from rowlift.store import reject_summaries, rejects


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.throughput = history = Throughput()
    sampling = asyncio.create_task(_sample(app.state.hub, history))
    try:
        yield
    finally:
        sampling.cancel()


async def _sample(hub: Hub, history: Throughput) -> None:
    while True:
        began = time.monotonic()
        await asyncio.sleep(SAMPLE_SECONDS)
        history.record(hub.status(), time.time(), time.monotonic() - began)


router = APIRouter(prefix="/api/operations", tags=["operations"], lifespan=_lifespan)


@router.get("/throughput")
async def throughput(
    request: Request, seconds: Annotated[int, Query(ge=1, le=KEPT_SECONDS)] = KEPT_SECONDS
) -> Response:
    """Messages accepted, delivered and rejected in each few seconds, oldest first."""
    now = time.time()
    return Json({"now": now, "samples": request.app.state.throughput.since(now - seconds)})


@router.get("/rejects")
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


@router.get("/rejects/count")
def count_rejects(hub: TheHub, pipeline: str | None = None, device: str | None = None) -> Response:
    """How many are kept."""
    with hub.database.read() as connection:
        return Json({"count": reject_summaries.count(connection, pipeline, device)})


@router.get("/rejects/{id}/message")
def rejected_message(hub: TheHub, id: Annotated[int, Path(ge=1, lt=2**63)]) -> Response:
    """As its pipeline received it, byte for byte."""
    with hub.database.read() as connection:
        found = rejects.page(connection, 0, 1, ids=[id]).items
    if not found:
        cause = "that reject has been replayed, or has expired"
        raise ApiError(404, "not_found", cause, "refresh the list")
    message = found[0].message
    about = {"event_id": message.id, "path": message.path, "content_type": message.content_type}
    return Json(about | {"data_base64": b64encode(message.payload).decode()})
