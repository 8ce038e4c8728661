"""What the stores' routes take and give. Answers are spliced, so their models only describe."""

from __future__ import annotations

from typing import Annotated, Any, Generic, Literal, TypeVar

from fastapi import Query
from pydantic import AliasChoices, BaseModel, Field

from rowlift.io.store.logs import Level
from rowlift.io.store.scans import MOST_ROWS
from rowlift.io.store.stream_query import MOST_FIELDS, MOST_FILTERS, Aggregate, Operator

_MOST_DEVICES = 100
_SINCE = "The first time to include, in ISO 8601. It is in UTC unless it has an offset."
_UNTIL = "The first time to leave out."
_WINDOW = "How far to look back from `until` or from now, such as `15m`, `8h` or `1d`."

Order = Literal["asc", "desc"]
Devices = Annotated[
    list[str] | None,
    Query(max_length=_MOST_DEVICES, description="Repeat it for several. All by default."),
]
Since = Annotated[str | None, Query(description=_SINCE)]
Until = Annotated[str | None, Query(description=_UNTIL)]
Window = Annotated[str | None, Query(description=_WINDOW)]

_Name = Annotated[str, Field(min_length=1, max_length=1000)]
_Item = TypeVar("_Item")


class QueryField(BaseModel, extra="forbid"):
    path: _Name = Field(description="Such as `env.temp`; or `time`, `deviceId` or `*`.")
    alias: _Name | None = None
    agg: Aggregate | None = None
    type: Literal["float"] | None = None


class QueryFilter(BaseModel, extra="forbid"):
    op: Operator
    path: _Name | None = None
    value: Any = None
    filters: list[QueryFilter] = Field([], max_length=MOST_FILTERS)


class StreamQuery(BaseModel, extra="forbid"):
    fields: list[QueryField] = Field([], max_length=MOST_FIELDS)
    filters: list[QueryFilter] = Field([], max_length=MOST_FILTERS)
    time_bucket: str | None = Field(
        None,
        validation_alias=AliasChoices("timeBucket", "time_bucket"),
        description="A duration to round `time` down to. It may be spelt `time_bucket`.",
    )
    devices: list[_Name] = Field([], max_length=_MOST_DEVICES, description="All by default.")
    since: str | None = Field(None, description=_SINCE)
    until: str | None = Field(None, description=_UNTIL)
    window: str | None = Field(None, description=f"{_WINDOW} Without `since`, it is `4h`.")
    order: Order = "asc"
    limit: int = Field(MOST_ROWS, ge=1, le=MOST_ROWS, strict=True)
    cursor: str | None = None


class Listing(BaseModel, Generic[_Item]):
    items: list[_Item]
    next: str | None


class StreamRow(BaseModel):
    time: str
    device_id: str | None
    data: Any


class LogEntry(BaseModel):
    time: str
    device_id: str | None
    level: Level
    module: str
    message: str
    metadata: dict[str, Any]


class Location(BaseModel):
    time: str
    device_id: str
    latitude: float
    longitude: float
    accuracy: float | None


class SeenDevice(BaseModel):
    device_id: str
