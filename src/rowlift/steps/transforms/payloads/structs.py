"""A packed C struct as JSON."""

import struct
from math import isfinite
from typing import Annotated, Any, TypedDict

import msgspec

from rowlift.catalog.declaration import Example, Rejected, declare
from rowlift.catalog.values import Unset, ValueType
from rowlift.io.formats.content_types import expect
from rowlift.io.formats.json.codec import ENCODER
from rowlift.model.errors import Invalid, Problem
from rowlift.model.messages import BINARY, JSON, Message
from rowlift.steps.transforms.payloads.common import with_payload

_INTEGERS = dict(
    zip(("u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64"), "BbHhIiQq", strict=True)
)
_CODES = {**_INTEGERS, "float": "f", "double": "d"}
_NUMBERS = {name: struct.Struct("<" + code) for name, code in _CODES.items()}


class Member(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="camel"):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    type: str
    length: Annotated[int, msgspec.Meta(ge=0)] | None = None
    length_field: str | None = None


def _members(value: Any) -> list[Member]:
    if not value:
        raise Unset
    if not isinstance(value, list):
        raise ValueError("must be a list of members")
    members: dict[str, Member] = {}
    for number, written in enumerate(value, 1):
        try:
            member = msgspec.convert(written, Member, strict=False)
        except msgspec.ValidationError as error:
            raise ValueError(f"has a fault in member {number}: {error}".replace("$.", "")) from None
        if fault := _fault(member, members):
            raise ValueError(f'has the member "{member.name}", {fault}')
        members[member.name] = member
    return list(members.values())


def _fault(member: Member, earlier: dict[str, Member]) -> str | None:
    lengths = (member.length is not None) + (member.length_field is not None)
    if member.name in earlier:
        return "whose name is taken"
    if member.type in _NUMBERS:
        return "which is a number and so takes no length" if lengths else None
    if member.type != "string":
        return f"whose type must be one of {', '.join(_NUMBERS)}, string"
    if lengths != 1:
        return "which needs exactly one of length and lengthField"
    if member.length_field is not None:
        counter = earlier.get(member.length_field)
        if not (counter and counter.type in _INTEGERS):
            return "whose lengthField must name an earlier integer"
    return None


class Layout(TypedDict):
    members: Annotated[
        list[Member],
        "In order, each with a `name` and a `type`: u8, i8, u16, i16, u32, i32, u64, i64, float,"
        " double or string. A string has a `length` in bytes, or a `lengthField` that names an"
        " earlier member.",
        ValueType("a list of members", _members),
    ]


def struct_to_json(message: Message, config: Layout) -> Message:
    """Read a packed little-endian struct into a JSON object. It must fill the payload exactly."""
    data, start = expect(message, BINARY), 0
    values: dict[str, Any] = {}
    for member in config["members"]:
        end = start + _size(member, values)
        if end > len(data):
            cause = f"the payload has {len(data)} bytes, and this member ends at byte {end}"
            raise Invalid(Problem(member.name, "too_short", cause))
        values[member.name], start = _value(member, data[start:end]), end
    if start < len(data):
        cause = f"the payload has {len(data)} bytes, and the members take {start}"
        raise Invalid.because("too_long", f"{cause}; pack the struct, or declare the rest")
    return with_payload(message, ENCODER.encode(values), JSON)


def _size(member: Member, values: dict[str, Any]) -> int:
    if member.length is not None:
        return member.length
    if member.length_field is None:
        return _NUMBERS[member.type].size
    if (length := values[member.length_field]) < 0:
        raise Invalid(Problem(member.length_field, "malformed", f"a length cannot be {length}"))
    return int(length)


def _value(member: Member, data: bytes) -> Any:
    if member.type == "string":
        try:
            # C fills the rest of a fixed array with zeros. A counted string has no such rest.
            return (data if member.length is None else data.rstrip(b"\0")).decode()
        except UnicodeDecodeError as error:
            cause = f"byte {error.start + 1} of the string is not UTF-8"
            raise Invalid(Problem(member.name, "encoding", cause)) from None
    (number,) = _NUMBERS[member.type].unpack(data)
    if not isfinite(number):
        raise Invalid(Problem(member.name, "not_finite", f"JSON cannot hold {number}"))
    return number


_LABELLED = {
    "members": [
        {"name": "rpm", "type": "u16"},
        {"name": "size", "type": "u8"},
        {"name": "label", "type": "string", "lengthField": "size"},
    ]
}
ENTRIES = [
    declare(
        "struct-to-json",
        "payload",
        struct_to_json,
        Example(
            "A number and a counted string",
            Message(b"\xe8\x03\x03fan", BINARY),
            _LABELLED,
            Message(b'{"rpm":1000,"size":3,"label":"fan"}'),
        ),
        Example("Cut short", Message(b"\xe8\x03\x03f", BINARY), _LABELLED, Rejected("too_short")),
    )
]
