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
from rowlift.model.errors import Problem, RunError
from rowlift.model.identities import Identity, Siblings
from rowlift.model.messages import Message
from rowlift.model.types import Row, Type

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")


class Wanted(Struct, frozen=True):
    """What the pipeline expects of its input."""

    names: tuple[str, ...] = ()
    """The top-level fields that the pipeline names. Matching header cells take these spellings."""
    positions: dict[int, str] = {}
    """Names for the columns of a file that has no header."""
    sample_rows: int = 0
    """How many of the first records a sample should hold."""
    fields: tuple[FieldDef, ...] = ()
    """The top-level fields of the pipeline's schemas."""
    types: tuple[tuple[str, Type], ...] = ()
    """The types of those fields, with any entities that they name filled in."""

    def null_values(self, name: str) -> set[str]:
        return {word.strip() for it in self.fields if it.name == name for word in it.null_values}


class Sample(Struct, frozen=True):
    """The start of one input, which `bind` fits the plan to."""

    source: str
    columns: tuple[str, ...] | None = None
    """The header's names. None where records name their own fields, as in JSON."""
    types: dict[str, Type] = {}
    rows: Sequence[Row] = ()
    first_line: int = 1
    """The number of the first line of the first chunk."""
    skipped: int = 0
    """How many lines above `first_line`, or in a footer, were neither header nor record."""
    footer: list[str] | None = None
    """The cells of the lines that `input.footer` sets aside. It is empty until they are reached."""
    size: int | None = None
    """The sum of the `size` of the input's chunks, if known."""
    stream: bool = False
    """Whether records arrive over time, so that no spelling may be inferred from `rows`."""
    plain: bool = False
    """Whether the input can hold only what JSON can, which spares writers some checks."""
    spellings: dict[str, str] | None = None
    """Spellings settled by an earlier run, when replaying its rejects."""
    messages: bool = False
    """Whether the chunks hold messages, which may be in any format, rather than records."""
    endless: bool = False
    """Whether the input goes on until the run is stopped, as a broker's topic does."""
    incremental: bool = False
    """Whether the run reads only what earlier runs have not, so that later runs bring more."""
    continued: bool = False
    """Whether an earlier run has read the start of this input."""
    at_hand: bool = False
    """Whether the chunks are in memory already, so that nothing is gained by reading ahead."""
    blank: bool = False
    """Whether the input is empty, without even a header, and the pipeline does not allow that."""
    only_text: bool | None = None
    """Whether the format has no numbers or booleans. By default, if it has an untyped header."""
    after: str = ""
    """In a replay, the step over many records that gave these, and after which they start."""
    metadata: Mapping[bytes, bytes] = {}
    """What a typed file says about itself, apart from its columns."""
    replay_of: str | None = None
    """In a replay, the id of the run that rejected these records, or "" if that was not kept."""


class Original(Struct, frozen=True, gc=False):
    """A record as the source had it: JSON text in `record`, or bytes in `raw` if unreadable."""

    line: int
    """The line on which the record starts, counted from 0 at the start of the chunk."""
    record: bytes | None = None
    raw: bytes | None = None
    context: dict[str, Any] | None = None
    """What a replay needs to read the record as the first run did: a header, or column types."""
    source: str | None = None
    """Set by a replay, to the first run's source. `line` is then the line in that source."""


class Replay(Struct, frozen=True):
    """What is left to do for a record that an earlier run partly delivered."""

    destinations: frozenset[str] | None = None
    child: tuple[int, ...] = ()
    among: tuple[Identity, ...] = ()
    """The pipeline's destinations when `destinations` was recorded.

    If empty, the names are current.
    """
    siblings: tuple[Siblings, ...] = ()
    """Sibling checksums for each index of `child`. If empty, the child is matched by position."""
    key: bytes = b""
    """The reject's key in the replay log."""
    delivered: frozenset[int] = frozenset()
    """The ports to which an earlier replay delivered the record."""
    counted: tuple[int, ...] = ()
    """The functions with a `key` whose state has the record already, by their order among such."""


