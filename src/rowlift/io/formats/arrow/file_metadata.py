"""Chooses the part of a file's own metadata that an output may carry on."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from rowlift.model.flow import Sample

_ABOUT_THE_COLUMNS = (b"pandas", b"geo", b"huggingface", b"r", b"content_defined_chunking")
_OF_THE_WRITER = (
    *(b"ARROW:", b"org.apache.", b"com.databricks.", b"parquet.", b"avro.", b"writer."),
    *(b"iceberg.", b"hoodie", b"pig.", b"drill."),
)
"""Readers trust these copies of the schema and the layout, which a run may have changed."""


def with_metadata(sample: Sample, metadata: Mapping[bytes, bytes] | None) -> Sample:
    lasting = {
        key: value
        for key, value in (metadata or {}).items()
        if key not in _ABOUT_THE_COLUMNS and not key.startswith(_OF_THE_WRITER)
    }
    return replace(sample, metadata=lasting)
