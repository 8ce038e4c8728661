"""Apache Avro's object container files."""
