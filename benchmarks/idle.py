"""The memory of a server with many pipelines, each of which has had one message and is idle."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event

import psutil

from tests.server.support import Server

PIPELINES = 1000
MOST_MIB = 500
IDLE_SECONDS = 15
CODE = """\
import re

SPACES = re.compile(" +")

def transform(row):
    return {{"site": SPACES.sub(" ", row["site"]).strip(), "n": {number}}}
"""


def built_ins(server, number):
    return [{"fields": {"site": {"type": "trim"}}}, {"filter": {"type": "dedupe"}}]


def inline(server, number):
    return [{"transformer": {"code": CODE.format(number=number)}}]


def module(server, number):
    server.folder.write(f"pipelines/module_{number}.py", CODE.format(number=number))
    return [{"transformer": {"function": f"module_{number}:transform"}}]


KINDS = {"Built-ins": built_ins, "Inline code": inline, "A module each": module}


def _usage(server):
    """The processes, and their resident MiB, counting shared pages in each."""
    top, sizes = psutil.Process(server.process.pid), []
    for process in top, *top.children(recursive=True):
        with suppress(psutil.Error):
            sizes.append(process.memory_info().rss)
    return len(sizes), sum(sizes) / 2**20


def _peak(server, done):
    seen = [(0, 0)]
    while not done.wait(0.05):
        with suppress(AttributeError):
            seen.append(_usage(server))
    return map(max, zip(*seen, strict=True))


def _measure(server, steps_of, count):
    for number in range(count):
        steps = [*steps_of(server, number), {"destination": {"type": "lightdb-stream"}}]
        server.pipeline(f"p{number}", {"filter": {"path": f"/{number}"}, "steps": steps})

    def send(number):
        server.ingest({"site": " north hall "}, f"/{number}").raise_for_status()

    done = Event()
    with ThreadPoolExecutor(17) as threads:
        peak = threads.submit(_peak, server, done)
        try:
            server.start()
            list(threads.map(send, range(count)))
            stored = server.wait_for_items("/api/stream", count)
            assert [it["data"]["site"] for it in stored] == ["north hall"] * count
            time.sleep(IDLE_SECONDS)
        finally:
            done.set()
    return (*_usage(server), psutil.Process(server.process.pid).num_threads(), *peak.result())


def run(settings):
    count = int(PIPELINES * settings.scale)
    print(f"\n{count:,} pipelines, idle after one message each. The limit is {MOST_MIB} MiB.\n")
    print("| Steps | Processes | MiB | Server's threads | Most processes | Most MiB |")
    print("|---|---|---|---|---|---|")
    for name, steps_of in KINDS.items():
        (folder := settings.scratch / steps_of.__name__).mkdir()
        with Server(folder) as server:
            figures = _measure(server, steps_of, count)
        print(f"| {name} | {' | '.join(f'{it:,.0f}' for it in figures)} |", flush=True)
        if figures[1] > MOST_MIB:
            raise SystemExit(f"{name}: over {MOST_MIB} MiB")
