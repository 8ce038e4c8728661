"""Validations, under a step or a data source, or in a file of their own."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from rowlift.catalog.document import Node
from rowlift.config.tasks import field_checks
from rowlift.config.tasks.field_checks import OF_ALL, OF_RECORDS, reference
from rowlift.config.tasks.reading import (
    Entries,
    as_written,
    listed,
    names,
    number,
    options_in,
    text,
)
from rowlift.config.tasks.steps import connection_options
from rowlift.model.tasks import (
    Condition,
    FieldNames,
    StepSpec,
    Suite,
    TaskSpec,
    Upstream,
    Validation,
    Wait,
)

_COMMON = ("description", "errorThreshold", "preFilterExpr", "waitCondition")
_SUITE = ("options", "waitCondition", "validations", "description")
_UPSTREAM = (
    *("upstreamDataSource", "upstreamTaskName", "upstreamReadOptions"),
    *("joinFields", "joinType", "validation", "validations"),
)
_GROUP = ("aggExpr", "aggType", "aggField", "groupByFields", "groupByCols")
_NAMES = ("fieldNameType", "names", "count", "minCount", "maxCount")
_NAME_TYPES = ("fieldCountEqual", "fieldCountBetween", "fieldNameMatchOrder", "fieldNameMatchSet")
_WAIT = (
    *("type", "pauseInSeconds", "path", "url", "method", "statusCodes", "dataSourceName"),
    *("options", "expr", "maxRetries", "waitBeforeRetrySeconds"),
)
_JOINS = {
    **{it: it for it in ("inner", "cross", "full", "left", "right", "semi", "anti")},
    **{f"{it}outer": it for it in ("full", "left", "right")},
    "outer": "full",
    "leftsemi": "semi",
    "leftanti": "anti",
}
_LOCATION = ("path", "dbtable", "table", "topic")


class Validations:
    """Reads validations, and finds the data that they are about."""

    def __init__(self, tasks: Sequence[TaskSpec], connections: dict[str, Entries]) -> None:
        self._tasks, self._connections = tasks, connections

    def in_file(self, root: Node) -> Iterator[Suite]:
        root.mapping(("name", "description", "version", "dataSources"))
        for source, node in root.require("dataSources").mapping().items():
            yield from self.suites(node, source)

    def suites(
        self, node: Node | None, source: str, step: StepSpec | None = None
    ) -> Iterator[Suite]:
        """A list's items are validations, or sets of them with their own options and wait."""
        items = [node] if node and node.is_mapping else listed(node)
        sets = [it for it in items if it.mapping() and it.mapping().keys() <= set(_SUITE)]
        if loose := [it for it in items if it not in sets]:
            yield self._suite(self._target(source, loose[0], None, step), loose, loose)
        for one in sets:
            target = self._target(source, one, one.get("options"), step)
            inner = listed(one.get("validations"))
            yield self._suite(target, inner, [one, *inner])

    def _suite(self, target: StepSpec, nodes: list[Node], waiting: list[Node]) -> Suite:
        waits = (it for node in waiting if (it := node.get("waitCondition")) and not it.is_null)
        return Suite(
            target=target,
            validations=tuple(it for node in nodes for it in self._read(node)),
            waits=tuple(self._wait(it, target) for it in waits),
        )

    def _target(
        self, source: str, node: Node, options: Node | None, step: StepSpec | None = None
    ) -> StepSpec:
        """The step that writes to this place, if there is one, since it has the fields' types."""
        given, places = as_written(options_in(options))
        named = given.pop("validationIdentifier", None)
        connection = self._connections.get(source, {})
        shared, shared_places = as_written(connection_options(connection))
        steps = [it for task in self._tasks if task.data_source == source for it in task.steps]
        wanted = _location(given) or _location(shared)
        same = [it for it in steps if wanted <= _location(it.options) and named in (None, it.name)]
        if step or len(same) == 1:
            step = step or same[0]
            return replace(
                step, options=step.options | given, option_places=step.option_places | places
            )
        return StepSpec(
            name=source,
            type=text(connection, "type", steps[0].type if steps else source),
            options=shared | given,
            place=node.heading,
            option_places=shared_places | places,
        )

    def _read(self, node: Node) -> Iterator[Validation]:
        entries = _given(node)
        if "upstreamDataSource" in entries:
            yield self._upstream(node, _given(node, _UPSTREAM))
        elif "field" in entries:
            shared = _given(node, ("field", "validation"))
            for check in _some(node.require("validation")):
                yield _field_check(check, shared | _given(check, field_checks.KEYS))
        elif "unique" in entries:
            yield _unique(names(entries["unique"]), node, _given(node, ("unique",)))
        elif entries.keys() & {"fieldNameType", "names"}:
            yield _field_names(node, _given(node, _NAMES))
        elif entries.keys() & set(_GROUP):
            grouped = entries.get("groupByFields") or entries.get("groupByCols")
            by = tuple(map(reference, filter(None, names(grouped)))) if grouped else ()
            yield _condition(node.require("aggExpr").text(), by, node, _given(node, _GROUP))
        else:
            node.mapping(
                ("expr", "field", "unique", "aggExpr", *_NAMES[:2], _UPSTREAM[0], *_COMMON)
            )
            yield _condition(node.require("expr").text(), None, node, entries)

    def _upstream(self, node: Node, entries: Entries) -> Upstream:
        name = entries["upstreamDataSource"].text()
        how = _JOINS.get(text(entries, "joinType", "outer").lower().replace("_", ""))
        how = how or entries["joinType"].choice(_JOINS)
        on: tuple[str, ...] | str = ()
        if how != "cross" or "joinFields" in entries:
            keys = node.require("joinFields")
            first = _some(keys)[0].text()
            on = first.removeprefix("expr:") if first.startswith("expr:") else names(keys)
        task = text(entries, "upstreamTaskName", "")
        steps = [it for one in self._tasks for it in one.steps if task in (one.name, it.name)]
        step = steps[0] if len(steps) == 1 else None
        shared = {key: it for key, it in entries.items() if key == "errorThreshold"}
        inner = _some(entries.get("validation") or node.require("validations"))
        inner = [replace(it, content=shared | it.mapping()) for it in inner]
        return Upstream(
            name=name,
            target=self._target(name, node, entries.get("upstreamReadOptions"), step),
            on=on,
            how=how,
            validations=tuple(it for one in inner for it in self._read(one)),
            where=text(entries, "preFilterExpr", "") or None,
            place=node.heading,
        )

    def _wait(self, node: Node, own: StepSpec) -> Wait:
        entries = {key: it for key, it in node.mapping(_WAIT).items() if not it.is_null}
        if len(entries.keys() & {"path", "url", "expr"}) > 1:
            raise node.error("a wait is for one thing", 'keep one of "path", "url" and "expr"')
        source = text(entries, "dataSourceName", "")
        target = None
        if source or "expr" in entries:
            target = self._target(source, node, entries.get("options"), None if source else own)
        wait = Wait(
            path=text(entries, "path", "") or None,
            url=text(entries, "url", "") or None,
            method=text(entries, "method", "GET"),
            statuses=tuple(it.count() for it in listed(entries.get("statusCodes"))) or (200,),
            sql=text(entries, "expr", "") or None,
            target=target,
            place=node.heading,
        )
        times = {"pause": "pauseInSeconds", "seconds": "waitBeforeRetrySeconds"}
        wait = replace(
            wait, **{at: number(entries[it]) for at, it in times.items() if it in entries}
        )
        return (
            replace(wait, retries=entries["maxRetries"].count())
            if "maxRetries" in entries
            else wait
        )


