"""The types of Parquet that pyarrow reads as bare bytes or times, and cannot write.

A reader notes each in its field's metadata, and the writer puts it back in the footer.
"""

from __future__ import annotations

import base64
import json
import os
from typing import IO, Any

import pyarrow as pa

from rowlift.io.formats.arrow.stored_types import PARQUET_TYPE
from rowlift.io.formats.arrow.thrift import Fields, decode, encode
from rowlift.io.formats.arrow.types import Field

_ANNOTATION = b"rowlift.parquet_annotation"
_GEO_COLUMN = b"rowlift.geoparquet"
_GEO = b"geo"
_ABOUT_THE_VALUES = ("bbox", "covering", "geometry_types")
"""The GeoParquet metadata of a column that may no longer be true once steps have run."""

# The numbers of fields in parquet.thrift.
_FILE_SCHEMA = 2
_ELEMENT_CHILDREN, _ELEMENT_CONVERTED, _ELEMENT_LOGICAL = 5, 6, 10
_VALUE = 1


def annotated(parquet: Any, data: IO[bytes]) -> Any:
    """The file's schema, noting the types that pyarrow drops.

    Raises NotImplementedError if it cannot.
    """
    schema: Any = parquet.schema_arrow
    metadata = parquet.metadata.metadata or {}
    # Arrow has no time with a zone, but its older writers marked every time as one in UTC.
    from_arrow = b"ARROW:schema" in metadata
    leaves = map(parquet.schema.column, range(len(parquet.schema)))
    found = {leaf.path: name for leaf in leaves if (name := _lost_type(leaf, from_arrow))}
    shapes = json.loads(metadata[_GEO]) if b"primary_column" in metadata.get(_GEO, b"") else {}
    if any(pa.types.is_nested(field.type) for field in schema):
        _refuse_variants(str(parquet.schema))
    for path in found.keys() - schema.names:
        raise NotImplementedError(f'"{path}" has the type {found[path]} inside another type')
    if not (found or shapes):
        return schema
    elements = _top_level(_footer(data))

    def noted(field: Field, element: Fields) -> Field:
        notes = {}
        if name := found.get(field.name):
            kept = element.keys() & (_ELEMENT_CONVERTED, _ELEMENT_LOGICAL)
            annotation = encode({number: element[number] for number in kept})
            notes = {PARQUET_TYPE: name.encode(), _ANNOTATION: base64.b64encode(annotation)}
        if column := shapes.get("columns", {}).get(field.name):
            lasting = {key: it for key, it in column.items() if key not in _ABOUT_THE_VALUES}
            notes[_GEO_COLUMN] = json.dumps(
                [shapes.get("version"), shapes.get("primary_column") == field.name, lasting]
            ).encode()
        return field.with_metadata({**(field.metadata or {}), **notes}) if notes else field

    return pa.schema(list(map(noted, schema, elements)), schema.metadata)


def _lost_type(leaf: Any, from_arrow: bool) -> str | None:
    if leaf.physical_type in ("FLOAT", "DOUBLE", "BOOLEAN") or leaf.converted_type == "UTF8":
        return None
    logical = json.loads(leaf.logical_type.to_json())
    if logical["Type"] == "Time":
        return "TIMETZ" if logical["isAdjustedToUTC"] and not from_arrow else None
    name: str = logical["Type"].upper()
    return name if name in ("INTERVAL", "GEOMETRY", "GEOGRAPHY") else None


def _refuse_variants(printed: str) -> None:
    """Refuse VARIANT columns, which pyarrow reveals only in the printed schema."""
    for line in printed.splitlines():
        start, variant, _ = line.partition(" (Variant(")
        if variant:
            raise NotImplementedError(f'"{start.split(maxsplit=3)[-1]}" has the type VARIANT')


def _footer(data: IO[bytes]) -> Fields:
    stop = os.fstat(data.fileno()).st_size - 8
    size = int.from_bytes(os.pread(data.fileno(), 4, stop), "little")
    return decode(os.pread(data.fileno(), size, stop - size))


def _top_level(footer: Fields) -> list[Fields]:
    """The schema element of each top-level column. The footer lists the whole tree, depth first."""
    columns, descendants = [], 0
    for element in footer[_FILE_SCHEMA][_VALUE][_VALUE][1:]:
        if descendants:
            descendants -= 1
        else:
            columns.append(element)
        descendants += element.get(_ELEMENT_CHILDREN, (0, 0))[_VALUE]
    return columns


def without_notes(schema: pa.Schema) -> pa.Schema:
    """The schema for pyarrow's writer: without notes, and with GeoParquet's metadata if needed."""
    fields, shapes = [], dict[str, Any]()
    for field in schema:
        metadata: Any = dict(field.metadata or {})
        if note := metadata.get(_GEO_COLUMN):
            version, primary, column = json.loads(note)
            if primary or not shapes:
                shapes |= {"version": version, "primary_column": field.name}
            shapes.setdefault("columns", {})[field.name] = column | {"geometry_types": []}
        # A time keeps its note, without which it would pass for one of an older Arrow writer.
        if metadata.get(PARQUET_TYPE) != b"TIMETZ":
            for key in PARQUET_TYPE, _ANNOTATION, _GEO_COLUMN:
                metadata.pop(key, None)
        fields.append(field.with_metadata(metadata) if field.metadata else field)
    about: Any = (
        {**(schema.metadata or {}), _GEO: json.dumps(shapes)} if shapes else schema.metadata
    )
    return pa.schema(fields, about)


def annotate(footer: Fields, schema: pa.Schema) -> None:
    for field, element in zip(schema, _top_level(footer), strict=True):
        if note := (field.metadata or {}).get(_ANNOTATION):
            element.pop(_ELEMENT_LOGICAL, None)
            element.update(decode(base64.b64decode(note)))
