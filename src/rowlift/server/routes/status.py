"""How the server is doing: for probes, for people and for Prometheus."""

from __future__ import annotations

import json
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.responses import PlainTextResponse

from rowlift.server.access import PROBE
from rowlift.server.context import TheHub
from rowlift.server.errors import ApiError
from rowlift.server.metrics import exposition
from rowlift.server.replies import Json

router = APIRouter(tags=["status"])


@router.get(PROBE)
async def health(
    hub: TheHub,
    strict: Annotated[bool, Query(description="Answer 503 when degraded.")] = False,
) -> Response:
    """200 while the server is alive, even if degraded: a restart would mend none of these."""
    status = hub.status()
    body = {
        "status": "ok" if status.healthy else "degraded",
        "broken_pipelines": sum(it.error is not None for it in status.pipelines),
        "paused_destinations": sum(it.state == "paused" for it in status.destinations),
        "store_writable": status.store_error is None,
    }
    return Json(body, 503 if strict and not status.healthy else 200)


@router.get("/api/status")
async def status(hub: TheHub) -> Response:
    """Each pipeline and destination, with its backlog, counters and last error."""
    # A file's name may not be UTF-8, which only escapes can carry.
    return Response(json.dumps(msgspec.to_builtins(hub.status())), media_type=Json.media_type)


@router.post("/api/destinations/{id}/abandon", status_code=202)
def abandon(hub: TheHub, id: str) -> Response:
    """Turn what waits for a destination into rejects, which a replay sends as now configured."""
    if not hub.abandon(id):
        raise ApiError(404, "not_found", "no destination has that id", "see /api/status")
    return Response(status_code=202)


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(hub: TheHub, request: Request) -> Response:
    """The same figures and those of requests, in Prometheus's text format."""
    text = exposition(hub.status(), request.app.state.traffic)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
