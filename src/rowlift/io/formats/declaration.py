"""How a format declares itself: its suffixes, its options and what it can do."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from msgspec.structs import replace

from rowlift.catalog.declaration import Declaration
from rowlift.catalog.parameters import Parameter, convert, parameters_of
from rowlift.io.formats.options import SHARED, Side
from rowlift.model.flow import Chunk, Sample, Shape, Sink, Wanted
from rowlift.model.specs import ReadOptions, WriteOptions
from rowlift.model.types import Row, Type

if TYPE_CHECKING:
    from rowlift.io.files.input_file import InputFile
    from rowlift.io.files.output_file import OutputFile

Context = dict[str, Any]
"""What a reader keeps with a reject, in `Original.context`. Its "format" is a format's key."""
Options = TypeVar("Options", ReadOptions, WriteOptions)


class Format(Declaration, frozen=True, kw_only=True):
    """A format's catalogue entry, from `declare_format`. `parameters` includes shared options."""

    title: str
    plugin: Declaration | None = None
    """The plugin that it is made from. Only the supervisor knows such a format."""
    own: tuple[Parameter, ...] = ()
    """The options that only this format has."""
    for_input: tuple[str, ...] = ()
    """The shared options that it takes only when it is read."""
    read: Callable[[InputFile, Wanted], Iterator[Sample | Chunk]] | None = None
    """Yields a sample, then the chunks."""
    write: Callable[[OutputFile, Shape], Sink] | None = None

    text: bool = False
    """Whether a file is lines of text, which can be printed, joined and transformed one by one."""
    grows: bool = False
    """Whether records can be added to a file. Its reader then cuts it with `InputFile.pieces`."""
    delimiter: str | None = None
    """The default cell separator, if the format is delimited."""
    media_type: str = "application/octet-stream"
    tables: Literal["never", "sometimes", "always"] = "never"
    """Whether its chunks can decode to tables."""
    typed: bool = False
    """Whether a file stores an Arrow type for each column."""
    vectorised: bool = False
    """Whether its encoder writes a flat table with no Python call for each value."""
    replays: bool = False
    """Whether files hold other formats' rejects, and are read by a replay instead of `read`."""

    reread: Callable[[bytes, Context, ReadOptions, int], Row] | None = None
    """In a replay, parses the bytes of a record that was unreadable. Raises Invalid.

    The last argument, here and in `restore`, is the limit on nesting.
    """
    restore: Callable[[Row, Context, Wanted, int], Row] | None = None
    """In a replay, gives a record that was kept as JSON the types that it had in the file."""
    types_of: Callable[[Context], dict[str, Type]] | None = None
    """In a replay, gives the column types of the file that a reject came from."""

    @property
    def options(self) -> tuple[str, ...]:
        """The names of the format's options, besides `format` and `compression`."""
        return tuple(parameter.name for parameter in self.parameters)

    @property
    def has_header(self) -> bool:
        return "header" in self.options and "header" not in self.for_input

    def serves(self, side: Side) -> bool:
        return bool(self.read or self.replays) if side is ReadOptions else bool(self.write)

    def options_for(self, side: Side) -> dict[str, Parameter]:
        shared = {name: it for name, it in SHARED[side].items() if name in self.options}
        for name in self.for_input if side is WriteOptions else ():
            shared.pop(name, None)
        return shared | {it.name: it for it in self.own}

    def configured(self, side: type[Options], config: Mapping[str, Any]) -> Options:
        """The options for one file, from the checked parameters of an input or an output."""
        given = {it.name: config[it.name] for it in self.own if it.name in config}
        with self.blamed(None):
            defaults = convert(tuple(it for it in self.own if it.name not in given), {}) or {}
        shared = {name: value for name, value in config.items() if name in SHARED[side]}
        shared |= {"format": self.key, "own": defaults | given if self.own else None}
        return side(**shared)


def declare_format(
    key: str,
    title: str,
    description: str,
    *,
    options: tuple[str, ...] = (),
    config: type | None = None,
    **details: Any,
) -> Format:
    """`options` names the shared options that it takes. `config` declares its own.

    `config` is a TypedDict, as for any other entry. `details` are attributes of `Format`.
    """
    own = parameters_of(config) if config else ()
    entry = Format(
        key=key,
        use="format",
        location=__name__,
        title=title,
        description=description,
        parameters=(*(_shared(it, it in details.get("for_input", ())) for it in options), *own),
        own=own,
        **details,
    )
    return replace(entry, facts=_facts(entry))


def _shared(name: str, for_input: bool) -> Parameter:
    reading, writing = SHARED[ReadOptions].get(name), SHARED[WriteOptions].get(name)
    if reading and writing and not for_input:
        return reading
    parameter, side = (reading, "input") if reading else (SHARED[WriteOptions][name], "output")
    return replace(parameter, description=f"{parameter.description} Only for an {side}.")


def _facts(entry: Format) -> dict[str, str]:
    abilities = {
        "read": entry.serves(ReadOptions),
        "written": entry.serves(WriteOptions),
        "lines of text": entry.text,
        "typed columns": entry.typed,
        "read as columns": entry.tables != "never",
    }
    return {
        "suffixes": ", ".join(entry.suffixes) or "none, so it must be named",
        "capabilities": ", ".join(name for name, has in abilities.items() if has),
    }