class Decoded(Protocol):
    """One chunk's content. Readable records are numbered from 0, and that is their origin."""

    @property
    def records(self) -> list[Row] | Columnar:
        """The records. The engine changes rows in place, so no two may share a list or a dict."""

    @property
    def unreadable(self) -> Sequence[tuple[Original, Problem]]: ...

    @property
    def skipped(self) -> int:
        """The number of blank lines."""

    @property
    def line_count(self) -> int:
        """The number of physical lines, or of records in a format that has no lines."""

    @property
    def replays(self) -> Mapping[int, Replay]: ...

    def originals(self, origins: Sequence[int]) -> list[Original]:
        """Rebuild records from the source, unaffected by what steps did. Origins ascend."""


class Chunk(Protocol):
    @property
    def size(self) -> int:
        """The chunk's share of the input, in bytes as stored."""

    def decode(self, columnar: bool) -> Decoded:
        """Decode the chunk.

        The records may be a table only if `columnar`, as that imports Polars.
        """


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
    """For each computed field that is only partly computed, the key paths of the computed parts."""
    endless: bool = False
    """Whether the run may never commit, so that each write must be durable when it returns."""
    most_columns: int = sys.maxsize
    """How many columns may be made of keys that are not among `columns` and `types`."""
    written: frozenset[str] | None = None
    """The only fields that a step may have given a value of another type. None means any."""
    run: str = ""
    """The id of the run, which its rejects keep. Runs on the same unchanged files share one."""
    short: bool = False
    """Whether the first input is only a few chunks, so that a slow start may not be repaid."""
    writer: str = ""
    """16 hex digits that stand for the pipeline's name, and mark its parts and its commits."""
    state: str = ""
    """The folder in which the pipeline keeps its state. It may not exist."""
    epochs: bool = False
    """Whether the input is incremental or endless, so that the run adds to what earlier ones wrote.

    A sink then appends by default, refuses to replace, and is an `EpochSink` unless `immediate`.
    """


Lineage = tuple[int, tuple[int, ...]]
"""A record's origin, and its index at each fan-out since. Records are in order of lineage."""


class Part(Struct, frozen=True):
    """Encoded records, for the sink whose encoder made them."""

    data: Any
    count: int
    """The number of records in `data`, which leaves out those refused."""
    columns: tuple[str, ...] = ()
    refused: Sequence[tuple[int, Problem]] = ()
    """Records that the format cannot hold, by their position among those given."""
    lineages: Sequence[Lineage] = ()
    """The lineage of each record in `data`, in order, if the port asked for origins."""
    replay_of: str | None = None
    """In a replay, the id of the run that rejected these records, copied from their `Sample`."""
    replayed: Mapping[int, int] = {}
    """In the server, the `Message.replayed` time of each replayed message, by position."""
    json_nulls: Mapping[int, Sequence[str]] = {}
    """By origin, the source's JSON columns in which None stands for JSON's null, and not SQL's."""


class Encoder(Protocol):
    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        """Encode records without changing them. Rows and an equal table give equal output."""


class Source(Protocol):
    def probe(self, wanted: Wanted) -> Sample:
        """Open the first input."""

    def chunks(self) -> Iterator[Chunk | Sample]:
        """Yield chunks, perhaps without end. A sample marks the start of another input."""

    def ack(self, count: int) -> None:
        """The records of the first `count` chunks are safely delivered or rejected."""

    def close(self) -> None: ...


Position = Mapping[str, bytes | None]
"""How far a source has been read, as changes to its saved entries. None deletes an entry."""
CURSOR = "cursor"
"""The entry that `rowlift state` shows as text. `--cursor` replaces all entries with this one."""


class LostPosition(RunError):
    """The saved position no longer fits the source. `position` is saved though the run fails."""

    position: Position


@runtime_checkable
class Resumable(Protocol):
    """A source that can go on from where an earlier run stopped."""

    incremental: bool
    """Whether the pipeline asks for that. A preview never resumes, and so reads from the start."""

    def resume(self, saved: Mapping[str, bytes], reached: Callable[[Position], None]) -> bool:
        """Called before `probe`, with the entries as the last commit left them.

        `chunks` calls `reached` with the position that lies after all the chunks that it has
        yielded so far. An epoch can end only there, so the last chunk must be followed by a call.
        Returns False if nothing is new, and the source is then not probed.
        """


@runtime_checkable
class Reconnecting(Protocol):
    """A source that outlasts the loss of its broker."""

    lost: str | None
    """The connection error, until the broker answers again. Any thread may read it."""


