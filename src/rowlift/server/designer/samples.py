"""Takes a sample of pasted, stored or generated data once, so that it holds still during edits."""

from __future__ import annotations

import binascii
import re
import time
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from pydantic import Field

from rowlift.document import quoted
from rowlift.model.errors import PipelineError
from rowlift.model.messages import JSON
from rowlift.server.designer.requests import MOST_RECORDS, Strict
from rowlift.server.designer.uploads import Upload
from rowlift.server.designer.workspace import Workspace
from rowlift.store.database import FILE, FOLDER, Database
from rowlift.store.times import time_text

_MOST_STORED_BYTES = 32 << 20


class Pasted(Strict):
    kind: Literal["pasted"]
    payloads: list[str] = Field(min_length=1, max_length=MOST_RECORDS)
    encoding: Literal["text", "hex", "base64"] = "text"
    content_type: str = JSON
    device: str | None = None
    path: str = "/"


class Stored(Strict):
    kind: Literal["stored"]
    device: str | None = None


class Generated(Strict):
    kind: Literal["task"]
    task: str
    step: str


Recipe = Annotated[Pasted | Stored | Generated, Field(discriminator="kind")]


def take(workspace: Workspace, recipe: Recipe) -> Upload:
    if isinstance(recipe, Generated):
        return _generated(workspace, recipe)
    messages = _pasted(recipe) if isinstance(recipe, Pasted) else _stored(workspace, recipe.device)
    return _kept(workspace, "messages", map(msgspec.json.encode, messages))


def _kept(workspace: Workspace, format: str, lines: Iterable[bytes]) -> Upload:
    with workspace.uploads.adding("sample.jsonl", format) as upload:
        Path(upload.path).write_bytes(b"".join(line + b"\n" for line in lines))
    return upload


def _pasted(pasted: Pasted) -> list[dict[str, Any]]:
    shared = {
        "content_type": pasted.content_type,
        "device": pasted.device,
        "time": time_text(time.time_ns() // 10**9 * 10**9),
        "path": "/" + pasted.path.removeprefix("/"),
    }
    return [
        shared | {"data_base64": _payload(text, pasted.encoding, number)}
        for number, text in enumerate(pasted.payloads, 1)
    ]


def _payload(text: str, encoding: str, number: int) -> bytes:
    try:
        if encoding == "hex":
            return bytes.fromhex(re.sub(r"0[xX]|[\s,:]", "", text))
        if encoding == "base64":
            return binascii.a2b_base64(text.strip(), strict_mode=True)
    except ValueError:
        cause = f"message {number} is not {encoding}: {quoted(text)}"
        raise PipelineError(cause, "correct it, or say how it is written") from None
    return text.encode()


def _stored(workspace: Workspace, device: str | None) -> list[dict[str, Any]]:
    """The newest, newest first."""
    messages: list[dict[str, Any]] = []
    query = f"SELECT time, device, data FROM stream {'WHERE device = ?' if device else ''}"
    with ExitStack() as stack:
        database = workspace.hub.database if workspace.hub else None
        # Opening a store would create it.
        if not database and (workspace.files.root / FOLDER / FILE).is_file():
            stack.callback((database := Database(workspace.files.root)).close)
        if database:
            connection, room = stack.enter_context(database.read()), _MOST_STORED_BYTES
            query += f" ORDER BY time DESC LIMIT {MOST_RECORDS}"
            for moment, sender, data in connection.execute(query, [device] if device else []):
                message = {
                    "device": sender or None,
                    "time": time_text(moment),
                    "content_type": JSON,
                }
                messages.append(message | {"data_base64": data.encode()})
                if (room := room - len(data)) < 0:
                    break
    if not messages:
        cause = f"no message{f' of {quoted(device)}' if device else ''} is stored"
        raise PipelineError(cause, "a pipeline stores them with the destination lightdb-stream")
    return messages


def _generated(workspace: Workspace, wanted: Generated) -> Upload:
    from rowlift.generate import open_dataset

    plan, step = workspace.tasks.step(wanted.step, workspace.tasks.task(wanted.task))
    with open_dataset(plan) as dataset:
        for index, (_, candidate) in enumerate(dataset.steps):
            if candidate is step:
                rows = dataset.rows(index, 0, min(dataset.records(index).count, MOST_RECORDS))
                with workspace.uploads.adding("sample.parquet", "parquet") as upload:
                    rows.write_parquet(upload.path)
                return upload
    cause = f"step {quoted(step.name)} generates no records"
    raise PipelineError(cause, "enable it and its task, or choose another", step.place)
