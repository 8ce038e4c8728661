"""Kafka values in Avro, Protobuf or JSON Schema, whose schemas a Schema Registry holds."""
