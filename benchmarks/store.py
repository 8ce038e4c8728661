"""Fills the stream store, and times its queries at two sizes. Every answer is checked.

Queries run in this process, on a store that the filling has left in the page cache.
"""

import json
import random
import statistics
import time
from contextlib import closing

from rowlift.io.store import scans, stream, stream_query
from rowlift.io.store.database import Database
from rowlift.io.store.scans import TimeSpan
from rowlift.io.store.stream_query import Field, Query
from rowlift.model.messages import Message

SIZES = (1_000_000, 10_000_000)
DEVICES = 1000
BATCH = 5000
PAGE = 1000
SECOND = 10**9
HOUR = 3600 * SECOND
START = 472_224 * HOUR
APART = 10 * SECOND // DEVICES
"""So each device reports every ten seconds."""


def time_of(number):
    return START + number * APART


def device_of(number):
    return f"device-{number % DEVICES:04}"


def temperature_of(number):
    return number * 7919 % 401 / 4


def message_of(number):
    payload = b'{"n":%d,"env":{"temp":%.2f,"humidity":%d},"status":"ok"}'
    payload %= (number, temperature_of(number), number % 97)
    return Message(payload, device=device_of(number), time=time_of(number))


def fill(database, numbers):
    """Seconds of the clock and of the processor, not counting the making of the messages."""
    clock = processor = 0
    for start in range(0, len(numbers), BATCH):
        messages = list(map(message_of, numbers[start : start + BATCH]))
        began = time.perf_counter(), time.process_time()
        with database.write() as connection:
            if stream.append(connection, None, messages):
                raise SystemExit("the store refused a message")
        clock += time.perf_counter() - began[0]
        processor += time.process_time() - began[1]
    return clock, processor


def questions(rows, at):
    """Each name, with a call, what to take from each item of its answer, and what is expected."""
    device, hour = device_of(at), TimeSpan(time_of(at), time_of(at) + HOUR - 1)
    own = range(at % DEVICES, rows, DEVICES)
    in_hour = [it for it in own if hour.first <= time_of(it) <= hour.last]
    buckets = {}
    for it in in_hour:
        buckets.setdefault(time_of(it) // (HOUR // 12), []).append(temperature_of(it))
    mean = Field("env.temp", "mean", "avg")
    means = Query(fields=[mean], bucket=HOUR // 12, devices=[device], span=hour)

    def page(devices, span, after=None):
        return lambda it: scans.page(it, stream.select(devices, span), PAGE, after).items

    def number(item):
        return item["data"]["n"]

    deep = page([], TimeSpan(), (time_of(at), at + 1))
    return {
        "first page": (page([], TimeSpan()), number, range(rows)[:PAGE]),
        "deep page": (deep, number, range(at + 1, rows)[:PAGE]),
        "a device's hour": (page([device], hour), number, in_hour),
        "its means by 5 minutes": (
            lambda it: stream_query.run(it, means, PAGE).items,
            lambda item: item["mean"],
            [sum(it) / len(it) for it in buckets.values()],
        ),
        "its latest value": (
            lambda it: [stream_query.latest(it, device, "n")],
            lambda item: item["data"],
            own[-1:],
        ),
    }


def run(settings):
    chance, filled = random.Random(settings.seed), 0
    with closing(Database(settings.scratch)) as database:
        for size in SIZES:
            rows = max(filled + 100, round(size * settings.scale))
            clock, processor = fill(database, range(filled, rows))
            added, filled = rows - filled, rows
            times = {}
            for _ in range(5 * settings.repeat):
                at = chance.randrange(rows // 2, rows * 6 // 10)
                for name, (ask, take, expected) in questions(rows, at).items():
                    began = time.perf_counter()
                    with database.read() as connection:
                        items = ask(connection)
                    times.setdefault(name, []).append(time.perf_counter() - began)
                    if not items or [take(json.loads(it)) for it in items] != list(expected):
                        raise SystemExit(f"wrong answer for {name}")
            print(f"\nstore: {rows:,} messages from {DEVICES:,} devices; the answers are right")
            print(
                f"  filled at {added / clock:,.0f} a second in synced batches of {BATCH:,},"
                f" {processor / added * 1e6:.1f} µs of processor each"
            )
            for name, taken in times.items():
                middle, worst = statistics.median(taken) * 1000, max(taken) * 1000
                print(f"  {name:<24}{middle:8.2f} ms, at worst {worst:.2f}", flush=True)
