"""The peer for state on Kafka: Quix Streams, with its state in RocksDB and its output in a file.

It keeps no changelog topics, which the mock broker cannot create. That only spares it work.
"""

import os
import sys

import orjson
from quixstreams import Application
from quixstreams.dataframe.windows import Count, Max, Mean
from quixstreams.models.topics import TopicAdmin, TopicConfig
from quixstreams.sinks import BatchingSink


class Lines(BatchingSink):
    """Syncs each checkpoint's records before their offsets are committed."""

    def __init__(self, path):
        super().__init__()
        self._path = path

    def write(self, batch):
        with open(self._path, "ab") as file:
            option = orjson.OPT_APPEND_NEWLINE
            file.write(b"".join([orjson.dumps(it.value, option=option) for it in batch]))
            file.flush()
            os.fsync(file.fileno())


def inspect_topics(admin, names, timeout=30):
    """The mock broker does not answer DescribeConfigs."""
    topics = admin.list_topics(timeout=timeout)
    settings = {"retention.ms": "-1", "retention.bytes": "-1", "cleanup.policy": "delete"}
    return {it: TopicConfig(len(topics[it].partitions), 1, settings) for it in names}


def running_mean(stream):
    def transform(row, state):
        count, total = state.get("sums", (0, 0.0))
        state.set("sums", (count := count + 1, total := total + row["value"]))
        row["mean"] = total / count

    return stream.update(transform, stateful=True)


def windows(stream):
    def named(row, key, time, headers):
        return {"device": key, "n": row["n"], "mean": row["mean"], "top": row["top"]}

    minutes = stream.tumbling_window(60_000).agg(n=Count(), mean=Mean("value"), top=Max("value"))
    return minutes.final().apply(named, metadata=True)


if __name__ == "__main__":
    job, brokers, group, folder, target = sys.argv[1:]
    TopicAdmin.inspect_topics = inspect_topics
    app = Application(
        brokers,
        consumer_group=group,
        auto_offset_reset="earliest",
        commit_interval=0.5,
        consumer_extra_config={"fetch.queue.backoff.ms": 20},
        state_dir=folder,
        loglevel="ERROR",
        auto_create_topics=False,
        use_changelog_topics=False,
    )
    topic = app.topic(
        "t", key_deserializer="str", timestamp_extractor=lambda row, *_: row["time"] * 1000
    )
    globals()[job](app.dataframe(topic)).sink(Lines(target))
    app.run()
