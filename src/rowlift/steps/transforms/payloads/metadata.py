"""Moving facts between a message and its JSON payload. The payload's own bytes are kept."""

import re
from decimal import Decimal

import msgspec
from msgspec.structs import replace

from rowlift.catalog.declaration import Example, Rejected, declare
from rowlift.io.formats.json.codec import dumps
from rowlift.io.formats.moments import SECOND, parse_nanos
from rowlift.model.messages import CBOR, Message
from rowlift.steps.transforms.payloads.common import json_text, parsed, with_json

_TIME_KEYS = ("t", "ts", "time", "timestamp")
_ISO = re.compile(
    rb'"(\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d(?::\d\d(?:\.\d{1,9}0*)?)?(?:[Zz]|[+-]\d\d(?::?\d\d)?))"'
)
_UNIX = re.compile(rb'"?(\d{1,19}(?:\.\d{1,20})?(?:[eE]\+?\d{1,2})?)"?')
_UNITS = ((10**17, 1), (10**14, 10**3), (10**11, 10**6), (10**8, SECOND))
"""The least timestamp in each unit, which is in 1973. Less is a reading or an uptime."""
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def inject_metadata(message: Message) -> Message:
    """Put a JSON payload under `data`, beside its device, project and timestamp."""
    seconds, nanos = divmod(message.time, SECOND)
    wrapped = {
        "data": msgspec.Raw(json_text(message)),
        "device_id": message.device,
        "project_id": message.project,
        "timestamp": {"nanos": nanos, "seconds": seconds},
    }
    return with_json(message, msgspec.json.encode(wrapped))


def inject_path(message: Message) -> Message:
    """Nest a JSON payload in one object for each segment of the message's path."""
    text = json_text(message)
    openings = [b"{%b:" % dumps(segment) for segment in message.path.split("/") if segment]
    return with_json(message, b"".join([*openings, text, b"}" * len(openings)]))


def extract_timestamp(message: Message) -> Message:
    """Take the message's time from the key `t`, `ts`, `time` or `timestamp`, and remove the key.

    A time is ISO 8601 with an offset, or Unix time from seconds to nanoseconds. A payload without
    one passes unchanged.
    """
    if not isinstance(parsed(message), dict):
        return message
    members = _members(message.payload)
    for key in _TIME_KEYS:
        time = _nanoseconds(bytes(members[key])) if key in members else None
        if time is not None and abs(time) < 2**63:
            del members[key]
            return replace(message, payload=msgspec.json.encode(members), time=time)
    return message


def _nanoseconds(text: bytes) -> int | None:
    if found := _ISO.fullmatch(text):
        try:
            return parse_nanos("datetime", found[1].decode().upper())
        except ValueError:
            return None
    if found := _UNIX.fullmatch(text):
        count, divisor = Decimal(found[1].decode()).as_integer_ratio()
        for least, unit in _UNITS:
            if count >= least * divisor:
                time, finer = divmod(count * unit, divisor)
                return None if finer else time
    return None


_READING = Message(b'{"rpm":9}', device="d1", project="p1", time=1_700_000_000_000_005_000)
ENTRIES = [
    declare(
        "inject-metadata",
        "payload",
        inject_metadata,
        Example(
            "A reading",
            _READING,
            {},
            replace(
                _READING,
                payload=b'{"data":{"rpm":9},"device_id":"d1","project_id":"p1",'
                b'"timestamp":{"nanos":5000,"seconds":1700000000}}',
            ),
        ),
        Example("Not JSON", Message(b"\xa0", CBOR), {}, Rejected("content_type")),
    ),
    declare(
        "inject-path",
        "payload",
        inject_path,
        Example(
            "Two segments",
            Message(b"21.50", path="/boiler/temp"),
            {},
            Message(b'{"boiler":{"temp":21.50}}', path="/boiler/temp"),
        ),
        Example("The root path", Message(b'{"rpm":9}'), {}, Message(b'{"rpm":9}')),
    ),
    declare(
        "extract-timestamp",
        "payload",
        extract_timestamp,
        Example(
            "Unix milliseconds",
            Message(b'{"ts":1700000000250,"rpm":9}'),
            {},
            Message(b'{"rpm":9}', time=1_700_000_000_250_000_000),
        ),
        Example(
            "ISO 8601",
            Message(b'{"time":"2023-11-14T23:13:20+01:00","rpm":9}'),
            {},
            Message(b'{"rpm":9}', time=1_700_000_000 * SECOND),
        ),
        Example("A temperature is no time", Message(b'{"t":21.5}'), {}, Message(b'{"t":21.5}')),
    ),
]
