"""What the designer works with, for as long as the server runs."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, cast

from fastapi import Depends, FastAPI
from msgspec import Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection

from rowlift.catalog import Catalog
from rowlift.model.secrets import printable
from rowlift.server.designer.kept import scratch_folder
from rowlift.server.designer.preview_workers import PreviewWorkers
from rowlift.server.designer.project import ProjectFiles
from rowlift.server.designer.runs import Runs
from rowlift.server.designer.uploads import Uploads
from rowlift.server.hub import Hub
from rowlift.server.tasks import TaskFiles

_PREVIEWS_AT_ONCE = 4
_SECONDS_BETWEEN_SWEEPS = 60


class Opening(Struct, frozen=True):
    """A project that is only designed, and not served."""

    folder: str
    catalog: Callable[[], Catalog]
    pipeline: str | None = None
    input: str | None = None


OPENING: ContextVar[Opening | None] = ContextVar("opening", default=None)
"""Set around a server of an empty folder, so that the project's own pipelines stay idle."""


class Workspace:
    def __init__(self, hub: Hub, opening: Opening | None, scratch: Path) -> None:
        self.hub = None if opening else hub
        self.opening = opening or Opening(hub.settings.folder, lambda: hub.catalog)
        self.catalog = self.opening.catalog
        self.scratch = scratch
        self.files = ProjectFiles(self.opening.folder)
        self.tasks = TaskFiles(self.opening.folder)
        self.uploads = Uploads(scratch / "samples")
        self.given = self.uploads.give(self.opening.input) if self.opening.input else None
        self.runs = Runs(scratch / "runs")
        self.previews, self.liftings = PreviewWorkers(), PreviewWorkers()
        """Separate workers, since lifting imports Polars, and a preview must not wait."""
        self.turns = asyncio.Semaphore(_PREVIEWS_AT_ONCE)
        folders = (
            rf"{re.escape(str(scratch))}/\w+/\w+/|{re.escape(os.path.join(self.files.root, ''))}"
        )
        self._folders = re.compile(rf"(?<![\w/])(?:{folders})(?=\S)")

    def shown(self, text: str) -> str:
        """A message with secrets hidden, and with files named as the page names them."""
        return self._folders.sub("", printable(text))

    def sweep(self) -> None:
        self.uploads.kept.expire()
        self.runs.ended.expire()
        self.previews.forget_samples()

    def close(self) -> None:
        for part in self.previews, self.liftings, self.runs:
            part.close()


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    with scratch_folder() as scratch:
        app.state.workspace = workspace = Workspace(app.state.hub, OPENING.get(), scratch)
        sweeping = asyncio.create_task(_keep_sweeping(workspace))
        try:
            yield
        finally:
            sweeping.cancel()
            workspace.close()


async def _keep_sweeping(workspace: Workspace) -> None:
    while True:
        await asyncio.sleep(_SECONDS_BETWEEN_SWEEPS)
        await run_in_threadpool(workspace.sweep)


async def _workspace(connection: HTTPConnection) -> Workspace:
    return cast(Workspace, connection.app.state.workspace)


TheWorkspace = Annotated[Workspace, Depends(_workspace)]
