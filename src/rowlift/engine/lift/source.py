"""What the lifter needs to know of a function's source before it interprets it."""

from __future__ import annotations

import ast
import inspect
from functools import lru_cache
from types import FunctionType

from rowlift.engine.analysis.definitions import Definition, SourceFile, find_definition
from rowlift.engine.lift.errors import NotLiftable
from rowlift.model.errors import Place

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def definition_of(function: FunctionType) -> tuple[SourceFile, Definition]:
    if isinstance(found := find_definition(function), str):
        code = function.__code__
        raise NotLiftable(found, Place(code.co_filename, code.co_firstlineno))
    return found


def place_of(function: object) -> Place:
    """Where a callable is defined, as far as that is known."""
    function = inspect.unwrap(getattr(function, "func", function))  # type: ignore[arg-type]
    if not isinstance(function, FunctionType):
        return Place(f"<{getattr(function, '__qualname__', type(function).__name__)}>")
    try:
        source, node = definition_of(function)
    except NotLiftable as refusal:
        assert refusal.place
        return refusal.place
    return source.place(node)


@lru_cache(maxsize=1024)
def local_names(source: SourceFile, definition: Definition) -> frozenset[str]:
    """The names that a function binds. Refuses statements such as `yield`, even if unreachable."""
    names: set[str | None] = set()
    shared: list[ast.Global | ast.Nonlocal] = []
    body = definition.body
    pending: list[ast.AST] = list(body) if isinstance(body, list) else [body]
    for node in pending:
        match node:
            case ast.Yield() | ast.YieldFrom() | ast.Await():
                raise NotLiftable("it is a generator", source.place(node))
            case ast.Global() | ast.Nonlocal():
                shared.append(node)
            case ast.Name(ctx=ast.Store() | ast.Del()):
                names.add(node.id)
            case ast.alias():
                names.add(node.asname or node.name.partition(".")[0])
            case ast.MatchMapping():
                names.add(node.rest)
            case ast.comprehension():
                pending += [node.iter, *node.ifs]
                continue
            case _:
                names.add(getattr(node, "name", None))
        if not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)
    for statement in shared:
        for name in names.intersection(statement.names):
            raise NotLiftable(
                f"it changes `{name}`, which outlives the call", source.place(statement)
            )
    return frozenset(name for name in names if name)


@lru_cache(maxsize=1024)
def changed_names(definition: Definition) -> frozenset[str]:
    """The names that a function treats as lists to be changed in place."""
    names = set()
    for node in ast.walk(definition):
        match node:
            case (
                ast.Subscript(ast.Name(name), ctx=ast.Store() | ast.Del())
                | ast.Attribute(ast.Name(name), "append" | "extend" | "insert" | "pop")
                | ast.AugAssign(ast.Name(name), ast.Add(), ast.List())
            ):
                names.add(name)
    return frozenset(names)
