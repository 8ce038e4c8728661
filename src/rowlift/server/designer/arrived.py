"""Messages as they reached the server, before any step changed them. Each list is oldest first."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from itertools import chain

from rowlift.io.store import rejects
from rowlift.io.store.database import FILE, FOLDER, Database
from rowlift.model.messages import Message
from rowlift.model.specs import MIB, PipelineSpec
from rowlift.server.designer.runs import splits
from rowlift.server.designer.workspace import Workspace

_MOST_BYTES = 32 * MIB
_MOST_SEARCHED = 10_000


def recent(
    workspace: Workspace, spec: PipelineSpec, device: str | None, most: int
) -> list[Message]:
    """The recent messages that this pipeline would take, whether or not it was running."""
    subscribes = spec.input is not None and spec.input.type != "file"
    held = workspace.hub.recent(spec.name if subscribes else None) if workspace.hub else []
    # The elements of a batch would come twice to a pipeline that also takes their array apart.
    whole_only = any(map(splits, spec.steps))

    def wanted(message: Message) -> bool:
        taken = spec.route.matches(message.path, message.content_type)
        return taken and device in (None, message.device) and not (whole_only and message.depth)

    with closing(_rejected(workspace, None, device)) as stored:
        unmatched = [] if subscribes else _newest(filter(wanted, stored), most)
    found = sorted(chain(unmatched, filter(wanted, held)), key=lambda message: message.time)
    return _newest(reversed(found), most)


def rejected(workspace: Workspace, pipeline: str, device: str | None, most: int) -> list[Message]:
    with closing(_rejected(workspace, pipeline, device)) as stored:
        return _newest(stored, most)


def _newest(newest_first: Iterable[Message], most: int) -> list[Message]:
    """The newest distinct messages. One that several pipelines or rejects have counts once."""
    found: dict[str, Message] = {}
    room = _MOST_BYTES
    for message in newest_first:
        if len(found) == most or room <= 0:
            break
        if message.id not in found:
            found[message.id] = message
            room -= len(message.payload)
    return list(reversed(found.values()))


def _rejected(
    workspace: Workspace, pipeline: str | None, device: str | None
) -> Generator[Message, None, None]:
    with ExitStack() as stack:
        database = workspace.hub.database if workspace.hub else None
        # Opening a store would create it.
        if not database and (workspace.files.root / FOLDER / FILE).is_file():
            stack.callback((database := Database(workspace.files.root)).close)
        if database:
            connection = stack.enter_context(database.read())
            yield from rejects.newest_messages(connection, pipeline, device, _MOST_SEARCHED)
