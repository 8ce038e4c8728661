"""InfluxDB's write API, in versions 1 and 2.

A point always carries its time, so writing it again changes nothing. That makes it safe to halve a
refused batch until the points at fault are found, whichever of the others the server had stored.
"""

import time
from collections.abc import Sequence
from typing import Annotated, Literal, TypedDict

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import BadParameter, Default
from rowlift.catalog.values import Word
from rowlift.catalog.web import HEADER_VALUE, URL
from rowlift.io.connectors.line_protocol import PointEncoder
from rowlift.io.connectors.stored_points import StoredPoints
from rowlift.io.net.http import Client, Reply, basic_credentials
from rowlift.io.net.posting import STARTING_SECONDS, postponed
from rowlift.model.delivery import Batching, Outage, Refusal, Site
from rowlift.model.errors import Invalid
from rowlift.model.flow import MessageSink
from rowlift.model.messages import Message
from rowlift.model.specs import MIB

_ABOUT_THE_POINTS = (400, 413, 422)


class InfluxDB(TypedDict):
    url: Annotated[str, "The server, without the path of its API.", URL]
    token: Annotated[
        str, "An API token or, for version 1, `user:password`.", Default(""), HEADER_VALUE
    ]
    bucket: Annotated[Word, "For version 1, `database` or `database/retention_policy`."]
    measurement: Annotated[Word, "The name of every point."]
    org: Annotated[str, "The organisation, where the token does not imply it.", Default("")]
    tags: Annotated[
        tuple[Word, ...], "Fields to write as tags, nested ones joined by dots.", Default([])
    ]
    api: Annotated[Literal["v1", "v2"], "The version of the write API.", Default("v2")]
    overwrite: Annotated[
        bool,
        "Whether a point may change a stored value. If not, the token must also be able to read.",
        Default(False),
    ]


class InfluxWriter(MessageSink):
    batching = Batching(count=5000, bytes=4 * MIB)

    def __init__(self, config: InfluxDB, site: Site) -> None:
        from urllib.parse import urlencode

        self.encoder = PointEncoder(config["measurement"], config["tags"], site.limits)
        token = config["token"]
        if config["api"] == "v1":
            database, _, policy = config["bucket"].partition("/")
            self._path, query = "/write", {"db": database, "rp": policy}
            credentials = basic_credentials(token)
        else:
            self._path = "/api/v2/write"
            query = {"bucket": config["bucket"], "org": config["org"], "precision": "ns"}
            credentials = f"Token {token}"
        self._query = urlencode({name: value for name, value in query.items() if value})
        self._client = Client(config["url"], {"Authorization": credentials} if token else {})
        self._stored = None
        if not config["overwrite"]:
            self._stored = StoredPoints(self._client, config["bucket"], config["measurement"])

    def send(self, messages: Sequence[Message]) -> Sequence[Refusal]:
        lines, refusals = self.encoder.all_of(messages)
        for clash in self._stored.clashes(lines) if self._stored else ():
            refusals.append(clash)
            del lines[clash.position]
        deadline = time.monotonic() + STARTING_SECONDS
        waiting = [list(lines)] if lines else []
        outage = None
        while waiting and time.monotonic() < deadline:
            positions = waiting[-1]
            try:
                body = b"".join([lines[it].payload for it in positions])
                refusal = self._write(body, positions[0], first=len(positions) == len(lines))
            except Outage as failure:
                if len(positions) == len(lines):
                    raise
                outage = failure
                break
            waiting.pop()
            if refusal and (half := len(positions) // 2):
                waiting += [positions[half:], positions[:half]]
            elif refusal:
                refusals.append(refusal)
        refusals += [postponed(position, outage) for rest in waiting for position in rest]
        return sorted(refusals, key=lambda refusal: refusal.position)

    def _write(self, body: bytes, position: int, *, first: bool) -> Refusal | None:
        if (reply := self._post(body)).ok:
            return None
        refusal = self._client.refusal(reply, position)
        # If an empty request gets the same error, such as a missing org, the points are not at
        # fault.
        misdirected = reply.status == 404 or (
            first and reply.status == 400 and reply.body and self._post(b"").body == reply.body
        )
        if reply.status in _ABOUT_THE_POINTS and not misdirected:
            return refusal
        hint = "; check url, org, bucket and api" if misdirected else ""
        raise Outage(refusal.problem.message + hint, after=reply.after)

    def _post(self, body: bytes) -> Reply:
        headers = {"Content-Type": "text/plain; charset=utf-8"}
        return self._client.post(body, headers, path=self._path, query=self._query)

    def close(self) -> None:
        self._client.close()


def influxdb(config: InfluxDB, site: Site) -> MessageSink:
    """Write each JSON object to InfluxDB as a point at the message's time.

    Its tags are `device_id` and `project_id`. Nested keys are joined by dots, and every number is
    a float.
    """
    return InfluxWriter(config, site)


def _check(config: InfluxDB) -> None:
    try:
        PointEncoder(config["measurement"], config["tags"])
    except Invalid as invalid:
        name = invalid.problems[0].field
        raise BadParameter(name, f'cannot use this "{name}": {invalid}') from None


ENTRIES = [declare("influxdb", "destination", influxdb, check=_check, messages=True)]
