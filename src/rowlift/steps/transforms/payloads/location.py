"""A position from the cells and Wi-Fi networks that a device sees.

The request is that of Google's Geolocation API, which Ichnaea and its successors also take.
"""

import re
from math import ceil
from typing import Annotated, Any, TypedDict

from rowlift.catalog.declaration import Example, Rejected, declare
from rowlift.catalog.parameters import BadParameter, Default
from rowlift.catalog.web import URL
from rowlift.io.formats.json.codec import dumps, loads
from rowlift.io.net.http import Client
from rowlift.model import secrets
from rowlift.model.errors import Invalid, Problem
from rowlift.model.messages import JSON, Message
from rowlift.steps.transforms.payloads.calls import CONNECTIONS, ask
from rowlift.steps.transforms.payloads.common import parsed, with_payload

_VARIABLE = "ROWLIFT_GEOLOCATION_URL"
_SIGNAL = {"rssi": "signalStrength", "strength": "signalStrength", "age": "age"}
_CELL = {
    "mcc": "mobileCountryCode",
    "mnc": "mobileNetworkCode",
    "id": "cellId",
    "lac": "locationAreaCode",
    **_SIGNAL,
}
_WIFI = {"channel": "channel", "frequency": "frequency", **_SIGNAL}
_RADIOS = ("ltecatm", "nbiot")
"""The radio types that devices report. The service treats both as LTE."""
_MAC = re.compile(r"[0-9A-Fa-f]{2}([:-]?[0-9A-Fa-f]{2}){5}")


class Location(TypedDict):
    url: Annotated[
        str | None, f"The geolocate address, with its key, if not {_VARIABLE}.", Default(None), URL
    ]


def _with_client(config: Location) -> Client:
    if config["url"]:
        return Client(config["url"], connections=CONNECTIONS)
    if secrets.missing(f"${_VARIABLE}"):
        fix = f"set url, or the environment variable {_VARIABLE}, to a geolocate address"
        raise BadParameter(None, "has no positioning service to ask", fix)
    try:
        # The address holds the service's key, so it is read as a secret.
        return Client(URL.read(secrets.resolve(f"${_VARIABLE}")), connections=CONNECTIONS)
    except ValueError as error:
        raise BadParameter(None, f"cannot use {_VARIABLE}: it {error}") from None


def location(message: Message, config: Client) -> Message:
    """Ask a positioning service for the place of a payload's `cell` and `wifi` entries.

    The result has `latitude`, `longitude` and `accuracy` in metres.
    """
    scan = parsed(message)
    cells = [_cell(entry, where) for where, entry in _entries(scan, "cell")]
    networks = [_network(entry, where) for where, entry in _entries(scan, "wifi")]
    if not (cells or networks):
        raise Invalid.because("no_networks", 'the payload needs an entry under "cell" or "wifi"')
    # With `considerIp`, the service could fall back on this server's own position.
    question = {"considerIp": False, "cellTowers": cells, "wifiAccessPoints": networks}
    if cells:
        question["radioType"] = "lte"
    try:
        reply = ask(config, dumps(question), {"Content-Type": JSON})
    except Invalid as invalid:
        # Google can find an LTE cell with no area code, so a missing one is blamed only on failure.
        lacking = [at for at, cell in enumerate(cells) if _CELL["lac"] not in cell]
        if not (lacking and invalid.problems[0].code == "http_404"):
            raise
        cause = "the service knows no such place; some, such as Ichnaea, ignore a cell without lac"
        raise Invalid(Problem(f"cell[{lacking[0]}].lac", "required", cause)) from None
    return with_payload(message, _position(reply.body), JSON)


def _entries(scan: Any, key: str) -> list[tuple[str, dict[str, Any]]]:
    entries = scan.get(key) if isinstance(scan, dict) else None
    if entries is None:
        return []
    if not (isinstance(entries, list) and all(isinstance(it, dict) for it in entries)):
        raise Invalid(Problem(key, "type", "expected an array of objects"))
    return [(f"{key}[{index}]", entry) for index, entry in enumerate(entries)]


def _cell(entry: dict[str, Any], where: str) -> dict[str, Any]:
    if entry.get("type") not in _RADIOS:
        raise Invalid(Problem(f"{where}.type", "type", f"expected {' or '.join(_RADIOS)}"))
    for key in "mcc", "mnc", "id":
        if entry.get(key) is None:
            raise Invalid(Problem(f"{where}.{key}", "required", "a cell needs mcc, mnc and id"))
    return {"radioType": "lte", **_numbers(entry, _CELL, where)}


def _network(entry: dict[str, Any], where: str) -> dict[str, Any]:
    mac = entry.get("mac")
    if not (isinstance(mac, str) and _MAC.fullmatch(mac)):
        raise Invalid(Problem(f"{where}.mac", "type", "expected six bytes in hexadecimal"))
    address = bytes.fromhex(re.sub("[:-]", "", mac)).hex(":")
    return {"macAddress": address, **_numbers(entry, _WIFI, where)}


def _numbers(entry: dict[str, Any], names: dict[str, str], where: str) -> dict[str, Any]:
    given = {key: entry[key] for key in names if entry.get(key) is not None}
    for key, value in given.items():
        if not _is_number(value):
            raise Invalid(Problem(f"{where}.{key}", "type", "expected a number"))
    return {names[key]: value for key, value in given.items()}


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _position(body: bytes) -> bytes:
    try:
        answer = loads(body)
        latitude, longitude = answer["location"]["lat"], answer["location"]["lng"]
        accuracy = answer["accuracy"]
        if all(map(_is_number, (latitude, longitude, accuracy))):
            # Round the accuracy up to whole metres, which the location store takes.
            position = {"latitude": latitude, "longitude": longitude, "accuracy": ceil(accuracy)}
            return dumps(position)
    except (Invalid, LookupError, TypeError, OverflowError):
        pass
    raise Invalid.because("bad_answer", "the service's answer has no position and accuracy")


_SERVICE = {"url": "http://localhost:8080/v1/geolocate"}
ENTRIES = [
    declare(
        "location",
        "payload",
        location,
        Example(
            "One cell",
            Message(b'{"cell":[{"type":"nbiot","mcc":242,"mnc":1,"id":17}]}'),
            _SERVICE,
            Message(b'{"latitude":59.91,"longitude":10.75,"accuracy":40}'),
        ),
        Example("Nothing was seen", Message(b'{"wifi":[]}'), _SERVICE, Rejected("no_networks")),
        setup=_with_client,
        calls_out=True,
    )
]
