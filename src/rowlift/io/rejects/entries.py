"""Rejects as lines of JSON. Workers encode all of a line but its place, which they do not know."""

from __future__ import annotations

from binascii import b2a_base64
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pickle import PickleBuffer
from typing import Any

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from rowlift.io.formats.json.codec import ENCODER, RECORD, rebuild
from rowlift.model.errors import Problem
from rowlift.model.identities import Identity, Siblings
from rowlift.model.rejects import Reject

FORMAT = 1


class _Body(Struct, gc=False):
    """The keys that follow `line`, in their order. Those left unset are not written."""

    step: str
    errors: tuple[Problem, ...]
    record: Raw | UnsetType = UNSET
    raw: str | UnsetType = UNSET
    raw_base64: str | UnsetType = UNSET
    child: tuple[int, ...] | UnsetType = UNSET
    destinations: tuple[str, ...] | UnsetType = UNSET
    among: tuple[Identity, ...] | UnsetType = UNSET
    siblings: tuple[Siblings, ...] | UnsetType = UNSET
    spellings: dict[str, str] | UnsetType = UNSET
    context: dict[str, Any] | UnsetType = UNSET


class Packed(Struct, frozen=True):
    bodies: Any
    """A line of JSON for each reject."""
    lines: list[int]
    sources: list[str | None]
    """None where the line counts from the start of the chunk."""

    def __len__(self) -> int:
        return len(self.lines)

    def __reduce__(self) -> tuple[Any, ...]:
        return Packed, (PickleBuffer(self.bodies), self.lines, self.sources)

    def placed(self, source: str, first_line: int, run: str = "") -> bytes:
        """The finished lines. `run` is the id of the run that first rejected them."""
        opening = _opening(source)
        bodies = bytes(self.bodies).split(b"\n")
        closing = b',"run":%b}' % ENCODER.encode(run) if run else b"}"
        return b"".join(
            [
                b"%b%d,%b%b\n" % (opening, first_line + line, body[1:-1], closing)
                if earlier is None
                else b"%b%d,%b%b\n" % (_opening(earlier), line, body[1:-1], closing)
                for line, earlier, body in zip(self.lines, self.sources, bodies, strict=False)
            ]
        )


@lru_cache(maxsize=16)
def _opening(source: str) -> bytes:
    return b'{"format":%d,"source":%b,"line":' % (FORMAT, ENCODER.encode(_printable(source)))


def pack(rejects: Sequence[Reject], spellings: Mapping[str, str]) -> Packed:
    settled = dict(spellings)
    bodies = [_body(reject, settled) for reject in rejects]
    try:
        data = ENCODER.encode_lines(bodies)
    except UnicodeEncodeError:
        data = b"".join(map(_encode_any_text, bodies))
    originals = [reject.original for reject in rejects]
    return Packed(data, [it.line for it in originals], [it.source for it in originals])


def as_dict(reject: Reject, source: str, first_line: int) -> dict[str, Any]:
    """The reject as its line in the file would read."""
    return RECORD.decode(pack([reject], {}).placed(source, first_line))


def _body(reject: Reject, spellings: dict[str, str]) -> _Body:
    original = reject.original
    body = _Body(reject.step, reject.errors)
    if (record := original.record) is not None:
        if 10 in record or 13 in record:
            record = msgspec.json.format(record, indent=-1)
        body.record = Raw(record)
    else:
        raw = original.raw or b""
        body.raw = shown(raw)
        if body.raw.encode() != raw:
            body.raw_base64 = b2a_base64(raw, newline=False).decode()
    if reject.child:
        body.child = reject.child
    if reject.destinations is not None:
        body.destinations = reject.destinations
    if reject.among:
        body.among = reject.among
    if reject.siblings:
        body.siblings = reject.siblings
    if spellings:
        body.spellings = spellings
    if original.context:
        body.context = original.context
    return body


def shown(raw: bytes) -> str:
    """What `raw` holds until a person edits it."""
    return raw.decode("utf-8", "replace")


def _encode_any_text(body: _Body) -> bytes:
    """A message may quote the very text that no encoder takes, and must be kept all the same."""
    try:
        return ENCODER.encode(body) + b"\n"
    except UnicodeEncodeError:
        parts = {name: it for name, it in msgspec.structs.asdict(body).items() if it is not UNSET}
        parts["errors"] = [msgspec.structs.asdict(error) for error in body.errors]
        parts |= msgspec.to_builtins({it: parts[it] for it in parts.keys() & {"among", "siblings"}})
        return ENCODER.encode(rebuild(parts, 100, _printable, _printable)) + b"\n"


def _printable(value: Any) -> Any:
    return value.encode("utf-8", "backslashreplace").decode() if isinstance(value, str) else value
