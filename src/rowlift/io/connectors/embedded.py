"""The project's own stores, as destinations. A server writes to them without these writers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, TypedDict

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import ABSENT
from rowlift.model.delivery import Batching, Outage, Refusal, Site
from rowlift.model.flow import MessageSink
from rowlift.model.messages import Message

if TYPE_CHECKING:
    from rowlift.io.store.database import Database


class StoreWriter(MessageSink):
    batching = Batching()

    def __init__(self, kind: str, config: object, site: Site) -> None:
        self._kind, self._config, self._folder = kind, config, site.project.folder
        self._database: Database | None = None

    def send(self, messages: Sequence[Message]) -> Sequence[Refusal]:
        from rowlift.io.store.database import Database, StoreError
        from rowlift.io.store.embedded import STORES

        try:
            self._database = self._database or Database(self._folder)
            with self._database.write() as connection:
                return STORES[self._kind](connection, self._config, messages)
        except StoreError as error:
            # Waiting does not mend a store that is damaged, or is of a newer format.
            if error.full or error.locked:
                raise Outage(f"{error.place}: {error.cause}") from None
            raise

    def close(self) -> None:
        if self._database:
            self._database.close()


class NoConfig(TypedDict):
    pass


class StateConfig(TypedDict, total=False):
    path: Annotated[str, "Where in the state, such as `/a/b`. The message's by default.", ABSENT]


def stream(config: NoConfig, site: Site) -> StoreWriter:
    """Add each JSON message to the project's stream store, with its time and device."""
    return StoreWriter("lightdb-stream", config, site)


def state(config: StateConfig, site: Site) -> StoreWriter:
    """Merge each JSON message into its device's state. Keys that it does not mention stay."""
    return StoreWriter("lightdb-state", config, site)


def logs(config: NoConfig, site: Site) -> StoreWriter:
    """Add a log entry from `level`, `module` and `msg`. Other keys become its metadata."""
    return StoreWriter("logs", config, site)


def location(config: NoConfig, site: Site) -> StoreWriter:
    """Keep each device's latest `latitude`, `longitude` and `accuracy`."""
    return StoreWriter("location", config, site)


ENTRIES = [
    declare("lightdb-stream", "destination", stream, messages=True),
    declare("lightdb-state", "destination", state, messages=True),
    declare("logs", "destination", logs, messages=True),
    declare("location", "destination", location, messages=True),
]
