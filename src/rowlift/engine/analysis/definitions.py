"""Finds the syntax tree of a loaded function, and proves that it is the code that runs."""

from __future__ import annotations
import __future__

import ast
import inspect
import linecache
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType

from rowlift.model.errors import Place

Definition = ast.FunctionDef | ast.Lambda

_PICKLED = "<dynamic-code>"
"""What cloudpickle puts in place of the name of a function's file."""
_SIGNATURE_FLAGS = (
    inspect.CO_VARARGS
    | inspect.CO_VARKEYWORDS
    | inspect.CO_GENERATOR
    | inspect.CO_COROUTINE
    | inspect.CO_ASYNC_GENERATOR
)


class SourceFile:
    def __init__(self, file: str, text: str) -> None:
        self.file, self.lines = file, text.split("\n")
        self.tree = ast.parse(text, file)

    def place(self, node: ast.AST) -> Place:
        line = getattr(node, "lineno", 0)
        return Place(self.file, line, text=self.lines[line - 1].rstrip() if line else "")


def find_definition(function: FunctionType) -> tuple[SourceFile, Definition] | str:
    """The function's definition, or else the reason why there is none."""
    reason = "its source cannot be found"
    for file, text in _texts(function):
        if text:
            reason = "its source has changed since it was loaded"
            if found := _find(function.__code__, file, text):
                return found
    return reason


def _texts(function: FunctionType) -> Iterator[tuple[str, str | None]]:
    code, names = function.__code__, function.__globals__
    file = code.co_filename
    yield file, names.get("__rowlift_source__")
    yield file, "".join(linecache.getlines(file, names))
    linecache.checkcache(file)
    yield file, "".join(linecache.getlines(file, names))
    if file == _PICKLED:
        # The file is unknown, so accept any source that compiles to the same code on the same line.
        start = ("@", "lambda" if code.co_name == "<lambda>" else code.co_name)
        for other in [names.get("__file__", file), *reversed(list(linecache.cache))]:
            if any(word in linecache.getline(other, code.co_firstlineno) for word in start):
                yield other, "".join(linecache.getlines(other))


@lru_cache(maxsize=32)
def _parse(file: str, text: str) -> SourceFile:
    return SourceFile(file, text)


@lru_cache(maxsize=1024)
def _find(code: CodeType, file: str, text: str) -> tuple[SourceFile, Definition] | None:
    # The author has seen these warnings already, when the code was first compiled.
    with warnings.catch_warnings(action="ignore"):
        try:
            source = _parse(file, text)
            twins = (twin for twin in _compiled(source, code) if _essence(twin) == _essence(code))
            twin = next(twins, None)
        except (SyntaxError, ValueError):
            return None
    node = twin and _node_of(source, twin)
    return (source, node) if node else None


def _compiled(source: SourceFile, code: CodeType) -> Iterator[CodeType]:
    """What the source gives on the same line as `code`.

    Bytecode depends on which imports are compiled with it: a module's are, while a notebook
    compiles each statement alone.
    """
    flags = code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    line = code.co_firstlineno
    alone = [node for node in source.tree.body if _first_line(node) <= line <= _last_line(node)]
    for body in (alone, source.tree.body):
        pending = [compile(ast.Module(body, []), source.file, "exec", flags, dont_inherit=True)]
        for candidate in pending:
            pending += [inner for inner in candidate.co_consts if isinstance(inner, CodeType)]
            if candidate.co_firstlineno == line:
                yield candidate


def _essence(thing: object) -> object:
    """The parts of code or of a constant that decide behaviour.

    Places are ignored, and 1 is not 1.0.
    """
    if isinstance(thing, tuple | frozenset):
        return type(thing)(map(_essence, thing))
    if not isinstance(thing, CodeType):
        return type(thing), thing if isinstance(thing, int | str) else repr(thing)
    return (
        (thing.co_name, thing.co_code, thing.co_exceptiontable, _essence(thing.co_consts)),
        (thing.co_names, thing.co_varnames, thing.co_freevars, thing.co_cellvars),
        (thing.co_argcount, thing.co_posonlyargcount, thing.co_kwonlyargcount),
        thing.co_flags & _SIGNATURE_FLAGS,
    )


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])


def _last_line(node: ast.stmt | ast.expr) -> int:
    return node.end_lineno or node.lineno


def _node_of(source: SourceFile, code: CodeType) -> Definition | None:
    line = code.co_firstlineno
    candidates = [
        node
        for statement in source.tree.body
        if _first_line(statement) <= line <= _last_line(statement)
        for node in ast.walk(statement)
        if isinstance(node, Definition)
        and _first_line(node) == line
        and getattr(node, "name", "<lambda>") == code.co_name
    ]
    if len(candidates) < 2:
        return candidates[0] if candidates else None
    # Of several lambdas on a line, choose the innermost whose body holds the most instructions.
    best = max(reversed(candidates), key=lambda node: _instructions_within(node, code))
    return best if _instructions_within(best, code) else None


def _instructions_within(node: Definition, code: CodeType) -> int:
    body = node.body
    assert isinstance(body, ast.expr)
    start, end = (body.lineno, body.col_offset), (_last_line(body), body.end_col_offset or 0)
    return sum(
        start <= (line, column) and (last, last_column) <= end
        for line, last, column, last_column in code.co_positions()
        if line and last and column is not None and last_column
    )
