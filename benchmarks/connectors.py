"""Each connector beside its client's own batched loop, on the servers that the tests use.

A destination is timed if its harness in tests/io/delivery/targets has a `client_loop`. `--tools`
chooses among the connectors.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from uuid import uuid4

import psutil

from benchmarks.measure import ROOT
from benchmarks.pipelines import ROWLIFT
from tests.io.delivery.harness import targets
from tests.services import servers
from tests.services.broker_clients import KafkaTopic, MqttPeer, open_session
from tests.services.kafka_mock import mock_cluster
from tests.services.programs import Missing, keep_clients_local

FLOOR = 1 / 1.2
LOOPS = [sys.executable, "-m", "benchmarks.client_loops"]
TAG = """
import rowlift

def transform(row):
    row["device"] = rowlift.message().device
    return row
"""


def payloads(count, record=lambda n, text: {"n": n, "text": text}):
    for n in range(count):
        yield json.dumps(record(n, f"reading {n} of the day"), separators=(",", ":")).encode()


def timed(command, env=None, until=None):
    """Wall seconds, and the processor seconds of all its processes. `until` ends an endless one."""
    os.sync()
    before, started = os.times(), time.perf_counter()
    process = psutil.Popen(list(map(str, command)), cwd=ROOT, env=os.environ | (env or {}))
    while until and process.poll() is None and not until():
        time.sleep(0.005)
    if until and process.poll() is None:
        wall, family = time.perf_counter() - started, [process, *process.children(recursive=True)]
        processor = sum(sum(member.cpu_times()[:4]) for member in family)
        process.terminate()
        process.wait()
        return wall, processor
    if process.wait():
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - started, sum(os.times()[2:4]) - sum(before[2:4])


def rowlift(folder, **pipeline):
    (folder / "p.yaml").write_text(json.dumps(pipeline))
    return [*ROWLIFT, "run", folder / "p.yaml", "-q", "--rejects", folder / "rejects.jsonl"]


def write(kind, service, count, folder, ours):
    with kind.opened(service, folder) as target:
        parameters, file = target.parameters(target.service), folder / "in.jsonl"
        file.write_bytes(b"\n".join([*payloads(count, target.record), b""]))
        source = {"path": str(file)}
        command = [*LOOPS, "destination", json.dumps(parameters), file]
        command += [kind.__module__, kind.__name__]
        if ours:
            if kind.needs_device:
                lines = enumerate(file.read_bytes().splitlines())
                line = b'{"device":"d%d","data":%b}\n'
                file.write_bytes(b"".join(line % (n % 999, it) for n, it in lines))
                source["format"] = "messages"
            last = {"destination": {"type": kind.type, "parameters": parameters}}
            command = rowlift(folder, input=source, steps=[*kind.steps, last])
        taken = timed(command, target.environment)
        if target.count() != count:
            writer = "rowlift" if ours else "the loop"
            raise SystemExit(f"{kind.__name__} has {target.count()} of {count} from {writer}")
        return taken


@contextmanager
def filled_kafka(count):
    with mock_cluster() as cluster:
        # Enough of them that the mock discards nothing.
        cluster.create_topic("t", 4 + count // 25_000)
        with KafkaTopic(service := servers.Service(cluster.port), "t") as topic:
            topic.write({"value": it, "key": f"d{n % 999}"} for n, it in enumerate(payloads(count)))
        yield {"brokers": service.address, "topic": "t", "group": uuid4().hex}


@contextmanager
def filled_mqtt(count):
    with servers.mosquitto() as service:
        open_session(service, "reader", "t/+")
        with MqttPeer(service) as peer:
            peer.publish((f"t/d{n % 999}", it) for n, it in enumerate(payloads(count)))
        yield {"broker": service.address, "topic": "t/{device}", "client_id": "reader"}


SOURCES = {"kafka": (filled_kafka, 1_000_000), "mqtt": (filled_mqtt, 60_000)}


def read(name, count, folder, ours):
    """Each record gets its device, and is synced to a file before it is acknowledged."""
    expected = [
        b'%b,"device":"d%d"}\n' % (it[:-1], n % 999) for n, it in enumerate(payloads(count))
    ]
    file, size = folder / "out.jsonl", sum(map(len, expected))
    with SOURCES[name][0](count) as parameters:
        command = [*LOOPS, name, json.dumps(parameters), file]
        if ours:
            source, steps = (
                {"type": name, "parameters": parameters},
                [{"transformer": {"code": TAG}}],
            )
            command = rowlift(folder, input=source, steps=steps, output={"path": str(file)})
        taken = timed(command, until=lambda: file.exists() and file.stat().st_size >= size)
    if sorted(file.read_bytes().splitlines(keepends=True)) != sorted(expected):
        raise SystemExit(f"what was read from {name} is not what was written")
    return taken


def compare(title, count, trial, settings):
    # Or whichever went first would pay for the server's first allocations and compilations.
    with tempfile.TemporaryDirectory(dir=settings.scratch) as folder:
        trial(max(100, count // 10), Path(folder), False)
    rounds = {True: [], False: []}
    for _ in range(settings.repeat):
        for ours, taken in rounds.items():
            with tempfile.TemporaryDirectory(dir=settings.scratch) as folder:
                taken.append(trial(count, Path(folder), ours))
    (wall, processor), (loop_wall, loop_processor) = map(min, rounds.values())
    verdict = "met" if loop_wall / wall >= FLOOR else "MISSED"
    figures = f"{wall:6.2f} ({processor:5.2f}) {loop_wall:6.2f} ({loop_processor:5.2f})"
    print(f"  {title:<26}{count:>10,} {figures} {loop_wall / wall:5.2f}x {verdict}", flush=True)


def run(settings):
    def wanted(title):
        return not settings.tools or any(it.lower() in title.lower() for it in settings.tools)

    keep_clients_local()
    print(f"\nconnectors: seconds (of CPU), best of {settings.repeat}; floor {FLOOR:.2f}x")
    print(f"  {'':<26}{'records':>10} {'rowlift':>14} {'client loop':>14}")
    cases = [(f"to {name}", it.benchmark_records, it) for name, it in targets().items()]
    cases += [(f"from {name}", count, name) for name, (_, count) in SOURCES.items()]
    for title, count, kind in cases:
        if not (wanted(title) and (kind in SOURCES or kind.client_loop)):
            continue
        try:
            with ExitStack() as stack:
                if kind in SOURCES:
                    trial = partial(read, kind)
                else:
                    service = kind.server and stack.enter_context(getattr(servers, kind.server)())
                    trial = partial(write, kind, service or None)
                compare(title, max(100, round(count * settings.scale)), trial, settings)
        except Missing as missing:
            print(f"  {title:<26}not run: {missing}")
