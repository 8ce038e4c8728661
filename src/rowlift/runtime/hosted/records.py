"""Records that Python code has made, as one pickle after another.

Each record is pickled as it is yielded, so the code may change or reuse it afterwards.
"""

from __future__ import annotations

import asyncio
import pickle
import sys
import time
from collections.abc import AsyncIterable, Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from io import BytesIO
from types import FunctionType
from typing import IO, Any

from msgspec import Struct

from rowlift.engine.user_modules import is_users
from rowlift.io.formats.json.codec import deeper_than, too_deep
from rowlift.io.formats.json.decoded import Rows
from rowlift.io.rejects.typed import typed_original
from rowlift.model.errors import Invalid, PipelineError, Problem
from rowlift.model.flow import Original, Position
from rowlift.model.specs import Limits
from rowlift.runtime.hosted.host import UserFunction
from rowlift.runtime.pulling import pulled

CHUNK_SECONDS = 1.0
"""A chunk ends with the first record that comes later than this, so that slow sources flow."""


def chunk_bytes(limits: Limits) -> int:
    """Rows take several times the memory of their pickles."""
    return max(limits.chunk_bytes // 4, 1)


class PlainPickler(pickle.Pickler):
    """Pickles what any process can load. Equal values give equal bytes, and share no parts."""

    def __init__(self) -> None:
        self._out = BytesIO()
        super().__init__(self._out, 5)
        self.fast = True

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and is_users(sys.modules.get(value.__module__)):
            raise pickle.PicklingError(f"{value.__qualname__} exists only in your own code")
        return NotImplemented

    def bytes_of(self, value: object) -> bytes:
        """Raises Invalid."""
        self._out.seek(0)
        self._out.truncate()
        try:
            self.dump(value)
        except Exception as error:
            cause = f"this holds something that cannot pass between processes: {error}"
            raise Invalid.because("type", cause) from None
        return self._out.getvalue()


def unpickled_from(file: IO[bytes]) -> Iterator[Any]:
    while True:
        try:
            yield pickle.load(file)
        except EOFError:
            return


def pickles_from(code: UserFunction, call: Callable[[], Any]) -> Generator[bytes, None, None]:
    """Each record of a generator, plain or async. Anything else is a pair of text and problem."""
    pack = PlainPickler().bytes_of
    with code.blamed():
        made = call()
        if isinstance(made, AsyncIterable):
            items: Any = pulled(lambda give: asyncio.run(_forward(made, give)))
        elif isinstance(made, Iterable) and not isinstance(made, str | bytes | Mapping):
            items = (it for it in made)
        else:
            getattr(made, "close", int)()
            cause = f"{code.name} returned {type(made).__name__}, and yields no records"
            raise PipelineError(cause, "yield each record, as a dict", code.place)
        with closing(items):
            for item in items:
                try:
                    yield pack(item if type(item) is dict else _as_dict(item))
                except Invalid as invalid:
                    yield pack((_text_of(item), invalid.problems[0]))


async def _forward(items: AsyncIterable[Any], give: Callable[[Any], None]) -> None:
    # One task runs the whole generator, as its timeouts and task groups require.
    async for item in items:
        give(item)


def _as_dict(item: Any) -> dict[Any, Any]:
    if isinstance(item, Mapping):
        return dict(item)
    cause = f"a record must be a dict, not {type(item).__name__}"
    raise Invalid.because("malformed" if isinstance(item, str | bytes) else "type", cause)


def _text_of(item: Any) -> bytes:
    if isinstance(item, bytes):
        return bytes(item)
    try:
        return (item if isinstance(item, str) else ascii(item)).encode(errors="backslashreplace")
    except RecursionError:
        return b"..."


class PickledChunk(Struct, frozen=True):
    data: bytes
    nesting: int

    @property
    def size(self) -> int:
        return len(self.data)

    def decode(self, columnar: bool) -> Rows:
        items = list(unpickled_from(BytesIO(self.data)))
        if deeper_than([it for it in items if type(it) is dict], self.nesting):
            deep = too_deep(self.nesting).problems[0]
            items = [
                (_text_of(it), deep) if type(it) is dict and deeper_than([it], self.nesting) else it
                for it in items
            ]
        lines = [line for line, it in enumerate(items) if type(it) is dict]
        unreadable: list[tuple[Original, Problem]] = [
            (Original(line, raw=it[0]), it[1]) for line, it in enumerate(items) if type(it) is tuple
        ]

        def originals(origins: Iterable[int]) -> list[Original]:
            fresh = list(unpickled_from(BytesIO(self.data)))
            return [typed_original(fresh[lines[it]], lines[it], None) for it in origins]

        return Rows([items[it] for it in lines], unreadable, len(items), originals)


class Cut(Struct, frozen=True):
    data: bytes
    position: Position | None = None
    """The position that lies just after these records, if there is one."""
    last: bool = False


class Cutter:
    """In a worker: cuts pickles into chunks, and also at each position among them."""

    def __init__(self, items: Generator[bytes | Position, None, None], most_bytes: int) -> None:
        self._items, self._most_bytes = items, most_bytes

    def next(self) -> Cut:
        data, until = bytearray(), time.monotonic() + CHUNK_SECONDS
        for item in self._items:
            if not isinstance(item, bytes):
                return Cut(bytes(data), item)
            data += item
            if len(data) >= self._most_bytes or time.monotonic() > until:
                return Cut(bytes(data))
        return Cut(bytes(data), last=True)

    def close(self) -> None:
        self._items.close()
