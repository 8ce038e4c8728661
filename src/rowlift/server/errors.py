"""Every failure of a request is answered as `{"code", "message", "fix"}`."""

from __future__ import annotations

from collections.abc import Mapping
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from rowlift.io.store.database import StoreError
from rowlift.io.store.devices import BadDeviceId, DeviceExists, NoSuchDevice
from rowlift.io.store.scans import QueryError
from rowlift.model.errors import PipelineError, RowliftError
from rowlift.model.secrets import printable
from rowlift.server.hub.errors import Backlogged, Conflict
from rowlift.server.replies import Json

EXPECTED = (RowliftError, HTTPException, RequestValidationError, ClientDisconnect)
"""The exceptions that are no fault of rowlift's."""

_STORE_RETRY = {"Retry-After": "10"}
_PROBLEMS_SHOWN = 5
_KINDS: tuple[tuple[type[RowliftError], int, str], ...] = (
    (Conflict, 409, "conflict"),
    (DeviceExists, 409, "conflict"),
    (NoSuchDevice, 404, "not_found"),
    (BadDeviceId, 400, "bad_device_id"),
    (QueryError, 400, "bad_query"),
    (PipelineError, 400, "invalid"),
    (RowliftError, 422, "failed"),
)
_FIXES = {404: "see /openapi.json for the addresses", 405: "use a method that Allow names"}


class ApiError(RowliftError):
    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        fix: str = "",
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message, fix)
        self.http_status, self.code, self.headers = status, code, headers


def too_large(limit: int | None = None) -> ApiError:
    if limit is None:
        return ApiError(413, "too_large", "the body is too large for this address", "send less")
    return ApiError(
        413,
        "too_large",
        f"the message is larger than {limit:,} bytes",
        "send less at a time, or raise the server's --message-size",
    )


def response_to(error: Exception) -> Response:
    known = _explained(error)
    # `printable` also spells out half a surrogate pair, which JSON could not carry.
    body = {"code": known.code, "message": printable(known.cause), "fix": printable(known.fix)}
    return Json(body, known.http_status, known.headers)


def _explained(error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case Backlogged():
            after = {"Retry-After": str(error.after)}
            return ApiError(429, "backlogged", error.cause, error.fix, after)
        case StoreError():
            # Leave out the place, which would reveal the server's folders to a device.
            status, code = (507, "disk_full") if error.full else (503, "store_unavailable")
            return ApiError(status, code, error.cause, error.fix, _STORE_RETRY)
        case RowliftError():
            status, code = next(it[1:] for it in _KINDS if isinstance(error, it[0]))
            cause = f"{error.place}: {error.cause}" if error.place else error.cause
            return ApiError(status, code, cause, error.fix)
        case RequestValidationError(body=bytes()):
            fix = "send Content-Type: application/json, as curl does with --json"
            return ApiError(422, "invalid_request", "the body is not marked as JSON", fix)
        case RequestValidationError():
            # The input is left out, since it may be a token.
            problems = (
                f"{'.'.join(map(str, it['loc']))}: {it['msg']}"
                for it in error.errors()[:_PROBLEMS_SHOWN]
            )
            fix = "see /openapi.json for what this takes"
            return ApiError(422, "invalid_request", "; ".join(problems), fix)
        case HTTPException(status_code=413):
            return too_large()
        case HTTPException(status_code=status):
            code = HTTPStatus(status).name.lower()
            return ApiError(status, code, str(error.detail), _FIXES.get(status, ""), error.headers)
        case ClientDisconnect():
            return ApiError(400, "disconnected", "the request ended before its body did")
    fix = "the server's log has the details"
    # uvicorn closes the connection after an exception, so tell the client not to reuse it.
    return ApiError(500, "internal", "rowlift has a fault", fix, {"Connection": "close"})
