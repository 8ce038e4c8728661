"""Builds plans from specs, and gives their rows without writing a file."""

import polars as pl

from rowlift import generate
from rowlift.config.tasks import parse_type
from rowlift.model.tasks import Count, FieldSpec, PerField, PlanSpec, StepSpec, TaskSpec

NOW = "2026-06-15"


def field(name, type="string", *members, **options):
    made = FieldSpec(name, parse_type(type), options)
    return made.with_children(members) if members else made


def step(name, records, *fields, per=None, **options):
    """`per` is the names of a perField, then its options."""
    count = Count(records, per_field=per and PerField(tuple(per[:-1]), options=per[-1]))
    return StepSpec(name=name, count=count, fields=fields, options={"path": name} | options)


def plan(*steps, **more):
    return PlanSpec(name="plan", tasks=(TaskSpec(name="task", steps=steps),), **more)


def frames(*steps, seed=1, **more):
    with generate.open_dataset(plan(*steps, **more), seed, NOW) as dataset:
        return [dataset.rows(index, 0, 10**9) for index in range(len(steps))]


def column(type="string", rows=300, seed=1, **options) -> pl.Series:
    return frames(step("s", rows, field("v", type, **options)), seed=seed)[0]["v"]


def consumed(kafka, topic, count):
    """All the records of a topic, which must be so many."""
    from confluent_kafka import Consumer, TopicPartition

    consumer = Consumer({"bootstrap.servers": kafka.address, "group.id": "test"})
    numbers = consumer.list_topics(topic, 10).topics[topic].partitions
    partitions = [TopicPartition(topic, it, 0) for it in numbers]
    assert sum(consumer.get_watermark_offsets(it, 10)[1] for it in partitions) == count
    consumer.assign(partitions)
    records = consumer.consume(count, 30)
    consumer.close()
    assert len(records) == count
    return records
