"""What a command or a caller may say about one run."""

from __future__ import annotations

import os
from collections.abc import Sequence

from msgspec import Struct

from rowlift.engine.plan import Policy
from rowlift.io.store.folder import state_folder
from rowlift.model.defaults import CALL_SECONDS, RETRY_SECONDS
from rowlift.runtime.verdicts import Tolerance


class Options(Struct, frozen=True, kw_only=True):
    inputs: Sequence[str] = ()
    output: str | None = None
    input_format: str | None = None
    output_format: str | None = None
    rejects: str | None = None
    report: str | None = None
    tolerance: Tolerance = Tolerance()
    lift: bool = True
    timeout: float = CALL_SECONDS
    retry_for: float = RETRY_SECONDS
    """How long a destination may take nothing before the run fails."""
    state: str | None = None
    """The folder for what is remembered between runs, if not `.rowlift` beside the pipeline."""
    trial: bool = False
    """Whether an incremental input is read from its start, with no state used or saved."""
    redeliver: bool = False
    """Whether a replay delivers even what an earlier replay did."""
    pdb: bool = False
    """Whether a call that raises opens the debugger. Nothing is lifted then."""
    tracebacks: bool = False

    def policy(self, folder: str) -> Policy:
        """How to run the pipeline whose file is in `folder`."""
        cache = os.path.abspath(self.state or state_folder(folder))
        return Policy(
            lift=self.lift and not self.pdb,
            timeout=self.timeout,
            retry_for=self.retry_for,
            cache=cache,
            pdb=self.pdb,
            tracebacks=self.tracebacks,
        )
