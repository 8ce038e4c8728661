"""The recent throughput, which the operations page charts."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import APIRouter, FastAPI, Query, Request, Response

from rowlift.server.hub import Hub
from rowlift.server.replies import Json
from rowlift.server.throughput import KEPT_SECONDS, SAMPLE_SECONDS, Throughput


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
