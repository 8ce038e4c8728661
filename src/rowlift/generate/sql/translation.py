"""One field's Spark expression as a DuckDB expression, and what it reads."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

from msgspec.structs import replace
from sqlglot import exp

from rowlift.generate.sql import nested
from rowlift.generate.sql.arithmetic import calculate, interval, whole_quotient
from rowlift.generate.sql.casts import cast, unified
from rowlift.generate.sql.functions import FUNCTIONS, choose, compare
from rowlift.generate.sql.parsing import ONE_EXPRESSION, type_of
from rowlift.generate.sql.scope import NOW, SUPPLIED, Scope
from rowlift.generate.sql.values import (
    BOOLEAN,
    DOUBLE,
    INT,
    LONG,
    Value,
    decimal,
    fill,
    listed,
    pack,
    shared,
    text,
    typed,
)
from rowlift.model.errors import PipelineError, nearest

_OPERATORS: dict[type[exp.Expr], Callable[[Value, Value], Value]] = {
    exp.Add: partial(calculate, "+"),
    exp.Sub: partial(calculate, "-"),
    exp.Mul: partial(calculate, "*"),
    exp.Div: partial(calculate, "/"),
    exp.Mod: partial(calculate, "%"),
    exp.IntDiv: whole_quotient,
    exp.EQ: partial(compare, "="),
    exp.NEQ: partial(compare, "<>"),
    exp.LT: partial(compare, "<"),
    exp.LTE: partial(compare, "<="),
    exp.GT: partial(compare, ">"),
    exp.GTE: partial(compare, ">="),
    exp.Is: partial(compare, "IS NOT DISTINCT FROM"),
    exp.NullSafeEQ: partial(compare, "IS NOT DISTINCT FROM"),
    exp.NullSafeNEQ: partial(compare, "IS DISTINCT FROM"),
    exp.And: lambda *sides: fill("$0 AND $1", BOOLEAN, *map(nested.condition, sides)),
    exp.Or: lambda *sides: fill("$0 OR $1", BOOLEAN, *map(nested.condition, sides)),
    exp.DPipe: FUNCTIONS["concat"],
}
# Syntax that stands for a function: its name, and where the tree keeps its arguments.
_CALLS: dict[type[exp.Expr], tuple[str, ...]] = {
    exp.Like: ("like", "this", "expression"),
    exp.ILike: ("ilike", "this", "expression"),
    exp.RegexpLike: ("rlike", "this", "expression"),
    exp.Substring: ("substring", "this", "start", "length"),
    exp.StrPosition: ("locate", "substr", "this", "position"),
    exp.Neg: ("negative", "this"),
    exp.CurrentDate: ("current_date",),
    exp.CurrentTimestamp: ("now",),
}
_WITH_UNIT = {"dateadd": "timestampadd", "date_add": "timestampadd"} | {
    "datediff": "timestampdiff",
    "date_diff": "timestampdiff",
}
# These functions do not look inside the elements of their first argument, so a total over `lines`
# does not wait for a member of `lines` that needs the total.
_SELECTING = {"filter", "get", "element_at", "try_element_at", "slice", "reverse"}
_VISITING = {"size", "cardinality", "array_size", "transform", "exists", "forall"} | {
    "aggregate",
    "reduce",
}


def translate(node: exp.Expr, scope: Scope) -> Value:
    value = _translate(node, scope)
    if value.origin:
        scope.read_whole.add(value.origin)
    return value


def _translate(node: exp.Expr, scope: Scope) -> Value:
    """Translate a node. The caller records how much of the value's origin it reads."""
    value = _construct(node, scope)
    return fill("NOT $0", BOOLEAN, value) if node.args.get("negate") else value


def _construct(node: exp.Expr, scope: Scope) -> Value:
    def part(key: str) -> Value:
        return translate(node.args[key], scope)

    if isinstance(node, exp.Neg) and isinstance(node.this, exp.Literal) and node.this.is_number:
        return _number(f"-{node.this.name}")
    if operator := _OPERATORS.get(type(node)):
        return operator(part("this"), part("expression"))
    if syntax := _CALLS.get(type(node)):
        return _call(syntax[0], [node.args[it] for it in syntax[1:] if node.args.get(it)], scope)
    if path := _path(node):
        return scope.resolve(path)
    match node:
        case exp.Anonymous():
            return _call(node.name.lower(), node.expressions, scope)
        case exp.Paren():
            return _translate(node.this, scope)
        case exp.Literal():
            return text(node.name) if node.is_string else _number(node.name)
        case exp.RawString():
            return text(node.name)
        case exp.Concat() if all(it.is_string for it in node.expressions):
            return text("".join(it.name for it in node.expressions))
        case exp.Boolean():
            return Value(str(node.this).lower(), BOOLEAN, str(node.this).lower())
        case exp.Null():
            return Value("NULL")
        case exp.Dot() if isinstance(node.expression, exp.Identifier):
            return scope.member(_translate(node.this, scope), node.name)
        case exp.Bracket() if len(node.expressions) == 1:
            if node.expressions[0].is_string:
                container = _translate(node.this, scope)
                if container.type.kind != "map":
                    return scope.member(container, node.expressions[0].name)
            return _call("get", [node.this, *node.expressions], scope)
        case exp.Cast():
            return cast(part("this"), type_of(node.to), "null" if node.args.get("safe") else "wrap")
        case exp.Not():
            return fill("NOT $0", BOOLEAN, nested.condition(part("this")))
        case exp.Between():
            return shared(_between, part("this"), part("low"), part("high"))
        case exp.In() if node.expressions:
            first, *more = unified(*(translate(it, scope) for it in (node.this, *node.expressions)))
            return fill("$0 IN ($1)", BOOLEAN, first, listed(more))
        case exp.Case():
            return _case(node, scope)
        case exp.Escape() if type(node.this) in (exp.Like, exp.ILike):
            like = node.this
            found = _call(like.key, [like.this, like.expression, node.expression], scope)
            return fill("NOT $0", BOOLEAN, found) if like.args.get("negate") else found
        case exp.Trim():
            side = {"LEADING": "l", "TRAILING": "r"}.get(node.args.get("position") or "", "")
            return _call(f"{side}trim", [it for it in (node.this, node.expression) if it], scope)
        case exp.Extract():
            return FUNCTIONS["date_part"](text(node.name), part("expression"))
        case exp.Interval() if isinstance(node.unit, exp.Var):
            return interval(part("this"), node.unit.name)
    what = "a subquery" if node.find(exp.Query) else f'"{node.sql("spark")}"'
    raise PipelineError(f"{what} is not supported", ONE_EXPRESSION)


