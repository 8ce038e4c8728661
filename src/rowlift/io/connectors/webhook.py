"""Posting each message to an address, as a CloudEvent in binary mode."""

from typing import Annotated, TypedDict

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import Default
from rowlift.catalog.web import HEADERS, URL
from rowlift.model.delivery import Site
from rowlift.model.flow import MessageSink
from rowlift.model.messages import Message


class Webhook(TypedDict):
    url: Annotated[str, "Where to post.", URL]
    headers: Annotated[dict[str, str], "Added to each request.", Default({}), HEADERS]


def webhook(config: Webhook, site: Site) -> MessageSink:
    """Post each payload to an address, with its metadata in CloudEvent headers.

    Every attempt at one delivery has the same `Idempotency-Key`.
    """
    from rowlift.io.net import cloudevents
    from rowlift.io.net.http import Client, Reply
    from rowlift.io.net.posting import Poster

    client = Client(config["url"], config["headers"])

    def post(message: Message) -> Reply:
        headers = {**cloudevents.headers(message), "Idempotency-Key": message.key}
        return client.post(message.payload, headers)

    return Poster(client, post)


ENTRIES = [declare("webhook", "destination", webhook, messages=True)]
