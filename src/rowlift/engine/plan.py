"""The plan of a pipeline: its operations, its stages and its ports.

A plan is plain data. It holds no loaded code, no connection and no secret's value.
"""

from __future__ import annotations

from time import time_ns

from msgspec import Struct, field

from rowlift.engine.operations import Op
from rowlift.model.calls import Calls
from rowlift.model.defaults import CALL_SECONDS, RETRY_SECONDS
from rowlift.model.errors import Place
from rowlift.model.flow import Encoder, Shape
from rowlift.model.functions import Code
from rowlift.model.messages import Route
from rowlift.model.paths import Path
from rowlift.model.projection import EVERYTHING, Projection
from rowlift.model.specs import Endpoint, Limits

OUTPUT = "output"
"""The port that receives what leaves the last step."""
BATCH = "batch"
"""The type of destination that splits an array."""
NOT_AN_ARRAY = "not_an_array"
"""The reject code for a payload that is not an array, in a pipeline that only splits arrays."""


class Need(Struct, frozen=True):
    """A field that an operation names."""

    op: int
    name: str
    path: Path
    place: Place | None
    is_set: bool = False
    """Whether the operation sets the field, rather than only naming it in a parameter."""
    optional: bool = False
    """Whether the whole input may lack the field."""
    conceals: bool = False


class Port(Struct, frozen=True):
    name: str
    endpoint: Endpoint | None = None
    """The destination. None for the output, which the caller chooses."""
    shape: Shape = Shape()
    encoder: Encoder | None = None
    origins: bool = False
    """Whether the port's parts have `lineages`."""
    messages: bool = False
    """Whether a part's `data` is a list of messages, which needs no encoder."""
    objects: bool = False
    """Whether each message's payload must be a JSON object."""
    encrypted: tuple[str, ...] = ()
    """The fields that the port's last-mile transformation conceals."""


class Traits(Struct, frozen=True):
    """What a worker learnt about an operation by loading its functions."""

    stateful: bool = False
    pure: bool = True
    reads: tuple[str, ...] | None = ()
    """The keys of `row` that the operation's functions can read. None means any."""
    names: tuple[str, ...] = ()
    """The constant keys that the functions are seen to read."""
    reshapes: bool = False
    """Whether the operation can add, remove or change fields other than its own."""
    observes: bool = False
    """Whether the operation must see every record before it decides on any."""
    state: tuple[str, Place | None] | None = None
    """Why the operation is stateful, and the line of code that shows it."""
    sees_aliases: bool = False
    """Whether the result can depend on two fields holding the same list or dict."""
    calls_unknown: bool = False
    """Whether the operation calls code that cannot be analysed, where state could be hidden."""
    logs: bool = False
    """Whether the operation may print, log or warn."""
    fingerprint: tuple[tuple[str, int], ...] = ()
    """Checksums of the top-level values that it can reach, which every worker must share."""
    states: tuple[str, ...] = ()
    """The identity of each state that it keeps by key, where that can be saved."""
    shareable: bool = False
    """In a served plan: whether its calls leave nothing behind in their worker."""
    loads_once: bool = False
    """Whether its modules opened a file or a connection, which a second load would disturb."""
    sets_key: bool = False
    """Whether the operation can give its record a key, which only a message can hold."""
    projection: Projection = EVERYTHING
    """The paths that the operation reads, beside those that the plan names for it."""
    passes_unread: bool = True
    """Whether what the operation does not read may be in the records that it gives."""
    waits: tuple[Calls, ...] = ()
    """The settings of each of its functions that waits on a service or a model."""
    stands_for: tuple[Op, ...] = ()
    """If it names a class, the operations that take its place."""

    @property
    def limited(self) -> bool:
        """Whether one worker makes all its calls, since their settings hold for the whole run."""
        return any(it.concurrency or it.retries or it.rate or it.cache for it in self.waits)

    @property
    def is_ordered(self) -> bool:
        """Whether a record must pass all operations like this one before the next meets any."""
        return self.stateful or self.calls_unknown or self.logs

    @property
    def keyed(self) -> bool:
        return bool(self.states)


class Stage(Struct, frozen=True):
    """Consecutive operations that one task runs on a batch of records."""

    start: int
    stop: int
    pinned: bool = False
    """Whether one worker runs the whole stage, in input order."""
    waits: bool = False
    """Whether the stage starts only once its first operation has observed every record."""


class Policy(Struct, frozen=True, kw_only=True):
    """How a plan is to be run."""

    timeout: float = CALL_SECONDS
    """Seconds for each call to a function."""
    retry_for: float = RETRY_SECONDS
    """Seconds for which a function with `retries` may fail every call."""
    cache: str | None = None
    """The folder for cached results. With none, they are not kept."""
    lift: bool = True
    call_out: bool = True
    """Whether transformers that use the network are called. If not, messages pass unchanged."""
    trace: bool = False
    """Whether results show each record after each operation. It keeps to the row lane."""
    partial: bool = False
    """Whether the run sees only part of an input, so that a missing field may be in the rest."""
    most_in_python: int | None = None
    """For `explain`: how many records a function that is not lifted gets. The rest are dropped."""
    served: bool = False
    """Whether the plan runs in a server, beside others, so that no record may stop it."""
    pdb: bool = False
    """Whether a call that raises opens the debugger."""
    tracebacks: bool = False
    """Whether the reject of a call that raised holds its traceback."""
    fail_fast: bool = False
    """Whether a call that kills its worker ends the run, so that no call is ever made twice."""


