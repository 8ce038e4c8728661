"""CBOR as JSON. What JSON has no way to say rejects the message."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial
from io import BytesIO
from typing import Any

from rowlift.catalog.declaration import Example, Rejected, declare
from rowlift.io.formats.content_types import expect
from rowlift.io.formats.json.codec import dumps, too_deep
from rowlift.model.current import CURRENT
from rowlift.model.errors import Invalid, Problem
from rowlift.model.messages import CBOR, JSON, Message
from rowlift.steps.transforms.payloads.common import with_payload


def _content(value: Any, immutable: bool) -> Any:
    return value


def _decimal_fraction(value: Any, immutable: bool) -> Decimal:
    exponent, mantissa = value
    if type(exponent) is not int or type(mantissa) is not int:
        raise ValueError("a decimal fraction is two integers")
    return Decimal(f"{mantissa}E{exponent}")


def _unknown(tag: int, value: Any, immutable: bool) -> Any:
    cause = f"JSON has no form for CBOR tag {tag}; send the value without it"
    raise Invalid.because("unwritable", cause)


class _Tags(dict[int, Callable[[Any, bool], Any]]):
    """Refuses the tags that cbor2 would make into objects, or expand from references."""

    def __missing__(self, tag: int) -> Callable[[Any, bool], Any]:
        if tag in _LEFT_TO_CBOR2:
            raise KeyError(tag)
        return partial(_unknown, tag)


_LEFT_TO_CBOR2 = (2, 3, 37)
"""The tags for big integers and UUIDs, which cbor2 decodes."""
_HINTS = (0, 1, 21, 22, 23, 24, 32, 33, 34, 100, 1004, 55799)
"""The tags for times, dates, addresses and encodings, whose content is used as it is."""
_TAGS = _Tags({**dict.fromkeys(_HINTS, _content), 4: _decimal_fraction})
_ADVICE = {
    "not_finite": "JSON cannot hold NaN or infinity; send null in its place",
    "unwritable": "JSON has no form for this simple value, key or very long integer",
}


def cbor_to_json(message: Message) -> Message:
    """Turn a CBOR payload into JSON. Integer keys become text, and byte strings base64."""
    nesting = CURRENT.limits.nesting
    value = _decoded(expect(message, CBOR), nesting)
    try:
        text = dumps(value, nesting)
    except Invalid as invalid:
        it = invalid.problems[0]
        raise Invalid(Problem(it.field, it.code, _ADVICE.get(it.code, it.message))) from None
    return with_payload(message, text, JSON)


def _decoded(payload: bytes, nesting: int) -> Any:
    import cbor2

    stream = BytesIO(payload)
    try:
        value = cbor2.CBORDecoder(
            stream,
            semantic_decoders=_TAGS,
            # Tags count as levels here, so the exact limit is applied to the value.
            max_depth=2 * nesting + 4,
            allow_duplicate_keys=False,
        ).decode()
    except cbor2.CBORDecodeError as error:
        if isinstance(error.__cause__, Invalid):
            raise error.__cause__ from None
        if "nesting depth" in str(error):
            raise too_deep(nesting) from None
        raise Invalid.because("malformed", f"not valid CBOR: {error}") from None
    if (used := stream.tell()) < len(payload):
        cause = f"the CBOR item ends at byte {used} of {len(payload)}; send several as an array"
        raise Invalid.because("malformed", cause)
    return value


ENTRIES = [
    declare(
        "cbor-to-json",
        "payload",
        cbor_to_json,
        Example("A map", Message(b"\xa1\x61x\x05", CBOR), {}, Message(b'{"x":5}')),
        Example(
            "An integer key and a byte string",
            Message(b"\xa1\x01\x42\xca\xfe", CBOR),
            {},
            Message(b'{"1":"yv4="}'),
        ),
        Example("NaN", Message(b"\xf9\x7e\x00", CBOR), {}, Rejected("not_finite")),
    )
]
