"""Steps with state on small messages: on a file beside a loop, and from Kafka beside Quix Streams.

Quix Streams needs an environment of its own. QUIX_PYTHON names its interpreter.
"""

import json
import os
import random
import sys
import tempfile
from operator import itemgetter
from pathlib import Path
from uuid import uuid4

import orjson

from benchmarks import connectors
from benchmarks.measure import ROOT, peak_mib, race
from tests.services.broker_clients import KafkaTopic
from tests.services.kafka_mock import mock_cluster
from tests.services.servers import Service

ROWLIFT = Path(sys.executable).with_name("rowlift")
ROWS = 3_000_000
MESSAGES = 1_000_000
RUNNING_MEAN = """
def transform(row, state):
    state["count"] = count = state.get("count", 0) + 1
    state["total"] = total = state.get("total", 0.0) + row["value"]
    row["mean"] = total / count
    return row
"""
FIELDS = {"n": "count", "mean": {"mean": "value"}, "top": {"max": "value"}}
MINUTES = {"time": "time", "size": "1m"}
JOBS = {
    "running_mean": lambda key: {"transformer": {"key": key, "code": RUNNING_MEAN}},
    "windows": lambda key: {"aggregate": {"by": key, "window": MINUTES, "fields": FIELDS}},
}
KEYS = {
    "1,000 keys": lambda draw, rows: draw.randrange(1000),
    "one key has half": lambda draw, rows: draw.randrange(1000) * draw.randrange(2),
    "a key for 4 records": lambda draw, rows: draw.randrange(rows // 4),
}


def _readings(rows, key_of, seed):
    draw = random.Random(seed)
    for number in range(rows):
        yield {
            "device": f"sensor-{key_of(draw, rows):06}",
            "time": 1_700_000_000 + number // 500,
            "value": round(draw.gauss(20, 5), 2),
            "battery": draw.randrange(100),
            "status": draw.choice(("ok", "ok", "low", "charging")),
        }


def _cases(settings):
    return {
        name: key_of
        for name, key_of in KEYS.items()
        if not settings.cases or any(it in name for it in settings.cases)
    }


def run(settings):
    scratch, rows = settings.scratch, int(ROWS * settings.scale)
    source, ours, theirs = (scratch / f"{it}.jsonl" for it in ("in", "ours", "theirs"))
    print("| Work | Keys | Loop | rowlift | Ratio | Peak memory |\n|---|---|---|---|---|---|")
    for keys, key_of in _cases(settings).items():
        with source.open("wb") as file:
            file.writelines(
                orjson.dumps(it) + b"\n" for it in _readings(rows, key_of, settings.seed)
            )
        for job, step in JOBS.items():
            (pipeline := scratch / "p.yaml").write_text(json.dumps({"steps": [step("device")]}))
            commands = {
                "loop": [sys.executable, "-m", "benchmarks.state_loop", job, source, theirs],
                "rowlift": [ROWLIFT, "run", pipeline, "-i", source, "-o", ours, "--quiet"],
            }
            loop, own = race(commands, settings.repeat).values()
            if ours.read_bytes() != theirs.read_bytes():
                raise SystemExit(f"{job}: the results differ")
            memory = peak_mib(commands["rowlift"])
            figures = f"{loop:.2f} s | {own:.2f} s | {loop / own:.2f}x | {memory:.0f} MiB"
            print(f"| {job} | {keys} | {figures} |", flush=True)


def _has_lines(file, count):
    """A test of whether a growing file has that many lines yet, which reads each line once."""
    file.touch()
    read = lines = 0

    def test():
        nonlocal read, lines
        with file.open("rb") as stream:
            stream.seek(read)
            read, lines = read + len(new := stream.read()), lines + new.count(b"\n")
        return lines >= count

    return test


def _from_kafka(job, address, count, folder, python):
    """Seconds of wall and processor time until `count` records are written, and those records."""
    file, group = folder / "out.jsonl", uuid4().hex
    if python:
        peer = ROOT / "benchmarks/peers/quix_state.py"
        command = [python, "-P", peer, job, address, group, folder / "state", file]
    else:
        source = {"type": "kafka", "parameters": {"brokers": address, "topic": "t", "group": group}}
        steps = [JOBS[job]("message.device")]
        command = connectors.rowlift(folder, input=source, steps=steps, output={"path": str(file)})
    taken = connectors.timed(command, until=_has_lines(file, count))
    rows = sorted(map(orjson.loads, file.read_bytes().splitlines()), key=itemgetter("device"))
    return taken, [(it["device"], it.get("n"), it.get("top"), it["mean"]) for it in rows]


def _agree(ours, theirs):
    """Quix Streams adds floats one by one, so its means differ in their last digits."""
    pairs = zip(ours, theirs, strict=True)
    return all(one[:-1] == other[:-1] and abs(one[-1] - other[-1]) < 1e-9 for one, other in pairs)


def kafka(settings):
    if not (python := os.environ.get("QUIX_PYTHON")):
        print("state-kafka: skipped, since QUIX_PYTHON is not set")
        return
    rows = list(_readings(int(MESSAGES * settings.scale), KEYS["1,000 keys"], settings.seed))
    minutes = {(it["device"], it["time"] // 60) for it in rows}
    # Each device's last window stays open.
    counts = {"running_mean": len(rows), "windows": len(minutes) - len(dict(minutes))}
    print("| Work | Quix Streams (of CPU) | rowlift (of CPU) | Ratio |\n|---|---|---|---|")
    with mock_cluster() as cluster:
        # With this many partitions, the mock discards nothing.
        cluster.create_topic("t", 4 + len(rows) // 20_000)
        with KafkaTopic(service := Service(cluster.port), "t") as topic:
            topic.write({"value": orjson.dumps(it), "key": it["device"]} for it in rows)
        for job, count in counts.items():
            times, results = {python: [], None: []}, {}
            for peer in [*times] * settings.repeat:
                with tempfile.TemporaryDirectory(dir=settings.scratch) as folder:
                    taken, results[peer] = _from_kafka(
                        job, service.address, count, Path(folder), peer
                    )
                times[peer].append(taken)
            if not _agree(*results.values()):
                raise SystemExit(f"{job}: the results differ")
            theirs, ours = map(min, times.values())
            figures = " | ".join("{:.2f} s ({:.2f})".format(*it) for it in (theirs, ours))
            print(f"| {job} | {figures} | {theirs[0] / ours[0]:.2f}x |", flush=True)
