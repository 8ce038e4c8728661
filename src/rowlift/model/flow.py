"""How records move: from a source in chunks, through a worker, to sinks in parts.

Sources and sinks live in the supervising process. Chunks, encoders and parts are picklable and
cross to and from workers, which do all decoding and encoding. Bulk bytes inside them are wrapped
in `pickle.PickleBuffer`, so that they cross through shared memory; they arrive as a buffer.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, runtime_checkable

from msgspec import Struct

from rowlift.model.delivery import Batching, Refusal
from rowlift.model.entity import FieldDef
from rowlift.model.errors import Problem
from rowlift.model.identities import Identity, Siblings
from rowlift.model.messages import Message
from rowlift.model.types import Row, Type

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")


class Wanted(Struct, frozen=True):
    """What the pipeline expects of its input."""

    names: tuple[str, ...] = ()
    """The top-level fields that it mentions. Matching header cells take these spellings."""
    positions: dict[int, str] = {}
    """Names for the columns of a file that has no header."""
    sample_rows: int = 0
    """How many of the first records a sample should hold."""
    fields: tuple[FieldDef, ...] = ()
    """The top-level fields of its schemas."""

    def null_values(self, name: str) -> set[str]:
        return {word.strip() for it in self.fields if it.name == name for word in it.null_values}


class Sample(Struct, frozen=True):
    """The start of one input, which `bind` fits the plan to."""

    source: str
    columns: tuple[str, ...] | None = None
    """None where records name their own fields, as in JSON."""
    types: dict[str, Type] = {}
    rows: Sequence[Row] = ()
    first_line: int = 1
    """The number of the first line of the first chunk."""
    skipped: int = 0
    """Lines above that one which were neither header nor record."""
    size: int | None = None
    """What the `size` of its chunks add up to, if known."""
    stream: bool = False
    """Whether records arrive over time, so that no spelling may be inferred from `rows`."""
    plain: bool = False
    """Whether it can hold only what JSON can, which spares writers some checks."""
    spellings: dict[str, str] | None = None
    """Spellings settled by an earlier run, when replaying its rejects."""
    messages: bool = False
    """Whether its chunks hold messages, which may be in any format, rather than records."""
    endless: bool = False
    """Whether it goes on until it is stopped, as a broker's topic does."""
    at_hand: bool = False
    """Whether its chunks are in memory already, so that nothing is gained by reading ahead."""
    blank: bool = False
    """Whether it holds nothing, not even a header, and the pipeline does not expect that."""
    replay_of: str | None = None
    """In a replay, the id of the run that rejected these records, or "" if that was not kept."""


class Original(Struct, frozen=True, gc=False):
    """A record as the source had it: JSON text in `record`, or bytes in `raw` if unreadable."""

    line: int
    """Where it starts, counted from 0 at the start of the chunk."""
    record: bytes | None = None
    raw: bytes | None = None
    context: dict[str, Any] | None = None
    """What else a replay needs to read it as the first run did: a header, or column types."""
    source: str | None = None
    """Set by a replay, to the first run's source. `line` is then the line in that source."""


class Replay(Struct, frozen=True):
    """What is left to do for a record that an earlier run partly delivered."""

    destinations: frozenset[str] | None = None
    child: tuple[int, ...] = ()
    among: tuple[Identity, ...] = ()
    """All that the pipeline had when `destinations` were named. Without it, names are today's."""
    siblings: tuple[Siblings, ...] = ()
    """For each index of `child`. Without it, the child is whichever has that position now."""
    key: bytes = b""
    """What the log of replays knows the reject by."""
    delivered: frozenset[int] = frozenset()
    """The ports that an earlier replay gave it to."""


class Decoded(Protocol):
    """One chunk's content. Readable records are numbered from 0, and that is their origin."""

    @property
    def records(self) -> list[Row] | Columnar:
        """Handed over: the engine changes rows in place, and no two may share a container."""

    @property
    def unreadable(self) -> Sequence[tuple[Original, Problem]]: ...

    @property
    def skipped(self) -> int:
        """Blank lines."""

    @property
    def line_count(self) -> int:
        """Physical lines, or records in a format that has no lines."""

    @property
    def replays(self) -> Mapping[int, Replay]: ...

    def originals(self, origins: Sequence[int]) -> list[Original]:
        """Rebuild records from the source, unaffected by what steps did. Origins ascend."""


class Chunk(Protocol):
    @property
    def size(self) -> int:
        """Its share of the input, in bytes as stored."""

    def decode(self, columnar: bool) -> Decoded:
        """Give a table only if `columnar`; otherwise Polars is not imported."""


class Columnar(Protocol):
    """What layers that must not import Polars know of a `rowlift.model.columns.Table`."""

    def __len__(self) -> int: ...

    def rows(self) -> list[Row]: ...


