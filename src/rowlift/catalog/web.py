"""The types of parameters that go into an HTTP request. No error repeats their values."""

from __future__ import annotations

import re
from typing import Any

from rowlift.catalog.values import Unset, ValueType

_TOKEN = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
_PER_REQUEST = ("content-length", "transfer-encoding", "idempotency-key", "ce-id")


def _url(value: Any) -> str:
    from urllib3.util import parse_url

    if value is None:
        raise Unset
    try:
        address = parse_url(value.strip())
    except (ValueError, AttributeError):
        address = None
    if not (address and address.scheme in ("http", "https") and address.host):
        raise ValueError("must be a whole address that starts with http:// or https://")
    if not all(0 < len(label) < 64 for label in address.host.removesuffix(".").split(".")):
        raise ValueError("must have a valid host name")
    return str(value.strip())


def _header_value(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("must be text")
    if not re.fullmatch(r"[\t -~]*", value):
        raise ValueError("must be printable ASCII, with no line break")
    return value


def _headers(value: Any) -> dict[str, str]:
    if not isinstance(value, dict | None):
        raise ValueError("must be a map from names to text")
    headers = {}
    for name, text in (value or {}).items():
        if not re.fullmatch(_TOKEN, str(name)):
            raise ValueError(f"has {name!r}, which is not the name of a header")
        if str(name).lower() in _PER_REQUEST:
            raise ValueError(f"cannot set {name}, which each request has its own of")
        try:
            headers[str(name)] = _header_value(str(text) if type(text) is int else text)
        except ValueError as error:
            raise ValueError(f"has {name}, whose value {error}") from None
    return headers


URL = ValueType("an http or https address", _url)
HEADER_VALUE = ValueType("text", _header_value)
HEADERS = ValueType("a map from names to text", _headers)
