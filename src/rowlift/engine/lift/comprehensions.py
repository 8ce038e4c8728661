"""Comprehensions and generator expressions, and `map` and `filter`, which are much the same."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import polars as pl

from rowlift.engine.lift.characters import Spelled, part_of
from rowlift.engine.lift.containers import Items, Ragged, Record, rearrange
from rowlift.engine.lift.dispatch import apply, some_cases
from rowlift.engine.lift.errors import Dead, NoForm
from rowlift.engine.lift.expressions import key_of
from rowlift.engine.lift.frames import Frame, Unusable, handles
from rowlift.engine.lift.iteration import Lazy, collect, holding_none, restricted, steps
from rowlift.engine.lift.masks import Mask, any_of, both, flags_of, mask_of, without
from rowlift.engine.lift.nested import ragged
from rowlift.engine.lift.rows import Case, Rows
from rowlift.engine.lift.statements import assign
from rowlift.engine.lift.tape import ASCII, BOUNDARY
from rowlift.engine.lift.texts import Pieces, lists_of, tape_of
from rowlift.engine.lift.values import Const, Objects, Stored, Value, Vec, series_of

Expand = Callable[[Rows, Value], Iterator[Case]]
"""Gives the results for one item, with the rows that have each."""

_ITEM_KINDS = (str, int, float, bool)


def mapped(rows: Rows, source: Value, expand: Expand, *, single: bool = True) -> Lazy:
    """An iterator of the results for each item. `single` says that none has more than one."""

    def items() -> Iterator[Case]:
        nonlocal source
        for mask, item in steps(rows, source):
            yield from restricted(rows, mask, expand(rows, item))

    def whole() -> Value | None:
        nonlocal source
        if isinstance(source, Lazy) and (inner := source.whole()) is not None:
            source.spend(rows)
            source = inner
        cases = rows.split(source)
        if not single or not any(isinstance(part, Vec | Objects) for _, part in cases):
            return None
        try:
            return some_cases(rows, [(at, partial(_at_once, rows, it, expand)) for at, it in cases])
        except NoForm:
            return None

    return Lazy(rows, items, whole)


def _at_once(rows: Rows, source: Value, expand: Expand) -> Value:
    if isinstance(source, Const) and source.kind is str:
        source = Vec(str, series_of(source, rows.height))  # type: ignore[arg-type]
    if isinstance(source, Objects) and source.kind in (list, tuple):
        # Results of several classes, such as integers among fractions, must be taken turn by turn.
        with suppress(NoForm):
            return _each_item(rows, ragged(rows, source), expand)
    if not isinstance(source, Vec) or source.kind not in (str, list):
        # A generator may stop before the item that raises, so Python has to decide.
        with rows.catching(None):
            return Items(list, list(mapped(rows, source, expand).items()))
    if source.kind is list:
        return _each_item(rows, source, expand)
    try:
        return _by_alphabet(rows, source, expand)
    except NoForm:
        return _each_item(rows, Vec(list, source.series.str.split("")), expand)


def _results(inner: Rows, items: Value, expand: Expand) -> tuple[Mask, Vec]:
    """The items that have a result, and the results."""
    try:
        found = list(restricted(inner, True, expand(inner, items)))
    except Dead:
        found = []
    if not found:
        return False, Vec(str, pl.Series([""]).new_from_index(0, inner.height))
    ((kept, result),) = found
    inner.active = kept
    cases = inner.split(result)
    usable = [case for case in cases if case[1].kind in _ITEM_KINDS]
    column = usable[0][1] if len(usable) == 1 else None
    if isinstance(column, Const) and (series := series_of(column, inner.height)) is not None:
        column = Vec(column.kind, series)
    if not isinstance(column, Vec) or any(
        part.kind not in (*_ITEM_KINDS, type(None)) for _, part in cases
    ):
        raise NoForm("a list of such items has no lifted form")
    inner.doubt(without(kept, usable[0][0]))
    return both(kept, usable[0][0]), column


def _by_alphabet(rows: Rows, text: Vec, expand: Expand) -> Value:
    """Work out the result for each distinct character, if nothing else goes into it."""

    def constants_only(value: Value) -> Value:
        if isinstance(value, Vec | Stored) or rearrange(value, pl.Series.clear) is not value:
            raise NoForm("the result for a character differs from row to row")
        return value

    tape = tape_of(rows, text)
    letters = "" if rows.trial else ASCII.replace(BOUNDARY, "") + tape.wide_letters
    inner = Rows(len(letters), rows)
    inner.inherit = constants_only
    column = Vec(str, pl.Series(list(letters), dtype=pl.String), nullable=False)
    kept, results = _results(inner, column, expand)
    if inner.doubtful is not False:
        doubted = column.series.filter(flags_of(inner.doubtful, inner.height))
        rows.doubt(tape.counts(tape.among("".join(doubted))) > 0)
    wanted = flags_of(without(kept, inner.doubtful), inner.height)
    items = dict(zip(column.series.filter(wanted), results.series.filter(wanted), strict=True))
    return Spelled(tape, items, results.series.dtype)


def _each_item(rows: Rows, lists: Vec | Ragged, expand: Expand) -> Value:
    """Give each item a row of its own. An empty list has an inactive one, to keep its place."""
    items: Value
    if isinstance(lists, Pieces):
        owners, items, real = lists.owners, lists.items, lists.real()
    elif isinstance(lists, Ragged):
        owners, items, real = _spread(lists)
    else:
        owners, items, real = _exploded(rows, lists.series)
    inner = Rows(len(owners), rows)
    inner.inherit = lambda value: rearrange(value, lambda it: it.gather(owners), lock=True)
    active = rows.active if isinstance(rows.active, bool) else mask_of(rows.active.gather(owners))
    inner.active = both(active, real)
    kept, results = _results(inner, items, expand)
    if isinstance(lists, Pieces) and results.kind is str:
        gathered: Vec = lists.with_items(tape_of(inner, results), kept)
    else:
        gathered = lists_of(owners, results.series, kept)
    if inner.doubtful is not False:
        doubted = owners.filter(flags_of(inner.doubtful, inner.height))
        rows.doubt(flags_of(False, rows.height).scatter(doubted, True))
    return gathered


def _spread(lists: Ragged) -> tuple[pl.Series, Value, Mask]:
    ends = lists.starts + lists.sizes.clip(lower_bound=1)
    spans = pl.DataFrame({"place": pl.int_ranges(lists.starts, ends, eager=True)})
    flat = spans.with_row_index("owner").explode("place", empty_as_null=False)
    owners = flat["owner"]
    return owners, lists.items_at(flat["place"]), mask_of(lists.sizes.gather(owners) > 0)


def _exploded(rows: Rows, lists: pl.Series) -> tuple[pl.Series, Vec, Mask]:
    numbered = pl.DataFrame({"item": lists}).with_row_index("owner")
    flat = numbered.explode("item", empty_as_null=True, keep_nulls=True)
    owners, items = flat["owner"], part_of(rows, lists, flat["item"])
    if items.has_nulls():
        rows.doubt(holding_none(lists))
    column = Vec(items.dtype.to_python(), items, nullable=False)
    return owners, column, mask_of(items.is_not_null())


def _generate(
    outer: Frame, clauses: Sequence[ast.comprehension], element: ast.expr, scope: ast.expr
) -> Lazy:
    if any(clause.is_async or isinstance(clause.iter, ast.Set) for clause in clauses):
        raise NoForm("this kind of comprehension has no lifted form")
    leaked = {node.target.id for node in ast.walk(scope) if isinstance(node, ast.NamedExpr)}
    outer.variables.update(dict.fromkeys(leaked, Unusable()))
    targets = (node for clause in clauses for node in ast.walk(clause.target))
    names = leaked | {node.id for node in targets if isinstance(node, ast.Name)}
    expand = _Clauses(outer.capture(), clauses, element, names).expand
    return mapped(outer.rows, outer.evaluate(clauses[0].iter), expand, single=len(clauses) == 1)


class _Clauses:
    def __init__(
        self, outer: Frame, clauses: Sequence[ast.comprehension], element: ast.expr, names: set[str]
    ) -> None:
        self._outer, self._clauses, self._element, self._names = outer, clauses, element, names
        self._frames: dict[Rows, Frame] = {}

    def expand(self, rows: Rows, item: Value, level: int = 0) -> Iterator[Case]:
        outer, (clause, *later) = self._outer, self._clauses[level:]
        # One frame for all turns, since a lambda made in one sees the variables of the last.
        frame = self._frames.setdefault(rows, Frame(rows, outer.source, outer, self._names))
        assign(frame, clause.target, item)
        chosen = _passing(frame, clause.ifs)
        following = later[0].iter if later else self._element
        found = rows.within(chosen, partial(frame.evaluate, following))
        if found and not later:
            yield chosen, found
        elif found:
            for mask, part in restricted(rows, chosen, steps(rows, found)):
                yield from restricted(rows, mask, self.expand(rows, part, level + 1))


def _passing(frame: Frame, tests: list[ast.expr]) -> Mask:
    if not tests:
        return True
    yes, no = frame.fork(ast.BoolOp(ast.And(), tests))
    frame.join(yes or no)
    frame.rows.active = any_of(state.active for state in yes + no)
    return any_of(state.active for state in yes) if no else True


@handles(ast.GeneratorExp)
def _generator(frame: Frame, node: ast.GeneratorExp) -> Value:
    return _generate(frame, node.generators, node.elt, node)


@handles(ast.ListComp)
def _list(frame: Frame, node: ast.ListComp) -> Value:
    return collect(frame.rows, _generate(frame, node.generators, node.elt, node))


@handles(ast.SetComp)
def _set(frame: Frame, node: ast.SetComp) -> Value:
    return apply(frame.rows, set, _generate(frame, node.generators, node.elt, node))


@handles(ast.DictComp)
def _dict(frame: Frame, node: ast.DictComp) -> Value:
    if node.value is None:
        raise NoForm("`**` in a comprehension has no lifted form")
    rows, record = frame.rows, Record()
    pair = ast.copy_location(ast.Tuple([node.key, node.value]), node)

    def put(mask: Mask, both_parts: Value) -> None:
        (_, key), (_, value) = steps(rows, both_parts)
        record.put(key_of(rows, key), value, mask)

    for mask, item in _generate(frame, node.generators, pair, node).items():
        rows.within(mask, partial(put, mask, item))
    return record