class Shape(Struct, frozen=True):
    """What is known, before the run, of the records that reach a port."""

    columns: tuple[str, ...] = ()
    """The expected fields, which give an empty output its header."""
    fixed: bool = False
    """Whether every record is sure to have exactly those fields."""
    types: dict[str, Type] = {}
    computed: frozenset[str] | None = None
    """The only fields that can hold what no JSON reader gives, such as NaN. None means any."""
    computed_within: dict[str, frozenset[tuple[str, ...]]] = {}
    """For those of them that are records with only parts computed, the keys down to each part."""
    endless: bool = False
    """Whether there may never be a commit, so that each write must be safe when it returns."""
    most_columns: int = sys.maxsize
    """How many columns may be made of keys that are not among `columns` and `types`."""
    written: frozenset[str] | None = None
    """The only fields that a step may have given a value of another type. None means any."""
    run: str = ""
    """The id of the run, which its rejects keep. Runs on the same unchanged files share one."""


Lineage = tuple[int, tuple[int, ...]]
"""A record's origin, and its index at each fan-out since. Records are in order of lineage."""


class Part(Struct, frozen=True):
    """Encoded records, for the sink whose encoder made them."""

    data: Any
    count: int
    """The records in `data`, which leaves out those refused."""
    columns: tuple[str, ...] = ()
    refused: Sequence[tuple[int, Problem]] = ()
    """Records that the format cannot hold, by their position among those given."""
    lineages: Sequence[Lineage] = ()
    """Of each record in `data`, in order, if its port asked for origins."""
    replay_of: str | None = None
    """As in the `Sample` of the input that these records came from."""
    replayed: Mapping[int, int] = {}
    """Under the server, by position, the `replayed` of each message that is a replay."""
    json_nulls: Mapping[int, Sequence[str]] = {}
    """By origin, the source's JSON columns in which None stands for JSON's null, and not SQL's."""


class Encoder(Protocol):
    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        """Leaves the records unchanged. Equal records give equal output, as rows or as a table."""


class Source(Protocol):
    def probe(self, wanted: Wanted) -> Sample:
        """Open the first input."""

    def chunks(self) -> Iterator[Chunk | Sample]:
        """May never end. A sample marks the start of another input."""

    def ack(self, count: int) -> None:
        """The records of the first `count` chunks are safely delivered or rejected."""

    def close(self) -> None: ...


@runtime_checkable
class Reconnecting(Protocol):
    """A source that outlasts the loss of its broker."""

    lost: str | None
    """What is wrong, until the broker answers again. Any thread may read it."""


class Replaced(Struct, frozen=True):
    kind: Literal["file", "table", "folder"]
    name: str


class Workers(Protocol):
    """What a sink may use of a run's pool."""

    size: int

    def call(self, function: Callable[..., T], *arguments: Any) -> Future[T]: ...


class Sink:
    """A destination. Only `encoder` and `write` have no default."""

    encoder: Any
    """An `Encoder`, which goes to the workers."""
    immediate = False
    """Whether `write` delivers at once, as on a pipe, so that `abort` cannot take it back."""
    refuses = False
    """Whether `write` may refuse a record, which must then be traced to its original."""

    def use_workers(self, workers: Workers) -> None:
        """Called before the first write, if at all. A sink that wraps another passes this on."""

    def write(self, part: Part) -> Sequence[Refusal] | None:
        """Called in input order. Gives the records that it did not take, by place in the part.

        Raises Outage if the same part may be given again later.
        """
        raise NotImplementedError

    def note_rejects(self) -> None:
        """Told before `prepare` that the run has rejects, which a replay may bring back."""

    def prepare(self) -> None:
        """Do all that can fail, short of publishing. Every sink prepares before any commits."""

    def replaces(self) -> Replaced | None:
        """Asked after `prepare`: the data, if there is any, that `commit` would replace."""
        return None

    def widened(self) -> list[str]:
        """Asked after `prepare`: the paths of the columns that only text could hold."""
        return []

    def commit(self) -> None:
        """Publish what was written."""

    def abort(self) -> None:
        """Leave what was there before. Never raises."""


class MessageSink(Sink):
    """A sink whose parts hold messages. The caller cuts batches, and retries in order.

    It is used by one thread at a time. It connects in `send`, so opening it never waits.
    """

    encoder: Any = None
    """A `MessageEncoder`, if workers can do part of the work."""
    immediate = refuses = True
    batching = Batching()

    def send(self, messages: Sequence[Message]) -> Sequence[Refusal]:
        """Return only when the destination has all but the refused. Raises Outage.

        A call ends within about half a minute: the client's own retries are off or short.
        """
        raise NotImplementedError

    def close(self) -> None:
        """Never raises."""

    def write(self, part: Part) -> Sequence[Refusal]:
        return self.send(part.data)

    def commit(self) -> None:
        self.close()

    def abort(self) -> None:
        self.close()
