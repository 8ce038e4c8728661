"""Reading the stream, the logs and the locations. FastAPI runs each of these in a thread."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Response
from msgspec import Raw, convert

from rowlift.io.store import embedded, locations, logs, scans, stream, stream_query, times
from rowlift.io.store.scans import Page, Position, Selection, TimeSpan
from rowlift.server import feeds, paging
from rowlift.server.context import TheHub
from rowlift.server.errors import ApiError
from rowlift.server.hub import Hub
from rowlift.server.paging import DEFAULT_LIMIT, Cursor, Limit
from rowlift.server.parameters import NO_OTHERS
from rowlift.server.replies import Json
from rowlift.server.store_shapes import (
    Devices,
    Listing,
    Location,
    LogEntry,
    Order,
    SeenDevice,
    Since,
    StreamQuery,
    StreamRow,
    Until,
    Window,
)

router = APIRouter(prefix="/api", tags=["stores"], dependencies=NO_OTHERS)

_QUERY_WINDOW = "4h"

Levels = Annotated[list[logs.Level] | None, Query(description="Repeat it for several.")]
Text = Annotated[str | None, Query(description="Sought in the message and the metadata.")]
After = Annotated[int | None, Query(ge=0, description="The id of the last event received.")]
LastEventId = Annotated[int | None, Header(ge=0, description="As `after`, which it overrides.")]


@router.get("/stream", response_model=Listing[StreamRow])
def list_stream(
    hub: TheHub,
    device: Devices = None,
    since: Since = None,
    until: Until = None,
    window: Window = None,
    order: Order = "asc",
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Response:
    """Stored messages by their time, oldest first unless `order` is `desc`."""
    selection = stream.select(_named(device), _span(since, until, window))
    return _page_of(hub, selection, order, limit, cursor)


@router.post("/stream/query", response_model=Listing[dict[str, Any]])
def query_stream(hub: TheHub, asked: StreamQuery) -> Response:
    """Chosen fields of the rows that pass the filters, or aggregates of them."""
    window = asked.window or (None if asked.since else _QUERY_WINDOW)
    query = stream_query.Query(
        fields=convert(asked.fields, list[stream_query.Field], from_attributes=True),
        filters=convert(asked.filters, list[stream_query.Filter], from_attributes=True),
        bucket=times.duration("timeBucket", asked.time_bucket) if asked.time_bucket else None,
        devices=asked.devices,
        span=_span(asked.since, asked.until, window),
        newest_first=asked.order == "desc",
    )
    with hub.database.read() as connection:
        return _spliced(stream_query.run(connection, query, asked.limit, _position(asked.cursor)))


@router.get("/stream/latest", response_model=StreamRow)
def latest_value(
    hub: TheHub,
    device: Annotated[str, Query(min_length=1)],
    path: Annotated[str, Query(description="Such as `env.temp`.", max_length=1000)] = "*",
) -> Response:
    """The value at a path, from the device's newest row that has one."""
    with hub.database.read() as connection:
        if found := stream_query.latest(connection, device, path or "*"):
            return Json(Raw(found))
    fix = "check the device's id and the path against /api/stream"
    raise ApiError(404, "not_found", "the device has stored nothing at that path", fix)


@router.get("/logs", response_model=Listing[LogEntry])
def list_logs(
    hub: TheHub,
    device: Devices = None,
    level: Levels = None,
    module: str | None = None,
    text: Text = None,
    since: Since = None,
    until: Until = None,
    window: Window = None,
    order: Order = "asc",
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Response:
    """Log entries by their time, oldest first unless `order` is `desc`."""
    span = _span(since, until, window)
    selection = logs.select(_named(device), span, level or (), module or None, text)
    return _page_of(hub, selection, order, limit, cursor)


@router.get("/locations", response_model=Listing[Location])
def list_locations(
    hub: TheHub, device: Devices = None, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    """Each device's latest position, in order of device."""
    with hub.database.read() as connection:
        found = locations.latest(connection, _named(device), _device_in(cursor), limit + 1)
    return _by_device([(name, Raw(item)) for name, item in found], limit)


@router.get("/seen-devices", response_model=Listing[SeenDevice])
def list_seen_devices(hub: TheHub, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None) -> Response:
    """The devices that have anything in a store, whether or not they have a key."""
    with hub.database.read() as connection:
        found = embedded.devices_seen(connection, _device_in(cursor), limit + 1)
    return _by_device([(name, {"device_id": name}) for name in found], limit)


@router.get("/live/stream", response_class=feeds.EventStream)
def follow_stream(
    hub: TheHub, device: Devices = None, after: After = None, last_event_id: LastEventId = None
) -> Response:
    """An endless response, with an event for each row as it is stored."""
    selection = stream.select(_named(device), TimeSpan())
    return feeds.of_rows(hub.database, selection, after if last_event_id is None else last_event_id)


@router.get("/live/logs", response_class=feeds.EventStream)
def follow_logs(
    hub: TheHub,
    device: Devices = None,
    level: Levels = None,
    module: str | None = None,
    text: Text = None,
    after: After = None,
    last_event_id: LastEventId = None,
) -> Response:
    """An endless response, with an event for each log entry as it is stored."""
    selection = logs.select(_named(device), TimeSpan(), level or (), module or None, text)
    return feeds.of_rows(hub.database, selection, after if last_event_id is None else last_event_id)


def _named(devices: list[str] | None) -> list[str]:
    """The devices that are named, ignoring the empty parameters that a form sends."""
    return [name for name in devices or () if name]


def _span(since: str | None, until: str | None, window: str | None) -> TimeSpan:
    return times.span(since or None, until or None, window or None)


def _position(cursor: str | None) -> Position | None:
    found = paging.decode_cursor(cursor, 2)
    return (found[0], found[1]) if found else None


def _page_of(
    hub: Hub, selection: Selection, order: Order, limit: int, cursor: str | None
) -> Response:
    after = _position(cursor)
    with hub.database.read() as connection:
        page = scans.page(connection, selection, limit, after, newest_first=order == "desc")
    return _spliced(page)


def _spliced(page: Page) -> Response:
    return paging.page(list(map(Raw, page.items)), page.last)


def _by_device(found: Sequence[tuple[str, object]], limit: int) -> Response:
    """A page by device. `found` has one more item than `limit` if there is another page."""
    last = found[limit - 1][0].encode().hex() if len(found) > limit else None
    return Json({"items": [item for _, item in found[:limit]], "next": last})


def _device_in(cursor: str | None) -> str:
    """The device name in a cursor. These listings go by name, so their cursors are not numbers."""
    try:
        return bytes.fromhex(cursor or "").decode()
    except ValueError:
        raise ApiError(400, "bad_cursor", "the cursor is not a `next` of this listing") from None
