"""Azure Event Hubs, where a batch goes to one partition, whole or not at all."""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, TypedDict

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import BadParameter, Default, parameters_of
from rowlift.catalog.values import Word
from rowlift.catalog.web import URL
from rowlift.io.net.buckets import connection_settings
from rowlift.io.net.cloudevents import envelope
from rowlift.io.net.posting import postponed
from rowlift.model import secrets
from rowlift.model.delivery import Batching, Outage, Refusal, Site
from rowlift.model.errors import Problem
from rowlift.model.extras import needs_extra
from rowlift.model.flow import MessageSink
from rowlift.model.messages import Message
from rowlift.model.specs import MIB

_SECONDS = 10


class Hub(TypedDict):
    conn_str: Annotated[Word, "The connection string of the namespace or of the event hub."]
    topic: Annotated[Word, "The event hub, if `conn_str` names none.", Default(None)]
    endpoint: Annotated[str, "Another address to connect to.", Default(None), URL]


class EventHubsWriter(MessageSink):
    """Send each message to an Azure event hub, as a CloudEvent in JSON.

    A device's messages stay in one partition, and so in order.
    """

    batching = Batching(count=2000, bytes=2 * MIB)

    def __init__(self, config: Hub, site: Site) -> None:
        import logging

        with needs_extra("azure"):
            import azure.eventhub.exceptions

        # Silence the client's log, which would repeat errors on standard error with no secret
        # hidden.
        logging.getLogger("azure.eventhub").addHandler(logging.NullHandler())
        self._azure, self._config = azure.eventhub, config
        self._client: Any = None
        self._partitions: list[str] = []

    def send(self, messages: Sequence[Message]) -> Sequence[Refusal]:
        errors = self._azure.exceptions
        refusals: list[Refusal] = []
        sent: list[int] = []
        try:
            for partition, positions in self._partitioned(messages).items():
                self._send(partition, [(at, messages[at]) for at in positions], sent, refusals)
        # The client's AMQP layer lets errors of many kinds through.
        except Exception as error:
            self.close()
            text = self._without_keys(str(error)).partition("\n")[0][:300]
            denied = isinstance(error, errors.AuthenticationError) or "unauthorized" in text.lower()
            outage = Outage(f"cannot send to Event Hubs: {text}", denied=denied)
            if not sent:
                raise outage from None
            settled = {*sent, *(it.position for it in refusals)}
            refusals += [postponed(at, outage) for at in range(len(messages)) if at not in settled]
        return refusals

    def _partitioned(self, messages: Sequence[Message]) -> dict[str | None, list[int]]:
        """Assign messages to partitions. Partition keys would take one call for each device."""
        if self._client is None:
            self._client = self._azure.EventHubProducerClient.from_connection_string(
                self._config["conn_str"],
                eventhub_name=self._config["topic"],
                custom_endpoint_address=self._config["endpoint"],
                retry_total=0,
                auth_timeout=_SECONDS,
            )
        ids = self._partitions = self._partitions or self._client.get_partition_ids()
        found: dict[str | None, list[int]] = {}
        for at, it in enumerate(messages):
            partition = ids[zlib.crc32(it.device.encode()) % len(ids)] if it.device else None
            found.setdefault(partition, []).append(at)
        return found

    def _send(
        self,
        partition: str | None,
        messages: list[tuple[int, Message]],
        sent: list[int],
        refusals: list[Refusal],
    ) -> None:
        batch = self._client.create_batch(partition_id=partition)
        held: list[int] = []
        for position, message in messages:
            event = self._azure.EventData(envelope(message))
            fits = _added(batch, event)
            if held and not fits:
                self._client.send_batch(batch, timeout=_SECONDS)
                sent += held
                batch, held = self._client.create_batch(partition_id=partition), []
                fits = _added(batch, event)
            if fits:
                held.append(position)
            else:
                cause = f"as sent it is over the event hub's {batch.max_size_in_bytes:,} bytes"
                refusals.append(Refusal(position, Problem(None, "too_large", cause)))
        self._client.send_batch(batch, timeout=_SECONDS)
        sent += held

    def _without_keys(self, text: str) -> str:
        settings = connection_settings(self._config["conn_str"])
        keys = settings.get("sharedaccesskey"), settings.get("sharedaccesssignature")
        return secrets.without(text, keys)

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            with suppress(Exception):
                client.close()


def _added(batch: Any, event: Any) -> bool:
    try:
        batch.add(event)
    except ValueError:
        return False
    return True


def _check(config: Hub) -> None:
    given = connection_settings(config["conn_str"])
    has_key = given.get("sharedaccesskeyname") and given.get("sharedaccesskey")
    if "://" not in given.get("endpoint", "") or not (has_key or "sharedaccesssignature" in given):
        fix = "write Endpoint=sb://HOST/;SharedAccessKeyName=NAME;SharedAccessKey=KEY"
        raise BadParameter("conn_str", "needs a connection string of Event Hubs", fix)
    if not (config["topic"] or given.get("entitypath")):
        raise BadParameter("topic", 'needs the parameter "topic"', "set it to the event hub's name")


ENTRIES = [
    declare(
        "azure-event-hubs",
        "destination",
        EventHubsWriter,
        parameters=parameters_of(Hub),
        check=_check,
        messages=True,
    )
]
