"""Google Cloud Pub/Sub.

It stands on the client's plain `publish` call, which takes a whole request or none of it. The
batching layer above that call would retry for ten minutes, with a future for each message.
"""

import os
import re
from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import BadParameter, Default, parameters_of
from rowlift.catalog.values import Word
from rowlift.catalog.web import URL
from rowlift.io.connectors.cloud_calls import check_size, in_halves
from rowlift.io.connectors.service_account import KEY
from rowlift.io.net import google_credentials
from rowlift.io.net.cloudevents import envelope
from rowlift.model.delivery import Batching, Outage, Refusal, Site
from rowlift.model.extras import needs_extra
from rowlift.model.flow import MessageSink
from rowlift.model.messages import Message
from rowlift.model.specs import MIB

_REQUEST_BYTES = 10_000_000
_ATTRIBUTES = {"content-type": "application/cloudevents+json"}
_TOPIC = re.compile(r"(projects/[^/\s]+/topics/)?[A-Za-z][\w.~+%-]{2,254}", re.ASCII)


class Topic(TypedDict):
    topic: Annotated[Word, "`projects/P/topics/T`, or a name in the project of the credentials."]
    service_account: Annotated[
        dict[str, Any], "Leave it out for Google's default credentials.", Default(None), KEY
    ]
    endpoint: Annotated[
        str, "Another address. One with `http://` is sent no credentials.", Default(None), URL
    ]


class PubSubWriter(MessageSink):
    """Publish each message to a Google Cloud Pub/Sub topic, as a CloudEvent in JSON."""

    batching = Batching(count=1000, bytes=6 * MIB)

    def __init__(self, config: Topic, site: Site) -> None:
        with needs_extra("gcp"):
            from google.pubsub_v1 import PublishRequest

        self._config, self._request = config, PublishRequest
        self._client: Any = None
        self._topic = ""

    def send(self, messages: Sequence[Message]) -> Sequence[Refusal]:
        from google.api_core.exceptions import GoogleAPICallError
        from google.auth.exceptions import GoogleAuthError

        try:
            self._client = self._client or self._connect()
            return in_halves(self._publish, list(map(envelope, messages)))
        except GoogleAPICallError as error:
            # A channel that has failed waits for up to two minutes before it connects again.
            self.close()
            cause = f"cannot publish to Pub/Sub: {type(error).__name__}: {error.message[:300]}"
            raise Outage(cause, denied=error.code in (401, 403)) from None
        except GoogleAuthError as error:
            cause = f"Google's default credentials do not work ({type(error).__name__})"
            raise Outage(f"{cause}; set service_account", denied=True) from None

    def _publish(self, events: list[bytes]) -> list[Refusal]:
        request = self._request.pb()(topic=self._topic)
        for event in events:
            request.messages.add(data=event, attributes=_ATTRIBUTES)
        check_size(request.ByteSize(), _REQUEST_BYTES, "Pub/Sub")
        self._client.publish(self._request.wrap(request), retry=None, timeout=20)
        return []

    def _connect(self) -> Any:
        import grpc
        from google.pubsub_v1 import PublisherClient
        from google.pubsub_v1.services.publisher.transports import PublisherGrpcTransport

        emulator, endpoint = os.environ.get("PUBSUB_EMULATOR_HOST"), self._config["endpoint"]
        endpoint = endpoint or (f"http://{emulator}" if emulator else "")
        address = endpoint.rpartition("//")[2].rstrip("/")
        key = self._config["service_account"]
        if endpoint.lower().startswith("http://"):
            self._topic = self._named((key or {}).get("project_id"))
            own = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
            channel = grpc.insecure_channel(address, own)
            return PublisherClient(transport=PublisherGrpcTransport(channel=channel))
        try:
            credentials, project = google_credentials.load(key)
        except ValueError as error:
            raise Outage(str(error), denied=True) from None
        self._topic = self._named(project)
        options = {"api_endpoint": address} if address else None
        return PublisherClient(credentials=credentials, client_options=options)

    def _named(self, project: str | None) -> str:
        if "/" in (topic := self._config["topic"]):
            return topic
        if not (project := project or os.environ.get("GOOGLE_CLOUD_PROJECT")):
            fix = f"write it as projects/PROJECT/topics/{topic}"
            raise Outage(f"the project of the topic is not known; {fix}", denied=True)
        return f"projects/{project}/topics/{topic}"

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            client.transport.close()


def _check(config: Topic) -> None:
    if not _TOPIC.fullmatch(config["topic"]):
        fix = "write projects/PROJECT/topics/NAME, or a name of 3 or more characters"
        raise BadParameter("topic", "needs the name of a Pub/Sub topic", fix)


ENTRIES = [
    declare(
        "gcp-pubsub",
        "destination",
        PubSubWriter,
        parameters=parameters_of(Topic),
        check=_check,
        messages=True,
    )
]