class Replaced(Struct, frozen=True):
    kind: Literal["file", "table", "folder"]
    name: str


class Workers(Protocol):
    """What a sink may use of a run's pool."""

    size: int
    scratch: str | None
    """On a cluster, a folder that the nodes share."""

    def call(self, function: Callable[..., T], *arguments: Any) -> Future[T]: ...


class Sink:
    """A destination. Only `encoder` and `write` have no default."""

    encoder: Any
    """An `Encoder`, which goes to the workers."""
    immediate = False
    """Whether `write` delivers at once, as on a pipe, so that `abort` cannot take it back."""
    refuses = False
    """Whether `write` may refuse a record, which must then be traced to its original."""

    def use_workers(self, workers: Workers) -> bool:
        """Offer the run's workers before the first write. A sink that wraps another passes this on.

        Returns whether it will hand its parts to them, as it does to compress them.
        """
        return False

    def write(self, part: Part) -> Sequence[Refusal] | None:
        """Called in input order. Gives the records that it did not take, by place in the part.

        Raises Outage if the same part may be given again later.
        """
        raise NotImplementedError

    def note_metadata(self, metadata: Mapping[bytes, bytes]) -> None:
        """Called with the metadata that the inputs so far agree on, whenever that changes."""

    def note_rejects(self) -> None:
        """Called before `prepare` if the run has rejects, which a replay may deliver later."""

    def prepare(self) -> None:
        """Do all that can fail, short of publishing. Every sink prepares before any commits."""

    def replaces(self) -> Replaced | None:
        """The existing data that `commit` would replace, if any. Called after `prepare`."""
        return None

    def widened(self) -> list[str]:
        """The paths of the columns that had to be widened to text. Called after `prepare`."""
        return []

    def commit(self) -> None:
        """Publish what was written."""

    def abort(self) -> None:
        """Discard what was written, leaving the earlier data in place. Never raises."""


class Commit(Struct, frozen=True, order=True):
    """The id of one epoch's commit, among those of one `Shape.writer`."""

    number: int
    """It rises from 1. An epoch that no destination took leaves its number to the next."""
    token: str
    """8 random hex digits, which tell attempts apart.

    `last_commit` leaves it empty for what a plain run wrote, with the number 0 if it cannot tell
    which pipeline that was.
    """

    def __str__(self) -> str:
        return f"{self.number:08d}-{self.token}"

    @classmethod
    def parse(cls, text: str) -> Commit:
        number, _, token = text.partition("-")
        return cls(int(number), token)


class EpochSink(Sink):
    """A sink that stores each commit's id with its data, so that no record is written twice.

    Where `Shape.epochs` is set, one sink serves a whole run. Each epoch is `begin`, any number of
    `write`, `prepare` and `commit`. The run always ends with `abort`, which releases the sink.
    Before the run, another sink is opened, with a bare shape, for `last_commit` and `finish`.
    Opening therefore changes nothing at the destination.
    """

    keeps_prepared = False
    """Whether what `prepare` leaves outlasts a kill and `abort`, so that `finish` can publish it.

    If not, `commit` must be atomic. Where another sink commits first, the run keeps a copy of the
    parts, and after a kill gives them to a new sink. They must then refer to nothing outside them.
    """
    epoch_seconds: float = 60
    """The longest that a record should wait for its commit."""
    epoch_bytes: int = 128 << 20
    """So many bytes of waiting messages are worth a commit at once."""

    def last_commit(self) -> Commit | None:
        """The writer's highest commit of which the destination holds anything. Raises Outage."""
        raise NotImplementedError

    def finish(self, commit: Commit) -> None:
        """Publish whatever a prepared commit has not yet published. This may be repeated."""

    def begin(self, commit: Commit) -> None:
        """Start an epoch. The first call may discard what earlier runs of the writer left staged.

        An epoch with no records need not store its id.
        """
        raise NotImplementedError

    def due(self) -> bool:
        """Whether the epoch should end as soon as it can, as when a part is full. Asked often."""
        return False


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
        """Release the connection. Never raises."""

    def write(self, part: Part) -> Sequence[Refusal]:
        return self.send(part.data)

    def commit(self) -> None:
        self.close()

    def abort(self) -> None:
        self.close()
