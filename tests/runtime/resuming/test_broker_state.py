"""Keys and windows on a broker, with their state saved in the commit of the position."""

import json
import os
import random
import signal
import subprocess
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress

import pytest

from tests.io.connectors.test_kafka import cluster, member, place, topic  # noqa: F401
from tests.io.connectors.test_mqtt import peer, root, session  # noqa: F401
from tests.runtime.test_stages import where
from tests.server.hub.test_function_state import counter
from tests.server.hub.test_windows import HOUR, START, hourly
from tests.services.programs import wait_for
from tests.support import field_step

ROUNDS = int(os.environ.get("ROWLIFT_KILL_ROUNDS", "2"))
SAME = field_step("t", "return value + 0")


def declare(folder, type, parameters, *steps, output=None):
    source = {"type": type, "parameters": parameters}
    output = output or {"path": "out.jsonl"}
    folder.write("p.yaml", json.dumps({"input": source, "steps": steps, "output": output}))


@contextmanager
def running(folder):
    """A run that is killed at the end of the block."""
    line = "run p.yaml --workers 2 --rejects bad.jsonl"
    process = folder.start(line, stdin=subprocess.DEVNULL, process_group=0)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_kills_under_load_leave_every_counter_and_window_exact(folder, member, topic):  # noqa: F811
    def parts(name):
        return list(folder.path.glob(f"{name}/*.jsonl"))

    def read(name):
        return [record for part in parts(name) for record in folder.records(part)]

    def produce():
        while not done.wait(0.1):
            devices = [f"d{draw.randrange(16) * draw.randrange(2)}" for _ in range(8)]
            records = []
            for device in devices:
                sent[device] += 1
                row = {"d": device, "v": sent[device], "t": START + sent[device] * HOUR // 5}
                records.append({"key": device, "value": json.dumps(row)})
            topic.write(records)

    lake = {"format": "jsonl", "file_seconds": 0.2}
    counted = {"destination": {"type": "file", "parameters": lake | {"path": "counts/"}}}
    windows = hourly("message.device", {"n": "count", "counts": {"list": "count"}})
    member["options"] = member["options"] | {"session.timeout.ms": 2000}
    declare(folder, "kafka", member, counter(), counted, windows, output=lake | {"path": "hours/"})
    sent, done, draw, chance = Counter(), threading.Event(), random.Random(0), random.Random(1)
    (producer := threading.Thread(target=produce)).start()
    try:
        for _ in range(ROUNDS):
            before = len(parts("counts"))
            with running(folder):
                wait_for(lambda before=before: len(parts("counts")) > before, "a part")
                time.sleep(chance.random() / 2)
    finally:
        done.set()
        producer.join()
    with running(folder) as process:
        wait_for(lambda: topic.committed("g") == sent.total(), "the last record")
        process.terminate()
        assert process.wait(60) == 0

    every = sorted((device, it) for device in sent for it in range(1, sent[device] + 1))
    assert (
        sorted((it["d"], it["count"]) for it in read("counts") if it["v"] == it["count"]) == every
    )
    hours = defaultdict(list)
    for device, count in every:
        if count // 5 < sent[device] // 5:
            hours[device, count // 5].append(count)
    found = sorted((it["device"], it["counts"], it["n"]) for it in read("hours"))
    assert found == [(device, its, len(its)) for (device, _), its in hours.items()] != []
    assert (len(read("counts")), folder.records("bad.jsonl")) == (len(every), [])


def test_one_partitions_backlog_closes_no_window_of_another(folder, member, topic):  # noqa: F811
    """Each partition is many chunks long, and a minute stands for more than any wait."""
    rows = [json.dumps({"site": "s", "t": START + n * 60}) for n in range(601)]
    topic.write({"partition": part, "value": it} for part in range(4) for it in rows)
    declare(folder, "kafka", member, SAME, hourly())
    folder.write("p.yaml", folder.read("p.yaml")[:-1] + ', "limits": {"chunk_bytes": 8000}}')
    with running(folder):
        wait_for(lambda: len(folder.records("out.jsonl")) == 10, "ten windows")
    assert [it["n"] for it in folder.records("out.jsonl")] == [240] * 10


@pytest.mark.parametrize("broker", ["kafka", "mqtt"])
def test_silence_closes_the_last_window(folder, request, broker):
    payload = json.dumps({"site": "s", "t": START})
    if broker == "kafka":
        parameters = request.getfixturevalue("member")
        request.getfixturevalue("topic").write([{"key": "a", "value": payload}] * 3)
    else:
        parameters, name = map(request.getfixturevalue, ("session", "root"))
        request.getfixturevalue("peer").publish([(f"{name}/a/x", payload)] * 3)
    declare(folder, broker, parameters, SAME, hourly(size="1s"))
    with running(folder):
        wait_for(lambda: folder.records("out.jsonl"), "the window")
    assert [it["n"] for it in folder.records("out.jsonl")] == [3]


def test_the_steps_before_windows_run_in_several_workers(folder, member, topic):  # noqa: F811
    rows = ({"n": n, "site": "s", "t": START + n * 2} for n in range(1801))
    topic.write({"partition": 0, "value": json.dumps(it)} for it in rows)
    windows = hourly(fields={"workers": {"count_distinct": "pid"}, "n": {"max": "count"}})
    declare(folder, "kafka", member, where("pid"), counter(key="site"), windows)
    folder.write("p.yaml", folder.read("p.yaml")[:-1] + ', "limits": {"chunk_bytes": 8000}}')
    with running(folder):
        wait_for(lambda: folder.records("out.jsonl"), "the window")
    assert [(it["workers"], it["n"]) for it in folder.records("out.jsonl")] == [(2, 1800)]
