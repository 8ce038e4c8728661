"""A message as a CloudEvent 1.0: one JSON envelope, or headers beside the bare payload."""

from __future__ import annotations

import re
import time
from base64 import b64encode

import msgspec

from rowlift.model.messages import JSON, Message

_TYPE_PREFIX = "io.golioth.data.v1/.s"
"""Receivers that were written for Golioth's events match on it."""
_NO_DEVICE = "rowlift"
"""An event must have a source, and a record of a file has no device."""
_UNFIT_FOR_HEADER = re.compile(r"[^!#$&-~]+")
_skim = msgspec.json.Decoder(msgspec.Raw).decode


def attributes(message: Message) -> dict[str, str]:
    """An event may not have an empty `subject`, so a message without a project has none."""
    found = {
        "specversion": "1.0",
        "id": message.id,
        "source": message.device or _NO_DEVICE,
        "subject": message.project,
        "type": _TYPE_PREFIX + message.path,
        "time": rfc3339(message.time),
    }
    if not message.project:
        del found["subject"]
    return found


def headers(message: Message) -> dict[str, str]:
    """The binary mode of the HTTP binding."""
    found = {f"Ce-{name.title()}": _escaped(text) for name, text in attributes(message).items()}
    found["Content-Type"] = _escaped(message.content_type)
    return found


def envelope(message: Message) -> bytes:
    """A payload that only claims to be JSON goes as base64, so it cannot add keys of its own."""
    event: dict[str, object] = {**attributes(message), "datacontenttype": message.content_type}
    if message.content_type == JSON and _is_json(message.payload):
        event["data"] = msgspec.Raw(message.payload.strip())
    else:
        event["data_base64"] = b64encode(message.payload).decode()
    return msgspec.json.encode(event)


def rfc3339(nanoseconds: int) -> str:
    seconds, fraction = divmod(nanoseconds, 10**9)
    clock = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
    return f"{clock}.{fraction:09}".rstrip("0") + "Z" if fraction else clock + "Z"


def _is_json(payload: bytes) -> bool:
    try:
        _skim(payload.decode())
    except (ValueError, RecursionError, msgspec.DecodeError):
        return False
    return True


def _escaped(text: str) -> str:
    """The binding percent-encodes space, `"`, `%` and all that is not printable ASCII."""
    return _UNFIT_FOR_HEADER.sub(
        lambda run: "%" + run[0].encode(errors="surrogatepass").hex("%").upper(), text
    )
