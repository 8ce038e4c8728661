"""Runs a plan's validations. Each ends as a check in the report, as those of `expect` do."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from decimal import Decimal
from functools import partial

import duckdb
from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.generate.connected_job import ConnectedJob
from rowlift.generate.connections import is_connected, shown_as, source_of
from rowlift.generate.dataset import Dataset
from rowlift.generate.location import STEP_FORMATS, Unconnected, kind_of, path_of
from rowlift.generate.options import OptionMap
from rowlift.generate.paths import Fields
from rowlift.generate.report import SuiteReport
from rowlift.generate.sql.parsing import parse
from rowlift.generate.sql.scope import ROW
from rowlift.generate.validation.relations import BROKEN, MISFIT, UNKNOWN, Relation, joined, judged
from rowlift.generate.validation.snapshots import Snapshot, Snapshots
from rowlift.generate.validation.waiting import awaited, probe_of
from rowlift.model.errors import PipelineError, Place, RunError
from rowlift.model.sets import Checked, ExpectStep
from rowlift.model.tasks import Condition, FieldNames, StepSpec, Suite, Upstream, Validation
from rowlift.runtime.report import Report
from rowlift.runtime.workers.pool import Pool
from rowlift.steps.sets.database import Database, cause_of

_LONGEST_VALUE, _LONGEST_EXAMPLE = 120, 300


class Validator:
    def __init__(
        self, dataset: Dataset, catalog: Catalog, jobs: Sequence[ConnectedJob], scratch: str
    ) -> None:
        """Raises for any mistake that shows without the data, except a missing connection."""
        self._dataset, self._catalog = dataset, catalog
        self._connected, self._scratch = jobs, scratch
        self._unconnected: list[Unconnected] = []
        for suite in dataset.plan.suites:
            self._check_target(suite.target)
            self._check_all(suite.validations)
            for wait in suite.waits:
                self._noting_unconnected(partial(probe_of, wait, self._has_record))
                if wait.sql and wait.target:
                    self._check_target(wait.target)
                    _check_syntax([wait.sql], wait.place)

    def _check_all(self, validations: Sequence[Validation]) -> None:
        for one in validations:
            if isinstance(one, Condition):
                _check_syntax([one.sql, one.where], one.place)
            elif isinstance(one, Upstream):
                _check_syntax([one.where, one.on if isinstance(one.on, str) else None], one.place)
                self._check_target(one.target)
                self._check_all(one.validations)

    def _noting_unconnected(self, check: Callable[[], object]) -> None:
        try:
            check()
        except Unconnected as error:
            self._unconnected.append(error)
            self._dataset.warn(f"{error.cause}, so it cannot be validated yet", error.place)

    def _check_target(self, target: StepSpec) -> None:
        def check() -> None:
            options = OptionMap.of(target)
            if not (is_connected(target) or kind_of(target) in STEP_FORMATS):
                cause = f'there is no data source "{target.name}"'
                fix = "name one of the plan or of application.conf"
                raise Unconnected(cause, fix, target.place)
            if kind_of(target) == "http":
                self._sender(target)
            elif (
                not is_connected(target)
                and path_of(target, "-" * (kind_of(target) == "console")) == "-"
            ):
                raise options.error("path", "standard output cannot be validated", "name a file")
            else:
                self._catalog.resolve_endpoint(source_of(target), "source")

        self._noting_unconnected(check)

    def _sender(self, target: StepSpec) -> ConnectedJob:
        """The job whose requests and answers are the data of an HTTP target."""
        for job in self._connected:
            if (job.step.name, job.step.place) == (target.name, target.place):
                job.log = os.path.join(self._scratch, f"{self._connected.index(job)}.jsonl")
                return job
        cause = "only the requests of one step of this run, and their answers, can be validated"
        raise Unconnected(cause, 'name the step in the option "validationIdentifier"', target.place)

    def look_ahead(self) -> None:
        for error in self._unconnected:
            raise error

    def run(self, pool: Pool) -> Iterator[SuiteReport]:
        for suite in self._dataset.plan.suites:
            target = suite.target
            own = ExpectStep(target.name, target.place, ())
            with closing(Database(own, pool.size)) as self._database:
                self._snapshots = Snapshots(self._database, self._catalog, pool, self._dataset.now)
                self._taken: dict[str, Snapshot] = {}
                report = self._validated(suite)
            yield SuiteReport(name=target.name, path=shown_as(target), run=report)

    def _validated(self, suite: Suite) -> Report:
        name, place = suite.target.name, suite.target.place
        for wait in suite.waits:
            if failed := awaited(name, wait, self._has_record):
                return Report(pipeline=name, checks=failed)
        if not suite.validations:
            return Report(pipeline=name)
        try:
            data = self._snapshot(suite.target)
        except (PipelineError, RunError) as error:
            found = f"{error.place}: {error.cause}" if error.place else error.cause
            return Report(pipeline=name, checks=[_failed(name, "data to validate", found, place)])
        checks = list(self._outcomes(name, data.relation, data.names, suite.validations, ""))
        for one in self._taken.values():
            if unread := one.report.rejected:
                examples = tuple(it["example"] for it in one.report.commonest(5))
                failure = _failed(name, "no unreadable records", f"{unread:,}", place)
                checks.insert(0, replace(failure, examples=examples))
        return Report(pipeline=name, read=data.report.read, checks=checks)

    def _snapshot(self, target: StepSpec) -> Snapshot:
        if (key := repr((target.type, target.options, target.name))) not in self._taken:
            fields = self._fields_of(target)
            if kind_of(target) == "http":
                log = self._sender(target).log or ""
                open(log, "ab").close()
                target, fields = StepSpec(name=target.name, options={"path": log}), ()
            self._taken[key] = self._snapshots.of(target, fields)
        return self._taken[key]

    def _fields_of(self, target: StepSpec) -> Fields:
        """The fields as they were written, or as they are declared for data that is only read."""
        for index, (_, step) in enumerate(self._dataset.steps):
            if (step.name, step.place) == (target.name, target.place):
                return self._dataset.written(index)
        return tuple(it for it in target.fields if not OptionMap.of(it).flag("omit"))

    def _has_record(self, target: StepSpec, sql: str) -> bool:
        try:
            relation = self._snapshot(target).relation.where(sql)
            return bool(self._database.rows(f"SELECT 1 FROM ({relation.sql}) LIMIT 1"))
        except duckdb.Error as error:
            raise RunError(cause_of(error)) from None
        finally:
            self._taken.clear()

    def _outcomes(
        self,
        name: str,
        relation: Relation,
        names: Sequence[str],
        validations: Sequence[Validation],
        joins: str,
    ) -> Iterator[Checked]:
        for one in validations:
            label = f"a join to {one.name}" if isinstance(one, Upstream) else one.label
            try:
                if isinstance(one, Upstream):
                    both = joined(relation, self._snapshot(one.target).relation, one)
                    more = f"{joins}, {one.how} joined to {one.name}"
                    yield from self._outcomes(name, both, list(both.columns), one.validations, more)
                    continue
                if isinstance(one, FieldNames):
                    passed, found, examples = _of_names(one, names)
                else:
                    passed, found, examples = self._of_condition(one, relation)
            except (PipelineError, RunError, duckdb.Error) as error:
                said = cause_of(error) if isinstance(error, duckdb.Error) else error.cause
                hint = getattr(error, "fix", "")
                passed, found, examples = False, f"that {said}", [hint] if hint else []
            place = str(one.place) if one.place else None
            yield Checked(name, label + joins, passed, found, tuple(examples), place)

    def _of_condition(self, check: Condition, relation: Relation) -> tuple[bool, str, list[str]]:
        if check.where:
            # A filter that is null for every record would leave nothing that could fail.
            chosen = Condition(label="", sql=check.where, threshold=sys.maxsize)
            passed, _, examples = self._of_condition(chosen, relation)
            if not passed:
                return False, 'that its "preFilterExpr" is null for every record', examples
        query = judged(relation, check)
        flags = ", ".join(f"count(*) FILTER ({it})" for it in (BROKEN, UNKNOWN, MISFIT))
        ((total, broken, unknown, misfits),) = self._database.rows(
            f"SELECT count(*), {flags} FROM ({query.sql})"
        )
        # A condition that no record can meet, such as one that takes names for numbers, must fail.
        is_void = bool(misfits) and unknown == total
        passed = not is_void and _is_within(broken, total, check.threshold)
        texts = (
            f"left(to_json({it.sql})::VARCHAR, {_LONGEST_VALUE})" for it in query.shown.values()
        )
        most = 1 if check.by == () else 0 if passed else self._dataset.plan.sample_failures
        which = "true" if check.by == () else MISFIT if is_void else BROKEN
        rows = self._database.rows(
            f"SELECT {', '.join([*texts, 'NULL'])} FROM ({query.sql})"
            f" WHERE {which} ORDER BY {ROW.sql} LIMIT {most}"
        )
        examples = [
            ", ".join(f"{key} {it or 'null'}" for key, it in zip(query.shown, row, strict=False))[
                :_LONGEST_EXAMPLE
            ]
            for row in rows
        ]
        if check.by == ():
            return passed, examples[0] or str(not broken).lower(), []
        if is_void:
            return False, "that it is null for every record", examples
        unit = "groups" if check.by else "records"
        return passed, f"{broken:,} of {total:,} {unit} fail{_allowed(check.threshold)}", examples


def _failed(name: str, what: str, found: str, place: Place | None) -> Checked:
    return Checked(name, what, False, found, (), str(place) if place else None)


def _check_syntax(expressions: Sequence[str | None], place: Place | None) -> None:
    for sql in filter(None, expressions):
        try:
            # The fields are not known yet, so any word may be the name of one.
            parse(sql, _Unreserved())
        except (PipelineError, RecursionError) as error:
            cause = getattr(error, "cause", "it is nested too deeply")
            raise PipelineError(
                f"in this validation: {cause}", "write one Spark SQL condition", place
            ) from None


class _Unreserved:
    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and word.isidentifier() and word not in _OPERATORS


_OPERATORS = (
    *("and", "or", "not", "in", "is", "null", "true", "false", "between", "like", "ilike", "rlike"),
    *("case", "when", "then", "else", "end", "as", "distinct", "div", "interval", "select"),
)


def _is_within(broken: int, total: int, threshold: float) -> bool:
    return broken <= (threshold if threshold >= 1 else Decimal(str(threshold)) * total)


def _allowed(threshold: float) -> str:
    if not threshold:
        return ""
    return f", and {int(threshold):,} may" if threshold >= 1 else f", and {threshold * 100:g}% may"


def _of_names(check: FieldNames, names: Sequence[str]) -> tuple[bool, str, list[str]]:
    wrong = sum(it not in names for it in check.names)
    if check.ordered:
        wrong = abs(len(names) - len(check.names))
        wrong += sum(one != other for one, other in zip(names, check.names, strict=False))
    fits = check.least <= len(names) <= (len(names) if check.most is None else check.most)
    found = f"{len(names)}: {', '.join(names)}"[:_LONGEST_EXAMPLE] if names else "no fields"
    return fits and _is_within(wrong, len(check.names), check.threshold), found, []
