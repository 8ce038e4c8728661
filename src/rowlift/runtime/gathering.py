"""Puts small inputs that follow one another, and have the same plan, into one chunk."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from rowlift.engine.gathered import Gathered, WholeInput
from rowlift.engine.plan import Plan
from rowlift.model.flow import Chunk, Sample
from rowlift.model.paths import has_field


class Opened(Struct, frozen=True):
    """Announces the input that the following results come from."""

    sample: Sample
    plan: Plan
    alone: bool = True
    """Whether the input must not share a result with other inputs."""
    others: Sequence[Sample] = ()
    """The later inputs that share this input's result."""
    chunks: int = 1
    """How many of the source's chunks a result stands for."""


def may_share(plan: Plan, sample: Sample) -> bool:
    """Whether an input may share a chunk: only if its sample already shows every needed field."""
    if not plan.gathered_bytes or sample.messages:
        return False
    return all(
        any(has_field(row, need.path) for row in sample.rows)
        and not any(traits.reshapes for traits in plan.traits[: need.op])
        for need in plan.needs
    )


def opened_as(plan: Plan, sample: Sample) -> Opened:
    """`plan` is bound to the sample."""
    # Keep a lone record, which may be an error response rather than data. Under a header it
    # is not one, and counting the rows there would split them.
    rows = sample.rows if not sample.columns and len(sample.rows) == 1 else []
    return Opened(replace(sample, rows=rows), plan, alone=not may_share(plan, sample))


def gathered(items: Iterator[Opened | Chunk]) -> Iterator[Opened | Chunk]:
    group = _Group()
    held: Opened | None = None
    """The input being read, while it is still small enough to share a chunk."""
    chunks: list[Chunk] = []
    try:
        for item in items:
            if isinstance(item, Opened):
                if held:
                    yield from group.add(held, chunks)
                held, chunks = item, []
            elif held:
                chunks.append(item)
            else:
                yield item
            if held and (held.alone or sum(it.size for it in chunks) >= small_bytes(held.plan)):
                yield from (*group.take(), held, *chunks)
                held = None
    except Exception:
        # Deliver what was read before the error, since it may contain an earlier error.
        yield from (*group.take(), *([held, *chunks] if held else ()))
        raise
    if held:
        yield from group.add(held, chunks)
    yield from group.take()


def small_bytes(plan: Plan) -> int:
    """An input below this size may share a chunk."""
    return min(plan.gathered_bytes // 2, plan.columnar_bytes)


class _Group:
    def __init__(self) -> None:
        self._members: list[tuple[Opened, list[Chunk]]] = []
        self._size = 0

    def add(self, opened: Opened, chunks: list[Chunk]) -> Sequence[Opened | Chunk]:
        """Add an input to the group. If it does not fit, return the earlier inputs first."""
        size = sum(chunk.size for chunk in chunks)
        fits = self._size + size <= opened.plan.gathered_bytes
        joins = not self._members or (fits and self._members[0][0].plan == opened.plan)
        done = () if joins else self.take()
        self._members.append((opened, chunks))
        self._size += size
        return done

    def take(self) -> Sequence[Opened | Chunk]:
        members, size, self._members, self._size = self._members, self._size, [], 0
        if len(members) < 2:
            return [members[0][0], *members[0][1]] if members else []
        first, *others = (opened.sample for opened, _ in members)
        inputs = [WholeInput(it.sample.source, it.sample.first_line, own) for it, own in members]
        chunks = sum(len(own) for _, own in members)
        return Opened(first, members[0][0].plan, False, others, chunks), Gathered(inputs, size)
