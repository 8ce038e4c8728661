"""A message as a CloudEvent 1.0: one JSON envelope, or headers beside the bare payload."""

from __future__ import annotations

import re
import time
from base64 import b64encode
from functools import lru_cache

import msgspec

from rowlift.model.messages import JSON, Message

_TYPE_PREFIX = "io.golioth.data.v1/.s"
"""The prefix of an event's type. Receivers that were written for Golioth's events match on it."""
_NO_DEVICE = "rowlift"
"""The source of an event with no device, such as a file's record. Every event needs one."""
_UNFIT_FOR_HEADER = re.compile(r"[^!#$&-~]+")
_skim = msgspec.json.Decoder(msgspec.Raw).decode


def attributes(message: Message) -> dict[str, str]:
    """A message's event attributes.

    With no project there is no `subject`, which cannot be empty.
    """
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
    """A message's headers, in the binary mode of the CloudEvents HTTP binding."""
    shared = _headers(message.content_type, message.device, message.path, message.project)
    return shared | {"Ce-Id": _escaped(message.id), "Ce-Time": rfc3339(message.time)}


@lru_cache(maxsize=4096)
def _headers(content_type: str, device: str | None, path: str, project: str) -> dict[str, str]:
    event = attributes(Message(b"", device=device, path=path, project=project))
    found = {f"Ce-{name.title()}": _escaped(text) for name, text in event.items()}
    return found | {"Content-Type": _escaped(content_type)}


def envelope(message: Message) -> bytes:
    """A message as a JSON event. Invalid JSON goes as base64, so that it cannot inject keys."""
    event: dict[str, object] = {**attributes(message), "datacontenttype": message.content_type}
    if message.content_type == JSON and _is_json(message.payload):
        event["data"] = msgspec.Raw(message.payload.strip())
    else:
        event["data_base64"] = b64encode(message.payload).decode()
    return msgspec.json.encode(event)


def rfc3339(nanoseconds: int) -> str:
    seconds, fraction = divmod(nanoseconds, 10**9)
    # The leading 1 keeps the fraction's own zeros, at less cost than a format does.
    digits = str(10**9 + fraction).rstrip("0")[1:]
    return f"{_second(seconds)}.{digits}Z" if digits else _second(seconds) + "Z"


@lru_cache(maxsize=256)
def _second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


def _is_json(payload: bytes) -> bool:
    try:
        _skim(payload.decode())
    except (ValueError, RecursionError, msgspec.DecodeError):
        return False
    return True


def _escaped(text: str) -> str:
    """Percent-encode space, `"`, `%` and all but printable ASCII, as the HTTP binding requires."""
    return _UNFIT_FOR_HEADER.sub(
        lambda run: "%" + run[0].encode(errors="surrogatepass").hex("%").upper(), text
    )
