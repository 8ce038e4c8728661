"""The page and its files, which hold no data and need no sign-in."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from fastapi import APIRouter
from starlette.responses import Response

from rowlift.server.errors import ApiError

router = APIRouter()

_FOLDER = Path(__file__).parents[1] / "static"
# The system's own table may have a type for scripts that a browser refuses to run.
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}


@cache
def _files() -> dict[str, Path]:
    found = (path for path in _FOLDER.rglob("*") if path.suffix in _TYPES)
    return {path.relative_to(_FOLDER).as_posix(): path for path in found}


@router.get("/")
async def page() -> Response:
    return await static_file("index.html")


@router.get("/static/{name:path}")
async def static_file(name: str) -> Response:
    if not (path := _files().get(name)):
        raise ApiError(404, "not_found", "the page has no such file", "reload the page")
    return Response(path.read_bytes(), media_type=_TYPES[path.suffix])
