"""JSON responses."""

from __future__ import annotations

import msgspec
from starlette.responses import Response


class Json(Response):
    """A response that takes Structs, and `msgspec.Raw` for JSON that must stay as written."""

    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return msgspec.json.encode(content)
