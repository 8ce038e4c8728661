"""Puts messages into a store, and reads them back as a query does."""

import json

from rowlift.io.store import scans, stream
from rowlift.io.store.embedded import STORES
from rowlift.io.store.scans import TimeSpan
from rowlift.model.messages import Message

SECOND = 10**9


def message(payload, device="d1", time=0, **more):
    """Text is the payload as written, and any other value is encoded."""
    if not isinstance(payload, bytes):
        payload = (payload if isinstance(payload, str) else json.dumps(payload)).encode()
    return Message(payload, device=device, time=time, **more)


def put(database, *messages, to="lightdb-stream", **config):
    """The code of each refusal, by position."""
    with database.write() as connection:
        refusals = STORES[to](connection, config, messages)
    assert not any(refusal.retry for refusal in refusals)
    return {refusal.position: refusal.problem.code for refusal in refusals}


def items(database, selection=None):
    with database.read() as connection:
        page = scans.page(connection, selection or stream.select((), TimeSpan()), scans.MOST_ROWS)
    return [json.loads(item) for item in page.items]


def payloads(database):
    return [item["data"] for item in items(database)]