def _location(options: dict[str, object]) -> set[tuple[str, str]]:
    return {(key, os.path.normpath(str(options[key]))) for key in _LOCATION if options.get(key)}


def _given(node: Node, known: Sequence[str] | None = None) -> Entries:
    """A misspelt key is always an error, or a validation would check something else."""
    found = node.mapping(known and (*known, *_COMMON))
    return {key: it for key, it in found.items() if not it.is_null or key == "type"}


def _some(node: Node) -> list[Node]:
    if not (items := node.sequence() if node.is_list else [node]):
        raise node.error(f"{node.label} is empty", "list at least one")
    return items


def _threshold(entries: Entries) -> float:
    return number(entries["errorThreshold"]) if "errorThreshold" in entries else 0


def _labelled(what: str, entries: Entries) -> str:
    return f"{entries['description'].text()} ({what})" if "description" in entries else what


def _condition(
    sql: str, by: tuple[str, ...] | None, node: Node, entries: Entries, label: str = ""
) -> Condition:
    where = text(entries, "preFilterExpr", "")
    label = label or sql + (f" for each {', '.join(by)}" if by else "")
    return Condition(
        label=_labelled(
            " ".join(f"{label} where {where}".split() if where else label.split()), entries
        ),
        sql=sql,
        by=by,
        where=where or None,
        threshold=_threshold(entries),
        place=node.heading,
    )


def _unique(fields: Sequence[str], node: Node, entries: Entries) -> Condition:
    negated = "negate" in entries and entries["negate"].flag()
    label = f"{'only' if negated else 'no'} repeats of {', '.join(fields)}"
    sql = "count(*) > 1" if negated else "count(*) == 1"
    return _condition(sql, tuple(map(reference, fields)), node, entries, label)


def _field_check(node: Node, entries: Entries) -> Condition:
    kind = node.require("type").choice(("unique", *OF_RECORDS, *OF_ALL))
    field = entries["field"].text()
    if kind == "unique":
        return _unique([field], node, entries)
    sql = (OF_RECORDS | OF_ALL)[kind](reference(field), node)
    if "negate" in entries and entries["negate"].flag():
        sql = f"{reference(field)} IS NOT NULL" if kind == "null" else f"NOT ({sql})"
    return _condition(sql, () if kind in OF_ALL else None, node, entries)


def _field_names(node: Node, entries: Entries) -> FieldNames:
    kind = entries["fieldNameType"].choice(_NAME_TYPES) if "fieldNameType" in entries else ""
    found = FieldNames(label="", threshold=_threshold(entries), place=node.heading)
    if kind.startswith("fieldCount"):
        keys = ("count", "count") if kind == "fieldCountEqual" else ("minCount", "maxCount")
        least, most = (node.require(key).count() for key in keys)
        what = f"{least} fields" if least == most else f"from {least} to {most} fields"
        return replace(found, label=_labelled(what, entries), least=least, most=most)
    wanted, ordered = names(node.require("names")), kind == "fieldNameMatchOrder"
    what = f"the fields {', '.join(wanted)}" + ", in that order" * ordered
    return replace(found, label=_labelled(what, entries), names=wanted, ordered=ordered)
