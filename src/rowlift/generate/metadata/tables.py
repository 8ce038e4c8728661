"""Fields from the table that a step writes to, with its keys."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from rowlift.catalog.document import quoted
from rowlift.generate.connections import source_of
from rowlift.generate.metadata.constraints import (
    UNSUPPORTED,
    array_of,
    record_of,
    scalar_of,
    unsupported,
    with_flaw,
)
from rowlift.generate.metadata.sql_types import settings_of
from rowlift.generate.options import OptionMap
from rowlift.generate.paths import Fields, adding
from rowlift.generate.placeholder_table import UUID
from rowlift.io.connectors.sql.parameters import table_name
from rowlift.model.entity import FieldDef
from rowlift.model.errors import PipelineError
from rowlift.model.flow import Sample, Wanted
from rowlift.model.specs import Limits
from rowlift.model.tasks import FieldSpec, StepSpec
from rowlift.model.types import INTEGER_BITS, PYTHON_CLASSES, Row, Type
from rowlift.runtime.built_ins import StandardCatalog

_MOST_PARENTS = 10_000
_COLUMNS = {
    "postgres": """
        SELECT attname::text AS name, attnotnull OR own.typnotnull AS required,
            CASE own.typtype WHEN 'd' THEN format_type(own.typbasetype, own.typtypmod)
                ELSE format_type(atttypid, atttypmod) END AS spelt,
            attgenerated <> '' AS computed, atthasdef AS has_default,
            pg_get_serial_sequence(attrelid::regclass::text, attname) IS NOT NULL AS counted,
            (SELECT string_agg(quote_literal(enumlabel), ',' ORDER BY enumsortorder) FROM pg_enum
                WHERE enumtypid IN (atttypid, own.typelem)) AS labels
        FROM pg_attribute JOIN pg_type own ON own.oid = atttypid
        WHERE attrelid = to_regclass({whole}) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
    """,
    "mysql": """
        SELECT column_name AS name, is_nullable = 'NO' AS required,
            IF(data_type = 'longtext' AND collation_name = 'utf8mb4_bin', 'json',
                CAST(column_type AS CHAR)) AS spelt, -- That is how MariaDB lists its JSON.
            extra REGEXP 'VIRTUAL|STORED' AS computed,
            coalesce(column_default, 'NULL') <> 'NULL' AS has_default,
            extra LIKE '%auto_increment%' AS counted,
            IF(data_type IN ('enum', 'set'), CAST(column_type AS CHAR), NULL) AS labels
        FROM information_schema.columns
        WHERE table_schema = {schema} AND table_name = {table} ORDER BY ordinal_position
    """,
}
_KEYS = {
    "postgres": """
        SELECT conname::text AS label, contype = 'p' AS is_primary, own.attname::text AS name,
            nullif(confrelid, 0)::regclass::text AS parent, quote_ident(theirs.attname) AS target
        FROM pg_constraint CROSS JOIN unnest(conkey, confkey) AS pair(own_number, their_number)
        JOIN pg_attribute own ON (own.attrelid, own.attnum) = (conrelid, own_number)
        LEFT JOIN pg_attribute theirs
            ON (theirs.attrelid, theirs.attnum) = (confrelid, their_number)
        WHERE conrelid = to_regclass({whole}) AND contype IN ('p', 'u', 'f')
        UNION ALL
        SELECT indexrelid::text, false, attname::text, NULL, NULL
        FROM pg_index JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
        WHERE indrelid = to_regclass({whole}) AND indisunique AND indnkeyatts = 1
        ORDER BY 1
    """,
    "mysql": """
        SELECT concat(constraint_name, ' ', referenced_table_name IS NULL) AS label,
            constraint_name = 'PRIMARY' AS is_primary, column_name AS name,
            concat('`', replace(referenced_table_schema, '`', '``'), '`.`',
                replace(referenced_table_name, '`', '``'), '`') AS parent,
            concat('`', replace(referenced_column_name, '`', '``'), '`') AS target
        FROM information_schema.key_column_usage
        WHERE table_schema = {schema} AND table_name = {table} ORDER BY 1, ordinal_position
    """,
}
_AS_TEXT = {
    "uuid": {"regex": UUID},
    "inet": {"expression": "#{Internet.ipV4Address}"},
    "macaddr": {"expression": "#{Internet.macAddress}"},
}


class Table:
    def __init__(self, step: StepSpec) -> None:
        self._step, self._endpoint = step, source_of(step)
        self._type = self._endpoint.type

    def fields(self, named: Collection[str], linked: Collection[str]) -> Fields:
        """`named` columns are wanted even if the database would fill them.

        `linked` columns get their values from a foreign key of the plan.
        """
        if self._type not in _COLUMNS:
            return self._typed_fields()
        *schema, table = name = table_name(self._endpoint.parameters)
        self._whole = ".".join(map(self._quoted, name))
        literals = {"whole": self._literal(self._whole), "table": self._literal(table)}
        literals["schema"] = self._literal(schema[0]) if schema else "database()"
        if not (columns := self._rows(_COLUMNS[self._type].format(**literals))):
            fix = 'create it, or list the step\'s "fields"'
            raise OptionMap.of(self._step).error("", f"there is no table {quoted(table)}", fix)
        listed = self._rows(_KEYS[self._type].format(**literals))
        self._keys = [list(key) for _, key in groupby(listed, itemgetter("label"))]
        self._left_out = {it["name"] for it in columns if it["counted"]} - {*named, *linked}
        self._left_out |= {it["name"] for it in columns if it["computed"]}
        made = (self._field(it, linked) for it in columns if it["name"] not in self._left_out)
        return tuple(filter(None, made))

    def _typed_fields(self) -> Fields:
        with closing(StandardCatalog().open_source(self._endpoint, Limits())) as source:
            types = source.probe(Wanted()).types
        if not types:
            cause, fix = "its data declares no types", 'list the step\'s "fields"'
            raise OptionMap.of(self._step).error("", cause, fix)
        return tuple(self._typed(name, kind) for name, kind in types.items())

    def _typed(self, name: str, kind: Type) -> FieldSpec:
        place = self._step.place
        if kind.kind == "record":
            return record_of(name, [self._typed(*it) for it in kind.fields], place)
        if kind.kind == "array" and kind.item:
            return array_of(self._typed(name, kind.item), None, None)
        if kind.kind not in PYTHON_CLASSES:
            return unsupported(name, "its type, such as a map, is not supported", place)
        precision, scale = (kind.precision, kind.scale) if kind.precision else (None, None)
        field = FieldDef(name=name, type=kind.kind, precision=precision, scale=scale, place=place)
        return scalar_of(field)

    def _quoted(self, name: str) -> str:
        mark = '"' if self._type == "postgres" else "`"
        return mark + name.replace(mark, mark * 2) + mark

    def _literal(self, text: str) -> str:
        """Text in hex needs no escapes, whatever the server's settings."""
        hexes = text.encode().hex()
        if self._type == "postgres":
            return f"convert_from(decode('{hexes}', 'hex'), 'UTF8')"
        return f"_utf8mb4 X'{hexes}'"

    def _rows(self, query: str) -> list[Row]:
        parameters = {"url": self._endpoint.parameters["url"], "query": query.replace("$", "$$")}
        endpoint, rows = replace(self._endpoint, parameters=parameters), []
        with closing(StandardCatalog().open_source(endpoint, Limits())) as source:
            source.probe(Wanted())
            for chunk in (it for it in source.chunks() if not isinstance(it, Sample)):
                records = chunk.decode(False).records
                rows += records if isinstance(records, list) else records.rows()
        return rows

    def _field(self, column: Row, linked: Collection[str]) -> FieldSpec | None:
        name, spelt, place = column["name"], column["spelt"].removesuffix("[]"), self._step.place
        own = [key for key in self._keys if any(it["name"] == name for it in key)]
        settings, options = settings_of(spelt), dict(self._uniqueness(name, own))
        if labels := re.findall(r"'((?:[^']|'')*)'", column["labels"] or ""):
            settings = {"allowed": tuple(it.replace("''", "'") for it in labels)}
        if settings.get("type") in INTEGER_BITS and "isUnique" in options:
            (highest,) = self._rows(f"SELECT max({self._quoted(name)}) AS top FROM {self._whole}")
            options["min"] = max(highest["top"] or 0, 0) + 1
        if spelt.startswith("json"):
            field = record_of(name, (), place)
        elif settings or spelt in _AS_TEXT:
            described = FieldDef(name=name, place=place, **settings)
            field = scalar_of(described, **options, **_AS_TEXT.get(spelt, {}))
        else:
            field = unsupported(name, f"the type {spelt} is not supported", place)
        if parent := next((key for key in own if key[0]["parent"] and name not in linked), None):
            field = self._pointing(field, parent)
        if UNSUPPORTED in field.options and (column["has_default"] or not column["required"]):
            return None
        field = array_of(field, None, None) if column["spelt"].endswith("[]") else field
        return with_flaw(field, None) if column["required"] else adding(field, enableNull=True)

    def _uniqueness(self, name: str, own: list[list[Row]]) -> Iterator[tuple[str, Any]]:
        """A key of several columns is the step's primary key, or else one column is unique."""
        for key in (it for it in own if not it[0]["parent"]):
            names = [it["name"] for it in key]
            if not self._left_out.isdisjoint(names):
                continue
            if key[0]["is_primary"] and len(key) > 1:
                yield "isPrimaryKey", True
            elif name == names[-1]:
                yield "isUnique", True

    def _pointing(self, field: FieldSpec, key: list[Row]) -> FieldSpec:
        """A field with the keys that its parent table has now."""
        parent, target = key[0]["parent"], key[0]["target"]
        query = f"SELECT {target} AS value FROM {parent} WHERE {target} IS NOT NULL"
        rows = self._rows(f"{query} ORDER BY 1 LIMIT {_MOST_PARENTS}") if len(key) == 1 else []
        kept = {it: field.options[it] for it in ("isUnique", "isPrimaryKey") if it in field.options}
        if rows:
            return replace(field, options=kept | {"oneOf": [it["value"] for it in rows]})
        why = "has no rows" if len(key) == 1 else "has a key of several columns"
        cause = f'field "{field.name}": it points at {parent}, which {why}'
        fix = 'under "foreignKeys", link this step to one that writes that table'
        return replace(field, options={UNSUPPORTED: PipelineError(cause, fix, field.place)})
