"""Brokers as the input of a folder of parts."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import polars as pl
import pytest

from tests.io.connectors import test_kafka, test_mqtt
from tests.io.connectors.test_kafka import cluster, member, place, topic  # noqa: F401
from tests.io.connectors.test_mqtt import peer, root, session  # noqa: F401
from tests.services.programs import wait_for


def declare(folder, type, parameters, seconds):
    output = {"path": "lake/", "file_seconds": seconds}
    folder.write(
        "p.yaml", json.dumps({"input": {"type": type, "parameters": parameters}, "output": output})
    )


@contextmanager
def running(folder):
    """A run that is killed at the end of the block."""
    process = folder.start("run p.yaml --workers 1", stdin=subprocess.DEVNULL, process_group=0)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def numbers(folder):
    parts = list(folder.path.glob("lake/*.parquet"))
    return sorted(pl.read_parquet(parts)["n"]) if parts else []


def test_what_kafka_sends_again_after_a_kill_is_written_once(folder, member, topic):  # noqa: F811
    # With so long an interval, the broker never learns of the first run's commits.
    options = member.get("options", {}) | {"auto.commit.interval.ms": 600_000}
    declare(folder, "kafka", member | {"options": options}, 1)
    test_kafka.fill(topic, range(100))
    with running(folder):
        wait_for(lambda: len(numbers(folder)) == 100, "the first part")
    test_kafka.fill(topic, range(100, 150))
    with running(folder) as process:
        wait_for(lambda: len(set(numbers(folder))) == 150, "the second part")
        process.terminate()
        assert process.wait(60) == 0
    assert (numbers(folder), topic.committed("g")) == (list(range(150)), 150)


@pytest.mark.usefixtures("mosquitto")
def test_mqtt_is_acknowledged_before_a_part_closes_and_loses_nothing(folder, session, peer, root):  # noqa: F811
    def saved():
        return sum(
            it.read_bytes().count(b'{"n": 199}') for it in folder.path.glob(".rowlift/state.db*")
        )

    # This protocol's broker waits after 20 messages that are not acknowledged.
    declare(folder, "mqtt", session | {"protocol": "3.1.1"}, 3600)
    test_mqtt.fill(peer, root, range(200))
    with running(folder):
        wait_for(saved, "the last message")
    assert numbers(folder) == []
    declare(folder, "mqtt", session | {"protocol": "3.1.1"}, 1)
    with running(folder):
        wait_for(lambda: set(numbers(folder)) == set(range(200)), "the part")
