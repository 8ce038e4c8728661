"""Sources and destinations.

A source's function is called with its parameters, the pipeline's folder and the limits, and a
destination's with the shape of the records as well. Import a client library inside that function:
the module is also imported to describe the entry and to check its parameters. A connector that is
declared with `messages=True` is called with its parameters and a `Site`, and a destination of that
kind gives a `Writer`.
"""

MODULES = (
    "file",
    "sqlite",
    "postgres",
    "kafka", "kafka_source", "mongodb", "mqtt", "mqtt_source",
    "embedded",
    "batch",
    "webhook",
    "influxdb",
    "memfault",
    "aws", "event_hubs", "object_stores", "pubsub",
)  # fmt: skip
