"""A payload of any type in another spelling, or under another label."""

import re
from base64 import b64decode, b64encode
from typing import Annotated, TypedDict

from msgspec.structs import replace

from rowlift.catalog.declaration import Example, Rejected, declare
from rowlift.catalog.parameters import BadParameter, Default
from rowlift.catalog.values import Word
from rowlift.io.formats.json.codec import dumps
from rowlift.model.errors import Invalid
from rowlift.model.messages import BINARY, JSON, TEXT, Message, media_type
from rowlift.steps.transforms.payloads.common import with_payload


class Base64(TypedDict):
    decode: Annotated[bool, "Whether to decode instead.", Default(False)]


def base64(message: Message, config: Base64) -> Message:
    """Encode a payload as padded base64 in the standard alphabet, or decode one."""
    if not config["decode"]:
        return with_payload(message, b64encode(message.payload), TEXT)
    try:
        data = b64decode(b"".join(message.payload.split()), validate=True)
    except ValueError as error:
        raise Invalid.because("malformed", f"not valid base64: {str(error).lower()}") from None
    return with_payload(message, data, BINARY)


class Embed(TypedDict):
    key: Annotated[Word, "The object's only key."]


def embed_in_json(message: Message, config: Embed) -> Message:
    """Put a payload into a JSON object as text. JSON is escaped too, not nested."""
    try:
        text = message.payload.decode()
    except UnicodeDecodeError as error:
        cause = f"byte {error.start + 1} of the payload is not UTF-8; put a base64 step first"
        raise Invalid.because("encoding", cause) from None
    return with_payload(message, dumps({config["key"]: text}), JSON)


class Relabel(TypedDict):
    content_type: Annotated[Word, "A media type, such as `image/jpeg`."]


def change_content_type(message: Message, config: Relabel) -> Message:
    """Give a message another content type. Its bytes stay the same."""
    return replace(message, content_type=media_type(config["content_type"]))


def _check_media_type(config: Relabel) -> None:
    if not re.fullmatch(r"[\w!#$&^.+-]+/[\w!#$&^.+-]+", config["content_type"], re.ASCII):
        fix = "write a type and a subtype with no parameters, such as image/jpeg"
        raise BadParameter("content_type", 'cannot use this "content_type"', fix)


def data_url(message: Message) -> Message:
    """Turn a payload into a `data:` URL, with its content type and its bytes in base64."""
    from urllib.parse import quote

    # The sender chose the type, and a comma in it would start the data early.
    kind = quote(message.content_type, "/+", errors="surrogatepass").encode()
    return with_payload(message, b"data:%b;base64,%b" % (kind, b64encode(message.payload)), TEXT)


_BYTES, _LETTERS = Message(b"\xca\xfe", BINARY), Message(b"yv4=", TEXT)
ENTRIES = [
    declare(
        "base64",
        "payload",
        base64,
        Example("Encode", _BYTES, {}, _LETTERS),
        Example("Decode", _LETTERS, {"decode": True}, _BYTES),
        Example("Not base64", Message(b"yv4?", TEXT), {"decode": True}, Rejected("malformed")),
    ),
    declare(
        "embed-in-json",
        "payload",
        embed_in_json,
        Example("Text", _LETTERS, {"key": "image"}, Message(b'{"image":"yv4="}')),
        Example("Bytes that are not text", _BYTES, {"key": "image"}, Rejected("encoding")),
    ),
    declare(
        "change-content-type",
        "payload",
        change_content_type,
        Example(
            "A picture", _BYTES, {"content_type": "image/jpeg"}, Message(b"\xca\xfe", "image/jpeg")
        ),
        check=_check_media_type,
    ),
    declare(
        "data-url",
        "payload",
        data_url,
        Example(
            "A picture",
            Message(b"\xca\xfe", "image/jpeg"),
            {},
            Message(b"data:image/jpeg;base64,yv4=", TEXT),
        ),
    ),
]
