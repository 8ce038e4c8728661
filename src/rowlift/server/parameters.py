"""Refuses a query parameter that a route lacks, since ignoring it would widen the answer."""

from __future__ import annotations

from fastapi import Depends, Request

from rowlift.model.errors import nearest
from rowlift.server.errors import ApiError

_LONGEST_NAME = 64


async def _refuse_unknown(request: Request) -> None:
    known = [it.alias for it in request.scope["route"].dependant.query_params]
    if (name := next((it for it in request.query_params if it not in known), None)) is None:
        return
    name = name[:_LONGEST_NAME]
    if close := nearest(name, known):
        fix = f'rename it to "{close}"'
    else:
        fix = (
            f"use {', '.join(known)}" if known else "it takes none; see /openapi.json for its body"
        )
    raise ApiError(422, "invalid_request", f'this address has no parameter "{name}"', fix)


NO_OTHERS = [Depends(_refuse_unknown)]
"""Give this as a router's `dependencies` to refuse unknown query parameters."""
