"""Shorthands for pipelines of messages."""

import json
from types import SimpleNamespace

from rowlift.io.formats.messages import MessageChunk
from rowlift.model.messages import Message
from rowlift.runtime.routing import prepare_served

HOOK = {"destination": {"type": "webhook", "parameters": {"url": "$UNSET_HOOK_URL"}}}
"""A destination of messages, which these tests never open."""
BATCH = {"destination": {"type": "batch"}}


class Flow:
    """A served plan, whose results are given by port for the ports that got something."""

    def __init__(self, spec, catalog, pool, *, timeout):
        self.plan, self._pool = prepare_served(spec, catalog, pool, timeout), pool

    def run(self, messages, replays=None):
        chunk = MessageChunk(messages, replays or {})
        result = self._pool.submit("execute", self.plan, chunk).result()
        parts = [(port, part) for port, part in sorted(result.parts.items()) if part.count]
        return SimpleNamespace(
            deliveries={port: list(part.data) for port, part in parts},
            lineages={port: list(part.lineages) for port, part in parts},
            rejects=[reject for _, reject in result.dropped],
            rejected=[origin for origin, _ in result.dropped],
            filtered=result.filtered,
            found=result.found,
            missed=result.missed,
        )


def payload_step(key, **parameters):
    return {"transformer": {"type": key, "parameters": parameters}}


def to_file(name):
    return {"name": name, "destination": {"path": f"{name}.jsonl"}}


def sent(value, *content_type, **facts):
    payload = value if isinstance(value, bytes) else json.dumps(value).encode()
    return Message(payload, *content_type, **{"device": "d1", "id": "e1", "time": 5} | facts)


def payloads(routed, port=0):
    return [message.payload for message in routed.deliveries.get(port, ())]


def values(routed, port=0):
    return list(map(json.loads, payloads(routed, port)))


def codes(routed):
    return list(zip(routed.rejected, (it.errors[0].code for it in routed.rejects), strict=True))
