"""The SQL that loads a block: through a staging table, or in a loop that runs in the server."""

from __future__ import annotations

from collections.abc import Sequence

from rowlift.io.connectors.sql.database import Load, SqlColumn, listed, on_conflict, quoted

STAGE = "pg_temp.rowlift_stage"
TEXTS = ("text", "varchar", "bpchar", "citext", "name", "json", "jsonb")
_PLACE = "rowlift_place_in_the_input"
_LOOP = """
#variable_conflict use_column
DECLARE
    rowlift_row json; rowlift_cells text[]; rowlift_notes json[] := '{{}}';
    rowlift_column text;
BEGIN
    FOR rowlift_row IN SELECT json_array_elements(current_setting('rowlift.rows')::json) LOOP
        rowlift_cells := ARRAY(SELECT json_array_elements_text(rowlift_row));
        BEGIN
            CASE rowlift_cells[2] {cases} END CASE;
        EXCEPTION WHEN {conditions} THEN
            GET STACKED DIAGNOSTICS rowlift_column = COLUMN_NAME;
            rowlift_notes := rowlift_notes
                || json_build_array(rowlift_cells[1]::int, rowlift_column, SQLSTATE, SQLERRM);
        END;
    END LOOP;
    PERFORM set_config('rowlift.rows', to_json(rowlift_notes)::text, true);
END
"""
_MARK = """
    rowlift_notes := rowlift_notes || json_build_array(rowlift_cells[1]::int, NULL, NULL, NULL);
"""


def stage(load: Load) -> str:
    return (
        f"CREATE TABLE {STAGE} AS SELECT {listed(_names(load))} FROM {quoted(*load.table.name)}"
        f" WITH NO DATA; ALTER TABLE {STAGE} ADD {_PLACE} serial"
    )


def drop_older(load: Load) -> str:
    """Deletes each staged row that is older than the table's, or than one staged before it."""
    assert load.newer_by
    staged = _order(load.newer_by, f"staged.{quoted(load.newer_by.name)}")
    same = " AND ".join(f"held.{quoted(it)} = staged.{quoted(it)}" for it in load.key)
    return (
        f"DELETE FROM {STAGE} WHERE {_PLACE} IN (SELECT place FROM ("
        f" SELECT {_PLACE} AS place, min({_PLACE}) OVER (PARTITION BY {listed(load.key)}"
        f"  ORDER BY {staged} DESC, {_PLACE} DESC ROWS UNBOUNDED PRECEDING) AS first,"
        f"  (SELECT {_order(load.newer_by, f'held.{quoted(load.newer_by.name)}')} > {staged}"
        f"   FROM {quoted(*load.table.name)} held WHERE {same}) AS behind"
        f" FROM {STAGE} staged) ranked WHERE first < place OR behind) RETURNING {_PLACE}"
    )


def merge(load: Load) -> str:
    """The upsert from the staging table. Only each key's last row is used, as Postgres requires."""
    names, key = _names(load), listed(load.key)
    return (
        f"{_insert_into(load, names)} SELECT DISTINCT ON ({key}) {listed(names)} FROM {STAGE}"
        f" ORDER BY {key}, {_PLACE} DESC{_on_conflict(load, names)}; DROP TABLE {STAGE}"
    )


def loop(cases: Sequence[str], caught: Sequence[str]) -> str:
    """Notes the position of each row that fails or is marked, with the error if it failed."""
    return _LOOP.format(
        cases=" ".join(f"WHEN '{at}' THEN {it}" for at, it in enumerate(cases)),
        conditions=" OR ".join(f"SQLSTATE '{it}'" for it in caught),
    )


def insert(load: Load, indexes: tuple[int, ...]) -> str:
    """The loop's case for records with these fields. It marks those that are older."""
    table = quoted(*load.table.name)
    if not (values := _values(load, indexes)):
        return f"INSERT INTO {table} DEFAULT VALUES;"
    names = list(values)
    case = f"{_insert_into(load, names)} VALUES ({', '.join(values.values())})"
    case += f"{_on_conflict(load, names)};"
    if load.key and len(names) < len(load.table.columns):
        # Postgres checks the row that it would insert, nulls and all, before it looks for the key.
        changes = ", ".join(f"{quoted(it)} = {values[it]}" for it in names if it not in load.key)
        where = f"WHERE {_same_key(load, values)}"
        newer = (
            f" AND {_not_older(load.newer_by, values[load.newer_by.name])}" if load.newer_by else ""
        )
        update = f"UPDATE {table} held SET {changes} {where}{newer};" if changes else ""
        case = (
            f"BEGIN {case} EXCEPTION WHEN not_null_violation OR check_violation THEN"
            f" PERFORM FROM {table} held {where}; IF NOT FOUND THEN RAISE; END IF; {update} END;"
        )
    return f"{case} IF NOT FOUND THEN {_MARK} END IF;" if load.newer_by else case


def probe(load: Load, indexes: tuple[int, ...]) -> str:
    """The loop's case that marks a record whose row is there, with no `newer_by` to compare."""
    where = _same_key(load, _values(load, indexes))
    if load.newer_by:
        where += f" AND held.{quoted(load.newer_by.name)} IS NULL"
    return (
        f"PERFORM FROM {quoted(*load.table.name)} held WHERE {where}; IF FOUND THEN {_MARK} END IF;"
    )


def _names(load: Load) -> list[str]:
    return [column.name for _, column in load.fields.values()]


def _values(load: Load, indexes: tuple[int, ...]) -> dict[str, str]:
    columns = (load.fields[index][1] for index in indexes)
    return {it.name: f"rowlift_cells[{at}]::{it.details.cast}" for at, it in enumerate(columns, 3)}


def _same_key(load: Load, values: dict[str, str]) -> str:
    return " AND ".join(f"held.{quoted(it)} = {values[it]}" for it in load.key)


def _insert_into(load: Load, names: Sequence[str]) -> str:
    return (
        f"INSERT INTO {quoted(*load.table.name)} AS held ({listed(names)}) OVERRIDING SYSTEM VALUE"
    )


def _on_conflict(load: Load, names: Sequence[str]) -> str:
    column = load.newer_by
    where = f" WHERE {_not_older(column, f'excluded.{quoted(column.name)}')}" if column else ""
    return on_conflict(names, load.key, where)


def _not_older(column: SqlColumn, value: str) -> str:
    held = _order(column, f"held.{quoted(column.name)}")
    return f"({held} > {_order(column, value)}) IS NOT TRUE"


def _order(column: SqlColumn, value: str) -> str:
    """SQL that orders text by the time or the number that it spells, never alphabetically."""
    if column.details.name not in TEXTS:
        return value
    text = f"{value}::text"
    moment = f"extract(epoch FROM {text}::timestamptz)::numeric"
    return f"CASE WHEN {text} ~ '^[0-9]{{4}}-' THEN {moment} ELSE {text}::numeric END"
