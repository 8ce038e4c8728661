"""Shows a pipeline's saved state, and changes it for a backfill."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from msgspec import Struct, to_builtins

from rowlift.catalog.paths import from_project
from rowlift.io.connectors.new_files import ENTRY
from rowlift.model.errors import PipelineError, Place, nearest
from rowlift.model.flow import CURSOR
from rowlift.model.secrets import printable
from rowlift.runtime.resuming.checkpoints import FILE, Checkpoints, Identity, PastRun
from rowlift.runtime.resuming.recovery import refuse_edits
from rowlift.runtime.verdicts import Verdict

_SHOWN = 10


class ReadFile(Struct, frozen=True):
    name: str
    """Its path from the pipeline's folder, or its address."""
    read: int
    """How many bytes have been read."""
    size: int


class State:
    """What the runs of one pipeline have read. Changing it is refused while one is going on."""

    def __init__(self, folder: str, identity: Identity, project: str, has_cursor: bool) -> None:
        self.path = os.path.join(folder, FILE)
        self._folder, self._identity = folder, identity
        self._project, self._has_cursor = project, has_cursor

    def _read(self) -> tuple[dict[str, bytes], list[PastRun], list[str]]:
        """The entries, the runs, and anything that the next run will have to say."""
        if not os.path.exists(self.path):
            return {}, [], []
        with closing(Checkpoints(self._folder, self._identity, lock=False)) as checkpoints:
            notes = ["a commit is unfinished, and the next run settles it"] * bool(
                checkpoints.pending
            )
            if checkpoints.is_new and checkpoints.relatives():
                notes.append("it had another state before an edit, which --adopt takes over")
            return checkpoints.entries(), checkpoints.runs(), notes

    def _files(self, entries: dict[str, bytes]) -> list[ReadFile]:
        each = ((it, ENTRY.decode(entries[it])) for it in entries if self._identity.kind == "file")
        return [ReadFile(name, entry.read, entry.stamp.size) for name, entry in each if entry.read]

    @property
    def files(self) -> list[ReadFile]:
        """The files that have been read, in order of name."""
        return self._files(self._read()[0])

    @property
    def cursor(self) -> str | None:
        """The value that a database's cursor has reached."""
        return self.as_dict()["cursor"] if self._has_cursor else None

    @property
    def runs(self) -> list[PastRun]:
        """The last 100 runs, newest first."""
        return self._read()[1]

    def as_dict(self) -> dict[str, Any]:
        entries, runs, notes = self._read()
        cursor = entries[CURSOR].decode() if self._has_cursor and CURSOR in entries else None
        found = {"pipeline": self._identity.name, "path": self.path, "cursor": cursor}
        more = {"files": self._files(entries), "runs": runs, "notes": notes}
        return dict(to_builtins(found | more))

    def forget(self, *files: str | os.PathLike[str]) -> None:
        """Have the next run read these files again. What was written from them stays."""
        with self._editing() as checkpoints:
            known = [it.name for it in self._files(checkpoints.entries())]
            checkpoints.move({self._key_of(os.fspath(it), set(known)): None for it in files})

    def _key_of(self, file: str, known: set[str]) -> str:
        folder, name = os.path.split(file)
        places = (from_project(folder or ".", self._project, it) for it in (True, False))
        for key in (*(os.path.join(it, name) for it in places), file):
            if key in known:
                return key
        # A bare name, as `source_field` gives it, will do if only one file has it.
        if len(ending := sorted(it for it in known if it.endswith(f"/{file}"))) == 1:
            return ending[0]
        close = ending[0] if ending else nearest(file, sorted(known)[:10_000])
        fix = f"give its name as rowlift state shows it{f', such as {close}' if close else ''}"
        cause = "several files of this name were read" if ending else "no run has read this file"
        raise PipelineError(cause, fix, Place(file))

    def set_cursor(self, value: object) -> None:
        """Have the next run start with the rows whose cursor is at this value."""
        if not self._has_cursor:
            fix = "to read files again, use --forget or --reset"
            raise PipelineError("this pipeline's input has no cursor", fix)
        with self._editing() as checkpoints:
            checkpoints.move(dict.fromkeys(checkpoints.entries()) | {CURSOR: str(value).encode()})

    def reset(self) -> None:
        """Have the next run read everything, and its steps start afresh. What was written stays."""
        with closing(Checkpoints(self._folder, self._identity)) as checkpoints:
            checkpoints.reset()

    def adopt(self) -> None:
        """Take over the state that the pipeline had before its name, input or output changed."""
        own = self._identity
        with closing(Checkpoints(self._folder, own)) as checkpoints:
            if not checkpoints.is_new:
                cause = "this pipeline has a state of its own already"
                raise PipelineError(cause, "run it as it is", Place(self.path))
            found = checkpoints.relatives() or [
                it for it in checkpoints.others() if it.name == own.name
            ]
            if len(found := [it for it in found if it.kind == own.kind]) != 1:
                cause = f"{'more than one' if found else 'no'} earlier state fits this pipeline"
                fix = "change only one of its name, input and output at a time, or use --reset"
                raise PipelineError(cause, fix, Place(self.path))
            with closing(Checkpoints(self._folder, found[0])) as earlier:
                checkpoints.adopt(earlier)

    @contextmanager
    def _editing(self) -> Iterator[Checkpoints]:
        with closing(Checkpoints(self._folder, self._identity)) as checkpoints:
            refuse_edits(checkpoints)
            if checkpoints.pending:
                cause = "the last run was cut off as it committed"
                raise Verdict(cause, "run the pipeline once more first", Place(self.path))
            yield checkpoints

    def __repr__(self) -> str:
        about = self.as_dict()
        files, runs = about["files"], about["runs"]
        lines = [
            f"{about['pipeline']}: state in {self.path}",
            *(f"  {it}" for it in about["notes"]),
        ]
        if about["cursor"] is not None:
            lines.append(f"cursor: {about['cursor']}")
        if files:
            some = f", of which these are the last {_SHOWN} by name" * (len(files) > _SHOWN)
            lines.append(f"files read: {len(files):,}{some}")
            lines += [_file_line(**it) for it in files[-_SHOWN:]]
        lines.append("latest runs:" if runs else "no runs yet")
        lines += [_run_line(PastRun(**it)) for it in runs[:_SHOWN]]
        return printable("\n".join(lines))


def _file_line(name: str, read: int, size: int) -> str:
    return f"  {name}  {read:,}{f' of {size:,}' if size > read else ''} bytes"


def _run_line(run: PastRun) -> str:
    started = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(run.started))
    counts = f"read {run.read:,}, written {run.written:,}, rejected {run.rejected:,}"
    if run.seconds is None:
        return f"  {started}  {counts}; still running, or killed"
    failure = f"; failed: {run.error.splitlines()[0]}" if run.error else ""
    return f"  {started}  {counts}, in {run.seconds:.2f} s{failure}"
