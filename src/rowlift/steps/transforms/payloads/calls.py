"""Asking a server for a message's new payload."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, TypedDict

import msgspec

from rowlift.catalog.declaration import Example, declare
from rowlift.catalog.parameters import Default
from rowlift.catalog.web import HEADERS, URL
from rowlift.io.net import cloudevents
from rowlift.io.net.http import Client, Reply
from rowlift.model import secrets
from rowlift.model.current import CURRENT
from rowlift.model.delivery import Outage
from rowlift.model.errors import Invalid, Problem, Retry
from rowlift.model.messages import BINARY, JSON, TEXT, Message, derived_id
from rowlift.steps.transforms.payloads.common import check_size, json_text, with_json, with_payload

_TIMEOUT = 30.0
CONNECTIONS = 1024
"""The most idle connections that are kept, which leaves room for a high `concurrency`."""
_SHORTEST_SECRET = 6
"""Shorter secrets are not searched for, since they would occur by chance in answers."""


class _Passing(Retry, Invalid):
    """A failure that is worth another try, and otherwise rejects the message with its own code."""

    def __init__(self, problem: Problem, after: float | None) -> None:
        Invalid.__init__(self, problem)
        self.after = after or 0


def ask(client: Client, body: bytes, headers: Mapping[str, str]) -> Reply:
    """Post, and return a whole successful reply. Raises Invalid."""
    try:
        reply = client.post(body, headers, most=CURRENT.limits.message_bytes)
        if reply.ok:
            check_size(len(reply.body))
            if reply.whole:
                return reply
            raise Outage("the server's answer broke off")
        refusal = client.refusal(reply)
        problem, retry, after = refusal.problem, refusal.retry, refusal.after
    except Outage as outage:
        problem = Problem(None, "denied" if outage.denied else "unavailable", outage.cause)
        retry, after = not outage.denied, outage.after
    raise _Passing(problem, after) if retry else Invalid(problem)


class Webhook(TypedDict):
    url: Annotated[str, "Where to post.", URL]
    headers: Annotated[dict[str, str], "Added to each request.", Default({}), HEADERS]
    embed: Annotated[
        bool,
        "If both are JSON, whether to keep the payload under `input`, with the answer under"
        " `output`.",
        Default(False),
    ]


def _with_client(config: Webhook) -> dict[str, Any]:
    client = Client(config["url"], config["headers"], timeout=_TIMEOUT, connections=CONNECTIONS)
    return {**config, "client": client, "secrets": secrets.spellings(_secrets_sent(config))}


def _secrets_sent(config: Webhook) -> list[str]:
    """The secrets in a request, with parts that may be echoed alone, such as a bearer token."""
    from urllib.parse import unquote, urlsplit

    in_headers = [it for text in config["headers"].values() for it in secrets.given_in(text)]
    found = in_headers + [it.split()[1] for it in in_headers if len(it.split()) == 2]
    address = urlsplit(config["url"])
    parts = [address.password or ""]
    # Words without a digit are more likely the name of an API than its key.
    parts += re.findall(r"(?=[\w.~+%-]*\d)[\w.~+%-]{12,}", f"{address.path}?{address.query}")
    for value in secrets.given_in(config["url"]):
        found += [value, *(unquote(it) for it in parts if it in value)]
    return [it for it in found if len(it) >= _SHORTEST_SECRET]


def webhook(message: Message, config: dict[str, Any]) -> Message:
    """Post the payload with CloudEvent headers, and go on with the answer in its place."""
    return _in_place_of(message, _answer_to(message, config, cloudevents.headers(message)), config)


def webhook_batch(messages: list[Message], config: dict[str, Any]) -> list[Message]:
    """Post the payloads as one JSON array. The answer is an array with an element for each."""
    body = b"[%b]" % b",".join(map(json_text, messages))
    together = Message(body, id=derived_id(messages[0].id, "".join(it.id for it in messages)))
    answer = _answer_to(together, config, {"Content-Type": JSON})
    try:
        elements = msgspec.json.decode(json_text(answer), type=list[msgspec.Raw])
    except (Invalid, msgspec.ValidationError):
        raise Invalid.because("bad_answer", "the answer to a batch is not a JSON array") from None
    if len(elements) != len(messages):
        cause = f"the answer to a batch of {len(messages)} has {len(elements)} elements"
        raise Invalid.because("bad_answer", cause)
    pairs = zip(messages, map(bytes, elements), strict=True)
    return [_in_place_of(it, with_payload(it, own, JSON), config) for it, own in pairs]


def _answer_to(message: Message, config: dict[str, Any], headers: Mapping[str, str]) -> Message:
    # Two steps may call out for one event, and a server must not take the second for a repeat.
    key = derived_id(message.id, config["url"] + message.payload.decode("latin-1"))
    reply = ask(config["client"], message.payload, {**headers, "Idempotency-Key": key})
    if not reply.body:
        cause = f"the server answered {reply.status} with nothing to take the payload's place"
        raise Invalid.because("empty_answer", f"{cause}; to only notify it, use a destination")
    if any(it in reply.body and it not in message.payload for it in config["secrets"]):
        cause = "the server's answer holds a secret that it was sent"
        fix = "have the server leave it out or, if it is no secret, write it in the pipeline"
        raise Invalid.because("secret_in_answer", f"{cause}; {fix}")
    return with_payload(message, reply.body, reply.content_type or BINARY)


def _in_place_of(message: Message, answer: Message, config: dict[str, Any]) -> Message:
    if not (config["embed"] and message.content_type == answer.content_type == JSON):
        return answer
    given = json_text(message)
    try:
        output = json_text(answer)
    except Invalid as invalid:
        raise Invalid.because("bad_answer", f"the server's answer is {invalid}") from None
    return with_json(message, b'{"input":%b,"output":%b}' % (given, output))


_UPPER = {"url": "http://localhost:8080/upper"}
ENTRIES = [
    declare(
        "webhook",
        "payload",
        webhook,
        Example("A server that capitalises", Message(b"on", TEXT), _UPPER, Message(b"ON", TEXT)),
        Example(
            "Keep the question",
            Message(b'"on"'),
            {**_UPPER, "embed": True},
            Message(b'{"input":"on","output":"ON"}'),
        ),
        setup=_with_client,
        calls_out=True,
        on_batches=webhook_batch,
    )
]