def _between(value: Value, low: Value, high: Value) -> Value:
    return fill("$0 AND $1", BOOLEAN, compare(">=", value, low), compare("<=", value, high))


def _path(node: exp.Expr) -> list[str] | None:
    match node:
        case exp.Identifier():
            return [node.name]
        case exp.Column() if isinstance(node.this, exp.Identifier):
            return [it.name for it in node.parts]
        case exp.Dot() if isinstance(node.expression, exp.Identifier):
            start = _path(node.this)
            return start and [*start, node.name]
    return None


def _number(written: str) -> Value:
    try:
        number, type = Decimal(written), DOUBLE
    except ArithmeticError:
        raise PipelineError(f"{written} is not a number") from None
    if "e" not in written.lower():
        scale = len(written.partition(".")[2])
        digits = max(len(number.as_tuple().digits), scale)
        if digits > 38:
            raise PipelineError(f"{written} has more than 38 digits")
        if "." in written or not -(2**63) <= number < 2**63:
            type = decimal(digits, scale)
        else:
            type = INT if -(2**31) <= number < 2**31 else LONG
    return Value(typed(text(written), type).sql, type, written)


def _case(node: exp.Case, scope: Scope) -> Value:
    branches = node.args["ifs"]
    tests = [translate(it.this, scope) for it in branches]
    results = [translate(it.args["true"], scope) for it in branches]
    results.append(translate(node.args.get("default") or exp.Null(), scope))
    if not tests:
        raise PipelineError("CASE has no WHEN")
    if node.this is None:
        return choose(tests, results)
    subject = translate(node.this, scope)
    return shared(lambda it: choose([compare("=", it, test) for test in tests], results), subject)


def _call(name: str, nodes: Sequence[exp.Expr], scope: Scope) -> Value:
    if name == "struct" and nodes:
        names = (it.alias or (_path(it) or [f"col{at}"])[-1] for at, it in enumerate(nodes, 1))
        return pack(
            [(it, translate(its.unalias(), scope)) for it, its in zip(names, nodes, strict=True)]
        )
    if len(nodes) == 3 and (name in _WITH_UNIT or name in _WITH_UNIT.values()):
        name, nodes = _WITH_UNIT.get(name, name), [exp.Literal.string(nodes[0].name), *nodes[1:]]
    if name == "unix_timestamp" and not nodes:
        return cast(NOW, LONG)
    if name in ("ltrim", "rtrim") and nodes and isinstance(nodes[0].parent, exp.Anonymous):
        # Called as plain functions, `ltrim` and `rtrim` take the characters first.
        nodes = nodes[::-1]
    build = partial(SUPPLIED[name], scope) if name in SUPPLIED else FUNCTIONS.get(name)
    if build is None:
        close = nearest(name, [*FUNCTIONS, *SUPPLIED])
        fix = f'did you mean "{close}"? ' if close else ""
        fix += "docs/generate-sql.md lists the functions"
        raise PipelineError(f'the function "{name}" is not supported', fix)
    shallow = name in _SELECTING or name in _VISITING
    arguments: list[Any] = [
        _lambda(it, scope)
        if isinstance(it, exp.Lambda)
        else (_translate if shallow and at == 0 else translate)(it, scope)
        for at, it in enumerate(nodes)
    ]
    _check_arguments(name, build, arguments)
    try:
        result = build(*arguments)
    except PipelineError as error:
        raise PipelineError(f"in {name}(): {error.cause}", error.fix) from None
    return replace(result, origin=arguments[0].origin if name in _SELECTING else None)


def _check_arguments(name: str, build: Callable[..., Value], arguments: list[Any]) -> None:
    signature = inspect.signature(build)
    try:
        bound = signature.bind(*arguments).arguments
    except TypeError:
        raise PipelineError(f"{name}() does not take {len(arguments)} arguments") from None
    for parameter, given in bound.items():
        wanted = "Lambda" in str(signature.parameters[parameter].annotation)
        for it in given if isinstance(given, tuple) else [given]:
            if isinstance(it, nested.Lambda) != wanted:
                cause = "needs a lambda, such as x -> x > 0" if wanted else "takes no lambda there"
                raise PipelineError(f"{name}() {cause}")


def _lambda(node: exp.Lambda, scope: Scope) -> nested.Lambda:
    names = [it.name.lower() for it in node.expressions]

    def body(position: Value, *arguments: Value) -> Value:
        if len(arguments) != len(names):
            raise PipelineError(f"the lambda has {len(names)} parameters, not {len(arguments)}")
        return translate(
            node.this, scope.inside(position, dict(zip(names, arguments, strict=True)))
        )

    return nested.Lambda(len(names), body)
