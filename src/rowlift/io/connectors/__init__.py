"""Sources and destinations.

A source's function is called with its parameters, the pipeline's folder and the limits, and a
destination's with the shape of the records as well. Import a client library inside that function:
the module is also imported to describe the entry and to check its parameters. A connector that is
declared with `messages=True` is called with its parameters and a `Site`, and a destination of that
kind gives a `MessageSink`.
"""

# INDEX only speeds up look-ups, so a new module need not be listed. See `entries_in`.
INDEX = {
    "file": "file",
    "function": "function",
    "sqlite": "sqlite",
    "postgres": "postgres",
    "mysql": "mysql mariadb",
    "duckdb": "duckdb",
    "lakehouse": "delta iceberg",
    "kafka": "kafka",
    "kafka_source": "kafka",
    "mongodb": "mongodb",
    "mqtt": "mqtt",
    "mqtt_source": "mqtt",
    "embedded": "lightdb-stream lightdb-state logs location",
    "batch": "batch",
    "webhook": "webhook",
    "influxdb": "influxdb",
    "memfault": "memfault",
    "aws": "aws-sqs aws-kinesis",
    "event_hubs": "azure-event-hubs",
    "object_stores": "aws-s3 gcp-cloud-storage azure-blob-storage",
    "pubsub": "gcp-pubsub",
}
HELPERS = """
    broker_access cloud_calls file_append file_commits file_lines file_names kafka_client
    kafka_progress line_protocol mqtt_client mqtt_session name_patterns new_files object_names
    schema_registry service_account sql stored_points
"""
