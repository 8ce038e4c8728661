"""Rejects as lines of JSON. Workers encode all of a line but its place, which they do not know."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pickle import PickleBuffer
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from rowlift.io.formats.json.codec import ENCODER, rebuild
from rowlift.model.flow import Original
from rowlift.model.identities import Identity, Siblings
from rowlift.model.rejects import Reject

FORMAT = 1


class EntryBody(Struct, omit_defaults=True, gc=False):
    """The keys of a line that follow `line`, in their order. Defaults are not written."""

    step: Any = None
    errors: Any = None
    """A replay reads neither `step` nor `errors`, so an edit to them cannot stop it."""
    record: Raw = Raw()
    raw: str | None = None
    raw_base64: bytes | None = None
    child: tuple[Annotated[int, Meta(ge=0)], ...] = ()
    destinations: tuple[str, ...] | None = None
    among: tuple[Identity, ...] = ()
    siblings: tuple[Siblings, ...] = ()
    counted: tuple[int, ...] = ()
    spellings: dict[str, str] = {}
    context: dict[str, Any] | None = None


class Packed(Struct, frozen=True):
    bodies: Any
    """A line of JSON for each reject."""
    lines: list[int]
    sources: list[str | None]
    """Each reject's source, or None where its line counts from the start of the chunk."""

    def __len__(self) -> int:
        return len(self.lines)

    def __reduce__(self) -> tuple[Any, ...]:
        return Packed, (PickleBuffer(self.bodies), self.lines, self.sources)

    def placed(self, source: str, first_line: int, run: str = "") -> bytes:
        """The finished lines. `run` is the id of the run that first rejected them."""
        if not self.lines:
            return b""
        opening = _opening(source)
        places: list[bytes | int] = []
        for line, earlier in zip(self.lines, self.sources, strict=True):
            places += (opening, first_line + line) if earlier is None else (_opening(earlier), line)
        closing = b',"run":%b}\n' % ENCODER.encode(run) if run else b"}\n"
        # One format for all the lines is quicker than one for each.
        inner, end = (it.replace(b"%", b"%%") for it in (bytes(self.bodies)[1:-2], closing))
        return b"".join([b"%b%d,", inner.replace(b"}\n{", end + b"%b%d,"), end]) % tuple(places)


@lru_cache(maxsize=16)
def _opening(source: str) -> bytes:
    return b'{"format":%d,"source":%b,"line":' % (FORMAT, ENCODER.encode(_printable(source)))


def pack(
    rejects: Sequence[tuple[object, Original, Reject]], spellings: Mapping[str, str]
) -> Packed:
    """Encode rejects. Each comes with its origin, which is not kept, and its original."""
    settled = dict(spellings)
    bodies = [_body(original, reject, settled) for _, original, reject in rejects]
    try:
        data = ENCODER.encode_lines(bodies)
    except UnicodeEncodeError:
        data = b"".join(map(_encode_any_text, bodies))
    originals = [original for _, original, _ in rejects]
    return Packed(data, [it.line for it in originals], [it.source for it in originals])


def _body(original: Original, reject: Reject, spellings: dict[str, str]) -> EntryBody:
    body = EntryBody(
        reject.step,
        reject.errors,
        child=reject.child,
        destinations=reject.destinations,
        among=reject.among,
        siblings=reject.siblings,
        counted=reject.counted,
        spellings=spellings,
        context=original.context or None,
    )
    if (record := original.record) is not None:
        if 10 in record or 13 in record:
            record = msgspec.json.format(record, indent=-1)
        body.record = Raw(record)
    else:
        raw = original.raw or b""
        body.raw = shown(raw)
        if body.raw.encode() != raw:
            body.raw_base64 = raw
    return body


def shown(raw: bytes) -> str:
    """What `raw` holds until a person edits it."""
    return raw.decode("utf-8", "replace")


def _encode_any_text(body: EntryBody) -> bytes:
    """Encode a reject, even if its message quotes text that the encoder refuses."""
    try:
        return ENCODER.encode(body) + b"\n"
    except UnicodeEncodeError:
        unset = msgspec.structs.asdict(EntryBody())
        parts = {name: it for name, it in msgspec.structs.asdict(body).items() if it != unset[name]}
        structs = parts.keys() & {"errors", "raw_base64", "among", "siblings"}
        parts |= msgspec.to_builtins({name: parts[name] for name in structs})
        return ENCODER.encode(rebuild(parts, 100, _printable, _printable)) + b"\n"


def _printable(value: Any) -> Any:
    return value.encode("utf-8", "backslashreplace").decode() if isinstance(value, str) else value
