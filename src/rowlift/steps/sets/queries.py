"""What can be known of a user's SQL before any record is read."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

import duckdb

from rowlift.model.errors import PipelineError, Place, RunError
from rowlift.model.flow import Shape
from rowlift.model.sets import SetStep
from rowlift.steps.sets.database import cause_of, connect
from rowlift.steps.sets.fields import name_fix

_MISSING = re.compile(r'(?:Referenced column|does not have a column named) "([^"]+)"')
WRONG_NAME = (duckdb.CatalogException, duckdb.PermissionException)


def check_query(step: SetStep, query: str, place: Place | None) -> None:
    """Raises PipelineError unless the text is one SELECT."""
    fix = "write one SELECT that reads the table input"
    try:
        with closing(connect()) as database:
            kinds = [it.type for it in database.extract_statements(query)]
    except duckdb.Error as error:
        cause, fix = cause_of(error), "correct the query"
    else:
        if kinds == [duckdb.StatementType.SELECT]:
            return
        cause = "the query is not one SELECT"
        if "pivot" in query.lower():
            fix += "; a PIVOT is one only if IN lists its values"
    raise PipelineError(f'step "{step.name}": {cause}', fix, place)


def columns_of(step: SetStep, query: str, place: Place | None, shape: Shape) -> list[str]:
    """The columns of the result, if the input's names settle them. Raises for a wrong name."""
    cells = ", ".join(f"NULL AS {identifier(name)}" for name in shape.columns) or "NULL"
    with closing(connect()) as database, suppress(duckdb.Error):
        database.execute(f"CREATE VIEW input AS SELECT {cells}").fetchall()
        try:
            columns = database.sql(query).columns
            return list(columns) if shape.fixed else []
        except duckdb.Error as error:
            # Any other error may be due to the types, which are not known yet.
            if isinstance(error, WRONG_NAME) or (shape.fixed and missing_name(error)):
                raise failure(step, error, place, shape.columns) from None
    return []


def missing_name(error: Exception) -> str | None:
    """The column that a query failed to find."""
    found = _MISSING.search(cause_of(error))
    return found[1] if found else None


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    nodes = [tree]
    while nodes:
        node = nodes.pop()
        nodes += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
        if isinstance(node, dict):
            yield node


def names_in(tree: Any) -> set[str]:
    """The names that a query reads, in lower case, and "*" for a star. `tree` is DuckDB's parse."""
    names = {name.lower() for it in _nodes(tree) for name in it.get("column_names", ())}
    return names | {"*" for it in _nodes(tree) if it.get("class") == "STAR"}


def ordered_names(tree: Any) -> set[str]:
    """The columns that a query orders as they are, in lower case. `tree` is DuckDB's parse."""
    ordered, shadowed = set[str](), set[str]()
    for node in _nodes(tree):
        keys = [it["expression"] for it in node.get("orders") or ()]
        for modifier in node.get("modifiers") or ():
            for key in (it["expression"] for it in modifier.get("orders") or ()):
                keys += _selected(node.get("select_list") or [], key)
        if node.get("function_name") in ("min", "max"):
            keys += [it["expression"] for it in node["arguments"]]
        ordered.update(it["column_names"][-1].lower() for it in keys if "column_names" in it)
        if node.get("alias") and node.get("column_names", [""])[-1] != node["alias"]:
            shadowed.add(node["alias"].lower())
    return ordered - shadowed


def _selected(columns: list[Any], key: Any) -> list[Any]:
    """The selected columns that an ORDER BY key means by a number, an alias or ALL."""
    if key.get("class") == "STAR":
        return columns
    number = str(key.get("literal", {}).get("text"))
    by_alias = [it for it in columns if [it.get("alias")] == key.get("column_names")]
    return columns[int(number) - 1 : int(number)] if number.isdecimal() else by_alias


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def failure(
    step: SetStep, error: Exception, place: Place | None, columns: tuple[str, ...]
) -> RunError:
    cause, fix = cause_of(error), "correct the query"
    if missing := missing_name(error):
        cause, fix = f'the input has no field "{missing}"', name_fix(missing, columns)
    elif isinstance(error, duckdb.PermissionException):
        cause, fix = "a query cannot reach files or the network", "read them with a join step"
    elif "VARCHAR" in cause:
        fix = "give the field a type in a schema step before this one, or cast it"
    elif isinstance(error, duckdb.CatalogException) and cause.startswith("Table"):
        fix = "read the records from the table input"
    elif meant := re.search(r'Did you mean ("\w+")\?', str(error)):
        fix = f"did you mean {meant[1]}?"
    return step.error(cause, fix, place)
