"""JSON Patch (RFC 6902), with Golioth's departures from it.

A value stays as its bytes until a path leads into it. So what the patch does not touch keeps every
digit, and the patch's own values and a copy's source are never shared in a form that can change.
"""

import re
from decimal import Decimal
from typing import Annotated, Any, TypedDict

import msgspec
from msgspec import Raw

from rowlift.catalog.declaration import Example, Rejected, declare
from rowlift.catalog.values import Unset, ValueType
from rowlift.io.formats.json.codec import loads, too_deep
from rowlift.model.current import CURRENT
from rowlift.model.errors import Invalid
from rowlift.model.messages import Message
from rowlift.steps.transforms.payloads.common import check_size, json_text, with_json

Node = Raw | dict[str, Any] | list[Any]
Pointer = tuple[str, ...]

_NEEDS = {
    "add": "value",
    "remove": "path",
    "replace": "value",
    "move": "from",
    "copy": "from",
    "test": "value",
}
_INDEX = re.compile("0|[1-9][0-9]{0,17}")
_OPENERS = {
    ord("{"): msgspec.json.Decoder(dict[str, Raw]).decode,
    ord("["): msgspec.json.Decoder(list[Raw]).decode,
}
_encode = msgspec.json.encode
_exactly = msgspec.json.Decoder(float_hook=Decimal).decode


class Operation(msgspec.Struct, frozen=True):
    op: str
    path: Pointer
    source: Pointer
    value: Raw
    label: str
    """How an error names the operation."""


def _operations(text: Any) -> list[Operation]:
    if text is None:
        raise Unset
    if not isinstance(text, str):
        raise ValueError('must be JSON text, so write "patch: |" above it')
    try:
        written = loads(text)
    except Invalid as invalid:
        raise ValueError(f"cannot be read: {invalid}") from None
    if not (isinstance(written, list) and all(isinstance(it, dict) for it in written)):
        raise ValueError("must be a JSON array of objects")
    verbatim = msgspec.json.decode(text, type=list[dict[str, Raw]])
    operations = []
    for number, (fields, raw) in enumerate(zip(written, verbatim, strict=True), 1):
        try:
            operations.append(_operation(number, fields, raw.get("value", Raw())))
        except ValueError as error:
            raise ValueError(f"has operation {number}, which {error}") from None
    return operations


def _operation(number: int, fields: dict[str, Any], value: Raw) -> Operation:
    op = fields.get("op")
    if not isinstance(op, str) or op not in _NEEDS:
        raise ValueError(f'needs an "op" that is one of {", ".join(_NEEDS)}')
    if _NEEDS[op] not in fields:
        raise ValueError(f'needs a "{_NEEDS[op]}"')
    path = _pointer(fields, "path")
    source = _pointer(fields, "from") if _NEEDS[op] == "from" else ()
    if op == "remove" and not path:
        raise ValueError("would remove the whole payload")
    if op == "move" and len(source) < len(path) and path[: len(source)] == source:
        raise ValueError("would move a value into itself")
    return Operation(op, path, source, value, f"operation {number} ({op} {fields['path']})")


def _pointer(fields: dict[str, Any], key: str) -> Pointer:
    text = fields.get(key)
    if not isinstance(text, str) or text[:1] not in ("", "/") or re.search("~(?![01])", text):
        raise ValueError(f'needs a "{key}" such as "/a/b", with ~0 for ~ and ~1 for / in a key')
    return tuple(it.replace("~1", "/").replace("~0", "~") for it in text.split("/")[1:])


class _Unfit(Exception):
    """The path does not fit the document."""


class _Absent(_Unfit):
    """The path could fit the document, but nothing is there."""