class SavedState(Struct, frozen=True):
    """Where workers read what earlier epochs saved."""

    path: str
    """The path of a SQLite database with the table `step_state`."""
    owner: str
    """The pipeline's key in that database."""
    replay: bool = False
    """Whether the input is the rejects of the runs that saved it."""
    time: int = field(default_factory=time_ns)
    """When the run began. A file's records have no other time, so keys expire only between runs."""


class Plan(Struct, frozen=True, kw_only=True):
    run: str
    """The run's id. Plans with the same id share loaded functions, and so their state."""
    ops: tuple[Op, ...]
    ports: tuple[Port, ...]
    named: tuple[Need, ...] = ()
    needs: tuple[Need, ...] = ()
    """The fields that must occur. Once bound, only those that no header has shown to exist."""
    traits: tuple[Traits, ...] = ()
    stages: tuple[Stage, ...] = ()
    all_stages: tuple[Stage, ...] = ()
    """Where `stages` are those of one segment, the stages of the whole plan."""
    policy: Policy = Policy()
    saved_state: SavedState | None = None
    exchanges: tuple[int, ...] = ()
    """The operations whose state by key the supervisor holds, and lends to any worker."""
    sources: dict[str, Code] = {}
    """In a served plan: by name, the project's modules as they were when it was loaded."""
    by_reference: bool = False
    """Whether large parts stay in files of their own, which the supervisor passes on unread."""
    columnar_bytes: int = 0
    """Smaller chunks stay in the row lane, where they finish before Polars would have loaded."""
    worker_bytes: int = 0
    """Each worker's share of the input, if that is known."""
    gathered_bytes: int = 0
    """The most bytes of several small inputs that may share a chunk."""
    name: str = ""
    project: str = ""
    route: Route = Route()
    concealed_key: str = "reject"
    """What becomes of a Kafka key or header that holds a value which a step conceals."""
    limits: Limits = Limits()
    messages: bool = False
    """Once bound: whether the input's chunks hold messages."""
    endless: bool = False
    """Once bound: whether the input has no end at which to fail for a misspelt field."""

    def awaits(self, need: Need) -> bool:
        """Whether records that lack the field are rejected until one has had it."""
        return self.endless and need.conceals and not need.optional

    def splits(self, index: int) -> bool:
        op = self.ops[index]
        endpoint = None if op.port is None else self.ports[op.port].endpoint
        return endpoint is not None and endpoint.type == BATCH

    @property
    def only_splits(self) -> bool:
        """Whether the pipeline only splits arrays, so that any other payload has no destination."""
        calls_out = any(op.replaces_record and op.calls_out for op in self.ops)
        return not calls_out and len(self.ports) == sum(map(self.splits, range(len(self.ops))))

    @property
    def first_on_messages(self) -> int | None:
        """The first operation that needs records as messages, if any does."""
        if self.messages or any(map(self.splits, range(len(self.ops)))):
            return 0
        for index, op in enumerate(self.ops):
            if op.on_payload or (op.port is not None and self.ports[op.port].messages):
                # Stateful functions may share their state, so each record meets them all in turn.
                early = (it.stateful or it.sets_key for it in self.traits[:index])
                return next((at for at, needed in enumerate(early) if needed), index)
        return None

    @property
    def stateful(self) -> bool:
        """Whether some worker keeps state from one chunk to the next."""
        return bool(self.holding_state)

    @property
    def holding_state(self) -> list[int]:
        """The operations whose worker keeps state from one chunk to the next."""
        return [
            index
            for index, traits in enumerate(self.traits)
            if (traits.stateful or traits.keyed) and index not in self.exchanges
        ]

    def only_by_key(self, index: int) -> bool:
        """Whether the operation has state, and each record needs only that of its own key."""
        op, traits = self.ops[index], self.traits[index]
        # What the analysis finds in `dedupe` is its keys. In a function, it is other state.
        other = (traits.stateful and op.key) or traits.observes or op.keeps_open
        return traits.keyed and not other

    @property
    def held(self) -> list[int]:
        """The operations that only one worker may run."""
        limited = (index for index, traits in enumerate(self.traits) if traits.limited)
        return sorted({*self.holding_state, *limited})

    @property
    def limited(self) -> bool:
        return any(traits.limited for traits in self.traits)

    def waits_in_turn(self, index: int) -> bool:
        """Whether the operation's calls cannot overlap, as each record must finish the steps first.

        Steps on both sides of it may share state, or a later one sends elements back through it.
        """
        shared = [at for at, it in enumerate(self.traits) if it.stateful and not it.keyed]
        between = bool(shared) and shared[0] < index < shared[-1]
        return between or any(map(self.splits, range(index, len(self.ops))))

    @property
    def pinned_ops(self) -> frozenset[int]:
        stages = self.all_stages or self.stages
        return frozenset(at for it in stages if it.pinned for at in range(it.start, it.stop))

    @property
    def start(self) -> int:
        """The operation at which the input's records come in."""
        return self.stages[0].start if self.stages else 0

    @property
    def collects(self) -> bool:
        """Whether some step works on all the records of a run."""
        return any(op.collects for op in self.ops)

    @property
    def in_one_worker(self) -> bool:
        return bool(self.held) and all(stage.pinned for stage in self.stages)

    @property
    def fingerprinted(self) -> bool:
        return any(traits.fingerprint for traits in self.traits)

    @property
    def spellings(self) -> dict[str, str]:
        return {field: spelling for op in self.ops for field, spelling in op.spellings.items()}

    @property
    def absent(self) -> list[str]:
        return [field for op in self.ops for field in op.absent]
