"""Why a message was not accepted, or a batch not run. The store raises its own `StoreError`."""

from __future__ import annotations

from rowlift.model.errors import RunError


class Abandoned(BaseException):
    """The work was cut short by a reload or a stop. Its messages are not at fault."""


class WorkerFailed(Exception):
    """A worker failed outside any call, so nothing names the message at fault."""


class Backlogged(RunError):
    """A backlog that the message would join is full."""

    def __init__(self, after: int, what: str = "a pipeline") -> None:
        super().__init__(f"too many messages are waiting for {what}", "send it again later")
        self.after = after
        """The seconds to wait before sending it again."""


class Conflict(RunError):
    """The device has used the idempotency key for another message."""

    def __init__(self) -> None:
        super().__init__(
            "this Idempotency-Key was already used for another message",
            "give each message a key of its own",
        )
