"""The ways to name a function, as plain data that a worker can load."""

from __future__ import annotations

from collections.abc import Callable
from types import CoroutineType
from typing import Any, Literal, Protocol

from msgspec import Struct

from rowlift.model.calls import Calls
from rowlift.model.decimals import Decimals
from rowlift.model.errors import Invalid, Place

Role = Literal["field", "condition", "filter", "record", "payload", "line"]
"""Where a function stands in a pipeline, which fixes its name and its arguments."""

ROLE_NAMES: dict[Role, str] = {
    "field": "transform",
    "condition": "filter",
    "filter": "filter",
    "record": "transform",
    "payload": "transform",
}
ROLE_ARGUMENTS: dict[Role, tuple[str, ...]] = {
    "field": ("value", "row"),
    "condition": ("value", "row"),
    "filter": ("row",),
    "record": ("row",),
    "payload": ("message",),
    "line": ("line",),
}


def truth(result: object) -> bool:
    """What a filter, a condition or a rule has said. A coroutine would always count as true."""
    if type(result) is CoroutineType:
        result.close()
        cause = "the function returned a coroutine; make it `async def`, and await the call"
        raise Invalid.because("type", cause)
    return bool(result)


class Code(Struct, frozen=True):
    """Source text that defines the function named by its role."""

    source: str
    file: str
    first_line: int = 1
    """The line of `file` on which the source starts, so that errors point into that file."""
    folders: tuple[str, ...] = ()
    """The folders searched for the code's imports, after the installed packages."""


class Named(Struct, frozen=True):
    """A function that is named as `module:name`."""

    module: str
    name: str
    folders: tuple[str, ...] = ()
    """The folders searched for the module, before the installed packages."""


class Method(Struct, frozen=True):
    """A method of a class in `module`. A worker gets it by calling `load` with `arguments`."""

    module: str
    load: Callable[..., Loaded]
    arguments: tuple[Any, ...]


class Entry(Struct, frozen=True):
    """A catalogue entry. Resolving it makes the version exact and sets `location`."""

    key: str
    version: str | None = None
    location: str | None = None
    """Where a worker finds it: a module's name, or the path of a plugin's file."""
    may_idle: bool = False
    """Whether an unset parameter makes the entry do nothing, as in DataCater, rather than fail."""


class Pickled(Struct, frozen=True):
    """A function object from the caller's process."""

    data: bytes
    sources: tuple[tuple[str, str], ...] = ()
    """File name and text of code that a worker could not read, such as a notebook cell."""
    folders: tuple[str, ...] = ()
    """The caller's import path."""


MESSAGE_FIELDS = ("message.device", "message.path", "message.time")
"""Names that stand for parts of the message, unless the record has such a field."""


class Key(Struct, frozen=True):
    """The fields by whose values a function keeps its `state`."""

    fields: tuple[str, ...]
    ttl: int = 0
    """The nanoseconds after which an idle key is forgotten. 0 means never."""
    place: Place | None = None


class Function(Struct, frozen=True):
    origin: Code | Named | Method | Entry | Pickled
    parameters: dict[str, Any] | None = None
    """The parameters as written, in which secrets are still `$NAME`."""
    parallel: bool | None = None
    """Overrides whether the function is taken to keep state between records."""
    envelope: bool = False
    """Whether a record function expects DataCater's `key`, `value` and `metadata`."""
    folder: str = "."
    """Where relative paths among the parameters start."""
    place: Place | None = None
    decimals: Decimals | None = None
    """The decimal context of a caller in Python, where that is not the default."""
    conceals: bool = False
    """Whether the function hides or drops its field or, if it takes whole records, any field."""
    key: Key | None = None
    calls: Calls | None = None
    on_group: bool = False
    """Whether it is an aggregate, which takes the rows that its field holds until then."""
    model: Literal["whole", "rest"] | None = None
    """Set if it names a class. Once a schema has been made of that, it validates the rest."""


OnMessage = Callable[[Any, Any, int], Any]
"""Takes a row, a chunk's messages and the row's number, whose message it may replace."""


Change = tuple[bytes, int | str | bytes | None]
"""A key of a step's state, and its new value. None deletes the key."""


class State(Protocol):
    """What the engine knows of a `rowlift.steps.state.KeyedState`."""

    identity: str
    lent: bool

    def resume(self, path: str, owner: str) -> None: ...

    def reset(self) -> None: ...

    def take_changes(self) -> list[Change]: ...


class Waiting(Protocol):
    """What the engine knows of a `rowlift.engine.waiting.function.WaitingFunction`."""

    inner: Loaded
    calls: Calls


class Loaded(Struct, frozen=True):
    """A function in this process. It is called with its role's arguments, then `extra`."""

    call: Callable[..., Any]
    extra: tuple[Any, ...] = ()
    edits: bool = False
    """Whether this field function takes (row, key) and changes the row, as a rename does."""
    observe: Callable[..., None] | None = None
    """If set, it gets every record, in order, before `call` gets the first."""
    stateless: bool = False
    """Whether no call affects another, though `extra` holds what looks like state."""
    state: State | None = None
    """The state that the function keeps by key, if it has declared any."""
    takes_state: bool = False
    """Whether it is called with its key's part of `state`, ahead of `extra`."""
    waits: Waiting | None = None
    """If set, `call` suspends its record while this function waits on a service or a model."""
    batched: bool = False
    """Whether each of its role's arguments is a list, with an item for each record."""
    on_message: OnMessage | None = None
    """If set, it is called in the place of `call` where records are messages."""