class _Document:
    def __init__(self, text: bytes) -> None:
        # The root is wrapped in a holder, so that it has a parent like any other value.
        self._holder: dict[str, Node] = {"": Raw(text)}
        self._copied = 0

    def text(self) -> bytes:
        return _encode(self._holder[""])

    def apply(self, operation: Operation) -> None:
        path, source = operation.path, operation.source
        match operation.op:
            case "add":
                self._add(path, operation.value, make_parents=True)
            case "replace":
                parent, key = self._find(path)
                parent[key] = operation.value
            case "remove":
                try:
                    parent, key = self._find(path)
                except _Absent:
                    return
                del parent[key]
            case "move":
                parent, key = self._find(source)
                if source != path:
                    self._add(path, parent.pop(key))
            case "copy":
                copy = self._text_at(source)
                self._copied += len(copy)
                check_size(self._copied)
                self._add(path, Raw(copy))

    def passes(self, test: Operation) -> bool:
        try:
            found = self._text_at(test.path)
        except _Unfit:
            return False
        try:
            return _equal(_exactly(found), _exactly(test.value))
        except ArithmeticError:
            # The number's exponent is beyond Decimal's range, so compare the text.
            return found == bytes(test.value)

    def _text_at(self, path: Pointer) -> bytes:
        parent, key = self._find(path)
        return _encode(parent[key])

    def _add(self, path: Pointer, value: Node, make_parents: bool = False) -> None:
        parent, token = self._parent(path, make_parents)
        if isinstance(parent, dict):
            parent[token] = value
        elif token == "-":
            parent.append(value)
        elif (index := _index(token)) <= len(parent):
            parent.insert(index, value)
        else:
            raise _Unfit(f"the array is too short for index {index}")

    def _find(self, path: Pointer) -> tuple[Any, Any]:
        parent, token = self._parent(path, make_parents=False)
        return parent, _key(parent, token)

    def _parent(self, path: Pointer, make_parents: bool) -> tuple[Any, str]:
        """The container that the path's last token is a key of, opened, and that token."""
        parent: Any = self._holder
        token = ""
        for following in path:
            if make_parents and isinstance(parent, dict):
                parent.setdefault(token, {})
            child = parent[key := _key(parent, token)]
            if isinstance(child, Raw):
                if not (opener := _OPENERS.get(memoryview(child)[0])):
                    raise _Absent(f'what should hold "{following}" is no object or array')
                child = parent[key] = opener(child)
            parent, token = child, following
        return parent, token


def _key(container: dict[str, Any] | list[Any], token: str) -> Any:
    """The key or the index of a value that is there."""
    if isinstance(container, dict):
        if token in container:
            return token
    elif (index := _index(token)) < len(container):
        return index
    raise _Absent(f'there is no "{token}"')


def _index(token: str) -> int:
    if not _INDEX.fullmatch(token):
        raise _Unfit(f'"{token}" is not an index of the array')
    return int(token)


def _equal(one: Any, other: Any) -> bool:
    """Compare as JSON does. Python's own comparison takes true for 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_equal(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_equal, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


class Patch(TypedDict):
    patch: Annotated[
        list[Operation], "An array of RFC 6902 operations.", ValueType("JSON text", _operations)
    ]


def json_patch(message: Message, config: Patch) -> Message:
    """Apply a JSON Patch to a JSON payload.

    `add` creates missing parent objects, `remove` of an absent path does nothing, and a failed
    `test` lets the message pass unchanged.
    """
    document = _Document(json_text(message))
    try:
        for operation in config["patch"]:
            if operation.op != "test":
                document.apply(operation)
            elif not document.passes(operation):
                return message
        return with_json(message, document.text())
    except _Unfit as unfit:
        raise Invalid.because("patch", f"{operation.label} failed: {unfit}") from None
    except RecursionError:
        raise too_deep(CURRENT.limits.nesting) from None


_READING = Message(b'{"id":7,"temp":21.50}')
ENTRIES = [
    declare(
        "json-patch",
        "payload",
        json_patch,
        Example(
            "Rename a key",
            _READING,
            {"patch": '[{"op": "move", "from": "/temp", "path": "/celsius"}]'},
            Message(b'{"id":7,"celsius":21.50}'),
        ),
        Example(
            "Patch only some messages",
            _READING,
            {"patch": '[{"op":"test","path":"/id","value":8},{"op":"remove","path":"/temp"}]'},
            _READING,
        ),
        Example(
            "Nothing to replace",
            _READING,
            {"patch": '[{"op": "replace", "path": "/rpm", "value": 0}]'},
            Rejected("patch"),
        ),
        conceals=True,
    )
]
