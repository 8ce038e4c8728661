"""Signing a browser in and out."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import APIRouter, Body, Request, Response

from rowlift.server.access import SESSION, Headers, cookie_name, peer_of, session_of, unauthorized
from rowlift.server.context import TheAccess

router = APIRouter(tags=["session"], max_body_size=4096)


@router.post(SESSION, status_code=204)
async def sign_in(
    token: Annotated[str, Body(embed=True)], request: Request, access: TheAccess
) -> Response:
    """Exchange the admin token for a cookie, which works only from the server's own page."""
    token, headers = token.strip(), dict(request.scope["headers"])
    given, peer = token.encode(errors="surrogatepass"), peer_of(request.scope)
    if not (access.tickets.end(token) or access.is_token(given, headers, peer)):
        raise unauthorized(
            "that is not the admin token", "the server says where it is when it starts"
        )
    response = Response(status_code=204)
    response.set_cookie(
        cookie_name(headers),
        access.sessions.issue(),
        max_age=access.sessions.seconds,
        **_attributes(request, headers),
    )
    return response


@router.get(SESSION, status_code=204)
async def check_session() -> None:
    """Succeeds while signed in."""


@router.delete(SESSION, status_code=204)
async def sign_out(request: Request, access: TheAccess) -> Response:
    headers, response = dict(request.scope["headers"]), Response(status_code=204)
    access.sessions.end(session_of(headers))
    response.delete_cookie(cookie_name(headers), **_attributes(request, headers))
    return response


def _attributes(request: Request, headers: Headers) -> dict[str, Any]:
    # Behind a proxy, only the page's origin shows that the browser uses TLS.
    secure = request.scope["scheme"] == "https" or headers.get(b"origin", b"").startswith(b"https:")
    return {"httponly": True, "samesite": "strict", "secure": secure}
