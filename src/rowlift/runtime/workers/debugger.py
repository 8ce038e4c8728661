"""pdb in a worker, which has no terminal. Its commands and its output go through the supervisor."""

from __future__ import annotations

import io
import pdb
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from rowlift.engine.blame import owner_of, traceback_of
from rowlift.model.errors import RunError

Ask = Callable[..., Any]


class _Terminal(io.StringIO):
    """Keeps what pdb writes until it next reads."""

    def __init__(self, ask: Ask) -> None:
        super().__init__()
        self._ask = ask

    def readline(self, size: int | None = -1) -> str:  # type: ignore[override]
        text = self.getvalue()
        self.seek(self.truncate(0))
        # With nobody to type commands, the run goes on.
        return self._ask("prompt", text) or "continue\n"


class Debugger(pdb.Pdb):
    def __init__(self, ask: Ask) -> None:
        terminal = _Terminal(ask)
        super().__init__(stdin=terminal, stdout=terminal, nosigint=True, readrc=False)
        self._ask = ask
        self._own: FrameType | None = None

    def stop_here(self, frame: FrameType) -> bool:
        """Stepping passes over rowlift's own code, and so goes on to the next call."""
        return not _is_rowlifts(frame) and super().stop_here(frame)

    def do_continue(self, arg: str) -> bool | None:
        self._ask("release")
        return super().do_continue(arg)

    def do_quit(self, arg: str) -> bool | None:
        self.clear_all_breaks()
        sys.settrace(None)
        raise RunError("stopped from the debugger")

    do_c = do_cont = do_continue
    do_q = do_exit = do_quit

    def post_mortem(self, error: BaseException) -> None:
        """Stop in the innermost frame of the user's own code, if the error has one."""
        step, own = error.__traceback__, None
        while step:
            own = step if owner_of(step.tb_frame.f_code.co_filename) == "user" else own
            step = step.tb_next
        if own:
            self._own = own.tb_frame
            self.message(traceback_of(error))
            self.reset()
            self.interaction(None, error.__traceback__)
            self._ask("release")
            sys.settrace(None)

    def get_stack(self, f: FrameType | None, t: Any) -> tuple[list[tuple[FrameType, int]], int]:
        stack, position = super().get_stack(f, t)
        shown = [it for it in stack if not _is_rowlifts(it[0])]
        frames = [frame for frame, _ in shown]
        current = self._own if f is None else stack[position][0]
        return (shown, frames.index(current)) if current in frames else (stack, position)


def _is_rowlifts(frame: FrameType) -> bool:
    # The outermost frame starts the worker. A coroutine that has ended has no caller either.
    starts = frame.f_back is None and frame.f_code.co_name == "<module>"
    return starts or owner_of(frame.f_code.co_filename) == "rowlift"
