"""Shorthands for pipelines of messages."""

import json

from rowlift.model.messages import Message

HOOK = {"destination": {"type": "webhook", "parameters": {"url": "$UNSET_HOOK_URL"}}}
"""A destination of messages, which these tests never open."""
BATCH = {"destination": {"type": "batch"}}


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
    return [(it.origin, it.errors[0].code) for it in routed.rejects]
