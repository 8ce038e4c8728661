"""The interpreter's expressions."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Sequence
from functools import partial
from types import NoneType
from typing import Any

from rowlift.engine.lift.calls import Closure, attribute, call
from rowlift.engine.lift.containers import Items, Record, freeze, sequence_of
from rowlift.engine.lift.dispatch import apply, is_plain, truth
from rowlift.engine.lift.errors import NoForm, NotLiftable
from rowlift.engine.lift.frames import BranchState, Frame, handles
from rowlift.engine.lift.iteration import collect, fixed_items, steps
from rowlift.engine.lift.masks import Mask, opposite
from rowlift.engine.lift.rows import Case, Rows
from rowlift.engine.lift.values import NONE, Const, Value, Vec, choose

OPERATORS: dict[type[ast.AST], Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.MatMult: operator.matmul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
}
CONVERSIONS: dict[str, Any] = {"s": str, "r": repr, "a": ascii}


def boolean(mask: Mask) -> Value:
    return Const(mask) if isinstance(mask, bool) else Vec(bool, mask, nullable=False)


@handles(ast.Constant)
def _constant(frame: Frame, node: ast.Constant) -> Value:
    return Const(node.value)


@handles(ast.Name)
def _name(frame: Frame, node: ast.Name) -> Value:
    return frame.lookup(node.id)


@handles(ast.NamedExpr)
def _walrus(frame: Frame, node: ast.NamedExpr) -> Value:
    value = frame.evaluate(node.value)
    frame.variables[node.target.id] = value
    return value


@handles(ast.Attribute)
def _attribute(frame: Frame, node: ast.Attribute) -> Value:
    return attribute(frame.rows, frame.evaluate(node.value), node.attr)


@handles(ast.BinOp)
def _binary(frame: Frame, node: ast.BinOp) -> Value:
    left, right = frame.evaluate(node.left), frame.evaluate(node.right)
    return apply(frame.rows, OPERATORS[type(node.op)], left, right)


@handles(ast.UnaryOp)
def _unary(frame: Frame, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return boolean(opposite(frame.test(node.operand)))
    return apply(frame.rows, OPERATORS[type(node.op)], frame.evaluate(node.operand))


def either_way(frame: Frame, *arms: tuple[list[BranchState], Callable[[], Value]]) -> Value:
    """Evaluate each arm for its own rows, and go on with them all."""
    results: list[Case] = []
    ends: list[BranchState] = []

    def run(work: Callable[[], Value]) -> None:
        value = work()
        results.append((frame.rows.active, value))

    for states, work in arms:
        ends += frame.attempt(states, partial(run, work))
    frame.join(ends)
    return results[0][1] if len(results) == 1 else choose(results)


@handles(ast.IfExp)
def _conditional(frame: Frame, node: ast.IfExp) -> Value:
    yes, no = frame.fork(node.test)
    body, otherwise = partial(frame.evaluate, node.body), partial(frame.evaluate, node.orelse)
    return either_way(frame, (yes, body), (no, otherwise))


@handles(ast.BoolOp)
def _and_or(frame: Frame, node: ast.BoolOp) -> Value:
    return _operands(frame, node.op, node.values)


def _operands(frame: Frame, op: ast.boolop, operands: Sequence[ast.expr]) -> Value:
    value = frame.evaluate(operands[0])
    if len(operands) == 1:
        return value
    yes, no = frame.part(truth(frame.rows, value))
    kinds = {part.kind for _, part in frame.rows.merge(value)}
    going, decided = (yes, no) if isinstance(op, ast.And) else (no, yes)
    rest = partial(_operands, frame, op, operands[1:])
    if isinstance(op, ast.And) and kinds <= {re.Match, NoneType}:
        # A match object is always true, so the rows that stop here hold None. A trial cannot see
        # that.
        value = NONE
    return either_way(frame, (decided, lambda: value), (going, rest))


@handles(ast.Compare)
def _compare(frame: Frame, node: ast.Compare) -> Value:
    return _links(frame, node, frame.evaluate(node.left), 0)


def _links(frame: Frame, node: ast.Compare, left: Value, at: int) -> Value:
    right = frame.evaluate(node.comparators[at])
    result = _comparison(frame.rows, node.ops[at], left, right)
    if at == len(node.ops) - 1:
        return result
    yes, no = frame.part(truth(frame.rows, result))
    rest = partial(_links, frame, node, right, at + 1)
    return either_way(frame, (no, lambda: result), (yes, rest))


def _comparison(rows: Rows, op: ast.cmpop, left: Value, right: Value) -> Value:
    if isinstance(op, ast.In | ast.NotIn):
        result = apply(rows, operator.contains, right, left)
    else:
        result = apply(rows, OPERATORS.get(type(op), operator.is_), left, right)
    negated = isinstance(op, ast.NotIn | ast.IsNot)
    return boolean(opposite(truth(rows, result))) if negated else result


@handles(ast.Subscript)
def _subscript(frame: Frame, node: ast.Subscript) -> Value:
    owner = frame.evaluate(node.value)
    return apply(frame.rows, operator.getitem, owner, frame.evaluate(node.slice))


@handles(ast.Slice)
def _slice(frame: Frame, node: ast.Slice) -> Value:
    parts = [frame.evaluate(part) if part else NONE for part in (node.lower, node.upper, node.step)]
    constants = [part.value for part in parts if isinstance(part, Const) and is_plain(part.value)]
    return Const(slice(*constants)) if len(constants) == 3 else sequence_of(slice, parts)


@handles(ast.Call)
def _call(frame: Frame, node: ast.Call) -> Value:
    callee = frame.evaluate(node.func)
    arguments: list[Value] = []
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            arguments += fixed_items(frame.rows, frame.evaluate(argument.value))
        else:
            arguments.append(frame.evaluate(argument))
    keywords: dict[str, Value] = {}
    for keyword in node.keywords:
        value = frame.evaluate(keyword.value)
        given = {keyword.arg: value} if keyword.arg else _keywords(frame.rows, value)
        if keywords.keys() & given:
            frame.rows.stop()
        keywords |= given
    return call(frame.rows, callee, *arguments, **keywords)


def _keywords(rows: Rows, mapping: Value) -> dict[str, Value]:
    if getattr(mapping, "kind", None) is not dict:
        raise NoForm("`**` is lifted only on a dict")
    keys = [key_of(rows, key) for key in fixed_items(rows, mapping)]
    if not all(type(key) is str for key in keys):
        rows.stop()
    return {key: apply(rows, operator.getitem, mapping, key) for key in keys}


def key_of(rows: Rows, value: Value) -> Any:
    """A constant that can be the key of a dict that the function builds."""
    cases = rows.split(value)
    constant = freeze(rows, cases[0][1]) if len(cases) == 1 else None
    if constant is None or not is_plain(constant.value):
        raise NoForm("a key that differs from row to row has no lifted form")
    try:
        hash(constant.value)
    except TypeError:
        rows.stop(TypeError)
    return constant.value


@handles(ast.Lambda)
def closure_of(frame: Frame, node: ast.Lambda | ast.FunctionDef) -> Value:
    defaults = [frame.evaluate(default) for default in node.args.defaults]
    named = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
    by_name = {argument.arg: frame.evaluate(default) for argument, default in named if default}
    return Closure(frame.source, node, frame.capture(), defaults, by_name)


@handles(ast.List, ast.Tuple, ast.Set)
def _display(frame: Frame, node: ast.List | ast.Tuple | ast.Set) -> Value:
    entries: list[Case] = []
    for element in node.elts:
        if isinstance(element, ast.Starred):
            entries += steps(frame.rows, collect(frame.rows, frame.evaluate(element.value)))
        else:
            entries.append((True, frame.evaluate(element)))
    items = Items(tuple if isinstance(node, ast.Tuple) else list, entries)
    if isinstance(node, ast.Set):
        return apply(frame.rows, set, items)
    if items.kind is tuple and all(mask is True and type(v) is Const for mask, v in entries):
        return freeze(frame.rows, items) or items
    return items


@handles(ast.Dict)
def _dict(frame: Frame, node: ast.Dict) -> Value:
    record = Record()
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            merged = frame.evaluate(value)
            if any(part.kind not in (dict, type(None)) for _, part in frame.rows.split(merged)):
                raise NotLiftable("`**` is lifted only on a dict")
            apply(frame.rows, dict.update, record, merged)
        else:
            name = key_of(frame.rows, frame.evaluate(key))
            record.put(name, frame.evaluate(value), True)
    return record


@handles(ast.JoinedStr)
def _f_string(frame: Frame, node: ast.JoinedStr) -> Value:
    return apply(frame.rows, str.join, "", sequence_of(tuple, map(frame.evaluate, node.values)))


@handles(ast.FormattedValue)
def _f_string_field(frame: Frame, node: ast.FormattedValue) -> Value:
    value = frame.evaluate(node.value)
    spec = frame.evaluate(node.format_spec) if node.format_spec else Const("")
    if node.conversion >= 0:
        value = apply(frame.rows, CONVERSIONS[chr(node.conversion)], value)
    return apply(frame.rows, format, value, spec)
