"""The application: the access middleware, and behind it the routes."""

from __future__ import annotations

from functools import cache, partial
from importlib import import_module
from importlib.metadata import version

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import Response

from rowlift.model.specs import MIB
from rowlift.server.access import Access
from rowlift.server.access_middleware import AccessMiddleware
from rowlift.server.errors import EXPECTED, response_to
from rowlift.server.hub import Hub
from rowlift.server.metrics import Traffic
from rowlift.server.openapi import describe

ROUTERS = (
    "routes.session",
    "routes.status",
    "routes.devices",
    "routes.rejects",
    "routes.stores",
    "routes.state",
    "routes.samples",
    "routes.preview",
    "routes.operations",
    "designer",
)  # fmt: skip
"""The modules of this package whose `router` the application includes."""

BODY_BYTES = 16 * MIB
"""The body limit of every route that gives no `max_body_size` of its own."""


def create_app(hub: Hub, access: Access) -> AccessMiddleware:
    """Create the application for a hub that has already started."""
    api, traffic = create_api(), Traffic()
    api.state.hub, api.state.access, api.state.traffic = hub, access, traffic
    return AccessMiddleware(api, hub, access, traffic)


def create_api() -> FastAPI:
    """The routes alone, which check no credentials."""
    api = FastAPI(
        title="rowlift",
        version=version("rowlift"),
        # FastAPI's documentation pages are off, since they load their scripts from another site.
        docs_url=None,
        redoc_url=None,
        # A redirect would be built from the request's headers, which a proxy may have changed.
        redirect_slashes=False,
        max_body_size=BODY_BYTES,
        # Telemetry would export requests and exceptions without hiding the secrets in them.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=dict.fromkeys((*EXPECTED, Exception), _answer),
    )
    for name in ROUTERS:
        api.include_router(import_module(f"{__package__}.{name}").router)
    api.openapi = cache(partial(describe, api.openapi))  # type: ignore[method-assign]
    return api


async def _answer(request: Request, error: Exception) -> Response:
    return response_to(error)
