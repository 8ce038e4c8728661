"""What a route may ask for, as annotations of its parameters."""

from __future__ import annotations

from typing import Annotated, cast

from fastapi import Depends
from starlette.requests import HTTPConnection

from rowlift.server.access import Access
from rowlift.server.hub import Hub


async def _hub(connection: HTTPConnection) -> Hub:
    return cast(Hub, connection.app.state.hub)


async def _access(connection: HTTPConnection) -> Access:
    return cast(Access, connection.app.state.access)


TheHub = Annotated[Hub, Depends(_hub)]
TheAccess = Annotated[Access, Depends(_access)]
